//! The bandit family's part of the interface.

use std::sync::Arc;

use super::Model;
use crate::error::Result;
use crate::family::bandit::Bandit;
pub use crate::family::bandit::{BanditRewards, BanditSpec};

impl Model {
    /// A bandit. Its context is each arm's mean reward, and it has no observations.
    pub fn bandit(spec: &BanditSpec) -> Result<Self> {
        Self::new(Arc::new(Bandit::new(spec)?))
    }
}
