//! The files of one model.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::Hub;
use super::hub::{Repository, is_repository_id};
use crate::error::refuse;
use crate::{Error, Result};

const WEIGHTS: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

enum Source {
    Folder(PathBuf),
    /// Pinned to a commit, so that all files belong together.
    Hub(Hub, Repository),
}

/// A model's folder or hub repository. Hub files are downloaded when first asked for.
pub struct ModelFiles(Source);

impl ModelFiles {
    /// Opens `name` as a folder if there is one, else as a hub id, `org/name[@revision]`.
    pub fn open(name: &str, hub: &Hub) -> Result<Self> {
        let path = Path::new(name);
        if path.is_dir() {
            return Ok(Self(Source::Folder(path.to_owned())));
        }
        if path.exists() {
            refuse!("this is a file; give the folder that holds config.json and the safetensors weights");
        }
        let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
        if !is_repository_id(id) {
            refuse!("there is no such folder, and it is not a hub id (org/name)");
        }
        let mut repository = Repository { id: id.to_owned(), revision: revision.to_owned(), dataset: false };
        let Some(config) = hub.fetch(&repository, "config.json")? else {
            refuse!("there is no such folder, and the model was not found {}", hub.searched());
        };
        // The cache keeps a file under `snapshots/COMMIT/`.
        if let Some(commit) = config.parent().and_then(Path::file_name) {
            repository.revision = commit.to_string_lossy().into_owned();
        }
        Ok(Self(Source::Hub(hub.clone(), repository)))
    }

    pub(crate) fn revision(&self) -> Option<String> {
        match &self.0 {
            Source::Folder(_) => None,
            Source::Hub(_, repository) => Some(repository.revision.clone()),
        }
    }

    fn path(&self, file: &str) -> Result<Option<PathBuf>> {
        match &self.0 {
            Source::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.is_file())),
            Source::Hub(hub, repository) => hub.fetch(repository, file),
        }
    }

    pub(crate) fn missing(&self, file: &str) -> Error {
        Error::Input(match &self.0 {
            Source::Folder(_) => format!("the folder has no {file}"),
            Source::Hub(hub, _) => format!("{file} was not found {}", hub.searched()),
        })
    }

    pub(crate) fn text(&self, file: &str) -> Result<Option<String>> {
        let read = |path: PathBuf| {
            std::fs::read_to_string(&path)
                .map_err(|error| Error::Input(format!("cannot read {}: {error}", path.display())))
        };
        let text = self.path(file)?.map(read).transpose()?;
        Ok(text.map(|text| text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text)))
    }

    /// The text of `README.md`, if there is one.
    pub fn card(&self) -> Result<Option<String>> {
        self.text("README.md")
    }

    pub(crate) fn json(&self, file: &str) -> Result<Option<Value>> {
        let parse = |text: String| {
            serde_json::from_str(&text).map_err(|error| Error::Input(format!("{file} is not valid JSON: {error}")))
        };
        self.text(file)?.map(parse).transpose()
    }

    pub(crate) fn config(&self) -> Result<Value> {
        self.json("config.json")?.ok_or_else(|| self.missing("config.json"))
    }

    pub(crate) fn weights(&self) -> Result<Vec<PathBuf>> {
        if let Some(whole) = self.path(WEIGHTS)? {
            return Ok(vec![whole]);
        }
        let Some(index) = self.json(SHARD_INDEX)? else {
            refuse!("{}; hepta reads only safetensors weights", self.missing(&format!("{WEIGHTS} or {SHARD_INDEX}")));
        };
        let Some(map) = index["weight_map"].as_object() else { refuse!("{SHARD_INDEX} has no `weight_map`") };
        let shard = |name: &str| {
            if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
                refuse!("{SHARD_INDEX} names `{name}`, which is outside the model's folder");
            }
            self.path(name)?.ok_or_else(|| self.missing(name))
        };
        map.values().filter_map(Value::as_str).collect::<BTreeSet<_>>().into_iter().map(shard).collect()
    }
}
