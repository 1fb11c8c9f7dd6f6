//! The command line: flags to resolved values, and errors to exit codes.

mod bench;
mod compare;
mod contamination;
mod download;
mod entries;
mod gate;
mod infer;
mod list;
mod model;
mod report;
mod run;
mod scorers;
mod selection;
mod show;

use std::cell::Cell;
use std::io::{BufWriter, ErrorKind, Write};
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::error::{bad_input, is_bad_input};
use crate::text::printable;

const EXAMPLES: &str = "Examples:
  hepta run                                          the starter suite on a small model
  hepta run mmlu:subject=all gsm --model ORG/NAME    benchmarks on a hub model or a folder
  hepta run tickets.xlsx --input Message --reference Category --model ./our-model
  hepta bench --model ORG/NAME --model ./our-model   latency and memory, side by side
  hepta report results --format json

Exit codes: 0 done, 1 a gate blocked, 2 bad input or usage, 3 any other failure.";

/// Evaluate local language models on accuracy, calibration, robustness, fairness, bias, toxicity and efficiency
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Evaluate models, store the results and print the scenario × metric matrix
    Run(run::Arguments),
    /// Score or generate for each line of a file of requests, with no template and no cache
    Infer(infer::Arguments),
    /// Measure latency, throughput and memory against this machine's roofline
    Bench(bench::Arguments),
    /// Print or export stored results
    Report(report::Arguments),
    /// Pair two sets of results by instance, and say what got better and worse
    Compare(compare::Arguments),
    /// Hold results to limits and to a baseline; exits with 1 if a rule blocks them
    Gate(gate::Arguments),
    /// Show what an entry would run
    Show(show::Arguments),
    /// List the scenarios, suites, metrics or perturbations
    List(list::Arguments),
    /// Gather the data and models that a run needs into one folder, for a machine with no network
    Download(download::Arguments),
    /// Look for a scenario's items in a corpus, or for signs of them in a model
    Contamination(contamination::Arguments),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum TableOrJson {
    Table,
    Json,
}

/// Standard output.
type Output<'a> = &'a mut (dyn Write + Send);

thread_local! {
    static EXPECTS_PANIC: Cell<bool> = const { Cell::new(false) };
}

/// Runs a library's parser that can panic on a damaged file, and returns the panic's message instead.
pub fn without_panic<T>(parse: impl FnOnce() -> T) -> Result<T, String> {
    EXPECTS_PANIC.set(true);
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(parse));
    EXPECTS_PANIC.set(false);
    outcome.map_err(|panic| panic.downcast_ref::<String>().cloned().unwrap_or_else(|| "it could not be parsed".into()))
}

/// Runs the `hepta` command on the process's arguments.
pub fn main() -> ExitCode {
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !EXPECTS_PANIC.get() {
            report_panic(panic)
        }
    }));
    let mut output = BufWriter::new(std::io::stdout());
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => arguments.run(&mut output),
        Command::Infer(arguments) => arguments.run(&mut output),
        Command::Bench(arguments) => arguments.run(&mut output),
        Command::Report(arguments) => arguments.run(&mut output),
        Command::Compare(arguments) => arguments.run(&mut output),
        Command::Gate(arguments) => arguments.run(&mut output),
        Command::Show(arguments) => arguments.run(&mut output),
        Command::List(arguments) => arguments.run(&mut output),
        Command::Download(arguments) => arguments.run(&mut output),
        Command::Contamination(arguments) => arguments.run(&mut output),
    };
    let Err(error) = outcome.and_then(|()| Ok(output.flush()?)) else { return ExitCode::SUCCESS };
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if error.is::<gate::Blocked>() {
        eprintln!("{error}");
        return ExitCode::from(1);
    }
    eprintln!("error: {}", printable(&format!("{error:#}")));
    ExitCode::from(if is_bad_input(&error) { 2 } else { 3 })
}

fn print_json(output: Output, value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(output, "{}", serde_json::to_string(value)?)?)
}

/// To the file if there is one, which may be a device or a pipe, and otherwise to standard output.
fn write_to(path: Option<&Path>, output: Output, write: impl FnOnce(Output) -> Result<()>) -> Result<()> {
    let Some(path) = path else { return write(output) };
    let file =
        std::fs::File::create(path).map_err(|error| bad_input(format!("cannot write {}: {error}", path.display())))?;
    let mut file = BufWriter::new(file);
    write(&mut file).and_then(|()| Ok(file.flush()?)).with_context(|| format!("cannot write {}", path.display()))
}
