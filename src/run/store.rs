//! The results folder. `docs/results.md` has its layout.

use std::fs::File;
use std::hash::Hash;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::manifest::FORMAT;
use super::{Benchmark, Manifest, ModelIdentity, NotRun, Phases, Spool};
use crate::error::{bad_input, refuse, unknown};
use crate::files::{create_folder, write_atomically};
use crate::metrics::Record;
use crate::text::{read_bytes, regex};

const RUNS: &str = "runs";
const BENCHMARKS: &str = "benchmarks";
const COMMANDS: &str = "commands";
const MANIFEST: &str = "manifest.json";
const RECORDS: &str = "records.jsonl";

pub struct Run {
    pub manifest: Manifest,
    pub records: Vec<Record>,
}

/// A file name that a person can recognise.
fn readable(what: &str, model: &ModelIdentity, hash: &str) -> String {
    let name = format!("{what}-{}", model.name.rsplit('/').next().unwrap_or_default());
    let name: String = regex!(r"[^A-Za-z0-9_-]+").replace_all(&name, "_").chars().take(80).collect();
    format!("{name}-{hash}")
}

pub struct Store(PathBuf);

impl Store {
    pub fn create(folder: &Path) -> Result<Self> {
        create_folder(&folder.join(RUNS))?;
        Ok(Self(folder.to_owned()))
    }

    pub(super) fn spool<T: Serialize + DeserializeOwned>(&self) -> Result<Spool<T>> {
        Spool::new(&self.0)
    }

    /// Takes a prompt for each record. The manifest is written last, so a run exists only once it is whole.
    pub fn save(&self, Run { manifest, records }: &Run, prompts: impl Iterator<Item = Result<String>>) -> Result<()> {
        let folder = self.0.join(RUNS).join(readable(&manifest.scenario.name, &manifest.settings.model, &manifest.run));
        write_atomically(&folder.join(RECORDS), |file| {
            records.iter().zip(prompts).try_for_each(|(record, prompt)| {
                Ok(writeln!(file, "{}", serde_json::to_string(&Record { prompt: prompt?, ..record.clone() })?)?)
            })
        })?;
        write_json(&folder.join(MANIFEST), manifest)
    }

    pub fn save_benchmark(&self, benchmark: &Benchmark) -> Result<()> {
        let name = readable(benchmark.entry.as_deref().unwrap_or("grid"), &benchmark.model, &benchmark.run);
        write_json(&self.0.join(BENCHMARKS).join(name + ".json"), benchmark)
    }

    pub fn save_command(&self, invocation: &str, runs: &[Run], not_run: &[NotRun], phases: &Phases) -> Result<()> {
        let runs: Vec<&str> = runs.iter().map(|run| &run.manifest.run[..]).collect();
        let command = serde_json::json!({"format": FORMAT, "invocation": invocation, "runs": runs, "not_run": not_run, "seconds": phases.seconds});
        write_json(&self.0.join(COMMANDS).join(invocation.replace(':', "") + ".json"), &command)
    }

    /// The latest run and benchmark of each model name and entry in `DIR`, or in `DIR@X` for one model name or label.
    pub fn load(results: &str) -> Result<(Vec<Run>, Vec<Benchmark>)> {
        let splits = results.match_indices('@').map(|(at, _)| (&results[..at], Some(&results[at + 1..])));
        let Some((folder, only)) =
            std::iter::once((results, None)).chain(splits).find(|(folder, _)| Path::new(folder).is_dir())
        else {
            refuse!("there is no results folder {results}");
        };
        let mut runs: Vec<(Manifest, _)> = read_all(&Path::new(folder).join(RUNS), |path| path.join(MANIFEST))?;
        let mut benchmarks: Vec<(Benchmark, _)> = read_all(&Path::new(folder).join(BENCHMARKS), |path| path)?;
        if runs.is_empty() && benchmarks.is_empty() {
            refuse!("{folder} holds no runs; `hepta run --out {folder}` makes some");
        }
        if let Some(only) = only {
            let names = |model: &ModelIdentity, label: &Option<String>| [Some(model.name.clone()), label.clone()];
            let of_run =
                |(manifest, _): &(Manifest, PathBuf)| names(&manifest.settings.model, &manifest.settings.label);
            let of_benchmark = |(benchmark, _): &(Benchmark, PathBuf)| names(&benchmark.model, &benchmark.label);
            let known: IndexSet<String> =
                runs.iter().map(of_run).chain(benchmarks.iter().map(of_benchmark)).flatten().flatten().collect();
            if !known.contains(only) {
                return Err(unknown("model or label", only, known));
            }
            runs.retain(|run| of_run(run).contains(&Some(only.into())));
            benchmarks.retain(|benchmark| of_benchmark(benchmark).contains(&Some(only.into())));
        }
        runs.sort_by(|(a, _), (b, _)| a.invocation.cmp(&b.invocation));
        benchmarks.sort_by(|(a, _), (b, _)| a.date.cmp(&b.date));
        let load = |(manifest, path): (Manifest, PathBuf)| {
            let path = path.with_file_name(RECORDS);
            let records = read_records(&path, manifest.records).with_context(|| path.display().to_string())?;
            Ok(Run { records, manifest })
        };
        let runs = last_of_each(runs, |(run, _)| (run.settings.model.name.clone(), run.settings.entry.clone()));
        let benchmarks = last_of_each(benchmarks, |(one, _)| (one.model.name.clone(), one.entry.clone()));
        Ok((runs.map(load).collect::<Result<_>>()?, benchmarks.map(|(benchmark, _)| benchmark).collect()))
    }
}

fn last_of_each<T, K: Hash + Eq>(items: Vec<T>, key: fn(&T) -> K) -> impl Iterator<Item = T> {
    items.into_iter().map(|item| (key(&item), item)).collect::<IndexMap<_, _>>().into_values()
}

/// The JSON file that each of the folder's entries leads to, where there is one.
fn read_all<T: DeserializeOwned>(folder: &Path, file: fn(PathBuf) -> PathBuf) -> Result<Vec<(T, PathBuf)>> {
    let mut found = Vec::new();
    for entry in folder.read_dir().into_iter().flatten() {
        let path = file(entry?.path());
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if path.is_file() && !hidden && path.extension().is_some_and(|extension| extension == "json") {
            found.push((read_versioned(&path).with_context(|| path.display().to_string())?, path));
        }
    }
    Ok(found)
}

fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<T> {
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

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, |file| Ok(writeln!(file, "{}", serde_json::to_string_pretty(value)?)?))
}
