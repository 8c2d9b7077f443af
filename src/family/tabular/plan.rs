//! One MDP over the states seen, drawn from the posterior and solved by backward induction.

use get_size2::GetSize;

use super::TabularSpec;
use super::draws::{Draws, Offer};
use super::estimate::{Branch, Estimate};
use crate::error::Result;
use crate::math::random::Generator;
use crate::memory;

/// Charged for each step, so that of two equal ways the shorter is taken.
const TOLL: f64 = 1e-8;
/// The scale of the draws that break the remaining ties.
const JITTER: f64 = 1e-9;
/// Values have settled once the steps left could not move any by this much.
const TOLERANCE: f64 = 1e-5;
/// The most values kept, unless three steps need more.
const MAX_VALUES: usize = 1 << 23;
/// Stand for the choice of an action that was not tried, and of one that no mask has allowed.
const UNTRIED: u32 = u32::MAX;
const BARRED: u32 = u32::MAX - 1;

/// What a plan takes the unknown to be worth: untried actions, and unseen results of tried ones.
#[derive(Clone, Copy)]
pub(super) enum Outlook {
    /// Nothing unknown beats what is known.
    Settled,
    Hopeful(Hope),
}

#[derive(Clone, Copy)]
pub(super) struct Hope {
    /// The returns to which an untried action leads, and an unseen result.
    pub untried: f64,
    pub unseen: f64,
    /// What an untried action gains by being taken a whole episode sooner.
    pub urgency: f64,
    /// Unless it is bold, the chance that an action tried `n` times has an unseen result is scaled by `wariness / n²`.
    pub is_bold: bool,
    pub wariness: f64,
}

/// A tried action. Its value is `reward + Σ chance · value(next)`, and the sum's first term is here.
#[derive(Clone, Copy, GetSize)]
struct Choice {
    reward: f64,
    chance: f64,
    next: u32,
    node: u32,
}

/// A further term of that sum.
#[derive(Clone, Copy, GetSize)]
struct Link {
    chance: f64,
    next: u32,
    choice: u32,
}

/// The value of something unknown.
#[derive(Clone, Copy, Default, GetSize)]
struct Unknown {
    /// The return to which it leads.
    total: f64,
    /// What each step before it has earned of that.
    wage: f64,
    /// What each step that is left adds.
    haste: f64,
}

impl Unknown {
    /// Costs that were paid on the way do not raise the value past what a whole episode could earn.
    fn at(&self, time: usize, horizon: usize) -> f64 {
        (self.total - self.wage * time as f64).min(self.total.max(0.0)) + self.haste * (horizon - time) as f64
    }
}

/// Its lists are flat, so that a sweep has no branch that depends on the data.
#[derive(GetSize)]
pub(super) struct Plan {
    #[get_size(ignore)]
    spec: TabularSpec,
    choice_of_pair: Vec<u32>,
    choices: Vec<Choice>,
    links: Vec<Link>,
    /// For each choice, the sum over its links during a sweep, and otherwise 0.
    linked: Vec<f64>,
    /// The nodes that have untried actions, if the plan is hopeful.
    frontier: Vec<(u32, Offer)>,
    untried: Unknown,
    unseen: Unknown,
    /// Rows of values with 0, 1, 2, … steps left: the end's, each node's, then an unseen result's.
    /// The last row serves all earlier times.
    values: Vec<f64>,
    width: usize,
    room: usize,
}

impl Plan {
    pub fn new(spec: TabularSpec) -> Result<Self> {
        let width = spec.states + 2;
        let room = width.saturating_mul(spec.horizon).min(MAX_VALUES.max(3 * width));
        Ok(Self {
            spec,
            choice_of_pair: memory::with_capacity(spec.pairs())?,
            choices: memory::with_capacity(spec.pairs())?,
            links: memory::with_capacity(spec.transitions)?,
            linked: memory::with_capacity(spec.pairs())?,
            frontier: memory::with_capacity(spec.states)?,
            untried: Unknown::default(),
            unseen: Unknown::default(),
            values: memory::with_capacity(room)?,
            width,
            room,
        })
    }

    /// Solves a draw from the posterior, or without a generator its mean. Where some pairs are `favoured`,
    /// they keep their mean rewards and win ties, and the rest draw their rewards from below their means.
    /// The plan holds from `first_time` on.
    pub fn make(
        &mut self,
        estimate: &Estimate,
        outlook: Outlook,
        generator: Option<&mut Generator>,
        favoured: Option<&[bool]>,
        first_time: usize,
    ) {
        let (TabularSpec { actions, horizon, min_return, .. }, mut draws) = (self.spec, Draws::new(generator));
        self.choice_of_pair.clear();
        self.choices.clear();
        self.links.clear();
        self.frontier.clear();
        self.width = estimate.earliest.len() + 2;
        let (mut best_on_the_way, mut meets_unknown) = (f64::MIN, false);
        for (index, pairs) in estimate.pairs.chunks(actions).enumerate() {
            let (node, first_choice, mut has_untried) = (index as u32 + 1, self.choices.len(), false);
            let is_advised = favoured.is_some_and(|favoured| favoured[index * actions..][..actions].contains(&true));
            let is_passed_over = |pair: usize| is_advised && favoured.is_some_and(|favoured| !favoured[pair]);
            for (index, pair) in (index * actions..).zip(pairs) {
                if pair.tries == 0.0 {
                    self.choice_of_pair.push(if pair.allowed { UNTRIED } else { BARRED });
                    has_untried |= pair.allowed;
                    continue;
                }
                let branches = estimate.branches_of(index);
                let unseen = match outlook {
                    // An action that the experts passed over must not win by a few lucky moves.
                    Outlook::Settled if is_passed_over(index) && branches.iter().any(|branch| branch.next != 0) => {
                        draws.unseen_count(estimate.chanciness)
                    }
                    Outlook::Settled => 0.0,
                    Outlook::Hopeful(Hope { is_bold, wariness, .. }) => {
                        // A pair whose only try is forgotten becomes as unknown as an untried one.
                        let doubt = estimate.chanciness * if is_bold { 1.0 } else { wariness / pair.tries.powi(2) };
                        draws.unseen_count(doubt.max(1.0 - pair.tries))
                    }
                };
                let noise = draws.normal() * (pair.deviation + JITTER);
                let noise = match favoured.map(|favoured| favoured[index]) {
                    None => noise - TOLL,
                    Some(true) => -TOLL,
                    Some(false) => -noise.abs() - 4.0 * TOLL,
                };
                self.choice_of_pair.push(self.choices.len() as u32);
                self.add_choice(node, branches, unseen, noise, &mut draws);
                best_on_the_way = larger(best_on_the_way, if pair.may_end { f64::MIN } else { pair.reward + noise });
                meets_unknown |= unseen > 0.0;
            }
            if self.choices.len() == first_choice {
                self.choices.push(Choice { reward: 0.0, chance: 1.0, next: self.width as u32 - 1, node });
                (meets_unknown, has_untried) = (true, true);
            }
            if has_untried && matches!(outlook, Outlook::Hopeful(_)) {
                self.frontier.push((node, draws.offer(estimate.earliest[index], actions, horizon)));
            }
        }
        let unknown = |total| Unknown { total, wage: estimate.wage, haste: 0.0 };
        self.unseen = unknown(self.spec.scaled(min_return));
        if let Outlook::Hopeful(hope) = outlook {
            // Unless it outruns what waiting can earn, the plan puts off every new action until the last step.
            let untried = unknown(hope.untried);
            let waiting = (best_on_the_way + untried.at(1, horizon) - untried.at(0, horizon)).max(0.0);
            self.untried = Unknown { haste: waiting + hope.urgency / horizon as f64, ..untried };
            self.unseen = unknown(hope.unseen);
        }
        let is_constant = self.unseen.at(0, horizon) == self.unseen.at(horizon, horizon);
        self.solve(first_time, self.frontier.is_empty() && (is_constant || !meets_unknown));
    }

    /// Draws the chances of the branches, and of a result not yet seen, from their Dirichlet posterior.
    #[inline]
    fn add_choice(&mut self, node: u32, branches: &[Branch], unseen: f64, noise: f64, draws: &mut Draws) {
        let Some((first, rest)) = branches.split_first() else { return };
        if rest.is_empty() && unseen == 0.0 {
            return self.choices.push(Choice { reward: first.reward + noise, chance: 1.0, next: first.next, node });
        }
        let (choice, start, weight) = (self.choices.len() as u32, self.links.len(), draws.gamma(first.count));
        let (mut total, mut reward) = (unseen + weight, weight * first.reward);
        for branch in rest {
            let chance = draws.gamma(branch.count);
            (total, reward) = (total + chance, reward + chance * branch.reward);
            self.links.push(Link { chance, next: branch.next, choice });
        }
        if unseen > 0.0 {
            self.links.push(Link { chance: unseen, next: self.width as u32 - 1, choice });
        }
        let share = 1.0 / total;
        self.links[start..].iter_mut().for_each(|link| link.chance *= share);
        self.choices.push(Choice { reward: reward * share + noise, chance: weight * share, next: first.next, node });
    }

    /// Works back from the horizon. If no reward depends on the time, it stops once the values settle.
    fn solve(&mut self, first_time: usize, is_stationary: bool) {
        let (horizon, width) = (self.spec.horizon, self.width);
        let Self { choices, links, linked, frontier, values, untried, unseen, room, .. } = self;
        linked.resize(choices.len(), 0.0);
        values.clear();
        values.resize(width, 0.0);
        values[width - 1] = unseen.at(horizon - 1, horizon);
        for time in (first_time + 1..horizon).rev() {
            if values.len() + width > *room {
                let last = values.len() - width;
                values.copy_within(last.., last - width);
                values.truncate(last);
            }
            let filled = values.len();
            values.resize(filled + width, f64::MIN);
            let (later, now) = values[filled - width..].split_at_mut(width);
            sweep(choices, links, linked, later, now);
            (now[0], now[width - 1]) = (0.0, unseen.at(time - 1, horizon));
            let untried = untried.at(time, horizon);
            for (node, offer) in &*frontier {
                let value = &mut now[*node as usize];
                *value = larger(*value, if offer.holds(time) { untried } else { f64::MIN });
            }
            let limit = TOLERANCE / time as f64;
            if is_stationary && now.iter().zip(later).take(width - 1).all(|(now, later)| (now - *later).abs() <= limit)
            {
                break;
            }
        }
    }

    /// The value of each action at a node from 1.
    #[inline]
    pub fn action_values(&self, node: usize, time: usize) -> impl Iterator<Item = f64> {
        let TabularSpec { actions, horizon, .. } = self.spec;
        let later = &self.values[((horizon - 1 - time) * self.width).min(self.values.len() - self.width)..];
        let place = self.frontier.binary_search_by_key(&(node as u32), |entry| entry.0);
        let on_offer = place.is_ok_and(|place| self.frontier[place].1.holds(time));
        let (choices, mut links) = (&self.choice_of_pair[(node - 1) * actions..][..actions], None);
        choices.iter().map(move |&index| match index {
            UNTRIED if on_offer => self.untried.at(time, horizon),
            UNTRIED | BARRED => f64::MIN,
            _ => {
                let Choice { reward, chance, next, .. } = self.choices[index as usize];
                let mut value = reward + chance * later[next as usize];
                let place = links.get_or_insert_with(|| self.links.partition_point(|link| link.choice < index));
                while let Some(link) = self.links.get(*place).filter(|link| link.choice == index) {
                    value += link.chance * later[link.next as usize];
                    *place += 1;
                }
                value
            }
        })
    }

    /// The work that solving it took.
    pub fn backups(&self) -> usize {
        (self.choices.len() + self.links.len()) * (self.values.len() / self.width)
    }

    /// The best return from a node at time 0.
    pub fn value(&self, node: usize) -> f64 {
        self.action_values(node, 0)
            .filter(|&value| value > f64::MIN)
            .reduce(larger)
            .unwrap_or(self.unseen.at(0, self.spec.horizon))
    }
}

/// Raises each node's value `now` to that of its best choice.
fn sweep(choices: &[Choice], links: &[Link], linked: &mut [f64], later: &[f64], now: &mut [f64]) {
    for link in links {
        linked[link.choice as usize] += link.chance * later[link.next as usize];
    }
    for (choice, linked) in choices.iter().zip(linked) {
        let value = choice.reward + choice.chance * later[choice.next as usize] + std::mem::take(linked);
        now[choice.node as usize] = larger(now[choice.node as usize], value);
    }
}

/// `max` without its care for NaN, which takes several instructions more.
#[inline(always)]
fn larger(left: f64, right: f64) -> f64 {
    if left > right { left } else { right }
}
