//! Static quantization: integer activations, from their measured ranges.
//!
//! An op's results keep their ids and get quantized types. Each reader that needs another type
//! gets a `quantize` or `dequantize` op before it.

mod demands;
mod indices;
mod overflow;
mod ranges;
mod recurrent;
mod select;
mod weighted;

use crate::ops::is_f32;
pub use ranges::{Io, Parameters, Range, Ranges, Span};
pub use select::data_operands;

use super::{Activations, Encoded, Encoding, Encodings, Mode, float_weight, weight_uses};
use crate::diagnostic::Result;
use crate::edit::{Editor, Place};
use crate::ir::{Attr, BlockId, OpId, Scalar, ValueId};
use crate::ops::{self, Scaling};
use crate::tflite::kept;
use rustc_hash::FxHashMap;
use select::{Selection, Step};

#[derive(Default)]
pub struct Applied {
    /// Each with the reason.
    pub left_float: Vec<(OpId, String)>,
    /// Each op with the position of its weight.
    pub weights: Vec<(OpId, usize, Encoded)>,
}

struct Pass<'p> {
    editor: &'p mut Editor,
    ranges: &'p Ranges,
    encodings: &'p Encodings,
    demands: FxHashMap<ValueId, Parameters>,
    /// The values that this pass has quantized.
    held: FxHashMap<ValueId, Parameters>,
    /// In the current block: each value's copies in other types. None is float.
    copies: FxHashMap<ValueId, Vec<(Option<Parameters>, ValueId)>>,
    shared_weights: FxHashMap<(ValueId, Encoding, usize), (ValueId, Encoded)>,
    applied: Applied,
}

/// Gives integer kernels to those of the `asked` ops that can have them. `ends` are the
/// recipe's rules for inputs and for outputs.
pub fn apply(
    editor: &mut Editor,
    asked: &[(OpId, Encoding, Activations)],
    ranges: &Ranges,
    ends: [Option<Mode>; 2],
    encodings: &Encodings,
) -> Result<Applied> {
    let io = ends.map(|end| match (ranges.io, end) {
        (None, Some(Mode::Static(_, activations))) => Io::of(activations),
        (given, _) => given.unwrap_or_default(),
    });
    let modules = editor.documents.iter().map(|document| document.module);
    let all: Vec<OpId> = modules.flat_map(|module| editor.descendants(module, |_| true)).collect();
    let selection = Selection::new(editor, &all, asked, ranges, encodings);
    let demands = demands::demands(editor, &all, &selection, ranges);
    let Selection { steps, left_float, .. } = selection;
    let applied = Applied { left_float, weights: Vec::new() };
    let (held, copies, shared_weights) = Default::default();
    let mut pass =
        Pass { editor, ranges, encodings, demands, held, copies, shared_weights, applied };
    for owner in all {
        let io = if ranges.entries.contains(&owner) { io } else { [Io::Float; 2] };
        for block in pass.editor[owner].blocks().collect::<Vec<_>>() {
            pass.block(block, io, &steps)?;
        }
    }
    Ok(pass.applied)
}

impl Pass<'_> {
    fn block(
        &mut self,
        block: BlockId,
        [inputs, outputs]: [Io; 2],
        steps: &FxHashMap<OpId, Step>,
    ) -> Result<()> {
        self.copies = FxHashMap::default();
        for argument in self.editor[block].arguments.clone() {
            if let Some(parameters) = self.at_edge(argument, inputs) {
                self.hold(argument, parameters);
            }
        }
        for id in self.editor[block].ops.clone() {
            match steps.get(&id) {
                Some(&step) => self.integer_op(id, step)?,
                None if ops::is_terminator(&self.editor[id]) => self.results(id, outputs),
                None => {
                    for (operand, value) in self.editor[id].operands.clone().into_iter().enumerate()
                    {
                        if self.held.contains_key(&value) {
                            self.convert(id, operand, None);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The parameters of a model's input or output, unless it stays as it is.
    fn at_edge(&self, value: ValueId, io: Io) -> Option<Parameters> {
        let is_real = self.held.contains_key(&value) || is_f32(self.editor, value);
        let bits = io.bits().filter(|_| is_real && self.ranges.values.contains_key(&value))?;
        let parameters =
            self.natural(value, Activations { bits, symmetric: false, unsigned: false });
        Some(if io == Io::Uint8 { parameters.stored_as(Scalar::U8) } else { parameters })
    }

    /// Users and signatures know an output by its name, so its converted copy takes that name.
    fn results(&mut self, id: OpId, io: Io) {
        let mut renamed = Vec::new();
        for (operand, value) in self.editor[id].operands.clone().into_iter().enumerate() {
            let copy = self.convert(id, operand, self.at_edge(value, io));
            if copy != value && self.editor[value].producer.is_some() && !renamed.contains(&value) {
                renamed.push(value);
                let suffix = format!("_{}", self.editor[value].ty.element_label());
                let spare = self.editor.tensor_like(value, &suffix, self.editor[value].ty.clone());
                self.editor.swap_identity(copy, spare);
                self.editor.swap_identity(value, copy);
            }
        }
    }

    /// From the value's own range, or as its reader demands.
    fn own(&self, value: ValueId, activations: Activations) -> Parameters {
        let demand =
            self.demands.get(&value).filter(|demand| demand.storage.bits() == activations.bits);
        let range = self.ranges.values.get(&value).copied().unwrap_or(Range::of((0.0, 0.0)));
        demand.copied().unwrap_or_else(|| range.parameters(activations))
    }

    /// As the value is held already, if that is in so many bits.
    fn natural(&self, value: ValueId, activations: Activations) -> Parameters {
        match self.held.get(&value).filter(|held| held.storage.bits() == activations.bits) {
            Some(held) => held.stored_as(ranges::signed(activations.bits)),
            None => self.own(value, activations),
        }
    }

    fn hold(&mut self, value: ValueId, parameters: Parameters) {
        let ty = self.editor[value].ty.with_element(parameters.quantized().into());
        self.editor.retype(value, ty);
        self.held.insert(value, parameters);
    }

    /// Makes an operand have these parameters, or be float. Returns the value that it now is.
    fn convert(&mut self, id: OpId, operand: usize, wanted: Option<Parameters>) -> ValueId {
        let value = self.editor[id].operands[operand];
        if self.held.get(&value) == wanted.as_ref() {
            return value;
        }
        let known =
            self.copies.get(&value).and_then(|copies| copies.iter().find(|copy| copy.0 == wanted));
        let copy = known.map(|copy| copy.1).unwrap_or_else(|| {
            let element = wanted.map_or(Scalar::F32.into(), |wanted| wanted.quantized().into());
            let ty = self.editor[value].ty.with_element(element);
            let copy = self.editor.tensor_like(value, &format!("_{}", ty.element_label()), ty);
            let mut extra = self.editor[value].extra.clone();
            ["quantization", kept::DATA, kept::REWRITES, crate::ir::LOCATION]
                .iter()
                .for_each(|key| _ = extra.remove(key));
            self.editor.model_mut()[copy].extra = extra;
            let name = if wanted.is_some() { ops::QUANTIZE } else { ops::DEQUANTIZE };
            let source = self.source_for(id, operand, wanted);
            self.editor.convert(Place::Before(id), name, source, copy);
            self.copies.entry(value).or_default().push((wanted, copy));
            copy
        });
        self.editor.set_operand(id, operand, copy);
        copy
    }

    /// No kernel goes between uint8 and int16, so that way leads through int8.
    fn source_for(&mut self, id: OpId, operand: usize, wanted: Option<Parameters>) -> ValueId {
        let value = self.editor[id].operands[operand];
        let ends = self.held.get(&value).copied().zip(wanted).map(|(from, to)| [from, to]);
        let unsigned = ends.filter(|ends| ends.iter().any(|end| end.storage.bits() > 8));
        match unsigned.and_then(|ends| ends.into_iter().find(|end| end.storage == Scalar::U8)) {
            Some(unsigned) => self.convert(id, operand, Some(unsigned.stored_as(Scalar::I8))),
            None => value,
        }
    }

    /// The operands that hold real numbers, quantized by now or not.
    fn real_operands(&self, id: OpId) -> Vec<(usize, ValueId)> {
        let operands = self.editor[id].operands.iter().copied().enumerate();
        operands
            .filter(|(_, value)| self.held.contains_key(value) || is_f32(self.editor, *value))
            .collect()
    }

    /// Quantizes an operand, constant or not: with `wanted`, or else as suits it.
    fn operand(
        &mut self,
        id: OpId,
        operand: usize,
        mut activations: Activations,
        wanted: Option<Parameters>,
    ) -> Result<Parameters> {
        let value = self.editor[id].operands[operand];
        let Some(constant) = float_weight(self.editor, value) else {
            let parameters = wanted.unwrap_or_else(|| self.natural(value, activations));
            self.convert(id, operand, Some(parameters));
            return Ok(parameters);
        };
        let is_weight =
            weight_uses(self.editor, &self.editor[id]).any(|weight| weight.operand == operand);
        activations.symmetric |= is_weight;
        let parameters = match wanted {
            Some(wanted) => wanted,
            None => Parameters::covering(self.encodings.span(self.editor, &constant)?, activations),
        };
        let encoded = self.constant_as(id, operand, &parameters.quantized())?;
        self.applied.weights.extend(is_weight.then_some((id, operand, encoded)));
        Ok(parameters)
    }

    fn integer_op(&mut self, id: OpId, step: Step) -> Result<()> {
        let Step { scaling, activations, .. } = step;
        let mut results = self.editor[id].results.to_vec();
        results.retain(|&result| is_f32(self.editor, result));
        let own = results.first().map(|&result| self.own(result, activations));
        let parameters = match scaling {
            Scaling::Moves | Scaling::Averages => {
                self.shared_scale_op(id, activations, results.first().copied())?
            }
            Scaling::Weighted | Scaling::Lstm | Scaling::Svdf => {
                let input = ops::operand_named(self.editor, &self.editor[id], "input").unwrap_or(0);
                let input = self.operand(id, input, activations, None)?;
                match scaling {
                    Scaling::Lstm => Some(self.lstm(id, step, input)?),
                    Scaling::Svdf => Some(self.svdf(id, step)?),
                    _ => own
                        .zip(Some(self.weighted(id, step, input)?))
                        .map(|(own, least)| own.at_least(least)),
                }
            }
            Scaling::Free | Scaling::Bounded | Scaling::Fixed(..) => {
                let mut coarsest = 0.0f32;
                for (operand, value) in self.real_operands(id) {
                    let wanted = self.softmax_input(id, value, activations);
                    coarsest = coarsest.max(self.operand(id, operand, activations, wanted)?.scale);
                }
                own.map(|own| match (scaling, activations.bits) {
                    (Scaling::Fixed(scale, zero_point), 8) => {
                        Parameters { scale, zero_point, ..own }
                    }
                    (Scaling::Fixed(..), _) => Parameters { scale: 1.0 / 32768.0, ..own },
                    // Past these ratios the kernels' multipliers overflow, and they abort.
                    (Scaling::Bounded, 8) => own.at_least(coarsest / 127.0),
                    (Scaling::Bounded, _) => own.at_least(coarsest / 8192.0),
                    _ => own,
                })
            }
        };
        results
            .into_iter()
            .zip(parameters.into_iter().cycle())
            .for_each(|(result, parameters)| self.hold(result, parameters));
        forget_hidden_options(self.editor.op_mut(id));
        Ok(())
    }

    /// The int8 softmax aborts unless its input's scale times beta is above 2^-26.
    fn softmax_input(
        &self,
        id: OpId,
        value: ValueId,
        activations: Activations,
    ) -> Option<Parameters> {
        let op = Some(&self.editor[id]).filter(|op| op.name.ends_with("softmax"))?;
        let beta = op.attr("beta").and_then(Attr::as_number).unwrap_or(1.0) as f32;
        let least = 2f32.powi(-25) / beta.max(1e-6);
        Some(self.natural(value, activations))
            .filter(|own| own.scale < least && self.ranges.values.contains_key(&value))
            .map(|own| own.at_least(least))
    }

    fn shared_scale_op(
        &mut self,
        id: OpId,
        activations: Activations,
        result: Option<ValueId>,
    ) -> Result<Option<Parameters>> {
        let operands = self.real_operands(id);
        let is_chosen = |result: &ValueId| {
            self.demands.contains_key(result)
                || self.ranges.values.get(result).is_some_and(|range| range.is_given)
        };
        let held = |&(_, value): &(usize, ValueId)| self.held.get(&value);
        let agree = operands.len() == 1
            || operands.iter().all(|one| held(one).is_some() && held(one) == held(&operands[0]));
        let mut parameters = result
            .filter(|result| !agree || is_chosen(result))
            .map(|result| self.own(result, activations));
        for (operand, _) in operands {
            parameters = Some(self.operand(id, operand, activations, parameters)?);
        }
        Ok(parameters)
    }
}

/// A float op's file often asks for power-of-two scales, which matters only once it is int16.
fn forget_hidden_options(op: &mut crate::ir::Op) {
    if let Some(Attr::Dict(mut hidden)) = op.attributes.remove(kept::OPTIONS) {
        ["pot_scale_int16", "quantized_bias_type"].iter().for_each(|key| _ = hidden.remove(key));
        if !hidden.is_empty() {
            op.attributes.set(kept::OPTIONS, Attr::Dict(hidden));
        }
    }
}
