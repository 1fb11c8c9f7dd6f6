//! Finds the decoder's parameters in a checkpoint, under each family's names and arrangement.

use super::config::{Config, Family};
use crate::Result;
use crate::load::{Checkpoint, Matrix};

#[derive(Clone)]
pub struct Norm {
    pub gain: Vec<f32>,
    /// Zeros for an RMS norm.
    pub shift: Vec<f32>,
    pub centred: bool,
    pub epsilon: f32,
}

/// One layer, with its projections as checkpoint matrices or in a back end's form.
pub struct Layer<L> {
    pub attention_norm: Norm,
    pub query: L,
    /// All heads' keys, then all heads' values.
    pub key_value: L,
    pub output: L,
    pub feed_forward_norm: Norm,
    /// The gate, if any, then the projection that it gates.
    pub expand: L,
    pub contract: L,
}

impl<L> Layer<L> {
    pub fn convert<M>(&self, convert: impl Fn(&L) -> Result<M>) -> Result<Layer<M>> {
        Ok(Layer {
            attention_norm: self.attention_norm.clone(),
            query: convert(&self.query)?,
            key_value: convert(&self.key_value)?,
            output: convert(&self.output)?,
            feed_forward_norm: self.feed_forward_norm.clone(),
            expand: convert(&self.expand)?,
            contract: convert(&self.contract)?,
        })
    }
}

/// Every parameter, checked against the configuration's shapes but not yet read.
pub struct Parameters<'a> {
    pub tokens: Matrix<'a>,
    pub positions: Option<Matrix<'a>>,
    pub layers: Vec<Layer<Matrix<'a>>>,
    pub final_norm: Norm,
    /// None when the head is tied to `tokens`.
    pub head: Option<Matrix<'a>>,
}

impl<'a> Parameters<'a> {
    pub fn find(config: &Config, checkpoint: &'a Checkpoint) -> Result<Self> {
        let (prefix, tokens, layers, final_norm, head) = match config.family {
            Family::Llama => ("model.", "embed_tokens", "layers", "norm", "lm_head"),
            Family::Gpt2 => ("transformer.", "wte", "h", "ln_f", "lm_head"),
            Family::GptNeoX => ("gpt_neox.", "embed_in", "layers", "final_layer_norm", "embed_out"),
        };
        // A checkpoint saved without its head drops the prefix too.
        let prefix = if checkpoint.has(&format!("{final_norm}.weight")) { "" } else { prefix };
        let scope = |path: String| Scope { config, checkpoint, path };
        let (top, body) = (scope(String::new()), scope(prefix.to_owned()));
        let head = if checkpoint.has("lm_head.weight") { "lm_head" } else { head };
        let head = || top.linear(head, config.vocabulary, config.hidden, false);
        // Of two tied tensors a file keeps one, and it may be either.
        let tokens = match body.linear(tokens, config.vocabulary, config.hidden, false) {
            Err(error) if config.tied_head && !checkpoint.has(&format!("{prefix}{tokens}.weight")) => {
                head().map_err(|_| error)?
            }
            found => found?,
        };
        let learned_positions = || body.linear("wpe", config.window, config.hidden, false);
        let layer = |index: usize| scope(format!("{prefix}{layers}.{index}.")).layer();
        Ok(Self {
            tokens,
            positions: config.rotary.is_none().then(learned_positions).transpose()?,
            layers: (0..config.layers).map(layer).collect::<Result<_>>()?,
            final_norm: body.norm(final_norm)?,
            head: (!config.tied_head).then(head).transpose()?,
        })
    }

    pub fn count(&self) -> u64 {
        let norm = |norm: &Norm| norm.gain.len() * if norm.centred { 2 } else { 1 };
        let layer = |layer: &Layer<Matrix>| {
            let projections = [&layer.query, &layer.key_value, &layer.output, &layer.expand, &layer.contract];
            projections.map(Matrix::count).iter().sum::<usize>() + 2 * norm(&layer.attention_norm)
        };
        let tables = [Some(&self.tokens), self.positions.as_ref(), self.head.as_ref()];
        let tables: usize = tables.into_iter().flatten().map(Matrix::count).sum();
        (tables + self.layers.iter().map(layer).sum::<usize>() + norm(&self.final_norm)) as u64
    }
}

/// The tensors whose names start with `path`.
struct Scope<'c, 'a> {
    config: &'c Config,
    checkpoint: &'a Checkpoint,
    path: String,
}

impl<'a> Scope<'_, 'a> {
    fn layer(&self) -> Result<Layer<Matrix<'a>>> {
        let Config { hidden, intermediate, head_size, attention_bias, feed_forward_bias, .. } = *self.config;
        let (query_width, key_width) = (self.config.query_width(), self.config.key_width());
        let attention = |name, width, depth| self.linear(name, width, depth, attention_bias);
        let feed_forward = |name, width, depth| self.linear(name, width, depth, feed_forward_bias);
        Ok(match self.config.family {
            Family::Llama => Layer {
                attention_norm: self.norm("input_layernorm")?,
                query: attention("self_attn.q_proj", query_width, hidden)?,
                key_value: attention("self_attn.k_proj", key_width, hidden)?.stack(attention(
                    "self_attn.v_proj",
                    key_width,
                    hidden,
                )?),
                output: attention("self_attn.o_proj", hidden, query_width)?,
                feed_forward_norm: self.norm("post_attention_layernorm")?,
                expand: feed_forward("mlp.gate_proj", intermediate, hidden)?.stack(feed_forward(
                    "mlp.up_proj",
                    intermediate,
                    hidden,
                )?),
                contract: feed_forward("mlp.down_proj", hidden, intermediate)?,
            },
            Family::Gpt2 => {
                let fused = self.transposed("attn.c_attn", 3 * hidden, hidden)?;
                Layer {
                    attention_norm: self.norm("ln_1")?,
                    query: fused.select(0..hidden),
                    key_value: fused.select(hidden..3 * hidden),
                    output: self.transposed("attn.c_proj", hidden, hidden)?,
                    feed_forward_norm: self.norm("ln_2")?,
                    expand: self.transposed("mlp.c_fc", intermediate, hidden)?,
                    contract: self.transposed("mlp.c_proj", hidden, intermediate)?,
                }
            }
            Family::GptNeoX => {
                // Each head's query, key and value lie together.
                let fused = attention("attention.query_key_value", 3 * hidden, hidden)?;
                let part = |part: usize| (0..3 * hidden).filter(move |row| row / head_size % 3 == part);
                Layer {
                    attention_norm: self.norm("input_layernorm")?,
                    query: fused.select(part(0)),
                    key_value: fused.select(part(1).chain(part(2))),
                    output: attention("attention.dense", hidden, hidden)?,
                    feed_forward_norm: self.norm("post_attention_layernorm")?,
                    expand: feed_forward("mlp.dense_h_to_4h", intermediate, hidden)?,
                    contract: feed_forward("mlp.dense_4h_to_h", hidden, intermediate)?,
                }
            }
        })
    }

    fn vector(&self, name: &str, part: &str, width: usize) -> Result<Vec<f32>> {
        self.checkpoint.vector(&format!("{}{name}.{part}", self.path), width)
    }

    fn linear(&self, name: &str, width: usize, depth: usize, biased: bool) -> Result<Matrix<'a>> {
        let mut matrix = self.checkpoint.matrix(&format!("{}{name}.weight", self.path), width, depth)?;
        matrix.bias = biased.then(|| self.vector(name, "bias", width)).transpose()?;
        Ok(matrix)
    }

    /// GPT-2 stores its projections with a row for each input.
    fn transposed(&self, name: &str, width: usize, depth: usize) -> Result<Matrix<'a>> {
        let mut matrix = self.checkpoint.transposed(&format!("{}{name}.weight", self.path), width, depth)?;
        matrix.bias = Some(self.vector(name, "bias", width)?);
        Ok(matrix)
    }

    fn norm(&self, name: &str) -> Result<Norm> {
        let Config { hidden, centred_norm: centred, epsilon, .. } = *self.config;
        let gain = self.vector(name, "weight", hidden)?;
        let shift = if centred { self.vector(name, "bias", hidden)? } else { vec![0.0; hidden] };
        Ok(Norm { gain, shift, centred, epsilon })
    }
}
