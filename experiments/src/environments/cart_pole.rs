//! A cart that balances a pole, and is paid for staying near a target that it cannot see.
//!
//! The dynamics are those of Barto, Sutton and Anderson (1983), without friction. The state is the cart's
//! position and speed, then the pole's angle and its rate. Action 0 pushes left, and 1 right.

use anyhow::Result;
use experior::{Agent, DemoArrays, Demos, Model, Observation, Policy, Step};
use rand::RngExt;

use super::Random;

/// The most steps in an episode, each of which pays at most 1.
pub const HORIZON: usize = 200;
/// The number of experts.
pub const EXPERTS: usize = 200;
/// The number of episodes in a task.
pub const EPISODES: usize = 300;

const SECONDS_PER_STEP: f64 = 0.02;
const GRAVITY: f64 = 9.8;
const FORCE: f64 = 10.0;
const TOTAL_MASS: f64 = 1.1;
const POLE_MASS: f64 = 0.1;
const HALF_POLE: f64 = 0.5;
const TRACK_END: f64 = 2.4;
const FALLEN: f64 = 0.21;
const FARTHEST_TARGET: f64 = 1.5;
/// Experts push by the sign of this linear feedback on their distance from the target state.
const GAINS: State = [3.2, 4.7, 38.0, 9.8];

/// What experts and learners see.
pub type State = [f64; 4];

/// One task.
#[derive(Clone, Copy, Debug)]
pub struct CartPole {
    /// Where a step pays 1. The pay falls to 0 a metre away.
    pub target: f64,
}

/// One step of an episode.
struct Move {
    time: usize,
    state: State,
    action: usize,
    reward: f64,
    next: State,
    fell: bool,
}

/// A state near rest in the middle of the track.
pub fn start(random: &mut Random) -> State {
    std::array::from_fn(|_| random.random_range(-0.05..0.05))
}

fn push([position, speed, angle, rate]: State, action: usize) -> State {
    let (force, (sin, cos)) = (if action == 0 { -FORCE } else { FORCE }, angle.sin_cos());
    let thrust = (force + POLE_MASS * HALF_POLE * rate * rate * sin) / TOTAL_MASS;
    let turning = (GRAVITY * sin - cos * thrust) / (HALF_POLE * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS));
    let acceleration = thrust - POLE_MASS * HALF_POLE * turning * cos / TOTAL_MASS;
    [(position, speed), (speed, acceleration), (angle, rate), (rate, turning)]
        .map(|(value, change)| value + SECONDS_PER_STEP * change)
}

impl CartPole {
    /// A task with its target anywhere within 1.5 m of the start.
    pub fn draw(random: &mut Random) -> Self {
        Self { target: random.random_range(-FARTHEST_TARGET..FARTHEST_TARGET) }
    }

    /// One episode from each of `experts` experts, each with a target of their own.
    pub fn demos(model: &Model, experts: usize, random: &mut Random) -> Result<Demos> {
        let (mut episodes, mut actions, mut observations) = (Vec::new(), Vec::new(), Vec::new());
        for episode in 0..experts as u64 {
            let task = Self::draw(random);
            let record = |step: &Move| {
                episodes.push(episode);
                actions.push(step.action as u32);
                observations.extend(step.state);
                Ok(())
            };
            task.run(start(random), |state, _| Ok(task.expert_action(state)), record)?;
        }
        let arrays =
            DemoArrays { actions: &actions, episodes: &episodes, observations: &observations, ..DemoArrays::default() };
        Ok(Demos::from_arrays(model, &arrays)?)
    }

    /// What an expert earns from `first`.
    pub fn experts_return(&self, first: State) -> Result<f64> {
        self.run(first, |state, _| Ok(self.expert_action(state)), |_| Ok(()))
    }

    /// What the agent earns from `first` with a newly drawn policy. It learns from each step.
    pub fn play(&self, first: State, agent: &mut Agent, policy: &mut Policy) -> Result<f64> {
        agent.sample_policy(policy)?;
        let learn = |step: &Move| {
            Ok(agent.update(&Step {
                observation: Observation { time: step.time, ..Observation::new(&step.state) },
                action: step.action,
                reward: step.reward,
                next_observation: Some(Observation { time: step.time + 1, ..Observation::new(&step.next) }),
                terminated: step.fell,
                truncated: !step.fell && step.time + 1 == HORIZON,
                ..Step::default()
            })?)
        };
        self.run(first, |state, time| Ok(policy.act(&Observation { time, ..Observation::new(state) })?), learn)
    }

    fn expert_action(&self, state: &State) -> usize {
        let feedback: f64 = state.iter().zip(GAINS).map(|(value, gain)| value * gain).sum();
        usize::from(feedback > GAINS[0] * self.target)
    }

    fn run(
        &self,
        mut state: State,
        mut act: impl FnMut(&State, usize) -> Result<usize>,
        mut watch: impl FnMut(&Move) -> Result<()>,
    ) -> Result<f64> {
        let mut total = 0.0;
        for time in 0..HORIZON {
            let action = act(&state, time)?;
            let next = push(state, action);
            let fell = next[0].abs() > TRACK_END || next[2].abs() > FALLEN;
            let reward = if fell { 0.0 } else { (1.0 - (next[0] - self.target).abs()).max(0.0) };
            watch(&Move { time, state, action, reward, next, fell })?;
            (state, total) = (next, total + reward);
            if fell {
                break;
            }
        }
        Ok(total)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn experts_bring_the_pole_upright_to_any_target() {
        let random = &mut Random::seed_from_u64(0);
        for task in [-FARTHEST_TARGET, -0.4, 0.0, FARTHEST_TARGET].map(|target| CartPole { target }) {
            let mut last = (0, 0.0);
            let note = |step: &Move| {
                last = (step.time, step.reward);
                Ok(())
            };
            task.run(start(random), |state, _| Ok(task.expert_action(state)), note).unwrap();
            assert!(last.0 == HORIZON - 1 && last.1 > 0.8, "{last:?} in {task:?}");
        }
    }
}
