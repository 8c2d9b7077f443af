//! Probabilities and moments from a grid.

use fearless_simd::prelude::*;
use fearless_simd::f64x8;
use fearless_simd_macros::simd;

use super::nodes::VECTORS;
use super::{Curve, Grid, Maximum};
use crate::math::simd::vectorised;
use crate::math::slices::dot;

/// One arm's part in the posterior, at each node.
pub(in super::super) struct Part {
    /// The chance that the arm is best and lies there.
    pub best: Curve,
    /// The arm's density over its distribution function.
    pub hazard: Curve,
}

impl Grid {
    /// The chance that each arm is best.
    pub fn best_chances(&mut self) -> impl ExactSizeIterator<Item = f64> {
        self.prepare();
        (0..self.beliefs.len()).map(|arm| self.part(arm).best.iter().sum())
    }

    /// Each arm's posterior mean and variance.
    pub fn moments(&mut self) -> impl Iterator<Item = (f64, f64)> {
        self.prepare();
        let scale = self.normaliser();
        let grid = &*self;
        grid.beliefs.iter().enumerate().map(move |(arm, belief)| {
            let Part { best, hazard } = grid.part(arm);
            let (mean, variance, dispersion) = (belief.mean(), belief.variance(), belief.dispersion());
            // The arm either is the best, at a node, or is truncated below the best.
            let (mut first, mut second) = (0.0, 0.0);
            for node in 0..best.len() {
                let (offset, beaten) = (grid.nodes.values[node] - mean, (grid.tree[1].mass[node] * scale - best[node]).max(0.0));
                first += best[node] * offset - beaten * hazard[node] * dispersion;
                second += best[node] * offset * offset + beaten * (variance - hazard[node] * belief.second_dispersion(offset));
            }
            (mean + first, (second - first * first).max(0.0))
        })
    }

    /// Calls `visit(best, chance, arm, mean)` with each arm's mean given each likely best arm.
    ///
    /// `hazards` is scratch, with one curve per arm.
    pub fn conditional_means(&mut self, hazards: &mut [Curve], mut visit: impl FnMut(usize, f64, usize, f64)) {
        self.prepare();
        hazards.iter_mut().enumerate().for_each(|(arm, hazard)| *hazard = self.part(arm).hazard);
        for best in 0..self.beliefs.len() {
            let shares = self.part(best).best;
            let chance: f64 = shares.iter().sum();
            if chance < 1e-9 {
                continue;
            }
            for (arm, (belief, hazard)) in self.beliefs.iter().zip(&*hazards).enumerate() {
                let mean = if arm == best {
                    dot(&shares[..], &self.nodes.values[..]) / chance
                } else {
                    belief.mean() - belief.dispersion() * dot(&shares[..], &hazard[..]) / chance
                };
                visit(best, chance, arm, mean);
            }
        }
    }

    pub fn nodes(&self) -> &super::Nodes {
        &self.nodes
    }

    /// One arm's table, and that of all arms together.
    pub fn tables(&self, arm: usize) -> (&Maximum, &Maximum) {
        (&self.tree[self.beliefs.len() + arm], &self.tree[1])
    }

    fn normaliser(&self) -> f64 {
        1.0 / self.total().max(1e-150)
    }

    pub fn part(&self, arm: usize) -> Part {
        #[simd]
        fn kernel<S: Simd>(simd: S, grid: &Grid, arm: usize) -> Part {
            let (leaf, root) = grid.tables(arm);
            let (scale, unweighted) = (grid.normaliser(), 1.0 / grid.weights[arm]);
            let mut part = Part { best: Curve::ZERO, hazard: Curve::ZERO };
            for vector in 0..VECTORS {
                let below = leaf.below.load(simd, vector);
                let ratio = below.simd_gt(0.0).select(leaf.mass.load(simd, vector) / below, f64x8::splat(simd, 0.0));
                part.best.store(vector, ratio * root.below.load(simd, vector) * scale);
                part.hazard.store(vector, ratio * grid.nodes.inverse_widths.load(simd, vector) * unweighted);
            }
            part
        }
        vectorised!(simd => kernel(simd, self, arm))
    }
}
