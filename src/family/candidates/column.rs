//! One number for each candidate, stored sparsely where most candidates agree.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;

use crate::error::Result;
use crate::math::simd::vectorised;
use crate::memory::{collect, filled, with_capacity};

/// A column is dense once more than one candidate in this many is an exception.
const SPARSITY: usize = 8;

#[derive(GetSize)]
pub(super) enum Column {
    Dense(Box<[f64]>),
    /// The exceptions are in order of candidate.
    Sparse {
        usual: f64,
        exceptions: Box<[(u32, f64)]>,
    },
}

impl Column {
    /// `usual` for all of the `candidates` but those `listed`, which come in order.
    pub fn new(candidates: usize, usual: f64, listed: impl Iterator<Item = (u32, f64)> + Clone) -> Result<Self> {
        Self::sparse(candidates, usual, listed.clone())?.map_or_else(
            || {
                let mut values = filled(candidates, usual)?;
                listed.for_each(|(candidate, value)| values[candidate as usize] = value);
                Self::from_values(values)
            },
            Ok,
        )
    }

    /// From each candidate's value, or from one value for all.
    pub fn from_values(values: Vec<f64>) -> Result<Self> {
        // Boyer and Moore's vote finds the value that most candidates have, if there is one.
        let (usual, _) = values.iter().fold((0.0, 0), |(leader, lead), &value| match lead {
            0 => (value, 1),
            _ if value == leader => (leader, lead + 1),
            _ => (leader, lead - 1),
        });
        let sparse = Self::sparse(values.len(), usual, (0..).zip(values.iter().copied()))?;
        Ok(sparse.unwrap_or_else(|| Self::Dense(values.into())))
    }

    fn sparse(candidates: usize, usual: f64, listed: impl Iterator<Item = (u32, f64)> + Clone) -> Result<Option<Self>> {
        let unusual = listed.filter(|&(_, value)| value != usual);
        let count = unusual.clone().count();
        if count * SPARSITY > candidates {
            return Ok(None);
        }
        let mut exceptions = with_capacity(count)?;
        exceptions.extend(unusual);
        Ok(Some(Self::Sparse { usual, exceptions: exceptions.into() }))
    }

    pub fn map(&self, change: impl Fn(f64) -> f64) -> Result<Self> {
        Ok(match self {
            Self::Dense(values) => Self::Dense(collect(values.iter().map(|&value| change(value)))?.into()),
            Self::Sparse { usual, exceptions } => Self::Sparse {
                usual: change(*usual),
                exceptions: collect(exceptions.iter().map(|&(candidate, value)| (candidate, change(value))))?.into(),
            },
        })
    }

    /// The value, if all candidates have the same.
    #[inline]
    pub fn as_constant(&self) -> Option<f64> {
        match self {
            Self::Sparse { usual, exceptions } if exceptions.is_empty() => Some(*usual),
            _ => None,
        }
    }

    pub fn get(&self, candidate: usize) -> f64 {
        let mut value = [0.0];
        self.visit(candidate, &mut value, |slot, found| *slot = found);
        value[0]
    }

    /// The number of multiplications in [`Self::add_product`].
    pub fn work(&self, candidates: usize) -> usize {
        match self {
            Self::Sparse { usual: 0.0, exceptions } => exceptions.len(),
            _ => candidates,
        }
    }

    /// Calls `change` on each target with its candidate's value; the targets start at candidate `first`.
    #[inline(always)]
    pub fn visit<T>(&self, first: usize, targets: &mut [T], change: impl Fn(&mut T, f64)) {
        match self {
            Self::Dense(values) => {
                targets.iter_mut().zip(&values[first..]).for_each(|(target, &value)| change(target, value));
            }
            Self::Sparse { usual, exceptions } => {
                let mut done = 0;
                let skipped = exceptions.partition_point(|&(candidate, _)| (candidate as usize) < first);
                for &(candidate, value) in &exceptions[skipped..] {
                    let index = candidate as usize - first;
                    if index >= targets.len() {
                        break;
                    }
                    targets[done..index].iter_mut().for_each(|target| change(target, *usual));
                    change(&mut targets[index], value);
                    done = index + 1;
                }
                targets[done..].iter_mut().for_each(|target| change(target, *usual));
            }
        }
    }

    #[inline]
    pub fn copy_to(&self, values: &mut [f64]) {
        #[simd]
        fn kernel<S: Simd>(_: S, column: &Column, values: &mut [f64]) {
            column.visit(0, values, |slot, value| *slot = value);
        }
        vectorised!(simd => kernel(simd, self, values));
    }

    /// `sums += term(column)`.
    #[inline]
    pub fn add_term(&self, sums: &mut [f64], term: impl Fn(f64) -> f64) {
        #[simd]
        fn kernel<S: Simd>(_: S, column: &Column, sums: &mut [f64], term: impl Fn(f64) -> f64) {
            column.visit(0, sums, |sum, value| *sum += term(value));
        }
        if self.as_constant().is_none_or(|value| term(value) != 0.0) {
            vectorised!(simd => kernel(simd, self, sums, term));
        }
    }

    /// `sums += column`.
    #[inline]
    pub fn add_to(&self, sums: &mut [f64]) {
        self.add_term(sums, |value| value);
    }

    /// `sums += column · factors`, for finite values and factors.
    #[inline(always)]
    pub fn add_product(&self, sums: &mut [f64], factors: &[f64]) {
        match self {
            Self::Dense(values) => {
                for ((sum, value), factor) in sums.iter_mut().zip(values).zip(factors) {
                    *sum += value * factor;
                }
            }
            Self::Sparse { usual, exceptions } => {
                if *usual != 0.0 {
                    sums.iter_mut().zip(factors).for_each(|(sum, factor)| *sum += usual * factor);
                }
                for &(candidate, value) in exceptions {
                    sums[candidate as usize] += (value - usual) * factors[candidate as usize];
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::simd::at_every_level;

    #[test]
    fn sparse_and_dense_columns_act_like_their_values() {
        at_every_level(|| {
            for (every, usual) in [(2, 0.0), (2, 0.5), (11, 0.0), (11, 0.5), (100, 0.5)] {
                let values: Vec<_> = (0..70).map(|at| if at % every == 1 { f64::from(at) } else { usual }).collect();
                let column = Column::new(70, 9.0, (0..).zip(values.iter().copied())).unwrap();
                assert_eq!(matches!(column, Column::Dense(_)), every == 2);

                let mut sums = vec![1.0; 70];
                column.add_to(&mut sums);
                column.add_product(&mut sums, &[2.0; 70]);
                for (candidate, value) in values.iter().enumerate() {
                    assert_eq!((column.get(candidate), sums[candidate]), (*value, 1.0 + 3.0 * value));
                }
            }
        });
    }
}
