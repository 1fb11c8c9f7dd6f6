//! A model that runs in this process.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::arch::{Config, Decoder, Forward, Parameters};
use crate::backend::Query;
use crate::backend::cpu::simd::Simd;
use crate::backend::cpu::{self, CpuBackend, WithSimd};
use crate::backend::device::DeviceBackend;
use crate::engine::{Batch, Limits};
use crate::error::refuse;
use crate::instruments::{Footprint, Instruments, Loops, Profile, Rehearsal};
use crate::load::{Checkpoint, Element};
use crate::plan::Step;
use crate::{
    Description, Dtype, Kernel, Model, ModelFiles, Request, Result, Settings, Sink, Tokenize, Tokenizer, Work, threads,
};

/// Part of every fingerprint. Raise it with any change that alters a bit of an answer, so that caches let go.
pub(crate) const NUMERICS_VERSION: u32 = 1;
const DEFAULT_BATCH_TOKENS: usize = 510;
const SMALLEST_DEFAULT_CACHE_BYTES: u64 = 1 << 30;

/// Opening checks every file and setting. The weights load at the first answer.
pub struct LocalModel {
    tokenizer: Tokenizer,
    description: Description,
    weights: Weights,
    footprint: Footprint,
    limits: Limits,
    threads: rayon::ThreadPool,
}

struct Weights {
    files: Vec<PathBuf>,
    kernel: Kernel,
    operand: Element,
    decoder: Option<Box<dyn Forward>>,
}

impl Weights {
    /// The decoder, loaded if need be.
    fn decoder(&mut self, config: &Config) -> Result<&mut dyn Forward> {
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            empty => empty.insert(load(config, &self.files, self.kernel, self.operand)?),
        };
        Ok(decoder.as_mut())
    }
}

impl LocalModel {
    pub fn open(files: &ModelFiles, settings: &Settings) -> Result<Self> {
        let kernel = choose_kernel(settings.kernel)?;
        if settings.batch_tokens == Some(0) || settings.threads == Some(0) {
            refuse!("the number of threads and of batch tokens must be at least 1");
        }
        let tokenizer = Tokenizer::open(files, settings.chat)?;
        let config = &tokenizer.config;
        let weights = files.weights()?;
        let checkpoint = Checkpoint::open(&weights)?;
        let parameters = Parameters::find(config, &checkpoint)?;

        let stored = parameters.layers[0].experts[0].expand.element();
        let natively_bf16 = kernel == Kernel::Avx512Bf16 && stored == Element::Bf16;
        let (dtype, operand) = match settings.dtype {
            Dtype::Bf16 => (Dtype::Bf16, Element::Bf16),
            Dtype::Auto if natively_bf16 => (Dtype::Bf16, Element::Bf16),
            Dtype::F16 => (Dtype::F16, Element::F16),
            Dtype::F32 | Dtype::Auto => (Dtype::F32, Element::F32),
        };
        let (dtype, kernel_name) = (dtype.to_string(), kernel.to_string());
        let text_hash = tokenizer.hash.to_string();
        let identity =
            serde_json::json!([NUMERICS_VERSION, std::env::consts::ARCH, config, text_hash, dtype, kernel_name]);
        let threads = threads::pool(settings.threads)?;
        let description = Description {
            architecture: config.model_type.clone(),
            parameters: parameters.count(),
            window: config.window,
            revision: files.revision(),
            dtype,
            kernel: kernel_name,
            chat: tokenizer.uses_chat(),
            threads: threads.current_num_threads(),
            batch_tokens: settings.batch_tokens.unwrap_or(DEFAULT_BATCH_TOKENS),
            fingerprint: blake3::hash(identity.to_string().as_bytes()).to_string(),
        };
        let cached = cpu::attention_element(config, operand, kernel == Kernel::Avx512Bf16);
        let limits = Limits {
            batch_tokens: description.batch_tokens,
            position_bytes: config.position_bytes(cached),
            cache_bytes: settings.cache_bytes,
            // A byte for each parameter is half of what 16-bit weights take.
            default_cache_bytes: SMALLEST_DEFAULT_CACHE_BYTES.max(description.parameters),
        };
        let held = if operand == Element::F32 { stored } else { operand };
        let footprint = Footprint::new(config, held, operand, limits);
        let weights = Weights { files: weights, kernel, operand, decoder: None };
        Ok(Self { tokenizer, description, weights, footprint, limits, threads })
    }
}

impl Model for LocalModel {
    fn description(&self) -> &Description {
        &self.description
    }

    fn tokenizer(&self) -> &dyn Tokenize {
        &self.tokenizer
    }

    fn weight_files(&self) -> Vec<PathBuf> {
        self.weights.files.clone()
    }

    fn answer(&mut self, requests: &[Request], sink: &mut dyn Sink) -> Result<Work> {
        if requests.is_empty() {
            return Ok(Work::default());
        }
        threads::awake(&mut self.threads, || {
            let start = Instant::now();
            let batch = Batch::new(&self.tokenizer, self.limits, requests)?;
            let checked = Instant::now();
            let decoder = self.weights.decoder(&self.tokenizer.config)?;
            let load = checked.elapsed();
            let computed = batch.run(decoder, sink)?;
            Ok(Work { computed, load, inference: start.elapsed() - load, profile: decoder.take_profile() })
        })
    }

    fn unload(&mut self) {
        self.weights.decoder = None;
    }

    fn instruments(&mut self) -> Option<&mut dyn Instruments> {
        Some(self)
    }
}

impl Instruments for LocalModel {
    fn footprint(&self) -> Footprint {
        self.footprint
    }

    fn loops(&self) -> Loops {
        Loops::new(self.weights.kernel)
    }

    fn load(&mut self) -> Result<Duration> {
        let start = Instant::now();
        self.threads.install(|| self.weights.decoder(&self.tokenizer.config).map(|_| start.elapsed()))
    }

    fn time_step(&mut self, context: usize, rows: usize) -> Result<Profile> {
        let config = &self.tokenizer.config;
        assert!(rows > 0 && context + rows <= config.window, "a timed step lies within the window");
        threads::awake(&mut self.threads, || {
            let decoder = self.weights.decoder(config)?;
            decoder.take_profile();
            decoder.forward(&Step::stand_in(context, rows, config.vocabulary), &vec![Query::default(); rows])?;
            Ok(decoder.take_profile())
        })
    }

    fn rehearse(&self, requests: &[Request]) -> Result<[Rehearsal; 2]> {
        Batch::new(&self.tokenizer, self.limits, requests)?.rehearse()
    }
}

fn choose_kernel(wanted: Kernel) -> Result<Kernel> {
    let supported = cpu::supported();
    match wanted {
        Kernel::Auto => Ok(supported[0]),
        kernel if kernel == Kernel::Candle || supported.contains(&kernel) => Ok(kernel),
        kernel => {
            let names: Vec<String> = supported.iter().map(Kernel::to_string).collect();
            refuse!("this processor cannot run the {kernel} kernel; it can run {} and candle", names.join(", "))
        }
    }
}

/// Loads a tuned decoder for whichever instruction set it is given.
pub(crate) struct LoadTuned<'a> {
    pub config: &'a Config,
    pub parameters: &'a Parameters<'a>,
    pub operand: Element,
}

impl WithSimd for LoadTuned<'_> {
    type Output = Result<Box<dyn Forward>>;

    fn with<S: Simd>(self, simd: S) -> Self::Output {
        Ok(Box::new(Decoder::load(CpuBackend::new(simd, self.config, self.operand), self.config, self.parameters)?))
    }
}

fn load(config: &Config, weights: &[PathBuf], kernel: Kernel, operand: Element) -> Result<Box<dyn Forward>> {
    let checkpoint = Checkpoint::open(weights)?;
    let parameters = &Parameters::find(config, &checkpoint)?;
    match cpu::dispatch(kernel, LoadTuned { config, parameters, operand }) {
        Some(tuned) => tuned,
        None => Ok(Box::new(Decoder::load(DeviceBackend::new(config, operand)?, config, parameters)?)),
    }
}
