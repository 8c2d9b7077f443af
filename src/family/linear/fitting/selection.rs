//! Chooses the covariances' form and the number of normals, on a sample of the people.

use super::estimate::{Effort, Estimate, Objective};
use super::form::Form;
use super::people::People;
use crate::error::Result;
use crate::family::linear::Covariance;
use crate::family::linear::spec::MAX_COMPONENTS;
use crate::fit::FitRun;
use crate::fit::compression::{Atoms, compress};
use crate::fit::normal_mixture::{Component, NormalMixture};
use crate::math::slices::add_scaled;
use crate::memory::{collect, extend, filled};

/// The sample holds about this many choices.
const SAMPLED_CHOICES: usize = 20_000;
const DRAWS: usize = 64;
const EFFORT: Effort = Effort { tolerance: 0.25, rounds: 4 };
/// The log-likelihood that a parameter must earn. Akaike's 1 is too little for mixtures, which can pick their ground.
const PRICE: f64 = 1.5;
/// No larger form is tried unless the spec asks for it.
const MAX_PARAMETERS: usize = 600;

pub(super) fn choose(run: &FitRun, everyone: &People, reference: &Component) -> Result<Estimate> {
    let spec = everyone.spec;
    let people = everyone.sample((SAMPLED_CHOICES * everyone.len() / everyone.choices()).max(1000))?;
    let objective = Objective::new(run, &people, reference, DRAWS)?;
    let within = run.stage(0.0, 0.0);
    let fit = |form, start: &NormalMixture| objective.maximise(&within, Estimate::start(form, start)?, EFFORT);
    let merit = |estimate: &Estimate| estimate.log_likelihood - PRICE * estimate.point.len() as f64;
    let affordable = |form: &Form| form.len() <= MAX_PARAMETERS.min(people.experts() as usize);

    let pooled = fit(Form::pooled(spec.features), &NormalMixture { components: vec![reference.clone()] })?;
    let spread = (spec.features as f64).sqrt().recip();
    let deviations = reference.deviations().map(|deviation| deviation.min(spread));
    let mut best = fit(Form::new(spec, 1, false), &NormalMixture::independent(pooled.point, deviations)?)?;

    let correlated = Form::new(spec, 1, true);
    let mut shapes = vec![false];
    if spec.covariance == Covariance::Full {
        (best, shapes) = (fit(correlated, &best.mixture()?)?, vec![true]);
    } else if spec.covariance == Covariance::FromData && correlated.can_correlate() && affordable(&correlated) {
        let trial = fit(correlated, &best.mixture()?)?;
        if merit(&trial) > merit(&best) {
            (best, shapes) = (trial, vec![false, true]);
        }
    }

    // Clusters can pass for correlation, so both shapes get a second normal before one goes on.
    let mut latest = best.clone();
    for count in 2..=spec.components.unwrap_or(if best.form.varies() { MAX_COMPONENTS } else { 1 }) {
        run.iteration(count as u64 - 1, 2)?;
        let mut forms: Vec<_> = shapes.iter().map(|&full| Form::new(spec, count, full)).collect();
        let required = spec.components.is_some();
        forms.retain(|form| affordable(form) || required && form.full == shapes[0]);
        if forms.is_empty() {
            break;
        }
        let start = regroup(&within, &objective, &latest.mixture()?, count)?;
        let trials = forms.into_iter().map(|form| fit(form, &start)).collect::<Result<Vec<_>>>()?;
        latest = trials.into_iter().max_by(|left, right| merit(left).total_cmp(&merit(right))).unwrap_or(latest);
        if !required && merit(&latest) <= merit(&best) {
            break;
        }
        best = latest.clone();
        shapes.retain(|&full| full == best.form.full || required && !full);
    }
    Ok(best)
}

/// A start with `count` components: clusters of the people's posterior means, widened by their uncertainty.
fn regroup(run: &FitRun, objective: &Objective, mixture: &NormalMixture, count: usize) -> Result<NormalMixture> {
    let (size, components) = (mixture.dimension(), &mixture.components);
    let parts = objective.people.map(run, &objective.draws, (components.len(), false), |person, output| {
        person.integrate(components);
        let mut row = filled(1 + size, 0.0)?;
        for (index, share, integral) in person.posteriors() {
            let mut mean = collect((0..size).map(|feature| integral.mean(feature)))?;
            components[index].transform(&mut mean);
            add_scaled(&mut row[1..], share, &mean);
        }
        row[0] = person.count;
        extend(output, &row)
    })?;
    let (mut points, mut weights, experts) = (Vec::new(), Vec::new(), objective.people.experts());
    for row in parts.iter().flat_map(|part| part.chunks_exact(1 + size)) {
        extend(&mut weights, &[row[0] / experts])?;
        extend(&mut points, &row[1..])?;
    }
    let mut blur = filled(size, 0.0)?;
    components.iter().try_for_each(|component| {
        collect(component.deviations()).map(|deviations| add_scaled(&mut blur, 0.3 * component.weight, &deviations))
    })?;

    let mut found = compress(run, &Atoms { points: &points, weights: &weights, blur: &blur }, count..=count)?;
    // Too few people for so many clusters: repeat the first, a little aside.
    while found.components.len() < count {
        found.components[0].weight *= 0.5;
        found.components.push(found.components[0].clone());
        add_scaled(&mut found.components[0].mean, 1.0, &blur);
    }
    Ok(found)
}
