//! What experts leave behind: states and actions, without rewards or contexts.

use anyhow::Result;
use experior::{DemoArrays, Demos, Model};

use super::{Environment, Random};

/// The observation of a tabular model: the state's index.
pub fn observe_index(state: usize, values: &mut [f64]) {
    values[0] = state as f64;
}

/// Experts' episodes.
#[derive(Clone, Debug, Default)]
pub struct Logs {
    /// Each episode's states and actions, in order.
    pub episodes: Vec<Vec<(usize, usize)>>,
}

impl Logs {
    /// One episode from each of `experts` experts, each in a task from `draw_task`.
    pub fn record<E: Environment>(
        experts: usize,
        random: &mut Random,
        mut draw_task: impl FnMut(&mut Random) -> E,
    ) -> Self {
        let record_one = |_| {
            let mut task = draw_task(random);
            let (mut next, mut episode) = (Some(task.start(random)), Vec::new());
            while let Some(state) = next.filter(|_| episode.len() < task.dimensions().horizon) {
                let action = task.expert_action(state, random);
                episode.push((state, action));
                next = task.step(state, action, random).next;
            }
            episode
        };
        Self { episodes: (0..experts).map(record_one).collect() }
    }

    /// The logs as demonstrations for `model`. `observe` writes a state's observation over zeros.
    pub fn demos(&self, model: &Model, observe: impl Fn(usize, &mut [f64])) -> Result<Demos> {
        let (mut episodes, mut actions, mut observations) = (Vec::new(), Vec::new(), Vec::new());
        for (episode, steps) in (0..).zip(&self.episodes) {
            for &(state, action) in steps {
                let start = observations.len();
                observations.resize(start + model.observation_len(), 0.0);
                observe(state, &mut observations[start..]);
                episodes.push(episode);
                actions.push(action as u32);
            }
        }
        let arrays =
            DemoArrays { actions: &actions, episodes: &episodes, observations: &observations, ..DemoArrays::default() };
        Ok(Demos::from_arrays(model, &arrays)?)
    }
}
