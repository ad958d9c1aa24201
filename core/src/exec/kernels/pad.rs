//! Ops that add or crop borders.

use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::{Call, Operands};
use crate::exec::tensor::count;
use crate::exec::walk::View;
use crate::fail;

/// What lies before and after each of `axes` axes.
fn borders(operands: &Operands, index: usize, axes: usize) -> Result<Vec<[usize; 2]>> {
    let sizes = operands.sizes(index)?;
    if sizes.len() != 2 * axes {
        fail!("operand {index} has {} values, but needs two for each of {axes} axes", sizes.len());
    }
    Ok(sizes.as_chunks().0.to_vec())
}

fn padded_shape(input: &Tensor, borders: &[[usize; 2]]) -> Result<Vec<usize>> {
    let sizes =
        input.shape().iter().zip(borders).map(|(size, [before, after])| before + size + after);
    let shape: Vec<usize> = sizes.collect();
    count(&shape).map(|_| shape)
}

fn corner(borders: &[[usize; 2]]) -> Vec<usize> {
    borders.iter().map(|[before, _]| *before).collect()
}

fn padded(input: &Tensor, borders: &[[usize; 2]], value: Tensor) -> Result<Tensor> {
    let shape = padded_shape(input, borders)?;
    value.reshaped([])?.overwritten(&shape, &[(input, View::of(&shape).from(&corner(borders)))])
}

pub fn pad(call: &mut Call) -> Result<Tensor> {
    let input = call.input(0)?;
    let value = call.optional(2).cloned().unwrap_or_else(|| input.zero());
    padded(input, &borders(call, 1, input.rank())?, value)
}

pub fn mirror_pad(call: &mut Call) -> Result<Tensor> {
    let mut tensor = call.take(0)?;
    let borders = borders(call, 1, tensor.rank())?;
    padded_shape(&tensor, &borders)?;
    let skipped = usize::from(call.text("mode") != "SYMMETRIC");
    for (axis, [before, after]) in
        borders.into_iter().enumerate().filter(|(_, sizes)| *sizes != [0, 0])
    {
        let size = tensor.shape()[axis];
        if before.max(after) + skipped > size {
            fail!(
                "it cannot mirror {} of the {size} elements along axis {axis}",
                before.max(after)
            );
        }
        let (start, end) = (skipped..skipped + before, size - skipped - after..size - skipped);
        tensor =
            tensor.take(axis, &start.rev().chain(0..size).chain(end.rev()).collect::<Vec<_>>())?;
    }
    Ok(tensor)
}

pub fn dilate(call: &mut Call) -> Result<Tensor> {
    let (input, factors) = (call.input(0)?, call.sizes(1)?);
    if factors.len() != input.rank() || factors.contains(&0) {
        fail!("it needs a dilation of at least 1 for each axis, not {factors:?}");
    }
    let spread =
        |(&size, factor): (&usize, &usize)| size.saturating_mul(*factor).saturating_sub(factor - 1);
    let shape: Vec<usize> = input.shape().iter().zip(&factors).map(spread).collect();
    count(&shape)?;
    let mut view = View::of(&shape);
    for ((step, &factor), &size) in view.steps.iter_mut().zip(&factors).zip(&shape) {
        *step *= factor.min(size) as isize;
    }
    call.input(2)?.clone().reshaped([])?.overwritten(&shape, &[(input, view)])
}

/// The size of a block and the borders along every axis, with the batch and the channels left whole.
fn blocks(operands: &Operands) -> Result<(Vec<usize>, Vec<[usize; 2]>)> {
    let (rank, blocks) = (operands.input(0)?.rank(), operands.sizes(1)?);
    if blocks.len() >= rank || count(&blocks)? == 0 {
        fail!("the block {blocks:?} does not fit a tensor of rank {rank}");
    }
    let mut borders = [vec![[0, 0]], borders(operands, 2, blocks.len())?].concat();
    borders.resize(rank, [0, 0]);
    Ok((blocks, borders))
}

pub fn space_to_batch(call: &mut Call) -> Result<Tensor> {
    let ((blocks, borders), input) = (blocks(call)?, call.input(0)?);
    let (input, axes) = (padded(input, &borders, input.zero())?, blocks.len());
    let (mut split, mut shape) = (vec![input.shape()[0]], input.shape().to_vec());
    for (size, &block) in shape[1..].iter_mut().zip(&blocks) {
        *size /= block;
        split.extend([*size, block]);
    }
    split.push(shape[axes + 1..].iter().product());
    let (within, between) = ((1..=axes).map(|axis| 2 * axis), (1..=axes).map(|axis| 2 * axis - 1));
    let order: Vec<usize> = within.chain([0]).chain(between).chain([2 * axes + 1]).collect();
    let moved = input.reshaped(split)?.transposed(&order)?;
    shape[0] *= count(&blocks)?;
    moved.reshaped(shape)
}

pub fn batch_to_space(call: &mut Call) -> Result<Tensor> {
    let ((blocks, crops), input) = (blocks(call)?, call.take(0)?);
    let (axes, mut shape) = (blocks.len(), input.shape().to_vec());
    shape[0] /= count(&blocks)?;
    let split = [&blocks, &shape[..=axes], &[shape[axes + 1..].iter().product()]].concat();
    let pairs = (0..axes).flat_map(|axis| [axes + 1 + axis, axis]);
    let order: Vec<usize> = [axes].into_iter().chain(pairs).chain([2 * axes + 1]).collect();
    let moved = input.reshaped(split)?.transposed(&order)?;
    shape[1..].iter_mut().zip(&blocks).for_each(|(size, block)| *size *= block);
    let cropped =
        shape.iter().zip(&crops).map(|(size, [before, after])| size.checked_sub(before + after));
    let Some(cropped) = cropped.collect::<Option<Vec<_>>>() else {
        fail!("its crops are larger than {shape:?}");
    };
    moved.viewed(&cropped, &View::of(&shape).from(&corner(&crops)))
}
