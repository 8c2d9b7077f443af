//! Means with their standard errors.

use std::fmt;

/// The mean of independent samples.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// The mean.
    pub mean: f64,
    /// Its standard error.
    pub error: f64,
}

impl Estimate {
    /// Averages the samples.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let samples: Vec<f64> = samples.into_iter().collect();
        let count = samples.len() as f64;
        let mean = samples.iter().sum::<f64>() / count;
        let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
        Self { mean, error: (squares / (count * (count - 1.0).max(1.0))).sqrt() }
    }

    /// The ratio of two means over paired samples, with its error by the delta method.
    pub fn ratio(numerators: &[f64], denominators: &[f64]) -> Self {
        let below = Self::of(denominators.iter().copied()).mean;
        let mean = Self::of(numerators.iter().copied()).mean / below;
        let residuals = numerators.iter().zip(denominators).map(|(above, sample)| (above - mean * sample) / below);
        Self { mean, error: Self::of(residuals).error }
    }
}

/// Prints `mean ± error`, to one decimal unless a precision is given.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = f.precision().unwrap_or(1);
        write!(f, "{:.decimals$} ± {:.decimals$}", self.mean, self.error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_match_hand_calculation() {
        assert_eq!(format!("{:.3}", Estimate::of([1.0, 2.0, 3.0])), "2.000 ± 0.577");
        assert_eq!(format!("{:.3}", Estimate::ratio(&[2.0, 4.0, 6.0], &[1.0, 2.0, 3.0])), "2.000 ± 0.000");
    }
}
