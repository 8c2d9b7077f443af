//! Small linear algebra on slices. A matrix is square and stored row by row; a *factor* is the
//! lower-triangular `L` of `L·Lᵀ`, with zeros above its diagonal.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::simd::vectorised;

/// A pivot below this share of its diagonal entry is rounding error.
const LEAST_PIVOT: f64 = 1e-14;
/// Stands in for a diagonal entry that is not positive.
const LEAST_DIAGONAL: f64 = 1e-280;

/// `Σ left · right` over the shorter of the two, inlined for the short rows of small matrices.
#[inline(always)]
pub(crate) fn inner(left: &[f64], right: &[f64]) -> f64 {
    let len = left.len().min(right.len());
    let ((lefts, left_tail), (rights, right_tail)) = (left[..len].as_chunks::<4>(), right[..len].as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (left, right) in lefts.iter().zip(rights) {
        (0..4).for_each(|lane| sums[lane] += left[lane] * right[lane]);
    }
    let tail: f64 = left_tail.iter().zip(right_tail).map(|(left, right)| left * right).sum();
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + tail
}

#[inline(always)]
fn add_multiple(sums: &mut [f64], multiple: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += multiple * value);
}

/// Replaces a symmetric matrix, of which only the lower triangle is read, by its factor.
///
/// Returns whether the matrix was positive definite. If not, the factor is that of a nearby matrix
/// that is: any finite input gives a finite factor with a positive diagonal.
pub(crate) fn cholesky(matrix: &mut [f64], size: usize) -> bool {
    #[simd]
    fn kernel<S: Simd>(_: S, matrix: &mut [f64], size: usize) -> bool {
        let mut definite = true;
        for index in 0..size {
            let (above, row) = matrix[..(index + 1) * size].split_at_mut(index * size);
            let diagonal = row[index].max(LEAST_DIAGONAL);
            // No entry of a true factor exceeds this, so the bound only stops errors from growing.
            let bound = diagonal.sqrt();
            for (column, earlier) in above.chunks_exact(size).enumerate() {
                let entry = (row[column] - inner(&row[..column], earlier)) / earlier[column];
                row[column] = entry.max(-bound).min(bound);
            }
            let pivot = row[index] - inner(&row[..index], row);
            definite &= pivot > LEAST_PIVOT * diagonal;
            row[index] = pivot.max(LEAST_PIVOT * diagonal).sqrt();
            row[index + 1..].fill(0.0);
        }
        definite
    }
    vectorised!(simd => kernel(simd, matrix, size))
}

/// `vector ← L⁻¹ · vector`.
#[inline]
pub(crate) fn solve_lower(factor: &[f64], vector: &mut [f64]) {
    for (index, row) in factor.chunks_exact(vector.len()).enumerate() {
        vector[index] = (vector[index] - inner(&vector[..index], row)) / row[index];
    }
}

/// `vector ← L⁻ᵀ · vector`.
#[inline]
pub(crate) fn solve_transposed(factor: &[f64], vector: &mut [f64]) {
    for (index, row) in factor.chunks_exact(vector.len()).enumerate().rev() {
        vector[index] /= row[index];
        let solved = vector[index];
        add_multiple(&mut vector[..index], -solved, row);
    }
}

/// `vector ← (L·Lᵀ)⁻¹ · vector`.
#[inline]
pub(crate) fn solve(factor: &[f64], vector: &mut [f64]) {
    solve_lower(factor, vector);
    solve_transposed(factor, vector);
}

/// `vector ← L · vector`.
#[inline]
pub(crate) fn multiply_lower(factor: &[f64], vector: &mut [f64]) {
    for (index, row) in factor.chunks_exact(vector.len()).enumerate().rev() {
        vector[index] = inner(&vector[..=index], row);
    }
}

/// `product ← matrix · vector`.
#[inline]
pub(crate) fn multiply(matrix: &[f64], vector: &[f64], product: &mut [f64]) {
    product.iter_mut().zip(matrix.chunks_exact(vector.len())).for_each(|(entry, row)| *entry = inner(row, vector));
}

/// `matrix += weight · vector · vectorᵀ`.
#[inline]
pub(crate) fn add_outer(matrix: &mut [f64], weight: f64, vector: &[f64]) {
    for (row, value) in matrix.chunks_exact_mut(vector.len()).zip(vector) {
        add_multiple(row, weight * value, vector);
    }
}

/// `product ← left · right`.
pub(crate) fn multiply_matrices(left: &[f64], right: &[f64], product: &mut [f64], size: usize) {
    #[simd]
    fn kernel<S: Simd>(simd: S, left: &[f64], right: &[f64], product: &mut [f64], size: usize) {
        let lanes = S::f64s::LEN;
        for (sums, left) in product.chunks_exact_mut(size).zip(left.chunks_exact(size)) {
            let terms = || left.iter().zip(right.chunks_exact(size));
            if size < lanes {
                sums.fill(0.0);
                terms().for_each(|(&entry, right)| add_multiple(sums, entry, right));
                continue;
            }
            // The last vector overlaps the one before it, which spares a scalar tail.
            for start in (0..size).step_by(lanes).map(|start| start.min(size - lanes)) {
                let mut sum = S::f64s::splat(simd, 0.0);
                for (&entry, right) in terms() {
                    sum = S::f64s::from_slice(simd, &right[start..start + lanes]).mul_add(entry, sum);
                }
                sum.store_slice(&mut sums[start..start + lanes]);
            }
        }
    }
    vectorised!(simd => kernel(simd, left, right, product, size));
}

/// Transposes in place.
pub(crate) fn transpose(matrix: &mut [f64], size: usize) {
    for row in 0..size {
        (0..row).for_each(|column| matrix.swap(row * size + column, column * size + row));
    }
}

/// `matrix ← root · rootᵀ`, for a factor or any other square root.
pub(crate) fn square(root: &[f64], matrix: &mut [f64], size: usize) {
    for (row, left) in root.chunks_exact(size).enumerate() {
        for (column, right) in root.chunks_exact(size).enumerate().take(row + 1) {
            matrix[row * size + column] = inner(left, right);
            matrix[column * size + row] = matrix[row * size + column];
        }
    }
}

/// `root ← L⁻ᵀ`, an upper-triangular square root of `(L·Lᵀ)⁻¹`.
pub(crate) fn inverse_root(factor: &[f64], root: &mut [f64], size: usize) {
    root.fill(0.0);
    for (index, row) in factor.chunks_exact(size).enumerate() {
        let reciprocal = 1.0 / row[index];
        for (start, column) in root.chunks_exact_mut(size).enumerate().take(index) {
            column[index] = -reciprocal * inner(&column[start..index], &row[start..]);
        }
        root[index * size + index] = reciprocal;
    }
}

/// `ln det L`, which is half of `ln det(L·Lᵀ)`.
pub(crate) fn log_determinant(factor: &[f64], size: usize) -> f64 {
    factor.iter().step_by(size + 1).map(|diagonal| diagonal.ln()).sum()
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};

    use super::*;
    use crate::math::simd::at_every_level;

    fn gram(size: usize, rank: usize) -> DMatrix<f64> {
        let root = DMatrix::from_fn(size, rank, |row, column| ((row * row + 3) as f64 * (column as f64 + 0.7)).sin());
        &root * root.transpose()
    }

    fn assert_near(found: &[f64], expected: &[f64]) {
        let miss = found.iter().zip(expected).map(|(found, expected)| (found - expected).abs()).sum::<f64>();
        assert!(miss < 1e-8, "{found:?} against {expected:?}");
    }

    #[test]
    fn factors_solves_and_products_agree_with_nalgebra() {
        at_every_level(|| {
            for size in [1, 2, 5, 8, 19] {
                let matrix = gram(size, size) + DMatrix::identity(size, size);
                let expected = matrix.clone().cholesky().unwrap();
                let mut factor = matrix.as_slice().to_vec();
                assert!(cholesky(&mut factor, size));
                assert_near(&factor, expected.l().transpose().as_slice());
                assert_near(&[2.0 * log_determinant(&factor, size)], &[matrix.determinant().ln()]);

                let vector = DVector::from_fn(size, |row, _| row as f64 - 1.5);
                let (mut solved, mut product) = (vector.as_slice().to_vec(), vector.as_slice().to_vec());
                solve(&factor, &mut solved);
                assert_near(&solved, expected.solve(&vector).as_slice());
                multiply_lower(&factor, &mut product);
                assert_near(&product, (expected.l() * &vector).as_slice());

                let (mut root, mut result) = (vec![1.0; size * size], vec![1.0; size * size]);
                inverse_root(&factor, &mut root, size);
                square(&root, &mut result, size);
                assert_near(&result, expected.inverse().as_slice());
                transpose(&mut root, size);
                multiply_matrices(&root, &factor, &mut result, size);
                assert_near(&result, DMatrix::<f64>::identity(size, size).as_slice());
            }
        });
    }

    #[test]
    fn singular_and_indefinite_matrices_give_finite_factors() {
        for (matrix, semidefinite) in
            [(gram(30, 3), true), (gram(30, 3) * 0.0, true), (gram(30, 9).map(f64::cos), false)]
        {
            let (mut factor, mut rebuilt) = (matrix.as_slice().to_vec(), vec![0.0; 900]);
            assert!(!cholesky(&mut factor, 30));
            assert!(factor.iter().all(|entry| entry.is_finite()) && log_determinant(&factor, 30).is_finite());
            square(&factor, &mut rebuilt, 30);
            assert!(!semidefinite || rebuilt.iter().zip(&matrix).all(|(found, entry)| (found - entry).abs() < 1e-6));
        }
    }
}
