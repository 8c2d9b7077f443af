//! Mixed logit on the two surveys, beside the published estimates.

use std::path::Path;

use anyhow::Result;
use experiments::runner;
use experiments::statistics::Estimate;
use experiments::table::Table;
use experior::{Covariance, FitOptions, LinearSpec, Method, Model, Prior};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use crate::surveys::{self, ELECTRICITY_FEATURES, Person, SWISSMETRO_FEATURES};

/// xlogit's means and standard deviations.
const ELECTRICITY: [[f64; 6]; 2] =
    [[-0.989, -0.228, 2.273, 1.646, -9.669, -9.750], [0.199, 0.406, 1.822, 1.251, 2.459, 1.633]];
const SWISSMETRO: [[f64; 4]; 2] = [[-0.572, 0.283, -1.660, -3.229], [0.0, 0.0, 0.0, 3.649]];

/// One normal with independent weights, as in the publications.
pub fn independent(actions: usize, features: usize) -> LinearSpec {
    LinearSpec { covariance: Covariance::Diagonal, components: Some(1), ..LinearSpec::new(actions, features) }
}

pub fn parametric() -> FitOptions {
    FitOptions { method: Method::Parametric, trust: 1.0, ..FitOptions::default() }
}

pub fn run(folder: &Path, draws: usize) -> Result<Vec<Table>> {
    let by_time = LinearSpec { fixed: vec![true, true, true, false], ..independent(3, 4) };
    Ok(vec![
        compare(
            "Electricity",
            &surveys::electricity(folder)?,
            &independent(4, 6),
            ELECTRICITY_FEATURES,
            ELECTRICITY,
            draws,
        )?,
        compare("Swissmetro", &surveys::swissmetro(folder)?, &by_time, SWISSMETRO_FEATURES, SWISSMETRO, draws / 5)?,
    ])
}

fn compare<const N: usize>(
    name: &str,
    people: &[Person],
    spec: &LinearSpec,
    features: [&str; N],
    published: [[f64; N]; 2],
    draws: usize,
) -> Result<Table> {
    let model = Model::linear(spec)?;
    let prior = Prior::fit(&model, &surveys::demos(&model, people)?, &parametric())?;
    let normal = prior.components()?.remove(0);
    let deviations: Vec<f64> = normal.covariance.iter().step_by(N + 1).map(|variance| variance.sqrt()).collect();
    let (mut mean_errors, mut deviation_errors) = ([0.0; N], [0.0; N]);
    prior.linear_standard_errors(&mut mean_errors, &mut deviation_errors)?;

    let (checked, reported) = (brute_force(people, &normal.mean, &deviations, draws)?, prior.report().log_likelihood);
    let title = format!("{name}: log-likelihood {reported:.2}; by plain Monte Carlo {checked:.2}");
    let mut table = Table::new(&title, ["feature", "mean", "published", "standard deviation", "published"]);
    for (index, feature) in features.iter().enumerate() {
        let ours =
            |values: &[f64], errors: &[f64]| format!("{:.3}", Estimate { mean: values[index], error: errors[index] });
        let theirs = published.map(|values| format!("{:.3}", values[index]));
        table.row(
            feature,
            [&ours(&normal.mean, &mean_errors), &theirs[0], &ours(&deviations, &deviation_errors), &theirs[1]],
        );
    }
    Ok(table)
}

/// The log-likelihood by plain Monte Carlo, which shares nothing with the library.
///
/// Each person gets a tenth of `draws` at a time, until their error is 1% or they have had ten times `draws`.
fn brute_force(people: &[Person], means: &[f64], deviations: &[f64], draws: usize) -> Result<Estimate> {
    let terms = runner::run("plain Monte Carlo", people, |(id, choices)| {
        let (mut random, mut weights) = (Pcg64Mcg::seed_from_u64(*id), means.to_vec());
        let (mut count, mut sum, mut squares) = (0, 0.0, 0.0);
        while count < 10 * draws && squares >= 1e-4 * sum * sum {
            for _ in 0..draws.div_ceil(10) {
                for ((weight, mean), deviation) in weights.iter_mut().zip(means).zip(deviations) {
                    *weight = mean + deviation * random.sample::<f64, _>(StandardNormal);
                }
                let mut likelihood = 1.0;
                // Once a draw's likelihood is negligible, its other choices need not be scored.
                for choice in choices {
                    let chosen = choice.utilities(&weights).nth(choice.action).unwrap_or(0.0);
                    likelihood /= choice.utilities(&weights).map(|utility| (utility - chosen).exp()).sum::<f64>();
                    if likelihood * (count as f64) < 1e-4 * sum {
                        likelihood = 0.0;
                        break;
                    }
                }
                (count, sum, squares) = (count + 1, sum + likelihood, squares + likelihood * likelihood);
            }
        }
        Ok(((sum / count as f64).ln(), squares / (sum * sum) - 1.0 / count as f64))
    })?;
    Ok(Estimate {
        mean: terms.iter().map(|term| term.0).sum(),
        error: terms.iter().map(|term| term.1).sum::<f64>().sqrt(),
    })
}
