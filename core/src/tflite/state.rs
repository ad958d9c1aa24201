//! TensorFlow's MLIR tells a recurrent op's state by its position alone. A file must mark it.

use crate::diagnostic::{Error, Result};
use crate::edit::{Editor, Place};
use crate::ir::{Attr, Blob, Data, Model, OpId};
use crate::ops;
use std::borrow::Cow;

/// The model with a variable of its own for each state that is a plain constant in a text.
pub fn marked(model: &Model) -> Result<Cow<'_, Model>> {
    let unmarked = |id: OpId| {
        let roles =
            ops::builtin(&model[id].name).operands.iter().zip(&model[id].operands).enumerate();
        roles.filter_map(move |(at, (operand, &value))| {
            let is_plain = ops::is_fixed(model, value) && model[value].slot.is_none();
            (operand.role.ends_with("state") && is_plain).then_some((id, at, value))
        })
    };
    let all = model.blocks.iter().flat_map(|block| block.ops.iter().copied());
    let states: Vec<_> =
        all.filter(|&op| ops::is_recurrent(&model[op])).flat_map(unmarked).collect();
    if states.is_empty() {
        return Ok(Cow::Borrowed(model));
    }
    let mut editor = Editor::new(model.clone());
    for (id, at, value) in states {
        let (ty, constant) = (&model[value].ty, ops::constant(model, value));
        let numbers =
            constant.filter(|_| ty.is_float()).and_then(|constant| constant.floats().ok());
        if numbers.is_some_and(|numbers| numbers.iter().any(|&number| number != 0.0)) {
            let message = format!(
                "operand {at} of `{}` is its state, which TFLite starts at zero",
                model[id].name
            );
            return Err(Error::new(message).at(model[id].offset));
        }
        let (state, zeros) = (
            editor.tensor_like(value, "_state", ty.clone()),
            Blob::zeros(ty.byte_size().unwrap_or(0)),
        );
        editor.define(Place::Before(id), state, Data::Dense(zeros));
        let constant = editor[state].producer.expect("it has just been defined");
        editor.op_mut(constant).attributes.set(ops::IS_VARIABLE, Attr::Unit);
        editor.set_operand(id, at, state);
    }
    Ok(Cow::Owned(editor.finish()))
}
