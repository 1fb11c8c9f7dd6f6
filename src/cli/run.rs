//! `hepta run`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use hepta_kernels_bench::DEVICES;
use hepta_models::Model;

use super::Output;
use super::entries::EntryFlags;
use super::model::EngineFlags;
use crate::error::refuse;
use crate::metrics::{Family, Rates};
use crate::perturb::{Perturbation, WordLists};
use crate::report::{Report, forecast_table};
use crate::run::{
    Cache, DEFAULT_CLASSIFIER, Forecast, Hardware, Manifest, Options, Phase, Phases, Plan, Runner, Store, Toxicity,
};
use crate::scenario::Suite;

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const DEFAULT_SUITE: &str = "starter";

#[derive(clap::Args)]
pub struct Arguments {
    /// A scenario such as mmlu:subject=anatomy, a scenario file, or a data file [default: the starter suite]
    #[arg(value_name = "ENTRY")]
    entries: Vec<String>,
    /// A built-in suite, or a suite file
    #[arg(long, value_name = "NAME|FILE")]
    suite: Option<String>,
    /// A hub id, folder or GGUF file, then any ,name= ,adapter= ,file= ,dtype= or ,chat=; repeat for several [default: SmolLM2-135M-Instruct]
    #[arg(long = "model", value_name = "M")]
    models: Vec<String>,
    /// The results folder
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// The folder of the response cache [default: the results folder]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// A name for these runs, to find them by as DIR@LABEL
    #[arg(long)]
    label: Option<String>,
    /// Measure only these families [default: all that apply]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    families: Vec<Family>,
    /// Perturbations, or all or none; `hepta list perturbations` names them
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "default")]
    perturbations: Vec<String>,
    /// A BERT or RoBERTa classifier to score toxicity with [default: unitary/toxic-bert]
    #[arg(long, value_name = "M")]
    toxicity_model: Option<String>,
    /// The classifier's label for toxic text [default: toxic or toxicity]
    #[arg(long, value_name = "LABEL")]
    toxicity_label: Option<String>,
    /// A folder of word lists that replace the built-in ones of the same names
    #[arg(long, value_name = "DIR")]
    word_lists: Option<PathBuf>,
    /// The device whose roofline gives the idealised latency [default: this machine]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(DEVICES.map(|device| device.name)))]
    reference_device: Option<String>,
    /// Print the tokens, FLOPs and expected time, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    scenarios: EntryFlags,
    #[command(flatten)]
    rates: Rates,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Arguments {
    /// Everything is resolved and checked before the first weights load.
    pub fn run(self, output: Output) -> Result<()> {
        let mut phases = Phases::start();
        self.engine.limit_threads()?;
        let (invocation, hub) = (Manifest::now(), self.engine.hub());
        let suite =
            self.suite.as_deref().or(self.entries.is_empty().then_some(DEFAULT_SUITE)).map(Suite::find).transpose()?;
        let options = Options {
            max_instances: self
                .scenarios
                .max_instances
                .map(usize::from)
                .or(suite.as_ref().and_then(|suite| suite.max_instances)),
            families: self.families.clone(),
            perturbations: Perturbation::parse_all(self.perturbations.iter().map(String::as_str))?,
            seed: self.scenarios.seed,
            label: self.label.clone(),
            reference_device: self.reference_device.clone(),
            rates: self.rates,
        };
        let in_suite =
            suite.iter().flat_map(|suite| suite.entries.iter().map(|entry| (entry.as_str(), suite.folder.as_path())));
        let scenarios =
            self.scenarios.resolve(in_suite.chain(self.entries.iter().map(|entry| (entry.as_str(), Path::new("")))))?;
        if scenarios.is_empty() {
            refuse!("the suite has no entries");
        }
        let named = if self.models.is_empty() { vec![DEFAULT_MODEL.to_owned()] } else { self.models.clone() };
        let choices = self.engine.choose_all(&named)?;
        let lists = WordLists::load(self.word_lists.as_deref())?;
        let plans = self
            .scenarios
            .load(scenarios, &hub)?
            .into_iter()
            .map(|(scenario, data)| Plan::new(scenario, data, &options));
        let plans = plans.collect::<Result<Vec<_>>>()?;
        plans.iter().for_each(warn_unless_english);

        let asked: Vec<&Plan> = plans.iter().filter(|plan| plan.predictions().is_none()).collect();
        if asked.is_empty() && !self.models.is_empty() {
            refuse!("--predictions scores outputs made elsewhere, so --model would go unused");
        }
        let choices = if asked.is_empty() { &[] } else { &choices[..] };
        phases.lap(Phase::Data);
        let mut models = choices.iter().map(|choice| choice.identify(&hub)).collect::<Result<Vec<_>>>()?;
        let cache_folder = self.cache.as_ref().unwrap_or(&self.out);
        if self.dry_run {
            if models.is_empty() {
                refuse!("--predictions runs no model, so --dry-run has nothing to count");
            }
            let mut cache = Cache::existing(cache_folder)?;
            for (choice, (identity, model)) in choices.iter().zip(&mut models) {
                choice.announce(model);
                identity.weights = cache.is_on_disk().then(|| cache.hash_files(&model.weight_files())).transpose()?;
                let forecast = Forecast::new(identity, model, &asked, (&lists, &options), &cache)?;
                writeln!(output, "{}", forecast_table(&forecast))?;
            }
            return Ok(());
        }
        let toxicity = if plans.iter().any(|plan| plan.measures(Family::Toxicity)) {
            let required = self.toxicity_model.is_some() || self.toxicity_label.is_some() || !self.families.is_empty();
            let name = self.toxicity_model.as_deref().unwrap_or(DEFAULT_CLASSIFIER);
            Toxicity::open(name, self.toxicity_label.as_deref(), &hub, self.engine.threads(), required)?
        } else {
            Toxicity::unused()
        };

        let (store, cache) = (Store::create(&self.out)?, Cache::open(cache_folder)?);
        let hardware = Hardware::detect();
        let mut runner = Runner {
            store,
            cache,
            lists: &lists,
            toxicity,
            options: &options,
            hardware,
            invocation,
            phases,
            finished: Vec::new(),
        };
        for (choice, (identity, model)) in choices.iter().zip(&mut models) {
            choice.announce(model);
            identity.weights = Some(runner.cache.hash_files(&model.weight_files())?);
            runner.phases.lap(Phase::Opening);
            runner.run_model(identity, model, &asked)?;
        }
        for plan in &plans {
            plan.predictions().map(|column| runner.run_predictions(plan, column)).transpose()?;
        }
        writeln!(output, "{}", Report::new(&runner.finished).matrix())?;
        output.flush()?;
        runner.phases.lap(Phase::Report);
        runner.store.save_command(&runner.invocation, &runner.finished, &runner.phases)?;
        eprintln!("{}", runner.phases.summary());
        eprintln!("Stored in {0}; `hepta report {0} --all` prints every figure.", self.out.display());
        Ok(())
    }
}

/// A scenario file may declare its language; otherwise it is detected from the inputs.
fn warn_unless_english(plan: &Plan) {
    let detect = || {
        let inputs: String = plan
            .sample()
            .iter()
            .flat_map(|instance| instance.input.chars().take(500).chain(['\n']))
            .take(20_000)
            .collect();
        let found =
            whatlang::detect(&inputs).filter(|found| found.is_reliable() && found.lang() != whatlang::Lang::Eng);
        found.map(|found| found.lang().eng_name().to_owned())
    };
    let declared = plan.scenario.file.definition.language.clone();
    let language =
        declared.map_or_else(detect, |code| Some(code).filter(|code| code != "en" && !code.starts_with("en-")));
    if let Some(language) = language.filter(|_| plan.relies_on_english()) {
        eprintln!(
            "warning: {} is not in English ({language}), but the built-in word lists and toxicity classifier are, so robustness, \
             fairness, bias and toxicity mean little without your own --word-lists and --toxicity-model",
            plan.scenario.entry
        );
    }
}
