//! Generates the C header into `OUT_DIR`, and names the shared library.

use std::env;
use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/ffi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file("cbindgen.toml")?)
        .with_src("src/ffi/mod.rs")
        .generate()?
        .write_to_file(PathBuf::from(env::var("OUT_DIR")?).join("experior.h"));

    // The ABI's version is the part of the crate's that a breaking change raises.
    let abi = match env!("CARGO_PKG_VERSION_MAJOR") {
        "0" => concat!("0.", env!("CARGO_PKG_VERSION_MINOR")),
        major => major,
    };
    match env::var("CARGO_CFG_TARGET_OS")?.as_str() {
        // Rust's runtime leaves a destructor with threads that spawned others, so `dlclose` must keep the code mapped.
        "linux" => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libexperior.so.{abi},-z,nodelete"),
        "macos" => println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libexperior.{abi}.dylib"),
        _ => {}
    }
    Ok(())
}
