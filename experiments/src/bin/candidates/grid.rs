//! A slippery floor, whose goal and grip are hidden.

use crate::mdps::{Branch, Mdp, Mdps};

/// Up, right, down and left.
const MOVES: [(isize, isize); 4] = [(0, 1), (1, 0), (0, -1), (-1, 0)];

/// The cell `y · side + x` that a move leads to, unless it leaves the grid.
pub fn neighbour(side: usize, cell: usize, action: usize) -> Option<usize> {
    let along = |from: usize, change| from.checked_add_signed(change).filter(|&to| to < side);
    Some(along(cell / side, MOVES[action].1)? * side + along(cell % side, MOVES[action].0)?)
}

/// A candidate for each goal cell and each of `slips`, the chance of moving sideways. Episodes start anywhere.
///
/// Entering the goal pays with probability 0.9, and any other move with 0.05.
pub fn slippery(side: usize, slips: &[f64], horizon: usize) -> Mdps {
    let floor = |goal: usize, slip: f64| {
        Mdp::new(side * side, MOVES.len(), |cell, action| {
            let branch = |(turn, chance): (usize, f64)| {
                let next = neighbour(side, cell, (action + turn) % 4).unwrap_or(cell);
                Branch { next, chance, reward: if next == goal { 0.9 } else { 0.05 } }
            };
            [(0, 1.0 - slip), (1, slip / 2.0), (3, slip / 2.0)].map(branch).to_vec()
        })
    };
    let list = (0..side * side).flat_map(|goal| slips.iter().map(move |&slip| floor(goal, slip))).collect();
    Mdps { list, horizon, noise: None }
}
