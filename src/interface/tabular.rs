//! The tabular family's part of the interface.

use std::sync::Arc;

use super::Model;
use crate::error::Result;
use crate::family::tabular::Tabular;
pub use crate::family::tabular::TabularSpec;

impl Model {
    /// An unknown finite MDP. Its context is the moves and rewards, which policies do not show.
    pub fn tabular(spec: &TabularSpec) -> Result<Self> {
        Self::new(Arc::new(Tabular::new(spec)?))
    }
}
