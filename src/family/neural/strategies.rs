//! Thompson sampling over ways to play an episode, judged by the returns that each has earned.
//!
//! A strategy's mean return is uniform between the return bounds a priori, and the experts tilt the
//! chance of being best: `P(i is best) ∝ weight_i · ∫ f_i(x) Π_{j≠i} F_j(x) dx`. Returns here run
//! from 0 at `min_return` to 1 at `max_return`.

use get_size2::GetSize;

use super::prior::NeuralPrior;
use crate::codec::{Decoder, Encoder};
use crate::error::{Result, ensure};
use crate::math::slices::{add_scaled, log_sum_exp, max, softmax};
use crate::memory;

/// A member of the ensemble plays alone.
pub(super) const FREE: usize = 0;
/// A member plays, leaning toward a type's choices.
pub(super) const GUIDED: usize = 1;
/// From here on, a type plays alone.
pub(super) const FIRST_TYPE: usize = 2;

/// The share of the fitted prior that goes to [`GUIDED`].
const GUIDED_SHARE: f64 = 0.1;
/// Until a strategy's returns have shown their noise, it is taken to be this.
const FIRST_NOISE: f64 = 0.1;
/// After this many episodes, the logarithms of the experts' weights count half.
const YIELDING_EPISODES: f64 = 100.0;
/// After this many of its own episodes, the chance that a learner is still improving is a half.
const HOPEFUL_EPISODES: f64 = 30.0;
/// A learner is judged on about its latest this many episodes, or on one in this many if that is more.
const RECENT: f64 = 8.0;
/// The bounds on the logarithm of the factor on the prior's guidance.
const LOG_GUIDANCE: (f64, f64) = (-12.0, 5.0);
/// That logarithm falls by this after a guided episode that matches the best type.
const LOOSENING: f64 = 0.25;
/// A return this near `max_return` is taken to leave nothing to learn.
const HINT_SLACK: f64 = 0.02;
/// A learner's practice halves after this many of its own episodes.
const PRACTICE_EPISODES: f64 = 200.0;
/// After this many episodes, a task affords half as many trials as one that never ends.
const YOUNG_EPISODES: f64 = 1000.0;
/// A type is credited with others' episodes until it has this many returns.
const FIRST_IMPRESSIONS: f64 = 2.0;
pub(super) const MAX_RETURN: f64 = 1e6;
/// A strategy's log-likelihood stays within this of the best's, so that it can recover.
const MAX_DOUBT: f64 = 50.0;
/// The quadrature's nodes close in on the leader's mean from both sides, halving the distance.
const NODES: usize = 32;

#[derive(Clone, Copy, Default, GetSize)]
struct Record {
    episodes: f64,
    /// The total weight of the returns, their mean, and their sum of squares around it.
    weight: f64,
    mean: f64,
    squares: f64,
    /// Of the experts' choices seen in this task.
    log_likelihood: f64,
}

impl Record {
    fn is_tried(&self) -> bool {
        self.weight > 1e-3
    }

    fn standard_error(&self) -> f64 {
        (FIRST_NOISE * FIRST_NOISE + self.squares).sqrt() / self.weight
    }

    /// A return that the strategy probably reaches: one standard error below its mean.
    fn assured(&self) -> f64 {
        if self.is_tried() && self.weight >= 0.5 { self.mean - self.standard_error() } else { 0.2 }
    }

    /// The posterior distribution function of the mean return, at nodes that span its support.
    ///
    /// An untried strategy may earn anything with the chance `promise`, and otherwise earns the least.
    fn distribution(&self, nodes: &[f64; NODES], learns: bool, promise: f64) -> [f64; NODES] {
        let (bottom, top) = (nodes[0], nodes[NODES - 1]);
        let uniform_from = |low: f64, node: f64| ((node - low) / (top - low).max(1e-12)).max(0.0);
        if !self.is_tried() {
            return nodes.map(|node| 1.0 - promise * (1.0 - uniform_from(bottom, node)));
        }
        // Student's t with two degrees of freedom forgives one unlucky return. More returns thin its tails.
        let (per_error, thinning) = (1.0 / self.standard_error(), (1.0 - 1.0 / self.weight).max(0.0) / 6.0);
        let student = nodes.map(|node| {
            let errors = (node - self.mean) * per_error;
            let stretched = errors * (1.0 + thinning * errors * errors);
            stretched / (2.0 + stretched * stretched).sqrt()
        });
        let hope = if learns { HOPEFUL_EPISODES / (HOPEFUL_EPISODES + self.episodes) } else { 0.0 };
        let (floor, scale) = (self.mean.min(top - 1e-9), (1.0 - hope) / (student[NODES - 1] - student[0]).max(1e-300));
        std::array::from_fn(|at| {
            scale * (student[at] - student[0]) + hope * (1.0 - (1.0 - uniform_from(floor, nodes[at])).powi(2))
        })
    }
}

/// The tried strategy with the best assured return.
fn leader(records: &[Record]) -> Option<&Record> {
    records.iter().filter(|record| record.is_tried()).max_by(|left, right| left.assured().total_cmp(&right.assured()))
}

#[derive(GetSize)]
pub(super) struct Strategies {
    records: Vec<Record>,
    episodes: f64,
    log_guidance: f64,
    chances: Vec<f64>,
    /// `chances` holds what [`Self::chances`] would find.
    is_current: bool,
    /// For each strategy, the log-evidence from its neighbours' returns.
    evidence: Vec<f64>,
    /// For each strategy, its rate of being the best within each cell of the quadrature.
    hazards: Vec<[f64; NODES]>,
}

impl Strategies {
    pub fn new(types: usize) -> Result<Self> {
        let count = if types == 0 { 1 } else { FIRST_TYPE + types };
        Ok(Self {
            records: memory::filled(count, Record::default())?,
            episodes: 0.0,
            log_guidance: 0.0,
            chances: memory::filled(count, 0.0)?,
            is_current: false,
            evidence: memory::filled(count, 0.0)?,
            hazards: memory::filled(count, [0.0; NODES])?,
        })
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Counts one episode's return for the strategy `drawn`, and as a first impression of those that `agreed`.
    ///
    /// It is no more than that because agreement depends on how an episode went, so its returns are a biased sample.
    pub fn credit(&mut self, earned: f64, drawn: Option<usize>, agreed: impl Fn(usize) -> bool) {
        self.is_current = false;
        self.episodes += 1.0;
        for (strategy, record) in self.records.iter_mut().enumerate() {
            if drawn != Some(strategy) && !(agreed(strategy) && record.weight < FIRST_IMPRESSIONS) {
                continue;
            }
            let kept = if strategy < FIRST_TYPE { 1.0 - 1.0 / RECENT.max(record.episodes / RECENT) } else { 1.0 };
            let offset = earned - record.mean;
            record.episodes += 1.0;
            record.weight = kept * record.weight + 1.0;
            record.mean = (record.mean + offset / record.weight).clamp(-MAX_RETURN, MAX_RETURN);
            record.squares = kept * record.squares + offset * offset * (1.0 - 1.0 / record.weight);
        }
    }

    /// Weighs the types, and [`FREE`], by the log-likelihood that each gives an expert's choice.
    pub fn witness(&mut self, free: f64, types: impl Iterator<Item = f64>) {
        self.is_current = false;
        self.records[FREE].log_likelihood += free;
        self.records[FIRST_TYPE..].iter_mut().zip(types).for_each(|(record, term)| record.log_likelihood += term);
        self.records[GUIDED].log_likelihood = f64::MIN;
        let best = self.records.iter().map(|record| record.log_likelihood).fold(f64::MIN, f64::max);
        self.records
            .iter_mut()
            .for_each(|record| record.log_likelihood = (record.log_likelihood - best).max(-MAX_DOUBT));
    }

    pub fn forget(&mut self, kept: f64) {
        self.is_current = false;
        self.episodes *= kept;
        self.log_guidance *= kept;
        for Record { episodes, weight, squares, log_likelihood, .. } in &mut self.records {
            [episodes, weight, squares, log_likelihood].into_iter().for_each(|evidence| *evidence *= kept);
        }
    }

    /// The share of the range of returns that the leading strategy earns.
    pub fn attained(&self) -> f64 {
        leader(&self.records).map_or(0.0, |record| record.mean.clamp(0.0, 1.0))
    }

    /// The factor on the prior's guidance.
    pub fn guidance(&self) -> f64 {
        self.log_guidance.exp()
    }

    /// Loosens the guidance after a guided episode, unless that fell well short of the best type.
    pub fn adapt_guidance(&mut self, earned: f64) {
        let Some(leader) = leader(&self.records[FIRST_TYPE..]) else { return };
        let needed = !self.records[FREE].is_tried() || self.records[FREE].assured() < leader.mean;
        let shortfall = if needed { (leader.mean - earned) / (1.0 - leader.mean).max(0.05) } else { 0.0 };
        let change = shortfall.clamp(-1.0, 1.0) - LOOSENING;
        self.log_guidance = (self.log_guidance + change).clamp(LOG_GUIDANCE.0, LOG_GUIDANCE.1);
    }

    /// Each strategy's chance of being the best. None is zero, unless the prior rules it out.
    pub fn chances(&mut self, prior: &NeuralPrior) -> &[f64] {
        if self.records.len() == 1 {
            self.chances[FREE] = 1.0;
        } else if !self.is_current {
            self.find_chances(prior);
            self.is_current = true;
        }
        &self.chances
    }

    fn find_chances(&mut self, prior: &NeuralPrior) {
        self.tilt(prior);
        let nodes = self.nodes();
        // The chance that every mean is below each node, and the sum of the hazards in the cell below it.
        let (mut all_below, mut total_hazards) = ([1.0; NODES], [1e-300; NODES]);
        for (strategy, (record, hazards)) in self.records.iter().zip(&mut self.hazards).enumerate() {
            // As a mere weight, the evidence against an untried type would yield once all nearer ones were tried.
            let evidence = if record.is_tried() { 0.0 } else { self.evidence[strategy] };
            self.chances[strategy] -= evidence;
            let below = record.distribution(&nodes, strategy < FIRST_TYPE, evidence.exp());
            all_below.iter_mut().zip(below).for_each(|(all, below)| *all *= below);
            for at in 1..NODES {
                hazards[at] = (below[at] - below[at - 1]).max(0.0) / (below[at] + below[at - 1]).max(1e-300);
                total_hazards[at] += hazards[at];
            }
        }
        let shares: [f64; NODES] =
            std::array::from_fn(|at| (all_below[at] - all_below[at.saturating_sub(1)]).max(0.0) / total_hazards[at]);
        for (chance, hazards) in self.chances.iter_mut().zip(&self.hazards) {
            *chance += hazards.iter().zip(shares).map(|(hazard, share)| hazard * share).sum::<f64>().max(1e-100).ln();
        }
        softmax(&mut self.chances);
        let practice = [FREE, GUIDED].map(|learner| self.practice(learner, prior));
        self.chances.iter_mut().for_each(|chance| *chance *= 1.0 - practice[FREE] - practice[GUIDED]);
        self.chances.iter_mut().zip(practice).for_each(|(chance, practice)| *chance += practice);
        // A guide is drawn among the types, however little they are trusted.
        self.chances[FIRST_TYPE..].iter_mut().for_each(|chance| *chance = chance.max(1e-300));
    }

    /// The share of episodes that a learner gets however it has done, since it improves only by playing.
    fn practice(&self, learner: usize, prior: &NeuralPrior) -> f64 {
        let (record, Some(best)) = (&self.records[learner], leader(&self.records[FIRST_TYPE..])) else { return 0.0 };
        if learner == FREE && prior.trust == 1.0 {
            return 0.0;
        }
        let earned = if record.is_tried() { record.mean } else { 0.0 };
        0.5 * self.affordable(best.mean, earned) * PRACTICE_EPISODES / (PRACTICE_EPISODES + record.episodes)
    }

    /// The share of episodes that may earn `trial` instead of `usual`, for the sake of learning.
    ///
    /// They then lose about what `usual` leaves unearned, and less while the task is young and may soon end.
    pub fn affordable(&self, usual: f64, trial: f64) -> f64 {
        let (gain, cost) = ((1.0 - HINT_SLACK - usual).max(0.0), (usual - trial).max(0.0) + HINT_SLACK);
        gain / (gain + cost) * self.episodes / (self.episodes + YOUNG_EPISODES)
    }

    /// The strategy to use without exploring, and the type to guide it.
    pub fn best(&mut self, prior: &NeuralPrior) -> (usize, usize) {
        if self.records.len() == 1 {
            return (FREE, 0);
        }
        self.tilt(prior);
        // The tilt decides among the untried, and rules out what experts' choices have refuted.
        let likeliest = max(&self.chances);
        let merit = |strategy: usize| {
            let doubt = likeliest - self.chances[strategy];
            self.records[strategy].assured() - 1e-6 * doubt - (doubt - MAX_DOUBT / 4.0).max(0.0)
        };
        let best_from = |first| (first..self.len()).max_by(|&a, &b| merit(a).total_cmp(&merit(b))).unwrap_or(first);
        (best_from(FREE), best_from(FIRST_TYPE) - FIRST_TYPE)
    }

    /// Fills `chances` with the logarithms of the strategies' weights.
    fn tilt(&mut self, prior: &NeuralPrior) {
        self.is_current = false;
        let heed = YIELDING_EPISODES / (YIELDING_EPISODES + self.episodes);
        let (learners, types) = self.chances.split_at_mut(FIRST_TYPE);
        let (trusted, records) = (prior.trust.ln() + (1.0 - GUIDED_SHARE).ln(), &self.records[FIRST_TYPE..]);
        // Likeness moves weight among the types, and takes none from the members.
        prior.likeness.evidence(records.iter().map(|record| record.is_tried().then_some(record.mean)), types);
        self.evidence[FIRST_TYPE..].copy_from_slice(types);
        add_scaled(types, 1.0, &prior.log_weights);
        let total = log_sum_exp(types);
        types.iter_mut().zip(records).for_each(|(chance, record)| *chance += record.log_likelihood - total);
        learners[GUIDED] = heed * (prior.trust.ln() + GUIDED_SHARE.ln()) + log_sum_exp(types);
        learners[FREE] = heed * (1.0 - prior.trust).ln() + self.records[FREE].log_likelihood;
        for (chance, log_weight) in types.iter_mut().zip(&prior.log_weights) {
            *chance += heed * (trusted + log_weight) - log_weight;
        }
    }

    fn nodes(&self) -> [f64; NODES] {
        let tried = || self.records.iter().filter(|record| record.is_tried());
        let centre = leader(&self.records).map_or(0.5, |record| record.mean);
        // The bounds are hints: means beyond them push them out by as much again.
        let bottom = tried().map(|record| 2.0 * record.mean).fold(0.0, f64::min);
        let top = tried().map(|record| 2.0 * record.mean - 1.0).fold(1.0, f64::max);
        std::array::from_fn(|at| {
            let (end, halvings) = if at < NODES / 2 { (bottom, at) } else { (top, NODES - 1 - at) };
            centre + (end - centre) / f64::from(1 << halvings)
        })
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.episodes, self.log_guidance))?;
        self.records.iter().try_for_each(|&Record { episodes, weight, mean, squares, log_likelihood }| {
            output.put(&[episodes, weight, mean, squares, log_likelihood])
        })
    }

    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        let is_amount = |value: f64| (0.0..=1e40).contains(&value);
        (self.episodes, self.log_guidance) = input.take()?;
        let valid = (LOG_GUIDANCE.0..=LOG_GUIDANCE.1).contains(&self.log_guidance);
        ensure!(valid, InvalidFile, "the guidance is out of range");
        for record in &mut self.records {
            let [episodes, weight, mean, squares, log_likelihood]: [f64; 5] = input.take()?;
            let valid = [self.episodes, episodes, weight, squares].into_iter().all(is_amount)
                && mean.abs() <= MAX_RETURN
                && (-MAX_DOUBT..=0.0).contains(&log_likelihood);
            ensure!(valid, InvalidFile, "a strategy's returns are out of range");
            *record = Record { episodes, weight, mean, squares, log_likelihood };
        }
        Ok(())
    }
}
