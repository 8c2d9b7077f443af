//! The tabular family's part of the interface.
