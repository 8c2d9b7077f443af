//! The family's own C functions.

#![allow(unsafe_code)]

use std::ptr::{null, null_mut};

use experior::ffi::*;

const TRANSITIONS: [u32; 8] = [EXPERIOR_EVERY_CANDIDATE, 0, 0, 0, 1, 0, 0, 0];

/// Two coins, of which the second is three times as likely.
fn spec() -> experior_candidates_spec {
    experior_candidates_spec {
        size: size_of::<experior_candidates_spec>(),
        candidates: 2,
        states: 1,
        actions: 1,
        horizon: 1,
        transitions: const { TRANSITIONS.as_ptr() },
        transitions_len: TRANSITIONS.len(),
        rewards: [0.9, 0.1].as_ptr(),
        rewards_len: 2,
        reference_weights: [1.0, 3.0].as_ptr(),
        reference_weights_len: 2,
        // SAFETY: zeros are the defaults.
        ..unsafe { std::mem::zeroed() }
    }
}

#[test]
fn weights_come_out_through_c_and_a_wrong_length_writes_nothing() {
    let (mut model, mut prior, mut agent, error) = (null_mut(), null_mut(), null_mut(), null_mut());
    let (mut count, mut weights) = (0, [0.0; 4]);
    let (first, second) = weights.split_at_mut(2);
    // SAFETY: every pointer is NULL or live, and no length is past its array's.
    unsafe {
        assert_eq!(experior_model_candidates(&spec(), &raw mut model, error), EXPERIOR_OK);
        assert_eq!(experior_model_candidate_count(model, &raw mut count, error), EXPERIOR_OK);
        assert_eq!(experior_fit_prior(model, null(), null(), &raw mut prior, error), EXPERIOR_OK);
        assert_eq!(experior_agent_new(prior, 0, null(), &raw mut agent, error), EXPERIOR_OK);
        for (len, status) in [(1, EXPERIOR_INVALID_ARGUMENT), (count, EXPERIOR_OK)] {
            assert_eq!([first[0], second[0]], [0.0; 2]);
            assert_eq!(experior_prior_candidate_weights(prior, first.as_mut_ptr(), len, error), status);
            assert_eq!(experior_agent_candidate_weights(agent, second.as_mut_ptr(), len, error), status);
        }
        experior_model_free(model);
        experior_prior_free(prior);
        experior_agent_free(agent);
    }
    crate::assert_close(&weights, &[0.25, 0.75, 0.25, 0.75], 1e-15);
}

#[test]
fn a_malformed_c_spec_gives_no_model() {
    for spec in [
        experior_candidates_spec { transitions_len: 7, ..spec() },
        experior_candidates_spec { transitions: null(), ..spec() },
        experior_candidates_spec { rewards_len: 1, ..spec() },
        experior_candidates_spec { noise: f64::NAN, ..spec() },
    ] {
        let mut model = null_mut();
        // SAFETY: every pointer is NULL or live, and no length is past its array's.
        let status = unsafe { experior_model_candidates(&spec, &raw mut model, null_mut()) };
        assert_eq!((status, model), (EXPERIOR_INVALID_ARGUMENT, null_mut()));
    }
}
