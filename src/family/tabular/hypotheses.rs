//! Who was right, and whether something better is still to be found: the weights that an episode is drawn by.

use get_size2::GetSize;
use rand::RngExt;

use super::estimate::{Estimate, weighted_mean};
use super::history::History;
use super::plan::{Outlook, Plan};
use super::prior::TabularPrior;
use super::review::verdicts;
use super::types::MAX_TYPES;
use crate::codec::{Decoder, Encoder};
use crate::error::{Result, check_finite, ensure};
use crate::math::random::{Generator, categorical};
use crate::math::slices::softmax;

/// A hopeful episode and a settled one are even when the headroom is this share of what a venture costs.
const EVEN_PROMISE: f64 = 0.25;
/// Hope under the reference halves over this many ventures.
const PATIENCE: f64 = 100.0;
/// The chance of doubting every action, however well tried, halves over this many episodes.
const BOLD_EPISODES: f64 = 10.0;
/// The Bayes factor for a type that earns the best known return, against that being luck.
const ASSURANCE: f64 = 30.0;
/// The least headroom, so that a bound which was met by chance does not end all exploring.
const LEAST_HEADROOM: f64 = 0.01;

/// The posterior over hypotheses.
#[derive(Clone, GetSize)]
pub(super) struct Hypotheses {
    /// Settled and then hopeful: for no type, and then for each.
    weights: [[f64; 2]; MAX_TYPES + 1],
    kinds: usize,
    /// The best known return plus the headroom, which is how much more there may be to earn.
    ceiling: f64,
    /// The chance that a hopeful episode doubts every action alike.
    boldness: f64,
    /// How much the others doubt an action that was tried once.
    wariness: f64,
}

impl Hypotheses {
    pub fn new(kinds: usize) -> Self {
        Self { weights: [[1.0; 2]; MAX_TYPES + 1], kinds, ceiling: 0.0, boldness: 1.0, wariness: 1.0 }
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
        // Ventures are taken to have begun with one that earned the least.
        let ventures = history.ventures;
        let cost = known - (ventures.total_return + floor.min(known)) / (ventures.count + 1.0);
        let promise = headroom / cost.max(1e-4 * headroom);
        let odds = (promise / EVEN_PROMISE).powi(3);
        self.ceiling = known + headroom;
        self.boldness = (promise * promise / (1.0 + history.episodes() / BOLD_EPISODES)).min(1.0);
        self.wariness = (promise * promise).min(1.0);

        let shares = &mut [0.0; MAX_TYPES + 1][..=self.kinds];
        shares[0] = (1.0 - prior.trust).max(1e-9).ln();
        for (share, (weight, advice)) in shares[1..].iter_mut().zip(prior.weights.iter().zip(advice)) {
            *share = (prior.trust * weight).ln() + advice;
        }
        softmax(shares);
        let reference = shares[0].max(1e-100);
        self.weights[0] = [reference, reference * odds / (1.0 + ventures.count / PATIENCE)];

        // The types that match share one assurance, which is that of the best match however rare its type.
        let verdicts = verdicts(prior, history, estimate, best, headroom);
        let judged = || shares[1..].iter().zip(&verdicts);
        let best_match = judged().map(|(_, verdict)| verdict.matches).fold(0.0, f64::max);
        let matched: f64 = judged().map(|(share, verdict)| share * verdict.matches).sum();
        // Experts cannot vouch against a gain that is small beside 1/β.
        let discernment = -(-prior.beta * headroom * (spec.max_return - spec.min_return)).exp_m1();
        let assurance = ASSURANCE * discernment * best_match * (1.0 - reference) / matched.max(1e-100);
        for (weights, (share, verdict)) in self.weights[1..].iter_mut().zip(judged()) {
            // A plan counts only on what was tried, so the rest of a matching type's way must be walked.
            let assured = share * verdict.matches * assurance;
            *weights = [assured * (1.0 - verdict.untried), assured * verdict.untried + share * verdict.promises * odds];
        }
    }

    /// The type whose experts had this task, if any did, and whether a better return is still to be found.
    pub fn draw(&self, generator: &mut Generator) -> (Option<usize>, Outlook) {
        let index = categorical(generator, self.weights(), self.weights().iter().sum());
        let outlook = match index % 2 {
            0 => Outlook::Settled,
            _ => {
                let is_bold = generator.random::<f64>() < self.boldness;
                Outlook::Hopeful { ceiling: self.ceiling, is_bold, wariness: self.wariness }
            }
        };
        ((index / 2).checked_sub(1), outlook)
    }

    /// The type that has most weight, settled or hopeful.
    pub fn likeliest_kind(&self) -> Option<usize> {
        let weight = |kind: &usize| self.weights[kind + 1].iter().sum::<f64>();
        (0..self.kinds).max_by(|left, right| weight(left).total_cmp(&weight(right)))
    }

    fn weights(&self) -> &[f64] {
        self.weights[..=self.kinds].as_flattened()
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.ceiling, self.boldness, self.wariness, self.weights()))
    }

    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        (self.ceiling, self.boldness, self.wariness) = input.take()?;
        input.fill("the hypotheses", self.weights[..=self.kinds].as_flattened_mut())?;
        let valid = self.weights().iter().all(|weight| (0.0..1e100).contains(weight))
            && self.weights[0][0] > 0.0
            && [self.boldness, self.wariness].iter().all(|chance| (0.0..=1.0).contains(chance));
        ensure!(valid, InvalidFile, "the hypotheses are malformed");
        check_finite("the ceiling", self.ceiling)
    }
}
