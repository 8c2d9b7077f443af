//! Compresses weighted atoms into a mixture of independent arms, whose posterior is conjugate.

use super::atoms::{Atoms, Columns, log_densities};
use crate::error::Result;
use crate::family::bandit::belief::Belief;
use crate::family::bandit::prior::{Component, MAX_COMPONENTS};
use crate::fit::FitRun;
use crate::math::random::categorical;
use crate::math::slices::{dot, softmax};
use crate::memory;

const ROUNDS: usize = 15;
/// Each component is smoothed with the reference, as if by this many of the effective atoms.
const SMOOTHING: f64 = 2.0;

/// Fits the mixture by EM with moment matching. `support` is how many equal atoms the weights can be trusted as.
pub(super) fn compress(
    run: &FitRun,
    atoms: &Atoms,
    statistics: &Columns,
    weights: &[f64],
    reference: &[Belief],
    support: f64,
) -> Result<Vec<Component>> {
    let powers = atoms.columns(|kind, position| [kind.value_at(position), kind.value_at(position).powi(2)])?;
    let matched = |shares: &[f64], smoothing: f64| -> Result<Component> {
        let total: f64 = shares.iter().sum();
        let beliefs = reference.iter().zip(&powers).map(|(belief, [values, squares])| {
            let mean = (dot(shares, values) + smoothing * belief.mean()) / (total + smoothing);
            let square =
                (dot(shares, squares) + smoothing * (belief.variance() + belief.mean().powi(2))) / (total + smoothing);
            belief.with_moments(mean, (square - mean * mean).max(1e-6 * belief.variance()))
        });
        Ok(Component { log_weight: total.max(1e-300).ln(), beliefs: memory::collect(beliefs)? })
    };

    // Each component starts between the reference and one atom, drawn by weight.
    let count = ((support / 8.0) as usize).clamp(1, MAX_COMPONENTS - 1);
    let (mut generator, mut components) = (run.generator(1), Vec::new());
    for _ in 0..count {
        let mut shares = memory::filled(atoms.len(), 0.0)?;
        shares[categorical(&mut generator, weights, 1.0)] = 1.0;
        components.push(matched(&shares, 2.0)?);
    }
    for round in 0..ROUNDS {
        run.progress(round as f64 / ROUNDS as f64)?;
        let mut shares = components
            .iter()
            .map(|component| log_densities(statistics, &component.beliefs))
            .collect::<Result<Vec<_>>>()?;
        let mut split = [0.0; MAX_COMPONENTS];
        for (atom, weight) in weights.iter().enumerate() {
            (0..count).for_each(|index| split[index] = components[index].log_weight + shares[index][atom]);
            softmax(&mut split[..count]);
            (0..count).for_each(|index| shares[index][atom] = weight * split[index]);
        }
        components = shares.iter().map(|shares| matched(shares, SMOOTHING / support)).collect::<Result<_>>()?;
    }
    components.retain(|component| component.log_weight > -14.0);
    Ok(components)
}
