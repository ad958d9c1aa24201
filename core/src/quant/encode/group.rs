//! Rounds the values that share one scale.

use crate::quant::Grid;
use crate::quant::kernel::{BLOCK, Constants, GROUP, Grids, each_group, reduce};
use bytemuck::cast;
use wide::{f32x4, i16x8, i32x4, i32x8};

/// How close stored values are to the real ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fidelity {
    pub count: u64,
    /// The sums of the squares of the values and of their errors.
    pub signal: f64,
    pub noise: f64,
    pub max_error: f32,
    /// Values that lie beyond the range.
    pub clipped: u64,
    /// NaN and infinite values. If there are any, the other figures mean nothing.
    pub non_finite: u64,
}

impl Fidelity {
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.signal += other.signal;
        self.noise += other.noise;
        self.max_error = self.max_error.max(other.max_error);
        self.clipped += other.clipped;
        self.non_finite += other.non_finite;
    }

    /// None when every value is exact.
    pub fn sqnr_db(&self) -> Option<f64> {
        (self.noise > 0.0).then(|| 10.0 * (self.signal / self.noise).log10())
    }

    /// The squared error over the squared values.
    pub fn noise_share(&self) -> f64 {
        if self.signal > 0.0 { self.noise / self.signal } else { 0.0 }
    }

    pub fn clipped_share(&self) -> f64 {
        self.clipped as f64 / self.count.max(1) as f64
    }
}

/// `integers` needs room for this many more than there are values.
pub const SLACK: usize = GROUP;

/// Stores each value's integer, with its zero point.
#[inline]
pub fn round(values: &[f32], grid: &Grid, constants: &Constants, integers: &mut [i16]) -> Fidelity {
    let grids = Grids::new([grid; 4]);
    // The low bits of a whole number plus the rounder are that number.
    let offset = cast::<_, i32x4>(constants.rounder) - i32x4::splat(grid.zero_point);
    let beyond = constants.clipping * 1.0001;
    let mut slots = integers.as_chunks_mut::<GROUP>().0.iter_mut();
    let (mut signal, mut noise, mut largest, mut clipped) = (0.0, 0.0, f32x4::ZERO, i32x4::ZERO);
    for block in values.chunks(BLOCK) {
        let (mut squares, mut errors) = (f32x4::ZERO, f32x4::ZERO);
        each_group(
            block,
            #[inline(always)]
            |_, x| {
                let rounded = x.map(|x| grids.steps(x, constants));
                let error = rounded.map(|(steps, whole)| (whole - steps) * (whole - steps));
                squares += reduce(rounded.map(|(steps, _)| steps * steps), |a, b| a + b);
                errors += reduce(error, |a, b| a + b);
                largest = largest.fast_max(reduce(error, f32x4::fast_max));
                clipped -= reduce(error.map(|e| cast::<_, i32x4>(e.simd_gt(beyond))), |a, b| a + b);
                let whole = rounded.map(|(_, q)| cast::<_, i32x4>(q + constants.rounder) - offset);
                if let Some(slot) = slots.next() {
                    *slot = cast(cast::<_, [i32x8; 2]>(whole).map(i16x8::from_i32x8_saturate));
                }
            },
        );
        signal += f64::from(squares.reduce_add());
        noise += f64::from(errors.reduce_add());
    }
    let step_squared = f64::from(grid.scale).powi(2);
    let count_non_finite = || values.iter().filter(|value| !value.is_finite()).count() as u64;
    Fidelity {
        count: values.len() as u64,
        signal: signal * step_squared,
        noise: noise * step_squared,
        max_error: reduce(largest.to_array(), f32::max).sqrt() * grid.scale,
        clipped: clipped.reduce_add() as u64,
        non_finite: if signal.is_finite() { 0 } else { count_non_finite() },
    }
}

/// The sum of the squared errors, in the values' own units.
#[inline]
pub fn squared_error(values: &[f32], grid: &Grid, constants: &Constants) -> f64 {
    let (grids, mut sum) = (Grids::new([grid; 4]), 0.0);
    for block in values.chunks(BLOCK) {
        let mut errors = f32x4::ZERO;
        each_group(
            block,
            #[inline(always)]
            |_, x| {
                let error =
                    x.map(|x| grids.steps(x, constants)).map(|(steps, whole)| whole - steps);
                errors += reduce(error.map(|error| error * error), |a, b| a + b);
            },
        );
        sum += f64::from(errors.reduce_add());
    }
    sum * f64::from(grid.scale).powi(2)
}

/// Little-endian, with the first of several integers in a byte in its lowest bits.
pub fn pack(integers: &[i16], bits: u32, bytes: &mut [u8]) {
    fn narrow<const PER_BYTE: usize>(integers: &[i16], bytes: &mut [u8]) {
        let bits = 8 / PER_BYTE as u32;
        let byte = |integers: &[i16]| {
            let mask = (1u16 << bits) - 1;
            integers.iter().rfold(0, |byte, &integer| byte << bits | integer as u16 & mask) as u8
        };
        let (whole, rest) = integers.as_chunks::<PER_BYTE>();
        bytes.iter_mut().zip(whole).for_each(|(packed, integers)| *packed = byte(integers));
        bytes[whole.len()..].fill(byte(rest));
    }
    match bits {
        2 => narrow::<4>(integers, bytes),
        4 => narrow::<2>(integers, bytes),
        ..=8 => narrow::<1>(integers, bytes),
        _ => bytes.copy_from_slice(bytemuck::cast_slice(integers)),
    }
}
