//! What agents do under each rule.

use experior::{Agent, AgentOptions, CandidatesSpec, ErrorKind, FitOptions, Model, Observation, Policy, Prior, Rule};
use rand::SeedableRng;

use crate::mdps::{Branch, Mdp, Mdps, Path, Random, best, demos};
use crate::{assert_close, new_agent, posterior_weights, pull, varied};

fn directed(remaining_steps: u32) -> AgentOptions {
    AgentOptions { rule: Rule::InformationDirected, remaining_steps, ..AgentOptions::default() }
}

fn first_chances(agent: &mut Agent) -> Vec<f64> {
    let mut chances = vec![0.0; agent.prior().model().actions()];
    agent.action_probabilities(&Observation::new(&[0.0]), &mut chances).unwrap();
    chances
}

/// The mean regret over `episodes`, of tasks that take each candidate in turn.
fn regret(mdps: &Mdps, options: &AgentOptions, tasks: usize, episodes: usize) -> f64 {
    let prior = Prior::reference(&mdps.model()).unwrap();
    let mut total = 0.0;
    for task in 0..tasks {
        let truth = task % mdps.list.len();
        let values = mdps.list[truth].solve(mdps.horizon);
        let mut agent = Agent::new(&prior, task as u64, options).unwrap();
        let (mut policy, mut random) = (Policy::new(&agent).unwrap(), Random::seed_from_u64(!task as u64));
        total +=
            (0..episodes).map(|_| mdps.play(truth, &mut agent, &mut policy, &mut random).regret(&values)).sum::<f64>();
    }
    total / tasks as f64
}

#[test]
fn a_policy_is_optimal_for_its_candidate_among_the_allowed_actions() {
    let mdps = varied(40, None);
    let mut agent = new_agent(&mdps.model());
    let (mut policy, mut context) = (Policy::new(&agent).unwrap(), [0.0]);
    for _ in 0..200 {
        agent.sample_policy(&mut policy).unwrap();
        policy.context(&mut context).unwrap();
        for (time, values) in mdps.list[context[0] as usize].solve(mdps.horizon).iter().enumerate() {
            for (state, values) in values.iter().enumerate().take(3) {
                let mut value =
                    |mask| values[policy.act(&Observation { values: &[state as f64], time, mask }).unwrap()];
                assert_eq!([value(&[]), value(&[0, 1, 1])], [best(values), best(&values[1..])]);
            }
        }
    }
}

#[test]
fn the_greedy_policy_takes_the_action_that_is_best_on_average() {
    let mut agent = new_agent(&Mdps::bandits(&[[0.9, 0.1, 0.7], [0.1, 0.9, 0.7]]).model());
    let mut policy = Policy::new(&agent).unwrap();
    assert_eq!(first_chances(&mut agent), [0.5, 0.5, 0.0]);
    for expected in [2, 1] {
        agent.greedy_policy(&mut policy).unwrap();
        assert_eq!(policy.act(&Observation::new(&[0.0])).unwrap(), expected);
        agent.update(&pull(1, 1.0)).unwrap();
    }
}

#[test]
fn a_candidate_that_no_expert_met_is_tried_and_wins() {
    let mdps = Mdps::bandits(&[[0.6, 0.2], [0.55, 0.9]]);
    let model = mdps.model();
    let logs = demos(&model, &vec![Path { states: vec![0], actions: vec![0] }; 500]);
    let mut agent =
        Agent::new(&Prior::fit(&model, &logs, &FitOptions::default()).unwrap(), 0, &Default::default()).unwrap();
    assert!(first_chances(&mut agent)[0] > 0.9);
    let (mut policy, mut random) = (Policy::new(&agent).unwrap(), Random::seed_from_u64(1));
    (0..300).for_each(|_| _ = mdps.play(1, &mut agent, &mut policy, &mut random));
    assert!(first_chances(&mut agent)[1] > 0.99);
}

#[test]
fn with_forgetting_the_agent_follows_a_change_of_candidate() {
    let mdps = Mdps::bandits(&[[0.8, 0.2], [0.2, 0.8]]);
    let belief_after_change = |fraction| {
        let mut agent = new_agent(&mdps.model());
        let (mut policy, mut random) = (Policy::new(&agent).unwrap(), Random::seed_from_u64(1));
        for step in 0..600 {
            mdps.play(step / 500, &mut agent, &mut policy, &mut random);
            agent.forget(fraction).unwrap();
        }
        posterior_weights(&mut agent)[1]
    };
    assert!(belief_after_change(0.02) > 0.99 && belief_after_change(0.0) < 0.01);
}

#[test]
fn shifting_or_scaling_all_rewards_changes_no_decision() {
    let mdps = Mdps { noise: Some(1.0), ..Mdps::random(20, [4, 3, 5], 0.5, 6) };
    for options in [AgentOptions::default(), directed(200)] {
        let expected = regret(&mdps, &options, 5, 40);
        for (shift, scale) in [(-1000.0, 1.0), (0.0, 1e-20), (0.0, 1e6)] {
            let mut moved = Mdps { noise: Some(scale), ..mdps.clone() };
            let branches = moved.list.iter_mut().flat_map(|mdp| &mut mdp.moves).flatten().flatten();
            branches.for_each(|branch| branch.reward = shift + scale * branch.reward);
            assert_close(&[regret(&moved, &options, 5, 40) / scale], &[expected], 1e-6);
        }
    }
}

#[test]
fn relabelling_actions_state_by_state_changes_no_decision() {
    let mdps = Mdps::random(20, [4, 3, 5], 0.5, 7);
    let mut relabelled = mdps.clone();
    for mdp in &mut relabelled.list {
        mdp.moves.iter_mut().enumerate().for_each(|(state, moves)| moves.rotate_left(state % 3));
    }
    for options in [AgentOptions::default(), directed(0)] {
        assert_close(&[regret(&relabelled, &options, 5, 40)], &[regret(&mdps, &options, 5, 40)], 1e-9);
    }
}

/// Arm 2 is never best, but tells which arm is.
fn with_a_revealing_arm() -> Mdps {
    Mdps::bandits(&[[0.85, 0.75, 0.0], [0.75, 0.85, 0.7]])
}

#[test]
fn the_directed_rule_minimises_the_information_ratio() {
    // Regrets are 0.05 for the first two arms and 0.5 for the last; variances are 0.0025 and 0.1225.
    let ratio = |share: f64| (0.05 + 0.45 * share).powf(1.5) / (0.0025 + 0.12 * share);
    let share = (0..=10_000).map(|step| f64::from(step) / 1e4).min_by(|&a, &b| ratio(a).total_cmp(&ratio(b))).unwrap();
    let prior = Prior::reference(&with_a_revealing_arm().model()).unwrap();
    let mut agent = Agent::new(&prior, 0, &directed(0)).unwrap();
    assert!(share > 0.05);
    assert_close(&first_chances(&mut agent)[2..], &[share], 1e-4);

    let mut policy = Policy::new(&agent).unwrap();
    agent.sample_policy(&mut policy).unwrap();
    assert_eq!(policy.context(&mut [0.0]).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn the_directed_rule_stops_exploring_near_the_end() {
    let prior = Prior::reference(&with_a_revealing_arm().model()).unwrap();
    let mut agent = Agent::new(&prior, 0, &directed(200)).unwrap();
    for _ in 0..2 {
        assert!(first_chances(&mut agent)[2] > 0.05);
        // Equal results on the first two arms leave the posterior as it was.
        (0..198).for_each(|step| agent.update(&pull(step % 2, 1.0)).unwrap());
        assert_eq!(first_chances(&mut agent)[2], 0.0);
        agent.reset().unwrap();
    }
}

#[test]
fn the_directed_rule_has_less_regret_over_episodes() {
    // The first step picks one of eight corridors. Each pays in one candidate, but the last hints at all of them.
    let corridors = |paying: usize| {
        let mdp = Mdp::new(9, 8, |state, action| match state {
            0 => vec![Branch { next: 1 + action, chance: 1.0, reward: 0.0 }],
            _ if state == 1 + paying => vec![Branch { next: 0, chance: 1.0, reward: 1.0 }],
            8 => vec![Branch { next: 0, chance: 1.0, reward: 0.1 * paying as f64 - 0.7 }],
            _ => vec![Branch { next: 0, chance: 1.0, reward: 0.0 }],
        });
        Mdp { starts: (0..9).map(|state| f64::from(state == 0)).collect(), ..mdp }
    };
    let mdps = Mdps { list: (0..8).map(corridors).collect(), horizon: 2, noise: Some(0.02) };
    let (sampling, directing) =
        (regret(&mdps, &AgentOptions::default(), 400, 12), regret(&mdps, &directed(0), 400, 12));
    assert!(directing < 0.85 * sampling, "{directing} against {sampling}");
}

#[test]
fn the_directed_rule_needs_to_know_where_episodes_start() {
    let model = varied(3, None).with_spec(|spec| Model::candidates(&CandidatesSpec { starts: &[], ..spec })).unwrap();
    let error = Agent::new(&Prior::reference(&model).unwrap(), 0, &directed(0)).unwrap_err();
    assert!(error.message().contains("needs starts"), "{error}");
}
