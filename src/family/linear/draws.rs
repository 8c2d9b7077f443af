//! Weighted points that stand for a standard normal, with exactly its mean and, if they are enough, covariance.
//!
//! They are scrambled Sobol points in opposite pairs. A quarter are spread wider, with weights to match,
//! because a person's posterior often has one tail longer than its curvature at the mode suggests.

use get_size2::GetSize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::lanes::{BATCH, Batch};
use crate::error::Result;
use crate::math::linalg::{add_outer, cholesky, inner, solve_lower};
use crate::math::slices::{log_add_exp, softmax};
use crate::memory::filled;

/// The draws for each dimension at which their covariance is made exact. With fewer, that would throw some of them far
/// out, and bias the integrals.
pub(super) const EXACT: usize = 16;
const WHITENINGS: usize = 12;

#[derive(GetSize)]
pub(super) struct Draws {
    /// For each batch of draws, each coordinate in turn.
    pub points: Vec<Batch>,
    /// For each draw, the logarithm of its weight over the normal's density there, without the `2π`.
    pub log_ratios: Vec<Batch>,
}

impl Draws {
    /// At least `wanted` draws: a power of two, with two or more for each dimension.
    pub fn new(dimension: usize, wanted: usize, seed: u32) -> Result<Self> {
        let count = wanted.max(2 * dimension).max(BATCH).next_power_of_two();
        let (halves, weights) = half_of_pairs(dimension, count / 2, seed)?;
        let mut points = filled(count / BATCH * dimension, Batch::ZERO)?;
        let mut log_ratios = filled(count / BATCH, Batch::ZERO)?;
        for (pair, (point, weight)) in halves.chunks_exact(dimension).zip(weights).enumerate() {
            let (batch, lane) = (2 * pair / BATCH, 2 * pair % BATCH);
            log_ratios[batch].0[lane..][..2].fill(((0.5 * weight).ln() + 0.5 * inner(point, point)) as f32);
            for (coordinate, &value) in points[batch * dimension..].iter_mut().zip(point) {
                coordinate.0[lane..][..2].copy_from_slice(&[value as f32, -value as f32]);
            }
        }
        Ok(Self { points, log_ratios })
    }
}

/// One point of each opposite pair, one after another, and the pairs' weights.
pub(super) fn half_of_pairs(dimension: usize, pairs: usize, seed: u32) -> Result<(Vec<f64>, Vec<f64>)> {
    let widening = 1.0 + 2.0 / (dimension as f64).sqrt();
    let (mut points, mut weights) = (filled(pairs * dimension, 0.0)?, filled(pairs, 0.0)?);
    for (index, point) in points.chunks_exact_mut(dimension).enumerate() {
        let width = if index < pairs / 4 { widening } else { 1.0 };
        for (group, values) in point.chunks_mut(4).enumerate() {
            for (value, share) in values.iter_mut().zip(sobol_burley::sample_4d(index as u32, group as u32, seed)) {
                *value = width * Normal::standard().inverse_cdf(f64::from(share).clamp(1e-7, 1.0 - 1e-7));
            }
        }
    }
    // Whitening moves the points, and a far point's weight must follow it closely, so the two take turns.
    let mut factor = filled(dimension * dimension, 0.0)?;
    for _ in 0..WHITENINGS {
        for (point, weight) in points.chunks_exact(dimension).zip(&mut weights) {
            let log_wide_over_narrow =
                0.5 * inner(point, point) * (1.0 - widening.powi(-2)) - dimension as f64 * widening.ln();
            *weight = -log_add_exp(3.0_f64.ln(), log_wide_over_narrow);
        }
        softmax(&mut weights);
        if 2 * pairs < EXACT * dimension {
            break;
        }
        factor.fill(0.0);
        points.chunks_exact(dimension).zip(&weights).for_each(|(point, &weight)| add_outer(&mut factor, weight, point));
        cholesky(&mut factor, dimension);
        points.chunks_exact_mut(dimension).for_each(|point| solve_lower(&factor, point));
        if factor.iter().step_by(dimension + 1).all(|diagonal| (diagonal - 1.0).abs() < 2e-3) {
            break;
        }
    }
    Ok((points, weights))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_draws_in_many_dimensions_integrate_a_wider_normal() {
        for (dimension, count) in [(2, 64), (8, 64), (8, 128), (64, 128), (64, 256), (64, 1024), (128, 512)] {
            let variance = 1.0 + 0.5 / (dimension as f64).sqrt();
            let (points, weights) = half_of_pairs(dimension, count / 2, 1).unwrap();
            let log_ratio =
                |point| 0.5 * (inner(point, point) * (1.0 - 1.0 / variance) - dimension as f64 * variance.ln());
            let terms = points.chunks(dimension).zip(weights).map(|(point, weight)| weight * log_ratio(point).exp());
            let mass: f64 = terms.sum();
            assert!((mass - 1.0).abs() < 0.15, "{mass} with {count} draws in {dimension} dimensions");
        }
    }
}
