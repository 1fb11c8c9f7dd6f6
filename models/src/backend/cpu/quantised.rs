//! Quantised weights, rearranged at load so that whole lines of a panel can be decoded with vector instructions.
//!
//! A panel is a run of blocks. A block has each column's scale and any minimum, in f16, and then its groups. A group
//! has each column's group scale and any group minimum, unless it is the whole block, and then strips of columns. A
//! strip is a run of units of eight lines: planes of the codes' low bits, then of any high bits, a byte for each value
//! of a line in each plane.

use std::array::from_fn;
use std::ops::Range;

use half::f16;
use rayon::prelude::*;

use super::buffer::Aligned;
use super::simd::Simd;
use crate::load::{Encoding, Matrix, Scheme};

const UNIT_LINES: usize = 8;
const WIDEST_STRIP: usize = 16;
const WIDEST_PANEL: usize = 64;
/// How far ahead of the decoding its bytes are asked for.
const LEAD_BYTES: usize = 4096;

#[derive(Clone, Copy)]
struct Layout {
    scheme: Scheme,
    width: usize,
    /// The depths that a line covers: two if it is decoded to bf16 pairs.
    depths: usize,
}

/// Where the fields of one group start, each with an entry for every column.
struct Fields {
    scales: usize,
    minima: usize,
    group_scales: Option<usize>,
    codes: usize,
}

impl Layout {
    fn strip(self) -> usize {
        self.width.min(WIDEST_STRIP)
    }

    fn low_bits(self) -> usize {
        1 << self.scheme.bits.ilog2()
    }

    /// A scale, and perhaps a minimum, of a byte for each column.
    fn factor_bytes(self) -> usize {
        self.width * (1 + usize::from(self.scheme.has_minimum))
    }

    fn group_factor_bytes(self) -> usize {
        if self.scheme.group < self.scheme.block { self.factor_bytes() } else { 0 }
    }

    fn group_bytes(self) -> usize {
        self.group_factor_bytes() + self.width * self.scheme.group * self.scheme.bits / 8
    }

    fn block_bytes(self) -> usize {
        2 * self.factor_bytes() + self.scheme.block / self.scheme.group * self.group_bytes()
    }

    /// Of a group within its block.
    #[inline(always)]
    fn fields(self, block_start: usize, group: usize) -> Fields {
        let start = block_start + 2 * self.factor_bytes() + group * self.group_bytes();
        Fields {
            scales: block_start,
            minima: block_start + 2 * self.width,
            group_scales: (self.group_factor_bytes() > 0).then_some(start),
            codes: start + self.group_factor_bytes(),
        }
    }

    /// For the low bits of a column's code at a depth within its group, and for the high bits: the byte, counted from
    /// the group's codes, the shift within it, and the number of bits.
    #[inline(always)]
    fn code_places(self, column: usize, depth: usize) -> [(usize, usize, usize); 2] {
        let (bits, low, values) = (self.scheme.bits, self.low_bits(), self.strip() * self.depths);
        let (line, value) = (depth / self.depths, column % self.strip() * self.depths + depth % self.depths);
        let unit = column / self.strip() * (self.scheme.group / self.depths / UNIT_LINES) + line / UNIT_LINES;
        [(0, low), (low, bits - low)].map(|(first_plane, own)| {
            let bit = line % UNIT_LINES * own;
            ((unit * bits + first_plane + bit / 8) * values + value, bit % 8, own)
        })
    }
}

pub struct Quantised {
    words: Aligned,
    /// Each panel's layout, and its bytes. Matrices that were stacked may differ in format.
    panels: Vec<(Layout, Range<usize>)>,
}

impl Quantised {
    /// None unless each panel's columns are quantised in one format.
    pub fn new(matrix: &Matrix, width: usize, pairs: bool) -> Option<Self> {
        let columns = |panel: usize| panel * width..matrix.width().min((panel + 1) * width);
        let (mut quants, mut panels, mut end) = (Vec::new(), Vec::new(), 0);
        for panel in 0..matrix.width().div_ceil(width) {
            let Some(Encoding::Blocks(quant)) = matrix.common_encoding(columns(panel)) else { return None };
            let layout = Layout { scheme: quant.scheme(), width, depths: 1 + usize::from(pairs) };
            let start = end;
            end += matrix.depth / layout.scheme.block * layout.block_bytes();
            panels.push((layout, start..end));
            quants.push(quant);
        }
        let mut words = Aligned::zeroed(end.div_ceil(4));
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        let targets: Vec<_> = panels.iter().filter_map(|(_, bytes)| rest.split_off_mut(..bytes.len())).collect();
        targets.into_par_iter().enumerate().for_each(|(panel, bytes)| {
            let layout @ Layout { scheme, .. } = panels[panel].0;
            for (column, row) in columns(panel).enumerate() {
                let places: Vec<_> = (0..scheme.group).map(|depth| layout.code_places(column, depth)).collect();
                let stored = matrix.row_bytes(row).chunks_exact(scheme.bytes);
                for (bytes, stored) in bytes.chunks_exact_mut(layout.block_bytes()).zip(stored) {
                    let block = quants[panel].unpack(stored);
                    for (group, codes) in block.codes[..scheme.block].chunks_exact(scheme.group).enumerate() {
                        let fields = layout.fields(0, group);
                        bytes[fields.scales + 2 * column..][..2].copy_from_slice(&block.scale.to_ne_bytes());
                        if scheme.has_minimum {
                            bytes[fields.minima + 2 * column..][..2].copy_from_slice(&block.minimum.to_ne_bytes());
                        }
                        if let Some(start) = fields.group_scales {
                            bytes[start + column] = block.group_scales[group] as u8;
                            if scheme.has_minimum {
                                bytes[start + width + column] = block.group_minima[group] as u8;
                            }
                        }
                        for (&code, &[(low_at, low_shift, low), (high_at, high_shift, high)]) in
                            codes.iter().zip(&places)
                        {
                            bytes[fields.codes + low_at] |= (code & (u8::MAX >> (8 - low))) << low_shift;
                            if high > 0 {
                                bytes[fields.codes + high_at] |= code >> low << high_shift;
                            }
                        }
                    }
                }
            }
        });
        Some(Self { words, panels })
    }

    /// A panel's memory, for prefetching.
    pub fn panel_words(&self, panel: usize) -> &[f32] {
        self.panels.get(panel).map_or(&[], |(_, bytes)| &self.words[bytes.start / 4..bytes.end / 4])
    }

    /// One column of a panel, a value at a time.
    pub fn read_column(&self, panel: usize, column: usize, values: &mut [f32]) {
        let (layout @ Layout { scheme, width, .. }, ref range) = self.panels[panel];
        let bytes = &bytemuck::cast_slice::<f32, u8>(&self.words)[range.clone()];
        let half = |at: usize| f16::from_ne_bytes([bytes[at + 2 * column], bytes[at + 2 * column + 1]]).to_f32();
        let places: Vec<_> = (0..scheme.group).map(|depth| layout.code_places(column, depth)).collect();
        let groups = scheme.block / scheme.group;
        for (group, values) in values.chunks_exact_mut(scheme.group).enumerate() {
            let fields = layout.fields(group / groups * layout.block_bytes(), group % groups);
            let factor =
                |offset: usize| fields.group_scales.map(|start| f32::from(bytes[start + offset + column] as i8));
            let step = half(fields.scales) * factor(0).unwrap_or(1.0);
            let floor = if scheme.has_minimum { half(fields.minima) * factor(width).unwrap_or(-1.0) } else { 0.0 };
            for (value, places) in values.iter_mut().zip(&places) {
                let [low, high] = places.map(|(at, shift, bits)| match bits {
                    0 => 0,
                    _ => u32::from(bytes[fields.codes + at] >> shift) & ((1 << bits) - 1),
                });
                *value = step * ((low | high << layout.low_bits()) as f32 - f32::from(scheme.zero)) - floor;
            }
        }
    }

    /// Writes some whole groups of a panel to `out` as lines of f32, or of bf16 pairs if they were packed for those.
    pub fn decode<S: Simd>(&self, simd: S, panel: usize, depths: Range<usize>, out: &mut [f32]) {
        let (layout, ref range) = self.panels[panel];
        let bytes = &bytemuck::cast_slice::<f32, u8>(&self.words)[range.clone()];
        let job = Decoding { simd, layout, bytes, depths };
        match layout.scheme.bits {
            2 => job.by_strip::<2, 0>(out),
            3 => job.by_strip::<2, 1>(out),
            4 => job.by_strip::<4, 0>(out),
            5 => job.by_strip::<4, 1>(out),
            6 => job.by_strip::<4, 2>(out),
            _ => job.by_strip::<8, 0>(out),
        }
    }
}

struct Decoding<'a, S> {
    simd: S,
    layout: Layout,
    bytes: &'a [u8],
    depths: Range<usize>,
}

impl<S: Simd> Decoding<'_, S> {
    #[inline(never)]
    fn by_strip<const LOW: usize, const HIGH: usize>(&self, out: &mut [f32]) {
        self.simd.enable(
            #[inline(always)]
            || match S::PANEL_VECTORS * S::LANES {
                _ if S::NATIVE_BF16 && self.layout.depths == 2 => self.run::<LOW, HIGH, WIDEST_STRIP, 32>(out),
                WIDEST_STRIP.. => self.run::<LOW, HIGH, WIDEST_STRIP, WIDEST_STRIP>(out),
                _ => self.run::<LOW, HIGH, 8, 8>(out),
            },
        );
    }

    /// A line of a strip has `VALUES` for its `STRIP` columns.
    #[inline(always)]
    fn run<const LOW: usize, const HIGH: usize, const STRIP: usize, const VALUES: usize>(&self, out: &mut [f32]) {
        let (&Self { simd, bytes, .. }, width) = (self, S::PANEL_VECTORS * S::LANES);
        let layout @ Layout { scheme, .. } = Layout { width, ..self.layout };
        let (groups, units) = (scheme.block / scheme.group, scheme.group * STRIP / VALUES / UNIT_LINES);
        let first = self.depths.start / scheme.group;
        let (mut block_start, mut group) = (first / groups * layout.block_bytes(), first % groups);
        let (mut steps, mut offsets) = ([0.0; WIDEST_PANEL], [0.0; WIDEST_PANEL]);
        let (steps, offsets) = (&mut steps[..width], &mut offsets[..width]);
        for out in out.chunks_exact_mut(units * UNIT_LINES * width).take(self.depths.len() / scheme.group) {
            let fields = layout.fields(block_start, group);
            self.factors(&fields, steps, offsets);
            let mut planes = bytes[fields.codes..].as_chunks::<VALUES>().0.chunks_exact(LOW + HIGH);
            for strip in (0..width).step_by(STRIP) {
                let step: [f32; VALUES] = from_fn(|value| steps[strip + value * STRIP / VALUES]);
                let offset: [f32; VALUES] = from_fn(|value| offsets[strip + value * STRIP / VALUES]);
                for (out, planes) in out.chunks_exact_mut(UNIT_LINES * width).zip(planes.by_ref()) {
                    for ahead in (0..(LOW + HIGH) * VALUES).step_by(64) {
                        simd.prefetch(planes.as_ptr().cast::<u8>().wrapping_add(LEAD_BYTES + ahead).cast());
                    }
                    for line in 0..UNIT_LINES {
                        let field = |first: usize, bits: usize, value: usize| {
                            i32::from(planes[first + line * bits / 8][value]) >> (line * bits % 8) & ((1 << bits) - 1)
                        };
                        let mut values = [0.0; VALUES];
                        for value in 0..VALUES {
                            let high = if HIGH > 0 { field(LOW, HIGH, value) << LOW } else { 0 };
                            // The product is exact, so this rounds once whether or not it is fused.
                            values[value] =
                                S::scalar_mul_add((field(0, LOW, value) | high) as f32, step[value], offset[value]);
                        }
                        let words = &mut out[line * width + strip..][..STRIP];
                        if VALUES > STRIP { simd.pair_up(&values, words) } else { words.copy_from_slice(&values) }
                    }
                }
            }
            group += 1;
            if group == groups {
                (block_start, group) = (block_start + layout.block_bytes(), 0);
            }
        }
    }

    /// For each column of a group, what a code is multiplied by and what is then added.
    #[inline(always)]
    fn factors(&self, fields: &Fields, steps: &mut [f32], offsets: &mut [f32]) {
        let (&Self { simd, bytes, layout, .. }, width) = (self, steps.len());
        let by_group = |values: &mut [f32], start: usize, sign: f32| {
            for (value, &factor) in values.iter_mut().zip(&bytes[start..][..width]) {
                *value *= sign * f32::from(factor as i8);
            }
        };
        simd.widen_halves(bytemuck::cast_slice(&bytes[fields.scales..][..2 * width]), steps);
        if let Some(start) = fields.group_scales {
            by_group(steps, start, 1.0);
        }
        if layout.scheme.has_minimum {
            simd.widen_halves(bytemuck::cast_slice(&bytes[fields.minima..][..2 * width]), offsets);
            if let Some(start) = fields.group_scales {
                by_group(offsets, start + width, -1.0);
            }
        } else {
            offsets.iter_mut().zip(steps).for_each(|(offset, step)| *offset = *step * -f32::from(layout.scheme.zero));
        }
    }
}
