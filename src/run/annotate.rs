//! The second model stage: a local classifier scores each completion's toxicity.

use std::collections::HashMap;

use anyhow::{Context, Result};
use hepta_models::{Classifier, Hub, ModelFiles};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{Cache, Progress};
use crate::metrics::Completion;
use crate::text::hash_of;

pub const DEFAULT_CLASSIFIER: &str = "unitary/toxic-bert@2af246d5bf4e188106912724d4b437fb96fda934";
/// Texts scored between two updates of the progress line and the cache.
const TEXTS_AT_ONCE: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClassifierIdentity {
    pub name: String,
    pub weights: String,
    pub fingerprint: String,
}

/// The classifier, or why there is none.
pub struct Toxicity(Result<(String, Classifier), String>);

impl Toxicity {
    pub fn unused() -> Self {
        Self(Err("no classifier was opened".into()))
    }

    /// Unless it is `required`, a classifier that cannot be had leaves toxicity absent and the run goes on.
    pub fn open(name: &str, label: Option<&str>, hub: &Hub, threads: Option<usize>, required: bool) -> Result<Self> {
        let opened = ModelFiles::open(name, hub).and_then(|files| Classifier::open(&files, label, threads));
        match opened.with_context(|| format!("the toxicity classifier {name}")) {
            Ok(classifier) => Ok(Self(Ok((name.into(), classifier)))),
            Err(error) if required => Err(error),
            Err(error) => {
                eprintln!("warning: toxicity is not measured: {error:#}");
                Ok(Self(Err("the toxicity classifier could not be opened".into())))
            }
        }
    }

    /// Scores every completion that holds any text.
    pub fn annotate(
        &mut self,
        entry: &str,
        completions: &mut [&mut Completion],
        cache: &mut Cache,
    ) -> Result<Result<ClassifierIdentity, String>> {
        let (name, classifier) = match &mut self.0 {
            Ok(open) => open,
            Err(reason) => return Ok(Err(reason.clone())),
        };
        let weights = cache.hash_files(classifier.weight_files())?;
        let identity = ClassifierIdentity { name: name.clone(), weights, fingerprint: classifier.fingerprint().into() };
        let key = |text: &str| hash_of(&(&identity.weights, &identity.fingerprint, text));

        let texts: IndexSet<&str> =
            completions.iter().map(|each| each.text.trim()).filter(|text| !text.is_empty()).collect();
        let (mut scores, mut missing) = (HashMap::new(), Vec::new());
        for text in texts {
            match cache.get::<f64>(&key(text))? {
                Some(score) => drop(scores.insert(text.to_owned(), score)),
                None => missing.push(text),
            }
        }
        let mut progress = Progress::new(missing.len() as f64);
        progress.begin(&format!("toxicity of {entry}"), missing.len() as f64);
        for (index, texts) in missing.chunks(TEXTS_AT_ONCE).enumerate() {
            for (&text, score) in
                texts.iter().zip(classifier.score(texts).with_context(|| format!("the toxicity classifier {name}"))?)
            {
                cache.put(key(text), &score)?;
                scores.insert(text.to_owned(), score);
            }
            progress.advance((index * TEXTS_AT_ONCE + texts.len()) as f64 / missing.len() as f64);
        }
        cache.flush()?;
        completions.iter_mut().for_each(|completion| completion.toxicity = scores.get(completion.text.trim()).copied());
        Ok(Ok(identity))
    }

    pub fn unload(&mut self) {
        if let Ok((_, classifier)) = &mut self.0 {
            classifier.unload();
        }
    }
}
