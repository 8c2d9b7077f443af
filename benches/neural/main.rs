//! Times the neural family through the exported functions, and a training step against the core's peak arithmetic.

mod ensemble;
#[path = "../support/mod.rs"]
mod support;

use std::ptr::null_mut;

use experior::ffi::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use support::{Logs, Task, Workload, defaults};

const HORIZON: usize = 30;

/// A walk along a line of cells to a hidden one. Action 0 goes left, 1 right, and any other stays.
struct Walk {
    cells: usize,
    /// The observation is noisy ramps of the cell, rather than one-hot.
    dense: bool,
    cell: usize,
    goal: usize,
    random: Pcg64Mcg,
}

impl Walk {
    fn show(&mut self, values: &mut [f64]) {
        if self.dense {
            let (place, noise) = (self.cell as f64 / self.cells as f64, self.random.random::<f64>());
            let ramp =
                |index: i32| place * f64::from(index % 7 - 3) + 0.01 * (noise - f64::from(index % 5) / 5.0).abs();
            values.iter_mut().zip(0..).for_each(|(value, index)| *value = ramp(index));
        } else {
            values[self.cell] = 1.0;
        }
    }
}

impl Task for Walk {
    fn start(&mut self, values: &mut [f64]) {
        values[self.cell] = 0.0;
        self.cell = self.cells / 2;
        self.show(values);
    }

    fn step(&mut self, values: &mut [f64], action: u32) -> (f64, bool) {
        values[self.cell] = 0.0;
        self.cell = (self.cell + usize::from(action == 1)).saturating_sub(usize::from(action == 0)).min(self.cells - 1);
        self.show(values);
        (f64::from(self.cell == self.goal) / HORIZON as f64, false)
    }
}

fn workload(name: &str, len: usize, dense: bool, actions: usize, experts: u64) -> Workload<Walk> {
    let cells = len.min(2 * HORIZON);
    let mut task = Walk { cells, dense, cell: 0, goal: 0, random: Pcg64Mcg::seed_from_u64(1) };
    let (mut logs, mut values) = (Logs::default(), vec![0.0; len]);
    for expert in 0..experts {
        task.goal = task.random.random_range(cells / 4..=3 * cells / 4);
        task.start(&mut values);
        for _ in 0..HORIZON {
            let action = if task.cell == task.goal { 2 } else { u32::from(task.cell < task.goal) };
            logs.episodes.push(expert);
            logs.observations.extend(&values);
            logs.actions.push(action);
            task.step(&mut values, action);
        }
    }
    let spec = experior_neural_spec { observation_len: len, actions, horizon: HORIZON, max_return: 1.0, ..defaults() };
    let mut model = null_mut();
    call!(experior_model_neural(&raw const spec, &raw mut model));
    Workload::new(name, model, logs, task, HORIZON, 60_000)
}

fn main() {
    let mut criterion = support::criterion();
    ensemble::measure(&mut criterion);
    for workload in [
        workload("neural 4 dense", 4, true, 3, 20),
        workload("neural 32 dense", 32, true, 4, 200),
        workload("neural 320 dense", 320, true, 4, 200),
        workload("neural 1,000 one-hot", 1000, false, 3, 200),
        workload("neural 10,000 one-hot", 10_000, false, 3, 50),
        workload("neural 64 actions", 32, true, 64, 200),
        workload("neural 2,000 experts", 32, true, 4, 2000),
    ] {
        workload.measure(&mut criterion);
    }
    criterion.final_summary();
}
