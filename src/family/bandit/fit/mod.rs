//! Fits a bandit's prior.
//!
//! Optimal experts who saw all arms reveal only the best one, and are fitted by quadrature in
//! `best_arm`. Any others are fitted on drawn contexts in `sampled`.

mod atoms;
mod best_arm;
mod compression;
mod parametric;
mod sampled;

use std::sync::Arc;

use super::belief::Belief;
use super::choices::Choices;
use super::prior::{Component, Tilt};
use super::{Bandit, BanditPrior};
use crate::data::Demonstrations;
use crate::error::{Result, ensure};
use crate::fit::{FitReport, FitRun, Method};
use crate::memory;

/// The distinct demonstrations, each with the number of experts who gave it.
pub(super) struct Experts {
    distinct: Vec<(f64, Choices)>,
    could_be_optimal: bool,
}

impl Experts {
    pub fn new(demos: &Demonstrations, arms: usize) -> Result<Self> {
        let mut experts = Self { distinct: memory::with_capacity(demos.distinct())?, could_be_optimal: true };
        for episode in demos.episodes() {
            let choices = Choices::new(episode)?;
            experts.could_be_optimal = experts.could_be_optimal && choices.could_be_optimal(arms)?;
            experts.distinct.push((episode.count(), choices));
        }
        Ok(experts)
    }

    fn count(&self) -> f64 {
        self.distinct.iter().map(|(count, _)| count).sum()
    }

    /// How many experts found each arm best, if that is all that they reveal.
    fn votes(&self, arms: usize, rationality: f64) -> Result<Option<Vec<f64>>> {
        let mut votes = memory::filled(arms, 0.0)?;
        for (count, choices) in &self.distinct {
            let Some(arm) = choices.favourite().filter(|_| rationality.is_infinite()) else { return Ok(None) };
            votes[arm] += count;
        }
        Ok(Some(votes))
    }
}

/// What a method finds, before the reference is mixed in.
enum Fitted {
    /// It already includes the reference.
    Tilt(Tilt),
    Mixture(Vec<Component>),
}

impl Fitted {
    fn independent(beliefs: Vec<Belief>) -> Self {
        Self::Mixture(vec![Component { log_weight: 0.0, beliefs }])
    }
}

pub(super) fn fit(model: Arc<Bandit>, demos: &Demonstrations, run: &FitRun) -> Result<(BanditPrior, FitReport)> {
    let experts = Experts::new(demos, model.arms())?;
    let rationality = match run.options.beta {
        Some(beta) => beta * model.scale(),
        None if experts.could_be_optimal => f64::INFINITY,
        None => sampled::estimate_rationality(&run.stage(0.0, 0.2), &model, &experts)?,
    };
    ensure!(
        rationality.is_finite() || experts.could_be_optimal,
        InvalidData,
        "beta is infinite, but an expert's choices contradict each other; leave beta to be estimated"
    );

    let stage = run.stage(0.2, 0.95);
    let (fitted, report) = match (run.options.method, experts.votes(model.arms(), rationality)?) {
        (Method::MaxEntropy, Some(votes)) => best_arm::max_entropy(&stage, &model, &votes)?,
        (Method::Parametric, Some(votes)) => best_arm::parametric(&stage, &model, &votes, &model.reference)?,
        (Method::MaxEntropy, None) => sampled::max_entropy(&stage, &model, &experts, rationality)?,
        (Method::Parametric, None) => sampled::parametric(&stage, &model, &experts, rationality)?,
    };
    let mut prior = BanditPrior { rationality, ..BanditPrior::reference(model)? };
    match fitted {
        Fitted::Tilt(tilt) => prior.tilt = tilt,
        Fitted::Mixture(components) => {
            let trust = run.options.trust;
            prior.components[0].log_weight = (1.0 - trust).ln();
            prior.components.truncate(usize::from(trust < 1.0));
            prior.components.extend(
                components.into_iter().map(|part| Component { log_weight: part.log_weight + trust.ln(), ..part }),
            );
        }
    }
    let log_likelihood = score(&prior, &experts, &run.stage(0.95, 1.0))?;
    let beta = run.options.beta.unwrap_or(rationality / prior.model.scale());
    Ok((prior, FitReport { log_likelihood, beta, ..report }))
}

pub(super) fn score(prior: &BanditPrior, experts: &Experts, run: &FitRun) -> Result<f64> {
    if prior.rationality.is_infinite() && !experts.could_be_optimal {
        return Ok(f64::NEG_INFINITY);
    }
    match (prior.grid_weights(), experts.votes(prior.model.arms(), prior.rationality)?) {
        (Some(weights), Some(votes)) => best_arm::score(&prior.components, weights, &votes),
        _ => sampled::score(run, prior, experts),
    }
}
