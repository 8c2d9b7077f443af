//! Standard units, which make the family indifferent to those of the features.
//!
//! A feature times its *unit*, `z = x · unit`, varies by about 1 among a step's options, and its weight is
//! `w = β·θ / unit`. A unit of 0 stands for a feature that has not yet been seen to vary.

use super::LinearSpec;
use crate::data::{Demonstrations, Observation};
use crate::error::{MAX_MAGNITUDE, Result};
use crate::fit::normals::Normals;
use crate::fit::{FitRun, parallel};
use crate::math::slices::add_scaled;
use crate::memory::{collect, filled};

/// Standardised features are held within this, so that products of them stay finite in single precision.
pub(super) const LARGEST: f64 = 1e9;
/// Under the default reference, the utilities of a step's options have about this standard deviation.
const REFERENCE_UTILITY: f64 = 6.0;

/// A difference in a feature, in standard units.
#[inline(always)]
pub(super) fn standardised(difference: f64, unit: f64) -> f64 {
    (difference * unit).clamp(-LARGEST, LARGEST)
}

/// The allowed options, with their features.
#[inline(always)]
fn options<'a>(observation: &Observation<'a>, features: usize) -> impl Iterator<Item = (usize, &'a [f64])> {
    observation.values.chunks_exact(features).enumerate().filter(|&(action, _)| observation.allows(action))
}

/// A feature's variance among the allowed options; 0 if they differ only by rounding.
pub(super) fn variance(observation: &Observation, features: usize, feature: usize) -> f64 {
    let mut values = options(observation, features).map(|(_, option)| option[feature]);
    let first = values.next().unwrap_or(0.0);
    let (count, sum, squares) = values.fold((1.0, 0.0, 0.0), |(count, sum, squares), value| {
        (count + 1.0, sum + (value - first), squares + (value - first).powi(2))
    });
    let variance = (squares - sum * sum / count) / f64::max(count - 1.0, 1.0);
    if variance > (1e-14 * first).powi(2) { variance } else { 0.0 }
}

/// The unit of a feature with this variance.
pub(super) fn unit_for(variance: f64) -> f64 {
    if variance.sqrt() * MAX_MAGNITUDE >= 1.0 { variance.sqrt().recip().max(1.0 / MAX_MAGNITUDE) } else { 0.0 }
}

/// Each feature's unit, from its mean variance over the experts' choices.
pub(super) fn of_demonstrations(run: &FitRun, demos: &Demonstrations, features: usize) -> Result<Vec<f64>> {
    let parts = parallel::map(run, parallel::blocks(demos.distinct(), 1024), |block| {
        let mut sums = filled(features + 1, 0.0)?;
        for episode in block.map(|index| demos.episode(index)) {
            sums[features] += episode.count() * episode.len() as f64;
            for decision in episode.decisions() {
                for (feature, sum) in sums[..features].iter_mut().enumerate() {
                    *sum += episode.count() * variance(&decision.observation, features, feature);
                }
            }
        }
        Ok(sums)
    })?;
    let mut sums = filled(features + 1, 0.0)?;
    parts.iter().for_each(|part| add_scaled(&mut sums, 1.0, part));
    collect(sums[..features].iter().map(|sum| unit_for(sum / sums[features])))
}

/// The reference prior, `μ0`, in standard units. Where the spec gives it, units that are still open follow from it.
pub(super) fn reference(spec: &LinearSpec, beta: f64, units: &mut [f64]) -> Result<Normals> {
    let usual = REFERENCE_UTILITY / (spec.features as f64).sqrt();
    let (mut means, mut deviations) = (filled(spec.features, 0.0)?, filled(spec.features, usual)?);
    for (feature, given) in spec.deviations.iter().enumerate() {
        // A reference that is far from the features' spread sets the unit instead.
        let deviation = (beta * given / units[feature]).clamp(1e-3, 1e6);
        deviations[feature] = if units[feature] == 0.0 { 1.0 } else { deviation };
        units[feature] = (beta * given / deviations[feature]).clamp(1.0 / MAX_MAGNITUDE, MAX_MAGNITUDE);
        means[feature] = spec.means.get(feature).map_or(0.0, |mean| mean / given * deviations[feature]);
    }
    Normals::independent(&means, deviations)
}

/// What turns a standard weight into the user's. An open unit counts as 1.
#[inline]
pub(super) fn to_context(unit: f64, beta: f64) -> f64 {
    if unit == 0.0 { 1.0 / beta } else { unit / beta }
}
