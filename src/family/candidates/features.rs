//! The parametric form `μ(c) ∝ μ0(c) · exp(θ · features(c))`.

use crate::error::Result;
use crate::fit::{FitRun, Likelihoods, check_converged, optimise};
use crate::math::slices::{add_scaled, dot, softmax};
use crate::memory::{collect, copied, filled, push};

/// The weight of `KL(μ ‖ μ0)` against the mean log-likelihood: it decides only what the data leave open.
const PULL_TO_REFERENCE: f64 = 1e-6;
/// The largest gradient accepted.
const TOLERANCE: f64 = 1e-5;
const MAX_ITERATIONS: u64 = 500;
/// A feature is redundant if the others leave less than this share of its spread.
const REDUNDANT: f64 = 1e-9;

/// Directions that span the features, uncorrelated and of unit variance over the candidates.
///
/// They give the same priors as the features, and a fit that does not depend on the features' scales.
pub(super) struct Features {
    directions: Vec<Vec<f64>>,
}

/// Where the search for `θ` stopped.
pub(super) struct Softmax {
    pub weights: Vec<f64>,
    pub mean_log_likelihood: f64,
    pub iterations: u64,
    pub residual: f64,
}

impl Softmax {
    pub fn check_converged(&self) -> Result<()> {
        check_converged("the softmax over features", self.residual, TOLERANCE, self.iterations)
    }
}

impl Features {
    /// `table` has a row for each of the `candidates`.
    pub fn new(table: &[f64], candidates: usize) -> Result<Self> {
        let (count, width) = (candidates as f64, table.len() / candidates);
        let spread = |values: &[f64]| (dot(values, values) / count).sqrt();
        let mut directions: Vec<Vec<f64>> = Vec::new();
        for feature in 0..width {
            // Measuring from the first candidate makes a constant feature exactly 0.
            let mut direction = collect(table.chunks_exact(width).map(|row| row[feature] - table[feature]))?;
            let largest = direction.iter().fold(f64::MIN_POSITIVE, |largest, value| value.abs().max(largest));
            let mean = direction.iter().sum::<f64>() / count;
            direction.iter_mut().for_each(|value| *value = (*value - mean) / largest);
            let whole = spread(&direction);
            for earlier in &directions {
                let overlap = dot(&direction, earlier) / count;
                add_scaled(&mut direction, -overlap, earlier);
            }
            let left = spread(&direction);
            if left > REDUNDANT * whole {
                direction.iter_mut().for_each(|value| *value /= left);
                push(&mut directions, direction)?;
            }
        }
        Ok(Self { directions })
    }

    /// Climbs the marginal likelihood from the reference prior, aiming for a gradient of `goal`.
    pub fn maximise(&self, run: &FitRun, likelihoods: &Likelihoods, goal: f64) -> Result<Softmax> {
        let start = filled(self.directions.len(), 0.0)?;
        let found = optimise::maximise(run, start, goal, MAX_ITERATIONS, |theta, gradient| {
            let (weights, log_ratios) = self.weights(likelihoods, theta)?;
            let (mean_log_likelihood, mut slopes) = likelihoods.gradient(run, &weights)?;
            add_scaled(&mut slopes, -PULL_TO_REFERENCE, &log_ratios);
            let mean_slope = dot(&slopes, &weights);
            slopes.iter_mut().zip(&weights).for_each(|(slope, weight)| *slope = (*slope - mean_slope) * weight);
            gradient.iter_mut().zip(&self.directions).for_each(|(slope, direction)| *slope = dot(&slopes, direction));
            Ok(mean_log_likelihood - PULL_TO_REFERENCE * dot(&weights, &log_ratios))
        })?;
        Ok(Softmax {
            weights: self.weights(likelihoods, &found.point)?.0,
            mean_log_likelihood: found.value,
            iterations: found.iterations,
            residual: found.residual(),
        })
    }

    /// `μ` and `ln(μ / μ0)`.
    fn weights(&self, likelihoods: &Likelihoods, theta: &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
        let mut log_ratios = filled(likelihoods.atoms(), 0.0)?;
        for (direction, &coefficient) in self.directions.iter().zip(theta) {
            add_scaled(&mut log_ratios, coefficient, direction);
        }
        let mut weights = copied(likelihoods.log_reference())?;
        add_scaled(&mut weights, 1.0, &log_ratios);
        let log_total = softmax(&mut weights);
        log_ratios.iter_mut().for_each(|log_ratio| *log_ratio -= log_total);
        Ok((weights, log_ratios))
    }
}
