//! Finds where a component is least normal, and splits it there.

use super::moments::Sums;
use super::{MAX_DIMENSION, Normals, Vector};
use crate::math::linalg::cholesky;
use crate::math::slices::dot;

/// The share of the variance along a split that goes into the gap between the halves.
const SEPARATION: f64 = 0.75;

/// How far a component's skewness and kurtosis are above their noise, in standard deviations.
pub(super) fn abnormality(shape: &Sums) -> f64 {
    let len = shape.first.len() as f64;
    let (skewness, kurtosis) = (dot(&shape.first, &shape.first), dot(&shape.second, &shape.second));
    let per_context = (skewness / (2.0 * len + 4.0) + kurtosis / (4.0 * len + 16.0)) / shape.mass.powi(2).max(1e-200);
    let freedom = len * (len + 3.0) / 2.0;
    (shape.effective_count() * per_context - freedom) / (2.0 * freedom).sqrt()
}

/// Replaces a component by two with the same mean and covariance together. `stretch` is room for a matrix.
pub(super) fn split(normals: &mut Normals, component: usize, shape: &Sums, stretch: &mut [f64]) {
    let len = shape.first.len();
    let direction = &least_normal_direction(shape)[..len];
    let skewness = dot(&shape.first, direction) / shape.mass;
    let kurtosis = dot(&times_kurtosis(shape, direction)[..len], direction);
    // Each half's weight, and its mean and variance along the direction.
    let halves = if kurtosis > skewness * skewness + 0.5 {
        // Heavy tails: a narrow half within a wide one.
        [(0.75, 0.0, 0.3), (0.25, 0.0, 3.1)]
    } else {
        let upper = (0.5 - 0.5 * skewness / skewness.hypot(2.0)).clamp(0.01, 0.99);
        let reach = |weight: f64| (SEPARATION * (1.0 - weight) / weight).sqrt();
        [(upper, reach(upper), 1.0 - SEPARATION), (1.0 - upper, -reach(1.0 - upper), 1.0 - SEPARATION)]
    };
    for (half, (weight, mean, variance)) in [normals.duplicate(component), component].into_iter().zip(halves) {
        let mut shift = [0.0; MAX_DIMENSION];
        for (row, entries) in stretch.chunks_exact_mut(len).enumerate() {
            shift[row] = mean * direction[row];
            entries
                .iter_mut()
                .zip(direction)
                .for_each(|(entry, other)| *entry = (variance - 1.0) * direction[row] * other);
            entries[row] += 1.0;
        }
        let factored = cholesky(stretch, len);
        normals.reshape(half, &shift, factored.then_some(stretch));
        normals.weights[half] *= weight;
    }
}

/// The leading eigenvector of `K² + 2 s sᵀ`, for kurtosis `K` and skewness `s`, by power iteration.
fn least_normal_direction(shape: &Sums) -> Vector {
    let len = shape.first.len();
    let mut direction: Vector = std::array::from_fn(|index| 1.0 / (index as f64 + 1.3));
    for _ in 0..20 {
        let along_skewness = 2.0 * dot(&shape.first, &direction[..len]) / shape.mass;
        let mut next = times_kurtosis(shape, &times_kurtosis(shape, &direction[..len])[..len]);
        next.iter_mut().zip(&shape.first).for_each(|(entry, skew)| *entry += along_skewness * skew / shape.mass);
        let norm = dot(&next, &next).sqrt();
        if !norm.is_normal() {
            return std::array::from_fn(|index| f64::from(index == 0));
        }
        direction = next.map(|entry| entry / norm);
    }
    direction
}

fn times_kurtosis(shape: &Sums, vector: &[f64]) -> Vector {
    let mut product = [0.0; MAX_DIMENSION];
    for (entry, row) in product.iter_mut().zip(shape.second.chunks_exact(vector.len())) {
        *entry = dot(row, vector) / shape.mass;
    }
    product
}
