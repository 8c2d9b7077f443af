//! The bandit family, through the public interface.

#[path = "../support/mod.rs"]
mod support;
