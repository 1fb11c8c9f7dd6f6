//! Paged causal attention.
//!
//! A task takes neighbouring rows and one key head. Page by page, the rows that share a page meet it in one matrix
//! product, whether they are one prompt's tokens or many sequences decoding after a common prefix. A row's scores are
//! all kept until its softmax, and its values are summed in order of position, so sharing never changes a bit.

use std::ops::Range;

use rayon::prelude::*;

use super::buffer::{Aligned, Buffers, Rows};
use super::math;
use super::simd::Simd;
use super::tile::{self, Block, Operands, Strided, TILE_ROWS};
use crate::arch::Config;
use crate::plan::{PAGE, PageId, Place, Step};

/// Query vectors in a task.
const TASK_QUERIES: usize = 8 * TILE_ROWS;

#[derive(Clone, Copy)]
struct Shape {
    head_size: usize,
    /// The head size, padded to whole vectors.
    value_stride: usize,
    /// Query heads for each key head.
    group: usize,
}

impl Shape {
    /// In one layer of a page, the keys come first and transposed (a line for each dimension), then the values.
    fn key_words(self) -> usize {
        self.head_size * PAGE
    }

    fn layer_words(self) -> usize {
        self.key_words() + PAGE * self.value_stride
    }
}

pub struct Pages {
    shape: Shape,
    layers: usize,
    /// By key head, then by page; each holds all layers.
    heads: Vec<Vec<Aligned>>,
}

impl Pages {
    pub fn new(config: &Config) -> Self {
        let shape = Shape {
            head_size: config.head_size,
            value_stride: config.head_size.next_multiple_of(16),
            group: config.heads / config.key_heads,
        };
        Self { shape, layers: config.layers, heads: (0..config.key_heads).map(|_| Vec::new()).collect() }
    }

    pub fn store(&mut self, layer: usize, keys_values: &Rows, step: &Step) {
        let (shape, layers, key_heads) = (self.shape, self.layers, self.heads.len());
        let in_layer = layer * shape.layer_words()..(layer + 1) * shape.layer_words();
        let heads_per_task = if step.len() < TASK_QUERIES { key_heads } else { 1 };
        self.heads.par_iter_mut().enumerate().with_min_len(heads_per_task).for_each(|(head, pages)| {
            while pages.len() < step.page_count {
                pages.push(Aligned::zeroed(layers * shape.layer_words()));
            }
            for (row, &place) in step.places.iter().enumerate() {
                let (page, slot) = step.slot(place);
                let (keys, values) = pages[page][in_layer.clone()].split_at_mut(shape.key_words());
                let vector = |head: usize| &keys_values.row(row)[head * shape.head_size..][..shape.head_size];
                keys.chunks_exact_mut(PAGE).zip(vector(head)).for_each(|(line, &key)| line[slot] = key);
                values[slot * shape.value_stride..][..shape.head_size].copy_from_slice(vector(key_heads + head));
            }
            for copy in &step.copies {
                let [from, to] = pages.get_disjoint_mut([copy.from, copy.to]).expect("a copy joins two live pages");
                let (from_keys, from_values) = from[in_layer.clone()].split_at(shape.key_words());
                let (keys, values) = to[in_layer.clone()].split_at_mut(shape.key_words());
                for (line, from) in keys.chunks_exact_mut(PAGE).zip(from_keys.chunks_exact(PAGE)) {
                    line[..copy.slots].copy_from_slice(&from[..copy.slots]);
                }
                let words = copy.slots * shape.value_stride;
                values[..words].copy_from_slice(&from_values[..words]);
            }
        });
    }

    pub fn attend<S: Simd>(
        &self,
        simd: S,
        buffers: &Buffers,
        layer: usize,
        queries: &Rows,
        places: &[Place],
        step: &Step,
    ) -> Rows {
        let shape = self.shape;
        let task_width = shape.group * shape.head_size;
        let mut mixed = buffers.rows(queries.count, queries.width);
        let tasks = mixed.block(queries.width).split(TASK_QUERIES.div_ceil(shape.group), task_width);
        tasks.into_par_iter().with_max_len(1).for_each(|(row, column, out)| {
            let places = &places[row..row + out.rows()];
            let task = Task { simd, shape, layer, pages: &self.heads[column / task_width], places, step };
            task.run(buffers, queries.strided().from(row, column), out);
        });
        mixed
    }
}

/// Each of a task's rows gives `shape.group` consecutive query vectors.
struct Task<'a, S> {
    simd: S,
    shape: Shape,
    layer: usize,
    pages: &'a [Aligned],
    places: &'a [Place],
    step: &'a Step,
}

/// Rows that read the same page.
struct Run {
    /// The position of the page's first slot.
    first_key: usize,
    page: PageId,
    rows: Range<usize>,
}

impl<S: Simd> Task<'_, S> {
    fn run(&self, buffers: &Buffers, rows: Strided, mut out: Block) {
        let Shape { head_size, value_stride, group } = self.shape;
        let count = self.places.len() * group;
        let keys = self.places.iter().map(|place| place.position + 1).max().unwrap_or(0).next_multiple_of(PAGE);
        let runs = self.runs(keys);

        let mut queries = buffers.rows(count, head_size);
        for query in 0..count {
            let vector = &rows.from(query / group, query % group * head_size).words[..head_size];
            queries.row_mut(query).copy_from_slice(vector);
        }
        let mut weights = buffers.rows(count, keys);
        for run in &runs {
            self.score(run, queries.strided(), weights.block(keys));
        }
        let totals: Vec<f32> =
            (0..count).map(|query| self.soften(&mut weights.row_mut(query)[..self.visible(query)])).collect();
        let mut sums = buffers.rows(count, value_stride);
        for run in &runs {
            self.mix(run, weights.strided(), sums.block(value_stride));
        }
        for (query, total) in totals.into_iter().enumerate() {
            let scale = 1.0 / total;
            let head = &mut out.row(query / group)[query % group * head_size..][..head_size];
            head.iter_mut().zip(sums.row(query)).for_each(|(value, sum)| *value = sum * scale);
        }
    }

    /// How many keys a query may see.
    fn visible(&self, query: usize) -> usize {
        self.places[query / self.shape.group].position + 1
    }

    /// In ascending order of position.
    fn runs(&self, keys: usize) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for first_key in (0..keys).step_by(PAGE) {
            for (row, place) in self.places.iter().enumerate().filter(|(_, place)| place.position >= first_key) {
                let page = self.step.tables[place.table][first_key / PAGE];
                match runs.last_mut() {
                    Some(run) if run.page == page && run.rows.end == row => run.rows.end += 1,
                    _ => runs.push(Run { first_key, page, rows: row..row + 1 }),
                }
            }
        }
        runs
    }

    fn queries(&self, run: &Run) -> Range<usize> {
        run.rows.start * self.shape.group..run.rows.end * self.shape.group
    }

    fn words(&self, run: &Run) -> &[f32] {
        &self.pages[run.page][self.layer * self.shape.layer_words()..][..self.shape.layer_words()]
    }

    fn score(&self, run: &Run, queries: Strided, mut scores: Block) {
        let rows = self.queries(run);
        let seen = self.places[run.rows.clone()].iter().map(|place| place.position + 1 - run.first_key).max();
        let keys = seen.unwrap_or(0).next_multiple_of(16).min(PAGE);
        let right = Strided { words: self.words(run), stride: PAGE };
        let operands =
            Operands { left: queries.from(rows.start, 0), right, lines: self.shape.head_size, resume: false };
        self.product(operands, scores.part(rows, run.first_key..run.first_key + keys));
    }

    /// Turns scores into unnormalised weights and returns their sum.
    fn soften(&self, scores: &mut [f32]) -> f32 {
        let scale = 1.0 / (self.shape.head_size as f32).sqrt();
        self.simd.enable(
            #[inline(always)]
            || math::exponentiate::<S>(scores, math::max(scores), scale),
        )
    }

    /// Adds the page's weighted values. No query reads a slot past its own, which may hold anything.
    fn mix(&self, run: &Run, weights: Strided, mut sums: Block) {
        let stride = self.shape.value_stride;
        let values = Strided { words: &self.words(run)[self.shape.key_words()..], stride };
        let slots = |query: usize| (self.visible(query) - run.first_key).min(PAGE);
        let mut add = |queries: Range<usize>, slots: Range<usize>| {
            let first_key = run.first_key + slots.start;
            let (left, right) = (weights.from(queries.start, first_key), values.from(slots.start, 0));
            let operands = Operands { left, right, lines: slots.len(), resume: first_key > 0 };
            self.product(operands, sums.part(queries, 0..stride));
        };
        let queries = self.queries(run);
        if self.places[run.rows.clone()].iter().all(|place| place.position + 1 >= run.first_key + PAGE) {
            return add(queries, 0..PAGE);
        }
        for first in queries.clone().step_by(TILE_ROWS) {
            let tile = first..queries.end.min(first + TILE_ROWS);
            let common = tile.clone().map(slots).min().unwrap_or(0);
            add(tile.clone(), 0..common);
            for query in tile.filter(|&query| slots(query) > common) {
                add(query..query + 1, common..slots(query));
            }
        }
    }

    fn product(&self, operands: Operands, out: Block) {
        let simd = self.simd;
        simd.enable(
            #[inline(always)]
            || tile::product::<S, tile::F32>(simd, operands, out),
        );
    }
}
