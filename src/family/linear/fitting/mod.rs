//! Fits the prior: a parametric mixture of normals, whose form [`selection`] chooses, and then its [`tilt`].

mod estimate;
mod form;
mod people;
mod selection;
mod split;
mod tilt;

use std::sync::Arc;

pub(super) use form::Form;
use people::People;

use super::{Linear, LinearPrior, LinearSpec, units};
use crate::data::Demonstrations;
use crate::error::Result;
use crate::family::Prior;
use crate::fit::normals::Normals;
use crate::fit::{FitReport, FitRun, Method, check_converged};

/// A fit fails if it ends more standard errors than this from the maximum.
const LARGEST_RESIDUAL: f64 = 0.5;

pub(super) fn fit(model: Arc<Linear>, demos: &Demonstrations, run: &FitRun) -> Result<(LinearPrior, FitReport)> {
    let (spec, options) = (&model.spec, run.options);
    // Choices identify only β·θ, so without a finite β the context is that product.
    let beta = options.beta.filter(|beta| beta.is_finite()).unwrap_or(1.0);
    let mut units = units::of_demonstrations(&run.stage(0.0, 0.02), demos, spec.features)?;
    let reference = units::reference(spec, beta, &mut units)?;

    let everyone = People::all(spec, &units, demos)?;
    let chosen = selection::choose(&run.stage(0.02, 0.5), &everyone, reference.get(0))?;
    let estimate = estimate::finish(&run.stage(0.5, 0.75), &everyone, reference.get(0), chosen)?;
    check_converged("the mixed logit", estimate.residual, LARGEST_RESIDUAL, estimate.iterations)?;

    let mut report = FitReport { iterations: estimate.iterations, residual: estimate.residual, ..FitReport::default() };
    let (mut fitted, mut errors) = (estimate.mixture()?, Vec::new());
    match options.method {
        Method::MaxEntropy => (fitted, report) = tilt::fit(&run.stage(0.75, 0.9), &everyone, &fitted)?,
        Method::Parametric if fitted.count() == 1 => {
            errors = estimate::standard_errors(&run.stage(0.75, 0.9), &everyone, reference.get(0), &estimate)?;
        }
        Method::Parametric => {}
    }

    let prior = LinearPrior::new(model.clone(), (beta, options.trust.max(1e-100)), units, (reference, fitted), errors)?;
    let log_likelihood = prior.score(demos, &run.stage(0.9, 1.0))?;
    Ok((prior, FitReport { log_likelihood, beta: options.beta.unwrap_or(1.0), ..report }))
}

/// `Σ ln P(τ)` under a mixture.
pub(super) fn score(
    run: &FitRun,
    spec: &LinearSpec,
    units: &[f64],
    demos: &Demonstrations,
    normals: &Normals,
) -> Result<f64> {
    let people = People::all(spec, units, demos)?;
    people.log_likelihood(run, normals, people.affordable_draws(1 << 23, 2048))
}
