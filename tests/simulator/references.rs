//! Reference priors and likelihoods that are far from normal.

use experior::{Agent, AgentData, Batch, ErrorKind, Model, Observation, Prior, Result, Simulator, Step};
use rand::RngExt;

use crate::tasks::*;

/// A context of independent values, one for each action.
struct Independent {
    /// The value whose quantile is that of a standard normal number.
    draw: fn(f64) -> f64,
    log_density: fn(f64) -> f64,
    log_likelihood: fn(&[f64], &Step) -> f64,
}

impl Simulator for Independent {
    fn draw_reference(&self, _: u64, contexts: &mut [f64], _: AgentData) -> Result<()> {
        contexts.iter_mut().for_each(|value| *value = (self.draw)(*value));
        Ok(())
    }

    fn score_reference(&self, batch: Batch, scores: &mut [f64]) -> Result<()> {
        score_each(batch, scores, |context| context.iter().copied().map(self.log_density).sum())
    }

    fn score_step(&self, batch: Batch, step: &Step, scores: &mut [f64]) -> Result<()> {
        score_each(batch, scores, |context| (self.log_likelihood)(context, step))
    }

    fn action_values(&self, batch: Batch, _: &Observation, values: &mut [f64]) -> Result<()> {
        values.copy_from_slice(batch.values);
        Ok(())
    }
}

fn quantile(normal: f64) -> f64 {
    0.5 * libm::erfc(-normal / std::f64::consts::SQRT_2)
}

const COINS: Independent = Independent {
    draw: quantile,
    log_density: |chance| f64::from((0.0..=1.0).contains(&chance)).ln(),
    log_likelihood: |at, step| if step.reward == 1.0 { at[step.action] } else { 1.0 - at[step.action] }.ln(),
};

fn agent_of(simulator: Independent, actions: usize) -> Agent {
    fresh_agent(&Model::simulator(&spec(actions, 0, actions), simulator).unwrap(), 1)
}

fn pay(agent: &mut Agent, action: usize, reward: f64) {
    agent.update(&Step { action, reward, ..Step::default() }).unwrap();
}

#[track_caller]
fn assert_moments(agent: &mut Agent, expected: &[(f64, f64)], tolerance: f64) {
    let (means, deviations) = moments(agent);
    for ((found, spread), (mean, deviation)) in means.iter().zip(&deviations).zip(expected) {
        let errors = [(found - mean) / deviation, spread / deviation - 1.0];
        assert!(errors.iter().all(|error| error.abs() < tolerance), "{means:?} {deviations:?} against {expected:?}");
    }
}

#[test]
fn one_success_makes_a_coin_the_best_two_times_in_three() {
    let (mut agent, mut chances) = (agent_of(COINS, 2), [0.0; 2]);
    pay(&mut agent, 0, 1.0);
    agent.action_probabilities(&Observation::default(), &mut chances).unwrap();
    assert!((chances[0] - 2.0 / 3.0).abs() < 0.01, "{chances:?}");
}

/// Tosses each coin that has a chance in turn, at the given times. Returns the exact means and deviations of all four.
fn toss(agent: &mut Agent, chances: &[f64], times: impl Iterator<Item = usize>) -> [(f64, f64); 4] {
    let (mut random, mut counts) = (generator(2), [[1.0_f64; 2]; 4]);
    for (time, (action, &chance)) in times.zip(chances.iter().enumerate().cycle()) {
        let (heads, observation) = (random.random_bool(chance), Observation { time, ..Observation::default() });
        agent.update(&Step { observation, action, reward: heads.into(), ..Step::default() }).unwrap();
        counts[action][usize::from(heads)] += 1.0;
    }
    counts.map(|[tails, heads]| {
        let mean = heads / (heads + tails);
        (mean, (mean * (1.0 - mean) / (heads + tails + 1.0)).sqrt())
    })
}

#[test]
fn coins_follow_their_beta_posteriors_even_against_an_edge() {
    let mut agent = agent_of(COINS, 4);
    let exact = toss(&mut agent, &[0.3, 0.01, 1.0], std::iter::repeat_n(0, 6000));
    assert_moments(&mut agent, &exact, 0.1);
}

#[test]
fn summaries_do_not_wear_the_edges_of_untossed_coins_away() {
    // No two steps are equal, so the history overflows again and again.
    let mut agent = agent_of(COINS, 4);
    let exact = toss(&mut agent, &[0.3], 0..3000);
    assert_moments(&mut agent, &exact, 0.1);
}

#[test]
fn summaries_follow_a_posterior_that_shrinks_against_an_edge() {
    let mut agent = agent_of(COINS, 4);
    let exact = toss(&mut agent, &[1.0], 0..2000);
    assert_moments(&mut agent, &exact, 0.3);
}

#[test]
fn summaries_keep_a_thin_ridge_between_edges() {
    let difference = Independent { log_likelihood: |at, step| -50.0 * (step.reward - at[0] + at[1]).powi(2), ..COINS };
    let mut agent = agent_of(difference, 2);
    let rewards = normals(&mut generator(3), 2500);
    rewards.iter().for_each(|noise| pay(&mut agent, 0, 0.1 * noise));
    let mean = 0.1 * rewards.iter().sum::<f64>() / 2500.0;
    let width = expectation(&mut agent, |context| (context[0] - context[1] - mean).powi(2)).sqrt();
    assert!((width / 0.002 - 1.0).abs() < 0.1, "{width}");
    assert_moments(&mut agent, &[(0.5, 12.0_f64.sqrt().recip()); 2], 0.15);
}

#[test]
fn a_cauchy_reference_gives_way_to_rewards() {
    let cauchy = Independent {
        draw: |normal| (std::f64::consts::PI * (quantile(normal) - 0.5)).tan(),
        log_density: |value| -(value * value).ln_1p(),
        log_likelihood: |at, step| -0.5 * (step.reward - at[step.action]).powi(2),
    };
    let mut agent = agent_of(cauchy, 2);
    (0..400).for_each(|time| pay(&mut agent, time % 2, [300.0, 0.0][time % 2]));
    assert_moments(&mut agent, &[(300.0, 200.0_f64.sqrt().recip()), (0.0, 202.0_f64.sqrt().recip())], 0.1);
}

#[test]
fn the_units_of_a_context_do_not_matter() {
    let scaled = |unit: f64| move |(mean, deviation): (f64, f64)| (unit * mean, unit * deviation);
    let tiny = Independent {
        draw: |normal| 1e-20 * normal,
        log_density: |value| -0.5 * (value * 1e20).powi(2),
        log_likelihood: |at, step| -0.5 * (step.reward - at[step.action] * 1e20).powi(2),
    };
    let huge = Independent {
        draw: |normal| 1e6 * normal,
        log_density: |value| -0.5 * (value * 1e-6).powi(2),
        log_likelihood: |at, step| -0.5 * (step.reward - at[step.action] * 1e-6).powi(2),
    };
    for (simulator, unit) in [(tiny, 1e-20), (huge, 1e6)] {
        let mut agent = agent_of(simulator, 2);
        (0..399).for_each(|_| pay(&mut agent, 0, 2.0));
        assert_moments(&mut agent, &[(2.0 * 399.0 / 400.0, 0.05), (0.0, 1.0)].map(scaled(unit)), 0.1);
    }
}

#[test]
fn a_reference_whose_draws_and_density_disagree_is_refused() {
    let model = Model::simulator(&spec(1, 0, 1), Independent { draw: |normal| normal, ..COINS }).unwrap();
    let error = Prior::reference(&model).unwrap_err();
    assert!(error.kind() == ErrorKind::Callback && error.message().contains("rules out"), "{error}");
}
