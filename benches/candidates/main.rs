//! Times the candidates family through the exported functions.

#[path = "../../tests/candidates/mdps.rs"]
mod mdps;
#[path = "../support/mod.rs"]
mod support;

use criterion::Criterion;
use experior::ffi::*;
use mdps::{Mdps, Random};
use rand::{RngExt, SeedableRng};
use support::{Logs, Task, Workload, defaults};

/// Plays the first candidate.
struct FirstCandidate {
    mdps: Mdps,
    random: Random,
}

impl Task for FirstCandidate {
    fn start(&mut self, values: &mut [f64]) {
        values[0] = self.random.random_range(0..self.mdps.list[0].moves.len()) as f64;
    }

    fn step(&mut self, values: &mut [f64], action: u32) -> (f64, bool) {
        let branch = self.mdps.list[0].step(values[0] as usize, action as usize, &mut self.random);
        values[0] = branch.next as f64;
        (self.mdps.reward(branch.reward, &mut self.random), self.mdps.horizon == 1)
    }
}

/// Also times planning.
fn workload(criterion: &mut Criterion, name: &str, mdps: Mdps, experts: usize) -> Workload<FirstCandidate> {
    let model = mdps.with_spec(|given| {
        let spec = experior_candidates_spec {
            candidates: given.candidates,
            states: given.states,
            actions: given.actions,
            horizon: given.horizon,
            transitions: given.transitions.as_ptr().cast(),
            transitions_len: given.transitions.as_flattened().len(),
            probabilities: given.probabilities.as_ptr(),
            probabilities_len: given.probabilities.len(),
            rewards: given.rewards.as_ptr(),
            rewards_len: given.rewards.len(),
            noise: given.noise.unwrap_or(0.0),
            starts: given.starts.as_ptr(),
            starts_len: given.starts.len(),
            ..defaults()
        };
        criterion.bench_function(&format!("{name}/plan"), |timer| timer.iter(|| experior::Model::candidates(&given)));
        let mut model = std::ptr::null_mut();
        call!(experior_model_candidates(&raw const spec, &raw mut model));
        model
    });
    let mut random = Random::seed_from_u64(0);
    let common = vec![1.0; mdps.list.len().div_ceil(10)];
    let (actions, episodes, observations) = mdps::columns(&mdps.demonstrate(&common, experts, 5.0, &mut random));
    let horizon = mdps.horizon;
    let logs = Logs { actions, episodes, observations };
    Workload::new(name, model, logs, FirstCandidate { mdps, random }, horizon, 200)
}

fn main() {
    let mut criterion = support::criterion();
    let random = |candidates, sizes| Mdps::random(candidates, sizes, 0.6, 0);
    let gaussian = |mdps| Mdps { noise: Some(1.0), ..mdps };
    // With a horizon of 1, every step is a sample, an act and an update.
    for (name, mdps, experts, rule) in [
        ("10", random(10, [20, 4, 20]), 100, EXPERIOR_RULE_POSTERIOR_SAMPLING),
        ("1000", random(1000, [20, 4, 20]), 1000, EXPERIOR_RULE_POSTERIOR_SAMPLING),
        ("10000", random(10_000, [10, 4, 20]), 1000, EXPERIOR_RULE_POSTERIOR_SAMPLING),
        ("1000-long", random(1000, [10, 2, 1000]), 100, EXPERIOR_RULE_POSTERIOR_SAMPLING),
        ("1000-one-step", random(1000, [1, 10, 1]), 1000, EXPERIOR_RULE_POSTERIOR_SAMPLING),
        ("1000-one-step-gaussian", gaussian(random(1000, [1, 10, 1])), 1000, EXPERIOR_RULE_POSTERIOR_SAMPLING),
        ("1000-one-step-directed", random(1000, [1, 10, 1]), 1000, EXPERIOR_RULE_INFORMATION_DIRECTED),
        ("200-directed", random(200, [10, 4, 10]), 1000, EXPERIOR_RULE_INFORMATION_DIRECTED),
    ] {
        let mut workload = workload(&mut criterion, &format!("candidates-{name}"), mdps, experts);
        workload.agent_options.rule = rule;
        workload.measure(&mut criterion);
    }
    criterion.final_summary();
}
