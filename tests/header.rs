//! Holds the committed header to the source.

use std::{env, fs};

const GENERATED: &str = include_str!(concat!(env!("OUT_DIR"), "/experior.h"));

#[test]
fn the_committed_header_is_the_generated_one() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/include/experior.h");
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(path, GENERATED).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == GENERATED, "run `UPDATE_HEADER=1 cargo test --test header`");
}
