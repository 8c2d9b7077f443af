//! Chooses the widest vector instructions that the processor has, at run time.

use fearless_simd::Level;

/// Evaluates an expression compiled for the best instruction set: `vectorised!(simd => kernel(simd, …))`.
///
/// Mark the kernel `#[simd]`, and the small functions that it calls `#[inline(always)]`.
macro_rules! vectorised {
    ($simd:pat => $kernel:expr) => {
        fearless_simd::dispatch!($crate::math::simd::level(), $simd => $kernel)
    };
}

pub(crate) use vectorised;

#[inline(always)]
pub(crate) fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = FORCED.get() {
        return level;
    }
    let best = Level::new();
    // Kernels for SSE4.2 would add to the library's size, and gain little on those for SSE2.
    #[cfg(target_arch = "x86_64")]
    if best.as_avx2().is_none() {
        return Level::baseline();
    }
    best
}

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) };
}

/// Runs a test once for each instruction set that this machine has.
#[cfg(test)]
pub(crate) fn at_every_level(mut test: impl FnMut()) {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels =
        [best.as_sse2().map(Level::Sse2), best.as_avx2().map(Level::Avx2), best.as_avx512().map(Level::Avx512)];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [Some(best)];
    for level in levels.into_iter().flatten() {
        println!("at {level:?}");
        FORCED.set(Some(level));
        test();
    }
    FORCED.set(None);
}
