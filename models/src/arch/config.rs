//! `config.json`, read into the settings of the one decoder.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::refuse;
use crate::load::Element;
use crate::{Error, Result};

/// Far above any real model's dimension, and low enough that products of two cannot overflow.
const LARGEST_SIZE: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Family {
    Llama,
    Gpt2,
    GptNeoX,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Activation {
    Silu,
    Gelu,
    GeluTanh,
    Relu,
}

/// Rotary position embedding of the first `dimensions` of each head.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rotary {
    pub dimensions: usize,
    pub base: f32,
}

#[derive(Clone, Debug, Serialize)]
pub struct Config {
    pub family: Family,
    pub model_type: String,
    pub vocabulary: usize,
    pub window: usize,
    pub layers: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    /// Layer norm, with a shift, rather than RMS norm.
    pub centred_norm: bool,
    pub epsilon: f32,
    pub activation: Activation,
    pub gated: bool,
    /// Without it, positions are a learned table.
    pub rotary: Option<Rotary>,
    /// Whether the feed-forward block reads the layer's input instead of the attention's result.
    pub parallel_residual: bool,
    pub attention_bias: bool,
    pub feed_forward_bias: bool,
    pub tied_head: bool,
}

impl Config {
    /// A setting that would change the mathematics and is not implemented is refused by name.
    pub fn parse(json: &Value) -> Result<Self> {
        let fields = Fields(json);
        let model_type: String = fields.required("model_type")?;
        let config = match model_type.as_str() {
            "llama" => fields.llama(model_type)?,
            "gpt2" => fields.gpt2(model_type)?,
            "gpt_neox" => fields.gpt_neox(model_type)?,
            other => refuse!("the architecture `{other}` is unsupported; hepta runs llama, gpt2 and gpt_neox"),
        };
        fields.only("quantization_config", Value::Null)?;
        let classes: Vec<String> = fields.or("architectures", Vec::new())?;
        if let Some(class) = classes.iter().find(|class| class.contains("Classification") || class.contains("Question"))
        {
            refuse!("the architecture `{class}` is unsupported: it is not a language model");
        }
        if !config.heads.is_multiple_of(config.key_heads) {
            refuse!("config.json has {} heads, not a multiple of its {} key heads", config.heads, config.key_heads);
        }
        if let Some(Rotary { dimensions, .. }) = config.rotary
            && (dimensions == 0 || dimensions > config.head_size || !dimensions.is_multiple_of(2))
        {
            refuse!("config.json rotates {dimensions} dimensions of heads of size {}", config.head_size);
        }
        Ok(config)
    }

    pub fn query_width(&self) -> usize {
        self.heads * self.head_size
    }

    pub fn key_width(&self) -> usize {
        self.key_heads * self.head_size
    }

    /// The width of the feed-forward block's first projection, gate included.
    pub fn expanded_width(&self) -> usize {
        if self.gated { 2 * self.intermediate } else { self.intermediate }
    }

    /// Bytes of keys and values for one position, over all layers.
    pub fn position_bytes(&self, element: Element) -> u64 {
        (self.layers * 2 * self.key_width() * element.bytes()) as u64
    }
}

/// Defaults are those of the transformers library's configuration classes.
struct Fields<'a>(&'a Value);

impl Fields<'_> {
    fn llama(&self, model_type: String) -> Result<Config> {
        self.only("rope_interleaved", false.into())?;
        let (hidden, heads) = (self.size("hidden_size")?, self.size("num_attention_heads")?);
        let head_size = match self.optional_size("head_dim")? {
            Some(size) => size,
            None => head_size(hidden, heads)?,
        };
        Ok(Config {
            family: Family::Llama,
            model_type,
            vocabulary: self.size("vocab_size")?,
            window: self.optional_size("max_position_embeddings")?.unwrap_or(2048),
            layers: self.size("num_hidden_layers")?,
            hidden,
            intermediate: self.size("intermediate_size")?,
            heads,
            key_heads: self.optional_size("num_key_value_heads")?.unwrap_or(heads),
            head_size,
            centred_norm: false,
            epsilon: self.or("rms_norm_eps", 1e-6)?,
            activation: self.activation("hidden_act", "silu")?,
            gated: true,
            rotary: Some(self.rotary(head_size, 1.0, 10_000.0)?),
            parallel_residual: false,
            attention_bias: self.or("attention_bias", false)?,
            feed_forward_bias: self.or("mlp_bias", false)?,
            tied_head: self.or("tie_word_embeddings", false)?,
        })
    }

    fn gpt2(&self, model_type: String) -> Result<Config> {
        self.only("scale_attn_weights", true.into())?;
        self.only("scale_attn_by_inverse_layer_idx", false.into())?;
        self.only("add_cross_attention", false.into())?;
        let (hidden, heads) = (self.size("n_embd")?, self.size("n_head")?);
        Ok(Config {
            family: Family::Gpt2,
            model_type,
            vocabulary: self.size("vocab_size")?,
            window: self.optional_size("n_positions")?.unwrap_or(1024),
            layers: self.size("n_layer")?,
            hidden,
            intermediate: self.optional_size("n_inner")?.unwrap_or(4 * hidden),
            heads,
            key_heads: heads,
            head_size: head_size(hidden, heads)?,
            centred_norm: true,
            epsilon: self.or("layer_norm_epsilon", 1e-5)?,
            activation: self.activation("activation_function", "gelu_new")?,
            gated: false,
            rotary: None,
            parallel_residual: false,
            attention_bias: true,
            feed_forward_bias: true,
            tied_head: self.or("tie_word_embeddings", true)?,
        })
    }

    fn gpt_neox(&self, model_type: String) -> Result<Config> {
        let (hidden, heads) = (self.size("hidden_size")?, self.size("num_attention_heads")?);
        let head_size = head_size(hidden, heads)?;
        Ok(Config {
            family: Family::GptNeoX,
            model_type,
            vocabulary: self.size("vocab_size")?,
            window: self.optional_size("max_position_embeddings")?.unwrap_or(2048),
            layers: self.size("num_hidden_layers")?,
            hidden,
            intermediate: self.size("intermediate_size")?,
            heads,
            key_heads: heads,
            head_size,
            centred_norm: true,
            epsilon: self.or("layer_norm_eps", 1e-5)?,
            activation: self.activation("hidden_act", "gelu")?,
            gated: false,
            rotary: Some(self.rotary(
                head_size,
                self.or("rotary_pct", 0.25)?,
                self.or("rotary_emb_base", 10_000.0)?,
            )?),
            parallel_residual: self.or("use_parallel_residual", true)?,
            attention_bias: self.or("attention_bias", true)?,
            feed_forward_bias: true,
            tied_head: self.or("tie_word_embeddings", false)?,
        })
    }

    /// Newer checkpoints nest these settings under `rope_parameters`.
    fn rotary(&self, head_size: usize, fraction: f64, base: f32) -> Result<Rotary> {
        let (mut fraction, mut base) = (self.or("partial_rotary_factor", fraction)?, self.or("rope_theta", base)?);
        for key in ["rope_scaling", "rope_parameters"] {
            let nested = Fields(&self.0[key]);
            let kind = nested.or("rope_type", nested.or("type", "default".to_owned())?)?;
            if kind != "default" {
                refuse!("config.json sets `{key}` to the type `{kind}`, which is unsupported");
            }
            (fraction, base) = (nested.or("partial_rotary_factor", fraction)?, nested.or("rope_theta", base)?);
        }
        Ok(Rotary { dimensions: (head_size as f64 * fraction) as usize, base })
    }

    fn activation(&self, key: &str, default: &str) -> Result<Activation> {
        Ok(match self.or(key, default.to_owned())?.as_str() {
            "silu" | "swish" => Activation::Silu,
            "gelu" => Activation::Gelu,
            "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Activation::GeluTanh,
            "relu" => Activation::Relu,
            other => refuse!("config.json sets `{key}` to `{other}`, which is unsupported"),
        })
    }

    fn only(&self, key: &str, supported: Value) -> Result<()> {
        match &self.0[key] {
            value if value.is_null() || *value == supported => Ok(()),
            value => refuse!("config.json sets `{key}` to {value}, which is unsupported"),
        }
    }

    fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        serde_json::from_value(self.0[key].clone())
            .map_err(|error| Error::Input(format!("config.json has a bad `{key}`: {error}")))
    }

    fn or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| missing(key))
    }

    fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        match self.optional(key)? {
            Some(size) if !(1..=LARGEST_SIZE).contains(&size) => {
                refuse!("config.json sets `{key}` to {size}; it must be from 1 to {LARGEST_SIZE}")
            }
            size => Ok(size),
        }
    }

    fn size(&self, key: &str) -> Result<usize> {
        self.optional_size(key)?.ok_or_else(|| missing(key))
    }
}

fn missing(key: &str) -> Error {
    Error::Input(format!("config.json has no `{key}`"))
}

fn head_size(hidden: usize, heads: usize) -> Result<usize> {
    if !hidden.is_multiple_of(heads) {
        refuse!("config.json has a hidden size of {hidden}, which its {heads} heads do not divide");
    }
    Ok(hidden / heads)
}
