//! Shrinks a channel in the layers that make it, and grows it back in the weights that read it.
//! The model computes the same, to the bit if the factor is a power of two.

use super::graph::{Graph, activations};
use crate::diagnostic::{Error, Result};
use crate::edit::Editor;
use crate::fail;
use crate::ir::{Data, Model, Op, OpId, ValueId};
use crate::ops::{self, Scaling};
use crate::quant::float_weight;
use rustc_hash::{FxHashMap, FxHashSet};

/// The layers around all tensors that carry the same channels.
#[derive(Default)]
pub struct Group {
    channels: usize,
    makers: Vec<OpId>,
    /// Each with the length of its input's last axis.
    pub readers: Vec<(OpId, usize)>,
}

fn last_size(model: &Model, value: ValueId) -> Option<usize> {
    usize::try_from(*model[value].ty.shape()?.last()?).ok().filter(|&size| size > 0)
}

/// Its weights and bias are float constants, and it has one operand besides.
pub fn has_float_weights(model: &Model, op: &Op) -> bool {
    let constants = [Some(1), ops::operand_named(model, op, "bias")].into_iter().flatten();
    ops::integer_kernel(&op.name).is_some_and(|kernel| kernel.scaling == Scaling::Weighted)
        && constants
            .map(|at| op.operands.get(at))
            .all(|value| value.is_some_and(|&value| float_weight(model, value).is_some()))
}

/// Scaling what goes in by a positive factor scales what comes out by the same.
pub fn has_linear_activation(op: &Op) -> bool {
    matches!(ops::fused_activation(op), None | Some("RELU"))
}

/// The operands whose channels are those of the result, scaled alike. `from` is one of them.
fn carried(model: &Model, op: &Op, from: Option<ValueId>) -> Option<Vec<ValueId>> {
    let (&[result], inputs) = (&*op.results, activations(model, op).collect::<Vec<_>>()) else {
        return None;
    };
    let keeps_axis = |value: &ValueId| last_size(model, *value) == last_size(model, result);
    let first = *inputs.first().filter(|_| has_linear_activation(op))?;
    let spares_channels = || {
        let (axes, rank) =
            (ops::constant(model, *op.operands.get(1)?)?, model[first].ty.rank()? as f64);
        Some(axes.numbers(0, 64).ok()?.iter().all(|&axis| axis != -1.0 && axis != rank - 1.0))
    };
    let found = match op.name.strip_prefix("tfl.")? {
        "reshape" | "squeeze" | "expand_dims" => return Some(vec![first]),
        "relu"
        | "leaky_relu"
        | "max_pool_2d"
        | "average_pool_2d"
        | "pad"
        | "mirror_pad"
        | "resize_bilinear"
        | "resize_nearest_neighbor"
        | "space_to_batch_nd"
        | "batch_to_space_nd" => vec![first],
        "prelu" if op.operands[0] == first => vec![first],
        "mean" | "sum" | "reduce_max" | "reduce_min" if spares_channels()? => vec![first],
        "add" | "sub" | "maximum" | "minimum" if inputs.len() == 2 => inputs,
        "mul" => vec![from.unwrap_or(first)],
        _ => return None,
    };
    (found.iter().all(keeps_axis) && from.is_none_or(|from| found.contains(&from))).then_some(found)
}

impl Group {
    /// Fails, with the reason, where equalizing would change what the model computes.
    pub fn around(model: &Model, graph: &Graph, start: ValueId) -> Result<Self> {
        let channels =
            last_size(model, start).ok_or_else(|| Error::new("its channels are not known"))?;
        let (mut group, mut seen) =
            (Self { channels, ..Self::default() }, FxHashSet::from_iter([start]));
        let (mut pending, mut passed) = (vec![start], FxHashMap::<OpId, Vec<ValueId>>::default());
        let blocked = |op: &Op| match ops::fused_activation(op)
            .filter(|_| !has_linear_activation(op))
        {
            _ if ops::is_terminator(op) => Error::new("the channel is part of an output"),
            Some(activation) => {
                Error::new(format!("{activation} in `{}` does not allow it", ops::short_name(op)))
            }
            None => Error::new(format!("`{}` does not allow it", ops::short_name(op))),
        };
        while let Some(value) = pending.pop() {
            let Some(size) = last_size(model, value).filter(|size| size % channels == 0) else {
                fail!("a reshape mixes the channels")
            };
            let Some(producer) = model[value].producer else {
                fail!("the channel comes from an input")
            };
            let readers = graph.readers(value).iter().map(|&reader| (reader, Some(value)));
            for (id, from) in [(producer, None)].into_iter().chain(readers) {
                let op = &model[id];
                if has_float_weights(model, op) {
                    let is_grouped =
                        op.name == "tfl.conv_2d" && last_size(model, op.operands[1]) != Some(size);
                    match from {
                        None if has_linear_activation(op) => group.makers.push(id),
                        Some(_)
                            if !is_grouped
                                && last_size(model, op.operands[1])
                                    .is_some_and(|reads| reads % channels == 0) =>
                        {
                            group.readers.push((id, size))
                        }
                        _ => return Err(blocked(op)),
                    }
                } else if op.name != "tfl.shape" {
                    let known = passed.get(&id).cloned();
                    let inputs =
                        known.or_else(|| carried(model, op, from)).ok_or_else(|| blocked(op))?;
                    // A product of two scaled tensors would be scaled twice.
                    let is_square =
                        op.name == "tfl.mul" && op.operands.first() == op.operands.get(1);
                    if is_square || from.is_some_and(|from| !inputs.contains(&from)) {
                        return Err(blocked(op));
                    }
                    pending.extend(
                        inputs.iter().chain(&op.results).filter(|&&next| seen.insert(next)),
                    );
                    passed.insert(id, inputs);
                }
            }
        }
        Ok(group)
    }

    pub fn apply(&self, editor: &mut Editor, divisors: &[(usize, f32)]) -> Result<()> {
        let mut factors = vec![1.0; self.channels];
        for &(channel, divisor) in divisors {
            let Some(factor) = factors.get_mut(channel) else {
                fail!("it has {} channels, so none is number {channel}", self.channels)
            };
            *factor *= divisor;
        }
        let factor = |channel: usize| factors[channel % self.channels];
        for &id in &self.makers {
            let (op, weights) = (&editor[id], &editor[editor[id].operands[1]].ty);
            let rest =
                weights.shape().unwrap_or_default().iter().skip(1).product::<i64>().max(1) as usize;
            let run = if op.name == "tfl.depthwise_conv_2d" { 1 } else { rest };
            let bias = ops::operand_named(editor, op, "bias");
            scale_constant(editor, id, 1, |at| factor(at / run).recip())?;
            bias.map_or(Ok(()), |bias| scale_constant(editor, id, bias, |at| factor(at).recip()))?;
        }
        for &(id, size) in &self.readers {
            let is_depthwise = editor[id].name == "tfl.depthwise_conv_2d";
            let outputs = last_size(editor, editor[id].operands[1]).filter(|_| is_depthwise);
            let multiplier = outputs.map_or(1, |outputs| (outputs / size).max(1));
            scale_constant(editor, id, 1, |at| factor(at / multiplier))?;
        }
        Ok(())
    }
}

/// Gives the op its own copy of a constant, each element times the factor for its position.
pub fn scale_constant(
    editor: &mut Editor,
    id: OpId,
    operand: usize,
    factor: impl Fn(usize) -> f32,
) -> Result<()> {
    let Some(weight) = float_weight(editor, editor[id].operands[operand]) else {
        fail!("operand {operand} of `{}` is not a float constant", editor[id].name)
    };
    let mut values = weight.values.floats()?;
    values.iter_mut().enumerate().for_each(|(at, value)| *value *= factor(at));
    let data = Data::Dense(bytemuck::cast_slice(&values).to_vec().into());
    let scaled = editor.recode(weight.stored, "_scaled", weight.values.ty.clone(), data);
    editor.set_operand(id, operand, scaled);
    Ok(())
}
