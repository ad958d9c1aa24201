//! The fully integer LSTM and SVDF, whose kernels fix most of their scales.

use super::Pass;
use super::ranges::{Parameters, Ranges, Span, signed};
use super::select::Step;
use super::weighted::symmetric;
use crate::diagnostic::Result;
use crate::edit::Place;
use crate::ir::{Attr, Data, Model, Op, OpId, Scalar, Type};
use crate::ops::{self, is_f32, is_state};
use crate::quant::Activations;
use crate::tflite::{INTERMEDIATES, kept};

// The positions of an LSTM's operands. Each of the first five starts a run, in the gates' order.
const FROM_INPUT: usize = 1;
const RECURRENT: usize = 5;
const PEEPHOLES: usize = 9;
const BIASES: usize = 12;
const NORMS: usize = 20;
const PROJECTION: usize = 16;
const PROJECTION_BIAS: usize = 17;
const OUTPUT_STATE: usize = 18;
const CELL_STATE: usize = 19;
// In [`Ranges::lstms`].
const HIDDEN: usize = 4;
const CELL: usize = 5;
/// The kernel's tanh takes a cell state with at most six integer bits.
const LARGEST_CELL: f32 = 64.0;
const SVDF_STATE: usize = 4;
const INT16: Activations = Activations { bits: 16, symmetric: true, unsigned: false };

fn largest((min, max): Span) -> f32 {
    max.max(-min)
}

pub fn check(model: &Model, id: OpId, ranges: &Ranges) -> Result<(), String> {
    let op = &model[id];
    let state =
        |position: usize| op.operands.get(position).filter(|&&state| is_state(model, state));
    let activation = ops::fused_activation(op).unwrap_or("none");
    let refusal = if op.name == "tfl.svdf" {
        match state(SVDF_STATE).map(|state| ranges.values.get(state)) {
            _ if activation != "RELU" => "the integer SVDF has only the RELU activation",
            Some(Some(_)) if op.results.len() == 1 => return Ok(()),
            _ => "its state is not a variable",
        }
    } else {
        match ranges.lstms.get(&id) {
            _ if activation != "TANH" => "the integer LSTM has only the TANH activation",
            _ if op.int("diagonal_recurrent_tensors") == Some(1) => {
                "the integer LSTM has no diagonal form"
            }
            _ if state(OUTPUT_STATE).and(state(CELL_STATE)).is_none() || op.results.len() != 1 => {
                "its state is not a variable"
            }
            _ if misreads_peepholes(model, op) => {
                "with a projection, the integer LSTM applies its peepholes to the wrong cells"
            }
            None => "the samples did not reach it",
            Some(inner) if largest(inner[CELL]) > LARGEST_CELL => {
                "its cell state passes 64, the most that the integer LSTM holds"
            }
            Some(_) => return Ok(()),
        }
    };
    Err(refusal.into())
}

/// The kernel takes the number of outputs for the number of cells there.
fn misreads_peepholes(model: &Model, op: &Op) -> bool {
    let shape = |position: usize| model[*op.operands.get(position)?].ty.shape();
    let has_peepholes = shape(PEEPHOLES + 1).is_some_and(|sizes| sizes.len() == 1);
    has_peepholes && matches!(shape(PROJECTION), Some([outputs, cells]) if outputs != cells)
}

impl Pass<'_> {
    fn has(&self, id: OpId, operand: usize) -> bool {
        self.editor[id].operands.get(operand).is_some_and(|&value| is_f32(self.editor, value))
    }

    /// Returns the parameters of its result.
    pub(super) fn lstm(&mut self, id: OpId, step: Step, input: Parameters) -> Result<Parameters> {
        let inner = self.ranges.lstms[&id];
        let output = self.own(self.editor[id].results[0], step.activations);
        let is_projected = self.has(id, PROJECTION);
        // Before a projection, the kernel negates this zero point, so it must be 0.
        let centred = Activations { symmetric: true, ..step.activations };
        let hidden =
            if is_projected { Parameters::covering(inner[HIDDEN], centred) } else { output };
        let mut types = [(); 5].map(|()| Type::from(Scalar::F32));
        types[HIDDEN] = hidden.quantized().into();
        let has_norm = self.has(id, NORMS + 1);
        for gate in 0..4 {
            if has_norm {
                types[gate] = Parameters::covering(inner[gate], INT16).quantized().into();
            }
            if !self.has(id, FROM_INPUT + gate) {
                continue;
            }
            let guarded = (!has_norm).then_some((BIASES + gate, input.scale, 32));
            let weights = self.whole_weights(id, FROM_INPUT + gate, step, guarded)?;
            self.whole_weights(id, RECURRENT + gate, step, None)?;
            let bias_scale = match has_norm {
                true => self.int16_weights(id, NORMS + gate, f32::from(i16::MAX))? / 1024.0,
                false => weights * f64::from(input.scale),
            };
            self.constant_as(id, BIASES + gate, &symmetric(32, vec![bias_scale], 0))?;
        }
        for peephole in PEEPHOLES..BIASES {
            if self.has(id, peephole) {
                self.int16_weights(id, peephole, f32::from(i16::MAX))?;
            }
        }
        if is_projected {
            let bias = self.has(id, PROJECTION_BIAS).then_some((PROJECTION_BIAS, hidden.scale, 32));
            let scale = self.whole_weights(id, PROJECTION, step, bias)? * f64::from(hidden.scale);
            if bias.is_some() {
                self.constant_as(id, PROJECTION_BIAS, &symmetric(32, vec![scale], 0))?;
            }
        }
        let scale = largest(inner[CELL]).max(1.0).log2().ceil().exp2() / 32768.0;
        self.state(id, OUTPUT_STATE, output);
        self.state(id, CELL_STATE, Parameters { storage: signed(16), scale, zero_point: 0 });
        set_intermediates(self.editor.op_mut(id), types);
        Ok(output)
    }

    pub(super) fn svdf(&mut self, id: OpId, step: Step) -> Result<Parameters> {
        // Ten bits, so that the sum over the whole memory fits 32.
        const TIME_STEPS: f32 = 512.0;
        const BIAS: usize = 3;
        let state = self.own(self.editor[id].operands[SVDF_STATE], INT16);
        self.whole_weights(id, 1, step, None)?;
        let scale = self.int16_weights(id, 2, TIME_STEPS)? * f64::from(state.scale);
        if self.has(id, BIAS) {
            self.constant_as(id, BIAS, &symmetric(32, vec![scale], 0))?;
        }
        self.state(id, SVDF_STATE, state);
        Ok(self.own(self.editor[id].results[0], step.activations))
    }

    /// The largest value becomes `steps`. Returns the scale.
    fn int16_weights(&mut self, id: OpId, operand: usize, steps: f32) -> Result<f64> {
        let largest = largest(self.constant_at(id, operand)?.span()?);
        let scale = f64::from(largest.max(1e-6) / steps);
        self.constant_as(id, operand, &symmetric(16, vec![scale], 0))?;
        Ok(scale)
    }

    fn state(&mut self, id: OpId, operand: usize, parameters: Parameters) {
        let old = self.editor[id].operands[operand];
        let ty = self.editor[old].ty.with_element(parameters.quantized().into());
        let state = self.editor.tensor_like(old, "_quantized", ty);
        let zero = parameters.zero_point.to_le_bytes()[..parameters.storage.bytes()].to_vec();
        self.editor.define(Place::Before(id), state, Data::Splat(zero));
        if let Some(constant) = self.editor[state].producer {
            self.editor.op_mut(constant).attributes.set(ops::IS_VARIABLE, Attr::Unit);
        }
        self.editor.set_operand(id, operand, state);
    }
}

fn set_intermediates(op: &mut Op, types: [Type; 5]) {
    for (name, element) in INTERMEDIATES.into_iter().zip(types) {
        op.attributes.remove(name);
        op.properties.set(name, Attr::Type(Type::tensor(Some(&[0]), element)));
    }
    if let Some(Attr::Dict(mut fields)) = op.attributes.remove(kept::OPERATOR) {
        fields.remove("intermediates");
        op.attributes.set(kept::OPERATOR, Attr::Dict(fields));
    }
}
