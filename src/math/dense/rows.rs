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

type Line = [f32; LANES];

#[inline(always)]
fn row(matrix: &[f32], index: usize, width: usize) -> &[Line] {
    matrix[index * width..][..width].as_chunks().0
}

#[inline(always)]
fn row_mut(matrix: &mut [f32], index: usize, width: usize) -> &mut [Line] {
    matrix[index * width..][..width].as_chunks_mut().0
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sums: &mut [Line], factor: f32, values: &[Line]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        f32x16::load_array_ref(simd, value).mul_add(factor, f32x16::load_array_ref(simd, sum)).store_array(sum);
    }
}

#[inline(always)]
fn dot<S: Simd>(simd: S, left: &[Line], right: &[Line]) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (left, right) in left.iter().zip(right) {
        sum = f32x16::load_array_ref(simd, left).mul_add(f32x16::load_array_ref(simd, right), sum);
    }
    sum.reduce_sum()
}

/// `relu(inputs · weights + biases)`, where row `r` of the inputs is `entries[starts[r]..starts[r + 1]]`.
pub(crate) fn sparse_layer(starts: &[usize], entries: &[Entry], weights: &[f32], biases: &[f32], outputs: &mut [f32]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, starts: &[usize], entries: &[Entry], weights: &[f32], biases: &[f32], out: &mut [f32]) {
        let width = biases.len();
        for (index, span) in starts.windows(2).enumerate() {
            let (entries, outputs) = (&entries[span[0]..span[1]], row_mut(out, index, width));
            for (line, (output, bias)) in outputs.iter_mut().zip(row(biases, 0, width)).enumerate() {
                let mut sum = f32x16::splat(simd, 0.0);
                for entry in entries {
                    let weights = &weights[entry.index as usize * width + line * LANES..][..LANES];
                    sum = f32x16::from_slice(simd, weights).mul_add(entry.value, sum);
                }
                (sum + f32x16::load_array_ref(simd, bias)).max(0.0).store_array(output);
            }
        }
    }
    vectorised!(simd => kernel(simd, starts, entries, weights, biases, outputs));
}

/// `gradient += inputsᵀ · slopes`, for inputs as in [`sparse_layer`].
pub(crate) fn sparse_gradient(starts: &[usize], entries: &[Entry], slopes: &[f32], width: usize, gradient: &mut [f32]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, starts: &[usize], entries: &[Entry], slopes: &[f32], width: usize, sums: &mut [f32]) {
        for (index, span) in starts.windows(2).enumerate() {
            for entry in &entries[span[0]..span[1]] {
                add_scaled(simd, row_mut(sums, entry.index as usize, width), entry.value, row(slopes, index, width));
            }
        }
    }
    vectorised!(simd => kernel(simd, starts, entries, slopes, width, gradient));
}

/// Adds every row of `matrix` to `sums`.
pub(crate) fn sum_rows(matrix: &[f32], sums: &mut [f32]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, matrix: &[f32], sums: &mut [f32]) {
        for values in matrix.chunks_exact(sums.len()) {
            add_scaled(simd, sums.as_chunks_mut().0, 1.0, values.as_chunks().0);
        }
    }
    vectorised!(simd => kernel(simd, matrix, sums));
}

/// `outputs = features · weightsᵀ + biases`, with one row of `weights` per bias.
pub(crate) fn all_outputs(features: &[f32], weights: &[f32], biases: &[f32], outputs: &mut [f32]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, features: &[f32], weights: &[f32], biases: &[f32], outputs: &mut [f32]) {
        let width = weights.len() / biases.len();
        for (features, outputs) in features.chunks_exact(width).zip(outputs.chunks_exact_mut(biases.len())) {
            for (index, (output, bias)) in outputs.iter_mut().zip(biases).enumerate() {
                *output = bias + dot(simd, features.as_chunks().0, row(weights, index, width));
            }
        }
    }
    vectorised!(simd => kernel(simd, features, weights, biases, outputs));
}

/// [`all_outputs`] for the picks alone.
pub(crate) fn picked_outputs(features: &[f32], weights: &[f32], biases: &[f32], picks: &mut [Pick]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, features: &[f32], weights: &[f32], biases: &[f32], picks: &mut [Pick]) {
        let width = weights.len() / biases.len();
        for pick in picks {
            let product = dot(simd, row(features, pick.row, width), row(weights, pick.output, width));
            pick.value = biases[pick.output] + product;
        }
    }
    vectorised!(simd => kernel(simd, features, weights, biases, picks));
}

/// Passes the picks' slopes back: adds to the weights' `gradient`, and to the `slopes` before the features' ReLU.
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
        for pick in picks {
            let (features, weights) = (row(features, pick.row, width), row(weights, pick.output, width));
            add_scaled(simd, row_mut(gradient, pick.output, width), pick.value, features);
            for ((slope, feature), weight) in row_mut(slopes, pick.row, width).iter_mut().zip(features).zip(weights) {
                let before = f32x16::load_array_ref(simd, slope);
                let after = f32x16::load_array_ref(simd, weight).mul_add(pick.value, before);
                f32x16::load_array_ref(simd, feature).simd_gt(0.0).select(after, before).store_array(slope);
            }
        }
    }
    vectorised!(simd => kernel(simd, [features, weights], width, picks, [gradient, slopes]));
}
