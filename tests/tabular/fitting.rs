//! Types, their weights and scores.

use experior::{DemoArrays, Demos, FitOptions, Method, Model, Prior, Regularisation};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::world::{Path, Tree, demos, fitted, spec};

const TREE: Tree = Tree { depth: 4 };
const PARAMETRIC: FitOptions = FitOptions {
    method: Method::Parametric,
    beta: None,
    regularisation: Regularisation::FromData,
    trust: 1.0,
    seed: 0,
    threads: 1,
};

fn chance(prior: &Prior, path: Path) -> f64 {
    prior.score(&demos(prior.model(), &[path])).unwrap().exp()
}

fn three_to_one() -> Vec<Path> {
    (0..40).map(|expert| TREE.path(if expert < 30 { 2 } else { 13 })).collect()
}

#[test]
fn the_parametric_weights_are_the_experts_frequencies_mixed_with_the_reference() {
    let prior = fitted(TREE.spec(), &three_to_one(), FitOptions { trust: 0.8, ..PARAMETRIC });
    for (leaf, share) in [(2, 0.75), (13, 0.25), (7, 0.0)] {
        assert!((chance(&prior, TREE.path(leaf)) - (0.8 * share + 0.2 / 16.0)).abs() < 1e-4);
    }
    let score = prior.score(&demos(prior.model(), &three_to_one())).unwrap();
    assert_eq!(prior.report().log_likelihood, score);
}

#[test]
fn the_max_entropy_weights_meet_their_optimality_condition() {
    let options = FitOptions { method: Method::MaxEntropy, regularisation: Regularisation::Lambda(2.0), ..PARAMETRIC };
    let first = chance(&fitted(TREE.spec(), &three_to_one(), options), TREE.path(2));
    // The derivative of λ·(¾ ln w + ¼ ln(1 − w)) − KL(w ‖ ½).
    let slope = 2.0 * (0.75 / first - 0.25 / (1.0 - first)) - (first / (1.0 - first)).ln();
    assert!(slope.abs() < 1e-3, "{first}");
}

#[test]
fn the_chances_of_all_paths_sum_to_one() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    for experts in [0, 1, 5, 300] {
        let paths: Vec<_> = (0..experts).map(|_| TREE.path(random.random_range(0..12))).collect();
        let prior = fitted(TREE.spec(), &paths, FitOptions::default());
        assert!(((0..16).map(|leaf| chance(&prior, TREE.path(leaf))).sum::<f64>() - 1.0).abs() < 1e-9);
    }
}

#[test]
fn noisy_experts_are_predicted_nearly_as_well_as_by_the_truth() {
    // Each expert has one of two favourite actions, and takes it at 80% of 12 steps.
    let mut random = Pcg64Mcg::seed_from_u64(1);
    let mut draw = |_| -> Path {
        let favourite = random.random_bool(0.5);
        (0..12).map(|state| (state, usize::from(favourite == random.random_bool(0.8)))).collect()
    };
    let paths: Vec<_> = (0..3000).map(&mut draw).collect();
    let (seen, held_out) = paths.split_at(2000);
    let truth = |path: &Path| {
        let ones = path.iter().filter(|step| step.1 == 1).count() as i32;
        (0.5 * (0.8_f64.powi(ones) * 0.2_f64.powi(12 - ones) + 0.2_f64.powi(ones) * 0.8_f64.powi(12 - ones))).ln()
    };
    let prior = fitted(spec(12, 2, 12), seen, FitOptions::default());
    let loss = (held_out.iter().map(truth).sum::<f64>() - prior.score(&demos(prior.model(), held_out)).unwrap()) / 1e3;
    // Pooling the experts loses 1.6.
    assert!(loss < 0.4, "{loss}");
}

#[test]
fn demonstrations_of_1_to_5000_steps_give_a_finite_fit() {
    let mut random = Pcg64Mcg::seed_from_u64(2);
    let paths = [1, 8, 84, 5000, 5000]
        .map(|len| (0..len).map(|_| (random.random_range(0..300), random.random_range(0..4))).collect::<Path>());
    for options in [FitOptions::default(), PARAMETRIC] {
        let log_likelihood = fitted(spec(300, 4, 5000), &paths, options).report().log_likelihood;
        assert!((-10_093.0 * 4.0_f64.ln()..0.0).contains(&log_likelihood), "{log_likelihood}");
    }
}

#[test]
fn masked_options_take_no_share() {
    let model = Model::tabular(&spec(1, 4, 1)).unwrap();
    let log = |actions: &[u32], masks: &[u8]| {
        let observations = &vec![0.0; actions.len()];
        Demos::from_arrays(&model, &DemoArrays { actions, masks, observations, ..Default::default() }).unwrap()
    };
    let experts = log(&[0, 2, 3], &[1, 1, 0, 0, 1, 1, 1, 0, 1, 1, 1, 1]);
    assert!((Prior::reference(&model).unwrap().score(&experts).unwrap() + 24.0_f64.ln()).abs() < 1e-12);
    let prior = Prior::fit(&model, &experts, &FitOptions::default()).unwrap();
    let total: f64 = [1, 2].iter().map(|&action| prior.score(&log(&[action], &[0, 1, 1, 0])).unwrap().exp()).sum();
    assert!((total - 1.0).abs() < 1e-12);
}

#[test]
fn the_order_of_the_experts_does_not_matter() {
    let mut paths: Vec<_> = [3, 9, 9, 4, 15, 3].map(|leaf| TREE.path(leaf)).into();
    let bytes = fitted(TREE.spec(), &paths, FitOptions::default()).to_bytes().unwrap();
    paths.reverse();
    assert!(fitted(TREE.spec(), &paths, FitOptions::default()).to_bytes().unwrap() == bytes);
}
