//! Ops on tensors of rank 5 or more, as the same ops in rank 4. Neighbouring dimensions that an op
//! treats alike are merged, which moves no element.

use super::draft::{ACTIVATION, Draft, RANK, activation, axis, int, padded};
use super::movement::slice_bounds;
use crate::ir::{Attributes, Op, ValueId};
use crate::ops;

pub fn lower(draft: &mut Draft, op: &Op) -> Option<Vec<ValueId>> {
    let mut tensors = op.operands.iter().chain(&op.results);
    let is_high = tensors.any(|&value| draft.editor[value].ty.rank() > Some(RANK));
    let (&[result], true) = (&*op.results, is_high) else { return None };
    let (input, shape) = (*op.operands.first()?, draft.static_shape(result)?);
    let low = match op.name.strip_prefix("tfl.")? {
        "transpose" => transpose(draft, input, &draft.list(op, 1)?)?,
        "concatenation" => concatenation(draft, op, &shape)?,
        "slice" => slice(draft, op)?,
        "mean" | "sum" | "reduce_max" | "reduce_min" | "reduce_prod" => reduce(draft, op)?,
        "softmax" | "log_softmax" | "l2_normalization" | "fully_connected" => {
            let rows =
                |shape: &[i64]| Some(padded(&around(shape, shape.len().checked_sub(1)?)[..2], 1));
            let mut operands = op.operands.to_vec();
            operands[0] = draft.reshape(input, &rows(&draft.static_shape(input)?)?)?;
            (shape.len() > RANK).then_some(())?;
            draft.copy(op, &operands, draft.shaped(result, &rows(&shape)?))
        }
        "batch_matmul" => {
            let mut batches: Vec<_> = op
                .operands
                .iter()
                .map(|&value| draft.static_shape(value))
                .collect::<Option<_>>()?;
            batches.push(shape);
            let matrix = |shape: &mut Vec<i64>| Some(shape.split_off(shape.len().checked_sub(2)?));
            let matrices: Vec<_> = batches.iter_mut().map(matrix).collect::<Option<_>>()?;
            let merged = merge_broadcast(&batches)
                .filter(|merged| merged.iter().all(|all| all[..2] == [1, 1]))?;
            let whole = |(batch, matrix): (Vec<i64>, Vec<i64>)| [&batch[2..], &matrix].concat();
            reshaped(draft, op, merged.into_iter().zip(matrices).map(whole).collect())?
        }
        _ if ops::is_elementwise(op) => {
            let shapes =
                op.operands.iter().chain([&result]).map(|&value| draft.static_shape(value));
            let merged = merge_broadcast(&shapes.collect::<Option<Vec<_>>>()?)?;
            reshaped(draft, op, merged)?
        }
        _ => return None,
    };
    draft.finish(op, low)
}

/// The op on operands of these shapes. The last is its result's.
fn reshaped(draft: &mut Draft, op: &Op, mut shapes: Vec<Vec<i64>>) -> Option<ValueId> {
    let ty = draft.shaped(op.results[0], &shapes.pop()?);
    let operands =
        op.operands.iter().zip(&shapes).map(|(&value, shape)| draft.reshape(value, shape));
    let operands: Vec<ValueId> = operands.collect::<Option<_>>()?;
    let mut options = super::draft::options(op);
    options.remove("qtype");
    Some(draft.op(&op.name, &operands, ty, options))
}

/// The elements before an axis, along it, and after it.
fn around(shape: &[i64], axis: usize) -> [i64; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// Shapes that broadcast to the last of them, in rank 4.
pub fn merge_broadcast(shapes: &[Vec<i64>]) -> Option<Vec<Vec<i64>>> {
    let result = shapes.last()?;
    let (mut merged, mut last_pattern) = (vec![Vec::<i64>::new(); shapes.len()], Vec::new());
    for (axis, &size) in result.iter().enumerate().filter(|(_, size)| **size != 1) {
        let own = |shape: &Vec<i64>| {
            (axis + shape.len()).checked_sub(result.len()).map_or(1, |at| shape[at])
        };
        let sizes: Vec<i64> = shapes.iter().map(own).collect();
        sizes.iter().all(|&own| own == 1 || own == size).then_some(())?;
        let pattern: Vec<bool> = sizes.iter().map(|&own| own == 1).collect();
        for (shape, own) in merged.iter_mut().zip(sizes) {
            match shape.last_mut().filter(|_| pattern == last_pattern) {
                Some(last) => *last *= own,
                None => shape.push(own),
            }
        }
        last_pattern = pattern;
    }
    merged.iter().map(|shape| (shape.len() <= RANK).then(|| padded(shape, 1))).collect()
}

/// One transpose if merging leaves four dimensions. Otherwise each axis in turn moves to its place.
fn transpose(draft: &mut Draft, mut value: ValueId, permutation: &[i64]) -> Option<ValueId> {
    let shape = draft.static_shape(value)?;
    let mut wanted: Vec<usize> =
        permutation.iter().map(|&from| axis(from, shape.len())).collect::<Option<_>>()?;
    let mut order = wanted.clone();
    order.sort_unstable();
    order.iter().copied().eq(0..shape.len()).then_some(())?;
    [&mut order, &mut wanted].into_iter().for_each(|axes| axes.retain(|&axis| shape[axis] != 1));
    let size = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product::<i64>();
    let mut step = |value, sizes: Vec<i64>, moves: Vec<usize>| {
        let lead = RANK - sizes.len();
        let moves: Vec<usize> =
            (0..lead).chain(moves.into_iter().map(|from| from + lead)).collect();
        let sizes = padded(&sizes, 1);
        let ty = draft.shaped(value, &moves.iter().map(|&from| sizes[from]).collect::<Vec<_>>());
        let moves: Vec<i64> = moves.into_iter().map(|from| from as i64).collect();
        let operands = [draft.reshape(value, &sizes)?, draft.ints(&moves)];
        Some(draft.op("tfl.transpose", &operands, ty, Attributes::default()))
    };
    for placed in 0..wanted.len() {
        let position = |axis: &usize| order.iter().position(|other| other == axis).unwrap_or(0);
        let groups: Vec<&[usize]> =
            wanted.chunk_by(|a, b| position(a) + 1 == position(b)).collect();
        if groups.len() == 1 {
            break;
        }
        if groups.len() <= RANK {
            let mut now = groups.clone();
            now.sort_by_key(|group| position(&group[0]));
            let moves =
                groups.iter().filter_map(|group| now.iter().position(|other| other == group));
            return step(value, now.iter().map(|group| size(group)).collect(), moves.collect());
        }
        let from = position(&wanted[placed]);
        if from > placed {
            let parts =
                [&order[..placed], &order[placed..from], &order[from..=from], &order[from + 1..]];
            value = step(value, parts.map(size).into(), vec![0, 2, 1, 3])?;
            order[placed..=from].rotate_right(1);
        }
    }
    Some(value)
}

fn concatenation(draft: &mut Draft, op: &Op, shape: &[i64]) -> Option<ValueId> {
    let along = axis(op.int("axis")?, shape.len())?;
    let low = |&part: &ValueId| {
        let own = draft.static_shape(part).filter(|own| own.len() == shape.len())?;
        draft.reshape(part, &padded(&around(&own, along), 1))
    };
    let parts: Vec<ValueId> = op.operands.iter().map(low).collect::<Option<_>>()?;
    let ty = draft.shaped(op.results[0], &padded(&around(shape, along), 1));
    Some(draft.op(&op.name, &parts, ty, [("axis", int(2)), (ACTIVATION, activation(op))].into()))
}

fn slice(draft: &mut Draft, op: &Op) -> Option<ValueId> {
    let (input, [shape, begin, size]) = slice_bounds(draft, op)?;
    let mut merged: Vec<[i64; 3]> = Vec::new();
    for ((whole, begin), size) in shape.into_iter().zip(begin).zip(size) {
        match merged.last_mut() {
            // The kept elements stay one stretch if the inner axis is whole or the outer keeps one.
            Some(outer) if size == whole || outer[2] == 1 => {
                *outer = [outer[0] * whole, outer[1] * whole + begin, outer[2] * size];
            }
            _ => merged.push([whole, begin, size]),
        }
    }
    let column =
        |index: usize, fill| padded(&merged.iter().map(|all| all[index]).collect::<Vec<_>>(), fill);
    let input = draft.reshape(input, &column(0, 1)).filter(|_| merged.len() <= RANK)?;
    Some(draft.slice(input, &column(1, 0), &column(2, 1), &column(2, 1)))
}

fn reduce(draft: &mut Draft, op: &Op) -> Option<ValueId> {
    let shape = draft.static_shape(op.operands[0])?;
    let mut kept = shape.clone();
    for reduced in draft.list(op, 1)? {
        kept[axis(reduced, shape.len())?] = 1;
    }
    let merged = merge_broadcast(&[kept, shape])?;
    let axes: Vec<i64> =
        (0..RANK).filter(|&at| merged[0][at] != merged[1][at]).map(|at| at as i64).collect();
    let operands = [
        draft.reshape(op.operands[0], &merged[1]).filter(|_| !axes.is_empty())?,
        draft.ints(&axes),
    ];
    let ty = draft.shaped(op.results[0], &merged[0]);
    Some(draft.op(&op.name, &operands, ty, [("keep_dims", true.into())].into()))
}
