//! One gradient step of every member on a shared batch, and the scratch memory for it.

use get_size2::GetSize;

use super::NeuralModel;
use super::bellman::{Backup, Bellman};
use super::ensemble::Member;
use super::gradient::{Gradient, Reach};
use super::network::Activations;
use super::replay::Replay;
use super::scaling::Scaling;
use super::sights::Sights;
use crate::error::Result;
use crate::math::dense::{Adam, Pick};
use crate::memory;

/// Sparse inputs' weights move this much faster, as a batch seldom reaches them and each concerns few states.
const SPARSE_HASTE: f64 = 8.0;

#[derive(GetSize)]
pub(super) struct Trainer {
    /// The batch's slots in the replay.
    pub slots: Vec<usize>,
    /// For each slot and member, the prior function's values at the observation, then at the next; −∞ if masked.
    cache: Vec<f32>,
    /// Changes with the scaling of observations, which makes the cache stale.
    pub cache_version: u64,
    /// The weights that may differ from the targets'.
    pub unsynced: Reach,
    uncached: Vec<usize>,
    /// The batch's steps, and their part of the cache.
    backups: Vec<Backup>,
    priors: Vec<f32>,
    sights: [Sights; 2],
    pass: Activations,
    picks: Vec<Pick>,
    gradient: Gradient,
    reach: Reach,
}

impl Trainer {
    pub fn new(model: &NeuralModel) -> Result<Self> {
        let NeuralModel { spec, layout, .. } = model;
        Ok(Self {
            slots: memory::with_capacity(spec.batch)?,
            cache: memory::with_capacity(model.replay_steps * spec.members * 2 * spec.actions)?,
            cache_version: 1,
            unsynced: Reach::new(layout)?,
            uncached: memory::with_capacity(spec.batch)?,
            backups: memory::with_capacity(spec.batch)?,
            priors: memory::with_capacity(spec.batch * spec.members * 2 * spec.actions)?,
            sights: [Sights::new(spec, 0)?, Sights::new(spec, 1)?],
            pass: Activations::new(layout, spec.batch)?,
            picks: memory::with_capacity(2 * spec.batch)?,
            gradient: Gradient::new(layout, spec.batch)?,
            reach: Reach::new(layout)?,
        })
    }

    /// Reads the steps in `slots`.
    pub fn load(
        &mut self,
        model: &NeuralModel,
        members: &[Member],
        replay: &mut Replay,
        scaling: &Scaling,
        bellman: &Bellman,
    ) {
        self.cache_prior_functions(model, members, replay, scaling);
        self.backups.clear();
        self.backups.extend(self.slots.iter().map(|&slot| bellman.backup(&replay.slots[slot])));
        self.priors.clear();
        let per_slot = members.len() * 2 * model.spec.actions;
        self.slots.iter().for_each(|slot| self.priors.extend_from_slice(&self.cache[slot * per_slot..][..per_slot]));
        self.sights.iter_mut().for_each(|sights| sights.gather(&self.slots, replay, scaling));
        self.reach.clear();
        self.reach.add_batch(&model.layout, &self.sights[0].batch);
        self.unsynced.add_batch(&model.layout, &self.sights[0].batch);
    }

    /// Evaluates the prior functions on the batch's steps that lack them. They are frozen, so once is enough.
    fn cache_prior_functions(
        &mut self,
        model: &NeuralModel,
        members: &[Member],
        replay: &mut Replay,
        scaling: &Scaling,
    ) {
        let (version, actions) = (self.cache_version, model.spec.actions);
        let is_stale = |&&slot: &&usize| std::mem::replace(&mut replay.slots[slot].cached, version) != version;
        self.uncached.clear();
        self.uncached.extend(self.slots.iter().filter(is_stale));
        let Some(last) = self.uncached.iter().max() else { return };
        self.cache.resize(self.cache.len().max((last + 1) * members.len() * 2 * actions), 0.0);
        for (which, sights) in self.sights.iter_mut().enumerate() {
            sights.gather(&self.uncached, replay, scaling);
            for (index, member) in members.iter().enumerate() {
                sights.evaluate(&mut self.pass, &model.layout, &member.prior);
                for (step, &slot) in self.uncached.iter().enumerate() {
                    let cached = &mut self.cache[(2 * (slot * members.len() + index) + which) * actions..];
                    let allowed = &replay.allowed(slot)[which * actions..];
                    for ((cached, &value), &allowed) in cached.iter_mut().zip(sights.values(step, actions)).zip(allowed)
                    {
                        *cached = if allowed { value } else { f32::NEG_INFINITY };
                    }
                }
            }
        }
    }

    /// Moves the `index`th member down the loaded batch's loss.
    pub fn teach(
        &mut self,
        NeuralModel { spec, layout, .. }: &NeuralModel,
        (index, Member { trained, target, moments, .. }): (usize, &mut Member),
        bellman: &Bellman,
        adam: Adam,
    ) {
        let Self { sights: [now, next], pass, picks, gradient, .. } = self;
        next.evaluate(pass, layout, target);
        now.evaluate(pass, layout, trained);
        picks.clear();
        for &step in &now.order {
            let (priors, next_priors) =
                self.priors[2 * (step * spec.members + index) * spec.actions..].split_at(spec.actions);
            let values = [[now.values(step, spec.actions), priors], [next.values(step, spec.actions), next_priors]];
            bellman.add_slopes((now.rows[step], &self.backups[step]), index, values, picks);
        }
        gradient.find(layout, trained, &now.batch, pass, picks);
        let (tail, input_rows) = self.reach.spans().split_at(1);
        adam.descend(tail, trained, moments, &mut gradient.values);
        let haste = if now.batch.dense.is_empty() { SPARSE_HASTE } else { 1.0 };
        adam.faster(haste).descend(input_rows, trained, moments, &mut gradient.values);
    }

    /// Copies a trained network to its target.
    pub fn sync(&self, Member { trained, target, .. }: &mut Member) {
        self.unsynced.spans().iter().for_each(|span| target[span.clone()].copy_from_slice(&trained[span.clone()]));
    }
}
