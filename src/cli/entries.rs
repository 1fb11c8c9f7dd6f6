//! The flags that choose and shape scenarios, and loading what they name.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hepta_models::Hub;
use rayon::prelude::*;

use crate::error::refuse;
use crate::scenario::{Data, DataFolder, FileOptions, Scenario, Table, Unavailable, resolve};

#[derive(clap::Args)]
pub struct EntryFlags {
    /// A folder to look in for data sets before the network
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Evaluate at most this many instances of each scenario, sampled as HELM does
    #[arg(long, value_name = "N")]
    pub max_instances: Option<NonZeroUsize>,
    /// The seed for sampled generation
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub file: FileOptions,
}

impl EntryFlags {
    /// Each entry comes with the folder that its paths are relative to.
    pub fn resolve<'a>(&self, entries: impl IntoIterator<Item = (&'a str, &'a Path)>) -> Result<Vec<Scenario>> {
        let (mut scenarios, mut seen) = (Vec::new(), HashSet::new());
        for (entry, folder) in entries {
            scenarios.extend(
                resolve(entry, folder, &self.file)?.into_iter().filter(|scenario| seen.insert(scenario.entry.clone())),
            );
        }
        let has_file_flags = self.file.table != Table::default() || self.file.task.is_some();
        if has_file_flags && !scenarios.iter().any(|scenario| scenario.file.bare) {
            refuse!("--input, --reference, --task and the like describe a data file, and no entry is one");
        }
        Ok(scenarios)
    }

    /// Where `all` names more than `--data` holds and the rest cannot be downloaded, the rest is named and left out.
    pub fn load(&self, scenarios: Vec<Scenario>, hub: &Hub) -> Result<Vec<(Scenario, Data)>> {
        if let Some(folder) = self.data.as_ref().filter(|folder| !folder.is_dir()) {
            refuse!("--data {} is not a folder", folder.display());
        }
        let is_unavailable = |data: &Result<Data>| data.as_ref().is_err_and(|error| error.is::<Unavailable>());
        let local = DataFolder { given: self.data.clone(), hub: Hub::new(true) };
        let mut loaded: Vec<Result<Data>> = scenarios.par_iter().map(|scenario| scenario.load(&local)).collect();
        let partly_here = |scenario: &Scenario| {
            scenarios.iter().zip(&loaded).any(|(other, data)| other.group == scenario.group && data.is_ok())
        };
        let optional: Vec<bool> =
            scenarios.iter().map(|scenario| scenario.implied && self.data.is_some() && partly_here(scenario)).collect();

        let (online, mut given_up) = (DataFolder { hub: hub.clone(), ..local }, Vec::new());
        let (mut ready, mut left_out) = (Vec::new(), Vec::new());
        for ((scenario, mut data), optional) in scenarios.into_iter().zip(loaded.drain(..)).zip(optional) {
            if is_unavailable(&data) && !hub.is_offline() && !(optional && given_up.contains(&scenario.group)) {
                data = scenario.load(&online);
            }
            if optional && is_unavailable(&data) {
                left_out.push(scenario.entry);
                given_up.push(scenario.group);
            } else {
                ready.push((scenario, data?));
            }
        }
        if !left_out.is_empty() {
            eprintln!(
                "warning: {} runs are left out, because --data lacks their files and they cannot be downloaded: {}",
                left_out.len(),
                left_out.join(" ")
            );
        }
        for (scenario, data) in ready.iter().filter(|(scenario, _)| scenario.file.definition.table.is_some()) {
            let skipped =
                if data.skipped > 0 { format!("; {} incomplete rows skipped", data.skipped) } else { String::new() };
            eprintln!(
                "{}",
                crate::text::printable(&format!(
                    "{}: {}{skipped}",
                    scenario.entry, scenario.file.definition.description
                ))
            );
        }
        Ok(ready)
    }
}
