//! The families of ops and values that several passes tell apart.

use super::{DEQUANTIZE, IS_VARIABLE, integer_kernel, is_fixed, stored_weight};
use crate::ir::{Model, Op, Scalar, ValueId};

pub const QUANTIZE: &str = "tfl.quantize";
pub const DENSIFY: &str = "tfl.densify";

/// TFLite's `quantize` or `dequantize`.
pub fn is_conversion(op: &Op) -> bool {
    matches!(op.name.as_str(), QUANTIZE | DEQUANTIZE)
        && op.operands.len() == 1
        && op.results.len() == 1
}

/// In any dialect. Its result's type declares how the operand is to be quantized.
pub fn is_quantizer(op: &Op) -> bool {
    let name = op.name.as_str();
    (name.ends_with(".qcast") || matches!(name, QUANTIZE | "stablehlo.uniform_quantize"))
        && op.results.len() == 1
}

/// It picks rows of its weights, and multiplies by none.
pub fn is_lookup(op: &Op) -> bool {
    matches!(op.name.as_str(), "tfl.gather" | "tfl.embedding_lookup")
}

/// Calibration statistics, which pass their operand on.
pub fn is_statistics(op: &Op) -> bool {
    matches!(op.name.as_str(), "quantfork.stats" | "quant.stats") && op.operands.len() == 1
}

/// It keeps its state in variable tensors. `basic_lstm` passes its own on as results.
pub fn is_recurrent(op: &Op) -> bool {
    ["lstm", "rnn", "svdf"].iter().any(|end| op.name.ends_with(end)) && op.name != "tfl.basic_lstm"
}

/// Each element of its result depends only on the matching elements of its operands.
pub fn is_elementwise(op: &Op) -> bool {
    const NAMES: &str = "abs add cast ceil cos dequantize div elu equal exp floor floor_div \
        floor_mod gelu greater greater_equal hard_swish leaky_relu less less_equal log logical_and \
        logical_not logical_or logistic maximum minimum mul neg not_equal pow prelu quantize relu \
        relu6 relu_0_to_1 relu_n1_to_1 round rsqrt select_v2 sign sin sqrt square \
        squared_difference sub tanh";
    op.name.strip_prefix("tfl.").is_some_and(|name| NAMES.split(' ').any(|known| known == name))
}

/// Its integer kernel takes operands and results in one scale.
pub fn shares_scale(op: &Op) -> bool {
    integer_kernel(&op.name).is_some_and(|kernel| kernel.scaling.is_shared())
}

pub fn is_f32(model: &Model, value: ValueId) -> bool {
    model[value].ty.is_float() && model[value].ty.storage() == Some(Scalar::F32)
}

/// A stored weight, or decoded from one, so it is the same in every run.
pub fn is_weight(model: &Model, value: ValueId) -> bool {
    stored_weight(model, value).is_some_and(|stored| is_fixed(model, stored))
}

/// A tensor that the op which reads it also updates.
pub fn is_state(model: &Model, value: ValueId) -> bool {
    model.producer(value).is_some_and(|op| op.attr(IS_VARIABLE).is_some())
}
