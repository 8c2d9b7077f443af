//! The candidates family's exports.
