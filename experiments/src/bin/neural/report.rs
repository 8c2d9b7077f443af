//! Tables and plots of the finished tasks.

use std::path::Path;

use anyhow::Result;
use experiments::environments::deep_sea;
use experiments::environments::frozen_lake::SETTINGS;
use experiments::plot::{self, Curve};
use experiments::statistics::Estimate;
use experiments::table::Table;

use crate::tasks::Contender;
use crate::{Protocol, Row, Setting};

const PLOTTED_POINTS: usize = 50;

fn title(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::DeepSea => "Deep Sea",
        Protocol::Misled => "Deep Sea, with every expert wrong",
        Protocol::FrozenLake => "Frozen Lake: the greedy policy's return",
        Protocol::CartPole => "Cart-pole with a hidden target",
    }
}

/// The sum of independent estimates.
fn sum(terms: impl IntoIterator<Item = Estimate>) -> Estimate {
    let add =
        |sum: Estimate, term: Estimate| Estimate { mean: sum.mean + term.mean, error: sum.error.hypot(term.error) };
    terms.into_iter().fold(Estimate { mean: 0.0, error: 0.0 }, add)
}

/// Each task's regret over its first `episodes` episodes.
fn totals(cell: &[Vec<f64>], episodes: usize) -> Vec<f64> {
    cell.iter().map(|regrets| regrets.iter().take(episodes).sum()).collect()
}

fn label(row: &Row) -> String {
    format!("{}, {} tasks", row.contender.label(), row.cells[0].len())
}

pub fn regrets(protocol: Protocol, settings: &[Setting], rows: &[Row]) -> Table {
    let last = if settings.len() > 1 { "sum" } else { "against Naive Boot-DQN" };
    let labels = settings.iter().map(|setting| setting.label());
    let mut table = Table::new(title(protocol), [String::new()].into_iter().chain(labels).chain([last.to_owned()]));
    let naive = rows.iter().find(|row| row.contender == Contender::Naive).map(|row| totals(&row.cells[0], usize::MAX));
    for row in rows {
        let cells: Vec<_> = row.cells.iter().map(|cell| Estimate::of(totals(cell, usize::MAX))).collect();
        let last = match &naive {
            _ if settings.len() > 1 => sum(cells.iter().copied()).to_string(),
            Some(naive) => format!("{:.3}", Estimate::ratio(&totals(&row.cells[0], usize::MAX), naive)),
            None => String::new(),
        };
        table.row(label(row), cells.iter().map(Estimate::to_string).chain([last]));
    }
    if protocol == Protocol::DeepSea && matches!(settings[0], Setting::Sea(deep_sea::SIZE, _)) {
        for (method, cells) in deep_sea::PAPER_REGRETS {
            let cells = cells.into_iter().chain([sum(cells)]);
            table.row(format!("The paper's {method}"), cells.map(|cell| format!("{cell:.0}")));
        }
    }
    table
}

pub fn returns(settings: &[Setting], rows: &[Row]) -> Table {
    let labels = settings.iter().map(|setting| setting.label());
    let mut table = Table::new(title(Protocol::FrozenLake), [String::new()].into_iter().chain(labels));
    let mean = |cell: &Vec<Vec<f64>>, which: usize| Estimate::of(cell.iter().map(|task| task[which]));
    for row in rows {
        table.row(label(row), row.cells.iter().map(|cell| format!("{:.2}", mean(cell, 0))));
    }
    table.row("Optimal", rows[0].cells.iter().map(|cell| format!("{:.2}", mean(cell, 1).mean)));
    let in_paper = |setting: &Setting| {
        let &Setting::Lake(view, beta) = setting else { return None };
        Some(view.paper_returns()[0].1[SETTINGS.iter().position(|&column| column == (9, beta))?])
    };
    table.row("The paper's ExPerior-MaxEnt", settings.iter().filter_map(in_paper).map(|mean| format!("{mean:.2}")));
    table
}

/// Regret against episodes, summed over the settings.
pub fn plot(path: &Path, protocol: Protocol, rows: &[Row]) -> Result<()> {
    let curve = |row: &Row| {
        let all = row.cells[0][0].len();
        let after = |episodes| sum(row.cells.iter().map(|cell| Estimate::of(totals(cell, episodes))));
        let points = (0..=all).step_by(all / PLOTTED_POINTS).map(|episodes| (episodes as f64, after(episodes)));
        Curve { label: row.contender.label().to_owned(), points: points.collect() }
    };
    plot::lines(path, title(protocol), ["episodes", "regret"], &rows.iter().map(curve).collect::<Vec<_>>())
}
