//! How well 1,000 simulated demonstrations give back the weights and the `β` that made them.

use anyhow::Result;
use experiments::runner;
use experiments::statistics::Estimate;
use experiments::table::Table;
use experior::{FitOptions, Prior};
use rand::SeedableRng;

use crate::mdps::{Mdps, Random, demos};
use crate::{METHODS, grid};

const EXPERTS: usize = 1000;
const WEIGHTS: [f64; 8] = [0.35, 0.25, 0.15, 0.1, 0.1, 0.05, 0.0, 0.0];

/// Eight floors: each corner as the goal, with two grips.
fn corners() -> Mdps {
    let floors = grid::slippery(6, &[0.05, 0.4], 30);
    let list = [0, 5, 30, 35].iter().flat_map(|goal| floors.list[2 * goal..][..2].to_vec()).collect();
    Mdps { list, ..floors }
}

pub fn run(seeds: &[u64]) -> Result<Table> {
    let title = format!("Recovery from {EXPERTS} demonstrations at trust 1, over {} sets of logs", seeds.len());
    let header = ["task", "prior", "β", "estimate", "worst error in β", "error in weights ÷ that of counting"];
    let mut table = Table::new(&title, header);
    // The error that would be left if each expert's candidate were known, and simply counted.
    let counting_error = WEIGHTS.iter().map(|weight| weight * (1.0 - weight) / EXPERTS as f64).sum::<f64>();
    let random_mdps = Mdps::random(WEIGHTS.len(), [20, 4, 50], 0.8, seeds[0]);
    for (task, mdps) in [("slippery floor", corners()), ("random MDPs", random_mdps)] {
        let model = mdps.model();
        for (beta, (label, method)) in [1.0, 10.0].into_iter().flat_map(|beta| METHODS.map(|method| (beta, method))) {
            let fits = runner::run(task, seeds, |&seed| {
                let logs = demos(&model, &mdps.demonstrate(&WEIGHTS, EXPERTS, beta, &mut Random::seed_from_u64(seed)));
                let options = FitOptions { method, trust: 1.0, threads: 1, ..FitOptions::default() };
                let (prior, mut weights) = (Prior::fit(&model, &logs, &options)?, [0.0; WEIGHTS.len()]);
                prior.candidate_weights(&mut weights)?;
                let error: f64 = weights.iter().zip(WEIGHTS).map(|(found, truth)| (found - truth).powi(2)).sum();
                Ok((prior.report().beta, error / counting_error))
            })?;
            let worst = fits.iter().map(|(found, _)| (found / beta - 1.0).abs()).fold(0.0, f64::max);
            let squared = Estimate::of(fits.iter().map(|fit| fit.1));
            let root = Estimate { mean: squared.mean.sqrt(), error: 0.5 * squared.error / squared.mean.sqrt() };
            let estimate = format!("{:.3}", Estimate::of(fits.iter().map(|fit| fit.0)));
            table.row(
                task,
                [label.to_owned(), beta.to_string(), estimate, format!("{:.1}%", 100.0 * worst), format!("{root:.2}")],
            );
        }
    }
    Ok(table)
}
