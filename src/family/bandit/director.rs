//! Each arm's regret and gain, for variance-based information-directed sampling.

use get_size2::GetSize;

use super::grid::Part;
use crate::data::Observation;
use crate::error::{Result, check_count};
use crate::math::gamble::{self, Gamble};
use crate::memory;

/// The rule's time and memory grow with the square of the number of arms.
const MAX_ARMS: usize = 1024;
/// Finding out takes many pulls, so an arm is credited with this share of what it could gain in the steps left.
const CREDIT: f64 = 0.4;

#[derive(GetSize)]
pub(super) struct Director {
    /// The chance that each arm is best.
    pub chances: Vec<f64>,
    /// Row `a`, column `b`: the chance that `a` is best, times `b`'s mean in that case.
    pub joint_means: Vec<f64>,
    pub parts: Vec<Part>,
    /// Each arm's expected regret.
    pub regrets: Vec<f64>,
    /// How much each arm's mean varies with which arm is best.
    gains: Vec<f64>,
    means: Vec<f64>,
    /// `None` where the task's length is unknown.
    pub remaining_steps: Option<u32>,
}

impl Director {
    pub fn new(arms: usize, remaining_steps: Option<u32>) -> Result<Self> {
        check_count("under the information-directed rule, arms", arms, 1, MAX_ARMS)?;
        Ok(Self {
            chances: memory::filled(arms, 0.0)?,
            joint_means: memory::filled(arms * arms, 0.0)?,
            parts: memory::filled(arms, Part::ZERO)?,
            regrets: memory::filled(arms, 0.0)?,
            gains: memory::filled(arms, 0.0)?,
            means: memory::filled(arms, 0.0)?,
            remaining_steps,
        })
    }

    /// The gamble to take, from the chances and joint means.
    pub fn decide(&mut self) -> Gamble {
        self.weigh_arms();
        let Self { joint_means, regrets, gains, remaining_steps, .. } = self;
        let greedy = Observation::default().best_action(regrets.iter().map(|regret| -regret));
        if let Some(steps) = *remaining_steps {
            for (arm, row) in joint_means.chunks(regrets.len()).enumerate() {
                let (prize, cost) = (row[arm] - row[greedy], regrets[arm] - regrets[greedy]);
                if CREDIT * f64::from(steps) * prize < cost {
                    gains[arm] = 0.0;
                }
            }
        }
        Gamble::least_ratio(regrets, gains, greedy, gamble::exponent(remaining_steps.is_some()))
    }

    /// Fills in the regrets and gains.
    fn weigh_arms(&mut self) {
        let Self { chances, joint_means, means, regrets, gains, .. } = self;
        let rows =
            || joint_means.chunks(chances.len()).zip(&*chances).enumerate().filter(|(_, (_, chance))| **chance > 0.0);
        [&mut *means, regrets, gains].iter_mut().for_each(|sums| sums.fill(0.0));
        let scale = 1.0 / chances.iter().sum::<f64>();
        for (best, (row, _)) in rows() {
            for ((mean, regret), joint_mean) in means.iter_mut().zip(&mut *regrets).zip(row) {
                (*mean, *regret) = (*mean + scale * joint_mean, *regret + (row[best] - joint_mean).max(0.0));
            }
        }
        for (_, (row, &chance)) in rows() {
            let inverse = 1.0 / chance;
            for ((gain, mean), joint_mean) in gains.iter_mut().zip(&*means).zip(row) {
                *gain += (joint_mean - chance * mean).powi(2) * inverse;
            }
        }
    }
}
