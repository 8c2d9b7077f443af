//! Any task with its states renumbered and its actions permuted state by state, so that labels tell nothing.

use std::sync::Arc;

use rand::seq::SliceRandom;

use super::{Dimensions, Environment, Outcome, Random};

struct Labels {
    /// The label of each inner state, and the inner state of each label.
    of_state: Vec<usize>,
    to_state: Vec<usize>,
    /// For each labelled state, the inner action of each labelled action.
    to_action: Vec<Vec<usize>>,
}

/// A task under other labels.
pub struct Relabelled<E> {
    inner: E,
    labels: Arc<Labels>,
}

impl<E: Environment> Relabelled<E> {
    /// Draws labels for `inner`.
    pub fn new(inner: E, random: &mut Random) -> Self {
        let Dimensions { states, actions, .. } = inner.dimensions();
        let mut permutation = |len: usize| {
            let mut order: Vec<usize> = (0..len).collect();
            order.shuffle(random);
            order
        };
        let of_state = permutation(states);
        let mut to_state = vec![0; states];
        of_state.iter().enumerate().for_each(|(state, &label)| to_state[label] = state);
        let to_action = (0..states).map(|_| permutation(actions)).collect();
        Self { inner, labels: Arc::new(Labels { of_state, to_state, to_action }) }
    }

    /// Another task under the same labels, such as an expert's.
    pub fn alike(&self, inner: E) -> Self {
        Self { inner, labels: self.labels.clone() }
    }
}

impl<E: Environment> Environment for Relabelled<E> {
    fn dimensions(&self) -> Dimensions {
        self.inner.dimensions()
    }

    fn start(&mut self, random: &mut Random) -> usize {
        self.labels.of_state[self.inner.start(random)]
    }

    fn step(&mut self, state: usize, action: usize, random: &mut Random) -> Outcome {
        let outcome = self.inner.step(self.labels.to_state[state], self.labels.to_action[state][action], random);
        Outcome { next: outcome.next.map(|next| self.labels.of_state[next]), ..outcome }
    }

    fn expert_action(&self, state: usize, random: &mut Random) -> usize {
        let action = self.inner.expert_action(self.labels.to_state[state], random);
        self.labels.to_action[state].iter().position(|&inner| inner == action).expect("a permutation has every action")
    }

    fn optimum(&self) -> f64 {
        self.inner.optimum()
    }
}
