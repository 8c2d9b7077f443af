//! One task's posterior over the arms' means.

use std::sync::Arc;

use get_size2::GetSize;
use rand::RngExt;

use super::BanditPrior;
use super::director::Director;
use super::draws::{WIDTH, best_arms};
use super::grid::Grid;
use super::policy::{BanditPolicy, Scores};
use super::sampler::{Posterior, Sampler};
use super::tallies::{Calibration, Tallies};
use crate::codec::{Decoder, Encoder};
use crate::data::{Observation, Step};
use crate::error::{Result, ensure};
use crate::family::{Agent, AgentOptions, Exactness, Policy, Rule, own_policy};
use crate::math::gamble::Gamble;
use crate::math::random::{Generator, categorical};
use crate::math::slices::softmax;
use crate::memory;

/// Each update costs a grid for each component, so larger mixtures are left to the sampler.
const MAX_GRIDS: usize = 2;
/// Where the information-directed rule itself rests on draws, its probabilities average this many decisions.
const DECISIONS: usize = 16;

#[derive(GetSize)]
pub(super) struct BanditAgent {
    #[get_size(ignore)]
    prior: Arc<BanditPrior>,
    tallies: Tallies,
    /// Each component's prior log-weight plus its log-evidence.
    log_weights: Vec<f64>,
    /// The same as probabilities, as of the last [`Self::weigh`].
    weights: Vec<f64>,
    /// One for each component, or none where only the sampler will do.
    grids: Vec<Grid>,
    sampler: Sampler,
    director: Option<Director>,
    task_steps: Option<u32>,
    spare: Vec<f64>,
}

impl BanditAgent {
    pub fn new(prior: Arc<BanditPrior>, options: &AgentOptions) -> Result<Self> {
        let (model, components) = (&prior.model, &prior.components);
        let task_steps = Some(options.remaining_steps).filter(|&steps| steps > 0);
        let director =
            (options.rule == Rule::InformationDirected).then(|| Director::new(model.arms(), task_steps)).transpose()?;
        let grids = match prior.grid_weights() {
            Some(weights) if model.keeps_arms_independent() && components.len() <= MAX_GRIDS => {
                components.iter().map(|component| Grid::new(&component.beliefs, weights)).collect::<Result<Vec<_>>>()?
            }
            _ => Vec::new(),
        };
        Ok(Self {
            tallies: Tallies::new(model)?,
            log_weights: components.iter().map(|component| component.log_weight).collect(),
            weights: vec![1.0; components.len()],
            grids: memory::collect(grids.into_iter())?,
            sampler: Sampler::new(&prior)?,
            director,
            task_steps,
            spare: memory::filled(model.arms(), 0.0)?,
            prior,
        })
    }

    /// Recomputes all that follows from the tallies.
    fn rebuild(&mut self) {
        let calibration = self.tallies.calibration();
        for (grid, component) in self.grids.iter_mut().zip(&self.prior.components) {
            grid.replace_beliefs(|arm| self.tallies.posterior(calibration, arm, component.beliefs[arm], 0.0));
        }
        if self.tracks_evidence() {
            write_log_weights(&self.prior, &self.tallies, calibration, &mut self.log_weights);
        }
    }

    /// Whether `log_weights` can follow the rewards one at a time, and needs to.
    fn tracks_evidence(&self) -> bool {
        self.weights.len() > 1 && self.prior.model.keeps_arms_independent()
    }

    /// Brings `weights` up to date.
    #[inline]
    fn weigh(&mut self) -> Calibration {
        let calibration = self.tallies.calibration();
        if self.weights.len() > 1 {
            if self.tracks_evidence() {
                self.weights.copy_from_slice(&self.log_weights);
            } else {
                write_log_weights(&self.prior, &self.tallies, calibration, &mut self.weights);
            }
            softmax(&mut self.weights);
        }
        calibration
    }

    /// The posterior means and variances, standardised.
    fn moments(
        &mut self,
        calibration: Calibration,
        generator: &mut Generator,
        means: &mut [f64],
        variances: &mut [f64],
    ) {
        means.fill(0.0);
        variances.fill(0.0);
        // Pools a group with its `weight`, after groups that together have `before`.
        let mut pool = |arm: usize, before: f64, weight: f64, mean: f64, variance: f64| {
            let (share, distance) = (weight / (before + weight).max(f64::MIN_POSITIVE), mean - means[arm]);
            means[arm] += share * distance;
            variances[arm] = (1.0 - share) * (variances[arm] + share * distance * distance) + share * variance;
        };
        let mut before = 0.0;
        for (grid, &weight) in self.grids.iter_mut().zip(&self.weights) {
            grid.moments().enumerate().for_each(|(arm, (mean, variance))| pool(arm, before, weight, mean, variance));
            before += weight;
        }
        if self.grids.is_empty() {
            let posterior =
                Posterior { prior: &self.prior, tallies: &self.tallies, calibration, weights: &self.weights };
            self.sampler.survey(posterior, generator, |sampler, weights| {
                for (lane, weight) in weights.into_iter().enumerate() {
                    (0..sampler.positions.len())
                        .for_each(|arm| pool(arm, before, weight, sampler.value(arm, lane), 0.0));
                    before += weight;
                }
            });
        }
    }

    /// The information-directed rule's gamble and each arm's regret, if that is the agent's rule.
    fn direct(&mut self, calibration: Calibration, generator: &mut Generator) -> Option<(Gamble, &[f64])> {
        let director = self.director.as_mut()?;
        let Director { chances, joint_means, parts, .. } = director;
        let arms = chances.len();
        chances.fill(0.0);
        joint_means.fill(0.0);
        for (grid, &weight) in self.grids.iter_mut().zip(&self.weights) {
            grid.add_joint_means(weight, parts, chances, joint_means);
        }
        if self.grids.is_empty() {
            let posterior =
                Posterior { prior: &self.prior, tallies: &self.tallies, calibration, weights: &self.weights };
            self.sampler.survey(posterior, generator, |sampler, weights| {
                for (lane, best) in best_arms(&sampler.positions, &[]).into_iter().enumerate() {
                    chances[best] += weights[lane];
                    (0..arms)
                        .for_each(|arm| joint_means[best * arms + arm] += weights[lane] * sampler.value(arm, lane));
                }
            });
        }
        Some((director.decide(), &director.regrets))
    }
}

fn write_log_weights(prior: &BanditPrior, tallies: &Tallies, calibration: Calibration, log_weights: &mut [f64]) {
    for (log_weight, component) in log_weights.iter_mut().zip(&prior.components) {
        *log_weight = component.log_weight + tallies.log_evidence(calibration, &component.beliefs);
    }
}

impl Agent for BanditAgent {
    fn sample_policy(&mut self, generator: &mut Generator, policy: &mut dyn Policy) -> Result<()> {
        let policy: &mut BanditPolicy = own_policy(policy)?;
        let calibration = self.weigh();
        if self.director.is_some() {
            self.grids.iter_mut().for_each(Grid::keep);
        }
        if let Some((gamble, regrets)) = self.direct(calibration, generator) {
            let chosen = if generator.random::<f64>() < gamble.chance { gamble.second } else { gamble.first };
            policy.set(Scores::Preferences, |scores| {
                scores.iter_mut().zip(regrets).for_each(|(score, regret)| *score = -regret);
                scores[chosen] = f64::INFINITY;
            });
            return Ok(());
        }
        match &mut self.grids[..] {
            [] => {
                let posterior =
                    Posterior { prior: &self.prior, tallies: &self.tallies, calibration, weights: &self.weights };
                policy.set(Scores::Positions(calibration), |positions| {
                    self.sampler.draw(posterior, generator, positions)
                });
            }
            [grid] => policy.draw_from(grid, calibration, generator),
            grids => policy.draw_from(&mut grids[categorical(generator, &self.weights, 1.0)], calibration, generator),
        }
        Ok(())
    }

    fn greedy_policy(&mut self, generator: &mut Generator, policy: &mut dyn Policy) -> Result<()> {
        let policy: &mut BanditPolicy = own_policy(policy)?;
        let (calibration, mut variances) = (self.weigh(), std::mem::take(&mut self.spare));
        policy.set(Scores::Values(calibration), |means| self.moments(calibration, generator, means, &mut variances));
        self.spare = variances;
        Ok(())
    }

    fn check_step(&self, &Step { reward, expert_choice, .. }: &Step) -> Result<()> {
        ensure!(
            !expert_choice,
            Unsupported,
            "a bandit learns from rewards only; the linear family also learns from choices"
        );
        let valid = self.prior.model.units.is_some() | (reward == 0.0) | (reward == 1.0);
        ensure!(
            valid,
            InvalidArgument,
            "reward is {reward:?}, but Bernoulli rewards are 0 or 1; for others, make the model Gaussian"
        );
        Ok(())
    }

    fn update(&mut self, _: &mut Generator, &Step { action: arm, reward, .. }: &Step) -> Result<()> {
        if self.tracks_evidence() {
            for (log_weight, component) in self.log_weights.iter_mut().zip(&self.prior.components) {
                *log_weight += self.tallies.log_predictive(arm, component.beliefs[arm], reward);
            }
        }
        self.tallies.record(arm, reward);
        for (grid, component) in self.grids.iter_mut().zip(&self.prior.components) {
            grid.update(arm, self.tallies.posterior(self.tallies.calibration(), arm, component.beliefs[arm], 0.0));
        }
        if let Some(Director { remaining_steps: Some(steps), .. }) = &mut self.director {
            *steps = steps.saturating_sub(1);
        }
        Ok(())
    }

    fn forget(&mut self, _: &mut Generator, kept: f64) -> Result<()> {
        self.tallies.discount(kept);
        self.rebuild();
        Ok(())
    }

    fn reset(&mut self, _: &mut Generator) -> Result<()> {
        self.tallies.clear();
        self.rebuild();
        if let Some(director) = &mut self.director {
            director.remaining_steps = self.task_steps;
        }
        Ok(())
    }

    fn action_probabilities(
        &mut self,
        generator: &mut Generator,
        observation: &Observation,
        chances: &mut [f64],
    ) -> Result<Exactness> {
        let calibration = self.weigh();
        let exact = !self.grids.is_empty() && (self.director.is_some() || !observation.mask.contains(&0));
        chances.fill(0.0);
        if self.director.is_some() {
            for _ in 0..if exact { 1 } else { DECISIONS } {
                let Some((gamble, regrets)) = self.direct(calibration, generator) else { break };
                let safest = observation.best_action(regrets.iter().map(|regret| -regret));
                for (arm, chance) in gamble.outcomes() {
                    chances[if observation.allows(arm) { arm } else { safest }] += chance;
                }
            }
        } else if exact {
            for (grid, weight) in self.grids.iter_mut().zip(&self.weights) {
                chances.iter_mut().zip(grid.best_chances()).for_each(|(total, chance)| *total += weight * chance);
            }
        } else {
            let posterior =
                Posterior { prior: &self.prior, tallies: &self.tallies, calibration, weights: &self.weights };
            self.sampler.survey(posterior, generator, |sampler, weights| {
                let best = best_arms(&sampler.positions, observation.mask);
                (0..WIDTH).for_each(|lane| chances[best[lane]] += weights[lane]);
            });
        }
        let total = chances.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        chances.iter_mut().for_each(|chance| *chance /= total);
        Ok(if exact { Exactness::Exact } else { Exactness::Estimated })
    }

    fn context_moments(&mut self, generator: &mut Generator, means: &mut [f64], deviations: &mut [f64]) -> Result<()> {
        let calibration = self.weigh();
        self.moments(calibration, generator, means, deviations);
        means.iter_mut().for_each(|mean| *mean = calibration.origin + calibration.scale * *mean);
        deviations.iter_mut().for_each(|variance| *variance = calibration.scale * variance.sqrt());
        Ok(())
    }

    fn save(&self, output: &mut Encoder) -> Result<()> {
        self.tallies.save(output)?;
        output.put(&(&self.log_weights, self.director.as_ref().and_then(|director| director.remaining_steps)))?;
        self.grids.iter().try_for_each(|grid| grid.save(output))
    }

    fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        self.tallies.restore(input)?;
        self.rebuild();
        input.fill("the components' weights", &mut self.log_weights)?;
        ensure!(
            self.log_weights.iter().all(|log_weight| log_weight.abs() < 1e200),
            InvalidFile,
            "a component's weight is impossible"
        );
        let remaining_steps = input.take()?;
        if let Some(director) = &mut self.director {
            director.remaining_steps = remaining_steps;
        }
        self.grids.iter_mut().try_for_each(|grid| grid.restore(input))
    }

    fn memory(&self) -> usize {
        self.get_size()
    }
}
