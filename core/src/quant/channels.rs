//! Walks a tensor in pieces that suit vector code, whichever axis holds the channels.

use super::kernel::BLOCK;
use std::hint::black_box;

/// The longest pattern. Memory streams slowly in shorter strips of a wide matrix.
pub const STRIP: usize = 4 * BLOCK;
/// Long rows are taken so many at a time, so that a block's scales stay in the nearest cache.
pub const BAND: usize = 4;

/// Element `i` belongs to channel `i / run % count`.
#[derive(Clone, Copy, PartialEq)]
pub struct Channels {
    pub count: usize,
    run: usize,
}

pub enum Piece<'v> {
    /// Values of one channel.
    Run(usize, &'v [f32]),
    /// The channel of each position in the `Mixed` pieces that follow.
    Pattern(&'v [usize]),
    /// Rows of at most [`BLOCK`] values, whose channels are those of this block of the last pattern.
    Mixed(usize, &'v [&'v [f32]]),
}

impl Channels {
    pub fn along(shape: &[usize], axis: Option<usize>) -> Self {
        match axis {
            Some(axis) if shape[axis] > 1 && !shape.contains(&0) => {
                Self { count: shape[axis], run: shape[axis + 1..].iter().product() }
            }
            _ => Self { count: 1, run: usize::MAX },
        }
    }

    /// Visits every value once, in no particular order.
    #[inline(always)]
    pub fn walk(self, values: &[f32], mut visit: impl FnMut(Piece)) {
        // Below this, starting and ending a run costs more than giving each lane its own scale.
        const SHORTEST_RUN: usize = 128;
        if self.run >= SHORTEST_RUN {
            let runs = values.chunks(self.run).enumerate();
            return runs.for_each(|(index, run)| visit(Piece::Run(index % self.count, run)));
        }
        let period = self.count * self.run;
        let row = period * (BLOCK / period).max(1);
        let (height, mut blocks) = (if row > BLOCK { BAND } else { 1 }, Vec::new());
        for start in (0..row.min(values.len())).step_by(STRIP) {
            let pattern: Vec<usize> =
                (start..row.min(start + STRIP)).map(|at| at / self.run % self.count).collect();
            visit(Piece::Pattern(&pattern));
            for band in values[start..].chunks(height * row) {
                let rows = || band.chunks(row).map(|row| &row[..row.len().min(pattern.len())]);
                rows().filter(|_| height > 1).for_each(fetch);
                for index in 0..pattern.len().div_ceil(BLOCK) {
                    blocks.clear();
                    blocks.extend(rows().filter_map(|row| row.chunks(BLOCK).nth(index)));
                    visit(Piece::Mixed(index, &blocks));
                }
            }
        }
    }
}

/// Reads a value of each cache line. Memory streams fast only in order.
fn fetch(values: &[f32]) {
    black_box(values.iter().step_by(16).fold(0, |bits, value| bits | value.to_bits()));
}
