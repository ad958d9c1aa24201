//! Ops that pick slices by index.

use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::Call;
use crate::exec::tensor::axis;
use crate::fail;

pub fn index(index: i64, size: usize) -> Result<usize> {
    match usize::try_from(index) {
        Ok(index) if index < size => Ok(index),
        _ => fail!("index {index} is outside an axis of {size}"),
    }
}

fn slices(table: &Tensor, indices: &Tensor, axis: usize, batch_axes: usize) -> Result<Tensor> {
    let ([outer, size, inner], sizes) = (table.around(axis), table.shape());
    if batch_axes > axis || !indices.shape().starts_with(&sizes[..batch_axes]) {
        fail!("indices of {:?} share no {batch_axes} batch axes with {sizes:?}", indices.shape());
    }
    let own = &indices.shape()[batch_axes..];
    let picks = indices.ints()?.iter().map(|&at| index(at, size)).collect::<Result<Vec<_>>>()?;
    let (between, len): (usize, usize) =
        (sizes[batch_axes..axis].iter().product(), own.iter().product());
    let rows = |outer: usize| {
        picks[outer / between * len..][..len].iter().map(move |at| outer * size + at)
    };
    let shape = [&sizes[..axis], own, &sizes[axis + 1..]].concat();
    table.rows(&shape, inner, &mut (0..outer).flat_map(rows))
}

pub fn gather(call: &mut Call) -> Result<Tensor> {
    let (table, indices) = (call.input(0)?, call.stored(1)?);
    let batch_axes = match call.int("batch_dims", 0) {
        count @ ..0 => axis(count, indices.rank())?,
        count => axis(count, indices.rank() + 1)?,
    };
    slices(table, &indices, axis(call.int("axis", 0), table.rank())?, batch_axes)
}

pub fn embedding_lookup(call: &mut Call) -> Result<Tensor> {
    let table = call.input(1)?;
    slices(table, &call.stored(0)?, axis(0, table.rank())?, 0)
}

/// For `indices` whose last axis holds coordinates in `shape`: the number of each slice that they
/// name, and the shape of one.
pub fn named_slices<'s>(indices: &Tensor, shape: &'s [usize]) -> Result<(Vec<usize>, &'s [usize])> {
    let depth = indices.last_size();
    let Some((outer, inner)) = shape.split_at_checked(depth).filter(|_| depth > 0) else {
        fail!("indices of {:?} do not fit the shape {shape:?}", indices.shape());
    };
    let number = |coordinates: &[i64]| {
        coordinates
            .iter()
            .zip(outer)
            .try_fold(0, |number, (&at, &size)| Ok(number * size + index(at, size)?))
    };
    Ok((indices.ints()?.chunks(depth).map(number).collect::<Result<_>>()?, inner))
}

pub fn gather_nd(call: &mut Call) -> Result<Tensor> {
    let (table, indices) = (call.input(0)?, call.stored(1)?);
    let (rows, inner) = named_slices(&indices, table.shape())?;
    let shape = [&indices.shape()[..indices.rank().saturating_sub(1)], inner].concat();
    table.rows(&shape, inner.iter().product(), &mut rows.into_iter())
}

pub fn reverse_sequence(call: &mut Call) -> Result<Tensor> {
    let (input, lengths) = (call.input(0)?, call.sizes(1)?);
    let [_, steps, step_len] = input.around(axis(call.int("seq_dim", 0), input.rank())?);
    let [_, batches, batch_len] = input.around(axis(call.int("batch_dim", 0), input.rank())?);
    if lengths.len() != batches || lengths.iter().any(|&length| length > steps) {
        fail!("it needs {batches} lengths of at most {steps}");
    }
    let source = |at: usize| {
        let (step, length) = (at / step_len % steps, lengths[at / batch_len % batches]);
        if step < length { at - step * step_len + (length - 1 - step) * step_len } else { at }
    };
    input.rows(input.shape(), 1, &mut (0..input.len()).map(source))
}
