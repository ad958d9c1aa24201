//! Turns each cluster of ops with one device and inference type into a function.

use super::clusters::{self, FINGERPRINT};
use super::{INTERFACE, Label, Options, functions};
use crate::ir::{
    Attr, BlockId, CALL, FUNCTION, Model, Op, OpId, RETURN, Scalar, TypeKind, Value, ValueId,
};
use crate::ops;
use crate::place::{HOST, graph};
use rustc_hash::{FxHashMap, FxHashSet};

const COMPILER_VERSION: &str = "tac.delegate_compiler_version";

/// A cluster, or one op that joins none.
struct Unit {
    ops: Vec<OpId>,
    /// That of its first op.
    label: Option<Label>,
}

/// A block's ops, in an order in which they can run.
fn units(
    model: &Model,
    block: BlockId,
    options: &Options,
    label: &dyn Fn(OpId) -> Option<Label>,
) -> Vec<Unit> {
    let (listed, mut waits) = (&model[block].ops, graph::Waits::default());
    let (mut node_of, mut last_effect) = (FxHashMap::<OpId, usize>::default(), None);
    for (node, &id) in listed.iter().enumerate() {
        let producers =
            graph::operands(model, id).filter_map(|value| node_of.get(&model[value].producer?));
        let effect = ops::has_side_effects(model, &model[id]).then(|| last_effect.replace(node));
        waits.push(producers.copied().chain(effect.flatten()));
        node_of.insert(id, node);
    }
    let labels: Vec<Option<Label>> = listed.iter().map(|&id| label(id)).collect();
    let unit = |nodes: Vec<usize>| Unit {
        label: labels[nodes[0]].clone(),
        ops: nodes.into_iter().map(|node| listed[node]).collect(),
    };
    clusters::of(model, listed, &waits, &labels, options).into_iter().map(unit).collect()
}

/// Ops and the ops inside them.
fn with_inner(model: &Model, ops: &[OpId]) -> Vec<OpId> {
    ops.iter().flat_map(|&op| [op].into_iter().chain(model.descendants(op, |_| true))).collect()
}

pub fn remap(model: &mut Model, ops: &[OpId], map: &FxHashMap<ValueId, ValueId>) {
    for op in with_inner(model, ops) {
        model[op]
            .operands
            .iter_mut()
            .for_each(|value| *value = map.get(value).copied().unwrap_or(*value));
    }
}

pub fn raise(model: &mut Model, module: OpId, options: &Options) {
    let all = functions(model, module);
    let taken: FxHashSet<String> =
        all.iter().filter_map(|&op| Some(model[op].text(INTERFACE)?.into())).collect();
    let mut names =
        (0..).map(|number| format!("func_{number}")).filter(|name| !taken.contains(name));
    let hosts = all.iter().rev().filter(|&&function| model[function].attr(INTERFACE).is_none());
    let mut pending: Vec<(BlockId, bool)> =
        hosts.flat_map(|&op| model[op].blocks()).map(|block| (block, false)).collect();
    while let Some((block, is_nested)) = pending.pop() {
        let is_on_host = |id: OpId| Label::of(model, id).is_some_and(|label| label.device == HOST);
        let inner = model[block].ops.iter().rev().filter(|&&id| is_on_host(id));
        pending.extend(inner.flat_map(|&id| model[id].blocks().rev()).map(|block| (block, true)));
        let keeps_host_ops = is_nested || options.skip_raise_cpu_ops;
        let label = |id: OpId| {
            let label = Label::of(model, id)
                .filter(|_| model[id].name != CALL && super::is_work(&model[id]));
            label.filter(|label| !(keeps_host_ops && label.device == HOST))
        };
        let units = units(model, block, options, &label);
        let outputs = outputs(model, &units);
        let (mut replaced, mut listed) = (FxHashMap::default(), Vec::new());
        for (unit, outputs) in units.iter().zip(outputs) {
            remap(model, &unit.ops, &replaced);
            let Some((label, interface)) =
                unit.label.as_ref().and_then(|label| Some((label, names.next()?)))
            else {
                listed.extend(&unit.ops);
                continue;
            };
            let (function, call) = outline(model, &unit.ops, &outputs, label, &interface);
            replaced.extend(outputs.into_iter().zip(model[call].results.iter().copied()));
            listed.push(call);
            append(model, module, function);
        }
        // The terminator reads less than all, so it may have come up early.
        listed.sort_by_key(|&op| ops::is_terminator(&model[op]));
        model[block].ops = listed;
    }
}

pub fn append(model: &mut Model, module: OpId, function: OpId) {
    let last = model[module].blocks().next_back();
    if let Some(block) = last {
        model[block].ops.push(function);
    }
}

/// By unit: the values that others read, in the order in which it defines them.
fn outputs(model: &Model, units: &[Unit]) -> Vec<Vec<ValueId>> {
    let mut last_reader = FxHashMap::default();
    for (index, unit) in units.iter().enumerate() {
        last_reader.extend(
            unit.ops.iter().flat_map(|&op| graph::operands(model, op)).map(|value| (value, index)),
        );
    }
    let read_later = |(index, unit): (usize, &Unit)| {
        let results = unit.ops.iter().flat_map(|&op| model[op].results.iter().copied());
        results.filter(|value| last_reader.get(value).is_some_and(|&last| last > index)).collect()
    };
    units.iter().enumerate().map(read_later).collect()
}

/// The new function and the call of it.
fn outline(
    model: &mut Model,
    ops: &[OpId],
    outputs: &[ValueId],
    label: &Label,
    interface: &str,
) -> (OpId, OpId) {
    let all = with_inner(model, ops);
    let arguments =
        all.iter().flat_map(|&op| model[op].blocks()).flat_map(|block| &model[block].arguments);
    let mut seen: FxHashSet<ValueId> =
        all.iter().flat_map(|&op| &model[op].results).chain(arguments).copied().collect();
    let inputs: Vec<ValueId> = all
        .iter()
        .flat_map(|&op| model[op].operands.iter().copied())
        .filter(|&value| seen.insert(value))
        .collect();
    let (input_types, result_types) = (model.types(&inputs), model.types(outputs));
    let arguments = model.add_values(input_types.clone());
    remap(model, ops, &inputs.iter().copied().zip(arguments.iter().copied()).collect());
    let last = model.add_op(Op { operands: outputs.into(), ..Op::new(RETURN) });
    let block = model.add_block(arguments.into(), [ops, &[last]].concat());
    let name = label.function_name(interface);
    let results = model.add_values(result_types.clone());
    for (&result, &output) in results.iter().zip(outputs) {
        model[result].name = model[output].name.clone();
    }
    let ty = TypeKind::Function { inputs: input_types, results: result_types };
    let header = [
        ("sym_name", name.as_str().into()),
        ("sym_visibility", "private".into()),
        ("function_type", Attr::Type(ty.into())),
    ];
    let mut function =
        Op { properties: header.into(), regions: [vec![block]].into(), ..Op::new(FUNCTION) };
    let properties = [("callee", Attr::Symbol(name.into()))].into();
    let mut call = Op { operands: inputs.into(), results, properties, ..Op::new(CALL) };
    for op in [&mut function, &mut call] {
        label.write(op);
        op.attributes.set(INTERFACE, interface.into());
    }
    for key in [COMPILER_VERSION, FINGERPRINT] {
        model[ops[0]]
            .attr(key)
            .into_iter()
            .for_each(|attr| function.attributes.set(key, attr.clone()));
    }
    (model.add_op(function), model.add_op(call))
}

/// Copies constants into the functions that they are passed to. The arguments stay, unused.
pub fn fold_constants(model: &mut Model, module: OpId, is_all: bool) {
    let by_name = super::pick::by_name(model, module);
    let mut calls: FxHashMap<OpId, Vec<OpId>> = FxHashMap::default();
    for call in super::pick::calls(model, module) {
        let callee = model[call].text("callee").and_then(|name| by_name.get(name));
        callee.into_iter().for_each(|&callee| calls.entry(callee).or_default().push(call));
    }
    for function in functions(model, module) {
        // Another call may pass other values.
        let (Some(&[call]), Some(block)) =
            (calls.get(&function).map(Vec::as_slice), model[function].blocks().next())
        else {
            continue;
        };
        let (mut map, mut copies) = (FxHashMap::default(), Vec::new());
        for (value, argument) in
            model[call].operands.clone().into_iter().zip(model[block].arguments.clone())
        {
            let is_small = matches!(model[value].ty.storage(), Some(Scalar::I32 | Scalar::I64));
            let is_folded =
                model[value].ty.is_none() || (ops::is_fixed(model, value) && (is_all || is_small));
            let Some(constant) = model.producer(value).filter(|_| is_folded).cloned() else {
                continue;
            };
            let copy = model.add_value(Value { label: None, ..model[value].clone() });
            copies.push(model.add_op(Op { results: [copy].into(), ..constant }));
            map.insert(argument, copy);
        }
        let body = model[block].ops.clone();
        remap(model, &body, &map);
        model[block].ops = [copies, body].concat();
    }
}
