//! A start with one more normal: the one whose people differ most is cut in two across their main axis.
//!
//! A few choices say too little of a person for skewness or kurtosis to show where the clusters lie.

use super::estimate::{Estimate, Objective};
use super::people::sums;
use crate::error::Result;
use crate::fit::FitRun;
use crate::fit::normals::Normals;
use crate::math::linalg::{add_outer, cholesky, inner, multiply, multiply_lower};
use crate::math::slices::add_scaled;
use crate::memory::{collect, copied, filled};

/// The halves lie this many standard deviations of the people's means from the middle.
const SEPARATION: f64 = 0.9;

pub(super) fn split(run: &FitRun, objective: &Objective, estimate: &Estimate) -> Result<Normals> {
    let (normals, size) = (estimate.mixture()?, objective.people.spec.features);
    let (mut parent, mut offset, mut largest) = (0, filled(size, 0.0)?, 0.0);
    for (component, scatter) in scatters(run, objective, &normals)?.chunks_exact(size * size).enumerate() {
        let (axis, length) = main_axis(scatter, size)?;
        if length > largest {
            let reach = SEPARATION * (length / normals.weights[component] / objective.people.experts()).sqrt();
            (parent, offset, largest) = (component, collect(axis.iter().map(|entry| reach * entry))?, length);
        }
    }

    // The halves give up the variance that the gap between them explains, as far as they have it.
    let mut factor = copied(normals.factor(parent))?;
    for share in [1.0, 0.5, 0.25] {
        let mut narrower = normals.get(parent).covariance()?;
        if estimate.form.full {
            add_outer(&mut narrower, -share, &offset);
        } else {
            (0..size).for_each(|feature| narrower[feature * (size + 1)] -= share * offset[feature].powi(2));
        }
        if cholesky(&mut narrower, size) {
            factor = narrower;
            break;
        }
    }
    let mut finer = Normals::collect(size, normals.iter().chain([normals.get(parent)]))?;
    for (half, side) in [(parent, 1.0), (normals.count(), -1.0)] {
        finer.weights[half] *= 0.5;
        add_scaled(finer.moments_mut(half).0, side, &offset);
        finer.moments_mut(half).1.copy_from_slice(&factor);
    }
    Ok(finer)
}

/// For each normal, the sum of the outer products of its people's posterior means, about its own.
fn scatters(run: &FitRun, objective: &Objective, normals: &Normals) -> Result<Vec<f64>> {
    let (size, len) = (objective.people.spec.features, normals.count() * normals.factor(0).len());
    let draws = (&objective.draws[..], &mut Vec::new());
    let parts = objective.people.map(run, draws, (normals.count(), false), |person, output| {
        person.integrate(normals);
        for (component, share, integral) in person.posteriors() {
            let mut offset = collect((0..size).map(|feature| integral.mean(feature)))?;
            multiply_lower(normals.factor(component), &mut offset);
            add_outer(&mut sums(output, len)?[component * size * size..], share * person.count, &offset);
        }
        Ok(())
    })?;
    let mut total = filled(len, 0.0)?;
    parts.iter().filter(|part| !part.is_empty()).for_each(|part| add_scaled(&mut total, 1.0, part));
    Ok(total)
}

/// The leading eigenvector and eigenvalue, by power iteration.
fn main_axis(scatter: &[f64], size: usize) -> Result<(Vec<f64>, f64)> {
    let (mut axis, mut image) = (collect((0..size).map(|index| (1.0 + index as f64).sin()))?, filled(size, 0.0)?);
    let mut length = 0.0;
    for _ in 0..40 {
        multiply(scatter, &axis, &mut image);
        length = inner(&image, &image).sqrt();
        axis.iter_mut().zip(&image).for_each(|(entry, image)| *entry = image / length.max(f64::MIN_POSITIVE));
    }
    Ok((axis, length))
}
