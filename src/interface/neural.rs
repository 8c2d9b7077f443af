//! The neural family's constructor, and training on demand.

use std::sync::Arc;

use super::{Agent, Model};
use crate::error::{Result, check_count};
pub use crate::family::neural::NeuralSpec;
use crate::family::neural::{NAME, NeuralAgent, NeuralModel};

const MAX_TRAINING_STEPS: usize = 1 << 24;

impl Model {
    /// A task with vector observations, learned by an ensemble of small Q-networks.
    pub fn neural(spec: &NeuralSpec) -> Result<Self> {
        Self::new(Arc::new(NeuralModel::new(spec)?))
    }
}

impl Agent {
    /// Takes `steps` gradient steps on a neural agent's recorded steps, if it has any. It does not allocate.
    ///
    /// With [`NeuralSpec::manual_training`] this is the only training; otherwise it adds to that of the updates.
    pub fn train(&mut self, steps: usize) -> Result<()> {
        check_count("steps", steps, 0, MAX_TRAINING_STEPS)?;
        self.of_family(NAME, |agent: &mut NeuralAgent, generator| {
            agent.train(generator, steps);
            Ok(())
        })
    }
}
