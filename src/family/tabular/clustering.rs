//! Sorts whole demonstrations into types, within each of which the experts agree.

use std::ops::Range;

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::types::{Likelihood, MAX_TYPES, Tally};
use crate::data::{Demonstrations, Episode};
use crate::error::{Result, error};
use crate::fit::{FitRun, parallel};
use crate::math::slices::log_sum_exp;
use crate::memory;

/// Values of `κ`. Under the first, one disagreement parts two experts; under the last, only many do.
pub(super) const BLENDINGS: [f64; 6] = [1e-5, 1e-2, 0.3, 2.0, 10.0, 100.0];
/// The types are found among about this many steps; other demonstrations then join the likeliest.
const SEED_STEPS: usize = 50_000;
/// Passes in which each demonstration may change its type.
const PASSES: usize = 3;
/// Steps in one parallel task.
const BLOCK_STEPS: usize = 1 << 15;

pub(super) struct Clusters {
    pub tallies: Vec<Tally>,
    /// The number of experts of each type.
    pub sizes: Vec<u32>,
    /// The `κ` that best predicts an expert who is left out.
    pub blending: f64,
}

/// The finest partition that has at most [`MAX_TYPES`] types, and the `κ` under which it was found.
pub(super) fn cluster(demos: &Demonstrations, actions: usize, run: &FitRun) -> Result<(Clusters, f64)> {
    let stride = steps(demos).div_ceil(SEED_STEPS).min(demos.distinct().div_ceil(4 * MAX_TYPES));
    let mut order = memory::collect(0..demos.distinct())?;
    order.sort_unstable_by_key(|&index| (std::cmp::Reverse(demos.episode(index).count() as u32), index));
    let seeds = memory::collect(order.iter().step_by(stride).map(|&index| demos.episode(index)))?;

    let mut partition = Partition::new(actions, BLENDINGS[0]);
    let mut seed_kinds = memory::filled(seeds.len(), 0)?;
    for blending in BLENDINGS {
        partition = Partition::new(actions, blending);
        if partition.sort(&seeds, &mut seed_kinds, &run.stage(0.0, 0.3))? {
            break;
        }
    }
    let blending = partition.best_blending(&seeds, &seed_kinds, &run.stage(0.3, 0.4))?;

    // Types that have members are numbered from 0.
    let numbers: [usize; MAX_TYPES] =
        std::array::from_fn(|kind| partition.sizes[..kind].iter().filter(|&&size| size > 0).count());
    let blocks = parallel::map(&run.stage(0.4, 0.9), blocks(demos), |block| {
        let mut tallies = Vec::new();
        for rank in block {
            let episode = demos.episode(order[rank]);
            let kind = if rank % stride == 0 { seed_kinds[rank / stride] } else { partition.likeliest(episode).0 };
            memory::reserve(&mut tallies, episode.len())?;
            tallies.extend(transitions(episode, numbers[kind]));
        }
        merge_transitions(&mut tallies);
        memory::copied(&tallies)
    })?;
    let mut tallies = memory::with_capacity(blocks.iter().map(Vec::len).sum())?;
    tallies.extend(blocks.into_iter().flatten());
    merge_transitions(&mut tallies);
    merge(
        &mut tallies,
        |_| 0,
        |from, into| (into.arrivals, into.next) = (into.arrivals, into.next).max((from.arrivals, from.next)),
    );

    let mut sizes = memory::filled(partition.sizes.iter().filter(|&&size| size > 0).count(), 0)?;
    tallies.iter().for_each(|tally| sizes[tally.kind as usize] += tally.firsts);
    Ok((Clusters { tallies: memory::copied(&tallies)?, sizes, blending }, partition.blending))
}

fn steps(demos: &Demonstrations) -> usize {
    demos.episodes().map(|episode| episode.len()).sum()
}

/// Cuts the demonstrations into tasks of about [`BLOCK_STEPS`].
pub(super) fn blocks(demos: &Demonstrations) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    parallel::blocks(demos.distinct(), BLOCK_STEPS * demos.distinct() / steps(demos))
}

/// A tally for each step of a demonstration.
fn transitions(episode: Episode, kind: usize) -> impl Iterator<Item = Tally> {
    let count = episode.count() as u32;
    episode.decisions().enumerate().map(move |(time, decision)| {
        let next = episode.next_observation(time).map(|next| next.state() as u32);
        Tally {
            state: decision.observation.state() as u32,
            kind: kind as u32,
            action: decision.action as u32,
            count,
            firsts: if time == 0 { count } else { 0 },
            lasts: if time + 1 == episode.len() { count } else { 0 },
            next: next.unwrap_or(0),
            arrivals: if next.is_some() { count } else { 0 },
        }
    })
}

/// Leaves one tally for each choice and next state, in order.
fn merge_transitions(tallies: &mut Vec<Tally>) {
    tallies.sort_unstable_by_key(|tally| (tally.key(), tally.next));
    merge(tallies, |tally| tally.next, |from, into| into.arrivals += from.arrivals);
}

/// Adds up neighbours that have the same key and the same `part`. `arrivals` merges what followed them.
fn merge(tallies: &mut Vec<Tally>, part: fn(&Tally) -> u32, arrivals: fn(&Tally, &mut Tally)) {
    tallies.dedup_by(|from, into| {
        let same = (from.key(), part(from)) == (into.key(), part(into));
        if same {
            into.count += from.count;
            into.firsts += from.firsts;
            into.lasts += from.lasts;
            arrivals(from, into);
        }
        same
    });
}

/// Types that demonstrations can join and leave, as in a Chinese restaurant process.
struct Partition {
    actions: usize,
    blending: f64,
    tallies: HashMap<usize, Vec<Tally>, FixedState>,
    sizes: [u32; MAX_TYPES],
}

impl Partition {
    fn new(actions: usize, blending: f64) -> Self {
        Self { actions, blending, tallies: HashMap::default(), sizes: [0; MAX_TYPES] }
    }

    /// Gives each episode its likeliest type. Gives up when types run out, if a coarser try is left.
    fn sort(&mut self, episodes: &[Episode], kinds: &mut [usize], run: &FitRun) -> Result<bool> {
        for pass in 0..PASSES {
            for (&episode, kind) in episodes.iter().zip(&mut *kinds) {
                run.progress(pass as f64 / PASSES as f64)?;
                let count = episode.count() as i32;
                if pass > 0 {
                    self.add(episode, *kind, -count)?;
                }
                let (likeliest, stands_apart) = self.likeliest(episode);
                *kind = match self.sizes.iter().position(|&size| size == 0) {
                    Some(empty) if stands_apart => empty,
                    None if stands_apart && self.blending < BLENDINGS[BLENDINGS.len() - 1] => return Ok(false),
                    _ => likeliest,
                };
                self.add(episode, *kind, count)?;
            }
        }
        Ok(true)
    }

    fn add(&mut self, episode: Episode, kind: usize, experts: i32) -> Result<()> {
        self.tallies.try_reserve(episode.len()).map_err(|_| error!(OutOfMemory, "could not index the states"))?;
        self.sizes[kind] = self.sizes[kind].wrapping_add_signed(experts);
        for (time, decision) in episode.decisions().enumerate() {
            let tallies = self.tallies.entry(decision.observation.state()).or_default();
            let new = Tally { kind: kind as u32, action: decision.action as u32, ..Tally::default() };
            let index = tallies.partition_point(|tally| tally.key() < new.key());
            if tallies.get(index).is_none_or(|tally| tally.key() != new.key()) {
                memory::reserve(tallies, 1)?;
                tallies.insert(index, new);
            }
            tallies[index].count = tallies[index].count.wrapping_add_signed(experts);
            if time + 1 == episode.len() {
                tallies[index].lasts = tallies[index].lasts.wrapping_add_signed(experts);
            }
            if tallies[index].count == 0 {
                tallies.remove(index);
            }
        }
        Ok(())
    }

    fn at_state(&self, state: usize) -> &[Tally] {
        self.tallies.get(&state).map_or(&[], Vec::as_slice)
    }

    fn likelihood(&self, episode: Episode, blending: f64) -> Likelihood {
        let mut likelihood = Likelihood::new(self.actions, blending);
        likelihood.observe_all(episode, |state| self.at_state(state));
        likelihood
    }

    /// The logarithm of each type's size times its likelihood.
    fn scores(&self, likelihood: &Likelihood) -> [f64; MAX_TYPES] {
        std::array::from_fn(|kind| match self.sizes[kind] {
            0 => f64::NEG_INFINITY,
            size => f64::from(size).ln() + likelihood.log_under(kind),
        })
    }

    /// The likeliest of the types, and whether a new one is likelier still.
    fn likeliest(&self, episode: Episode) -> (usize, bool) {
        let mut likelihood = self.likelihood(episode, self.blending);
        likelihood.observe_end(episode, |state| self.at_state(state), &self.sizes);
        let scores = self.scores(&likelihood);
        let best = (1..MAX_TYPES).fold(0, |best, kind| if scores[kind] > scores[best] { kind } else { best });
        (best, likelihood.log_pooled() > scores[best])
    }

    fn best_blending(&mut self, episodes: &[Episode], kinds: &[usize], run: &FitRun) -> Result<f64> {
        let mut totals = [0.0; BLENDINGS.len()];
        for (index, (&episode, &kind)) in episodes.iter().zip(kinds).enumerate() {
            run.progress(index as f64 / episodes.len() as f64)?;
            self.add(episode, kind, -1)?;
            for (total, blending) in totals.iter_mut().zip(BLENDINGS) {
                *total += episode.count() * log_sum_exp(&self.scores(&self.likelihood(episode, blending)));
            }
            self.add(episode, kind, 1)?;
        }
        let best = (1..totals.len()).fold(0, |best, index| if totals[index] > totals[best] { index } else { best });
        Ok(BLENDINGS[best])
    }
}
