//! Sixteen joint draws of all arms at a time, in single precision.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::belief::Belief;
use crate::math::elementary::{exp_f32, ln_f32};
use crate::math::random::{Generator, normal, uniform, words};
use crate::math::simd::vectorised;

pub(super) const WIDTH: usize = 16;

/// One number for each of sixteen draws.
pub(super) type Lanes = [f32; WIDTH];

/// Draws each arm's position from its belief.
pub(super) fn draw_positions(generator: &mut Generator, beliefs: &[Belief], positions: &mut [Lanes]) {
    #[simd]
    fn kernel<S: Simd>(simd: S, generator: &mut Generator, beliefs: &[Belief], positions: &mut [Lanes]) {
        for (&belief, lanes) in beliefs.iter().zip(positions) {
            let drawn = match belief {
                Belief::Beta { a, b } => log_gamma(simd, generator, a) - log_gamma(simd, generator, b),
                Belief::Normal { mean, deviation } => {
                    normal(words(simd, generator)).mul_add(deviation as f32, mean as f32)
                }
            };
            drawn.store_array(lanes);
        }
    }
    vectorised!(simd => kernel(simd, generator, beliefs, positions));
}

/// Logarithms of Gamma draws, by Marsaglia and Tsang's method.
#[inline(always)]
fn log_gamma<S: Simd>(simd: S, generator: &mut Generator, shape: f64) -> f32x16<S> {
    if shape == 1.0 {
        return ln_f32(-ln_f32(uniform(words(simd, generator))));
    }
    let scale = (if shape < 1.0 { shape + 1.0 } else { shape } - 1.0 / 3.0) as f32;
    let spread = (9.0 * scale).sqrt().recip();
    let mut logs = f32x16::splat(simd, 0.0);
    let mut pending = logs.simd_eq(0.0);
    while pending.any_true() {
        let z = normal(words(simd, generator));
        let root = z.mul_add(spread, 1.0);
        let log_cube = ln_f32(root.max(1e-30)) * 3.0;
        logs = pending.select(log_cube, logs);
        // Here the test would be lost in rounding, and rejects under one draw in 30,000.
        if scale > 1e3 {
            break;
        }
        let log_chance = (log_cube + 1.0 - root * root * root).mul_add(scale, z * z * 0.5);
        pending &= root.simd_le(0.0) | ln_f32(uniform(words(simd, generator))).simd_ge(log_chance);
    }
    if shape < 1.0 {
        logs += ln_f32(uniform(words(simd, generator))) * shape.recip() as f32;
    }
    logs + scale.ln()
}

/// The arms' means at positions, for beliefs of the same kind as `kind`.
#[inline(always)]
pub(super) fn values_at<S: Simd>(kind: Belief, positions: f32x16<S>) -> f32x16<S> {
    match kind {
        Belief::Beta { .. } => (exp_f32(-positions) + 1.0).recip(),
        Belief::Normal { .. } => positions,
    }
}

/// Each draw's best arm among those that `mask` allows; an empty one allows all.
pub(super) fn best_arms(positions: &[Lanes], mask: &[u8]) -> [usize; WIDTH] {
    #[simd]
    fn kernel<S: Simd>(simd: S, positions: &[Lanes], mask: &[u8]) -> Lanes {
        let (mut highest, mut best) = (f32x16::splat(simd, f32::NEG_INFINITY), f32x16::splat(simd, 0.0));
        for (arm, lanes) in positions.iter().enumerate() {
            if mask.get(arm) != Some(&0) {
                let lanes = f32x16::load_array_ref(simd, lanes);
                best = lanes.simd_gt(highest).select(f32x16::splat(simd, arm as f32), best);
                highest = highest.max(lanes);
            }
        }
        best.to_array()
    }
    vectorised!(simd => kernel(simd, positions, mask)).map(|arm| arm as usize)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::math::simd::at_every_level;

    #[test]
    fn beta_draws_have_the_closed_form_moments() {
        at_every_level(|| {
            let mut generator = Generator::seed_from_u64(1);
            for (a, b) in [(1.0, 1.0), (0.05, 0.4), (1.5, 9.0), (3e8, 7e8)] {
                let belief = Belief::Beta { a, b };
                let mut scores = Vec::new();
                for _ in 0..4000 {
                    let mut positions = [[0.0; WIDTH]];
                    draw_positions(&mut generator, &[belief], &mut positions);
                    scores.extend(
                        positions[0].map(|position| {
                            (belief.value_at(position.into()) - belief.mean()) / belief.variance().sqrt()
                        }),
                    );
                }
                let moment = |power| scores.iter().map(|score| score.powi(power)).sum::<f64>() / scores.len() as f64;
                assert!(
                    moment(1).abs() < 0.03 && (moment(2) - 1.0).abs() < 0.04,
                    "{belief:?}: {} {}",
                    moment(1),
                    moment(2)
                );
            }
        });
    }
}
