//! `hepta report`.

use std::path::PathBuf;

use anyhow::Result;

use super::Output;
use crate::error::bad_input;
use crate::report::Report;
use crate::run::Store;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A results folder, or DIR@X for one model name or label in it
    #[arg(default_value = "results")]
    results: String,
    #[arg(long, default_value = "table")]
    format: Format,
    /// In a table, list every figure instead of the matrix
    #[arg(long)]
    all: bool,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, output: Output) -> Result<()> {
        let (runs, benchmarks) = Store::load(&self.results)?;
        let report = Report::new(&runs).with_benchmarks(&benchmarks);
        let text = match self.format {
            Format::Json => serde_json::to_string_pretty(&report)?,
            Format::Table if self.all => report.details(),
            Format::Table => report.matrix(),
        } + "\n";
        match &self.output {
            Some(path) => std::fs::write(path, text)
                .map_err(|error| bad_input(format!("cannot write {}: {error}", path.display()))),
            None => Ok(output.write_all(text.as_bytes())?),
        }
    }
}
