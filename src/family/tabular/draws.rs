//! The random numbers of one plan.

use get_size2::GetSize;
use rand::RngExt;
use rand_distr::Exp1;

use crate::math::random::{Generator, fill_normal};

/// The share of nodes whose untried actions are on offer for a whole episode.
const LASTING: f64 = 0.125;

/// The times at which a plan may take a node's untried actions.
///
/// A policy cannot learn within its episode. Were they always on offer, it would walk into the first
/// new wall that it met until the episode ended.
#[derive(Clone, Copy, Default, GetSize)]
pub(super) struct Offer {
    until: u32,
    /// A second, short spell.
    again: [u32; 2],
}

impl Offer {
    #[inline]
    pub fn holds(&self, time: usize) -> bool {
        let time = time as u32;
        (time < self.until) | (self.again[0] <= time) & (time < self.again[1])
    }
}

/// Draws, with the normal ones made a vector at a time. Without a generator, each is its mean.
pub(super) struct Draws<'a> {
    generator: Option<&'a mut Generator>,
    normals: [f32; 64],
    used: usize,
}

impl<'a> Draws<'a> {
    pub fn new(generator: Option<&'a mut Generator>) -> Self {
        Self { generator, normals: [0.0; 64], used: 0 }
    }

    #[inline]
    pub fn normal(&mut self) -> f64 {
        let place = self.used % self.normals.len();
        if let (0, Some(generator)) = (place, &mut self.generator) {
            fill_normal(generator, &mut self.normals);
        }
        self.used += 1;
        self.normals[place].into()
    }

    /// Wilson and Hilferty's approximation. Counts that were forgotten to below 1 scale an exponential draw.
    #[inline]
    pub fn gamma(&mut self, shape: f64) -> f64 {
        if self.generator.is_none() {
            return shape;
        }
        let variance = 1.0 / (9.0 * shape.max(1.0));
        shape * (1.0 - variance + self.normal() * variance.sqrt()).max(0.01).powi(3)
    }

    /// With probability `doubt`, the weight that one more try would have; otherwise 0.
    #[inline]
    pub fn unseen_count(&mut self, doubt: f64) -> f64 {
        let Some(generator) = &mut self.generator else { return 0.0 };
        if generator.random::<f64>() < doubt { generator.sample(Exp1) } else { 0.0 }
    }

    /// An offer that lasts a little past the earliest time at which the node can be reached.
    pub fn offer(&mut self, earliest: u32, actions: usize, horizon: usize) -> Offer {
        let Some(generator) = &mut self.generator else { return Offer::default() };
        let (earliest, actions) = (f64::from(earliest), actions as f64);
        let slack = generator.sample::<f64, _>(Exp1) * (actions + 0.5 * earliest);
        let until = if generator.random_bool(LASTING) { u32::MAX } else { (earliest + 1.0 + slack) as u32 };
        let again = earliest + generator.random::<f64>() * (horizon as f64 - earliest);
        Offer { until, again: [again as u32, (again + actions) as u32] }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn gamma_draws_have_their_shape_as_mean_and_variance() {
        let mut generator = Generator::seed_from_u64(0);
        let mut draws = Draws::new(Some(&mut generator));
        for shape in [1.0, 3.0, 1000.0] {
            let errors: Vec<f64> = (0..100_000).map(|_| draws.gamma(shape) - shape).collect();
            let moment = |power| errors.iter().map(|error| error.powi(power)).sum::<f64>() / 1e5 / shape;
            assert!(moment(1).abs() < 0.02 && (moment(2) - 1.0).abs() < 0.04, "{shape}");
        }
    }
}
