//! A function or a region to a subgraph.

use super::builder::{Fields, Offset};
use super::implied::is_implied;
use super::write::Shared;
use super::write_tensor::write_tensor;
use super::{kept, names, options, parameters, tensor, trailer};
use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::ir::*;
use crate::ops::{self, is_statistics};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Arguments;

pub struct Subgraph {
    /// Its table, but for the tensors and the operators.
    pub fields: Attributes,
    pub tensors: Vec<Offset>,
    pub operators: Vec<Operator>,
    /// Pairs of operators that must run in this order.
    pub control_edges: Vec<(usize, usize)>,
    tensor_of: FxHashMap<ValueId, usize>,
    /// From a tensor's index in the file that it came from.
    renumbered: FxHashMap<u32, usize>,
}

pub enum Operator {
    Encoded(Offset),
    /// Where its options go depends on the size of the whole file.
    Custom(Box<CustomOperator>),
}

pub struct CustomOperator {
    pub fields: Fields,
    pub options: Blob,
    pub options_outside: bool,
    pub is_dispatch: bool,
}

impl Subgraph {
    pub fn tensor_of(&self, model: &Model, value: ValueId) -> Option<usize> {
        self.tensor_of.get(&source(model, value)).copied()
    }

    pub fn renumber(&self, tensor: i64) -> Option<usize> {
        self.renumbered.get(&u32::try_from(tensor).ok()?).copied()
    }

    /// Tensor indices, with -1 for an operand that is left out.
    fn indices(&self, model: &Model, values: &[ValueId]) -> Result<Vec<i64>> {
        let index = |&value: &ValueId| match self.tensor_of(model, value) {
            Some(index) => Ok(index as i64),
            None if model[value].ty.is_none() => Ok(-1),
            None => fail!("it uses a value from outside its function"),
        };
        values.iter().map(index).collect()
    }

    pub fn renumber_attr(&self, tensor: i64) -> Result<i64> {
        match self.renumber(tensor) {
            _ if tensor < 0 => Ok(tensor),
            Some(index) => Ok(index as i64),
            None => fail!("it refers to tensor {tensor}, which is no longer in the function"),
        }
    }
}

/// The value whose tensor `value` shares. Statistics become that tensor's `min` and `max`.
fn source(model: &Model, value: ValueId) -> ValueId {
    let value = ops::origin(model, value);
    model
        .producer(value)
        .filter(|op| is_statistics(op))
        .map_or(value, |op| ops::origin(model, op.operands[0]))
}

pub fn function(shared: &mut Shared, function: OpId) -> Result<Subgraph> {
    let (model, op) = (shared.model, &shared.model[function]);
    let name = op.text("sym_name").unwrap_or_default();
    let mut subgraph = match op.regions.first().map(Vec::as_slice) {
        Some(&[block]) => body(shared, block, &model[block].arguments, &[], name),
        _ => Err(Error::new(format!("@{name} must have a body of one block"))),
    }
    .map_err(|error| error.at(op.offset))?;
    for (key, attr) in
        op.attr(kept::SUBGRAPH).and_then(Attr::as_dict).into_iter().flat_map(Attributes::iter)
    {
        subgraph.fields.set(key, attr.clone());
    }
    Ok(subgraph)
}

/// `passed_on` are inputs that the subgraph also returns, after its own results.
fn body(
    shared: &mut Shared,
    block: BlockId,
    inputs: &[ValueId],
    passed_on: &[ValueId],
    name: &str,
) -> Result<Subgraph> {
    let model = shared.model;
    let Some((&last, listed)) =
        model[block].ops.split_last().filter(|(last, _)| ops::is_terminator(&model[**last]))
    else {
        fail!("@{name} does not end with a return");
    };
    let outputs = [&model[last].operands, passed_on].concat();
    if inputs.iter().chain(&outputs).any(|&value| model[value].ty.is_none()) {
        fail!("@{name} takes or returns a value of type `none`, and a subgraph has only tensors");
    }
    let mut values = inputs.to_vec();
    let mut statistics = FxHashMap::default();
    for &id in listed {
        let op = &model[ops::wrapped(model, id).unwrap_or(id)];
        match is_statistics(op) {
            true => _ = statistics.insert(source(model, op.operands[0]), op),
            false => values.extend(&op.results),
        }
    }
    // Constants are copied into the regions that use them.
    values.extend(captured(model, &[block]).into_iter().filter(|&value| is_constant(model, value)));
    values.retain(|&value| !model[value].ty.is_none() && !is_implied(model, value));

    let mut subgraph = number_tensors(model, &mut values);
    let mut tensors = Vec::with_capacity(values.len());
    for &value in &values {
        let tensor = write_tensor(shared, &subgraph, value, statistics.get(&value).copied());
        let place = model[value]
            .label
            .as_ref()
            .or(model[value].name.as_ref())
            .map_or("a tensor", Name::as_str);
        tensors.push(tensor.map_err(|error| {
            error.within(place).at(model.producer(value).and_then(|op| op.offset))
        })?);
    }
    let mut operator_of = FxHashMap::default();
    for &id in listed {
        let op = &model[ops::wrapped(model, id).unwrap_or(id)];
        if ops::is_constant(op) || is_statistics(op) {
            continue;
        }
        let position = subgraph.operators.len();
        let is_control = |&&value: &&ValueId| model[value].ty.is_control();
        let before = model[id].operands.iter().filter(is_control);
        let before = before.filter_map(|&value| operator_of.get(&model[value].producer?));
        subgraph.control_edges.extend(before.map(|&before| (before, position)));
        operator_of.extend(model[id].results.iter().find(is_control).map(|_| (id, position)));
        let operator =
            write_operator(shared, &subgraph, &mut tensors, op, format_args!("{name}_{position}"));
        subgraph.operators.push(
            operator.map_err(|error| error.within(format_args!("`{}`", op.name)).at(op.offset))?,
        );
    }
    subgraph.fields = Attributes::from([
        ("name", name.into()),
        ("inputs", Attr::ints(subgraph.indices(model, inputs)?, Scalar::I32)),
        ("outputs", Attr::ints(subgraph.indices(model, &outputs)?, Scalar::I32)),
    ]);
    subgraph.tensors = tensors;
    Ok(subgraph)
}

fn is_constant(model: &Model, value: ValueId) -> bool {
    model.producer(value).is_some_and(ops::is_constant)
}

/// The values that the blocks use but do not define, in order of first use.
fn captured(model: &Model, blocks: &[BlockId]) -> Vec<ValueId> {
    let top = blocks.iter().flat_map(|&block| &model[block].ops);
    let all: Vec<OpId> =
        top.flat_map(|&op| [op].into_iter().chain(model.descendants(op, |_| true))).collect();
    let nested = all.iter().flat_map(|&op| model[op].blocks());
    let arguments = blocks.iter().copied().chain(nested).flat_map(|block| &model[block].arguments);
    let mut seen: FxHashSet<ValueId> =
        arguments.chain(all.iter().flat_map(|&op| &model[op].results)).copied().collect();
    all.iter()
        .flat_map(|&op| &model[op].operands)
        .map(|&value| source(model, value))
        .filter(|&value| seen.insert(value))
        .collect()
}

/// Sorts the values into tensor order: as in their file, then the new ones. Values that
/// rewrite a tensor are removed.
fn number_tensors(model: &Model, values: &mut Vec<ValueId>) -> Subgraph {
    values.sort_by_key(|&value| model[value].slot.map_or(u64::MAX, |slot| slot.tensor.into()));
    let (mut tensor_of, mut renumbered, mut count) =
        (FxHashMap::default(), FxHashMap::default(), 0);
    values.retain(|&value| {
        let slot = model[value].slot.map(|slot| slot.tensor);
        let earlier = slot.and_then(|slot| renumbered.get(&slot).copied());
        let rewritten = earlier.filter(|_| model[value].extra.get(kept::REWRITES).is_some());
        tensor_of.insert(value, rewritten.unwrap_or(count));
        renumbered.extend(slot.filter(|_| earlier.is_none()).map(|slot| (slot, count)));
        count += usize::from(rewritten.is_none());
        rewritten.is_none()
    });
    Subgraph {
        fields: Attributes::default(),
        tensors: Vec::new(),
        operators: Vec::new(),
        control_edges: Vec::new(),
        tensor_of,
        renumbered,
    }
}

fn write_operator(
    shared: &mut Shared,
    subgraph: &Subgraph,
    tensors: &mut Vec<Offset>,
    op: &Op,
    name: Arguments,
) -> Result<Operator> {
    let model = shared.model;
    let Some(code) = names::op_code(&op.name) else { fail!("it has no TFLite form") };
    let (regions, captured) = write_regions(shared, op, name)?;
    let kept = op.attr(kept::OPERATOR).and_then(Attr::as_dict).cloned().unwrap_or_default();
    let mut fields = kept.entries().to_vec();
    let mut set = |key, attr| fields.push((Name::new_static(key), attr));
    if let Some((union, table)) =
        options::write(model, op, &regions, &|function| shared.subgraph_of.get(function).copied())?
    {
        set(union, table);
    }
    let custom = op.attr("custom_code").filter(|_| op.name == ops::CUSTOM);
    let code = shared.op_code(
        kept.int("opcode_index").map(|index| index as usize),
        code,
        custom,
        ops::version(model, op),
    );
    set("opcode_index", Attr::int(code as i64, Scalar::I64));
    let given =
        op.operands.iter().rposition(|&value| !is_implied(model, value)).map_or(0, |last| last + 1);
    let inputs = subgraph.indices(model, &[&op.operands[..given], &captured].concat())?;
    set("inputs", Attr::ints(inputs, Scalar::I32));

    let mut add_tensor = |ty: &Type, role: &str| -> Result<i64> {
        let value = Value { name: Some(format!("{name}_{role}").into()), ..Value::new(ty.clone()) };
        let fields = tensor::write(&value, parameters::write(&value)?, None)?;
        tensors.push(shared.builder.table("Tensor", &fields)?);
        Ok(tensors.len() as i64 - 1)
    };
    let mut outputs = subgraph.indices(model, &op.results)?;
    for (position, &value) in captured.iter().enumerate().filter(|_| op.name == "tfl.while") {
        outputs.push(add_tensor(&model[value].ty, &format!("carried_{position}"))?);
    }
    set("outputs", Attr::ints(outputs, Scalar::I32));
    let intermediates: Vec<i64> = match kept.get("intermediates").and_then(Attr::as_ints) {
        Some(kept) => {
            kept.into_iter().map(|tensor| subgraph.renumber_attr(tensor)).collect::<Result<_>>()?
        }
        None => {
            let types = options::INTERMEDIATES
                .iter()
                .filter_map(|&role| Some((op.attr(role)?.as_type()?, role)));
            types.map(|(ty, role)| add_tensor(ty, role)).collect::<Result<_>>()?
        }
    };
    if !intermediates.is_empty() {
        set("intermediates", Attr::ints(intermediates, Scalar::I32));
    }
    set("custom_options", Attr::Unit);
    let options = op
        .attr("custom_option")
        .or(kept.get("custom_options"))
        .map(|attr| attr.as_blob().ok_or_else(|| Error::new("its `custom_option` is not bytes")))
        .transpose()?;
    let Some(options) = options.filter(|options| !options.is_empty()) else {
        return shared.builder.table("Operator", &fields).map(Operator::Encoded);
    };
    Ok(Operator::Custom(Box::new(CustomOperator {
        fields,
        options,
        options_outside: op.attr(kept::OUTSIDE_OPTIONS).is_some(),
        is_dispatch: op.text("custom_code") == Some(trailer::DISPATCH_OP),
    })))
}

/// The subgraph of each region, and the outer values that the op must now pass to them.
fn write_regions(
    shared: &mut Shared,
    op: &Op,
    name: Arguments,
) -> Result<(Vec<usize>, Vec<ValueId>)> {
    let model = shared.model;
    if op.regions.is_empty() {
        return Ok(Default::default());
    }
    let mut captured = captured(model, &op.blocks().collect::<Vec<_>>());
    captured.retain(|&value| !is_constant(model, value));
    if !captured.is_empty() && !matches!(op.name.as_str(), "tfl.while" | "tfl.if") {
        fail!("its regions use values from outside, which TFLite cannot pass to them");
    }
    let mut subgraphs = Vec::new();
    for (position, region) in op.regions.iter().enumerate() {
        let callee = ops::forwarded_callee(model, region).filter(|_| captured.is_empty());
        if let Some(&subgraph) = callee.and_then(|callee| shared.subgraph_of.get(callee)) {
            subgraphs.push(subgraph);
            continue;
        }
        let &[block] = region.as_slice() else { fail!("each of its regions must have one block") };
        let inputs = [model[block].arguments.as_slice(), &captured].concat();
        let is_loop_body = op.name == "tfl.while" && position == 1;
        let subgraph = body(
            shared,
            block,
            &inputs,
            if is_loop_body { &captured } else { &[] },
            &format!("{name}_region_{position}"),
        )?;
        shared.subgraphs.push(Some(subgraph));
        subgraphs.push(shared.subgraphs.len() - 1);
    }
    Ok((subgraphs, captured))
}
