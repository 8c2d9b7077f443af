//! One person's choices, and their logit likelihood as a function of the weights.
//!
//! Each rejected option is a row: its features less the chosen option's. With `u = row·w`, a choice's
//! *loss*, its negative log-probability, is `ln(1 + Σ exp u)`.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;

use super::lanes::{Batch, Octet, Quarters, combine, quarters, splat};
use super::units::{options, standardised};
use crate::data::{Episode, Observation};
use crate::error::Result;
use crate::math::elementary::{exp_f32, ln_f32};
use crate::math::simd::vectorised;
use crate::math::slices::{exp_shifted, load_padded};
use crate::memory::{filled, with_capacity};

#[derive(GetSize)]
pub(super) struct Panel {
    features: usize,
    /// The rows, each padded to whole octets. Room follows for each choice's expected row.
    rows: Vec<Octet>,
    /// The rows again, in single precision and unpadded.
    narrow_rows: Vec<f32>,
    /// Where each choice's rows end.
    ends: Vec<usize>,
    /// Each row's probability and each choice's loss, at the latest [`Self::log_likelihood`].
    chances: Vec<f64>,
    losses: Vec<f64>,
    /// A number for each row of one choice, under each draw.
    utilities: Vec<Batch>,
}

impl Panel {
    /// Room for up to `choices` among `actions` options.
    pub fn new(actions: usize, features: usize, choices: usize) -> Result<Self> {
        Ok(Self {
            features,
            rows: filled(choices * actions * features.div_ceil(8), Octet::default())?,
            narrow_rows: filled(choices * actions * features, 0.0)?,
            ends: with_capacity(choices)?,
            chances: filled(choices * actions, 0.0)?,
            losses: filled(choices, 0.0)?,
            utilities: filled(actions, Batch::ZERO)?,
        })
    }

    pub fn set_episode(&mut self, episode: Episode, units: &[f64]) {
        self.ends.clear();
        episode.decisions().for_each(|decision| self.push(&decision.observation, decision.action, units));
    }

    pub fn set_choice(&mut self, observation: &Observation, action: usize, units: &[f64]) {
        self.ends.clear();
        self.push(observation, action, units);
    }

    fn push(&mut self, observation: &Observation, action: usize, units: &[f64]) {
        #[simd]
        fn kernel<S: Simd>(_: S, panel: &mut Panel, observation: &Observation, action: usize, units: &[f64]) {
            let (features, mut row) = (panel.features, panel.len());
            let chosen = &observation.values[action * features..][..features];
            for (_, option) in options(observation, features).filter(|&(other, _)| other != action) {
                let wide = &mut panel.rows[row * features.div_ceil(8)..];
                for (feature, narrow) in panel.narrow_rows[row * features..][..features].iter_mut().enumerate() {
                    let value = standardised(option[feature] - chosen[feature], units[feature]);
                    (wide[feature / 8].0[feature % 8], *narrow) = (value, value as f32);
                }
                row += 1;
            }
            if row > panel.len() {
                panel.losses[panel.ends.len()] = 0.0;
                panel.ends.push(row);
            }
        }
        vectorised!(simd => kernel(simd, self, observation, action, units));
    }

    fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The rows, in single precision.
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.narrow_rows.chunks_exact(self.features).take(self.len())
    }

    /// The log-likelihood at `weights`. It prepares [`Self::derivatives`] there.
    pub fn log_likelihood(&mut self, weights: &[f64]) -> f64 {
        #[simd]
        fn kernel<S: Simd>(simd: S, panel: &mut Panel, weights: &[f64]) -> f64 {
            let (octets, len) = (panel.features.div_ceil(8), panel.len());
            let chances = &mut panel.chances[..len];
            chances.fill(0.0);
            for (octet, weights) in weights.chunks(8).enumerate() {
                let weights: f64x8<S> = load_padded(simd, weights, 0.0);
                for (utility, row) in chances.iter_mut().zip(panel.rows.chunks_exact(octets)) {
                    *utility += (row[octet].load(simd) * weights).reduce_sum();
                }
            }
            let mut start = 0;
            for (&end, peak) in panel.ends.iter().zip(&mut panel.losses) {
                *peak =
                    chances[start..end].iter().fold(0.0, |peak, &utility| if utility > peak { utility } else { peak });
                chances[start..end].iter_mut().for_each(|utility| *utility -= *peak);
                start = end;
            }
            exp_shifted(chances, 0.0);
            let (mut start, mut log_likelihood) = (0, 0.0);
            for (&end, loss) in panel.ends.iter().zip(&mut panel.losses) {
                let total = if *loss > 0.0 { (-*loss).exp() } else { 1.0 } + chances[start..end].iter().sum::<f64>();
                let reciprocal = 1.0 / total;
                chances[start..end].iter_mut().for_each(|chance| *chance *= reciprocal);
                *loss += total.ln();
                log_likelihood -= *loss;
                start = end;
            }
            log_likelihood
        }
        vectorised!(simd => kernel(simd, self, weights))
    }

    /// The log-likelihood's gradient and its negated Hessian.
    pub fn derivatives(&mut self, gradient: &mut [f64], curvature: &mut [f64]) {
        #[simd]
        fn kernel<S: Simd>(simd: S, panel: &mut Panel, gradient: &mut [f64], curvature: &mut [f64]) {
            let (features, octets, len) = (panel.features, panel.features.div_ceil(8), panel.len());
            let zero = f64x8::splat(simd, 0.0);
            for (octet, gradient) in gradient.chunks_mut(8).enumerate() {
                let (mut start, mut slope) = (0, zero);
                for (choice, &end) in panel.ends.iter().enumerate() {
                    let mut expected = zero;
                    for row in start..end {
                        expected = panel.rows[row * octets + octet].load(simd).mul_add(panel.chances[row], expected);
                    }
                    panel.rows[(len + choice) * octets + octet].store(expected);
                    (start, slope) = (end, slope - expected);
                }
                gradient.copy_from_slice(&slope.as_slice()[..gradient.len()]);
            }
            // A choice's covariance is Σ chance · row · rowᵀ, with its expected row entering at a chance of −1.
            let chances = &mut panel.chances[..len + panel.ends.len()];
            chances[len..].fill(-1.0);
            for (down, across) in (0..octets).flat_map(|down| (0..=down).map(move |across| (down, across))) {
                let mut tile = [zero; 8];
                for (row, &chance) in panel.rows.chunks_exact(octets).zip(&*chances) {
                    let weighted = row[across].load(simd) * chance;
                    for (sums, &value) in tile.iter_mut().zip(&row[down].0) {
                        *sums = weighted.mul_add(value, *sums);
                    }
                }
                for (row, sums) in (8 * down..features).zip(tile) {
                    for (column, &sum) in (8 * across..=row).zip(sums.as_slice()) {
                        (curvature[row * features + column], curvature[column * features + row]) = (sum, sum);
                    }
                }
            }
        }
        vectorised!(simd => kernel(simd, self, gradient, curvature));
    }

    /// What [`Self::batch_log_likelihood`] leaves out, so that single precision suffices for long panels.
    pub fn baseline(&self) -> f64 {
        -self.losses[..self.ends.len()].iter().sum::<f64>()
    }

    /// The log-likelihood less [`Self::baseline`] under a batch of weights, and its `gradients` unless they are empty.
    #[inline(always)]
    pub fn batch_log_likelihood<S: Simd>(
        &mut self,
        simd: S,
        weights: &[Batch],
        gradients: &mut [Batch],
    ) -> Quarters<S> {
        let (features, zero) = (self.features, splat(simd, 0.0));
        let (mut start, mut log_likelihood) = (0, zero);
        gradients.fill(Batch::ZERO);
        for (&end, &baseline) in self.ends.iter().zip(&self.losses) {
            let (rows, utilities) =
                (&self.narrow_rows[start * features..end * features], &mut self.utilities[..end - start]);
            let mut peak = zero;
            for (index, stored) in utilities.iter_mut().enumerate() {
                let utility = combine(simd, zero, &rows[index * features..][..features], weights);
                peak = quarters!(part => peak[part].max(utility[part]));
                stored.store(utility);
            }
            let mut total = quarters!(part => exp_f32(-peak[part]));
            for stored in utilities.iter_mut() {
                let utility = stored.load(simd);
                // The floor keeps subnormal numbers out of the gradients.
                let power = quarters!(part => exp_f32((utility[part] - peak[part]).max(-40.0)));
                total = quarters!(part => total[part] + power[part]);
                stored.store(power);
            }
            log_likelihood =
                quarters!(part => log_likelihood[part] - (ln_f32(total[part]) + peak[part] - baseline as f32));
            let factor = quarters!(part => splat(simd, -1.0)[part] / total[part]);
            for (feature, gradient) in gradients.iter_mut().enumerate() {
                let mut expected = zero;
                for (index, power) in utilities.iter().enumerate() {
                    let (power, value) = (power.load(simd), rows[index * features + feature]);
                    expected = quarters!(part => power[part].mul_add(value, expected[part]));
                }
                let before = gradient.load(simd);
                gradient.store(quarters!(part => expected[part].mul_add(factor[part], before[part])));
            }
            start = end;
        }
        log_likelihood
    }
}
