//! Random actions that break the cycles in which a frozen policy would spend whole episodes, and look for better
//! ways near a settled one.

use get_size2::GetSize;
use rand::{RngExt, SeedableRng};

use super::strategies::Strategies;
use crate::codec::{Decoder, Encoder};
use crate::data::Observation;
use crate::error::{Result, ensure};
use crate::math::random::Generator;

/// The share of a dithered policy's actions that are random.
const RANDOM_SHARE: f64 = 0.3;
/// The weight of the latest episode in the running means.
const RECENCY: f64 = 0.1;
/// Some episodes stay plain, to show whether cycles persist.
const MOST_DITHERED: f64 = 0.8;
/// Dithering is half as likely after this many dithered episodes.
const PATIENCE: f64 = 500.0;

/// Replaces some of a policy's actions. Which ones depends on the time alone, so the policy stays frozen.
#[derive(Clone, Copy, GetSize)]
pub(super) struct Dither {
    seed: u64,
}

impl Dither {
    #[inline]
    pub fn action(self, observation: &Observation, actions: usize) -> Option<usize> {
        let mut generator = Generator::seed_from_u64(self.seed ^ observation.time as u64);
        let mut allowed = (0..actions).filter(|&action| observation.allows(action));
        generator.random_bool(RANDOM_SHARE).then(|| allowed.nth(generator.random_range(0..allowed.clone().count())))?
    }
}

/// Decides which of the members' episodes to dither: mostly, as many as run in circles and earn less for it.
#[derive(Clone, Copy, Default, GetSize)]
pub(super) struct Cycles {
    harmful_share: f64,
    dithered_episodes: f64,
    dithered_return: f64,
}

impl Cycles {
    fn chance(&self, strategies: &Strategies) -> f64 {
        // While nothing is earned, only whole episodes by one member explore deeply enough.
        let attained = strategies.attained();
        let curiosity = attained * strategies.affordable(attained, self.dithered_return);
        (2.0 * self.harmful_share).max(curiosity).min(MOST_DITHERED) * PATIENCE / (PATIENCE + self.dithered_episodes)
    }

    /// The chance that a member's action is random.
    pub fn random_share(&self, strategies: &Strategies) -> f64 {
        self.chance(strategies) * RANDOM_SHARE
    }

    pub fn draw(&self, generator: &mut Generator, strategies: &Strategies) -> Option<Dither> {
        generator.random_bool(self.chance(strategies)).then(|| Dither { seed: generator.random() })
    }

    pub fn count_dithered(&mut self, earned: f64) {
        self.dithered_episodes += 1.0;
        self.dithered_return += RECENCY.max(1.0 / self.dithered_episodes) * (earned - self.dithered_return);
    }

    pub fn count_plain(&mut self, earned: f64, cycled: bool) {
        let harmful = cycled && (self.dithered_episodes < 3.0 || earned <= self.dithered_return + 1e-9);
        self.harmful_share += RECENCY * (f64::from(harmful) - self.harmful_share);
    }

    pub fn forget(&mut self, kept: f64) {
        self.harmful_share *= kept;
        self.dithered_episodes *= kept;
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.harmful_share, self.dithered_episodes, self.dithered_return))
    }

    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        (self.harmful_share, self.dithered_episodes, self.dithered_return) = input.take()?;
        let valid = (0.0..=1.0).contains(&self.harmful_share)
            && (0.0..=1e40).contains(&self.dithered_episodes)
            && self.dithered_return.abs() <= 1e40;
        ensure!(valid, InvalidFile, "the record of cycles is out of range");
        Ok(())
    }
}
