//! Contexts, each with the two factors of its posterior density.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;

use crate::error::Result;
use crate::math::simd::vectorised;
use crate::memory::filled;

/// Log-densities are held within this magnitude, so that a particle that is ruled out gives no NaN.
pub(super) const MAX_LOG: f64 = 1e250;

#[derive(Default, GetSize)]
pub(in super::super) struct Particles {
    context_len: usize,
    /// All within the reference prior's support.
    pub contexts: Vec<f64>,
    pub log_priors: Vec<f64>,
    /// Of all the evidence, up to a constant.
    pub log_likelihoods: Vec<f64>,
}

impl Particles {
    pub fn new(context_len: usize, count: usize) -> Result<Self> {
        let contexts = filled(count * context_len, 0.0)?;
        Ok(Self { context_len, contexts, log_priors: filled(count, 0.0)?, log_likelihoods: filled(count, 0.0)? })
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.contexts.copy_from_slice(&other.contexts);
        self.log_priors.copy_from_slice(&other.log_priors);
        self.log_likelihoods.copy_from_slice(&other.log_likelihoods);
    }

    #[inline]
    pub fn context(&self, index: usize) -> &[f64] {
        &self.contexts[index * self.context_len..][..self.context_len]
    }

    #[inline]
    pub fn context_mut(&mut self, index: usize) -> &mut [f64] {
        &mut self.contexts[index * self.context_len..][..self.context_len]
    }

    /// The posterior's log-density, up to a constant.
    #[inline]
    pub fn log_density(&self, index: usize) -> f64 {
        self.log_priors[index] + self.log_likelihoods[index]
    }

    /// Replaces a particle by one of `other`'s.
    #[inline]
    pub fn set(&mut self, index: usize, other: &Self, source: usize) {
        self.context_mut(index).copy_from_slice(other.context(source));
        self.log_priors[index] = other.log_priors[source];
        self.log_likelihoods[index] = other.log_likelihoods[source];
    }

    /// Multiplies each likelihood by `exp(power · score)`.
    pub fn add_evidence(&mut self, power: f64, scores: &[f64]) {
        #[simd]
        fn kernel<S: Simd>(_: S, sums: &mut [f64], power: f64, scores: &[f64]) {
            for (sum, score) in sums.iter_mut().zip(scores) {
                *sum = (*sum + power * score).clamp(-MAX_LOG, MAX_LOG);
            }
        }
        vectorised!(simd => kernel(simd, &mut self.log_likelihoods, power, scores));
    }
}
