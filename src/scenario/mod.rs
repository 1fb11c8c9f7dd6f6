//! Scenario files, suites and data files, down to instances.

mod catalogue;
mod conf;
mod definition;
mod download;
mod entry;
mod expanders;
mod generators;
mod grammar;
mod instance;
mod mapping;
mod read;
mod rows;
mod source;
mod table;
mod template;

use anyhow::{Context, Result};

pub use self::catalogue::{Suite, built_in_names, built_in_scenarios, built_in_suites, embedded, find_rubric};
pub use self::conf::read_conf;
pub use self::definition::{Checked, Definition, Metrics};
pub use self::entry::{Group, Scenario, resolve};
pub use self::instance::{Instance, Reference, Split, Twin};
pub use self::read::json::{filled_lines, line_error};
pub use self::read::parquet::for_each_row as for_each_parquet_row;
pub use self::source::{DataFolder, Unavailable};
pub use self::table::{FileOptions, Table};
pub use self::template::{Templates, Variables};
use crate::error::refuse;

/// A scenario's instances in the source's order, and where they came from.
#[derive(Default)]
pub struct Data {
    pub instances: Vec<Instance>,
    /// The name and BLAKE3 hash of each file read.
    pub files: Vec<(String, String)>,
    /// Rows dropped by `--skip-incomplete`.
    pub skipped: usize,
    pub caveat: Option<String>,
    /// Where the files are downloaded from, with any revision.
    pub address: Option<String>,
    /// The rows of the scenario's `[settings]`.
    settings: Option<minijinja::Value>,
}

impl Scenario {
    pub fn load(&self, folder: &DataFolder) -> Result<Data> {
        let data = match &self.file.definition.table {
            Some(table) => table.load(&self.file.home, folder).map(|reading| reading.data),
            None => rows::load(self, folder),
        };
        let data = data.with_context(|| format!("scenario {}", self.entry))?;
        if data.instances.iter().all(|instance| instance.split == Split::Train) {
            refuse!("scenario {} is empty: it has no valid or test instances", self.entry);
        }
        Ok(data)
    }
}
