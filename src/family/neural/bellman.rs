//! The loss on one replayed step: a Bellman error, in ranges of returns.

use std::hint::select_unpredictable;

use get_size2::GetSize;

use super::NeuralSpec;
use super::replay::Transition;
use crate::math::dense::Pick;

/// Advantage learning (Bellemare et al., 2016) takes this share of an action's gap off its target. That widens
/// the gaps fivefold, above a network's noise, and leaves the best action's value alone.
const WIDENING: f32 = 0.8;
/// A step counts for a member with one of these weights: a bootstrap mask that wastes none of the batch.
const BOOTSTRAP_WEIGHTS: [f32; 2] = [0.5, 1.5];
/// Nothing corrects the value of an action that no policy takes. So where a member favours one over the action
/// taken, it is pulled down with up to this weight, by an error of at most [`MAX_DOUBTED_LEAD`].
const DOUBT: f64 = 0.5;
const MAX_DOUBTED_LEAD: f32 = 0.02;
const MAX_ERROR: f32 = 1e3;
/// Well within single precision.
const MAX_TARGET: f64 = 1e30;

/// A replayed step's target is `base + discount · (the best next value)`.
#[derive(GetSize)]
pub(super) struct Backup {
    base: f32,
    discount: f32,
    action: u32,
    key: u32,
}

/// What is common to the steps of a batch. Networks measure values from `level`.
pub(super) struct Bellman {
    per_return: f64,
    discount: f64,
    level: f64,
    ceiling: f32,
    doubt: f32,
    per_row: f32,
}

impl Bellman {
    /// `best_rewards` are the highest seen before an episode's end and at it. `attained` is the share of the range
    /// of returns that the agent can already earn: the less is left to find, the more it doubts untried actions.
    pub fn new(spec: &NeuralSpec, best_rewards: [f64; 2], attained: f64) -> Self {
        let per_return = 1.0 / spec.return_range();
        let level = (spec.max_return - spec.return_offset()) * per_return;
        let [step_reward, last_reward] = best_rewards.map(|reward| reward * per_return);
        Self {
            per_return,
            discount: spec.discount,
            level,
            // No sequence of the rewards seen is worth more, so any excess is the bias of a maximum over noise.
            ceiling: (level.max(last_reward).max(step_reward / (1.0 - spec.discount).max(1e-9)) - level) as f32,
            doubt: (DOUBT * attained * attained) as f32,
            per_row: 1.0 / spec.batch as f32,
        }
    }

    pub fn backup(&self, &Transition { action, key, reward, is_last, .. }: &Transition) -> Backup {
        let discount = if is_last { 0.0 } else { self.discount };
        let base = (reward * self.per_return - (1.0 - discount) * self.level).clamp(-MAX_TARGET, MAX_TARGET);
        Backup { base: base as f32, discount: discount as f32, action, key }
    }

    /// Adds the loss's slopes in one or two of a row's outputs.
    ///
    /// `values` and `next_values` each hold the trained network's outputs, and the prior function's.
    #[inline]
    pub fn add_slopes(
        &self,
        (row, step): (usize, &Backup),
        member: usize,
        [values, next_values]: [[&[f32]; 2]; 2],
        picks: &mut Vec<Pick>,
    ) {
        let backup = step.base + step.discount * best(next_values).1.min(self.ceiling);
        let (taken, (favourite, top)) = (step.action as usize, best(values));
        let value = values[0][taken] + values[1][taken];
        let error = (value - backup + WIDENING * (top - value)).clamp(-MAX_ERROR, MAX_ERROR);
        picks.push(Pick { row, output: taken, value: self.per_row * bootstrap_weight(step.key, member) * error });
        if self.doubt > 0.0 && top > value.max(backup) {
            let lead = (top - backup).min(MAX_DOUBTED_LEAD);
            picks.push(Pick { row, output: favourite, value: self.per_row * self.doubt * lead });
        }
    }
}

/// The action whose two values have the highest sum, and that sum.
#[inline]
fn best([trained, prior]: [&[f32]; 2]) -> (usize, f32) {
    let (mut favourite, mut top) = (0, f32::MIN);
    for (action, trained) in trained.iter().enumerate() {
        let sum = trained + prior[action];
        (favourite, top) = (select_unpredictable(sum > top, action, favourite), if sum > top { sum } else { top });
    }
    (favourite, top)
}

/// A hash of a step's key and a member's number picks the weight.
#[inline]
fn bootstrap_weight(key: u32, member: usize) -> f32 {
    let mixed = (key ^ (member as u32).wrapping_mul(0x9e37_79b9)).wrapping_mul(0x85eb_ca6b);
    BOOTSTRAP_WEIGHTS[((mixed ^ (mixed >> 15)).wrapping_mul(0xc2b2_ae35) >> 31) as usize]
}
