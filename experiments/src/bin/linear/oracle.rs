//! Exact Thompson sampling with the true population, scale and noise: a Kalman filter for each cluster.

use std::array;

use rand_pcg::Pcg64Mcg;

use crate::population::{FEATURES, Population, WITHIN, Weights, normal, softmax};

/// The weights, then the rewards' level.
const SIZE: usize = FEATURES + 1;

/// A normal of covariance `root · rootᵀ`.
struct Filter {
    log_weight: f64,
    mean: [f64; SIZE],
    root: [[f64; SIZE]; SIZE],
}

pub struct Oracle(Vec<Filter>);

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

fn followed_by(values: &[f64], last: f64) -> [f64; SIZE] {
    array::from_fn(|index| values.get(index).copied().unwrap_or(last))
}

impl Oracle {
    /// It believes the rewards' level to be 0, give or take `level_deviation`.
    pub fn new(population: &Population, level_deviation: f64) -> Self {
        let deviation = |row| if row == FEATURES { level_deviation } else { WITHIN };
        let root = array::from_fn(|row| array::from_fn(|column| if row == column { deviation(row) } else { 0.0 }));
        Self(
            population
                .centres
                .iter()
                .map(|centre| Filter { log_weight: 0.0, mean: followed_by(centre, 0.0), root })
                .collect(),
        )
    }

    pub fn draw(&self, random: &mut Pcg64Mcg) -> Weights {
        let Filter { mean, root, .. } = &self.0[softmax(random, self.0.iter().map(|filter| filter.log_weight))];
        let deviates = [(); SIZE].map(|()| normal(random));
        array::from_fn(|row| mean[row] + dot(&root[row], &deviates))
    }

    /// Potter's square-root update, for noise of variance 1.
    pub fn update(&mut self, features: &[f64], reward: f64) {
        let features = &followed_by(features, 1.0);
        for Filter { log_weight, mean, root } in &mut self.0 {
            let image: [f64; SIZE] = array::from_fn(|column| dot(&root.map(|row| row[column]), features));
            let (variance, surprise) = (1.0 + dot(&image, &image), reward - dot(mean, features));
            *log_weight -= 0.5 * (surprise * surprise / variance + variance.ln());
            for (mean, row) in mean.iter_mut().zip(root) {
                let gain = dot(row, &image);
                *mean += gain * surprise / variance;
                row.iter_mut()
                    .zip(image)
                    .for_each(|(entry, image)| *entry -= gain * image / (variance + variance.sqrt()));
            }
        }
    }
}
