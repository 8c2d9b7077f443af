//! The parameters of a mixture of normals, as one vector.
//!
//! First come the fixed weights, which all components share. Then each component has the means of the other
//! weights, the free entries of its factor and, but for the first, its log-odds against the first.

use arrayvec::ArrayVec;

use super::people::Person;
use crate::error::Result;
use crate::family::linear::{LinearSpec, MAX_FEATURES};
use crate::fit::normals::{Normal, Normals};
use crate::math::linalg::cholesky;
use crate::math::slices::softmax;
use crate::memory::{collect, filled};

/// The standard deviation that a fixed weight keeps, so that every covariance has an inverse.
pub(super) const FIXED_DEVIATION: f64 = 1e-4;

#[derive(Clone)]
pub(crate) struct Form {
    pub components: usize,
    pub full: bool,
    fixed: ArrayVec<usize, MAX_FEATURES>,
    varying: ArrayVec<usize, MAX_FEATURES>,
}

/// What a parameter stands for.
#[derive(Clone, Copy)]
pub(super) enum Parameter {
    Fixed { feature: usize },
    Mean { component: usize, feature: usize },
    Factor { component: usize, row: usize, column: usize },
    LogOdds { component: usize },
}

impl Form {
    pub fn new(spec: &LinearSpec, components: usize, full: bool) -> Self {
        let those = |fixed| (0..spec.features).filter(|&feature| spec.is_fixed(feature) == fixed).collect();
        Self { components, full, fixed: those(true), varying: those(false) }
    }

    /// One logit for everyone.
    pub(super) fn pooled(features: usize) -> Self {
        Self { components: 1, full: false, fixed: (0..features).collect(), varying: ArrayVec::new() }
    }

    pub fn varies(&self) -> bool {
        !self.varying.is_empty()
    }

    pub(super) fn can_correlate(&self) -> bool {
        self.varying.len() > 1
    }

    pub fn len(&self) -> usize {
        self.parameters().count()
    }

    fn features(&self) -> usize {
        self.fixed.len() + self.varying.len()
    }

    pub(super) fn parameters(&self) -> impl Iterator<Item = Parameter> {
        let of_component = move |component| {
            let means = self.varying.iter().map(move |&feature| Parameter::Mean { component, feature });
            let factor = self.varying.iter().enumerate().flat_map(move |(rank, &row)| {
                let columns = &self.varying[if self.full { 0 } else { rank }..=rank];
                columns.iter().map(move |&column| Parameter::Factor { component, row, column })
            });
            means.chain(factor).chain((component > 0).then_some(Parameter::LogOdds { component }))
        };
        let fixed = self.fixed.iter().map(|&feature| Parameter::Fixed { feature });
        fixed.chain((0..self.components).flat_map(of_component))
    }

    pub(super) fn mixture(&self, point: &[f64]) -> Result<Normals> {
        let size = self.features();
        let narrow = Normals::independent(&filled(size, 0.0)?, std::iter::repeat(FIXED_DEVIATION))?;
        let mut normals = Normals::collect(size, std::iter::repeat_n(narrow.get(0), self.components))?;
        normals.weights.fill(0.0);
        for (parameter, &value) in self.parameters().zip(point) {
            match parameter {
                Parameter::Fixed { feature } => {
                    (0..self.components).for_each(|component| normals.moments_mut(component).0[feature] = value)
                }
                Parameter::Mean { component, feature } => normals.moments_mut(component).0[feature] = value,
                Parameter::Factor { component, row, column } => {
                    normals.moments_mut(component).1[row * size + column] = value
                }
                Parameter::LogOdds { component } => normals.weights[component] = value,
            }
        }
        softmax(&mut normals.weights);
        Ok(normals)
    }

    /// The parameters nearest to a mixture with as many components.
    pub(super) fn point(&self, normals: &Normals) -> Result<Vec<f64>> {
        let size = self.features();
        let mut factors = normals.iter().map(Normal::covariance).collect::<Result<Vec<_>>>()?;
        for covariance in &mut factors {
            for (index, entry) in covariance.iter_mut().enumerate().filter(|(index, _)| index % (size + 1) != 0) {
                let free = self.full && !self.fixed.contains(&(index / size)) && !self.fixed.contains(&(index % size));
                *entry *= f64::from(free);
            }
            cholesky(covariance, size);
        }
        let value = |parameter| match parameter {
            Parameter::Fixed { feature } => normals.mean(0)[feature],
            Parameter::Mean { component, feature } => normals.mean(component)[feature],
            Parameter::Factor { component, row, column } => factors[component][row * size + column],
            Parameter::LogOdds { component } => (normals.weights[component] / normals.weights[0]).ln(),
        };
        Ok(self.parameters().map(value).collect())
    }
}

/// Adds `multiple` times the gradient of an integrated person's log-probability, by Fisher's identity.
pub(super) fn add_score(parameters: &[Parameter], normals: &Normals, person: &Person, multiple: f64, sums: &mut [f64]) {
    let (shares, integrals) = (&person.shares, &person.integrals);
    let slope = |component: usize, feature| match shares[component] {
        0.0 => 0.0,
        share => share * integrals[component].slope_by_mean(feature),
    };
    for (&parameter, sum) in parameters.iter().zip(sums) {
        *sum += multiple
            * match parameter {
                Parameter::Fixed { feature } => (0..shares.len()).map(|component| slope(component, feature)).sum(),
                Parameter::Mean { component, feature } => slope(component, feature),
                Parameter::Factor { component, .. } if shares[component] == 0.0 => 0.0,
                Parameter::Factor { component, row, column } => {
                    shares[component] * integrals[component].slope_by_factor(row, column)
                }
                Parameter::LogOdds { component } => shares[component] - normals.weights[component],
            };
    }
}

/// A pull toward the reference, worth about one expert, which settles what the data leave open.
///
/// Its value is `Σ ln weight − KL(component ‖ μ0)` over the components, up to a constant.
pub(super) struct Pull {
    pub value: f64,
    pub gradient: Vec<f64>,
    /// The diagonal of the negated Hessian.
    pub curvature: Vec<f64>,
}

impl Pull {
    pub fn new(parameters: &[Parameter], point: &[f64], normals: &Normals, reference: Normal) -> Result<Self> {
        let precisions = collect(reference.deviations().map(|deviation| deviation.powi(-2)))?;
        let count = normals.count() as f64;
        let mut value = normals.weights.iter().map(|weight| (count * weight).ln()).sum();
        let (mut gradient, mut curvature) = (filled(point.len(), 0.0)?, filled(point.len(), 0.0)?);
        for (index, (&parameter, &at)) in parameters.iter().zip(point).enumerate() {
            let spring =
                |offset: f64, precision: f64| (-0.5 * precision * offset * offset, -precision * offset, precision);
            let term;
            (term, gradient[index], curvature[index]) = match parameter {
                Parameter::Fixed { feature } | Parameter::Mean { feature, .. } => {
                    spring(at - reference.mean[feature], precisions[feature])
                }
                Parameter::Factor { row, column, .. } if row == column => {
                    let (term, slope, precision) = spring(at, precisions[row]);
                    (term + (at * precision.sqrt()).ln(), slope + 1.0 / at, precision + at.powi(-2))
                }
                Parameter::Factor { row, .. } => spring(at, precisions[row]),
                Parameter::LogOdds { component } => (0.0, 1.0 - count * normals.weights[component], 0.5),
            };
            value += term;
        }
        Ok(Self { value, gradient, curvature })
    }
}
