//! The parameters of one layer, with its projections as checkpoint matrices or in a back end's form.

use crate::Result;

#[derive(Clone)]
pub struct Norm {
    pub gain: Vec<f32>,
    /// Zeros for an RMS norm.
    pub shift: Vec<f32>,
    pub centred: bool,
    pub epsilon: f32,
}

impl Norm {
    pub fn count(&self) -> usize {
        self.gain.len() * if self.centred { 2 } else { 1 }
    }
}

/// The norms of a block's input and of its output.
#[derive(Clone)]
pub struct BlockNorms {
    pub before: Option<Norm>,
    pub after: Option<Norm>,
}

pub struct FeedForward<L> {
    /// The gate, if any, then the projection that it gates.
    pub expand: L,
    pub contract: L,
}

pub struct Layer<L> {
    pub attention_norms: BlockNorms,
    pub query: L,
    /// All heads' keys, then all heads' values.
    pub key_value: L,
    pub query_norm: Option<Norm>,
    pub key_norm: Option<Norm>,
    pub output: L,
    pub feed_forward_norms: BlockNorms,
    /// Without one, there is a single expert.
    pub router: Option<L>,
    pub experts: Vec<FeedForward<L>>,
}

impl<L> Layer<L> {
    pub fn convert<M>(&self, convert: impl Fn(&L) -> Result<M>) -> Result<Layer<M>> {
        let expert = |expert: &FeedForward<L>| {
            Ok(FeedForward { expand: convert(&expert.expand)?, contract: convert(&expert.contract)? })
        };
        Ok(Layer {
            attention_norms: self.attention_norms.clone(),
            query: convert(&self.query)?,
            key_value: convert(&self.key_value)?,
            query_norm: self.query_norm.clone(),
            key_norm: self.key_norm.clone(),
            output: convert(&self.output)?,
            feed_forward_norms: self.feed_forward_norms.clone(),
            router: self.router.as_ref().map(&convert).transpose()?,
            experts: self.experts.iter().map(expert).collect::<Result<_>>()?,
        })
    }

    pub fn projections(&self) -> impl Iterator<Item = &L> {
        let experts = self.experts.iter().flat_map(|expert| [&expert.expand, &expert.contract]);
        [&self.query, &self.key_value, &self.output].into_iter().chain(&self.router).chain(experts)
    }

    pub fn norms(&self) -> impl Iterator<Item = &Norm> {
        let blocks = [&self.attention_norms, &self.feed_forward_norms].map(|norms| [&norms.before, &norms.after]);
        blocks.into_iter().flatten().chain([&self.query_norm, &self.key_norm]).flatten()
    }
}
