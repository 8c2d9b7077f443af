//! A frozen draw: a solved MDP, and the choices of the expert types that were drawn with it.

use get_size2::GetSize;
use rand::{RngExt, SeedableRng};

use super::TabularSpec;
use super::history::Nodes;
use super::plan::Plan;
use crate::data::Observation;
use crate::error::Result;
use crate::family::Policy;
use crate::math::random::Generator;
use crate::memory;

/// An action that a drawn type took in a state.
#[derive(Clone, Copy, GetSize)]
pub(super) struct Advice {
    pub state: u32,
    pub action: u32,
    pub weight: f32,
    /// The chance that it overrules the plan at each step.
    pub firmness: f32,
}

#[derive(GetSize)]
pub(super) struct TabularPolicy {
    actions: usize,
    pub nodes: Nodes,
    pub plan: Plan,
    /// Sorted by state.
    pub advice: Vec<Advice>,
    /// Whether advice is drawn by its weight at each step, or the weightiest taken.
    pub imitates: bool,
    /// Fixes the draws that are made when acting.
    pub seed: u64,
}

impl TabularPolicy {
    pub fn new(spec: TabularSpec) -> Result<Self> {
        let (nodes, plan, advice) = (Nodes::new(spec.states)?, Plan::new(spec)?, memory::with_capacity(spec.pairs())?);
        Ok(Self { actions: spec.actions, nodes, plan, advice, imitates: false, seed: 0 })
    }

    /// The draws made when acting. They differ by time too, so that no loop holds the agent for a whole episode.
    pub fn draws(&self, observation: &Observation) -> Generator {
        Generator::seed_from_u64(self.seed ^ ((observation.state() as u64) << 32 | observation.time as u64))
    }

    /// The advice, if it overrules the plan.
    pub fn advised(&self, observation: &Observation, draws: &mut Generator) -> Option<usize> {
        let state = observation.state();
        let first = self.advice.partition_point(|advice| (advice.state as usize) < state);
        let offered = (self.advice[first..].iter())
            .take_while(|advice| advice.state as usize == state)
            .filter(|advice| observation.allows(advice.action as usize));
        let advice = if self.imitates && offered.clone().nth(1).is_some() {
            let mut left = draws.random::<f32>() * offered.clone().map(|advice| advice.weight).sum::<f32>();
            offered.reduce(|chosen, other| {
                left -= chosen.weight;
                if left < 0.0 { chosen } else { other }
            })
        } else {
            offered.reduce(|best, other| if other.weight > best.weight { other } else { best })
        };
        advice.filter(|advice| draws.random::<f32>() < advice.firmness).map(|advice| advice.action as usize)
    }

    pub fn choose(&self, observation: &Observation) -> usize {
        let mut draws = self.draws(observation);
        self.advised(observation, &mut draws).unwrap_or_else(|| match self.nodes.find(observation.state()) {
            Some(node) => {
                observation.best_action(self.plan.action_values(node, observation.time).zip(draws.random_iter::<u32>()))
            }
            None => observation.best_action(draws.random_iter::<u32>().take(self.actions)),
        })
    }
}

impl Policy for TabularPolicy {
    fn act(&mut self, observation: &Observation) -> Result<usize> {
        Ok(self.choose(observation))
    }

    fn memory(&self) -> usize {
        self.get_size()
    }
}
