//! Normalises observations, in a way that keeps zeros at zero.
//!
//! A feature is divided by the root mean square of its non-zero values. One that varies and has
//! never been zero is standardised instead. A common gain then brings the vector's length near 1.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use get_size2::GetSize;

use super::batch::Row;
use crate::codec::{Decoder, Encoder};
use crate::error::{MAX_MAGNITUDE, Result, ensure};
use crate::math::dense::Entry;
use crate::math::simd::vectorised;
use crate::memory;

/// Normalised values stay within this many spreads.
const MAX_INPUT: f64 = 20.0;
const LEAST_SPREAD: f64 = 1e-150;
/// A scale changes only when it is wrong by this factor, since each change unsettles the networks.
const SLACK: f64 = 1.5;
/// After this many values a spread may only widen: an agent that has settled sees little of its world.
const SETTLED: u32 = 1 << 10;
/// Statistics stop at this many values.
const ENOUGH: u32 = 1 << 30;

/// The map from observations to inputs.
#[derive(GetSize)]
pub(super) struct Scaling {
    centres: Vec<f64>,
    /// 0 for a feature that was always zero, which then counts by its sign.
    spreads: Vec<f64>,
    gain: f64,
}

impl Scaling {
    pub fn new(len: usize) -> Result<Self> {
        Ok(Self { centres: memory::filled(len, 0.0)?, spreads: memory::filled(len, 0.0)?, gain: 1.0 })
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.centres.copy_from_slice(&other.centres);
        self.spreads.copy_from_slice(&other.spreads);
        self.gain = other.gain;
    }

    pub fn has_seen(&self, index: usize) -> bool {
        self.spreads[index] > 0.0
    }

    /// Visits, in order, the features whose input may be other than zero.
    #[inline]
    pub fn for_each_active(&self, values: &[f64], mut visit: impl FnMut(u32, f64)) {
        #[simd]
        fn kernel<S: Simd>(simd: S, values: &[f64], centres: &[f64], visit: &mut impl FnMut(u32, f64)) {
            let ((blocks, rest), (centre_blocks, rest_centres)) = (values.as_chunks(), centres.as_chunks());
            for (block, values) in blocks.iter().enumerate() {
                let centres = &centre_blocks[block];
                let sizes = f64x8::load_array_ref(simd, values).abs() + f64x8::load_array_ref(simd, centres).abs();
                let mut active = sizes.simd_gt(0.0).to_bitmask();
                while active != 0 {
                    let lane = active.trailing_zeros();
                    visit(8 * block as u32 + lane, values[lane as usize]);
                    active &= active - 1;
                }
            }
            for (index, (&value, &centre)) in (8 * blocks.len() as u32..).zip(rest.iter().zip(rest_centres)) {
                if value != 0.0 || centre != 0.0 {
                    visit(index, value);
                }
            }
        }
        vectorised!(simd => kernel(simd, values, &self.centres, &mut visit));
    }

    #[inline]
    pub fn input(&self, index: u32, value: f64) -> Entry {
        Entry { index, value: scale(value - self.centres[index as usize], self.spreads[index as usize], self.gain) }
    }
}

#[inline(always)]
fn scale(offset: f64, spread: f64, gain: f64) -> f32 {
    (gain * if spread > 0.0 { (offset / spread).clamp(-MAX_INPUT, MAX_INPUT) } else { 1.0_f64.copysign(offset) }) as f32
}

/// An observation's active features, in order of index.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Features<'a> {
    // These come first, since dense observations soon differ in them.
    pub values: &'a [f64],
    pub indices: &'a [u32],
}

impl Features<'_> {
    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = (u32, f64)> {
        (0..self.values.len()).map(move |at| (self.indices[at], self.values[at]))
    }
}

impl Row for (&Scaling, Features<'_>) {
    #[inline]
    fn active(&self) -> usize {
        self.1.values.len()
    }

    #[inline]
    fn entries(&self) -> impl Iterator<Item = Entry> {
        self.1.iter().map(|(index, value)| self.0.input(index, value))
    }

    #[inline]
    fn write_all(&self, inputs: &mut [f32]) {
        #[simd]
        fn kernel<S: Simd>(_simd: S, scaling: &Scaling, values: &[f64], inputs: &mut [f32]) {
            let len = values.len();
            let (centres, spreads, inputs) = (&scaling.centres[..len], &scaling.spreads[..len], &mut inputs[..len]);
            for at in 0..len {
                inputs[at] = scale(values[at] - centres[at], spreads[at], scaling.gain);
            }
        }
        vectorised!(simd => kernel(simd, self.0, self.1.values, inputs));
    }
}

/// Of one feature's non-zero values.
#[derive(Clone, Copy, Default, GetSize)]
struct Moments {
    count: u32,
    mean: f64,
    variance: f64,
}

/// Learns a [`Scaling`] from a stream of observations.
#[derive(GetSize)]
pub(super) struct Normaliser {
    pub scaling: Scaling,
    moments: Vec<Moments>,
    observations: u32,
}

impl Normaliser {
    pub fn new(len: usize) -> Result<Self> {
        Ok(Self { scaling: Scaling::new(len)?, moments: memory::filled(len, Moments::default())?, observations: 0 })
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.scaling.copy_from(&other.scaling);
        self.moments.copy_from_slice(&other.moments);
        self.observations = other.observations;
    }

    /// Counts one observation, given by its active features. Returns whether earlier inputs have changed.
    pub fn observe(&mut self, features: impl Iterator<Item = (u32, f64)>) -> bool {
        self.observations = ENOUGH.min(self.observations + 1);
        let mut changed = false;
        for (index, value) in features {
            let moments = &mut self.moments[index as usize];
            if value == 0.0 || moments.count == ENOUGH {
                continue;
            }
            moments.count += 1;
            let (share, offset) = (1.0 / f64::from(moments.count), value - moments.mean);
            moments.mean += share * offset;
            moments.variance = (1.0 - share) * (moments.variance + share * offset * offset);
            if moments.count.is_power_of_two() {
                changed |= self.review(index as usize, SLACK);
            }
        }
        changed | (self.observations.is_power_of_two() && self.observations <= SETTLED && self.review_gain(SLACK))
    }

    /// Adopts the statistics exactly, and makes them worth few enough observations for an agent's own to count.
    pub fn conclude(&mut self) {
        self.review_gain(1.0);
        let share = (f64::from(SETTLED) / f64::from(self.observations)).min(1.0);
        let reduced = |count: u32| (f64::from(count) * share).ceil() as u32;
        for index in 0..self.moments.len() {
            if self.moments[index].count > 0 {
                (self.scaling.centres[index], self.scaling.spreads[index]) = self.ideal(index);
            }
            self.moments[index].count = reduced(self.moments[index].count);
        }
        self.observations = reduced(self.observations);
    }

    /// A feature's centre and spread by its statistics.
    fn ideal(&self, index: usize) -> (f64, f64) {
        let Moments { count, mean, variance } = self.moments[index];
        // The replay omits zeros, so a feature that has been zero must not gain a centre.
        let centred = count == self.observations && variance > 0.0;
        let (centre, spread) =
            if centred { (mean, variance.sqrt()) } else { (0.0, libm::hypot(mean, variance.sqrt())) };
        (centre, spread.max(LEAST_SPREAD))
    }

    fn review(&mut self, index: usize, slack: f64) -> bool {
        let (centre, spread) = self.ideal(index);
        let (old_centre, old_spread) = (self.scaling.centres[index], self.scaling.spreads[index]);
        let narrows = spread * slack < old_spread && self.moments[index].count <= SETTLED;
        let wrong = narrows || spread > slack * old_spread || (centre - old_centre).abs() > slack * spread;
        if wrong {
            (self.scaling.centres[index], self.scaling.spreads[index]) = (centre, spread);
        }
        wrong && old_spread > 0.0
    }

    fn review_gain(&mut self, slack: f64) -> bool {
        let non_zeros: f64 = self.moments.iter().map(|moments| f64::from(moments.count)).sum();
        let gain = (f64::from(self.observations) / non_zeros).min(1.0).sqrt();
        let wrong = gain > slack * self.scaling.gain || gain * slack < self.scaling.gain;
        if wrong {
            self.scaling.gain = gain;
        }
        wrong
    }

    pub fn save(&self, output: &mut Encoder) -> Result<()> {
        let Scaling { centres, spreads, gain } = &self.scaling;
        output.put(&(self.observations, gain))?;
        (self.moments.iter().zip(centres).zip(spreads)).try_for_each(|((moments, centre), spread)| {
            output.put(&(moments.count, moments.mean, moments.variance, centre, spread))
        })
    }

    pub fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        let Scaling { centres, spreads, gain } = &mut self.scaling;
        (self.observations, *gain) = input.take()?;
        let mut valid = self.observations <= ENOUGH && (0.0..=1.0).contains(gain);
        let most = 4.0 * MAX_MAGNITUDE;
        for ((moments, centre), spread) in self.moments.iter_mut().zip(centres).zip(spreads) {
            (moments.count, moments.mean, moments.variance, *centre, *spread) = input.take()?;
            valid &= moments.count <= ENOUGH && moments.mean.abs() <= most && centre.abs() <= most;
            valid &= (0.0..=most * most).contains(&moments.variance) && (0.0..=most).contains(spread);
        }
        ensure!(valid, InvalidFile, "the observations' statistics are out of range");
        Ok(())
    }
}
