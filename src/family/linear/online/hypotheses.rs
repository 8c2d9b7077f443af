//! One normal belief times the likelihood of the rewards, under eight values of their scale at once.
//!
//! With `u` the reciprocal of the noise, `u · reward = level + ρ · z·w + N(0, 1)`. Given `ρ` and `u`, that is
//! conjugate to the belief `N(m, P⁻¹)`. From the sums `A` (gram), `b` (cross) and `s` (squares), each lane factors
//!
//! ```text
//! P + ρ²A   ρ b   ρ²A m
//!           s     ρ bᵀm     = L D Lᵀ
//!                 ρ²mᵀA m
//! ```
//!
//! up to the last two rows. Those then give the posterior mean, and their corner gives the evidence for `u`.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use get_size2::GetSize;

use super::rewards::Rewards;
use crate::error::Result;
use crate::family::linear::lanes::Octet;
use crate::fit::normals::Normal;
use crate::math::elementary::ln;
use crate::math::linalg::{
    add_outer, inner, inverse_root, log_determinant, multiply, solve_lower, solve_transposed, square,
};
use crate::memory::filled;

#[derive(GetSize)]
pub(super) struct Hypotheses {
    /// `ρ`.
    pub ratios: Octet,
    pub mean: Vec<f64>,
    precision: Vec<f64>,
    /// The belief's log-weight, plus `½ ln det P`.
    log_scale: f64,
    /// The rows of `L` one after another, with `D` in place of its diagonal.
    factor: Vec<Octet>,
    /// The mode and standard deviation of `u`.
    pub sharpness: Octet,
    pub sharpness_deviation: Octet,
}

/// Where a row starts in a packed triangle.
#[inline(always)]
fn start(row: usize) -> usize {
    row * (row + 1) / 2
}

impl Hypotheses {
    pub fn new(size: usize, ratios: Octet) -> Result<Self> {
        Ok(Self {
            ratios,
            mean: filled(size, 0.0)?,
            precision: filled(size * size, 0.0)?,
            log_scale: 0.0,
            factor: filled(start(size + 2), Octet::default())?,
            sharpness: Octet([1.0; 8]),
            sharpness_deviation: Octet::default(),
        })
    }

    /// Takes a belief, with `blur² · m·mᵀ` added to its covariance to cover the scales between the lanes'.
    pub fn believe(&mut self, normal: Normal, log_weight: f64, blur: f64, scratch: &mut [f64]) {
        let size = self.mean.len();
        self.mean.copy_from_slice(normal.mean);
        inverse_root(normal.factor, scratch, size);
        square(scratch, &mut self.precision, size);
        // Sherman and Morrison's formula.
        let solved = &mut scratch[..size];
        solved.copy_from_slice(normal.mean);
        solve_lower(normal.factor, solved);
        let growth = 1.0 + blur * blur * inner(solved, solved);
        solve_transposed(normal.factor, solved);
        add_outer(&mut self.precision, -blur * blur / growth, solved);
        self.log_scale = log_weight - log_determinant(normal.factor, size) - 0.5 * growth.ln();
    }

    /// Factors the matrices, and returns each lane's log-weight. Without `rewards`, all lanes hold the belief.
    #[inline(always)]
    pub fn condition<S: Simd>(
        &mut self,
        simd: S,
        rewards: Option<&Rewards>,
        scratch: (&mut [f64], &mut [Octet]),
    ) -> f64x8<S> {
        let (size, splat) = (self.mean.len(), |value| f64x8::splat(simd, value));
        self.fill(simd, rewards, &mut scratch.0[..size]);
        let log_weight = self.eliminate(simd, scratch.1) * -0.5 + self.log_scale;

        // What is left of the evidence is `−½ (u²·second − 2u·first + zeroth)`.
        let corner = |row: usize, column: usize| self.factor[start(size + row) + size + column].load(simd);
        let (second, first, zeroth) = (corner(0, 0), corner(1, 0), corner(1, 1));
        let Some((freedom, squares)) = rewards.and_then(|rewards| Some((rewards.freedom()?, rewards.squares))) else {
            (self.sharpness, self.sharpness_deviation) = (Octet([1.0; 8]), Octet::default());
            return log_weight + first - (second + zeroth) * 0.5;
        };
        // Laplace's method over ln u, whose prior is flat.
        let second = second.max(1e-14 * squares);
        let reach = (first * first + second * (4.0 * freedom)).sqrt() + first.abs();
        let mode = first.simd_gt(0.0).select(reach / (second * 2.0), splat(2.0 * freedom) / reach);
        let curvature = mode * second * mode + freedom;
        self.sharpness.store(mode);
        self.sharpness_deviation.store(mode / curvature.sqrt());
        log_weight + ln(mode) * freedom + mode * first - (curvature + zeroth + ln(curvature)) * 0.5
    }

    #[inline(always)]
    fn fill<S: Simd>(&mut self, simd: S, rewards: Option<&Rewards>, image: &mut [f64]) {
        let (size, ratios) = (self.mean.len(), self.ratios.load(simd));
        let squared = ratios * ratios;
        let (top, bottom) = self.factor.split_at_mut(start(size));
        let gram = rewards.map_or(&self.precision, |rewards| &rewards.gram);
        let multiple = if rewards.is_some() { squared } else { f64x8::splat(simd, 0.0) };
        for (row, (precision, gram)) in self.precision.chunks_exact(size).zip(gram.chunks_exact(size)).enumerate() {
            for ((entry, &precision), &gram) in top[start(row)..][..=row].iter_mut().zip(precision).zip(gram) {
                entry.store(multiple.mul_add(gram, precision));
            }
        }
        let Some(rewards) = rewards else { return bottom.fill(Octet::default()) };
        multiply(gram, &self.mean, image);
        let (upper, lower) = bottom.split_at_mut(size + 1);
        for column in 0..size {
            upper[column].store(ratios * rewards.cross[column]);
            lower[column].store(squared * image[column]);
        }
        upper[size] = Octet([rewards.squares; 8]);
        lower[size].store(ratios * inner(&rewards.cross, &self.mean));
        lower[size + 1].store(squared * inner(image, &self.mean));
    }

    /// Factors in place, column by column, and returns `ln det D`.
    #[inline(always)]
    fn eliminate<S: Simd>(&mut self, simd: S, scaled: &mut [Octet]) -> f64x8<S> {
        let (size, factor, one) = (self.mean.len(), &mut self.factor[..], f64x8::splat(simd, 1.0));
        let (mut product, mut log_determinant) = (one, f64x8::splat(simd, 0.0));
        for column in 0..size + 2 {
            let scaled = &mut scaled[..column.min(size)];
            let diagonal = factor[start(column) + column].load(simd);
            let mut pivot = diagonal;
            for (earlier, scaled) in scaled.iter_mut().enumerate() {
                let entry = factor[start(column) + earlier].load(simd);
                let negated = -entry * factor[start(earlier) + earlier].load(simd);
                pivot = entry.mul_add(negated, pivot);
                scaled.store(negated);
            }
            let mut reciprocal = one;
            if column < size {
                pivot = pivot.max(diagonal.abs() * 1e-15);
                (reciprocal, product) = (one / pivot, product * pivot);
                if column % 8 == 7 || column + 1 == size {
                    (log_determinant, product) = (log_determinant + ln(product), one);
                }
            }
            factor[start(column) + column].store(pivot);
            // Two rows at a time share their loads; an odd last row is its own partner.
            for row in (column + 1..size + 2).step_by(2) {
                let (upper, lower) = (start(row), start((row + 1).min(size + 1)));
                let mut sums = [factor[upper + column].load(simd), factor[lower + column].load(simd)];
                for ((first, second), scaled) in factor[upper..].iter().zip(&factor[lower..]).zip(&*scaled) {
                    let scaled = scaled.load(simd);
                    sums = [first.load(simd).mul_add(scaled, sums[0]), second.load(simd).mul_add(scaled, sums[1])];
                }
                factor[upper + column].store(sums[0] * reciprocal);
                factor[lower + column].store(sums[1] * reciprocal);
            }
        }
        log_determinant
    }

    /// An entry of `L`, or on the diagonal of `D`, in one lane.
    #[inline(always)]
    pub fn entry(&self, lane: usize, row: usize, column: usize) -> f64 {
        self.factor[start(row) + column].0[lane]
    }

    /// Turns standard normal numbers into a draw of the weights in one lane, given `u`. Zeros give the mean.
    pub fn transform(&self, lane: usize, sharpness: f64, point: &mut [f64]) {
        let size = point.len();
        for (row, value) in point.iter_mut().enumerate() {
            let centre = sharpness * self.entry(lane, size, row) - self.entry(lane, size + 1, row);
            *value = centre + *value / self.entry(lane, row, row).sqrt();
        }
        for row in (0..size).rev() {
            let solved = point[row];
            point[..row]
                .iter_mut()
                .zip(&self.factor[start(row)..])
                .for_each(|(value, entry)| *value -= solved * entry.0[lane]);
            point[row] += self.mean[row];
        }
    }

    /// The mean and variance of `direction·w` in each lane.
    #[inline(always)]
    pub fn project<S: Simd>(&self, simd: S, direction: &[f64], solved: &mut [Octet]) -> [f64x8<S>; 2] {
        let (size, zero) = (self.mean.len(), f64x8::splat(simd, 0.0));
        let (mut slope, mut mean, mut variance) = (zero, zero + inner(direction, &self.mean), zero);
        // A coordinate's direction starts with zeros, which stay zeros.
        let first = direction.iter().position(|&value| value != 0.0).unwrap_or(size);
        for row in first..size {
            let mut value = zero + direction[row];
            for (entry, solved) in self.factor[start(row) + first..].iter().zip(&solved[first..row]) {
                value = entry.load(simd).mul_add(-solved.load(simd), value);
            }
            solved[row].store(value);
            slope = self.factor[start(size) + row].load(simd).mul_add(value, slope);
            mean -= self.factor[start(size + 1) + row].load(simd) * value;
            variance += value * value / self.factor[start(row) + row].load(simd);
        }
        let spread = slope * self.sharpness_deviation.load(simd);
        [slope.mul_add(self.sharpness.load(simd), mean), spread.mul_add(spread, variance)]
    }
}
