//! The linear family's part of the interface.
