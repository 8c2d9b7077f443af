//! The model handle. Each family's file adds its constructor.

use super::handle::{self, Opaque};
use super::pointer::{self, Versioned};
use super::status::{experior_error, experior_status, guard};
use crate::Model;

/// What a task looks like, and how its hidden context shapes it. Immutable; threads may share it.
pub struct experior_model;

impl Opaque for experior_model {
    type Value = Model;
    const NAME: &'static str = "model";
    const TAG: u32 = 0xe8b1_0100;
}

/// The sizes of a model's arrays.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct experior_shape {
    /// `sizeof(experior_shape)`, set by the caller.
    pub size: usize,
    /// The number of discrete actions; 0 where actions are continuous.
    pub actions: usize,
    /// The length of a continuous action; 0 where actions are discrete.
    pub continuous_action_len: usize,
    /// The number of values in an observation.
    pub observation_len: usize,
    /// The number of values in a context; 0 where policies show none.
    pub context_len: usize,
    /// For a linear model, the number of features of each action; otherwise 0.
    pub features: usize,
}

// SAFETY: `size` comes first, and the rest are numbers without padding.
unsafe impl Versioned for experior_shape {}

/// Fills in the sizes of the model's arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn experior_model_shape(
    model: *const experior_model,
    shape: *mut experior_shape,
    error: *mut experior_error,
) -> experior_status {
    guard(error, || {
        let model = handle::shared(model)?;
        let sizes = experior_shape {
            size: 0,
            actions: model.actions(),
            continuous_action_len: model.continuous_action_len(),
            observation_len: model.observation_len(),
            context_len: model.context_len(),
            features: model.features(),
        };
        pointer::write(shape, "shape", sizes)
    })
}

/// The bytes that the model holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn experior_model_memory(
    model: *const experior_model,
    bytes: *mut usize,
    error: *mut experior_error,
) -> experior_status {
    handle::query(model, (bytes, "bytes"), error, |model| Ok(model.memory()))
}

/// Frees a model. What was made from it stays valid. Accepts NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn experior_model_free(model: *mut experior_model) {
    handle::free(model);
}
