//! What a user may set about a neural model, with its defaults and limits.

use get_size2::GetSize;

use crate::codec::{Decoder, Encoder};
use crate::error::{Result, check_count, check_finite, check_positive, ensure};

pub(super) const MAX_LAYERS: usize = 4;
const MAX_OBSERVATION_LEN: usize = 1 << 20;
const MAX_ACTIONS: usize = 1024;
const MAX_HORIZON: usize = 1 << 30;
const MAX_UNITS: usize = 1024;
const MAX_MEMBERS: usize = 256;
pub(super) const MAX_TYPES: usize = 256;
const MAX_BATCH: usize = 4096;
const MAX_REPLAY: usize = 1 << 24;
const MAX_PERIOD: usize = 1 << 20;
const MAX_PRIOR_SCALE: f64 = 100.0;

/// A task with vector observations and discrete actions. The first five fields are required; in
/// the others, zero or empty asks for the default.
#[derive(Clone, Debug, Default, PartialEq, GetSize)]
pub struct NeuralSpec {
    /// The number of values in an observation. They may have any scale, and zeros cost next to nothing.
    pub observation_len: usize,
    /// The number of actions.
    pub actions: usize,
    /// The most steps in an episode.
    pub horizon: usize,
    /// About the least that an episode can earn. A hint, never enforced.
    pub min_return: f64,
    /// About the most that an episode can earn. The agent explores less as its returns near this.
    pub max_return: f64,
    /// The units in each hidden layer, of which there are at most four. Default: 64, 64.
    pub hidden: Vec<usize>,
    /// The Q-networks in the ensemble. Default: 8.
    pub members: usize,
    /// The most types of expert that a fit tells apart. Default: 64.
    pub types: usize,
    /// The steps replayed in one training step. Default: 32.
    pub batch: usize,
    /// The latest steps kept for replay. Default: 65,536, or fewer with long, dense observations or many actions.
    pub replay: usize,
    /// The updates between training steps. Default: 2.
    pub train_period: usize,
    /// The training steps between copies to the target networks. Default: 4.
    pub target_period: usize,
    /// The discount per step, at most 1. Default: the larger of 0.99 and `1 − 1 / horizon`.
    pub discount: f64,
    /// Adam's first step size, at most 1. Default: 0.002.
    pub learning_rate: f64,
    /// The spread of the randomised prior functions, as a share of the range of returns. Default: 0.05.
    pub prior_scale: f64,
    /// Updates only record their step, and the host calls [`Agent::train`](crate::Agent::train).
    pub manual_training: bool,
}

impl NeuralSpec {
    /// The most hidden layers.
    pub const MAX_LAYERS: usize = MAX_LAYERS;

    /// The spec with its defaults filled in. `replay` stays 0, as its default depends on the observations seen.
    pub(super) fn with_defaults(&self) -> Result<Self> {
        fn or<T: Default + PartialEq>(value: T, default: T) -> T {
            if value == T::default() { default } else { value }
        }
        check_count("the number of hidden layers", self.hidden.len(), 0, MAX_LAYERS)?;
        ensure!(
            !self.manual_training || self.train_period == 0,
            InvalidArgument,
            "train_period does not apply with manual_training"
        );
        Ok(Self {
            hidden: or(self.hidden.clone(), vec![64; 2]),
            members: or(self.members, 8),
            types: or(self.types, 64),
            batch: or(self.batch, 32),
            train_period: or(self.train_period, if self.manual_training { 0 } else { 2 }),
            target_period: or(self.target_period, 4),
            discount: or(self.discount, (1.0 - 1.0 / self.horizon as f64).max(0.99)),
            learning_rate: or(self.learning_rate, 0.002),
            prior_scale: or(self.prior_scale, 0.05),
            ..*self
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        check_count("observation_len", self.observation_len, 1, MAX_OBSERVATION_LEN)?;
        check_count("actions", self.actions, 1, MAX_ACTIONS)?;
        check_count("horizon", self.horizon, 1, MAX_HORIZON)?;
        check_finite("min_return", self.min_return)?;
        check_finite("max_return", self.max_return)?;
        check_positive("max_return − min_return", self.return_range())?;
        check_count("the number of hidden layers", self.hidden.len(), 1, MAX_LAYERS)?;
        self.hidden.iter().try_for_each(|&units| check_count("a hidden layer's size", units, 1, MAX_UNITS))?;
        check_count("members", self.members, 1, MAX_MEMBERS)?;
        check_count("types", self.types, 1, MAX_TYPES)?;
        check_count("batch", self.batch, 1, MAX_BATCH)?;
        check_count("replay", self.replay, 0, MAX_REPLAY)?;
        check_count("train_period", self.train_period, usize::from(!self.manual_training), MAX_PERIOD)?;
        check_count("target_period", self.target_period, 1, MAX_PERIOD)?;
        for (name, value, most) in [
            ("discount", self.discount, 1.0),
            ("learning_rate", self.learning_rate, 1.0),
            ("prior_scale", self.prior_scale, MAX_PRIOR_SCALE),
        ] {
            ensure!(value > 0.0 && value <= most, InvalidArgument, "{name} is {value:?}, but must be in (0, {most}]");
        }
        Ok(())
    }

    /// The unit in which networks and strategies measure returns.
    pub(super) fn return_range(&self) -> f64 {
        self.max_return - self.min_return
    }

    /// The part of every return that the hints show to be a mere offset.
    pub(super) fn return_offset(&self) -> f64 {
        // Costs per step reach up toward 0. Bounds far below it are a shift, and are measured as those above it are.
        let is_shifted = self.max_return < -self.return_range();
        if is_shifted { self.min_return } else { 0.0_f64.clamp(self.min_return, self.max_return) }
    }

    pub(super) fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.observation_len, self.actions, self.horizon, self.min_return, self.max_return))?;
        output.put(&self.hidden)?;
        output.put(&(self.members, self.types, self.batch, self.replay, self.train_period, self.target_period))?;
        output.put(&(self.discount, self.learning_rate, self.prior_scale))
    }

    pub(super) fn load(input: &mut Decoder) -> Result<Self> {
        let mut spec = Self::default();
        (spec.observation_len, spec.actions, spec.horizon, spec.min_return, spec.max_return) = input.take()?;
        spec.hidden = input.take_vec("hidden", MAX_LAYERS)?;
        (spec.members, spec.types, spec.batch, spec.replay, spec.train_period, spec.target_period) = input.take()?;
        (spec.discount, spec.learning_rate, spec.prior_scale) = input.take()?;
        spec.manual_training = spec.train_period == 0;
        Ok(spec)
    }
}
