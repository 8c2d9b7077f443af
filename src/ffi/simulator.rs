//! The simulator family's exports.
