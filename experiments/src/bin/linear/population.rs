//! Simulated people in clusters, who choose among options with standard normal features.

use rand::{RngExt, SeedableRng};
use rand_distr::{Gumbel, StandardNormal};
use rand_pcg::Pcg64Mcg;

use crate::surveys::{Choice, Person};

pub const ACTIONS: usize = 10;
pub const FEATURES: usize = 8;
/// The standard deviation of each weight among the clusters' centres, and within a cluster.
const BETWEEN: f64 = 0.5;
pub const WITHIN: f64 = 0.125;

pub type Weights = [f64; FEATURES];

pub fn normal(random: &mut Pcg64Mcg) -> f64 {
    random.sample(StandardNormal)
}

/// Options of which none is chosen yet.
pub fn options(random: &mut Pcg64Mcg) -> Choice {
    Choice { values: (0..ACTIONS * FEATURES).map(|_| normal(random)).collect(), mask: Vec::new(), action: 0 }
}

/// The index of the largest.
pub fn best(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().max_by(|left, right| left.1.total_cmp(&right.1)).map_or(0, |(index, _)| index)
}

/// An index drawn in proportion to the exponentials.
pub fn softmax(random: &mut Pcg64Mcg, values: impl Iterator<Item = f64>) -> usize {
    let gumbel = Gumbel::new(0.0, 1.0).expect("the scale is positive");
    best(values.map(|value| value + random.sample(gumbel)))
}

/// Equally common clusters.
pub struct Population {
    pub centres: Vec<Weights>,
}

impl Population {
    /// Two to five clusters.
    pub fn new(seed: u64) -> Self {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        Self { centres: (0..2 + seed % 4).map(|_| [(); FEATURES].map(|()| BETWEEN * normal(random))).collect() }
    }

    pub fn person(&self, random: &mut Pcg64Mcg) -> Weights {
        self.centres[random.random_range(0..self.centres.len())].map(|centre| centre + WITHIN * normal(random))
    }

    /// An expert of rationality `beta`.
    pub fn expert(&self, random: &mut Pcg64Mcg, id: u64, beta: f64, choices: usize) -> Person {
        let weights = self.person(random).map(|weight| beta * weight);
        let choose = |_| {
            let offer = options(random);
            Choice { action: softmax(random, offer.utilities(&weights)), ..offer }
        };
        (id, (0..choices).map(choose).collect())
    }
}
