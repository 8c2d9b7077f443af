//! Judges each expert type by what the agent has found on its way.
//!
//! A type's return is linear in the rewards, since its demonstrations say how often it takes each
//! action in each state. So judging it needs no plan of its own.

use super::estimate::Estimate;
use super::history::History;
use super::plan::Plan;
use super::prior::TabularPrior;
use super::types::{MAX_TYPES, Tally};
use super::walks::Returns;

/// A type earns the best known return if it falls short by about this share of the headroom or cost.
const NEAR: f64 = 0.1;
/// The chance that a type's prize is still unseen falls 32-fold over its first this many walks.
const FADING_WALKS: f64 = 3.0;
/// A surprise in the moves counts against a type beyond this many nats.
const USUAL_SURPRISE: f64 = 2.0;

/// The evidence about a type.
#[derive(Clone, Copy, Default)]
pub(super) struct Verdict {
    /// From 0 to 1: that it earns the best known return.
    pub matches: f64,
    /// That it earns more, by a prize not yet seen.
    pub promises: f64,
    /// The share of its way that the agent has not tried.
    pub untried: f64,
    /// That its return is known at all, and how far that is below the best known.
    pub seen: f64,
    pub shortfall: f64,
    /// The best known return from where its experts began, if the agent has been there.
    pub best_return: Option<f64>,
}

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

    fn best_known(&self) -> f64 {
        self.best_return / self.known_starts.max(1.0)
    }

    /// How far the type's return is below the best known.
    fn shortfall(&self, experts: f64) -> f64 {
        (self.best_known() - (self.steps.total() + self.lasts.total()) / experts).max(0.0)
    }

    fn verdict(&self, experts: f64, walks: Returns, consistency: f64, stakes: Stakes) -> Verdict {
        let Stakes { headroom, cost, least_unseen } = stakes;
        let fade = (1.0 + walks.count / FADING_WALKS).powi(-5);
        let (shortfall, unseen, untried) = (self.shortfall(experts), fade * self.unseen(), self.untried());
        // Experts who dither, or whose moves do not happen here, say little about this task.
        let credit = consistency * (USUAL_SURPRISE - self.surprise).min(0.0).exp();
        let tolerance = (NEAR * headroom.min(cost)).powi(2);
        let mut squared_gap = shortfall * shortfall / (tolerance + self.variance / (experts * experts));
        if walks.count >= 1.0 {
            // The experts' visits are those of their own tasks, so the agent's walks may show a wider gap.
            let variance = (walks.scatter + 2.0 * cost * cost) / walks.count.powi(2);
            squared_gap = squared_gap.max((self.best_known() - walks.mean).max(0.0).powi(2) / (tolerance + variance));
        }
        let nearness = (-0.5 * squared_gap).exp();
        // A prize must first make up for what the tried steps are known to lose.
        let within_reach = (-shortfall * (1.0 - 2.0 * untried).max(0.0) / headroom.min(0.5 * cost)).exp();
        Verdict {
            matches: credit * consistency * nearness * (1.0 - unseen),
            promises: credit * within_reach * unseen.max(nearness * fade * least_unseen),
            untried,
            seen: 1.0 - unseen,
            shortfall,
            best_return: (self.known_starts > 0.0).then(|| self.best_known()),
        }
    }
}

/// What all types are judged against.
#[derive(Clone, Copy)]
struct Stakes {
    /// How much more than the best known return there may be to earn.
    headroom: f64,
    /// How much less an episode earns when it tries something new.
    cost: f64,
    /// The chance of an unseen prize on a way that has been tried in full.
    least_unseen: f64,
}

/// Judges each type. `best` is the solved mean of the posterior.
pub(super) fn verdicts(
    prior: &TabularPrior,
    history: &History,
    estimate: &Estimate,
    best: &Plan,
    walks: &[Returns],
    headroom: f64,
    cost: f64,
) -> [Verdict; MAX_TYPES] {
    let mut reviews = [Review::default(); MAX_TYPES];
    for tally in &prior.tallies {
        reviews[tally.kind as usize].add(tally, history, estimate, best, prior.spec.actions);
    }
    // With nothing left to try, a type may yet pay by its whole way where no one step does.
    let least_unseen = if estimate.all_tried { 2.0 / (10.0 + history.episodes()) } else { 0.0 };
    let stakes = Stakes { headroom, cost, least_unseen };
    let mut verdicts = [Verdict::default(); MAX_TYPES];
    for (kind, &experts) in prior.sizes.iter().enumerate() {
        verdicts[kind] = reviews[kind].verdict(experts.into(), walks[kind], prior.consistencies[kind], stakes);
    }
    verdicts
}
