//! Conversions between float and integers that undo each other.

use super::{Code, Finding, Subject};
use crate::ir::{Model, OpId, ValueId};
use crate::ops;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    ToInteger,
    ToFloat,
}

/// None unless the op quantizes or dequantizes an activation.
pub fn direction(model: &Model, id: OpId) -> Option<Direction> {
    let op = &model[id];
    let (&[from], &[to]) = (&*op.operands, &*op.results) else { return None };
    let converts = ["quantize", ".qcast", ".dcast"].iter().any(|end| op.name.ends_with(end));
    if !converts || ops::stored_weight(model, from).is_some() {
        return None;
    }
    match [from, to].map(|value| model[value].ty.quantized().is_some()) {
        [false, true] => Some(Direction::ToInteger),
        [true, false] => Some(Direction::ToFloat),
        _ => None,
    }
}

struct Pairs<'m> {
    model: &'m Model,
    /// The conversions that read each value.
    readers: FxHashMap<ValueId, Vec<OpId>>,
}

impl Pairs<'_> {
    /// The conversion that gives `from`, and one that undoes it on `to`, which has its data.
    fn across(&self, from: ValueId, to: ValueId) -> Option<(OpId, OpId)> {
        let (readers, first) = (self.readers.get(&to)?, self.model[from].producer?);
        let way = direction(self.model, first)?;
        Some((first, *readers.iter().find(|&&op| direction(self.model, op) != Some(way))?))
    }

    fn describe(&self, first: OpId, second: OpId, between: &str) -> String {
        let (first, second) = (&self.model[first], &self.model[second]);
        let (start, end) = (&self.model[first.operands[0]].ty, &self.model[second.results[0]].ty);
        let remedy = match start.quantized() {
            None => "together they only add rounding error",
            Some(_) if start.element() == end.element() => "the values come back as they were",
            Some(_) => "one `quantize` would do",
        };
        let (first, second) = (ops::short_name(first), ops::short_name(second));
        format!("`{first}` is followed by `{second}`{between}: {remedy}")
    }
}

pub fn find(subject: &Subject) -> Vec<Finding> {
    let model = subject.model;
    let mut pairs = Pairs { model, readers: FxHashMap::default() };
    let all = subject.functions.iter().flat_map(|(_, ops)| ops);
    for &op in all.filter(|&&op| direction(model, op).is_some()) {
        pairs.readers.entry(model[op].operands[0]).or_default().push(op);
    }
    let by_name: FxHashMap<&str, OpId> = (subject.functions.iter())
        .filter_map(|&(function, _)| Some((model[function].text("sym_name")?, function)))
        .collect();
    let mut findings = Vec::new();
    let functions = subject.functions.iter().enumerate().filter(|_| !pairs.readers.is_empty());
    for (function, id) in functions.flat_map(|(at, (_, ops))| ops.iter().map(move |&op| (at, op))) {
        let op = &model[id];
        let mut report = |(first, second), between: &str, ops| {
            let message = pairs.describe(first, second, between);
            findings.push(Finding { code: Code::NeedlessConversion, message, function, ops });
        };
        if let Some(way) = direction(model, id)
            && let Some(first) = model[op.operands[0]].producer
            && direction(model, first).is_some_and(|other| other != way)
        {
            report((first, id), "", vec![first, id]);
        }
        let called = ops::callees(model, op).filter_map(|(_, name)| by_name.get(name));
        for block in called.flat_map(|&callee| model[callee].blocks()).chain(op.blocks()) {
            let between = format!(" across `{}`", ops::short_name(op));
            let returned = model[block].ops.last().map_or(&[][..], |&last| &model[last].operands);
            // From the end, since an `if` keeps its condition to itself.
            let inward = op.operands.iter().rev().zip(model[block].arguments.iter().rev());
            for pair in inward.filter_map(|(&from, &to)| pairs.across(from, to)) {
                report(pair, &between, vec![pair.0, id]);
            }
            for pair in
                returned.iter().zip(&op.results).filter_map(|(&from, &to)| pairs.across(from, to))
            {
                report(pair, &between, vec![id, pair.1]);
            }
        }
    }
    findings.dedup();
    findings
}
