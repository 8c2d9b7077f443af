//! Variance-based information-directed sampling (Russo and Van Roy, 2018).

use get_size2::GetSize;

use super::grid::Part;
use crate::data::Observation;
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
    pub parts: Vec<Part>,
    /// Each arm's expected regret.
    pub regrets: Vec<f64>,
    /// How much each arm's mean varies with which arm is best.
    gains: Vec<f64>,
    means: Vec<f64>,
    /// The arms that could be part of the best gamble.
    contenders: Vec<usize>,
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
            contenders: memory::with_capacity(arms)?,
            remaining_steps,
        })
    }

    /// The gamble with the least squared regret per gain, from the chances and joint means.
    pub fn decide(&mut self) -> Gamble {
        self.weigh_arms();
        let Self { regrets, gains, contenders, .. } = self;
        let greedy = Observation::default().best_action(regrets.iter().map(|regret| -regret));
        let steps = self.remaining_steps.map_or(f64::INFINITY, f64::from);
        let p = &*P;
        contenders.clear();
        if p[3] > 0.0 { for (gain, mean) in gains.iter_mut().zip(&self.means) { *gain /= (mean * (1.0 - mean)).max(1e-9); } }
        for arm in 0..regrets.len() {
            let row = &self.joint_means[arm * regrets.len()..];
            let (prize, cost) = (row[arm] - row[greedy], regrets[arm] - regrets[greedy]);
            let ok = steps.is_infinite() || match p[0] as u32 { 0 => p[1] * steps * prize > cost, 1 => p[1] * steps * gains[arm] > cost, 2 => p[1] * steps * gains[arm] > cost * regrets[greedy], _ => p[1] * steps * gains[arm] * prize > cost * p[3] * regrets[greedy] };
            if arm == greedy || (gains[arm] > gains[greedy] && ok) {
                contenders.push(arm);
            }
        }
        let (mut least, mut gamble) = (f64::INFINITY, Gamble { first: greedy, second: greedy, chance: 1.0 });
        for (index, &first) in contenders.iter().enumerate() {
            for &second in &contenders[..=index] {
                let (regret, gain) = (regrets[second], gains[second]);
                let (more_regret, more_gain) = (regrets[first] - regret, gains[first] - gain);
                let chance = if p[2] > 1.0 && more_regret * more_gain > 0.0 {
                    ((regret / more_regret - p[2] * gain / more_gain) / (p[2] - 1.0)).clamp(0.0, 1.0)
                } else {
                    0.0
                };
                let ratio = (regret + chance * more_regret).powf(p[2]) / (gain + chance * more_gain);
                if ratio < least {
                    (least, gamble) = (ratio, Gamble { first, second, chance });
                }
            }
        }
        gamble
    }

    /// Fills in the regrets and gains.
    fn weigh_arms(&mut self) {
        let Self { chances, joint_means, means, regrets, gains, .. } = self;
        let rows = || joint_means.chunks(chances.len()).zip(&*chances).enumerate().filter(|(_, (_, chance))| **chance > 0.0);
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

static P: std::sync::LazyLock<Vec<f64>> = std::sync::LazyLock::new(|| std::env::var("TUNE").unwrap_or("0 0.1 2 0".into()).split(' ').map(|x| x.parse().unwrap()).collect());
