//! One draw of the weights, which picks the option that is worth most.

use get_size2::GetSize;

use super::tamed;
use crate::data::Observation;
use crate::error::Result;
use crate::family::Policy;
use crate::family::linear::units;
use crate::math::linalg::inner;
use crate::memory::filled;

#[derive(GetSize)]
pub(crate) struct LinearPolicy {
    /// The weights in standard units.
    standard: Vec<f64>,
    units: Vec<f64>,
    beta: f64,
    /// The weights of the features as they are given, for the observation at hand.
    weights: Vec<f64>,
}

impl LinearPolicy {
    pub fn new(features: usize) -> Result<Self> {
        let zeros = || filled(features, 0.0);
        Ok(Self { standard: zeros()?, units: zeros()?, beta: 1.0, weights: zeros()? })
    }

    pub(super) fn set(&mut self, standard: &[f64], units: &[f64], beta: f64) {
        self.standard.copy_from_slice(standard);
        self.units.copy_from_slice(units);
        self.beta = beta;
    }
}

impl Policy for LinearPolicy {
    fn act(&mut self, observation: &Observation) -> Result<usize> {
        self.weights.copy_from_slice(&self.units);
        super::settle(&mut self.weights, observation);
        self.weights.iter_mut().zip(&self.standard).for_each(|(weight, standard)| *weight *= standard);
        let options = observation.values.chunks_exact(self.weights.len());
        Ok(observation.best_action(options.map(|option| inner(option, &self.weights))))
    }

    fn context(&mut self, context: &mut [f64]) -> Result<()> {
        for ((value, standard), &unit) in context.iter_mut().zip(&self.standard).zip(&self.units) {
            *value = tamed(standard * units::to_context(unit, self.beta));
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.get_size()
    }
}
