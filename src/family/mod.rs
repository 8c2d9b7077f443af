//! The model families, and what each must provide.
//!
//! A family lives in its own folder and imports no other. The interface checks every argument
//! against the model's [`Shape`](crate::data::Shape) first, and pairs only objects of one model.

pub(crate) mod bandit;
pub(crate) mod candidates;
mod contract;
pub(crate) mod linear;
pub(crate) mod neural;
mod options;
pub(crate) mod simulator;
pub(crate) mod tabular;

use std::sync::Arc;

pub(crate) use contract::{Agent, Model, Policy, Prior, own_policy};
pub use contract::{Component, Exactness, PosteriorReport};
pub use options::{AgentOptions, Rule};

use crate::codec::Decoder;
use crate::error::{Result, error};

/// Rebuilds a saved model from its family's name and what [`Model::save`] wrote.
pub(crate) fn load_model(family: &str, input: &mut Decoder) -> Result<Arc<dyn Model>> {
    match family {
        bandit::NAME => bandit::load_model(input),
        candidates::NAME => candidates::load_model(input),
        linear::NAME => linear::load_model(input),
        neural::NAME => neural::load_model(input),
        simulator::NAME => simulator::load_model(input),
        tabular::NAME => tabular::load_model(input),
        _ => Err(error!(InvalidFile, "the model's family, {family:?}, is unknown")),
    }
}
