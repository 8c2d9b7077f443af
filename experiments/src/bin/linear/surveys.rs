//! Reads the two surveys of real choices.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use experior::{DemoArrays, Demos, Model, Observation};

/// One choice among options with features.
#[derive(Clone)]
pub struct Choice {
    pub values: Vec<f64>,
    pub mask: Vec<u8>,
    pub action: usize,
}

impl Choice {
    pub fn observation(&self) -> Observation<'_> {
        Observation { mask: &self.mask, ..Observation::new(&self.values) }
    }

    /// Each option's worth under the weights; −∞ if it is not on offer.
    pub fn utilities(&self, weights: &[f64]) -> impl Iterator<Item = f64> {
        self.values.chunks(weights.len()).enumerate().map(move |(action, option)| {
            let worth = option.iter().zip(weights).map(|(feature, weight)| feature * weight).sum();
            if self.observation().allows(action) { worth } else { f64::NEG_INFINITY }
        })
    }
}

/// One person's id and choices.
pub type Person = (u64, Vec<Choice>);

pub fn demos(model: &Model, people: &[Person]) -> Result<Demos> {
    let choices = || people.iter().flat_map(|(_, choices)| choices);
    let arrays = DemoArrays {
        actions: &choices().map(|choice| choice.action as u32).collect::<Vec<_>>(),
        episodes: &people.iter().flat_map(|(id, choices)| choices.iter().map(|_| *id)).collect::<Vec<_>>(),
        observations: &choices().flat_map(|choice| &choice.values).copied().collect::<Vec<_>>(),
        masks: &choices().flat_map(|choice| &choice.mask).copied().collect::<Vec<_>>(),
        ..DemoArrays::default()
    };
    Ok(Demos::from_arrays(model, &arrays)?)
}

fn rows(path: &Path, delimiter: u8) -> Result<Vec<HashMap<String, f64>>> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .from_path(path)
        .with_context(|| format!("{}", path.display()))?;
    Ok(reader.deserialize().collect::<Result<_, _>>()?)
}

fn by_person(choices: impl Iterator<Item = (f64, Choice)>) -> Vec<Person> {
    let choices: Vec<_> = choices.collect();
    let people = choices.chunk_by(|left, right| left.0 == right.0);
    people.map(|own| (own[0].0 as u64, own.iter().map(|(_, choice)| choice.clone()).collect())).collect()
}

pub const ELECTRICITY_FEATURES: [&str; 6] = ["pf", "cl", "loc", "wk", "tod", "seas"];

/// Customers who chose among four suppliers.
pub fn electricity(folder: &Path) -> Result<Vec<Person>> {
    let rows = rows(&folder.join("electricity_long.csv"), b',')?;
    Ok(by_person(rows.chunks(4).map(|options| {
        let values = options.iter().flat_map(|option| ELECTRICITY_FEATURES.map(|name| option[name])).collect();
        let action = options.iter().position(|option| option["choice"] == 1.0).unwrap_or(0);
        (options[0]["id"], Choice { values, mask: Vec::new(), action })
    })))
}

pub const SWISSMETRO_FEATURES: [&str; 4] = ["train", "car", "cost", "time"];

/// Commuters and business travellers who chose among train, Swissmetro and car.
pub fn swissmetro(folder: &Path) -> Result<Vec<Person>> {
    let rows = rows(&folder.join("swissmetro.dat"), b'\t')?;
    let kept = rows.iter().filter(|row| [1.0, 3.0].contains(&row["PURPOSE"]) && row["CHOICE"] != 0.0);
    Ok(by_person(kept.map(|row| {
        let cell = |mode, column| row[&format!("{mode}_{column}")];
        let option = |mode| {
            let cost = if mode != "CAR" && row["GA"] == 1.0 { 0.0 } else { cell(mode, "CO") };
            [f64::from(mode == "TRAIN"), f64::from(mode == "CAR"), cost / 100.0, cell(mode, "TT") / 100.0]
        };
        let modes = ["TRAIN", "SM", "CAR"];
        let mask = modes.map(|mode| cell(mode, "AV") as u8).to_vec();
        (row["ID"], Choice { values: modes.map(option).concat(), mask, action: row["CHOICE"] as usize - 1 })
    })))
}
