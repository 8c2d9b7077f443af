//! Maximum marginal likelihood over free weights of the atoms, by accelerated EM (SQUAREM).

use super::{FitRun, Likelihoods, check_converged};
use crate::error::Result;
use crate::math::slices::{dot, max};
use crate::memory::collect;

/// Weights of the atoms, and how good they are.
pub(crate) struct Mixture {
    pub weights: Vec<f64>,
    pub mean_log_likelihood: f64,
    /// No weights have a mean log-likelihood higher by more than this.
    pub gap: f64,
    pub iterations: u64,
    /// The weights after one more EM step.
    next: Vec<f64>,
}

impl Mixture {
    fn new(run: &FitRun, likelihoods: &Likelihoods, weights: Vec<f64>) -> Result<Self> {
        let (mean_log_likelihood, gradient) = likelihoods.gradient(run, &weights)?;
        let next = collect(weights.iter().zip(&gradient).map(|(weight, slope)| (weight * slope).max(1e-100)))?;
        Ok(Self { weights, mean_log_likelihood, gap: max(&gradient).ln().max(0.0), iterations: 0, next })
    }

    /// Takes two EM steps, and extrapolates along them if that is better still.
    fn improve(self, run: &FitRun, likelihoods: &Likelihoods) -> Result<Self> {
        let middle = Self::new(run, likelihoods, self.next)?;
        let first = collect(middle.weights.iter().zip(&self.weights).map(|(after, before)| after - before))?;
        let bend = collect(
            (middle.next.iter().zip(&middle.weights).zip(&first))
                .map(|((after, before), first)| after - before - first),
        )?;
        let reach = (dot(&first, &first) / dot(&bend, &bend).max(1e-300)).sqrt().clamp(1.0, 1e3);
        let mut leap = collect((0..first.len()).map(|atom| {
            (self.weights[atom] + reach * (2.0 * first[atom] + reach * bend[atom])).max(0.1 * middle.next[atom])
        }))?;
        let total: f64 = leap.iter().sum();
        leap.iter_mut().for_each(|weight| *weight /= total);
        let landed = Self::new(run, likelihoods, Self::new(run, likelihoods, leap)?.next)?;
        let better = if landed.mean_log_likelihood >= middle.mean_log_likelihood {
            landed
        } else {
            Self::new(run, likelihoods, middle.next)?
        };
        Ok(Self { iterations: self.iterations + 1, ..better })
    }
}

/// The most likely weights, certified to within `tolerance` in mean log-likelihood.
///
/// Atoms that the data cannot tell apart keep the proportions that they have in `start`.
pub(crate) fn maximise(run: &FitRun, likelihoods: &Likelihoods, start: &[f64], tolerance: f64) -> Result<Mixture> {
    let mixture =
        climb(run, likelihoods, start, |mixture, _| mixture.gap <= tolerance || mixture.iterations >= 10_000)?;
    check_converged("maximum marginal likelihood", mixture.gap, tolerance, mixture.iterations)?;
    Ok(mixture)
}

/// Weights whose likelihood has all but stopped rising: cheaper than [`maximise`], without its certificate.
pub(crate) fn approach(run: &FitRun, likelihoods: &Likelihoods, start: &[f64]) -> Result<Mixture> {
    climb(run, likelihoods, start, |mixture, gain| mixture.gap.min(gain) <= 3e-5 || mixture.iterations >= 100)
}

fn climb(
    run: &FitRun,
    likelihoods: &Likelihoods,
    start: &[f64],
    done: impl Fn(&Mixture, f64) -> bool,
) -> Result<Mixture> {
    let mut mixture =
        Mixture::new(run, likelihoods, collect(start.iter().map(|weight| weight.max(1e-12 / start.len() as f64)))?)?;
    let mut gain = f64::INFINITY;
    while !done(&mixture, gain) {
        run.iteration(mixture.iterations, 20)?;
        let before = mixture.mean_log_likelihood;
        mixture = mixture.improve(run, likelihoods)?;
        gain = mixture.mean_log_likelihood - before;
    }
    Ok(mixture)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fit::{FitOptions, Monitor, Row};

    #[test]
    fn two_coins_are_mixed_to_match_the_frequency_of_heads() {
        let row = |count, chances: [f64; 2]| Row::new(count, &mut chances.map(f64::ln)).unwrap();
        let likelihoods = Likelihoods::new(vec![0.0; 2], vec![row(7.0, [0.8, 0.4]), row(3.0, [0.2, 0.6])]);
        let mixture = maximise(&Monitor::silent().run(FitOptions::default()), &likelihoods, &[0.5, 0.5], 1e-9).unwrap();
        // 0.8 w + 0.4 (1 − w) = 0.7
        assert!((mixture.weights[0] - 0.75).abs() < 1e-6);
    }
}
