//! Finding a source's files: beside the scenario, in the data folder, then through the network.

use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hepta_models::Hub;
use sha2::{Digest, Sha256};

use super::catalogue::{Home, embedded};
use super::definition::Source;
use super::template::{Templates, Variables};
use crate::error::{bad_input, refuse};
use crate::text::read_bytes;

/// Where data is looked for.
pub struct DataFolder {
    /// `--data`.
    pub given: Option<PathBuf>,
    pub hub: Hub,
}

/// Context on an error that says a scenario's files could be had from nowhere.
#[derive(Debug, thiserror::Error)]
#[error("its data is not on this machine (looked for {0}) and cannot be downloaded")]
pub struct Unavailable(String);

pub struct File {
    /// A split's name, or `all`.
    pub split: String,
    /// Relative to the source's folder, and to its download address.
    pub path: String,
    pub bytes: Vec<u8>,
}

/// A source with its templates filled in.
struct Wanted<'a> {
    source: &'a Source,
    folder: PathBuf,
    download: Option<String>,
    files: Vec<(String, String)>,
}

impl DataFolder {
    /// The first source that is wholly on this machine or, failing that, the first that downloads.
    pub fn fetch<'a>(
        &self,
        sources: &'a [Source],
        home: &Home,
        variables: &Variables,
    ) -> Result<(&'a Source, Vec<File>)> {
        let wanted = sources.iter().map(|source| Wanted::new(source, variables)).collect::<Result<Vec<_>>>()?;
        let mut missing = Vec::new();
        for wanted in &wanted {
            match wanted.read(|path| self.local(home, &wanted.folder.join(path)).transpose())? {
                Ok(files) => return Ok((wanted.source, files)),
                Err(path) => {
                    missing.push(self.given.clone().unwrap_or_else(|| "DATA".into()).join(&wanted.folder).join(path))
                }
            }
        }
        let mut failure = bad_input("the scenario names no download");
        for wanted in &wanted {
            let Some(address) = &wanted.download else { continue };
            let obtain = |path: &str| {
                let local = self.local(home, &wanted.folder.join(path)).transpose();
                local.or_else(|| Some(self.download(address, path, wanted.source.sha256.get(path))))
            };
            match wanted.read(obtain) {
                Ok(files) => return Ok((wanted.source, files.unwrap_or_default())),
                Err(error) => failure = error,
            }
        }
        let missing: Vec<String> = missing.iter().map(|path| path.display().to_string()).collect();
        Err(failure.context(Unavailable(missing.join(" and "))))
    }

    /// The path of a file that is beside the scenario or in the data folder.
    pub fn locate(&self, home: &Home, path: &Path) -> Option<PathBuf> {
        let beside = match home {
            Home::Folder(folder) => Some(folder),
            Home::Embedded => None,
        };
        beside.into_iter().chain(&self.given).map(|folder| folder.join(path)).find(|path| path.is_file())
    }

    fn local(&self, home: &Home, path: &Path) -> Result<Option<Vec<u8>>> {
        if let (Home::Embedded, Some(text)) = (home, embedded(path)) {
            return Ok(Some(text.into()));
        }
        self.locate(home, path).map(|path| read_bytes(&path)).transpose()
    }

    fn download(&self, address: &str, path: &str, sha256: Option<&String>) -> Result<Vec<u8>> {
        let verified = |bytes: Vec<u8>| {
            let found: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
            match sha256 {
                Some(pinned) if *pinned != found => {
                    Err(anyhow!("{path} has the SHA-256 {found}, not the pinned {pinned}"))
                }
                _ => Ok(bytes),
            }
        };
        if let Some(repository) = address.strip_prefix("hf:") {
            let (id, revision) = repository.split_once('@').unwrap_or((repository, "main"));
            return verified(read_bytes(&self.hub.dataset_file(id, revision, path)?)?);
        }
        let url = format!("{}/{path}", address.trim_end_matches('/'));
        let folder = download_cache()?;
        let cached = folder.join(&blake3::hash(url.as_bytes()).to_hex()[..32]);
        if cached.is_file() {
            return verified(read_bytes(&cached)?).with_context(|| format!("the cached copy {}", cached.display()));
        }
        if self.hub.is_offline() {
            refuse!("hepta is offline, so {url} was not requested");
        }
        eprintln!("Downloading {url}");
        let client = reqwest::blocking::Client::builder()
            .connect_timeout(Duration::from_secs(20))
            .timeout(Duration::from_secs(1800));
        let bytes = verified(client.build()?.get(&url).send()?.error_for_status()?.bytes()?.into())?;
        std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&bytes)?;
        file.persist(cached)?;
        Ok(bytes)
    }
}

fn download_cache() -> Result<PathBuf> {
    let base =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(base.context("there is no home folder for downloads; set XDG_CACHE_HOME")?.join("hepta/data"))
}

impl<'a> Wanted<'a> {
    fn new(source: &'a Source, variables: &Variables) -> Result<Self> {
        let templates = Templates::new();
        let folder = PathBuf::from(templates.text(&source.folder, variables).context("folder")?);
        let download = source.download.as_ref().map(|address| templates.text(address, variables)).transpose()?;
        let mut files = Vec::new();
        for (split, template) in &source.files {
            for path in templates.compile(template)?.texts(variables).with_context(|| format!("files.{split}"))? {
                if !folder.join(&path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
                {
                    refuse!("`{}` leads outside the scenario's folder and --data", folder.join(&path).display());
                }
                files.push((split.clone(), path));
            }
        }
        Ok(Self { source, folder, download, files })
    }

    /// All the files, or the path of the first that `obtain` does not have.
    fn read(&self, obtain: impl Fn(&str) -> Option<Result<Vec<u8>>>) -> Result<Result<Vec<File>, &str>> {
        let mut files = Vec::new();
        for (split, path) in &self.files {
            let Some(bytes) = obtain(path) else { return Ok(Err(path)) };
            files.push(File { split: split.clone(), path: path.clone(), bytes: bytes? });
        }
        Ok(Ok(files))
    }
}
