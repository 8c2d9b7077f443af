//! Newton's method on the max-entropy dual.
//!
//! With `p_i` the share of experts who gave demonstration `i`, it maximises the concave
//! `φ(α) = −ln E_μ0[exp(αᵀm)] + λ Σ p_i ln α_i`. The prior is `μ ∝ μ0 · exp(αᵀm)`, and it is
//! optimal exactly when `α_i · E_μ[m_i] = λ p_i`. The residual is the largest relative error in that.

use super::{FitRun, Likelihoods};
use crate::error::Result;
use crate::math::slices::{add_scaled, dot, softmax};
use crate::memory::{collect, copied, filled};

const MAX_NEWTON_STEPS: u64 = 200;
const MAX_CONJUGATE_STEPS: usize = 250;
/// The largest ratio between successive values of `λ`; each solution starts the next.
pub(super) const PATH_RATIO: f64 = 3.0;
/// Enough for a solution that only starts another, or is only scored.
pub(super) const LOOSE_TOLERANCE: f64 = 1e-2;

/// The dual for one set of counts, followed along changing `λ`.
pub(super) struct Dual<'a> {
    likelihoods: &'a Likelihoods,
    /// `p_i`; demonstrations with a share of 0 are held out and keep `α_i = 0`.
    shares: Vec<f64>,
    /// The solution before this one, as `λ` and `α`, for extrapolation.
    previous: (f64, Vec<f64>),
    pub lambda: f64,
    pub multipliers: Vec<f64>,
    /// `ln μ` and `μ`.
    pub log_weights: Vec<f64>,
    pub weights: Vec<f64>,
    /// `E_μ[m_i]`, for held-out demonstrations too.
    pub marginals: Vec<f64>,
    pub residual: f64,
    pub iterations: u64,
}

impl<'a> Dual<'a> {
    /// Starts at `λ = 0`, where the prior is the reference.
    pub fn new(run: &FitRun, likelihoods: &'a Likelihoods, mut counts: Vec<f64>) -> Result<Self> {
        let experts: f64 = counts.iter().sum();
        counts.iter_mut().for_each(|count| *count /= experts);
        let weights = likelihoods.reference()?;
        Ok(Self {
            likelihoods,
            previous: (0.0, Vec::new()),
            lambda: 0.0,
            multipliers: filled(counts.len(), 0.0)?,
            shares: counts,
            log_weights: copied(likelihoods.log_reference())?,
            marginals: likelihoods.marginals(run, &weights)?,
            weights,
            residual: 0.0,
            iterations: 0,
        })
    }

    /// The mean log-likelihood of the demonstrations that are not held out.
    pub fn mean_log_likelihood(&self) -> f64 {
        (self.shares.iter().zip(&self.marginals).zip(self.likelihoods.log_scales()))
            .filter(|((share, _), _)| **share > 0.0)
            .map(|((share, marginal), log_scale)| share * (marginal.ln() + log_scale))
            .sum()
    }

    /// Solves for `lambda`, through values on the way where it is far. The caller checks the residual.
    pub fn solve(&mut self, run: &FitRun, lambda: f64, tolerance: f64) -> Result<()> {
        loop {
            let next = lambda.min(1.0_f64.max(self.lambda * PATH_RATIO * 1.001));
            self.predict(run, next)?;
            self.correct(run, if next == lambda { tolerance } else { LOOSE_TOLERANCE })?;
            if next == lambda || self.residual > LOOSE_TOLERANCE {
                return Ok(());
            }
        }
    }

    /// Guesses the multipliers at a new `λ`.
    fn predict(&mut self, run: &FitRun, lambda: f64) -> Result<()> {
        if lambda == self.lambda {
            return Ok(());
        }
        let guess = if self.lambda == 0.0 {
            // One EM step gives marginals of the right size even where the reference is far off.
            let mut weights = self.likelihoods.combine(run, &self.over_marginals(1.0, &self.marginals)?)?;
            weights.iter_mut().zip(&self.weights).for_each(|(weight, reference)| *weight *= reference);
            self.over_marginals(lambda, &self.likelihoods.marginals(run, &weights)?)?
        } else {
            // For large λ the multipliers grow along a line.
            let (earlier_lambda, earlier) = &self.previous;
            let reach = (lambda - self.lambda) / (self.lambda - earlier_lambda);
            let floor = 0.25 * (lambda / self.lambda).min(1.0);
            collect(
                self.multipliers.iter().zip(earlier).map(|(now, then)| (now + reach * (now - then)).max(floor * now)),
            )?
        };
        self.previous = (self.lambda, std::mem::replace(&mut self.multipliers, guess));
        self.lambda = lambda;
        Ok(())
    }

    fn over_marginals(&self, factor: f64, marginals: &[f64]) -> Result<Vec<f64>> {
        collect(self.shares.iter().zip(marginals).map(|(share, marginal)| factor * share / marginal.max(1e-200)))
    }

    /// Takes Newton steps until the residual is within `tolerance` or stops improving.
    fn correct(&mut self, run: &FitRun, tolerance: f64) -> Result<()> {
        self.evaluate(run)?;
        for _ in 0..MAX_NEWTON_STEPS {
            run.progress(0.0)?;
            if self.residual <= tolerance {
                break;
            }
            let gradient = self.per_demonstration(|target, multiplier, marginal| target / multiplier - marginal)?;
            let direction = self.newton_direction(run, &gradient)?;
            let Some(step) = self.step_length(run, &direction, dot(&gradient, &direction))? else { break };
            add_scaled(&mut self.multipliers, step, &direction);
            self.evaluate(run)?;
            self.iterations += 1;
        }
        Ok(())
    }

    /// Computes the prior, the marginals and the residual from the multipliers alone.
    fn evaluate(&mut self, run: &FitRun) -> Result<()> {
        self.log_weights = self.likelihoods.combine(run, &self.multipliers)?;
        add_scaled(&mut self.log_weights, 1.0, self.likelihoods.log_reference());
        self.weights.copy_from_slice(&self.log_weights);
        let log_partition = softmax(&mut self.weights);
        self.log_weights.iter_mut().for_each(|log_weight| *log_weight -= log_partition);
        self.marginals = self.likelihoods.marginals(run, &self.weights)?;
        let errors =
            self.per_demonstration(|target, multiplier, marginal| (multiplier * marginal / target - 1.0).abs())?;
        self.residual =
            errors.into_iter().map(|error| if error.is_nan() { f64::INFINITY } else { error }).fold(0.0, f64::max);
        Ok(())
    }

    /// Maps `λ p_i`, `α_i` and `E_μ[m_i]` to a value, which is 0 for held-out demonstrations.
    fn per_demonstration(&self, value: impl Fn(f64, f64, f64) -> f64) -> Result<Vec<f64>> {
        collect((self.shares.iter().zip(&self.multipliers).zip(&self.marginals)).map(
            |((&share, &multiplier), &marginal)| {
                if share > 0.0 { value(self.lambda * share, multiplier, marginal) } else { 0.0 }
            },
        ))
    }

    /// Solves `(diag + Cov_μ[m]) · direction = gradient` by preconditioned conjugate gradients.
    fn newton_direction(&self, run: &FitRun, gradient: &[f64]) -> Result<Vec<f64>> {
        // The larger of the barrier's curvature and its primal-dual form keeps `α` positive.
        let diagonal =
            self.per_demonstration(|target, multiplier, marginal| marginal.max(target / multiplier) / multiplier)?;
        let precondition = |values: &[f64]| {
            collect(values.iter().zip(&diagonal).map(|(value, &scale)| if scale > 0.0 { value / scale } else { 0.0 }))
        };
        let mut direction = filled(gradient.len(), 0.0)?;
        let mut remainder = copied(gradient)?;
        let mut search = precondition(&remainder)?;
        let mut size = dot(&remainder, &search);
        let goal = size * self.residual.clamp(1e-6, 1e-2);
        for _ in 0..MAX_CONJUGATE_STEPS {
            let mut shifts = self.likelihoods.combine(run, &search)?;
            let mean = dot(&shifts, &self.weights);
            shifts.iter_mut().zip(&self.weights).for_each(|(shift, weight)| *shift = (*shift - mean) * weight);
            let mut product = self.likelihoods.marginals(run, &shifts)?;
            for ((product, scale), search) in product.iter_mut().zip(&diagonal).zip(&search) {
                *product += scale * search;
            }
            let step = size / dot(&search, &product);
            if !step.is_finite() {
                break;
            }
            add_scaled(&mut direction, step, &search);
            add_scaled(&mut remainder, -step, &product);
            let mut next_search = precondition(&remainder)?;
            let next_size = dot(&remainder, &next_search);
            if next_size <= goal {
                break;
            }
            add_scaled(&mut next_search, next_size / size, &search);
            (search, size) = (next_search, next_size);
        }
        Ok(direction)
    }

    /// Backtracks until `φ` rises by a share of what its `slope` promises.
    fn step_length(&self, run: &FitRun, direction: &[f64], slope: f64) -> Result<Option<f64>> {
        let relative = collect(
            direction
                .iter()
                .zip(&self.multipliers)
                .map(|(change, &multiplier)| if multiplier > 0.0 { change / multiplier } else { 0.0 }),
        )?;
        let mut step =
            relative.iter().fold(1.0_f64, |step, &change| if change < 0.0 { step.min(-0.9 / change) } else { step });
        // This close to the optimum, the rise is lost in rounding and the full step is safe.
        if slope.abs() < 1e-12 * (1.0 + self.lambda) {
            return Ok(Some(step));
        }
        let shifts = self.likelihoods.combine(run, direction)?;
        let mut trial = filled(shifts.len(), 0.0)?;
        for _ in 0..60 {
            trial.copy_from_slice(&self.log_weights);
            add_scaled(&mut trial, step, &shifts);
            let barrier: f64 =
                self.shares.iter().zip(&relative).map(|(share, change)| share * (step * change).ln_1p()).sum();
            if self.lambda * barrier - softmax(&mut trial) >= 0.1 * step * slope {
                return Ok(Some(step));
            }
            step *= 0.5;
        }
        Ok(None)
    }
}
