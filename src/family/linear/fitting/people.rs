//! Passes over the experts, a block to a thread. Panels are made as needed, so the logs are never copied.

use std::ops::Range;

use arrayvec::ArrayVec;

use crate::data::Demonstrations;
use crate::error::Result;
use crate::family::linear::LinearSpec;
use crate::family::linear::draws::Draws;
use crate::family::linear::integral::Integral;
use crate::family::linear::panel::Panel;
use crate::family::linear::spec::MAX_COMPONENTS;
use crate::fit::normals::Normals;
use crate::fit::{FitRun, parallel};
use crate::math::slices::softmax;
use crate::memory::{collect, filled, push};

/// People take turns with sets of draws, so that their errors average out. This is the draws in all the sets.
const ALL_DRAWS: usize = 1 << 14;
/// The choices in one task, unless one person made more.
const BLOCK_CHOICES: usize = 512;
/// A component is left out for a person if Laplace's method puts it this far below the best, in log-probability.
const NEGLIGIBLE: f64 = 10.0;

/// All the experts, or a sample of them.
pub(super) struct People<'a> {
    pub spec: &'a LinearSpec,
    pub units: &'a [f64],
    demos: &'a Demonstrations,
    /// Each distinct episode's index, and how many experts gave it.
    members: Vec<(usize, f64)>,
}

/// One expert, with room to integrate over their weights.
pub(super) struct Person<'a> {
    pub count: f64,
    pub panel: Panel,
    /// Each component's posterior probability, after [`Self::integrate`].
    pub shares: ArrayVec<f64, { MAX_COMPONENTS + 1 }>,
    pub integrals: Vec<Integral>,
    draws: &'a Draws,
}

impl<'a> People<'a> {
    pub fn all(spec: &'a LinearSpec, units: &'a [f64], demos: &'a Demonstrations) -> Result<Self> {
        Ok(Self { spec, units, demos, members: collect(demos.episodes().map(|episode| episode.count()).enumerate())? })
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn experts(&self) -> f64 {
        self.members.iter().map(|(_, count)| count).sum()
    }

    pub fn choices(&self) -> usize {
        self.members.iter().map(|&(index, _)| self.demos.episode(index).len()).sum()
    }

    /// Evenly spaced experts, about `wanted` of them; everyone, if there are not many more.
    pub fn sample(&self, wanted: usize) -> Result<Self> {
        let spacing = if 2 * self.len() <= 3 * wanted { 1.0 } else { self.experts() / wanted as f64 };
        let (mut members, mut passed) = (Vec::new(), 0.5 * spacing);
        for &(index, count) in &self.members {
            let taken = ((passed + count) / spacing).floor() - (passed / spacing).floor();
            passed += count;
            if taken > 0.0 {
                push(&mut members, (index, taken))?;
            }
        }
        Ok(Self { members, ..*self })
    }

    /// The draws for each person, up to `most`, at which a pass weighs about `budget` choices.
    pub fn affordable_draws(&self, budget: usize, most: usize) -> usize {
        (budget / self.choices()).clamp(128, most)
    }

    pub fn draws(&self, count: usize, seed: u32) -> Result<Vec<Draws>> {
        let sets = 0..(ALL_DRAWS / count).min(self.len()) as u32;
        sets.map(|set| Draws::new(self.spec.features, count, seed.wrapping_add(set))).collect()
    }

    /// `Σ ln P(τ)` under a mixture. Its draws do not depend on the fit's seed, and share none with it.
    pub fn log_likelihood(&self, run: &FitRun, normals: &Normals, draws: usize) -> Result<f64> {
        let draws = self.draws(draws, u32::MAX / 2)?;
        let parts = self.map(run, (&draws, &mut Vec::new()), (normals.count(), false), |person, output| {
            sums(output, 1)?[0] += person.count * person.integrate(normals);
            Ok(())
        })?;
        Ok(parts.iter().map(|part| part[0]).sum())
    }

    pub fn blocks(&self) -> Result<Vec<Range<usize>>> {
        let (mut blocks, mut start, mut choices) = (Vec::new(), 0, 0);
        for (member, &(index, _)) in self.members.iter().enumerate() {
            choices += self.demos.episode(index).len() + 2;
            if choices >= BLOCK_CHOICES || member + 1 == self.len() {
                push(&mut blocks, start..member + 1)?;
                (start, choices) = (member + 1, 0);
            }
        }
        Ok(blocks)
    }

    /// A panel with room for any member of the block.
    pub fn panel(&self, block: Range<usize>) -> Result<Panel> {
        let longest = self.members[block].iter().map(|&(index, _)| self.demos.episode(index).len()).max();
        Panel::new(self.spec.actions, self.spec.features, longest.unwrap_or(0))
    }

    /// Fills in a member's panel, and returns their count.
    pub fn load(&self, member: usize, panel: &mut Panel) -> f64 {
        let (index, count) = self.members[member];
        panel.set_episode(self.demos.episode(index), self.units);
        count
    }

    /// Visits everyone, and returns what `visit` made of each block's vector, which starts empty.
    ///
    /// `modes` carries each person's modes from one pass to the next, which spares most of Newton's steps.
    pub fn map(
        &self,
        run: &FitRun,
        (draws, modes): (&[Draws], &mut Vec<f64>),
        (components, with_gradients): (usize, bool),
        visit: impl Fn(&mut Person, &mut Vec<f64>) -> Result<()> + Sync,
    ) -> Result<Vec<Vec<f64>>> {
        let size = self.spec.features;
        if modes.is_empty() {
            *modes = filled(self.len() * components * size, 0.0)?;
        }
        let mut unassigned = &mut modes[..];
        let tasks = self.blocks()?.into_iter().map(|block| {
            let modes = unassigned.split_off_mut(..block.len() * components * size).unwrap_or_default();
            (block, modes)
        });
        parallel::map(run, tasks, |(block, modes)| {
            let integrals = (0..components).map(|_| Integral::new(size, &draws[0], with_gradients));
            let (panel, integrals) = (self.panel(block.clone())?, integrals.collect::<Result<_>>()?);
            let mut person = Person { count: 0.0, panel, shares: ArrayVec::new(), integrals, draws: &draws[0] };
            let mut output = Vec::new();
            for (member, modes) in block.zip(modes.chunks_exact_mut(components * size)) {
                (person.count, person.draws) = (self.load(member, &mut person.panel), &draws[member % draws.len()]);
                for (index, integral) in person.integrals.iter_mut().enumerate() {
                    integral.mode.copy_from_slice(&modes[index * size..][..size]);
                }
                visit(&mut person, &mut output)?;
                for (index, integral) in person.integrals.iter().enumerate() {
                    if integral.mode.iter().all(|value| value.is_finite()) {
                        modes[index * size..][..size].copy_from_slice(&integral.mode);
                    }
                }
            }
            Ok(output)
        })
    }
}

impl Person<'_> {
    /// The log-probability of the person's choices under a mixture.
    pub fn integrate(&mut self, normals: &Normals) -> f64 {
        self.shares.clear();
        for (normal, integral) in normals.iter().zip(&mut self.integrals) {
            self.shares.push(normal.weight.ln() + integral.locate(&mut self.panel, normal));
        }
        let least = self.shares.iter().fold(f64::NEG_INFINITY, |best, &share| best.max(share)) - NEGLIGIBLE;
        for ((normal, integral), share) in normals.iter().zip(&mut self.integrals).zip(&mut self.shares) {
            *share = match *share >= least {
                true => normal.weight.ln() + integral.sample(&mut self.panel, normal, self.draws),
                false => f64::NEG_INFINITY,
            };
        }
        softmax(&mut self.shares)
    }

    /// After [`Self::integrate`], the components that matter: each one's index, share and integral.
    pub fn posteriors(&self) -> impl Iterator<Item = (usize, f64, &Integral)> {
        let all = self.shares.iter().zip(&self.integrals).enumerate();
        all.filter(|(_, (share, _))| **share > 0.0).map(|(index, (&share, integral))| (index, share, integral))
    }
}

/// The first `len` values of a block's vector, which start at 0.
pub(super) fn sums(output: &mut Vec<f64>, len: usize) -> Result<&mut [f64]> {
    if output.is_empty() {
        *output = filled(len, 0.0)?;
    }
    Ok(output)
}
