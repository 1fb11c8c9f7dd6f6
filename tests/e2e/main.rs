//! The real binary, driven as a user would drive it.

mod bench;
mod catalogue;
mod contamination;
mod decisions;
mod downloads;
mod efficiency;
mod errors;
mod exports;
mod harness;
mod infer;
mod installed;
mod limits;
mod models;
mod own_data;
mod page;
mod real;
mod resuming;
mod runs;
mod scenario_files;
mod scorers;
mod served;
mod server;
mod shards;
