//! What TAC's devices take, what they charge, and how they rewrite ops. The figures are TAC's.

use super::{is_quantized, is_work};
use crate::edit::Editor;
use crate::ir::{Model, Name, Op, OpId, ValueId};
use crate::ops::{self, InferenceType};
use crate::place::HOST;
use crate::place::rewrite::draft::{Draft, Pattern, Twins, claim_results, release_labels};
use crate::place::rewrite::{arithmetic, movement};

const GPU: &str = "GPU";
const NNAPI: &str = "NNAPI";
pub const NAMES: [&str; 3] = [HOST, GPU, NNAPI];

/// Of an op that a device has no formula for, or of anything on a device that TAC does not know.
pub const NO_FORMULA: f32 = 1e6;
const NO_STATIC_SHAPE: f32 = 1e4;
const NNAPI_ADVANTAGE: f32 = 5.0;

/// What the CPU and the GPU charge for each unit of an op's work.
fn rates(name: &str) -> (Option<f32>, Option<f32>) {
    match name {
        "conv_2d" | "depthwise_conv_2d" | "fully_connected" | "add" | "mul" => {
            (Some(1.0), Some(0.2))
        }
        "concatenation" | "reshape" => (Some(0.5), Some(0.2)),
        "pack" => (Some(0.5), None),
        "abs" | "average_pool_2d" | "cos" | "custom" | "div" | "exp" | "hard_swish" | "log"
        | "logistic" | "max_pool_2d" | "maximum" | "mean" | "minimum" | "mirror_pad" | "pad"
        | "pow" | "prelu" | "relu" | "relu6" | "rsqrt" | "sin" | "slice" | "softmax"
        | "space_to_depth" | "sqrt" | "square" | "squared_difference" | "strided_slice"
        | "tanh" | "transpose" | "transpose_conv" => (None, Some(0.0)),
        _ => (None, None),
    }
}

fn work(model: &Model, op: &Op, name: &str) -> Option<f64> {
    let count = |value: &ValueId| Some(model[*value].ty.element_count()? as f64);
    let result = op.results.first()?;
    match name {
        "add" | "mul" => count(result),
        "concatenation" | "reshape" | "pack" => op.operands.iter().map(count).sum(),
        _ => {
            let places = count(result)? / (*model[*result].ty.shape()?.last()?).max(1) as f64;
            let bias =
                op.operands.get(2).filter(|&&bias| model[bias].ty.is_tensor()).and_then(count);
            Some(
                2.0 * count(op.operands.get(1)?)? * places + bias.and(count(result)).unwrap_or(0.0),
            )
        }
    }
}

fn tfl_name(op: &Op) -> &str {
    op.name.strip_prefix("tfl.").unwrap_or_default()
}

/// Why the device does not take the op.
pub fn refusal(model: &Model, id: OpId, device: &str) -> Option<Name> {
    let (op, reason) = (&model[id], |pieces: &[&str]| Name::from(pieces.concat()));
    if device != GPU || ops::is_conversion(op) || !is_work(op) {
        let is_foreign = device != HOST && is_work(op) && op.dialect() != "tfl";
        return is_foreign.then(|| reason(&["TAC's ", device, " has no `", &op.name, "`"]));
    }
    if rates(tfl_name(op)).1.is_none() {
        return Some(reason(&["TAC's GPU has no `", ops::short_name(op), "`"]));
    }
    let inference_type = ops::inference_type(model, id);
    (inference_type != InferenceType::Float)
        .then(|| reason(&["it is ", inference_type.name(), "; TAC's GPU takes only FLOAT"]))
}

pub fn op_cost(model: &Model, id: OpId, device: &str) -> f32 {
    let (op, name) = (&model[id], tfl_name(&model[id]));
    let priced =
        |rate: f32| work(model, op, name).map_or(NO_STATIC_SHAPE, |work| rate * work as f32);
    let on_cpu =
        |rate| priced(rate) * if is_quantized(ops::inference_type(model, id)) { 0.3 } else { 1.0 };
    match (device, rates(name)) {
        _ if !is_work(op) || ops::is_conversion(op) => 0.0,
        (HOST, (rate, _)) => rate.map_or(NO_FORMULA, on_cpu),
        (NNAPI, (rate, _)) => rate.map_or(NO_FORMULA, on_cpu) / NNAPI_ADVANTAGE,
        (GPU, (_, Some(0.0))) => 0.0,
        (GPU, (_, Some(rate))) => priced(rate),
        _ => NO_FORMULA,
    }
}

pub fn total_cost(model: &Model, ops: &[OpId], device: &str) -> f64 {
    ops.iter().map(|&op| f64::from(op_cost(model, op, device))).sum()
}

/// Of moving tensors to another device. One of no static shape counts as empty.
pub fn transfer_cost(model: &Model, values: &[ValueId]) -> f64 {
    5.0 * values.iter().map(|&value| model[value].ty.byte_size().unwrap_or(0) as f64).sum::<f64>()
        + 10.0
}

/// The classes of inference type that convert to each other at a cost.
pub fn form(inference_type: InferenceType) -> u8 {
    match inference_type {
        InferenceType::Float | InferenceType::Hybrid => 0,
        InferenceType::QuantizedInt8 => 1,
        InferenceType::QuantizedUint8 => 2,
        InferenceType::Unknown => 3,
    }
}

/// By [`form`]. Converting between two costs the dearer.
pub fn conversion_costs(model: &Model, values: &[ValueId]) -> [f64; 4] {
    let elements: f64 =
        values.iter().map(|&value| model[value].ty.element_count().unwrap_or(0) as f64).sum();
    [0.0, 2.0 * elements, 2.0 * elements, NO_FORMULA.into()]
}

fn patterns(device: &str) -> &'static [Pattern] {
    match device {
        GPU => &[
            movement::pack,
            arithmetic::squared_difference,
            split,
            arithmetic::sub,
            arithmetic::zero_bias,
            movement::slice_in_4d,
            movement::concatenation_in_4d,
            arithmetic::fully_connected,
        ],
        NNAPI => &[movement::pack, arithmetic::squared_difference, arithmetic::mean],
        _ => &[],
    }
}

fn split(draft: &mut Draft, op: &Op) -> Option<Vec<ValueId>> {
    (op.name != "tfl.unpack").then(|| movement::split(draft, op))?
}

/// The ops after the device's rewrites, until none applies. No pattern gives an op that an earlier
/// one matched, so that ends.
pub fn rewritten(editor: &mut Editor, ops: &[OpId], device: &str) -> Vec<OpId> {
    let (mut pending, mut done) = (ops.iter().rev().copied().collect::<Vec<_>>(), Vec::new());
    let twins = Twins::default();
    while let Some(id) = pending.pop() {
        let candidates = if is_work(&editor[id]) { patterns(device) } else { &[] };
        match candidates.iter().find_map(|&pattern| Draft::run(editor, &twins, true, id, pattern)) {
            Some(replacement) => {
                release_labels(editor, id);
                pending.extend(replacement.ops.into_iter().rev());
            }
            None => done.push(id),
        }
    }
    done
}

/// Applies a device's rewrites to every function.
pub fn transform(model: &Model, device: &str) -> Model {
    let mut editor = Editor::new(model.clone());
    let modules =
        model.documents.iter().flat_map(|document| super::modules(model, document.module));
    for function in modules.flat_map(|module| super::functions(model, module)) {
        for block in model[function].blocks() {
            let ops = rewritten(&mut editor, &model[block].ops, device);
            claim_results(&mut editor, &ops);
            editor.model_mut()[block].ops = super::alternatives::without_leftovers(&editor, ops);
        }
    }
    editor.finish()
}
