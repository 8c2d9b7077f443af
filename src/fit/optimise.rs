//! Limited-memory BFGS, for the parametric forms.
//!
//! It is written here so that a fit can be cancelled, and can fail, without the backtraces that
//! general solvers capture, which read the environment.

use std::collections::VecDeque;

use super::FitRun;
use crate::error::Result;
use crate::math::slices::{add_scaled, dot};
use crate::memory::{collect, copied, filled};

const MEMORY: usize = 16;

/// Where a search stopped. Pass its residual to [`super::check_converged`].
pub(crate) struct Maximum {
    pub point: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    pub iterations: u64,
}

impl Maximum {
    /// The gradient's largest magnitude.
    pub fn residual(&self) -> f64 {
        let magnitudes = self.gradient.iter().map(|slope| if slope.is_nan() { f64::INFINITY } else { slope.abs() });
        magnitudes.fold(0.0, f64::max)
    }
}

/// A past step, the fall in the gradient over it, and their product.
struct Curvature {
    step: Vec<f64>,
    fall: Vec<f64>,
    product: f64,
}

/// Climbs from `start` until the residual is within `tolerance`, no step helps, or `max_iterations` pass.
///
/// `objective` returns the value at a point and fills in the gradient; NaN or −∞ means "too far".
/// Scale the coordinates so that a step of 1 is sensible.
pub(crate) fn maximise(
    run: &FitRun,
    start: Vec<f64>,
    tolerance: f64,
    max_iterations: u64,
    objective: impl FnMut(&[f64], &mut [f64]) -> Result<f64>,
) -> Result<Maximum> {
    maximise_noisy(run, start, tolerance, max_iterations, 0.0, objective)
}

/// [`maximise`] where values may be off by `noise`, so that smaller changes are judged by the gradient alone.
pub(crate) fn maximise_noisy(
    run: &FitRun,
    start: Vec<f64>,
    tolerance: f64,
    max_iterations: u64,
    noise: f64,
    mut objective: impl FnMut(&[f64], &mut [f64]) -> Result<f64>,
) -> Result<Maximum> {
    let mut evaluate = |point: Vec<f64>, iterations| -> Result<Maximum> {
        run.iteration(iterations, 30)?;
        let mut gradient = filled(point.len(), 0.0)?;
        Ok(Maximum { value: objective(&point, &mut gradient)?, point, gradient, iterations })
    };
    let mut best = evaluate(start, 0)?;
    let mut history = VecDeque::new();
    while best.residual() > tolerance && best.iterations < max_iterations {
        let direction = direction(&best, &history)?;
        let Some(next) = search_line(&best, &direction, noise, &mut evaluate)? else {
            if history.is_empty() {
                break;
            }
            history.clear();
            continue;
        };
        let difference =
            |left: &[f64], right: &[f64]| collect(left.iter().zip(right).map(|(left, right)| left - right));
        let (step, fall) = (difference(&next.point, &best.point)?, difference(&best.gradient, &next.gradient)?);
        let product = dot(&step, &fall);
        if product > 0.0 {
            history.truncate(MEMORY - 1);
            history.push_front(Curvature { step, fall, product });
        }
        best = next;
    }
    Ok(best)
}

/// The two-loop recursion; `history` starts with the newest.
fn direction(at: &Maximum, history: &VecDeque<Curvature>) -> Result<Vec<f64>> {
    let mut direction = copied(&at.gradient)?;
    let mut shares = [0.0; MEMORY];
    for (past, share) in history.iter().zip(&mut shares) {
        *share = dot(&past.step, &direction) / past.product;
        add_scaled(&mut direction, -*share, &past.fall);
    }
    let scale = history.front().map_or(1.0 / at.residual().max(1.0), |past| past.product / dot(&past.fall, &past.fall));
    direction.iter_mut().for_each(|change| *change *= scale);
    for (past, share) in history.iter().zip(shares).rev() {
        let correction = share - dot(&past.fall, &direction) / past.product;
        add_scaled(&mut direction, correction, &past.step);
    }
    Ok(direction)
}

/// Brackets a step that meets the weak Wolfe conditions.
fn search_line(
    from: &Maximum,
    direction: &[f64],
    noise: f64,
    evaluate: &mut impl FnMut(Vec<f64>, u64) -> Result<Maximum>,
) -> Result<Option<Maximum>> {
    let slope = dot(&from.gradient, direction);
    let (mut short, mut long, mut step) = (0.0, f64::INFINITY, 1.0);
    let mut found = None;
    for _ in 0..30 {
        let mut point = copied(&from.point)?;
        add_scaled(&mut point, step, direction);
        let trial = evaluate(point, from.iterations + 1)?;
        let trial_slope = dot(&trial.gradient, direction);
        let rise = trial.value - from.value;
        // Near the top, rounding or noise hides the rise, but the slopes still show it.
        let level = rise.abs() <= 1e-12 * from.value.abs() && trial_slope.abs() <= 0.9 * slope
            || rise > -noise && noise > 0.0 && trial_slope >= -0.9 * slope;
        if trial_slope.is_finite() && (rise >= 1e-4 * step * slope && rise > 0.0 || level) {
            found = Some(trial);
            if trial_slope <= 0.9 * slope {
                break;
            }
            short = step;
        } else {
            long = step;
        }
        // Where noise sets the value against the slope, no step meets both conditions.
        if noise > 0.0 && (found.is_some() && long.is_finite() || step < 1e-4) {
            break;
        }
        step = (0.5 * (short + long)).min(3.0 * step);
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fit::{FitOptions, Monitor};

    #[test]
    fn it_follows_rosenbrocks_valley_to_its_end() {
        let found =
            maximise(&Monitor::silent().run(FitOptions::default()), vec![-1.2, 1.0], 1e-8, 200, |point, gradient| {
                let (x, y) = (point[0], point[1]);
                gradient.copy_from_slice(&[2.0 * (1.0 - x) + 400.0 * x * (y - x * x), -200.0 * (y - x * x)]);
                Ok(-(1.0 - x).powi(2) - 100.0 * (y - x * x).powi(2))
            })
            .unwrap();
        assert!(found.point.iter().all(|coordinate| (coordinate - 1.0).abs() < 1e-6), "{:?}", found.point);
    }
}
