//! What a spec may say, and how a bad one is refused.

use experior::{CandidatesSpec, EVERY_CANDIDATE as EVERY, ErrorKind, Model, Observation, Policy, Step};

use crate::support::allocations::retained;
use crate::{assert_close, new_agent, posterior_weights, pull};

/// From state 0, action 0 is a gamble whose odds differ in candidate 2. State 1 is terminal.
const SPEC: CandidatesSpec = CandidatesSpec {
    candidates: 3,
    states: 2,
    actions: 2,
    horizon: 3,
    transitions: &[[EVERY, 0, 0, 0], [EVERY, 0, 0, 1], [2, 0, 0, 1], [EVERY, 0, 1, 1]],
    probabilities: &[0.75, 0.25, 1.0, 1.0],
    rewards: &[0.5, 0.5, 0.25, 0.6],
    noise: None,
    starts: &[1.0, 0.0],
    terminals: &[0, 1],
    reference_weights: &[],
    features: &[],
};

#[test]
fn a_candidates_own_transitions_replace_the_shared_ones() {
    let mut agent = new_agent(&Model::candidates(&SPEC).unwrap());
    let mut chances = [0.0; 2];
    agent.action_probabilities(&Observation::new(&[0.0]), &mut chances).unwrap();
    assert_close(&chances, &[2.0 / 3.0, 1.0 / 3.0], 1e-12);
    agent.update(&pull(0, 1.0)).unwrap();
    assert_close(&posterior_weights(&mut agent), &[0.25, 0.25, 0.5], 1e-12);
    agent
        .update(&Step { next_observation: Some(Observation::new(&[0.0])), terminated: false, ..pull(0, 1.0) })
        .unwrap();
    assert_close(&posterior_weights(&mut agent), &[0.5, 0.5, 0.0], 1e-12);
}

#[test]
fn transitions_may_come_in_any_order_and_in_parts() {
    let rearranged = CandidatesSpec {
        transitions: &[[EVERY, 0, 1, 1], [EVERY, 0, 0, 0], [2, 0, 0, 1], [EVERY, 0, 0, 1], [EVERY, 0, 0, 0]],
        probabilities: &[1.0, 0.5, 1.0, 0.25, 0.25],
        rewards: &[0.6, 0.5, 0.25, 0.5, 0.5],
        ..SPEC
    };
    assert_eq!(Model::candidates(&rearranged).unwrap(), Model::candidates(&SPEC).unwrap());
}

#[test]
fn a_long_horizon_costs_nothing_once_the_values_settle() {
    let [short, long] = [2000, 100_000].map(|horizon| Model::candidates(&CandidatesSpec { horizon, ..SPEC }).unwrap());
    assert!(long.memory() < short.memory() + 100);
    let mut agent = new_agent(&long);
    let mut policy = Policy::new(&agent).unwrap();
    agent.greedy_policy(&mut policy).unwrap();
    let mut act = |time| policy.act(&Observation { time, ..Observation::new(&[0.0]) }).unwrap();
    assert_eq!([act(0), act(99_999)], [0, 1]);
}

#[test]
fn a_bad_spec_is_refused_with_its_cause() {
    let twice = [[EVERY, 0, 0, 1], [EVERY, 0, 0, 1], [2, 0, 0, 1], [EVERY, 0, 1, 1]];
    for (spec, cause) in [
        (CandidatesSpec { candidates: 0, ..SPEC }, "candidates is 0"),
        (CandidatesSpec { horizon: 0, ..SPEC }, "horizon is 0"),
        (CandidatesSpec { candidates: 2, ..SPEC }, "transition 2: the candidate is 2"),
        (CandidatesSpec { actions: 1, ..SPEC }, "transition 3: the action is 1"),
        (CandidatesSpec { rewards: &[0.5], ..SPEC }, "rewards has length 1"),
        (CandidatesSpec { rewards: &[0.5, f64::NAN, 0.5, 0.5], ..SPEC }, "transition 1: the reward is NaN"),
        (CandidatesSpec { rewards: &[-1.0; 4], ..SPEC }, "spec's noise"),
        (CandidatesSpec { noise: Some(-1.0), ..SPEC }, "noise is -1.0"),
        (CandidatesSpec { probabilities: &[1.25, -0.25, 1.0, 1.0], ..SPEC }, "transition 0: the probability is 1.25"),
        (CandidatesSpec { probabilities: &[0.75, 0.25, 0.5, 1.0], ..SPEC }, "candidate 2, state 0, action 0: the prob"),
        (CandidatesSpec { transitions: &twice, rewards: &[0.0, 1.0, 0.5, 0.5], ..SPEC }, "two rewards"),
        (CandidatesSpec { starts: &[0.5, 0.0], ..SPEC }, "row 0 of starts"),
        (CandidatesSpec { starts: &[1.0; 3], ..SPEC }, "starts has length 3"),
        (CandidatesSpec { terminals: &[0, 1, 0, 0, 0, 1], ..SPEC }, "in candidate 1, state 0 leads to state 1"),
        (CandidatesSpec { reference_weights: &[1.0, 0.0, 1.0], ..SPEC }, "reference_weights[1]"),
        (CandidatesSpec { features: &[1.0; 4], ..SPEC }, "features has length 4"),
        (CandidatesSpec { features: &[1.0, 2.0, f64::INFINITY], ..SPEC }, "features[2]"),
    ] {
        let error = Model::candidates(&spec).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.message().contains(cause), "{error}");
    }
}

#[test]
fn sizes_past_the_limits_are_refused() {
    let bare = CandidatesSpec { starts: &[], terminals: &[], ..SPEC };
    for spec in [
        CandidatesSpec { candidates: usize::MAX, ..bare },
        CandidatesSpec { states: usize::MAX, ..bare },
        CandidatesSpec { actions: usize::MAX, ..bare },
        CandidatesSpec { horizon: usize::MAX, ..bare },
        CandidatesSpec { candidates: 100_000, states: 1000, horizon: 1000, ..bare },
    ] {
        let (error, bytes) = retained(|| Model::candidates(&spec).unwrap_err());
        assert_eq!((error.kind(), bytes), (ErrorKind::LimitExceeded, 0), "{error}");
    }
}
