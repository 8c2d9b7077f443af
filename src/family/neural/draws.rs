//! Which draw played an episode. A host that acts on another thread makes the next before this one's steps are in.

use get_size2::GetSize;
use serde::{Deserialize, Serialize};

use super::strategies::FIRST_TYPE;
use crate::codec::{Decoder, Encoder};
use crate::error::{Result, ensure};

#[derive(Clone, Copy, Default, GetSize, Serialize, Deserialize)]
pub(super) struct Draw {
    pub strategy: usize,
    pub dithered: bool,
}

impl Draw {
    /// Whether it may have played an episode with which these types agree.
    pub fn is_plausible(self, agrees: &[bool]) -> bool {
        self.strategy.checked_sub(FIRST_TYPE).is_none_or(|kind| agrees[kind])
    }
}

#[derive(Clone, Copy, Default, GetSize, Serialize, Deserialize)]
pub(super) struct Draws {
    latest: Draw,
    /// No episode has yet been put down to the latest.
    is_waiting: bool,
    /// A draw that was still waiting when another was made.
    earlier: Option<Draw>,
}

impl Draws {
    /// Once an episode `has_begun`, the draw that began it stays.
    pub fn push(&mut self, draw: Draw, has_begun: bool) {
        if self.is_waiting && !(has_begun && self.earlier.is_some()) {
            self.earlier = Some(self.latest);
        }
        (self.latest, self.is_waiting) = (draw, true);
    }

    /// Drops the earlier draw, whose episode will never end.
    pub fn abandon(&mut self) {
        self.earlier = None;
    }

    /// The draw that played an episode, with which these types agree.
    pub fn take(&mut self, agrees: &[bool]) -> Draw {
        self.earlier.take().filter(|draw| draw.is_plausible(agrees)).unwrap_or_else(|| {
            self.is_waiting = false;
            self.latest
        })
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(self)
    }

    pub fn restore(&mut self, input: &mut Decoder, strategies: usize) -> Result<()> {
        *self = input.take()?;
        let valid = self.earlier.iter().chain([&self.latest]).all(|draw| draw.strategy < strategies);
        ensure!(valid, InvalidFile, "the strategy in use is out of range");
        Ok(())
    }
}
