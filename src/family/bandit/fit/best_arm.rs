//! Fits to optimal experts who saw all arms: the data are a vote for each expert's best arm.

use super::Fitted;
use super::parametric::{self, Anchor, Likelihood};
use crate::error::Result;
use crate::family::bandit::Bandit;
use crate::family::bandit::belief::Belief;
use crate::family::bandit::grid::{Curve, Grid, LEAST_WEIGHT, Maximum, NODES, Placement};
use crate::family::bandit::prior::{Component, Tilt};
use crate::fit::{FitReport, FitRun, Likelihoods, Row, check_converged, log_trusted, max_entropy};
use crate::math::slices;
use crate::memory;

/// The atoms are the events "this arm is best", so the prior is exactly a weight on each.
pub(super) fn max_entropy(run: &FitRun, model: &Bandit, votes: &[f64]) -> Result<(Fitted, FitReport)> {
    let log_reference =
        memory::collect(Grid::new(&model.reference, None)?.best_chances().map(|chance| chance.max(LEAST_WEIGHT).ln()))?;
    let rows =
        votes.iter().enumerate().filter(|(_, count)| **count > 0.0).map(|(arm, &count)| Row::indicator(count, arm));
    let likelihoods = Likelihoods::new(log_reference, rows.collect());
    let max_entropy::Tilt { log_weights: mut weights, report, .. } = max_entropy::fit(run, &likelihoods)?;
    for (weight, log_reference) in weights.iter_mut().zip(likelihoods.log_reference()) {
        *weight = log_trusted(run.options.trust, *weight - log_reference, 0.0);
    }
    let greatest = slices::max(&weights);
    weights.iter_mut().for_each(|weight| *weight = (*weight - greatest).exp().max(LEAST_WEIGHT));
    Ok((Fitted::Tilt(Tilt::BestArm(weights)), report))
}

pub(super) fn parametric(run: &FitRun, model: &Bandit, votes: &[f64], start: &[Belief]) -> Result<(Fitted, FitReport)> {
    let experts = votes.iter().sum();
    let anchors = [Anchor { beliefs: &model.reference, strength: 1.0 }];
    let mut likelihood = VoteLikelihood {
        shares: memory::collect(votes.iter().map(|count| count / experts))?,
        grid: Grid::new(start, None)?,
        placement: Placement::default(),
        pulls: memory::filled(votes.len(), 0.0)?,
        pulled_mass: Curve::ZERO,
    };
    // The nodes stay put during a climb, which keeps the objective smooth, and move between climbs.
    let (mut beliefs, mut report) = (memory::copied(start)?, FitReport::default());
    for round in 0..20 {
        likelihood.placement = Placement::around(&beliefs, 1e-12);
        let stage = run.stage(1.0 - 0.2_f64.powi(round), 1.0 - 0.2_f64.powi(round + 1));
        let (reached, found) =
            parametric::climb(&stage, &beliefs, &anchors, parametric::evidence(experts), &mut likelihood)?;
        (beliefs, report.residual, report.iterations) =
            (reached, found.residual(), report.iterations + found.iterations);
        if found.point.iter().all(|moved| moved.abs() < 0.1) {
            break;
        }
    }
    check_converged("the parametric fit", report.residual, parametric::TOLERANCE, report.iterations)?;
    Ok((Fitted::independent(beliefs), report))
}

pub(super) fn score(components: &[Component], weights: Option<&[f64]>, votes: &[f64]) -> Result<f64> {
    let mut chances = memory::filled(votes.len(), 0.0)?;
    for Component { log_weight, beliefs } in components {
        chances
            .iter_mut()
            .zip(Grid::new(beliefs, weights)?.best_chances())
            .for_each(|(total, chance)| *total += log_weight.exp() * chance);
    }
    Ok(votes.iter().zip(chances).map(|(count, chance)| count * chance.max(f64::MIN_POSITIVE).ln()).sum())
}

/// `Σ_a share_a · ln P(a is best)`.
struct VoteLikelihood {
    shares: Vec<f64>,
    grid: Grid,
    placement: Placement,
    /// The derivative by each arm's unnormalised chance of being best.
    pulls: Vec<f64>,
    /// The chance of a best arm at each node, weighted by its pull.
    pulled_mass: Curve,
}

impl Likelihood for VoteLikelihood {
    fn evaluate(&mut self, beliefs: &[Belief]) -> Result<f64> {
        self.grid.replace_beliefs(|arm| beliefs[arm]);
        self.grid.lay(self.placement);
        self.pulled_mass = Curve::ZERO;
        let mut value = 0.0;
        for (arm, (share, pull)) in self.shares.iter().zip(&mut self.pulls).enumerate() {
            let best = self.grid.part(arm).best;
            let chance = best.iter().sum::<f64>().max(1e-200);
            value += share * chance.ln();
            *pull = share / chance - 1.0;
            slices::add_scaled(&mut self.pulled_mass[..], *pull, &best[..]);
        }
        Ok(value)
    }

    /// The chances are linear in each arm's tables, so only that arm is tabulated again.
    fn rise(&self, arm: usize, from: Belief, to: Belief) -> f64 {
        let [mut before, mut after] = [Maximum::ZERO; 2];
        self.grid.nodes().tabulate(from, 1.0, &mut before);
        self.grid.nodes().tabulate(to, 1.0, &mut after);
        let ((own, all), best) = (self.grid.tables(arm), self.grid.part(arm).best);
        let own_pull = self.pulls[arm] / all.mass.iter().sum::<f64>();
        let at_node = |node: usize| {
            let others = self.pulled_mass[node] - self.pulls[arm] * best[node];
            let by_mass = own_pull * all.below[node] * (after.mass[node] - before.mass[node]);
            (by_mass + others * (after.below[node] - before.below[node])) / own.below[node]
        };
        (0..NODES).filter(|&node| own.below[node] > 0.0).map(at_node).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::family::bandit::BanditSpec;
    use crate::fit::{FitOptions, Monitor};

    #[test]
    fn the_parametric_fit_is_the_same_from_any_start() {
        for spec in [BanditSpec::bernoulli(4), BanditSpec::gaussian(4)] {
            let model = Bandit::new(&spec).unwrap();
            let fit_from = |moves: [[f64; 2]; 4]| {
                let start = moves.map(|moves| model.reference[0].moved(moves));
                match parametric(
                    &Monitor::silent().run(FitOptions::default()),
                    &model,
                    &[300.0, 150.0, 50.0, 0.0],
                    &start,
                )
                .unwrap()
                .0
                {
                    Fitted::Mixture(mut components) => components.remove(0).beliefs,
                    Fitted::Tilt(_) => unreachable!(),
                }
            };
            let expected = fit_from([[0.0; 2]; 4]);
            for moves in [[[-1.0, 1.0], [1.0, -1.0], [0.0, 0.5], [2.0, -2.0]], [[2.0, -2.0]; 4]] {
                for (found, expected) in fit_from(moves).into_iter().zip(&expected) {
                    assert!(found.divergence(*expected) < 1e-4, "{found:?} against {expected:?}");
                }
            }
        }
    }
}
