//! Normalised observations, as rows for a network to read.

use get_size2::GetSize;

use super::scaling::Scaling;
use crate::error::Result;
use crate::math::dense::Entry;
use crate::memory;

/// From this share of non-zeros, a matrix product beats visiting them one by one.
const DENSE_SHARE: f64 = 0.25;

#[derive(GetSize)]
pub(super) struct Batch {
    len: usize,
    /// Row `r` is `entries[starts[r]..starts[r + 1]]`, in order of index.
    pub starts: Vec<usize>,
    pub entries: Vec<Entry>,
    /// The same rows in full, or nothing if they are sparse.
    pub dense: Vec<f32>,
}

impl Batch {
    /// Room for `rows` observations of `len` values.
    pub fn new(rows: usize, len: usize) -> Result<Self> {
        let mut starts = memory::with_capacity(rows + 1)?;
        starts.push(0);
        Ok(Self { len, starts, entries: memory::with_capacity(rows * len)?, dense: memory::with_capacity(rows * len)? })
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// Replaces the rows.
    pub fn fill<R: Iterator<Item = Entry>>(&mut self, rows: impl Iterator<Item = R>) {
        self.clear();
        for row in rows {
            self.entries.extend(row);
            self.starts.push(self.entries.len());
        }
        self.spread_if_dense();
    }

    /// Replaces the rows by one observation.
    #[inline]
    pub fn fill_one(&mut self, scaling: &Scaling, values: &[f64]) {
        self.clear();
        scaling.for_each_active(values, |index, value| self.entries.push(scaling.input(index, value)));
        self.starts.push(self.entries.len());
        self.spread_if_dense();
    }

    fn clear(&mut self) {
        self.starts.truncate(1);
        self.entries.clear();
        self.dense.clear();
    }

    fn spread_if_dense(&mut self) {
        let cells = self.rows() * self.len;
        if self.entries.len() as f64 >= DENSE_SHARE * cells as f64 {
            self.dense.resize(cells, 0.0);
            for (row, span) in self.dense.chunks_exact_mut(self.len).zip(self.starts.windows(2)) {
                self.entries[span[0]..span[1]].iter().for_each(|entry| row[entry.index as usize] = entry.value);
            }
        }
    }
}
