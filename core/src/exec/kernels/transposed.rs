//! The transposed convolution, which spreads each pixel over a window of its result.

use super::activation::Activation;
use super::weights::{self, Hybrid};
use super::window::Sweep;
use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::{Call, Operands, Prepared};
use crate::exec::math::Bounds;
use crate::exec::math::gemm::{Layout, Packed};
use crate::exec::tensor::{count, sizes};
use crate::{fail, limits};
use std::sync::Arc;

struct Transposed {
    /// Output channels, height and width.
    size: [usize; 3],
    /// From a pixel to what it adds under each tap.
    spread: Packed,
    bias: Vec<f32>,
}

pub fn prepare(operands: &Operands) -> Result<Prepared> {
    let [outputs, height, width, depth] = operands.input(1)?.dimensions()?;
    let by_tap = operands.input(1)?.transposed(&[1, 2, 0, 3])?;
    let spread =
        Packed::new(by_tap.floats()?, [height * width * outputs, depth], Layout::Columns, &[])?;
    let mut bias = weights::bias(operands, [2, 1, 3], outputs)?;
    bias.resize(outputs, 0.0);
    Ok(Arc::new(Transposed { size: [outputs, height, width], spread, bias }))
}

/// TFLite Micro goes by the result's type, so its models may leave the operand as zeros.
fn output_shape(operands: &Operands) -> Result<Vec<usize>> {
    match (operands.sizes(0)?, operands.result_type()?.shape()) {
        (given, Some(declared)) if given == [0; 4] => sizes(declared),
        (given, _) => Ok(given),
    }
}

pub fn conv(call: &mut Call) -> Result<Tensor> {
    let Transposed { size: [channels, taps_down, taps_across], ref spread, ref bias } =
        *call.prepared()?;
    let ([batches, height, width, depth], shape) =
        (call.input(2)?.dimensions()?, output_shape(call)?);
    if shape.len() != 4 || [shape[0], shape[3], depth] != [batches, channels, spread.depth] {
        fail!("its output shape, {shape:?}, its input and its weights do not fit together");
    }
    let hybrid = call.operand_type(2)?.is_float() && call.operand_type(1)?.quantized().is_some();
    let input = Hybrid::when(hybrid, true).input(call.take(2)?, height * width * depth)?;
    // It is the gradient of the convolution from its output to its input.
    let (down, across) = (
        Sweep::new(call, 'h', shape[1], taps_down)?,
        Sweep::new(call, 'w', shape[2], taps_across)?,
    );
    count(&[height.max(width), down.stride.max(across.stride)])?;
    limits::OP_STEPS.check(input.len() as u64 * spread.columns as u64)?;
    let (mut output, mut shares) =
        (call.pool.take(&shape)?, call.pool.take(&[width, spread.columns])?);
    if output.is_empty() {
        return Tensor::new(shape, output);
    }
    output.chunks_exact_mut(channels).for_each(|pixel| pixel.copy_from_slice(bias));
    for (line, pixels) in input.floats()?.chunks((width * depth).max(1)).enumerate() {
        spread.multiply_dense(width, pixels, &mut shares, Bounds::NONE)?;
        for (x, shares) in shares.chunks_exact(spread.columns).enumerate() {
            for (tap, share) in shares.chunks_exact(channels).enumerate() {
                let y = down.source(line % height, tap / taps_across);
                if let Some((y, x)) = y.zip(across.source(x, tap % taps_across)) {
                    let pixel = (line / height * shape[1] + y) * shape[2] + x;
                    output[pixel * channels..]
                        .iter_mut()
                        .zip(share)
                        .for_each(|(sum, add)| *sum += add);
                }
            }
        }
    }
    Activation::Clamp(Activation::bounds(call)?).of(Tensor::new(shape, output)?)
}
