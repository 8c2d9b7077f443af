//! Fits, against brute force and against the populations that made the data.

use experior::{Covariance, FitOptions, LinearSpec, Method, Model, Prior, Regularisation};

use crate::population::*;

fn one_normal(features: usize, covariance: Covariance) -> LinearSpec {
    LinearSpec { covariance, components: Some(1), ..LinearSpec::new(ACTIONS, features) }
}

/// The log-likelihood of people with `length` choices each under a bivariate normal, summed on a grid.
fn on_a_grid(logs: &Logs, length: usize, mean: &[f64], covariance: &[f64]) -> f64 {
    let choices: Vec<_> = logs.choices().collect();
    let person = |own: &[(&[f64], usize)]| {
        let likelihood =
            |weights: &[f64]| own.iter().map(|(values, action)| softmax(values, weights)[*action]).product::<f64>();
        grid(mean, covariance).map(|(mass, weights)| mass * likelihood(&weights)).sum::<f64>().ln()
    };
    choices.chunks(length).map(person).sum()
}

#[test]
fn the_fit_is_the_maximum_of_the_likelihood_on_a_grid() {
    let logs = Logs::new(1, &[6; 150], correlated);
    let prior = logs.fit(&one_normal(2, Covariance::Full), &parametric());
    let fitted = prior.components().unwrap().remove(0);
    let top = on_a_grid(&logs, 6, &fitted.mean, &fitted.covariance);
    assert_near(&[prior.report().log_likelihood], &[top], 0.1);
    for (entries, change) in [&[0][..], &[1], &[2], &[3, 4], &[5]].into_iter().flat_map(|at| [(at, 0.15), (at, -0.15)])
    {
        let mut moved = [&fitted.mean[..], &fitted.covariance].concat();
        entries.iter().for_each(|&entry| moved[entry] += change);
        assert!(on_a_grid(&logs, 6, &moved[..2], &moved[2..]) < top, "{entries:?} by {change}");
    }
}

#[test]
fn correlation_is_found_where_there_is_some_and_beta_sets_the_scale() {
    let options = FitOptions { beta: Some(2.0), ..parametric() };
    let found = Logs::new(2, &[10; 1000], correlated).fit(&LinearSpec::new(ACTIONS, 2), &options).components().unwrap();
    assert_eq!(found.len(), 1);
    assert_near(&found[0].mean, &[0.5, -0.25], 0.05);
    assert_near(&found[0].covariance, &[0.25, 0.15, 0.15, 0.25], 0.05);

    let independent = Logs::new(3, &[10; 500], |random| vec![normal(random), normal(random)]);
    assert_eq!(independent.fit(&LinearSpec::new(ACTIONS, 2), &options).components().unwrap()[0].covariance[1], 0.0);
}

#[test]
fn clusters_are_counted_and_share_their_fixed_weight() {
    let spec = LinearSpec { fixed: vec![false, false, true], ..LinearSpec::new(ACTIONS, 3) };
    let logs = Logs::new(4, &[10; 600], clustered);
    assert_eq!(logs.fit(&spec, &parametric()).components().unwrap().len(), 2);
    for method in [Method::Parametric, Method::MaxEntropy] {
        let found = logs.fit(&spec, &FitOptions { method, ..FitOptions::default() }).components().unwrap();
        assert_near(&[found[0].weight, found[1].weight], &[0.7, 0.3], 0.06);
        assert_near(&[&found[0].mean[..], &found[1].mean].concat(), &[2.0, -1.0, 0.5, -1.5, 1.5, 0.5], 0.2);
        assert_near(&[found[0].mean[2], found[0].covariance[8]], &[found[1].mean[2], 0.0], 1e-4);
    }
}

#[test]
fn standard_errors_match_the_spread_of_estimates_over_samples() {
    const SAMPLES: u64 = 60;
    let (mut estimates, mut errors) = (Vec::new(), [0.0; 4]);
    for seed in 0..SAMPLES {
        let prior = Logs::new(seed, &[8; 150], correlated).fit(&one_normal(2, Covariance::Full), &parametric());
        let (fitted, mut own) = (prior.components().unwrap().remove(0), [0.0; 4]);
        let (means, deviations) = own.split_at_mut(2);
        prior.linear_standard_errors(means, deviations).unwrap();
        errors.iter_mut().zip(own).for_each(|(mean, error)| *mean += error / SAMPLES as f64);
        estimates.push([fitted.mean[0], fitted.mean[1], fitted.covariance[0].sqrt(), fitted.covariance[3].sqrt()]);
    }
    for (index, truth) in [1.0, -0.5, 1.0, 1.0].into_iter().enumerate() {
        let squares: f64 = estimates.iter().map(|estimate| (estimate[index] - truth).powi(2)).sum();
        assert_near(&[(squares / SAMPLES as f64).sqrt() / errors[index]], &[1.0], 0.25);
    }
}

#[test]
fn the_tilt_recovers_what_one_normal_misses() {
    let (logs, unseen) = (Logs::new(5, &[10; 400], clustered), Logs::new(6, &[10; 400], clustered));
    let score = |options: FitOptions| {
        let prior = logs.fit(&one_normal(3, Covariance::Diagonal), &options);
        prior.score(&unseen.demos(prior.model())).unwrap() / 400.0
    };
    let tilted = |regularisation| score(FitOptions { regularisation, trust: 1.0, ..FitOptions::default() });
    let plain = score(parametric());
    assert!(tilted(Regularisation::FromData) > plain + 0.5);
    assert!(tilted(Regularisation::Epsilon(0.3)) > plain + 0.5);
    assert_near(&[tilted(Regularisation::Lambda(1e-3))], &[plain], 0.02);
}

#[test]
fn trust_mixes_whole_people() {
    let spec = LinearSpec { deviations: vec![2.0; 2], ..one_normal(2, Covariance::Full) };
    let (logs, model) = (Logs::new(7, &[5; 100], correlated), Model::linear(&spec).unwrap());
    let stranger = Logs::new(8, &[12], |_| vec![-1.0, 2.0]).demos(&model);
    let chance = |prior: Prior| prior.score(&stranger).unwrap().exp();
    let trusting = |trust| chance(logs.fit(&spec, &FitOptions { trust, ..parametric() }));
    let expected = 0.7 * trusting(1.0) + 0.3 * chance(Prior::reference(&model).unwrap());
    assert_near(&[trusting(0.7) / expected], &[1.0], 1e-3);
}

#[test]
fn few_people_and_panels_of_any_length_give_finite_fits() {
    for lengths in [&[1][..], &[10], &[3; 5], &[1, 8, 84, 5000], &[1; 300]] {
        let prior = Logs::new(9, lengths, clustered).fit(&LinearSpec::new(ACTIONS, 3), &FitOptions::default());
        let per_choice = prior.report().log_likelihood / lengths.iter().sum::<usize>() as f64;
        assert!((-1.4..0.0).contains(&per_choice), "{lengths:?}: {per_choice}");
    }
    let required = LinearSpec { components: Some(4), ..LinearSpec::new(ACTIONS, 3) };
    assert_eq!(Logs::new(9, &[4; 2], clustered).fit(&required, &parametric()).components().unwrap().len(), 4);
}

#[test]
fn experts_who_never_err_give_the_right_direction() {
    for people in [5, 300] {
        let logs = Logs::new(10, &vec![10; people], |random| vec![100.0, -50.0 + 20.0 * normal(random)]);
        let options = FitOptions { beta: Some(f64::INFINITY), ..FitOptions::default() };
        let found = logs.fit(&LinearSpec::new(ACTIONS, 2), &options).components().unwrap();
        let mean = |feature: usize| found.iter().map(|normal| normal.weight * normal.mean[feature]).sum::<f64>();
        assert_near(&[mean(1) / mean(0)], &[-0.5], 0.2);
    }
}

#[test]
fn options_that_are_masked_play_no_part() {
    let (mut logs, random) = (Logs::new(11, &[6; 80], correlated), &mut random(0));
    for (row, action) in logs.actions.iter_mut().enumerate() {
        let offered = 1 + row % ACTIONS;
        *action = choose(random, &logs.observations[row * 2 * ACTIONS..], &[1.0, -1.0], offered) as u32;
        logs.masks.extend((0..ACTIONS).map(|option| u8::from(option < offered)));
    }
    let mut padded = logs.clone();
    padded
        .observations
        .chunks_mut(2)
        .zip(&logs.masks)
        .filter(|(_, mask)| **mask == 0)
        .for_each(|(option, _)| option.fill(1e9));
    let [plain, padded] = [logs, padded].map(|logs| logs.fit(&one_normal(2, Covariance::Diagonal), &parametric()));
    assert_near(&plain.components().unwrap()[0].mean, &[1.0, -1.0], 0.35);
    assert_eq!(plain.components().unwrap(), padded.components().unwrap());
}

#[test]
fn a_constant_or_repeated_feature_does_no_harm() {
    let logs = Logs::new(12, &[8; 200], correlated);
    let observations = logs.observations.chunks(2).flat_map(|option| [option[0], option[1], 7.0, option[1]]).collect();
    let plain = logs.fit(&one_normal(2, Covariance::Full), &parametric());
    let wider = Logs { observations, ..logs }.fit(&one_normal(4, Covariance::Full), &parametric());
    assert_near(&[wider.report().log_likelihood], &[plain.report().log_likelihood], 1.0);
    assert_near(&[wider.components().unwrap()[0].mean[2]], &[0.0], 0.1);
}

#[test]
fn with_many_features_the_tilt_is_no_worse_than_its_base() {
    const FEATURES: usize = 32;
    let person =
        |random: &mut _| (0..FEATURES).map(|index| 0.3 * (index as f64).sin() + 0.2 * normal(random)).collect();
    let (logs, spec) = (Logs::new(13, &[6; 100], person), LinearSpec::new(ACTIONS, FEATURES));
    let [plain, tilted] = [parametric(), FitOptions { trust: 1.0, ..FitOptions::default() }]
        .map(|options| logs.fit(&spec, &options).report().log_likelihood / 600.0);
    assert!((-1.2..-0.8).contains(&plain) && tilted > plain - 0.001, "{tilted} against {plain}");
}
