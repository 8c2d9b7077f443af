//! The loss on one replayed step: a Bellman error, in ranges of returns.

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

/// What is common to the steps of a batch. Networks measure values from `level`.
pub(super) struct Bellman {
    per_return: f64,
    discount: f64,
    level: f64,
    ceiling: f64,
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
            ceiling: level.max(last_reward).max(step_reward / (1.0 - spec.discount).max(1e-9)),
            doubt: (DOUBT * attained * attained) as f32,
            per_row: 1.0 / spec.batch as f32,
        }
    }

    /// Adds the loss's slopes in one or two of a row's outputs.
    ///
    /// `values` and `next_values` each hold the trained network's outputs, and the prior function's.
    #[inline]
    pub fn add_slopes(
        &self,
        (row, step): (usize, &Transition),
        member: usize,
        [values, next_values]: [[&[f32]; 2]; 2],
        picks: &mut Vec<Pick>,
    ) {
        let future = if step.is_last { 0.0 } else { self.ceiling.min(self.level + f64::from(best(next_values).1)) };
        let backup = (step.reward * self.per_return + self.discount * future - self.level) as f32;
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
    let sums = trained.iter().zip(prior).map(|(trained, prior)| trained + prior);
    sums.enumerate().fold((0, f32::MIN), |best, next| if next.1 > best.1 { next } else { best })
}

/// A hash of a step's key and a member's number picks the weight.
fn bootstrap_weight(key: u32, member: usize) -> f32 {
    let mixed = (key ^ (member as u32).wrapping_mul(0x9e37_79b9)).wrapping_mul(0x85eb_ca6b);
    BOOTSTRAP_WEIGHTS[((mixed ^ (mixed >> 15)).wrapping_mul(0xc2b2_ae35) >> 31) as usize]
}
