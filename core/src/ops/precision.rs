//! The precision that an op computes in: TAC's name for it, and a more exact one.

use super::{stored_weight, wrapped};
use crate::ir::{Model, Name, Op, OpId, Scalar, Type, ValueId};
use serde::{Deserialize, Serialize};
use smol_str::format_smolstr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum InferenceType {
    Float,
    QuantizedInt8,
    QuantizedUint8,
    Hybrid,
    Unknown,
}

/// Precisions that share a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PrecisionClass {
    Float,
    /// 16-bit floats, or float arithmetic on weights that are stored smaller.
    Reduced,
    Hybrid,
    Quantized,
    Quantized16,
    Conversion,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Precision {
    pub inference_type: InferenceType,
    /// Such as `f32`, `f16 weights`, `hybrid int4`, `16x8` or `int32`.
    pub label: Name,
    pub class: PrecisionClass,
}

/// With its name in TAC, its label and its class.
type TacType = (InferenceType, &'static str, &'static str, PrecisionClass);

const TAC_TYPES: [TacType; 5] = [
    (InferenceType::Float, "FLOAT", "float", PrecisionClass::Float),
    (InferenceType::QuantizedInt8, "QUANTIZED_INT8", "int8", PrecisionClass::Quantized),
    (InferenceType::QuantizedUint8, "QUANTIZED_UINT8", "uint8", PrecisionClass::Quantized),
    (InferenceType::Hybrid, "HYBRID", "hybrid", PrecisionClass::Hybrid),
    (InferenceType::Unknown, "UNKNOWN", "unknown", PrecisionClass::Other),
];

impl InferenceType {
    pub fn name(self) -> &'static str {
        TAC_TYPES[self as usize].1
    }
}

/// A file's own `tac.inference_type` wins over what the operands say.
pub fn precision(model: &Model, id: OpId) -> Precision {
    let op = &model[wrapped(model, id).unwrap_or(id)];
    let inference_type = by_operands(model, op);
    match declared(op) {
        Some(&(declared, _, label, class)) if declared != inference_type => {
            Precision { inference_type: declared, label: label.into(), class }
        }
        _ => {
            let (label, class) = describe(model, op);
            Precision { inference_type, label, class }
        }
    }
}

/// That of [`precision`], for less work.
pub fn inference_type(model: &Model, id: OpId) -> InferenceType {
    let op = &model[wrapped(model, id).unwrap_or(id)];
    declared(op).map_or_else(|| by_operands(model, op), |row| row.0)
}

fn declared(op: &Op) -> Option<&'static TacType> {
    op.text("tac.inference_type").and_then(|name| TAC_TYPES.iter().find(|row| row.1 == name))
}

/// TAC's rule: only operands count, and only f32 and quantized 8-bit ones.
fn by_operands(model: &Model, op: &Op) -> InferenceType {
    let any =
        |test: &dyn Fn(&Type) -> bool| op.operands.iter().any(|&value| test(&model[value].ty));
    let eight_bit = |unsigned| {
        any(&|ty| {
            ty.quantized()
                .is_some_and(|q| q.storage.bits() == 8 && q.storage.is_unsigned() == unsigned)
        })
    };
    let float = any(&|ty| ty.is_float() && ty.storage() == Some(Scalar::F32));
    match (float, eight_bit(false), eight_bit(true)) {
        (_, true, true) => InferenceType::Unknown,
        (true, true, _) | (true, _, true) => InferenceType::Hybrid,
        (_, true, _) => InferenceType::QuantizedInt8,
        (_, _, true) => InferenceType::QuantizedUint8,
        _ => InferenceType::Float,
    }
}

fn describe(model: &Model, op: &Op) -> (Name, PrecisionClass) {
    let ty = |value: &ValueId| &model[*value].ty;
    if let ([from], [to]) = (&*op.operands, &*op.results) {
        let converts =
            ["quantize", "cast", "Cast", "convert"].iter().any(|end| op.name.ends_with(end));
        let (from, to) = (ty(from), ty(to));
        if converts && from.storage() != to.storage() {
            let label = format_smolstr!("{}→{}", from.element_label(), to.element_label());
            return (label, PrecisionClass::Conversion);
        }
    }
    let Some(main) = main_type(model, op) else { return ("none".into(), PrecisionClass::Other) };
    let bits = |ty: &Type| ty.storage().map_or(0, Scalar::bits);
    let narrower = |ty: &&Type| bits(ty) < bits(main);
    let quantized_weight = op
        .operands
        .iter()
        .map(ty)
        .filter(|ty| ty.quantized().is_some())
        .filter(narrower)
        .min_by_key(|ty| bits(ty));
    if main.quantized().is_some() {
        let class =
            if bits(main) > 8 { PrecisionClass::Quantized16 } else { PrecisionClass::Quantized };
        return match quantized_weight {
            Some(weight) => (format_smolstr!("{}x{}", bits(main), bits(weight)), class),
            None => (main.element_label(), class),
        };
    }
    if !main.is_float() {
        return (main.element_label(), PrecisionClass::Other);
    }
    if let Some(weight) = quantized_weight {
        return (format_smolstr!("hybrid {}", weight.element_label()), PrecisionClass::Hybrid);
    }
    let stored = op.operands.iter().filter(|value| ty(value).is_float());
    let stored = stored.filter_map(|&value| Some(&model[stored_weight(model, value)?].ty));
    match stored.filter(narrower).min_by_key(|ty| bits(ty)) {
        Some(weight) => {
            (format_smolstr!("{} weights", weight.element_label()), PrecisionClass::Reduced)
        }
        None if bits(main) < 32 => (main.element_label(), PrecisionClass::Reduced),
        None => (main.element_label(), PrecisionClass::Float),
    }
}

/// The type of the data that flows through the op, as opposed to indices, shapes and weights.
fn main_type<'m>(model: &'m Model, op: &'m Op) -> Option<&'m Type> {
    let activations = op.operands.iter().filter(|&&value| stored_weight(model, value).is_none());
    let types = activations.chain(&op.results).chain(&op.operands).map(|&value| &model[value].ty);
    let mut types = types.filter(|ty| !ty.is_none() && !ty.is_control());
    types.clone().find(|ty| ty.is_float() || ty.quantized().is_some()).or_else(|| types.next())
}
