//! Fits the candidates' weights, and `β`, to demonstrations.

use std::sync::Arc;

use super::demonstrations::{Factors, Scores};
use super::features::Features;
use super::{Model, Prior};
use crate::data::{Demonstrations, Episode};
use crate::error::{Error, Result, error};
use crate::fit::{FitReport, FitRun, Likelihoods, Method, log_trusted, max_entropy, mixture, rationality};
use crate::math::slices::{add_scaled, max};
use crate::memory::{collect, copied, filled};

/// The certified distance of free weights from the best, in mean log-likelihood.
const TOLERANCE: f64 = 1e-4;
/// A softmax is polished until even the faint pull to the reference has had its effect.
const GRADIENT_GOAL: f64 = 1e-9;
/// Experts count as optimal unless a finite `β` gains this much log-likelihood: a likelihood-ratio test at about 2%.
const SIGNIFICANT_GAIN: f64 = 2.0;
/// The error in a mean log-likelihood of the profile.
const PROFILE_ERROR: f64 = 1e-4;
/// Each `β` starts from the weights of the last, with this share of the reference so that any can grow back.
const FRESH_SHARE: f64 = 0.02;

struct Problem<'a> {
    model: &'a Model,
    demos: &'a Demonstrations,
    factors: Factors<'a>,
    /// Only for the parametric method.
    features: Option<Features>,
}

pub(super) fn fit(model: &Arc<Model>, demos: &Demonstrations, run: &FitRun) -> Result<(Prior, FitReport)> {
    let options = run.options;
    let by_features = options.method == Method::Parametric && !model.spec.features.is_empty();
    let problem = Problem {
        model,
        demos,
        factors: Factors::new(model, demos, &run.stage(0.0, 0.05))?,
        features: by_features.then(|| Features::new(&model.spec.features, model.candidates())).transpose()?,
    };
    let beta = options.beta.map_or_else(|| problem.estimate_beta(&run.stage(0.05, 0.5)), Ok)?;
    let likelihoods = problem.likelihoods(&run.stage(0.5, 0.55), beta)?;
    let (log_weights, report) = problem.fit_weights(&run.stage(0.55, 1.0), &likelihoods)?;
    let trusted = (log_weights.iter().zip(&model.log_reference))
        .map(|(&fitted, &reference)| log_trusted(options.trust, fitted, reference));
    let prior = Prior::new(model, beta, trusted)?;

    let effective_sample_size = 1.0 / log_weights.iter().map(|log_weight| (2.0 * log_weight).exp()).sum::<f64>();
    Ok((prior, FitReport { beta, effective_sample_size, ..report }))
}

impl Problem<'_> {
    fn fit_weights(&self, run: &FitRun, likelihoods: &Likelihoods) -> Result<(Vec<f64>, FitReport)> {
        if run.options.method == Method::MaxEntropy {
            return max_entropy::fit(run, likelihoods).map(|tilt| (tilt.log_weights, tilt.report));
        }
        let (weights, iterations, residual) = if let Some(features) = &self.features {
            let found = features.maximise(run, likelihoods, GRADIENT_GOAL)?;
            found.check_converged()?;
            (found.weights, found.iterations, found.residual)
        } else {
            let found = mixture::maximise(run, likelihoods, &likelihoods.reference()?, TOLERANCE)?;
            (found.weights, found.iterations, found.gap)
        };
        let report = FitReport { iterations, residual, ..max_entropy::describe(run, likelihoods, &weights)? };
        Ok((collect(weights.iter().map(|weight| weight.ln()))?, report))
    }

    /// The `β` of the highest profile likelihood, or infinity if optimal experts explain the logs about as well.
    fn estimate_beta(&self, run: &FitRun) -> Result<f64> {
        let experts = self.demos.experts() as f64;
        let within = run.stage(0.0, 0.0);
        let mut start = collect(self.model.log_reference.iter().map(|log_weight| log_weight.exp()))?;
        let mut profile = |likelihoods: Likelihoods| -> Result<f64> {
            if let Some(features) = &self.features {
                return Ok(experts * features.maximise(&within, &likelihoods, PROFILE_ERROR)?.mean_log_likelihood);
            }
            let found = mixture::approach(&within, &likelihoods, &start)?;
            start = collect(likelihoods.reference()?.iter().map(|weight| FRESH_SHARE * weight))?;
            add_scaled(&mut start, 1.0 - FRESH_SHARE, &found.weights);
            Ok(experts * found.mean_log_likelihood)
        };
        let guess = 1.0 / self.factors.typical_gap().unwrap_or(self.model.plan.unit);
        let (mut best, mut sharpest) = (f64::NEG_INFINITY, (0.0, f64::NEG_INFINITY));
        let finite = rationality::estimate(run, guess, |beta| {
            let value = profile(self.likelihoods(&within, beta)?)?;
            (best, sharpest) = (best.max(value), if beta > sharpest.0 { (beta, value) } else { sharpest });
            Ok(value)
        })?;

        let is_worse = |value: f64| best - value > SIGNIFICANT_GAIN + PROFILE_ERROR * experts;
        if is_worse(sharpest.1) {
            return Ok(finite);
        }
        let scores = self.factors.scores(&within, f64::INFINITY)?;
        let erring = self.first_impossible(&scores).is_some() || is_worse(profile(self.scale(&within, scores)?)?);
        Ok(if erring { finite } else { f64::INFINITY })
    }

    fn likelihoods(&self, run: &FitRun, beta: f64) -> Result<Likelihoods> {
        let scores = self.factors.scores(&run.stage(0.0, 0.7), beta)?;
        match self.first_impossible(&scores) {
            Some(episode) => Err(self.explain(episode, beta)?),
            None => self.scale(&run.stage(0.7, 1.0), scores),
        }
    }

    fn scale(&self, run: &FitRun, scores: Scores) -> Result<Likelihoods> {
        Likelihoods::build(run, copied(&self.model.log_reference)?, self.demos.distinct(), |index, row| {
            scores.copy_row(index, row);
            Ok(self.demos.episode(index).count())
        })
    }

    fn first_impossible(&self, scores: &Scores) -> Option<Episode<'_>> {
        (0..self.demos.distinct()).find(|&index| !scores.is_possible(index)).map(|index| self.demos.episode(index))
    }

    /// Finds the step that rules out an impossible demonstration's last candidate.
    fn explain(&self, episode: Episode, beta: f64) -> Result<Error> {
        let Model { dynamics, plan, .. } = self.model;
        let (start, len) = (episode.decision(0).observation.state(), episode.len());
        let refusal = |cause: std::fmt::Arguments| {
            error!(InvalidData, "no candidate allows a demonstration of {len} steps from state {start}: {cause}")
        };
        let none_left = |scores: &[f64]| max(scores) == f64::NEG_INFINITY;
        let mut scores = filled(self.model.candidates(), 0.0)?;
        dynamics.states[start].log_start.add_to(&mut scores);
        if none_left(&scores) {
            return Ok(refusal(format_args!("none starts there")));
        }
        for (time, decision) in episode.decisions().enumerate() {
            let (state, action) = (decision.observation.state(), decision.action);
            let place = format!("at time {time}, in those that fit so far, action {action} in state {state}");
            let suboptimal = "is not optimal; if experts err, leave beta unset";
            for (sharpness, fault) in [(1.0, "does not exist"), (plan.sharpness(beta), suboptimal)] {
                plan.gaps(&decision.observation).add_log_choice(action, sharpness, &mut scores);
                if none_left(&scores) {
                    return Ok(refusal(format_args!("{place} {fault}")));
                }
            }
            if let Some(next) = episode.next_observation(time).map(|next| next.state()) {
                let outcome = dynamics.states[state].moves[action].outcome(next);
                outcome.inspect(|outcome| outcome.log_probability.add_to(&mut scores));
                if outcome.is_none() || none_left(&scores) {
                    return Ok(refusal(format_args!("{place} cannot lead to state {next}")));
                }
            }
        }
        Ok(refusal(format_args!("its likelihood underflows at a beta of {beta:e}")))
    }
}
