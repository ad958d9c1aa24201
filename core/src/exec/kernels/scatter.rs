//! Ops that write slices by index.

use super::gather::{index, named_slices};
use super::reduce::{Number, Reduction, combine_into, with_numbers};
use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::{Call, Operands};
use crate::exec::tensor::{count, filled, sizes};
use crate::exec::walk::View;
use crate::fail;

/// Combines each row of `updates` into the row of a new tensor that `rows` names, if it names one.
fn scatter(
    operands: &Operands,
    updates: &Tensor,
    rows: &[Option<usize>],
    len: usize,
    shape: &[usize],
    reduction: Reduction,
) -> Result<Tensor> {
    if updates.len() as u64 != rows.len() as u64 * len as u64 {
        fail!("it has {} values for {} slices of {len}", updates.len(), rows.len());
    }
    with_numbers!(updates, |values| {
        let mut output = filled(shape, Number::identity(reduction, operands.result_type()?))?;
        for (values, row) in values.chunks(len.max(1)).zip(rows) {
            row.inspect(|row| combine_into(&mut output[row * len..], values, reduction));
        }
        Tensor::new(shape, output)
    })
}

pub fn scatter_nd(call: &mut Call) -> Result<Tensor> {
    let shape = call.sizes(2)?;
    count(&shape)?;
    let (rows, inner) = named_slices(&call.stored(0)?, &shape)?;
    let rows: Vec<_> = rows.into_iter().map(Some).collect();
    scatter(call, call.input(1)?, &rows, inner.iter().product(), &shape, Reduction::Sum)
}

/// A negative segment leaves its row out.
pub fn segments(call: &mut Call, reduction: Reduction) -> Result<Tensor> {
    let (input, ids) = (call.input(0)?, call.stored(1)?);
    let Some(inner) = input.shape().strip_prefix(ids.shape()) else {
        fail!("segments of {:?} do not fit the shape {:?}", ids.shape(), input.shape());
    };
    let segments = match call.optional(2) {
        Some(_) => call.one_size(2)?,
        None => sizes(&[ids.ints()?.iter().max().map_or(0, |last| last.saturating_add(1))])?[0],
    };
    let rows = ids.ints()?.iter().map(|&id| (id >= 0).then(|| index(id, segments)).transpose());
    let (rows, shape) = (rows.collect::<Result<Vec<_>>>()?, [&[segments], inner].concat());
    scatter(call, input, &rows, inner.iter().product(), &shape, reduction)
}

pub fn sparse_to_dense(call: &mut Call) -> Result<Tensor> {
    let (indices, shape) = (call.stored(0)?, call.sizes(1)?);
    count(&shape)?;
    let points = indices.len() / shape.len().max(1);
    let (positions, _) = named_slices(&indices.reshaped([points, shape.len()])?, &shape)?;
    let values = call.input(2)?.broadcast(&[points])?;
    with_numbers!(values, |values| {
        let mut output = call.input(3)?.broadcast(&shape)?.elements()?.to_vec();
        positions.iter().zip(values).for_each(|(&at, &value)| output[at] = value);
        Tensor::new(shape, output)
    })
}

fn with_diagonal(base: &Tensor, shape: &[usize], diagonal: &Tensor) -> Result<Tensor> {
    count(shape)?;
    match shape.split_last_chunk() {
        Some((batches, &[rows, columns]))
            if diagonal.shape() == [batches, &[rows.min(columns)]].concat() =>
        {
            let mut view = View::of(shape);
            view.steps[batches.len()] += 1;
            base.overwritten(shape, &[(diagonal, view)])
        }
        _ => fail!("a diagonal of {:?} does not fit the shape {shape:?}", diagonal.shape()),
    }
}

pub fn matrix_diag(call: &mut Call) -> Result<Tensor> {
    let diagonal = call.input(0)?;
    with_diagonal(&diagonal.zero(), &[diagonal.shape(), &[diagonal.last_size()]].concat(), diagonal)
}

pub fn matrix_set_diag(call: &mut Call) -> Result<Tensor> {
    with_diagonal(call.input(0)?, call.input(0)?.shape(), call.input(1)?)
}
