//! The linear family's exports.
