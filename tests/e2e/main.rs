//! The real binary, driven as a user would drive it.

mod bench;
mod catalogue;
mod contamination;
mod downloads;
mod efficiency;
mod errors;
mod harness;
mod infer;
mod models;
mod own_data;
mod real;
mod runs;
mod scenario_files;
mod scorers;
mod server;
