//! Each channel convolved with a filter of its own, a vector of channels at a time.

use super::{Bounds, Vectorized, dispatch, lanes, tiles};
use crate::exec::kernels::Sweep;
use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};
use std::ops::Range;

pub struct Filter {
    /// The channels of one tap after another.
    pub weights: Vec<f32>,
    /// One per channel.
    pub bias: Vec<f32>,
}

/// The pixels that share each load of a weight.
const PIXELS: usize = 4;

impl Filter {
    /// Of one image.
    pub fn convolve(
        &self,
        input: &[f32],
        [down, across]: [Sweep; 2],
        output: &mut [f32],
        bounds: Bounds,
    ) {
        let (channels, lanes) = (self.bias.len(), lanes());
        // Neighbouring pixels whose windows have the same columns outside the padding.
        let mut stretches: Vec<(Range<usize>, Vec<usize>)> = Vec::new();
        for x in 0..across.output {
            let columns = || (0..across.size).filter(move |&tap| across.source(x, tap).is_some());
            match stretches.last_mut() {
                Some((pixels, same)) if columns().eq(same.iter().copied()) => pixels.end += 1,
                _ => stretches.push((x..x + 1, columns().collect())),
            }
        }
        let mut taps = Vec::new();
        for (y, line) in output.chunks_exact_mut(across.output * channels).enumerate() {
            for (pixels, columns) in &stretches {
                taps.clear();
                for (row, y) in (0..down.size).filter_map(|row| Some((row, down.source(y, row)?))) {
                    taps.extend(columns.iter().filter_map(|&column| {
                        let pixel = y * across.input + across.source(pixels.start, column)?;
                        Some([pixel * channels, (row * across.size + column) * channels])
                    }));
                }
                let output = &mut line[pixels.start * channels..pixels.end * channels];
                let step = across.stride.min(across.input) * channels;
                let stretch = Stretch { filter: self, input, taps: &taps, step, output, bounds };
                match (pixels.len(), channels / lanes) {
                    (PIXELS.., 2..) => dispatch(Tiled::<PIXELS, 2>(stretch)),
                    (PIXELS.., 1) => dispatch(Tiled::<PIXELS, 1>(stretch)),
                    (_, 4..) => dispatch(Tiled::<1, 4>(stretch)),
                    (_, 1..) => dispatch(Tiled::<1, 1>(stretch)),
                    _ => stretch.one_by_one(),
                }
            }
        }
    }
}

struct Stretch<'a> {
    filter: &'a Filter,
    input: &'a [f32],
    /// Where each tap's channels start: in the input, for the first pixel, and in the weights.
    taps: &'a [[usize; 2]],
    /// From one pixel's input to the next one's.
    step: usize,
    output: &'a mut [f32],
    bounds: Bounds,
}

impl Stretch<'_> {
    /// For fewer channels than a vector has.
    fn one_by_one(self) {
        let Self { filter: Filter { weights, bias }, input, taps, step, output, bounds } = self;
        for (x, pixel) in output.chunks_exact_mut(bias.len()).enumerate() {
            for (channel, target) in pixel.iter_mut().enumerate() {
                let terms = taps.iter().map(|[from, weight]| {
                    input[from + x * step + channel] * weights[weight + channel]
                });
                *target = bounds.apply(bias[channel] + terms.sum::<f32>());
            }
        }
    }
}

/// In tiles of `P` pixels by `V` vectors.
struct Tiled<'a, const P: usize, const V: usize>(Stretch<'a>);

impl<const P: usize, const V: usize> Vectorized for Tiled<'_, P, V> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa, const L: usize>(self, isa: I) {
        let Stretch { filter: Filter { weights, bias }, input, taps, step, output, bounds } =
            self.0;
        let (ops, channels) = (isa.f32(), bias.len());
        for x in tiles(output.len() / channels, P) {
            for channel in tiles(channels, V * L) {
                let mut sums = [[ops.zero(); V]; P];
                for v in 0..V {
                    let bias = ops.load(&bias[channel..][..V * L][v * L..]);
                    sums.iter_mut().for_each(|sums| sums[v] = bias);
                }
                let (input, weights) = (&input[x * step + channel..], &weights[channel..]);
                for &[from, weight] in taps {
                    let window = &input[from..][..(P - 1) * step + V * L];
                    let weights = &weights[weight..][..V * L];
                    for p in 0..P {
                        let pixel = &window[p * step..][..V * L];
                        for v in 0..V {
                            let (x, weight) =
                                (ops.load(&pixel[v * L..]), ops.load(&weights[v * L..]));
                            sums[p][v] = ops.mul_add(x, weight, sums[p][v]);
                        }
                    }
                }
                for p in 0..P {
                    let target = &mut output[(x + p) * channels + channel..][..V * L];
                    for v in 0..V {
                        bounds.store(isa, sums[p][v], &mut target.as_chunks_mut::<L>().0[v]);
                    }
                }
            }
        }
    }
}
