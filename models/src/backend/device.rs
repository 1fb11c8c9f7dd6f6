//! The back end on candle tensors. On candle's CPU device it is the plain twin of the tuned one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use candle_core::{D, DType, Device, Tensor};

use super::{Backend, Query, Readout};
use crate::Result;
use crate::arch::{Activation, Config, Norm, Rotation, Share};
use crate::load::{Element, Matrix};
use crate::plan::{PAGE, Place, Step};

pub struct DeviceBackend {
    device: Device,
    config: Config,
    operand: DType,
    /// For each layer, a row of keys and values for each slot of each page.
    slots: Vec<Tensor>,
    /// Counted from the shapes really multiplied, as a check on the cost formulas.
    pub flops: Arc<AtomicU64>,
}

pub struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
}

impl DeviceBackend {
    pub fn new(config: &Config, operand: Element) -> Result<Self> {
        let device = Device::Cpu;
        let operand = match operand {
            Element::F32 => DType::F32,
            Element::Bf16 => DType::BF16,
            Element::F16 => DType::F16,
        };
        let empty = |_| Tensor::zeros((PAGE, 2 * config.key_width()), DType::F32, &device);
        let slots = config.layers.iter().map(empty).collect::<Result<_, _>>()?;
        Ok(Self { device, config: config.clone(), operand, slots, flops: Arc::default() })
    }

    fn round(&self, tensor: &Tensor) -> Result<Tensor> {
        Ok(tensor.to_dtype(self.operand)?.to_dtype(DType::F32)?)
    }

    fn vector(&self, values: &[f32]) -> Result<Tensor> {
        Ok(Tensor::new(values, &self.device)?)
    }

    fn indices(&self, indices: impl Iterator<Item = usize>) -> Result<Tensor> {
        Ok(Tensor::from_iter(indices.map(|index| index as u32), &self.device)?)
    }

    /// A matrix product, of which the fraction `used.0 / used.1` is not masked away.
    fn multiply(&self, left: &Tensor, right: &Tensor, used: (usize, usize)) -> Result<Tensor> {
        let product = left.matmul(right)?;
        let flops = 2 * product.elem_count() * left.dim(D::Minus1)? / used.1 * used.0;
        self.flops.fetch_add(flops as u64, Ordering::Relaxed);
        Ok(product)
    }

    /// Attention for queries that all belong to one sequence.
    fn attend_sequence(&self, layer: usize, queries: &Tensor, places: &[Place], step: &Step) -> Result<Tensor> {
        let Config { heads, key_heads, head_size, .. } = self.config;
        let last = places[places.len() - 1];
        let keys = last.position + 1;
        let slots = (0..keys).map(|position| step.slot(Place { position, ..last }));
        let stored = self.slots[layer].index_select(&self.indices(slots.map(|(page, slot)| page * PAGE + slot))?, 0)?;
        let stored = stored.reshape((keys, 2 * key_heads, head_size))?.transpose(0, 1)?.contiguous()?;
        let per_query_head = |first: usize| -> Result<Tensor> {
            Ok(stored.index_select(&self.indices((0..heads).map(|head| first + head / (heads / key_heads)))?, 0)?)
        };

        let sees = |position: usize, key: usize| (self.config.first_key(layer, position)..=position).contains(&key);
        let hidden = |place: &Place, key: usize| if sees(place.position, key) { 0.0 } else { f32::NEG_INFINITY };
        let mask: Vec<f32> = places.iter().flat_map(|place| (0..keys).map(move |key| hidden(place, key))).collect();
        let used = (mask.iter().filter(|&&value| value == 0.0).count(), mask.len());
        let mask = Tensor::from_vec(mask, (places.len(), keys), &self.device)?;

        let queries = queries.reshape((places.len(), heads, head_size))?.transpose(0, 1)?.contiguous()?;
        let scores = (self.multiply(&queries, &per_query_head(0)?.t()?, used)? * f64::from(self.config.score_scale))?;
        let scores = soft_cap(scores, self.config.score_cap)?;
        let weights = candle_nn::ops::softmax_last_dim(&scores.broadcast_add(&mask)?)?;
        let mixed = self.multiply(&weights, &per_query_head(key_heads)?, used)?;
        Ok(mixed.transpose(0, 1)?.reshape((places.len(), heads * head_size))?)
    }
}

fn soft_cap(values: Tensor, cap: Option<f32>) -> Result<Tensor> {
    let Some(cap) = cap.map(f64::from) else { return Ok(values) };
    Ok(((values / cap)?.tanh()? * cap)?)
}

impl Backend for DeviceBackend {
    type Rows = Tensor;
    type Linear = Linear;
    type Table = Tensor;

    fn load_linear(&self, matrix: &Matrix) -> Result<Linear> {
        let bias = matrix.bias.as_deref().map(|bias| self.vector(bias)).transpose()?;
        Ok(Linear { weight: self.round(&self.load_table(matrix, None)?)?, bias })
    }

    fn load_table(&self, matrix: &Matrix, _tied: Option<&Linear>) -> Result<Tensor> {
        Ok(Tensor::from_vec(matrix.values(), (matrix.width(), matrix.depth), &self.device)?)
    }

    fn embed(&self, table: &Tensor, ids: &[u32]) -> Result<Tensor> {
        Ok(table.index_select(&Tensor::new(ids, &self.device)?, 0)?)
    }

    fn select(&self, rows: &Tensor, indices: &[usize]) -> Result<Tensor> {
        Ok(rows.index_select(&self.indices(indices.iter().copied())?, 0)?)
    }

    fn add(&self, rows: &mut Tensor, other: &Tensor) -> Result<()> {
        *rows = (&*rows + other)?;
        Ok(())
    }

    fn zeros(&self, count: usize, width: usize) -> Result<Tensor> {
        Ok(Tensor::zeros((count, width), DType::F32, &self.device)?)
    }

    fn add_share(&self, sum: &mut Tensor, part: &Tensor, share: &Share) -> Result<()> {
        let weighted = part.broadcast_mul(&self.vector(&share.weights)?.unsqueeze(1)?)?;
        *sum = sum.index_add(&self.indices(share.rows.iter().copied())?, &weighted, 0)?;
        Ok(())
    }

    fn scale(&self, rows: &mut Tensor, factor: f32) -> Result<()> {
        *rows = (&*rows * f64::from(factor))?;
        Ok(())
    }

    fn values(&self, rows: &Tensor) -> Result<Vec<Vec<f32>>> {
        Ok(rows.to_vec2()?)
    }

    fn norm_groups(&self, rows: &mut Tensor, groups: usize, norm: &Norm) -> Result<()> {
        let (count, width) = (rows.dim(0)?, norm.gain.len());
        let normed = self.norm(&rows.narrow(1, 0, groups * width)?.reshape((count * groups, width))?, norm)?;
        Ok(rows.slice_set(&normed.reshape((count, groups * width))?, 1, 0)?)
    }

    fn norm(&self, rows: &Tensor, norm: &Norm) -> Result<Tensor> {
        let rows = if norm.centred { rows.broadcast_sub(&rows.mean_keepdim(1)?)? } else { rows.clone() };
        let size = (rows.sqr()?.mean_keepdim(1)? + f64::from(norm.epsilon))?.sqrt()?;
        let scaled = rows.broadcast_div(&size)?.broadcast_mul(&self.vector(&norm.gain)?)?;
        Ok(scaled.broadcast_add(&self.vector(&norm.shift)?)?)
    }

    fn linear(&self, rows: &Tensor, linear: &Linear) -> Result<Tensor> {
        let product = self.multiply(&self.round(rows)?, &linear.weight.t()?, (1, 1))?;
        Ok(match &linear.bias {
            Some(bias) => product.broadcast_add(bias)?,
            None => product,
        })
    }

    fn activate(&self, rows: &Tensor, activation: Activation, gated: bool) -> Result<Tensor> {
        let parts = rows.chunk(if gated { 2 } else { 1 }, 1)?;
        let activated = match activation {
            Activation::Silu => parts[0].silu(),
            Activation::Gelu => parts[0].gelu_erf(),
            Activation::GeluTanh => parts[0].gelu(),
            Activation::Relu => parts[0].relu(),
        }?;
        Ok(if gated { (activated * &parts[1])? } else { activated })
    }

    fn rotate(&self, rows: &mut Tensor, heads: usize, rotation: &Rotation) -> Result<()> {
        let (count, pairs, head_size) = (rows.dim(0)?, rotation.pairs, self.config.head_size);
        let cos = self.vector(&rotation.cos)?.reshape((count, pairs))?;
        let sin = self.vector(&rotation.sin)?.reshape((count, pairs))?;
        for start in (0..heads).map(|head| head * head_size) {
            let (first, second) = (rows.narrow(1, start, pairs)?, rows.narrow(1, start + pairs, pairs)?);
            let turned = [((&first * &cos)? - (&second * &sin)?)?, ((&second * &cos)? + (&first * &sin)?)?];
            rows.slice_set(&Tensor::cat(&turned, 1)?, 1, start)?;
        }
        Ok(())
    }

    fn store(&mut self, layer: usize, keys_values: &[Tensor], step: &Step) -> Result<()> {
        let keys_values = Tensor::cat(keys_values, 0)?;
        let slots = &mut self.slots[layer];
        let missing = (step.page_count * PAGE).saturating_sub(slots.dim(0)?);
        if missing > 0 {
            *slots = slots.pad_with_zeros(0, 0, missing)?;
        }
        for (row, &place) in step.places.iter().enumerate() {
            let (page, slot) = step.slot(place);
            slots.slice_set(&keys_values.narrow(0, row, 1)?, 0, page * PAGE + slot)?;
        }
        for copy in &step.copies {
            slots.slice_set(&slots.narrow(0, copy.from * PAGE, copy.slots)?.force_contiguous()?, 0, copy.to * PAGE)?;
        }
        Ok(())
    }

    fn attend(&self, layer: usize, queries: &Tensor, places: &[Place], step: &Step) -> Result<Tensor> {
        let mut mixed = Vec::new();
        let mut start = 0;
        for places in places.chunk_by(|a, b| a.table == b.table) {
            mixed.push(self.attend_sequence(layer, &queries.narrow(0, start, places.len())?, places, step)?);
            start += places.len();
        }
        Ok(Tensor::cat(&mixed, 0)?)
    }

    fn head(&self, rows: &Tensor, head: &Linear, queries: &[Query]) -> Result<Vec<Readout>> {
        let readout = |(logits, query): (Vec<f32>, &Query)| {
            let best = (0..logits.len()).fold(0, |best, token| if logits[token] > logits[best] { token } else { best });
            let best_logit = logits[best];
            let total: f64 = logits.iter().map(|&logit| f64::from(logit - best_logit).exp()).sum();
            Readout {
                log_total: f64::from(best_logit) + total.ln(),
                best: best as u32,
                best_logit,
                target_logits: query.targets.iter().map(|&token| logits[token as usize]).collect(),
                logits: if query.whole { logits } else { Vec::new() },
            }
        };
        Ok(soft_cap(self.linear(rows, head)?, self.config.logit_cap)?
            .to_vec2()?
            .into_iter()
            .zip(queries)
            .map(readout)
            .collect())
    }
}
