//! The neural family's part of the interface.
