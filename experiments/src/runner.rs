//! Runs independent jobs on all cores, with a progress bar.

use std::fs;
use std::path::Path;

use anyhow::Result;
use indicatif::{ParallelProgressIterator, ProgressBar, ProgressStyle};
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The results of `work` on each job, in order.
pub fn run<J: Sync, R: Send>(label: &str, jobs: &[J], work: impl Fn(&J) -> Result<R> + Sync + Send) -> Result<Vec<R>> {
    let style = ProgressStyle::with_template("{msg:32} {wide_bar} {pos}/{len} {eta}")?;
    let bar = ProgressBar::new(jobs.len() as u64).with_style(style).with_message(label.to_owned());
    jobs.par_iter().progress_with(bar).map(work).collect()
}

/// The result kept at `path` by an earlier run, or else that of `work`, which is then kept there.
pub fn resumable<R: Serialize + DeserializeOwned>(path: &Path, work: impl FnOnce() -> Result<R>) -> Result<R> {
    if let Some(result) = fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        return Ok(result);
    }
    let result = work()?;
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, serde_json::to_vec(&result)?)?;
    Ok(result)
}
