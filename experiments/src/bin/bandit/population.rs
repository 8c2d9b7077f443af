//! Populations of Bernoulli bandits, and the experts who play them.

use rand::distr::weighted::WeightedIndex;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::Beta;
use rand_pcg::Pcg64Mcg;

/// Each arm's mean is Beta(a, b), with a and b uniform from 0 to 4.
pub struct Population {
    pub seed: u64,
    pub shapes: Vec<(f64, f64)>,
}

/// How the experts choose.
#[derive(Clone, Copy)]
pub enum Expert {
    Optimal,
    Softmax(f64),
    /// Optimal with this probability, and otherwise random.
    Erratic(f64),
    /// Optimal, but logged with the arms shuffled.
    Shuffled,
    /// Optimal, but logged with every arm off by one.
    Rotated,
}

impl Population {
    pub fn new(arms: usize, seed: u64) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut shape = || 4.0 * (1.0 - random.random::<f64>());
        Self { seed, shapes: (0..arms).map(|_| (shape(), shape())).collect() }
    }

    /// A generator for one purpose, the same for every method.
    pub fn stream(&self, purpose: u64) -> Pcg64Mcg {
        Pcg64Mcg::seed_from_u64(self.seed ^ ((purpose + 1) << 40))
    }

    pub fn task(&self, random: &mut Pcg64Mcg) -> Vec<f64> {
        self.shapes.iter().map(|&(a, b)| random.sample(Beta::new(a, b).unwrap())).collect()
    }

    /// One choice by each of `count` experts, who each meet a fresh task.
    pub fn choices(&self, expert: Expert, count: usize) -> Vec<u32> {
        let (mut random, arms) = (self.stream(0), self.shapes.len());
        let mut shuffled: Vec<usize> = (0..arms).collect();
        shuffled.shuffle(&mut random);
        let mut choose = || {
            let means = self.task(&mut random);
            match expert {
                Expert::Softmax(beta) => {
                    random.sample(WeightedIndex::new(means.iter().map(|mean| (beta * mean).exp())).unwrap())
                }
                Expert::Erratic(chance) if !random.random_bool(chance) => random.random_range(0..arms),
                Expert::Optimal | Expert::Erratic(_) => best(means),
                Expert::Shuffled => shuffled[best(means)],
                Expert::Rotated => (best(means) + 1) % arms,
            }
        };
        (0..count).map(|_| choose() as u32).collect()
    }
}

/// The index of the highest score.
pub fn best(scores: impl IntoIterator<Item = f64>) -> usize {
    scores.into_iter().enumerate().max_by(|left, right| left.1.total_cmp(&right.1)).map_or(0, |(index, _)| index)
}

/// How often each arm was chosen.
pub fn counts(choices: &[u32], arms: usize) -> Vec<f64> {
    let mut counts = vec![0.0; arms];
    choices.iter().for_each(|&arm| counts[arm as usize] += 1.0);
    counts
}

/// The entropy of the choices, in bits.
pub fn entropy(choices: &[u32], arms: usize) -> f64 {
    let shares = counts(choices, arms).into_iter().map(|count| count / choices.len() as f64);
    shares.filter(|&share| share > 0.0).map(|share| -share * share.log2()).sum()
}
