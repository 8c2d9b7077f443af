//! One task's posterior, and the policies drawn from it.

use std::sync::Arc;

use get_size2::GetSize;
use rand::Rng;

use super::estimate::Estimate;
use super::history::History;
use super::hypotheses::Hypotheses;
use super::plan::{Outlook, Plan};
use super::policy::{Advice, TabularPolicy};
use super::prior::TabularPrior;
use crate::codec::{Decoder, Encoder};
use crate::data::{Observation, Step};
use crate::error::{Result, check_all_finite, ensure};
use crate::family::{Agent, Exactness, Policy, own_policy};
use crate::math::random::Generator;
use crate::memory;

/// Where every action is chancy, a type that was borne out is followed until its action has this many tries.
const TRIES_ON_TRUST: f64 = 20.0;
/// It is followed at this share of those steps, so that it and the plan cannot undo each other for long.
const FIRMNESS: f32 = 0.8;
/// Action probabilities come from as many draws as fit in this many backups, within `DRAWS`.
const BACKUPS: usize = 1 << 26;
const DRAWS: (usize, usize) = (32, 512);

/// The hypotheses are weighed again once the steps since the last time are worth this much.
/// A step whose outcome has been seen `n` times is worth `1/n`.
const NEWS: f64 = 0.5;

#[derive(GetSize)]
pub(super) struct TabularAgent {
    posterior: Posterior,
    /// As they were last weighed for a policy. Queries weigh a copy, so that they change nothing.
    hypotheses: Hypotheses,
    news: f64,
    /// Room for the plans that no caller sees.
    scratch: TabularPolicy,
}

#[derive(GetSize)]
struct Posterior {
    #[get_size(ignore)]
    prior: Arc<TabularPrior>,
    history: History,
    /// Each type's log-likelihood of the experts' choices in this task, relative to the reference's.
    advice: Vec<f64>,
    estimate: Estimate,
    /// For each pair, whether the type drawn last takes it.
    favoured: Vec<bool>,
}

impl TabularAgent {
    pub fn new(prior: Arc<TabularPrior>) -> Result<Self> {
        let (spec, kinds) = (prior.spec, prior.weights.len());
        let posterior = Posterior {
            prior,
            history: History::new(spec)?,
            advice: memory::filled(kinds, 0.0)?,
            estimate: Estimate::new(spec)?,
            favoured: memory::with_capacity(spec.pairs())?,
        };
        Ok(Self { posterior, hypotheses: Hypotheses::new(kinds), news: NEWS, scratch: TabularPolicy::new(spec)? })
    }

    fn add_news(&mut self, news: f64) {
        self.news = (self.news + news).min(NEWS);
    }
}

impl Posterior {
    /// Brings the estimate up to date and, given enough `news`, the hypotheses. Overwrites `scratch`.
    fn refresh(&mut self, hypotheses: &mut Hypotheses, news: f64, scratch: &mut Plan) {
        self.estimate.refresh(&self.history, self.prior.spec.actions);
        if news >= NEWS {
            scratch.make(&self.estimate, Outlook::Settled, None, None);
            hypotheses.weigh(&self.prior, &self.history, &self.estimate, scratch, &self.advice);
        }
    }

    fn sample(&mut self, hypotheses: &Hypotheses, generator: &mut Generator, policy: &mut TabularPolicy) {
        let (kind, outlook) = hypotheses.draw(generator);
        policy.seed = generator.next_u64();
        self.fill(kind, outlook, Some(generator), policy);
    }

    /// Plans for a hypothesis: on a draw from the posterior, or without a generator on its mean.
    fn fill(
        &mut self,
        kind: Option<usize>,
        outlook: Outlook,
        generator: Option<&mut Generator>,
        policy: &mut TabularPolicy,
    ) {
        let Self { prior, history, estimate, favoured, .. } = self;
        let (actions, hopeful) = (prior.spec.actions, matches!(outlook, Outlook::Hopeful(_)));
        let tries_on_trust = if generator.is_some() { TRIES_ON_TRUST * estimate.chanciness } else { 0.0 };
        favoured.clear();
        favoured.resize(estimate.pairs.len(), false);
        policy.advice.clear();
        for tally in kind.iter().flat_map(|&kind| prior.tallies.iter().filter(move |tally| tally.kind as usize == kind))
        {
            let firmness = history.nodes.find(tally.state as usize).map_or(1.0, |node| {
                let (first, action) = ((node - 1) * actions, tally.action as usize);
                let pairs = &estimate.pairs[first..][..actions];
                favoured[first + action] = true;
                if hopeful || pairs.iter().all(|pair| pair.tries == 0.0) {
                    1.0
                } else {
                    FIRMNESS * f32::from(pairs[action].tries < tries_on_trust)
                }
            });
            // Squaring leaves out most of the experts' slips, and keeps the ways that they often took.
            let weight = (tally.count as f32).powi(2);
            policy.advice.push(Advice { state: tally.state, action: tally.action, weight, firmness });
        }
        policy.imitates = hopeful;
        policy.nodes.copy_from(&history.nodes);
        policy.plan.make(estimate, outlook, generator, (kind.is_some() && !hopeful).then_some(favoured));
    }
}

impl Agent for TabularAgent {
    fn sample_policy(&mut self, generator: &mut Generator, policy: &mut dyn Policy) -> Result<()> {
        let policy: &mut TabularPolicy = own_policy(policy)?;
        self.posterior.refresh(&mut self.hypotheses, self.news, &mut policy.plan);
        self.news %= NEWS;
        self.posterior.sample(&self.hypotheses, generator, policy);
        Ok(())
    }

    fn greedy_policy(&mut self, _: &mut Generator, policy: &mut dyn Policy) -> Result<()> {
        let policy: &mut TabularPolicy = own_policy(policy)?;
        let mut hypotheses = self.hypotheses.clone();
        self.posterior.refresh(&mut hypotheses, self.news, &mut policy.plan);
        policy.seed = 0;
        self.posterior.fill(hypotheses.likeliest_kind(), Outlook::Settled, None, policy);
        Ok(())
    }

    fn check_step(&self, step: &Step) -> Result<()> {
        ensure!(
            step.expert_choice || step.terminated || step.next_observation.is_some(),
            InvalidArgument,
            "next_observation is needed unless the episode terminated"
        );
        Ok(())
    }

    fn update(&mut self, _: &mut Generator, step: &Step) -> Result<()> {
        let Posterior { prior, history, advice, .. } = &mut self.posterior;
        if step.expert_choice {
            prior.add_evidence(&step.observation, step.action, advice);
            self.news = NEWS;
        } else {
            let seen = history.record(step);
            self.add_news(1.0 / seen);
        }
        Ok(())
    }

    fn forget(&mut self, _: &mut Generator, kept: f64) -> Result<()> {
        self.posterior.history.forget(kept);
        self.posterior.advice.iter_mut().for_each(|total| *total *= kept);
        self.add_news(1.0 - kept);
        Ok(())
    }

    fn reset(&mut self, _: &mut Generator) -> Result<()> {
        self.posterior.history.clear();
        self.posterior.advice.fill(0.0);
        self.news = NEWS;
        Ok(())
    }

    fn action_probabilities(
        &mut self,
        generator: &mut Generator,
        observation: &Observation,
        probabilities: &mut [f64],
    ) -> Result<Exactness> {
        let Self { posterior, scratch, .. } = self;
        let mut hypotheses = self.hypotheses.clone();
        posterior.refresh(&mut hypotheses, self.news, &mut scratch.plan);
        let backups = (posterior.history.outcomes().len() + 1).saturating_mul(posterior.prior.spec.horizon);
        let draws = (BACKUPS / backups).clamp(DRAWS.0, DRAWS.1);
        probabilities.fill(0.0);
        for _ in 0..draws {
            posterior.sample(&hypotheses, generator, scratch);
            probabilities[scratch.choose(observation)] += 1.0;
        }
        probabilities.iter_mut().for_each(|count| *count /= draws as f64);
        Ok(Exactness::Estimated)
    }

    fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.news, &self.posterior.advice))?;
        self.hypotheses.save(output)?;
        self.posterior.history.save(output)
    }

    fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        self.news = input.take()?;
        ensure!((0.0..=NEWS).contains(&self.news), InvalidFile, "the news since the last weighing is out of range");
        input.fill("the types' evidence", &mut self.posterior.advice)?;
        check_all_finite("the types' evidence", &self.posterior.advice)?;
        self.hypotheses.restore(input)?;
        self.posterior.history.restore(input)
    }

    fn memory(&self) -> usize {
        self.get_size()
    }
}
