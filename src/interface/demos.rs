//! The demonstrations handle.

use std::fmt;
use std::io::Read;
use std::path::Path;

use get_size2::GetSize;

use super::Model;
use crate::data::{DemoArrays, Demonstrations};
use crate::error::Result;

/// The experts' logs, checked against a model.
pub struct Demos {
    pub(super) model: Model,
    pub(super) episodes: Demonstrations,
}

impl Demos {
    /// Copies demonstrations from arrays.
    pub fn from_arrays(model: &Model, arrays: &DemoArrays) -> Result<Self> {
        Ok(Self { episodes: Demonstrations::from_arrays(model.shape, arrays)?, model: model.clone() })
    }

    /// Reads a CSV file with one row per step; `docs/formats.md` lists the columns.
    pub fn read_csv(model: &Model, path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { episodes: Demonstrations::read_csv(model.shape, path.as_ref())?, model: model.clone() })
    }

    /// [`Self::read_csv`] from any source of bytes.
    pub fn parse_csv(model: &Model, source: impl Read) -> Result<Self> {
        Ok(Self { episodes: Demonstrations::parse_csv(model.shape, source)?, model: model.clone() })
    }

    /// The number of episodes, one per expert.
    pub fn count(&self) -> usize {
        self.episodes.experts()
    }

    /// The bytes that the demonstrations hold.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.episodes.get_heap_size()
    }
}

impl fmt::Debug for Demos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Demos").field("model", &self.model).field("count", &self.count()).finish()
    }
}
