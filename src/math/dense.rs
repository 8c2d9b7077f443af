//! Kernels for dense layers.
