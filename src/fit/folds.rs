//! Splits experts evenly, though equal demonstrations were merged.

/// Deals the experts out to `folds` in turn, and yields how many of each demonstration's `counts` go to `fold`.
pub(crate) fn deal(
    counts: impl ExactSizeIterator<Item = f64>,
    fold: usize,
    folds: usize,
) -> impl ExactSizeIterator<Item = f64> {
    let among_first = move |experts: usize| (experts + folds - 1 - fold) / folds;
    let mut dealt = 0;
    counts.map(move |count| {
        let before = among_first(dealt);
        dealt += count as usize;
        (among_first(dealt) - before) as f64
    })
}
