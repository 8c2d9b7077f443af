//! Draws from any posterior: conjugate proposals, corrected for the tilt.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;
use rand::RngExt;
use rand_distr::Exp1;

use super::BanditPrior;
use super::belief::Belief;
use super::draws::{Lanes, WIDTH, draw_positions};
use super::tallies::{Calibration, Level, Tallies};
use crate::error::Result;
use crate::math::elementary::exp_f32;
use crate::math::random::{Generator, categorical, fill_normal};
use crate::math::simd::vectorised;
use crate::memory;

/// The most batches behind one draw or estimate; with many arms there are fewer, down to a sixteenth.
const MAX_BATCHES: usize = 256;

/// What a posterior is made of.
#[derive(Clone, Copy)]
pub(super) struct Posterior<'a> {
    pub prior: &'a BanditPrior,
    pub tallies: &'a Tallies,
    pub calibration: Calibration,
    /// The components' posterior weights.
    pub weights: &'a [f64],
}

/// Sixteen proposals, and room to make them.
#[derive(GetSize)]
pub(super) struct Sampler {
    beliefs: Vec<Belief>,
    #[get_size(ignore)]
    level: Level,
    pub positions: Vec<Lanes>,
    /// Each proposal's level, less the level's mean.
    level_offsets: Lanes,
    scratch: Vec<Lanes>,
}

impl Sampler {
    pub fn new(prior: &BanditPrior) -> Result<Self> {
        let rows = || memory::filled(prior.model.arms(), [0.0; WIDTH]);
        let beliefs = memory::copied(&prior.model.reference)?;
        Ok(Self { beliefs, level: Level::default(), positions: rows()?, level_offsets: [0.0; WIDTH], scratch: rows()? })
    }

    /// One draw, as each arm's position, with the level added.
    ///
    /// Proposals arrive as a Poisson process, each delayed in inverse proportion to its tilt, and the
    /// first wins. The race ends once none can catch up, which makes the draw exact; if the batches
    /// run out first, it is as good as resampling among all of them.
    pub fn draw(&mut self, posterior: Posterior, generator: &mut Generator, positions: &mut [f64]) {
        let component = categorical(generator, posterior.weights, 1.0);
        self.enter(posterior, component);
        let (mut clock, mut log_best) = (0.0, f64::INFINITY);
        for _ in 0..self.batches() {
            let log_tilts = self.propose(posterior, component, generator);
            let (mut winner, mut best) = (None, log_best.exp());
            for (lane, &log_tilt) in log_tilts.iter().enumerate() {
                clock += generator.sample::<f64, _>(Exp1);
                if clock >= best {
                    break;
                }
                let log_arrival = clock.ln() - f64::from(log_tilt);
                if log_arrival < log_best {
                    (winner, log_best, best) = (Some(lane), log_arrival, log_arrival.exp());
                }
            }
            if let Some(lane) = winner {
                positions.iter_mut().enumerate().for_each(|(arm, position)| *position = self.position(arm, lane));
            }
            if clock >= best {
                return;
            }
        }
    }

    /// Shows `visit` batches of proposals with their relative weights, for estimates of the posterior.
    ///
    /// The batches are shared out among the components by their weights.
    pub fn survey(
        &mut self,
        posterior: Posterior,
        generator: &mut Generator,
        mut visit: impl FnMut(&Self, [f64; WIDTH]),
    ) {
        #[simd]
        fn exponentials<S: Simd>(simd: S, logs: Lanes) -> Lanes {
            exp_f32(f32x16::load_array(simd, logs).max(-160.0).min(160.0) * 0.5).to_array()
        }
        let batches = self.batches();
        let (mut start, mut reached) = (0, generator.random::<f64>());
        for (component, weight) in posterior.weights.iter().enumerate() {
            reached += weight * batches as f64;
            let end = if component + 1 == posterior.weights.len() { batches } else { batches.min(reached as usize) };
            self.enter(posterior, component);
            for _ in start..end {
                // The least weight has a square root that single precision can hold.
                let log_tilts = self.propose(posterior, component, generator);
                visit(self, vectorised!(simd => exponentials(simd, log_tilts)).map(|root| f64::from(root).powi(2)));
            }
            start = end;
        }
    }

    /// An arm's position in one proposal, with the level added.
    pub fn position(&self, arm: usize, lane: usize) -> f64 {
        f64::from(self.positions[arm][lane]) + self.level.mean + f64::from(self.level_offsets[lane])
    }

    /// An arm's standardised mean in one proposal.
    pub fn value(&self, arm: usize, lane: usize) -> f64 {
        self.beliefs[arm].value_at(self.position(arm, lane))
    }

    fn batches(&self) -> usize {
        (64 * MAX_BATCHES / self.beliefs.len()).clamp(MAX_BATCHES / 16, MAX_BATCHES)
    }

    /// Sets up the untilted posterior of one component.
    fn enter(&mut self, Posterior { prior, tallies, calibration, .. }: Posterior, component: usize) {
        let priors = &prior.components[component].beliefs;
        self.level = tallies.level(calibration, priors);
        for (arm, (belief, &prior)) in self.beliefs.iter_mut().zip(priors).enumerate() {
            *belief = tallies.posterior(calibration, arm, prior, self.level.mean);
        }
    }

    /// Makes sixteen proposals, and returns their log-tilts.
    fn propose(&mut self, posterior: Posterior, component: usize, generator: &mut Generator) -> Lanes {
        draw_positions(generator, &self.beliefs, &mut self.positions);
        self.level_offsets = [0.0; WIDTH];
        if self.level.deviation > 0.0 {
            // A higher level leaves less of an arm's rewards to be explained by the arm.
            fill_normal(generator, &mut self.level_offsets);
            self.level_offsets.iter_mut().for_each(|offset| *offset *= self.level.deviation as f32);
            let priors = &posterior.prior.components[component].beliefs;
            for ((lanes, belief), prior) in self.positions.iter_mut().zip(&self.beliefs).zip(priors) {
                let gain = (1.0 - belief.variance() / prior.variance()).max(0.0) as f32;
                lanes.iter_mut().zip(self.level_offsets).for_each(|(position, offset)| *position -= gain * offset);
            }
        }
        posterior.prior.log_tilts(&self.positions, &mut self.scratch)
    }
}
