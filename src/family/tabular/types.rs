//! Expert types: what each did in each state, and the likelihood of a choice under each.

use get_size2::GetSize;
use serde::{Deserialize, Serialize};

use crate::data::{Episode, Observation};

/// The most types in a prior.
pub(super) const MAX_TYPES: usize = 128;

/// How often the experts of one type took one action in one state. Lists are sorted by these three.
#[derive(Clone, Copy, Debug, Default, GetSize, Serialize, Deserialize)]
pub(super) struct Tally {
    pub state: u32,
    pub kind: u32,
    pub action: u32,
    pub count: u32,
    /// How many of those choices began a demonstration, and how many ended one.
    pub firsts: u32,
    pub lasts: u32,
    /// The state that most often followed, and how often it did.
    pub next: u32,
    pub arrivals: u32,
}

impl Tally {
    pub fn key(&self) -> (u32, u32, u32) {
        (self.state, self.kind, self.action)
    }
}

/// The tallies of one state, out of a sorted list.
pub(super) fn at_state(tallies: &[Tally], state: usize) -> &[Tally] {
    let rest = &tallies[tallies.partition_point(|tally| (tally.state as usize) < state)..];
    &rest[..rest.partition_point(|tally| tally.state as usize == state)]
}

/// What is explained of a demonstration.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    Choices,
    /// Where it ended too, which alone tells a short way from a long one that runs over it.
    ChoicesAndEnds,
}

/// The likelihood of some choices under every type, relative to that under all experts pooled.
///
/// Type `k` chooses by `(n_ksa + κ·p_sa) / (n_ks + κ)`, where `p_sa` is the pooled policy and `κ` the
/// `blending`. So a type gains nothing from a choice that all experts make, or where it has never been.
pub(super) struct Likelihood {
    actions: usize,
    blending: f64,
    log_reference: f64,
    log_pooled: f64,
    /// Each type's ratio is `ratios · exp(log_ratios)`, which spares a logarithm for every choice.
    ratios: [f64; MAX_TYPES],
    log_ratios: [f64; MAX_TYPES],
}

impl Likelihood {
    pub fn new(actions: usize, blending: f64) -> Self {
        Self { actions, blending, log_reference: 0.0, log_pooled: 0.0, ratios: [1.0; MAX_TYPES], log_ratios: [0.0; MAX_TYPES] }
    }

    /// Takes in a demonstration, given each state's tallies.
    pub fn observe_all<'a>(&mut self, episode: Episode, evidence: Evidence, tallies: impl Fn(usize) -> &'a [Tally]) {
        for (time, decision) in episode.decisions().enumerate() {
            let is_last = (evidence == Evidence::ChoicesAndEnds).then_some(time + 1 == episode.len());
            self.observe(tallies(decision.observation.state()), &decision.observation, decision.action, is_last);
        }
    }

    /// Takes in one choice and perhaps whether it was the last, given the tallies of its state.
    pub fn observe(&mut self, tallies: &[Tally], observation: &Observation, action: usize, is_last: Option<bool>) {
        let counts = |tallies: &[Tally]| {
            let (mut same, mut all) = (0, 0);
            for tally in tallies.iter().filter(|tally| observation.allows(tally.action as usize)) {
                let alike = is_last.map_or(tally.count, |last| if last { tally.lasts } else { tally.count - tally.lasts });
                same += u64::from(alike) * u64::from(tally.action as usize == action);
                all += u64::from(tally.count);
            }
            (same as f64, all as f64)
        };
        let (same, all) = counts(tallies);
        let options = (self.actions - observation.mask.iter().filter(|&&allowed| allowed == 0).count()) as f64;
        let inverse_pooled = (all + 1.0) / (same + 1.0 / options);
        self.log_reference -= options.ln();
        self.log_pooled -= inverse_pooled.ln();
        for own in tallies.chunk_by(|left, right| left.kind == right.kind) {
            let (kind, (same, all)) = (own[0].kind as usize, counts(own));
            let ratio = &mut self.ratios[kind];
            *ratio *= (same * inverse_pooled + self.blending) / (all + self.blending);
            if !(1e-200..1e200).contains(ratio) {
                self.log_ratios[kind] += std::mem::replace(ratio, 1.0).ln();
            }
        }
    }

    /// The log-likelihood under the reference, where every allowed action is as likely as any other.
    pub fn log_reference(&self) -> f64 {
        self.log_reference
    }

    /// The log-likelihood under the pooled policy.
    pub fn log_pooled(&self) -> f64 {
        self.log_pooled
    }

    /// The log-likelihood under one type.
    pub fn log_under(&self, kind: usize) -> f64 {
        self.log_pooled + self.log_ratios[kind] + self.ratios[kind].ln()
    }
}
