//! How alike the types are, so that one type's returns speak for its neighbours.
//!
//! If type `k` is the right one, returns should fall with the distance from it. The evidence for `k` is
//! the likelihood ratio of that regression, which is 1 where neighbours earn no more alike than strangers.

use arrayvec::ArrayVec;
use get_size2::GetSize;

use super::spec::MAX_TYPES;
use crate::codec::{Decoder, Encoder};
use crate::error::Result;
use crate::math::slices::max;
use crate::memory;

/// Differences in return below about this share of their range explain nothing.
const NEGLIGIBLE: f64 = 0.1;
/// No type falls further behind on its neighbours' account, so that a lone good one is still found.
const MAX_LAG: f64 = 6.0;

#[derive(GetSize)]
pub(super) struct Likeness {
    /// Row `k` holds, for each type, how many types are nearer to `k`.
    ranks: Vec<u8>,
}

impl Likeness {
    /// Types that are all equally far apart.
    pub fn blank(types: usize) -> Result<Self> {
        Ok(Self { ranks: memory::filled(types * types, 0)? })
    }

    /// Types are near if they explain the same episodes. Each profile holds one episode's surprise to each type.
    pub fn measure(types: usize, profiles: &[Vec<f64>]) -> Result<Self> {
        let (mut this, mut distances) = (Self::blank(types)?, memory::filled(types, 0.0)?);
        for (kind, ranks) in this.ranks.chunks_exact_mut(types).enumerate() {
            distances.fill(0.0);
            for profile in profiles {
                distances.iter_mut().zip(profile).for_each(|(sum, other)| *sum += (other - profile[kind]).powi(2));
            }
            for (rank, distance) in ranks.iter_mut().zip(&distances) {
                *rank = distances.iter().filter(|&other| other < distance).count() as u8;
            }
        }
        Ok(this)
    }

    /// Fills in each type's log-evidence, from the mean `returns` of those that were tried.
    pub fn evidence(&self, returns: impl Iterator<Item = Option<f64>>, evidence: &mut [f64]) {
        let mut tried: ArrayVec<_, MAX_TYPES> =
            returns.enumerate().filter_map(|(kind, earned)| Some((kind, earned?))).collect();
        let count = tried.len().max(1) as f64;
        let mean = tried.iter().map(|(_, earned)| earned).sum::<f64>() / count;
        tried.iter_mut().for_each(|(_, earned)| *earned -= mean);
        let variation = tried.iter().map(|(_, earned)| earned * earned).sum::<f64>() + NEGLIGIBLE * NEGLIGIBLE;
        for (ranks, evidence) in self.ranks.chunks_exact(evidence.len()).zip(&mut *evidence) {
            let (mut sum, mut squares, mut product) = (0.0, 0.0, 0.0);
            for &(kind, earned) in &tried {
                let rank = f64::from(ranks[kind]);
                (sum, squares, product) = (sum + rank, squares + rank * rank, product + rank * earned);
            }
            let explained = product.min(0.0).powi(2) / ((squares - sum * sum / count + 1.0) * variation);
            *evidence = -0.5 * (count - 1.0) * (1.0 - explained).max(1e-9).ln();
        }
        let best = max(evidence);
        evidence.iter_mut().for_each(|evidence| *evidence = (*evidence - best).max(-MAX_LAG));
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&self.ranks)
    }

    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        input.fill("the types' likeness", &mut self.ranks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evidence_on_a_line(returns: impl Fn(usize) -> Option<f64>) -> [f64; 21] {
        let likeness = Likeness::measure(21, &[(0..21).map(f64::from).collect()]).unwrap();
        let mut evidence = [0.0; 21];
        likeness.evidence((0..21).map(returns), &mut evidence);
        evidence
    }

    #[test]
    fn returns_on_both_sides_of_a_peak_point_to_it() {
        let evidence = evidence_on_a_line(|kind| (kind % 4 == 0).then(|| 1.0 - kind.abs_diff(10) as f64 / 10.0));
        assert!(evidence[10] == 0.0 && evidence[2] < -3.0 && evidence[18] < -3.0, "{evidence:?}");
    }

    #[test]
    fn equal_returns_point_nowhere() {
        assert_eq!(evidence_on_a_line(|kind| (kind < 8).then_some(0.25)), [0.0; 21]);
    }
}
