//! Simulated people, and their choices.

use experior::{DemoArrays, Demos, FitOptions, LinearSpec, Method, Model, Prior};
use rand::{RngExt, SeedableRng};
use rand_distr::{Gumbel, StandardNormal};
use rand_pcg::Pcg64Mcg;

pub const ACTIONS: usize = 4;

pub fn random(seed: u64) -> Pcg64Mcg {
    Pcg64Mcg::seed_from_u64(seed)
}

pub fn normal(random: &mut Pcg64Mcg) -> f64 {
    random.sample(StandardNormal)
}

pub fn options(random: &mut Pcg64Mcg, features: usize) -> Vec<f64> {
    (0..ACTIONS * features).map(|_| normal(random)).collect()
}

pub fn worth(values: &[f64], action: usize, weights: &[f64]) -> f64 {
    values[action * weights.len()..].iter().zip(weights).map(|(feature, weight)| feature * weight).sum()
}

pub fn softmax(values: &[f64], weights: &[f64]) -> [f64; ACTIONS] {
    let powers: [f64; ACTIONS] = std::array::from_fn(|action| worth(values, action, weights).exp());
    powers.map(|power| power / powers.iter().sum::<f64>())
}

/// A softmax choice among the first `offered` options.
pub fn choose(random: &mut Pcg64Mcg, values: &[f64], weights: &[f64], offered: usize) -> usize {
    let noisy = (0..offered)
        .map(|action| (worth(values, action, weights) + random.sample(Gumbel::new(0.0, 1.0).unwrap()), action));
    noisy.max_by(|left, right| left.0.total_cmp(&right.0)).unwrap().1
}

/// Two kinds of people, with three features.
pub fn clustered(random: &mut Pcg64Mcg) -> Vec<f64> {
    let centre = if random.random_bool(0.7) { [2.0, -1.0, 0.5] } else { [-1.5, 1.5, 0.5] };
    centre.iter().map(|mean| mean + 0.3 * normal(random)).collect()
}

/// Means of 1 and −0.5, standard deviations of 1, and a correlation of 0.6.
pub fn correlated(random: &mut Pcg64Mcg) -> Vec<f64> {
    let (first, second) = (normal(random), normal(random));
    vec![1.0 + first, -0.5 + 0.6 * first + 0.8 * second]
}

#[derive(Clone, Default)]
pub struct Logs {
    pub actions: Vec<u32>,
    pub episodes: Vec<u64>,
    pub observations: Vec<f64>,
    pub masks: Vec<u8>,
}

impl Logs {
    /// One person for each of the `lengths`.
    pub fn new(seed: u64, lengths: &[usize], person: impl Fn(&mut Pcg64Mcg) -> Vec<f64>) -> Self {
        let (mut logs, random) = (Self::default(), &mut random(seed));
        for (episode, &choices) in (0..).zip(lengths) {
            let weights = person(random);
            for _ in 0..choices {
                let values = options(random, weights.len());
                logs.actions.push(choose(random, &values, &weights, ACTIONS) as u32);
                logs.episodes.push(episode);
                logs.observations.extend(values);
            }
        }
        logs
    }

    pub fn demos(&self, model: &Model) -> Demos {
        let Self { actions, episodes, observations, masks } = self;
        Demos::from_arrays(model, &DemoArrays { actions, episodes, observations, masks, ..Default::default() }).unwrap()
    }

    pub fn fit(&self, spec: &LinearSpec, options: &FitOptions) -> Prior {
        let model = Model::linear(spec).unwrap();
        Prior::fit(&model, &self.demos(&model), options).unwrap()
    }

    /// Each choice's features and action.
    pub fn choices(&self) -> impl Iterator<Item = (&[f64], usize)> {
        let values = self.observations.chunks(self.observations.len() / self.actions.len());
        values.zip(self.actions.iter().map(|&action| action as usize))
    }
}

/// The parametric prior alone.
pub fn parametric() -> FitOptions {
    FitOptions { method: Method::Parametric, trust: 1.0, ..FitOptions::default() }
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let near = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= tolerance);
    assert!(near && found.len() == expected.len(), "{found:?} against {expected:?}");
}

/// Points of a grid over a bivariate normal, with their masses.
pub fn grid(mean: &[f64], covariance: &[f64]) -> impl Iterator<Item = (f64, [f64; 2])> {
    const STEP: f64 = 0.25;
    let (first, shared) = (covariance[0].sqrt(), covariance[1] / covariance[0].sqrt());
    let second = (covariance[3] - shared * shared).sqrt();
    let axis = || (-20..=20).map(|index| STEP * f64::from(index));
    axis().flat_map(move |x| axis().map(move |y| (x, y))).map(move |(x, y)| {
        let mass = STEP * STEP * (-0.5 * (x * x + y * y)).exp() / std::f64::consts::TAU;
        (mass, [mean[0] + first * x, mean[1] + shared * x + second * y])
    })
}
