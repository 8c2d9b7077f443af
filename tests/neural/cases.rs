//! What every family must do, with sparse observations and with dense ones.

use experior::{FitOptions, Method, Model, NeuralSpec};
use rand::RngExt;

use crate::conformance;
use crate::support::case::{Case, Outcome};
use crate::world::{Tree, demos, slider, spec};

const TREE: Tree = Tree { depth: 3 };

/// Its saved files are small, and its replay soon fills.
fn small(hidden: &[usize], spec: NeuralSpec) -> Model {
    Model::neural(&NeuralSpec { hidden: hidden.to_vec(), members: 2, types: 4, batch: 8, replay: 40, ..spec }).unwrap()
}

fn tree() -> Case {
    Case {
        name: "neural-sparse",
        model: || small(&[12], TREE.spec()),
        demos: |model| demos(model, &[2, 2, 2, 5, 6, 6].map(|leaf| TREE.path(leaf))),
        fit_options: FitOptions::default(),
        agent_options: Default::default(),
        has_callbacks: false,
        horizon: TREE.depth,
        start: |_| TREE.root(),
        step: |_, observation, action| {
            let (reward, next) = TREE.answer(6, observation.values, action);
            Outcome { reward, terminated: next.is_none(), next: next.unwrap_or(TREE.root()) }
        },
    }
}

fn noisy_slider() -> Case {
    Case {
        name: "neural-dense",
        model: || small(&[9, 7], spec(2, 3, slider::HORIZON)),
        demos: |model| demos(model, &[-0.8, -0.5, 0.5, 0.5, 1.0].map(|target| slider::expert(target).0)),
        fit_options: FitOptions { method: Method::Parametric, beta: Some(20.0), ..FitOptions::default() },
        agent_options: Default::default(),
        has_callbacks: false,
        horizon: slider::HORIZON,
        start: |random| vec![random.random_range(-0.1..0.1), 1.0],
        step: |random, observation, action| {
            let (reward, next) = slider::answer(0.6, observation, action);
            Outcome {
                reward: reward + 0.01 * random.random::<f64>(),
                next: next.unwrap_or(vec![0.0; 2]),
                terminated: false,
            }
        },
    }
}

conformance!(on_a_tree, tree());
conformance!(on_a_slider, noisy_slider());
