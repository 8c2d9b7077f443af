//! Kingma and Ba's Adam optimiser, on chosen spans of the weights.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::math::simd::vectorised;

/// Weights stay within this, so that no product of a network's layers overflows.
pub(crate) const MAX_WEIGHT: f32 = 100.0;
const MEAN_KEPT: f32 = 0.9;
const SQUARE_KEPT: f32 = 0.999;
const LEAST_ROOT: f32 = 1e-8;
/// Moments stop at about this as they decay, since subnormal numbers are slow.
const NEGLIGIBLE: f32 = 1e-25;

/// One step's size.
#[derive(Clone, Copy)]
pub(crate) struct Adam {
    rate: f32,
}

impl Adam {
    /// The `step`th step, counting from 1, with the moments' bias corrected.
    pub fn new(learning_rate: f64, step: u64) -> Self {
        let filled = |kept: f32| 1.0 - libm::pow(kept.into(), step as f64);
        Self { rate: (learning_rate * filled(SQUARE_KEPT).sqrt() / filled(MEAN_KEPT)) as f32 }
    }

    pub fn faster(self, factor: f64) -> Self {
        Self { rate: self.rate * factor as f32 }
    }

    /// Moves the weights in `spans` against their gradient, which it sets back to zero.
    ///
    /// `moments` holds each weight's mean gradient, then each one's mean squared gradient.
    pub fn descend(self, spans: &[Range<usize>], weights: &mut [f32], moments: &mut [f32], gradient: &mut [f32]) {
        #[simd]
        fn kernel<S: Simd>(simd: S, rate: f32, spans: &[Range<usize>], arrays: [&mut [f32]; 4]) {
            let (lanes, zero, [weights, means, squares, gradient]) = (S::f32s::LEN, S::f32s::splat(simd, 0.0), arrays);
            let len = weights.len();
            let (means, squares, gradient) = (&mut means[..len], &mut squares[..len], &mut gradient[..len]);
            for span in spans {
                for vector in span.start / lanes..span.end / lanes {
                    let at = || vector * lanes..vector * lanes + lanes;
                    let slope = S::f32s::from_slice(simd, &gradient[at()]).max(-MAX_WEIGHT).min(MAX_WEIGHT);
                    let mean = S::f32s::from_slice(simd, &means[at()]).mul_add(MEAN_KEPT, slope * (1.0 - MEAN_KEPT));
                    let added = (slope * (1.0 - SQUARE_KEPT)).mul_add(slope, NEGLIGIBLE);
                    let square = S::f32s::from_slice(simd, &squares[at()]).mul_add(SQUARE_KEPT, added);
                    let before = S::f32s::from_slice(simd, &weights[at()]);
                    let weight = (mean / (square.sqrt() + LEAST_ROOT)).mul_add(-rate, before);
                    weight.max(-MAX_WEIGHT).min(MAX_WEIGHT).store_slice(&mut weights[at()]);
                    mean.abs().simd_lt(NEGLIGIBLE).select(zero, mean).store_slice(&mut means[at()]);
                    square.store_slice(&mut squares[at()]);
                    zero.store_slice(&mut gradient[at()]);
                }
            }
        }
        let (means, squares) = moments.split_at_mut(weights.len());
        vectorised!(simd => kernel(simd, self.rate, spans, [weights, means, squares, gradient]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::simd::at_every_level;

    #[test]
    fn a_steady_gradient_moves_the_chosen_weights_by_the_learning_rate() {
        at_every_level(|| {
            let (mut weights, mut moments) = ([0.0; 48], [0.0; 96]);
            for step in 1..=10 {
                let mut gradient: [f32; 48] = std::array::from_fn(|index| index as f32 - 20.5);
                Adam::new(0.01, step).descend(&[0..16, 32..48], &mut weights, &mut moments, &mut gradient);
                assert_eq!(gradient[..16], [0.0; 16]);
            }
            for (index, weight) in weights.iter().enumerate() {
                assert!((weight - [0.1, 0.0, -0.1][index / 16]).abs() < 1e-5, "{weight}");
            }
        });
    }
}
