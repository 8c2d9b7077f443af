//! Times the linear family through the exported functions.

fn main() {}
