//! Deep Sea with a hidden goal: only one column of the last row pays.
//!
//! The state is `row · size + column`. Each step goes down a row and one column left (action 0) or right (1).

use std::ops::Range;

use rand::RngExt;

use super::{Dimensions, Environment, Logs, Outcome, Random};
use crate::statistics::Estimate;

/// The paper's number of rows and columns.
pub const SIZE: usize = 30;
/// The paper's number of experts.
pub const EXPERTS: usize = 1000;
/// The paper's number of episodes in a task.
pub const EPISODES: usize = 2000;
/// The paper's number of tasks for each distribution of goals.
pub const TASKS: usize = 30;

/// The regrets in the paper's saved runs, in the order of [`Goals::ALL`].
pub const PAPER_REGRETS: [(&str, [Estimate; 4]); 4] = {
    const fn at(mean: f64, error: f64) -> Estimate {
        Estimate { mean, error }
    }
    [
        ("ExPerior-MaxEnt", [at(0.0, 0.0), at(116.0, 22.0), at(248.0, 63.0), at(93.0, 8.0)]),
        ("ExPerior-Param", [at(25.0, 2.0), at(352.0, 84.0), at(292.0, 54.0), at(178.0, 19.0)]),
        ("Naive Boot-DQN", [at(1175.0, 148.0), at(770.0, 115.0), at(441.0, 99.0), at(213.0, 60.0)]),
        ("ExPLORe", [at(1144.0, 117.0), at(1503.0, 117.0), at(1258.0, 133.0), at(818.0, 134.0)]),
    ]
};

/// What an episode costs in all, if the goal stays within reach.
const TRAVEL_COST: f64 = 0.01;

/// A uniform distribution of the goal's column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goals {
    /// The last column.
    Corner,
    /// The last quarter of the columns.
    LastQuarter,
    /// The last half.
    LastHalf,
    /// Any column.
    Any,
    /// Where [`Self::LastQuarter`] never is.
    BeforeLastQuarter,
}

impl Goals {
    /// The paper's four.
    pub const ALL: [Self; 4] = [Self::Corner, Self::LastQuarter, Self::LastHalf, Self::Any];

    /// The columns in a sea of this size.
    pub fn columns(self, size: usize) -> Range<usize> {
        match self {
            Self::Corner => size - 1..size,
            Self::LastQuarter => size * 3 / 4..size,
            Self::LastHalf => size / 2..size,
            Self::Any => 0..size,
            Self::BeforeLastQuarter => 0..size * 3 / 4,
        }
    }

    /// A heading for tables.
    pub fn label(self, size: usize) -> String {
        match self.columns(size) {
            columns if columns.len() == 1 => format!("column {}", columns.start),
            columns => format!("{} to {}", columns.start, columns.end - 1),
        }
    }

    /// A task.
    pub fn draw(self, size: usize, random: &mut Random) -> DeepSea {
        DeepSea { size, goal: random.random_range(self.columns(size)) }
    }

    /// The logs of optimal experts, each with a goal of their own.
    pub fn logs(self, size: usize, experts: usize, random: &mut Random) -> Logs {
        Logs::record(experts, random, |random| self.draw(size, random))
    }
}

/// One task.
#[derive(Clone, Copy, Debug)]
pub struct DeepSea {
    /// The number of rows, of columns and of steps.
    pub size: usize,
    /// The column that pays.
    pub goal: usize,
}

impl DeepSea {
    /// A state's column, and the number of rows below it.
    fn locate(&self, state: usize) -> (usize, usize) {
        (state % self.size, self.size - 1 - state / self.size)
    }
}

impl Environment for DeepSea {
    fn dimensions(&self) -> Dimensions {
        Dimensions { states: self.size * self.size, actions: 2, horizon: self.size, min_return: 0.0, max_return: 1.0 }
    }

    fn start(&mut self, _: &mut Random) -> usize {
        0
    }

    fn step(&mut self, state: usize, action: usize, _: &mut Random) -> Outcome {
        let (column, rows_below) = self.locate(state);
        let cost = if self.goal.abs_diff(column) <= rows_below { TRAVEL_COST / self.size as f64 } else { 0.0 };
        let prize = f64::from(rows_below == 0 && column == self.goal);
        let next_column = if action == 0 { column.saturating_sub(1) } else { (column + 1).min(self.size - 1) };
        Outcome { reward: prize - cost, next: (rows_below > 0).then_some(state - column + self.size + next_column) }
    }

    /// Experts keep left until they must turn.
    fn expert_action(&self, state: usize, _: &mut Random) -> usize {
        let (column, rows_below) = self.locate(state);
        usize::from(self.goal >= column + rows_below.max(1))
    }

    fn optimum(&self) -> f64 {
        1.0 - TRAVEL_COST
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::environments::Relabelled;
    use crate::environments::tests::experts_return;

    #[test]
    fn experts_earn_the_optimum_for_every_goal_under_any_labels() {
        let random = &mut Random::seed_from_u64(0);
        for goal in 0..SIZE {
            let mut sea = DeepSea { size: SIZE, goal };
            assert!((experts_return(&mut sea, random) - 0.99).abs() < 1e-12);
            assert!((experts_return(&mut Relabelled::new(sea, random), random) - 0.99).abs() < 1e-12);
        }
    }

    #[test]
    fn the_goals_are_the_papers() {
        assert_eq!(Goals::ALL.map(|goals| goals.columns(SIZE)), [29..30, 22..30, 15..30, 0..30]);
    }
}
