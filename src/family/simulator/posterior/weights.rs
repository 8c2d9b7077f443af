//! The particles' weights.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;
use rand::RngExt;

use crate::error::Result;
use crate::math::elementary::exp;
use crate::math::random::{Generator, categorical};
use crate::math::simd::vectorised;
use crate::math::slices::{load_padded, max, store_partial};
use crate::memory::filled;

/// Weights below `e` to this power are 0 as values, which keeps subnormal numbers out of the loops.
const LEAST_LOG: f64 = -100.0;

/// Weights of which the largest is 1. All else follows from `logs`.
#[derive(GetSize)]
pub(in super::super) struct Weights {
    pub logs: Vec<f64>,
    pub values: Vec<f64>,
    total: f64,
    squares: f64,
}

impl Weights {
    pub fn new(count: usize) -> Result<Self> {
        Ok(Self { logs: filled(count, 0.0)?, values: filled(count, 1.0)?, total: count as f64, squares: count as f64 })
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.logs.copy_from_slice(&other.logs);
        self.values.copy_from_slice(&other.values);
        (self.total, self.squares) = (other.total, other.squares);
    }

    /// Brings the rest in line with `logs`, and returns what was subtracted from them. If that is −∞, all are 0.
    pub fn refresh(&mut self) -> f64 {
        let top = max(&self.logs);
        vectorised!(simd => exponentiate(simd, self, top.max(f64::MIN)));
        top
    }

    /// Becomes `weights · exp(power · scores)`, and returns the logarithm of that factor's mean under `weights`.
    pub fn tilt(&mut self, weights: &Self, power: f64, scores: &[f64]) -> f64 {
        #[simd]
        fn add<S: Simd>(_: S, sums: &mut [f64], logs: &[f64], power: f64, scores: &[f64]) {
            sums.iter_mut().zip(logs).zip(scores).for_each(|((sum, log), score)| *sum = log + power * score);
        }
        vectorised!(simd => add(simd, &mut self.logs, &weights.logs, power, scores));
        self.refresh() + (self.total / weights.total).ln()
    }

    pub fn effective_count(&self) -> f64 {
        self.total * self.total / self.squares.max(1.0)
    }

    /// The weights, scaled to sum to 1.
    pub fn shares(&self) -> impl Iterator<Item = f64> {
        let scale = 1.0 / self.total;
        self.values.iter().map(move |value| value * scale)
    }

    /// One index, drawn in proportion to its weight.
    pub fn draw(&self, generator: &mut Generator) -> usize {
        // Renewal keeps the weights even, so rejection needs a few tries where a scan needs thousands.
        for _ in 0..32 {
            let index = generator.random_range(0..self.values.len() as u32) as usize;
            if generator.random::<f64>() < self.values[index] {
                return index;
            }
        }
        categorical(generator, &self.values, self.total)
    }

    /// Systematic resampling: `count` indices in order, at evenly spaced quantiles. `offset` is from 0 to 1.
    pub fn spread(&self, count: usize, offset: f64) -> impl Iterator<Item = usize> {
        let last = self.values.iter().rposition(|&value| value > 0.0).unwrap_or(0);
        let (spacing, mut index, mut reached) = (self.total / count as f64, 0, self.values[0]);
        (0..count).map(move |draw| {
            while index < last && reached <= (draw as f64 + offset) * spacing {
                index += 1;
                reached += self.values[index];
            }
            index
        })
    }
}

#[simd]
fn exponentiate<S: Simd>(simd: S, weights: &mut Weights, top: f64) {
    let zero = S::f64s::splat(simd, 0.0);
    let (mut total, mut squares) = (zero, zero);
    for (logs, values) in weights.logs.chunks_mut(S::f64s::LEN).zip(weights.values.chunks_mut(S::f64s::LEN)) {
        let log = load_padded::<S, S::f64s>(simd, logs, f64::NEG_INFINITY) - top;
        let value = log.simd_lt(LEAST_LOG).select(zero, exp(log));
        store_partial(log, logs);
        store_partial(value, values);
        (total, squares) = (total + value, value.mul_add(value, squares));
    }
    (weights.total, weights.squares) = (total.reduce_sum(), squares.reduce_sum());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::simd::at_every_level;

    #[test]
    fn tilting_multiplies_the_weights_and_resampling_follows_them() {
        at_every_level(|| {
            let (even, mut tilted) = (Weights::new(11).unwrap(), Weights::new(11).unwrap());
            let scores: Vec<f64> = (0..11).map(|index| f64::from(index * index).ln()).collect();
            assert!((tilted.tilt(&even, 0.5, &scores) - 5.0_f64.ln()).abs() < 1e-12);
            assert!((tilted.effective_count() - 55.0 * 55.0 / 385.0).abs() < 1e-10);
            let expected = (0..11).flat_map(|index| std::iter::repeat_n(index, index));
            assert!(tilted.spread(55, 0.5).eq(expected));
        });
    }
}
