//! A mixture of multivariate normals. [`super::compression`] fits one to weighted atoms.

use get_size2::GetSize;

use crate::codec::{Decoder, Encoder};
use crate::error::{Error, ErrorKind, Result, check_all_finite, check_count, ensure};
use crate::math::linalg::{inner, log_determinant, multiply_lower};
use crate::math::slices::add_scaled;
use crate::memory::{filled, with_capacity};

/// One weighted normal, of covariance `factor · factorᵀ`.
#[derive(Clone, Debug, GetSize)]
pub(crate) struct Component {
    pub weight: f64,
    pub mean: Vec<f64>,
    /// Lower-triangular with a positive diagonal, as in [`crate::math::linalg`].
    pub factor: Vec<f64>,
}

impl Component {
    /// Turns standard normal numbers into a draw, in place.
    pub fn transform(&self, point: &mut [f64]) {
        multiply_lower(&self.factor, point);
        add_scaled(point, 1.0, &self.mean);
    }

    /// The logarithm of the weight times the density at the mean.
    pub fn log_peak(&self) -> f64 {
        let dimension = self.mean.len();
        self.weight.ln()
            - log_determinant(&self.factor, dimension)
            - 0.5 * dimension as f64 * std::f64::consts::TAU.ln()
    }

    /// The standard deviation of each coordinate.
    pub fn deviations(&self) -> impl ExactSizeIterator<Item = f64> {
        self.factor.chunks_exact(self.mean.len()).map(|row| inner(row, row).sqrt())
    }

    /// Writes the mean, then the factor's rows up to the diagonal.
    pub fn save_moments(&self, output: &mut Encoder) -> Result<()> {
        output.put(&self.mean)?;
        self.factor.chunks_exact(self.mean.len()).enumerate().try_for_each(|(index, row)| output.put(&row[..=index]))
    }

    /// Reads them back over a component of the same dimension.
    pub fn load_moments(&mut self, input: &mut Decoder) -> Result<()> {
        input.fill("a component's mean", &mut self.mean)?;
        for (index, row) in self.factor.chunks_exact_mut(self.mean.len()).enumerate() {
            input.fill("a row of a component's factor", &mut row[..=index])?;
            ensure!(row[index] >= 1e-150, InvalidFile, "a component's covariance is singular");
        }
        check_all_finite("mean", &self.mean).and_then(|()| check_all_finite("factor", &self.factor)).map_err(from_file)
    }
}

/// At least one component, of one dimension, with positive weights that sum to 1.
#[derive(Clone, Debug, GetSize)]
pub(crate) struct NormalMixture {
    pub components: Vec<Component>,
}

impl NormalMixture {
    /// One normal with independent coordinates.
    pub fn independent(mean: Vec<f64>, deviations: impl IntoIterator<Item = f64>) -> Result<Self> {
        let mut factor = filled(mean.len() * mean.len(), 0.0)?;
        factor.iter_mut().step_by(mean.len() + 1).zip(deviations).for_each(|(entry, deviation)| *entry = deviation);
        Ok(Self { components: vec![Component { weight: 1.0, mean, factor }] })
    }

    pub fn dimension(&self) -> usize {
        self.components[0].mean.len()
    }

    /// Writes the number of components, then each one's weight and moments.
    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        output.put(&self.components.len())?;
        for component in &self.components {
            output.put(&component.weight)?;
            component.save_moments(output)?;
        }
        Ok(())
    }

    /// Reads what [`Self::save`] wrote, for a known `dimension` of at least 1.
    pub fn load(input: &mut Decoder, dimension: usize, max_components: usize) -> Result<Self> {
        let count = input.take()?;
        check_count("the number of components", count, 1, max_components).map_err(from_file)?;
        let mut components = with_capacity(count)?;
        for _ in 0..count {
            let weight: f64 = input.take()?;
            ensure!(weight > 0.0, InvalidFile, "a component's weight is {weight:?}");
            let (mean, factor) = (filled(dimension, 0.0)?, filled(dimension * dimension, 0.0)?);
            let mut component = Component { weight, mean, factor };
            component.load_moments(input)?;
            components.push(component);
        }
        let total: f64 = components.iter().map(|component| component.weight).sum();
        ensure!((total - 1.0).abs() < 1e-9, InvalidFile, "the components' weights sum to {total:?}");
        Ok(Self { components })
    }
}

fn from_file(error: Error) -> Error {
    error.blaming(ErrorKind::InvalidFile)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mixture_loads_only_at_its_own_size() {
        let component = |weight, x| Component { weight, mean: vec![x, 0.0], factor: vec![1.0, 0.0, 0.6, 0.8] };
        let mut output = Encoder::default();
        NormalMixture { components: vec![component(0.25, 0.0), component(0.75, 3.0)] }.save(&mut output).unwrap();
        let bytes = output.into_bytes();
        let last = &NormalMixture::load(&mut Decoder::new(&bytes), 2, 2).unwrap().components[1];
        assert_eq!((last.weight, &last.mean[..], &last.factor[..]), (0.75, &[3.0, 0.0][..], &[1.0, 0.0, 0.6, 0.8][..]));
        assert!(NormalMixture::load(&mut Decoder::new(&bytes), 2, 1).is_err());
        assert!(NormalMixture::load(&mut Decoder::new(&bytes), 3, 2).is_err());
    }
}
