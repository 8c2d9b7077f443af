//! What a fit says about itself.

use serde::{Deserialize, Serialize};

use super::Method;
use crate::error::{Result, ensure};

/// Describes a fit. Only a fit that converged gives a prior. Fields that do not apply are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FitReport {
    /// The kind of prior.
    pub method: Method,
    /// The number of experts; 0 for the reference prior.
    pub demonstrations: u64,
    /// The number of them that differ.
    pub distinct_demonstrations: u64,
    /// The solver's iterations.
    pub iterations: u64,
    /// How far the solution is from its optimality condition.
    pub residual: f64,
    /// `Σ ln P(τ; μ)` over the demonstrations, with the reference mixed in.
    pub log_likelihood: f64,
    /// The experts' rationality, given or estimated.
    pub beta: f64,
    /// The mean log-likelihood given up against the best prior.
    pub epsilon: f64,
    /// The multiplier of the `ε` constraint.
    pub lambda: f64,
    /// The weight of the fitted prior in its mixture with the reference.
    pub trust: f64,
    /// The number of equally weighted contexts that the fitted weights are worth.
    pub effective_sample_size: f64,
}

/// Fails with `NotConverged` unless `residual ≤ tolerance`.
pub(crate) fn check_converged(solver: &str, residual: f64, tolerance: f64, iterations: u64) -> Result<()> {
    ensure!(
        residual <= tolerance,
        NotConverged,
        "{solver} did not converge: the residual is {residual:.2e} after {iterations} iterations, \
         against a tolerance of {tolerance:.0e}"
    );
    Ok(())
}
