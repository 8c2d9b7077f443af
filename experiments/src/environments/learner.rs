//! The control loop, for Experior's agents and for baselines alike.

use anyhow::Result;
use experior::{Agent, AgentOptions, Observation, Policy, Prior, Step};

use super::{Environment, Outcome, Random};

/// One step of an episode.
#[derive(Clone, Copy, Debug)]
pub struct Transition {
    /// The step within the episode, from 0.
    pub time: usize,
    /// The state in which the action was taken.
    pub state: usize,
    /// The action.
    pub action: usize,
    /// What followed.
    pub outcome: Outcome,
    /// The horizon cut the episode off here.
    pub truncated: bool,
}

/// Anything that acts, and may learn.
pub trait Learner {
    /// Prepares to play an episode.
    fn begin_episode(&mut self) -> Result<()>;

    /// Prepares to act without exploration, until the next episode begins.
    fn become_greedy(&mut self) -> Result<()>;

    /// Chooses an action.
    fn act(&mut self, state: usize, time: usize) -> Result<usize>;

    /// Learns from a step.
    fn learn(&mut self, transition: &Transition) -> Result<()>;
}

/// Plays one episode, learning from each step. Returns its return and its length.
pub fn play_episode(
    environment: &mut impl Environment,
    learner: &mut (impl Learner + ?Sized),
    random: &mut Random,
) -> Result<(f64, usize)> {
    let horizon = environment.dimensions().horizon;
    learner.begin_episode()?;
    let (mut state, mut total) = (environment.start(random), 0.0);
    for time in 0..horizon {
        let action = learner.act(state, time)?;
        let outcome = environment.step(state, action, random);
        let truncated = outcome.next.is_some() && time + 1 == horizon;
        learner.learn(&Transition { time, state, action, outcome, truncated })?;
        total += outcome.reward;
        match outcome.next {
            Some(next) => state = next,
            None => return Ok((total, time + 1)),
        }
    }
    Ok((total, horizon))
}

/// Plays whole episodes until at least `steps` steps have passed, and returns how many did.
pub fn train_for_steps(
    environment: &mut impl Environment,
    learner: &mut (impl Learner + ?Sized),
    random: &mut Random,
    steps: usize,
) -> Result<usize> {
    let mut played = 0;
    while played < steps {
        played += play_episode(environment, learner, random)?.1;
    }
    Ok(played)
}

/// An Experior agent that draws a policy for each episode.
pub struct Sampler<F> {
    /// The agent.
    pub agent: Agent,
    policy: Policy,
    observe: F,
    values: Vec<f64>,
    next_values: Vec<f64>,
}

impl<F: Fn(usize, &mut [f64])> Sampler<F> {
    /// A new agent. `observe` writes a state's observation over zeros.
    pub fn new(prior: &Prior, seed: u64, observe: F) -> Result<Self> {
        let agent = Agent::new(prior, seed, &AgentOptions::default())?;
        let values = vec![0.0; prior.model().observation_len()];
        Ok(Self { policy: Policy::new(&agent)?, agent, observe, next_values: values.clone(), values })
    }
}

fn observation<'a>(
    observe: impl Fn(usize, &mut [f64]),
    state: usize,
    time: usize,
    values: &'a mut [f64],
) -> Observation<'a> {
    values.fill(0.0);
    observe(state, values);
    Observation { time, ..Observation::new(values) }
}

impl<F: Fn(usize, &mut [f64])> Learner for Sampler<F> {
    fn begin_episode(&mut self) -> Result<()> {
        Ok(self.agent.sample_policy(&mut self.policy)?)
    }

    fn become_greedy(&mut self) -> Result<()> {
        Ok(self.agent.greedy_policy(&mut self.policy)?)
    }

    fn act(&mut self, state: usize, time: usize) -> Result<usize> {
        Ok(self.policy.act(&observation(&self.observe, state, time, &mut self.values))?)
    }

    fn learn(&mut self, &Transition { time, state, action, outcome, truncated }: &Transition) -> Result<()> {
        let step = Step {
            observation: observation(&self.observe, state, time, &mut self.values),
            action,
            reward: outcome.reward,
            next_observation: outcome
                .next
                .map(|next| observation(&self.observe, next, time + 1, &mut self.next_values)),
            terminated: outcome.next.is_none(),
            truncated,
            ..Step::default()
        };
        Ok(self.agent.update(&step)?)
    }
}
