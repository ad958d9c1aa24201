//! Each raised function again for the other devices and in float, and what each costs.

use super::{
    COST, DEVICE, INFERENCE_TYPE, INTERFACE, Label, functions, hardware, is_quantized, is_work,
};
use crate::edit::Editor;
use crate::ir::{Model, Name, Op, OpId, Value, ValueId};
use crate::ops::{self, InferenceType};
use crate::place::rewrite::draft::{Draft, Twins, claim_results, release_labels};
use crate::place::rewrite::retype;
use crate::place::{HOST, graph};
use rustc_hash::{FxHashMap, FxHashSet};

/// Where and how TAC tries something of this inference type.
pub fn labels(devices: &[Name], own: InferenceType) -> Vec<Label> {
    let types = match own {
        InferenceType::Unknown => vec![],
        _ if is_quantized(own) => vec![InferenceType::Float, own],
        _ => vec![InferenceType::Float],
    };
    let on = |device: &Name| {
        types
            .iter()
            .map(|&inference_type| Label { device: device.clone(), inference_type })
            .collect::<Vec<_>>()
    };
    devices.iter().flat_map(on).collect()
}

/// Drafts the ops with a dequantize before and a quantize after each quantized one.
pub fn in_float(editor: &mut Editor, ops: &[OpId]) -> Vec<OpId> {
    let (mut twins, mut converted) = (Twins::default(), Vec::new());
    for &id in ops {
        let Some(replacement) = Draft::run(editor, &twins, true, id, retype::in_float) else {
            converted.push(id);
            continue;
        };
        let ends =
            replacement.ops.iter().map(|&new| &editor[new]).filter(|op| op.name == ops::QUANTIZE);
        let ends = ends.filter(|quantize| !range_is_activation(editor, id, quantize.results[0]));
        twins.extend(ends.map(|quantize| (quantize.results[0], quantize.operands[0])));
        release_labels(editor, id);
        converted.extend(replacement.ops);
    }
    converted
}

/// Converters drop a ReLU where the result's range clips as it would, so that rounding must stay.
fn range_is_activation(model: &Model, op: OpId, result: ValueId) -> bool {
    let starts_at_zero = model[result].ty.quantized().is_some_and(|quantized| {
        quantized.scales.as_ref().is_some_and(|scales| scales.zero_points == [quantized.range.0])
    });
    starts_at_zero && model[op].text("fused_activation_function") == Some("NONE")
}

/// The CPU takes whatever it is given.
pub fn takes_all(model: &Model, ops: &[OpId], device: &str) -> bool {
    device == HOST || ops.iter().all(|&op| hardware::refusal(model, op, device).is_none())
}

pub fn add(editor: &mut Editor, module: OpId, devices: &[Name]) {
    let raised = functions(editor, module).into_iter().filter_map(|function| {
        let interface = Name::from(editor[function].text(INTERFACE)?);
        Some((function, interface, Label::of(editor, function)?))
    });
    let raised: Vec<_> = raised.collect();
    let key = |interface: &str, label: &Label| label.function_name(interface);
    let mut present: FxHashSet<String> =
        raised.iter().map(|(_, interface, label)| key(interface, label)).collect();
    for (function, interface, own) in raised {
        for label in labels(devices, own.inference_type) {
            let name = key(&interface, &label);
            if !present.insert(name.clone()) {
                continue;
            }
            let copy = deep_copy(editor.model_mut(), function, &mut FxHashMap::default());
            let to_float =
                is_quantized(own.inference_type) && label.inference_type == InferenceType::Float;
            if convert(editor, copy, &label, to_float) {
                let model = editor.model_mut();
                model[copy].properties.set("sym_name", name.as_str().into());
                model[copy].attributes.remove(COST);
                label.write(&mut model[copy]);
                super::raise::append(model, module, copy);
            }
        }
        // A function with a cost has been through all this.
        if editor[function].attr(COST).is_none() {
            convert(editor, function, &own, false);
        }
    }
}

/// Rewrites and labels a function's ops. Returns whether the device then takes them all.
fn convert(editor: &mut Editor, function: OpId, label: &Label, to_float: bool) -> bool {
    let mut is_taken = true;
    for block in editor[function].blocks().collect::<Vec<_>>() {
        let mut ops = editor[block].ops.clone();
        ops.iter().for_each(|&op| _ = editor.model_mut()[op].attributes.remove(INFERENCE_TYPE));
        if to_float {
            ops = in_float(editor, &ops);
        }
        ops = hardware::rewritten(editor, &ops, &label.device);
        claim_results(editor, &ops);
        let model = editor.model_mut();
        ops = without_leftovers(model, ops);
        is_taken &= takes_all(model, &ops, &label.device);
        for &op in &ops {
            if is_work(&model[op]) && model[op].attr(INTERFACE).is_none() {
                label.write(&mut model[op]);
            }
        }
        model[block].ops = ops;
    }
    is_taken
}

/// Without what rewrites leave unused.
pub fn without_leftovers(model: &Model, mut ops: Vec<OpId>) -> Vec<OpId> {
    let may_go =
        |op: &Op| ops::is_constant(op) || op.name == ops::QUANTIZE || op.name == "tfl.slice";
    let mut used = FxHashSet::default();
    ops.reverse();
    ops.retain(|&id| {
        let is_kept =
            !may_go(&model[id]) || model[id].results.iter().any(|value| used.contains(value));
        used.extend(graph::operands(model, id).filter(|_| is_kept));
        is_kept
    });
    ops.reverse();
    ops
}

/// Recurses no deeper than regions nest.
fn deep_copy(model: &mut Model, id: OpId, map: &mut FxHashMap<ValueId, ValueId>) -> OpId {
    let mut op = model[id].clone();
    let fresh = |model: &mut Model, map: &mut FxHashMap<_, _>, value: &mut ValueId| {
        let copy = model.add_value(Value { producer: None, ..model[*value].clone() });
        map.insert(std::mem::replace(value, copy), copy);
    };
    op.operands.iter_mut().for_each(|value| *value = map.get(value).copied().unwrap_or(*value));
    op.results.iter_mut().for_each(|value| fresh(model, map, value));
    for block in op.regions.iter_mut().flatten() {
        let (mut arguments, ops) = (model[*block].arguments.clone(), model[*block].ops.clone());
        arguments.iter_mut().for_each(|value| fresh(model, map, value));
        let ops = ops.into_iter().map(|inner| deep_copy(model, inner, map)).collect();
        *block = model.add_block(arguments, ops);
    }
    model.add_op(op)
}

/// A function that has a cost keeps it.
pub fn add_costs(model: &mut Model, module: OpId) {
    for function in functions(model, module) {
        let op = &model[function];
        let (Some(device), Some(_), None) = (op.text(DEVICE), op.attr(INTERFACE), op.attr(COST))
        else {
            continue;
        };
        let cost = match hardware::NAMES.contains(&device) {
            true => {
                hardware::total_cost(model, &model.children(function).collect::<Vec<_>>(), device)
                    as f32
            }
            false => hardware::NO_FORMULA,
        };
        model[function].attributes.set(COST, super::cost_attr(cost));
    }
}
