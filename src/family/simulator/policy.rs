//! A policy: the contexts for which it acts.

use get_size2::GetSize;

use super::host::{Host, MAX_SCORE};
use crate::data::Observation;
use crate::error::Result;
use crate::family::Policy;
use crate::memory::{filled, with_capacity};

/// A greedy policy averages action values over this many draws from the posterior.
pub(super) const GREEDY_DRAWS: usize = 256;

#[derive(GetSize)]
pub(super) struct SimulatorPolicy {
    #[get_size(ignore)]
    host: Host,
    /// What [`Policy::context`] shows.
    shown: Vec<f64>,
    /// The policy maximises the mean of the action values in these.
    contexts: Vec<f64>,
    values: Vec<f64>,
    totals: Vec<f64>,
}

impl SimulatorPolicy {
    pub fn new(host: Host) -> Result<Self> {
        let spec = host.spec();
        Ok(Self {
            shown: filled(spec.context_len, 0.0)?,
            contexts: with_capacity(GREEDY_DRAWS * spec.context_len)?,
            values: host.room_for_values(GREEDY_DRAWS)?,
            totals: filled(spec.actions, 0.0)?,
            host,
        })
    }

    /// Takes on an agent's callbacks and data, and up to [`GREEDY_DRAWS`] contexts.
    pub fn fill<'a>(&mut self, host: &Host, shown: &[f64], contexts: impl IntoIterator<Item = &'a [f64]>) {
        self.host.clone_from(host);
        self.shown.copy_from_slice(shown);
        self.contexts.clear();
        contexts.into_iter().for_each(|context| self.contexts.extend_from_slice(context));
    }
}

impl Policy for SimulatorPolicy {
    fn act(&mut self, observation: &Observation) -> Result<usize> {
        let totals = &mut self.totals;
        totals.fill(0.0);
        self.host.action_values(&self.contexts, observation, &mut self.values, |_, values| {
            for row in values.chunks_exact(totals.len()) {
                totals.iter_mut().zip(row).for_each(|(total, value)| *total += value.max(-MAX_SCORE));
            }
        })?;
        Ok(observation.best_action(totals.iter()))
    }

    fn context(&mut self, context: &mut [f64]) -> Result<()> {
        context.copy_from_slice(&self.shown);
        Ok(())
    }

    fn memory(&self) -> usize {
        self.get_size()
    }
}
