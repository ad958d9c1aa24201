//! The encoder's loops over every element, each on the widest vectors that the machine has.
//! Zeros pad the last vectors, as zero has no error.

use super::Fidelity;
use crate::quant::{Grid, ROUNDER};
use bytemuck::cast;
use rten_simd::ops::{BitOps, FloatOps, IntOps, NarrowSaturate, NumOps};
use rten_simd::{Isa, Simd, SimdOp};
use std::array::from_fn;
use wide::i32x4;

/// Integers need room for this many more than there are values.
pub const SLACK: usize = 32;
/// Values between two flushes of the f32 sums, which would otherwise lose precision.
const BLOCK: usize = 2048;

/// Two vectors at a time, which narrow to one of 16-bit integers.
#[inline(always)]
fn each_pair<I: Isa>(isa: I, values: &[f32], mut step: impl FnMut([I::F32; 2])) {
    let (f, lanes) = (isa.f32(), isa.f32().len());
    let mut pairs = values.chunks_exact(2 * lanes);
    for pair in &mut pairs {
        step(f.load_many(pair));
    }
    let rest = pairs.remainder();
    if !rest.is_empty() {
        let (first, second) = rest.split_at(lanes.min(rest.len()));
        step([f.load_pad(first).0, f.load_pad(second).0]);
    }
}

/// One of the two must not be below zero, so that they sort as their bits do. In WebAssembly, that
/// takes one instruction, and only `wide` has it.
#[inline(always)]
fn by_bits<I: Isa>(isa: I, pair: [I::F32; 2], pick: impl Fn(i32x4, i32x4) -> i32x4) -> I::F32 {
    let bits = |x: I::F32| cast(from_fn::<f32, 4, _>(|lane| x.to_array()[lane]));
    isa.f32().load(&cast::<_, [f32; 4]>(pick(bits(pair[0]), bits(pair[1]))))
}

#[inline(always)]
fn min<I: Isa>(isa: I, a: I::F32, b: I::F32) -> I::F32 {
    if cfg!(target_family = "wasm") {
        by_bits(isa, [a, b], i32x4::min)
    } else {
        isa.f32().min(a, b)
    }
}

#[inline(always)]
fn max<I: Isa>(isa: I, a: I::F32, b: I::F32) -> I::F32 {
    if cfg!(target_family = "wasm") {
        by_bits(isa, [a, b], i32x4::max)
    } else {
        isa.f32().max(a, b)
    }
}

/// The greatest lane of a vector that has none below zero. Such floats sort as their bits do.
#[inline(always)]
fn greatest<I: Isa>(x: I::F32) -> f32 {
    let bits = x.to_array().into_iter().map(|lane| lane.to_bits() & !(1 << 31));
    f32::from_bits(bits.fold(0, u32::max))
}

/// The least and greatest value, widened to hold zero.
pub struct Extent<'v>(pub &'v [f32]);

impl SimdOp for Extent<'_> {
    type Output = (f32, f32);

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> (f32, f32) {
        let (mut low, mut high) = (isa.f32().zero(), isa.f32().zero());
        each_pair(
            isa,
            self.0,
            #[inline(always)]
            |[a, b]| {
                let f = isa.f32();
                (low, high) =
                    (max(isa, max(isa, low, f.neg(a)), f.neg(b)), max(isa, max(isa, high, a), b));
            },
        );
        (-greatest::<I>(low), greatest::<I>(high))
    }
}

/// A [`Grid`] in every lane.
#[derive(Clone, Copy)]
struct Lanes<I: Isa> {
    isa: I,
    inverse: I::F32,
    /// Both with [`ROUNDER`] added.
    least: I::F32,
    greatest: I::F32,
    rounder: I::F32,
}

impl<I: Isa> Lanes<I> {
    #[inline(always)]
    fn new(isa: I, grid: &Grid) -> Self {
        let f = isa.f32();
        let (least, greatest) = (f.splat(grid.least + ROUNDER), f.splat(grid.greatest + ROUNDER));
        Self {
            isa,
            inverse: f.splat(1.0 / grid.scale),
            least,
            greatest,
            rounder: f.splat(opaque(ROUNDER)),
        }
    }

    /// In steps: the value, the nearest whole number plus [`ROUNDER`], and the error.
    #[inline(always)]
    fn round(&self, x: I::F32) -> [I::F32; 3] {
        let (isa, f) = (self.isa, self.isa.f32());
        let steps = f.mul(x, self.inverse);
        let sum = min(isa, max(isa, f.add(steps, self.rounder), self.least), self.greatest);
        [steps, sum, f.sub(f.sub(sum, self.rounder), steps)]
    }
}

/// Browsers rebuild a vector constant at each use, so the loops get theirs as unknown values.
#[inline(always)]
fn opaque<T>(constant: T) -> T {
    std::hint::black_box(constant)
}

/// The sum of the squared errors, in the values' own units.
pub struct SquaredError<'v>(pub &'v [f32], pub &'v Grid);

impl SimdOp for SquaredError<'_> {
    type Output = f64;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> f64 {
        let (f, lanes, mut total) = (isa.f32(), Lanes::new(isa, self.1), 0.0);
        for block in self.0.chunks(BLOCK) {
            let mut sums = [f.zero(); 2];
            each_pair(
                isa,
                block,
                #[inline(always)]
                |[a, b]| {
                    let (a, b) = (lanes.round(a)[2], lanes.round(b)[2]);
                    sums = [f.mul_add(a, a, sums[0]), f.mul_add(b, b, sums[1])];
                },
            );
            total += f64::from(f.sum(f.add(sums[0], sums[1])));
        }
        total * f64::from(self.1.scale).powi(2)
    }
}

/// Stores each value's integer, with its zero point. Ties go to the even step.
pub struct Round<'v>(pub &'v [f32], pub &'v Grid, pub &'v mut [i16]);

impl SimdOp for Round<'_> {
    /// With the sum of the errors, in steps.
    type Output = (Fidelity, f64);

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> (Fidelity, f64) {
        let Self(values, grid, integers) = self;
        let (f, i, lanes) = (isa.f32(), isa.i32(), Lanes::new(isa, grid));
        let offset = i.splat(ROUNDER.to_bits() as i32 - grid.zero_point);
        let mut slots = integers.chunks_exact_mut(2 * f.len());
        let (mut totals, mut largest) = ([0.0; 3], f.zero());
        for block in values.chunks(BLOCK) {
            let [mut signal, mut noise, mut drift] = [f.zero(); 3];
            each_pair(
                isa,
                block,
                #[inline(always)]
                |[a, b]| {
                    let ([a, a_sum, a_error], [b, b_sum, b_error]) =
                        (lanes.round(a), lanes.round(b));
                    let (a_square, b_square) = (f.mul(a_error, a_error), f.mul(b_error, b_error));
                    signal = f.add(signal, f.mul_add(a, a, f.mul(b, b)));
                    noise = f.add(noise, f.add(a_square, b_square));
                    drift = f.add(drift, f.add(a_error, b_error));
                    largest = max(isa, largest, max(isa, a_square, b_square));
                    let (a, b) = (
                        i.sub(a_sum.reinterpret_cast(), offset),
                        i.sub(b_sum.reinterpret_cast(), offset),
                    );
                    if let Some(slot) = slots.next() {
                        isa.i16().store(i.narrow_saturate(a, b), slot);
                    }
                },
            );
            totals[0] += f64::from(f.sum(signal));
            totals[1] += f64::from(f.sum(noise));
            totals[2] += f64::from(f.sum(drift));
        }
        let ([signal, noise, drift], largest) = (totals, greatest::<I>(largest).sqrt());
        let step_squared = f64::from(grid.scale).powi(2);
        let mut fidelity = measured(values, signal * step_squared, noise * step_squared);
        fidelity.max_error = largest * grid.scale;
        // Only a value beyond the grid is more than half a step from it.
        const HALF: f32 = 0.5001;
        if largest > HALF {
            let (low, high) =
                ((grid.least - HALF) * grid.scale, (grid.greatest + HALF) * grid.scale);
            let beyond = |&value: &f32| u32::from((value < low) | (value > high));
            fidelity.clipped = values.iter().map(beyond).sum::<u32>().into();
        }
        (fidelity, drift)
    }
}

fn measured(values: &[f32], signal: f64, noise: f64) -> Fidelity {
    let count_non_finite = || values.iter().filter(|value| !value.is_finite()).count() as u64;
    let non_finite = if signal.is_finite() { 0 } else { count_non_finite() };
    Fidelity { count: values.len() as u64, signal, noise, non_finite, ..Fidelity::default() }
}

/// Stores each value's nearest fp16. One beyond fp16's range counts as clipped, and gives no
/// meaningful bits.
pub struct Halve<'v>(pub &'v [f32], pub &'v mut [i16]);

impl SimdOp for Halve<'_> {
    type Output = Fidelity;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> Fidelity {
        /// Of an f32: its exponent's bits, fp16's least exponent, and the 13 bits that it has more.
        const FIELDS: [i32; 3] = [0xFF << 23, (127 - 14) << 23, 13 << 23];
        const TOO_LARGE: f32 = 65520.0;
        let Self(values, integers) = self;
        let (f, i, fields) = (isa.f32(), isa.i32(), opaque(FIELDS));
        let (mask, least, extra) = (i.splat(fields[0]), i.splat(fields[1]), i.splat(fields[2]));
        let mut slots = integers.chunks_exact_mut(2 * f.len());
        let (mut totals, mut largest, mut top) = ([0.0; 2], f.zero(), f.zero());
        for block in values.chunks(BLOCK) {
            let (mut signal, mut noise) = (f.zero(), f.zero());
            each_pair(
                isa,
                block,
                #[inline(always)]
                |pair| {
                    let mut halves = [i.zero(); 2];
                    for (x, half) in pair.into_iter().zip(&mut halves) {
                        let (size, bits) = (f.abs(x), x.reinterpret_cast::<I::I32>());
                        let exponent = i.max(i.and(bits, mask), least);
                        // The sum keeps just the bits that fp16 has, so it is rounded as fp16 is.
                        let rounder = i.add(exponent, extra);
                        let sum = f.add(size, rounder.reinterpret_cast());
                        let error = f.sub(f.sub(sum, rounder.reinterpret_cast()), size);
                        (signal, noise) = (f.mul_add(x, x, signal), f.mul_add(error, error, noise));
                        (largest, top) = (max(isa, largest, f.abs(error)), max(isa, top, size));
                        let mantissa = i.sub(sum.reinterpret_cast(), rounder);
                        let sign = i.shift_left::<15>(i.shift_right::<31>(bits));
                        *half = i.add(
                            i.add(i.shift_right::<13>(i.sub(exponent, least)), mantissa),
                            sign,
                        );
                    }
                    if let Some(slot) = slots.next() {
                        isa.i16().store(i.narrow_saturate(halves[0], halves[1]), slot);
                    }
                },
            );
            totals[0] += f64::from(f.sum(signal));
            totals[1] += f64::from(f.sum(noise));
        }
        let mut fidelity = measured(values, totals[0], totals[1]);
        fidelity.max_error = greatest::<I>(largest);
        if greatest::<I>(top) >= TOO_LARGE {
            fidelity.clipped =
                values.iter().filter(|value| value.abs() >= TOO_LARGE).count() as u64;
        }
        fidelity
    }
}

/// The sum of the sizes that are above a bound, and how many there are.
pub struct Beyond<'v>(pub &'v [f32], pub f32);

impl SimdOp for Beyond<'_> {
    type Output = (f64, f64);

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> (f64, f64) {
        let (f, mut totals) = (isa.f32(), (0.0, 0.0));
        for block in self.0.chunks(BLOCK) {
            let (mut sum, mut count) = (f.zero(), f.zero());
            each_pair(
                isa,
                block,
                #[inline(always)]
                |pair| {
                    for x in pair {
                        let is_beyond = f.gt(f.abs(x), f.splat(self.1));
                        sum = f.add(sum, f.select(f.abs(x), f.zero(), is_beyond));
                        count = f.add(count, f.select(f.one(), f.zero(), is_beyond));
                    }
                },
            );
            totals = (totals.0 + f64::from(f.sum(sum)), totals.1 + f64::from(f.sum(count)));
        }
        totals
    }
}
