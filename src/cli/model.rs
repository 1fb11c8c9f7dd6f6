//! `--model` and the flags that say how models run.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result};
use hepta_models::{Chat, Device, Dtype, Hub, Kernel, LocalModel, Model, ModelFiles, Settings, Tokenizer};

use crate::error::{bad_input, refuse, unknown};
use crate::metrics::parse_amount;
use crate::run::{ModelIdentity, Training, download_progress};
use crate::text::regex;

#[derive(clap::Args)]
#[command(next_help_heading = "Running models")]
pub struct EngineFlags {
    /// Precision of the weight products: auto, f32, bf16 or f16
    #[arg(long, default_value = "auto")]
    dtype: Dtype,
    /// Whether prompts go through the chat template: auto, on or off
    #[arg(long, default_value = "auto")]
    chat: Chat,
    /// Where models run: auto, cpu, cuda, cuda:N or metal
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Force a kernel path: auto, avx512-bf16, avx512, avx2, neon, portable or candle
    #[arg(long, default_value = "auto", env = "HEPTA_KERNEL")]
    kernel: Kernel,
    /// Threads to compute with [default: one for each processor]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// The most tokens in one forward pass
    #[arg(long, value_name = "N")]
    batch_tokens: Option<NonZeroUsize>,
    /// The most memory for keys and values, such as 512MiB or 4GB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    cache_memory: Option<u64>,
    /// Open no connection; HF_HUB_OFFLINE=1 does the same
    #[arg(long)]
    offline: bool,
}

/// `GB` is a power of 1000; `GiB` and a bare `G` are powers of 1024.
fn parse_size(text: &str) -> Result<u64, String> {
    let parts = regex!(r"(?i)^([0-9]+(?:\.[0-9]+)?) ?(?:([kmgt])(i?b)?|b?)$")
        .captures(text)
        .ok_or("expected a size such as 512MiB or 4GB")?;
    let power =
        parts.get(2).and_then(|prefix| "kmgt".find(&prefix.as_str().to_lowercase())).map_or(0, |index| index + 1);
    let base: f64 = if parts.get(3).is_some_and(|unit| unit.len() == 1) { 1000.0 } else { 1024.0 };
    Ok((parts[1].parse::<f64>().map_err(|error| error.to_string())? * base.powi(power as i32)) as u64)
}

/// One `--model`, with its settings resolved.
pub struct ModelChoice {
    pub name: String,
    source: String,
    /// A GGUF file within the source.
    file: Option<String>,
    adapter: Option<String>,
    settings: Settings,
    training: Training,
}

impl EngineFlags {
    pub fn hub(&self) -> Hub {
        Hub::new(self.offline).with_progress(download_progress())
    }

    pub fn threads(&self) -> Option<usize> {
        self.threads.map(usize::from)
    }

    /// Makes `--threads` hold outside the models too.
    pub fn limit_threads(&self) -> Result<()> {
        Ok(rayon::ThreadPoolBuilder::new().num_threads(self.threads().unwrap_or(0)).build_global()?)
    }

    /// Several models, each under a name of its own.
    pub fn choose_all(&self, models: &[String]) -> Result<Vec<ModelChoice>> {
        let choices = models.iter().map(|model| self.choose(model)).collect::<Result<Vec<_>>>()?;
        let mut names = HashSet::new();
        if let Some(twice) = choices.iter().find(|choice| !names.insert(&choice.name)) {
            refuse!("two models are named {}; give one another name with ,name=", twice.name);
        }
        Ok(choices)
    }

    /// Reads `SOURCE[,key=value]...`.
    pub fn choose(&self, model: &str) -> Result<ModelChoice> {
        self.choose_with(model, self.chat)
    }

    /// `--chat` is about the models under test.
    pub fn choose_judge(&self, model: &str) -> Result<ModelChoice> {
        self.choose_with(model, Chat::Auto)
    }

    fn choose_with(&self, model: &str, chat: Chat) -> Result<ModelChoice> {
        let mut settings = Settings::default();
        (settings.dtype, settings.chat, settings.kernel) = (self.dtype, chat, self.kernel);
        (settings.threads, settings.batch_tokens) = (self.threads(), self.batch_tokens.map(NonZeroUsize::get));
        (settings.device, settings.cache_bytes) = (self.device, self.cache_memory);
        let first_setting = regex!(r",\w+=").find(model).filter(|_| !Path::new(model).exists());
        let (source, own) = model.split_at(first_setting.map_or(model.len(), |found| found.start()));
        let naming = regex!(",training_[^,]*").replace_all(own, "");
        let mut name = format!("{}{naming}", if source.len() > 1 { source.trim_end_matches('/') } else { source });
        let (mut training, mut file, mut adapter) = (Training::default(), None, None);
        let mut apply = |setting: &str| {
            match setting.split_once('=').unwrap_or((setting, "")) {
                (key, "") => refuse!("the setting `{key}` needs a value"),
                ("name", value) => name = value.into(),
                ("dtype", value) => settings.dtype = value.parse().map_err(bad_input)?,
                ("chat", value) => settings.chat = value.parse().map_err(bad_input)?,
                ("training_flops", value) => training.flops = Some(parse_amount(value).map_err(bad_input)?),
                ("training_co2_kg", value) => training.co2_kg = Some(parse_amount(value).map_err(bad_input)?),
                ("file", value) => file = Some(value.into()),
                ("adapter", value) if adapter.is_none() => adapter = Some(value.into()),
                ("adapter", _) => refuse!("a model takes one adapter"),
                ("served", _) => refuse!("this version of hepta does not support `served=`"),
                (key, _) => {
                    return Err(unknown(
                        "setting",
                        key,
                        ["name", "adapter", "file", "dtype", "chat", "training_flops", "training_co2_kg"],
                    ));
                }
            }
            Ok(())
        };
        own.split(',').skip(1).try_for_each(&mut apply).with_context(|| format!("model {source}"))?;
        if source.contains("://") {
            refuse!("this version of hepta does not support served models; give a hub id, a folder or a GGUF file");
        }
        Ok(ModelChoice { name, source: source.into(), file, adapter, settings, training })
    }
}

impl ModelChoice {
    pub fn without_chat(mut self) -> Self {
        self.settings.chat = Chat::Off;
        self
    }

    pub fn with_any_chat(mut self) -> Self {
        self.settings.chat = Chat::Auto;
        self
    }

    /// Whether an entry's `model=` means this one. HELM calls a local folder `huggingface/FOLDER`.
    pub fn is_called(&self, name: &str) -> bool {
        let folder = name.strip_prefix("huggingface/").map(std::ffi::OsStr::new);
        [&self.name[..], self.source.split('@').next().unwrap_or_default()].contains(&name)
            || folder.is_some() && folder == Path::new(&self.source).file_name()
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    fn with_files<T>(&self, hub: &Hub, open: impl FnOnce(&ModelFiles) -> hepta_models::Result<T>) -> Result<T> {
        let base = match &self.file {
            Some(file) => ModelFiles::open_gguf(&self.source, file, hub),
            None => ModelFiles::open(&self.source, hub),
        };
        base.and_then(|base| self.adapter.iter().try_fold(base, |base, adapter| base.with_adapter(adapter, hub)))
            .and_then(|files| open(&files))
            .with_context(|| format!("model {}", self.source))
    }

    pub fn open(&self, hub: &Hub) -> Result<LocalModel> {
        self.with_files(hub, |files| LocalModel::open(files, &self.settings))
    }

    /// Opens the model and says who it is, but for the hash of its weights.
    pub fn identify(&self, hub: &Hub) -> Result<(ModelIdentity, LocalModel)> {
        self.with_files(hub, |files| {
            let model = LocalModel::open(files, &self.settings)?;
            let (description, training) = (Some(model.description().clone()), self.training.clone().with_card(files));
            Ok((ModelIdentity { name: self.name.clone(), description, training, ..ModelIdentity::default() }, model))
        })
    }

    /// Needs no weights.
    pub fn tokenizer(&self, hub: &Hub) -> Result<Tokenizer> {
        self.with_files(hub, |files| Tokenizer::open(files, self.settings.chat))
    }

    /// Says what the `auto` settings came to.
    pub fn announce(&self, model: &dyn Model) {
        let model = model.description();
        let place = match &model.gpu {
            Some(gpu) => format!("{} ({gpu}), {} tokens a step", model.device, model.batch_tokens),
            None => format!("the CPU, {} kernel", model.kernel),
        };
        eprintln!("{}: {} on {place}, chat template {}", self.name, model.dtype, if model.chat { "on" } else { "off" });
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        let sizes = ["4096", "2GB", "1.5 KiB", "512m"].map(|text| parse_size(text).unwrap());
        assert_eq!(sizes, [4096, 2_000_000_000, 1536, 512 << 20]);
        assert!(parse_size("lots").is_err() && parse_size("-1G").is_err());
    }
}
