//! The loops that most of the time goes to. Each is written once, for whatever vectors the
//! processor has: AVX-512, AVX2, NEON or WebAssembly's, with fused multiply-add where there is one.

// Indices into arrays of fixed length are what keeps a tile in registers.
#![allow(clippy::needless_range_loop)]

pub mod depthwise;
pub mod gemm;
pub mod winograd;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

/// A job that is compiled for each instruction set, with `L` floats to a vector.
trait Vectorized {
    type Output;
    fn run<I: Isa, const L: usize>(self, isa: I) -> Self::Output;
}

fn dispatch<V: Vectorized>(job: V) -> V::Output {
    struct Job<V>(V);
    impl<V: Vectorized> SimdOp for Job<V> {
        type Output = V::Output;

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) -> V::Output {
            if const { size_of::<I::F32>() == 64 } {
                self.0.run::<I, 16>(isa)
            } else if const { size_of::<I::F32>() == 32 } {
                self.0.run::<I, 8>(isa)
            } else {
                self.0.run::<I, 4>(isa)
            }
        }
    }
    Job(job).dispatch()
}

/// The floats in a vector, which decides how weights are packed.
fn lanes() -> usize {
    struct Lanes;
    impl Vectorized for Lanes {
        type Output = usize;

        fn run<I: Isa, const L: usize>(self, _: I) -> usize {
            L
        }
    }
    dispatch(Lanes)
}

/// The start of each tile of `size` in a length that is no shorter. The last overlaps the one before
/// it, which is quicker than a loop for the remainder.
#[inline(always)]
fn tiles(len: usize, size: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(size)).map(move |tile| (tile * size).min(len - size))
}

/// The least and the greatest result, as a fused ReLU sets them. NaN passes through.
#[derive(Clone, Copy, PartialEq)]
pub struct Bounds(pub f32, pub f32);

impl Bounds {
    pub const NONE: Self = Self(f32::NEG_INFINITY, f32::INFINITY);

    #[inline(always)]
    pub fn apply(self, x: f32) -> f32 {
        let x = if x < self.0 { self.0 } else { x };
        if self.1 < x { self.1 } else { x }
    }

    #[inline(always)]
    fn store<I: Isa, const L: usize>(self, isa: I, x: I::F32, target: &mut [f32; L]) {
        let ops = isa.f32();
        if cfg!(target_arch = "wasm32") {
            // Its own `min` and `max` take several instructions each, to order zeros and NaNs.
            ops.store(x, target);
            let (low, high) = (wide::f32x4::splat(self.0), wide::f32x4::splat(self.1));
            for lanes in target.as_chunks_mut::<4>().0 {
                *lanes = wide::f32x4::from(*lanes).fast_max(low).fast_min(high).to_array();
            }
        } else {
            ops.store(ops.min(ops.splat(self.1), ops.max(ops.splat(self.0), x)), target);
        }
    }
}

/// Zeros that start on a cache line, so that no vector straddles two.
struct Aligned {
    buffer: Vec<f32>,
    start: usize,
}

impl Aligned {
    fn zeros(shape: &[usize]) -> crate::diagnostic::Result<Self> {
        const LINE: usize = 16;
        let mut buffer = super::tensor::filled(&[super::tensor::count(shape)? + LINE], 0.0)?;
        let start = buffer.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
        buffer.truncate(buffer.len() - LINE + start);
        Ok(Self { buffer, start })
    }

    #[inline(always)]
    fn get(&self) -> &[f32] {
        &self.buffer[self.start..]
    }

    fn get_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[self.start..]
    }
}
