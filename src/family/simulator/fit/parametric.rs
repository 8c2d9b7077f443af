//! A normal, or a mixture of normals, by maximum marginal likelihood.
//!
//! The objective is `Σ ln P(τ) − KL(prior ‖ μ0)`. The second term is the weight of one expert: it hardly moves what
//! the data fix, and holds the rest at the reference.

use super::atoms::{Survey, experts_contexts};
use super::climb::TOLERANCE;
use super::{Fitted, Fitter};
use crate::error::Result;
use crate::fit::normals::{MAX_COMPONENTS, merge_nearest};
use crate::fit::{FitRun, check_converged};
use crate::math::slices::dot;

/// The search for the number of components ends after this many more have not helped.
const PATIENCE: usize = 2;

impl Fitter<'_> {
    /// With the spec's number of components, or else the best by the Bayesian information criterion.
    pub fn parametric(&mut self, run: &FitRun, survey: &Survey) -> Result<Fitted> {
        let (weights, _) = experts_contexts(run, &survey.likelihoods, survey.likelihoods.reference()?, 12)?;
        let experts = self.demos.experts() as f64;
        // A parameter can fit the atoms' noise as well as the experts'.
        let price = 0.5 * (experts.ln().max(2.0) + experts * dot(&weights, &weights));
        let given = self.host.spec().components;
        let merit = |fitted: &Fitted| fitted.log_likelihood - price * fitted.normals.parameters();
        let mut fit = |count: usize| {
            let start = self.compressor.compressed_to(&survey.atoms.contexts, &weights, count)?;
            let stage = run.stage(1.0 - 1.0 / count as f64, 1.0 - 1.0 / (count + 1) as f64);
            self.climb(&stage, survey, &start, experts)
        };
        let mut best = fit(given.max(1))?;
        for count in (2..=MAX_COMPONENTS).filter(|_| given == 0) {
            if count > best.normals.count() + PATIENCE {
                break;
            }
            let larger = fit(count)?;
            if merit(&larger) > merit(&best) {
                best = larger;
            }
        }
        // A smaller mixture may have lost only by a poor start.
        while given == 0 && best.normals.count() > 2 {
            let mut start = best.normals.try_clone()?;
            merge_nearest(&mut start)?;
            let smaller = self.climb(&run.stage(1.0, 1.0), survey, &start, experts)?;
            if merit(&smaller) < merit(&best) {
                break;
            }
            best = smaller;
        }
        check_converged("maximum marginal likelihood", best.report.residual, TOLERANCE, best.report.iterations)?;
        Ok(best)
    }
}
