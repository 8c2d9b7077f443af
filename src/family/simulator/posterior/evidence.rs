//! All that an agent has seen, in a form that can score a new context.

use get_size2::GetSize;

use super::super::SimulatorSpec;
use super::history::{History, Term};
use crate::codec::{Decoder, Encoder};
use crate::data::Step;
use crate::error::{Result, ensure};
use crate::fit::normals::MAX_COMPONENTS;
use crate::fit::normals::Normals;

/// The likelihood `(summary / prior)^summary_power · Π step^power`.
#[derive(GetSize)]
pub(super) struct Evidence {
    /// The posterior before the steps in `history`; empty if that was the prior.
    pub summary: Normals,
    pub summary_power: f64,
    pub history: History,
    /// Some steps did not fit in `history`. Only the particles know them, until the next summary is made.
    pub overflowed: bool,
}

impl Evidence {
    pub fn new(spec: &SimulatorSpec) -> Result<Self> {
        let summary = Normals::new(spec.context_len, MAX_COMPONENTS)?;
        Ok(Self { summary, summary_power: 1.0, history: History::new(spec)?, overflowed: false })
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.summary.copy_from(&other.summary);
        self.history.copy_from(&other.history);
        (self.summary_power, self.overflowed) = (other.summary_power, other.overflowed);
    }

    pub fn clear(&mut self) {
        self.summary.resize(0);
        self.history.clear();
        (self.summary_power, self.overflowed) = (1.0, false);
    }

    pub fn record(&mut self, step: &Step, term: Term) {
        self.overflowed |= self.history.is_full();
        if self.overflowed {
            self.history.clear();
        } else {
            self.history.push(step, term);
        }
    }

    /// Raises the likelihood to the power `kept`.
    pub fn discount(&mut self, kept: f64) {
        self.summary_power *= kept;
        self.history.discount(kept);
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.summary_power, self.overflowed))?;
        self.summary.save(output)?;
        self.history.save(output)
    }

    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        (self.summary_power, self.overflowed) = input.take()?;
        ensure!((0.0..=1.0).contains(&self.summary_power), InvalidFile, "the summary's power is out of range");
        self.summary.restore(input)?;
        self.history.restore(input)
    }
}
