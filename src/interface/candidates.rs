//! The candidates family's part of the interface.
