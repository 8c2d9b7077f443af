//! Times the neural family through the exported functions.

fn main() {}
