//! Ops that structure a graph rather than compute: terminators, wrappers and calls.

use crate::ir::{Attr, BlockId, CALL, Model, Name, Op, OpId, ValueId};
use crate::limits;

/// Ends a block and hands values to the enclosing op.
#[inline]
pub fn is_terminator(op: &Op) -> bool {
    op.results.is_empty() && is_terminator_name(&op.name)
}

/// With or without its dialect.
pub fn is_terminator_name(name: &str) -> bool {
    let ends_in = |end: &&str| {
        name.strip_suffix(end).is_some_and(|start| start.is_empty() || start.ends_with('.'))
    };
    ["return", "yield", "Yield", "fetch", "return_v1", "terminator"].iter().any(ends_in)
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

/// Its results are its terminator's operands, though its ops may run elsewhere.
pub fn passes_through(model: &Model, op: OpId) -> bool {
    const NAMES: [&str; 3] = ["tf_device.launch", "tf_device.cluster", "tf_executor.island"];
    !model[op].regions.is_empty()
        && (NAMES.contains(&model[op].name.as_str()) || is_transparent(model, op))
}

/// It only pairs the two ends of a loop. Data flows the other way.
pub fn closes_loop(model: &Model, value: ValueId) -> bool {
    model[value].ty.element_text() == Some("!tf_executor.token")
}

/// The value that `value` stands for, looking into transparent ops.
pub fn origin(model: &Model, value: ValueId) -> ValueId {
    look_through(model, value, is_transparent)
}

/// As [`origin`], but through every op that [passes it on](passes_through).
pub fn source(model: &Model, value: ValueId) -> ValueId {
    look_through(model, value, passes_through)
}

fn look_through(
    model: &Model,
    mut value: ValueId,
    passes: impl Fn(&Model, OpId) -> bool,
) -> ValueId {
    for _ in 0..limits::NESTING.most {
        let Some(op) = model[value].producer.filter(|&op| passes(model, op)) else { break };
        let position = value.index() - model[op].results[0].index();
        match model
            .terminator(op)
            .filter(|last| is_terminator(last))
            .and_then(|last| last.operands.get(position))
        {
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

/// Its regions only say how to combine single elements, as a reduction's do.
pub fn has_scalar_body(op: &Op) -> bool {
    op.dialect().ends_with("hlo")
        && !["while", "if", "case"].iter().any(|end| op.name.ends_with(end))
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
