//! Times any family through the exported functions. Include it with `#[path = "../support/mod.rs"] mod support;`.

#![allow(
    unsafe_code,
    unsafe_op_in_unsafe_fn,
    dead_code,
    reason = "it calls the C interface, and no one family needs all of it"
)]

use std::fmt::Write;
use std::hint::black_box;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use experior::ffi::*;

/// A cheap task, which should not allocate: its time counts as the loop's.
pub trait Task {
    /// Starts an episode, and writes its first observation.
    fn start(&mut self, values: &mut [f64]);
    /// Turns `values` into the next observation, and returns the reward and whether the episode terminated.
    fn step(&mut self, values: &mut [f64], action: u32) -> (f64, bool);
}

/// Demonstrations as columns; see `experior_demo_arrays`.
#[derive(Default)]
pub struct Logs {
    pub actions: Vec<u32>,
    pub episodes: Vec<u64>,
    pub observations: Vec<f64>,
}

/// One shape of problem.
pub struct Workload<T> {
    pub name: String,
    pub model: *mut experior_model,
    pub logs: Logs,
    pub fit_options: experior_fit_options,
    pub agent_options: experior_agent_options,
    pub task: T,
    /// Episodes are cut off after this many steps.
    pub horizon: usize,
    /// The agent is reset after this many steps, as for a new task.
    pub task_steps: usize,
    /// The mask passed when acting; empty for none.
    pub mask: Vec<u8>,
}

/// A C struct with its `size` set and all else at its default.
pub fn defaults<T: Copy>() -> T {
    // SAFETY: every struct of the interface starts with its size, and is valid as zeros.
    unsafe {
        let mut value: T = std::mem::zeroed();
        (&raw mut value).cast::<usize>().write(size_of::<T>());
        value
    }
}

/// Calls an export with a last, added error argument, and panics with its message if it fails.
#[macro_export]
#[doc(hidden)]
macro_rules! call {
    ($export:ident($($argument:expr),*)) => {{
        let mut error = std::mem::MaybeUninit::<experior::ffi::experior_error>::uninit();
        // SAFETY: the benchmarks pass live handles and buffers, and a failure fills in the error.
        #[allow(unsafe_code, unused_unsafe, clippy::macro_metavars_in_unsafe)]
        unsafe {
            if experior::ffi::$export($($argument,)* error.as_mut_ptr()) != experior::ffi::EXPERIOR_OK {
                panic!("{:?}", std::ffi::CStr::from_ptr(error.assume_init_ref().message.as_ptr()));
            }
        }
    }};
}

/// Criterion with short runs, unless the command line asks for longer ones.
pub fn criterion() -> Criterion {
    let (warm_up, measurement) = (Duration::from_millis(50), Duration::from_millis(250));
    Criterion::default()
        .sample_size(10)
        .nresamples(1001)
        .warm_up_time(warm_up)
        .measurement_time(measurement)
        .configure_from_args()
}

impl<T: Task> Workload<T> {
    /// A workload with default options and no mask.
    pub fn new(name: &str, model: *mut experior_model, logs: Logs, task: T, horizon: usize, task_steps: usize) -> Self {
        let (fit_options, agent_options) = (defaults(), defaults());
        Self {
            name: name.to_owned(),
            model,
            logs,
            fit_options,
            agent_options,
            task,
            horizon,
            task_steps,
            mask: Vec::new(),
        }
    }

    /// Times reading, fitting, making an agent, one step of the loop, probabilities, saving and
    /// loading, and prints the latency of each call in the loop.
    pub fn measure(self, criterion: &mut Criterion) {
        // SAFETY: every handle is made here, and none is used once freed.
        unsafe { self.measure_exports(criterion) }
    }

    unsafe fn measure_exports(mut self, criterion: &mut Criterion) {
        let mut group = criterion.benchmark_group(&self.name);
        group.sampling_mode(SamplingMode::Flat);
        let model = self.model;
        let mut shape: experior_shape = defaults();
        call!(experior_model_shape(model, &raw mut shape));

        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.logs.csv(shape.observation_len)).unwrap();
        let path = std::ffi::CString::new(file.path().to_str().unwrap()).unwrap();
        let read = || made(|demos| call!(experior_demos_read_csv(model, path.as_ptr(), demos)));
        group.bench_function("read", |timer| timer.iter(|| experior_demos_free(read())));

        // Both are made on first use, so that a workload that was filtered out costs little.
        let demos = std::cell::LazyCell::new(read);
        let options = self.fit_options;
        let fit = || made(|prior| call!(experior_fit_prior(model, *demos, &raw const options, prior)));
        group.bench_function("fit", |timer| timer.iter(|| experior_prior_free(fit())));

        let prior = std::cell::LazyCell::new(fit);
        let options = self.agent_options;
        let new_agent = || made(|agent| call!(experior_agent_new(*prior, 1, &raw const options, agent)));
        group.bench_function("agent", |timer| timer.iter(|| experior_agent_free(new_agent())));

        let mut player = None;
        let start = |workload: &mut Self| Player::new(new_agent(), shape.observation_len, workload);
        group.bench_function("step", |timer| {
            let player = player.get_or_insert_with(|| start(&mut self));
            timer.iter(|| player.step(&mut self, |_, call| call()));
        });
        if let Some(player) = &mut player {
            player.print_latencies(&mut self);
        }

        let mut chances = vec![0.0; shape.actions];
        group.bench_function("probabilities", |timer| {
            let Player { agent, values, time, .. } = player.get_or_insert_with(|| start(&mut self));
            let observation = observation(values, *time, &self.mask);
            let (chances, len) = (chances.as_mut_ptr(), chances.len());
            timer.iter(|| {
                call!(experior_agent_action_probabilities(*agent, &raw const observation, chances, len, null_mut()))
            });
        });

        let mut saved = Vec::new();
        let save = |agent: *mut experior_agent, saved: &mut Vec<u8>| {
            let mut len = 0;
            call!(experior_agent_save(agent, saved.as_mut_ptr(), saved.len(), &raw mut len));
            saved.resize(len, 0);
        };
        group.bench_function("save", |timer| {
            timer.iter(|| save(player.get_or_insert_with(|| start(&mut self)).agent, &mut saved))
        });
        group.bench_function("load", |timer| {
            (0..2).for_each(|_| save(player.get_or_insert_with(|| start(&mut self)).agent, &mut saved));
            timer.iter(|| {
                experior_agent_free(made(|agent| call!(experior_agent_load(saved.as_ptr(), saved.len(), model, agent))))
            });
        });
        group.finish();
    }
}

fn made<H>(make: impl FnOnce(*mut *mut H)) -> *mut H {
    let mut handle = null_mut();
    make(&raw mut handle);
    handle
}

impl Logs {
    fn csv(&self, observation_len: usize) -> String {
        let mut text = "episode,action".to_owned();
        (0..observation_len).for_each(|index| write!(text, ",obs_{index}").unwrap());
        for (row, &action) in self.actions.iter().enumerate() {
            write!(text, "\n{},", self.episodes.get(row).copied().unwrap_or(row as u64)).unwrap();
            if action != EXPERIOR_NO_ACTION {
                write!(text, "{action}").unwrap();
            }
            self.observations[row * observation_len..][..observation_len]
                .iter()
                .for_each(|value| write!(text, ",{value}").unwrap());
        }
        text
    }
}

fn observation(values: &[f64], time: usize, mask: &[u8]) -> experior_observation {
    experior_observation {
        values: values.as_ptr(),
        len: values.len(),
        time,
        mask: mask.as_ptr(),
        mask_len: mask.len(),
        ..defaults()
    }
}

/// An agent in the middle of its task.
struct Player {
    agent: *mut experior_agent,
    policy: *mut experior_policy,
    values: Vec<f64>,
    next_values: Vec<f64>,
    time: usize,
    steps: usize,
}

impl Player {
    fn new<T: Task>(agent: *mut experior_agent, observation_len: usize, workload: &mut Workload<T>) -> Self {
        let policy = made(|policy| call!(experior_policy_new(agent, policy)));
        let mut values = vec![0.0; observation_len];
        workload.task.start(&mut values);
        Self { agent, policy, next_values: values.clone(), values, time: 0, steps: 0 }
    }

    /// One step. `around` runs the sample (0), the act (1) and the update (2).
    #[inline(always)]
    fn step<T: Task>(&mut self, workload: &mut Workload<T>, mut around: impl FnMut(usize, &mut dyn FnMut())) {
        let Self { agent, policy, time, .. } = *self;
        if time == 0 {
            around(0, &mut || call!(experior_sample_policy(agent, policy)));
        }
        let seen = observation(&self.values, time, &workload.mask);
        let bare = self.values.is_empty() && workload.mask.is_empty();
        let mut step = experior_step { observation: if bare { null() } else { &raw const seen }, ..defaults() };
        around(1, &mut || call!(experior_policy_act(policy, step.observation, &raw mut step.action)));

        self.next_values.copy_from_slice(&self.values);
        let (reward, terminated) = workload.task.step(&mut self.next_values, black_box(step.action));
        let ended = terminated || time + 1 == workload.horizon;
        let next = observation(&self.next_values, time + 1, &[]);
        step.next_observation = if workload.horizon == 1 { null() } else { &raw const next };
        (step.reward, step.terminated, step.truncated) = (reward, terminated.into(), (ended && !terminated).into());
        around(2, &mut || call!(experior_update(agent, &raw const step)));

        std::mem::swap(&mut self.values, &mut self.next_values);
        (self.time, self.steps) = (if ended { 0 } else { time + 1 }, self.steps + 1);
        if ended {
            workload.task.start(&mut self.values);
            if self.steps >= workload.task_steps {
                call!(experior_agent_reset(agent));
                self.steps = 0;
            }
        }
    }

    /// Times each call of up to 100,000 steps, or half a second. The clock's own 20 ns or so are included.
    fn print_latencies<T: Task>(&mut self, workload: &mut Workload<T>) {
        let mut times = [(); 3].map(|()| Vec::with_capacity(100_000));
        let started = Instant::now();
        while times[1].len() < 100_000 && started.elapsed() < Duration::from_millis(500) {
            self.step(workload, |which, call| {
                let before = Instant::now();
                call();
                times[which].push(before.elapsed());
            });
        }
        for (call, mut times) in
            ["sample", "act", "update"].into_iter().zip(times).filter(|(_, times)| !times.is_empty())
        {
            times.sort();
            let [median, tail, worst] =
                [0.5, 0.999, 1.0].map(|share| times[((times.len() - 1) as f64 * share) as usize]);
            println!("{}/{call} latency: median {median:.2?}, 99.9% {tail:.2?}, worst {worst:.2?}", workload.name);
        }
        let mut bytes = 0;
        call!(experior_agent_memory(self.agent, &raw mut bytes));
        println!("{}/agent memory: {bytes} bytes", workload.name);
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        // SAFETY: the player owns both.
        unsafe {
            experior_policy_free(self.policy);
            experior_agent_free(self.agent);
        }
    }
}
