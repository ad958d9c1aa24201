//! A histogram that needs no range in advance.
//!
//! Bins are a power of two wide and start at zero. When a value falls outside, neighbouring bins
//! merge, so the result does not depend on the order of the samples or on how they were shared.

use crate::quant::ROUNDER;
use crate::quant::activations::{Parameters, Span};
use bytemuck::cast;
use serde::{Deserialize, Serialize};
use wide::{f32x4, i32x4};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// A bin is 2 to this power wide.
    exponent: i32,
    /// Bin `i` starts at `first + i` widths.
    first: i32,
    counts: Vec<u64>,
    /// Counted apart, since every grid holds zero exactly.
    pub zeros: u64,
}

/// What rounding to a grid would do, estimated from the bins.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rounding {
    pub signal: f64,
    pub noise: f64,
    pub clipped_share: f64,
}

const FINEST: i32 = -100;

/// The real values of the least and the greatest integer.
pub fn ends(parameters: Parameters) -> Span {
    let (least, greatest) = parameters.storage.range();
    let real = |stored: i128| (stored as i32 - parameters.zero_point) as f32 * parameters.scale;
    (real(least), real(greatest))
}

/// Calls `count` with each value's bin, counted from `first`, and its place in a group of four.
/// A value that is not finite lies far past the last bin. Returns how many values are zero.
#[inline(always)]
fn each_bin(values: &[f32], inverse: f32, first: i32, mut count: impl FnMut(usize, usize)) -> u64 {
    let (rounder, origin) = (f32x4::splat(ROUNDER), i32x4::splat(ROUNDER.to_bits() as i32 + first));
    let (inverse, mut zeros) = (f32x4::splat(inverse), i32x4::ZERO);
    let (whole, rest) = values.as_chunks::<4>();
    let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(f32::NAN));
    // A mask that holds is -1.
    let mut group = |values: &[f32; 4]| {
        let values = f32x4::from(*values);
        let (scaled, sum) = (values * inverse, values * inverse + rounder);
        let rounded_up: i32x4 = cast(scaled.simd_lt(sum - rounder));
        let bins: [u32; 4] = cast(cast::<_, i32x4>(sum) - origin + rounded_up);
        (0..4).for_each(|lane| count(bins[lane] as usize, lane));
        zeros -= cast::<_, i32x4>(values.simd_eq(f32x4::ZERO));
    };
    whole.iter().for_each(&mut group);
    group(&last);
    zeros.reduce_add() as u64
}

impl Histogram {
    fn width(&self) -> f64 {
        2f64.powi(self.exponent)
    }

    /// `span` holds zero and every finite value. There are at most `bins` bins.
    pub fn add(&mut self, values: &[f32], span: Span, bins: usize) {
        let bin = |value: f32, exponent| (f64::from(value) / 2f64.powi(exponent)).floor() as i32;
        let mut exponent = ((f64::from(span.1) - f64::from(span.0)) / bins as f64)
            .log2()
            .ceil()
            .max(FINEST.into()) as i32;
        exponent += i32::from(bin(span.1, exponent) - bin(span.0, exponent) >= bins as i32);
        self.cover(exponent, bin(span.0, exponent), bin(span.1, exponent));
        let (inverse, first) = (self.width().recip() as f32, self.first);
        let zeros = if values.len() > 4 * self.counts.len() {
            // Four tallies, so that a run of equal values does not wait on one counter.
            let mut tallies = vec![[0u32; 4]; self.counts.len()];
            let zeros = each_bin(values, inverse, first, |bin, lane| {
                _ = tallies.get_mut(bin).map(|tally| tally[lane] += 1)
            });
            for (count, tally) in self.counts.iter_mut().zip(tallies) {
                *count += tally.into_iter().map(u64::from).sum::<u64>();
            }
            zeros
        } else {
            each_bin(values, inverse, first, |bin, _| {
                _ = self.counts.get_mut(bin).map(|count| *count += 1)
            })
        };
        self.counts[-first as usize] -= zeros;
        self.zeros += zeros;
    }

    /// Grows to hold the bins from `first` to `last` of this width.
    fn cover(&mut self, exponent: i32, first: i32, last: i32) {
        let old = std::mem::take(self);
        let coarsest = if old.counts.is_empty() { exponent } else { exponent.max(old.exponent) };
        let merged = |bin: i32, from: i32| bin >> (coarsest - from).clamp(0, 31);
        let old_last = old.first + old.counts.len().saturating_sub(1) as i32;
        let first = merged(first, exponent).min(merged(old.first, old.exponent));
        let last = merged(last, exponent).max(merged(old_last, old.exponent));
        if !old.counts.is_empty() && (coarsest, first, last) == (old.exponent, old.first, old_last)
        {
            *self = old;
            return;
        }
        *self = Self {
            exponent: coarsest,
            first,
            counts: vec![0; (last - first + 1) as usize],
            zeros: 0,
        };
        self.absorb(&old);
    }

    fn absorb(&mut self, other: &Self) {
        let shift = (self.exponent - other.exponent).clamp(0, 31);
        for (bin, count) in (other.first..).zip(&other.counts) {
            self.counts[((bin >> shift) - self.first) as usize] += count;
        }
        self.zeros += other.zeros;
    }

    /// `span` holds the values of both.
    pub fn merge(&mut self, other: &Self, span: Span, bins: usize) {
        if !other.counts.is_empty() {
            self.add(&[], span, bins);
            self.cover(other.exponent, other.first, other.first + other.counts.len() as i32 - 1);
            self.absorb(other);
        }
    }

    /// Each bin's middle and count, without the zeros.
    fn bins(&self) -> impl DoubleEndedIterator<Item = (f64, f64)> {
        let width = self.width();
        let middle = move |index: usize| (f64::from(self.first + index as i32) + 0.5) * width;
        let bins = self.counts.iter().enumerate().filter(|(_, count)| **count > 0);
        bins.map(move |(index, &count)| (middle(index), count as f64))
    }

    pub fn total(&self) -> u64 {
        self.zeros + self.counts.iter().sum::<u64>()
    }

    /// Leaves out `100 - percent` percent of the values at each end.
    pub fn percentile(&self, percent: f32, (min, max): Span) -> Span {
        let spare = self.total() as f64 * (1.0 - f64::from(percent) / 100.0);
        let edge = |mut bins: &mut dyn Iterator<Item = (f64, f64)>| {
            let mut passed = 0.0;
            let found = (&mut bins).find(|(_, count)| {
                passed += count;
                passed > spare
            });
            found.map_or(0.0, |(middle, _)| middle)
        };
        let (low, high) = (edge(&mut self.bins()), edge(&mut self.bins().rev()));
        let half = self.width() / 2.0;
        let span =
            (((low - half) as f32).max(min).min(0.0), ((high + half) as f32).min(max).max(0.0));
        if span.0 < span.1 { span } else { (min, max) }
    }

    /// The range whose `steps` steps give the least squared error.
    pub fn least_error(&self, steps: f32, (min, max): Span) -> Span {
        const TRIES: u32 = 64;
        let bins: Vec<(f64, f64)> = self.bins().collect();
        // The running sums of the counts, and of the counts times each value and its square.
        let mut sums = vec![[0.0; 3]];
        for &(x, count) in &bins {
            let [n, linear, square] = sums[sums.len() - 1];
            sums.push([n + count, linear + count * x, square + count * x * x]);
        }
        let noise = |(low, high): Span| {
            let (low, high) = (f64::from(low), f64::from(high));
            let [start, end] = [low, high].map(|edge| bins.partition_point(|bin| bin.0 < edge));
            let clipped = |from: usize, to: usize, edge: f64| {
                let [n, linear, square] =
                    [0, 1, 2].map(|power| sums[to][power] - sums[from][power]);
                square - 2.0 * edge * linear + edge * edge * n
            };
            let rounded =
                (sums[end][0] - sums[start][0]) * ((high - low) / f64::from(steps)).powi(2) / 12.0;
            rounded + clipped(0, start, low) + clipped(end, bins.len(), high)
        };
        let best = |spans: &dyn Fn(f32) -> Span| {
            let tried = (0..TRIES).map(|step| spans((-(step as f32) / 12.0).exp2()));
            tried.min_by(|&a, &b| noise(a).total_cmp(&noise(b))).unwrap_or((min, max))
        };
        let (min, max) = (min.min(0.0), max.max(0.0));
        (0..2).fold((min, max), |(low, _), _| {
            let (_, high) = best(&|share| (low, max * share));
            best(&|share| (min * share, high))
        })
    }

    pub fn rounding(&self, parameters: Parameters) -> Rounding {
        let ((low, high), step) = (ends(parameters), f64::from(parameters.scale));
        let (mut rounding, slack) = (Rounding::default(), (step + self.width()) / 2.0);
        for (x, count) in self.bins() {
            let beyond = (f64::from(low) - x).max(x - f64::from(high));
            let is_clipped = beyond > slack;
            rounding.signal += count * x * x;
            rounding.noise +=
                count * if is_clipped { beyond * beyond } else { (step * step / 12.0).min(x * x) };
            rounding.clipped_share += if is_clipped { count } else { 0.0 };
        }
        Rounding { clipped_share: rounding.clipped_share / self.total().max(1) as f64, ..rounding }
    }

    /// `bars` even bars over the span, zeros included.
    pub fn bars(&self, span: Span, bars: usize) -> Vec<f32> {
        self.spread(span, bars, |value| value)
    }

    /// The errors of rounding to a grid, and the span of those bars.
    pub fn error_bars(
        &self,
        parameters: Parameters,
        (min, max): Span,
        bars: usize,
    ) -> (Span, Vec<f32>) {
        let ((low, high), step) = (ends(parameters), parameters.scale);
        let limit = (step / 2.0).max(low - min).max(max - high);
        let error = |value: f32| ((value / step).round() * step).max(low).min(high) - value;
        ((-limit, limit), self.spread((-limit, limit), bars, error))
    }

    /// Counts `place` of the values, taking those of a bin to be spread evenly in it.
    fn spread(&self, (low, high): Span, bars: usize, place: impl Fn(f32) -> f32) -> Vec<f32> {
        const POINTS: u32 = 16;
        let (mut heights, mut rng) = (vec![0.0; bars], fastrand::Rng::with_seed(0));
        let mut count = |value: f32, weight: f64| {
            heights
                [(((place(value) - low) / (high - low) * bars as f32) as usize).min(bars - 1)] +=
                weight as f32;
        };
        count(0.0, self.zeros as f64);
        for (middle, total) in self.bins() {
            for point in 0..POINTS {
                let offset = (f64::from(point) + rng.f64()) / f64::from(POINTS) - 0.5;
                count((middle + offset * self.width()) as f32, total / f64::from(POINTS));
            }
        }
        heights
    }
}
