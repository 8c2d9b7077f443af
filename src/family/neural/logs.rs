//! Demonstrations as network inputs, and their likelihood under each type.

use std::ops::Range;

use super::NeuralSpec;
use super::batch::Batch;
use super::network::{Activations, Layout};
use super::scaling::Scaling;
use crate::data::{Decision, Demonstrations, Observation};
use crate::error::Result;
use crate::fit::{FitRun, log_trusted, parallel};
use crate::math::dense::Entry;
use crate::math::slices::{add_scaled, exp_shifted, log_sum_exp};
use crate::memory;

/// The decisions in one forward pass, and about as many as are in one task.
const BATCH: usize = 32;
const TASK: usize = 1024;
/// No choice is less likely than this, so the product over a batch does not underflow.
const LEAST_CHANCE: f64 = 1e-9;

pub(super) struct Logs<'a> {
    spec: &'a NeuralSpec,
    demos: &'a Demonstrations,
    /// The row of each episode's first decision, and last the number of rows.
    first_rows: Vec<usize>,
    starts: Vec<usize>,
    entries: Vec<Entry>,
    /// Each episode's log-likelihood under the reference prior, which has no favourite action.
    under_reference: Vec<f64>,
    tasks: Vec<Range<usize>>,
}

/// The log-probability of any allowed action, to someone with no preference.
pub(super) fn log_uniform(observation: &Observation, actions: usize) -> f64 {
    -((0..actions).filter(|&action| observation.allows(action)).count() as f64).ln()
}

/// Multiplies each type's `chances` by its softmax probability of `action`, or by [`LEAST_CHANCE`] if that is more.
///
/// `logits` holds the types in turn, and `scratch` is as long.
pub(super) fn weigh_choice(
    observation: &Observation,
    action: usize,
    logits: &[f32],
    scratch: &mut [f64],
    chances: &mut [f64],
) {
    let (types, actions) = (chances.len(), logits.len() / chances.len());
    for (other, gaps) in scratch.chunks_exact_mut(types).enumerate() {
        let excluded = if observation.allows(other) { 0.0 } else { f64::NEG_INFINITY };
        for (gap, logits) in gaps.iter_mut().zip(logits.chunks_exact(actions)) {
            *gap = f64::from(logits[other] - logits[action]).min(100.0) + excluded;
        }
    }
    exp_shifted(scratch, 0.0);
    let (totals, rest) = scratch.split_at_mut(types);
    rest.chunks_exact(types).for_each(|odds| totals.iter_mut().zip(odds).for_each(|(total, odds)| *total += odds));
    chances.iter_mut().zip(totals).for_each(|(chance, total)| *chance *= total.recip().max(LEAST_CHANCE));
}

impl<'a> Logs<'a> {
    pub fn new(run: &FitRun, spec: &'a NeuralSpec, demos: &'a Demonstrations, scaling: &Scaling) -> Result<Self> {
        let (mut first_rows, mut starts, mut entries, mut tasks) = (vec![0], vec![0], Vec::new(), Vec::new());
        let mut under_reference = memory::filled(demos.distinct(), 0.0)?;
        let mut task_start = 0;
        for (index, episode) in demos.episodes().enumerate() {
            for Decision { observation, .. } in episode.decisions() {
                memory::reserve(&mut entries, spec.observation_len)?;
                scaling.for_each_active(observation.values, |index, value| entries.push(scaling.input(index, value)));
                memory::push(&mut starts, entries.len())?;
                under_reference[index] += log_uniform(&observation, spec.actions);
            }
            memory::push(&mut first_rows, starts.len() - 1)?;
            if first_rows[index + 1] - first_rows[task_start] >= TASK || index + 1 == demos.distinct() {
                memory::push(&mut tasks, task_start..index + 1)?;
                task_start = index + 1;
                run.progress(task_start as f64 / demos.distinct() as f64)?;
            }
        }
        Ok(Self { spec, demos, first_rows, starts, entries, under_reference, tasks })
    }

    pub fn episodes(&self) -> usize {
        self.demos.distinct()
    }

    pub fn count(&self, episode: usize) -> f64 {
        self.demos.episode(episode).count()
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn len(&self, episode: usize) -> usize {
        self.first_rows[episode + 1] - self.first_rows[episode]
    }

    pub fn decision(&self, episode: usize, time: usize) -> Decision<'a> {
        self.demos.episode(episode).decision(time)
    }

    pub fn inputs(&self, episode: usize, time: usize) -> &[Entry] {
        let row = self.first_rows[episode] + time;
        &self.entries[self.starts[row]..self.starts[row + 1]]
    }

    /// `ln P(τ; μ)` with the reference mixed in, from the episode's `scores` under the types, which it overwrites.
    pub fn log_marginal(&self, episode: usize, scores: &mut [f64], log_weights: &[f64], trust: f64) -> f64 {
        if scores.is_empty() {
            return self.under_reference[episode];
        }
        add_scaled(scores, 1.0, log_weights);
        log_trusted(trust, log_sum_exp(scores), self.under_reference[episode])
    }

    /// Passes each episode, with its log-likelihood under each of the network's types, to `verdict`.
    pub fn judge<R: Send>(
        &self,
        run: &FitRun,
        layout: &Layout,
        weights: &[f32],
        verdict: impl Fn(usize, &mut [f64]) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (outputs, types) = (layout.outputs(), layout.outputs() / self.spec.actions);
        let verdicts = parallel::map(run, self.tasks.iter().cloned(), |episodes| {
            let (mut batch, mut pass) =
                (Batch::new(BATCH, self.spec.observation_len)?, Activations::new(layout, BATCH)?);
            let (mut logits, mut scratch) = (memory::filled(BATCH * outputs, 0.0)?, memory::filled(outputs, 0.0)?);
            let (mut scores, mut chances) = (memory::filled(types, 0.0)?, memory::filled(types, 1.0)?);
            let mut judge_one = |episode| {
                scores.fill(0.0);
                for times in parallel::blocks(if types == 0 { 0 } else { self.len(episode) }, BATCH) {
                    batch.fill(times.clone().map(|time| self.inputs(episode, time)));
                    pass.evaluate(layout, weights, &batch, &mut logits);
                    for (time, logits) in times.zip(logits.chunks_exact(outputs)) {
                        let Decision { observation, action, .. } = self.decision(episode, time);
                        weigh_choice(&observation, action, logits, &mut scratch, &mut chances);
                    }
                    for (score, chance) in scores.iter_mut().zip(&mut chances) {
                        *score += std::mem::replace(chance, 1.0).ln();
                    }
                }
                verdict(episode, &mut scores)
            };
            episodes.map(&mut judge_one).collect::<Result<Vec<R>>>()
        })?;
        let mut all = memory::with_capacity(self.episodes())?;
        all.extend(verdicts.into_iter().flatten());
        Ok(all)
    }
}
