//! Expert types: what each did in each state, and the likelihood of a choice under each.

use get_size2::GetSize;
use serde::{Deserialize, Serialize};

use crate::data::{Decision, Episode, Observation};

/// The most types in a prior.
pub(super) const MAX_TYPES: usize = 128;
/// Ends are blended this much more than choices, since a log may have been cut anywhere.
const END_BLENDING: f64 = 1e3;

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

/// One state's tallies, type by type.
pub(super) fn by_type(here: &[Tally]) -> impl Iterator<Item = &[Tally]> {
    here.chunk_by(|left, right| left.kind == right.kind)
}

/// How far each type's choices in one state agree beyond chance: 1 if always, and 0 for random experts.
pub(super) fn consistencies(tallies: &[Tally], actions: usize) -> [f64; MAX_TYPES] {
    // One agreement is granted, for types that were never twice in a state.
    let mut sums = [(1.0, 1.0); MAX_TYPES];
    for own in tallies.chunk_by(|left, right| (left.state, left.kind) == (right.state, right.kind)) {
        let counts = || own.iter().map(|tally| f64::from(tally.count));
        let visits: f64 = counts().sum();
        if visits > 1.0 {
            let agreeing = counts().map(|count| count * (count - 1.0)).sum::<f64>() / (visits - 1.0);
            let (by_chance, sums) = (visits / actions as f64, &mut sums[own[0].kind as usize]);
            *sums = (sums.0 + agreeing - by_chance, sums.1 + visits - by_chance);
        }
    }
    sums.map(|(agreeing, possible)| (agreeing / possible).clamp(0.0, 1.0))
}

/// For each type, a bit for each other whose favourite action differs from its own in some state.
pub(super) fn rivals(tallies: &[Tally]) -> [u128; MAX_TYPES] {
    let mut rivals = [0; MAX_TYPES];
    for here in tallies.chunk_by(|left, right| left.state == right.state) {
        let favourites = || by_type(here).filter_map(|own| own.iter().max_by_key(|tally| tally.count));
        for own in favourites() {
            let others = favourites().filter(|other| other.action != own.action);
            others.for_each(|other| rivals[own.kind as usize] |= 1 << other.kind);
        }
    }
    rivals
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
        Self {
            actions,
            blending,
            log_reference: 0.0,
            log_pooled: 0.0,
            ratios: [1.0; MAX_TYPES],
            log_ratios: [0.0; MAX_TYPES],
        }
    }

    /// Takes in a demonstration's choices, given each state's tallies.
    pub fn observe_all<'a>(&mut self, episode: Episode, tallies: impl Fn(usize) -> &'a [Tally]) {
        for Decision { observation, action, .. } in episode.decisions() {
            self.observe(tallies(observation.state()), &observation, action);
        }
    }

    /// Takes in where a demonstration ended, which alone tells a short way from a long one that runs over it.
    pub fn observe_end<'a>(&mut self, episode: Episode, tallies: impl Fn(usize) -> &'a [Tally], sizes: &[u32]) {
        let Decision { observation, action, .. } = episode.decision(episode.len() - 1);
        let mut ends = [0.0; MAX_TYPES];
        for tally in tallies(observation.state()).iter().filter(|tally| tally.action as usize == action) {
            ends[tally.kind as usize] = tally.lasts.into();
        }
        let experts: f64 = sizes.iter().map(|&size| f64::from(size)).sum();
        let (inverse_pooled, blending) = (experts / ends.iter().sum::<f64>().max(1.0), END_BLENDING * self.blending);
        for ((ratio, ends), &size) in self.ratios.iter_mut().zip(ends).zip(sizes) {
            *ratio *= (ends * inverse_pooled + blending) / (f64::from(size) + blending);
        }
    }

    /// Takes in one choice, given the tallies of its state.
    pub fn observe(&mut self, tallies: &[Tally], observation: &Observation, action: usize) {
        let counts = |tallies: &[Tally]| {
            let (mut same, mut all) = (0, 0);
            for tally in tallies.iter().filter(|tally| observation.allows(tally.action as usize)) {
                same += u64::from(tally.count) * u64::from(tally.action as usize == action);
                all += u64::from(tally.count);
            }
            (same as f64, all as f64)
        };
        let (same, all) = counts(tallies);
        let options = (self.actions - observation.mask.iter().filter(|&&allowed| allowed == 0).count()) as f64;
        let inverse_pooled = (all + 1.0) / (same + 1.0 / options);
        self.log_reference -= options.ln();
        self.log_pooled -= inverse_pooled.ln();
        for own in by_type(tallies) {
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
