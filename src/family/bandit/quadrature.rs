//! The posterior as a weighted sum of grids.
//!
//! Arms are independent given the prior's component and the rewards' level. Where there are few components and the
//! level is known, each keeps a grid up to date. Otherwise one grid is laid for each component and level in turn.

use get_size2::GetSize;
use rand::RngExt;

use super::BanditPrior;
use super::evidence::Evidence;
use super::grid::{Best, Grid};
use super::tallies::Level;
use crate::error::Result;
use crate::math::random::Generator;
use crate::memory;

/// Each update costs a step for each kept grid.
const MAX_KEPT: usize = 2;
/// Components lighter than this are left out.
const NEGLIGIBLE: f64 = 1e-9;
/// Tabulating an arm at every level costs about as much as proposing this many arms.
const ARMS_PER_TABLE: usize = 16;

#[derive(GetSize)]
pub(super) struct Quadrature {
    /// One for each component, or none.
    pub kept: Vec<Grid>,
    /// Where none are kept, unless the tilt is one that no grid can hold.
    passing: Option<Grid>,
    /// Scratch: the arms that a draw cannot pool.
    apart: Vec<usize>,
}

impl Quadrature {
    pub fn new(prior: &BanditPrior) -> Result<Self> {
        let mut quadrature = Self { kept: Vec::new(), passing: None, apart: Vec::new() };
        let Some(weights) = prior.grid_weights() else { return Ok(quadrature) };
        if prior.model.keeps_arms_independent() && prior.components.len() <= MAX_KEPT {
            quadrature.kept = memory::with_capacity(prior.components.len())?;
            for component in &prior.components {
                quadrature.kept.push(Grid::new(&component.beliefs, weights)?);
            }
        } else {
            quadrature.passing = Some(Grid::new(&prior.model.reference, weights)?);
            quadrature.apart = memory::with_capacity(prior.model.arms())?;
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
        let prior = &evidence.prior;
        for (component, &share) in evidence.weights.iter().enumerate().filter(|(_, share)| **share > NEGLIGIBLE) {
            let level = evidence.level(component);
            for (distance, weight) in nodes(level) {
                let level = level.mean + distance * level.deviation;
                let arms =
                    (0..prior.model.arms()).map(|arm| (evidence.belief(component, arm, level), prior.weight(arm)));
                grid.replace_arms(arms, 1);
                let weight = share * weight * grid.mean_weight();
                visit(grid, weight, level);
            }
        }
    }

    /// Whether to try rejection before [`Self::draw`]. Without a tilt it cannot fail.
    pub fn favours_rejection(evidence: &Evidence) -> bool {
        let arms = evidence.prior.model.arms();
        let pulled = || (0..arms).filter(|&arm| evidence.was_pulled(arm)).count();
        evidence.prior.grid_weights() == Some(None) || ARMS_PER_TABLE * (pulled() + 4) > arms
    }

    /// Draws the best arm and the level, under a tilt of the reference.
    ///
    /// Arms that were never pulled and have one belief share a table, so the cost follows those that were.
    pub fn draw(&mut self, evidence: &Evidence, generator: &mut Generator) -> (Best, f64) {
        let (prior, apart) = (&evidence.prior, &mut self.apart);
        let (beliefs, arms) = (&prior.components[0].beliefs, 0..prior.model.arms());
        let like = arms.clone().find(|&arm| !evidence.was_pulled(arm)).map(|arm| beliefs[arm]);
        let is_pooled = |arm: &usize| !evidence.was_pulled(*arm) && Some(beliefs[*arm]) == like;
        apart.clear();
        apart.extend(arms.clone().filter(|arm| !is_pooled(arm)));
        let pool_weight: f64 = arms.clone().filter(is_pooled).map(|arm| prior.weight(arm)).sum();

        let (level, mut total, mut drawn) = (evidence.level(0), 0.0, Default::default());
        let Some(grid) = &mut self.passing else { return drawn };
        for (distance, weight) in nodes(level) {
            let level = level.mean + distance * level.deviation;
            let tables = apart.iter().map(|&arm| (evidence.belief(0, arm, level), prior.weight(arm)));
            grid.replace_arms(tables.chain(like.map(|like| (like, pool_weight))), (arms.len() - apart.len()).max(1));
            let weight = weight * grid.mean_weight();
            total += weight;
            if generator.random::<f64>() * total <= weight {
                drawn = (grid.draw(generator), level);
            }
        }
        drawn.0.arm = apart.get(drawn.0.arm).copied().unwrap_or_else(|| {
            let mut left = generator.random::<f64>() * pool_weight;
            let reached = |&arm: &usize| {
                let before = left;
                left -= prior.weight(arm);
                before >= 0.0
            };
            arms.filter(is_pooled).take_while(reached).last().unwrap_or_default()
        });
        drawn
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
