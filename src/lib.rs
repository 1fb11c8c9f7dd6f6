//! hepta evaluates local language models on many scenarios and seven families of metrics.
//!
//! ```text
//! scenario ─load─▶ instances ─perturb, adapt─▶ requests ─model─▶ responses ─annotate, score─▶ records ─▶ reports
//! ```
//!
//! The product is the `hepta` command. Inference is in the `hepta-models` crate.

mod adapt;
#[doc(hidden)]
pub mod bench_support;
mod cli;
mod contamination;
mod error;
mod files;
mod metrics;
mod perturb;
mod random;
mod report;
mod run;
mod sandbox;
mod scenario;
mod stats;
#[cfg(test)]
mod testing;
mod text;

pub use cli::main;
