//! The time and memory of fitting 10,000 demonstrations of 50 steps to 1,000 candidates.

use std::fs;
use std::time::Instant;

use anyhow::Result;
use experiments::table::Table;
use experior::{CandidatesSpec, FitOptions, Model, Prior};
use rand::{RngExt, SeedableRng};

use crate::mdps::{Mdps, Random, demos};
use crate::{METHODS, grid};

/// The most that the process has held so far, the simulator's own tables included. Only Linux tells.
fn peak_megabytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: u64 = status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024 / 1_000_000)
}

/// The processor time of all threads so far. Only Linux tells.
fn cpu_seconds() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    let user_and_system = status.rsplit(')').next()?.split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| Some(ticks.parse::<f64>().ok()? / 100.0)).sum()
}

pub fn run(seed: u64, threads: usize) -> Result<Table> {
    let title = "10,000 demonstrations of 50 steps with β = 3; 1,000 candidates of 100 states and 4 actions";
    let mut table = Table::new(title, ["task", "prior", "β", "plan, s", "fit, s", "its CPU, s", "peak so far, MB"]);
    let slips: Vec<f64> = (1..=10).map(|level| 0.05 * f64::from(level)).collect();
    // The goal's place and the grip, with their squares.
    let places = (0..1000).flat_map(|index| [index / 100, index / 10 % 10, index % 10].map(f64::from));
    let features: Vec<f64> = places.flat_map(|value| [value, value * value]).collect();
    let tasks: [(_, &dyn Fn() -> Mdps, &[f64]); 4] = [
        ("slippery floor", &|| grid::slippery(10, &slips, 50), &[]),
        ("slippery floor, 6 features", &|| grid::slippery(10, &slips, 50), &features),
        ("random MDPs, far apart", &|| Mdps::random(1000, [100, 4, 50], 0.8, seed), &[]),
        ("random MDPs, nearly alike", &|| Mdps::random(1000, [100, 4, 50], 0.2, seed), &[]),
    ];
    for (task, build, features) in tasks {
        let (mdps, mut random) = (build(), Random::seed_from_u64(seed));
        let weights: Vec<f64> = mdps.list.iter().map(|_| random.random::<f64>().powi(8)).collect();
        let started = Instant::now();
        let model = mdps.with_spec(|spec| Model::candidates(&CandidatesSpec { features, ..spec }))?;
        let planning = started.elapsed().as_secs_f64();
        let logs = demos(&model, &mdps.demonstrate(&weights, 10_000, 3.0, &mut random));
        drop(mdps);
        // Features make no difference to the max-entropy prior.
        for (label, method) in METHODS.into_iter().skip(usize::from(!features.is_empty())) {
            let (started, cpu_before) = (Instant::now(), cpu_seconds());
            let beta =
                Prior::fit(&model, &logs, &FitOptions { method, threads, ..FitOptions::default() })?.report().beta;
            let [beta, planning, fitting] =
                [beta, planning, started.elapsed().as_secs_f64()].map(|value| format!("{value:.2}"));
            let cpu =
                cpu_seconds().zip(cpu_before).map_or("unknown".to_owned(), |(now, then)| format!("{:.2}", now - then));
            let peak = peak_megabytes().map_or("unknown".to_owned(), |peak| peak.to_string());
            table.row(task, [label.to_owned(), beta, planning, fitting, cpu, peak]);
        }
    }
    Ok(table)
}
