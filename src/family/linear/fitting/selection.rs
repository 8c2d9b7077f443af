//! Chooses the covariances' form and the number of normals, on a sample of the people.

use super::estimate::{Effort, Estimate, Objective};
use super::form::Form;
use super::people::People;
use super::split::split;
use crate::error::Result;
use crate::family::linear::Covariance;
use crate::family::linear::spec::MAX_COMPONENTS;
use crate::fit::FitRun;
use crate::fit::normals::{Normal, Normals};

/// The sample holds about this many choices.
const SAMPLED_CHOICES: usize = 20_000;
const DRAWS: usize = 64;
/// The log-likelihood that a parameter must earn. Akaike's 1 is too little for mixtures, which can pick their ground.
const PRICE: f64 = 1.5;
/// No larger form is tried unless the spec asks for it.
const MAX_PARAMETERS: usize = 600;

pub(super) fn choose(run: &FitRun, everyone: &People, reference: Normal) -> Result<Estimate> {
    let spec = everyone.spec;
    let people = everyone.sample((SAMPLED_CHOICES * everyone.len() / everyone.choices()).max(1000))?;
    let objective = Objective::new(run, &people, reference, DRAWS)?;
    let within = run.stage(0.0, 0.0);
    let fit = |form: Form, start: &Normals, merit_to_beat: f64| {
        let effort =
            Effort { tolerance: 0.25, rounds: 6, goal: merit_to_beat + PRICE * form.len() as f64, least_rise: 1.0 };
        objective.maximise(&within, Estimate::start(form, start)?, effort)
    };
    let affordable = |form: &Form| form.len() <= MAX_PARAMETERS.min(people.experts() as usize);

    let pooled = fit(Form::pooled(spec.features), &Normals::collect(spec.features, [reference])?, f64::NEG_INFINITY)?;
    let spread = (spec.features as f64).sqrt().recip();
    let deviations = reference.deviations().map(|deviation| deviation.min(spread));
    let start = Normals::independent(&pooled.point, deviations)?;
    let mut best = fit(Form::new(spec, 1, false), &start, f64::NEG_INFINITY)?;
    if spec.covariance == Covariance::Full {
        best = fit(Form::new(spec, 1, true), &best.mixture()?, f64::NEG_INFINITY)?;
    }

    let required = spec.components.is_some();
    let mut latest = best.clone();
    for count in 1..=spec.components.unwrap_or(if best.form.varies() { MAX_COMPONENTS } else { 1 }) {
        run.iteration(count as u64 - 1, 2)?;
        if count > 1 {
            let form = Form::new(spec, count, best.form.full);
            let form =
                if affordable(&form) { form } else { Form::new(spec, count, spec.covariance == Covariance::Full) };
            if !required && !affordable(&form) {
                break;
            }
            let to_beat = if required { f64::NEG_INFINITY } else { merit(&best) };
            latest = fit(form, &split(&within, &objective, &best)?, to_beat)?;
            if merit(&latest) > to_beat {
                best = latest.clone();
            }
        }
        // Clusters can pass for correlation, so the shape is open to question at every count.
        let other = Form::new(spec, count, !latest.form.full);
        let promising = latest.form.full || best.form.components == count && affordable(&other);
        if spec.covariance == Covariance::FromData && other.can_correlate() && promising {
            let trial = fit(other, &latest.mixture()?, merit(&best))?;
            if merit(&trial) > merit(&best) {
                best = trial;
            }
        }
        if best.form.components < count {
            break;
        }
    }
    Ok(best)
}

fn merit(estimate: &Estimate) -> f64 {
    estimate.log_likelihood - PRICE * estimate.point.len() as f64
}
