//! The linear system of one Newton step on the dual.

use super::{FitRun, Likelihoods};
use crate::error::Result;
use crate::math::slices::{add_scaled, dot};
use crate::memory::{collect, filled};

const MAX_CONJUGATE_STEPS: usize = 500;

/// `diagonal + Cov_μ[m]`.
pub(super) struct Curvature<'a> {
    pub likelihoods: &'a Likelihoods,
    /// `μ`.
    pub weights: &'a [f64],
    /// One over the diagonal; 0 for demonstrations that take no part.
    pub reaches: &'a [f64],
}

/// A change in the multipliers, with the change that it makes in the atoms' exponents, `αᵀm`.
pub(super) struct Change {
    pub multipliers: Vec<f64>,
    pub shifts: Vec<f64>,
}

impl Change {
    pub fn new(run: &FitRun, likelihoods: &Likelihoods, multipliers: Vec<f64>) -> Result<Self> {
        Ok(Self { shifts: likelihoods.combine(run, &multipliers)?, multipliers })
    }

    fn add_scaled(&mut self, factor: f64, other: &Self) {
        add_scaled(&mut self.multipliers, factor, &other.multipliers);
        add_scaled(&mut self.shifts, factor, &other.shifts);
    }
}

impl Curvature<'_> {
    /// The entries that matter to the curvature, if they are few.
    ///
    /// Scaled by the diagonal, the curvature is `I + EEᵀ`, where `E` holds `m_i(c) √(reach_i μ_c)`, centred. The
    /// entries left out of `E` have squares that sum to under a third, so Newton's method still converges quickly.
    pub fn thinned(&self, run: &FitRun) -> Result<Option<Likelihoods>> {
        let least_square = 1.0 / (3 * self.reaches.len() * self.weights.len()) as f64;
        let roots = collect(self.weights.iter().map(|weight| weight.sqrt()))?;
        self.likelihoods.thinned(run, &roots, |index| (least_square / self.reaches[index]).sqrt())
    }

    /// Solves `curvature · direction = gradient` by conjugate gradients, preconditioned by the diagonal, until the
    /// remainder's square has shrunk by `reduction`. Also returns the number of iterations.
    ///
    /// Every vector carries its shifts along, so that an iteration needs one pass over the matrix and not two.
    pub fn solve(&self, run: &FitRun, gradient: &[f64], reduction: f64) -> Result<(Vec<f64>, usize)> {
        let Self { likelihoods, weights, reaches } = *self;
        let diagonal = collect(reaches.iter().map(|&reach| if reach > 0.0 { 1.0 / reach } else { 0.0 }))?;
        let mut scaled = filled(reaches.len(), 0.0)?;
        let mut size_of = |change: &Change| {
            scaled.copy_from_slice(&change.multipliers);
            multiply(&mut scaled, &diagonal);
            dot(&scaled, &change.multipliers)
        };
        let mut remainder = Change::new(run, likelihoods, collect(gradient.iter().zip(reaches).map(|(a, b)| a * b))?)?;
        let mut search = Change { multipliers: filled(reaches.len(), 0.0)?, shifts: filled(weights.len(), 0.0)? };
        let mut direction = filled(reaches.len(), 0.0)?;
        let (mut size, mut carried) = (size_of(&remainder), 0.0);
        let (goal, mut iterations) = (size * reduction, 0);
        while size > goal && iterations < MAX_CONJUGATE_STEPS {
            search.multipliers.iter_mut().for_each(|value| *value *= carried);
            search.shifts.iter_mut().for_each(|value| *value *= carried);
            search.add_scaled(1.0, &remainder);
            let mean = dot(&search.shifts, weights);
            let centred = collect(search.shifts.iter().map(|shift| shift - mean))?;
            let mut flows = collect(centred.iter().copied())?;
            multiply(&mut flows, weights);
            let (mut multipliers, shifts) = likelihoods.sweep(run, &flows, |index, flow| flow * reaches[index])?;
            multiply(&mut multipliers, reaches);

            let step = size / (size_of(&search) + dot(&flows, &centred));
            if !step.is_finite() {
                break;
            }
            add_scaled(&mut direction, step, &search.multipliers);
            remainder.add_scaled(-step, &search);
            remainder.add_scaled(-step, &Change { multipliers, shifts });
            let next_size = size_of(&remainder);
            (size, carried, iterations) = (next_size, next_size / size, iterations + 1);
        }
        Ok((direction, iterations))
    }
}

fn multiply(values: &mut [f64], factors: &[f64]) {
    values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
}
