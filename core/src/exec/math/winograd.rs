//! A 3×3 convolution with stride 1 in a quarter of the multiplications: Winograd's F(4×4, 3×3).
//!
//! Each 6×6 patch of the input and each filter becomes 36 values, one for each pair of the points
//! 0, ±A, ±B and infinity. Summing their products over the channels is 36 matrix products.

use super::gemm::{Layout, Packed, Rows};
use super::{Bounds, Vectorized, dispatch, tiles};
use crate::diagnostic::Result;
use crate::exec::kernels::Sweep;
use crate::exec::pool::Pool;
use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

/// These lose fewer digits than the usual 1 and 2 do.
const A: f32 = std::f32::consts::FRAC_1_SQRT_2;
const B: f32 = std::f32::consts::SQRT_2;
const TILE: usize = 4;
const PATCH: usize = 6;
const POINTS: usize = PATCH * PATCH;

pub struct Filter {
    /// By point.
    matrices: Vec<Packed>,
    bias: Vec<f32>,
}

impl Filter {
    /// Below this, the transforms or reading four times the weights cost more than is saved.
    pub fn pays(outputs: usize, inputs: usize, pixels: usize) -> bool {
        outputs.min(inputs) >= 16 && pixels >= 12 * TILE * TILE && outputs * inputs <= 1 << 18
    }

    /// `weights` is `outputs`×3×3×`inputs`.
    pub fn new(weights: &[f32], [outputs, inputs]: [usize; 2], mut bias: Vec<f32>) -> Result<Self> {
        let at = |point: f32, norm: f32| [1.0 / norm, point / norm, point * point / norm];
        let points =
            [at(0.0, 1.0), at(A, -1.5), at(-A, -1.5), at(B, 6.0), at(-B, 6.0), [0.0, 0.0, 1.0]];
        // Replaces the three slices in each block with their weighted sum.
        let evaluate = |values: &[f32], len: usize, [first, second, third]: [f32; 3]| {
            let mut sums = Vec::with_capacity(values.len() / 3);
            for block in values.chunks_exact(3 * len) {
                let slices = block.iter().zip(&block[len..]).zip(&block[2 * len..]);
                sums.extend(slices.map(|((a, b), c)| a * first + b * second + c * third));
            }
            sums
        };
        let mut matrices = Vec::new();
        for down in points {
            let rows = evaluate(weights, 3 * inputs, down);
            for across in points {
                let matrix = evaluate(&rows, inputs, across);
                matrices.push(Packed::new(&matrix, [outputs, inputs], Layout::Columns, &[])?);
            }
        }
        bias.resize(outputs, 0.0);
        Ok(Self { matrices, bias })
    }

    /// Of the result and of the input.
    pub fn channels(&self) -> [usize; 2] {
        [self.matrices[0].columns, self.matrices[0].depth]
    }

    /// Of one image.
    pub fn convolve(
        &self,
        input: &[f32],
        sweeps: [Sweep; 2],
        output: &mut [f32],
        bounds: Bounds,
        pool: &mut Pool,
    ) -> Result<()> {
        const MOST_TILES: usize = 54;
        let ([columns, depth], [down, across]) = (self.channels(), sweeps);
        let corners = |sweep: Sweep| (0..sweep.output).step_by(TILE);
        let all: Vec<[usize; 2]> =
            corners(down).flat_map(|y| corners(across).map(move |x| [y, x])).collect();
        let block = all.len().div_ceil(all.len().div_ceil(MOST_TILES));
        let mut patches = pool.take(&[block, POINTS, depth])?;
        let mut products = pool.take(&[block, POINTS, columns])?;
        let zeros = vec![0.0; depth];
        for corners in all.chunks(block) {
            for (&[y, x], target) in corners.iter().zip(patches.chunks_exact_mut(POINTS * depth)) {
                let pixels = std::array::from_fn(|at| {
                    let inside = down.source(y, at / PATCH).zip(across.source(x, at % PATCH));
                    inside.map_or(&zeros[..], |(y, x)| &input[(y * across.input + x) * depth..])
                });
                dispatch(Spread { pixels, target });
            }
            let starts: Vec<usize> = (0..corners.len()).map(|tile| tile * POINTS * depth).collect();
            for (point, matrix) in self.matrices.iter().enumerate() {
                let rows = Rows { values: &patches, starts: &starts, runs: &[point * depth] };
                matrix.multiply(
                    rows,
                    &mut products[point * columns..],
                    POINTS * columns,
                    Bounds::NONE,
                )?;
            }
            for (&[y, x], products) in corners.iter().zip(products.chunks_exact(POINTS * columns)) {
                let output = &mut output[(y * across.output + x) * columns..];
                let size = [TILE.min(down.output - y), TILE.min(across.output - x)];
                dispatch(Gather {
                    products,
                    bias: &self.bias,
                    output,
                    line: across.output,
                    size,
                    bounds,
                });
            }
        }
        pool.give(patches);
        pool.give(products);
        Ok(())
    }
}

/// From a patch's pixels to its points.
struct Spread<'a> {
    pixels: [&'a [f32]; POINTS],
    target: &'a mut [f32],
}

#[inline(always)]
fn spread<I: Isa>(isa: I, [x0, x1, x2, x3, x4, x5]: [I::F32; PATCH]) -> [I::F32; PATCH] {
    let ops = isa.f32();
    let (at_a, at_b, at_ends) = (ops.splat(-2.0), ops.splat(-0.5), ops.splat(-2.5));
    let (even_a, odd_a) =
        (ops.mul_add(x2, at_a, x4), ops.mul(ops.mul_add(x1, at_a, x3), ops.splat(A)));
    let (even_b, odd_b) =
        (ops.mul_add(x2, at_b, x4), ops.mul(ops.mul_add(x1, at_b, x3), ops.splat(B)));
    [
        ops.mul_add(x2, at_ends, ops.add(x0, x4)),
        ops.add(even_a, odd_a),
        ops.sub(even_a, odd_a),
        ops.add(even_b, odd_b),
        ops.sub(even_b, odd_b),
        ops.mul_add(x3, at_ends, ops.add(x1, x5)),
    ]
}

impl Vectorized for Spread<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa, const L: usize>(self, isa: I) {
        let (ops, channels) = (isa.f32(), self.target.len() / POINTS);
        let mut columns = [[ops.zero(); PATCH]; PATCH];
        for channel in tiles(channels, L) {
            for y in 0..PATCH {
                let mut row = [ops.zero(); PATCH];
                for x in 0..PATCH {
                    row[x] = ops.load(&self.pixels[y * PATCH + x][channel..]);
                }
                for (column, value) in columns.iter_mut().zip(spread(isa, row)) {
                    column[y] = value;
                }
            }
            for (x, &column) in columns.iter().enumerate() {
                for (y, value) in spread(isa, column).into_iter().enumerate() {
                    ops.store(value, &mut self.target[(y * PATCH + x) * channels + channel..]);
                }
            }
        }
    }
}

/// From a tile's points to its pixels.
struct Gather<'a> {
    products: &'a [f32],
    bias: &'a [f32],
    /// From the tile's first pixel on, with `line` pixels to a line.
    output: &'a mut [f32],
    line: usize,
    /// Of the part of the tile that is inside the image.
    size: [usize; 2],
    bounds: Bounds,
}

#[inline(always)]
fn gather<I: Isa>(
    isa: I,
    [zero, a, minus_a, b, minus_b, infinity]: [I::F32; PATCH],
) -> [I::F32; TILE] {
    let ops = isa.f32();
    let (even_a, odd_a) = (ops.add(a, minus_a), ops.sub(a, minus_a));
    let (even_b, odd_b) = (ops.add(b, minus_b), ops.sub(b, minus_b));
    [
        ops.add(ops.add(even_a, even_b), zero),
        ops.mul_add(odd_a, ops.splat(A), ops.mul(odd_b, ops.splat(B))),
        ops.mul_add(even_a, ops.splat(0.5), ops.add(even_b, even_b)),
        ops.mul_add(odd_a, ops.splat(0.5 * A), ops.mul_add(odd_b, ops.splat(2.0 * B), infinity)),
    ]
}

impl Vectorized for Gather<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa, const L: usize>(self, isa: I) {
        let Self { products, bias, output, line, size: [height, width], bounds } = self;
        let (ops, channels) = (isa.f32(), bias.len());
        let mut columns = [[ops.zero(); PATCH]; TILE];
        for channel in tiles(channels, L) {
            for y in 0..PATCH {
                let mut row = [ops.zero(); PATCH];
                for x in 0..PATCH {
                    row[x] = ops.load(&products[(y * PATCH + x) * channels + channel..]);
                }
                for (column, value) in columns.iter_mut().zip(gather(isa, row)) {
                    column[y] = value;
                }
            }
            let bias = ops.load(&bias[channel..]);
            for (x, &column) in columns[..width].iter().enumerate() {
                for (y, &value) in gather(isa, column)[..height].iter().enumerate() {
                    let target = &mut output[(y * line + x) * channels + channel..];
                    bounds.store(isa, ops.add(value, bias), &mut target.as_chunks_mut::<L>().0[0]);
                }
            }
        }
    }
}
