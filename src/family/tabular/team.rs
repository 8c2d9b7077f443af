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
    /// Others are picked in turn until only rivals are left, and each joins unless it loses to the reference.
    /// `weights` are the hypotheses': the reference's and then each type's, settled and hopeful.
    pub fn gather(
        prior: &TabularPrior,
        weights: &[[f64; 2]],
        first: Option<usize>,
        mut pick: impl FnMut(&[f64]) -> usize,
    ) -> Self {
        let mut places = [ABSENT; MAX_TYPES];
        let Some(first) = first else { return Self { places } };
        // For each type that is still open, the weights of its joining and of its losing.
        let options = &mut [[0.0; 2]; MAX_TYPES][..prior.weights.len()];
        for (option, (own, share)) in options.iter_mut().zip(weights[1..].iter().zip(&prior.weights)) {
            *option = [own.iter().sum(), share * weights[0].iter().sum::<f64>()];
        }
        let mut choice = 2 * first;
        for place in 0..ABSENT {
            let (kind, joins) = (choice / 2, choice.is_multiple_of(2));
            options[kind] = [0.0; 2];
            if joins {
                places[kind] = place;
                let rivals = options.iter_mut().enumerate().filter(|(other, _)| prior.rivals[kind] >> other & 1 == 1);
                rivals.for_each(|(_, option)| *option = [0.0; 2]);
            }
            if options.iter().all(|option| *option == [0.0; 2]) {
                break;
            }
            choice = pick(options.as_flattened());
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
