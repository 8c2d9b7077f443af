//! Episodic tasks over numbered states, their experts, and the loop that plays them.

pub mod cart_pole;
pub mod crossings;
pub mod deep_sea;
pub mod frozen_lake;
mod learner;
mod logs;
mod relabelled;
pub mod rooms;

pub use learner::{Learner, Sampler, Transition, play_episode, train_for_steps};
pub use logs::{Logs, observe_index};
pub use relabelled::Relabelled;

/// The generator of every environment.
pub type Random = rand_pcg::Pcg64Mcg;

/// All that a learner is told about a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dimensions {
    /// The number of states.
    pub states: usize,
    /// The number of actions.
    pub actions: usize,
    /// Episodes are cut off after this many steps.
    pub horizon: usize,
    /// A rough lower bound on an episode's return.
    pub min_return: f64,
    /// A rough upper bound on it.
    pub max_return: f64,
}

/// What follows an action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// The reward.
    pub reward: f64,
    /// The next state, or `None` if the episode terminated.
    pub next: Option<usize>,
}

/// One task, with its hidden context fixed.
pub trait Environment {
    /// What a learner is told.
    fn dimensions(&self) -> Dimensions;

    /// Begins an episode, and returns its first state.
    fn start(&mut self, random: &mut Random) -> usize;

    /// Takes an action in the episode's current `state`.
    fn step(&mut self, state: usize, action: usize, random: &mut Random) -> Outcome;

    /// What an expert, who sees all that is hidden, does in the episode's current `state`.
    fn expert_action(&self, state: usize, random: &mut Random) -> usize;

    /// The highest expected return of any policy that knows the task, but sees only what a learner sees.
    fn optimum(&self) -> f64;

    /// How much of the last episode's return was due to chance. Its mean is 0 under any policy, so taking
    /// it out leaves the expected regret as it is, with a smaller standard error.
    fn luck(&self) -> f64 {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::statistics::Estimate;

    /// The return of one episode of the task's own expert.
    pub(super) fn experts_return(task: &mut impl Environment, random: &mut Random) -> f64 {
        let (mut next, mut total) = (Some(task.start(random)), 0.0);
        for _ in 0..task.dimensions().horizon {
            let Some(state) = next else { break };
            let outcome = task.step(state, task.expert_action(state, random), random);
            (next, total) = (outcome.next, total + outcome.reward);
        }
        total
    }

    #[test]
    fn experts_earn_the_optimum_in_rooms_and_crossings() {
        let random = &mut Random::seed_from_u64(0);
        for _ in 0..10 {
            let mut rooms = rooms::Rooms::draw(random);
            let earned = Estimate::of((0..4000).map(|_| experts_return(&mut rooms, random)));
            assert!((earned.mean - rooms.optimum()).abs() < 4.0 * earned.error, "{earned:.3}");
            assert_eq!(experts_return(&mut crossings::Crossings::draw(random), random), 1.0);
        }
    }
}
