//! Rows times a packed matrix. A row can lie in several runs, so a convolution reads its windows
//! where they are, with no copy.

use super::{Aligned, Bounds, Vectorized, dispatch, lanes};
use crate::diagnostic::Result;
use crate::limits;
use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

/// Panels of two vectors' worth of columns: their bias, then their weights at each depth.
pub struct Packed {
    panels: Aligned,
    pub columns: usize,
    pub depth: usize,
}

/// How a matrix is stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// One column after another, as the weights of each output channel are.
    Columns,
    /// One row of `depth` after another.
    Rows,
}

impl Packed {
    /// `bias` has one value per column, or none.
    pub fn new(
        values: &[f32],
        [columns, depth]: [usize; 2],
        layout: Layout,
        bias: &[f32],
    ) -> Result<Self> {
        let width = 2 * lanes();
        let mut panels = Aligned::zeros(&[columns.div_ceil(width), depth + 1, width])?;
        for (index, panel) in panels.get_mut().chunks_exact_mut((depth + 1) * width).enumerate() {
            let first = index * width;
            let used = width.min(columns - first);
            let (head, body) = panel.split_at_mut(width);
            head.iter_mut().zip(bias.iter().skip(first)).for_each(|(to, from)| *to = *from);
            for (at, row) in body.chunks_exact_mut(width).enumerate() {
                match layout {
                    Layout::Rows => {
                        row[..used].copy_from_slice(&values[at * columns + first..][..used])
                    }
                    Layout::Columns => {
                        let column = values[first * depth..].chunks_exact(depth);
                        row[..used].iter_mut().zip(column).for_each(|(to, from)| *to = from[at]);
                    }
                }
            }
        }
        Ok(Self { panels, columns, depth })
    }

    /// Of `rows` rows that follow one another, into as many that do.
    pub fn multiply_dense(
        &self,
        rows: usize,
        values: &[f32],
        output: &mut [f32],
        bounds: Bounds,
    ) -> Result<()> {
        let starts: Vec<usize> = (0..rows).map(|row| row * self.depth).collect();
        self.multiply(Rows { values, starts: &starts, runs: &[0] }, output, self.columns, bounds)
    }

    /// Writes the result of each row `stride` elements after the last.
    pub fn multiply(
        &self,
        rows: Rows,
        output: &mut [f32],
        stride: usize,
        bounds: Bounds,
    ) -> Result<()> {
        limits::OP_STEPS
            .check(rows.starts.len() as u64 * self.columns as u64 * self.depth as u64)?;
        let run_len = self.depth / rows.runs.len().max(1);
        dispatch(Product { rows, matrix: self, output, stride, bounds, run_len });
        Ok(())
    }
}

/// Row `r` is `values[starts[r] + run..]` for each of `runs` in turn, which share the depth evenly.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub values: &'a [f32],
    pub starts: &'a [usize],
    pub runs: &'a [usize],
}

struct Product<'a> {
    rows: Rows<'a>,
    matrix: &'a Packed,
    output: &'a mut [f32],
    stride: usize,
    bounds: Bounds,
    run_len: usize,
}

/// As many rows as leave registers for two vectors of weights and one input. Browsers keep two of
/// x86's sixteen for themselves.
const TILE: usize = if cfg!(target_arch = "wasm32") { 5 } else { 6 };

impl Vectorized for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa, const L: usize>(mut self, isa: I) {
        // A block's inputs and results stay in the second-level cache while each panel passes.
        const CACHED_FLOATS: usize = 40_000;
        let Packed { ref panels, columns, depth } = *self.matrix;
        let panels = panels.get().as_chunks::<L>().0.as_chunks::<2>().0;
        let (count, block) = (self.rows.starts.len(), CACHED_FLOATS / (depth + columns + 1));
        let block = (block / TILE).max(10) * TILE;
        for first in (0..count).step_by(block) {
            let end = count.min(first + block);
            for (index, panel) in panels.chunks_exact(depth + 1).enumerate() {
                let (mut row, column) = (first, index * 2 * L);
                while row < end {
                    row += match end - row {
                        TILE.. => self.tile::<I, L, TILE>(isa, panel, row, column),
                        4.. => self.tile::<I, L, 4>(isa, panel, row, column),
                        2.. => self.tile::<I, L, 2>(isa, panel, row, column),
                        _ => self.tile::<I, L, 1>(isa, panel, row, column),
                    };
                }
            }
        }
    }
}

impl Product<'_> {
    /// Computes `R` rows of one panel, and returns `R`.
    #[inline(always)]
    fn tile<I: Isa, const L: usize, const R: usize>(
        &mut self,
        isa: I,
        panel: &[[[f32; L]; 2]],
        row: usize,
        column: usize,
    ) -> usize {
        let (ops, Rows { values, starts, runs }) = (isa.f32(), self.rows);
        let starts = &starts[row..][..R];
        let mut sums = [[ops.load(&panel[0][0]), ops.load(&panel[0][1])]; R];
        let (len, mut rest) = (self.run_len, &panel[1..]);
        for run in runs {
            let weights;
            (weights, rest) = rest.split_at(len);
            let mut inputs = [&values[..0]; R];
            for (input, start) in inputs.iter_mut().zip(starts) {
                *input = &values[start + run..][..len];
            }
            for at in 0..len {
                let (left, right) = (ops.load(&weights[at][0]), ops.load(&weights[at][1]));
                for r in 0..R {
                    let x = ops.splat(inputs[r][at]);
                    sums[r] = [ops.mul_add(x, left, sums[r][0]), ops.mul_add(x, right, sums[r][1])];
                }
            }
        }
        let used = self.matrix.columns - column;
        for (r, sums) in sums.into_iter().enumerate() {
            let target = &mut self.output[(row + r) * self.stride + column..];
            if used >= 2 * L {
                let target = target[..2 * L].as_chunks_mut::<L>().0;
                self.bounds.store(isa, sums[0], &mut target[0]);
                self.bounds.store(isa, sums[1], &mut target[1]);
            } else {
                let mut whole = [[0.0; L]; 2];
                self.bounds.store(isa, sums[0], &mut whole[0]);
                self.bounds.store(isa, sums[1], &mut whole[1]);
                target[..used].copy_from_slice(&whole.as_flattened()[..used]);
            }
        }
        R
    }
}
