//! Who was right, and whether something better is still to be found: the weights that an episode is drawn by.

use get_size2::GetSize;

use super::estimate::{Estimate, weighted_mean};
use super::history::History;
use super::plan::{Outlook, Plan};
use super::prior::TabularPrior;
use super::types::{MAX_TYPES, Tally};
use crate::codec::{Decoder, Encoder};
use crate::error::{Result, check_finite, ensure};
use crate::math::slices::softmax;

/// A hopeful episode and a settled one are even when the headroom is this share of what a venture costs.
const EVEN_PROMISE: f64 = 0.25;
/// Hope of the reference halves over this many ventures.
const PATIENCE: f64 = 100.0;
/// The Bayes factor for a type that earns the best known return, against that being luck.
const ASSURANCE: f64 = 30.0;
/// A type earns that return if it falls short by about this share of the headroom.
const NEAR: f64 = 0.1;
/// The least headroom, so that a bound which was met by chance does not end all exploring.
const LEAST_HEADROOM: f64 = 0.01;
/// A surprise in the moves counts against a type beyond this many nats.
const USUAL_SURPRISE: f64 = 2.0;

/// How a type's demonstrations look in the light of the agent's own steps. Sums are over its experts.
#[derive(Clone, Copy, Default)]
struct Review {
    steps: Exposure,
    /// Its last steps, where a prize is as likely to lie as in all the others together.
    lasts: Exposure,
    /// The best known return from where its experts began, and how many began at a known state.
    best_return: f64,
    known_starts: f64,
    /// The variance of its total reward.
    variance: f64,
    /// The most nats by which a move of its experts has failed to happen to the agent.
    surprise: f64,
}

/// Some of a type's steps.
#[derive(Clone, Copy, Default)]
struct Exposure {
    count: f64,
    /// How many the agent has tried, and their total reward.
    tried: f64,
    reward: f64,
    /// How many of those could yet turn out to pay otherwise.
    doubted: f64,
}

impl Exposure {
    fn add(&mut self, count: f64, known: f64, reward: f64, doubt: f64) {
        self.count += count;
        self.tried += count * known;
        self.reward += count * known * reward;
        self.doubted += count * known * doubt;
    }

    /// The total reward, if the untried steps pay as the tried ones do.
    fn total(&self) -> f64 {
        if self.tried > 0.0 { self.reward * self.count / self.tried } else { 0.0 }
    }
}

impl Review {
    fn add(&mut self, tally: &Tally, history: &History, estimate: &Estimate, best: &Plan, actions: usize) {
        let (mut known, mut reward, mut doubt) = (0.0, 0.0, 0.0);
        if let Some(node) = history.nodes.find(tally.state as usize) {
            let index = (node - 1) * actions + tally.action as usize;
            let pair = &estimate.pairs[index];
            if tally.firsts > 0 {
                self.best_return += f64::from(tally.firsts) * best.value(node);
                self.known_starts += f64::from(tally.firsts);
            }
            if pair.tries > 0.0 {
                (known, reward) = (pair.tries.min(1.0), pair.reward);
                doubt = estimate.chanciness / (1.0 + pair.tries).powi(2);
                let branches = estimate.branches_of(index);
                let scatter: f64 = branches.iter().map(|branch| branch.count * (branch.reward - reward).powi(2)).sum();
                let variance = pair.deviation.powi(2) + scatter / (pair.tries * (pair.tries + 1.0));
                // The experts' own luck with this pair adds to the doubt about its mean.
                self.variance += f64::from(tally.count) * (f64::from(tally.count) * variance + scatter / pair.tries);
                let next = history.nodes.find(tally.next as usize);
                if tally.arrivals > 0 && !branches.iter().any(|branch| Some(branch.next as usize) == next) {
                    // Close to the beta-binomial chance of no such arrival in so many tries.
                    let miss = 1.0 - f64::from(tally.arrivals) / (f64::from(tally.count) + 0.5 * (pair.tries + 1.0));
                    self.surprise = self.surprise.max(-pair.tries * miss.ln());
                }
            } else if !pair.allowed && estimate.pairs[(node - 1) * actions..][..actions].iter().any(|pair| pair.allowed)
            {
                // A masked action can hide no prize.
                known = 1.0;
            }
        }
        self.steps.add(f64::from(tally.count - tally.lasts), known, reward, doubt);
        self.lasts.add(f64::from(tally.lasts), known, reward, doubt);
    }

    /// The chance that a prize on the type's way lies in some `part` of its steps.
    fn share(&self, part: fn(&Exposure) -> f64) -> f64 {
        let (steps, lasts) = (&self.steps, &self.lasts);
        0.5 * ((part(steps) + part(lasts)) / (steps.count + lasts.count).max(1.0) + part(lasts) / lasts.count.max(1.0))
    }

    fn untried(&self) -> f64 {
        self.share(|steps| steps.count - steps.tried).clamp(0.0, 1.0)
    }

    /// The chance that a prize on the type's way would still be unseen.
    fn unseen(&self) -> f64 {
        // A prize would have to be vast to matter on steps that few of the experts took, hence the square.
        ((2.0 * self.untried()).powi(2) + self.share(|steps| steps.doubted)).min(1.0)
    }

    /// How well the type's return matches the best known, from 0 to 1.
    fn matches(&self, experts: f64, tolerance: f64) -> f64 {
        let shortfall =
            self.best_return / self.known_starts.max(1.0) - (self.steps.total() + self.lasts.total()) / experts;
        let variance = tolerance * tolerance + self.variance / (experts * experts);
        (-0.5 * shortfall.max(0.0).powi(2) / variance).exp() * (1.0 - self.unseen())
    }
}

/// The posterior over hypotheses.
#[derive(Clone, GetSize)]
pub(super) struct Hypotheses {
    /// Settled and then hopeful: for no type, and then for each.
    weights: [[f64; 2]; MAX_TYPES + 1],
    kinds: usize,
    /// See [`Outlook::Hopeful`].
    ceiling: f64,
    boldness: f64,
}

impl Hypotheses {
    pub fn new(kinds: usize) -> Self {
        Self { weights: [[1.0; 2]; MAX_TYPES + 1], kinds, ceiling: 0.0, boldness: 1.0 }
    }

    /// `best` is the solved mean of the posterior. `advice` holds each type's log-likelihood of the
    /// experts' choices seen in this task, relative to the reference's.
    pub fn weigh(&mut self, prior: &TabularPrior, history: &History, estimate: &Estimate, best: &Plan, advice: &[f64]) {
        let spec = prior.spec;
        let (floor, bound) = (spec.scaled(spec.min_return), spec.scaled(spec.max_return));
        let starts = (1..).zip(&history.starts).filter(|(_, count)| **count > 0.0);
        let known = floor + weighted_mean(starts.map(|(node, &count)| (count, best.value(node) - floor)));

        // A bound that was passed is taken to be wrong by as much again.
        let headroom = (bound - known).abs().max(LEAST_HEADROOM);
        self.ceiling = known + headroom;
        let ventures = history.ventures;
        let cost = known - (ventures.total_return + floor.min(known)) / (ventures.count + 1.0);
        let promise = headroom / cost.max(1e-4 * headroom);
        let odds = (promise / EVEN_PROMISE).powi(3);
        self.boldness = promise.min(1.0).powi(2);

        let mut reviews = [Review::default(); MAX_TYPES];
        for tally in &prior.tallies {
            reviews[tally.kind as usize].add(tally, history, estimate, best, spec.actions);
        }
        let shares = &mut [0.0; MAX_TYPES + 1][..=self.kinds];
        shares[0] = (1.0 - prior.trust).max(1e-9).ln();
        for (share, (weight, advice)) in shares[1..].iter_mut().zip(prior.weights.iter().zip(advice)) {
            *share = (prior.trust * weight).ln() + advice;
        }
        softmax(shares);

        let reference = shares[0].max(1e-100);
        self.weights[0] = [reference, reference * odds / (1.0 + ventures.count / PATIENCE)];
        // With nothing left to try, a type may yet pay by its whole way where no one step does.
        let all_tried = estimate.pairs.iter().all(|pair| pair.tries > 0.0 || !pair.allowed);
        let episodes = history.starts.iter().sum::<f64>() / history.weight;
        let least_unseen = if all_tried { 2.0 / (10.0 + episodes) } else { 0.0 };
        let (mut best_match, mut matched) = (0.0_f64, 0.0);
        for (kind, review) in reviews[..self.kinds].iter().enumerate() {
            let moves_agree = (USUAL_SURPRISE - review.surprise).min(0.0).exp();
            let matches = moves_agree * review.matches(prior.sizes[kind].into(), NEAR * headroom);
            self.weights[kind + 1] = [matches, moves_agree * review.unseen().max(least_unseen) * odds]
                .map(|weight| weight * shares[kind + 1]);
            (best_match, matched) = (best_match.max(matches), matched + self.weights[kind + 1][0]);
        }
        // Experts cannot vouch against a gain that is small beside 1/β.
        let discernment = -(-prior.beta * headroom * (spec.max_return - spec.min_return)).exp_m1();
        let assurance = ASSURANCE * discernment * best_match * (1.0 - reference) / matched.max(1e-100);
        for ([settled, hopeful], review) in self.weights[1..=self.kinds].iter_mut().zip(&reviews) {
            // A plan counts only on what was tried, so the rest of a matching type's way must be walked.
            *hopeful += *settled * assurance * review.untried();
            *settled *= assurance * (1.0 - review.untried());
        }
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.ceiling, self.boldness, self.weights()))
    }

    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        (self.ceiling, self.boldness) = input.take()?;
        input.fill("the hypotheses", self.weights[..=self.kinds].as_flattened_mut())?;
        let valid = self.weights().iter().all(|weight| (0.0..1e100).contains(weight)) && self.weights[0][0] > 0.0;
        ensure!(valid && (0.0..=1.0).contains(&self.boldness), InvalidFile, "the hypotheses are malformed");
        check_finite("the ceiling", self.ceiling)
    }

    /// The weights, in the order of [`Self::at`].
    pub fn weights(&self) -> &[f64] {
        self.weights[..=self.kinds].as_flattened()
    }

    /// The type whose experts had this task, if any did, and whether a better return is still to be found.
    pub fn at(&self, index: usize) -> (Option<usize>, Outlook) {
        let hopeful = Outlook::Hopeful { ceiling: self.ceiling, boldness: self.boldness };
        ((index / 2).checked_sub(1), if index % 2 == 1 { hopeful } else { Outlook::Settled })
    }

    /// The type that has most weight, settled or hopeful.
    pub fn likeliest_kind(&self) -> Option<usize> {
        let weight = |kind: &usize| self.weights[kind + 1].iter().sum::<f64>();
        (0..self.kinds).max_by(|left, right| weight(left).total_cmp(&weight(right)))
    }
}
