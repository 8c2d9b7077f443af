//! Maximum likelihood for one form of mixture, by L-BFGS in coordinates that the people's scores make round.

use rand::RngExt;

use super::form::{Form, Parameter, Pull, add_score};
use super::people::{People, sums};
use crate::error::Result;
use crate::family::linear::draws::Draws;
use crate::fit::normals::{Normal, Normals};
use crate::fit::{FitRun, optimise, parallel};
use crate::math::linalg::{cholesky, inner, solve_lower, solve_transposed};
use crate::math::slices::{add_scaled, dot};
use crate::memory::{collect, copied, filled, reserve};

/// The coordinates are renewed after this many iterations.
const ROUND: u64 = 8;
/// The information is measured on this many people, or on four for each parameter.
const INFORMANTS: usize = 4000;
/// A round that moves less than this, in squared standard errors of one expert, ends where its coordinates hold.
const NEAR: f64 = 0.05;
/// All later rounds together seldom gain more than this multiple of the latest.
const HOPE: f64 = 1.5;
/// The gradient is integrated apart from the value, so the two disagree. Up to this much log-likelihood for each
/// expert, the gradient is believed.
const NOISE: f64 = 0.02;

/// How hard to try.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// The residual at which to stop.
    pub tolerance: f64,
    pub rounds: u64,
    /// The log-likelihood below which the result is of no use. The climb is given up once that seems out of reach.
    pub goal: f64,
    /// It also ends with a round that gains less than this.
    pub least_rise: f64,
}

#[derive(Clone)]
pub(super) struct Estimate {
    pub form: Form,
    pub point: Vec<f64>,
    pub log_likelihood: f64,
    /// The distance that is left to the maximum along any coordinate, in standard errors.
    pub residual: f64,
    pub iterations: u64,
}

impl Estimate {
    pub fn start(form: Form, mixture: &Normals) -> Result<Self> {
        let point = form.point(mixture)?;
        Ok(Self { form, point, log_likelihood: f64::NEG_INFINITY, residual: f64::INFINITY, iterations: 0 })
    }

    pub fn mixture(&self) -> Result<Normals> {
        self.form.mixture(&self.point)
    }
}

/// The likelihood of some people, as seen through some draws.
pub(super) struct Objective<'a> {
    pub people: &'a People<'a>,
    pub reference: Normal<'a>,
    pub draws: Vec<Draws>,
}

impl<'a> Objective<'a> {
    pub fn new(run: &FitRun, people: &'a People, reference: Normal<'a>, draws: usize) -> Result<Self> {
        Ok(Self { people, reference, draws: people.draws(draws, run.generator(1).random())? })
    }

    pub fn maximise(&self, run: &FitRun, mut estimate: Estimate, effort: Effort) -> Result<Estimate> {
        let (len, experts) = (estimate.point.len(), self.people.experts());
        let parameters: Vec<_> = estimate.form.parameters().collect();
        let mut modes = Vec::new();
        for round in 0..effort.rounds {
            run.iteration(round, 2)?;
            let within = run.stage(0.0, 0.0);
            // A step of 1 is a standard error of one expert's estimate, and the objective is a mean over experts.
            let mut factor = self.information(&within, &estimate, len as f64 / (len as f64 + 10.0 * experts))?;
            factor.iter_mut().for_each(|entry| *entry /= experts.sqrt());
            let point_at = |offset: &[f64]| -> Result<Vec<f64>> {
                let mut point = copied(offset)?;
                solve_transposed(&factor, &mut point);
                add_scaled(&mut point, 1.0, &estimate.point);
                Ok(point)
            };
            let mut first_value = None;
            let objective = |offset: &[f64], gradient: &mut [f64]| {
                let value =
                    self.evaluate(&within, &estimate.form, &parameters, (&point_at(offset)?, &mut modes), gradient)?;
                first_value.get_or_insert(value);
                solve_lower(&factor, gradient);
                gradient.iter_mut().for_each(|slope| *slope /= experts);
                Ok(value / experts)
            };
            let tolerance = effort.tolerance / experts.sqrt();
            let found = optimise::maximise_noisy(&within, filled(len, 0.0)?, tolerance, ROUND, NOISE, objective)?;

            estimate.point = point_at(&found.point)?;
            let pull = Pull::new(&parameters, &estimate.point, &estimate.mixture()?, self.reference)?;
            estimate.log_likelihood = found.value * experts - pull.value;
            estimate.residual = found.residual() * experts.sqrt();
            estimate.iterations += found.iterations;
            // After a long way, the coordinates no longer measure standard errors.
            let travelled = inner(&found.point, &found.point);
            let rise = found.value * experts - first_value.unwrap_or(f64::NEG_INFINITY);
            let fruitless = estimate.log_likelihood + HOPE * rise < effort.goal || rise < effort.least_rise;
            if estimate.residual <= effort.tolerance && travelled < NEAR || found.iterations == 0 || fruitless {
                break;
            }
        }
        Ok(estimate)
    }

    /// The log-likelihood plus the pull, and its gradient.
    fn evaluate(
        &self,
        run: &FitRun,
        form: &Form,
        parameters: &[Parameter],
        (point, modes): (&[f64], &mut Vec<f64>),
        gradient: &mut [f64],
    ) -> Result<f64> {
        let normals = form.mixture(point)?;
        let pull = Pull::new(parameters, point, &normals, self.reference)?;
        if !pull.value.is_finite() {
            return Ok(f64::NEG_INFINITY);
        }
        let parts = self.people.map(run, (&self.draws, modes), (normals.count(), true), |person, output| {
            let sums = sums(output, 1 + point.len())?;
            sums[0] += person.count * person.integrate(&normals);
            add_score(parameters, &normals, person, person.count, &mut sums[1..]);
            Ok(())
        })?;
        gradient.copy_from_slice(&pull.gradient);
        parts.iter().for_each(|part| add_scaled(gradient, 1.0, &part[1..]));
        Ok(pull.value + parts.iter().map(|part| part[0]).sum::<f64>())
    }

    /// The factor of the information: the outer product of the people's scores, plus the pull's curvature.
    ///
    /// Its correlations are reduced by the share `shrinkage`.
    fn information(&self, run: &FitRun, estimate: &Estimate, shrinkage: f64) -> Result<Vec<f64>> {
        let (len, normals) = (estimate.point.len(), estimate.mixture()?);
        let parameters: Vec<_> = estimate.form.parameters().collect();
        let informants = self.people.sample(INFORMANTS.max(4 * len))?;
        let stands_for = self.people.experts() / informants.experts();
        let parts =
            informants.map(run, (&self.draws, &mut Vec::new()), (normals.count(), true), |person, scores| {
                person.integrate(&normals);
                reserve(scores, len)?;
                let start = scores.len();
                scores.resize(start + len, 0.0);
                add_score(&parameters, &normals, person, (stands_for * person.count).sqrt(), &mut scores[start..]);
                Ok(())
            })?;
        let mut columns = filled(len * informants.len(), 0.0)?;
        for (person, scores) in parts.iter().flat_map(|part| part.chunks_exact(len)).enumerate() {
            columns[person..].iter_mut().step_by(informants.len()).zip(scores).for_each(|(to, from)| *to = *from);
        }
        drop(parts);

        let pull = Pull::new(&parameters, &estimate.point, &normals, self.reference)?;
        let mut matrix = filled(len * len, 0.0)?;
        let column = |index: usize| &columns[index * informants.len()..][..informants.len()];
        parallel::map(run, matrix.chunks_mut(16 * len).enumerate(), |(block, rows)| {
            for other in 0..len.min(16 * (block + 1)) {
                for (index, row) in (16 * block..).zip(rows.chunks_exact_mut(len)).filter(|(index, _)| *index >= other)
                {
                    let product = dot(column(index), column(other));
                    row[other] =
                        if other == index { product + pull.curvature[index] } else { product * (1.0 - shrinkage) };
                }
            }
            Ok(())
        })?;
        cholesky(&mut matrix, len);
        Ok(matrix)
    }
}

fn accurate<'a>(run: &FitRun, people: &'a People, reference: Normal<'a>) -> Result<Objective<'a>> {
    Objective::new(run, people, reference, people.affordable_draws(1 << 21, 512))
}

/// Takes an estimate to the maximum for all the people.
pub(super) fn finish(run: &FitRun, people: &People, reference: Normal, start: Estimate) -> Result<Estimate> {
    let tolerance = if start.form.components == 1 { 0.03 } else { 0.2 };
    accurate(run, people, reference)?.maximise(
        run,
        start,
        Effort { tolerance, rounds: 30, goal: f64::NEG_INFINITY, least_rise: f64::NEG_INFINITY },
    )
}

/// For one normal, the standard errors of its means and then of its standard deviations.
pub(super) fn standard_errors(
    run: &FitRun,
    people: &People,
    reference: Normal,
    estimate: &Estimate,
) -> Result<Vec<f64>> {
    let factor = accurate(run, people, reference)?.information(run, estimate, 0.0)?;
    let features = people.spec.features;
    let deviations = collect(estimate.mixture()?.get(0).deviations())?;
    let error = |quantity: usize| {
        let slope = |(parameter, value): (Parameter, &f64)| match parameter {
            Parameter::Fixed { feature } | Parameter::Mean { feature, .. } => f64::from(feature == quantity),
            Parameter::Factor { row, .. } if features + row == quantity => value / deviations[row],
            _ => 0.0,
        };
        let mut slopes: Vec<f64> = estimate.form.parameters().zip(&estimate.point).map(slope).collect();
        solve_lower(&factor, &mut slopes);
        inner(&slopes, &slopes).sqrt()
    };
    collect((0..2 * features).map(error))
}
