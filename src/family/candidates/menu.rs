//! The policies among which the information-directed rule chooses, and what each earns in each candidate.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;

use super::Model;
use super::dynamics::Move;
use super::plan::{MAX_WORK, Plan};
use crate::data::Observation;
use crate::error::{Result, check_count, ensure};
use crate::math::simd::vectorised;
use crate::memory::{collect, extend, filled, push};

/// Of courses × candidates.
const MAX_RETURNS: usize = 1 << 24;
/// Courses are stored in blocks of this many.
pub(super) const BLOCK: usize = 16;

/// A policy for a whole episode.
#[derive(Clone, Copy, GetSize)]
pub(super) enum Course {
    /// The optimal policy of this candidate.
    Follow(usize),
    /// One action, where an episode has one step. It may be worth taking though it is best in no candidate.
    Take(usize),
}

impl Course {
    /// The action, whatever the mask says.
    #[inline]
    pub fn action(self, plan: &Plan, observation: &Observation) -> usize {
        match self {
            Self::Follow(candidate) => plan.gaps(&Observation { mask: &[], ..*observation }).best_action(candidate),
            Self::Take(action) => action,
        }
    }
}

/// Returns are in the plan's unit.
#[derive(GetSize)]
pub(super) struct Menu {
    pub courses: Vec<Course>,
    /// The candidates that share each optimal policy.
    pub groups: Vec<Vec<u32>>,
    /// The expected return of each course, by block of courses and then by candidate.
    pub returns: Vec<[f64; BLOCK]>,
    /// Each candidate's best return.
    pub best_returns: Vec<f64>,
    /// For each course, averaged over the reference prior: the variance of an episode's rewards, and its steps.
    pub noises: Vec<f64>,
    pub lengths: Vec<f64>,
}

impl Menu {
    pub fn new(model: &Model) -> Result<Self> {
        let spec = &model.spec;
        ensure!(
            !spec.starts.is_empty() || spec.states == 1,
            InvalidArgument,
            "the information-directed rule compares whole episodes, so the model's spec needs starts"
        );
        let groups = group_by_policy(model)?;
        let mut courses = Vec::new();
        if spec.horizon > 1 || spec.states > 1 {
            courses = collect(groups.iter().map(|group| Course::Follow(group[0] as usize)))?;
        }
        if spec.horizon == 1 {
            extend(&mut courses, &collect((0..spec.actions).map(Course::Take))?)?;
        }
        check_count("distinct policies × candidates", courses.len().saturating_mul(spec.candidates), 0, MAX_RETURNS)?;
        let step_work = model.plan.layer_work / spec.actions + spec.states * spec.candidates;
        let work = step_work.saturating_mul(spec.horizon).saturating_mul(courses.len());
        check_count("the work of trying each policy in each candidate", work, 0, MAX_WORK)?;

        let mut menu = Self {
            returns: filled(courses.len().div_ceil(BLOCK) * spec.candidates, [0.0; BLOCK])?,
            best_returns: filled(spec.candidates, f64::NEG_INFINITY)?,
            noises: filled(courses.len(), 0.0)?,
            lengths: filled(courses.len(), 0.0)?,
            courses,
            groups,
        };
        menu.try_courses(model)?;
        Ok(menu)
    }

    fn try_courses(&mut self, model: &Model) -> Result<()> {
        let mut rollout = Rollout::new(model)?;
        let reference = collect(model.log_reference.iter().map(|log_weight| log_weight.exp()))?;
        for (index, &course) in self.courses.iter().enumerate() {
            vectorised!(simd => roll_out(simd, &mut rollout, course));
            let returns = &mut self.returns[index / BLOCK * reference.len()..];
            for (candidate, weight) in reference.iter().enumerate() {
                returns[candidate][index % BLOCK] = rollout.returns[candidate];
                self.best_returns[candidate] = self.best_returns[candidate].max(rollout.returns[candidate]);
                self.noises[index] += weight * rollout.noises[candidate];
                self.lengths[index] += weight * rollout.lengths[candidate];
            }
        }
        Ok(())
    }
}

/// Groups the candidates by a hash of their best action at every time and state.
fn group_by_policy(model: &Model) -> Result<Vec<Vec<u32>>> {
    let mut hashes = collect((0..model.candidates() as u32).map(|candidate| (0_u64, candidate)))?;
    let mut actions = filled(model.candidates(), 0)?;
    for time in model.plan.distinct_times() {
        for state in 0..model.spec.states {
            model.plan.gaps(&Observation { time, ..Observation::new(&[state as f64]) }).best_actions(&mut actions);
            for ((hash, _), &action) in hashes.iter_mut().zip(&actions) {
                *hash = (hash.rotate_left(29) ^ u64::from(action)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }
    }
    hashes.sort_unstable();
    let mut groups = Vec::new();
    for group in hashes.chunk_by(|left, right| left.0 == right.0) {
        push(&mut groups, collect(group.iter().map(|&(_, candidate)| candidate))?)?;
    }
    groups.sort_unstable_by_key(|group| group[0]);
    Ok(groups)
}

/// Carries the chance of each state forward through an episode, in all candidates at once.
struct Rollout<'a> {
    model: &'a Model,
    /// By state and candidate.
    starts: Vec<f64>,
    chances: Vec<f64>,
    next_chances: Vec<f64>,
    /// By candidate.
    rewards: Vec<f64>,
    returns: Vec<f64>,
    noises: Vec<f64>,
    lengths: Vec<f64>,
}

impl<'a> Rollout<'a> {
    fn new(model: &'a Model) -> Result<Self> {
        let (candidates, states) = (model.candidates(), model.spec.states);
        let mut starts = filled(states * candidates, 0.0)?;
        for (state, starts) in model.dynamics.states.iter().zip(starts.chunks_exact_mut(candidates)) {
            state.log_start.visit(0, starts, |start, log_start| *start = log_start.exp());
        }
        let zeros = |len| filled(len, 0.0);
        Ok(Self {
            model,
            chances: zeros(starts.len())?,
            next_chances: zeros(starts.len())?,
            starts,
            rewards: zeros(candidates)?,
            returns: zeros(candidates)?,
            noises: zeros(candidates)?,
            lengths: zeros(candidates)?,
        })
    }

    /// Takes `action` in the state whose chances start at `offset`, with `steps_left` to go.
    #[inline(always)]
    fn take(&mut self, action: &Move, offset: usize, steps_left: f64) {
        let (candidates, per_unit) = (self.rewards.len(), 1.0 / self.model.plan.unit);
        let chances = &self.chances[offset..][..candidates];
        // An action that a candidate lacks ends its episode with the worst return.
        action.reward.visit(0, &mut self.rewards, |slot, reward| *slot = (reward * per_unit).max(-steps_left));
        let gaussian_noise = self.model.spec.noise.map(|deviation| (deviation * per_unit).min(1e100).powi(2));
        let sums = self.returns.iter_mut().zip(&mut self.noises).zip(&mut self.lengths);
        for (((sum, noise), length), (chance, reward)) in sums.zip(chances.iter().zip(&self.rewards)) {
            *sum += chance * reward;
            *noise += chance * gaussian_noise.unwrap_or((reward * (per_unit - reward)).max(0.0));
            *length += chance;
        }
        for outcome in &action.outcomes {
            let next_chances = &mut self.next_chances[outcome.next_state * candidates..][..candidates];
            outcome.probability.add_product(next_chances, chances);
        }
    }
}

#[simd]
fn roll_out<S: Simd>(_: S, rollout: &mut Rollout, course: Course) {
    let Model { spec, dynamics, plan, .. } = rollout.model;
    rollout.chances.copy_from_slice(&rollout.starts);
    [&mut rollout.returns, &mut rollout.noises, &mut rollout.lengths].into_iter().for_each(|sums| sums.fill(0.0));
    for time in 0..spec.horizon {
        for (index, state) in dynamics.states.iter().enumerate() {
            let offset = index * spec.candidates;
            let chances = &mut rollout.chances[offset..][..spec.candidates];
            if !chances.iter().fold(false, |reached, &chance| reached | (chance != 0.0)) {
                continue;
            }
            state.log_ends.visit(0, chances, |chance, ends| *chance = if ends == 0.0 { 0.0 } else { *chance });
            let action = course.action(plan, &Observation { time, ..Observation::new(&[index as f64]) });
            rollout.take(&state.moves[action], offset, (spec.horizon - time) as f64);
            rollout.chances[offset..][..spec.candidates].fill(0.0);
        }
        std::mem::swap(&mut rollout.chances, &mut rollout.next_chances);
    }
}
