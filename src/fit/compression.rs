//! Compresses weighted atoms into a mixture of normals by EM, splitting components while that pays.

use std::ops::RangeInclusive;

use super::normal_mixture::{Component, NormalMixture};
use super::{FitRun, parallel};
use crate::error::Result;
use crate::math::linalg::{add_outer, cholesky, inner, multiply, square};
use crate::math::slices::{add_scaled, dot, exp_shifted};
use crate::memory::{collect, copied, filled, push};

/// Atoms in one task; its columns stay in the first-level cache.
const BLOCK: usize = 512;
const MAX_STEPS: u64 = 40;
/// EM stops once a step gains less mean log-density than this.
const TOLERANCE: f64 = 5e-4;
/// A split must gain this much mean log-density, beyond what its parameters would gain by chance.
const WORTHWHILE_GAIN: f64 = 5e-3;
/// The halves of a split lie this many standard deviations from the middle.
const SEPARATION: f64 = 0.8;

/// Weighted points.
pub(crate) struct Atoms<'a> {
    /// One point after another.
    pub points: &'a [f64],
    /// One for each point, summing to 1.
    pub weights: &'a [f64],
    /// For each coordinate, a positive standard deviation by which every component is widened.
    pub blur: &'a [f64],
}

/// The mixture that best stands for the atoms, with a number of components in the range if they can support it.
pub(crate) fn compress(run: &FitRun, atoms: &Atoms, components: RangeInclusive<usize>) -> Result<NormalMixture> {
    let mut mean = filled(atoms.blur.len(), 0.0)?;
    atoms.each().for_each(|(point, weight)| add_scaled(&mut mean, weight, point));
    let start = NormalMixture::independent(mean, atoms.blur.iter().copied())?;
    refine(run, atoms, start, components)
}

/// [`compress`], starting from a mixture that is already near.
pub(crate) fn refine(
    run: &FitRun,
    atoms: &Atoms,
    start: NormalMixture,
    components: RangeInclusive<usize>,
) -> Result<NormalMixture> {
    let dimension = atoms.blur.len();
    let by_chance = (1 + dimension * (dimension + 3) / 2) as f64 * atoms.share_of_one();
    let mut best = converge(&run.stage(0.0, 0.0), atoms, start)?;
    for attempt in best.mixture.components.len()..*components.end() {
        run.iteration(attempt as u64, 4)?;
        let trial = converge(&run.stage(0.0, 0.0), atoms, split(atoms, &best.mixture)?)?;
        let needed = best.mixture.components.len() < *components.start();
        if !needed && trial.log_density < best.log_density + by_chance + WORTHWHILE_GAIN {
            break;
        }
        best = trial;
    }
    Ok(best.mixture)
}

impl Atoms<'_> {
    fn each(&self) -> impl Iterator<Item = (&[f64], f64)> {
        self.points.chunks_exact(self.blur.len()).zip(self.weights.iter().copied())
    }

    /// The reciprocal of the effective sample size.
    fn share_of_one(&self) -> f64 {
        dot(self.weights, self.weights)
    }

    /// A block's coordinates, column by column, less `centre`.
    fn centred(&self, block: &std::ops::Range<usize>, centre: &[f64]) -> Result<Vec<f64>> {
        let mut columns = filled(block.len() * centre.len(), 0.0)?;
        for (index, column) in columns.chunks_exact_mut(block.len()).enumerate() {
            let values = self.points[block.start * centre.len() + index..].iter().step_by(centre.len());
            column.iter_mut().zip(values).for_each(|(entry, value)| *entry = value - centre[index]);
        }
        Ok(columns)
    }

    /// Each component's share of each of a block's weights, and the block's weighted log-density.
    fn assign(&self, block: &std::ops::Range<usize>, mixture: &NormalMixture) -> Result<(Vec<f64>, f64)> {
        let len = block.len();
        let mut shares = filled(len * mixture.components.len(), 0.0)?;
        let (mut peaks, mut totals) = (filled(len, f64::MIN)?, filled(len, 0.0)?);
        for (component, shares) in mixture.components.iter().zip(shares.chunks_exact_mut(len)) {
            let mut columns = self.centred(block, &component.mean)?;
            shares.fill(component.log_peak());
            for (index, row) in component.factor.chunks_exact(mixture.dimension()).enumerate() {
                let (solved, column) = columns[..(index + 1) * len].split_at_mut(index * len);
                solved.chunks_exact(len).zip(row).for_each(|(solved, entry)| add_scaled(column, -entry, solved));
                let reciprocal = 1.0 / row[index];
                for (value, share) in column.iter_mut().zip(&mut *shares) {
                    *value *= reciprocal;
                    *share -= 0.5 * *value * *value;
                }
            }
            for (peak, share) in peaks.iter_mut().zip(shares) {
                *share = share.max(-1e300);
                *peak = peak.max(*share);
            }
        }
        for shares in shares.chunks_exact_mut(len) {
            add_scaled(shares, -1.0, &peaks);
            exp_shifted(shares, 0.0);
            add_scaled(&mut totals, 1.0, shares);
        }
        let weights = &self.weights[block.clone()];
        for shares in shares.chunks_exact_mut(len) {
            shares.iter_mut().zip(weights).zip(&totals).for_each(|((share, weight), total)| *share *= weight / total);
        }
        peaks.iter_mut().zip(totals).for_each(|(peak, total)| *peak += total.ln());
        Ok((shares, dot(weights, &peaks)))
    }

    /// Sums `terms` over the blocks for each component, given its shares and the columns about its mean.
    fn sum(
        &self,
        run: Option<&FitRun>,
        mixture: &NormalMixture,
        width: usize,
        terms: impl Fn(usize, &[f64], &[f64], &mut [f64]) -> Result<()> + Sync,
    ) -> Result<(Vec<f64>, f64)> {
        let work = |block: std::ops::Range<usize>| {
            let (shares, log_density) = self.assign(&block, mixture)?;
            let mut sums = filled(width * mixture.components.len(), 0.0)?;
            for (index, (sums, shares)) in sums.chunks_exact_mut(width).zip(shares.chunks(block.len())).enumerate() {
                terms(index, shares, &self.centred(&block, &mixture.components[index].mean)?, sums)?;
            }
            Ok((sums, log_density))
        };
        let blocks = parallel::blocks(self.weights.len(), BLOCK);
        let parts = match run {
            Some(run) => parallel::map(run, blocks, work)?,
            None => blocks.map(work).collect::<Result<_>>()?,
        };
        let mut total = filled(width * mixture.components.len(), 0.0)?;
        parts.iter().for_each(|(sums, _)| add_scaled(&mut total, 1.0, sums));
        Ok((total, parts.iter().map(|(_, log_density)| log_density).sum()))
    }
}

struct Scored {
    mixture: NormalMixture,
    log_density: f64,
}

fn converge(run: &FitRun, atoms: &Atoms, mut mixture: NormalMixture) -> Result<Scored> {
    let mut log_density = f64::NEG_INFINITY;
    for index in 0..MAX_STEPS {
        run.progress(0.0)?;
        let before = log_density;
        (mixture, log_density) = step(run, atoms, &mixture)?;
        // The halves of a split part slowly at first.
        if log_density - before < TOLERANCE && (index >= 8 || mixture.components.len() == 1) {
            break;
        }
    }
    Ok(Scored { mixture, log_density })
}

/// One step of EM, and the mean log-density before it.
fn step(run: &FitRun, atoms: &Atoms, mixture: &NormalMixture) -> Result<(NormalMixture, f64)> {
    let size = mixture.dimension();
    let width = 1 + size + size * size;
    let (sums, log_density) = atoms.sum(Some(run), mixture, width, |_, shares, columns, sums| {
        let mut weighted = filled(shares.len(), 0.0)?;
        sums[0] = shares.iter().sum();
        for (row, left) in columns.chunks_exact(shares.len()).enumerate() {
            weighted.iter_mut().zip(left).zip(shares).for_each(|((product, value), share)| *product = value * share);
            sums[1 + row] = dot(shares, left);
            for (column, right) in columns.chunks_exact(shares.len()).enumerate().take(row + 1) {
                sums[1 + size + row * size + column] = dot(&weighted, right);
            }
        }
        Ok(())
    })?;

    // A component needs more atoms than dimensions, or it would collapse onto them.
    let heaviest = sums.iter().step_by(width).copied().fold(0.0, f64::max);
    let least_weight = ((size + 1) as f64 * atoms.share_of_one()).min(heaviest);
    let mut components = Vec::new();
    for (old, sums) in mixture.components.iter().zip(sums.chunks_exact(width)) {
        let weight = sums[0];
        if weight >= least_weight {
            let mut mean = collect(sums[1..=size].iter().map(|sum| sum / weight))?;
            let mut factor = collect(sums[1 + size..].iter().map(|sum| sum / weight))?;
            add_outer(&mut factor, -1.0, &mean);
            for (variance, blur) in factor.iter_mut().step_by(size + 1).zip(atoms.blur) {
                *variance = variance.max(0.0) * (1.0 + 1e-9) + blur * blur;
            }
            cholesky(&mut factor, size);
            add_scaled(&mut mean, 1.0, &old.mean);
            push(&mut components, Component { weight, mean, factor })?;
        }
    }
    let total: f64 = components.iter().map(|component| component.weight).sum();
    components.iter_mut().for_each(|component| component.weight /= total);
    Ok((NormalMixture { components }, log_density))
}

/// Splits the component, along the direction, in which the atoms look least normal.
fn split(atoms: &Atoms, mixture: &NormalMixture) -> Result<NormalMixture> {
    let size = mixture.dimension();
    let directions: Vec<_> = mixture.components.iter().map(directions).collect::<Result<_>>()?;
    let (moments, _) = atoms.sum(None, mixture, 3 * (size + 1), |component, shares, columns, sums| {
        for (direction, sums) in directions[component].chunks_exact(size).zip(sums.chunks_exact_mut(3)) {
            let mut projected = filled(shares.len(), 0.0)?;
            for (column, &entry) in columns.chunks_exact(shares.len()).zip(direction).filter(|pair| *pair.1 != 0.0) {
                add_scaled(&mut projected, entry, column);
            }
            for (value, share) in projected.into_iter().zip(shares) {
                let second = share * value * value;
                sums.iter_mut().zip([1.0, value, value * value]).for_each(|(sum, power)| *sum += second * power);
            }
        }
        Ok(())
    })?;
    // The Jarque–Bera statistic, which approximates the divergence from a normal.
    let departures = moments.chunks_exact(3).enumerate().map(|(index, sums)| {
        let weight = mixture.components[index / (size + 1)].weight;
        let variance = (sums[0] / weight).max(1e-6);
        let (skew, kurtosis) = (sums[1] / weight / variance.powf(1.5), sums[2] / weight / variance.powi(2) - 3.0);
        (index, sums[0] * (skew * skew / 12.0 + kurtosis.min(1.0).powi(2) / 48.0))
    });
    let chosen = departures.max_by(|left, right| left.1.total_cmp(&right.1)).map_or(0, |(index, _)| index);
    let (parent, direction) = (chosen / (size + 1), chosen % (size + 1));

    let mut components = mixture.components.clone();
    let half = &mut components[parent];
    let (mut covariance, mut shift) = (filled(size * size, 0.0)?, filled(size, 0.0)?);
    square(&half.factor, &mut covariance, size);
    multiply(&covariance, &directions[parent][direction * size..][..size], &mut shift);
    add_outer(&mut covariance, -SEPARATION * SEPARATION, &shift);
    cholesky(&mut covariance, size);
    (half.weight, half.factor) = (0.5 * half.weight, covariance);
    let mut other = half.clone();
    add_scaled(&mut half.mean, SEPARATION, &shift);
    add_scaled(&mut other.mean, -SEPARATION, &shift);
    push(&mut components, other)?;
    Ok(NormalMixture { components })
}

/// Projections of unit variance: onto each coordinate, then onto the main axis of the correlations.
fn directions(component: &Component) -> Result<Vec<f64>> {
    let size = component.mean.len();
    let deviations = collect(component.deviations())?;
    let mut directions = filled((size + 1) * size, 0.0)?;
    let (coordinates, axis) = directions.split_at_mut(size * size);
    for (index, deviation) in deviations.iter().enumerate() {
        coordinates[index * (size + 1)] = 1.0 / deviation;
        axis[index] = (1.0 + index as f64).sin() / deviation;
    }
    let (mut covariance, mut image) = (filled(size * size, 0.0)?, copied(axis)?);
    square(&component.factor, &mut covariance, size);
    for _ in 0..30 {
        multiply(&covariance, axis, &mut image);
        axis.iter_mut().zip(&image).zip(&deviations).for_each(|((entry, image), by)| *entry = image / by / by);
        multiply(&covariance, axis, &mut image);
        let length = inner(axis, &image).max(f64::MIN_POSITIVE).sqrt();
        axis.iter_mut().for_each(|entry| *entry /= length);
    }
    Ok(directions)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::fit::{FitOptions, Monitor};

    /// Compresses draws from each component, weighted to stand for `target`.
    fn recover(target: &NormalMixture) -> NormalMixture {
        let monitor = Monitor::silent();
        let run = monitor.run(FitOptions::default());
        let (mut points, mut weights, mut generator) = (Vec::new(), Vec::new(), run.generator(1));
        for component in target.components.iter().flat_map(|component| [component; 4000]) {
            let mut point = [(); 2].map(|()| generator.sample(rand_distr::StandardNormal));
            component.transform(&mut point);
            points.extend(point);
            weights.push(component.weight / 4000.0);
        }
        compress(&run, &Atoms { points: &points, weights: &weights, blur: &[1e-6; 2] }, 1..=8).unwrap()
    }

    #[test]
    fn the_number_and_places_of_clusters_are_found() {
        let clusters = [(0.5, -3.0, 0.0), (0.3, 3.0, 300.0), (0.2, 3.0, -300.0)];
        let cluster = |(weight, x, y)| Component { weight, mean: vec![x, y], factor: vec![1.0, 0.0, 60.0, 80.0] };
        let found = recover(&NormalMixture { components: clusters.map(cluster).to_vec() });
        assert_eq!(found.components.len(), 3);
        for (weight, x, y) in clusters {
            let matches = |found: &Component| {
                (found.weight - weight).abs() < 0.03
                    && (found.mean[0] - x).abs() < 0.15
                    && (found.mean[1] - y).abs() < 15.0
                    && (found.factor[2] - 60.0).abs() < 12.0
            };
            assert!(found.components.iter().any(matches), "{found:?}");
        }
        assert_eq!(recover(&NormalMixture { components: vec![cluster((1.0, 1.0, 0.0))] }).components.len(), 1);
    }

    #[test]
    fn a_single_atom_becomes_its_blur() {
        let atoms = Atoms { points: &[1.0, 2.0, 5.0, 5.0], weights: &[1.0, 0.0], blur: &[0.5, 0.25] };
        let found = compress(&Monitor::silent().run(FitOptions::default()), &atoms, 1..=4).unwrap();
        assert_eq!(found.components.len(), 1);
        assert_eq!(found.components[0].mean, [1.0, 2.0]);
        assert_eq!(found.components[0].factor, [0.5, 0.0, 0.0, 0.25]);
    }
}
