//! The episodes in which the agent did all along what an expert type does, and their returns.
//!
//! A type whose moves lead elsewhere in this task never gets its way tried, however often it is followed.
//! These episodes let the agent give it up all the same.

use get_size2::GetSize;
use serde::{Deserialize, Serialize};

use super::prior::TabularPrior;
use super::types::{at_state, by_type};
use crate::codec::{Decoder, Encoder};
use crate::data::Step;
use crate::error::{Result, ensure};
use crate::memory;

/// An action is a type's slip if it took another more than this many times as often.
const SLIP: u32 = 4;

/// The returns of one type's walks.
#[derive(Clone, Copy, Default, GetSize, Serialize, Deserialize)]
pub(super) struct Returns {
    pub count: f64,
    pub mean: f64,
    /// The sum of their squared distances from `mean`.
    pub scatter: f64,
}

#[derive(GetSize)]
pub(super) struct Walks {
    pub returns: Vec<Returns>,
    /// A bit for each type that has been in a state of the episode under way, and for each that acted otherwise.
    met: u128,
    left: u128,
}

impl Walks {
    pub fn new(kinds: usize) -> Result<Self> {
        Ok(Self { returns: memory::filled(kinds, Returns::default())?, met: 0, left: 0 })
    }

    /// `earned` is the episode's return, if the step ends it.
    pub fn record(&mut self, prior: &TabularPrior, step: &Step, earned: Option<f64>) {
        if step.observation.time == 0 {
            (self.met, self.left) = (0, 0);
        }
        if (self.left.count_ones() as usize) < self.returns.len() {
            for own in by_type(at_state(&prior.tallies, step.observation.state())) {
                let same = own.iter().find(|tally| tally.action as usize == step.action).map_or(0, |tally| tally.count);
                self.met |= 1 << own[0].kind;
                self.left |= u128::from(own.iter().any(|tally| tally.count > same.saturating_mul(SLIP))) << own[0].kind;
            }
        }
        if let Some(earned) = earned {
            let followed = std::mem::take(&mut self.met) & !std::mem::take(&mut self.left);
            for (_, returns) in self.returns.iter_mut().enumerate().filter(|(kind, _)| followed >> kind & 1 == 1) {
                let deviation = earned - returns.mean;
                returns.count += 1.0;
                returns.mean += deviation / returns.count;
                returns.scatter += deviation * deviation * (1.0 - 1.0 / returns.count);
            }
        }
    }

    pub fn forget(&mut self, kept: f64) {
        for returns in &mut self.returns {
            returns.count *= kept;
            returns.scatter *= kept;
        }
    }

    pub fn clear(&mut self) {
        self.returns.fill(Returns::default());
        (self.met, self.left) = (0, 0);
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.met, self.left, &self.returns))
    }

    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        (self.met, self.left) = input.take()?;
        input.fill("the walks", &mut self.returns)?;
        let valid = |returns: &Returns| {
            (0.0..1e30).contains(&returns.count) && returns.mean.abs() < 1e60 && (0.0..1e150).contains(&returns.scatter)
        };
        ensure!(self.returns.iter().all(valid), InvalidFile, "the walks are malformed");
        Ok(())
    }
}
