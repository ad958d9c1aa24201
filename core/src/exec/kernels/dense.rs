//! Matrix products.

use super::activation::Activation;
use super::weights::{self, Hybrid};
use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::{Call, Operands, Prepared};
use crate::exec::math::Bounds;
use crate::exec::math::gemm::{Layout, Packed};
use crate::exec::walk::{View, broadcast_shape, walk};
use crate::{fail, limits};
use std::sync::Arc;

pub fn prepare(operands: &Operands) -> Result<Prepared> {
    if operands.text("weights_format").starts_with("SHUFFLED") {
        fail!("LiteLens cannot run shuffled weights");
    }
    let weights = operands.input(1)?;
    let depth @ 1.. = weights.last_size() else { fail!("its weights are empty") };
    let columns = weights.len() / depth;
    let bias = weights::bias(operands, [0, 1, 2], columns)?;
    Ok(Arc::new(Packed::new(weights.floats()?, [columns, depth], Layout::Columns, &bias)?))
}

pub fn fully_connected(call: &mut Call) -> Result<Tensor> {
    let matrix: &Packed = call.prepared()?;
    let input = Hybrid::by_option(call, 1)?.input(call.take(0)?, matrix.depth)?;
    let rows = input.len() / matrix.depth;
    let shape = match input.shape() {
        [outer @ .., _] if call.flag("keep_num_dims") => [outer, &[matrix.columns]].concat(),
        _ => vec![rows, matrix.columns],
    };
    if shape[..shape.len() - 1].iter().product::<usize>() as u64 * matrix.depth as u64
        != input.len() as u64
    {
        fail!("its input is {:?}, but its weights take rows of {}", input.shape(), matrix.depth);
    }
    let mut output = call.pool.take(&shape)?;
    matrix.multiply_dense(rows, input.floats()?, &mut output, Activation::bounds(call)?)?;
    call.pool.recycle(input);
    Tensor::new(shape, output)
}

struct Batches {
    shape: Vec<usize>,
    columns: usize,
    depth: usize,
    /// None where they have no elements.
    matrices: Vec<Packed>,
}

fn as_matrices(tensor: &Tensor) -> Result<(&[usize], [usize; 2])> {
    match tensor.shape().split_last_chunk() {
        Some((batches, &size)) => Ok((batches, size)),
        None => fail!("expected matrices, not a tensor of shape {:?}", tensor.shape()),
    }
}

pub fn prepare_batches(operands: &Operands) -> Result<Prepared> {
    let right = operands.input(1)?;
    let (shape, [first, second]) = as_matrices(right)?;
    let (size, layout) = match operands.flag("adj_y") {
        true => ([first, second], Layout::Columns),
        false => ([second, first], Layout::Rows),
    };
    // Each matrix is padded to whole vectors, which can make many small ones far larger.
    crate::exec::tensor::count(&[right.len() / size[0].max(1), size[0].next_multiple_of(16)])?;
    let matrices = right.floats()?.chunks((first * second).max(1));
    let matrices =
        matrices.map(|values| Packed::new(values, size, layout, &[])).collect::<Result<_>>()?;
    Ok(Arc::new(Batches { shape: shape.to_vec(), columns: size[0], depth: size[1], matrices }))
}

pub fn batch_matmul(call: &mut Call) -> Result<Tensor> {
    let (right, mut left) = (call.prepared::<Batches>()?, call.take(0)?);
    let rank = as_matrices(&left)?.0.len();
    if call.flag("adj_x") {
        left = left.transposed(&(0..rank).chain([rank + 1, rank]).collect::<Vec<_>>())?;
    }
    let left = Hybrid::by_option(call, 1)?.input(left, right.depth)?;
    let (own, [mut rows, depth]) = as_matrices(&left)?;
    if depth != right.depth {
        fail!("its operands have rows of {depth} and columns of {}", right.depth);
    }
    let mut batches = broadcast_shape(own, &right.shape)?;
    let shape = [&batches[..], &[rows, right.columns]].concat();
    let mut output = call.pool.take(&shape)?;
    limits::OP_STEPS.check(output.len() as u64 * depth as u64)?;
    if right.matrices.is_empty() || output.is_empty() {
        output.fill(0.0);
        return Tensor::new(shape, output);
    }
    let views = [View::broadcast(own, &batches)?, View::broadcast(&right.shape, &batches)?];
    if right.matrices.len() == 1 {
        (rows, batches) = (left.len() / depth, Vec::new());
    }
    let mut pairs = Vec::new();
    walk(&batches, [&views[0], &views[1]], &mut |run| pairs.extend(run.positions()));
    for ([a, b], output) in pairs.into_iter().zip(output.chunks_mut(rows * right.columns)) {
        let values = &left.floats()?[a * rows * depth..];
        right.matrices[b].multiply_dense(rows, values, output, Bounds::NONE)?;
    }
    call.pool.recycle(left);
    Tensor::new(shape, output)
}
