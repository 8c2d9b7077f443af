//! A frozen draw: some members' mean values, a type's preferences, or both.

use std::sync::Arc;

use get_size2::GetSize;

use super::NeuralModel;
use super::batch::Batch;
use super::dither::Dither;
use super::ensemble::Member;
use super::floats::Floats;
use super::network::{Activations, Layout};
use super::prior::NeuralPrior;
use super::scaling::{Features, Scaling};
use crate::data::Observation;
use crate::error::Result;
use crate::family::Policy;
use crate::memory;

/// A type's objection to an action counts up to this many nats, so that values can overrule it.
const MAX_OBJECTION: f32 = 5.0;

/// Runs networks on one observation.
#[derive(GetSize)]
pub(super) struct Evaluator {
    /// Room for its active features.
    indices: Vec<u32>,
    values: Vec<f64>,
    batch: Batch,
    pass: Activations,
    outputs: Vec<f32>,
}

impl Evaluator {
    pub fn new(model: &NeuralModel, outputs: usize) -> Result<Self> {
        Ok(Self {
            indices: memory::filled(model.spec.observation_len, 0)?,
            values: memory::filled(model.spec.observation_len, 0.0)?,
            batch: Batch::new(1, model.spec.observation_len)?,
            pass: Activations::new(&model.layout, 1)?,
            outputs: memory::filled(outputs, 0.0)?,
        })
    }

    pub fn look(&mut self, scaling: &Scaling, observation: &Observation) {
        let (indices, values, mut active) = (&mut self.indices[..], &mut self.values[..], 0);
        scaling.for_each_active(observation.values, |index, value| {
            (indices[active], values[active]) = (index, value);
            active += 1;
        });
        self.batch.fill([(scaling, Features { indices: &indices[..active], values: &values[..active] })].into_iter());
    }

    /// A network's outputs at the observation last looked at.
    pub fn outputs(&mut self, layout: &Layout, weights: &[f32]) -> &[f32] {
        self.pass.evaluate(layout, weights, &self.batch, &mut self.outputs);
        &self.outputs[..layout.outputs()]
    }

    /// Sets `sums` to the sum of the networks' outputs.
    pub fn sum<'a>(&mut self, layout: &Layout, networks: impl Iterator<Item = &'a [f32]>, sums: &mut [f32]) {
        sums.fill(0.0);
        for weights in networks {
            sums.iter_mut().zip(self.outputs(layout, weights)).for_each(|(sum, output)| *sum += output);
        }
    }
}

/// The best action by `values`, less `guidance` for each nat by which a type prefers another.
pub(super) fn guided_action(observation: &Observation, values: &[f32], logits: &[f32], guidance: f32) -> usize {
    let favourite = logits[observation.best_action(logits)];
    let score = |(value, logit): (&f32, &f32)| value - guidance * (favourite - logit).min(MAX_OBJECTION);
    observation.best_action(values.iter().zip(logits).map(score))
}

#[derive(GetSize)]
pub(super) struct NeuralPolicy {
    #[get_size(ignore)]
    model: Arc<NeuralModel>,
    /// Each member's trained and prior network in turn; the first `members` pairs are in use.
    networks: Floats,
    members: usize,
    scaling: Scaling,
    guide: Floats,
    guide_scaling: Scaling,
    guidance: Option<f32>,
    evaluator: Evaluator,
    values: Vec<f32>,
    pub dither: Option<Dither>,
}

impl NeuralPolicy {
    pub fn new(model: Arc<NeuralModel>) -> Result<Self> {
        let NeuralModel { spec, layout, .. } = &*model;
        Ok(Self {
            networks: Floats::zeros(2 * spec.members * layout.len())?,
            members: 0,
            scaling: Scaling::new(spec.observation_len)?,
            guide: Floats::zeros(layout.len())?,
            guide_scaling: Scaling::new(spec.observation_len)?,
            guidance: None,
            evaluator: Evaluator::new(&model, spec.actions)?,
            values: memory::filled(spec.actions, 0.0)?,
            dither: None,
            model,
        })
    }

    /// Acts on the members' mean value, without a guide.
    pub fn set_members(&mut self, members: &[Member], scaling: &Scaling) {
        let sources = members.iter().flat_map(|member| [&member.trained, &member.prior]);
        for (network, source) in self.networks.chunks_exact_mut(self.model.layout.len()).zip(sources) {
            network.copy_from_slice(source);
        }
        self.scaling.copy_from(scaling);
        (self.members, self.guidance) = (members.len(), None);
    }

    /// Leans toward one of the prior's types, or follows it if there are no members.
    pub fn set_guide(&mut self, prior: &NeuralPrior, kind: usize, guidance: f32) {
        self.model.layout.extract(&mut self.guide, (&prior.layout, &prior.network), kind * self.model.spec.actions);
        self.guide_scaling.copy_from(&prior.normaliser.scaling);
        self.guidance = Some(guidance * self.members as f32);
    }
}

impl Policy for NeuralPolicy {
    fn act(&mut self, observation: &Observation) -> Result<usize> {
        if let Some(action) = self.dither.and_then(|dither| dither.action(observation, self.model.spec.actions)) {
            return Ok(action);
        }
        let layout = &self.model.layout;
        if self.members > 0 {
            self.evaluator.look(&self.scaling, observation);
            let networks = self.networks.chunks_exact(layout.len()).take(2 * self.members);
            self.evaluator.sum(layout, networks, &mut self.values);
        }
        let Some(guidance) = self.guidance else { return Ok(observation.best_action(&self.values)) };
        self.evaluator.look(&self.guide_scaling, observation);
        let logits = self.evaluator.outputs(layout, &self.guide);
        Ok(match self.members {
            0 => observation.best_action(logits),
            _ => guided_action(observation, &self.values, logits, guidance),
        })
    }

    fn memory(&self) -> usize {
        self.get_size()
    }
}
