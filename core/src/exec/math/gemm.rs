//! Rows times a packed matrix. A row can lie in several runs, so a convolution reads its windows
//! where they are, with no copy.

use super::{Aligned, Bounds, Vectorized, dispatch, lanes, tiles};
use crate::diagnostic::Result;
use crate::limits;
use crate::transpose::transpose;
use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

/// Panels of up to three vectors' worth of columns: their bias, then their weights at each depth.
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
    /// One row after another.
    Rows,
}

/// The first vector of each panel, and its width. A panel of one is slow, so four are two and two.
fn panels(vectors: usize) -> impl Iterator<Item = (usize, usize)> {
    let at = move |first: usize| match vectors - first {
        0 => None,
        4 => Some((first, 2)),
        left => Some((first, left.min(3))),
    };
    std::iter::successors(at(0), move |(first, width)| at(first + width))
}

impl Packed {
    /// `bias` has one value per column, or none.
    pub fn new(
        values: &[f32],
        [columns, depth]: [usize; 2],
        layout: Layout,
        bias: &[f32],
    ) -> Result<Self> {
        let lanes = lanes();
        let mut packed = Aligned::zeros(&[columns.div_ceil(lanes), depth + 1, lanes])?;
        for (first, width) in panels(columns.div_ceil(lanes)) {
            let (first, width) = (first * lanes, width * lanes);
            let used = width.min(columns - first);
            let panel = &mut packed.get_mut()[first * (depth + 1)..][..width * (depth + 1)];
            let (head, body) = panel.split_at_mut(width);
            head.iter_mut().zip(bias.iter().skip(first)).for_each(|(to, from)| *to = *from);
            match layout {
                Layout::Rows => {
                    for (at, row) in body.chunks_exact_mut(width).enumerate() {
                        row[..used].copy_from_slice(&values[at * columns + first..][..used])
                    }
                }
                Layout::Columns => {
                    transpose((&values[first * depth..], depth), (body, width), [used, depth, 1])
                }
            }
        }
        Ok(Self { panels: packed, columns, depth })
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
        // A block's inputs and results stay in the second-level cache while each panel passes.
        const CACHED_FLOATS: usize = 40_000;
        const FEWEST_ROWS: usize = 60;
        let Self { columns, depth, .. } = *self;
        limits::OP_STEPS.check(rows.starts.len() as u64 * columns as u64 * depth as u64)?;
        let block = (CACHED_FLOATS / (depth + columns + 1)).max(FEWEST_ROWS).next_multiple_of(12);
        let (lanes, run_len) = (lanes(), depth / rows.runs.len().max(1));
        for (index, starts) in rows.starts.chunks(block).enumerate() {
            for (first, width) in panels(columns.div_ceil(lanes)) {
                let (first, rows) = (first * lanes, Rows { starts, ..rows });
                let weights = &self.panels.get()[first * (depth + 1)..];
                let output = &mut output[index * block * stride + first..];
                let used = (width * lanes).min(columns - first);
                let panel = Panel { rows, run_len, weights, output, stride, used, bounds };
                // The tallest tiles that stay in registers. Browsers keep two of x86's sixteen for
                // themselves, and one row more halves the speed.
                match (width, starts.len()) {
                    (3, 3..) => dispatch(Tiled::<3, 3>(panel)),
                    (3, _) => dispatch(Tiled::<1, 3>(panel)),
                    (2, 4..) => dispatch(Tiled::<4, 2>(panel)),
                    (2, _) => dispatch(Tiled::<1, 2>(panel)),
                    (_, 6..) => dispatch(Tiled::<6, 1>(panel)),
                    _ => dispatch(Tiled::<1, 1>(panel)),
                }
            }
        }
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

struct Panel<'a> {
    rows: Rows<'a>,
    run_len: usize,
    weights: &'a [f32],
    output: &'a mut [f32],
    stride: usize,
    /// The columns that are not padding.
    used: usize,
    bounds: Bounds,
}

/// In tiles of `R` rows by `V` vectors.
struct Tiled<'a, const R: usize, const V: usize>(Panel<'a>);

impl<const R: usize, const V: usize> Vectorized for Tiled<'_, R, V> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa, const L: usize>(self, isa: I) {
        let Panel {
            rows: Rows { values, starts, runs },
            run_len,
            weights,
            output,
            stride,
            used,
            bounds,
        } = self.0;
        let (ops, weights) = (isa.f32(), weights.as_chunks::<L>().0.as_chunks::<V>().0);
        for row in tiles(starts.len(), R) {
            let (starts, mut rest) = (&starts[row..][..R], &weights[1..]);
            let mut sums = [[ops.zero(); V]; R];
            for v in 0..V {
                let bias = ops.load(&weights[0][v]);
                sums.iter_mut().for_each(|sums| sums[v] = bias);
            }
            for run in runs {
                let (weights, mut inputs) = (&rest[..run_len], [&values[..0]; R]);
                for r in 0..R {
                    inputs[r] = &values[starts[r] + run..][..run_len];
                }
                for at in 0..run_len {
                    let mut loaded = [ops.zero(); V];
                    for v in 0..V {
                        loaded[v] = ops.load(&weights[at][v]);
                    }
                    for r in 0..R {
                        let x = ops.splat(inputs[r][at]);
                        for v in 0..V {
                            sums[r][v] = ops.mul_add(x, loaded[v], sums[r][v]);
                        }
                    }
                }
                rest = &rest[run_len..];
            }
            if used == V * L {
                for r in 0..R {
                    let target = output[(row + r) * stride..][..V * L].as_chunks_mut::<L>().0;
                    for v in 0..V {
                        bounds.store(isa, sums[r][v], &mut target[v]);
                    }
                }
                continue;
            }
            let mut whole = [[[0.0; L]; V]; R];
            for r in 0..R {
                for v in 0..V {
                    bounds.store(isa, sums[r][v], &mut whole[r][v]);
                }
            }
            for (r, whole) in whole.iter().enumerate() {
                output[(row + r) * stride..][..used].copy_from_slice(&whole.as_flattened()[..used]);
            }
        }
    }
}
