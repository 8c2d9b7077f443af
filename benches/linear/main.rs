//! Times the linear family through the exported functions.

#[path = "../support/mod.rs"]
mod support;

use std::ptr::{null, null_mut};

use criterion::Criterion;
use experior::ffi::*;
use rand::{RngExt, SeedableRng};
use rand_distr::{Gumbel, StandardNormal};
use rand_pcg::Pcg64Mcg;
use support::{Logs, Task, Workload, defaults};

const CLUSTERS: usize = 3;
const STEPS: usize = 200;

/// People in clusters. Options are windows on one list of normal numbers, so that a step costs little.
struct People {
    numbers: Vec<f64>,
    weights: Vec<f64>,
    answers: bool,
    steps: usize,
    random: Pcg64Mcg,
}

impl People {
    fn new(spec: &experior_linear_spec) -> Self {
        let (features, mut random) = (spec.features as usize, Pcg64Mcg::seed_from_u64(1));
        let numbers = (0..100_000 + spec.actions as usize * features).map(|_| random.sample(StandardNormal)).collect();
        Self {
            numbers,
            weights: vec![0.0; features],
            answers: spec.rewards == EXPERIOR_LINEAR_BERNOULLI,
            steps: 0,
            random,
        }
    }

    fn meet(&mut self) {
        let features = self.weights.len();
        let centre = &self.numbers[self.random.random_range(0..CLUSTERS) * features..];
        for (weight, centre) in self.weights.iter_mut().zip(centre) {
            *weight = (1.5 * centre + 0.4 * self.random.sample::<f64, _>(StandardNormal)) / (features as f64).sqrt();
        }
    }

    fn offer(&mut self, values: &mut [f64]) {
        values.copy_from_slice(&self.numbers[self.random.random_range(0..100_000)..][..values.len()]);
    }

    fn worth(&self, option: &[f64]) -> f64 {
        option.iter().zip(&self.weights).map(|(feature, weight)| feature * weight).sum()
    }

    fn logs(&mut self, len: usize, experts: u64, choices: usize) -> Logs {
        let (mut logs, mut values, noise) = (Logs::default(), vec![0.0; len], Gumbel::new(0.0, 1.0).unwrap());
        for expert in 0..experts {
            self.meet();
            for _ in 0..choices {
                self.offer(&mut values);
                let scores =
                    values.chunks(self.weights.len()).map(|option| self.worth(option) + self.random.sample(noise));
                logs.actions.push(scores.zip(0..).max_by(|left, right| left.0.total_cmp(&right.0)).unwrap().1);
                logs.episodes.push(expert);
                logs.observations.extend(&values);
            }
        }
        logs
    }
}

impl Task for People {
    fn start(&mut self, values: &mut [f64]) {
        if self.steps.is_multiple_of(STEPS) {
            self.meet();
        }
        self.steps += 1;
        self.offer(values);
    }

    fn step(&mut self, values: &mut [f64], action: u32) -> (f64, bool) {
        let reward =
            self.worth(&values[action as usize * self.weights.len()..]) + self.random.sample::<f64, _>(StandardNormal);
        (if self.answers { (reward > 1.0).into() } else { reward }, true)
    }
}

fn workload(name: &str, spec: experior_linear_spec, experts: u64, choices: usize) -> Workload<People> {
    let (mut task, mut model) = (People::new(&spec), null_mut());
    call!(experior_model_linear(&raw const spec, &raw mut model));
    let logs = task.logs((spec.actions * spec.features) as usize, experts, choices);
    Workload::new(name, model, logs, task, 1, STEPS)
}

/// Predicting a person's choice, and learning from it, over their first ten.
fn own_choices(criterion: &mut Criterion, spec: experior_linear_spec) {
    let Workload { model, logs, .. } = workload("", spec, 500, 10);
    let (len, mut chances) = (logs.observations.len() / logs.actions.len(), vec![0.0; spec.actions as usize]);
    let agent = std::cell::LazyCell::new(|| {
        let arrays = experior_demo_arrays {
            actions: logs.actions.as_ptr(),
            actions_len: logs.actions.len(),
            episodes: logs.episodes.as_ptr(),
            episodes_len: logs.episodes.len(),
            observations: logs.observations.as_ptr(),
            observations_len: logs.observations.len(),
            ..defaults()
        };
        let (mut demos, mut prior, mut agent) = (null_mut(), null_mut(), null_mut());
        call!(experior_demos_from_arrays(model, &raw const arrays, &raw mut demos));
        call!(experior_fit_prior(model, demos, null(), &raw mut prior));
        call!(experior_agent_new(prior, 1, null(), &raw mut agent));
        agent
    });
    for (name, predicts) in [("update", false), ("predict and update", true)] {
        let mut rows = (0..logs.actions.len()).cycle();
        criterion.bench_function(&format!("linear own choices/{name}"), |timer| {
            let agent = *agent;
            timer.iter(|| {
                let row = rows.next().unwrap();
                if row % 10 == 0 {
                    call!(experior_agent_reset(agent));
                }
                let seen = experior_observation { values: logs.observations[row * len..].as_ptr(), len, ..defaults() };
                if predicts {
                    call!(experior_agent_choice_probabilities(
                        agent,
                        &raw const seen,
                        chances.as_mut_ptr(),
                        chances.len()
                    ));
                }
                let step = experior_step {
                    observation: &raw const seen,
                    action: logs.actions[row],
                    expert_choice: 1,
                    ..defaults()
                };
                call!(experior_update(agent, &raw const step));
            });
        });
    }
}

fn main() {
    let mut criterion = support::criterion();
    let spec = |actions, features| experior_linear_spec { actions, features, ..defaults() };
    let usual = |name, spec| workload(name, spec, 500, 10);
    let workloads = [
        workload("linear small", spec(2, 2), 100, 5),
        usual("linear usual", spec(10, 8)),
        usual("linear known scale", experior_linear_spec { noise: 1.0, scale: 1.0, ..spec(10, 8) }),
        usual("linear yes or no", experior_linear_spec { rewards: EXPERIOR_LINEAR_BERNOULLI, ..spec(10, 8) }),
        Workload { mask: [0, 1].repeat(5), ..usual("linear masked", spec(10, 8)) },
        Workload {
            agent_options: experior_agent_options { rule: EXPERIOR_RULE_INFORMATION_DIRECTED, ..defaults() },
            ..usual("linear directed", spec(10, 8))
        },
        usual("linear 100 actions", spec(100, 8)),
        usual("linear 64 features", spec(10, 64)),
        workload("linear long panels", spec(10, 8), 20, 1000),
        workload("linear single choices", spec(10, 8), 5000, 1),
    ];
    workloads.into_iter().for_each(|workload| workload.measure(&mut criterion));
    own_choices(&mut criterion, spec(10, 8));
    criterion.final_summary();
}
