//! Models work out sizes and indices in float, then cast them. A cast cuts off the fraction, so
//! the least rounding error makes one of 64 into 63.

use super::select::data_operands;
use crate::ir::{Model, OpId, Scalar, ValueId};
use crate::ops;
use crate::quant::weight_uses;
use rustc_hash::FxHashSet;

/// The ops whose floats end in a cast to int32 or int64 and come from no layer with weights.
/// `all` is in the model's order.
pub fn index_arithmetic(model: &Model, all: &[OpId]) -> FxHashSet<OpId> {
    let floats = |id: OpId| data_operands(model, &model[id]).into_iter().map(|(_, value)| value);
    let is_index = |&value: &ValueId| {
        matches!(model[value].ty.storage(), Some(Scalar::I32 | Scalar::I64))
            && model[value].ty.quantized().is_none()
    };
    let is_cast =
        |id: &OpId| model[*id].name == "tfl.cast" && model[*id].results.iter().any(is_index);
    let mut pending: Vec<ValueId> = all.iter().copied().filter(is_cast).flat_map(floats).collect();
    let mut learned = FxHashSet::<ValueId>::default();
    for &id in all.iter().filter(|_| !pending.is_empty()) {
        let op = &model[id];
        if weight_uses(model, op).next().is_some() || floats(id).any(|at| learned.contains(&at)) {
            learned.extend(&op.results);
        }
    }
    let mut found = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if let Some(id) = model[value].producer
            && !learned.contains(&value)
            && !ops::is_constant(&model[id])
            && found.insert(id)
        {
            pending.extend(floats(id));
        }
    }
    found
}
