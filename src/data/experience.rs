//! What an agent sees and does in its control loop.

/// What the agent sees before it acts. The default is a bandit's: nothing, with all actions allowed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observation<'a> {
    /// A state's index, a vector, or each action's features in turn, as the model asks.
    pub values: &'a [f64],
    /// The step within the episode, from 0.
    pub time: usize,
    /// One byte per action, non-zero where it is allowed. Empty allows all.
    pub mask: &'a [u8],
}

impl<'a> Observation<'a> {
    /// An observation at time 0 with all actions allowed.
    pub fn new(values: &'a [f64]) -> Self {
        Self { values, ..Self::default() }
    }

    /// Whether the mask allows `action`.
    #[inline]
    pub fn allows(&self, action: usize) -> bool {
        self.mask.get(action).is_none_or(|&allowed| allowed != 0)
    }

    /// The state's index, for a checked observation of a model with states.
    #[inline]
    pub(crate) fn state(&self) -> usize {
        self.values[0] as usize
    }

    /// The allowed action of the highest score; the first, among equals.
    #[inline]
    pub(crate) fn best_action<T: PartialOrd>(&self, scores: impl IntoIterator<Item = T>) -> usize {
        (scores.into_iter().enumerate())
            .filter(|&(action, _)| self.allows(action))
            .reduce(|best, other| if other.1 > best.1 { other } else { best })
            .map_or(0, |(action, _)| action)
    }
}

/// One action and what followed it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step<'a> {
    /// What the agent saw before acting.
    pub observation: Observation<'a>,
    /// The action's index; 0 where actions are continuous.
    pub action: usize,
    /// The action, where actions are continuous.
    pub continuous_action: &'a [f64],
    /// Someone who knows the context chose the action, and there is no reward.
    pub expert_choice: bool,
    /// The reward; 0 for an expert's choice.
    pub reward: f64,
    /// What the agent saw next. Models with states need it unless the episode terminated.
    pub next_observation: Option<Observation<'a>>,
    /// The episode reached an end, after which nothing more can be earned.
    pub terminated: bool,
    /// The episode was cut short; the future still has value.
    pub truncated: bool,
}
