//! Fallible allocation, for every buffer whose size a caller or a file chose.

use crate::error::{Error, Result, error};

fn refused<T>(len: usize) -> Error {
    error!(OutOfMemory, "could not reserve {} bytes", len.saturating_mul(size_of::<T>()))
}

/// Makes room for `additional` more elements, growing geometrically.
#[inline]
pub(crate) fn reserve<T>(vector: &mut Vec<T>, additional: usize) -> Result<()> {
    vector.try_reserve(additional).map_err(|_| refused::<T>(vector.len().saturating_add(additional)))
}

/// An empty vector with room for exactly `capacity` elements.
pub(crate) fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(capacity).map_err(|_| refused::<T>(capacity))?;
    Ok(vector)
}

/// `vec![value; len]`.
pub(crate) fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut vector = with_capacity(len)?;
    vector.resize(len, value);
    Ok(vector)
}

/// `items.collect()`.
pub(crate) fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut vector = with_capacity(items.len())?;
    vector.extend(items);
    Ok(vector)
}

/// `items.to_vec()`.
pub(crate) fn copied<T: Copy>(items: &[T]) -> Result<Vec<T>> {
    collect(items.iter().copied())
}

/// `vector.push(item)`.
#[inline]
pub(crate) fn push<T>(vector: &mut Vec<T>, item: T) -> Result<()> {
    reserve(vector, 1)?;
    vector.push(item);
    Ok(())
}

/// `vector.extend_from_slice(items)`.
#[inline]
pub(crate) fn extend<T: Copy>(vector: &mut Vec<T>, items: &[T]) -> Result<()> {
    reserve(vector, items.len())?;
    vector.extend_from_slice(items);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn an_impossible_size_is_an_error() {
        assert_eq!(filled(1 << 58, 0.0_f64).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
}
