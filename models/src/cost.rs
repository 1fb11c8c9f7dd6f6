//! The two ledgers. A FLOP is a multiply or an add in a matrix product.

use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::arch::Config;
use crate::instruments::{Operation, Profile, StepShape};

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
    #[doc(hidden)]
    pub profile: Profile,
}

/// FLOPs for each unit of a decoder's work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prices {
    layers: u128,
    /// One row's projections in one layer. The output projection is as large as the query's.
    key_value: u128,
    query: u128,
    expand: u128,
    contract: u128,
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
            query: projection(config.query_width()),
            expand: projection(config.expanded_width()),
            contract: projection(config.intermediate),
            key: 4 * config.query_width() as u128,
            head: projection(config.vocabulary),
        }
    }

    /// One row's projections in all layers.
    fn row(&self) -> u128 {
        self.layers * (self.key_value + 2 * self.query + self.expand + self.contract)
    }

    /// One sequence alone, through all of every layer, with `read` of its `fed` rows reaching the head.
    pub fn alone(&self, fed: usize, read: usize) -> Cost {
        let rows = fed as u128;
        let attention = self.layers * self.key * rows * (rows + 1) / 2;
        Cost { tokens: fed as u64, flops: rows * self.row() + attention + read as u128 * self.head }
    }

    /// Rows that are not read stop after the last layer's keys and values.
    pub fn operation(&self, operation: Operation, shape: &StepShape) -> u128 {
        let past_keys = |all: usize, read: usize| (self.layers - 1) * all as u128 + read as u128;
        match operation {
            Operation::KeyValue => self.key_value * self.layers * shape.rows as u128,
            Operation::Query | Operation::Output => self.query * past_keys(shape.rows, shape.read),
            Operation::Expand => self.expand * past_keys(shape.rows, shape.read),
            Operation::Contract => self.contract * past_keys(shape.rows, shape.read),
            Operation::Attention => self.key * past_keys(shape.pairs, shape.read_pairs),
            Operation::Head => self.head * shape.read as u128,
            Operation::Norm | Operation::Store | Operation::Activation => 0,
        }
    }

    pub fn step(&self, shape: &StepShape) -> Cost {
        let flops = Operation::ALL.iter().map(|&operation| self.operation(operation, shape)).sum();
        Cost { tokens: shape.rows as u64, flops }
    }

    /// The fraction of a plain row's work that reading it adds, for progress estimates.
    pub fn read_share(&self) -> f64 {
        self.head as f64 / self.row() as f64
    }
}
