//! Kernels for ReLU networks, in single precision.
//!
//! Matrices lie row by row, and every `width` is a multiple of [`LANES`]. A row's result does not
//! depend on the other rows of its batch, nor on whether its inputs came dense or sparse.

mod adam;
mod product;
mod rows;

pub(crate) use adam::{Adam, MAX_WEIGHT};
pub(crate) use product::{Finish, multiply, multiply_transposed, transpose};
pub(crate) use rows::{
    Entry, Pick, all_outputs, picked_gradient, picked_outputs, sparse_gradient, sparse_layer, sum_rows,
};

/// Rows are padded with zeros to a multiple of this, which is one cache line.
pub(crate) const LANES: usize = 16;
