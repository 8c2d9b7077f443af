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
use super::evidence::Evidence;
use super::tallies::Level;
use crate::error::Result;
use crate::math::elementary::exp_f32;
use crate::math::random::{Generator, categorical, fill_normal};
use crate::math::simd::vectorised;
use crate::memory;

/// The most batches behind one draw or estimate; with many arms there are fewer, down to a sixteenth.
const MAX_BATCHES: usize = 256;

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

    /// One exact draw by rejection, as each arm's position with the level added, unless a few batches give none.
    pub fn try_draw(&mut self, evidence: &Evidence, generator: &mut Generator) -> Option<impl Iterator<Item = f64>> {
        let component = categorical(generator, &evidence.weights, 1.0);
        self.enter(evidence, component);
        // About as much work as quadrature takes.
        let lane = (0..(2048 / self.beliefs.len()).clamp(1, 32)).find_map(|_| {
            let log_tilts = self.propose(evidence, component, generator);
            log_tilts.iter().position(|&log_tilt| generator.sample::<f32, _>(Exp1) >= -log_tilt)
        })?;
        Some((0..self.beliefs.len()).map(move |arm| self.position(arm, lane)))
    }

    /// The same where the tilt's bound may be loose, which always gives a draw.
    ///
    /// Proposals arrive as a Poisson process, each delayed in inverse proportion to its tilt, and the
    /// first wins. The race ends once none can catch up, which makes the draw exact; if the batches
    /// run out first, it is as good as resampling among all of them.
    pub fn draw(&mut self, evidence: &Evidence, generator: &mut Generator, positions: &mut [f64]) {
        let component = categorical(generator, &evidence.weights, 1.0);
        self.enter(evidence, component);
        let (mut clock, mut log_best) = (0.0, f64::INFINITY);
        for _ in 0..self.batches() {
            let log_tilts = self.propose(evidence, component, generator);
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

    /// Shows `visit` batches of proposals with their relative weights, for estimates of the evidence.
    ///
    /// The batches are shared out among the components by their weights.
    pub fn survey(
        &mut self,
        evidence: &Evidence,
        generator: &mut Generator,
        mut visit: impl FnMut(&Self, [f64; WIDTH]),
    ) {
        #[simd]
        fn exponentials<S: Simd>(simd: S, logs: Lanes) -> Lanes {
            exp_f32(f32x16::load_array(simd, logs).max(-160.0).min(160.0) * 0.5).to_array()
        }
        let batches = self.batches();
        let (mut start, mut reached) = (0, generator.random::<f64>());
        for (component, weight) in evidence.weights.iter().enumerate() {
            reached += weight * batches as f64;
            let end = if component + 1 == evidence.weights.len() { batches } else { batches.min(reached as usize) };
            self.enter(evidence, component);
            for _ in start..end {
                // The least weight has a square root that single precision can hold.
                let log_tilts = self.propose(evidence, component, generator);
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
    fn enter(&mut self, evidence: &Evidence, component: usize) {
        self.level = evidence.level(component);
        for (arm, belief) in self.beliefs.iter_mut().enumerate() {
            *belief = evidence.belief(component, arm, self.level.mean);
        }
    }

    /// Makes sixteen proposals, and returns their log-tilts.
    fn propose(&mut self, evidence: &Evidence, component: usize, generator: &mut Generator) -> Lanes {
        draw_positions(generator, &self.beliefs, &mut self.positions);
        self.level_offsets = [0.0; WIDTH];
        if self.level.deviation > 0.0 {
            // A higher level leaves less of an arm's rewards to be explained by the arm.
            fill_normal(generator, &mut self.level_offsets);
            self.level_offsets.iter_mut().for_each(|offset| *offset *= self.level.deviation as f32);
            let priors = &evidence.prior.components[component].beliefs;
            for ((lanes, belief), prior) in self.positions.iter_mut().zip(&self.beliefs).zip(priors) {
                let gain = (1.0 - belief.variance() / prior.variance()).max(0.0) as f32;
                lanes.iter_mut().zip(self.level_offsets).for_each(|(position, offset)| *position -= gain * offset);
            }
        }
        evidence.prior.log_tilts(&self.positions, &mut self.scratch)
    }
}
