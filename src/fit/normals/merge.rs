//! Merges the two components whose loss changes a mixture least, by Runnalls's bound on the divergence.

use super::Normals;
use crate::error::Result;
use crate::math::linalg::{add_outer, cholesky, log_determinant};
use crate::math::slices::add_scaled;
use crate::memory::{copied, filled};

/// Needs at least two components. Unlike splitting, it allocates.
pub(crate) fn merge_nearest(normals: &mut Normals) -> Result<()> {
    let len = normals.context_len;
    let (mut least_loss, mut nearest) = (f64::INFINITY, [0, 1]);
    for pair in (0..normals.count()).flat_map(|second| (0..second).map(move |first| [first, second])) {
        let spread = log_determinant(&merged(normals, pair)?.1, len);
        let loss = |part: usize| normals.weights[part] * (spread - log_determinant(normals.factor(part), len));
        if loss(pair[0]) + loss(pair[1]) < least_loss {
            (least_loss, nearest) = (loss(pair[0]) + loss(pair[1]), pair);
        }
    }
    let ((mean, factor), [kept, dropped]) = (merged(normals, nearest)?, nearest);
    normals.weights[kept] += normals.weights.remove(dropped);
    for (numbers, new) in [(&mut normals.means, mean), (&mut normals.factors, factor)] {
        numbers[kept * new.len()..][..new.len()].copy_from_slice(&new);
        numbers.drain(dropped * new.len()..(dropped + 1) * new.len());
    }
    Ok(())
}

/// The mean and factor of the normal that has the pair's moments.
fn merged(normals: &Normals, [first, second]: [usize; 2]) -> Result<(Vec<f64>, Vec<f64>)> {
    let len = normals.context_len;
    let share = normals.weights[second] / (normals.weights[first] + normals.weights[second]);
    let (mut mean, mut gap) = (copied(normals.mean(first))?, copied(normals.mean(second))?);
    add_scaled(&mut gap, -1.0, &mean);
    add_scaled(&mut mean, share, &gap);
    let mut factor = filled(len * len, 0.0)?;
    for (part, share) in [(first, 1.0 - share), (second, share)] {
        add_scaled(&mut factor, share, &normals.get(part).covariance()?);
    }
    add_outer(&mut factor, share * (1.0 - share), &gap);
    cholesky(&mut factor, len);
    Ok((mean, factor))
}
