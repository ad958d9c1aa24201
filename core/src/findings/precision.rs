//! What a model computes in, and the ops that depart from it.

use super::conversions::{self, Direction};
use super::{Code, Finding, Subject, kinds};
use crate::format::{count, counted};
use crate::ir::{Model, OpId, ValueId};
use crate::ops::{self, PrecisionClass};
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
enum Arithmetic {
    Float,
    Hybrid,
    Integer,
}

/// None for an op that only converts, decodes or looks up a weight, calls others, or works on indices.
fn arithmetic(subject: &Subject, id: OpId) -> Option<Arithmetic> {
    let (model, op) = (subject.model, &subject.model[id]);
    let arithmetic = match (subject.precision)(id).class {
        PrecisionClass::Float | PrecisionClass::Reduced => Arithmetic::Float,
        PrecisionClass::Hybrid => Arithmetic::Hybrid,
        // Such as a detector's post-processing, which dequantizes its operands itself.
        _ if op.name == ops::CUSTOM
            && op.results.iter().any(|&result| ops::is_f32(model, result)) =>
        {
            Arithmetic::Float
        }
        PrecisionClass::Quantized | PrecisionClass::Quantized16 => Arithmetic::Integer,
        PrecisionClass::Conversion | PrecisionClass::Other => return None,
    };
    let reads_table = ops::is_lookup(op)
        && op
            .operands
            .iter()
            .any(|&value| ops::is_weight(model, value) && model[value].ty.quantized().is_some());
    let is_idle = reads_table
        || conversions::direction(model, id).is_some()
        || matches!(ops::short_name(op), "quantize" | "shape" | "rank" | "stats" | "densify")
        || (op.dialect() != "stablehlo" && !op.regions.is_empty())
        || ops::callees(model, op).next().is_some();
    (!is_idle).then_some(arithmetic)
}

fn with_arithmetic(subject: &Subject, ops: &[OpId], wanted: Arithmetic) -> Vec<OpId> {
    ops.iter().copied().filter(|&op| arithmetic(subject, op) == Some(wanted)).collect()
}

pub fn find(subject: &Subject) -> Vec<Finding> {
    let model = subject.model;
    let mut all = subject.functions.iter().flat_map(|(_, ops)| ops);
    let has_integers = all.any(|&op| arithmetic(subject, op) == Some(Arithmetic::Integer));
    let mut findings = Vec::new();
    for (function, (_, ops)) in subject.functions.iter().enumerate() {
        let hybrid = with_arithmetic(subject, ops, Arithmetic::Hybrid);
        if !hybrid.is_empty() {
            let message = format!(
                "{} with integer weights and float activations: {}",
                counted(hybrid.len() as u64, "op"),
                kinds(model, &hybrid)
            );
            findings.push(Finding { code: Code::HybridOp, message, function, ops: hybrid });
        }
        if !has_integers {
            continue;
        }
        let converted = |wanted| {
            ops.iter().filter(move |&&op| conversions::direction(model, op) == Some(wanted))
        };
        let dequantized: FxHashSet<ValueId> =
            converted(Direction::ToFloat).map(|&op| model[op].results[0]).collect();
        let quantized: FxHashSet<ValueId> =
            converted(Direction::ToInteger).map(|&op| model[op].operands[0]).collect();
        for island in connected(model, &with_arithmetic(subject, ops, Arithmetic::Float)) {
            let members = || island.iter().map(|&op| &model[op]);
            let follows = members().flat_map(|op| &op.operands).any(|at| dequantized.contains(at));
            let precedes = members().flat_map(|op| &op.results).any(|at| quantized.contains(at));
            let place = match (follows, precedes) {
                (true, true) => "between integer ops",
                (true, false) => "after the integer ops",
                (false, true) => "before the integer ops",
                (false, false) => "beside the integer ops",
            };
            let size = counted(island.len() as u64, "float op");
            let message = format!("{size} {place}: {}", kinds(model, &island));
            findings.push(Finding { code: Code::FloatIsland, message, function, ops: island });
        }
    }
    findings
}

/// The ops in groups that values join, in the order of their first ops.
fn connected(model: &Model, ops: &[OpId]) -> Vec<Vec<OpId>> {
    let places: FxHashMap<OpId, usize> = ops.iter().copied().zip(0..).collect();
    let mut sets = UnionFind::new(ops.len());
    for (place, &op) in ops.iter().enumerate() {
        for &operand in &model[op].operands {
            let producer = model[ops::origin(model, operand)].producer;
            producer.and_then(|op| places.get(&op)).map(|&other| sets.union(place, other));
        }
    }
    let mut groups = vec![Vec::new(); ops.len()];
    sets.into_labeling().into_iter().zip(ops).for_each(|(set, &op)| groups[set].push(op));
    groups.retain(|group| !group.is_empty());
    groups.sort_by_key(|group| places[&group[0]]);
    groups
}

/// One line that says what the model really is.
pub fn verdict(subject: &Subject) -> String {
    let model = subject.model;
    let all: Vec<OpId> = subject.functions.iter().flat_map(|(_, ops)| ops).copied().collect();
    let [float, hybrid, integer] = [Arithmetic::Float, Arithmetic::Hybrid, Arithmetic::Integer]
        .map(|wanted| with_arithmetic(subject, &all, wanted));
    let total = (float.len() + hybrid.len() + integer.len()) as u64;
    let labels = |ops: &[OpId]| {
        let mut counts = BTreeMap::<&str, usize>::new();
        ops.iter().for_each(|&op| *counts.entry(&(subject.precision)(op).label).or_default() += 1);
        let mut labels: Vec<&str> = counts.keys().copied().collect();
        labels.sort_by_key(|label| std::cmp::Reverse(counts[label]));
        labels.join(" and ")
    };
    let of_total =
        |ops: &[OpId]| format!("{} of {}", count(ops.len() as u64), counted(total, "op"));
    let is_reduced = |op: &OpId| (subject.precision)(*op).label.ends_with(" weights");
    let reduced: Vec<OpId> = float.iter().copied().filter(is_reduced).collect();
    if total == 0 {
        "No op here computes on float or quantized values.".into()
    } else if integer.len() as u64 == total {
        let ends = subject.functions.first().map_or("", |&(main, _)| float_ends(model, main));
        format!("Fully {}: every op computes in integers.{ends}", labels(&integer))
    } else if !integer.is_empty() {
        let rest = [(float.len(), "float"), (hybrid.len(), "hybrid")].into_iter();
        let rest = rest
            .filter(|(ops, _)| *ops > 0)
            .map(|(ops, kind)| format!("{} in {kind}", count(ops as u64)));
        let rest = rest.collect::<Vec<_>>().join(" and ");
        format!("Only partly {}: integers in {}, {rest}.", labels(&integer), of_total(&integer))
    } else if !hybrid.is_empty() {
        let weights = labels(&hybrid).replace("hybrid ", "");
        format!(
            "Dynamic range: {weights} weights in {}, but every activation is float.",
            of_total(&hybrid)
        )
    } else if !reduced.is_empty() {
        format!(
            "Float, stored smaller: {} in {}, but all compute in float.",
            labels(&reduced),
            of_total(&reduced)
        )
    } else if all.iter().any(|&op| conversions::direction(model, op).is_some()) {
        format!(
            "Float: some values pass through integers, but every op computes in {}.",
            labels(&float)
        )
    } else {
        format!("Float: nothing is quantized, and every op computes in {}.", labels(&float))
    }
}

fn float_ends(model: &Model, function: OpId) -> &'static str {
    let has_float = |values: &[ValueId]| values.iter().any(|&value| model[value].ty.is_float());
    let outputs = model.terminator(function).map_or(&[][..], |last| &last.operands);
    match (has_float(model.arguments(function)), has_float(outputs)) {
        (true, true) => " Its inputs and outputs are float.",
        (true, false) => " Its inputs are float.",
        (false, true) => " Its outputs are float.",
        (false, false) => "",
    }
}
