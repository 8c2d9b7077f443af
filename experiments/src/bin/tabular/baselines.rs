//! Other ways to use the same logs.

use anyhow::Result;
use experiments::environments::{Dimensions, Learner, Logs, Random, Transition};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// The index of a largest value, at random among equals.
fn best(values: &[f64], random: &mut Random) -> usize {
    let top = values.iter().copied().fold(f64::MIN, f64::max);
    let mut ties = (0..values.len()).filter(|&index| values[index] == top);
    ties.nth(random.random_range(0..ties.clone().count())).unwrap_or(0)
}

/// Behaviour cloning: draws from the experts' frequencies in each state, and never learns.
pub struct Cloning {
    choices: Vec<Vec<usize>>,
    actions: usize,
    greedy: bool,
    random: Random,
}

impl Cloning {
    pub fn new(dimensions: Dimensions, logs: &Logs, seed: u64) -> Self {
        let mut choices = vec![Vec::new(); dimensions.states];
        logs.episodes.iter().flatten().for_each(|&(state, action)| choices[state].push(action));
        Self { choices, actions: dimensions.actions, greedy: false, random: Random::seed_from_u64(seed) }
    }
}

impl Learner for Cloning {
    fn begin_episode(&mut self) -> Result<()> {
        self.greedy = false;
        Ok(())
    }

    fn become_greedy(&mut self) -> Result<()> {
        self.greedy = true;
        Ok(())
    }

    fn act(&mut self, state: usize, _: usize) -> Result<usize> {
        if let Some(&action) = self.choices[state].choose(&mut self.random).filter(|_| !self.greedy) {
            return Ok(action);
        }
        let mut counts = vec![0.0; self.actions];
        self.choices[state].iter().for_each(|&action| counts[action] += 1.0);
        Ok(best(&counts, &mut self.random))
    }

    fn learn(&mut self, _: &Transition) -> Result<()> {
        Ok(())
    }
}

const DISCOUNT: f64 = 0.99;
/// Backups for each step, from the agent's own experience and again from the logs.
const REPLAYS: usize = 4;
/// The expected number of random actions in an episode of full length.
const DITHER: f64 = 0.01;

/// A state and an action.
#[derive(Clone, Default)]
struct Pair {
    tries: f64,
    total_reward: f64,
    /// Next states, or `None` for an end, and their counts: the logs' until the pair is tried.
    successors: Vec<(Option<usize>, f64)>,
}

impl Pair {
    fn count(&mut self, next: Option<usize>) {
        match self.successors.iter_mut().find(|successor| successor.0 == next) {
            Some(successor) => successor.1 += 1.0,
            None => self.successors.push((next, 1.0)),
        }
    }
}

/// A tabular ExPLORe (Li, Zhang, Ghosh, Zhang and Levine, 2023). Logged steps are labelled with the
/// mean reward seen plus a bonus for novelty, and replayed off-policy beside the agent's own.
pub struct Explore {
    dimensions: Dimensions,
    pairs: Vec<Pair>,
    values: Vec<f64>,
    /// The pairs in the logs, and those tried.
    buffers: [Vec<usize>; 2],
    greedy: bool,
    random: Random,
}

impl Explore {
    pub fn new(dimensions: Dimensions, logs: &Logs, seed: u64) -> Self {
        let mut pairs = vec![Pair::default(); dimensions.states * dimensions.actions];
        for episode in &logs.episodes {
            for (time, &(state, action)) in episode.iter().enumerate() {
                pairs[state * dimensions.actions + action].count(episode.get(time + 1).map(|next| next.0));
            }
        }
        let buffers = [(0..pairs.len()).filter(|&pair| !pairs[pair].successors.is_empty()).collect(), Vec::new()];
        let (values, random) = (vec![0.0; pairs.len()], Random::seed_from_u64(seed));
        Self { dimensions, pairs, values, buffers, greedy: false, random }
    }

    fn back_up(&mut self, index: usize) {
        let (Dimensions { actions, max_return, .. }, pair) = (self.dimensions, &self.pairs[index]);
        let value = |state: usize| self.values[state * actions..][..actions].iter().copied().fold(f64::MIN, f64::max);
        let future: f64 = pair.successors.iter().map(|&(next, count)| count * next.map_or(0.0, value)).sum();
        let total: f64 = pair.successors.iter().map(|successor| successor.1).sum();
        let label = pair.total_reward / pair.tries.max(1.0) + max_return / (1.0 + pair.tries).powi(2);
        self.values[index] = label + DISCOUNT * future / total;
    }
}

impl Learner for Explore {
    fn begin_episode(&mut self) -> Result<()> {
        self.greedy = false;
        Ok(())
    }

    fn become_greedy(&mut self) -> Result<()> {
        self.greedy = true;
        Ok(())
    }

    fn act(&mut self, state: usize, _: usize) -> Result<usize> {
        let Dimensions { actions, horizon, .. } = self.dimensions;
        if !self.greedy && self.random.random_bool(DITHER / horizon as f64) {
            return Ok(self.random.random_range(0..actions));
        }
        Ok(best(&self.values[state * actions..][..actions], &mut self.random))
    }

    fn learn(&mut self, &Transition { state, action, outcome, .. }: &Transition) -> Result<()> {
        let index = state * self.dimensions.actions + action;
        let pair = &mut self.pairs[index];
        if pair.tries == 0.0 {
            pair.successors.clear();
            self.buffers[1].push(index);
        }
        pair.tries += 1.0;
        pair.total_reward += outcome.reward;
        pair.count(outcome.next);
        self.back_up(index);
        for replay in 0..2 * REPLAYS {
            if let Some(&index) = self.buffers[replay % 2].choose(&mut self.random) {
                self.back_up(index);
            }
        }
        Ok(())
    }
}
