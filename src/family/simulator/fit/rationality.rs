//! The experts' rationality, `β`: whether the demonstrations identify it, and its profile likelihood.

use super::Fitter;
use super::atoms::{Atoms, experts_contexts};
use crate::error::{ErrorKind, Result};
use crate::fit::{FitRun, rationality};
use crate::math::random::Generator;

/// A rough estimate uses at most this many atoms, and about this many decisions.
const ROUGH: usize = 1024;
/// The final estimate uses about this many decisions at most, which fix `β` to about 2%.
const DECISIONS: usize = 8192;
/// The prior is fitted at each `β` by this many EM steps. Many more would let it overfit, and raise `β`.
const PROFILE_STEPS: usize = 12;

impl Fitter<'_> {
    /// The user's `β`; or ∞ if each expert made one choice, which an optimal expert could have made.
    pub fn fixed_beta(&self, run: &FitRun, atoms: &Atoms) -> Result<Option<f64>> {
        let single_choices =
            !self.host.spec().scores_demonstrations && self.demos.episodes().all(|episode| episode.len() == 1);
        if run.options.beta.is_some() || !single_choices {
            return Ok(run.options.beta);
        }
        match self.score(run, atoms, f64::INFINITY, 1) {
            Err(error) if error.kind() == ErrorKind::InvalidData => Ok(None),
            scored => scored.map(|_| Some(f64::INFINITY)),
        }
    }

    /// A `β` near enough to find the experts' contexts with.
    pub fn rough_beta(&mut self, run: &FitRun, generator: &mut Generator) -> Result<f64> {
        let atoms = self.draw_some_atoms(None, ROUGH.min(self.host.spec().fit_contexts), generator)?;
        self.profile(run, &atoms, self.guess_beta(&atoms)?, ROUGH)
    }

    pub fn estimate_beta(&self, run: &FitRun, atoms: &Atoms, guess: f64) -> Result<f64> {
        self.profile(run, atoms, guess, DECISIONS)
    }

    fn profile(&self, run: &FitRun, atoms: &Atoms, guess: f64, decisions: usize) -> Result<f64> {
        let all: usize = self.demos.episodes().map(|episode| episode.len()).sum();
        let stride = (all / decisions).min(self.demos.distinct() / 64).max(1);
        let (quiet, mut values) = (run.stage(0.0, 0.0), Vec::new());
        let beta = rationality::estimate(run, guess, |beta| {
            let likelihoods = self.score(&quiet, atoms, beta, stride)?;
            let log_likelihood = experts_contexts(&quiet, &likelihoods, likelihoods.reference()?, PROFILE_STEPS)?.1
                * likelihoods.counts().sum::<f64>();
            values.push(log_likelihood);
            Ok(log_likelihood)
        })?;
        // A callback may ignore β.
        Ok(if values.iter().all(|&value| value == values[0]) { guess } else { beta })
    }

    /// The inverse of a typical gap between action values, so that their units do not matter.
    fn guess_beta(&self, atoms: &Atoms) -> Result<f64> {
        let spec = self.host.spec();
        if spec.scores_demonstrations {
            return Ok(1.0);
        }
        let (mut room, mut gaps) = (self.host.room_for_values(16)?, Vec::new());
        let contexts = &atoms.contexts[..atoms.contexts.len().min(16 * spec.context_len)];
        for episode in self.demos.episodes().step_by(self.demos.distinct().div_ceil(16)) {
            let decision = episode.decision(episode.len() / 2);
            self.host.action_values(contexts, &decision.observation, &mut room, |_, values| {
                gaps.extend(
                    values
                        .chunks_exact(spec.actions)
                        .map(|row| row[decision.observation.best_action(row)] - row[decision.action]),
                );
            })?;
        }
        gaps.retain(|gap| (1e-90..1e90).contains(gap));
        gaps.sort_unstable_by(f64::total_cmp);
        Ok(gaps.get(gaps.len() / 2).map_or(1.0, |gap| gap.recip()))
    }
}
