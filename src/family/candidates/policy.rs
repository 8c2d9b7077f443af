//! A frozen way to act. It reads the model's plan, so filling it in copies no table.

use std::sync::Arc;

use get_size2::GetSize;

use super::Model;
use super::menu::Course;
use crate::data::Observation;
use crate::error::{Result, error};
use crate::family;
use crate::memory::filled;

#[derive(Clone, Copy)]
pub(super) enum Conduct {
    /// Act optimally for one candidate.
    Drawn(usize),
    /// Take the best action on average over the policy's weights. The context is the most probable candidate.
    Greedy { mode: usize },
    /// Follow a course, and where its action is masked, a drawn candidate.
    Directed { course: Course, fallback: usize },
}

pub(super) struct Policy {
    model: Arc<Model>,
    pub conduct: Conduct,
    pub weights: Vec<f32>,
}

impl Policy {
    pub fn new(model: Arc<Model>) -> Result<Self> {
        Ok(Self { weights: filled(model.candidates(), 0.0)?, conduct: Conduct::Drawn(0), model })
    }
}

impl family::Policy for Policy {
    fn act(&mut self, observation: &Observation) -> Result<usize> {
        let plan = &self.model.plan;
        let gaps = plan.gaps(observation);
        Ok(match self.conduct {
            Conduct::Drawn(candidate) => gaps.best_action(candidate),
            Conduct::Greedy { .. } => gaps.best_on_average(&self.weights),
            Conduct::Directed { course, fallback } => match course.action(plan, observation) {
                action if observation.allows(action) => action,
                _ => gaps.best_action(fallback),
            },
        })
    }

    fn context(&mut self, context: &mut [f64]) -> Result<()> {
        let (Conduct::Drawn(candidate) | Conduct::Greedy { mode: candidate }) = self.conduct else {
            return Err(error!(Unsupported, "the information-directed rule draws no context"));
        };
        context[0] = candidate as f64;
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + self.weights.get_heap_size()
    }
}
