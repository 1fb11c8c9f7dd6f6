//! Rotary angles, computed in f32 in the order that the models were trained with.

use super::config::Rotary;
use crate::plan::Place;

/// For each row, the turn of each pair of dimensions `(i, i + pairs)` of a head.
pub struct Rotation {
    pub pairs: usize,
    pub cos: Vec<f32>,
    pub sin: Vec<f32>,
}

impl Rotary {
    pub fn at(self, places: &[Place]) -> Rotation {
        let pairs = self.dimensions / 2;
        // libm gives the same bits on every platform; the system's own functions need not.
        let frequency = |pair: usize| 1.0 / libm::pow(self.base.into(), (pair as f32 / pairs as f32).into()) as f32;
        let frequencies: Vec<f32> = (0..pairs).map(frequency).collect();
        let angles = places.iter().flat_map(|place| frequencies.iter().map(|rate| place.position as f32 * rate));
        let (sin, cos) = angles.map(libm::sincosf).unzip();
        Rotation { pairs, cos, sin }
    }
}
