//! A frozen draw of the arms' means.

use get_size2::GetSize;
use rand::{Rng, SeedableRng};

use super::Bandit;
use super::belief::Belief;
use super::grid::{Best, Grid};
use super::tallies::Calibration;
use crate::data::Observation;
use crate::error::{Result, error};
use crate::family::Policy;
use crate::math::random::Generator;
use crate::memory;

/// What a policy's `scores` hold.
#[derive(Clone, Copy, GetSize)]
pub(super) enum Scores {
    /// Nothing yet. Only the best arm was drawn; the rest follow from the seed if a mask or a caller needs them.
    Pending { best: Best, seed: u64, calibration: Calibration },
    /// The arms' positions.
    Positions(Calibration),
    /// The arms' standardised means.
    Values(Calibration),
    /// An order of preference, with no context behind it.
    Preferences,
}

#[derive(GetSize)]
pub(super) struct BanditPolicy {
    best: usize,
    meaning: Scores,
    scores: Vec<f64>,
    beliefs: Vec<Belief>,
}

impl BanditPolicy {
    pub fn new(model: &Bandit) -> Result<Self> {
        let (scores, beliefs) = (memory::filled(model.arms(), 0.0)?, memory::copied(&model.reference)?);
        Ok(Self { best: 0, meaning: Scores::Preferences, scores, beliefs })
    }

    #[inline]
    pub fn draw_from(&mut self, grid: &mut Grid, calibration: Calibration, generator: &mut Generator) {
        self.defer(grid.draw(generator), calibration, generator).copy_from_slice(grid.beliefs());
    }

    /// Takes a best arm, and returns room for the beliefs from which the others are drawn if need be.
    #[inline]
    pub fn defer(&mut self, best: Best, calibration: Calibration, generator: &mut Generator) -> &mut [Belief] {
        (self.best, self.meaning) = (best.arm, Scores::Pending { best, seed: generator.next_u64(), calibration });
        &mut self.beliefs
    }

    /// Takes the scores that `fill` writes.
    pub fn set(&mut self, meaning: Scores, fill: impl FnOnce(&mut [f64])) {
        fill(&mut self.scores);
        (self.best, self.meaning) = (Observation::default().best_action(&self.scores), meaning);
    }

    /// Draws the other arms below the best, then the best again above them, which frees it from the grid.
    fn complete(&mut self) {
        let Scores::Pending { best, seed, calibration } = self.meaning else { return };
        let mut generator = Generator::seed_from_u64(seed);
        let (limit, mut runner_up) = (best.position(), f64::NEG_INFINITY);
        for arm in (0..self.scores.len()).filter(|&arm| arm != self.best) {
            self.scores[arm] = self.beliefs[arm].draw_below(&mut generator, limit);
            runner_up = runner_up.max(self.scores[arm]);
        }
        self.scores[self.best] = self.beliefs[self.best].draw_above(&mut generator, runner_up);
        self.meaning = Scores::Positions(calibration);
    }
}

impl Policy for BanditPolicy {
    fn act(&mut self, observation: &Observation) -> Result<usize> {
        if observation.allows(self.best) {
            return Ok(self.best);
        }
        self.complete();
        Ok(observation.best_action(&self.scores))
    }

    fn context(&mut self, context: &mut [f64]) -> Result<()> {
        self.complete();
        let (Scores::Positions(calibration) | Scores::Values(calibration)) = self.meaning else {
            return Err(error!(Unsupported, "the information-directed rule draws no context"));
        };
        for (mean, &score) in context.iter_mut().zip(&self.scores) {
            let value = if let Scores::Positions(_) = self.meaning { self.beliefs[0].value_at(score) } else { score };
            *mean = calibration.origin + calibration.scale * value;
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.get_size()
    }
}
