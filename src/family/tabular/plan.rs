//! One MDP over the states seen, drawn from the posterior and solved by backward induction.

use get_size2::GetSize;
use rand::RngExt;
use rand_distr::Exp1;

use super::TabularSpec;
use super::estimate::{Branch, Estimate};
use crate::error::Result;
use crate::math::random::{Generator, fill_normal};
use crate::memory;

/// Charged for each step, so that of two equal ways the shorter is taken.
const TOLL: f64 = 1e-8;
/// The scale of the draws that break the remaining ties.
const JITTER: f64 = 1e-9;
/// Values have settled once the steps left could not move any by this much.
const TOLERANCE: f64 = 1e-5;
/// The reward of an action that the plan must not count on.
const SHUNNED: f64 = -1e100;
/// The share of nodes whose untried actions stay on offer to the end of an episode.
const LASTING: f64 = 0.125;
/// The most values kept, unless three steps need more.
const MAX_VALUES: usize = 1 << 23;

/// What a plan takes the unknown to be worth: untried actions, and unseen results of tried ones.
#[derive(Clone, Copy)]
pub(super) enum Outlook {
    /// Nothing unknown beats what is known.
    Settled,
    /// Whatever is unknown leads to the return `ceiling`. `boldness` scales the chance of unseen results.
    Hopeful { ceiling: f64, boldness: f64 },
}

/// A pair's value is `reward + hope · unknown + Σ chance · value(next)`. The first term of the sum is inline.
#[derive(Clone, Copy, GetSize)]
struct Choice {
    reward: f64,
    hope: f64,
    first: Link,
    links: [u32; 2],
    /// An untried action is on offer before this time, at [`Unknown::untried`].
    until: u32,
}

#[derive(Clone, Copy, Default, GetSize)]
struct Link {
    chance: f64,
    next: u32,
}

/// The unknown's value at a time: `return − wage · time`, up to `cap`.
#[derive(Clone, Copy, Default, GetSize)]
struct Unknown {
    total: f64,
    wage: f64,
    cap: f64,
    /// The most that a step of waiting could earn.
    haste: f64,
}

impl Unknown {
    fn at(&self, time: usize) -> f64 {
        (self.total - self.wage * time as f64).min(self.cap)
    }

    /// More than waiting can earn, or the plan would put off every new action until the last step.
    fn untried(&self, time: usize, horizon: usize) -> f64 {
        self.at(time) + self.haste * (horizon - time) as f64
    }
}

#[derive(GetSize)]
pub(super) struct Plan {
    #[get_size(ignore)]
    spec: TabularSpec,
    choices: Vec<Choice>,
    links: Vec<Link>,
    /// The nodes that have untried actions on offer, and until when.
    frontier: Vec<[u32; 2]>,
    unknown: Unknown,
    /// Whether no reward depends on the time, so that the values can settle.
    is_stationary: bool,
    /// Rows of every node's value with 0, 1, 2, … steps left. The last serves all earlier times.
    values: Vec<f64>,
    room: usize,
}

impl Plan {
    pub fn new(spec: TabularSpec) -> Result<Self> {
        let width = spec.states + 1;
        let room = width.saturating_mul(spec.horizon + 1).min(MAX_VALUES.max(3 * width));
        Ok(Self {
            spec,
            choices: memory::with_capacity(spec.pairs())?,
            links: memory::with_capacity(spec.transitions - spec.pairs())?,
            frontier: memory::with_capacity(spec.states)?,
            unknown: Unknown::default(),
            is_stationary: true,
            values: memory::with_capacity(room)?,
            room,
        })
    }

    /// Sets up the posterior's mean, or with a generator a draw from it. Pairs that are `disfavoured`
    /// lose ties, and draw their rewards from below their means.
    pub fn draw(
        &mut self,
        estimate: &Estimate,
        outlook: Outlook,
        generator: Option<&mut Generator>,
        disfavoured: impl Fn(usize) -> bool,
    ) {
        let actions = self.spec.actions;
        let (total, boldness) = match outlook {
            Outlook::Settled => (self.spec.scaled(self.spec.min_return), None),
            Outlook::Hopeful { ceiling, boldness } => (ceiling, Some(boldness)),
        };
        self.unknown = Unknown { total, wage: estimate.wage, cap: total.max(0.0), haste: 0.0 };
        let (mut best_on_the_way, mut meets_unknown) = (f64::MIN, false);
        self.choices.clear();
        self.links.clear();
        self.frontier.clear();
        let mut draws = Draws { generator, normals: [0.0; 64], used: 0 };
        for (node, pairs) in estimate.pairs.chunks(actions).enumerate() {
            let unexplored = pairs.iter().all(|pair| pair.tries == 0.0);
            let mut until = 0;
            if boldness.is_some() && pairs.iter().any(|pair| pair.tries == 0.0 && (pair.allowed || unexplored)) {
                until = draws.deadline(estimate.earliest[node], actions);
                self.frontier.push([node as u32 + 1, until]);
            }
            for (index, pair) in (node * actions..).zip(pairs) {
                let start = self.links.len() as u32;
                let mut choice = Choice { reward: 0.0, hope: 0.0, first: Link::default(), links: [start; 2], until: 0 };
                if pair.tries > 0.0 {
                    // A pair whose only try is forgotten becomes as unknown as an untried one.
                    let unseen = boldness.map_or(0.0, |boldness| {
                        draws.unseen_count((boldness * estimate.chanciness).max(1.0 - pair.tries))
                    });
                    self.draw_outcomes(&mut choice, estimate.branches_of(index), unseen, &mut draws);
                } else if unexplored {
                    (choice.hope, choice.until) = (1.0, until);
                } else {
                    (choice.reward, choice.until) = (SHUNNED, if pair.allowed { until } else { 0 });
                }
                let noise = draws.normal() * (pair.deviation + JITTER);
                choice.reward += if disfavoured(index) { -noise.abs() - 4.0 * TOLL } else { noise - TOLL };
                if estimate.branches_of(index).iter().all(|branch| branch.next != 0) && pair.tries > 0.0 {
                    best_on_the_way = larger(best_on_the_way, pair.reward + noise);
                }
                meets_unknown |= choice.hope > 0.0;
                self.choices.push(choice);
            }
        }
        self.unknown.haste = (best_on_the_way + self.unknown.at(1) - self.unknown.at(0)).max(0.0);
        self.is_stationary =
            self.frontier.is_empty() && (!meets_unknown || self.unknown.at(0) == self.unknown.at(self.spec.horizon));
    }

    /// Draws the chances of the branches, and of a result not yet seen, from their Dirichlet posterior.
    #[inline]
    fn draw_outcomes(&mut self, choice: &mut Choice, branches: &[Branch], unseen: f64, draws: &mut Draws) {
        let Some((first, rest)) = branches.split_first() else { return };
        let weight = if rest.is_empty() { first.count } else { draws.gamma(first.count) };
        let (mut total, mut reward) = (unseen + weight, weight * first.reward);
        for branch in rest {
            let chance = draws.gamma(branch.count);
            (total, reward) = (total + chance, reward + chance * branch.reward);
            self.links.push(Link { chance, next: branch.next });
        }
        let share = 1.0 / total;
        self.links[choice.links[0] as usize..].iter_mut().for_each(|link| link.chance *= share);
        choice.links[1] = self.links.len() as u32;
        choice.first = Link { chance: weight * share, next: first.next };
        (choice.reward, choice.hope) = (reward * share, unseen * share);
    }

    /// Works back from the horizon, until the values settle.
    pub fn solve(&mut self) {
        let (actions, horizon, width) = (self.spec.actions, self.spec.horizon, self.width());
        let Self { choices, links, frontier, values, unknown, is_stationary, room, .. } = self;
        values.clear();
        values.resize(width, 0.0);
        for time in (1..horizon).rev() {
            if values.len() + width > *room {
                let last = values.len() - width;
                values.copy_within(last.., last - width);
                values.truncate(last);
            }
            let filled = values.len();
            values.resize(filled + width, 0.0);
            let (later, now) = values[filled - width..].split_at_mut(width);
            let (worth, mut change) = (unknown.at(time), 0.0);
            for ((value, before), choices) in now[1..].iter_mut().zip(&later[1..]).zip(choices.chunks_exact(actions)) {
                *value = choices.iter().fold(f64::MIN, |best, choice| larger(best, choice.value(links, worth, later)));
                change = larger(change, (*value - before).abs());
            }
            for &[node, _] in frontier.iter().filter(|[_, until]| time < *until as usize) {
                now[node as usize] = larger(now[node as usize], unknown.untried(time, horizon));
            }
            if *is_stationary && change * time as f64 <= TOLERANCE {
                break;
            }
        }
    }

    fn width(&self) -> usize {
        self.choices.len() / self.spec.actions + 1
    }

    /// The value of each action at a node from 1.
    #[inline]
    pub fn action_values(&self, node: usize, time: usize) -> impl Iterator<Item = f64> {
        let (actions, width, worth) = (self.spec.actions, self.width(), self.unknown.at(time));
        let later = &self.values[((self.spec.horizon - 1 - time) * width).min(self.values.len() - width)..];
        self.choices[(node - 1) * actions..][..actions].iter().map(move |choice| {
            if time < choice.until as usize {
                self.unknown.untried(time, self.spec.horizon)
            } else {
                choice.value(&self.links, worth, later)
            }
        })
    }

    /// The best return from a node at time 0.
    pub fn value(&self, node: usize) -> f64 {
        self.action_values(node, 0).fold(f64::MIN, larger)
    }
}

/// `max` without its care for NaN, which takes several instructions more.
#[inline(always)]
fn larger(left: f64, right: f64) -> f64 {
    if left > right { left } else { right }
}

impl Choice {
    #[inline(always)]
    fn value(&self, links: &[Link], unknown: f64, later: &[f64]) -> f64 {
        let mut value = self.reward + self.hope * unknown + self.first.chance * later[self.first.next as usize];
        if self.links[0] < self.links[1] {
            for link in &links[self.links[0] as usize..self.links[1] as usize] {
                value += link.chance * later[link.next as usize];
            }
        }
        value
    }
}

/// Random numbers, made a vector at a time; without a generator, their means.
struct Draws<'a> {
    generator: Option<&'a mut Generator>,
    normals: [f32; 64],
    used: usize,
}

impl Draws<'_> {
    #[inline]
    fn normal(&mut self) -> f64 {
        let place = self.used % self.normals.len();
        if let (0, Some(generator)) = (place, &mut self.generator) {
            fill_normal(generator, &mut self.normals);
        }
        self.used += 1;
        self.normals[place].into()
    }

    /// Wilson and Hilferty's approximation. Counts that were forgotten to below 1 scale an exponential draw.
    #[inline]
    fn gamma(&mut self, shape: f64) -> f64 {
        if self.generator.is_none() {
            return shape;
        }
        let variance = 1.0 / (9.0 * shape.max(1.0));
        shape * (1.0 - variance + self.normal() * variance.sqrt()).max(0.01).powi(3)
    }

    /// When a node's untried actions go off offer. A policy cannot learn within its episode, so without
    /// this it would walk into the first new wall that it met until the episode ended.
    fn deadline(&mut self, earliest: u32, actions: usize) -> u32 {
        let Some(generator) = &mut self.generator else { return u32::MAX };
        let slack = generator.sample::<f64, _>(Exp1) * (actions as f64 + 0.5 * f64::from(earliest));
        if generator.random_bool(LASTING) { u32::MAX } else { (f64::from(earliest) + 1.0 + slack) as u32 }
    }

    /// With probability `doubt`, the weight that one more try would have.
    #[inline]
    fn unseen_count(&mut self, doubt: f64) -> f64 {
        let Some(generator) = &mut self.generator else { return 0.0 };
        if generator.random::<f64>() < doubt { generator.sample(Exp1) } else { 0.0 }
    }
}
