//! Bootstrapped deep Q-learning with randomised prior functions (Osband, Aslanides and Cassirer, 2018).
//!
//! A member's value is its trained network plus its frozen prior network, measured from `max_return`
//! in units of the range of returns. Trained heads start at zero, so an untrained member is its prior.

use get_size2::GetSize;
use rand::RngExt;

use super::NeuralModel;
use super::bellman::Bellman;
use super::floats::Floats;
use super::replay::Replay;
use super::scaling::Normaliser;
use super::trainer::Trainer;
use crate::codec::{Decoder, Encoder};
use crate::data::Step;
use crate::error::{MAX_MAGNITUDE, Result, ensure};
use crate::math::dense::{Adam, MAX_WEIGHT};
use crate::math::random::Generator;
use crate::memory;

/// The step size falls as the root of the training done, beyond about this many steps.
const ANNEALING_STEPS: f64 = 1000.0;

#[derive(GetSize)]
pub(super) struct Member {
    pub trained: Floats,
    pub prior: Floats,
    pub target: Floats,
    pub moments: Floats,
}

#[derive(GetSize)]
pub(super) struct Ensemble {
    pub members: Vec<Member>,
    pub normaliser: Normaliser,
    replay: Replay,
    /// Steps recorded since the last training step.
    pub untrained: usize,
    training_steps: u64,
    /// `training_steps`, less what was forgotten.
    maturity: f64,
    /// The highest reward seen, or 0: before an episode's end, and at it.
    best_rewards: [f64; 2],
    trainer: Trainer,
}

impl Ensemble {
    /// Room for an ensemble, to be filled by [`Self::reset`].
    pub fn new(model: &NeuralModel) -> Result<Self> {
        let NeuralModel { spec, layout, .. } = model;
        let network = || Floats::zeros(layout.len());
        let mut members = memory::with_capacity(spec.members)?;
        for _ in 0..spec.members {
            let moments = Floats::zeros(2 * layout.len())?;
            members.push(Member { trained: network()?, prior: network()?, target: network()?, moments });
        }
        Ok(Self {
            members,
            normaliser: Normaliser::new(spec.observation_len)?,
            replay: Replay::new(model)?,
            untrained: 0,
            training_steps: 0,
            maturity: 0.0,
            best_rewards: [0.0; 2],
            trainer: Trainer::new(model)?,
        })
    }

    /// Draws new members, which have seen nothing.
    pub fn reset(&mut self, model: &NeuralModel, normaliser: &Normaliser, generator: &mut Generator) {
        for Member { trained, prior, target, moments } in &mut self.members {
            model.layout.draw(generator, 0.0, trained);
            model.layout.draw(generator, model.spec.prior_scale as f32, prior);
            prior.iter_mut().for_each(|weight| *weight = weight.clamp(-MAX_WEIGHT, MAX_WEIGHT));
            target.copy_from_slice(trained);
            moments.fill(0.0);
        }
        self.normaliser.copy_from(normaliser);
        self.replay.drop_oldest(usize::MAX);
        (self.untrained, self.training_steps, self.maturity, self.best_rewards) = (0, 0, 0.0, [0.0; 2]);
    }

    /// Stores a step for training, and returns a hash of its observation.
    pub fn record(&mut self, generator: &mut Generator, step: &Step) -> u64 {
        let slot = self.replay.push(step, &self.normaliser.scaling, generator.random());
        for which in 0..2 - usize::from(self.replay.slots[slot].is_last) {
            self.trainer.cache_version += u64::from(self.normaliser.observe(self.replay.features(slot, which).iter()));
        }
        let best = &mut self.best_rewards[usize::from(self.replay.slots[slot].is_last)];
        (*best, self.untrained) = (best.max(step.reward), self.untrained.saturating_add(1));
        self.replay.hash(slot)
    }

    /// Drops the oldest steps, and shrinks every member toward its prior function.
    pub fn forget(&mut self, model: &NeuralModel, generator: &mut Generator, kept: f64) {
        self.replay.drop_oldest(((1.0 - kept) * self.replay.len() as f64 + generator.random::<f64>()) as usize);
        self.maturity *= kept;
        for Member { trained, target, .. } in &mut self.members {
            for network in [trained, target] {
                network[model.layout.head.start..].iter_mut().for_each(|weight| *weight *= kept as f32);
            }
        }
    }

    /// One gradient step of every member, on one batch. With nothing to replay it does nothing.
    pub fn train(&mut self, model: &NeuralModel, generator: &mut Generator, attained: f64) {
        let (spec, stored, trainer) = (&model.spec, self.replay.len(), &mut self.trainer);
        if stored == 0 {
            return;
        }
        // The newest steps are always in the batch, so that a rare reward counts at once.
        let newest = std::mem::take(&mut self.untrained).min(stored).min(spec.batch / 4);
        let ranks = (stored - newest..stored).chain((newest..spec.batch).map(|_| generator.random_range(0..stored)));
        trainer.slots.clear();
        trainer.slots.extend(ranks.map(|rank| self.replay.slot(rank)));
        let bellman = Bellman::new(spec, self.best_rewards, attained);
        trainer.load(model, &self.members, &mut self.replay, &self.normaliser.scaling, &bellman);

        (self.training_steps, self.maturity) = (self.training_steps.saturating_add(1), self.maturity + 1.0);
        let rate = spec.learning_rate / (1.0 + self.maturity / ANNEALING_STEPS).sqrt();
        let adam = Adam::new(rate, self.training_steps);
        let syncs = self.training_steps.is_multiple_of(spec.target_period as u64);
        for (index, member) in self.members.iter_mut().enumerate() {
            trainer.teach(model, (index, member), &bellman, adam);
            if syncs {
                trainer.sync(member);
            }
        }
        if syncs {
            trainer.unsynced.clear();
        }
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.untrained, self.training_steps, self.maturity, self.best_rewards))?;
        self.normaliser.save(output)?;
        for Member { trained, prior, target, moments } in &self.members {
            [trained, prior, target, moments].into_iter().try_for_each(|floats| floats.save(output))?;
        }
        self.replay.save(output)
    }

    pub fn restore(&mut self, model: &NeuralModel, input: &mut Decoder) -> Result<()> {
        (self.untrained, self.training_steps, self.maturity, self.best_rewards) = input.take()?;
        let valid = self.best_rewards.iter().all(|reward| (0.0..=4.0 * MAX_MAGNITUDE).contains(reward));
        ensure!(valid, InvalidFile, "the highest rewards are out of range");
        ensure!((0.0..=1e20).contains(&self.maturity), InvalidFile, "the amount of training is out of range");
        self.normaliser.restore(input)?;
        for Member { trained, prior, target, moments } in &mut self.members {
            [trained, prior, target].into_iter().try_for_each(|floats| floats.restore(input, "weights", MAX_WEIGHT))?;
            moments.restore(input, "Adam's moments", 2.0 * MAX_WEIGHT * MAX_WEIGHT)?;
            let squares = &moments[model.layout.len()..];
            ensure!(squares.iter().all(|&square| square >= 0.0), InvalidFile, "a mean square is negative");
        }
        self.trainer.unsynced.add_all();
        self.replay.restore(input)
    }
}
