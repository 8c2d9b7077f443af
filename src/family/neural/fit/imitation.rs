//! Trains each type to predict the choices of the experts assigned to it.

use rand::{RngExt, SeedableRng};

use crate::data::Decision;
use crate::error::Result;
use crate::family::neural::NeuralSpec;
use crate::family::neural::batch::Batch;
use crate::family::neural::floats::Floats;
use crate::family::neural::gradient::{Gradient, Reach};
use crate::family::neural::logs::Logs;
use crate::family::neural::network::{Activations, Layout};
use crate::fit::{FitRun, parallel};
use crate::math::dense::{Adam, Pick};
use crate::math::random::Generator;
use crate::memory;

const BATCH: usize = 64;
const STUDENTS: usize = 2;
/// The steps between averages of the students' weights.
const STINT: usize = 100;
/// One row in this many trains the first type, which stands for all the experts.
const POOLED_EVERY: usize = 4;
const LEARNING_RATE: f64 = 0.01;
/// A lesson has a step for each batch in the logs, within these bounds.
const LESSON_STEPS: (usize, usize) = (200, 800);

/// Weighted episodes, from which decisions are drawn.
#[derive(Default)]
pub(super) struct Group {
    episodes: Vec<usize>,
    /// Running totals of weight × length.
    totals: Vec<f64>,
}

impl Group {
    pub fn add(&mut self, logs: &Logs, episode: usize, weight: f64) -> Result<()> {
        let total = self.totals.last().unwrap_or(&0.0) + weight * logs.len(episode) as f64;
        memory::push(&mut self.episodes, episode)?;
        memory::push(&mut self.totals, total)
    }

    pub fn episodes(&self) -> &[usize] {
        &self.episodes
    }

    /// An episode, and a time in it.
    fn draw(&self, logs: &Logs, generator: &mut Generator) -> (usize, usize) {
        let (point, earlier) = (generator.random::<f64>(), &self.totals[..self.totals.len() - 1]);
        let episode = self.episodes[earlier.partition_point(|&total| total <= point * self.totals[earlier.len()])];
        (episode, generator.random_range(0..logs.len(episode)))
    }
}

/// A network with one head per type, on shared hidden layers.
pub(super) struct Types {
    pub layout: Layout,
    pub weights: Floats,
}

impl Types {
    /// One type that has no preferences.
    pub fn new(spec: &NeuralSpec, generator: &mut Generator) -> Result<Self> {
        let layout = Layout::new(spec, spec.actions);
        let mut weights = Floats::zeros(layout.len())?;
        layout.draw(generator, 0.0, &mut weights);
        Ok(Self { layout, weights })
    }

    /// Copies of the types numbered in `parents`.
    pub fn select(&self, spec: &NeuralSpec, parents: &[usize]) -> Result<Self> {
        let layout = Layout::new(spec, parents.len() * spec.actions);
        let mut weights = Floats::zeros(layout.len())?;
        weights[..layout.head.start].copy_from_slice(&self.weights[..layout.head.start]);
        let head = |layout: &Layout, kind: usize| layout.head_of(kind * spec.actions..(kind + 1) * spec.actions);
        for (kind, &parent) in parents.iter().enumerate() {
            for (to, from) in head(&layout, kind).into_iter().zip(head(&self.layout, parent)) {
                weights[to].copy_from_slice(&self.weights[from]);
            }
        }
        Ok(Self { layout, weights })
    }

    /// Raises each type's log-likelihood of its group, and returns the steps taken.
    ///
    /// A fixed number of students descend side by side and average their weights, whatever the number of threads.
    pub fn imitate(
        &mut self,
        run: &FitRun,
        spec: &NeuralSpec,
        logs: &Logs,
        groups: &[Group],
        generator: &mut Generator,
    ) -> Result<u64> {
        let specialists: Vec<usize> = (1..groups.len()).filter(|&kind| !groups[kind].episodes.is_empty()).collect();
        let steps = (logs.rows() / BATCH).clamp(LESSON_STEPS.0, LESSON_STEPS.1);
        let lesson = Lesson { spec, layout: &self.layout, logs, groups, specialists: &specialists, steps };
        let mut students = (0..STUDENTS).map(|_| Student::new(&lesson, generator)).collect::<Result<Vec<_>>>()?;
        for stint in parallel::blocks(steps, STINT) {
            run.progress(stint.start as f64 / steps as f64)?;
            parallel::map(&run.stage(0.0, 0.0), students.iter_mut(), |student| {
                student.weights.copy_from_slice(&self.weights);
                stint.clone().for_each(|step| student.step(&lesson, step));
                Ok(())
            })?;
            self.weights.fill(0.0);
            for student in &students {
                self.weights.iter_mut().zip(&*student.weights).for_each(|(sum, own)| *sum += own / STUDENTS as f32);
            }
        }
        Ok(steps as u64)
    }
}

struct Lesson<'a> {
    spec: &'a NeuralSpec,
    layout: &'a Layout,
    logs: &'a Logs<'a>,
    groups: &'a [Group],
    /// The types after the first that have episodes.
    specialists: &'a [usize],
    steps: usize,
}

/// A copy of the network, with an optimiser of its own.
struct Student {
    weights: Floats,
    moments: Floats,
    generator: Generator,
    /// Counts the rows given to specialists, who take turns.
    turn: usize,
    batch: Batch,
    pass: Activations,
    picks: Vec<Pick>,
    gradient: Gradient,
    reach: Reach,
}

impl Student {
    fn new(&Lesson { spec, layout, .. }: &Lesson, generator: &mut Generator) -> Result<Self> {
        Ok(Self {
            weights: Floats::zeros(layout.len())?,
            moments: Floats::zeros(2 * layout.len())?,
            generator: Generator::from_rng(generator),
            turn: 0,
            batch: Batch::new(BATCH, spec.observation_len)?,
            pass: Activations::new(layout, BATCH)?,
            picks: memory::with_capacity(BATCH * spec.actions)?,
            gradient: Gradient::new(layout, BATCH)?,
            reach: Reach::new(layout)?,
        })
    }

    fn step(&mut self, &Lesson { spec, layout, logs, groups, specialists, steps }: &Lesson, step: usize) {
        let Self { weights, moments, generator, turn, batch, pass, picks, gradient, reach } = self;
        let rows: [_; BATCH] = std::array::from_fn(|row| {
            let is_pooled = row % POOLED_EVERY == 0 || specialists.is_empty();
            *turn += usize::from(!is_pooled);
            let kind = if is_pooled { 0 } else { specialists[*turn % specialists.len()] };
            (kind, groups[kind].draw(logs, generator))
        });
        batch.fill(rows.iter().map(|&(_, (episode, time))| logs.inputs(episode, time)));
        picks.clear();
        for (row, &(kind, _)) in rows.iter().enumerate() {
            picks.extend((kind * spec.actions..(kind + 1) * spec.actions).map(|output| Pick {
                row,
                output,
                value: 0.0,
            }));
        }
        pass.evaluate_picks(layout, weights, batch, picks);
        for (picks, &(_, (episode, time))) in picks.chunks_exact_mut(spec.actions).zip(&rows) {
            cross_entropy_slopes(&logs.decision(episode, time), picks);
        }
        gradient.find(layout, weights, batch, pass, picks);
        reach.clear();
        reach.add_batch(layout, batch);
        // The rate rises, since the moments start afresh, and falls to 0, which averages out the batches' noise.
        let done = step as f64 / steps as f64;
        let rate = LEARNING_RATE * (10.0 * done + 0.1).min(1.0 - done);
        Adam::new(rate, step as u64 + 1).descend(reach.spans(), weights, moments, &mut gradient.values);
    }
}

/// Turns one decision's logits into the slopes of the batch's mean negative log-likelihood.
fn cross_entropy_slopes(&Decision { observation, action, .. }: &Decision, picks: &mut [Pick]) {
    let favourite = picks[observation.best_action(picks.iter().map(|pick| pick.value))].value;
    let mut total = 0.0;
    for (other, pick) in picks.iter_mut().enumerate() {
        pick.value = if observation.allows(other) { libm::expf((pick.value - favourite).max(-30.0)) } else { 0.0 };
        total += pick.value;
    }
    for (other, pick) in picks.iter_mut().enumerate() {
        pick.value = (pick.value / total - f32::from(other == action)) / BATCH as f32;
    }
}
