//! Keys and values, laid out as the right operands of attention's two products.

use rayon::prelude::*;

use super::buffer::{Aligned, Rows};
use super::packed::{bf16_pair, round};
use super::tile::Strided;
use crate::arch::Config;
use crate::load::Element;
use crate::plan::{PAGE, PageCopy, PageId, Step};

/// From this many rows on, storing is worth a thread for each head.
const PARALLEL_ROWS: usize = 48;
const LOW_HALF: u32 = 0xffff;

/// One layer of one head's page: a line of keys for each dimension, then a line of values for each slot.
#[derive(Clone, Copy)]
pub struct Layout {
    pub head_size: usize,
    /// The head size, padded to whole vectors.
    pub value_stride: usize,
    /// Whether a word holds two bf16 values, so that a line serves two dimensions or two slots.
    pub pairs: bool,
}

impl Layout {
    /// The lines that hold this many dimensions or slots.
    pub fn lines(self, count: usize) -> usize {
        if self.pairs { count.div_ceil(2) } else { count }
    }

    fn key_words(self) -> usize {
        self.lines(self.head_size) * PAGE
    }

    fn words(self) -> usize {
        self.key_words() + self.lines(PAGE) * self.value_stride
    }

    fn write(self, page: &mut [f32], slot: usize, key: &[f32], value: &[f32]) {
        let (keys, values) = page.split_at_mut(self.key_words());
        let precision = if self.pairs { Element::Bf16 } else { Element::F32 };
        let finite = value.iter().fold(true, |finite, &value| finite & round(value, precision).is_finite());
        // Masking gives a slot no weight, which hides only finite values. So a fault is carried by the key instead.
        let value = value.iter().map(|&value| if finite { value } else { 0.0 });
        if self.pairs {
            for (line, pair) in keys.chunks_exact_mut(PAGE).zip(key.as_chunks::<2>().0) {
                line[slot] = bf16_pair(pair[0], pair[1]);
            }
            let half = LOW_HALF << (slot % 2 * 16);
            for (word, value) in values[slot / 2 * self.value_stride..].iter_mut().zip(value) {
                *word = merge(bf16_pair(value, value), *word, half);
            }
        } else {
            keys.chunks_exact_mut(PAGE).zip(key).for_each(|(line, &key)| line[slot] = key);
            values[slot * self.value_stride..].iter_mut().zip(value).for_each(|(word, value)| *word = value);
        }
        if !finite {
            keys[slot] = f32::NAN;
        }
    }

    fn copy(self, from: &[f32], to: &mut [f32], slots: usize) {
        let (from_keys, from_values) = from.split_at(self.key_words());
        let (keys, values) = to.split_at_mut(self.key_words());
        for (line, from) in keys.chunks_exact_mut(PAGE).zip(from_keys.chunks_exact(PAGE)) {
            line[..slots].copy_from_slice(&from[..slots]);
        }
        let whole = if self.pairs { slots / 2 } else { slots } * self.value_stride;
        values[..whole].copy_from_slice(&from_values[..whole]);
        // After an odd number of slots, the other half of the line is the new owner's.
        for word in whole..self.lines(slots) * self.value_stride {
            values[word] = merge(from_values[word], values[word], LOW_HALF);
        }
    }
}

/// The bits of `new` under the mask, and of `old` elsewhere.
fn merge(new: f32, old: f32, mask: u32) -> f32 {
    f32::from_bits(new.to_bits() & mask | old.to_bits() & !mask)
}

pub struct Pages {
    pub layout: Layout,
    layers: usize,
    /// By key head, then by page; each holds all layers.
    heads: Vec<Vec<Aligned>>,
}

impl Pages {
    pub fn new(config: &Config, element: Element) -> Self {
        let head_size = config.head_size;
        let layout =
            Layout { head_size, value_stride: head_size.next_multiple_of(16), pairs: element == Element::Bf16 };
        Self { layout, layers: config.layers, heads: (0..config.key_heads).map(|_| Vec::new()).collect() }
    }

    pub fn key_heads(&self) -> usize {
        self.heads.len()
    }

    /// A page's keys and its values.
    pub fn read(&self, layer: usize, head: usize, page: PageId) -> (Strided<'_>, Strided<'_>) {
        let layout = self.layout;
        let (keys, values) =
            self.heads[head][page][layer * layout.words()..][..layout.words()].split_at(layout.key_words());
        (Strided { words: keys, stride: PAGE }, Strided { words: values, stride: layout.value_stride })
    }

    pub fn store(&mut self, layer: usize, keys_values: &Rows, step: &Step) {
        let (layout, layers, key_heads) = (self.layout, self.layers, self.heads.len());
        let in_layer = layer * layout.words()..(layer + 1) * layout.words();
        let heads_per_task = if step.len() < PARALLEL_ROWS { key_heads } else { 1 };
        self.heads.par_iter_mut().enumerate().with_min_len(heads_per_task).for_each(|(head, pages)| {
            while pages.len() < step.page_count {
                pages.push(Aligned::zeroed(layers * layout.words()));
            }
            for (row, &place) in step.places.iter().enumerate() {
                let (page, slot) = step.slot(place);
                let vector = |head: usize| &keys_values.row(row)[head * layout.head_size..][..layout.head_size];
                layout.write(&mut pages[page][in_layer.clone()], slot, vector(head), vector(key_heads + head));
            }
            for &PageCopy { from, to, slots } in &step.copies {
                let [from, to] = pages.get_disjoint_mut([from, to]).expect("a copy joins two live pages");
                layout.copy(&from[in_layer.clone()], &mut to[in_layer.clone()], slots);
            }
        });
    }
}
