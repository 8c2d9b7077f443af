//! Times the bandit family through the exported functions.

#[path = "../support/mod.rs"]
mod support;

fn main() {}
