//! Drawn contexts, on which fits and scores integrate.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Experts;
use crate::error::Result;
use crate::family::bandit::belief::Belief;
use crate::family::bandit::choices::{Choices, log_chances};
use crate::family::bandit::draws::{Lanes, WIDTH, draw_positions};
use crate::family::bandit::prior::Component;
use crate::fit::{FitRun, Likelihoods};
use crate::math::simd::vectorised;
use crate::math::slices::{add_scaled, log_add_exp};
use crate::memory;

pub(super) struct Atoms {
    kind: Belief,
    arms: usize,
    /// Batches of sixteen atoms, each with a row per arm.
    positions: Vec<Lanes>,
    /// Each atom's log-weight in the mixture from which it was drawn.
    pub log_weights: Vec<f64>,
}

impl Atoms {
    /// How many atoms to draw: fewer where there are many arms or experts, down to a floor.
    pub fn affordable(arms: usize, experts: &Experts) -> usize {
        ((1 << 22) / arms.max(experts.distinct.len())).clamp(1 << 9, 1 << 16)
    }

    /// About `count` atoms from a mixture, with a fixed share from each component.
    pub fn draw(run: &FitRun, components: &[Component], count: usize) -> Result<Self> {
        let (kind, arms) = (components[0].beliefs[0], components[0].beliefs.len());
        let mut atoms = Self { kind, arms, positions: Vec::new(), log_weights: Vec::new() };
        let mut generator = run.generator(0);
        for Component { log_weight, beliefs } in components {
            let batches = (log_weight.exp() * (count / WIDTH) as f64).ceil().max(1.0);
            let mut batch = memory::filled(arms, [0.0; WIDTH])?;
            for _ in 0..batches as usize {
                draw_positions(&mut generator, beliefs, &mut batch);
                memory::extend(&mut atoms.positions, &batch)?;
                memory::extend(&mut atoms.log_weights, &[log_weight - (batches * WIDTH as f64).ln(); WIDTH])?;
            }
        }
        Ok(atoms)
    }

    pub fn len(&self) -> usize {
        self.log_weights.len()
    }

    pub fn batches(&self) -> impl Iterator<Item = &[Lanes]> {
        self.positions.chunks(self.arms)
    }

    /// Each expert's likelihood under each atom, with `log_reference` as the atoms' weights.
    pub fn likelihoods(
        &self,
        run: &FitRun,
        experts: &Experts,
        rationality: f64,
        log_reference: Vec<f64>,
    ) -> Result<Likelihoods> {
        #[simd]
        fn chances<S: Simd>(simd: S, atoms: &Atoms, rationality: f64, table: &mut [Lanes]) {
            for (batch, rows) in atoms.batches().zip(table.chunks_mut(atoms.arms)) {
                log_chances(simd, atoms.kind, rationality, batch, rows);
            }
        }
        #[simd]
        fn score<S: Simd>(simd: S, choices: &Choices, table: &[Lanes], arms: usize, scores: &mut [f64]) {
            for (rows, scores) in table.chunks(arms).zip(scores.chunks_mut(WIDTH)) {
                for (score, lane) in scores.iter_mut().zip(choices.log_likelihood(simd, rows).to_array()) {
                    *score = lane.into();
                }
            }
        }
        let mut table = memory::filled(self.positions.len(), [0.0; WIDTH])?;
        vectorised!(simd => chances(simd, self, rationality, &mut table));
        Likelihoods::build(run, log_reference, experts.distinct.len(), |index, scores| {
            let (count, choices) = &experts.distinct[index];
            vectorised!(simd => score(simd, choices, &table, self.arms, scores));
            Ok(*count)
        })
    }

    /// For each arm, a pair of functions of its position, over all atoms.
    pub fn columns(&self, functions: impl Fn(Belief, f64) -> [f64; 2]) -> Result<Columns> {
        let mut columns = memory::with_capacity(self.arms)?;
        for arm in 0..self.arms {
            let mut pair = [memory::with_capacity(self.len())?, memory::with_capacity(self.len())?];
            for position in self.batches().flat_map(|batch| batch[arm]) {
                pair.iter_mut()
                    .zip(functions(self.kind, position.into()))
                    .for_each(|(column, value)| column.push(value));
            }
            columns.push(pair);
        }
        Ok(columns)
    }
}

pub(super) type Columns = Vec<[Vec<f64>; 2]>;

/// Each atom's log-density under independent arms, from the columns of [`Belief::statistics`].
pub(super) fn log_densities(statistics: &Columns, beliefs: &[Belief]) -> Result<Vec<f64>> {
    let mut totals =
        memory::filled(statistics[0][0].len(), -beliefs.iter().map(|belief| belief.log_normaliser()).sum::<f64>())?;
    for (pair, belief) in statistics.iter().zip(beliefs) {
        pair.iter()
            .zip(belief.coefficients())
            .for_each(|(column, coefficient)| add_scaled(&mut totals, coefficient, column));
    }
    Ok(totals)
}

/// [`log_densities`] under a mixture.
pub(super) fn mixture_log_densities(statistics: &Columns, components: &[Component]) -> Result<Vec<f64>> {
    let mut totals = memory::filled(statistics[0][0].len(), f64::NEG_INFINITY)?;
    for Component { log_weight, beliefs } in components {
        for (total, log_density) in totals.iter_mut().zip(log_densities(statistics, beliefs)?) {
            *total = log_add_exp(*total, log_weight + log_density);
        }
    }
    Ok(totals)
}
