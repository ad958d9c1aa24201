//! TAC's choice of one alternative for each call, with the weaknesses that it has there.

use super::{COST, INTERFACE, Label, functions, hardware};
use crate::ir::{Attr, CALL, Model, Name, OpId, RETURN, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, VecDeque};

#[derive(Clone)]
pub struct Alternative {
    pub function: OpId,
    pub label: Label,
    pub cost: f64,
}

pub fn by_name(model: &Model, module: OpId) -> FxHashMap<Name, OpId> {
    let named = |function: OpId| Some((model[function].text("sym_name")?.into(), function));
    functions(model, module).into_iter().filter_map(named).collect()
}

pub fn calls(model: &Model, module: OpId) -> Vec<OpId> {
    let all = functions(model, module)
        .into_iter()
        .flat_map(|function| model.descendants(function, |_| true));
    all.filter(|&op| model[op].name == CALL).collect()
}

/// By interface.
pub fn alternatives(model: &Model, module: OpId) -> FxHashMap<Name, Vec<Alternative>> {
    let mut found: FxHashMap<Name, Vec<_>> = FxHashMap::default();
    for function in functions(model, module) {
        let cost = model[function].attr(COST).and_then(Attr::as_number);
        if let (Some(interface), Some(label), Some(cost)) =
            (model[function].text(INTERFACE), Label::of(model, function), cost)
        {
            found.entry(interface.into()).or_default().push(Alternative { function, label, cost });
        }
    }
    found
}

struct Picker<'m> {
    model: &'m Model,
    /// By call.
    choices: FxHashMap<OpId, &'m [Alternative]>,
}

impl Picker<'_> {
    /// A choice's score, and the choice that it wants of each call that feeds it. It looks back
    /// one call only, and charges a producer once for each operand that it gives.
    fn view(&self, call: OpId, choice: usize) -> (f64, Vec<(OpId, usize)>) {
        let (model, own) = (self.model, &self.choices[&call][choice]);
        let mut fed: BTreeMap<OpId, Vec<ValueId>> = BTreeMap::new();
        for &value in &model[call].operands {
            let producer =
                model[value].producer.filter(|producer| self.choices.contains_key(producer));
            producer.into_iter().for_each(|producer| fed.entry(producer).or_default().push(value));
        }
        let (mut score, mut wanted) = (own.cost, Vec::new());
        for (producer, values) in fed {
            let (transfer, conversion) = (
                hardware::transfer_cost(model, &values),
                hardware::conversion_costs(model, &values),
            );
            let cost = |other: &Alternative| {
                let [from, to] =
                    [other, own].map(|side| usize::from(hardware::form(side.label.inference_type)));
                let moved = if other.label.device == own.label.device { 0.0 } else { transfer };
                other.cost
                    + moved
                    + if from == to { 0.0 } else { conversion[from].max(conversion[to]) }
            };
            let (best, cost) = least(self.choices[&producer].iter().map(cost));
            score += cost * values.len() as f64;
            wanted.push((producer, best));
        }
        (score, wanted)
    }

    /// None where two calls want different things of a third.
    fn decide(&self, outputs: Vec<OpId>) -> Option<FxHashMap<OpId, usize>> {
        let best = |call: OpId| {
            (call, least((0..self.choices[&call].len()).map(|choice| self.view(call, choice).0)).0)
        };
        let mut pending: VecDeque<(OpId, usize)> = outputs.into_iter().map(best).collect();
        let mut decided: FxHashMap<OpId, usize> = pending.iter().copied().collect();
        while let Some((call, choice)) = pending.pop_front() {
            for (producer, wanted) in self.view(call, choice).1 {
                match decided.insert(producer, wanted) {
                    None => pending.push_back((producer, wanted)),
                    Some(earlier) if earlier != wanted => return None,
                    Some(_) => {}
                }
            }
        }
        Some(decided)
    }
}

/// The first of equals.
fn least(costs: impl Iterator<Item = f64>) -> (usize, f64) {
    costs.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
}

pub fn pick(model: &mut Model, module: OpId) {
    let alternatives = alternatives(model, module);
    let with_choices =
        |call: OpId| Some((call, alternatives.get(model[call].text(INTERFACE)?)?.as_slice()));
    let picker = Picker {
        model,
        choices: calls(model, module).into_iter().filter_map(with_choices).collect(),
    };
    let returns =
        functions(model, module).into_iter().filter_map(|function| model.terminator(function));
    let returned = returns.filter(|last| last.name == RETURN).flat_map(|last| &last.operands);
    let mut outputs: Vec<OpId> = returned
        .filter_map(|&value| model[value].producer)
        .filter(|call| picker.choices.contains_key(call))
        .collect();
    outputs.sort_unstable();
    outputs.dedup();
    let decided = picker.decide(outputs).unwrap_or_default();
    let picked: Vec<_> = decided
        .into_iter()
        .map(|(call, choice)| (call, picker.choices[&call][choice].clone()))
        .collect();
    for (call, Alternative { function, label, .. }) in picked {
        let callee = Attr::Symbol(model[function].text("sym_name").unwrap_or_default().into());
        model[call].attributes.remove("callee");
        model[call].properties.set("callee", callee);
        label.write(&mut model[call]);
    }
}

/// Drops the alternatives that nothing calls.
pub fn drop_unused(model: &mut Model, module: OpId) {
    loop {
        let named = |key| {
            calls(model, module)
                .into_iter()
                .filter_map(|call| model[call].text(key))
                .collect::<FxHashSet<_>>()
        };
        let (callees, interfaces) = (named("callee"), named(INTERFACE));
        let is_unused = |&function: &OpId| {
            let (name, interface) =
                (model[function].text("sym_name"), model[function].text(INTERFACE));
            interface.is_some_and(|interface| interfaces.contains(interface))
                && !name.is_some_and(|name| callees.contains(name))
        };
        let unused: FxHashSet<OpId> =
            functions(model, module).into_iter().filter(is_unused).collect();
        if unused.is_empty() {
            return;
        }
        remove(model, module, &unused);
    }
}

fn remove(model: &mut Model, module: OpId, functions: &FxHashSet<OpId>) {
    for block in model[module].blocks().collect::<Vec<_>>() {
        model[block].ops.retain(|op| !functions.contains(op));
    }
}

/// Puts each raised function that is called once in the place of its call.
pub fn inline(model: &mut Model, module: OpId) {
    let mut by_name = by_name(model, module);
    let mut called = FxHashSet::default();
    for name in calls(model, module).into_iter().filter_map(|call| model[call].text("callee")) {
        by_name.remove(if called.insert(name) { "" } else { name });
    }
    let (mut map, mut inlined) = (FxHashMap::<ValueId, ValueId>::default(), FxHashSet::default());
    let hosts = functions(model, module)
        .into_iter()
        .filter(|&function| model[function].attr(INTERFACE).is_none());
    let mut blocks: Vec<_> = hosts.flat_map(|function| model[function].blocks()).collect();
    while let Some(block) = blocks.pop() {
        let mut pending = std::mem::take(&mut model[block].ops);
        pending.reverse();
        while let Some(id) = pending.pop() {
            let callee = model[id].text("callee").filter(|_| model[id].attr(INTERFACE).is_some());
            let callee = callee
                .and_then(|name| by_name.get(name).copied())
                .filter(|&op| model[op].blocks().count() == 1);
            let Some(callee) = callee.filter(|&callee| inlined.insert(callee)) else {
                for index in 0..model[id].operands.len() {
                    // A value passes through at most one call and one return for each function.
                    for _ in 0..=2 * inlined.len() {
                        let Some(&next) = map.get(&model[id].operands[index]) else { break };
                        model[id].operands[index] = next;
                    }
                }
                blocks.extend(model[id].blocks());
                model[block].ops.push(id);
                continue;
            };
            let returned = model.terminator(callee).map_or(&[][..], |last| &last.operands);
            map.extend(
                model.arguments(callee).iter().copied().zip(model[id].operands.iter().copied()),
            );
            map.extend(model[id].results.iter().copied().zip(returned.iter().copied()));
            let body: Vec<OpId> = model.children(callee).rev().skip(1).collect();
            // Two functions may have used one name.
            for value in body.iter().flat_map(|&op| model[op].results.clone()).collect::<Vec<_>>() {
                model[value].label = None;
            }
            pending.extend(body);
        }
    }
    remove(model, module, &inlined);
}
