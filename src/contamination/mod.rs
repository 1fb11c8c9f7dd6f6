//! Evidence that a model has seen a scenario's items: in a corpus, or in the model's own probabilities.

mod corpus;
mod overlap;
mod probes;

pub use self::corpus::{Corpus, Scanned};
pub use self::overlap::{Index, LONGEST_NGRAM, Overlap};
pub use self::probes::{Exchangeability, MinK, exchangeability, min_k};
