//! What an agent has seen, as counts. Rewards are in the unit of [`TabularSpec::scaled`].

use get_size2::GetSize;
use serde::{Deserialize, Serialize};

use super::TabularSpec;
use super::model::MAX_REWARD;
use crate::codec::{Decoder, Encoder};
use crate::data::Step;
use crate::error::{Result, ensure};
use crate::memory;

/// Numbers the states as they are first seen, so that work follows what was seen. Node 0 is the episode's end.
#[derive(GetSize)]
pub(super) struct Nodes {
    of_state: Vec<u32>,
    states: Vec<u32>,
}

impl Nodes {
    pub fn new(states: usize) -> Result<Self> {
        Ok(Self { of_state: memory::filled(states, 0)?, states: memory::with_capacity(states)? })
    }

    /// The number of states seen. Their nodes run from 1.
    pub fn len(&self) -> usize {
        self.states.len()
    }

    #[inline]
    pub fn find(&self, state: usize) -> Option<usize> {
        Some(self.of_state[state] as usize).filter(|&node| node > 0)
    }

    fn insert(&mut self, state: usize) -> usize {
        self.states.push(state as u32);
        self.of_state[state] = self.states.len() as u32;
        self.states.len()
    }

    fn clear(&mut self) {
        self.states.drain(..).for_each(|state| self.of_state[state as usize] = 0);
    }

    pub fn copy_from(&mut self, other: &Self) {
        if !other.states.starts_with(&self.states) {
            self.clear();
        }
        for &state in &other.states[self.len()..] {
            self.insert(state as usize);
        }
    }
}

/// Ends a list of outcomes.
const NONE: u32 = u32::MAX;
/// Stands for the list of an action that no mask has allowed yet.
const BARRED: u32 = u32::MAX - 1;
/// Counts are rescaled when a new step would weigh more than this.
const MAX_WEIGHT: f64 = 1e30;
const LEAST_COUNT: f64 = 1e-30;

/// One result of an action in a state, and the rewards that came with it.
#[derive(Clone, Copy, GetSize, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub next: u32,
    /// The same action's outcome that was stored before this one.
    earlier: u32,
    pub count: f64,
    pub mean: f64,
    /// The rewards' mean squared distance from `mean`.
    pub variance: f64,
}

/// The episodes in which the agent took an action for the first time.
#[derive(Clone, Copy, Default, GetSize, Serialize, Deserialize)]
pub(super) struct Ventures {
    pub count: f64,
    pub total_return: f64,
    /// The return so far of the episode under way, and whether it is one of them.
    current_return: f64,
    current_is_one: bool,
}

#[derive(GetSize)]
pub(super) struct History {
    #[get_size(ignore)]
    spec: TabularSpec,
    pub nodes: Nodes,
    /// How many episodes began at each node from 1.
    pub starts: Vec<f64>,
    /// The earliest time at which each was seen.
    pub earliest: Vec<u32>,
    /// For each node from 1 and each action, the latest outcome stored.
    latest: Vec<u32>,
    outcomes: Vec<Outcome>,
    /// Outcomes that are not their action's first, which alone can run out of room.
    further_outcomes: usize,
    /// What a step adds to a count. Forgetting raises it, rather than lowering every count.
    pub weight: f64,
    pub ventures: Ventures,
}

impl History {
    pub fn new(spec: TabularSpec) -> Result<Self> {
        Ok(Self {
            spec,
            nodes: Nodes::new(spec.states)?,
            starts: memory::with_capacity(spec.states)?,
            earliest: memory::with_capacity(spec.states)?,
            latest: memory::with_capacity(spec.pairs())?,
            outcomes: memory::with_capacity(spec.transitions)?,
            further_outcomes: 0,
            weight: 1.0,
            ventures: Ventures::default(),
        })
    }

    pub fn clear(&mut self) {
        self.nodes.clear();
        self.starts.clear();
        self.earliest.clear();
        self.latest.clear();
        self.outcomes.clear();
        (self.further_outcomes, self.weight, self.ventures) = (0, 1.0, Ventures::default());
    }

    /// Whether a mask ever allowed a pair, which is numbered `(node − 1) · actions + action`.
    pub fn allows(&self, pair: usize) -> bool {
        self.latest[pair] != BARRED
    }

    /// The number of episodes begun, less what was forgotten.
    pub fn episodes(&self) -> f64 {
        self.starts.iter().sum::<f64>() / self.weight
    }

    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    #[inline]
    pub fn outcomes_of(&self, pair: usize) -> impl Iterator<Item = &Outcome> {
        self.places_of(pair).map(|place| &self.outcomes[place])
    }

    #[inline]
    fn places_of(&self, pair: usize) -> impl Iterator<Item = usize> {
        let stored = |place: u32| (place < BARRED).then_some(place as usize);
        std::iter::successors(stored(self.latest[pair]), move |&place| stored(self.outcomes[place].earlier))
    }

    fn visit(&mut self, state: usize, time: usize) -> usize {
        let node = self.nodes.find(state).unwrap_or_else(|| {
            self.starts.push(0.0);
            self.earliest.push(u32::MAX);
            self.latest.resize(self.latest.len() + self.spec.actions, BARRED);
            self.nodes.insert(state)
        });
        self.earliest[node - 1] = self.earliest[node - 1].min(time as u32);
        node
    }

    /// Counts a checked step that has a reward, and returns how often its outcome has now been seen,
    /// and the episode's return if it is over.
    pub fn record(&mut self, step: &Step) -> (f64, Option<f64>) {
        let (actions, reward) = (self.spec.actions, self.spec.scaled(step.reward));
        let time = step.observation.time;
        let index = self.visit(step.observation.state(), time) - 1;
        let next =
            step.next_observation.filter(|_| !step.terminated).map_or(0, |next| self.visit(next.state(), time + 1));
        for (action, latest) in self.latest[index * actions..][..actions].iter_mut().enumerate() {
            if *latest == BARRED && step.observation.allows(action) {
                *latest = NONE;
            }
        }
        if time == 0 {
            self.starts[index] += self.weight;
        }
        let pair = index * actions + step.action;
        let earned = self.follow_episode(step, reward, self.latest[pair] == NONE);

        let place = self.place_for(pair, next as u32);
        let outcome = &mut self.outcomes[place];
        outcome.count += self.weight;
        let (share, deviation) = (self.weight / outcome.count, reward - outcome.mean);
        outcome.mean += share * deviation;
        outcome.variance = (1.0 - share) * (outcome.variance + share * deviation * deviation);
        (1.0 / share, earned)
    }

    fn follow_episode(&mut self, step: &Step, reward: f64, is_new: bool) -> Option<f64> {
        let Ventures { count, total_return, current_return, current_is_one } = &mut self.ventures;
        if step.observation.time == 0 {
            (*current_return, *current_is_one) = (0.0, false);
        }
        *current_return += reward;
        *current_is_one |= is_new;
        if !(step.terminated || step.truncated || step.observation.time + 1 == self.spec.horizon) {
            return None;
        }
        if std::mem::take(current_is_one) {
            *count += 1.0;
            *total_return += *current_return;
        }
        Some(std::mem::take(current_return))
    }

    /// Finds or makes an outcome. Without room, it takes over the pair's rarest, with its count.
    fn place_for(&mut self, pair: usize, next: u32) -> usize {
        if let Some(place) = self.places_of(pair).find(|&place| self.outcomes[place].next == next) {
            return place;
        }
        if self.further_outcomes == self.spec.transitions - self.spec.pairs() {
            let by_count =
                |&left: &usize, &right: &usize| self.outcomes[left].count.total_cmp(&self.outcomes[right].count);
            if let Some(rarest) = self.places_of(pair).min_by(by_count) {
                self.outcomes[rarest].next = next;
                return rarest;
            }
        }
        let earlier = std::mem::replace(&mut self.latest[pair], self.outcomes.len() as u32);
        self.further_outcomes += usize::from(earlier != NONE);
        self.outcomes.push(Outcome { next, earlier, count: 0.0, mean: 0.0, variance: 0.0 });
        self.outcomes.len() - 1
    }

    pub fn forget(&mut self, kept: f64) {
        self.ventures.count *= kept;
        self.ventures.total_return *= kept;
        self.weight /= kept;
        if self.weight > MAX_WEIGHT {
            let weight = std::mem::replace(&mut self.weight, 1.0);
            self.starts.iter_mut().for_each(|count| *count /= weight);
            self.outcomes.iter_mut().for_each(|outcome| outcome.count = (outcome.count / weight).max(LEAST_COUNT));
        }
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(
            self.weight,
            self.ventures,
            &self.nodes.states,
            &self.starts,
            &self.earliest,
            &self.latest,
            &self.outcomes,
        ))
    }

    /// Reads a saved history over an empty one.
    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        let spec = self.spec;
        (self.weight, self.ventures) = input.take()?;
        for state in input.take_vec::<u32>("the states seen", spec.states)? {
            let is_new = (state as usize) < spec.states && self.nodes.find(state as usize).is_none();
            ensure!(is_new, InvalidFile, "state {state} is out of range or listed twice");
            self.visit(state as usize, 0);
        }
        input.fill("the starts", &mut self.starts)?;
        input.fill("the earliest times", &mut self.earliest)?;
        input.fill("the actions tried", &mut self.latest)?;
        self.outcomes.extend(input.take_vec::<Outcome>("the transitions", spec.transitions)?);

        // Lists run backwards and share no outcome, so that they end and fit into a plan.
        let mut listed = memory::filled(self.outcomes.len(), false)?;
        let mut claim = |place: u32, before: usize| {
            place == NONE || (place as usize) < before && !std::mem::replace(&mut listed[place as usize], true)
        };
        self.further_outcomes = self.outcomes.iter().filter(|outcome| outcome.earlier != NONE).count();
        let counts = 0.0..=MAX_WEIGHT * 1e20;
        let Ventures { count, total_return, current_return, .. } = self.ventures;
        let valid = (1.0..=MAX_WEIGHT).contains(&self.weight)
            && counts.contains(&count)
            && counts.contains(&(total_return.abs() + current_return.abs()))
            && self.starts.iter().all(|count| counts.contains(count))
            && self.further_outcomes <= spec.transitions - spec.pairs()
            && self.latest.iter().all(|&place| place == BARRED || claim(place, self.outcomes.len()))
            && self.outcomes.iter().enumerate().all(|(place, outcome)| {
                claim(outcome.earlier, place)
                    && outcome.next as usize <= self.nodes.len()
                    && (LEAST_COUNT..=*counts.end()).contains(&outcome.count)
                    && outcome.mean.abs() <= 2.0 * MAX_REWARD
                    && (0.0..=4.0 * MAX_REWARD * MAX_REWARD).contains(&outcome.variance)
            });
        ensure!(valid && !listed.contains(&false), InvalidFile, "the transitions seen are malformed");
        Ok(())
    }
}
