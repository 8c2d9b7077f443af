//! The dual, against the primal solved or checked directly.

use rand::{RngExt, SeedableRng};

use super::*;
use crate::error::ErrorKind;
use crate::fit::{FitOptions, Monitor, Row};
use crate::math::random::Generator;
use crate::math::slices::{max, softmax};

const REFERENCE: [f64; 3] = [0.5, 0.3, 0.2];
const MATRIX: [[f64; 3]; 2] = [[0.875, 0.25, 0.125], [0.125, 0.75, 0.875]];
const COUNTS: [f64; 2] = [2.0, 8.0];

fn fit_small(regularisation: Regularisation) -> Result<Tilt> {
    let rows = MATRIX.iter().zip(COUNTS).map(|(row, count)| Row::new(count, &mut row.map(f64::ln)).unwrap());
    let likelihoods = Likelihoods::new(REFERENCE.map(f64::ln).to_vec(), rows.collect());
    fit(&Monitor::silent().run(FitOptions { regularisation, ..FitOptions::default() }), &likelihoods)
}

fn mean_log_likelihood(prior: [f64; 3]) -> f64 {
    let marginal = |row: &[f64; 3]| (0..3).map(|atom| row[atom] * prior[atom]).sum::<f64>();
    MATRIX.iter().zip(COUNTS).map(|(row, count)| count / 10.0 * marginal(row).ln()).sum()
}

fn divergence(prior: [f64; 3]) -> f64 {
    prior.iter().zip(REFERENCE).map(|(weight, reference)| weight * (weight / reference).ln()).sum()
}

/// The best point of a fine grid on the simplex.
fn search_simplex(objective: impl Fn([f64; 3]) -> f64) -> [f64; 3] {
    let grid = (1..1000).flat_map(|a| (1..1000 - a).map(move |b| [a, b, 1000 - a - b].map(|n| f64::from(n) / 1000.0)));
    grid.map(|prior| (objective(prior), prior)).max_by(|left, right| left.0.total_cmp(&right.0)).unwrap().1
}

fn assert_weights(tilt: &Tilt, expected: [f64; 3], tolerance: f64) {
    for (log_weight, expected) in tilt.log_weights.iter().zip(expected) {
        assert!((log_weight.exp() - expected).abs() < tolerance, "{} against {expected}", log_weight.exp());
    }
}

#[test]
fn the_dual_solves_the_penalised_primal() {
    for lambda in [0.1, 2.0, 50.0] {
        let tilt = fit_small(Regularisation::Lambda(lambda)).unwrap();
        assert_weights(&tilt, search_simplex(|prior| lambda * mean_log_likelihood(prior) - divergence(prior)), 2e-3);
    }
}

#[test]
fn epsilon_gives_the_nearest_prior_within_the_bound() {
    let best = mean_log_likelihood(search_simplex(mean_log_likelihood));
    let feasible = |prior| mean_log_likelihood(prior) >= best - 0.02;
    let nearest = search_simplex(|prior| if feasible(prior) { -divergence(prior) } else { f64::MIN });
    let tilt = fit_small(Regularisation::Epsilon(0.02)).unwrap();
    assert_weights(&tilt, nearest, 8e-3);
    assert!((tilt.report.epsilon - 0.02).abs() < 1e-4);
    assert_weights(&fit_small(Regularisation::Epsilon(5.0)).unwrap(), REFERENCE, 1e-12);
}

#[test]
fn the_multipliers_rebuild_the_prior() {
    let tilt = fit_small(Regularisation::Lambda(4.0)).unwrap();
    let exponent = |atom: usize| (0..2).map(|row| tilt.log_multipliers[row].exp() * MATRIX[row][atom]).sum::<f64>();
    let mut weights = [0, 1, 2].map(|atom| REFERENCE[atom].ln() + exponent(atom));
    softmax(&mut weights);
    assert_weights(&tilt, weights, 1e-6);
}

#[test]
fn a_bound_that_cannot_be_met_is_reported() {
    let error = fit_small(Regularisation::Epsilon(1e-90)).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::NotConverged);
    assert!(error.message().contains("residual"), "{error}");
}

#[test]
fn long_demonstrations_converge_alike_on_any_number_of_threads() {
    let fit_on = |threads| {
        let monitor = Monitor::silent();
        let run = monitor.run(FitOptions { threads, ..FitOptions::default() });
        let options = run.options;
        let likelihoods = Likelihoods::build(&run, vec![0.0; 800], 3000, |index, scores| {
            let mut generator = Monitor::silent().run(options).generator(index as u64);
            let centre = [100.0, 500.0][index % 2] + 60.0 * generator.random::<f64>();
            scores
                .iter_mut()
                .enumerate()
                .for_each(|(atom, score)| *score = -5000.0 - ((atom as f64 - centre) / 20.0).powi(2));
            Ok(1.0)
        });
        fit(&run, &likelihoods.unwrap()).unwrap()
    };
    let (one, three) = (fit_on(1), fit_on(3));
    assert_eq!(one.log_weights, three.log_weights);
    let near_first_centre: f64 = one.log_weights[70..190].iter().map(|log_weight| log_weight.exp()).sum();
    assert!((near_first_centre - 0.5).abs() < 0.02, "{near_first_centre}");
}

/// Peaked, flat, sparse and lopsided problems, of likelihoods that single precision holds exactly.
struct Awkward {
    matrix: Vec<Vec<f64>>,
    counts: Vec<f64>,
    log_reference: Vec<f64>,
}

impl Awkward {
    fn new(seed: u64) -> Self {
        let mut generator = Generator::seed_from_u64(seed);
        let (rows, atoms) = (generator.random_range(1..60), generator.random_range(1..60));
        let (depth, density) = ([0.01, 3.0, 60.0][seed as usize % 3], [1.0, 0.5, 0.05][seed as usize / 3 % 3]);
        let mut row = || {
            let mut entry =
                || f64::from((-depth * generator.random::<f32>()).exp()) * f64::from(generator.random_bool(density));
            let mut row: Vec<f64> = (0..atoms).map(|_| entry()).collect();
            row[generator.random_range(0..atoms)] = 1.0;
            row
        };
        let matrix = (0..rows).map(|_| row()).collect();
        let counts = (0..rows).map(|_| (9.0 * generator.random::<f64>().powi(4)).exp().floor()).collect();
        let spread = [0.0, 5.0, 100.0, 400.0][seed as usize / 9 % 4];
        Self { matrix, counts, log_reference: (0..atoms).map(|_| -spread * generator.random::<f64>()).collect() }
    }

    fn likelihoods(&self) -> Likelihoods {
        let row = |(row, &count): (&Vec<f64>, _)| {
            Row::new(count, &mut row.iter().map(|entry| entry.ln()).collect::<Vec<_>>())
        };
        Likelihoods::new(self.log_reference.clone(), self.matrix.iter().zip(&self.counts).flat_map(row).collect())
    }

    /// The gradient of the mean log-likelihood, by plain sums.
    fn gradient(&self, weights: &[f64]) -> Vec<f64> {
        let (experts, mut gradient) = (self.counts.iter().sum::<f64>(), vec![0.0; weights.len()]);
        for (row, count) in self.matrix.iter().zip(&self.counts) {
            let marginal: f64 = row.iter().zip(weights).map(|(entry, weight)| entry * weight).sum();
            gradient.iter_mut().zip(row).for_each(|(slope, entry)| *slope += count / experts * entry / marginal);
        }
        gradient
    }
}

#[test]
fn a_fit_meets_the_primals_optimality_condition_or_says_that_it_failed() {
    let monitor = Monitor::silent();
    for seed in 0..270 {
        let problem = Awkward::new(seed);
        let given = [1e-3, 30.0, 1e4, GREATEST_LAMBDA].map(Regularisation::Lambda);
        for regularisation in given.into_iter().chain([Regularisation::FromData, Regularisation::Epsilon(1e-3)]) {
            let run = monitor.run(FitOptions { regularisation, ..FitOptions::default() });
            let Tilt { log_weights, report, .. } = match fit(&run, &problem.likelihoods()) {
                Err(error) if error.kind() == ErrorKind::NotConverged && regularisation == given[3] => continue,
                result => result.unwrap_or_else(|error| panic!("seed {seed}, {regularisation:?}: {error}")),
            };
            // At the optimum, λ · gradient − ln(μ / μ0) is the same at every atom.
            let gradient = problem.gradient(&log_weights.iter().map(|log_weight| log_weight.exp()).collect::<Vec<_>>());
            let level = |atom: usize| report.lambda * gradient[atom] - log_weights[atom] + problem.log_reference[atom];
            let tolerance = 1e-9 + 3.0 * TOLERANCE * report.lambda * max(&gradient);
            assert!(
                (0..gradient.len()).all(|atom| (level(atom) - level(0)).abs() < tolerance),
                "seed {seed}: {report:?}"
            );
        }
    }
}

#[test]
fn the_most_likely_weights_are_certified_or_refused() {
    let monitor = Monitor::silent();
    let run = monitor.run(FitOptions::default());
    let mut refusals = 0;
    for seed in 0..270 {
        let problem = Awkward::new(seed);
        let likelihoods = problem.likelihoods();
        let maximise = |tolerance| mixture::maximise(&run, &likelihoods, &likelihoods.reference().unwrap(), tolerance);
        // By concavity, the gradient's largest entry bounds what any other weights could gain.
        let gap = |found: mixture::Mixture| max(&problem.gradient(&found.weights)).ln();
        assert!(gap(maximise(1e-6).unwrap_or_else(|error| panic!("seed {seed}: {error}"))) <= 1e-6, "seed {seed}");
        if seed % 4 == 0 {
            match maximise(1e-30) {
                Ok(found) => assert!(gap(found) < 1e-14),
                Err(error) => refusals += u32::from(error.kind() == ErrorKind::NotConverged),
            }
        }
    }
    assert!(refusals > 0);
}
