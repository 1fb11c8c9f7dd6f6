//! The scenarios, suites and word lists embedded in the binary, and finding one by name or path.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde::Deserialize;

use super::Definition;
use crate::error::{bad_input, unknown};
use crate::text::read_text;

static EMBEDDED: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// The text of a file under `scenarios/`.
pub fn embedded(path: impl AsRef<Path>) -> Option<&'static str> {
    EMBEDDED.get_file(path)?.contents_utf8()
}

/// The folder that a scenario's own files are relative to.
#[derive(Clone, Debug)]
pub enum Home {
    Embedded,
    Folder(PathBuf),
}

pub struct ScenarioFile {
    pub text: String,
    pub definition: Definition,
    pub home: Home,
    /// Whether hepta wrote it, for a data file.
    pub bare: bool,
}

impl ScenarioFile {
    pub fn new(text: String, home: Home) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { definition: Definition::parse(&text)?, text, home, bare: false }))
    }

    pub fn for_data_file(text: String) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            definition: Definition::parse(&text)?,
            text,
            home: Home::Folder(PathBuf::new()),
            bare: true,
        }))
    }

    pub fn read(path: &Path) -> Result<Arc<Self>> {
        let home = Home::Folder(path.parent().unwrap_or(Path::new("")).to_owned());
        Self::new(read_text(path)?, home).with_context(|| path.display().to_string())
    }
}

fn toml_files(folder: &'static Dir) -> impl Iterator<Item = &'static str> {
    let files = folder.files().filter(|file| file.path().extension().is_some_and(|extension| extension == "toml"));
    files.filter_map(|file| file.contents_utf8())
}

pub fn built_in_scenarios() -> &'static [Arc<ScenarioFile>] {
    static ALL: LazyLock<Vec<Arc<ScenarioFile>>> = LazyLock::new(|| {
        let texts = std::iter::once(&EMBEDDED).chain(EMBEDDED.get_dir("starter")).flat_map(toml_files);
        texts
            .map(|text| ScenarioFile::new(text.to_owned(), Home::Embedded).expect("a built-in scenario is valid"))
            .collect()
    });
    &ALL
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub entries: Vec<String>,
    pub max_instances: Option<usize>,
    /// What the paths among `entries` are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
}

pub fn built_in_suites() -> Vec<Suite> {
    let texts = EMBEDDED.get_dir("suites").into_iter().flat_map(toml_files);
    texts.map(|text| toml::from_str(text).expect("a built-in suite is valid")).collect()
}

impl Suite {
    /// A built-in suite's name, or a file.
    pub fn find(name: &str) -> Result<Self> {
        if let Some(suite) = built_in_suites().into_iter().find(|suite| suite.name == name) {
            return Ok(suite);
        }
        let path = Path::new(name);
        if !path.is_file() && path.extension().is_none() {
            return Err(unknown("suite", name, built_in_suites().iter().map(|suite| &suite.name)));
        }
        let suite: Self = toml::from_str(&read_text(path)?)
            .map_err(|error| bad_input(format!("{name}: {}", error.to_string().trim_end())))?;
        Ok(Self { folder: path.parent().unwrap_or(Path::new("")).to_owned(), ..suite })
    }
}
