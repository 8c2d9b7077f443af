//! The episode in progress, as far as the updates show it.

use get_size2::GetSize;

use super::policy::Evaluator;
use super::prior::NeuralPrior;
use crate::codec::{Decoder, Encoder};
use crate::data::Step;
use crate::error::{Result, ensure};
use crate::memory;

#[derive(GetSize)]
pub(super) struct Episode {
    pub steps: usize,
    /// The time of its latest step.
    time: usize,
    pub earned: f64,
    /// For each type, whether it would have taken every action so far.
    pub agrees: Vec<bool>,
    /// Whether it came back to an observation, by Brent's method: `landmark` moves when the steps double.
    pub cycled: bool,
    landmark: u64,
}

impl Episode {
    pub fn new(types: usize) -> Result<Self> {
        Ok(Self { steps: 0, time: 0, earned: 0.0, agrees: memory::filled(types, true)?, cycled: false, landmark: 0 })
    }

    pub fn restart(&mut self) {
        (self.steps, self.time, self.earned, self.cycled) = (0, 0, 0.0, false);
        self.agrees.fill(true);
    }

    /// Whether `step` belongs to a new episode, though this one has not ended.
    pub fn was_abandoned(&self, step: &Step) -> bool {
        step.observation.time < self.time
    }

    /// Adds a step, and returns how many came before it.
    pub fn follow(&mut self, prior: &NeuralPrior, evaluator: &mut Evaluator, step: &Step) -> usize {
        let Step { observation, action, reward, .. } = step;
        if self.agrees.contains(&true) {
            evaluator.look(&prior.normaliser.scaling, observation);
            let logits = evaluator.outputs(&prior.layout, &prior.network).chunks_exact(prior.model.spec.actions);
            for (agrees, logits) in self.agrees.iter_mut().zip(logits) {
                *agrees = *agrees && observation.best_action(logits) == *action;
            }
        }
        (self.steps, self.time, self.earned) = (self.steps + 1, observation.time, self.earned + reward);
        self.time.max(self.steps - 1)
    }

    /// Notes the hash of the latest step's observation.
    pub fn visit(&mut self, hash: u64) {
        self.cycled |= self.steps > 1 && hash == self.landmark;
        if self.steps.is_power_of_two() {
            self.landmark = hash;
        }
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.steps, self.time, self.earned, self.cycled, self.landmark, &self.agrees))
    }

    pub fn restore(&mut self, input: &mut Decoder, horizon: usize) -> Result<()> {
        (self.steps, self.time, self.earned, self.cycled, self.landmark) = input.take()?;
        let valid = self.steps.max(self.time) < horizon && self.earned.abs() < 1e200;
        ensure!(valid, InvalidFile, "the episode in progress is out of range");
        input.fill("the types that agree", &mut self.agrees)
    }
}
