//! Weighted sums over contexts, for each component in its own whitened coordinates `z`.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;

use super::block::{BLOCK, Block, Column, log_peaks};
use super::{MAX_COMPONENTS, Normals};
use crate::error::Result;
use crate::math::simd::vectorised;
use crate::memory;

/// One component's sums, where `w` is a context's weight times the component's share of it.
#[derive(GetSize)]
pub(crate) struct Sums {
    /// `Σ w`.
    pub mass: f64,
    /// `Σ w²`.
    squares: f64,
    /// `Σ w z`.
    pub first: Vec<f64>,
    /// `Σ w z zᵀ`, row by row.
    pub second: Vec<f64>,
}

impl Sums {
    /// The number of equally weighted contexts that the component's are worth.
    pub fn effective_count(&self) -> f64 {
        self.mass * self.mass / self.squares.max(f64::MIN_POSITIVE)
    }
}

/// The sums of every component.
#[derive(GetSize)]
pub(crate) struct Moments {
    pub components: Vec<Sums>,
}

impl Moments {
    pub fn new(context_len: usize) -> Result<Self> {
        let mut components = memory::with_capacity(MAX_COMPONENTS)?;
        for _ in 0..MAX_COMPONENTS {
            let (first, second) = (memory::filled(context_len, 0.0)?, memory::filled(context_len * context_len, 0.0)?);
            components.push(Sums { mass: 0.0, squares: 0.0, first, second });
        }
        Ok(Self { components })
    }

    /// Takes the sums, for weights of either sign, and returns `Σ weight · ln density`.
    pub fn gather(&mut self, block: &mut Block, normals: &Normals, contexts: &[f64], weights: &[f64]) -> f64 {
        self.gather_with(block, normals, contexts, weights, false)
    }

    /// Takes `first` and `second` with an extra factor `|z|² − d − 2`. They then measure skewness and excess
    /// kurtosis, and are near 0 for a component whose contexts are normal.
    pub(super) fn gather_shape(&mut self, block: &mut Block, normals: &Normals, contexts: &[f64], weights: &[f64]) {
        self.gather_with(block, normals, contexts, weights, true);
    }

    fn gather_with(
        &mut self,
        block: &mut Block,
        normals: &Normals,
        contexts: &[f64],
        weights: &[f64],
        radial: bool,
    ) -> f64 {
        let (len, log_peaks) = (normals.context_len, log_peaks(normals));
        let components = &mut self.components[..normals.count()];
        for sums in components.iter_mut() {
            (sums.mass, sums.squares) = (0.0, 0.0);
            sums.first.fill(0.0);
            sums.second.fill(0.0);
        }
        let mut log_likelihood = 0.0;
        for (contexts, weights) in contexts.chunks(BLOCK * len).zip(weights.chunks(BLOCK)) {
            block.load(normals, &log_peaks, contexts);
            let mut padded = Column::ZERO;
            padded.0[..weights.len()].copy_from_slice(weights);
            log_likelihood += vectorised!(simd => add_block(simd, components, block, &padded, radial));
        }
        for sums in components {
            for (row, column) in (0..len).flat_map(|row| (0..row).map(move |column| (row, column))) {
                sums.second[column * len + row] = sums.second[row * len + column];
            }
        }
        log_likelihood
    }
}

#[simd]
fn add_block<S: Simd>(simd: S, components: &mut [Sums], block: &Block, weights: &Column, radial: bool) -> f64 {
    let len = block.values.len();
    let (mut own, mut scaled) = (Column::ZERO, Column::ZERO);
    for ((sums, share), whitened) in components.iter_mut().zip(&block.shares).zip(block.whitened.chunks_exact(len)) {
        sums.mass += multiply(simd, weights, share, &mut own);
        sums.squares += dot(simd, &own, &own);
        if radial {
            for part in 0..Column::PARTS {
                let mut radius = f64x8::splat(simd, -(len as f64 + 2.0));
                for column in whitened {
                    radius = column.get(simd, part).mul_add(column.get(simd, part), radius);
                }
                own.set(part, own.get(simd, part) * radius);
            }
        }
        for (index, row) in sums.second.chunks_exact_mut(len).enumerate() {
            sums.first[index] += multiply(simd, &own, &whitened[index], &mut scaled);
            for (sum, column) in row[..=index].iter_mut().zip(whitened) {
                *sum += dot(simd, &scaled, column);
            }
        }
    }
    dot(simd, weights, &block.log_density)
}

/// Fills in `products`, and returns their sum.
#[inline(always)]
fn multiply<S: Simd>(simd: S, left: &Column, right: &Column, products: &mut Column) -> f64 {
    let mut sums = [f64x8::splat(simd, 0.0); 2];
    for part in 0..Column::PARTS {
        let product = left.get(simd, part) * right.get(simd, part);
        products.set(part, product);
        sums[part % 2] += product;
    }
    (sums[0] + sums[1]).reduce_sum()
}

#[inline(always)]
fn dot<S: Simd>(simd: S, left: &Column, right: &Column) -> f64 {
    let mut sums = [f64x8::splat(simd, 0.0); 2];
    for part in 0..Column::PARTS {
        sums[part % 2] = left.get(simd, part).mul_add(right.get(simd, part), sums[part % 2]);
    }
    (sums[0] + sums[1]).reduce_sum()
}
