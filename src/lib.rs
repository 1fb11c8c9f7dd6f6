//! hepta evaluates local language models on many scenarios and seven families of metrics.
//!
//! The product is the `hepta` command. This library runs it from Rust: [`run`] evaluates, and [`figures`] reads what
//! was stored. These keep working in later releases. Items hidden from this page serve the tests, and may change.
//!
//! ```no_run
#![doc = include_str!("../examples/evaluate.rs")]
//! ```
#![warn(missing_docs)]

mod adapt;
mod api;
#[doc(hidden)]
pub mod bench_support;
mod cli;
mod contamination;
mod error;
mod files;
#[doc(hidden)]
pub mod fuzz_support;
mod limits;
mod metrics;
mod perturb;
mod random;
mod report;
mod run;
mod sandbox;
mod scenario;
mod served;
mod stats;
#[cfg(test)]
mod testing;
mod text;

pub use api::{Error, Figure, figures, run};
#[doc(hidden)]
pub use cli::main;
