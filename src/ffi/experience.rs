//! Observations and steps.

use super::pointer::{self, Versioned, array, flag};
use crate::{Observation, Result, Step};

/// What the agent sees before it acts. For a bandit with all arms allowed, pass NULL instead.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct experior_observation {
    /// `sizeof(experior_observation)`.
    pub size: usize,
    /// Nothing for a bandit; the state's index for tabular and candidates models; each action's
    /// features in turn for a linear one; otherwise the observed vector.
    pub values: *const f64,
    /// The length of `values`.
    pub len: usize,
    /// The step within the episode, from 0.
    pub time: usize,
    /// One byte per action, non-zero where it is allowed. Default: all are.
    pub mask: *const u8,
    /// The length of `mask`: 0, or the number of actions.
    pub mask_len: usize,
}

/// One action and what followed it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct experior_step {
    /// `sizeof(experior_step)`.
    pub size: usize,
    /// What the agent saw before acting; NULL for a bandit.
    pub observation: *const experior_observation,
    /// The action's index; 0 where actions are continuous.
    pub action: u32,
    /// 1 if someone who knows the context chose the action. Such a step has no reward.
    pub expert_choice: u32,
    /// The reward.
    pub reward: f64,
    /// What the agent saw next. Models with states need it unless `terminated` is 1.
    pub next_observation: *const experior_observation,
    /// 1 if the episode reached an end, after which nothing more can be earned.
    pub terminated: u32,
    /// 1 if the episode was cut short; the future still has value.
    pub truncated: u32,
    /// The action, where actions are continuous.
    pub continuous_action: *const f64,
    /// The length of `continuous_action`.
    pub continuous_action_len: usize,
}

// SAFETY: `size` comes first, and the rest are numbers and pointers without padding.
unsafe impl Versioned for experior_observation {}
// SAFETY: as above.
unsafe impl Versioned for experior_step {}

#[inline(always)]
pub(super) unsafe fn observation<'a>(pointer: *const experior_observation, name: &str) -> Result<Observation<'a>> {
    if pointer.is_null() {
        return Ok(Observation::default());
    }
    let raw = pointer::read(pointer, name)?;
    Ok(Observation {
        values: array(raw.values, raw.len, "the observation's values")?,
        time: raw.time,
        mask: array(raw.mask, raw.mask_len, "the observation's mask")?,
    })
}

#[inline(always)]
pub(super) unsafe fn step<'a>(raw: &experior_step) -> Result<Step<'a>> {
    let next = raw.next_observation;
    Ok(Step {
        observation: observation(raw.observation, "observation")?,
        action: raw.action as usize,
        continuous_action: array(raw.continuous_action, raw.continuous_action_len, "continuous_action")?,
        expert_choice: flag(raw.expert_choice, "expert_choice")?,
        reward: raw.reward,
        next_observation: if next.is_null() { None } else { Some(observation(next, "next_observation")?) },
        terminated: flag(raw.terminated, "terminated")?,
        truncated: flag(raw.truncated, "truncated")?,
    })
}
