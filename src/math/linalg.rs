//! Small linear algebra.
