//! Real people: some told their favourite film genre, and others are served one genre at a time.

use std::path::Path;

use anyhow::Result;
use experiments::runner;
use experiments::statistics::Estimate;
use experiments::table::Table;
use experior::BanditSpec;
use serde::Deserialize;

use crate::learners::{Knowledge, Learner, coin, play};

/// Each person is served this many times, with different luck.
const REPEATS: u64 = 16;

#[derive(Deserialize)]
struct Favourite {
    action: u32,
}

pub fn run(data: &Path, learners: &[Learner], seed: u64) -> Result<Table> {
    let favourites = csv::Reader::from_path(data.join("movie_favourites.csv"))?.into_deserialize();
    let choices = favourites.map(|row| row.map(|Favourite { action }| action)).collect::<Result<Vec<_>, _>>()?;
    let people = csv::Reader::from_path(data.join("movie_ratings.csv"))?
        .into_deserialize()
        .collect::<Result<Vec<Vec<f64>>, _>>()?;
    let people: Vec<(u64, Vec<f64>)> = (seed << 20..).zip(people).collect();
    let spec = BanditSpec::bernoulli(people[0].1.len());

    let regrets = |learner: Learner, pulls: usize| {
        runner::run(learner.label(), &people, |(person, ratings)| {
            let means: Vec<_> = ratings.iter().map(|rating| (rating - 0.5) / 5.0).collect();
            let mut player = learner.player(&Knowledge { spec: &spec, choices: &choices, shapes: &[], pulls })?;
            let serve = |repeat| {
                Ok(play(&mut *player, (person * REPEATS + repeat) << 8, &means, pulls, coin)?[pulls - 1]
                    / REPEATS as f64)
            };
            (0..REPEATS).map(serve).sum::<Result<f64>>()
        })
    };
    let mut table = Table::new("Regret on film genres", ["method", "20 pulls", "× plain TS", "50 pulls", "× plain TS"]);
    let plain = [(20, regrets(Learner::PlainThompson, 20)?), (50, regrets(Learner::PlainThompson, 50)?)];
    for &learner in learners {
        let mut cells = Vec::new();
        for (pulls, plain) in &plain {
            let regrets = regrets(learner, *pulls)?;
            cells.extend(
                [Estimate::of(regrets.clone()), Estimate::ratio(&regrets, plain)]
                    .map(|estimate| format!("{estimate:.2}")),
            );
        }
        table.row(learner.label(), cells);
    }
    Ok(table)
}
