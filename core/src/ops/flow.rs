//! Ops that structure a graph rather than compute: terminators, wrappers and calls.

use crate::ir::{Attr, BlockId, CALL, Model, Name, Op, OpId, ValueId};
use crate::limits;

/// Ends a block and hands values to the enclosing op.
#[inline]
pub fn is_terminator(op: &Op) -> bool {
    op.results.is_empty() && is_terminator_name(&op.name)
}

pub fn is_terminator_name(name: &str) -> bool {
    [".return", ".yield", ".Yield", ".fetch", ".return_v1"].iter().any(|end| name.ends_with(end))
}

/// The one op inside an island or control node that exists only to give it control edges.
#[inline]
pub fn wrapped(model: &Model, wrapper: OpId) -> Option<OpId> {
    let op = &model[wrapper];
    if op.regions.is_empty()
        || !matches!(op.name.as_str(), "tf_executor.island" | "tfl.control_node")
    {
        return None;
    }
    let mut children = model.children(wrapper);
    let (inner, last) = (children.next()?, children.next()?);
    (children.next().is_none() && is_terminator(&model[last])).then_some(inner)
}

/// Its ops belong to the enclosing graph, and its results are its terminator's operands.
#[inline]
pub fn is_transparent(model: &Model, op: OpId) -> bool {
    !model[op].regions.is_empty()
        && (model[op].name == "tf_executor.graph" || wrapped(model, op).is_some())
}

/// The value that `value` stands for, looking into transparent ops.
pub fn origin(model: &Model, mut value: ValueId) -> ValueId {
    for _ in 0..limits::NESTING.most {
        let Some(op) = model[value].producer.filter(|&op| is_transparent(model, op)) else { break };
        let position = value.index() - model[op].results[0].index();
        match model.terminator(op).and_then(|last| last.operands.get(position)) {
            Some(&inner) if !model[value].ty.is_control() => value = inner,
            _ => break,
        }
    }
    value
}

/// The symbols that an op names, each with the attribute that names it.
pub fn references(op: &Op) -> impl Iterator<Item = (&str, &str)> {
    op.all_attrs().flat_map(|(key, attr)| {
        let items = if let Attr::Array(items) = attr { items } else { std::slice::from_ref(attr) };
        let is_reference =
            move |item: &&Attr| matches!(item, Attr::Symbol(_)) || key == "session_init_function";
        items.iter().filter(is_reference).filter_map(|item| Some((key.as_str(), item.as_str()?)))
    })
}

/// The function that a region only forwards its arguments to.
pub fn forwarded_callee<'m>(model: &'m Model, region: &[BlockId]) -> Option<&'m str> {
    let &[block] = region else { return None };
    let &[call, last] = model[block].ops.as_slice() else { return None };
    let (call, last) = (&model[call], &model[last]);
    let forwards = *call.operands == *model[block].arguments && call.results == last.operands;
    call.text("callee").filter(|_| call.name == CALL && forwards)
}

/// The runtime keeps such ops in their order, whatever their operands allow.
pub fn has_side_effects(model: &Model, op: &Op) -> bool {
    let is_resource = |&value: &ValueId| {
        model[value].ty.element_text().is_some_and(|text| text.starts_with("!tf_type.resource"))
    };
    matches!(op.name.as_str(), "tf.If" | "tfl.if" | "tfl.while" | "tfl.call_once")
        || op.operands.iter().chain(&op.results).any(is_resource)
}

/// What an op uses one of its several regions for.
pub fn region_name(op: &Op, index: usize) -> Name {
    let name = op.name.to_ascii_lowercase();
    let names: &[&str] = match () {
        _ if name.contains("while") => &["condition", "body"],
        _ if name.ends_with("if") || name.ends_with("ifregion") => &["then", "else"],
        _ => &[],
    };
    names.get(index).map_or_else(|| format!("region {index}").into(), |&name| name.into())
}

/// The functions that an op calls, each with what it calls it for.
pub fn callees<'m>(model: &'m Model, op: &'m Op) -> impl Iterator<Item = (Name, &'m str)> {
    let forwarded = op.regions.iter().enumerate().filter_map(|(index, region)| {
        Some((region_name(op, index), forwarded_callee(model, region)?))
    });
    references(op).map(|(role, callee)| (role.into(), callee)).chain(forwarded)
}
