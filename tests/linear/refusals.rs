//! Bad input gets an error that names its cause.

use experior::{Agent, Covariance, ErrorKind, FitOptions, LinearRewards, LinearSpec, Model, Observation, Prior, Step};

use crate::population::{ACTIONS, Logs, correlated};

#[test]
fn bad_specs_are_refused() {
    let spec = || LinearSpec::new(ACTIONS, 2);
    let invalid = [
        (LinearSpec::new(0, 2), "actions"),
        (LinearSpec::new(2, 0), "features"),
        (LinearSpec { fixed: vec![true], ..spec() }, "fixed has length 1"),
        (LinearSpec { fixed: vec![true; 2], components: Some(2), ..spec() }, "not fixed"),
        (LinearSpec { means: vec![1.0; 2], ..spec() }, "means need deviations"),
        (LinearSpec { means: vec![0.0, f64::NAN], deviations: vec![1.0; 2], ..spec() }, "means[1]"),
        (LinearSpec { deviations: vec![1.0, 0.0], ..spec() }, "deviations[1]"),
        (LinearSpec { noise: Some(-1.0), ..spec() }, "noise"),
        (LinearSpec { scale: Some(1.0), ..spec() }, "scale needs noise"),
        (LinearSpec { level: 1.0, ..spec() }, "level needs scale"),
        (LinearSpec { rewards: LinearRewards::Bernoulli, noise: Some(1.0), ..spec() }, "only to Gaussian"),
    ];
    let too_large = [
        (LinearSpec::new(usize::MAX, 2), "actions"),
        (LinearSpec::new(2, 129), "features"),
        (LinearSpec { components: Some(9), ..spec() }, "components"),
        (LinearSpec { covariance: Covariance::Full, ..LinearSpec::new(2, 70) }, "parameters"),
    ];
    for (kind, cases) in [(ErrorKind::InvalidArgument, &invalid[..]), (ErrorKind::LimitExceeded, &too_large)] {
        for (spec, cause) in cases {
            let error = Model::linear(spec).unwrap_err();
            assert!(error.kind() == kind && error.message().contains(cause), "{error}");
        }
    }
}

#[test]
fn what_the_family_does_not_offer_is_refused() {
    let spec = LinearSpec { rewards: LinearRewards::Bernoulli, ..LinearSpec::new(ACTIONS, 2) };
    let prior: Prior = Logs::new(1, &[4; 20], correlated).fit(&spec, &FitOptions::default());
    assert!(prior.linear_standard_errors(&mut [0.0; 2], &mut [0.0; 2]).unwrap_err().message().contains("parametric"));

    let (mut agent, observation) = (Agent::new(&prior, 0, &Default::default()).unwrap(), Observation::new(&[0.0; 8]));
    assert!(
        agent.update(&Step { observation, reward: 0.5, ..Step::default() }).unwrap_err().message().contains("1 or 0")
    );
    assert!(agent.choice_probabilities(&observation, &mut [0.0; 3]).unwrap_err().message().contains("length 3"));
}
