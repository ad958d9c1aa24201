//! The loops over every element. `wide` compiles them to SIMD128, SSE or NEON.
//!
//! Values must be finite, which [`zero_non_finite`] sees to. Zero pads the last vector: it has no error under any scheme.

use super::channels::{Channels, Piece};
use super::scheme::Grid;
use bytemuck::cast;
use wide::{f32x4, i32x4};

pub const BINS: usize = 256;
/// Values between two flushes of the f32 sums, which would otherwise lose precision.
pub const BLOCK: usize = 1024;
const LANES: usize = 4;
const VECTORS: usize = BLOCK / LANES;
/// Neighbours often fall in one bin, and a counter cannot be raised twice at once.
const COUNTERS: usize = 8;

/// Calls `step` with the position and the values of each vector, and returns their number.
#[inline(always)]
fn each_vector(values: &[f32], mut step: impl FnMut(usize, f32x4)) -> usize {
    let (whole, rest) = values.as_chunks::<LANES>();
    let (pairs, odd) = whole.as_chunks::<2>();
    for (index, pair) in pairs.iter().enumerate() {
        step(2 * index % VECTORS, pair[0].into());
        step(2 * index % VECTORS + 1, pair[1].into());
    }
    if let [last] = odd {
        step((whole.len() - 1) % VECTORS, (*last).into());
    }
    if !rest.is_empty() {
        step(
            whole.len() % VECTORS,
            std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0)).into(),
        );
    }
    values.len().div_ceil(LANES)
}

/// Returns the least and the greatest finite value, and how many others there were.
pub fn zero_non_finite(values: &mut [f32]) -> (f32, f32, u64) {
    let (mut min, mut max, mut non_finite) = (f32x4::splat(f32::MAX), f32x4::splat(f32::MIN), 0);
    for block in values.chunks_mut(BLOCK) {
        let (mut low, mut high, mut poison) = (min, max, f32x4::ZERO);
        let (whole, rest) = block.as_chunks::<LANES>();
        for x in whole.iter().map(|&x| f32x4::from(x)).chain(rest.iter().map(|&x| f32x4::splat(x)))
        {
            // Zero times anything that is not finite is NaN.
            (low, high, poison) = (low.fast_min(x), high.fast_max(x), poison | (x * f32x4::ZERO));
        }
        if !poison.is_nan().any() {
            (min, max) = (low, high);
            continue;
        }
        for value in block {
            if value.is_finite() {
                (min, max) =
                    (min.fast_min(f32x4::splat(*value)), max.fast_max(f32x4::splat(*value)));
            } else {
                (*value, non_finite) = (0.0, non_finite + 1);
            }
        }
    }
    let min = min.to_array().into_iter().fold(f32::MAX, f32::min);
    let max = max.to_array().into_iter().fold(f32::MIN, f32::max);
    if min <= max { (min, max, non_finite) } else { (0.0, 0.0, non_finite) }
}

/// The least and greatest value of each channel, widened to hold zero.
pub fn ranges(values: &[f32], channels: Channels) -> Vec<(f32, f32)> {
    let mut ranges = vec![(0.0f32, 0.0f32); channels.count];
    let mut widen = |channel: usize, min: f32, max: f32| {
        let range = &mut ranges[channel];
        *range = (range.0.min(min), range.1.max(max));
    };
    let (mut pattern, mut lanes) = (Vec::new(), [[f32x4::ZERO; VECTORS]; 2]);
    let flush = |pattern: &[usize],
                 lanes: &mut [[f32x4; VECTORS]; 2],
                 widen: &mut dyn FnMut(usize, f32, f32)| {
        let [mins, maxes]: [[f32; BLOCK]; 2] =
            cast(std::mem::replace(lanes, [[f32x4::ZERO; VECTORS]; 2]));
        pattern.iter().enumerate().for_each(|(at, &channel)| widen(channel, mins[at], maxes[at]));
    };
    channels.walk(values, |piece| match piece {
        Piece::Run(channel, run) => {
            let (mut min, mut max) = ([f32x4::ZERO; 2], [f32x4::ZERO; 2]);
            each_vector(
                run,
                #[inline(always)]
                |_, x| {
                    (min, max) = ([min[1], min[0].fast_min(x)], [max[1], max[0].fast_max(x)]);
                },
            );
            widen(
                channel,
                cast::<_, [f32; 8]>(min).into_iter().fold(0.0, f32::min),
                cast::<_, [f32; 8]>(max).into_iter().fold(0.0, f32::max),
            );
        }
        Piece::Pattern(next) => {
            flush(&pattern, &mut lanes, &mut widen);
            pattern = next.to_vec();
        }
        Piece::Mixed(block) => {
            each_vector(
                block,
                #[inline(always)]
                |at, x| {
                    (lanes[0][at], lanes[1][at]) =
                        (lanes[0][at].fast_min(x), lanes[1][at].fast_max(x))
                },
            );
        }
    });
    flush(&pattern, &mut lanes, &mut widen);
    ranges
}

/// A [`Grid`] per lane.
#[derive(Clone, Copy, Default)]
struct Grids {
    scale: f32x4,
    inverse: f32x4,
    least: f32x4,
    greatest: f32x4,
}

impl Grids {
    fn new(grids: [&Grid; LANES]) -> Self {
        let scale = f32x4::from(grids.map(|grid| grid.scale));
        Self {
            scale,
            inverse: f32x4::ONE / scale,
            least: grids.map(|grid| grid.least).into(),
            greatest: grids.map(|grid| grid.greatest).into(),
        }
    }

    /// The error of each value, and a mask of those that lie beyond the grid.
    #[inline(always)]
    fn error(&self, x: f32x4) -> (f32x4, f32x4) {
        // Adding this leaves no bits for a fraction, so the sum is rounded to a whole number.
        const ROUNDER: f32x4 = f32x4::splat(12_582_912.0);
        let steps = x * self.inverse;
        let inside = steps.fast_max(self.least).fast_min(self.greatest);
        // That rounding sends ties to even. Setting the last bit moves a tie away from zero, as
        // TFLite's converter does, and takes no other value across one.
        let rounded = (inside | cast::<_, f32x4>(i32x4::ONE)) + ROUNDER - ROUNDER;
        (rounded * self.scale - x, (steps - inside).abs().simd_ge(f32x4::HALF))
    }
}

/// The error of one value.
pub fn error_of(grid: &Grid, value: f32) -> f32 {
    Grids::new([grid; LANES]).error(f32x4::splat(value)).0.to_array()[0]
}

/// A histogram from `-limit` to `limit`, with what else one pass can tell.
pub struct Tally {
    pub counts: [u64; BINS],
    pub sum_of_squares: f64,
    pub largest: f32,
    pub clipped: u64,
}

struct Counter {
    counts: [[u32; BINS]; COUNTERS],
    /// The second byte of each is a bin.
    bins: [f32x4; VECTORS],
    to_bins: f32,
    padding: u64,
    tally: Tally,
}

impl Counter {
    /// No value may be larger than `limit`.
    fn new(limit: f32) -> Self {
        let tally = Tally { counts: [0; BINS], sum_of_squares: 0.0, largest: 0.0, clipped: 0 };
        Self {
            counts: [[0; BINS]; COUNTERS],
            bins: [f32x4::ZERO; VECTORS],
            to_bins: (BINS as f32 / 2.0 - 0.01) / limit,
            padding: 0,
            tally,
        }
    }

    /// Counts what `measure` makes of at most [`BLOCK`] values.
    #[inline(always)]
    fn add(&mut self, block: &[f32], measure: impl Fn(usize, f32x4) -> (f32x4, f32x4)) {
        // From 2^15 up, an f32 has eight bits of fraction, and the whole part starts at byte 1.
        const MIDDLE_BIN: f32x4 = f32x4::splat(32_768.0 + BINS as f32 / 2.0);
        let (to_bins, bins) = (f32x4::splat(self.to_bins), &mut self.bins);
        let (mut squares, mut largest, mut clipped) = (f32x4::ZERO, f32x4::ZERO, i32x4::ZERO);
        let vectors = each_vector(
            block,
            #[inline(always)]
            |at, x| {
                let (value, is_clipped) = measure(at, x);
                // In bins, squares neither overflow nor vanish.
                let position = value * to_bins;
                bins[at] = position + MIDDLE_BIN;
                squares += position * position;
                largest = largest.fast_max(value.abs());
                clipped -= cast::<_, i32x4>(is_clipped);
            },
        );
        self.tally.sum_of_squares += f64::from(squares.reduce_add());
        self.tally.largest = largest.to_array().into_iter().fold(self.tally.largest, f32::max);
        self.tally.clipped += clipped.reduce_add() as u64;
        let counted = vectors.next_multiple_of(COUNTERS / LANES);
        self.bins[vectors..counted].fill(MIDDLE_BIN);
        self.padding += (counted * LANES - block.len()) as u64;
        self.count(counted);
    }

    #[inline(never)]
    fn count(&mut self, vectors: usize) {
        for bins in bytemuck::cast_slice::<_, [[u8; 4]; COUNTERS]>(&self.bins[..vectors]) {
            macro_rules! raise {
                ($($counter:literal)*) => { $(self.counts[$counter][usize::from(bins[$counter][1])] += 1;)* };
            }
            raise!(0 1 2 3 4 5 6 7);
        }
    }

    fn finish(mut self) -> Tally {
        self.tally.counts = std::array::from_fn(|bin| {
            self.counts.iter().map(|counts| u64::from(counts[bin])).sum()
        });
        self.tally.counts[BINS / 2] -= self.padding;
        self.tally.sum_of_squares /= f64::from(self.to_bins).powi(2);
        self.tally
    }
}

pub fn tally_values(values: &[f32], limit: f32) -> Tally {
    let mut counter = Counter::new(limit);
    for block in values.chunks(BLOCK) {
        counter.add(
            block,
            #[inline(always)]
            |_, x| (x, f32x4::ZERO),
        );
    }
    counter.finish()
}

/// Rounds each value to its channel's grid, and tallies the errors.
pub fn tally_errors(values: &[f32], channels: Channels, grids: &[Grid], limit: f32) -> Tally {
    let mut counter = Counter::new(limit);
    let mut lanes = [Grids::default(); VECTORS];
    channels.walk(values, |piece| match piece {
        Piece::Run(channel, run) => {
            let grid = Grids::new([&grids[channel]; LANES]);
            run.chunks(BLOCK).for_each(|block| {
                counter.add(
                    block,
                    #[inline(always)]
                    |_, x| grid.error(x),
                )
            });
        }
        Piece::Pattern(pattern) => {
            for (lanes, channels) in lanes.iter_mut().zip(pattern.chunks(LANES)) {
                *lanes =
                    Grids::new(std::array::from_fn(|lane| &grids[channels[lane % channels.len()]]));
            }
        }
        Piece::Mixed(block) => counter.add(
            block,
            #[inline(always)]
            |at, x| lanes[at].error(x),
        ),
    });
    counter.finish()
}
