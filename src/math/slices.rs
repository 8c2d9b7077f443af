//! Vectorised operations on slices.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::elementary::exp;
use super::simd::vectorised;

/// The start of `values` as a vector, padded if there are too few.
#[inline(always)]
pub(crate) fn load_padded<S: Simd, V: SimdBase<S>>(simd: S, values: &[V::Element], padding: V::Element) -> V {
    match values.get(..V::LEN) {
        Some(whole) => V::from_slice(simd, whole),
        None => V::from_fn(simd, |lane| values.get(lane).copied().unwrap_or(padding)),
    }
}

/// Stores as many lanes of `vector` as fit in `values`.
#[inline(always)]
pub(crate) fn store_partial<S: Simd, V: SimdBase<S>>(vector: V, values: &mut [V::Element]) {
    match values.get_mut(..V::LEN) {
        Some(whole) => vector.store_slice(whole),
        None => values.copy_from_slice(&vector.as_slice()[..values.len()]),
    }
}

/// The largest value; −∞ if there is none.
pub(crate) fn max(values: &[f64]) -> f64 {
    #[simd]
    fn kernel<S: Simd>(simd: S, values: &[f64]) -> f64 {
        let mut largest = S::f64s::splat(simd, f64::NEG_INFINITY);
        for chunk in values.chunks(S::f64s::LEN) {
            largest = largest.max(load_padded::<S, S::f64s>(simd, chunk, f64::NEG_INFINITY));
        }
        largest.reduce_max()
    }
    vectorised!(simd => kernel(simd, values))
}

/// `Σ left · right`.
pub(crate) fn dot(left: &[f64], right: &[f64]) -> f64 {
    #[simd]
    fn kernel<S: Simd>(simd: S, left: &[f64], right: &[f64]) -> f64 {
        let lanes = S::f64s::LEN;
        let (lefts, rights) = (left.chunks_exact(2 * lanes), right.chunks_exact(2 * lanes));
        let tail: f64 = lefts.remainder().iter().zip(rights.remainder()).map(|(left, right)| left * right).sum();
        let mut sums = [S::f64s::splat(simd, 0.0); 2];
        for (left, right) in lefts.zip(rights) {
            for (sum, start) in sums.iter_mut().zip([0, lanes]) {
                let left = S::f64s::from_slice(simd, &left[start..start + lanes]);
                *sum = left.mul_add(S::f64s::from_slice(simd, &right[start..start + lanes]), *sum);
            }
        }
        (sums[0] + sums[1]).reduce_sum() + tail
    }
    assert_eq!(left.len(), right.len());
    vectorised!(simd => kernel(simd, left, right))
}

/// `sums += factor · values`, for values in single or double precision.
pub(crate) fn add_scaled<T: Copy + Into<f64>>(sums: &mut [f64], factor: f64, values: &[T]) {
    #[simd]
    fn kernel<S: Simd, T: Copy + Into<f64>>(_: S, sums: &mut [f64], factor: f64, values: &[T]) {
        for (sum, &value) in sums.iter_mut().zip(values) {
            *sum += factor * value.into();
        }
    }
    assert_eq!(sums.len(), values.len());
    vectorised!(simd => kernel(simd, sums, factor, values));
}

/// Replaces each value by `exp(value − shift)`, and returns their sum.
pub(crate) fn exp_shifted(values: &mut [f64], shift: f64) -> f64 {
    #[simd]
    fn kernel<S: Simd>(simd: S, values: &mut [f64], shift: f64) -> f64 {
        let mut sum = S::f64s::splat(simd, 0.0);
        for chunk in values.chunks_mut(S::f64s::LEN) {
            let powers = exp(load_padded::<S, S::f64s>(simd, chunk, f64::NEG_INFINITY) - shift);
            store_partial(powers, chunk);
            sum += powers;
        }
        sum.reduce_sum()
    }
    vectorised!(simd => kernel(simd, values, shift))
}

/// `ln Σ exp(value)`; −∞ if every value is.
pub(crate) fn log_sum_exp(values: &[f64]) -> f64 {
    #[simd]
    fn kernel<S: Simd>(simd: S, values: &[f64], shift: f64) -> f64 {
        let mut sum = S::f64s::splat(simd, 0.0);
        for chunk in values.chunks(S::f64s::LEN) {
            sum += exp(load_padded::<S, S::f64s>(simd, chunk, f64::NEG_INFINITY) - shift);
        }
        sum.reduce_sum()
    }
    let shift = max(values).max(f64::MIN);
    shift + vectorised!(simd => kernel(simd, values, shift)).ln()
}

/// Turns log-weights into probabilities, and returns their [`log_sum_exp`]. If that is −∞, all become 0.
pub(crate) fn softmax(values: &mut [f64]) -> f64 {
    let shift = max(values).max(f64::MIN);
    let sum = exp_shifted(values, shift);
    let scale = 1.0 / sum.max(1.0);
    values.iter_mut().for_each(|value| *value *= scale);
    shift + sum.ln()
}

/// `ln(exp(left) + exp(right))`.
pub(crate) fn log_add_exp(left: f64, right: f64) -> f64 {
    let (high, low) = (left.max(right), left.min(right));
    if low == f64::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::simd::at_every_level;

    #[test]
    fn kernels_match_plain_loops_at_every_length() {
        at_every_level(|| {
            for len in 1..70 {
                let values: Vec<f64> = (0..len).map(|index| (index as f64).sin()).collect();
                let squares: f64 = values.iter().map(|value| value * value).sum();
                let total: f64 = values.iter().map(|value| value.exp()).sum();
                assert!((dot(&values, &values) - squares).abs() < 1e-12);
                assert!((log_sum_exp(&values) - total.ln()).abs() < 1e-12);
                assert_eq!(max(&values), values.iter().copied().fold(f64::MIN, f64::max));

                let mut shares = values.clone();
                add_scaled(&mut shares, 1000.0, &vec![1.0_f32; len]);
                assert!((softmax(&mut shares) - 1000.0 - total.ln()).abs() < 1e-10);
                assert!(shares.iter().zip(&values).all(|(share, value)| (share - value.exp() / total).abs() < 1e-10));
            }
        });
    }

    #[test]
    fn impossible_events_stay_impossible() {
        let mut values = [f64::NEG_INFINITY; 3];
        assert_eq!(log_sum_exp(&values), f64::NEG_INFINITY);
        assert_eq!(log_add_exp(values[0], values[1]), f64::NEG_INFINITY);
        assert_eq!((softmax(&mut values), values), (f64::NEG_INFINITY, [0.0; 3]));
    }
}
