//! The linear family's part of the interface.

use std::sync::Arc;

use super::{Agent, Model, Prior};
use crate::data::Observation;
use crate::error::{Result, check_len};
pub use crate::family::linear::{Covariance, LinearRewards, LinearSpec};
use crate::family::linear::{Linear, LinearAgent, LinearPrior, NAME};

impl Model {
    /// A linear model. Its context is a weight for each feature, and an observation holds each action's features.
    pub fn linear(spec: &LinearSpec) -> Result<Self> {
        Self::new(Arc::new(Linear::new(spec)?))
    }
}

impl Prior {
    /// For a parametric fit of one normal, the standard errors of each weight's mean and standard deviation.
    pub fn linear_standard_errors(&self, means: &mut [f64], deviations: &mut [f64]) -> Result<()> {
        let prior = self.of_family::<LinearPrior>(NAME)?;
        self.model.check_context("means", means.len())?;
        self.model.check_context("deviations", deviations.len())?;
        prior.standard_errors(means, deviations)
    }
}

impl Agent {
    /// For a linear model, the chance that the current person would pick each option. Later decisions are unaffected.
    pub fn choice_probabilities(&mut self, observation: &Observation, probabilities: &mut [f64]) -> Result<()> {
        let shape = self.prior.model.shape;
        self.of_family(NAME, |agent: &mut LinearAgent, _| {
            shape.check_choice(observation)?;
            check_len("probabilities", probabilities.len(), shape.actions)?;
            agent.choice_probabilities(observation, probabilities);
            Ok(())
        })
    }
}
