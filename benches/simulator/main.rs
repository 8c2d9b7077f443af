//! Times the simulator family through the exported functions.

fn main() {}
