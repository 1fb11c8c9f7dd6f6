//! HELM's `.conf` files of run entries.

use std::path::Path;

use anyhow::{Context, Result};
use hocon_rs::{Config, ConfigOptions};
use serde::Deserialize;

use crate::error::bad_input;
use crate::text::read_text;

#[derive(Deserialize)]
struct Conf {
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    description: String,
    priority: Option<i64>,
}

/// The entries whose priority is at most `priority`, and those with none.
pub fn read_conf(path: &Path, priority: Option<i64>) -> Result<Vec<String>> {
    parse_conf(&read_text(path)?, path.parent(), priority).with_context(|| path.display().to_string())
}

/// Files are included from `folder`. The environment is never read.
pub fn parse_conf(text: &str, folder: Option<&Path>, priority: Option<i64>) -> Result<Vec<String>> {
    let options =
        ConfigOptions::new(false, Vec::from_iter(folder.map(|folder| folder.join(".").display().to_string())));
    let parsed =
        crate::cli::without_panic(|| Config::parse_str::<Conf>(text, Some(options)).map_err(|error| error.to_string()));
    let entries =
        parsed.flatten().map_err(|error| bad_input(format!("it is not a list of run entries: {error}")))?.entries;
    let wanted = entries.into_iter().filter(|entry| entry.priority.zip(priority).is_none_or(|(own, most)| own <= most));
    Ok(wanted.map(|entry| entry.description).collect())
}
