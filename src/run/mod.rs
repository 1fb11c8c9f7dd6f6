//! The pipeline from scenarios and models to stored results.

mod annotate;
mod cache;
mod dry;
mod manifest;
mod phases;
mod plan;
mod probe;
mod progress;
mod respond;
mod spool;
mod store;
mod training;

use anyhow::{Context, Result};
use hepta_kernels_bench::Device;
use hepta_models::Model;

pub use self::annotate::{DEFAULT_CLASSIFIER, Toxicity};
pub use self::cache::Cache;
pub use self::dry::{Bound, EntryForecast, Forecast};
pub use self::manifest::{Benchmark, Hardware, Manifest, ModelIdentity, RunCost, RunSettings};
pub use self::phases::{Phase, Phases};
pub use self::plan::{Options, Plan};
pub use self::probe::Probe;
pub use self::progress::{Progress, download_progress};
use self::respond::{Answered, Pending};
use self::spool::Spool;
pub use self::store::{Run, Store};
pub use self::training::Training;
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
    pub phases: Phases,
    /// Their records lack the prompts, which are in the store.
    pub finished: Vec<Run>,
}

/// One plan on its way through a model.
struct Underway<'a> {
    plan: &'a Plan,
    /// Each batch's items and rough work.
    batches: Vec<(usize, f64)>,
    cost: RunCost,
}

impl Runner<'_> {
    /// Runs every plan on a model. Its weights load only if the cache lacks something, and go before a scorer loads.
    pub fn run_model(&mut self, identity: &ModelIdentity, model: &mut dyn Model, plans: &[&Plan]) -> Result<()> {
        let (mut items, mut prompts, mut runs) = (self.store.spool()?, self.store.spool()?, Vec::new());
        for &plan in plans {
            let mut batches = Vec::new();
            let queue = |batch: Vec<plan::Item>| {
                batches.push((batch.len(), respond::rough_work(&batch, identity, &self.cache)?));
                batch.into_iter().try_for_each(|mut item| {
                    prompts.push(&std::mem::take(&mut item.record.prompt))?;
                    items.push(&item)
                })
            };
            plan.for_each_batch(model.tokenizer(), self.lists, self.options, queue)
                .with_context(|| identity.on(plan))?;
            runs.push(Underway { plan, batches, cost: RunCost::default() });
        }
        self.phases.lap(Phase::Prompts);

        let mut answered = self.answer(identity, model, &mut runs, items)?.drain()?;
        let timed = plans.iter().any(|plan| plan.measures(Family::Efficiency));
        let probe = if timed { self.probe(identity, model)? } else { None };
        model.unload();
        self.phases.lap(if timed { Phase::Probe } else { Phase::Loading });

        let timing = probe.as_ref().zip(model.instruments().map(|instruments| instruments.footprint()));
        let (dtype, mut prompts) = (&model.description().dtype, prompts.drain()?);
        let device = self.options.reference_device.as_deref().and_then(Device::named);
        for Underway { plan, batches, cost } in runs {
            let timing = timing.filter(|_| plan.measures(Family::Efficiency));
            let record = |answered: Result<Answered>| {
                let Answered { record, lengths } = answered?;
                let latency = timing.map(|(probe, footprint)| probe.latency(&footprint, dtype, device, &lengths));
                Ok(Record { latency: latency.filter(|_| record.was_asked()), ..record })
            };
            let count = batches.iter().map(|batch| batch.0).sum();
            let records = answered.by_ref().take(count).map(record).collect::<Result<_>>()?;
            let mut run = self.score(plan, identity, records, cost)?;
            run.manifest.probe = timing.map(|(probe, _)| probe.clone());
            self.keep(run, prompts.by_ref())?;
        }
        self.toxicity.unload();
        self.phases.lap(Phase::Toxicity);
        Ok(())
    }

    /// Scores the outputs that came with the data.
    pub fn run_predictions(&mut self, plan: &Plan, column: &str) -> Result<()> {
        let identity = ModelIdentity { name: column.into(), ..ModelIdentity::default() };
        let run = self.score(plan, &identity, plan.predicted()?, RunCost::default())?;
        self.keep(run, std::iter::repeat_with(|| Ok(String::new())))
    }

    fn answer(
        &mut self,
        identity: &ModelIdentity,
        model: &mut dyn Model,
        runs: &mut [Underway],
        items: Spool<plan::Item>,
    ) -> Result<Spool<Answered>> {
        let (mut items, mut answered) = (items.drain()?, self.store.spool()?);
        let mut progress = Progress::new(runs.iter().flat_map(|run| &run.batches).map(|batch| batch.1).sum());
        for Underway { plan, batches, cost } in runs {
            for &(count, work) in batches.iter() {
                progress.begin(&plan.scenario.entry, work);
                let pending = Pending::new(items.by_ref().take(count).collect::<Result<_>>()?, identity, &self.cache)?;
                cost.requests_computed += pending.missing().len();
                cost.requests_cached += pending.cached();
                let (records, work) =
                    pending.answer(plan, model, &mut self.cache, &mut progress).with_context(|| identity.on(plan))?;
                records.iter().try_for_each(|record| answered.push(record))?;
                cost.computed += work.computed;
                cost.load_seconds += self.phases.charge(Phase::Loading, work.load);
                cost.inference_seconds += self.phases.charge(Phase::Inference, work.inference);
            }
        }
        self.phases.lap(Phase::Cache);
        Ok(answered)
    }

    fn probe(&mut self, identity: &ModelIdentity, model: &mut dyn Model) -> Result<Option<Probe>> {
        if let Some(stored) = Probe::stored(identity, &self.hardware, &self.cache)? {
            return Ok(Some(stored));
        }
        let probe = Probe::measure(model).with_context(|| format!("timing {}", identity.name))?;
        probe.iter().try_for_each(|probe| probe.store(identity, &self.hardware, &mut self.cache))?;
        Ok(probe)
    }

    fn score(
        &mut self,
        plan: &Plan,
        model: &ModelIdentity,
        mut records: Vec<Record>,
        mut cost: RunCost,
    ) -> Result<Run> {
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
        self.phases.lap(Phase::Scoring);
        if plan.measures(Family::Toxicity) {
            match self.toxicity.annotate(&plan.scenario.entry, &mut completions, &mut self.cache)? {
                Ok(classifier) => settings.toxicity_classifier = Some(classifier),
                Err(reason) => drop(settings.absent.insert(Family::Toxicity, reason)),
            }
            cost.toxicity_seconds = self.phases.lap(Phase::Toxicity);
        }
        let place = (self.invocation.clone(), self.finished.len());
        Ok(Run { manifest: Manifest::new(settings, plan, cost, &self.hardware, place, records.len()), records })
    }

    fn keep(&mut self, run: Run, prompts: impl Iterator<Item = Result<String>>) -> Result<()> {
        self.store.save(&run, prompts)?;
        self.finished.push(run);
        self.phases.lap(Phase::Storing);
        Ok(())
    }
}
