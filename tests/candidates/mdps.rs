//! Candidate MDPs written out plainly, and solved one at a time without the library.
//!
//! The tests check the library against these. The benchmarks and the experiment draw their tasks and experts from them.

#![allow(dead_code, reason = "no one of those programs needs all of it")]

use experior::{Agent, CandidatesSpec, DemoArrays, Demos, Model, NO_ACTION, Observation, Policy, Step};
use rand::{RngExt, SeedableRng};

pub type Random = rand_pcg::Pcg64Mcg;

/// One outcome of an action.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub next: usize,
    pub chance: f64,
    pub reward: f64,
}

#[derive(Clone)]
pub struct Mdp {
    /// By state and action; empty where the action does not exist.
    pub moves: Vec<Vec<Vec<Branch>>>,
    pub starts: Vec<f64>,
    pub terminals: Vec<bool>,
}

/// By time, state and action.
pub type ActionValues = Vec<Vec<Vec<f64>>>;

/// An index drawn in proportion to `weights`.
pub fn draw(weights: impl Iterator<Item = f64> + Clone, random: &mut Random) -> usize {
    let mut left = random.random::<f64>() * weights.clone().sum::<f64>();
    let passed = weights.take_while(|weight| {
        left -= weight;
        left >= 0.0
    });
    passed.count()
}

pub fn normalised(weights: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let total: f64 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}

pub fn best(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// The chance that an expert of rationality `beta` takes each action.
pub fn choice_chances(values: &[f64], beta: f64) -> Vec<f64> {
    let top = best(values);
    normalised(values.iter().map(|value| if top - value < 1e-9 { 1.0 } else { (beta * (value - top)).exp() }))
}

impl Mdp {
    /// An MDP that starts anywhere and never terminates.
    pub fn new(states: usize, actions: usize, mut branches: impl FnMut(usize, usize) -> Vec<Branch>) -> Self {
        let moves = (0..states).map(|state| (0..actions).map(|action| branches(state, action)).collect()).collect();
        Self { moves, starts: vec![1.0 / states as f64; states], terminals: vec![false; states] }
    }

    /// `Q*`, by backward induction; −∞ for actions that do not exist.
    pub fn solve(&self, horizon: usize) -> ActionValues {
        let mut values: ActionValues = Vec::new();
        for _ in 0..horizon {
            let later = |state: usize| match values.last() {
                Some(later) if !self.terminals[state] => best(&later[state]),
                _ => 0.0,
            };
            let value = |branches: &Vec<Branch>| {
                let terms = branches.iter().map(|branch| branch.chance * (branch.reward + later(branch.next)));
                terms.reduce(|sum, term| sum + term).unwrap_or(f64::NEG_INFINITY)
            };
            values.push(self.moves.iter().map(|moves| moves.iter().map(value).collect()).collect());
        }
        values.reverse();
        values
    }

    pub fn start(&self, random: &mut Random) -> usize {
        draw(self.starts.iter().copied(), random)
    }

    pub fn step(&self, state: usize, action: usize, random: &mut Random) -> Branch {
        let branches = &self.moves[state][action];
        branches[draw(branches.iter().map(|branch| branch.chance), random)]
    }

    /// One episode of an expert who knows the MDP's `values`.
    pub fn demonstrate(&self, values: &ActionValues, beta: f64, random: &mut Random) -> Path {
        self.walk(values.len(), random, |time, state, random| {
            let action = draw(choice_chances(&values[time][state], beta).into_iter(), random);
            (action, self.step(state, action, random).next)
        })
    }

    /// One episode. `advance` turns a time and a state into an action and the next state.
    fn walk(
        &self,
        horizon: usize,
        random: &mut Random,
        mut advance: impl FnMut(usize, usize, &mut Random) -> (usize, usize),
    ) -> Path {
        let mut path = Path { states: vec![self.start(random)], actions: Vec::new() };
        for time in 0..horizon {
            if self.terminals[path.states[time]] {
                break;
            }
            let (action, next) = advance(time, path.states[time], random);
            path.actions.push(action);
            path.states.push(next);
        }
        path
    }
}

/// An episode. It has one state more than actions, unless its last state went unrecorded.
#[derive(Clone, Debug)]
pub struct Path {
    pub states: Vec<usize>,
    pub actions: Vec<usize>,
}

impl Path {
    /// The sum of `V* − Q*` along the path, whose mean is the episode's regret.
    pub fn regret(&self, values: &ActionValues) -> f64 {
        let steps = values.iter().zip(&self.states).zip(&self.actions);
        steps.map(|((values, &state), &action)| best(&values[state]) - values[state][action]).sum()
    }
}

/// The paths' actions, episodes and observations, with a row for each state.
pub fn columns(paths: &[Path]) -> (Vec<u32>, Vec<u64>, Vec<f64>) {
    let rows = (0..).zip(paths).flat_map(|(episode, path)| {
        let actions = path.actions.iter().map(|&action| action as u32).chain([NO_ACTION]);
        actions.zip(&path.states).map(move |(action, &state)| (action, episode, state as f64))
    });
    rows.collect()
}

pub fn demos(model: &Model, paths: &[Path]) -> Demos {
    let (actions, episodes, observations) = &columns(paths);
    Demos::from_arrays(model, &DemoArrays { actions, episodes, observations, ..DemoArrays::default() }).unwrap()
}

#[derive(Clone)]
pub struct Mdps {
    pub list: Vec<Mdp>,
    pub horizon: usize,
    /// `None` for Bernoulli rewards.
    pub noise: Option<f64>,
}

impl Mdps {
    /// Each action has three next states. Their chances and rewards differ among the candidates by up to `spread`.
    pub fn random(candidates: usize, [states, actions, horizon]: [usize; 3], spread: f64, seed: u64) -> Self {
        let mut own = Random::seed_from_u64(!seed);
        let candidate = |_| {
            let mut shared = Random::seed_from_u64(seed);
            Mdp::new(states, actions, |_, _| {
                let first = shared.random_range(0..states);
                let mut number =
                    || 0.02 + 0.96 * ((1.0 - spread) * shared.random::<f64>() + spread * own.random::<f64>());
                let weights: Vec<f64> = (0..states.min(3)).map(|_| number()).collect();
                (normalised(weights.into_iter()).into_iter().enumerate())
                    .map(|(index, chance)| Branch { next: (first + index) % states, chance, reward: number() })
                    .collect()
            })
        };
        Self { list: (0..candidates).map(candidate).collect(), horizon, noise: None }
    }

    /// One state and one step, with each candidate's mean reward for each arm.
    pub fn bandits<Means: AsRef<[f64]>>(means: &[Means]) -> Self {
        let bandit = |means: &[f64]| {
            Mdp::new(1, means.len(), |_, arm| vec![Branch { next: 0, chance: 1.0, reward: means[arm] }])
        };
        Self { list: means.iter().map(|means| bandit(means.as_ref())).collect(), horizon: 1, noise: None }
    }

    /// Lends the spec of these MDPs to `build`.
    pub fn with_spec<T>(&self, build: impl FnOnce(CandidatesSpec) -> T) -> T {
        let (mut transitions, mut probabilities, mut rewards) = (Vec::new(), Vec::new(), Vec::new());
        for (candidate, mdp) in (0..).zip(&self.list) {
            for (state, moves) in (0..).zip(&mdp.moves) {
                for (action, branches) in (0..).zip(moves) {
                    transitions.extend(branches.iter().map(|branch| [candidate, state, action, branch.next as u32]));
                    probabilities.extend(branches.iter().map(|branch| branch.chance));
                    rewards.extend(branches.iter().map(|branch| branch.reward));
                }
            }
        }
        let starts: Vec<f64> = self.list.iter().flat_map(|mdp| mdp.starts.clone()).collect();
        let terminals: Vec<u8> = self.list.iter().flat_map(|mdp| &mdp.terminals).map(|&ends| ends.into()).collect();
        build(CandidatesSpec {
            candidates: self.list.len(),
            states: self.list[0].moves.len(),
            actions: self.list[0].moves[0].len(),
            horizon: self.horizon,
            transitions: &transitions,
            probabilities: &probabilities,
            rewards: &rewards,
            noise: self.noise,
            starts: &starts,
            terminals: &terminals,
            ..CandidatesSpec::default()
        })
    }

    pub fn model(&self) -> Model {
        self.with_spec(|spec| Model::candidates(&spec)).unwrap()
    }

    /// An episode from each of `experts`, who meet candidates in proportion to `weights`.
    pub fn demonstrate(&self, weights: &[f64], experts: usize, beta: f64, random: &mut Random) -> Vec<Path> {
        let mut counts = vec![0; self.list.len()];
        (0..experts).for_each(|_| counts[draw(weights.iter().copied(), random)] += 1);
        let mut paths = Vec::new();
        for (mdp, count) in self.list.iter().zip(counts).filter(|(_, count)| *count > 0) {
            let values = mdp.solve(self.horizon);
            paths.extend((0..count).map(|_| mdp.demonstrate(&values, beta, random)));
        }
        paths
    }

    /// A reward of the given mean.
    pub fn reward(&self, mean: f64, random: &mut Random) -> f64 {
        match self.noise {
            None => f64::from(random.random_bool(mean)),
            Some(deviation) => mean + deviation * random.sample::<f64, _>(rand_distr::StandardNormal),
        }
    }

    /// Plays an episode in candidate `truth`, learning from each step.
    pub fn play(&self, truth: usize, agent: &mut Agent, policy: &mut Policy, random: &mut Random) -> Path {
        let mdp = &self.list[truth];
        agent.sample_policy(policy).unwrap();
        mdp.walk(self.horizon, random, |time, state, random| {
            let values = [state as f64];
            let observation = Observation { time, ..Observation::new(&values) };
            let action = policy.act(&observation).unwrap();
            let Branch { next, reward: mean, .. } = mdp.step(state, action, random);
            let (next_values, reward, terminated) = ([next as f64], self.reward(mean, random), mdp.terminals[next]);
            let next_observation = Some(Observation::new(&next_values));
            agent
                .update(&Step { observation, action, reward, next_observation, terminated, ..Step::default() })
                .unwrap();
            (action, next)
        })
    }
}
