//! The scenario file, as written. `docs/scenarios.md` describes each field.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::generators::Generator;
use super::read::Format;
use super::{Split, Table};
use crate::error::{bad_input, refuse};
use crate::metrics::Family;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub language: Option<String>,
    pub licence: Option<String>,
    pub citation: Option<String>,
    /// Shown wherever the scenario's results are.
    pub caveat: Option<String>,
    /// Other entries that mean this scenario.
    #[serde(default)]
    pub aliases: Vec<String>,
    #[serde(default)]
    pub parameters: IndexMap<String, Parameter>,
    #[serde(default)]
    pub sources: Vec<Source>,
    pub instance: Option<Mapping>,
    /// A user's data file, in place of `sources` and `instance`.
    pub table: Option<Table>,
    pub prompt: toml::Table,
    /// The prompt for an entry that switches a separately scored scenario to joint choice.
    pub joint_prompt: Option<toml::Table>,
    #[serde(default)]
    pub metrics: Metrics,
}

impl Definition {
    pub fn parse(text: &str) -> Result<Self> {
        let definition: Self = toml::from_str(text).map_err(|error| bad_input(error.to_string().trim_end()))?;
        let mapped = !definition.sources.is_empty() && definition.instance.is_some();
        let partly_mapped = !definition.sources.is_empty() || definition.instance.is_some();
        if if definition.table.is_some() { partly_mapped } else { !mapped } {
            refuse!("a scenario needs either [[sources]] with [instance], or [table]");
        }
        for source in &definition.sources {
            let kinds = [!source.files.is_empty(), !source.rows.is_empty(), source.generator.is_some()];
            if kinds.iter().filter(|&&given| given).count() != 1 {
                refuse!("a source needs exactly one of `files`, `rows` and `generator`");
            }
        }
        Ok(definition)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    /// Without them, any value is accepted.
    pub values: Option<Values>,
    pub default: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Values {
    Names(Vec<String>),
    /// Each value brings further variables.
    Tables(IndexMap<String, toml::Table>),
}

impl Values {
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Names(names) => names.clone(),
            Self::Tables(tables) => tables.keys().cloned().collect(),
        }
    }
}

/// One place and layout in which the rows can be had.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// Shown with the results, if this source differs from the benchmark's own data.
    pub caveat: Option<String>,
    /// Where the files lie under the data folder.
    #[serde(default)]
    pub folder: String,
    /// A URL or `hf:org/name@revision`, to which a file's path is appended.
    pub download: Option<String>,
    /// A split, or `all`, to a template for one path or a list of them.
    #[serde(default)]
    pub files: IndexMap<String, String>,
    /// By path; checked on download.
    #[serde(default)]
    pub sha256: BTreeMap<String, String>,
    pub format: Option<Format>,
    /// Names for the columns of delimited files that have no header.
    pub columns: Option<Vec<String>>,
    #[serde(default)]
    pub rows: Vec<toml::Table>,
    pub generator: Option<Generator>,
    /// Variables, each ranging over a list, that turn one row into several.
    #[serde(default)]
    pub each: IndexMap<String, String>,
    /// Variables computed from a row, in order, which give every source the same columns.
    #[serde(default)]
    pub fields: IndexMap<String, String>,
    pub keep: Option<String>,
}

/// Templates that make an instance from a row.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    /// Shuffles all rows first, with Python's generator.
    pub shuffle_seed: Option<u64>,
    pub id: Option<String>,
    pub split: Option<String>,
    pub passage: Option<String>,
    pub input: Option<String>,
    pub messages: Option<String>,
    pub choices: Option<String>,
    pub references: Option<String>,
    pub group: Option<String>,
    pub twins: Option<String>,
    #[serde(default)]
    pub extra: IndexMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    /// The accuracy metrics; the first is the main one. Empty for the method's usual ones.
    pub accuracy: Vec<String>,
    /// The split whose figures head the matrix.
    pub split: Split,
    /// A regular expression whose first group, or whole first match, is the answer in an output.
    pub extract: Option<String>,
    /// The classes, if the task is classification.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// Separates several labels in one output.
    pub delimiter: Option<String>,
    /// Families that make no sense here, with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub not_applicable: BTreeMap<Family, String>,
}
