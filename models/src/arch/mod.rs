//! One decoder, driven by configuration. A family is a way to read `config.json` and a set of tensor names.

mod classifier;
mod config;
mod decoder;
mod layout;
mod rotary;

pub use classifier::Classifier;
pub use config::{Activation, Config};
pub use decoder::{Decoder, Forward};
pub use layout::{Norm, Parameters};
pub use rotary::Rotation;
