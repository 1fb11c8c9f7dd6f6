//! `hepta run`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use hepta_kernels_bench::DEVICES;
use hepta_models::Model;

use super::Output;
use super::model::ModelChoice;
use super::selection::{Prepared, Selection};
use crate::error::refuse;
use crate::metrics::{Family, Rates};
use crate::report::{Report, forecast_table};
use crate::run::{Cache, Forecast, NotRun, Options, Phase, Phases, Plan, Results, Runner, Store};

#[derive(clap::Args)]
pub struct Arguments {
    /// The results folder
    #[arg(short, long, visible_alias = "output-path", value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// The folder of the response cache [default: the results folder]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// A name for these runs, to find them by as DIR@LABEL
    #[arg(long)]
    label: Option<String>,
    /// The device whose roofline gives the idealised latency [default: this machine]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(DEVICES.map(|device| device.name)))]
    reference_device: Option<String>,
    /// Print the tokens, FLOPs and expected time, and run nothing
    #[arg(short, long)]
    dry_run: bool,
    /// Leave all text of the data and of the outputs out of report.html
    #[arg(long)]
    no_instances: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    rates: Rates,
}

impl Arguments {
    /// Everything is resolved and checked before the first weights load.
    pub fn run(self, output: Output) -> Result<()> {
        let (mut phases, selection) = (Phases::start(), &self.selection);
        selection.engine.limit_threads()?;
        let hub = selection.scenarios.hub(&selection.engine);
        let Prepared { options, lists, plans, not_run } =
            selection.prepare(&hub, |scenario| selection.scorers.forbids(scenario).filter(|_| !self.dry_run))?;
        let options = Options {
            label: self.label.or(selection.helms_label()),
            reference_device: self.reference_device,
            rates: self.rates,
            ..options
        };
        plans.iter().for_each(warn_unless_english);

        let choices = selection.choices(&plans)?;
        let asked = |choice: &ModelChoice| {
            let is_for =
                |plan: &Plan, choice: &ModelChoice| plan.scenario.models.iter().any(|name| choice.is_called(name));
            let is_open = |plan: &Plan| !choices.iter().any(|other| is_for(plan, other));
            Vec::from_iter(
                plans.iter().filter(|plan| plan.predictions().is_none() && (is_open(plan) || is_for(plan, choice))),
            )
        };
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
                let forecast = Forecast::new(identity, model, &asked(choice), (&lists, &options), &cache)?;
                writeln!(output, "{}{}", forecast_table(&forecast), NotRun::list(&not_run))?;
            }
            return Ok(());
        }
        let scorers =
            selection.scorers.open(&plans, &hub, &selection.engine, options.families.contains(&Family::Toxicity))?;

        let places = (Store::create(&self.out)?, Cache::open(cache_folder)?);
        let mut runner = Runner::new(places, scorers, (&lists, &options), phases);
        let names = choices.iter().map(|choice| &choice.name).chain(plans.iter().filter_map(Plan::predictions));
        let names = Vec::from_iter(names.chain(&options.label).cloned());
        runner.save_command(names.clone(), None)?;
        for (choice, (identity, model)) in choices.iter().zip(&mut models) {
            choice.announce(model);
            runner.run_model(identity, model, &asked(choice))?;
        }
        plans.iter().for_each(|plan| runner.run_predictions(plan));
        let not_run = [not_run, runner.failures()?].concat();
        runner.save_command(names.clone(), Some(&not_run))?;
        let report = Report::new(&runner.finished);
        let printed = writeln!(output, "{}{}", report.matrix(), NotRun::list(&not_run)).and_then(|()| output.flush());
        let page = page(&self.out, self.no_instances).and_then(|page| runner.store.save_page(&page));
        runner.phases.lap(Phase::Report);
        runner.save_command(names, Some(&not_run))?;
        eprintln!("{}", runner.phases.summary());
        eprintln!(
            "Stored in {}. The report is {}.",
            self.out.display(),
            page.context("the runs are stored, but not their report")?.display()
        );
        NotRun::verdict(&not_run)?;
        Ok(printed?)
    }
}

/// Of the whole folder, so that models run one after another appear together.
fn page(folder: &Path, no_instances: bool) -> Result<String> {
    let results = Results::read(folder.display().to_string(), folder, None)?.without_instances(no_instances);
    Report::new(&results.runs).with_benchmarks(&results.benchmarks).html(&results, None)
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
