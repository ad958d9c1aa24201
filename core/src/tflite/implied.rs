//! Operands that a flatbuffer may leave out, but that the TFL dialect requires. Text spells them
//! out, marked so that the writer leaves them out again.

use super::kept;
use crate::ir::*;
use crate::ops;
use std::borrow::Cow;

/// How many operands the dialect's op has, where a file may give fewer.
fn required(op: &Op) -> usize {
    match op.name.as_str() {
        "tfl.reshape" => 2,
        "tfl.conv_2d" | "tfl.depthwise_conv_2d" | "tfl.conv_3d" | "tfl.fully_connected" => 3,
        "tfl.transpose_conv" | "tfl.conv_3d_transpose" => 4,
        "tfl.lstm" | "tfl.unidirectional_sequence_lstm" => 24,
        _ => 0,
    }
}

/// An old `reshape` has its shape as an option, or only in its result's type.
fn shape_of(model: &Model, op: &Op) -> Option<Vec<i64>> {
    let options = op.attr(kept::OPTIONS).and_then(Attr::as_dict);
    let option = options.and_then(|options| options.get("new_shape")?.as_ints());
    option
        .filter(|shape| *shape != [0])
        .or_else(|| Some(model[*op.results.first()?].ty.shape()?.to_vec()))
}

fn operand(model: &mut Model, user: OpId) -> Option<Op> {
    let (name, ty, value, mark): (_, Type, _, _) = if model[user].name == "tfl.reshape" {
        let shape = shape_of(model, &model[user])?;
        let ty = Type::tensor(Some(&[shape.len() as i64]), Scalar::I32.into());
        let bytes: Vec<u8> = shape.iter().flat_map(|&size| (size as i32).to_le_bytes()).collect();
        let constant = super::tensor::decode(&ty, &bytes.into())?;
        (ops::CONST, ty, constant.into(), Attr::ints(shape, Scalar::I64))
    } else {
        (ops::NO_VALUE, TypeKind::None.into(), Attr::Unit, Attr::Unit)
    };
    Some(Op {
        results: model.add_values([ty]),
        properties: [("value", value)].into(),
        attributes: [(kept::IMPLIED, mark)].into(),
        ..Op::implicit(name, [])
    })
}

/// For a model that was read from a flatbuffer. Its ops keep their ids.
pub fn spelled_out(model: &Model) -> Cow<'_, Model> {
    let is_short = |op: &Op| op.offset.is_none() && (1..required(op)).contains(&op.operands.len());
    if !model.ops.iter().any(is_short) {
        return Cow::Borrowed(model);
    }
    let mut model = model.clone();
    for block in 0..model.blocks.len() {
        for id in std::mem::take(&mut model.blocks[block].ops) {
            if let Some(added) = is_short(&model[id]).then(|| operand(&mut model, id)).flatten() {
                let mut operands = model[id].operands.to_vec();
                operands.resize(required(&model[id]), added.results[0]);
                model[id].operands = operands.into();
                let added = model.add_op(added);
                model.blocks[block].ops.push(added);
            }
            model.blocks[block].ops.push(id);
        }
    }
    Cow::Owned(model)
}

/// Whether a value is such an operand. One whose shape has been edited is not.
pub fn is_implied(model: &Model, value: ValueId) -> bool {
    let Some(mark) = model.producer(value).and_then(|op| op.attr(kept::IMPLIED)) else {
        return false;
    };
    let sizes = || ops::constant(model, value)?.numbers(0, crate::limits::RANK.most + 1).ok();
    let sizes = || Some(sizes()?.into_iter().map(|size| size as i64).collect::<Vec<_>>());
    model[value].ty.is_none() || sizes() == mark.as_ints()
}
