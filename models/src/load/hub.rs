//! Downloads into the standard Hugging Face cache. `HF_HOME`, `HF_HUB_CACHE`, `HF_TOKEN` and `HF_ENDPOINT` apply.

use std::path::PathBuf;
use std::sync::Arc;

use crate::Result;
use crate::error::refuse;

/// Hears a file's name, the bytes received and the bytes expected.
pub type DownloadProgress = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

/// Access to the hub, or only to its local cache.
#[derive(Clone)]
pub struct Hub {
    offline: bool,
    #[cfg_attr(not(feature = "hub"), allow(dead_code))]
    progress: Option<DownloadProgress>,
}

pub(super) struct Repository {
    pub id: String,
    pub revision: String,
    #[cfg_attr(not(feature = "hub"), allow(dead_code))]
    pub dataset: bool,
}

/// Whether `id` is `name` or `org/name`, in the characters that the hub allows.
pub(super) fn is_repository_id(id: &str) -> bool {
    let allowed = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
    };
    id.split('/').count() <= 2 && id.split('/').all(allowed)
}

impl Hub {
    /// No connection is opened if `offline` is set, or `HF_HUB_OFFLINE` is.
    pub fn new(offline: bool) -> Self {
        let by_environment = std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
        Self { offline: offline || by_environment, progress: None }
    }

    pub fn with_progress(self, progress: DownloadProgress) -> Self {
        Self { progress: Some(progress), ..self }
    }

    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// The local path of a file in a data set's repository.
    pub fn dataset_file(&self, id: &str, revision: &str, file: &str) -> Result<PathBuf> {
        if !is_repository_id(id) {
            refuse!("`{id}` is not a hub id (org/name)");
        }
        let repository = Repository { id: id.to_owned(), revision: revision.to_owned(), dataset: true };
        match self.fetch(&repository, file)? {
            Some(path) => Ok(path),
            None => refuse!("{file} of the data set {id} was not found {}", self.searched()),
        }
    }

    pub(super) fn searched(&self) -> &'static str {
        if self.offline { "in the local hub cache (hepta is offline)" } else { "on the hub" }
    }

    #[cfg(not(feature = "hub"))]
    pub(super) fn fetch(&self, repository: &Repository, file: &str) -> Result<Option<PathBuf>> {
        let Repository { id, revision, .. } = repository;
        refuse!("cannot fetch {file} of {id}@{revision}: this build lacks the `hub` feature")
    }
}

#[cfg(feature = "hub")]
mod client {
    use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
    use hf_hub::{HFClient, HFError, HFResult};

    use super::*;
    use crate::Error;

    struct Reporter(String, DownloadProgress);

    impl ProgressHandler for Reporter {
        fn on_progress(&self, event: &ProgressEvent) {
            match event {
                ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                    files.iter().for_each(|file| self.1(&self.0, file.bytes_completed, file.total_bytes));
                }
                ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. }) => {
                    self.1(&self.0, *bytes_completed, *total_bytes);
                }
                _ => {}
            }
        }
    }

    impl Hub {
        /// The file's path in the cache, or none if the repository, the revision or the file does not exist.
        pub(in crate::load) fn fetch(&self, repository: &Repository, file: &str) -> Result<Option<PathBuf>> {
            match self.download(repository, file) {
                Ok(path) => Ok(Some(path)),
                Err(
                    HFError::EntryNotFound { .. }
                    | HFError::LocalEntryNotFound { .. }
                    | HFError::RepoNotFound { .. }
                    | HFError::RevisionNotFound { .. },
                ) => Ok(None),
                Err(HFError::AuthRequired { context } | HFError::Forbidden { context }) => {
                    let id = &repository.id;
                    let cause = match context.error_code.as_deref() {
                        Some("GatedRepo") => "is gated: accept its terms on the hub, and set HF_TOKEN",
                        _ => "was not found, or is private or gated: check the name, and set HF_TOKEN if it needs one",
                    };
                    refuse!("{id} {cause} (the hub answered {})", context.status)
                }
                Err(error @ HFError::Request { .. }) => Err(Error::Failure(format!(
                    "cannot reach the hub for {file} of {}: {error}; pass --offline to use only cached files",
                    repository.id
                ))),
                Err(error) => Err(Error::Failure(format!("cannot download {file} of {}: {error}", repository.id))),
            }
        }

        fn download(&self, repository: &Repository, file: &str) -> HFResult<PathBuf> {
            let client = HFClient::builder().build_sync()?;
            let (owner, name) = hf_hub::split_id(&repository.id);
            let progress = self.progress.clone().map(|progress| Progress::new(Reporter(file.to_owned(), progress)));
            // The two kinds of repository are different types.
            macro_rules! download_from {
                ($repository:expr) => {
                    $repository
                        .download_file()
                        .filename(file)
                        .revision(&repository.revision)
                        .local_files_only(self.offline)
                        .maybe_progress(progress)
                        .send()
                };
            }
            if repository.dataset {
                download_from!(client.dataset(owner, name))
            } else {
                download_from!(client.model(owner, name))
            }
        }
    }
}
