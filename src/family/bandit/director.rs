//! Variance-based information-directed sampling (Russo and Van Roy, 2018).

use get_size2::GetSize;

use super::grid::Curve;
use crate::error::{Result, check_count};
use crate::memory;

/// The rule's time and memory grow with the square of the number of arms.
const MAX_ARMS: usize = 1024;

/// Pull `first` with the given chance, and otherwise `second`.
#[derive(Clone, Copy)]
pub(super) struct Gamble {
    pub first: usize,
    pub second: usize,
    pub chance: f64,
}

#[derive(GetSize)]
pub(super) struct Director {
    /// The chance that each arm is best.
    pub chances: Vec<f64>,
    /// Row `a`, column `b`: the chance that `a` is best, times `b`'s mean in that case.
    pub joint_means: Vec<f64>,
    pub hazards: Vec<Curve>,
    /// Each arm's expected regret.
    pub regrets: Vec<f64>,
    /// How much each arm's mean varies with which arm is best.
    gains: Vec<f64>,
    /// `None` where the task's length is unknown.
    pub remaining_steps: Option<u32>,
}

impl Director {
    pub fn new(arms: usize, remaining_steps: Option<u32>) -> Result<Self> {
        check_count("under the information-directed rule, arms", arms, 1, MAX_ARMS)?;
        Ok(Self {
            chances: memory::filled(arms, 0.0)?,
            joint_means: memory::filled(arms * arms, 0.0)?,
            hazards: memory::filled(arms, Curve::ZERO)?,
            regrets: memory::filled(arms, 0.0)?,
            gains: memory::filled(arms, 0.0)?,
            remaining_steps,
        })
    }

    /// The gamble with the least squared regret per gain, from the chances and joint means.
    pub fn decide(&mut self) -> Gamble {
        let arms = self.chances.len();
        let rows = || self.joint_means.chunks(arms).zip(&self.chances).enumerate().filter(|(_, (_, chance))| **chance > 0.0);
        let total: f64 = self.chances.iter().sum();
        for arm in 0..arms {
            let mean = rows().map(|(_, (row, _))| row[arm]).sum::<f64>() / total;
            self.regrets[arm] = rows().map(|(best, (row, _))| row[best] - row[arm]).sum::<f64>().max(0.0);
            self.gains[arm] = rows().map(|(_, (row, chance))| (row[arm] - chance * mean).powi(2) / chance).sum();
        }
        let greedy = (0..arms).min_by(|&left, &right| self.regrets[left].total_cmp(&self.regrets[right])).unwrap_or(0);
        let (mut least, mut gamble) = (f64::INFINITY, Gamble { first: greedy, second: greedy, chance: 1.0 });
        let worthwhile = |arm: usize| {
            let row = &self.joint_means[arm * arms..][..arms];
            let cost = self.regrets[arm] - self.regrets[greedy];
            arm == greedy || self.remaining_steps.is_none_or(|steps| TUNE(steps, row[arm] - row[greedy], cost, self.gains[arm], self.regrets[greedy]))
        };
        for first in (0..arms).filter(|&arm| worthwhile(arm)) {
            for second in (0..=first).filter(|&arm| worthwhile(arm)) {
                let (regret, gain) = (self.regrets[second], self.gains[second]);
                let (more_regret, more_gain) = (self.regrets[first] - regret, self.gains[first] - gain);
                let chance = if more_regret * more_gain > 0.0 { (regret / more_regret - 2.0 * gain / more_gain).clamp(0.0, 1.0) } else { 0.0 };
                let ratio = (regret + chance * more_regret).powi(2) / (gain + chance * more_gain);
                if ratio < least {
                    (least, gamble) = (ratio, Gamble { first, second, chance });
                }
            }
        }
        gamble
    }
}

#[allow(non_snake_case)]
fn TUNE(steps: u32, prize: f64, cost: f64, gain: f64, _greedy_regret: f64) -> bool {
    static P: std::sync::LazyLock<Vec<f64>> = std::sync::LazyLock::new(|| std::env::var("TUNE").unwrap_or("0 0.1".into()).split(' ').map(|x| x.parse().unwrap()).collect());
    let steps = f64::from(steps);
    match P[0] as u32 { 0 => P[1] * steps * prize > cost, 1 => P[1] * steps * gain > cost, _ => P[1] * steps * gain * 4.0 * prize.max(0.0).powf(P[2]) > cost }
}
