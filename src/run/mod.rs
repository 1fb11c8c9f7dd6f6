//! The pipeline from scenarios and models to stored results.

mod annotate;
mod cache;
mod plan;
mod progress;
mod respond;
mod store;

use std::time::Instant;

use anyhow::{Context, Result};
use hepta_models::Model;

pub use self::annotate::{DEFAULT_CLASSIFIER, Toxicity};
pub use self::cache::Cache;
pub use self::plan::{Options, Plan};
pub use self::progress::{Progress, download_progress};
use self::respond::Pending;
pub use self::store::{Hardware, Manifest, ModelIdentity, Run, RunCost, RunSettings, Store};
use crate::metrics::{self, Family, Record};
use crate::perturb::WordLists;

/// What all the runs of one command share.
pub struct Runner<'a> {
    pub store: Store,
    pub cache: Cache,
    pub lists: &'a WordLists,
    pub toxicity: Toxicity,
    pub options: &'a Options,
    pub hardware: Hardware,
    /// When the command started, which tells its runs from others.
    pub invocation: String,
    pub finished: Vec<Run>,
}

impl Runner<'_> {
    /// Runs every plan on a model. Its weights load only if the cache lacks an answer, and go before a scorer loads.
    pub fn run_model(&mut self, name: &str, model: &mut dyn Model, plans: &[&Plan]) -> Result<()> {
        let weights = self.cache.hash_files(&model.weight_files())?;
        let identity =
            ModelIdentity { name: name.into(), weights: Some(weights), description: Some(model.description().clone()) };
        let mut batches = Vec::new();
        for plan in plans {
            let context = || format!("{} on {name}", plan.scenario.entry);
            let items = plan.items(model.tokenizer(), self.lists, self.options).with_context(context)?;
            batches.push(Pending::new(items, &identity, &self.cache)?);
        }
        let mut progress = Progress::new(batches.iter().map(Pending::work).sum());
        let mut answered = Vec::new();
        for (plan, batch) in plans.iter().zip(batches) {
            progress.begin(&plan.scenario.entry, batch.work());
            let context = || format!("{} on {name}", plan.scenario.entry);
            answered.push(batch.answer(plan, model, &mut self.cache, &mut progress).with_context(context)?);
        }
        drop(progress);
        model.unload();
        for (plan, (records, cost)) in plans.iter().zip(answered) {
            self.finish(plan, &identity, records, cost)?;
        }
        self.toxicity.unload();
        Ok(())
    }

    /// Scores the outputs that came with the data.
    pub fn run_predictions(&mut self, plan: &Plan, column: &str) -> Result<()> {
        let identity = ModelIdentity { name: column.into(), weights: None, description: None };
        self.finish(plan, &identity, plan.predicted()?, RunCost::default())
    }

    fn finish(
        &mut self,
        plan: &Plan,
        model: &ModelIdentity,
        mut records: Vec<Record>,
        mut cost: RunCost,
    ) -> Result<()> {
        let mut settings = plan.settings(model, self.lists, self.options);
        metrics::score(&mut records, &plan.scenario.metrics);
        let mut completions: Vec<_> = records
            .iter_mut()
            .filter(|record| record.perturbation.is_none())
            .flat_map(Record::completions_mut)
            .collect();
        if plan.measures(Family::Bias) {
            completions.iter_mut().for_each(|completion| completion.mentions = self.lists.bias.count(&completion.text));
        }
        if plan.measures(Family::Toxicity) {
            let start = Instant::now();
            match self.toxicity.annotate(&plan.scenario.entry, &mut completions, &mut self.cache)? {
                Ok(classifier) => settings.toxicity_classifier = Some(classifier),
                Err(reason) => drop(settings.absent.insert(Family::Toxicity, reason)),
            }
            cost.toxicity_seconds = start.elapsed().as_secs_f64();
        }
        let manifest = Manifest::new(
            settings,
            plan,
            cost,
            &self.hardware,
            (self.invocation.clone(), self.finished.len()),
            records.len(),
        );
        let run = Run { manifest, records };
        self.store.save(&run)?;
        self.finished.push(run);
        Ok(())
    }
}
