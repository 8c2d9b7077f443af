//! The latest steps, with only the non-zero values of their observations.

use std::collections::VecDeque;

use get_size2::GetSize;

use super::NeuralModel;
use super::scaling::Scaling;
use crate::codec::{Decoder, Encoder};
use crate::data::Step;
use crate::error::{MAX_MAGNITUDE, Result, ensure};
use crate::memory;

#[derive(Clone, Copy, Default, GetSize)]
pub(super) struct Transition {
    /// How many values were stored before this one's.
    start: u64,
    /// The values of its observation, and of the next.
    lens: [u32; 2],
    pub action: u32,
    /// Decides each member's bootstrap weight.
    pub key: u32,
    pub reward: f64,
    /// Nothing more can be earned.
    pub is_last: bool,
    /// The version of the scaling under which the ensemble cached its prior functions here; 0 for none.
    pub cached: u64,
}

/// A ring of slots. The oldest step leaves when the slots or the room for values run out.
#[derive(GetSize)]
pub(super) struct Replay {
    pub slots: Vec<Transition>,
    /// For each slot, whether each action is allowed at the observation, then at the next.
    allowed: Vec<bool>,
    oldest: usize,
    len: usize,
    values: VecDeque<(u32, f64)>,
    dropped_values: u64,
    observation_len: usize,
    actions: usize,
    room: usize,
}

impl Replay {
    pub fn new(model: &NeuralModel) -> Result<Self> {
        Ok(Self {
            slots: memory::filled(model.replay_steps, Transition::default())?,
            allowed: memory::filled(model.replay_steps * 2 * model.spec.actions, true)?,
            oldest: 0,
            len: 0,
            values: memory::with_capacity(model.replay_values)?.into(),
            dropped_values: 0,
            observation_len: model.spec.observation_len,
            actions: model.spec.actions,
            room: model.replay_values,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The slot of the `rank`th oldest step.
    pub fn slot(&self, rank: usize) -> usize {
        let slot = self.oldest + rank;
        if slot < self.slots.len() { slot } else { slot - self.slots.len() }
    }

    /// The active features of a slot's observation (0) or next observation (1).
    pub fn features(&self, slot: usize, which: usize) -> impl Iterator<Item = (u32, f64)> {
        let Transition { start, lens, .. } = self.slots[slot];
        let start = (start - self.dropped_values) as usize + which * lens[0] as usize;
        self.values.range(start..start + lens[which] as usize).copied()
    }

    /// A hash of a slot's observation, the same on every processor.
    pub fn hash(&self, slot: usize) -> u64 {
        let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        self.features(slot, 0).fold(1, |hash, (index, value)| mix(mix(hash, index.into()), value.to_bits()))
    }

    /// The masks at a slot's observation and at the next, one after the other.
    pub fn allowed(&self, slot: usize) -> &[bool] {
        &self.allowed[2 * slot * self.actions..][..2 * self.actions]
    }

    pub fn drop_oldest(&mut self, steps: usize) {
        for _ in 0..steps.min(self.len) {
            let values = self.slots[self.oldest].lens.iter().sum::<u32>();
            self.values.drain(..values as usize);
            self.dropped_values += u64::from(values);
            (self.oldest, self.len) = (self.slot(1), self.len - 1);
        }
    }

    /// Stores a step, and returns its slot.
    pub fn push(&mut self, step: &Step, scaling: &Scaling, key: u32) -> usize {
        while self.len == self.slots.len() || self.values.len() + 2 * self.observation_len > self.room {
            self.drop_oldest(1);
        }
        let (slot, start) = (self.slot(self.len), self.dropped_values + self.values.len() as u64);
        let (now, later) = self.allowed[2 * slot * self.actions..][..2 * self.actions].split_at_mut(self.actions);
        for (action, (now, later)) in now.iter_mut().zip(&mut *later).enumerate() {
            *now = step.observation.allows(action);
            *later = !step.terminated && step.next_observation.is_some_and(|next| next.allows(action));
        }
        let is_last = !later.contains(&true);
        let lens = [Some(step.observation), step.next_observation.filter(|_| !is_last)].map(|observation| {
            let before = self.values.len();
            if let Some(observation) = observation {
                scaling.for_each_active(observation.values, |index, value| self.values.push_back((index, value)));
            }
            (self.values.len() - before) as u32
        });
        let (action, reward) = (step.action as u32, step.reward);
        self.slots[slot] = Transition { start, lens, action, key, reward, is_last, cached: 0 };
        self.len += 1;
        slot
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&self.len)?;
        for slot in (0..self.len).map(|rank| self.slot(rank)) {
            let Transition { lens, action, key, reward, .. } = self.slots[slot];
            output.put(&(action, key, reward, lens, self.allowed(slot)))?;
            self.features(slot, 0).chain(self.features(slot, 1)).try_for_each(|feature| output.put(&feature))?;
        }
        Ok(())
    }

    /// Reads over an empty replay.
    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        self.len = input.take()?;
        ensure!(self.len <= self.slots.len(), InvalidFile, "the replay holds more steps than the model allows");
        for (slot, allowed) in self.slots.iter_mut().zip(self.allowed.chunks_exact_mut(2 * self.actions)).take(self.len)
        {
            (slot.action, slot.key, slot.reward, slot.lens) = input.take()?;
            input.fill("a replayed mask", allowed)?;
            (slot.start, slot.is_last) = (self.values.len() as u64, !allowed[self.actions..].contains(&true));
            let valid = allowed[..self.actions].get(slot.action as usize) == Some(&true)
                && slot.reward.abs() <= 4.0 * MAX_MAGNITUDE;
            ensure!(valid, InvalidFile, "a replayed action or reward is out of range");
            for len in slot.lens {
                let mut unused = 0..self.observation_len as u32;
                for _ in 0..len {
                    let (index, value): (u32, f64) = input.take()?;
                    let valid =
                        unused.contains(&index) && value.abs() <= MAX_MAGNITUDE && self.values.len() < self.room;
                    ensure!(valid, InvalidFile, "a replayed observation is out of range");
                    self.values.push_back((index, value));
                    unused.start = index + 1;
                }
            }
        }
        Ok(())
    }
}
