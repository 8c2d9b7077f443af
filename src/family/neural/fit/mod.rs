//! Fits the experts' types, and weighs them by their shares or by the max-entropy dual.

mod clustering;
mod imitation;

use std::sync::Arc;

use clustering::Clustering;

use super::NeuralModel;
use super::likeness::Likeness;
use super::logs::Logs;
use super::prior::{LEAST_LOG_WEIGHT, MAX_GUIDANCE, NeuralPrior};
use super::scaling::Normaliser;
use crate::data::Demonstrations;
use crate::error::Result;
use crate::fit::{FitReport, FitRun, Likelihoods, Method, Row, max_entropy};
use crate::math::slices::log_sum_exp;
use crate::memory;

/// What a nat of a type's preference is worth, in ranges of returns, unless a finite `β` says.
const DEFAULT_GUIDANCE: f64 = 0.05;
/// About this many episodes are enough to tell which types are alike.
const PROFILED_EPISODES: usize = 512;

pub(super) fn fit(model: Arc<NeuralModel>, demos: &Demonstrations, run: &FitRun) -> Result<(NeuralPrior, FitReport)> {
    let spec = &model.spec;
    let normaliser = normalise(&run.stage(0.0, 0.02), spec.observation_len, demos)?;
    let logs = Logs::new(&run.stage(0.02, 0.04), spec, demos, &normaliser.scaling)?;
    let mut clustering = Clustering::find(&run.stage(0.04, 0.85), spec, &logs)?;
    let (mut log_weights, report) = match run.options.method {
        Method::Parametric => (clustering.log_shares(), FitReport::default()),
        Method::MaxEntropy => tilt(&run.stage(0.85, 0.96), &logs, &mut clustering)?,
    };
    log_weights.iter_mut().for_each(|log_weight| *log_weight = log_weight.max(LEAST_LOG_WEIGHT));
    let total = log_sum_exp(&log_weights);
    log_weights.iter_mut().for_each(|log_weight| *log_weight -= total);

    let likeness = compare(&run.stage(0.96, 0.98), &logs, &clustering)?;
    let mut network = clustering.types.weights;
    // What no expert saw says nothing about their choices.
    for input in (0..spec.observation_len).filter(|&input| !normaliser.scaling.has_seen(input)) {
        network[model.layout.input_row(input)].fill(0.0);
    }
    let beta = run.options.beta.unwrap_or(f64::INFINITY);
    let guidance = if beta.is_finite() { 1.0 / (beta * spec.return_range()) } else { DEFAULT_GUIDANCE };
    let prior = NeuralPrior {
        model: model.clone(),
        trust: run.options.trust,
        guidance: guidance.min(MAX_GUIDANCE),
        layout: clustering.types.layout,
        log_weights,
        likeness,
        normaliser,
        network,
    };
    let report = FitReport {
        iterations: clustering.steps + report.iterations,
        log_likelihood: prior.log_likelihood(&logs, &run.stage(0.98, 1.0))?,
        effective_sample_size: 1.0 / prior.log_weights.iter().map(|log_weight| (2.0 * log_weight).exp()).sum::<f64>(),
        beta,
        ..report
    };
    Ok((prior, report))
}

fn normalise(run: &FitRun, observation_len: usize, demos: &Demonstrations) -> Result<Normaliser> {
    let (mut normaliser, mut features) = (Normaliser::new(observation_len)?, memory::with_capacity(observation_len)?);
    for (index, episode) in demos.episodes().enumerate() {
        if index % 64 == 0 {
            run.progress(index as f64 / demos.distinct() as f64)?;
        }
        for decision in episode.decisions() {
            normaliser
                .scaling
                .for_each_active(decision.observation.values, |index, value| features.push((index, value)));
            normaliser.observe(features.drain(..));
        }
    }
    normaliser.conclude();
    Ok(normaliser)
}

fn compare(run: &FitRun, logs: &Logs, clustering: &Clustering) -> Result<Likeness> {
    let stride = logs.episodes().div_ceil(PROFILED_EPISODES);
    let mut profiles = logs.judge(run, &clustering.types.layout, &clustering.types.weights, |episode, scores| {
        let scores = if episode % stride == 0 { &*scores } else { &[] };
        memory::collect(scores.iter().map(|score| (-score / logs.len(episode) as f64).max(0.0).sqrt()))
    })?;
    profiles.retain(|profile| !profile.is_empty());
    Likeness::measure(clustering.len(), &profiles)
}

/// Solves the max-entropy dual over the types and posterior draws around them, under which every type weighs the same.
fn tilt(run: &FitRun, logs: &Logs, clustering: &mut Clustering) -> Result<(Vec<f64>, FitReport)> {
    let parents = clustering.add_draws(&run.stage(0.0, 0.4))?;
    let siblings = |parent| parents.iter().filter(|&other| other == parent).count() as f64;
    let log_reference = parents.iter().map(|parent| -siblings(parent).ln()).collect();
    let (layout, weights) = (&clustering.types.layout, &clustering.types.weights);
    let rows =
        logs.judge(&run.stage(0.4, 0.5), layout, weights, |episode, scores| Row::new(logs.count(episode), scores))?;
    let tilt = max_entropy::fit(&run.stage(0.5, 1.0), &Likelihoods::new(log_reference, rows))?;
    Ok((tilt.log_weights, tilt.report))
}
