//! The posterior as a weighted sum of grids.
//!
//! Arms are independent given the prior's component and the rewards' level. Where there are few components and the
//! level is known, each keeps a grid up to date. Otherwise one grid is laid for each component and level in turn.

use get_size2::GetSize;

use super::BanditPrior;
use super::evidence::Evidence;
use super::grid::Grid;
use super::tallies::Level;
use crate::error::Result;
use crate::memory;

/// Each update costs a step for each kept grid.
const MAX_KEPT: usize = 2;
/// Components lighter than this are left out.
const NEGLIGIBLE: f64 = 1e-9;

#[derive(GetSize)]
pub(super) struct Quadrature {
    /// One for each component, or none.
    pub kept: Vec<Grid>,
    /// Where none are kept, unless the tilt is one that no grid can hold.
    passing: Option<Grid>,
}

impl Quadrature {
    pub fn new(prior: &BanditPrior) -> Result<Self> {
        let mut quadrature = Self { kept: Vec::new(), passing: None };
        let Some(weights) = prior.grid_weights() else { return Ok(quadrature) };
        if prior.model.keeps_arms_independent() && prior.components.len() <= MAX_KEPT {
            quadrature.kept = memory::with_capacity(prior.components.len())?;
            for component in &prior.components {
                quadrature.kept.push(Grid::new(&component.beliefs, weights)?);
            }
        } else {
            quadrature.passing = Some(Grid::new(&prior.model.reference, weights)?);
        }
        Ok(quadrature)
    }

    pub fn is_possible(&self) -> bool {
        self.passing.is_some() || !self.kept.is_empty()
    }

    /// Has the kept grids start again from the evidence.
    pub fn refresh(&mut self, evidence: &Evidence) {
        for (component, grid) in self.kept.iter_mut().enumerate() {
            grid.replace_beliefs(|arm| evidence.belief(component, arm, 0.0));
        }
    }

    /// Calls `visit(grid, weight, level)` for each term. Weights are relative, and the level adds to each arm's mean.
    #[inline]
    pub fn each(&mut self, evidence: &Evidence, mut visit: impl FnMut(&mut Grid, f64, f64)) {
        self.kept.iter_mut().zip(&evidence.weights).for_each(|(grid, &weight)| visit(grid, weight, 0.0));
        let Some(grid) = &mut self.passing else { return };
        for (component, &share) in evidence.weights.iter().enumerate().filter(|(_, share)| **share > NEGLIGIBLE) {
            let level = evidence.level(component);
            for (distance, weight) in nodes(level) {
                let level = level.mean + distance * level.deviation;
                grid.replace_beliefs(|arm| evidence.belief(component, arm, level));
                let weight = share * weight * grid.mean_weight();
                visit(grid, weight, level);
            }
        }
    }
}

/// Nodes and weights for a standard normal: the more that the level bears on which arm is best, the more of them.
fn nodes(level: Level) -> impl Iterator<Item = (f64, f64)> {
    let (reach, spacing) = match level.bearing {
        _ if level.deviation == 0.0 => (0, 0.0),
        ..0.25 => (1, 3.0_f64.sqrt()),
        bearing => {
            // A tilt toward one of many arms can move the level by four deviations.
            let (range, spacing) = (3.0 + 3.0 * bearing.min(1.0), (0.4 / bearing).clamp(0.4, 1.2));
            ((range / spacing) as i32, spacing)
        }
    };
    (-reach..=reach).map(move |node| {
        let distance = f64::from(node) * spacing;
        let weight = match reach {
            0 => 1.0,
            1 => [4.0, 1.0][node.unsigned_abs() as usize] / 6.0,
            _ => spacing * (-0.5 * distance * distance).exp() / std::f64::consts::TAU.sqrt(),
        };
        (distance, weight)
    })
}
