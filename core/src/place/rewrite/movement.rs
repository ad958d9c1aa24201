//! Ops that only move elements, as others that do. All of these are exact in every type.

use super::draft::{ACTIVATION, Draft, RANK, activation, axis, int, padded};
use crate::ir::{Attributes, Op, ValueId};
use crate::ops;

type Results = Option<Vec<ValueId>>;

/// The most operands that every device concatenates.
const MOST_JOINED: usize = 4;
/// A gather of more stretches than this is cheaper as it is.
const MOST_SLICES: usize = 16;

/// The same op, without a version from the file that is higher than it needs.
pub fn restate(draft: &mut Draft, op: &Op) -> Results {
    let (&[result], true) =
        (&*op.results, op.int(ops::VERSION)? > ops::required_version(draft.editor, op))
    else {
        return None;
    };
    let has_intermediates = op.name.ends_with("lstm") || op.name == ops::CUSTOM;
    (!has_intermediates).then(|| vec![draft.copy(op, &op.operands, draft.ty(result))])
}

pub fn to_reshape(draft: &mut Draft, op: &Op) -> Results {
    let input = *op.operands.first()?;
    let is_fixed = op.operands[1..].iter().all(|&value| ops::is_fixed(draft.editor, value));
    let keeps_type = draft.ty(input).element() == draft.ty(op.results[0]).element();
    let counts = [input, op.results[0]].map(|value| draft.ty(value).element_count());
    let is_reshape = matches!(&*op.name, "tfl.squeeze" | "tfl.expand_dims" | "tfl.reshape");
    (is_reshape && is_fixed && keeps_type && counts[0] == counts[1])
        .then(|| draft.finish(op, input))?
}

pub fn pack(draft: &mut Draft, op: &Op) -> Results {
    let first = *op.operands.first().filter(|_| op.name == "tfl.pack")?;
    let mut shape = draft.static_shape(first)?;
    let at = axis(op.int("axis").unwrap_or(0), shape.len() + 1)?;
    let mut parts = op.operands.to_vec();
    // A new last axis has none to join along, and too high a rank must go first.
    let mut along = at;
    if at == shape.len() || shape.len() > RANK {
        (shape, along) =
            (vec![1, 1, shape[..at].iter().product(), shape[at..].iter().product()], 3);
        parts = parts.into_iter().map(|part| draft.reshape(part, &shape)).collect::<Option<_>>()?;
    }
    (draft.ty(first).element() == draft.ty(op.results[0]).element()).then_some(())?;
    let joined = draft.concatenate(&parts, along)?;
    draft.finish(op, joined)
}

/// `split`, `split_v` and `unpack`.
pub fn split(draft: &mut Draft, op: &Op) -> Results {
    let input = *op.operands.get(usize::from(op.name == "tfl.split"))?;
    let shape = draft.shape(input)?;
    let shapes: Vec<Vec<i64>> =
        op.results.iter().map(|&value| draft.shape(value)).collect::<Option<_>>()?;
    let is_unpack = op.name == "tfl.unpack";
    let along = match &*op.name {
        "tfl.unpack" => axis(op.int("axis").unwrap_or(0), shape.len())?,
        "tfl.split_v" => axis(*draft.list(op, 2)?.first()?, shape.len())?,
        "tfl.split" => {
            shape.iter().zip(&shapes[0]).rposition(|(whole, part)| whole != part && *part > 0)?
        }
        _ => return None,
    };
    let mut begin = vec![0; shape.len()];
    let mut part = |result: &Vec<i64>| {
        let mut kept = shape.clone();
        kept[along] = if is_unpack { 1 } else { *result.get(along).filter(|&&size| size > 0)? };
        let mut size = if draft.is_literal { vec![-1; shape.len()] } else { kept.clone() };
        size[along] = kept[along];
        let slice = draft.slice(input, &begin, &size, &kept);
        begin[along] = begin[along].checked_add(kept[along])?;
        if is_unpack { draft.reshape(slice, result) } else { Some(slice) }
    };
    shapes.iter().map(&mut part).collect()
}

/// A slice's operand, its shape, where the slice begins, and its size.
pub fn slice_bounds(draft: &Draft, op: &Op) -> Option<(ValueId, [Vec<i64>; 3])> {
    let input = *op.operands.first().filter(|_| op.name == "tfl.slice")?;
    let bounds =
        [draft.static_shape(input)?, draft.list(op, 1)?, draft.static_shape(op.results[0])?];
    draft.list(op, 2)?;
    let [shape, begin, size] = &bounds;
    let fits = |axis: usize| begin[axis] >= 0 && begin[axis] + size[axis] <= shape[axis];
    (bounds.iter().all(|sizes| sizes.len() == shape.len()) && (0..shape.len()).all(fits))
        .then_some((input, bounds))
}

pub fn slice_sizes(draft: &mut Draft, op: &Op) -> Results {
    let (input, [_, begin, size]) = slice_bounds(draft, op)?;
    draft.list(op, 2)?.contains(&-1).then(|| vec![draft.slice(input, &begin, &size, &size)])
}

pub fn slice_in_4d(draft: &mut Draft, op: &Op) -> Results {
    let (input, [shape, begin, size]) =
        slice_bounds(draft, op).filter(|(_, all)| all[0].len() < RANK)?;
    let (input, size) = (draft.reshape(input, &padded(&shape, 1))?, padded(&size, 1));
    let slice = draft.slice(input, &padded(&begin, 0), &size, &size);
    draft.finish(op, slice)
}

pub fn concatenation_in_4d(draft: &mut Draft, op: &Op) -> Results {
    let shape = draft.static_shape(op.results[0]).filter(|shape| shape.len() < RANK)?;
    let along = axis(op.int("axis").filter(|_| op.name == "tfl.concatenation")?, shape.len())?;
    let widen = |&part: &ValueId| draft.reshape(part, &padded(&draft.static_shape(part)?, 1));
    let parts: Vec<ValueId> = op.operands.iter().map(widen).collect::<Option<_>>()?;
    let options =
        [("axis", int((along + RANK - shape.len()) as i64)), (ACTIVATION, activation(op))];
    let ty = draft.shaped(op.results[0], &padded(&shape, 1));
    let joined = draft.op(&op.name, &parts, ty, options.into());
    draft.finish(op, joined)
}

pub fn pad_in_4d(draft: &mut Draft, op: &Op) -> Results {
    let is_pad = matches!(&*op.name, "tfl.pad" | "tfl.padv2" | "tfl.mirror_pad");
    let shape = draft.shape(*op.operands.first()?).filter(|shape| is_pad && shape.len() < RANK)?;
    let paddings = draft.list(op, 1).filter(|paddings| paddings.len() == 2 * shape.len())?;
    let mut operands = op.operands.to_vec();
    operands[0] = draft.reshape(operands[0], &padded(&shape, 1))?;
    let paddings = [vec![0; 2 * (RANK - shape.len())], paddings].concat();
    operands[1] = draft.ints_shaped(&paddings, &[RANK as i64, 2]);
    let ty = draft.shaped(op.results[0], &padded(&draft.shape(op.results[0])?, 1));
    let wide = draft.copy(op, &operands, ty);
    draft.finish(op, wide)
}

pub fn concatenation_in_steps(draft: &mut Draft, op: &Op) -> Results {
    let is_long = op.name == "tfl.concatenation" && op.operands.len() > MOST_JOINED;
    let rank = draft
        .shape(op.results[0])
        .filter(|_| is_long && ops::fused_activation(op).is_none())?
        .len();
    (draft.ty(op.operands[0]).element() == draft.ty(op.results[0]).element()).then_some(())?;
    Some(vec![join(draft, op.operands.to_vec(), axis(op.int("axis")?, rank)?)?])
}

fn join(draft: &mut Draft, mut parts: Vec<ValueId>, along: usize) -> Option<ValueId> {
    while parts.len() > 1 {
        let step = |group: &[ValueId]| match group {
            &[one] => Some(one),
            _ => draft.concatenate(group, along),
        };
        parts = parts.chunks(MOST_JOINED).map(step).collect::<Option<_>>()?;
    }
    parts.pop()
}

/// With steps of 1.
pub fn strided_slice(draft: &mut Draft, op: &Op) -> Results {
    let input = *op.operands.first().filter(|_| op.name == "tfl.strided_slice")?;
    let mask = |name| op.int(name).unwrap_or(0);
    let (shape, starts, ends) = (draft.shape(input)?, draft.list(op, 1)?, draft.list(op, 2)?);
    let is_plain = mask("ellipsis_mask") | mask("new_axis_mask") | mask("offset") == 0;
    (is_plain && starts.len() == ends.len() && draft.list(op, 3)?.iter().all(|&step| step == 1))
        .then_some(())?;
    let (mut begin, mut size) = (vec![0; shape.len()], shape.clone());
    for (axis, &whole) in shape.iter().enumerate().take(starts.len()) {
        let is_set = |name| mask(name) >> axis & 1 == 1;
        if whole < 0 {
            (is_set("begin_mask") && is_set("end_mask") && !is_set("shrink_axis_mask"))
                .then_some(())?;
            continue;
        }
        let place = |index: i64| (if index < 0 { index + whole } else { index }).clamp(0, whole);
        begin[axis] = if is_set("begin_mask") { 0 } else { place(starts[axis]) };
        let end = if is_set("end_mask") { whole } else { place(ends[axis]) };
        size[axis] = if is_set("shrink_axis_mask") { 1 } else { end - begin[axis] };
        (size[axis] > 0 && begin[axis] < whole).then_some(())?;
    }
    (draft.shaped(input, &size).element_count() == draft.ty(op.results[0]).element_count())
        .then_some(())?;
    let slice = draft.slice(input, &begin, &size, &size);
    draft.finish(op, slice)
}

/// A gather's table, its shape, and the axis.
fn gathered(draft: &Draft, op: &Op) -> Option<(ValueId, Vec<i64>, usize)> {
    let is_plain = op.name == "tfl.gather" && op.int("batch_dims").unwrap_or(0) == 0;
    let table = *op.operands.first().filter(|_| is_plain && op.operands.len() == 2)?;
    let shape = draft.shape(table)?;
    let along = axis(op.int("axis").unwrap_or(0), shape.len())?;
    Some((table, shape, along))
}

/// With constant indices.
pub fn gather_as_slices(draft: &mut Draft, op: &Op) -> Results {
    let (table, mut size, along) = gathered(draft, op)?;
    let indices =
        draft.list(op, 1).filter(|all| all.iter().all(|index| (0..size[along]).contains(index)))?;
    let stretches: Vec<&[i64]> = indices.chunk_by(|a, b| a + 1 == *b).collect();
    (stretches.len() <= MOST_SLICES).then_some(())?;
    let mut begin = vec![0; size.len()];
    let slice = |stretch: &[i64]| {
        (begin[along], size[along]) = (stretch[0], stretch.len() as i64);
        draft.slice(table, &begin, &size, &size)
    };
    let slices = stretches.into_iter().map(slice).collect();
    let joined = join(draft, slices, along)?;
    draft.finish(op, joined)
}

pub fn gather_by_vector(draft: &mut Draft, op: &Op) -> Results {
    let (table, mut shape, along) = gathered(draft, op)?;
    let indices = draft.shape(op.operands[1]).filter(|shape| shape.len() != 1)?;
    let count = draft.shaped(table, &indices).element_count();
    shape[along] = count.map_or(Some(-1), |count| i64::try_from(count).ok())?;
    let indices = draft.reshape(op.operands[1], &[shape[along]])?;
    let rows = draft.copy(op, &[table, indices], draft.shaped(op.results[0], &shape));
    draft.finish(op, rows)
}

pub fn broadcast_as_tile(draft: &mut Draft, op: &Op) -> Results {
    let input = *op.operands.first().filter(|_| op.name == "tfl.broadcast_to")?;
    let result = draft.static_shape(op.results[0]).filter(|_| draft.list(op, 1).is_some())?;
    let merged = super::rank::merge_broadcast(&[draft.static_shape(input)?, result])?;
    let multiples: Vec<i64> =
        merged[1].iter().zip(&merged[0]).map(|(to, from)| to / from).collect();
    let operands = [draft.reshape(input, &merged[0])?, draft.ints(&multiples)];
    let tiled =
        draft.op("tfl.tile", &operands, draft.shaped(input, &merged[1]), Attributes::default());
    draft.finish(op, tiled)
}
