//! The gamble between two actions that information-directed sampling takes (Russo and Van Roy, 2018).
//!
//! It minimises `Δ^p / v`, for an expected regret `Δ` and a gain in information `v`. Their `p = 2` guards against the
//! worst case by putting exploration off; a lower one explores early, and has less regret on average.

/// Take `second` with the given chance, and otherwise `first`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gamble {
    pub first: usize,
    pub second: usize,
    pub chance: f64,
}

/// The exponent `p`. Only where the end of the task limits exploration is the least one safe.
pub(crate) fn exponent(length_is_known: bool) -> f64 {
    if length_is_known { 1.0 } else { 1.5 }
}

impl Gamble {
    /// The gamble of least ratio, where `greedy` has the least regret.
    ///
    /// It lies on the lower convex hull of the points `(v, Δ)`, along which the ratio falls and then rises.
    pub fn least_ratio(regrets: &[f64], gains: &[f64], greedy: usize, exponent: f64) -> Self {
        let mut first = greedy;
        loop {
            let slope_to = |next: usize| (regrets[next] - regrets[first]) / (gains[next] - gains[first]);
            let steps = (0..gains.len()).filter(|&next| gains[next] > gains[first]).map(|next| (slope_to(next), next));
            let Some((slope, second)) = steps.min_by(|left, right| left.0.total_cmp(&right.0)) else {
                return Self { first, second: first, chance: 0.0 };
            };
            let best_gain = (regrets[first] / slope - gains[first]) / (exponent - 1.0);
            if slope > 0.0 && best_gain < gains[second] {
                let chance = ((best_gain - gains[first]) / (gains[second] - gains[first])).max(0.0);
                return Self { first, second, chance };
            }
            first = second;
        }
    }

    /// The two actions, each with its probability.
    pub fn outcomes(self) -> [(usize, f64); 2] {
        [(self.first, 1.0 - self.chance), (self.second, self.chance)]
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::math::random::Generator;

    #[test]
    fn walking_the_hull_matches_a_search_over_all_pairs() {
        let mut generator = Generator::seed_from_u64(0);
        for exponent in [1.0, 1.5, 2.0].repeat(70) {
            let mut regrets: [f64; 6] = generator.random();
            regrets.sort_by(f64::total_cmp);
            let gains = generator.random::<[f64; 6]>().map(|gain| gain.powi(4));
            let ratio = |gamble: Gamble| {
                let mix = |values: &[f64; 6]| {
                    gamble.outcomes().map(|(action, chance)| chance * values[action]).iter().sum::<f64>()
                };
                mix(&regrets).powf(exponent) / mix(&gains)
            };
            let gamble =
                |index: usize| Gamble { first: index % 6, second: index / 6 % 6, chance: (index / 36) as f64 / 100.0 };
            let found = Gamble::least_ratio(&regrets, &gains, 0, exponent);
            assert!((0.0..=1.0).contains(&found.chance));
            assert!(ratio(found) <= (0..36 * 101).map(gamble).map(ratio).fold(f64::INFINITY, f64::min) * (1.0 + 1e-12));
        }
    }
}
