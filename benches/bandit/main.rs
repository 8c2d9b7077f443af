//! Times the bandit family through the exported functions.

fn main() {}
