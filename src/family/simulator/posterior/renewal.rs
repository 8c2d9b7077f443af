//! Resamples the particles, then moves them by Metropolis–Hastings steps that leave the posterior unchanged.

use std::mem::{swap, take};

use get_size2::GetSize;
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::Exp1;

use super::super::SimulatorSpec;
use super::learner::Pending;
use super::{Evidence, Learner, MAX_CONTEXT, Particles, Posterior};
use crate::error::Result;
use crate::fit::normals::{Detail, MAX_COMPONENTS, Normals};
use crate::math::random::Generator;
use crate::memory::filled;

/// A renewal ends when this share of the particles has moved, or after [`MOST_SWEEPS`].
const MOVED_ENOUGH: f64 = 0.75;
const MOST_SWEEPS: usize = 4;
/// If a sweep of independent proposals moves less than this share, the rest are local.
const POOR_ACCEPTANCE: f64 = 0.25;
/// A local move's scale is the usual one of a random walk, divided by up to `e` to this power.
const LOG_SCALE_RANGE: f64 = 4.0;
/// In `origins`, a particle that is no longer a copy.
const MOVED: u32 = u32::MAX;

/// The scratch memory of a renewal.
#[derive(GetSize)]
pub(super) struct Proposals {
    /// Fitted to the particles; proposals come from it.
    normals: Normals,
    pub particles: Particles,
    pending: Vec<f64>,
    /// The log-density of `normals` at each proposal, and at each particle; zeros for local moves, which are symmetric.
    offered: Vec<f64>,
    held: Vec<f64>,
    /// The particle to which each proposal is made. Draws come sorted by component, so the pairing must be random.
    partners: Vec<u32>,
    /// Which particle each is a copy of.
    origins: Vec<u32>,
}

impl Proposals {
    pub fn new(spec: &SimulatorSpec) -> Result<Self> {
        let SimulatorSpec { context_len, particles: count, .. } = *spec;
        Ok(Self {
            normals: Normals::new(context_len, MAX_COMPONENTS)?,
            particles: Particles::new(context_len, count)?,
            pending: filled(count, 0.0)?,
            offered: filled(count, 0.0)?,
            held: filled(count, 0.0)?,
            partners: filled(count, 0)?,
            origins: filled(count, 0)?,
        })
    }
}

impl Learner {
    /// Renews the particles of a posterior in which the pending evidence counts at the given power.
    pub(super) fn renew(
        &mut self,
        posterior: &mut Posterior,
        generator: &mut Generator,
        pending: (Pending, f64),
        sweeps_left: &mut usize,
    ) -> Result<()> {
        let Posterior { particles, weights, evidence, .. } = posterior;
        let count = weights.values.len();
        self.compressor.compress(&particles.contexts, &weights.values, Detail::Rough, &mut self.proposals.normals);

        let copies = &mut self.proposals;
        for (index, origin) in weights.spread(count, generator.random()).enumerate() {
            copies.particles.set(index, particles, origin);
            (copies.pending[index], copies.origins[index]) = (self.pending[origin], origin as u32);
        }
        swap(particles, &mut copies.particles);
        swap(&mut self.pending, &mut copies.pending);

        let mut local = false;
        for _ in 0..MOST_SWEEPS.min(*sweeps_left) {
            *sweeps_left -= 1;
            self.propose(particles, generator, local);
            let mut proposed = take(&mut self.proposals.particles);
            let scored = self.score_proposals(&mut proposed, particles, evidence, pending);
            self.proposals.particles = proposed;
            scored?;
            local |= (self.accept(particles, generator) as f64) < POOR_ACCEPTANCE * count as f64;
            let moved = self.proposals.origins.iter().filter(|&&origin| origin == MOVED).count();
            if moved as f64 >= MOVED_ENOUGH * count as f64 {
                break;
            }
        }
        merge_copies(&self.proposals.origins, &mut weights.logs);
        weights.refresh();
        Ok(())
    }

    fn propose(&mut self, particles: &Particles, generator: &mut Generator, local: bool) {
        let Proposals { normals, particles: proposed, offered, held, partners, .. } = &mut self.proposals;
        let block = &mut self.compressor.block;
        partners.iter_mut().zip(0..).for_each(|(partner, index)| *partner = index);
        partners.shuffle(generator);
        if !local {
            block.draw(normals, generator, &mut proposed.contexts);
            block.score(normals, &proposed.contexts, offered);
            return block.score(normals, &particles.contexts, held);
        }
        block.draw_offsets(normals, generator, &mut proposed.contexts);
        let usual = 2.38 / (self.host.spec().context_len as f64).sqrt();
        for (index, &partner) in partners.iter().enumerate() {
            let scale = usual * (-LOG_SCALE_RANGE * generator.random::<f64>()).exp();
            for (value, start) in proposed.context_mut(index).iter_mut().zip(particles.context(partner as usize)) {
                *value = start + scale * *value;
            }
        }
        offered.fill(0.0);
        held.fill(0.0);
    }

    fn score_proposals(
        &mut self,
        proposed: &mut Particles,
        particles: &Particles,
        evidence: &Evidence,
        (pending, power): (Pending, f64),
    ) -> Result<()> {
        let (host, block) = (&self.host, &mut self.compressor.block);
        proposed.contexts.iter_mut().for_each(|value| *value = value.clamp(-MAX_CONTEXT, MAX_CONTEXT));
        self.prior.density.score(host, block, &proposed.contexts, &mut proposed.log_priors, &mut self.scratch)?;
        for (index, offered) in self.proposals.offered.iter_mut().enumerate() {
            // The simulator never sees a context outside the support: a stand-in takes its place, and is refused.
            if proposed.log_priors[index] == f64::NEG_INFINITY {
                proposed.set(index, particles, index);
                *offered = f64::INFINITY;
            }
        }
        self.score_evidence(evidence, proposed)?;
        let scores = &mut self.proposals.pending;
        match pending {
            Pending::Step { step, level } => {
                self.scorer.step(&self.host, &proposed.contexts, step, scores)?;
                scores.iter_mut().for_each(|score| *score -= level);
            }
            Pending::Everything => {
                scores.copy_from_slice(&proposed.log_likelihoods);
                proposed.log_likelihoods.fill(0.0);
            }
            Pending::Nothing => scores.fill(0.0),
        }
        proposed.add_evidence(power, scores);
        Ok(())
    }

    /// Moves each particle to its proposal or leaves it, and returns how many moved.
    fn accept(&mut self, particles: &mut Particles, generator: &mut Generator) -> usize {
        let Proposals { particles: proposed, pending, offered, held, partners, origins, .. } = &mut self.proposals;
        let mut accepted = 0;
        for (index, partner) in partners.iter().map(|&partner| partner as usize).enumerate() {
            let loss =
                (particles.log_density(partner) - held[partner]) - (proposed.log_density(index) - offered[index]);
            if loss < generator.sample(Exp1) {
                particles.set(partner, proposed, index);
                (self.pending[partner], origins[partner]) = (pending[index], MOVED);
                accepted += 1;
            }
        }
        accepted
    }
}

/// Gives the weight of all unmoved copies of a particle to the first, so that the effective number is honest.
fn merge_copies(origins: &[u32], log_weights: &mut [f64]) {
    log_weights.fill(0.0);
    let (mut first, mut copies) = (0, 0.0_f64);
    for (index, &origin) in origins.iter().enumerate().filter(|(_, origin)| **origin != MOVED) {
        if copies > 0.0 && origin == origins[first] {
            copies += 1.0;
            (log_weights[first], log_weights[index]) = (copies.ln(), f64::NEG_INFINITY);
        } else {
            (first, copies) = (index, 1.0);
        }
    }
}
