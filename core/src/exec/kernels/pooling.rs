//! Pools, with channels last. Padding takes no part in them.

use super::activation::Activation;
use super::window::Sweep;
use crate::diagnostic::Result;
use crate::exec::call::Call;
use crate::exec::{Tensor, edge};
use crate::limits;
use crate::quant::Grid;

#[derive(Clone, Copy)]
pub enum Pooling {
    Average,
    Max,
    L2,
}

pub fn pool(call: &mut Call, pooling: Pooling) -> Result<Tensor> {
    let [batches, height, width, channels] = call.input(0)?.dimensions()?;
    let down = Sweep::new(call, 'h', height, call.positive("filter_height")?)?;
    let across = Sweep::new(call, 'w', width, call.positive("filter_width")?)?;
    let shape = [batches, down.output, across.output, channels];
    let (mut output, bounds) = (call.pool.take(&shape)?, Activation::bounds(call)?);
    limits::OP_STEPS
        .check(output.len() as u64 * (down.size.min(height) * across.size.min(width)) as u64)?;
    let (input, grid) = (call.input(0)?.to_floats()?, edge::grid(call.result_type()?));
    for (pixel, target) in output.chunks_exact_mut(channels.max(1)).enumerate() {
        let (line, x) = (pixel / across.output, pixel % across.output);
        let (ys, xs) = (down.covered(line % down.output), across.covered(x));
        let count = (ys.len() * xs.len()) as f32;
        let window = ys.flat_map(|y| {
            let start = ((line / down.output * height + y) * width + xs.start) * channels;
            input[start..][..xs.len() * channels].chunks_exact(channels)
        });
        match pooling {
            Pooling::Average => fold(
                target,
                window,
                0.0,
                |sum, x| sum + x,
                |sum| bounds.apply(average(sum, count, grid)),
            ),
            Pooling::Max => fold(
                target,
                window,
                f32::MIN,
                |max, x| if max < x { x } else { max },
                |max| bounds.apply(max),
            ),
            Pooling::L2 => fold(
                target,
                window,
                0.0,
                |sum, x| sum + x * x,
                |sum| bounds.apply((sum / count).sqrt()),
            ),
        }
    }
    Tensor::new(shape, output)
}

/// A quarter of all averages of four integers are ties. The runtime rounds them away from the stored
/// zero, not the real one, which shifts the whole tensor.
fn average(sum: f32, count: f32, grid: Option<Grid>) -> f32 {
    let Some(Grid { scale, zero_point, .. }) = grid else { return sum / count };
    let zero_point = zero_point as f32;
    ((((sum / scale).round() + zero_point * count) / count).round() - zero_point) * scale
}

fn fold<'a>(
    target: &mut [f32],
    window: impl Iterator<Item = &'a [f32]>,
    start: f32,
    add: impl Fn(f32, f32) -> f32,
    finish: impl Fn(f32) -> f32,
) {
    target.fill(start);
    window.for_each(|pixel| target.iter_mut().zip(pixel).for_each(|(all, &x)| *all = add(*all, x)));
    target.iter_mut().for_each(|all| *all = finish(*all));
}
