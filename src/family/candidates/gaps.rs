//! What the candidates make of one observation: their best actions, and how an expert would choose.

use std::hint::black_box;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};
use fearless_simd_macros::simd;

use crate::data::Observation;
use crate::math::elementary::{exp_f32, ln_f32};
use crate::math::simd::vectorised;
use crate::math::slices::{load_padded, store_partial};

/// The candidates that one vector holds.
pub(super) const LANES: usize = 16;

/// How far each action is from the best, by action and candidate; infinite where a candidate lacks it.
#[derive(Clone, Copy)]
pub(super) struct Gaps<'a> {
    values: &'a [f32],
    candidates: usize,
    /// Holds only the mask.
    choice: Observation<'a>,
}

impl<'a> Gaps<'a> {
    #[inline]
    pub fn new(values: &'a [f32], candidates: usize, mask: &'a [u8]) -> Self {
        Self { values, candidates, choice: Observation { mask, ..Observation::default() } }
    }

    /// Each allowed action with its gaps.
    #[inline(always)]
    pub fn allowed(&self) -> impl Iterator<Item = (usize, &'a [f32])> {
        let choice = self.choice;
        self.values.chunks_exact(self.candidates).enumerate().filter(move |&(action, _)| choice.allows(action))
    }

    /// Brings the gaps of a range of candidates into the cache.
    #[inline(always)]
    pub fn fetch(&self, Range { start, end }: Range<usize>) {
        let last = end.min(self.candidates) - 1;
        for (_, row) in self.allowed() {
            black_box([row[start], row[start.midpoint(last)], row[last]]);
        }
    }

    #[inline]
    pub fn best_action(&self, candidate: usize) -> usize {
        self.choice.best_action(self.values[candidate..].iter().step_by(self.candidates).map(|gap| -gap))
    }

    /// [`Self::best_action`] for each candidate.
    pub fn best_actions(&self, actions: &mut [u32]) {
        #[simd]
        fn kernel<S: Simd>(simd: S, gaps: &Gaps, actions: &mut [u32]) {
            const SPAN: usize = 16 * LANES;
            let first_allowed = gaps.allowed().next().map_or(0, |(action, _)| action as u32);
            for (span, actions) in actions.chunks_mut(SPAN).enumerate() {
                let mut least = [f32x16::splat(simd, f32::INFINITY); SPAN / LANES];
                let mut best = [u32x16::splat(simd, first_allowed); SPAN / LANES];
                for (action, row) in gaps.allowed() {
                    for block in 0..actions.len().div_ceil(LANES) {
                        let gap = load(simd, row, span * SPAN + block * LANES);
                        best[block] = gap.simd_lt(least[block]).select(u32x16::splat(simd, action as u32), best[block]);
                        least[block] = least[block].min(gap);
                    }
                }
                actions.chunks_mut(LANES).zip(best).for_each(|(actions, best)| store_partial(best, actions));
            }
        }
        vectorised!(simd => kernel(simd, self, actions));
    }

    /// The action of the least mean gap. Where a candidate lacks one, it counts as the worst of those that exist.
    pub fn best_on_average(&self, weights: &[f32]) -> usize {
        #[simd]
        fn kernel<S: Simd>(simd: S, gaps: &Gaps, weights: &[f32]) -> usize {
            let zero = f32x16::splat(simd, 0.0);
            let mut worst = zero;
            for chunk in gaps.values.chunks(LANES) {
                let gap = load(simd, chunk, 0);
                worst = worst.max(gap.simd_lt(f32::INFINITY).select(gap, zero));
            }
            // The margin makes a missing action lose a tie.
            let worst = 1.001 * worst.reduce_max() + 1e-20;
            let mut best = (f32::INFINITY, 0);
            for (action, row) in gaps.allowed() {
                let mut mean = zero;
                for (row, weights) in row.chunks(LANES).zip(weights.chunks(LANES)) {
                    let weights: f32x16<S> = load_padded(simd, weights, 0.0);
                    mean = load(simd, row, 0).min(worst).mul_add(weights, mean);
                }
                if mean.reduce_sum() < best.0 {
                    best = (mean.reduce_sum(), action);
                }
            }
            best.1
        }
        vectorised!(simd => kernel(simd, self, weights))
    }

    /// Adds to each candidate's sum the log-probability that an expert who knew it would take `action`.
    pub fn add_log_choice(&self, action: usize, sharpness: f32, sums: &mut [f64]) {
        #[simd]
        fn kernel<S: Simd>(simd: S, gaps: &Gaps, action: usize, sharpness: f32, sums: &mut [f64]) {
            for (block, sums) in sums.chunks_mut(LANES).enumerate() {
                let terms = Expert::new(simd, gaps, block * LANES, sharpness).log_choice(action);
                sums.iter_mut().zip(terms.to_array()).for_each(|(sum, term)| *sum += f64::from(term));
            }
        }
        vectorised!(simd => kernel(simd, self, action, sharpness, sums));
    }
}

/// The gaps from candidate `first` on. Lanes past the last candidate lack every action.
#[inline(always)]
fn load<S: Simd>(simd: S, row: &[f32], first: usize) -> f32x16<S> {
    load_padded(simd, row.get(first..).unwrap_or_default(), f32::INFINITY)
}

/// The choice `p(a) ∝ exp(−β · gap)` among the allowed actions, in [`LANES`] candidates.
pub(super) struct Expert<'a, S: Simd> {
    gaps: &'a Gaps<'a>,
    first: usize,
    sharpness: f32,
    least: f32x16<S>,
    log_total: f32x16<S>,
}

impl<'a, S: Simd> Expert<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, gaps: &'a Gaps<'a>, first: usize, sharpness: f32) -> Self {
        let mut least = f32x16::splat(simd, f32::MAX);
        for (_, row) in gaps.allowed() {
            least = least.min(load(simd, row, first));
        }
        let mut total = f32x16::splat(simd, 0.0);
        let mut expert = Self { gaps, first, sharpness, least, log_total: total };
        for (_, row) in gaps.allowed() {
            total += exp_f32(expert.exponent(row));
        }
        expert.log_total = ln_f32(total);
        expert
    }

    #[inline(always)]
    pub fn log_choice(&self, action: usize) -> f32x16<S> {
        let Gaps { values, candidates, .. } = *self.gaps;
        self.exponent(&values[action * candidates..][..candidates]) - self.log_total
    }

    /// It is 0 for the best actions even at an infinite sharpness.
    #[inline(always)]
    fn exponent(&self, row: &[f32]) -> f32x16<S> {
        let excess = load(self.least.token(), row, self.first) - self.least;
        excess.simd_gt(0.0).select(excess * -self.sharpness, excess)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::simd::at_every_level;

    const CANDIDATES: usize = 281;

    fn table() -> Vec<f32> {
        let gap = |index: usize| if index % 13 == 5 { f32::INFINITY } else { (index * index % 5) as f32 * 0.25 };
        (0..3 * CANDIDATES).map(gap).collect()
    }

    #[test]
    fn vector_kernels_match_one_candidate_at_a_time() {
        let table = table();
        at_every_level(|| {
            for mask in [&[][..], &[0, 1, 1]] {
                let gaps = Gaps::new(&table, CANDIDATES, mask);
                let (mut best, mut soft, mut hard) = ([9; CANDIDATES], [0.0; CANDIDATES], [0.0; CANDIDATES]);
                gaps.best_actions(&mut best);
                gaps.add_log_choice(1, 3.0, &mut soft);
                gaps.add_log_choice(1, f32::INFINITY, &mut hard);
                for candidate in 0..CANDIDATES {
                    assert_eq!(best[candidate] as usize, gaps.best_action(candidate));
                    let mut certain = [0.0; CANDIDATES];
                    certain[candidate] = 1.0;
                    assert_eq!(gaps.best_on_average(&certain), gaps.best_action(candidate));

                    let gap = |action: usize| f64::from(table[action * CANDIDATES + candidate]);
                    let chance = |beta: f64| {
                        1.0 / gaps.allowed().map(|(other, _)| (beta * (gap(1) - gap(other))).exp()).sum::<f64>()
                    };
                    let expected = if gap(1).is_finite() { [chance(3.0), chance(1e6)] } else { [0.0; 2] };
                    assert!((soft[candidate].exp() - expected[0]).abs() < 1e-6);
                    assert!((hard[candidate].exp() - expected[1]).abs() < 1e-6);
                }
            }
        });
    }
}
