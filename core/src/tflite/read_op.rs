//! What an operator's table says beyond its tensors, as an op's name, attributes and regions.

use super::options::{self, Signature};
use super::read_graph::Context;
use super::table::Table;
use super::{kept, names};
use crate::diagnostic::Result;
use crate::ir::*;
use crate::{fail, ops};
use std::cell::Cell;

pub struct OpCode {
    pub name: Name,
    pub custom: Option<Attr>,
    pub version: i64,
    /// An earlier entry says the same.
    pub is_repeated: bool,
    pub is_used: Cell<bool>,
}

/// An op's name, properties and attributes.
pub type Description = (Name, Attributes, Attributes);

type TypeOf<'t> = &'t dyn Fn(i64) -> Result<Type>;

/// Completes an op that has its operands and results.
pub fn describe(context: &mut Context, mut op: Op, table: Table, type_of: TypeOf) -> Result<Op> {
    let implying = options::implying_types(&context.model, &op);
    if let Some(known) = context.descriptions.get(table, &implying)? {
        (op.name, op.properties, op.attributes) = known;
        return Ok(op);
    }
    let op = decode(context, op, table, type_of)?;
    // The rest have attributes that repeat a tensor's type.
    if op.regions.is_empty() && op.name != "tfl.quantize" && !table.has("intermediates") {
        context.descriptions.remember(&(
            op.name.clone(),
            op.properties.clone(),
            op.attributes.clone(),
        ));
    }
    Ok(op)
}

fn decode(context: &mut Context, mut op: Op, table: Table, type_of: TypeOf) -> Result<Op> {
    let code_index = table.int("opcode_index")? as usize;
    let Some(code) = context.codes.get(code_index) else {
        fail!("it uses op code {code_index}, but the model has {}", context.codes.len());
    };
    op.name = code.name.clone();
    code.is_used.set(true);
    let intermediates = table.ints("intermediates")?.into_iter().filter(|&tensor| tensor != -1);
    let intermediates: Vec<Type> = intermediates.map(type_of).collect::<Result<_>>()?;
    let model = &mut context.model;
    let stored = table.table("builtin_options")?.or(table.table("builtin_options_2")?);
    let options::Options { mut properties, mut attributes, regions } =
        options::read(model, &op, stored, &context.functions)?;
    attributes.push((ops::VERSION.into(), Attr::int(code.version, Scalar::I64)));
    let mut fields = table.rest(&[
        "opcode_index",
        "inputs",
        "outputs",
        "builtin_options",
        "builtin_options_2",
    ])?;
    if code.is_repeated {
        fields.set("opcode_index", Attr::int(code_index as i64, Scalar::I64));
    }
    let (offset, size) =
        (fields.remove("large_custom_options_offset"), fields.remove("large_custom_options_size"));
    if let Some(offset) = offset.and_then(|offset| offset.as_int()).filter(|&offset| offset != 1) {
        let size = size.and_then(|size| size.as_int()).unwrap_or(0);
        fields.set("custom_options", context.file.blob(offset as u64, size as u64)?.into());
        attributes.push((kept::OUTSIDE_OPTIONS.into(), Attr::Unit));
    }
    let mut set = |name: &str, attr| properties.push((name.into(), attr));
    match op.name.as_str() {
        ops::CUSTOM => {
            set("custom_code", code.custom.clone().unwrap_or("".into()));
            set("custom_option", fields.remove("custom_options").unwrap_or(Blob::default().into()));
        }
        "tfl.quantize" => {
            op.results.iter().for_each(|&result| set("qtype", Attr::Type(model[result].ty.clone())))
        }
        "tf.If" => set("is_stateless", false.into()),
        "tfl.lstm" | "tfl.unidirectional_sequence_lstm" => {
            for (name, ty) in options::INTERMEDIATES.into_iter().zip(intermediates) {
                set(name, Attr::Type(ty));
            }
        }
        _ => {}
    }
    if !fields.is_empty() {
        attributes.push((kept::OPERATOR.into(), Attr::Dict(fields)));
    }
    op.regions = regions
        .into_iter()
        .map(|callee| {
            calling_region(model, &op, &context.functions[callee], &context.signatures[callee])
        })
        .collect();
    context.file.spend(op.blocks().map(|block| model[block].arguments.len() as u64).sum())?;
    (op.properties, op.attributes) = (properties.into(), attributes.into());
    if op.name == "tfl.lstm" && op.text("kernel_type") == Some("BASIC") {
        op.name = names::BASIC_LSTM.into();
    }
    Ok(op)
}

/// A region that only calls a function, which is how MLIR shows a subgraph as a loop's body.
fn calling_region(
    model: &mut Model,
    parent: &Op,
    callee: &Name,
    (inputs, outputs): &Signature,
) -> Region {
    let (arguments, results) =
        (model.add_values(inputs.iter().cloned()), model.add_values(outputs.iter().cloned()));
    let properties = [("callee", Attr::Symbol(callee.clone()))].into();
    let call = model.add_op(Op {
        results: results.clone(),
        properties,
        ..Op::implicit(CALL, arguments.clone())
    });
    let terminator = if parent.dialect() == "tfl" { "tfl.yield" } else { "stablehlo.return" };
    let terminator = model.add_op(Op::implicit(terminator, results));
    vec![model.add_block(arguments.into(), vec![call, terminator])]
}
