//! Sorts whole demonstrations into types, within each of which the experts agree.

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
/// Demonstrations in one parallel task.
pub(super) const BLOCK: usize = 64;

pub(super) struct Clusters {
    pub tallies: Vec<Tally>,
    /// The number of experts of each type.
    pub sizes: Vec<u32>,
    /// The `κ` that best predicts an expert who is left out.
    pub blending: f64,
}

/// The finest partition that has at most [`MAX_TYPES`] types.
pub(super) fn cluster(demos: &Demonstrations, actions: usize, run: &FitRun) -> Result<Clusters> {
    let steps: usize = demos.episodes().map(|episode| episode.len()).sum();
    let stride = steps.div_ceil(SEED_STEPS).min(demos.distinct().div_ceil(4 * MAX_TYPES));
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

    let blocks = parallel::map(&run.stage(0.4, 0.9), parallel::blocks(order.len(), BLOCK), |block| {
        memory::collect(block.map(|rank| match rank % stride {
            0 => seed_kinds[rank / stride],
            _ => partition.likeliest(demos.episode(order[rank])).0,
        }))
    })?;
    let members = order.iter().map(|&index| demos.episode(index)).zip(blocks.into_iter().flatten());
    tabulate(members, &partition.sizes, steps, blending)
}

/// Counts the members' choices, and numbers the types that have any from 0.
fn tabulate<'a>(
    members: impl Iterator<Item = (Episode<'a>, usize)>,
    seed_sizes: &[u32],
    steps: usize,
    blending: f64,
) -> Result<Clusters> {
    let used_before = |kind: usize| seed_sizes[..kind].iter().filter(|&&size| size > 0).count();
    let mut sizes = memory::filled(used_before(MAX_TYPES), 0)?;
    let mut tallies = memory::with_capacity(steps)?;
    for (episode, kind) in members {
        let (kind, count) = (used_before(kind), episode.count() as u32);
        sizes[kind] += count;
        tallies.extend(episode.decisions().enumerate().map(|(time, decision)| {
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
        }));
    }
    // Merge equal transitions, and then the transitions of each choice.
    tallies.sort_unstable_by_key(|tally| (tally.key(), tally.next));
    let absorb = |into: &mut Tally, from: &Tally| {
        (into.count, into.firsts, into.lasts) =
            (into.count + from.count, into.firsts + from.firsts, into.lasts + from.lasts);
    };
    tallies.dedup_by(|from, into| {
        let same = (from.key(), from.next) == (into.key(), into.next);
        if same {
            absorb(into, from);
            into.arrivals += from.arrivals;
        }
        same
    });
    tallies.dedup_by(|from, into| {
        let same = from.key() == into.key();
        if same {
            absorb(into, from);
            (into.arrivals, into.next) = (into.arrivals, into.next).max((from.arrivals, from.next));
        }
        same
    });
    Ok(Clusters { tallies: memory::copied(&tallies)?, sizes, blending })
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
