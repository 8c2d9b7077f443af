//! Matrix products, in tiles that stay in registers.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};
use fearless_simd_macros::simd;

use super::LANES;
use crate::math::simd::vectorised;

/// What happens to a product before it is stored.
#[derive(Clone, Copy)]
pub(crate) enum Finish<'a> {
    Keep,
    /// Add these biases to each row, and apply the ReLU.
    Rectify(&'a [f32]),
    /// Multiply by the ReLU's slope at these activations, which have the product's shape.
    Gate(&'a [f32]),
}

#[derive(Clone, Copy)]
struct Operands<'a> {
    left: &'a [f32],
    stride: usize,
    right: &'a [f32],
    /// The columns in use, and their number with padding.
    units: usize,
    width: usize,
    finish: Finish<'a>,
}

/// `product = left · right`. The rows of `left` are `stride` apart, and as long as `right` is high.
///
/// The rows of `right` and `product` hold `units` values before their padding.
pub(crate) fn multiply(left: &[f32], stride: usize, right: &[f32], units: usize, finish: Finish, product: &mut [f32]) {
    let operands = Operands { left, stride, right, units, width: units.next_multiple_of(LANES), finish };
    vectorised!(simd => kernel::<_, false>(simd, operands, product));
}

/// `product = leftᵀ · right`, from as many columns of `left` as `product` has rows.
pub(crate) fn multiply_transposed(left: &[f32], stride: usize, right: &[f32], units: usize, product: &mut [f32]) {
    let operands = Operands { left, stride, right, units, width: units.next_multiple_of(LANES), finish: Finish::Keep };
    vectorised!(simd => kernel::<_, true>(simd, operands, product));
}

#[simd]
fn kernel<S: Simd, const TRANSPOSED: bool>(simd: S, operands: Operands, product: &mut [f32]) {
    let mut column = 0;
    while column < operands.width {
        // Only AVX-512 has the registers for six rows of four vectors.
        let vectors = (operands.width - column) / S::f32s::LEN;
        column += if S::f32s::LEN == 16 && vectors >= 4 {
            panel::<S, TRANSPOSED, 4>(simd, operands, column, product)
        } else if S::f32s::LEN == 16 && vectors == 1 {
            panel::<S, TRANSPOSED, 1>(simd, operands, column, product)
        } else {
            panel::<S, TRANSPOSED, 2>(simd, operands, column, product)
        };
    }
}

/// Fills in `VECTORS` vectors of every row, and returns how many columns that is.
#[inline(always)]
fn panel<S: Simd, const TRANSPOSED: bool, const VECTORS: usize>(
    simd: S,
    operands: Operands,
    column: usize,
    product: &mut [f32],
) -> usize {
    let columns = VECTORS * S::f32s::LEN;
    if S::f32s::LEN == LANES && operands.units + LANES / 2 <= column + columns {
        tiles::<S, TRANSPOSED, VECTORS, true>(simd, operands, column, product);
    } else {
        tiles::<S, TRANSPOSED, VECTORS, false>(simd, operands, column, product);
    }
    columns
}

/// With `HALF`, the second half of the last vector is padding, which some processors are quicker to leave out.
#[inline(always)]
fn tiles<S: Simd, const TRANSPOSED: bool, const VECTORS: usize, const HALF: bool>(
    simd: S,
    operands: Operands,
    column: usize,
    product: &mut [f32],
) {
    let (rows, depth) = (product.len() / operands.width, operands.right.len() / operands.width);
    let mut row = 0;
    // A last four rows are quicker than a last two.
    while rows - row >= 6 && rows - row != 8 {
        row += tile::<S, TRANSPOSED, 6, VECTORS, HALF>(simd, operands, depth, (row, column), product);
    }
    while rows - row >= 4 {
        row += tile::<S, TRANSPOSED, 4, VECTORS, HALF>(simd, operands, depth, (row, column), product);
    }
    while row < rows {
        row += tile::<S, TRANSPOSED, 1, VECTORS, HALF>(simd, operands, depth, (row, column), product);
    }
}

/// Fills in a tile, and returns how many rows that is.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the sums in registers")]
fn tile<S: Simd, const TRANSPOSED: bool, const ROWS: usize, const VECTORS: usize, const HALF: bool>(
    simd: S,
    Operands { left, stride, right, width, finish, .. }: Operands,
    depth: usize,
    (row, column): (usize, usize),
    product: &mut [f32],
) -> usize {
    let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    let mut left_rows = [left; ROWS];
    if !TRANSPOSED {
        for down in 0..ROWS {
            left_rows[down] = &left[(row + down) * stride..][..depth];
        }
    }
    let (mut sums, mut halves) = ([[zero; VECTORS]; ROWS], [f32x8::splat(simd, 0.0); ROWS]);
    // Slicing first leaves the loop one check of bounds for each operand.
    let (mut lefts, mut rights) = (if TRANSPOSED { &left[row..] } else { left }, &right[column..]);
    for inner in 0..depth {
        let (right_row, factors) = (&rights[..VECTORS * lanes], &lefts[..if TRANSPOSED { ROWS } else { 0 }]);
        rights = &rights[width.min(rights.len())..];
        lefts = &lefts[if TRANSPOSED { stride.min(lefts.len()) } else { 0 }..];
        for down in 0..ROWS {
            let factor = if TRANSPOSED { factors[down] } else { left_rows[down][inner] };
            if HALF {
                let half = f32x8::from_slice(simd, &right_row[(VECTORS - 1) * lanes..][..LANES / 2]);
                halves[down] = half.mul_add(factor, halves[down]);
            }
            for across in 0..VECTORS - usize::from(HALF) {
                let vector = S::f32s::from_slice(simd, &right_row[across * lanes..][..lanes]);
                sums[down][across] = vector.mul_add(factor, sums[down][across]);
            }
        }
    }
    for down in 0..ROWS {
        let start = (row + down) * width + column;
        let (mut sums, span) = (sums[down], VECTORS * lanes);
        if HALF {
            sums[VECTORS - 1] =
                S::f32s::from_slice(simd, &halves[down].combine(f32x8::splat(simd, 0.0)).as_slice()[..lanes]);
        }
        match finish {
            Finish::Keep => {}
            Finish::Rectify(biases) => {
                let biases = &biases[column..][..span];
                for across in 0..VECTORS {
                    let bias = S::f32s::from_slice(simd, &biases[across * lanes..][..lanes]);
                    sums[across] = (sums[across] + bias).max(zero);
                }
            }
            Finish::Gate(activations) => {
                let activations = &activations[start..][..span];
                for across in 0..VECTORS {
                    let activation = S::f32s::from_slice(simd, &activations[across * lanes..][..lanes]);
                    sums[across] = activation.simd_gt(zero).select(sums[across], zero);
                }
            }
        }
        let stored = &mut product[start..][..span];
        for across in 0..VECTORS {
            sums[across].store_slice(&mut stored[across * lanes..][..lanes]);
        }
    }
    ROWS
}

/// Transposes a matrix whose height is also a multiple of [`LANES`].
pub(crate) fn transpose(matrix: &[f32], width: usize, transposed: &mut [f32]) {
    /// Four of these perfect shuffles transpose a block.
    #[inline(always)]
    fn shuffle<S: Simd>(block: [f32x16<S>; LANES]) -> [f32x16<S>; LANES] {
        let mut shuffled = block;
        for pair in 0..LANES / 2 {
            (shuffled[2 * pair], shuffled[2 * pair + 1]) = block[pair].interleave(block[pair + LANES / 2]);
        }
        shuffled
    }
    #[simd]
    fn kernel<S: Simd>(simd: S, matrix: &[f32], width: usize, transposed: &mut [f32]) {
        let height = matrix.len() / width;
        for row in (0..height).step_by(LANES) {
            for column in (0..width).step_by(LANES) {
                let mut block = [f32x16::splat(simd, 0.0); LANES];
                for (down, vector) in block.iter_mut().enumerate() {
                    *vector = f32x16::from_slice(simd, &matrix[(row + down) * width + column..][..LANES]);
                }
                for (down, vector) in shuffle(shuffle(shuffle(shuffle(block)))).iter().enumerate() {
                    vector.store_slice(&mut transposed[(column + down) * height + row..][..LANES]);
                }
            }
        }
    }
    vectorised!(simd => kernel(simd, matrix, width, transposed));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::simd::at_every_level;

    #[test]
    fn products_match_plain_loops_at_every_shape() {
        let numbers = |len: usize| (0..len).map(|index| (index as f32 * 0.7).sin()).collect::<Vec<_>>();
        at_every_level(|| {
            for (rows, depth, units) in [(1, 1, 16), (7, 5, 40), (8, 50, 64), (17, 9, 50), (13, 3, 121_usize)] {
                let width = units.next_multiple_of(LANES);
                let (left, mut right) = (numbers(64 * 64), numbers(depth * width));
                right.chunks_exact_mut(width).for_each(|row| row[units..].fill(0.0));
                let (mut plain, mut flipped) = (vec![1.0; rows * width], vec![2.0; rows * width]);
                multiply(&left, 64, &right, units, Finish::Keep, &mut plain);
                let mut transposed = left.clone();
                transpose(&left, 64, &mut transposed);
                multiply_transposed(&transposed, 64, &right, units, &mut flipped);
                assert_eq!(plain, flipped);
                for (index, value) in plain.iter().enumerate() {
                    let term = |inner| left[index / width * 64 + inner] * right[inner * width + index % width];
                    assert!((value - (0..depth).map(term).sum::<f32>()).abs() < 1e-4);
                }
            }
        });
    }
}
