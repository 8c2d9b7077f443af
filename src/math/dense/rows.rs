//! Layers that touch few rows of their weights: sparse inputs, and chosen outputs.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::LANES;
use crate::math::simd::vectorised;

/// One non-zero input.
#[derive(Clone, Copy, Debug, Default, get_size2::GetSize)]
pub(crate) struct Entry {
    pub index: u32,
    pub value: f32,
}

/// One output of one row of a batch, with its value or the loss's slope in it.
#[derive(Clone, Copy, Debug, Default, get_size2::GetSize)]
pub(crate) struct Pick {
    pub row: usize,
    pub output: usize,
    pub value: f32,
}

/// The vectors in a [`Strip`] of a wide row.
const WIDE: usize = 4;

/// Runs `work` on each [`Strip`] of rows of this width.
macro_rules! in_strips {
    ($simd:expr, $width:expr, |$strip:ident| $work:expr) => {{
        let (simd, width) = ($simd, $width);
        let wide = width / (WIDE * LANES);
        for index in 0..wide {
            let $strip = Strip::<_, WIDE> { simd, width, column: index * WIDE * LANES };
            $work
        }
        for index in wide * WIDE..width / LANES {
            let $strip = Strip::<_, 1> { simd, width, column: index * LANES };
            $work
        }
    }};
}

/// `N` vectors of columns, which stay in registers, of any matrix of this width.
#[derive(Clone, Copy)]
struct Strip<S, const N: usize> {
    simd: S,
    width: usize,
    column: usize,
}

impl<S: Simd, const N: usize> Strip<S, N> {
    #[inline(always)]
    fn zeros(self) -> [f32x16<S>; N] {
        [f32x16::splat(self.simd, 0.0); N]
    }

    #[inline(always)]
    fn load(self, matrix: &[f32], row: usize) -> [f32x16<S>; N] {
        let (values, mut vectors) = (&matrix[row * self.width + self.column..][..N * LANES], self.zeros());
        for at in 0..N {
            vectors[at] = f32x16::from_slice(self.simd, &values[at * LANES..][..LANES]);
        }
        vectors
    }

    #[inline(always)]
    fn store(self, vectors: [f32x16<S>; N], matrix: &mut [f32], row: usize) {
        let values = &mut matrix[row * self.width + self.column..][..N * LANES];
        for at in 0..N {
            vectors[at].store_slice(&mut values[at * LANES..][..LANES]);
        }
    }

    #[inline(always)]
    fn add_scaled(self, mut sums: [f32x16<S>; N], factor: f32, values: [f32x16<S>; N]) -> [f32x16<S>; N] {
        for at in 0..N {
            sums[at] = values[at].mul_add(factor, sums[at]);
        }
        sums
    }

    /// `values` where `gates` are positive, and 0 elsewhere.
    #[inline(always)]
    fn gate(self, gates: [f32x16<S>; N], mut values: [f32x16<S>; N]) -> [f32x16<S>; N] {
        for at in 0..N {
            values[at] = gates[at].simd_gt(0.0).select(values[at], f32x16::splat(self.simd, 0.0));
        }
        values
    }

    #[inline(always)]
    fn dot(self, left: [f32x16<S>; N], right: [f32x16<S>; N]) -> f32 {
        let mut sum = left[0] * right[0];
        for at in 1..N {
            sum = left[at].mul_add(right[at], sum);
        }
        sum.reduce_sum()
    }
}

/// `relu(inputs · weights + biases)`, where row `r` of the inputs is `entries[starts[r]..starts[r + 1]]`.
pub(crate) fn sparse_layer(starts: &[usize], entries: &[Entry], weights: &[f32], biases: &[f32], outputs: &mut [f32]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, starts: &[usize], entries: &[Entry], weights: &[f32], biases: &[f32], out: &mut [f32]) {
        in_strips!(simd, biases.len(), |strip| {
            let biases = strip.load(biases, 0);
            for row in 0..starts.len() - 1 {
                let mut sums = strip.zeros();
                for entry in &entries[starts[row]..starts[row + 1]] {
                    sums = strip.add_scaled(sums, entry.value, strip.load(weights, entry.index as usize));
                }
                sums = strip.add_scaled(sums, 1.0, biases);
                strip.store(strip.gate(sums, sums), out, row);
            }
        });
    }
    vectorised!(simd => kernel(simd, starts, entries, weights, biases, outputs));
}

/// `gradient += inputsᵀ · slopes`, for inputs as in [`sparse_layer`].
pub(crate) fn sparse_gradient(starts: &[usize], entries: &[Entry], slopes: &[f32], width: usize, gradient: &mut [f32]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, starts: &[usize], entries: &[Entry], slopes: &[f32], width: usize, sums: &mut [f32]) {
        in_strips!(simd, width, |strip| for row in 0..starts.len() - 1 {
            let slopes = strip.load(slopes, row);
            for &Entry { index, value } in &entries[starts[row]..starts[row + 1]] {
                strip.store(strip.add_scaled(strip.load(sums, index as usize), value, slopes), sums, index as usize);
            }
        });
    }
    vectorised!(simd => kernel(simd, starts, entries, slopes, width, gradient));
}

/// Adds every row of `matrix` to `sums`.
pub(crate) fn sum_rows(matrix: &[f32], sums: &mut [f32]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, matrix: &[f32], sums: &mut [f32]) {
        in_strips!(simd, sums.len(), |strip| {
            let mut totals = strip.load(sums, 0);
            for row in 0..matrix.len() / strip.width {
                totals = strip.add_scaled(totals, 1.0, strip.load(matrix, row));
            }
            strip.store(totals, sums, 0);
        });
    }
    vectorised!(simd => kernel(simd, matrix, sums));
}

/// `outputs = features · weightsᵀ + biases`, with one row of `weights` per bias.
pub(crate) fn all_outputs(features: &[f32], weights: &[f32], biases: &[f32], outputs: &mut [f32]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, features: &[f32], weights: &[f32], biases: &[f32], outputs: &mut [f32]) {
        let (count, width) = (biases.len(), weights.len() / biases.len());
        in_strips!(simd, width, |strip| for output in 0..count {
            let weights = strip.load(weights, output);
            for row in 0..features.len() / width {
                let product = strip.dot(strip.load(features, row), weights);
                let sum = &mut outputs[row * count + output];
                *sum = if strip.column == 0 { biases[output] } else { *sum } + product;
            }
        });
    }
    vectorised!(simd => kernel(simd, features, weights, biases, outputs));
}

/// [`all_outputs`] for the picks alone.
pub(crate) fn picked_outputs(features: &[f32], weights: &[f32], biases: &[f32], picks: &mut [Pick]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, features: &[f32], weights: &[f32], biases: &[f32], picks: &mut [Pick]) {
        in_strips!(simd, weights.len() / biases.len(), |strip| for pick in &mut *picks {
            let (features, weights) = (strip.load(features, pick.row), strip.load(weights, pick.output));
            let product = strip.dot(features, weights);
            pick.value = if strip.column == 0 { biases[pick.output] } else { pick.value } + product;
        });
    }
    vectorised!(simd => kernel(simd, features, weights, biases, picks));
}

/// Passes the picks' slopes back: adds to the weights' `gradient`, and sets the `slopes` before the features' ReLU.
///
/// The picks are in order of row, and every row has one.
pub(crate) fn picked_gradient(
    features: &[f32],
    weights: &[f32],
    width: usize,
    picks: &[Pick],
    gradient: &mut [f32],
    slopes: &mut [f32],
) {
    #[simd]
    fn kernel<S: Simd>(simd: S, inputs: [&[f32]; 2], width: usize, picks: &[Pick], outputs: [&mut [f32]; 2]) {
        let ([features, weights], [gradient, slopes]) = (inputs, outputs);
        in_strips!(simd, width, |strip| {
            let mut sums = strip.zeros();
            for (index, &Pick { row, output, value }) in picks.iter().enumerate() {
                let features = strip.load(features, row);
                strip.store(strip.add_scaled(strip.load(gradient, output), value, features), gradient, output);
                sums = strip.add_scaled(sums, value, strip.load(weights, output));
                if picks.get(index + 1).is_none_or(|next| next.row != row) {
                    strip.store(strip.gate(features, sums), slopes, row);
                    sums = strip.zeros();
                }
            }
        });
    }
    vectorised!(simd => kernel(simd, [features, weights], width, picks, [gradient, slopes]));
}
