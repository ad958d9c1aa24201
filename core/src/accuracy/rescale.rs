//! Holds tensors divided by a power of two, so that they fit fp16. The ops around them make up for
//! it, and in f32 the model computes the same.

use super::equalize::{has_float_weights, has_linear_activation, scale_constant};
use super::graph::Graph;
use crate::diagnostic::Result;
use crate::edit::{Editor, Place};
use crate::fail;
use crate::ir::{Data, Model, Op, OpId, Scalar, Type, ValueId};
use crate::ops;
use crate::quant::activations::data_operands;
use crate::quant::float_weight;
use rustc_hash::FxHashMap;

pub const FP16_MAX: f32 = 65504.0;
/// Each tensor is held divided by 2 to this power.
pub type Exponents = FxHashMap<ValueId, i32>;

/// How the scale of an op's result follows from those of its operands.
#[derive(Clone, Copy, PartialEq)]
enum Law {
    /// With all operands scaled alike, the result's exponent is theirs times half of this.
    Power(i32),
    /// The second operand's exponent is added with this sign.
    Product(i32),
    Layer,
}

fn law(model: &Model, op: &Op) -> Option<Law> {
    let law = match op.name.strip_prefix("tfl.")? {
        _ if has_float_weights(model, op) => Law::Layer,
        _ if ops::shares_scale(op) => Law::Power(2),
        "add" | "sub" | "add_n" | "sum" | "mean" | "cumsum" | "relu" | "leaky_relu" | "abs"
        | "neg" => Law::Power(2),
        "square" | "squared_difference" => Law::Power(4),
        "sqrt" => Law::Power(1),
        "rsqrt" => Law::Power(-1),
        "l2_normalization" | "arg_max" | "arg_min" | "shape" | "less" | "less_equal"
        | "greater" | "greater_equal" => Law::Power(0),
        "mul" | "batch_matmul" => Law::Product(1),
        "div" => Law::Product(-1),
        _ => return None,
    };
    let is_whole = !matches!(law, Law::Product(_)) || data_operands(model, op).len() == 2;
    (has_linear_activation(op) && is_whole).then_some(law)
}

/// The ops that must change. Fails, with the reason, if one cannot.
pub fn affected(model: &Model, graph: &Graph, exponents: &Exponents) -> Result<Vec<OpId>> {
    let mut found = Vec::new();
    for (&value, _) in exponents.iter().filter(|(_, exponent)| **exponent != 0) {
        let Some(producer) = model[value].producer.filter(|_| ops::is_f32(model, value)) else {
            fail!("an input is itself too large")
        };
        found.extend(graph.readers(value).iter().chain([&producer]));
    }
    found.sort_unstable();
    found.dedup();
    match found.iter().map(|&id| &model[id]).find(|op| law(model, op).is_none()) {
        Some(op) if ops::is_terminator(op) => fail!("an output is itself too large"),
        Some(op) => fail!("`{}` cannot work on a scaled tensor", ops::short_name(op)),
        None => Ok(found),
    }
}

pub fn apply(editor: &mut Editor, graph: &Graph, exponents: &Exponents) -> Result<()> {
    let exponent = |value: ValueId| exponents.get(&value).copied().unwrap_or(0);
    for id in affected(editor, graph, exponents)? {
        let operands: Vec<(usize, i32)> = data_operands(editor, &editor[id])
            .into_iter()
            .map(|(at, value)| (at, exponent(value)))
            .collect();
        let wanted = editor[id].results.iter().map(|&result| exponent(result)).max().unwrap_or(0);
        let largest = operands.iter().map(|operand| operand.1).max().unwrap_or(0);
        let natural = match law(editor, &editor[id]) {
            Some(Law::Power(halves)) => {
                let needed = if halves > 0 { (2 * wanted + halves - 1) / halves } else { 0 };
                let common = largest.max(needed);
                let common = common + (common * halves) % 2 * halves.signum();
                operands
                    .iter()
                    .try_for_each(|&(at, own)| multiply_operand(editor, id, at, own - common))?;
                common * halves / 2
            }
            Some(Law::Product(sign)) => {
                let natural = operands[0].1 + sign * operands[1].1;
                let constant =
                    (0..2).find(|&at| float_weight(editor, editor[id].operands[at]).is_some());
                let shift =
                    if constant.is_some() { natural - wanted } else { (natural - wanted).min(0) };
                let at = constant.unwrap_or(0);
                multiply_operand(editor, id, at, if at == 1 { sign * shift } else { shift })?;
                natural - shift
            }
            _ => {
                multiply_operand(editor, id, 1, largest - wanted)?;
                if let Some(bias) = ops::operand_named(editor, &editor[id], "bias") {
                    multiply_operand(editor, id, bias, -wanted)?;
                }
                wanted
            }
        };
        for (position, result) in editor[id].results.clone().into_iter().enumerate() {
            if natural != exponent(result) && ops::is_f32(editor, result) {
                let scaled = editor.tensor_like(result, "_scaled", editor[result].ty.clone());
                editor.model_mut()[id].results[position] = scaled;
                editor.model_mut()[scaled].producer = Some(id);
                multiply(editor, Place::After(id), scaled, natural - exponent(result), result);
            }
        }
    }
    Ok(())
}

/// By 2 to the `power`.
fn multiply_operand(editor: &mut Editor, id: OpId, operand: usize, power: i32) -> Result<()> {
    let value = editor[id].operands[operand];
    if power != 0 && float_weight(editor, value).is_some() {
        scale_constant(editor, id, operand, |_| 2f32.powi(power))?;
    } else if power != 0 {
        let scaled = editor.tensor_like(value, "_scaled", editor[value].ty.clone());
        multiply(editor, Place::Before(id), value, power, scaled);
        editor.set_operand(id, operand, scaled);
    }
    Ok(())
}

/// In several steps where the factor itself would not fit fp16.
fn multiply(editor: &mut Editor, place: Place, mut from: ValueId, mut power: i32, to: ValueId) {
    const MOST_POWER: i32 = 14;
    while power != 0 {
        let step = power.clamp(-MOST_POWER, MOST_POWER);
        power -= step;
        let (ty, data) =
            (Type::tensor(Some(&[]), Scalar::F32.into()), 2f32.powi(step).to_le_bytes());
        let factor = editor.constant(place, "fp16_factor", ty, Data::Splat(data.to_vec()));
        let result =
            if power == 0 { to } else { editor.tensor_like(to, "_scaled", editor[to].ty.clone()) };
        let properties = [("fused_activation_function", "NONE".into())].into();
        editor.insert(
            place,
            Op {
                operands: [from, factor].into(),
                results: [result].into(),
                properties,
                ..Op::new("tfl.mul")
            },
        );
        from = result;
    }
}
