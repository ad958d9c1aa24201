//! An op such as a concatenation needs all of its operands in one scale. Where an operand has no
//! other reader, its producer can give that scale at once, which saves a requantizing op.

use super::ranges::{Parameters, Ranges};
use super::select::{Selection, data_operands};
use crate::ir::{Model, OpId, ValueId};
use crate::ops::Scaling;
use rustc_hash::FxHashMap;

/// The parameters that each such value should have. `all` is in the model's order.
pub fn demands(
    model: &Model,
    all: &[OpId],
    selection: &Selection,
    ranges: &Ranges,
) -> FxHashMap<ValueId, Parameters> {
    let has_one_reader = |value: ValueId| selection.readers[value.index()].len() == 1;
    let mut is_free: Vec<bool> = (0..model.values.len())
        .filter_map(|index| model.value_id(index))
        .map(has_one_reader)
        .collect();
    let steps = || all.iter().filter_map(|id| Some((&model[*id], selection.steps.get(id)?)));
    for (op, step) in steps() {
        let can_choose = match (step.scaling, &data_operands(model, op)[..]) {
            (Scaling::Free | Scaling::Bounded | Scaling::Weighted, _) => true,
            (Scaling::Moves, &[(_, only)]) => op.results.len() == 1 && is_free[only.index()],
            (Scaling::Moves, _) => true,
            _ => false,
        };
        op.results.iter().for_each(|result| is_free[result.index()] &= can_choose);
    }
    let mut demands = FxHashMap::<ValueId, Parameters>::default();
    for (op, step) in steps().rev().filter(|(_, step)| step.scaling.is_shared()) {
        let (operands, Some(result)) = (data_operands(model, op), op.results.first()) else {
            continue;
        };
        let passed_on =
            demands.get(result).filter(|demand| demand.storage.bits() == step.activations.bits);
        let own = ranges.values.get(result).filter(|range| operands.len() > 1 || range.is_given);
        let Some(wanted) =
            passed_on.copied().or(own.map(|range| range.parameters(step.activations)))
        else {
            continue;
        };
        let free = operands.into_iter().filter(|(_, value)| is_free[value.index()]);
        demands.extend(free.map(|(_, value)| (value, wanted)));
    }
    demands
}
