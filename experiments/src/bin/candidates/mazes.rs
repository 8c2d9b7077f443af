//! People's paths through twelve mazes (Ho, Abel, Correa, Littman, Cohen and Griffiths). The fit is not told which.

use std::collections::HashMap;
use std::fs;
use std::path::Path as FilePath;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use experiments::statistics::Estimate;
use experiments::table::Table;
use experior::{FitOptions, Prior};
use serde::Deserialize;

use crate::METHODS;
use crate::grid::neighbour;
use crate::mdps::{Branch, Mdp, Mdps, Path, demos};

const SIDE: usize = 11;
const FOLDS: usize = 5;
/// People had no limit on their moves. The longest path has 72.
const HORIZON: usize = 1000;

#[derive(Deserialize)]
struct Record {
    person: usize,
    maze: usize,
    actions: String,
}

/// Each move costs 1, and a blocked one stays put. The rows run from the top.
fn maze(rows: &[String]) -> Result<Mdp> {
    let cells: Vec<u8> = rows.iter().rev().flat_map(|row| row.bytes()).collect();
    ensure!(cells.len() == SIDE * SIDE, "a maze has {} cells", cells.len());
    let open = |cell: &usize| b".SG".contains(&cells[*cell]);
    let moves = Mdp::new(cells.len(), 4, |cell, action| {
        let next = neighbour(SIDE, cell, action).filter(open).unwrap_or(cell);
        open(&cell).then_some(Branch { next, chance: 1.0, reward: -1.0 }).into_iter().collect()
    });
    let starts = cells.iter().map(|&cell| f64::from(cell == b'S')).collect();
    Ok(Mdp { starts, terminals: cells.iter().map(|&cell| cell == b'G').collect(), ..moves })
}

fn retrace(maze: &Mdp, letters: &str) -> Result<Path> {
    let start = maze.starts.iter().position(|&chance| chance > 0.0).context("a maze has no start")?;
    let mut path = Path { states: vec![start], actions: Vec::new() };
    for (time, letter) in letters.chars().enumerate() {
        let action = "URDL".find(letter).with_context(|| format!("{letter:?} is not a move"))?;
        path.states.push(maze.moves[path.states[time]][action][0].next);
        path.actions.push(action);
    }
    Ok(path)
}

/// The mazes, and each path with its person.
fn read(folder: &FilePath) -> Result<(Mdps, Vec<(usize, Path)>)> {
    let bytes = |name| fs::read(folder.join(name)).with_context(|| format!("reading {name} in {}", folder.display()));
    let named: HashMap<String, Vec<String>> = serde_json::from_slice(&bytes("vgc_mazes.json")?)?;
    let numbered = |index| maze(named.get(&format!("grid-{index}-0")).context("a maze is missing")?);
    let list = (0..named.len()).map(numbered).collect::<Result<Vec<_>>>()?;
    let mut paths = Vec::new();
    for record in csv::Reader::from_reader(&bytes("vgc_paths.csv")?[..]).deserialize() {
        let Record { person, maze, actions } = record?;
        paths.push((person, retrace(list.get(maze).context("a path's maze is missing")?, &actions)?));
    }
    // The logs hold no rewards, so their deviation plays no part.
    Ok((Mdps { list, horizon: HORIZON, noise: Some(1.0) }, paths))
}

pub fn run(folder: &FilePath, threads: usize) -> Result<Table> {
    let (mazes, paths) = read(folder)?;
    let title = format!("Human mazes: {} paths, {FOLDS} folds by person", paths.len());
    let header = ["prior", "β", "β by fold", "held-out log-likelihood per move", "worst fold", "plan and fit, ms"];
    let mut table = Table::new(&title, header);
    let chosen = |keep: &dyn Fn(usize) -> bool| -> Vec<Path> {
        paths.iter().filter(|(person, _)| keep(person % FOLDS)).map(|(_, path)| path.clone()).collect()
    };
    for (label, method) in METHODS {
        let (options, all) = (FitOptions { method, threads, ..FitOptions::default() }, chosen(&|_| true));
        let started = Instant::now();
        let model = mazes.model();
        let beta = Prior::fit(&model, &demos(&model, &all), &options)?.report().beta;
        let time = started.elapsed();

        let (mut betas, mut scores, mut moves) = (Vec::new(), Vec::new(), Vec::new());
        for fold in 0..FOLDS {
            let prior = Prior::fit(&model, &demos(&model, &chosen(&|other| other != fold)), &options)?;
            let held_out = chosen(&|other| other == fold);
            betas.push(prior.report().beta);
            scores.push(prior.score(&demos(&model, &held_out))?);
            moves.push(held_out.iter().map(|path| path.actions.len() as f64).sum());
        }
        betas.sort_by(f64::total_cmp);
        let worst = scores.iter().zip(&moves).map(|(score, moves)| score / moves).fold(0.0, f64::min);
        let cells = [
            format!("{beta:.3}"),
            format!("{:.3} to {:.3}", betas[0], betas[FOLDS - 1]),
            format!("{:.4}", Estimate::ratio(&scores, &moves)),
            format!("{worst:.4}"),
            time.as_millis().to_string(),
        ];
        table.row(label, cells);
    }
    Ok(table)
}
