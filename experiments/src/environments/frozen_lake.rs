//! Frozen Lake with a hazard that moves between episodes. Experts always see it; the learner may not.
//!
//! A cell is `row · 5 + column`. The actions are left, down, right and up.

use anyhow::Result;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Dimensions, Environment, Logs, Outcome, Random};

/// The number of cells.
pub const CELLS: usize = SIDE * SIDE;
/// The paper's number of experts.
pub const EXPERTS: usize = 1000;
/// The paper's number of steps of learning.
pub const STEPS: usize = 90_000;
/// The paper's number of seeds for each setting.
pub const SEEDS: usize = 30;
/// The columns of the paper's table 3: how many cells the hazard may be in, and the experts' `β`.
pub const SETTINGS: [(usize, f64); 7] = [(9, 0.1), (9, 1.0), (9, 2.5), (9, 10.0), (2, 1.0), (5, 1.0), (7, 1.0)];

const SIDE: usize = 5;
const ACTIONS: usize = 4;
const HORIZON: usize = 100;
const START: usize = 2 * SIDE;
const GOAL: usize = 2 * SIDE + 4;
const INNER_CELLS: [usize; 9] = [6, 7, 8, 11, 12, 13, 16, 17, 18];
const GOAL_REWARD: f64 = 20.0;
const HAZARD_REWARD: f64 = -100.0;
const MOVE_REWARD: f64 = -2.0;

/// What the learner sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// Only its cell, which is the state.
    Pomdp,
    /// The hazard too: the state is `cell · 25 + hazard`.
    Mdp,
}

impl View {
    /// Both, in the paper's order.
    pub const ALL: [Self; 2] = [Self::Pomdp, Self::Mdp];

    /// A state's cell, and the hazard's if it is seen.
    pub fn split(self, state: usize) -> (usize, Option<usize>) {
        match self {
            Self::Pomdp => (state, None),
            Self::Mdp => (state / CELLS, Some(state % CELLS)),
        }
    }

    /// The length of [`Self::observe_grids`]'s observation.
    pub fn grids_len(self) -> usize {
        if self == Self::Pomdp { CELLS } else { 2 * CELLS }
    }

    /// Writes a state over zeros as a one-hot grid of the cell, then one of the hazard if it is seen.
    pub fn observe_grids(self, state: usize, values: &mut [f64]) {
        let (cell, hazard) = self.split(state);
        values[cell] = 1.0;
        if let Some(hazard) = hazard {
            values[CELLS + hazard] = 1.0;
        }
    }

    /// The mean returns in the paper's table 3, in the order of [`SETTINGS`].
    pub fn paper_returns(self) -> [(&'static str, [f64; 7]); 5] {
        match self {
            Self::Pomdp => [
                ("ExPerior-MaxEnt", [-22.58, 6.00, 3.58, 1.62, 11.47, 5.71, 6.00]),
                ("ExPerior-Param", [-23.32, -4.31, 5.27, 6.00, 12.00, 2.11, 5.42]),
                ("Naive Boot-DQN", [-23.32, -23.32, -23.32, -23.32, -14.36, -20.57, -20.39]),
                ("ExPLORe", [5.99, 6.00, 6.00, 6.00, -30.68, -10.64, -13.00]),
                ("Optimal", [6.00, 6.00, 6.00, 6.00, 12.00, 6.53, 6.00]),
            ],
            Self::Mdp => [
                ("ExPerior-MaxEnt", [-23.36, 12.26, 12.68, 12.71, 13.02, 12.78, 12.78]),
                ("ExPerior-Param", [-25.53, 12.64, 12.70, 12.68, 13.00, 12.78, 12.73]),
                ("Naive Boot-DQN", [-23.32, -23.32, -23.32, -23.32, -14.39, -20.99, -20.39]),
                ("ExPLORe", [11.74, 11.75, 11.96, 12.30, -113.84, -54.89, -10.00]),
                ("Optimal", [12.71, 12.71, 12.71, 12.71, 13.02, 12.78, 12.76]),
            ],
        }
    }

    fn state(self, cell: usize, hazard: usize) -> usize {
        if self == Self::Pomdp { cell } else { cell * CELLS + hazard }
    }
}

/// One task: a set of cells, one of which is the hazard in each episode.
#[derive(Clone, Debug)]
pub struct FrozenLake {
    view: View,
    beta: f64,
    candidates: Vec<usize>,
    /// For each candidate, the best return from each cell when the hazard is known to be there.
    values: Vec<[f64; CELLS]>,
    /// This episode's candidate.
    current: usize,
}

fn neighbour(cell: usize, action: usize) -> usize {
    let (row, column) = (cell / SIDE, cell % SIDE);
    match action {
        0 if column > 0 => cell - 1,
        1 if row + 1 < SIDE => cell + SIDE,
        2 if column + 1 < SIDE => cell + 1,
        3 if row > 0 => cell - SIDE,
        _ => cell,
    }
}

/// The reward for a move, and the cell reached unless the episode ends there.
fn walk(cell: usize, action: usize, hazard: usize) -> Outcome {
    match neighbour(cell, action) {
        GOAL => Outcome { reward: GOAL_REWARD, next: None },
        next if next == hazard => Outcome { reward: HAZARD_REWARD, next: None },
        next => Outcome { reward: MOVE_REWARD, next: Some(next) },
    }
}

fn action_values(cell: usize, hazard: usize, values: &[f64; CELLS]) -> [f64; ACTIONS] {
    std::array::from_fn(|action| {
        let Outcome { reward, next } = walk(cell, action, hazard);
        reward + next.map_or(0.0, |next| values[next])
    })
}

fn best(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::MIN, f64::max)
}

impl FrozenLake {
    /// Chooses `candidates` of the nine inner cells. The experts act by a softmax at `beta`.
    pub fn new(view: View, candidates: usize, beta: f64, random: &mut Random) -> Self {
        let candidates: Vec<usize> = INNER_CELLS.sample(random, candidates).copied().collect();
        let solve = |&hazard: &usize| {
            (0..CELLS)
                .fold([0.0; CELLS], |values, _| std::array::from_fn(|cell| best(action_values(cell, hazard, &values))))
        };
        Self { view, beta, values: candidates.iter().map(solve).collect(), candidates, current: 0 }
    }

    /// The logs of experts on this lake, as the learner sees them.
    pub fn logs(&self, experts: usize, random: &mut Random) -> Logs {
        Logs::record(experts, random, |_| self.clone())
    }

    /// The exact mean return of a deterministic policy, given as a function of state and time.
    pub fn evaluate(&self, mut act: impl FnMut(usize, usize) -> Result<usize>) -> Result<f64> {
        let mut total = 0.0;
        for &hazard in &self.candidates {
            let mut next = Some(START);
            for time in 0..HORIZON {
                let Some(cell) = next else { break };
                let outcome = walk(cell, act(self.view.state(cell, hazard), time)?, hazard);
                (next, total) = (outcome.next, total + outcome.reward);
            }
        }
        Ok(total / self.candidates.len() as f64)
    }

    /// Value iteration over the cell and the set of candidates that were crossed, and so are safe.
    fn blind_optimum(&self) -> f64 {
        let count = self.candidates.len();
        // Values are summed over the candidates that may still be the hazard.
        let mut values = vec![[0.0; CELLS]; 1 << count];
        let action_value = |values: &[[f64; CELLS]], safe: usize, cell, action| {
            let (next, open) = (neighbour(cell, action), (count - safe.count_ones() as usize) as f64);
            match self.candidates.iter().position(|&candidate| candidate == next) {
                _ if next == GOAL => open * GOAL_REWARD,
                Some(index) if safe >> index & 1 == 0 => {
                    HAZARD_REWARD + (open - 1.0) * MOVE_REWARD + values[safe | 1 << index][next]
                }
                _ => open * MOVE_REWARD + values[safe][next],
            }
        };
        for safe in (0..1 << count).rev() {
            for _ in 0..CELLS {
                values[safe] = std::array::from_fn(|cell| {
                    best((0..ACTIONS).map(|action| action_value(&values, safe, cell, action)))
                });
            }
        }
        values[0][START] / count as f64
    }
}

impl Environment for FrozenLake {
    fn dimensions(&self) -> Dimensions {
        let states = if self.view == View::Pomdp { CELLS } else { CELLS * CELLS };
        Dimensions { states, actions: ACTIONS, horizon: HORIZON, min_return: -300.0, max_return: 20.0 }
    }

    fn start(&mut self, random: &mut Random) -> usize {
        self.current = random.random_range(0..self.candidates.len());
        self.view.state(START, self.candidates[self.current])
    }

    fn step(&mut self, state: usize, action: usize, _: &mut Random) -> Outcome {
        let hazard = self.candidates[self.current];
        let outcome = walk(self.view.split(state).0, action, hazard);
        Outcome { next: outcome.next.map(|cell| self.view.state(cell, hazard)), ..outcome }
    }

    fn expert_action(&self, state: usize, random: &mut Random) -> usize {
        let values = action_values(self.view.split(state).0, self.candidates[self.current], &self.values[self.current]);
        let weight = |&action: &usize| (self.beta * (values[action] - best(values))).exp();
        *[0, 1, 2, 3].choose_weighted(random, weight).expect("the best action has weight 1")
    }

    fn optimum(&self) -> f64 {
        match self.view {
            View::Pomdp => self.blind_optimum(),
            View::Mdp => self.values.iter().map(|values| values[START]).sum::<f64>() / self.values.len() as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn with_nine_candidates_the_optima_are_those_counted_by_hand() {
        let lake = |view| FrozenLake::new(view, 9, 1.0, &mut Random::seed_from_u64(0));
        // Round the edge is 8 moves. Seeing the hazard, it is 4 moves, or 6 when it blocks the middle row.
        assert_eq!(lake(View::Pomdp).optimum(), 6.0);
        assert_eq!(lake(View::Mdp).optimum(), (6.0 * 14.0 + 3.0 * 10.0) / 9.0);
        assert_eq!(lake(View::Pomdp).evaluate(|_, time| Ok([3, 3, 2, 2, 2, 2, 1, 1][time])).unwrap(), 6.0);
    }

    #[test]
    fn walking_straight_ahead_meets_the_hazard_one_time_in_three() {
        let lake = FrozenLake::new(View::Pomdp, 9, 1.0, &mut Random::seed_from_u64(0));
        assert!((lake.evaluate(|_, _| Ok(2)).unwrap() - (6.0 * 14.0 - 306.0) / 9.0).abs() < 1e-12);
    }
}
