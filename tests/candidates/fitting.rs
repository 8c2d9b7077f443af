//! Scores against enumeration, and fits against the truth that made the logs.

use experior::{CandidatesSpec, DemoArrays, Demos, ErrorKind, FitOptions, Method, Model, Prior, Regularisation};
use rand::SeedableRng;

use crate::mdps::{Mdp, Mdps, Path, Random, choice_chances, demos, normalised};
use crate::{assert_close, prior_weights, varied};

const METHODS: [Method; 2] = [Method::MaxEntropy, Method::Parametric];

fn trusting(method: Method) -> FitOptions {
    FitOptions { method, trust: 1.0, ..FitOptions::default() }
}

fn fit(model: &Model, paths: &[Path], options: FitOptions) -> Prior {
    Prior::fit(model, &demos(model, paths), &options).unwrap()
}

/// One-step paths, with `counts[arm]` experts on each arm.
fn pulls(counts: &[usize]) -> Vec<Path> {
    let paths = |(arm, &count)| vec![Path { states: vec![0], actions: vec![arm] }; count];
    counts.iter().enumerate().flat_map(paths).collect()
}

/// `m_τ(c)` for each path.
fn likelihoods(mdp: &Mdp, horizon: usize, paths: &[Path], beta: f64) -> Vec<f64> {
    let values = mdp.solve(horizon);
    let of_path = |path: &Path| {
        let of_step = |(time, (&state, &action)): (usize, (&usize, &usize))| {
            let chance = |next: &usize| {
                mdp.moves[state][action].iter().find(|branch| branch.next == *next).map_or(0.0, |branch| branch.chance)
            };
            let choice = choice_chances(&values[time][state], beta)[action];
            f64::from(!mdp.terminals[state]) * choice * path.states.get(time + 1).map_or(1.0, chance)
        };
        mdp.starts[path.states[0]] * path.states.iter().zip(&path.actions).enumerate().map(of_step).product::<f64>()
    };
    paths.iter().map(of_path).collect()
}

#[test]
fn scores_count_starts_actions_and_transitions_as_enumeration_does() {
    let mdps = varied(70, None);
    let model = mdps.model();
    for (beta, method) in [(0.5, Method::MaxEntropy), (8.0, Method::Parametric), (f64::INFINITY, Method::MaxEntropy)] {
        let mut paths = mdps.demonstrate(&[1.0; 70], 300, beta, &mut Random::seed_from_u64(0));
        paths.iter_mut().step_by(3).for_each(|path| _ = path.states.pop());
        let prior = fit(&model, &paths, FitOptions { beta: Some(beta), method, ..FitOptions::default() });
        let mut marginals = vec![0.0; paths.len()];
        for (mdp, weight) in mdps.list.iter().zip(prior_weights(&prior)) {
            let terms = likelihoods(mdp, mdps.horizon, &paths, beta);
            marginals.iter_mut().zip(terms).for_each(|(marginal, term)| *marginal += weight * term);
        }
        let expected = marginals.iter().map(|marginal| marginal.ln()).sum();
        assert_close(
            &[prior.score(&demos(&model, &paths)).unwrap(), prior.report().log_likelihood],
            &[expected; 2],
            1e-3,
        );
    }
}

#[test]
fn a_thousand_demonstrations_give_back_the_weights_and_beta() {
    const WEIGHTS: [f64; 6] = [0.4, 0.3, 0.2, 0.1, 0.0, 0.0];
    let mdps = Mdps::random(6, [8, 3, 20], 0.8, 10);
    for beta in [1.5, 12.0] {
        let paths = mdps.demonstrate(&WEIGHTS, 1000, beta, &mut Random::seed_from_u64(11));
        for method in METHODS {
            let prior = fit(&mdps.model(), &paths, trusting(method));
            // The sampling error of a weight is at least 0.015.
            assert_close(&prior_weights(&prior), &WEIGHTS, 0.04);
            assert_close(&[prior.report().beta / beta], &[1.0], 0.1);
        }
    }
}

#[test]
fn a_large_log_gives_back_beta_and_hides_no_error() {
    let (mdps, random) = (Mdps::random(6, [8, 3, 50], 0.8, 20), &mut Random::seed_from_u64(21));
    let beta = |paths: &[Path]| fit(&mdps.model(), paths, FitOptions::default()).report().beta;
    assert_close(&[beta(&mdps.demonstrate(&[1.0; 6], 4500, 4.0, random)) / 4.0], &[1.0], 0.04);

    let optimal = mdps.demonstrate(&[1.0; 6], 4500, f64::INFINITY, random);
    assert_eq!(beta(&optimal), f64::INFINITY);
    for erring in mdps.demonstrate(&[1.0; 6], 3, 0.1, random) {
        assert!(beta(&[&optimal[..], &[erring]].concat()).is_finite());
    }
}

#[test]
fn transitions_alone_tell_candidates_apart() {
    let mdps = Mdps::random(3, [4, 1, 30], 1.0, 12);
    let paths = mdps.demonstrate(&[0.7, 0.0, 0.3], 1000, 1.0, &mut Random::seed_from_u64(13));
    assert_close(&prior_weights(&fit(&mdps.model(), &paths, trusting(Method::MaxEntropy))), &[0.7, 0.0, 0.3], 0.04);
}

#[test]
fn experts_count_as_optimal_unless_the_logs_say_otherwise() {
    let mdps = Mdps::random(6, [8, 3, 20], 0.8, 10);
    let paths = mdps.demonstrate(&[1.0; 6], 200, f64::INFINITY, &mut Random::seed_from_u64(14));
    assert_eq!(fit(&mdps.model(), &paths, FitOptions::default()).report().beta, f64::INFINITY);

    let bandits = Mdps::bandits(&[[0.9, 0.1], [0.1, 0.9]]).model();
    assert_eq!(fit(&bandits, &pulls(&[70, 30]), FitOptions::default()).report().beta, f64::INFINITY);

    // With one candidate, the log-odds of the choices are β times the gap.
    let beta = fit(&Mdps::bandits(&[[0.9, 0.4]]).model(), &pulls(&[70, 30]), FitOptions::default()).report().beta;
    assert_close(&[beta], &[(7.0_f64 / 3.0).ln() / 0.5], 0.03);
}

#[test]
fn candidates_that_the_logs_cannot_tell_apart_keep_the_references_proportions() {
    let mdps = Mdps::bandits(&[[0.9, 0.1], [0.6, 0.5], [0.1, 0.9]]);
    let model =
        mdps.with_spec(|spec| Model::candidates(&CandidatesSpec { reference_weights: &[1.0, 3.0, 4.0], ..spec }));
    let (model, paths) = (model.unwrap(), pulls(&[80, 20]));
    let close_fit = FitOptions { regularisation: Regularisation::Epsilon(1e-6), ..trusting(Method::MaxEntropy) };
    for options in [trusting(Method::Parametric), close_fit] {
        assert_close(&prior_weights(&fit(&model, &paths, options)), &[0.2, 0.6, 0.2], 1e-3);
        let halved = fit(&model, &paths, FitOptions { trust: 0.5, ..options });
        assert_close(&prior_weights(&halved), &[0.1625, 0.4875, 0.35], 1e-3);
    }
}

#[test]
fn a_softmax_matches_the_features_means_whatever_their_scale() {
    let one_hot: Vec<[f64; 4]> = (0..4).map(|best| std::array::from_fn(|arm| f64::from(arm == best))).collect();
    // Weights in the ratio 1 : 2 : 4 : 8 give the index a mean of 34 / 15, as these counts do.
    let (paths, expected) = (pulls(&[20, 0, 50, 80]), normalised([1.0, 2.0, 4.0, 8.0].into_iter()));
    for scale in [1.0, 1e6, 1e-20] {
        let features: Vec<f64> = (0..4).map(f64::from).flat_map(|index| [7.0, scale * index, -2.0 * index]).collect();
        let model = Mdps::bandits(&one_hot)
            .with_spec(|spec| Model::candidates(&CandidatesSpec { features: &features, ..spec }));
        assert_close(&prior_weights(&fit(&model.unwrap(), &paths, trusting(Method::Parametric))), &expected, 1e-5);
    }
}

#[test]
fn very_few_and_very_long_demonstrations_fit() {
    let mdps = Mdps::random(5, [4, 2, 5000], 0.5, 15);
    let model = mdps.model();
    let mut paths = mdps.demonstrate(&[0.0, 0.0, 1.0], 5, 4.0, &mut Random::seed_from_u64(16));
    for (path, len) in paths.iter_mut().zip([5000, 1, 8, 84]) {
        path.actions.truncate(len);
        path.states.truncate(len + 1);
    }
    for (count, method) in [1, 5].into_iter().flat_map(|count| METHODS.map(|method| (count, method))) {
        let prior = fit(&model, &paths[..count], FitOptions { method, ..FitOptions::default() });
        assert!(prior.report().log_likelihood.is_finite() && prior_weights(&prior)[2] > 0.22, "{prior:?}");
        assert_close(&[prior.report().beta], &[4.0], 0.4);
    }
}

#[test]
fn a_mask_leaves_the_choice_among_the_allowed_actions() {
    let model = Mdps::bandits(&[[0.9, 0.5, 0.3, 0.2]]).model();
    let masks = [[0, 1, 1, 0], [0, 1, 1, 1], [1, 1, 1, 1]];
    let arrays =
        DemoArrays { actions: &[1; 3], observations: &[0.0; 3], masks: masks.as_flattened(), ..Default::default() };
    let options = FitOptions { beta: Some(2.0), ..FitOptions::default() };
    let prior = Prior::fit(&model, &Demos::from_arrays(&model, &arrays).unwrap(), &options).unwrap();
    let chances =
        [&[0.5, 0.3][..], &[0.5, 0.3, 0.2], &[0.5, 0.3, 0.2, 0.9]].map(|values| choice_chances(values, 2.0)[0]);
    assert_close(&[prior.report().log_likelihood], &[chances.iter().product::<f64>().ln()], 1e-5);
}

#[test]
fn episodes_may_have_any_ids_and_interleave() {
    let model = Mdps::random(4, [3, 2, 2], 0.8, 17).model();
    let fit_csv = |rows: &str| {
        let logs = Demos::parse_csv(&model, format!("episode,state,action\n{rows}").as_bytes()).unwrap();
        Prior::fit(&model, &logs, &FitOptions::default()).unwrap().to_bytes().unwrap()
    };
    assert!(fit_csv("0,0,1\n0,2,0\n0,1,\n1,1,0\n1,1,1") == fit_csv("ada,1,0\n70,0,1\n70,2,0\nada,1,1\n70,1,"));
}

#[test]
fn an_impossible_demonstration_is_refused_with_its_cause() {
    let spec = CandidatesSpec {
        candidates: 2,
        states: 2,
        actions: 2,
        horizon: 2,
        transitions: &[[experior::EVERY_CANDIDATE, 0, 0, 1], [0, 0, 1, 0], [experior::EVERY_CANDIDATE, 1, 0, 1]],
        rewards: &[1.0, 0.0, 1.0],
        starts: &[1.0, 0.0],
        ..CandidatesSpec::default()
    };
    let model = Model::candidates(&spec).unwrap();
    for (states, actions, beta, cause) in [
        (vec![1], vec![0], None, "none starts there"),
        (vec![0, 0], vec![0], None, "action 0 in state 0 cannot lead to state 0"),
        (vec![0, 1], vec![0, 1], None, "action 1 in state 1 does not exist"),
        (vec![0], vec![1], Some(f64::INFINITY), "is not optimal"),
    ] {
        let logs = demos(&model, &[Path { states, actions }]);
        let error = Prior::fit(&model, &logs, &FitOptions { beta, ..FitOptions::default() }).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidData && error.message().contains(cause), "{error}");
        assert_eq!(Prior::reference(&model).unwrap().score(&logs).unwrap(), f64::NEG_INFINITY);
    }
}

#[test]
fn a_fit_of_many_tasks_does_not_depend_on_the_threads() {
    let mdps = Mdps::random(500, [6, 3, 12], 0.6, 18);
    let (model, paths) = (mdps.model(), mdps.demonstrate(&[1.0; 40], 4500, 6.0, &mut Random::seed_from_u64(19)));
    let [one, three] = [1, 3].map(|threads| fit(&model, &paths, FitOptions { threads, ..FitOptions::default() }));
    assert!(one.to_bytes().unwrap() == three.to_bytes().unwrap());
    assert!(prior_weights(&one)[..40].iter().sum::<f64>() > 0.6);
}
