//! Finds the experts' types by classification EM over whole episodes, doubling their number each round.
//!
//! One stochastic policy often explains a set of paths as well as one type per path does. Each
//! episode therefore goes to the type that finds it likeliest, whatever that type's weight, which
//! prefers the reading in which experts are decisive.

use rand::RngExt;
use rand_distr::Exp1;

use super::imitation::{Group, Types};
use crate::error::Result;
use crate::family::neural::NeuralSpec;
use crate::family::neural::logs::Logs;
use crate::fit::FitRun;
use crate::math::random::{Generator, categorical};
use crate::memory;

const LESSONS_PER_ROUND: usize = 3;
/// An episode whose negative log-likelihood is below this needs no type of its own.
const EXPLAINED: f64 = 0.1;
/// From this many experts on, one in five is held out to judge the number of types.
const ENOUGH_TO_HOLD_OUT: f64 = 100.0;
/// More types are kept unless they cost this much log-likelihood per expert, or a tenth of it all.
const TOLERATED_LOSS: f64 = 0.3;
const HOPELESS_LOSS: f64 = 1.0;
/// The least weight of the first type, which is trained on everyone and so predicts new experts best.
const POOLED_WEIGHT: f64 = 0.05;
const DRAWS_PER_TYPE: usize = 3;

/// An episode's likeliest type, and its negative log-likelihood there.
#[derive(Clone, Copy)]
struct Assignment {
    kind: usize,
    loss: f64,
}

pub(super) struct Clustering<'a> {
    spec: &'a NeuralSpec,
    logs: &'a Logs<'a>,
    generator: Generator,
    pub types: Types,
    assignments: Vec<Assignment>,
    /// The experts of each episode who are not held out.
    counts: Vec<f64>,
    pub steps: u64,
}

impl<'a> Clustering<'a> {
    pub fn find(run: &FitRun, spec: &'a NeuralSpec, logs: &'a Logs<'a>) -> Result<Self> {
        let mut generator = run.generator(0);
        let everyone = memory::collect((0..logs.episodes()).map(|episode| logs.count(episode)))?;
        let optimal = run.options.beta == Some(f64::INFINITY);
        let holds_out = !optimal && everyone.iter().sum::<f64>() >= ENOUGH_TO_HOLD_OUT;
        let mut dealt = 0.0_f64;
        let held_out = memory::collect(everyone.iter().map(|count| {
            dealt += count;
            if holds_out { (dealt / 5.0).floor() - ((dealt - count) / 5.0).floor() } else { 0.0 }
        }))?;
        let mut this = Self {
            types: Types::new(spec, &mut generator)?,
            assignments: memory::filled(logs.episodes(), Assignment { kind: 0, loss: 0.0 })?,
            counts: memory::collect(everyone.iter().zip(&held_out).map(|(count, held_out)| count - held_out))?,
            steps: 0,
            spec,
            logs,
            generator,
        };

        let rounds = spec.types.next_power_of_two().ilog2() as usize + 1;
        let stage =
            |round: usize| run.stage(round as f64 / (rounds + 1) as f64, (round + 1) as f64 / (rounds + 1) as f64);
        let (mut best, mut fallback) = (f64::NEG_INFINITY, None);
        for round in 0..rounds {
            let before = this.types.select(spec, &Vec::from_iter(0..this.len()))?;
            if round > 0 && !this.add_types(this.len().max(1 << (round - 1)))? {
                break;
            }
            this.refine(&stage(round))?;
            let score = this.score(&stage(round).stage(1.0, 1.0), if holds_out { &held_out } else { &everyone })?;
            best = best.max(score);
            if optimal || best - score <= TOLERATED_LOSS.min(0.02 - 0.1 * best) {
                fallback = None;
            } else {
                fallback.get_or_insert(before);
                if best - score > HOPELESS_LOSS {
                    break;
                }
            }
        }

        // Everyone joins the last round, and the held-out experts may found types if that has paid so far.
        this.counts = everyone;
        match fallback {
            Some(types) => {
                this.types = types;
                this.assign(&stage(rounds).stage(0.0, 0.0))?;
            }
            None => _ = this.add_types(this.len())?,
        }
        this.refine(&stage(rounds))?;
        Ok(this)
    }

    pub fn len(&self) -> usize {
        self.types.layout.outputs() / self.spec.actions
    }

    /// The types' shares of the experts, which maximise the classification likelihood.
    pub fn log_shares(&self) -> Vec<f64> {
        let mut shares = vec![0.0; self.len()];
        self.assignments.iter().zip(&self.counts).for_each(|(assignment, count)| shares[assignment.kind] += count);
        shares[0] = shares[0].max(POOLED_WEIGHT * shares.iter().sum::<f64>());
        let total: f64 = shares.iter().sum();
        shares.iter().map(|share| (share / total).ln()).collect()
    }

    /// Adds posterior draws of each type whose experts differ, by refitting it to a Bayesian bootstrap of them.
    ///
    /// Returns the type from which each network, old or new, descends.
    pub fn add_draws(&mut self, run: &FitRun) -> Result<Vec<usize>> {
        let mut groups = self.groups()?;
        let varied: Vec<usize> = (0..self.len()).filter(|&kind| groups[kind].episodes().len() > 1).collect();
        let draws = varied.iter().cycle().take((DRAWS_PER_TYPE * varied.len()).min(self.spec.types - self.len()));
        let parents: Vec<usize> = (0..self.len()).chain(draws.copied()).collect();
        if parents.len() == self.len() {
            return Ok(parents);
        }
        for &parent in &parents[self.len()..] {
            let mut group = Group::default();
            for &episode in groups[parent].episodes() {
                let count = self.counts[episode];
                let noise: f64 = self.generator.sample(Exp1);
                // The mean and variance of a sum of `count` exponential weights.
                group.add(self.logs, episode, count + count.sqrt() * (noise - 1.0))?;
            }
            groups.push(group);
        }
        self.types = self.types.select(self.spec, &parents)?;
        self.steps += self.types.imitate(run, self.spec, self.logs, &groups, &mut self.generator)?;
        Ok(parents)
    }

    /// Founds up to `most` types, each on one badly explained episode. Returns whether it found any.
    fn add_types(&mut self, most: usize) -> Result<bool> {
        let mut sizes = vec![0; self.len()];
        self.in_use().for_each(|episode| sizes[self.assignments[episode].kind] += 1);
        let mut needs =
            memory::collect(self.assignments.iter().zip(&self.counts).map(|(&Assignment { kind, loss }, count)| {
                let is_alone = sizes[kind] == 1 && (kind > 0 || self.logs.episodes() == 1);
                if is_alone || loss < EXPLAINED { 0.0 } else { count * loss }
            }))?;
        let mut parents = Vec::from_iter(0..self.len());
        while parents.len() < self.spec.types.min(self.len() + most) && needs.iter().any(|&need| need > 0.0) {
            let founder = categorical(&mut self.generator, &needs, needs.iter().sum());
            needs[founder] = 0.0;
            let parent = std::mem::replace(&mut self.assignments[founder].kind, parents.len());
            parents.push(parent);
        }
        let grew = parents.len() > self.len();
        self.types = self.types.select(self.spec, &parents)?;
        Ok(grew)
    }

    /// Trains the types and reassigns the episodes in turn, then drops the types that nobody chose.
    fn refine(&mut self, run: &FitRun) -> Result<()> {
        for lesson in 0..LESSONS_PER_ROUND {
            let run =
                run.stage(lesson as f64 / LESSONS_PER_ROUND as f64, (lesson + 1) as f64 / LESSONS_PER_ROUND as f64);
            let groups = self.groups()?;
            self.steps +=
                self.types.imitate(&run.stage(0.0, 0.8), self.spec, self.logs, &groups, &mut self.generator)?;
            self.assign(&run.stage(0.8, 1.0))?;
        }
        let groups = self.groups()?;
        let kept: Vec<usize> = (0..self.len()).filter(|&kind| !groups[kind].episodes().is_empty()).collect();
        for assignment in &mut self.assignments {
            assignment.kind = kept.binary_search(&assignment.kind).unwrap_or(0);
        }
        self.types = self.types.select(self.spec, &kept)?;
        Ok(())
    }

    fn assign(&mut self, run: &FitRun) -> Result<()> {
        self.assignments = self.logs.judge(run, &self.types.layout, &self.types.weights, |_, scores| {
            let all = scores.iter().enumerate().map(|(kind, score)| Assignment { kind, loss: -score });
            Ok(all.fold(
                Assignment { kind: 0, loss: f64::MAX },
                |best, next| if next.loss < best.loss { next } else { best },
            ))
        })?;
        Ok(())
    }

    /// The mean log-likelihood of the given experts under the mixture.
    fn score(&self, run: &FitRun, counts: &[f64]) -> Result<f64> {
        let (logs, log_shares, trust) = (self.logs, self.log_shares(), run.options.trust);
        let terms = logs.judge(run, &self.types.layout, &self.types.weights, |episode, scores| {
            Ok(counts[episode] * logs.log_marginal(episode, scores, &log_shares, trust))
        })?;
        Ok(terms.iter().sum::<f64>() / counts.iter().sum::<f64>())
    }

    fn in_use(&self) -> impl Iterator<Item = usize> {
        (0..self.counts.len()).filter(|&episode| self.counts[episode] > 0.0)
    }

    /// Each type's episodes. The first type has them all.
    fn groups(&self) -> Result<Vec<Group>> {
        let mut groups: Vec<Group> = (0..self.len()).map(|_| Group::default()).collect();
        for episode in self.in_use() {
            let (kind, count) = (self.assignments[episode].kind, self.counts[episode]);
            groups[0].add(self.logs, episode, count)?;
            if kind > 0 {
                groups[kind].add(self.logs, episode, count)?;
            }
        }
        Ok(groups)
    }
}
