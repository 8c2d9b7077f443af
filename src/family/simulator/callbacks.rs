//! What the user implements.

use std::any::Any;
use std::slice::ChunksExact;

use crate::data::{Observation, Step};
use crate::error::{Result, error};

/// An agent's own [`user_data`](crate::AgentOptions::user_data); `None` if it has none, and in a fit.
pub type AgentData<'a> = Option<&'a (dyn Any + Send + Sync)>;

/// The contexts that one call of a callback works on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The contexts, one after another.
    pub values: &'a [f64],
    /// The number of values in each.
    pub context_len: usize,
    /// The data of the agent for which the call is made.
    pub user_data: AgentData<'a>,
}

impl<'a> Batch<'a> {
    /// Each context in turn.
    #[inline]
    pub fn contexts(&self) -> ChunksExact<'a, f64> {
        self.values.chunks_exact(self.context_len)
    }
}

/// A model of the task, as functions of many contexts at once.
///
/// Results arrive as zeros. A score of −∞ means impossible; an error, NaN or +∞ fails the call that asked,
/// which then changes nothing. Only [`Self::score_reference`] sees contexts that the reference prior rules out.
/// Methods run on the thread that called the library, unless the spec says `thread_safe`.
pub trait Simulator: Send + Sync + 'static {
    /// Turns `contexts`, which arrive as standard normal numbers, into draws from the reference prior.
    ///
    /// To use another generator instead, seed it with `seed` and overwrite them.
    fn draw_reference(&self, seed: u64, contexts: &mut [f64], user_data: AgentData) -> Result<()>;

    /// The reference prior's log-density at each context, up to a constant.
    fn score_reference(&self, batch: Batch, log_densities: &mut [f64]) -> Result<()>;

    /// The log-likelihood, under each context, of the reward and next observation that followed the agent's action.
    ///
    /// Recent steps are scored again when particles are renewed, so it must depend on its arguments alone.
    fn score_step(&self, batch: Batch, step: &Step, log_likelihoods: &mut [f64]) -> Result<()>;

    /// The value of every discrete action, for each context in turn.
    fn action_values(&self, _batch: Batch, _observation: &Observation, _values: &mut [f64]) -> Result<()> {
        Err(error!(Unsupported, "the simulator has no action_values callback"))
    }

    /// The log-likelihood, under each context, that an expert of rationality `beta` acts as in `steps`.
    ///
    /// Include every term that depends on `beta`, so that it can be estimated.
    fn score_demonstration(
        &self,
        _batch: Batch,
        _steps: &[Step],
        _beta: f64,
        _log_likelihoods: &mut [f64],
    ) -> Result<()> {
        Err(error!(Unsupported, "the simulator has no score_demonstration callback"))
    }

    /// The log-likelihood, under each context, of the next observation in an expert's step, which has no reward.
    ///
    /// Leave it out where transitions do not depend on the context, or `score_demonstration` counts them.
    fn score_transition(&self, _batch: Batch, _step: &Step, _log_likelihoods: &mut [f64]) -> Result<()> {
        Ok(())
    }
}
