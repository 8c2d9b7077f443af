//! Takes the sampling noise out of a fitted mixture, where the density of the contexts is known.
//!
//! Moments of `n` contexts are off by `1/√n`, and that adds up when one summary is made from the last. Least squares
//! on the log-density has no such error if the mixture can match the density, as it can once a posterior is normal.

use super::{Compressor, MAX_DIMENSION, Normals};
use crate::math::linalg::cholesky;
use crate::math::slices::dot;

const MOST_STEPS: usize = 24;
/// A variance of the log-density's error that is not worth reducing.
const CLOSE_ENOUGH: f64 = 1e-7;

/// Weighted contexts, with the log-density that they stand for, up to a constant.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub contexts: &'a [f64],
    pub weights: &'a [f64],
    pub log_densities: &'a [f64],
}

impl Compressor {
    /// Improves what [`Self::compress`] made of the sample. `pulls` is scratch memory, one number per context.
    pub fn polish(&mut self, sample: Sample, normals: &mut Normals, pulls: &mut [f64]) {
        let (fit, mut variance) = self.misfit(sample, normals, pulls);
        // The errors say nothing of where there are no contexts: alone, they would spread a mixture past an edge.
        // So it may move only as far as noise explains.
        let noise = dot(sample.weights, sample.weights) / sample.weights.iter().sum::<f64>().powi(2);
        let least_fit = fit - 2.0 * (normals.parameters() + 2.0) * noise;
        self.moments.gather(&mut self.block, normals, sample.contexts, pulls);
        let mut rate = 1.0;
        for _ in 0..MOST_STEPS {
            if variance < CLOSE_ENOUGH || rate < 0.1 {
                break;
            }
            self.earlier.copy_from(normals);
            self.follow_pulls(normals, rate);
            let (fit, reduced) = self.misfit(sample, normals, pulls);
            if fit < least_fit || reduced > 0.98 * variance {
                normals.copy_from(&self.earlier);
                rate *= 0.5;
            } else {
                variance = reduced;
                self.moments.gather(&mut self.block, normals, sample.contexts, pulls);
            }
        }
    }

    /// The mixture's mean log-density, and the variance of its error. `pulls` get the weighted, centred errors.
    fn misfit(&mut self, sample: Sample, normals: &Normals, pulls: &mut [f64]) -> (f64, f64) {
        let Sample { contexts, weights, log_densities } = sample;
        let scale = weights.iter().sum::<f64>().recip();
        self.block.score(normals, contexts, pulls);
        let fit = scale * dot(weights, pulls);
        // The bounds keep contexts of weight 0 from giving NaN.
        pulls.iter_mut().zip(log_densities).for_each(|(error, known)| *error = (known - *error).clamp(-1e100, 1e100));
        let (mean, mut variance) = (scale * dot(weights, pulls), 0.0);
        for (pull, weight) in pulls.iter_mut().zip(weights) {
            let error = *pull - mean;
            *pull = scale * weight * error;
            variance += *pull * error;
        }
        (fit, variance)
    }

    /// A step along the natural gradient: each component's moments change as the errors would tilt them.
    fn follow_pulls(&mut self, normals: &mut Normals, rate: f64) {
        let len = normals.context_len;
        for (component, sums) in self.moments.components[..normals.count()].iter().enumerate() {
            let scale = rate / normals.weights[component].max(1e-3);
            let mut shift = [0.0; MAX_DIMENSION];
            shift.iter_mut().zip(&sums.first).for_each(|(shift, sum)| *shift = scale * sum);
            self.stretch.iter_mut().zip(&sums.second).for_each(|(entry, sum)| *entry = scale * sum);
            self.stretch.iter_mut().step_by(len + 1).for_each(|variance| *variance += 1.0 - scale * sums.mass);
            let factored = cholesky(&mut self.stretch, len);
            normals.reshape(component, &shift, factored.then_some(&self.stretch));
            normals.weights[component] *= (scale * sums.mass).clamp(-1.0, 1.0).exp();
        }
        normals.normalise();
    }
}
