//! The weights and biases of ops with integer activations.

use super::Pass;
use super::ranges::{Parameters, signed};
use super::select::Step;
use crate::diagnostic::{Error, Result};
use crate::edit::Place;
use crate::fail;
use crate::ir::{Data, Granularity, OpId, Quantized, Scales, Type, ValueId};
use crate::ops::operand_named;
use crate::quant::sums::{self, Sums};
use crate::quant::{Encoded, Encoding, FloatWeight, Grouping, Keep, encode_as, float_weight};

/// XNNPACK refuses to scale a sum of products up by 256 or more.
const LARGEST_MULTIPLIER: f32 = 255.0;

pub fn scales_of(encoded: &Encoded) -> &[f64] {
    encoded.ty.quantized().and_then(|ty| ty.scales.as_ref()).map_or(&[], |scales| &scales.scales)
}

/// Symmetric integers with these scales: one, or one per slice of `axis`.
pub fn symmetric(bits: u32, scales: Vec<f64>, axis: usize) -> Quantized {
    let granularity = if scales.len() == 1 { Granularity::Tensor } else { Granularity::Axis(axis) };
    let scales: Vec<f64> =
        scales.into_iter().map(|scale| (scale as f32).max(f32::MIN_POSITIVE).into()).collect();
    let zero_points = vec![0; scales.len()];
    let mut quantized =
        Quantized::new(signed(bits), Some(Scales { granularity, scales, zero_points }));
    quantized.range.0 += 1;
    quantized
}

impl Pass<'_> {
    /// A convolution or a fully connected layer. Returns the least scale that its result may have.
    pub(super) fn weighted(&mut self, id: OpId, step: Step, input: Parameters) -> Result<f32> {
        let axis = crate::ops::builtin(&self.editor[id].name).operands[1].channel_axis.unwrap_or(0)
            as usize;
        let encoding = Encoding { symmetric: true, ..step.weights };
        let bias_bits = if step.activations.bits > 8 { 64 } else { 32 };
        let bias = operand_named(self.editor, &self.editor[id], "bias");
        let is_long = bias_bits == 32 && sums::length(self.editor, &self.editor[id]) > sums::SHORT;
        let sums = is_long
            .then(|| self.encodings.sums(self.editor, &self.constant_at(id, 1)?, axis))
            .transpose()?;
        let guarded = bias.map(|bias| (bias, input.scale, bias_bits));
        let scales = self.weights(id, 1, encoding, axis, guarded, sums.as_deref())?;
        let products: Vec<f64> =
            scales.iter().map(|scale| scale * f64::from(input.scale)).collect();
        let largest = products.iter().copied().fold(0.0, f64::max) as f32;
        if let Some(bias) = bias {
            self.constant_as(id, bias, &symmetric(bias_bits, products, 0))?;
        } else if bias_bits == 64 && self.editor[id].name == "tfl.fully_connected" {
            self.add_zero_bias(id, symmetric(bias_bits, products, 0));
        }
        Ok(largest / LARGEST_MULTIPLIER)
    }

    /// The int16 fully connected kernel adds in its bias's type. Without one it takes int32, which
    /// a few hundred products can overflow.
    fn add_zero_bias(&mut self, id: OpId, element: Quantized) {
        let (weights, result) = (self.editor[id].operands[1], self.editor[id].results[0]);
        let rows = self.editor[weights].ty.shape().and_then(|shape| shape.get(..1));
        let ty = Type::tensor(rows, element.into());
        let bias = self.editor.tensor_like(result, "_bias", ty);
        self.editor.define(Place::Before(id), bias, Data::Splat(0i64.to_le_bytes().into()));
        let op = self.editor.op_mut(id);
        op.operands = [op.operands[0], weights, bias].into();
    }

    /// Quantizes an operand and returns its scales. `bias` is its position, the input's scale and
    /// its bits: a scale grows where the bias would otherwise fill over half of its integer,
    /// or where it and the `sums` would overflow.
    fn weights(
        &mut self,
        id: OpId,
        operand: usize,
        encoding: Encoding,
        axis: usize,
        bias: Option<(usize, f32, u32)>,
        sums: Option<&Sums>,
    ) -> Result<Vec<f64>> {
        let weight = self.constant_at(id, operand)?;
        let stored = weight.stored;
        let key = (stored, encoding, axis);
        if !self.shared_weights.contains_key(&key) {
            let encoded = self
                .encodings
                .of_weight(self.editor, &weight, encoding, axis)
                .map_err(|error| self.about(stored, error))?;
            let tensor = self.store(stored, &encoded)?;
            self.shared_weights.insert(key, (tensor, encoded));
        }
        let (mut tensor, mut encoded) = self.shared_weights[&key].clone();
        let (mut scales, mut biases) = (scales_of(&encoded).to_vec(), Vec::new());
        let mut widen = |least: &mut dyn Iterator<Item = f64>| {
            for (channel, least) in (0..scales.len()).cycle().zip(least) {
                scales[channel] = scales[channel].max(least);
            }
        };
        if let Some((bias, input_scale, bits)) = bias {
            let floats = self.constant_at(id, bias)?.values.floats()?;
            biases.extend(floats.iter().map(|bias| f64::from(bias.abs()) / f64::from(input_scale)));
            // The int64 kernels keep 48 bits of the sum.
            let room = 2f64.powi(bits.min(48) as i32 - 2);
            widen(&mut biases.iter().map(|bias| bias / room));
        }
        if let Some(sums) = sums {
            widen(&mut sums.least_scales(|channel| biases.get(channel).copied().unwrap_or(0.0)));
        }
        if scales != scales_of(&encoded) {
            encoded =
                encode_as(&weight.values, &symmetric(encoding.bits, scales, axis), Keep::Bytes)?;
            tensor = self.store(stored, &encoded)?;
        }
        self.editor.set_operand(id, operand, tensor);
        let scales = scales_of(&encoded).to_vec();
        self.applied.weights.push((id, operand, encoded));
        Ok(scales)
    }

    /// With one scale, which is returned.
    pub(super) fn whole_weights(
        &mut self,
        id: OpId,
        operand: usize,
        step: Step,
        bias: Option<(usize, f32, u32)>,
    ) -> Result<f64> {
        let encoding =
            Encoding { bits: 8, symmetric: true, grouping: Grouping::Tensor, ..step.weights };
        Ok(self.weights(id, operand, encoding, 0, bias, None)?[0])
    }

    /// Gives a constant operand these parameters.
    pub(super) fn constant_as(
        &mut self,
        id: OpId,
        operand: usize,
        ty: &Quantized,
    ) -> Result<Encoded> {
        let constant = self.constant_at(id, operand)?;
        let encoded = self.encodings.of_constant(self.editor, &constant, ty);
        let encoded = encoded.map_err(|error| self.about(constant.stored, error))?;
        let tensor = self.store(constant.stored, &encoded)?;
        self.editor.set_operand(id, operand, tensor);
        Ok(encoded)
    }

    pub(super) fn constant_at(&self, id: OpId, operand: usize) -> Result<FloatWeight> {
        let value = self.editor[id].operands.get(operand);
        match value.and_then(|&value| float_weight(self.editor, value)) {
            Some(weight) => Ok(weight),
            None => {
                fail!("operand {operand} of `{}` is not a float constant", self.editor[id].name)
            }
        }
    }

    fn store(&mut self, stored: ValueId, encoded: &Encoded) -> Result<ValueId> {
        if encoded.fidelity.non_finite > 0 {
            return Err(self.about(stored, Error::new("it has NaN or infinite values")));
        }
        Ok(self.editor.recode(stored, "_quantized", encoded.ty.clone(), encoded.data.clone()))
    }

    fn about(&self, stored: ValueId, error: Error) -> Error {
        error.within(format_args!(
            "the constant `{}`",
            self.editor[stored].name.as_deref().unwrap_or_default()
        ))
    }
}
