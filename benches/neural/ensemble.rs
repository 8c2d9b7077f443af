//! One training step and one action of an ensemble. `experiments/peers/neural_jax.py` reads what this prints.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use experior::{Agent, Model, NeuralSpec, Observation, Policy, Prior, Step};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const SEA: usize = 30;
const REPLAY: usize = 10_000;
const TARGET_PERIOD: usize = 4;

struct Shape {
    inputs: usize,
    /// The inputs are cells of a Deep Sea.
    one_hot: bool,
    units: usize,
    members: usize,
    batch: usize,
}

const PAPER: Shape = Shape { inputs: SEA * SEA, one_hot: true, units: 50, members: 25, batch: 128 };
const DEFAULT: Shape = Shape { inputs: SEA * SEA, one_hot: true, units: 64, members: 8, batch: 32 };

impl Shape {
    fn name(&self) -> String {
        let Self { inputs, one_hot, units, members, batch } = *self;
        let kind = if one_hot { "one-hot" } else { "dense" };
        format!("{inputs} {kind}, {units} units, {members} members, batch {batch}")
    }

    /// The operations in a step's products, without padding or zeros: two passes forward and one back.
    fn operations(&self) -> f64 {
        let inputs = if self.one_hot { 1 } else { self.inputs };
        (2 * self.members * self.batch * self.units * (3 * inputs + 4 * (self.units + 2))) as f64
    }

    fn observe(&self, cell: usize, random: &mut Pcg64Mcg) -> Vec<f64> {
        (0..self.inputs).map(|at| if self.one_hot { f64::from(at == cell) } else { random.random() }).collect()
    }

    /// The least time in which a drawn policy acts, and the greedy one, over an episode's observations.
    fn acting_times(&self, agent: &mut Agent) -> [Duration; 2] {
        let (mut policy, mut random) = (Policy::new(agent).unwrap(), Pcg64Mcg::seed_from_u64(3));
        let episode: Vec<_> = (0..SEA).map(|row| self.observe(row * SEA + row / 2, &mut random)).collect();
        [Agent::sample_policy, Agent::greedy_policy].map(|fill| {
            fill(agent, &mut policy).unwrap();
            let play = |_| {
                let started = Instant::now();
                episode.iter().for_each(|values| _ = black_box(policy.act(&Observation::new(values)).unwrap()));
                started.elapsed() / SEA as u32
            };
            (0..200).map(play).min().unwrap()
        })
    }

    /// An agent with a full replay of episodes that go straight down and then right, as the experts' do.
    fn agent(&self) -> Agent {
        let spec = NeuralSpec {
            observation_len: self.inputs,
            actions: 2,
            horizon: SEA,
            max_return: 1.0,
            hidden: vec![self.units; 2],
            members: self.members,
            batch: self.batch,
            replay: REPLAY,
            target_period: TARGET_PERIOD,
            manual_training: true,
            ..NeuralSpec::default()
        };
        let prior = Prior::reference(&Model::neural(&spec).unwrap()).unwrap();
        let (mut agent, mut random) = (Agent::new(&prior, 1, &Default::default()).unwrap(), Pcg64Mcg::seed_from_u64(2));
        for episode in 0..REPLAY.div_ceil(SEA) {
            let turn = episode % SEA;
            let mut look = |row: usize| self.observe(row * SEA + row.saturating_sub(turn), &mut random);
            for time in 0..SEA {
                let (values, next, terminated) = (look(time), look(time + 1), time + 1 == SEA);
                let step = Step {
                    observation: Observation { time, ..Observation::new(&values) },
                    action: usize::from(time >= turn),
                    reward: f64::from(terminated && turn == 7),
                    next_observation: Some(Observation::new(&next)),
                    terminated,
                    ..Step::default()
                };
                agent.update(&step).unwrap();
            }
        }
        agent
    }
}

/// The time that this thread spends on `work`, which other processes do not lengthen.
#[allow(unsafe_code, reason = "the standard library has no such clock")]
fn cpu_time(work: impl FnOnce()) -> Duration {
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for writing.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let started = now();
    work();
    now() - started
}

/// Single-precision operations per second, when the core does nothing but independent multiply-adds.
fn peak() -> f64 {
    const ROUNDS: usize = 20_000;
    const CHAINS: usize = 12;
    #[simd]
    fn kernel<S: Simd>(simd: S) -> usize {
        let factor = S::f32s::splat(simd, black_box(0.5));
        let mut sums = black_box([factor; CHAINS]);
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = sum.mul_add(factor, factor);
            }
        }
        black_box(sums);
        2 * ROUNDS * CHAINS * S::f32s::LEN
    }
    let rate = |_| {
        let started = Instant::now();
        dispatch!(Level::new(), simd => kernel(simd)) as f64 / started.elapsed().as_secs_f64()
    };
    (0..200).map(rate).fold(0.0, f64::max)
}

pub fn measure(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("neural training");
    group.sampling_mode(SamplingMode::Flat);
    let dense = |inputs, shape| Shape { inputs, one_hot: false, ..shape };
    for shape in [PAPER, dense(16, PAPER), dense(SEA * SEA, PAPER), DEFAULT, dense(16, DEFAULT), dense(160, DEFAULT)] {
        let (mut agent, mut best) = (None, [Duration::MAX; TARGET_PERIOD]);
        group.bench_function(shape.name(), |timer| {
            let agent = agent.get_or_insert_with(|| {
                // In a running agent, the prior functions are already known at nearly every step replayed.
                let mut agent = shape.agent();
                agent.train(4 * REPLAY / shape.batch).unwrap();
                agent
            });
            timer.iter_custom(|rounds| {
                let mut step = |_| {
                    // One step in each period also copies to the target networks, so each has a best of its own.
                    let taken = cpu_time(|| agent.train(1).unwrap());
                    best[0] = best[0].min(taken);
                    best.rotate_left(1);
                    taken
                };
                (0..rounds).map(&mut step).sum()
            });
        });
        if let Some(agent) = &mut agent {
            let (seconds, peak) = (best.iter().map(Duration::as_secs_f64).sum::<f64>() / TARGET_PERIOD as f64, peak());
            let share = shape.operations() / seconds / peak;
            let (name, peak) = (shape.name(), peak / 1e9);
            let [drawn, greedy] = shape.acting_times(agent);
            println!("{name}: best {:.1} µs, {:.0}% of {peak:.0} GFLOP/s", 1e6 * seconds, 100.0 * share);
            println!("{name}: acts in {drawn:.2?} when drawn, {greedy:.2?} when greedy");
        }
    }
    group.finish();
}
