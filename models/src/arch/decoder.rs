//! The forward pass, written once for every family and back end.

use super::Config;
use super::layout::{Layer, Norm, Parameters};
use crate::Result;
use crate::backend::{Backend, Query, Readout};
use crate::instruments::{Operation, Profile, Stopwatch};
use crate::plan::{Place, Step};

/// A loaded decoder, whatever its back end.
pub trait Forward: Send {
    /// Feeds a step, and answers one query for each of its read rows.
    fn forward(&mut self, step: &Step, queries: &[Query]) -> Result<Vec<Readout>>;

    /// Where the time has gone since the last call.
    fn take_profile(&mut self) -> Profile;
}

pub struct Decoder<B: Backend> {
    backend: B,
    config: Config,
    tokens: B::Table,
    positions: Option<B::Table>,
    layers: Vec<Layer<B::Linear>>,
    final_norm: Norm,
    head: B::Linear,
    profile: Profile,
}

impl<B: Backend> Decoder<B> {
    pub fn load(backend: B, config: &Config, parameters: &Parameters) -> Result<Self> {
        let head = backend.load_linear(parameters.head.as_ref().unwrap_or(&parameters.tokens))?;
        let layers = parameters.layers.iter().map(|layer| layer.convert(|matrix| backend.load_linear(matrix)));
        Ok(Self {
            config: config.clone(),
            tokens: backend.load_table(&parameters.tokens, parameters.head.is_none().then_some(&head))?,
            positions: parameters.positions.as_ref().map(|table| backend.load_table(table, None)).transpose()?,
            layers: layers.collect::<Result<_>>()?,
            final_norm: parameters.final_norm.clone(),
            head,
            backend,
            profile: Profile::default(),
        })
    }
}

impl<B: Backend> Forward for Decoder<B> {
    fn forward(&mut self, step: &Step, queries: &[Query]) -> Result<Vec<Readout>> {
        let Self { backend, config, profile, .. } = self;
        let mut watch = Stopwatch::start(profile);
        let mut stream = backend.embed(&self.tokens, &step.tokens)?;
        if let Some(table) = &self.positions {
            let positions: Vec<u32> = step.places.iter().map(|place| place.position as u32).collect();
            backend.add(&mut stream, &backend.embed(table, &positions)?)?;
        }
        let read_places: Vec<Place> = step.read_rows.iter().map(|&row| step.places[row]).collect();
        let mut places = &step.places;
        let mut rotation = config.rotary.map(|rotary| rotary.at(places));

        for (index, layer) in self.layers.iter().enumerate() {
            let mut normed = watch.lap(Operation::Norm, backend.norm(&stream, &layer.attention_norm))?;
            let mut keys_values = watch.lap(Operation::KeyValue, backend.linear(&normed, &layer.key_value))?;
            if let Some(rotation) = &rotation {
                backend.rotate(&mut keys_values, config.key_heads, rotation)?;
            }
            watch.lap(Operation::Store, backend.store(index, &keys_values, step))?;

            // Past the last keys and values, only the rows that are read can matter to anyone.
            if index + 1 == config.layers && read_places.len() < places.len() {
                if read_places.is_empty() {
                    return Ok(Vec::new());
                }
                stream = backend.select(&stream, &step.read_rows)?;
                normed = backend.select(&normed, &step.read_rows)?;
                places = &read_places;
                rotation = config.rotary.map(|rotary| rotary.at(places));
            }

            let mut query_rows = watch.lap(Operation::Query, backend.linear(&normed, &layer.query))?;
            if let Some(rotation) = &rotation {
                watch.lap(Operation::Store, backend.rotate(&mut query_rows, config.heads, rotation))?;
            }
            let mixed = watch.lap(Operation::Attention, backend.attend(index, &query_rows, places, step))?;
            let attended = watch.lap(Operation::Output, backend.linear(&mixed, &layer.output))?;
            if !config.parallel_residual {
                backend.add(&mut stream, &attended)?;
            }
            let normed = watch.lap(Operation::Norm, backend.norm(&stream, &layer.feed_forward_norm))?;
            let expanded = watch.lap(Operation::Expand, backend.linear(&normed, &layer.expand))?;
            let activated =
                watch.lap(Operation::Activation, backend.activate(&expanded, config.activation, config.gated))?;
            let mut update = watch.lap(Operation::Contract, backend.linear(&activated, &layer.contract))?;
            if config.parallel_residual {
                backend.add(&mut update, &attended)?;
            }
            backend.add(&mut stream, &update)?;
        }
        let normed = watch.lap(Operation::Norm, backend.norm(&stream, &self.final_norm))?;
        watch.lap(Operation::Head, backend.head(&normed, &self.head, queries))
    }

    fn take_profile(&mut self) -> Profile {
        std::mem::take(&mut self.profile)
    }
}
