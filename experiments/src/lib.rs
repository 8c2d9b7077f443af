//! What the experiments share. Each one is a program in `src/bin/`.

pub mod environments;
pub mod plot;
pub mod runner;
pub mod statistics;
pub mod table;
