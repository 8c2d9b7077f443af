//! The bandit family's part of the interface.
