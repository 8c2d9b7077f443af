//! The bandit family's exports.
