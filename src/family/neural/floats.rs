//! Arrays of weights and activations that start on a cache line.

use std::ops::{Deref, DerefMut};

use get_size2::GetSize;

use crate::codec::{Decoder, Encoder};
use crate::error::{Result, ensure};
use crate::math::dense::LANES;
use crate::memory;

#[derive(GetSize)]
pub(super) struct Floats {
    storage: Vec<f32>,
    start: usize,
}

impl Floats {
    pub fn zeros(len: usize) -> Result<Self> {
        let mut storage = memory::filled(len + LANES, 0.0_f32)?;
        let start = storage.as_ptr().align_offset(LANES * size_of::<f32>()).min(LANES);
        storage.truncate(start + len);
        Ok(Self { storage, start })
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        let mut bytes = [[0; 4]; 1024];
        self.chunks(bytes.len()).try_for_each(|values| {
            bytes.iter_mut().zip(values).for_each(|(bytes, value)| *bytes = value.to_le_bytes());
            output.put_bytes(bytes[..values.len()].as_flattened())
        })
    }

    /// Reads what [`Self::save`] wrote, and refuses magnitudes past `limit`.
    pub fn restore(&mut self, input: &mut Decoder, name: &str, limit: f32) -> Result<()> {
        for values in self.chunks_mut(1024) {
            let bytes: &[u8] = input.take()?;
            ensure!(bytes.len() == size_of_val(values), InvalidFile, "{name} have the wrong length");
            values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, &bytes)| *value = f32::from_le_bytes(bytes));
            let valid = values.iter().fold(true, |valid, value| valid & (value.abs() <= limit));
            ensure!(valid, InvalidFile, "{name} are not all within ±{limit}");
        }
        Ok(())
    }
}

impl Deref for Floats {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..]
    }
}

impl DerefMut for Floats {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..]
    }
}
