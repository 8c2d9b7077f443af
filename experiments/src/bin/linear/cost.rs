//! What fits cost in time and memory.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use experiments::table::Table;
use experior::{Demos, FitOptions, LinearSpec, Model, Prior};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use crate::estimates::{independent, parametric};
use crate::population::{ACTIONS, FEATURES, Population};
use crate::surveys;

/// Fits all the electricity customers on one thread and prints the log-likelihood, for a peer's script to time.
pub fn fit_once(folder: &Path, diagonal: bool) -> Result<()> {
    let (spec, options) =
        if diagonal { (independent(4, 6), parametric()) } else { (LinearSpec::new(4, 6), FitOptions::default()) };
    let model = Model::linear(&spec)?;
    let demos = surveys::demos(&model, &surveys::electricity(folder)?)?;
    println!("{:.2}", Prior::fit(&model, &demos, &FitOptions { threads: 1, ..options })?.report().log_likelihood);
    Ok(())
}

/// The default fit of ever more people, read from a file.
pub fn growth(sizes: &[u64], threads: usize, output: &Path) -> Result<Vec<Table>> {
    let title = format!("The default fit of people with 10 choices among {ACTIONS} options of {FEATURES} features");
    let mut table = Table::new(&title, ["people", "read, s", "fit, s", "normals", "peak memory so far, MB"]);
    let (model, path) = (Model::linear(&LinearSpec::new(ACTIONS, FEATURES))?, output.join("linear-people.csv"));
    fs::create_dir_all(output)?;
    for &people in sizes {
        write_people(&path, people)?;
        let started = Instant::now();
        let demos = Demos::read_csv(&model, &path);
        let read = started.elapsed();
        fs::remove_file(&path)?;
        let prior = Prior::fit(&model, &demos?, &FitOptions { threads, ..FitOptions::default() })?;
        let [read, fit] = [read, started.elapsed() - read].map(|time| format!("{:.1}", time.as_secs_f64()));
        table.row(people, [read, fit, prior.components()?.len().to_string(), peak_megabytes().unwrap_or_default()]);
    }
    Ok(vec![table])
}

fn write_people(path: &Path, people: u64) -> Result<()> {
    let (population, random) = (Population::new(1), &mut Pcg64Mcg::seed_from_u64(1));
    let mut file = BufWriter::new(File::create(path)?);
    write!(file, "episode,action")?;
    (0..ACTIONS * FEATURES).try_for_each(|index| write!(file, ",obs_{index}"))?;
    for id in 0..people {
        for choice in population.expert(random, id, 1.0, 10).1 {
            write!(file, "\n{id},{}", choice.action)?;
            // In thousandths, since whole numbers are quick to write.
            choice.values.iter().try_for_each(|value| write!(file, ",{}", (1000.0 * value) as i32))?;
        }
    }
    Ok(file.flush()?)
}

/// Known only on Linux.
fn peak_megabytes() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: f64 = status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some(format!("{:.0}", kibibytes * 1024e-6))
}
