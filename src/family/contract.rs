//! The four traits of a family.
//!
//! Everywhere: a method that fails changes nothing, its outputs included. Methods of [`Agent`] and
//! [`Policy`] never allocate, `save` and `restore` aside. Whatever is read from a [`Decoder`] is
//! checked, so that no bytes can lead to a panic, a hang or a number that is not finite.

use std::any::Any;
use std::sync::Arc;

use super::AgentOptions;
use crate::codec::{Decoder, Encoder};
use crate::data::{Demonstrations, Observation, Shape, Step};
use crate::error::{Result, error};
use crate::fit::{FitReport, FitRun};
use crate::math::random::Generator;

/// A checked spec.
pub(crate) trait Model: Any + Send + Sync {
    /// The name under which the family is saved.
    fn family(&self) -> &'static str;

    fn shape(&self) -> Shape;

    /// Writes the spec. Two models are the same exactly when they write the same bytes.
    fn save(&self, output: &mut Encoder) -> Result<()>;

    /// The prior without demonstrations, `μ0`.
    fn reference_prior(self: Arc<Self>) -> Result<Arc<dyn Prior>>;

    /// Fits a prior to at least one demonstration. The interface fills in the report's method, trust and counts.
    fn fit(self: Arc<Self>, demos: &Demonstrations, run: &FitRun) -> Result<(Arc<dyn Prior>, FitReport)>;

    /// Reads what [`Prior::save`] wrote.
    fn load_prior(self: Arc<Self>, input: &mut Decoder) -> Result<Arc<dyn Prior>>;

    /// Room for a policy of any agent of this model, whatever its prior and rule.
    fn new_policy(self: Arc<Self>) -> Result<Box<dyn Policy>>;

    /// The bytes held, without what other handles own.
    fn memory(&self) -> usize;
}

/// A distribution over contexts, with the reference mixed in.
pub(crate) trait Prior: Any + Send + Sync {
    /// `Σ ln P(τ; μ)` over the demonstrations.
    fn score(&self, demos: &Demonstrations, run: &FitRun) -> Result<f64>;

    /// An agent that has seen nothing, with all the memory that it will ever need.
    fn new_agent(self: Arc<Self>, options: &AgentOptions, generator: &mut Generator) -> Result<Box<dyn Agent>>;

    /// The normals over the context, heaviest first, whose weights sum to 1 before the reference is mixed in.
    fn components(&self) -> Result<Vec<Component>> {
        Err(error!(Unsupported, "this family's prior is not a mixture of normals"))
    }

    fn save(&self, output: &mut Encoder) -> Result<()>;

    fn memory(&self) -> usize;
}

/// One task's posterior. It takes all randomness from the generator passed in, and keeps no draws
/// for later decisions, so that reseeding takes effect at once.
pub(crate) trait Agent: Any + Send {
    fn sample_policy(&mut self, generator: &mut Generator, policy: &mut dyn Policy) -> Result<()>;

    /// Fills in the best policy without exploration. Later decisions are as they would have been.
    fn greedy_policy(&mut self, generator: &mut Generator, policy: &mut dyn Policy) -> Result<()>;

    /// Checks what the shape cannot: the range of a reward, or a kind of feedback.
    fn check_step(&self, step: &Step) -> Result<()>;

    /// Learns from a step that passed [`Self::check_step`].
    fn update(&mut self, generator: &mut Generator, step: &Step) -> Result<()>;

    /// Learns from all the steps or none. Override it if [`Self::update`] can fail.
    fn update_batch(&mut self, generator: &mut Generator, steps: &mut dyn Iterator<Item = Step<'_>>) -> Result<()> {
        for step in steps {
            self.update(generator, &step)?;
        }
        Ok(())
    }

    /// Raises the likelihood of all that was seen to the power `kept`, strictly between 0 and 1.
    fn forget(&mut self, generator: &mut Generator, kept: f64) -> Result<()>;

    /// Goes back to the prior.
    fn reset(&mut self, generator: &mut Generator) -> Result<()>;

    /// The chance of each action under a newly sampled policy. Later decisions are as they would have been.
    fn action_probabilities(
        &mut self,
        generator: &mut Generator,
        observation: &Observation,
        probabilities: &mut [f64],
    ) -> Result<Exactness>;

    /// The context's posterior means and standard deviations. Called only if the shape has a context.
    fn context_moments(&mut self, _: &mut Generator, _means: &mut [f64], _deviations: &mut [f64]) -> Result<()> {
        Err(error!(Unsupported, "this family's contexts have no moments"))
    }

    fn report(&mut self) -> Result<PosteriorReport> {
        Err(error!(Unsupported, "this family's posterior is not a set of weighted contexts"))
    }

    /// Writes all that later decisions depend on, in a way that is the same on every processor.
    fn save(&self, output: &mut Encoder) -> Result<()>;

    /// Reads it back over a new agent of the same prior and options, which is dropped on failure.
    fn restore(&mut self, input: &mut Decoder) -> Result<()>;

    fn memory(&self) -> usize;
}

/// One draw, frozen: it shares nothing mutable with its agent. It is used only once filled in.
pub(crate) trait Policy: Any + Send {
    /// The best action that the mask allows. The same observation always gives the same action.
    fn act(&mut self, observation: &Observation) -> Result<usize>;

    /// Copies out the drawn context. Called only if the shape has one.
    fn context(&mut self, _context: &mut [f64]) -> Result<()> {
        Err(error!(Unsupported, "this family's policies show no context"))
    }

    fn memory(&self) -> usize;
}

/// A family's own type of policy.
#[inline]
pub(crate) fn own_policy<P: Policy>(policy: &mut dyn Policy) -> Result<&mut P> {
    (policy as &mut dyn Any).downcast_mut().ok_or_else(|| error!(ModelMismatch, "the policy is of another family"))
}

/// One normal of a mixture over contexts.
#[derive(Clone, Debug, PartialEq)]
pub struct Component {
    /// Its share of the mixture.
    pub weight: f64,
    /// The mean of each of the context's values.
    pub mean: Vec<f64>,
    /// Their covariance matrix, row by row.
    pub covariance: Vec<f64>,
}

/// How action probabilities were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exactness {
    /// By enumeration or quadrature.
    Exact,
    /// From random draws.
    Estimated,
}

/// Tells how sure an agent is, and how well its model fits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PosteriorReport {
    /// The posterior's entropy, in nats. It falls as the agent grows sure.
    pub entropy: f64,
    /// The number of equally weighted contexts that the posterior's weights are worth.
    pub effective_sample_size: f64,
    /// The log-probability of all steps seen, each predicted before it was learned from.
    pub log_evidence: f64,
    /// The latest step's term in that sum. It stays low when no context fits.
    pub last_log_evidence: f64,
}
