//! Ops that cut tensors apart or join them.

use super::activation::Activation;
use super::shape::with_axis;
use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::{Call, Operands};
use crate::exec::tensor::{axis, count, sizes};
use crate::exec::walk::View;
use crate::fail;

pub fn join(parts: &[&Tensor], index: i64) -> Result<Tensor> {
    // Old converters joined scalars into a vector.
    if parts.iter().all(|part| part.rank() == 0) {
        return stack(parts, 0);
    }
    let (axis, mut shape) = (axis(index, parts[0].rank())?, parts[0].shape().to_vec());
    let mut total = 0usize;
    for part in parts {
        shape[axis] = part.shape().get(axis).copied().unwrap_or(0);
        if part.shape() != shape {
            fail!("it cannot join {:?} and {:?} along axis {axis}", parts[0].shape(), part.shape());
        }
        total = total.saturating_add(shape[axis]);
    }
    shape[axis] = total;
    count(&shape)?;
    let mut view = View::of(&shape);
    let mut placed = Vec::new();
    for &part in parts {
        placed.push((part, view.clone()));
        view.start += view.steps[axis] * part.shape()[axis] as isize;
    }
    parts[0].zero().overwritten(&shape, &placed)
}

pub fn stack(parts: &[&Tensor], axis: i64) -> Result<Tensor> {
    let parts =
        parts.iter().map(|&part| with_axis(part.clone(), axis)).collect::<Result<Vec<_>>>()?;
    join(&parts.iter().collect::<Vec<_>>(), axis)
}

pub fn concatenation(call: &mut Call) -> Result<Tensor> {
    Activation::Clamp(Activation::bounds(call)?).of(join(&call.all()?, call.int("axis", 0))?)
}

pub fn pack(call: &mut Call) -> Result<Tensor> {
    stack(&call.all()?, call.int("axis", 0))
}

fn cut(input: &Tensor, axis: usize, sizes: &[usize]) -> Result<Vec<Tensor>> {
    let (mut shape, mut view) = (input.shape().to_vec(), View::of(input.shape()));
    if sizes.iter().map(|&size| size as u64).sum::<u64>() != shape[axis] as u64 {
        fail!("it cannot cut axis {axis} of {shape:?} into {} such parts", sizes.len());
    }
    let part = |&size: &usize| {
        shape[axis] = size;
        let part = input.viewed(&shape, &view);
        view.start += view.steps[axis] * size as isize;
        part
    };
    sizes.iter().map(part).collect()
}

pub fn unpack(call: &mut Call) -> Result<Vec<Tensor>> {
    let input = call.input(0)?;
    let (axis, mut shape) = (axis(call.int("axis", 0), input.rank())?, input.shape().to_vec());
    shape.remove(axis);
    let parts = cut(input, axis, &vec![1; call.node.result_types.len()])?;
    parts.into_iter().map(|part| part.reshaped(&shape[..])).collect()
}

pub fn split(call: &mut Call) -> Result<Vec<Tensor>> {
    let (input, parts) = (call.input(1)?, call.node.result_types.len().max(1));
    let axis = axis(call.one_int(0)?, input.rank())?;
    cut(input, axis, &vec![input.shape()[axis] / parts; parts])
}

pub fn split_v(call: &mut Call) -> Result<Vec<Tensor>> {
    let (input, mut wanted) = (call.input(0)?, call.ints(1)?);
    let axis = axis(call.one_int(2)?, input.rank())?;
    if wanted.len() != call.node.result_types.len() {
        fail!("it has {} sizes for {} results", wanted.len(), call.node.result_types.len());
    }
    if let Some(open) = wanted.iter().position(|&size| size == -1) {
        let rest = |rest: i64, &size: &i64| rest.saturating_sub(size);
        wanted[open] = wanted.iter().fold(input.shape()[axis] as i64 - 1, rest);
    }
    cut(input, axis, &sizes(&wanted)?)
}

/// An operand with one integer for each axis of the first.
fn per_axis(operands: &Operands, index: usize) -> Result<Vec<i64>> {
    let (values, rank) = (operands.ints(index)?, operands.input(0)?.rank());
    if values.len() != rank {
        fail!("operand {index} has {} values for a tensor of rank {rank}", values.len());
    }
    Ok(values)
}

pub fn slice(call: &mut Call) -> Result<Tensor> {
    let (input, corner, wanted) = (call.input(0)?, sizes(&per_axis(call, 1)?)?, per_axis(call, 2)?);
    let size = |((&whole, &start), &wanted): ((&usize, &usize), &i64)| {
        let rest = whole.checked_sub(start)?;
        if wanted == -1 {
            Some(rest)
        } else {
            usize::try_from(wanted).ok().filter(|&size| size <= rest)
        }
    };
    match input.shape().iter().zip(&corner).zip(&wanted).map(size).collect::<Option<Vec<_>>>() {
        Some(shape) => input.viewed(&shape, &View::of(input.shape()).from(&corner)),
        None => fail!("a slice of {wanted:?} at {corner:?} does not fit in {:?}", input.shape()),
    }
}

/// The first position and the number of steps of a slice as Python takes it.
fn extent(
    size: i64,
    begin: Option<i64>,
    end: Option<i64>,
    stride: i64,
    end_is_length: bool,
) -> (i64, i64) {
    let (low, high) = if stride > 0 { (0, size) } else { (-1, size - 1) };
    let place = |at: i64| if at < 0 { at + size } else { at }.clamp(low, high);
    let first = begin.map_or(if stride > 0 { low } else { high }, place);
    let end = end.map(|end| {
        if end_is_length { first.saturating_add(end).clamp(low, high) } else { place(end) }
    });
    let end = end.unwrap_or(if stride > 0 { high } else { low });
    (
        first,
        (((end - first) * stride.signum()).max(0) as u64).div_ceil(stride.unsigned_abs()) as i64,
    )
}

pub fn strided_slice(call: &mut Call) -> Result<Tensor> {
    let (input, begins, ends, strides) =
        (call.input(0)?, call.ints(1)?, call.ints(2)?, call.ints(3)?);
    if ends.len() != begins.len() || strides.len() != begins.len() || strides.contains(&0) {
        fail!("it needs as many begins and ends as strides, and no stride of 0");
    }
    crate::limits::RANK.check(begins.len())?;
    let has = |mask: &str, entry: usize| call.int(mask, 0) >> entry & 1 == 1;
    let takes_axis = |&entry: &usize| !has("ellipsis_mask", entry) && !has("new_axis_mask", entry);
    let mut unnamed = input.rank().saturating_sub((0..begins.len()).filter(takes_axis).count());
    let mut axes = input.shape().iter().copied().zip(View::of(input.shape()).steps);
    let (mut start, mut kept) = (0, Vec::new());
    for entry in 0..begins.len() {
        if has("ellipsis_mask", entry) {
            kept.extend(axes.by_ref().take(std::mem::take(&mut unnamed)));
        } else if has("new_axis_mask", entry) {
            kept.push((1, 0));
        } else {
            let Some((size, step)) = axes.next() else {
                fail!("it slices more axes than its input has")
            };
            let begin = (!has("begin_mask", entry)).then_some(begins[entry]);
            let end = (!has("end_mask", entry)).then_some(ends[entry]);
            let (first, count) =
                extent(size as i64, begin, end, strides[entry], call.flag("offset"));
            start += first as isize * step;
            if !has("shrink_axis_mask", entry) {
                kept.push((
                    count as usize,
                    if count > 1 { step * strides[entry] as isize } else { 0 },
                ));
            } else if !(0..size as i64).contains(&first) {
                fail!("index {} is outside an axis of {size}", begins[entry]);
            }
        }
    }
    let (shape, steps): (Vec<_>, _) = kept.into_iter().chain(axes).unzip();
    input.viewed(&shape, &View { start, steps })
}

pub fn dynamic_update_slice(call: &mut Call) -> Result<Tensor> {
    let (input, update, starts) = (call.input(0)?, call.input(1)?, per_axis(call, 2)?);
    let inside = |((whole, &part), &start): ((&usize, &usize), &i64)| {
        Some(start.clamp(0, whole.checked_sub(part)? as i64) as usize)
    };
    let corner = input.shape().iter().zip(update.shape()).zip(&starts).map(inside);
    match corner.collect::<Option<Vec<_>>>().filter(|_| update.rank() == input.rank()) {
        Some(corner) => {
            input.overwritten(input.shape(), &[(update, View::of(input.shape()).from(&corner))])
        }
        None => fail!("an update of {:?} does not fit in {:?}", update.shape(), input.shape()),
    }
}
