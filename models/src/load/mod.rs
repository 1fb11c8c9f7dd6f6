//! A model's files, from a folder or the hub, and the tensors in them.

mod checkpoint;
mod files;
mod hub;
mod matrix;
#[cfg(test)]
mod tests;

pub use checkpoint::Checkpoint;
pub use files::ModelFiles;
pub use hub::{DownloadProgress, Hub};
pub use matrix::{Element, Matrix};
