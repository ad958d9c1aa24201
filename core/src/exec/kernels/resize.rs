//! Resizing images, with channels last.

use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::{Call, Operands};
use crate::fail;

/// The input's shape, and the result's.
fn shapes(operands: &Operands) -> Result<[[usize; 4]; 2]> {
    let input @ [batches, (1..), (1..), channels] = operands.input(0)?.dimensions()? else {
        fail!("its input is empty");
    };
    let [height @ (1..), width @ (1..)] = operands.sizes(1)?[..] else {
        fail!("its size must be a height and a width above 0");
    };
    crate::exec::tensor::count(&[batches, height, width, channels])?;
    Ok([input, [batches, height, width, channels]])
}

/// The input pixels to one of the result.
fn scale(operands: &Operands, from: usize, to: usize) -> f32 {
    let corner = usize::from(operands.flag("align_corners") && to > 1);
    (from - corner) as f32 / (to - corner) as f32
}

fn center(operands: &Operands) -> f32 {
    if operands.flag("half_pixel_centers") { 0.5 } else { 0.0 }
}

pub fn nearest(call: &mut Call) -> Result<Tensor> {
    let [from, to] = shapes(call)?;
    let snap = if call.flag("align_corners") { f32::round } else { f32::floor };
    let sources = |axis: usize| -> Vec<usize> {
        let (scale, center) = (scale(call, from[axis], to[axis]), center(call));
        let source = |at| (snap((at as f32 + center) * scale) as usize).min(from[axis] - 1);
        (0..to[axis]).map(source).collect()
    };
    call.input(0)?.take(2, &sources(2))?.take(1, &sources(1))
}

pub fn bilinear(call: &mut Call) -> Result<Tensor> {
    let [from @ [_, height, width, channels], to] = shapes(call)?;
    let ty = call.result_type()?;
    let is_fixed_point =
        ty.storage().is_some_and(|stored| !stored.is_float() && !stored.is_unsigned());
    // The two neighbours of each position, and the weight of the second.
    let neighbours = |axis: usize| -> Vec<(usize, usize, f32)> {
        let (mut scale, center) = (scale(call, from[axis], to[axis]), center(call));
        let mut start = center * scale;
        if is_fixed_point {
            // The runtime's signed kernels count in 1024ths of a pixel, and the error adds up.
            scale = (scale * 1024.0).round() / 1024.0;
            start = (center * scale * 1024.0).floor() / 1024.0;
        }
        let between = |at| {
            let exact = at as f32 * scale + start - center;
            let inside = |at: f32| (at as usize).min(from[axis] - 1);
            (inside(exact.floor()), inside(exact.ceil()), exact - exact.floor())
        };
        (0..to[axis]).map(between).collect()
    };
    let (down, across) = (neighbours(1), neighbours(2));
    let (mut output, mut line) = (call.pool.take(&to)?, vec![0.0; width * channels]);
    let input = call.input(0)?.to_floats()?;
    for (index, target) in output.chunks_exact_mut((to[2] * channels).max(1)).enumerate() {
        let (above, below, weight) = down[index % to[1]];
        let source = |y: usize| &input[(index / to[1] * height + y) * width * channels..];
        blend(&mut line, source(above), source(below), weight);
        for (target, &(left, right, weight)) in target.chunks_exact_mut(channels).zip(&across) {
            blend(target, &line[left * channels..], &line[right * channels..], weight);
        }
    }
    Tensor::new(to, output)
}

fn blend(target: &mut [f32], first: &[f32], second: &[f32], weight: f32) {
    for ((target, first), second) in target.iter_mut().zip(first).zip(second) {
        *target = first * (1.0 - weight) + second * weight;
    }
}
