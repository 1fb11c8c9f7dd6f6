//! One decoder, driven by configuration. A family is a way to read `config.json` and a set of tensor names.

mod classifier;
mod config;
mod decoder;
mod layer;
mod layout;
mod rotary;
mod routing;

pub use classifier::Classifier;
pub use config::{Activation, Config, LayerKind};
pub use decoder::{Decoder, Forward};
pub use layer::Norm;
pub use layout::Parameters;
#[cfg(test)]
pub use rotary::Rotary;
pub use rotary::Rotation;
pub use routing::Share;
