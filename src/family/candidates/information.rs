//! Variance-based information-directed sampling (Russo and Van Roy) over whole episodes.
//!
//! A course has an expected regret `Δ`, and a gain `v`: the variance of its expected return given which policy is
//! optimal. The rule mixes two courses so as to minimise `Δ² / v`.

use std::sync::Arc;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;

use super::menu::{BLOCK, Course, Menu};
use crate::error::Result;
use crate::math::simd::vectorised;
use crate::memory::{filled, with_capacity};

/// Candidates with less than this share of the largest weight are left out.
const NEGLIGIBLE: f64 = 1e-14;

/// Two courses, each with its probability.
pub(super) type Mixture = [(Course, f64); 2];

pub(super) struct Director {
    menu: Arc<Menu>,
    /// The steps that a task lasts, if known, and those still to come.
    budget: u32,
    pub steps_left: u32,
    /// The candidates that matter with their weights, group by group; and each group's end there, with its weight.
    live: Vec<(usize, f64)>,
    groups: Vec<(usize, f64)>,
    regrets: Vec<f64>,
    gains: Vec<f64>,
}

impl Director {
    pub fn new(menu: Arc<Menu>, budget: u32) -> Result<Self> {
        let padded = menu.courses.len().next_multiple_of(BLOCK);
        Ok(Self {
            live: filled(menu.best_returns.len(), (0, 0.0))?,
            groups: with_capacity(menu.groups.len())?,
            regrets: filled(padded, 0.0)?,
            gains: filled(padded, 0.0)?,
            menu,
            budget,
            steps_left: budget,
        })
    }

    pub fn budget(&self) -> u32 {
        self.budget
    }

    /// `weights` sum to `total`, and `mode` is the most probable candidate.
    pub fn choose(&mut self, weights: &[f64], total: f64, mode: usize) -> Mixture {
        self.gather(weights, total);
        vectorised!(simd => assess(simd, self, mode));
        let count = self.menu.courses.len();
        let greedy =
            (1..count).fold(0, |best, index| if self.regrets[index] < self.regrets[best] { index } else { best });
        if self.budget > 0 {
            self.drop_what_cannot_repay(greedy);
        }
        let (first, second, share) = least_ratio(&self.regrets[..count], &self.gains[..count], greedy);
        [(self.menu.courses[first], 1.0 - share), (self.menu.courses[second], share)]
    }

    fn gather(&mut self, weights: &[f64], total: f64) {
        self.groups.clear();
        let (mut end, scale) = (0, 1.0 / total);
        for group in &self.menu.groups {
            let mut group_weight = 0.0;
            for &candidate in group {
                let weight = weights[candidate as usize];
                let kept = weight > NEGLIGIBLE;
                self.live[end] = (candidate as usize, weight * scale);
                end += usize::from(kept);
                group_weight += if kept { weight } else { 0.0 };
            }
            if group_weight > 0.0 {
                self.groups.push((end, group_weight * scale));
            }
        }
    }

    /// Knowing the best policy would save the greedy course's regret in every later episode. A course is credited with
    /// the share of that saving that its information, taken as Gaussian, is of the best policy's entropy.
    fn drop_what_cannot_repay(&mut self, greedy: usize) {
        let later_episodes = (f64::from(self.steps_left) / self.menu.lengths[greedy].max(1.0) - 1.0).max(0.0);
        let least_regret = self.regrets[greedy];
        let entropy: f64 = self.groups.iter().map(|(_, weight)| -weight * weight.ln()).sum();
        for ((gain, regret), noise) in self.gains.iter_mut().zip(&self.regrets).zip(&self.menu.noises) {
            let learned = (*gain / (2.0 * noise * entropy).max(f64::MIN_POSITIVE)).min(1.0);
            if regret - least_regret > later_episodes * least_regret * learned {
                *gain = 0.0;
            }
        }
    }

    pub fn heap_size(&self) -> usize {
        self.live.get_heap_size() + self.groups.get_heap_size() + 2 * self.regrets.get_heap_size()
    }
}

/// Finds each course's regret and gain. Returns are measured from the mode's, so that small variances survive rounding.
#[simd]
fn assess<S: Simd>(simd: S, director: &mut Director, mode: usize) {
    let Director { menu, live, groups, regrets, gains, .. } = director;
    let halves = |row: &[f64; BLOCK]| [f64x8::from_slice(simd, &row[..8]), f64x8::from_slice(simd, &row[8..])];
    let zeros = [f64x8::splat(simd, 0.0); 2];
    let outputs = regrets.chunks_exact_mut(BLOCK).zip(gains.chunks_exact_mut(BLOCK));
    for (returns, (regrets, gains)) in menu.returns.chunks_exact(live.len()).zip(outputs) {
        let (origin, best_origin) = (halves(&returns[mode]), menu.best_returns[mode]);
        let (mut mean, mut square, mut best, mut start) = (zeros, zeros, 0.0, 0);
        for &(end, group_weight) in groups.iter() {
            let mut sum = zeros;
            for &(candidate, weight) in &live[start..end] {
                let row = halves(&returns[candidate]);
                sum = [(row[0] - origin[0]).mul_add(weight, sum[0]), (row[1] - origin[1]).mul_add(weight, sum[1])];
                best += weight * (menu.best_returns[candidate] - best_origin);
            }
            for half in 0..2 {
                mean[half] += sum[half];
                square[half] = (sum[half] * (1.0 / group_weight)).mul_add(sum[half], square[half]);
            }
            start = end;
        }
        for half in 0..2 {
            let regret = (-origin[half] + best_origin) + (-mean[half] + best);
            regret.max(0.0).store_slice(&mut regrets[8 * half..][..8]);
            (square[half] - mean[half] * mean[half]).max(0.0).store_slice(&mut gains[8 * half..][..8]);
        }
    }
}

/// The two courses, and the second's share, of the mixture with the least `Δ² / v`.
///
/// It lies on the lower convex hull of the points `(v, Δ)`, along which the ratio is convex: walk it from `greedy`.
fn least_ratio(regrets: &[f64], gains: &[f64], greedy: usize) -> (usize, usize, f64) {
    let mut here = greedy;
    loop {
        let slope_to = |next: usize| (regrets[next] - regrets[here]) / (gains[next] - gains[here]);
        let steps = (0..gains.len()).filter(|&next| gains[next] > gains[here]).map(|next| (slope_to(next), next));
        let Some((slope, next)) = steps.min_by(|left, right| left.0.total_cmp(&right.0)) else {
            return (here, here, 0.0);
        };
        let best_gain = if slope > 0.0 { regrets[here] / slope - gains[here] } else { f64::INFINITY };
        if best_gain < gains[next] {
            return (here, next, ((best_gain - gains[here]) / (gains[next] - gains[here])).max(0.0));
        }
        here = next;
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::math::random::Generator;

    #[test]
    fn walking_the_hull_matches_a_search_over_all_pairs() {
        let mut generator = Generator::seed_from_u64(0);
        for _ in 0..200 {
            let mut regrets: [f64; 6] = generator.random();
            regrets.sort_by(f64::total_cmp);
            let gains = generator.random::<[f64; 6]>().map(|gain| gain.powi(4));
            let ratio = |(first, second, share): (usize, usize, f64)| {
                let mix = |values: &[f64; 6]| (1.0 - share) * values[first] + share * values[second];
                mix(&regrets).powi(2) / mix(&gains)
            };
            let grid = (0..36 * 101).map(|index| (index % 6, index / 6 % 6, (index / 36) as f64 / 100.0));
            let found = least_ratio(&regrets, &gains, 0);
            assert!((0.0..=1.0).contains(&found.2));
            assert!(ratio(found) <= grid.map(ratio).fold(f64::INFINITY, f64::min) * (1.0 + 1e-12));
        }
    }
}
