//! The results folder: `runs/NAME/manifest.json` and `runs/NAME/records.jsonl`. `docs/results.md` has the fields.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hepta_models::{Cost, Description};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::annotate::ClassifierIdentity;
use crate::adapt::Prompt;
use crate::error::{bad_input, refuse, unknown};
use crate::metrics::{Family, GroupSizes, Record};
use crate::perturb::Perturbation;
use crate::scenario::{Group, Metrics, Split};
use crate::text::{hash_of, read_bytes, regex};

const FORMAT: u64 = 1;
const MANIFEST: &str = "manifest.json";
const RECORDS: &str = "records.jsonl";

pub struct Run {
    pub manifest: Manifest,
    pub records: Vec<Record>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u64,
    /// A hash of `settings`.
    pub run: String,
    pub hepta: String,
    pub date: String,
    /// When the command started, and this run's place in it.
    pub invocation: (String, usize),
    pub hardware: Hardware,
    pub scenario: About,
    pub settings: RunSettings,
    pub cost: RunCost,
    pub records: usize,
}

/// Everything that can change a score.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSettings {
    pub model: ModelIdentity,
    pub entry: String,
    pub label: Option<String>,
    pub group: Option<Group>,
    pub instances_hash: String,
    pub max_instances: Option<usize>,
    pub split: Option<Split>,
    pub prompt: Prompt,
    pub metrics: Metrics,
    pub seed: u64,
    pub perturbations: Vec<Perturbation>,
    /// The families that were not measured, and why.
    pub absent: BTreeMap<Family, String>,
    pub word_lists_hash: String,
    pub bias_list_sizes: GroupSizes,
    pub toxicity_classifier: Option<ClassifierIdentity>,
}

/// For outputs made elsewhere there is only a name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelIdentity {
    pub name: String,
    pub weights: Option<String>,
    pub description: Option<Description>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct About {
    pub name: String,
    pub description: String,
    pub licence: Option<String>,
    pub citation: Option<String>,
    pub caveats: Vec<String>,
    /// Each data file's name and BLAKE3 hash.
    pub files: Vec<(String, String)>,
    pub rows_skipped: usize,
}

/// What the run really computed. Cached work counts as none.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RunCost {
    pub requests_computed: usize,
    pub requests_cached: usize,
    pub computed: Cost,
    pub load_seconds: f64,
    pub inference_seconds: f64,
    pub toxicity_seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hardware {
    pub cpu: String,
    pub threads: usize,
    pub memory_bytes: u64,
    pub platform: String,
}

impl Hardware {
    pub fn detect() -> Self {
        use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
        let wanted = RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(wanted);
        Self {
            cpu: system.cpus().first().map(|cpu| cpu.brand().trim().to_owned()).unwrap_or_default(),
            threads: rayon::current_num_threads(),
            memory_bytes: system.total_memory(),
            platform: format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS),
        }
    }
}

impl Manifest {
    pub fn new(
        settings: RunSettings,
        plan: &Plan,
        cost: RunCost,
        hardware: &Hardware,
        invocation: (String, usize),
        records: usize,
    ) -> Self {
        let definition = &plan.scenario.file.definition;
        Self {
            format: FORMAT,
            run: hash_of(&settings).to_hex()[..16].to_owned(),
            hepta: env!("CARGO_PKG_VERSION").into(),
            date: Self::now(),
            invocation,
            hardware: hardware.clone(),
            scenario: About {
                name: definition.name.clone(),
                description: definition.description.clone(),
                licence: definition.licence.clone(),
                citation: definition.citation.clone(),
                caveats: definition.caveat.iter().chain(&plan.data.caveat).cloned().collect(),
                files: plan.data.files.clone(),
                rows_skipped: plan.data.skipped,
            },
            settings,
            cost,
            records,
        }
    }

    /// In UTC and of fixed width, so that dates sort as text.
    pub fn now() -> String {
        format!("{:.6}", jiff::Timestamp::now())
    }
}

pub fn create_folder(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .map_err(|error| bad_input(format!("cannot create the folder {}: {error}", folder.display())))
}

pub struct Store(PathBuf);

impl Store {
    pub fn create(folder: &Path) -> Result<Self> {
        create_folder(&folder.join("runs"))?;
        Ok(Self(folder.to_owned()))
    }

    /// The manifest is written last, so a run exists only once it is whole.
    pub fn save(&self, Run { manifest, records }: &Run) -> Result<()> {
        let readable = format!(
            "{}-{}",
            manifest.scenario.name,
            manifest.settings.model.name.rsplit('/').next().unwrap_or_default()
        );
        let readable: String = regex!(r"[^A-Za-z0-9_-]+").replace_all(&readable, "_").chars().take(80).collect();
        let folder = self.0.join("runs").join(format!("{readable}-{}", manifest.run));
        create_folder(&folder)?;
        write_atomically(&folder.join(RECORDS), |file| {
            records.iter().try_for_each(|record| Ok(writeln!(file, "{}", serde_json::to_string(record)?)?))
        })?;
        write_atomically(&folder.join(MANIFEST), |file| {
            Ok(writeln!(file, "{}", serde_json::to_string_pretty(manifest)?)?)
        })
    }

    /// The latest run of each model name and entry in `DIR`, or in `DIR@X`, narrowed to a model name or a label.
    pub fn load(results: &str) -> Result<Vec<Run>> {
        let splits = results.match_indices('@').map(|(at, _)| (&results[..at], Some(&results[at + 1..])));
        let Some((folder, only)) =
            std::iter::once((results, None)).chain(splits).find(|(folder, _)| Path::new(folder).is_dir())
        else {
            refuse!("there is no results folder {results}");
        };
        let mut found = Vec::new();
        for entry in Path::new(folder).join("runs").read_dir().into_iter().flatten() {
            let path = entry?.path().join(MANIFEST);
            if path.is_file() {
                found.push((
                    read_manifest(&path).with_context(|| path.display().to_string())?,
                    path.with_file_name(RECORDS),
                ));
            }
        }
        if found.is_empty() {
            refuse!("{folder} holds no runs; `hepta run --out {folder}` makes some");
        }
        if let Some(only) = only {
            let names = |manifest: &Manifest| {
                std::iter::once(manifest.settings.model.name.clone()).chain(manifest.settings.label.clone())
            };
            let known: indexmap::IndexSet<String> = found.iter().flat_map(|(manifest, _)| names(manifest)).collect();
            if !known.contains(only) {
                return Err(unknown("model or label", only, known));
            }
            found.retain(|(manifest, _)| names(manifest).any(|name| name == only));
        }
        found.sort_by(|(a, _), (b, _)| a.invocation.cmp(&b.invocation));
        let by_name =
            found.into_iter().map(|run| ((run.0.settings.model.name.clone(), run.0.settings.entry.clone()), run));
        let load = |(manifest, path): (Manifest, PathBuf)| {
            Ok(Run {
                records: read_records(&path, manifest.records).with_context(|| path.display().to_string())?,
                manifest,
            })
        };
        by_name.collect::<IndexMap<_, _>>().into_values().map(load).collect()
    }
}

fn read_manifest(path: &Path) -> Result<Manifest> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }
    let bytes = read_bytes(path)?;
    let Version { format } = serde_json::from_slice(&bytes).map_err(bad_input)?;
    if format > FORMAT {
        refuse!("it has format {format}, and this hepta reads {FORMAT}; upgrade hepta");
    }
    serde_json::from_slice(&bytes).map_err(bad_input)
}

fn read_records(path: &Path, expected: usize) -> Result<Vec<Record>> {
    let parse = |(index, line): (usize, std::io::Result<String>)| {
        serde_json::from_str(&line.map_err(bad_input)?)
            .map_err(|error| bad_input(format!("line {} is damaged: {error}", index + 1)))
    };
    let records = BufReader::new(File::open(path).map_err(bad_input)?)
        .lines()
        .enumerate()
        .map(parse)
        .collect::<Result<Vec<_>>>()?;
    if records.len() != expected {
        refuse!("it has {} records, and its manifest says {expected}", records.len());
    }
    Ok(records)
}

/// Readers see the old file or the whole new one.
fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        // Made like any other file, so that it gets the user's usual permissions.
        let mut file =
            tempfile::Builder::new().make_in(path.parent().unwrap_or(Path::new(".")), |path| File::create_new(path))?;
        let mut buffered = BufWriter::new(file.as_file_mut());
        write(&mut buffered)?;
        buffered.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
