//! Variance-based information-directed sampling (Russo and Van Roy) over whole episodes.
//!
//! A course has an expected regret `Δ`, and a gain `v`: the variance of its expected return given which policy is
//! optimal. The rule takes the [`Gamble`] between two courses that has the least regret for its gain.

use std::sync::Arc;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;

use super::Model;
use super::menu::{BLOCK, Course, Menu};
use crate::error::Result;
use crate::math::gamble::{self, Gamble};
use crate::math::simd::vectorised;
use crate::memory::{filled, with_capacity};

/// Candidates with less than this share of the largest weight are left out.
const NEGLIGIBLE: f64 = 1e-14;

/// Two courses, each with its probability.
pub(super) type Mixture = [(Course, f64); 2];

pub(super) struct Director {
    menu: Arc<Menu>,
    exponent: f64,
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
    pub fn new(model: &Model, budget: u32) -> Result<Self> {
        let menu = model.menu()?;
        let padded = menu.courses.len().next_multiple_of(BLOCK);
        Ok(Self {
            // A longer episode also teaches by its transitions, whatever the course, so exploring early pays less.
            exponent: if model.spec.horizon == 1 { gamble::exponent(budget > 0) } else { 2.0 },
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
        let gamble = Gamble::least_ratio(&self.regrets[..count], &self.gains[..count], greedy, self.exponent);
        gamble.outcomes().map(|(index, chance)| (self.menu.courses[index], chance))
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
