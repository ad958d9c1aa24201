//! Decides which ops get integer kernels, and says why the others do not.

use super::ranges::{Range, Ranges, Span};
use super::{indices, overflow, recurrent};
use crate::diagnostic::Result;
use crate::edit::Editor;
use crate::ir::{Model, Op, OpId, ValueId};
use crate::ops::{self, Scaling, is_f32, operand_named};
use crate::quant::{Activations, Encoding, Encodings, float_weight, weight_uses};
use crate::tflite::kept;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

/// Values this large are attention masks, beside which all others would round to zero.
const MASK: f32 = 1e9;

/// An op that becomes integer.
#[derive(Clone, Copy)]
pub struct Step {
    pub scaling: Scaling,
    pub weights: Encoding,
    pub activations: Activations,
}

pub struct Selection {
    pub steps: FxHashMap<OpId, Step>,
    pub left_float: Vec<(OpId, String)>,
    /// Each value's readers, once per operand.
    pub readers: Vec<Vec<OpId>>,
}

/// The f32 operands, each with its position.
pub fn data_operands(model: &Model, op: &Op) -> Vec<(usize, ValueId)> {
    op.operands.iter().copied().enumerate().filter(|&(_, value)| is_f32(model, value)).collect()
}

impl Selection {
    pub fn new(
        model: &Editor,
        all: &[OpId],
        asked: &[(OpId, Encoding, Activations)],
        ranges: &Ranges,
        encodings: &Encodings,
    ) -> Self {
        let mut readers = vec![Vec::new(); model.values.len()];
        for &id in all {
            model[id].operands.iter().for_each(|value| readers[value.index()].push(id));
        }
        let rewrites =
            model.values.iter().filter(|value| value.extra.get(kept::REWRITES).is_some());
        let rewritten: FxHashSet<u32> =
            rewrites.filter_map(|value| Some(value.slot?.tensor)).collect();
        let mut selection = Self { steps: FxHashMap::default(), left_float: Vec::new(), readers };
        let indexing = indices::index_arithmetic(model, all);
        let masking = masked_softmaxes(model, all, ranges);
        for &(id, weights, activations) in asked {
            let op = &model[id];
            if ops::is_conversion(op)
                || op.name == ops::DENSIFY
                || !op.operands.iter().chain(&op.results).any(|&value| is_f32(model, value))
            {
                continue;
            }
            let is_rewritten = |&value: &ValueId| {
                model[value].slot.is_some_and(|slot| rewritten.contains(&slot.tensor))
            };
            let verdict = match op.results.iter().any(is_rewritten) {
                true => Err("several ops write to its result's tensor".into()),
                false if indexing.contains(&id) => {
                    Err("it works out an index or a size, which must be exact".into())
                }
                false if masking.contains(&id) => {
                    Err("it masks a softmax's input, which would leave the other values no steps"
                        .into())
                }
                false => selection.judge(model, id, (weights, activations), ranges, encodings),
            };
            match verdict {
                Ok(step) => _ = selection.steps.insert(id, step),
                Err(reason) => selection.left_float.push((id, reason)),
            }
        }
        selection.drop_islands(model, all);
        selection
    }

    fn judge(
        &self,
        model: &Editor,
        id: OpId,
        (weights, activations): (Encoding, Activations),
        ranges: &Ranges,
        encodings: &Encodings,
    ) -> Result<Step, String> {
        let (op, bits) = (&model[id], activations.bits);
        let kernel = ops::integer_kernel(&op.name);
        let Some(scaling) = kernel
            .filter(|kernel| bits == 8 || (bits == 16 && kernel.has_int16))
            .map(|kernel| kernel.scaling)
        else {
            return Err(format!(
                "LiteRT has no int{bits} kernel for it that every resolver runs right"
            ));
        };
        let is_quantized = |&value: &ValueId| {
            model[ops::stored_weight(model, value).unwrap_or(value)].ty.quantized().is_some()
        };
        if op.operands.iter().any(is_quantized) {
            return Err("its weights are already quantized".into());
        }
        let has_weights = matches!(scaling, Scaling::Weighted | Scaling::Lstm | Scaling::Svdf);
        let input = operand_named(model, op, "input");
        for (position, value) in data_operands(model, op) {
            let is_weight = has_weights && Some(position) != input;
            match float_weight(model, value) {
                Some(constant) if constant.values.count() == 0 => {
                    return Err("it has an empty constant".into());
                }
                Some(_) if is_weight => {}
                Some(constant) => check_span(
                    encodings.span(model, &constant).map_err(|error| error.to_string())?,
                )?,
                None if is_weight && ops::is_state(model, value) => {
                    if self.readers[value.index()].len() > 1 {
                        return Err("it shares its state with another op".into());
                    }
                }
                None if is_weight => {
                    return Err("its weights or bias are computed at run time".into());
                }
                None => check_range(ranges, value)?,
            }
        }
        let is_float_at =
            |at| op.operands.get(at).is_some_and(|&value| float_weight(model, value).is_some());
        let mut constants = [Some(1), operand_named(model, op, "bias")].into_iter().flatten();
        if scaling == Scaling::Weighted && !constants.all(is_float_at) {
            return Err("its weights or bias are not float constants".into());
        }
        for &result in op.results.iter().filter(|&&result| is_f32(model, result)) {
            check_range(ranges, result)?;
        }
        let step = Step { scaling, weights, activations };
        overflow::check(model, op, step, ranges, encodings)?;
        let narrowest = ops::weight_bits(op);
        let narrowest = if bits == 8 { narrowest.int8 } else { narrowest.int16 };
        match scaling {
            Scaling::Weighted
                if input.is_none() || op.operands.len() < 2 || op.results.len() != 1 =>
            {
                Err("it lacks an operand".into())
            }
            Scaling::Weighted if ![narrowest, 8].contains(&weights.bits) => Err(format!(
                "LiteRT has no int{bits} kernel for it with int{} weights",
                weights.bits
            )),
            Scaling::Lstm | Scaling::Svdf => recurrent::check(model, id, ranges).map(|()| step),
            _ if op.name == "tfl.div" && !has_safe_divisor(model, op) => {
                Err("its divisor could round to zero, on which the integer kernel fails".into())
            }
            _ => Ok(step),
        }
    }

    /// Ops that only move values gain nothing from integers between two float ops, and would
    /// bring back the error that keeping a neighbour float takes away.
    fn drop_islands(&mut self, model: &Model, all: &[OpId]) {
        let moves = |op: &OpId| self.steps.get(op).is_some_and(|step| step.scaling.is_shared());
        let neighbours = |id: OpId| {
            let sources = data_operands(model, &model[id])
                .into_iter()
                .filter_map(|(_, value)| model[value].producer);
            let results = model[id].results.iter().filter(|&&result| is_f32(model, result));
            let readers = results.flat_map(|result| &self.readers[result.index()]).copied();
            sources
                .chain(readers)
                .filter(|&op| !ops::is_constant(&model[op]) && !ops::is_terminator(&model[op]))
        };
        let movers: Vec<OpId> = all.iter().copied().filter(moves).collect();
        let mut islands = UnionFind::new(model.ops.len());
        for &id in &movers {
            neighbours(id)
                .filter(moves)
                .for_each(|other| _ = islands.union(id.index(), other.index()));
        }
        let islands = islands.into_labeling();
        let (mut by_float, mut by_integer) = (FxHashSet::default(), FxHashSet::default());
        for &id in &movers {
            // Quantizing a table makes the file smaller.
            let holds_table = weight_uses(model, &model[id]).next().is_some();
            by_integer.extend(holds_table.then_some(islands[id.index()]));
            for other in neighbours(id).filter(|other| !moves(other)) {
                let side =
                    if self.steps.contains_key(&other) { &mut by_integer } else { &mut by_float };
                side.insert(islands[id.index()]);
            }
        }
        for id in movers {
            if by_float.contains(&islands[id.index()]) && !by_integer.contains(&islands[id.index()])
            {
                self.steps.remove(&id);
                self.left_float.push((id, "it only moves values to or from float ops".into()));
            }
        }
    }
}

/// Each softmax whose input is pushed far below zero in places, as by BERT's -10000, and the ops
/// before it that hold such values.
fn masked_softmaxes(model: &Model, all: &[OpId], ranges: &Ranges) -> FxHashSet<OpId> {
    const LEAST_DEPTH: f32 = 1000.0;
    const LEAST_RATIO: f32 = 16.0;
    let is_masked = |value: &&ValueId| {
        ranges.values.get(value).is_some_and(|Range { seen: (min, max), is_given, .. }| {
            !is_given && -min >= LEAST_DEPTH.max(LEAST_RATIO * max)
        })
    };
    let masked_operands = |id: OpId| model[id].operands.iter().filter(is_masked);
    let is_start =
        |&id: &OpId| model[id].name.ends_with("softmax") && masked_operands(id).next().is_some();
    let (mut found, mut pending) =
        (FxHashSet::default(), Vec::from_iter(all.iter().copied().filter(is_start)));
    while let Some(id) = pending.pop() {
        if weight_uses(model, &model[id]).next().is_none() && found.insert(id) {
            pending.extend(masked_operands(id).filter_map(|&value| model[value].producer));
        }
    }
    found
}

fn check_range(ranges: &Ranges, value: ValueId) -> Result<(), String> {
    match ranges.values.get(&value) {
        None => Err("the samples did not reach it".into()),
        Some(range) if range.is_given => Ok(()),
        Some(range) if !range.is_finite => check_span((0.0, f32::INFINITY)),
        Some(range) => check_span(range.seen),
    }
}

fn check_span((min, max): Span) -> Result<(), String> {
    match max.max(-min) {
        f32::INFINITY => Err("it has infinite or NaN values".into()),
        largest if largest >= MASK => Err(format!("its values reach {largest:e}, like a mask's")),
        _ => Ok(()),
    }
}

fn has_safe_divisor(model: &Model, op: &Op) -> bool {
    let divisor = op.operands.get(1).and_then(|&divisor| float_weight(model, divisor));
    let span = divisor.and_then(|divisor| divisor.span().ok());
    span.is_some_and(|(min, max)| min > max / 64.0 && min > 0.0)
}
