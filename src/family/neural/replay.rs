//! The latest steps, with only the non-zero values of their observations.

use get_size2::GetSize;

use super::NeuralModel;
use super::scaling::{Features, Scaling};
use crate::codec::{Decoder, Encoder};
use crate::data::Step;
use crate::error::{MAX_MAGNITUDE, Result, ensure};
use crate::memory;

/// A saved feature is its index, then its value.
const FEATURE_BYTES: usize = size_of::<u32>() + size_of::<f64>();

#[derive(Clone, Copy, Default, GetSize)]
pub(super) struct Transition {
    /// Where its features begin.
    start: usize,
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
    /// A ring of `room` features, past whose end one step may run, so that each step's are contiguous.
    indices: Vec<u32>,
    values: Vec<f64>,
    /// The features in the ring, and where the next goes.
    stored: usize,
    end: usize,
    observation_len: usize,
    actions: usize,
    room: usize,
}

fn save_features(Features { indices, values }: Features, output: &mut Encoder) -> Result<()> {
    output.put(&(FEATURE_BYTES * values.len()))?;
    let mut block = [[0; FEATURE_BYTES]; 32];
    indices.chunks(block.len()).zip(values.chunks(block.len())).try_for_each(|(indices, values)| {
        for (at, value) in values.iter().enumerate() {
            let (index_bytes, value_bytes) = block[at].split_at_mut(size_of::<u32>());
            index_bytes.copy_from_slice(&indices[at].to_le_bytes());
            value_bytes.copy_from_slice(&value.to_le_bytes());
        }
        output.put_raw(block[..values.len()].as_flattened())
    })
}

impl Replay {
    pub fn new(model: &NeuralModel) -> Result<Self> {
        let features = model.replay_values + 2 * model.spec.observation_len;
        Ok(Self {
            slots: memory::filled(model.replay_steps, Transition::default())?,
            allowed: memory::filled(model.replay_steps * 2 * model.spec.actions, true)?,
            oldest: 0,
            len: 0,
            indices: memory::with_capacity(features)?,
            values: memory::with_capacity(features)?,
            stored: 0,
            end: 0,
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
    #[inline]
    pub fn features(&self, slot: usize, which: usize) -> Features<'_> {
        let Transition { start, lens, .. } = self.slots[slot];
        let (start, len) = (start + which * lens[0] as usize, lens[which] as usize);
        Features { indices: &self.indices[start..][..len], values: &self.values[start..][..len] }
    }

    /// A hash of a slot's observation, the same on every processor.
    pub fn hash(&self, slot: usize) -> u64 {
        let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        self.features(slot, 0).iter().fold(1, |hash, (index, value)| mix(mix(hash, index.into()), value.to_bits()))
    }

    /// The masks at a slot's observation and at the next, one after the other.
    pub fn allowed(&self, slot: usize) -> &[bool] {
        &self.allowed[2 * slot * self.actions..][..2 * self.actions]
    }

    pub fn drop_oldest(&mut self, steps: usize) {
        for _ in 0..steps.min(self.len) {
            self.stored -= self.slots[self.oldest].lens.iter().sum::<u32>() as usize;
            (self.oldest, self.len) = (self.slot(1), self.len - 1);
        }
    }

    fn is_full(&self) -> bool {
        self.len == self.slots.len() || self.stored + 2 * self.observation_len > self.room
    }

    /// Makes ready for a step's features, and returns where they begin.
    fn begin_features(&mut self) -> usize {
        self.end %= self.room;
        // Pages that no step has reached stay untouched.
        let len = self.values.len().max(self.end + 2 * self.observation_len);
        self.indices.resize(len, 0);
        self.values.resize(len, 0.0);
        self.end
    }

    #[inline]
    fn push_feature(&mut self, index: u32, value: f64) {
        (self.indices[self.end], self.values[self.end]) = (index, value);
        (self.end, self.stored) = (self.end + 1, self.stored + 1);
    }

    /// Stores a step, and returns its slot.
    pub fn push(&mut self, step: &Step, scaling: &Scaling, key: u32) -> usize {
        while self.is_full() {
            self.drop_oldest(1);
        }
        let (slot, start) = (self.slot(self.len), self.begin_features());
        let (now, later) = self.allowed[2 * slot * self.actions..][..2 * self.actions].split_at_mut(self.actions);
        for (action, (now, later)) in now.iter_mut().zip(&mut *later).enumerate() {
            *now = step.observation.allows(action);
            *later = !step.terminated && step.next_observation.is_some_and(|next| next.allows(action));
        }
        let is_last = !later.contains(&true);
        let lens = [Some(step.observation), step.next_observation.filter(|_| !is_last)].map(|observation| {
            let before = self.end;
            if let Some(observation) = observation {
                scaling.for_each_active(observation.values, |index, value| self.push_feature(index, value));
            }
            (self.end - before) as u32
        });
        let (action, reward) = (step.action as u32, step.reward);
        self.slots[slot] = Transition { start, lens, action, key, reward, is_last, cached: 0 };
        self.len += 1;
        slot
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&self.len)?;
        for slot in (0..self.len).map(|rank| self.slot(rank)) {
            let Transition { action, key, reward, .. } = self.slots[slot];
            output.put(&(action, key, reward, self.allowed(slot)))?;
            (0..2).try_for_each(|which| save_features(self.features(slot, which), output))?;
        }
        Ok(())
    }

    /// Reads over an empty replay.
    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        for slot in 0..input.take()? {
            ensure!(!self.is_full(), InvalidFile, "the replay holds more than the model allows");
            let (action, key, reward): (u32, u32, f64) = input.take()?;
            let (start, allowed) =
                (self.begin_features(), &mut self.allowed[2 * slot * self.actions..][..2 * self.actions]);
            input.fill("a replayed mask", allowed)?;
            let valid =
                allowed[..self.actions].get(action as usize) == Some(&true) && reward.abs() <= 4.0 * MAX_MAGNITUDE;
            ensure!(valid, InvalidFile, "a replayed action or reward is out of range");
            let is_last = !allowed[self.actions..].contains(&true);
            let lens = [self.restore_features(input)?, self.restore_features(input)?];
            self.slots[slot] = Transition { start, lens, action, key, reward, is_last, cached: 0 };
            self.len += 1;
        }
        Ok(())
    }

    /// Reads one observation's features, and returns their number.
    fn restore_features(&mut self, input: &mut Decoder) -> Result<u32> {
        let (features, rest) = input.take::<&[u8]>()?.as_chunks::<FEATURE_BYTES>();
        ensure!(rest.is_empty(), InvalidFile, "a replayed observation has the wrong length");
        let mut unused = 0..self.observation_len as u32;
        for &[a, b, c, d, ref value @ ..] in features {
            let (index, value) = (u32::from_le_bytes([a, b, c, d]), f64::from_le_bytes(*value));
            let valid = unused.contains(&index) && value.abs() <= MAX_MAGNITUDE;
            ensure!(valid, InvalidFile, "a replayed observation is out of range");
            self.push_feature(index, value);
            unused.start = index + 1;
        }
        Ok(features.len() as u32)
    }
}
