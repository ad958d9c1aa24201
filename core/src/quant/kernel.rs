//! The loops over every element. `wide` compiles them to SIMD128, SSE or NEON.
//!
//! Values must be finite, which [`zero_non_finite`] sees to. Zeros pad the last group of a
//! block: zero has no error under any scheme.

use super::channels::{BAND, Channels, Piece, STRIP};
use super::scheme::Grid;
use bytemuck::cast;
use std::array::from_fn;
use std::hint::black_box;
use wide::{f32x4, i32x4};

pub const BINS: usize = 256;
/// Values between two flushes of the f32 sums, which would otherwise lose precision.
pub const BLOCK: usize = 1024;
/// Adding this leaves no bits for a fraction, and the nearest whole number in the sum's low bits.
pub const ROUNDER: f32 = 12_582_912.0;
const LANES: usize = 4;
/// The values that one turn of a loop takes.
const GROUP: usize = 4 * LANES;
const GROUPS: usize = BLOCK / GROUP;

type Group = [f32x4; 4];

/// Calls `step` with the position in its block and the values of each group.
#[inline(always)]
fn each_group(values: &[f32], mut step: impl FnMut(usize, Group)) {
    let (whole, rest) = values.as_chunks::<GROUP>();
    for (index, &group) in whole.iter().enumerate() {
        step(index % GROUPS, cast(group));
    }
    if !rest.is_empty() {
        let mut padded = [0.0; GROUP];
        padded[..rest.len()].copy_from_slice(rest);
        step(whole.len() % GROUPS, cast(padded));
    }
}

/// Combines in a tree, so that the steps do not wait for each other.
#[inline(always)]
fn reduce<T>([a, b, c, d]: [T; 4], combine: impl Fn(T, T) -> T) -> T {
    combine(combine(a, b), combine(c, d))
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
    let (min, max) = (reduce(min.to_array(), f32::min), reduce(max.to_array(), f32::max));
    if min <= max { (min, max, non_finite) } else { (0.0, 0.0, non_finite) }
}

/// The least and greatest value, widened to hold zero.
#[inline]
fn range(values: &[f32]) -> (f32, f32) {
    let (mut min, mut max) = (f32x4::ZERO, f32x4::ZERO);
    each_group(values, |_, x| {
        min = min.fast_min(reduce(x, f32x4::fast_min));
        max = max.fast_max(reduce(x, f32x4::fast_max));
    });
    (reduce(min.to_array(), f32::min), reduce(max.to_array(), f32::max))
}

/// Takes the rows into the least and the greatest value at each position.
#[inline(never)]
fn widen_lanes(rows: &[&[f32]], [mins, maxes]: &mut [[Group; GROUPS]; 2]) {
    let mut widen = |at: usize, low: Group, high: Group| {
        mins[at] = from_fn(|vector| mins[at][vector].fast_min(low[vector]));
        maxes[at] = from_fn(|vector| maxes[at][vector].fast_max(high[vector]));
    };
    if rows.len() < BAND || rows.iter().any(|row| row.len() < BLOCK) {
        return rows.iter().for_each(|row| each_group(row, |at, x| widen(at, x, x)));
    }
    for at in 0..GROUPS {
        let x: [Group; BAND] = from_fn(|row| cast(rows[row].as_chunks::<GROUP>().0[at]));
        let low = from_fn(|vector| reduce(x.map(|row| row[vector]), f32x4::fast_min));
        let high = from_fn(|vector| reduce(x.map(|row| row[vector]), f32x4::fast_max));
        widen(at, low, high);
    }
}

/// The least and greatest value of each channel, widened to hold zero.
pub fn ranges(values: &[f32], channels: Channels) -> Vec<(f32, f32)> {
    let mut ranges = vec![(0.0f32, 0.0f32); channels.count];
    let mut widen = |channel: usize, min: f32, max: f32| {
        let range = &mut ranges[channel];
        *range = (range.0.min(min), range.1.max(max));
    };
    const EMPTY: [[Group; GROUPS]; 2] = [[[f32x4::ZERO; 4]; GROUPS]; 2];
    let (mut pattern, mut lanes) = (Vec::new(), [EMPTY; STRIP / BLOCK]);
    let flush = |pattern: &[usize], lanes: &mut [_], widen: &mut dyn FnMut(usize, f32, f32)| {
        for (channels, lanes) in pattern.chunks(BLOCK).zip(lanes) {
            let [mins, maxes]: [[f32; BLOCK]; 2] = cast(std::mem::replace(lanes, EMPTY));
            channels
                .iter()
                .enumerate()
                .for_each(|(at, &channel)| widen(channel, mins[at], maxes[at]));
        }
    };
    channels.walk(values, |piece| match piece {
        Piece::Run(channel, run) => {
            let (min, max) = range(run);
            widen(channel, min, max);
        }
        Piece::Pattern(next) => {
            flush(&pattern, &mut lanes, &mut widen);
            pattern = next.to_vec();
        }
        Piece::Mixed(index, rows) => widen_lanes(rows, &mut lanes[index]),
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

/// Browsers rebuild a vector constant at each use, so the loops get theirs as unknown values.
#[derive(Clone, Copy)]
struct Constants {
    last_bit: f32x4,
    rounder: f32x4,
    /// A quarter, which is half a step squared.
    clipping: f32x4,
    /// From 2^15 up, an f32 has eight bits of fraction, so the second byte of a sum is a bin.
    middle_bin: f32x4,
    bin_byte: i32x4,
}

impl Constants {
    fn new() -> Self {
        black_box(Self {
            last_bit: cast(i32x4::ONE),
            rounder: f32x4::splat(ROUNDER),
            clipping: f32x4::splat(0.25),
            middle_bin: f32x4::splat(32_768.0 + BINS as f32 / 2.0),
            bin_byte: i32x4::splat(0xFF00),
        })
    }

    /// The sum rounds ties to even. Setting the last bit moves a tie away from zero, as TFLite's
    /// converter does, and takes no other value across one.
    #[inline(always)]
    fn round(&self, steps: f32x4) -> f32x4 {
        (steps | self.last_bit) + self.rounder - self.rounder
    }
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

    /// Each value in steps of the grid, and the nearest whole number of steps on it.
    #[inline(always)]
    fn steps(&self, x: f32x4, constants: &Constants) -> (f32x4, f32x4) {
        let steps = x * self.inverse;
        (steps, constants.round(steps.fast_max(self.least).fast_min(self.greatest)))
    }

    /// The error of each value, and a mask of those that lie beyond the grid.
    #[inline(always)]
    fn error<const MAY_CLIP: bool>(&self, x: f32x4, constants: &Constants) -> (f32x4, i32x4) {
        let steps = x * self.inverse;
        let inside =
            if MAY_CLIP { steps.fast_max(self.least).fast_min(self.greatest) } else { steps };
        let rounded = constants.round(inside);
        let beyond = steps - inside;
        let is_clipped = if MAY_CLIP {
            cast((beyond * beyond).simd_ge(constants.clipping))
        } else {
            i32x4::ZERO
        };
        (rounded * self.scale - x, is_clipped)
    }
}

impl Grid {
    /// Moves each value to the nearest on the grid, which has at most 16 bits.
    pub fn round(&self, values: &mut [f32]) {
        let (grids, constants) = (Grids::new([self; LANES]), Constants::new());
        let nearest = |x: f32x4| (grids.steps(x, &constants).1 * grids.scale).to_array();
        let (whole, rest) = values.as_chunks_mut::<LANES>();
        whole.iter_mut().for_each(|x| *x = nearest((*x).into()));
        rest.iter_mut().for_each(|x| *x = nearest(f32x4::splat(*x))[0]);
    }
}

/// The larger error of a range's two ends, and whether either lies beyond the grid.
pub fn error_at_ends(grid: &Grid, (min, max): (f32, f32)) -> (f32, bool) {
    let (error, is_clipped) =
        Grids::new([grid; LANES]).error::<true>([min, max, 0.0, 0.0].into(), &Constants::new());
    (reduce(error.abs().to_array(), f32::max), is_clipped.any())
}

/// A histogram from `-limit` to `limit`, with what else one pass can tell.
pub struct Tally {
    pub counts: [u64; BINS],
    pub sum_of_squares: f64,
    pub largest: f32,
    pub clipped: u64,
}

/// Several, so that a run of equal bins does not wait on one counter.
type Counts = [[u32; BINS]; 8];

/// Raising counters is the one step that vectors cannot do.
struct Counter {
    counts: Box<Counts>,
    /// The two low bytes of each lane are two values' bins. They are counted a block later, just
    /// before they are replaced, so that counting and arithmetic overlap.
    pairs: [[i32x4; 2]; GROUPS],
    to_bins: f32,
    constants: Constants,
    padding: u64,
    /// In bins, where squares neither overflow nor vanish.
    sum_of_squares: f64,
    largest_square: f32x4,
    clipped: u64,
}

#[inline(always)]
fn count_pairs(counts: &mut Counts, pairs: &[i32x4; 2]) {
    let lanes: &[[u8; 4]; GROUP / 2] = bytemuck::cast_ref(pairs);
    for (lane, &[first, second, ..]) in lanes.iter().enumerate() {
        counts[lane % 4 * 2][usize::from(first)] += 1;
        counts[lane % 4 * 2 + 1][usize::from(second)] += 1;
    }
}

impl Counter {
    /// No value may be larger than `limit`.
    fn new(limit: f32) -> Self {
        Self {
            counts: Box::new([[0; BINS]; _]),
            pairs: [[i32x4::ZERO; 2]; GROUPS],
            to_bins: (BINS as f32 / 2.0 - 0.01) / limit,
            constants: Constants::new(),
            padding: 0,
            sum_of_squares: 0.0,
            largest_square: f32x4::ZERO,
            clipped: 0,
        }
    }

    /// Counts what `measure` makes of each vector of at most [`BLOCK`] values.
    #[inline(never)]
    fn add(&mut self, block: &[f32], measure: impl Fn(usize, f32x4, &Constants) -> (f32x4, i32x4)) {
        let (to_bins, constants, pairs) =
            (f32x4::splat(self.to_bins), self.constants, &mut self.pairs);
        let counts = &mut *self.counts;
        let (mut squares, mut largest, mut clipped) =
            (f32x4::ZERO, self.largest_square, i32x4::ZERO);
        each_group(
            block,
            #[inline(always)]
            |at, x| {
                count_pairs(counts, &pairs[at]);
                let mut pair = |first: usize| {
                    let (a, a_is_clipped) = measure(4 * at + first, x[first], &constants);
                    let (b, b_is_clipped) = measure(4 * at + first + 1, x[first + 1], &constants);
                    let (a, b) = (a * to_bins, b * to_bins);
                    let bin = |position: f32x4| {
                        cast::<_, i32x4>(position + constants.middle_bin) & constants.bin_byte
                    };
                    pairs[at][first / 2] = bin(a) | bin(b) >> 8;
                    squares += a * a + b * b;
                    largest = largest.fast_max((a * a).fast_max(b * b));
                    clipped -= a_is_clipped + b_is_clipped;
                };
                pair(0);
                pair(2);
            },
        );
        self.sum_of_squares += f64::from(squares.reduce_add());
        self.largest_square = largest;
        self.clipped += clipped.reduce_add() as u64;
        self.padding += (block.len().next_multiple_of(GROUP) - block.len()) as u64;
    }

    fn finish(mut self) -> Tally {
        self.pairs.iter().for_each(|pairs| count_pairs(&mut self.counts, pairs));
        let mut counts: [u64; BINS] =
            from_fn(|bin| self.counts.iter().map(|counts| u64::from(counts[bin])).sum());
        // Those that `pairs` started with.
        counts[0] -= BLOCK as u64;
        counts[BINS / 2] -= self.padding;
        let to_bins = f64::from(self.to_bins);
        let largest = f64::from(reduce(self.largest_square.to_array(), f32::max)).sqrt() / to_bins;
        Tally {
            counts,
            sum_of_squares: self.sum_of_squares / to_bins.powi(2),
            largest: largest as f32,
            clipped: self.clipped,
        }
    }
}

pub fn tally_values(values: &[f32], limit: f32) -> Tally {
    let mut counter = Counter::new(limit);
    values.chunks(BLOCK).for_each(|block| counter.add(block, |_, x, _| (x, i32x4::ZERO)));
    counter.finish()
}

/// Rounds each value to its channel's grid, and tallies the errors. `may_clip` can be false only
/// if no channel's ends lie beyond its grid.
pub fn tally_errors(
    values: &[f32],
    channels: Channels,
    grids: &[Grid],
    limit: f32,
    may_clip: bool,
) -> Tally {
    let tally = if may_clip { tally_errors_with::<true> } else { tally_errors_with::<false> };
    tally(values, channels, grids, limit)
}

fn tally_errors_with<const MAY_CLIP: bool>(
    values: &[f32],
    channels: Channels,
    grids: &[Grid],
    limit: f32,
) -> Tally {
    let mut counter = Counter::new(limit);
    let mut lanes = vec![[Grids::default(); BLOCK / LANES]; STRIP / BLOCK];
    channels.walk(values, |piece| match piece {
        Piece::Run(channel, run) => {
            let grid = Grids::new([&grids[channel]; LANES]);
            for block in run.chunks(BLOCK) {
                counter.add(block, move |_, x, constants| grid.error::<MAY_CLIP>(x, constants));
            }
        }
        Piece::Pattern(pattern) => {
            for (lanes, channels) in lanes.iter_mut().flatten().zip(pattern.chunks(LANES)) {
                *lanes = Grids::new(from_fn(|lane| &grids[channels[lane % channels.len()]]));
            }
        }
        Piece::Mixed(index, rows) => {
            let lanes = &lanes[index];
            for row in rows {
                counter.add(row, |at, x, constants| lanes[at].error::<MAY_CLIP>(x, constants))
            }
        }
    });
    counter.finish()
}
