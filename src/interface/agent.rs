//! The agent handle.

use std::any::Any;
use std::fmt;

use rand::SeedableRng;

use super::{Policy, Prior};
use crate::codec::{Decoder, Encoder};
use crate::data::{Observation, Step};
use crate::error::{Result, check_len, ensure, error};
use crate::family::{self, AgentOptions, Exactness, PosteriorReport};
use crate::math::random::Generator;

/// One task's posterior, with its own generator and scratch memory.
///
/// Only making, cloning and saving an agent allocate.
pub struct Agent {
    pub(super) prior: Prior,
    pub(super) options: AgentOptions,
    generator: Generator,
    family: Box<dyn family::Agent>,
}

impl Agent {
    /// An agent that has seen nothing yet. Equal seeds give equal decisions.
    pub fn new(prior: &Prior, seed: u64, options: &AgentOptions) -> Result<Self> {
        options.check()?;
        let mut generator = Generator::seed_from_u64(seed);
        let family = prior.family.clone().new_agent(options, &mut generator)?;
        Ok(Self { prior: prior.clone(), options: options.clone(), generator, family })
    }

    /// The prior from which the agent started.
    pub fn prior(&self) -> &Prior {
        &self.prior
    }

    /// Fills `policy` with a draw from the posterior. Call it once per episode.
    #[inline]
    pub fn sample_policy(&mut self, policy: &mut Policy) -> Result<()> {
        policy.fill(&self.prior.model, |policy| {
            undoing_draws(&mut self.generator, |generator| self.family.sample_policy(generator, policy))
        })
    }

    /// Fills `policy` with the best policy without exploration. Later decisions are unaffected.
    pub fn greedy_policy(&mut self, policy: &mut Policy) -> Result<()> {
        let mut generator = self.side_generator();
        policy.fill(&self.prior.model, |policy| self.family.greedy_policy(&mut generator, policy))
    }

    /// Learns from one step.
    #[inline]
    pub fn update(&mut self, step: &Step) -> Result<()> {
        self.check_step(step)?;
        undoing_draws(&mut self.generator, |generator| self.family.update(generator, step))
    }

    /// Learns from all the steps or, if one is refused, from none.
    pub fn update_batch<'a>(&mut self, steps: impl Iterator<Item = Step<'a>> + Clone) -> Result<()> {
        for (index, step) in steps.clone().enumerate() {
            self.check_step(&step).map_err(|error| error.at(format_args!("steps[{index}]")))?;
        }
        undoing_draws(&mut self.generator, |generator| self.family.update_batch(generator, &mut { steps }))
    }

    #[inline]
    fn check_step(&self, step: &Step) -> Result<()> {
        self.prior.model.shape.check_step(step)?;
        self.family.check_step(step)
    }

    /// Forgets a `fraction` of the evidence, from 0 to 1, moving the posterior back toward the prior.
    ///
    /// For a context that drifts, forget `1 / n` after each step to remember about `n` steps.
    pub fn forget(&mut self, fraction: f64) -> Result<()> {
        ensure!((0.0..=1.0).contains(&fraction), InvalidArgument, "fraction is {fraction:?}, but must be from 0 to 1");
        match 1.0 - fraction {
            1.0 => Ok(()),
            0.0 => self.reset(),
            kept => undoing_draws(&mut self.generator, |generator| self.family.forget(generator, kept)),
        }
    }

    /// Goes back to the prior, for a new task. The generator runs on.
    pub fn reset(&mut self) -> Result<()> {
        undoing_draws(&mut self.generator, |generator| self.family.reset(generator))
    }

    /// Restarts the generator, so that copies of one agent decide independently.
    pub fn reseed(&mut self, seed: u64) {
        self.generator = Generator::seed_from_u64(seed);
    }

    /// The chance that a newly sampled policy takes each action. Later decisions are unaffected.
    pub fn action_probabilities(&mut self, observation: &Observation, probabilities: &mut [f64]) -> Result<Exactness> {
        let shape = &self.prior.model.shape;
        ensure!(shape.actions > 0, Unsupported, "continuous actions have no probabilities");
        shape.check_choice(observation)?;
        check_len("probabilities", probabilities.len(), shape.actions)?;
        self.family.action_probabilities(&mut self.side_generator(), observation, probabilities)
    }

    /// The posterior mean and standard deviation of each value of the context.
    pub fn context_moments(&mut self, means: &mut [f64], deviations: &mut [f64]) -> Result<()> {
        self.prior.model.check_context("means", means.len())?;
        self.prior.model.check_context("deviations", deviations.len())?;
        self.family.context_moments(&mut self.side_generator(), means, deviations)
    }

    /// Tells how sure the agent is and how well its model fits, where the family can.
    pub fn report(&mut self) -> Result<PosteriorReport> {
        self.family.report()
    }

    /// A copy that makes the same decisions, until one of the two is reseeded.
    pub fn try_clone(&self) -> Result<Self> {
        let mut state = Encoder::default();
        self.save_state(&mut state)?;
        Self::restore(&self.prior, &self.options, &mut Decoder::new(&state.into_bytes()))
    }

    /// The bytes that the agent holds, without its prior's. They never change.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.family.memory()
    }

    pub(super) fn save_state(&self, output: &mut Encoder) -> Result<()> {
        output.put(&self.generator)?;
        self.family.save(output)
    }

    pub(super) fn restore(prior: &Prior, options: &AgentOptions, input: &mut Decoder) -> Result<Self> {
        let mut agent = Self::new(prior, 0, options)?;
        // `new` makes the state odd, as that of any generator that was saved is.
        agent.generator = Generator::new(input.take()?);
        agent.family.restore(input)?;
        Ok(agent)
    }

    /// Runs what only one family offers on that family's own agent.
    pub(super) fn of_family<A: family::Agent, T>(
        &mut self,
        family: &str,
        work: impl FnOnce(&mut A, &mut Generator) -> Result<T>,
    ) -> Result<T> {
        let agent = (&mut *self.family as &mut dyn Any).downcast_mut();
        let agent = agent.ok_or_else(|| error!(Unsupported, "the agent is not of the {family} family"))?;
        undoing_draws(&mut self.generator, |generator| work(agent, generator))
    }

    /// A stream for queries, which neither moves the agent's own nor foretells its next draw.
    fn side_generator(&self) -> Generator {
        Generator::from_rng(&mut self.generator.clone())
    }
}

/// Puts the generator back if `work` fails.
#[inline]
fn undoing_draws<T>(generator: &mut Generator, work: impl FnOnce(&mut Generator) -> Result<T>) -> Result<T> {
    let before = generator.clone();
    let result = work(generator);
    if result.is_err() {
        *generator = before;
    }
    result
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("prior", &self.prior).field("options", &self.options).finish()
    }
}
