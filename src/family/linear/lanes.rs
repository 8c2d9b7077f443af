//! Storage for the kernels, aligned so that no vector straddles two cache lines.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8};
use get_size2::GetSize;

/// Eight numbers: part of a row of features, or one number under eight hypotheses.
#[derive(Clone, Copy, Default, GetSize)]
#[repr(align(64))]
pub(super) struct Octet(pub [f64; 8]);

impl Octet {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::from_slice(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, vector: f64x8<S>) {
        vector.store_slice(&mut self.0);
    }
}

/// The number of draws in a [`Batch`].
pub(super) const BATCH: usize = 64;

/// One number under each of 64 draws: four vectors, whose arithmetic overlaps.
#[derive(Clone, Copy, GetSize)]
#[repr(align(64))]
pub(super) struct Batch(pub [f32; BATCH]);

/// A [`Batch`] in registers.
pub(super) type Quarters<S> = [f32x16<S>; 4];

/// The [`Quarters`] that an expression gives for each index, unrolled.
macro_rules! quarters {
    ($index:pat => $value:expr) => {
        [
            {
                let $index = 0;
                $value
            },
            {
                let $index = 1;
                $value
            },
            {
                let $index = 2;
                $value
            },
            {
                let $index = 3;
                $value
            },
        ]
    };
}

pub(super) use quarters;

impl Batch {
    pub const ZERO: Self = Self([0.0; BATCH]);

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Quarters<S> {
        quarters!(part => f32x16::from_slice(simd, &self.0[16 * part..][..16]))
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, vectors: Quarters<S>) {
        quarters!(part => vectors[part].store_slice(&mut self.0[16 * part..][..16]));
    }
}

/// `sums + Σ factor · batch`.
#[inline(always)]
pub(super) fn combine<S: Simd>(simd: S, mut sums: Quarters<S>, factors: &[f32], batches: &[Batch]) -> Quarters<S> {
    for index in 0..factors.len().min(batches.len()) {
        let values = batches[index].load(simd);
        sums = quarters!(part => values[part].mul_add(factors[index], sums[part]));
    }
    sums
}

#[inline(always)]
pub(super) fn splat<S: Simd>(simd: S, value: f32) -> Quarters<S> {
    [f32x16::splat(simd, value); 4]
}

#[inline(always)]
pub(super) fn total<S: Simd>(values: Quarters<S>) -> f64 {
    ((values[0] + values[1]) + (values[2] + values[3])).reduce_sum().into()
}
