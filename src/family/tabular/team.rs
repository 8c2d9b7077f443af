//! The expert types that one policy follows.
//!
//! Experts who began in different states may have had the same task, and yet be sorted into different
//! types. So a policy follows several, as long as no two of them are rivals.

use super::prior::TabularPrior;
use super::types::{MAX_TYPES, Tally, by_type};

const ABSENT: u8 = u8::MAX;

/// In each state, the first of its types that has been there advises.
pub(super) struct Team {
    /// Each type's place in the order.
    places: [u8; MAX_TYPES],
}

impl Team {
    /// Others join the `first` type until only rivals are left, or `pick` chooses the reference.
    /// `weights` are the hypotheses': the reference's and then each type's, settled and hopeful.
    pub fn gather(
        prior: &TabularPrior,
        weights: &[[f64; 2]],
        first: Option<usize>,
        mut pick: impl FnMut(&[f64]) -> usize,
    ) -> Self {
        let (mut places, mut next, mut open) = ([ABSENT; MAX_TYPES], first, u128::MAX);
        for place in 0..ABSENT {
            let Some(kind) = next else { break };
            places[kind] = place;
            open &= !(prior.rivals[kind] | 1 << kind);
            let options = &mut [0.0; MAX_TYPES + 1][..weights.len()];
            for (kind, share) in prior.weights.iter().enumerate().filter(|(kind, _)| open >> kind & 1 == 1) {
                options[kind + 1] = weights[kind + 1].iter().sum();
                options[0] += share * weights[0].iter().sum::<f64>();
            }
            next = if options[0] > 0.0 { pick(options).checked_sub(1) } else { None };
        }
        Self { places }
    }

    /// The tallies that advise, sorted by state.
    pub fn advice<'a>(&self, prior: &'a TabularPrior) -> impl Iterator<Item = &'a Tally> {
        let tallies = if self.places.contains(&0) { &*prior.tallies } else { &[] };
        let place = |own: &&[Tally]| self.places[own[0].kind as usize];
        let states = tallies.chunk_by(|left, right| left.state == right.state);
        states.filter_map(move |here| by_type(here).min_by_key(place).filter(|own| place(own) != ABSENT)).flatten()
    }
}
