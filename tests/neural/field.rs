//! Cases from the field that the conformance tests do not cover.

use experior::{NeuralSpec, Observation, Step};

use crate::world::{Path, Tree, agent, chances, greedy_action, mean, one_hot, play, prior, slider, spec, teach};

const TREE: Tree = Tree { depth: 3 };

#[test]
fn only_termination_zeroes_the_future() {
    let (first, second) = ([1.0, 0.0], [0.0, 1.0]);
    for (terminated, truncated) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut agent = agent(&prior(&spec(2, 2, 3), &[]), 0);
        (0..2).for_each(|action| teach(&mut agent, &second, action, 1.0, None));
        teach(&mut agent, &first, 0, 0.5, None);
        let (observation, next_observation) = (Observation::new(&first), Some(Observation::new(&second)));
        let step = Step { observation, action: 1, next_observation, terminated, truncated, ..Step::default() };
        agent.update(&step).unwrap();
        agent.train(300).unwrap();
        assert_eq!(greedy_action(&mut agent, &first), usize::from(!terminated));
    }
}

#[test]
fn a_masked_action_adds_nothing_to_the_future() {
    let (first, second) = ([1.0, 0.0], [0.0, 1.0]);
    for (mask, best) in [([1, 1], 1), ([1, 0], 0)] {
        let mut agent = agent(&prior(&spec(2, 2, 3), &[]), 0);
        (0..2).for_each(|action| teach(&mut agent, &second, action, action as f64, None));
        teach(&mut agent, &first, 0, 0.5, None);
        let next_observation = Some(Observation { mask: &mask, ..Observation::new(&second) });
        let step = Step { observation: Observation::new(&first), action: 1, next_observation, ..Step::default() };
        agent.update(&step).unwrap();
        agent.train(300).unwrap();
        assert_eq!(greedy_action(&mut agent, &first), best);
    }
}

#[test]
fn with_forgetting_a_prize_that_moves_is_found_again() {
    // The prize moves to another expert's leaf, or to no one's.
    for moved in [5, 6] {
        let mut agent = agent(&prior(&TREE.spec(), &[2, 5].map(|leaf| TREE.path(leaf))), 0);
        let mut returns = Vec::new();
        for episode in 0..1000 {
            returns.extend(TREE.play(&mut agent, if episode < 500 { 2 } else { moved }, 1));
            agent.forget(0.02).unwrap();
        }
        let (before, after) = (mean(&returns[300..500]), mean(&returns[800..]));
        assert!(before > 0.85 && after > 0.85, "{before} and {after} for leaf {moved}");
    }
}

#[test]
fn shifting_and_scaling_rewards_with_their_bounds_changes_no_return() {
    let returns = |shift: f64, scale: f64| {
        let (min_return, max_return) = (3.0 * shift, 3.0 * shift + scale);
        let mut agent = agent(&prior(&NeuralSpec { min_return, max_return, ..TREE.spec() }, &[TREE.path(3)]), 1);
        let returns = play(&mut agent, 100, &TREE.root(), |observation, action| {
            let (reward, next) = TREE.answer(4, observation.values, action);
            (shift + scale * reward, next)
        });
        returns.iter().map(|total| total - min_return > 0.5 * scale).collect::<Vec<_>>()
    };
    let plain = returns(0.0, 1.0);
    assert!(plain[90..].contains(&true));
    for (shift, scale) in [(-1000.0, 1.0), (1000.0, 1.0), (0.0, 1e-20), (-3e6, 1e6)] {
        assert_eq!(returns(shift, scale), plain, "{shift} {scale}");
    }
}

/// Returns on the slider, whose position is seen times `scale`, beside a constant.
fn returns_in_other_units(scale: f64, constant: f64, targets: &[f64]) -> Vec<f64> {
    let disguise = |values: &[f64]| vec![scale * values[0], values[1], constant];
    let path = |&target| slider::expert(target).0.iter().map(|(values, action)| (disguise(values), *action)).collect();
    let mut agent = agent(&prior(&spec(3, 3, slider::HORIZON), &targets.iter().map(path).collect::<Vec<Path>>()), 2);
    play(&mut agent, 30, &disguise(&slider::START), |observation, action| {
        let values = [observation.values[0] / scale, observation.values[1]];
        let (reward, next) = slider::answer(0.75, &Observation { values: &values, ..*observation }, action);
        (reward, next.as_deref().map(disguise))
    })
}

#[test]
fn the_scale_of_a_feature_changes_no_choice() {
    for targets in [&[][..], &[-0.5, 0.5]] {
        let plain = returns_in_other_units(1.0, 1.0, targets);
        for (scale, constant) in [(1e6, 1e-20), (1e-20, 7e6)] {
            let scaled = returns_in_other_units(scale, constant, targets);
            assert!(scaled.iter().zip(&plain).all(|(left, right)| (left - right).abs() < 1e-9), "{scale} {targets:?}");
        }
    }
}

#[test]
fn action_labels_permuted_state_by_state_cost_nothing() {
    let leaves = [0, 3, 5, 6];
    let regret = |flip: fn(&[f64]) -> usize| {
        let relabel = |(values, action): (Vec<f64>, usize)| (values.clone(), action ^ flip(&values));
        let prior = prior(&TREE.spec(), &leaves.map(|leaf| TREE.path(leaf).into_iter().map(relabel).collect()));
        let one_task = |seed: usize| {
            let answer =
                |seen: &Observation, action| TREE.answer(leaves[seed % 4], seen.values, action ^ flip(seen.values));
            20.0 * (1.0 - mean(&play(&mut agent(&prior, seed as u64), 20, &TREE.root(), answer)))
        };
        mean(&(0..60).map(one_task).collect::<Vec<_>>())
    };
    let (plain, permuted) = (regret(|_| 0), regret(|values| (values[1] + values[3] + values[6]) as usize));
    assert!((plain - permuted).abs() < 0.8, "{plain} against {permuted}");
}

#[test]
fn an_experts_choice_in_this_task_names_their_type() {
    let mut agent = agent(&prior(&TREE.spec(), &[1, 6].map(|leaf| vec![TREE.path(leaf); 20]).concat()), 0);
    let root = TREE.root();
    assert!((chances(&mut agent, &root)[1] - 0.5).abs() < 0.15);
    let observation = Observation::new(&root);
    // The reference and the pooled type explain each choice half as well.
    for least in [0.75, 0.85, 0.9, 0.95] {
        agent.update(&Step { observation, action: 1, expert_choice: true, ..Step::default() }).unwrap();
        let chance = chances(&mut agent, &root)[1];
        assert!(chance > least, "{chance}");
    }
}

#[test]
fn steps_that_arrive_shuffled_teach_the_same_path() {
    let steps: Path = (0..8).flat_map(|leaf| TREE.path(leaf)).collect();
    for stride in [1, 7] {
        let mut agent = agent(&prior(&TREE.spec(), &[]), 0);
        for (values, action) in (0..steps.len()).map(|index| &steps[index * stride % steps.len()]) {
            let (reward, next) = TREE.answer(6, values, *action);
            teach(&mut agent, values, *action, reward, next.as_deref());
        }
        agent.train(300).unwrap();
        assert!(TREE.path(6).iter().all(|(values, action)| greedy_action(&mut agent, values) == *action));
    }
}

#[test]
fn a_full_replay_keeps_the_latest_steps() {
    let mut agent = agent(&prior(&NeuralSpec { replay: 20, ..spec(4, 2, 1) }, &[]), 0);
    let values = one_hot(2, 4);
    for (best, steps) in [(0, 1000), (1, 200)] {
        (0..steps).for_each(|step| teach(&mut agent, &values, step % 2, f64::from(step % 2 == best), None));
        assert_eq!(greedy_action(&mut agent, &values), best);
    }
}
