//! The simulator family through the C interface: the library's own cost, and whole tasks of several sizes.

#![allow(unsafe_code, reason = "its callbacks are a C host's")]

#[path = "../support/mod.rs"]
mod support;

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::slice::{from_raw_parts, from_raw_parts_mut};

use criterion::{Criterion, Throughput};
use experior::ffi::*;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use support::{Logs, Task, Workload, defaults};

const ARMS: usize = 4;

/// A standard normal context of `LEN` values. An arm's mean reward is the value that the observation points it to.
struct Arms<const LEN: usize> {
    context: [f64; LEN],
    random: Pcg64Mcg,
}

#[inline(always)]
fn value<const LEN: usize>(context: &[f64; LEN], observation: f64, arm: usize) -> f64 {
    context[(observation as usize + arm) % LEN]
}

impl<const LEN: usize> Task for Arms<LEN> {
    fn start(&mut self, values: &mut [f64]) {
        values[0] = self.random.random_range(0..LEN) as f64;
    }

    fn step(&mut self, values: &mut [f64], arm: u32) -> (f64, bool) {
        (value(&self.context, values[0], arm as usize) + self.random.sample::<f64, _>(StandardNormal), true)
    }
}

/// Fills in one result for each context.
unsafe fn each<const LEN: usize, T>(
    contexts: *const f64,
    count: usize,
    results: *mut T,
    result: impl Fn(&[f64; LEN]) -> T,
) -> i32 {
    // SAFETY: the library passes `count` of each.
    let (contexts, results) = unsafe { (from_raw_parts(contexts.cast(), count), from_raw_parts_mut(results, count)) };
    results.iter_mut().zip(contexts).for_each(|(slot, context)| *slot = result(context));
    0
}

extern "C" fn draw_reference(_: *mut c_void, _: u64, _: *mut f64, _: usize) -> i32 {
    0
}

extern "C" fn do_nothing(_: *mut c_void, _: *const f64, _: usize, _: *const experior_step, _: *mut f64) -> i32 {
    0
}

#[allow(clippy::undocumented_unsafe_blocks, reason = "the library passes live arguments")]
impl<const LEN: usize> Arms<LEN> {
    unsafe extern "C" fn score_reference(_: *mut c_void, contexts: *const f64, count: usize, scores: *mut f64) -> i32 {
        let score = |context: &[f64; LEN]| context.iter().map(|value| -0.5 * value * value).sum::<f64>();
        unsafe { each(contexts, count, scores, score) }
    }

    unsafe extern "C" fn score_step(
        _: *mut c_void,
        contexts: *const f64,
        count: usize,
        step: *const experior_step,
        scores: *mut f64,
    ) -> i32 {
        let (step, seen) = unsafe { (*step, *(*(*step).observation).values) };
        let score = |context: &[f64; LEN]| -0.5 * (step.reward - value(context, seen, step.action as usize)).powi(2);
        unsafe { each(contexts, count, scores, score) }
    }

    unsafe extern "C" fn action_values(
        _: *mut c_void,
        contexts: *const f64,
        count: usize,
        observation: *const experior_observation,
        values: *mut f64,
    ) -> i32 {
        let seen = unsafe { *(*observation).values };
        let row = |context: &[f64; LEN]| -> [f64; ARMS] {
            let at = |arm| value(context, seen, arm);
            [at(0), at(1), at(2), at(3)]
        };
        unsafe { each(contexts, count, values.cast(), row) }
    }
}

impl<const LEN: usize> Arms<LEN> {
    /// A task of one of two kinds.
    fn new(seed: u64) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let centre = |index: usize| (index as f64 * (1 + seed % 2) as f64 + 1.0).sin();
        let context = std::array::from_fn(|index| centre(index) + 0.3 * random.sample::<f64, _>(StandardNormal));
        Self { context, random }
    }

    fn spec(particles: u32) -> experior_simulator_spec {
        experior_simulator_spec {
            context_len: LEN as u32,
            observation_len: 1,
            actions: ARMS as u32,
            particles,
            thread_safe: 1,
            draw_reference: Some(draw_reference),
            score_reference: Some(Self::score_reference),
            score_step: Some(Self::score_step),
            action_values: Some(Self::action_values),
            ..defaults()
        }
    }

    /// Each expert makes five choices, by a noisy look at every arm.
    fn workload(particles: u32, experts: u64, threads: u32) -> Workload<Self> {
        let mut logs = Logs::default();
        for expert in 0..experts {
            let (mut task, mut seen) = (Self::new(expert), [0.0]);
            for _ in 0..5 {
                task.start(&mut seen);
                let looks = (0..ARMS as u32).map(|arm| (task.step(&mut seen, arm).0, arm));
                logs.actions.push(looks.max_by(|left, right| left.0.total_cmp(&right.0)).unwrap().1);
                logs.episodes.push(expert);
                logs.observations.push(seen[0]);
            }
        }
        let name = format!("simulator/{LEN} values, {particles} particles, {experts} experts, {threads} threads");
        let mut workload = Workload::new(&name, model(Self::spec(particles)), logs, Self::new(experts), 1, 1000);
        workload.fit_options.threads = threads;
        workload
    }
}

fn model(spec: experior_simulator_spec) -> *mut experior_model {
    let mut model = null_mut();
    call!(experior_model_simulator(&raw const spec, &raw mut model));
    model
}

/// An update whose callback does nothing. Its throughput counts particles.
fn own_cost(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("simulator/own cost of an update");
    for particles in [256, 4096, 65_536] {
        let model = model(experior_simulator_spec { score_step: Some(do_nothing), ..Arms::<8>::spec(particles) });
        let (mut prior, mut agent) = (null_mut(), null_mut());
        call!(experior_fit_prior(model, null(), null(), &raw mut prior));
        call!(experior_agent_new(prior, 1, null(), &raw mut agent));
        let seen = experior_observation { values: &0.0, len: 1, ..defaults() };
        let step = experior_step { observation: &raw const seen, ..defaults() };
        group.throughput(Throughput::Elements(particles.into()));
        group.bench_function(particles.to_string(), |timer| {
            timer.iter(|| call!(experior_update(agent, &raw const step)))
        });
    }
}

fn main() {
    let mut criterion = support::criterion();
    own_cost(&mut criterion);
    Arms::<4>::workload(256, 20, 1).measure(&mut criterion);
    Arms::<8>::workload(4096, 200, 1).measure(&mut criterion);
    Arms::<8>::workload(40_960, 2000, 1).measure(&mut criterion);
    Arms::<8>::workload(40_960, 2000, 2).measure(&mut criterion);
    Arms::<32>::workload(4096, 200, 1).measure(&mut criterion);
    criterion.final_summary();
}
