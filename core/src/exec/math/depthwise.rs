//! Each channel convolved with a filter of its own, a vector of channels at a time.

use super::{Aligned, Bounds, Vectorized, dispatch, lanes};
use crate::diagnostic::Result;
use crate::exec::kernels::Sweep;
use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

/// The taps that one pass over a pixel's channels adds: all of a 3×3 filter.
const TAPS: usize = 9;

/// For each pass and each vector of channels: the bias, then the weights of each tap.
pub struct Filter {
    passes: Aligned,
    pub channels: usize,
}

impl Filter {
    /// `weights` has the channels of one tap after another. `bias` has them once, or is empty.
    pub fn new(weights: &[f32], channels: usize, bias: &[f32]) -> Result<Self> {
        let lanes = lanes();
        let (taps, vectors) = (weights.len() / channels, channels.div_ceil(lanes));
        let mut passes = Aligned::zeros(&[taps.div_ceil(TAPS), vectors, TAPS + 1, lanes])?;
        let mut place = |pass: usize, row: usize, values: &[f32]| {
            for (vector, values) in values.chunks(lanes).enumerate() {
                let start = ((pass * vectors + vector) * (TAPS + 1) + row) * lanes;
                passes.get_mut()[start..][..values.len()].copy_from_slice(values);
            }
        };
        place(0, 0, bias);
        for (tap, weights) in weights.chunks_exact(channels).enumerate() {
            place(tap / TAPS, 1 + tap % TAPS, weights);
        }
        Ok(Self { passes, channels })
    }

    /// Of one image.
    pub fn convolve(&self, input: &[f32], sweeps: [Sweep; 2], output: &mut [f32], bounds: Bounds) {
        dispatch(Convolution { filter: self, input, sweeps, output, bounds })
    }
}

struct Convolution<'a> {
    filter: &'a Filter,
    input: &'a [f32],
    sweeps: [Sweep; 2],
    output: &'a mut [f32],
    bounds: Bounds,
}

impl Vectorized for Convolution<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa, const L: usize>(self, isa: I) {
        let Self { filter, input, sweeps: [down, across], output, bounds } = self;
        let channels = filter.channels;
        let zeros = vec![0.0; channels];
        let weights = filter.passes.get().as_chunks::<L>().0.as_chunks::<{ TAPS + 1 }>().0;
        let passes = weights.chunks_exact(channels.div_ceil(L));
        let (last, line_len) = (passes.len() - 1, across.input * channels);
        for (y, line) in output.chunks_exact_mut(across.output * channels).enumerate() {
            for (pass, weights) in passes.clone().enumerate() {
                // Each tap's line of the input, and its offset there. Padding has no line.
                let mut taps = [(&input[..0], 0); TAPS];
                for (tap, source) in (pass * TAPS..down.size * across.size).zip(&mut taps) {
                    if let Some(y) = down.source(y, tap / across.size) {
                        let x = (tap % across.size * across.dilation).wrapping_sub(across.before);
                        *source = (&input[y * line_len..][..line_len], x.wrapping_mul(channels));
                    }
                }
                let bounds = if pass == last { bounds } else { Bounds::NONE };
                for (x, target) in line.chunks_exact_mut(channels).enumerate() {
                    let mut pixels = [&zeros[..channels]; TAPS];
                    for (pixel, (line, offset)) in pixels.iter_mut().zip(taps) {
                        let start = (x * across.stride * channels).wrapping_add(offset);
                        if start < line.len() {
                            *pixel = &line[start..][..channels];
                        }
                    }
                    pixel::<I, L>(isa, pixels, weights, target, pass > 0, bounds);
                }
            }
        }
    }
}

#[inline(always)]
fn pixel<I: Isa, const L: usize>(
    isa: I,
    pixels: [&[f32]; TAPS],
    weights: &[[[f32; L]; TAPS + 1]],
    target: &mut [f32],
    adds: bool,
    bounds: Bounds,
) {
    let ops = isa.f32();
    let (whole, rest) = target.as_chunks_mut::<L>();
    let count = whole.len();
    let mut vectors: [&[[f32; L]]; TAPS] = [&[]; TAPS];
    for tap in 0..TAPS {
        vectors[tap] = &pixels[tap].as_chunks().0[..count];
    }
    let (weights, last) = weights.split_at(count);
    for at in 0..count {
        let weights = &weights[at];
        let mut sum = ops.load(if adds { &whole[at] } else { &weights[0] });
        for tap in 0..TAPS {
            sum = ops.mul_add(ops.load(&vectors[tap][at]), ops.load(&weights[tap + 1]), sum);
        }
        bounds.store(isa, sum, &mut whole[at]);
    }
    for (lane, target) in rest.iter_mut().enumerate() {
        let mut sum = if adds { *target } else { last[0][0][lane] };
        for tap in 0..TAPS {
            sum += pixels[tap][count * L + lane] * last[0][tap + 1][lane];
        }
        *target = bounds.apply(sum);
    }
}
