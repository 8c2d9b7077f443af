//! The posterior over the moves and rewards of the actions that were tried.
//!
//! How noisy rewards are, how much they differ and how often an action has more than one result
//! are learned across all actions. So one try settles an action in a world that has shown no chance.

use get_size2::GetSize;

use super::TabularSpec;
use super::history::{History, Outcome};
use crate::error::Result;
use crate::memory;

/// The pooled noise counts as this many rewards in an outcome's own.
const POOLED_REWARDS: f64 = 2.0;
/// No outcome counts as more than this many rewards in the pooled noise.
const MOST_REWARDS: f64 = 4.0;
/// An outcome's reward stands apart from the rest beyond this many squared standard errors.
const APART: f64 = 9.0;
/// The least chance that an action which has always done the same can do something else.
const LEAST_CHANCINESS: f64 = 0.01;

/// A state and an action.
#[derive(Clone, Copy, GetSize)]
pub(super) struct Pair {
    pub tries: f64,
    /// The posterior mean of its reward.
    pub reward: f64,
    /// The standard deviation of that mean, were the chances of the outcomes known.
    pub deviation: f64,
    /// Where its branches end; they start where those of the pair before end.
    pub end: u32,
    pub allowed: bool,
    /// Whether it has ever ended an episode.
    pub may_end: bool,
}

/// One outcome of a pair.
#[derive(Clone, Copy, GetSize)]
pub(super) struct Branch {
    pub count: f64,
    pub reward: f64,
    pub next: u32,
}

#[derive(GetSize)]
pub(super) struct Estimate {
    pub pairs: Vec<Pair>,
    pub branches: Vec<Branch>,
    /// The earliest time at which each node from 1 was seen.
    pub earliest: Vec<u32>,
    /// The share of actions that have more than one result, in next state or in reward.
    pub chanciness: f64,
    /// The mean reward of the steps taken that did not end an episode.
    pub wage: f64,
    /// The best outcome's reward less the worst's, widened by the noise.
    pub reward_range: f64,
    /// Whether every allowed action of every state seen has been tried.
    pub all_tried: bool,
}

impl Estimate {
    pub fn new(spec: TabularSpec) -> Result<Self> {
        let (pairs, branches) = (memory::with_capacity(spec.pairs())?, memory::with_capacity(spec.transitions)?);
        Ok(Self {
            pairs,
            branches,
            earliest: memory::with_capacity(spec.states)?,
            chanciness: 1.0,
            wage: 0.0,
            reward_range: 0.0,
            all_tried: true,
        })
    }

    pub fn refresh(&mut self, history: &History, actions: usize) {
        let unit = 1.0 / history.weight;
        let rewards = RewardPrior::learn(history.outcomes(), unit);
        self.wage = rewards.wage;
        self.earliest.clear();
        self.earliest.extend(&history.earliest);
        self.pairs.clear();
        self.branches.clear();
        let (mut repeated, mut varied) = (0.0, 0.0);
        for pair in 0..history.nodes.len() * actions {
            let (start, mut tries, mut total, mut variance, mut noisy) = (self.branches.len(), 0.0, 0.0, 0.0, false);
            for outcome in history.outcomes_of(pair) {
                let count = outcome.count * unit;
                let (reward, own_variance) = rewards.posterior(outcome, count);
                self.branches.push(Branch { count, reward, next: outcome.next });
                tries += count;
                total += count * reward;
                variance += count * count * own_variance;
                noisy |= outcome.variance > 0.0;
            }
            let is_varied = noisy || self.branches.len() > start + 1;
            varied += f64::from(is_varied);
            repeated += if is_varied { 1.0 } else { (1.0 - 1.0 / tries).max(0.0) };
            let share = if tries > 0.0 { 1.0 / tries } else { 0.0 };
            let (end, allowed) = (self.branches.len() as u32, history.allows(pair));
            let may_end = self.branches[start..].iter().any(|branch| branch.next == 0);
            self.pairs.push(Pair {
                tries,
                reward: total * share,
                deviation: variance.sqrt() * share,
                end,
                allowed,
                may_end,
            });
        }
        let widen = |(least, most): (f64, f64), branch: &Branch| (least.min(branch.reward), most.max(branch.reward));
        let (least, most) = self.branches.iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen);
        self.reward_range = (most - least).max(0.0) + 2.0 * rewards.noise.sqrt();
        self.all_tried = self.pairs.iter().all(|pair| pair.tries > 0.0 || !pair.allowed);
        self.chanciness = ((varied + 0.25) / (repeated + 1.0)).max(LEAST_CHANCINESS);
    }

    pub fn branches_of(&self, pair: usize) -> &[Branch] {
        let start = pair.checked_sub(1).map_or(0, |before| self.pairs[before].end);
        &self.branches[start as usize..self.pairs[pair].end as usize]
    }
}

/// What all rewards say about each. Those on the way, as against those that end an episode, share a level.
struct RewardPrior {
    noise: f64,
    level: f64,
    /// The variance of the outcomes' true means around `level`.
    spread: f64,
    wage: f64,
}

impl RewardPrior {
    fn learn(outcomes: &[Outcome], unit: f64) -> Self {
        let on_the_way = || outcomes.iter().filter(|outcome| outcome.next != 0);
        let wage = weighted_mean(on_the_way().map(|outcome| (outcome.count, outcome.mean)));
        let noise = weighted_mean(outcomes.iter().filter(|outcome| outcome.count * unit > 1.5).map(|outcome| {
            let count = outcome.count * unit;
            ((count - 1.0).min(MOST_REWARDS), outcome.variance * count / (count - 1.0))
        }));
        if noise == 0.0 {
            return Self { noise, level: 0.0, spread: 0.0, wage };
        }
        let level = weighted_mean(on_the_way().map(|outcome| ((outcome.count * unit).min(MOST_REWARDS), outcome.mean)));
        // By the method of moments, plus that estimate's standard error, so that it is never 0.
        let (mut excess, mut total, mut squares) = (0.0, 0.0, 0.0);
        for outcome in on_the_way() {
            let count = outcome.count * unit;
            let weight = count.min(MOST_REWARDS);
            excess += weight * ((outcome.mean - level).powi(2) * count).min(APART * noise) - weight * noise;
            total += weight * count;
            squares += weight * weight;
        }
        let spread = (excess.max(0.0) + noise * (2.0 * squares).sqrt()) / total.max(1e-100);
        Self { noise, level, spread, wage }
    }

    /// The mean and variance of an outcome's true mean reward.
    #[inline]
    fn posterior(&self, outcome: &Outcome, count: f64) -> (f64, f64) {
        if self.noise == 0.0 {
            return (outcome.mean, 0.0);
        }
        let count = count.max(1.0);
        let error = (count * outcome.variance + POOLED_REWARDS * self.noise) / ((count - 1.0 + POOLED_REWARDS) * count);
        if outcome.next == 0 {
            return (outcome.mean, error);
        }
        let distance = outcome.mean - self.level;
        let spread = self.spread + (distance * distance - APART * error).max(0.0);
        let kept = spread / (spread + error).max(f64::MIN_POSITIVE);
        (self.level + kept * distance, kept * error)
    }
}

/// The mean of `(weight, value)` pairs; 0 if there are none.
pub(super) fn weighted_mean(items: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (weights, total) = items.fold((0.0, 0.0), |sums, (weight, value)| (sums.0 + weight, sums.1 + weight * value));
    if weights > 0.0 { total / weights } else { 0.0 }
}
