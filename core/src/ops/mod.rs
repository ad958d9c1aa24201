//! What is known of each op.

mod builtins;
mod cost;
mod device;
mod flow;
mod integer;
mod kind;
mod precision;
mod version;

pub use builtins::{Builtin, Operand, builtin};
pub use cost::multiply_accumulates;
pub use device::declared_devices;
pub use flow::*;
pub use integer::{IntegerKernel, Scaling, WeightBits, integer_kernel, weight_bits};
pub use kind::*;
pub use precision::{InferenceType, Precision, PrecisionClass, inference_type, precision};
pub use version::{VERSION, required_version, version};

use crate::ir::{Attr, Constant, Data, Model, Op, ValueId};
use std::sync::Arc;

pub const CONST: &str = "tfl.pseudo_const";
pub const QUANTIZED_CONST: &str = "tfl.pseudo_qconst";
pub const SPARSE_CONST: &str = "tfl.pseudo_sparse_const";
pub const SPARSE_QUANTIZED_CONST: &str = "tfl.pseudo_sparse_qconst";
/// A tensor whose values are not in the text: kept elsewhere, or never set.
pub const EXTERNAL_CONST: &str = "tfl.external_const";
/// An optional operand that is left out.
pub const NO_VALUE: &str = "tfl.no_value";
pub const CUSTOM: &str = "tfl.custom";
pub const DEQUANTIZE: &str = "tfl.dequantize";
/// On a function: the names of its inputs and outputs.
pub const ENTRY_FUNCTION: &str = "tf.entry_function";
/// Marks a constant as the initial state of an op that updates it.
pub const IS_VARIABLE: &str = "tfl.is_variable";

#[inline]
pub fn is_constant(op: &Op) -> bool {
    op.operands.is_empty() && op.results.len() == 1 && is_constant_name(&op.name)
}

#[inline]
pub fn is_constant_name(name: &str) -> bool {
    ["const", "constant", ".Const", ".constant_v1"].iter().any(|end| name.ends_with(end))
        || name == NO_VALUE
}

/// The op's name without its dialect; a custom op's own name.
pub fn short_name(op: &Op) -> &str {
    let custom = op.text("custom_code").filter(|_| op.name == CUSTOM);
    let composite = || op.text("name").filter(|_| op.name.ends_with(".composite"));
    custom.or_else(composite).unwrap_or(op.name.split_once('.').map_or(&op.name, |(_, name)| name))
}

pub fn fused_activation(op: &Op) -> Option<&str> {
    op.text("fused_activation_function").filter(|&activation| activation != "NONE")
}

/// The position of the operand with this role, if the op has it.
pub fn operand_named(model: &Model, op: &Op, role: &str) -> Option<usize> {
    let position = builtin(&op.name).operands.iter().position(|known| known.role == role)?;
    op.operands.get(position).filter(|&&value| !model[value].ty.is_none()).map(|_| position)
}

/// The data of a value that a constant op defines.
pub fn constant(model: &Model, value: ValueId) -> Option<Arc<Constant>> {
    let op = model.producer(value).filter(|op| is_constant(op))?;
    let elements = |name| match op.attr(name)? {
        Attr::Elements(constant) => Some(constant.clone()),
        &Attr::Number(bits, scalar) => {
            let data = Data::Splat(bits.to_le_bytes()[..scalar.bytes()].to_vec());
            Some(Arc::new(Constant { ty: scalar.into(), data }))
        }
        _ => None,
    };
    if let Some(Attr::Sparsity(sparsity)) = op.attr("s_param") {
        let data = Data::Sparse(elements("compressed_data")?, sparsity.clone());
        return Some(Arc::new(Constant { ty: model[value].ty.clone(), data }));
    }
    elements("value").or_else(|| elements("values"))
}

/// The value is fixed when the model loads.
pub fn is_fixed(model: &Model, value: ValueId) -> bool {
    model.producer(value).is_some_and(|op| {
        is_constant(op) && op.attr(IS_VARIABLE).is_none() && op.attr(UNSET).is_none()
    }) && !model[value].ty.is_none()
}

/// Marks a TFLite tensor that has no data and that no op has written yet.
pub const UNSET: &str = "litelens.unset";

/// An op that only changes how a stored weight is encoded.
fn is_decoder(op: &Op) -> bool {
    const DECODERS: [&str; 9] = [
        DEQUANTIZE,
        "tfl.densify",
        "tfl.quantize",
        "quantfork.qcast",
        "quantfork.dcast",
        "quant.qcast",
        "quant.dcast",
        "stablehlo.uniform_quantize",
        "stablehlo.uniform_dequantize",
    ];
    op.operands.len() == 1
        && op.results.len() == 1
        && (DECODERS.contains(&op.name.as_str()) || is_statistics(op))
}

/// The constant behind a value, looking through the few ops that decode a stored weight.
pub fn stored_weight(model: &Model, mut value: ValueId) -> Option<ValueId> {
    const LONGEST_CHAIN: usize = 3;
    for _ in 0..=LONGEST_CHAIN {
        value = origin(model, value);
        match model.producer(value)? {
            op if is_constant(op) => return Some(value),
            op if is_decoder(op) => value = op.operands[0],
            _ => break,
        }
    }
    None
}
