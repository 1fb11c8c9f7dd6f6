//! Python's and legacy NumPy's generators, draw for draw, so that samples and shots are the ones HELM picks.

use rand_mt::Mt;
use sha2::{Digest, Sha512};

pub trait Random {
    /// Uniform in `0..n`, where `n` is at least 1 and below 2³².
    fn below(&mut self, n: usize) -> usize;

    fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

fn bit_length(value: usize) -> u32 {
    usize::BITS - value.leading_zeros()
}

pub struct NumPy(Mt);

impl NumPy {
    pub fn new(seed: u32) -> Self {
        Self(Mt::new(seed))
    }
}

impl Random for NumPy {
    fn below(&mut self, n: usize) -> usize {
        if n == 1 {
            return 0;
        }
        let mask = u32::MAX >> (32 - bit_length(n - 1));
        loop {
            let value = (self.0.next_u32() & mask) as usize;
            if value < n {
                return value;
            }
        }
    }
}

pub struct Python(Mt);

impl Python {
    pub fn new(seed: u64) -> Self {
        Self::from_big_endian(&seed.to_be_bytes())
    }

    pub fn from_text(seed: &str) -> Self {
        Self::from_big_endian(&[seed.as_bytes(), &Sha512::digest(seed)].concat())
    }

    fn from_big_endian(bytes: &[u8]) -> Self {
        let first = bytes.iter().position(|&byte| byte != 0).unwrap_or(bytes.len() - 1);
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u32::from(byte));
        Self(Mt::new_with_key(bytes[first..].rchunks(4).map(word).collect::<Vec<_>>()))
    }

    /// Uniform in [0, 1).
    pub fn random(&mut self) -> f64 {
        let (high, low) = (self.0.next_u32() >> 5, self.0.next_u32() >> 6);
        (f64::from(high) * 67_108_864.0 + f64::from(low)) / 9_007_199_254_740_992.0
    }

    pub fn choice<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// `k` distinct indices below `n`.
    pub fn sample(&mut self, n: usize, k: usize) -> Vec<usize> {
        let table = if k > 5 { 4usize.pow((3 * k - 1).ilog(4) + 1) } else { 0 };
        let mut chosen = Vec::with_capacity(k);
        if n <= 21 + table {
            let mut pool: Vec<usize> = (0..n).collect();
            chosen.extend((0..k).map(|_| pool.swap_remove(self.below(pool.len()))));
        }
        while chosen.len() < k {
            let index = self.below(n);
            if !chosen.contains(&index) {
                chosen.push(index);
            }
        }
        chosen
    }
}

impl Random for Python {
    fn below(&mut self, n: usize) -> usize {
        loop {
            let value = (self.0.next_u32() >> (32 - bit_length(n))) as usize;
            if value < n {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{golden, list, size};

    #[test]
    fn python_matches_its_golden_draws() {
        for case in list(&golden("sampling")["python_random"]) {
            let fresh =
                || case["seed"].as_str().map_or_else(|| Python::new(size(&case["seed"]) as u64), Python::from_text);
            let (mut floats, mut ranges, mut order) = (fresh(), fresh(), Vec::from_iter(0..12));
            assert_eq!(json!([(); 3].map(|()| floats.random())), case["random"]);
            assert_eq!(
                json!([1, 2, 3, 8, 100, 100_000].map(|n| ranges.below(n))),
                case["randrange_1_2_3_8_100_100000"]
            );
            fresh().shuffle(&mut order);
            assert_eq!(json!(order), case["shuffle_12"]);
            for row in list(&case["sample"]) {
                assert_eq!(json!(fresh().sample(size(&row[0]), size(&row[1]))), row[2]);
            }
        }
    }

    #[test]
    fn numpy_matches_its_golden_draws() {
        for case in list(&golden("sampling")["numpy_choice"]) {
            let mut order = Vec::from_iter(0..size(&case["n"]));
            NumPy::new(size(&case["seed"]) as u32).shuffle(&mut order);
            assert_eq!(json!(order[..size(&case["k"])]), case["indices"]);
        }
    }
}
