//! Times the candidates family through the exported functions.

fn main() {}
