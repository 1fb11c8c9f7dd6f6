//! The forward pass, written once for every family and back end.
//!
//! A large step is cut into bands of rows. They meet only where keys and values are stored, so each thread takes a
//! band through the rest of a layer with its activations in its own cache. A thread that is done helps the others.

use std::ops::Range;
use std::time::Instant;

use rayon::prelude::*;

use super::layout::{Layer, Norm, Parameters};
use super::{Config, Rotation};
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

/// Neighbouring rows of a step, between two layers.
struct Band<R> {
    /// Their indices in the step.
    rows: Range<usize>,
    places: Vec<Place>,
    rotation: Option<Rotation>,
    stream: R,
    /// The stream under the next layer's first norm.
    normed: R,
}

impl<B: Backend> Forward for Decoder<B> {
    fn forward(&mut self, step: &Step, queries: &[Query]) -> Result<Vec<Readout>> {
        let mut profile = Profile::default();
        let height = step.len().div_ceil(self.backend.bands(step.len()));
        let ranges = (0..step.len()).step_by(height).map(|start| start..step.len().min(start + height));
        let mut begun = each(ranges.collect(), &mut profile, |rows, watch| {
            let stream = self.embed(step, rows.clone())?;
            let places = step.places[rows.clone()].to_vec();
            let rotation = self.config.rotary.map(|rotary| rotary.at(&places));
            let normed = self.backend.norm(&stream, &self.layers[0].attention_norm)?;
            let band = Band { rows, places, rotation, stream, normed };
            let keys_values = self.keys_values(0, &band, watch)?;
            Ok((band, keys_values))
        })?;
        let mut index = 0;
        let bands = loop {
            let (bands, keys_values): (Vec<_>, Vec<_>) = begun.into_iter().unzip();
            let mut watch = Stopwatch::start(&mut profile);
            watch.lap(Operation::Store, self.backend.store(index, &keys_values, step))?;
            drop(keys_values);
            if index + 1 == self.layers.len() {
                break bands;
            }
            begun = each(bands, &mut profile, |mut band, watch| {
                self.finish_layer(index, &mut band, step, watch)?;
                band.normed = self.backend.norm(&band.stream, &self.layers[index + 1].attention_norm)?;
                let keys_values = self.keys_values(index + 1, &band, watch)?;
                Ok((band, keys_values))
            })?;
            index += 1;
        };
        let readouts = each(bands, &mut profile, |band, watch| self.read(band, step, queries, watch))?;
        self.profile += profile;
        Ok(readouts.into_iter().flatten().collect())
    }

    fn take_profile(&mut self) -> Profile {
        std::mem::take(&mut self.profile)
    }
}

impl<B: Backend> Decoder<B> {
    fn embed(&self, step: &Step, rows: Range<usize>) -> Result<B::Rows> {
        let mut stream = self.backend.embed(&self.tokens, &step.tokens[rows.clone()])?;
        if let Some(table) = &self.positions {
            let positions: Vec<u32> = step.places[rows].iter().map(|place| place.position as u32).collect();
            self.backend.add(&mut stream, &self.backend.embed(table, &positions)?)?;
        }
        Ok(stream)
    }

    fn keys_values(&self, index: usize, band: &Band<B::Rows>, watch: &mut Stopwatch) -> Result<B::Rows> {
        watch.lap(Operation::Norm, ());
        let mut rows =
            watch.lap(Operation::KeyValue, self.backend.linear(&band.normed, &self.layers[index].key_value))?;
        if let Some(rotation) = &band.rotation {
            watch.lap(Operation::Store, self.backend.rotate(&mut rows, self.config.key_heads, rotation))?;
        }
        Ok(rows)
    }

    /// All of a layer that follows the storing of its keys and values.
    fn finish_layer(&self, index: usize, band: &mut Band<B::Rows>, step: &Step, watch: &mut Stopwatch) -> Result<()> {
        let (Self { backend, config, .. }, layer) = (self, &self.layers[index]);
        let mut queries = watch.lap(Operation::Query, backend.linear(&band.normed, &layer.query))?;
        if let Some(rotation) = &band.rotation {
            watch.lap(Operation::Store, backend.rotate(&mut queries, config.heads, rotation))?;
        }
        let mixed = watch.lap(Operation::Attention, backend.attend(index, &queries, &band.places, step))?;
        drop(queries);
        let attended = watch.lap(Operation::Output, backend.linear(&mixed, &layer.output))?;
        drop(mixed);
        if !config.parallel_residual {
            backend.add(&mut band.stream, &attended)?;
        }
        let normed = watch.lap(Operation::Norm, backend.norm(&band.stream, &layer.feed_forward_norm))?;
        let expanded = watch.lap(Operation::Expand, backend.linear(&normed, &layer.expand))?;
        drop(normed);
        let activated =
            watch.lap(Operation::Activation, backend.activate(&expanded, config.activation, config.gated))?;
        let mut update = watch.lap(Operation::Contract, backend.linear(&activated, &layer.contract))?;
        if config.parallel_residual {
            backend.add(&mut update, &attended)?;
        }
        backend.add(&mut band.stream, &update)
    }

    /// The last layer and the head. Past the last keys and values, only the rows that are read can matter to anyone.
    fn read(
        &self,
        mut band: Band<B::Rows>,
        step: &Step,
        queries: &[Query],
        watch: &mut Stopwatch,
    ) -> Result<Vec<Readout>> {
        let before = |end: usize| step.read_rows.partition_point(|&row| row < end);
        let reads = before(band.rows.start)..before(band.rows.end);
        if reads.is_empty() {
            return Ok(Vec::new());
        }
        if reads.len() < band.rows.len() {
            let kept: Vec<usize> = step.read_rows[reads.clone()].iter().map(|row| row - band.rows.start).collect();
            band.stream = self.backend.select(&band.stream, &kept)?;
            band.normed = self.backend.select(&band.normed, &kept)?;
            band.places = kept.iter().map(|&row| band.places[row]).collect();
            band.rotation = self.config.rotary.map(|rotary| rotary.at(&band.places));
        }
        self.finish_layer(self.layers.len() - 1, &mut band, step, watch)?;
        let normed = watch.lap(Operation::Norm, self.backend.norm(&band.stream, &self.final_norm))?;
        watch.lap(Operation::Head, self.backend.head(&normed, &self.head, &queries[reads]))
    }
}

/// Works on the bands in parallel, and shares out the time on the clock as their own times divide.
fn each<T: Send, U: Send>(
    bands: Vec<T>,
    profile: &mut Profile,
    work: impl Fn(T, &mut Stopwatch) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let start = Instant::now();
    let timed = |band| {
        let mut own = Profile::default();
        (work(band, &mut Stopwatch::start(&mut own)), own)
    };
    let (results, profiles): (Vec<_>, Vec<_>) = bands.into_par_iter().with_max_len(1).map(timed).unzip();
    profile.add_shared(start.elapsed(), &profiles);
    results.into_iter().collect()
}
