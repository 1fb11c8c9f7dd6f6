//! One decoder, driven by configuration. A family is a way to read `config.json` and a set of tensor names. T5 and the
//! classifiers have forward passes of their own.

mod config;
mod decoder;
mod forward;
mod layer;
mod layout;
mod rotary;
mod routing;
mod scorer;
mod t5;

pub use config::{Activation, Config, LayerKind};
pub use forward::{Forward, load};
pub use layer::Norm;
pub use layout::Parameters;
#[cfg(test)]
pub use rotary::Rotary;
pub use rotary::Rotation;
pub use routing::Share;
pub use scorer::{Purpose, Scorer};
pub use t5::DistanceBias;
