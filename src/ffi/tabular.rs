//! The tabular family's exports.
