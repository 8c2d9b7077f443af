//! Who was right, and whether something better is still to be found: the weights that an episode is drawn by.

use get_size2::GetSize;
use rand::RngExt;
use rand::distr::OpenClosed01;
use serde::{Deserialize, Serialize};

use super::TabularSpec;
use super::estimate::{Estimate, weighted_mean};
use super::history::History;
use super::plan::{Hope, Outlook, Plan};
use super::prior::TabularPrior;
use super::review::{Verdict, verdicts};
use super::team::Team;
use super::types::MAX_TYPES;
use super::walks::Returns;
use crate::codec::{Decoder, Encoder};
use crate::error::{Result, check_all_finite, ensure};
use crate::math::random::{Generator, categorical};
use crate::math::slices::softmax;

/// A hopeful episode and a settled one are even when the headroom is this share of what a venture costs.
const EVEN_PROMISE: f64 = 0.2;
/// Hope under the reference halves over this many ventures.
const PATIENCE: f64 = 100.0;
/// The chance of doubting every action, however well tried, halves over this many episodes.
const BOLD_EPISODES: f64 = 10.0;
/// The Bayes factor for a type that earns the best known return, against that being luck.
const ASSURANCE: f64 = 30.0;
/// Once all is tried, that factor grows by the odds for hope over `SLACK_ODDS`, up to a headroom of `LOOSEST` costs.
const SLACK_ODDS: f64 = 30.0;
const LOOSEST: f64 = 10.0;
/// An unseen result is hoped to gain this share of the rewards' range, and at least this share of the headroom.
const SURPRISE: f64 = 0.25;
const LEAST_SURPRISE: f64 = 0.005;
/// An untried action is worth this share of the headroom more at the start of an episode than at its end.
const URGENCY: f64 = 0.5;
/// Imitating costs at least this share of what a venture does.
const LEAST_IMITATION_COST: f64 = 0.25;
/// The least headroom, so that a bound which was met by chance does not end all exploring.
const LEAST_HEADROOM: f64 = 0.01;

/// The posterior over hypotheses.
#[derive(Clone, GetSize)]
pub(super) struct Hypotheses {
    /// Settled and then hopeful: for no type, and then for each.
    weights: [[f64; 2]; MAX_TYPES + 1],
    kinds: usize,
    prospect: Prospect,
}

/// What there is to gain and to lose by exploring.
#[derive(Clone, Copy, Default, GetSize, Serialize, Deserialize)]
struct Prospect {
    /// The best return that is known to be possible.
    known: f64,
    /// How much more there may be to earn.
    headroom: f64,
    /// How much less an episode earns when it tries something new.
    cost: f64,
    episodes: f64,
    /// The least that an unseen result is hoped to gain. Draws of the gain have a heavy tail.
    surprise: f64,
}

impl Prospect {
    fn new(spec: TabularSpec, history: &History, estimate: &Estimate, best: &Plan) -> Self {
        let (floor, bound) = (spec.scaled(spec.min_return), spec.scaled(spec.max_return));
        let starts = (1..).zip(&history.starts).filter(|(_, count)| **count > 0.0);
        let known = floor + weighted_mean(starts.map(|(node, &count)| (count, best.value(node) - floor)));
        // A bound that was passed is taken to be wrong by as much again.
        let headroom = (bound - known).abs().max(LEAST_HEADROOM);
        // Ventures are taken to have begun with one that earned the least.
        let cost = known - (history.ventures.total_return + floor.min(known)) / (history.ventures.count + 1.0);
        let cost = cost.max(1e-4 * headroom);
        // Bounds are often far too wide, so a surprise is sized by the returns and rewards seen.
        let surprise = cost.min(SURPRISE * estimate.reward_range).max(LEAST_SURPRISE * headroom);
        Self { known, headroom, cost, episodes: history.episodes(), surprise }
    }

    fn draw_hope(&self, generator: &mut Generator) -> Hope {
        let Self { known, headroom, cost, episodes, surprise } = *self;
        let promise = (headroom / cost).powi(2);
        let surprise = surprise / generator.sample::<f64, _>(OpenClosed01);
        Hope {
            untried: known + headroom,
            unseen: known + surprise.min(headroom),
            urgency: URGENCY * headroom,
            is_bold: generator.random::<f64>() < promise / (1.0 + episodes / BOLD_EPISODES),
            wariness: promise.min(1.0),
        }
    }
}

impl Hypotheses {
    pub fn new(kinds: usize) -> Self {
        Self { weights: [[1.0; 2]; MAX_TYPES + 1], kinds, prospect: Prospect::default() }
    }

    /// `best` is the solved mean of the posterior. `advice` holds each type's log-likelihood of the
    /// experts' choices seen in this task, relative to the reference's.
    pub fn weigh(
        &mut self,
        prior: &TabularPrior,
        history: &History,
        estimate: &Estimate,
        best: &Plan,
        advice: &[f64],
        walks: &[Returns],
    ) {
        let spec = prior.spec;
        self.prospect = Prospect::new(spec, history, estimate, best);
        let Prospect { known, headroom, cost, .. } = self.prospect;
        let odds = |headroom: f64, cost: f64| (headroom / (EVEN_PROMISE * cost)).min(1e9).powi(3);

        let shares = &mut [0.0; MAX_TYPES + 1][..=self.kinds];
        shares[0] = (1.0 - prior.trust).max(1e-9).ln();
        for (share, (weight, advice)) in shares[1..].iter_mut().zip(prior.weights.iter().zip(advice)) {
            *share = (prior.trust * weight).ln() + advice;
        }
        softmax(shares);
        let reference = shares[0].max(1e-100);
        self.weights[0] = [reference, reference * odds(headroom, cost) / (1.0 + history.ventures.count / PATIENCE)];

        // The types that match share one assurance, which is that of the best match however rare its type.
        let verdicts = verdicts(prior, history, estimate, best, walks, headroom, cost);
        let judged = || shares[1..].iter().zip(&verdicts);
        let best_match = judged().map(|(_, verdict)| verdict.matches).fold(0.0, f64::max);
        let matched: f64 = judged().map(|(share, verdict)| share * verdict.matches).sum();
        // Where most types turn out to do well, trying one more costs little.
        let loss = |verdict: &Verdict| verdict.seen * verdict.shortfall.min(cost) + (1.0 - verdict.seen) * cost;
        let imitation_cost =
            weighted_mean(judged().map(|(&share, verdict)| (share, loss(verdict)))).max(LEAST_IMITATION_COST * cost);
        // Experts cannot vouch against a gain that is small beside 1/β.
        let discernment = -(-prior.beta * headroom * (spec.max_return - spec.min_return)).exp_m1();
        // With nothing left to try, headroom is more likely a loose bound than a prize that the experts missed too.
        let slack = if estimate.all_tried { odds(headroom.min(LOOSEST * cost), cost) / SLACK_ODDS } else { 0.0 };
        let assurance = (1.0 + best_match.powi(2) * slack) * ASSURANCE * discernment * best_match * (1.0 - reference)
            / matched.max(1e-100);
        for (weights, (share, verdict)) in self.weights[1..].iter_mut().zip(judged()) {
            // A plan counts only on what was tried, so the rest of a matching type's way must be walked.
            let assured = share * verdict.matches * assurance;
            // Its experts may begin where the agent does worse than elsewhere.
            let lag = verdict.best_return.map_or(0.0, |best_return| (known - best_return).max(0.0));
            let hoped = share * verdict.promises * odds(headroom + lag, imitation_cost);
            *weights = [assured * (1.0 - verdict.untried), assured * verdict.untried + hoped];
        }
    }

    /// The types whose experts had this task, if any did, and whether a better return is still to be found.
    pub fn draw(&self, prior: &TabularPrior, generator: &mut Generator) -> (Team, Outlook) {
        let index = categorical(generator, self.weights(), self.weights().iter().sum());
        let outlook =
            if index % 2 == 1 { Outlook::Hopeful(self.prospect.draw_hope(generator)) } else { Outlook::Settled };
        let pick = |options: &[f64]| categorical(generator, options, options.iter().sum());
        (Team::gather(prior, &self.weights[..=self.kinds], (index / 2).checked_sub(1), pick), outlook)
    }

    /// The types that have most weight, settled or hopeful.
    pub fn likeliest(&self, prior: &TabularPrior) -> Team {
        let weight = |kind: &usize| self.weights[kind + 1].iter().sum::<f64>();
        let first = (0..self.kinds).max_by(|left, right| weight(left).total_cmp(&weight(right)));
        Team::gather(prior, &self.weights[..=self.kinds], first, |options| {
            (1..options.len()).fold(0, |best, index| if options[index] > options[best] { index } else { best })
        })
    }

    fn weights(&self) -> &[f64] {
        self.weights[..=self.kinds].as_flattened()
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.prospect, self.weights()))
    }

    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        self.prospect = input.take()?;
        input.fill("the hypotheses", self.weights[..=self.kinds].as_flattened_mut())?;
        let Prospect { known, headroom, cost, episodes, surprise } = self.prospect;
        let valid = self.weights().iter().all(|weight| (0.0..1e100).contains(weight)) && self.weights[0][0] > 0.0;
        ensure!(valid, InvalidFile, "the hypotheses are malformed");
        check_all_finite("the prospect", &[known, headroom, cost, episodes, surprise])
    }
}
