//! The simulator family's part of the interface.
