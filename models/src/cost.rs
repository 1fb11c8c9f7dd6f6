//! The two ledgers. A FLOP is a multiply or an add in a matrix product.

use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::arch::Config;
use crate::plan::Step;

/// Tokens fed to the model, and the arithmetic that they took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    pub tokens: u64,
    pub flops: u128,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens + other.tokens, flops: self.flops + other.flops }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// The run's cost: what a batch really took, after sharing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Work {
    pub computed: Cost,
    pub load: Duration,
    pub inference: Duration,
}

/// FLOPs for each unit of a decoder's work.
pub(crate) struct Prices {
    layers: u128,
    /// One row's key and value projections in one layer.
    key_value: u128,
    /// One row's other projections in one layer.
    rest: u128,
    /// One query against one key, and that key's value, over all heads of one layer.
    key: u128,
    /// One row's vocabulary projection.
    head: u128,
}

impl Prices {
    pub fn new(config: &Config) -> Self {
        let projection = |width: usize| 2 * config.hidden as u128 * width as u128;
        Self {
            layers: config.layers as u128,
            key_value: projection(2 * config.key_width()),
            rest: projection(2 * config.query_width() + config.expanded_width() + config.intermediate),
            key: 4 * config.query_width() as u128,
            head: projection(config.vocabulary),
        }
    }

    /// One sequence alone, through all of every layer, with `read` of its `fed` rows reaching the head.
    pub fn alone(&self, fed: usize, read: usize) -> Cost {
        let rows = fed as u128;
        let layer = rows * (self.key_value + self.rest) + self.key * rows * (rows + 1) / 2;
        Cost { tokens: fed as u64, flops: self.layers * layer + read as u128 * self.head }
    }

    /// One packed step. Rows that are not read stop after the last layer's keys and values.
    pub fn step(&self, step: &Step) -> Cost {
        let past_keys = |row: usize| self.rest + self.key * (step.places[row].position as u128 + 1);
        let all: u128 = (0..step.len()).map(past_keys).sum();
        let read: u128 = step.read_rows.iter().map(|&row| past_keys(row) + self.head).sum();
        let flops = self.layers * step.len() as u128 * self.key_value + (self.layers - 1) * all + read;
        Cost { tokens: step.len() as u64, flops }
    }

    /// The fraction of a plain row's work that reading it adds, for progress estimates.
    pub fn read_share(&self) -> f64 {
        self.head as f64 / (self.layers * (self.key_value + self.rest)) as f64
    }
}
