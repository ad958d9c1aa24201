//! Ops that give the same elements another shape or order.

use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::{Call, Operands};
use crate::exec::tensor::{axis, count, sizes};
use crate::exec::walk::View;
use crate::fail;
use crate::ir::Attr;
use crate::tflite::kept;

/// From the second operand if that is a vector, as in the runtime, or else from the old option.
fn wanted_shape(operands: &Operands) -> Result<Vec<i64>> {
    let options = operands.node.op.attr(kept::OPTIONS).and_then(Attr::as_dict);
    match (operands.optional(1), options.and_then(|options| options.get("new_shape")?.as_ints())) {
        (Some(shape), _) if shape.rank() == 1 => operands.ints(1),
        // Old converters wrote a scalar's shape so.
        (_, Some(shape)) if shape == [0] => Ok(Vec::new()),
        (_, Some(shape)) => Ok(shape),
        _ => Ok(operands.result_type()?.shape().unwrap_or_default().to_vec()),
    }
}

pub fn reshape(call: &mut Call) -> Result<Tensor> {
    let (wanted, input) = (wanted_shape(call)?, call.take(0)?);
    let mut known = wanted.clone();
    let open = wanted.iter().position(|&size| size == -1).inspect(|&open| known[open] = 1);
    let mut shape = sizes(&known)?;
    if let Some(open) = open {
        shape[open] = input.len() / count(&shape)?.max(1);
    }
    if count(&shape)? != input.len() {
        fail!("it cannot reshape {:?} to {wanted:?}", input.shape());
    }
    input.reshaped(shape)
}

pub fn squeeze(call: &mut Call) -> Result<Tensor> {
    let input = call.take(0)?;
    let listed = call.list("squeeze_dims").into_iter().map(|index| axis(index, input.rank()));
    let listed = listed.collect::<Result<Vec<_>>>()?;
    let stays = |&(axis, &size): &(usize, &usize)| match listed.is_empty() {
        true => size != 1,
        false => !listed.contains(&axis),
    };
    let shape: Vec<usize> =
        input.shape().iter().enumerate().filter(stays).map(|(_, &size)| size).collect();
    input.reshaped(shape)
}

pub fn with_axis(tensor: Tensor, index: i64) -> Result<Tensor> {
    let mut shape = tensor.shape().to_vec();
    shape.insert(axis(index, shape.len() + 1)?, 1);
    tensor.reshaped(shape)
}

pub fn expand_dims(call: &mut Call) -> Result<Tensor> {
    with_axis(call.take(0)?, call.one_int(1)?)
}

fn axes(operands: &Operands) -> Result<Vec<usize>> {
    let rank = operands.input(0)?.rank();
    operands.ints(1)?.into_iter().map(|index| axis(index, rank)).collect()
}

pub fn transpose(call: &mut Call) -> Result<Tensor> {
    call.input(0)?.transposed(&axes(call)?)
}

pub fn reverse(call: &mut Call) -> Result<Tensor> {
    let (input, axes) = (call.input(0)?, axes(call)?);
    let mut view = View::of(input.shape());
    for axis in (0..input.rank()).filter(|axis| axes.contains(axis)) {
        view.start += view.steps[axis] * (input.shape()[axis] as isize - 1);
        view.steps[axis] *= -1;
    }
    input.viewed(input.shape(), &view)
}

pub fn tile(call: &mut Call) -> Result<Tensor> {
    let (input, multiples) = (call.input(0)?, call.sizes(1)?);
    if multiples.len() != input.rank() {
        fail!("it has {} multiples for a tensor of rank {}", multiples.len(), input.rank());
    }
    let pairs = || multiples.iter().zip(input.shape());
    let copies: Vec<usize> = pairs().flat_map(|(&times, &size)| [times, size]).collect();
    let steps = View::of(input.shape()).steps.into_iter().flat_map(|step| [0, step]).collect();
    let tiled = input.viewed(&copies, &View { start: 0, steps })?;
    tiled.reshaped(pairs().map(|(times, size)| times * size).collect::<Vec<_>>())
}

pub fn depth_to_space(call: &mut Call) -> Result<Tensor> {
    let ([batches, height, width, depth], block) =
        (call.input(0)?.dimensions()?, call.positive("block_size")?);
    let depth = depth / block / block;
    let blocks = call.take(0)?.reshaped([batches, height, width, block, block, depth])?;
    blocks.transposed(&[0, 1, 3, 2, 4, 5])?.reshaped([
        batches,
        height * block,
        width * block,
        depth,
    ])
}

pub fn space_to_depth(call: &mut Call) -> Result<Tensor> {
    let ([batches, height, width, depth], block) =
        (call.input(0)?.dimensions()?, call.positive("block_size")?);
    let (height, width) = (height / block, width / block);
    let blocks = call.take(0)?.reshaped([batches, height, block, width, block, depth])?;
    blocks.transposed(&[0, 1, 3, 2, 4, 5])?.reshaped([
        batches,
        height,
        width,
        block * block * depth,
    ])
}
