//! Predicts the electricity customers whom the fit has not seen: whole panels, and one choice at a time.

use std::path::Path;

use anyhow::Result;
use experiments::plot::{self, Curve};
use experiments::statistics::Estimate;
use experiments::table::Table;
use experior::{Agent, Covariance, FitOptions, LinearSpec, Model, Prior, Step};

use crate::estimates::{independent, parametric};
use crate::surveys::{self, Person};

const STEPS: usize = 12;

/// How well one choice was predicted.
struct Prediction {
    hit: f64,
    loss: f64,
}

pub fn run(folder: &Path, output: &Path) -> Result<Vec<Table>> {
    let (held_out, seen): (Vec<_>, Vec<_>) = surveys::electricity(folder)?.into_iter().partition(|(id, _)| id % 5 == 0);
    let fit = |spec: LinearSpec, options: FitOptions| -> Result<Prior> {
        let model = Model::linear(&spec)?;
        Ok(Prior::fit(&model, &surveys::demos(&model, &seen)?, &options)?)
    };
    let usual = || LinearSpec::new(4, 6);
    let priors = [
        ("the defaults", fit(usual(), FitOptions::default())?),
        ("reference prior", Prior::reference(&Model::linear(&usual())?)?),
        ("pooled logit", fit(LinearSpec { fixed: vec![true; 6], ..usual() }, parametric())?),
        ("max-entropy, trust 1", fit(usual(), FitOptions { trust: 1.0, ..FitOptions::default() })?),
        ("parametric, form from the data", fit(usual(), parametric())?),
        ("one normal, full", fit(LinearSpec { covariance: Covariance::Full, ..independent(4, 6) }, parametric())?),
        ("one normal, diagonal", fit(independent(4, 6), parametric())?),
    ];

    let lengths: Vec<f64> = held_out.iter().map(|(_, choices)| choices.len() as f64).collect();
    let header = ["prior", "normals", "whole panels", "one choice at a time"];
    let mut scores = Table::new("Electricity: log-probability per held-out choice", header);
    let mut replays = Vec::new();
    for (name, prior) in &priors {
        let score = |person| Ok(prior.score(&surveys::demos(prior.model(), std::slice::from_ref(person))?)?);
        let panels = held_out.iter().map(score).collect::<Result<Vec<_>>>()?;
        let replay = held_out.iter().map(|person| replay(prior, person)).collect::<Result<Vec<_>>>()?;
        let sums: Vec<f64> = replay.iter().map(|steps| steps.iter().map(|step| -step.loss).sum()).collect();
        let [panels, sums] = [panels, sums].map(|totals| format!("{:.4}", Estimate::ratio(&totals, &lengths)));
        scores.row(name, [prior.components()?.len().to_string(), panels, sums]);
        replays.push((*name, replay));
    }
    Ok(vec![scores, by_step(&replays[..3], output)?])
}

fn replay(prior: &Prior, (id, choices): &Person) -> Result<Vec<Prediction>> {
    let (mut agent, mut chances) = (Agent::new(prior, *id, &Default::default())?, [0.0; 4]);
    let mut predictions = Vec::new();
    for choice in choices {
        let (observation, action) = (choice.observation(), choice.action);
        agent.choice_probabilities(&observation, &mut chances)?;
        let hit = chances.iter().all(|&chance| chance <= chances[action]).into();
        predictions.push(Prediction { hit, loss: -chances[action].ln() });
        agent.update(&Step { observation, action, expert_choice: true, ..Step::default() })?;
    }
    Ok(predictions)
}

fn by_step(replays: &[(&str, Vec<Vec<Prediction>>)], output: &Path) -> Result<Table> {
    let mean = |people: &[Vec<Prediction>], steps: std::ops::Range<usize>, of: fn(&Prediction) -> f64| {
        let answered = people.iter().filter_map(|all| all.get(steps.start..steps.end.min(all.len())));
        Estimate::of(answered.filter(|own| !own.is_empty()).map(|own| Estimate::of(own.iter().map(of)).mean))
    };
    let columns = replays.iter().flat_map(|(name, _)| [format!("{name}: hit rate"), "log-loss".to_owned()]);
    let mut table =
        Table::new("Electricity: held-out customers by step", ["step".to_owned()].into_iter().chain(columns));
    let single = (0..STEPS).map(|step| ((step + 1).to_string(), step..step + 1));
    for (label, steps) in single.chain([("all".to_owned(), 0..STEPS)]) {
        let cells = replays.iter().flat_map(|(_, people)| {
            [mean(people, steps.clone(), |step| step.hit), mean(people, steps.clone(), |step| step.loss)]
        });
        table.row(label, cells.map(|cell| format!("{cell:.2}")));
    }
    let curve = |(name, people): &(&str, Vec<Vec<Prediction>>)| Curve {
        label: (*name).to_owned(),
        points: (0..STEPS).map(|step| (step as f64 + 1.0, mean(people, step..step + 1, |step| step.loss))).collect(),
    };
    let curves: Vec<_> = replays.iter().map(curve).collect();
    plot::lines(&output.join("linear-replay.svg"), "Predicting a new customer", ["choice", "log-loss"], &curves)?;
    Ok(table)
}
