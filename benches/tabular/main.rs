//! Times the tabular family through the exported functions.

fn main() {}
