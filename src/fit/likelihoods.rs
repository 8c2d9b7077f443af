//! The matrix `m_i(c)`: the likelihood of each demonstration under each atom.

use std::ops::Range;

use super::{FitRun, parallel};
use crate::error::{Result, ensure};
use crate::math::slices;
use crate::memory;

/// Entries in one task of a pass over the matrix.
const BLOCK_ENTRIES: usize = 1 << 20;
/// Entries this far below their row's largest are 0, which keeps subnormal numbers out of the loops.
const NEGLIGIBLE: f64 = 1e-30;

enum Entries {
    Dense(Vec<f32>),
    Sparse(Vec<(u32, f32)>),
}

/// One demonstration's likelihoods, divided by the largest so that long ones do not underflow.
pub(crate) struct Row {
    count: f64,
    log_scale: f64,
    entries: Entries,
}

impl Row {
    /// A demonstration that `count` experts gave. Overwrites `log_likelihoods`, one per atom.
    pub fn new(count: f64, log_likelihoods: &mut [f64]) -> Result<Self> {
        let log_scale = slices::max(log_likelihoods);
        ensure!(
            log_scale.is_finite(),
            InvalidData,
            "a demonstration is impossible in every context of the model; if the experts err, give a finite beta"
        );
        slices::exp_shifted(log_likelihoods, log_scale);
        let kept = log_likelihoods.iter().filter(|&&value| value > NEGLIGIBLE).count();
        let entries = if kept * 8 < log_likelihoods.len() {
            let mut entries = memory::with_capacity(kept)?;
            let all = log_likelihoods.iter().enumerate();
            entries.extend(
                all.filter(|(_, value)| **value > NEGLIGIBLE).map(|(atom, &value)| (atom as u32, value as f32)),
            );
            Entries::Sparse(entries)
        } else {
            let narrowed = log_likelihoods.iter().map(|&value| if value > NEGLIGIBLE { value as f32 } else { 0.0 });
            Entries::Dense(memory::collect(narrowed)?)
        };
        Ok(Self { count, log_scale, entries })
    }

    /// A demonstration that is certain under one atom and impossible under the rest.
    pub fn indicator(count: f64, atom: usize) -> Self {
        Self { count, log_scale: 0.0, entries: Entries::Sparse(vec![(atom as u32, 1.0)]) }
    }

    fn len(&self) -> usize {
        match &self.entries {
            Entries::Dense(values) => values.len(),
            Entries::Sparse(entries) => entries.len(),
        }
    }

    fn dot(&self, weights: &[f64]) -> f64 {
        match &self.entries {
            Entries::Dense(values) => slices::dot_f32(values, weights),
            Entries::Sparse(entries) => {
                entries.iter().map(|&(atom, value)| f64::from(value) * weights[atom as usize]).sum()
            }
        }
    }

    fn add_to(&self, sums: &mut [f64], factor: f64) {
        match &self.entries {
            Entries::Dense(values) => slices::add_scaled(sums, factor, values),
            Entries::Sparse(entries) => {
                entries.iter().for_each(|&(atom, value)| sums[atom as usize] += factor * f64::from(value));
            }
        }
    }
}

/// The rows of all distinct demonstrations, over atoms that stand for the reference prior.
pub(crate) struct Likelihoods {
    log_reference: Vec<f64>,
    rows: Vec<Row>,
    blocks: Vec<Range<usize>>,
}

impl Likelihoods {
    /// `log_reference` holds the atoms' finite log-weights under the reference prior, up to a constant.
    pub fn new(mut log_reference: Vec<f64>, rows: Vec<Row>) -> Self {
        let total = slices::log_sum_exp(&log_reference);
        log_reference.iter_mut().for_each(|log_weight| *log_weight -= total);
        // Each block sums into a vector over the atoms, so it should hold many times that.
        let block_entries = BLOCK_ENTRIES.max(32 * log_reference.len());
        let (mut blocks, mut start, mut entries) = (Vec::new(), 0, 0);
        for (index, row) in rows.iter().enumerate() {
            entries += row.len() + 8;
            if entries >= block_entries || index + 1 == rows.len() {
                blocks.push(start..index + 1);
                (start, entries) = (index + 1, 0);
            }
        }
        Self { log_reference, rows, blocks }
    }

    /// Builds the rows in parallel. `score` fills in one demonstration's log-likelihoods and returns its count.
    pub fn build(
        run: &FitRun,
        log_reference: Vec<f64>,
        demonstrations: usize,
        score: impl Fn(usize, &mut [f64]) -> Result<f64> + Sync,
    ) -> Result<Self> {
        let atoms = log_reference.len();
        let blocks = parallel::map(run, parallel::blocks(demonstrations, (1 << 16) / atoms), |block| {
            let mut scores = memory::filled(atoms, 0.0)?;
            block.map(|index| Row::new(score(index, &mut scores)?, &mut scores)).collect::<Result<Vec<_>>>()
        })?;
        let mut rows = memory::with_capacity(demonstrations)?;
        rows.extend(blocks.into_iter().flatten());
        Ok(Self::new(log_reference, rows))
    }

    pub fn atoms(&self) -> usize {
        self.log_reference.len()
    }

    /// The atoms' normalised log-weights under the reference prior.
    pub fn log_reference(&self) -> &[f64] {
        &self.log_reference
    }

    /// The atoms' weights under the reference prior.
    pub fn reference(&self) -> Result<Vec<f64>> {
        memory::collect(self.log_reference.iter().map(|log_weight| log_weight.exp()))
    }

    /// How many experts gave each demonstration.
    pub fn counts(&self) -> impl ExactSizeIterator<Item = f64> {
        self.rows.iter().map(|row| row.count)
    }

    /// The logarithm of what each row was divided by.
    pub fn log_scales(&self) -> impl ExactSizeIterator<Item = f64> {
        self.rows.iter().map(|row| row.log_scale)
    }

    /// `Σ_i n_i ln P(τ_i; weights)`.
    pub fn log_likelihood(&self, run: &FitRun, weights: &[f64]) -> Result<f64> {
        let marginals = self.marginals(run, weights)?;
        Ok(self.rows.iter().zip(marginals).map(|(row, marginal)| row.count * (row.log_scale + marginal.ln())).sum())
    }

    /// `Σ_c m_i(c) · weights_c` for each demonstration, in its row's scale.
    pub fn marginals(&self, run: &FitRun, weights: &[f64]) -> Result<Vec<f64>> {
        let blocks = parallel::map(&run.stage(0.0, 0.0), self.blocks.iter(), |block| {
            memory::collect(self.rows[block.clone()].iter().map(|row| row.dot(weights)))
        })?;
        let mut marginals = memory::with_capacity(self.rows.len())?;
        marginals.extend(blocks.into_iter().flatten());
        Ok(marginals)
    }

    /// `Σ_i factors_i · m_i(c)` for each atom.
    pub fn combine(&self, run: &FitRun, factors: &[f64]) -> Result<Vec<f64>> {
        Ok(self.accumulate(run, |index, _| (factors[index], 0.0))?.0)
    }

    /// The mean log-likelihood of `weights`, and its gradient `Σ_i n_i m_i(c) / (N P_i)`, in one pass.
    pub fn gradient(&self, run: &FitRun, weights: &[f64]) -> Result<(f64, Vec<f64>)> {
        let experts: f64 = self.counts().sum();
        let (gradient, mean) = self.accumulate(run, |_, row| {
            let (share, marginal) = (row.count / experts, row.dot(weights).max(1e-300));
            (share / marginal, share * (row.log_scale + marginal.ln()))
        })?;
        Ok((mean, gradient))
    }

    /// Sums the rows times the first of `terms`' results, and the second on its own.
    fn accumulate(&self, run: &FitRun, terms: impl Fn(usize, &Row) -> (f64, f64) + Sync) -> Result<(Vec<f64>, f64)> {
        let partial_sums = parallel::map(&run.stage(0.0, 0.0), self.blocks.iter(), |block| {
            let (mut sums, mut total) = (memory::filled(self.atoms(), 0.0)?, 0.0);
            for index in block.clone() {
                let (factor, term) = terms(index, &self.rows[index]);
                total += term;
                if factor != 0.0 {
                    self.rows[index].add_to(&mut sums, factor);
                }
            }
            Ok((sums, total))
        })?;
        let (mut sums, mut total) = (memory::filled(self.atoms(), 0.0)?, 0.0);
        for (block_sums, block_total) in partial_sums {
            slices::add_scaled(&mut sums, 1.0, &block_sums);
            total += block_total;
        }
        Ok((sums, total))
    }
}
