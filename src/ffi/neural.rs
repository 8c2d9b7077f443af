//! The neural family's exports.
