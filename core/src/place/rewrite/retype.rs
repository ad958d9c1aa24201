//! An op in the other inference type. Its results then round differently.

use super::draft::Draft;
use crate::ir::{
    Attributes, Blob, Constant, Data, Granularity, Model, Op, Scalar, Scales, Source, Type, ValueId,
};
use crate::ops::{self, QUANTIZE, Scaling, is_conversion};
use std::sync::Arc;

/// Its CPU kernel takes int8 at any scale. A divisor could round to zero.
fn takes_any_scale(op: &Op) -> bool {
    let scaling = ops::integer_kernel(&op.name).map(|kernel| kernel.scaling);
    matches!(scaling, Some(Scaling::Free | Scaling::Bounded))
        && (op.name == "tfl.mean" || (ops::is_elementwise(op) && op.name != "tfl.div"))
}

/// Dequantizes the operands and quantizes the results.
pub fn in_float(draft: &mut Draft, op: &Op) -> Option<Vec<ValueId>> {
    let is_quantized = |value: ValueId| draft.editor[value].ty.quantized().is_some();
    // These keep state, or mean something else by a quantized tensor.
    let is_excluded = ["lstm", "rnn", "svdf", "custom", "variable", "cast", "composite", "lookup"];
    let is_excluded = is_conversion(op) || is_excluded.iter().any(|end| op.name.ends_with(end));
    (!is_excluded && op.dialect() == "tfl" && op.operands.iter().copied().any(is_quantized))
        .then_some(())?;
    // The integer kernels of these ignore scales, or overflow, and models rely on what they give.
    let elements =
        op.operands.iter().chain(&op.results).map(|&value| draft.editor[value].ty.element());
    let is_rescaled = elements.clone().any(|element| Some(element) != elements.clone().next());
    let is_inexact = match &*op.name {
        "tfl.neg" | "tfl.reduce_prod" => true,
        "tfl.maximum" | "tfl.minimum" => is_rescaled,
        _ => false,
    };
    (draft.is_literal || !is_inexact).then_some(())?;
    let float =
        |ty: Type| if ty.quantized().is_some() { ty.with_element(Scalar::F32.into()) } else { ty };
    let operand = |&value: &ValueId| {
        let ty = draft.ty(value);
        if is_wide_bias(draft.editor, op, value) {
            let scales = crate::tflite::kept_scales(&draft.editor[value]);
            let data = Dequantized::new(ops::constant(draft.editor, value)?, &scales?)?;
            let ty = ty.with_element(Scalar::F32.into());
            return Some(draft.constant(ty, Data::Dense(Blob::new(Arc::new(data)))));
        }
        let Some(quantized) = ty.quantized() else { return Some(value) };
        let (scales, bits) = (quantized.scales.as_ref()?, quantized.storage.bits());
        match ops::constant(draft.editor, value).filter(|found| found.has_values()) {
            Some(stored) if bits > 16 || !draft.is_literal => {
                let data = Data::Dense(Blob::new(Arc::new(Dequantized::new(stored, scales)?)));
                Some(draft.constant(float(ty), data))
            }
            _ => {
                // An 8-bit range often stands for an activation, so it must go on clipping.
                let twin =
                    (draft.is_literal || bits > 8).then(|| draft.twin(value, Type::is_float));
                let convert =
                    || draft.op(ops::DEQUANTIZE, &[value], float(ty), Attributes::default());
                Some(twin.flatten().unwrap_or_else(convert))
            }
        }
    };
    let operands: Vec<ValueId> = op.operands.iter().map(operand).collect::<Option<_>>()?;
    let types = draft.editor.types(&op.results);
    let copy = Op {
        operands: operands.into(),
        properties: super::draft::options(op),
        ..Op::new(&op.name)
    };
    let results = draft.add(copy, types.iter().cloned().map(float));
    let restore = |(value, ty): (ValueId, Type)| match ty.quantized() {
        Some(_) => draft.op(QUANTIZE, &[value], ty, Attributes::default()),
        None => value,
    };
    Some(results.into_iter().zip(types).map(restore).collect())
}

/// A file's int64 bias has scales, but no quantized type.
fn is_wide_bias(model: &Model, op: &Op, value: ValueId) -> bool {
    model[value].ty.storage() == Some(Scalar::I64)
        && model[value].ty.quantized().is_none()
        && ops::operand_named(model, op, "bias").is_some_and(|at| op.operands[at] == value)
}

/// The float op that a QUANTIZE reads, if every float that it reads was int8 just before.
pub fn island<'m>(model: &'m Model, quantize: &Op) -> Option<&'m Op> {
    let is_int8 = |value: &ValueId| {
        let ty = &model[*value].ty;
        let scales = ty.quantized().and_then(|quantized| quantized.scales.as_ref());
        ty.storage() == Some(Scalar::I8)
            && scales.is_some_and(|all| all.granularity == Granularity::Tensor)
    };
    let was_int8 = |&value: &ValueId| {
        let dequantize = model.producer(value).filter(|op| op.name == ops::DEQUANTIZE);
        dequantize.is_some_and(|op| op.operands.first().is_some_and(is_int8))
    };
    let (QUANTIZE, &[float], true) =
        (&*quantize.name, &*quantize.operands, quantize.results.iter().all(is_int8))
    else {
        return None;
    };
    let op =
        model.producer(float).filter(|op| model[float].ty.is_float() && !op.operands.is_empty())?;
    let mut floats = op.operands.iter().filter(|&&value| model[value].ty.is_float());
    (takes_any_scale(op) && floats.all(was_int8)).then_some(op)
}

/// Replaces the QUANTIZE at the end of an [`island`].
pub fn in_quantized(draft: &mut Draft, quantize: &Op) -> Option<Vec<ValueId>> {
    let op = island(draft.editor, quantize)?.clone();
    let source = |&value: &ValueId| match draft.editor[value].ty.is_float() {
        true => Some(draft.editor.producer(value)?.operands[0]),
        false => Some(value),
    };
    let operands: Vec<ValueId> = op.operands.iter().map(source).collect::<Option<_>>()?;
    Some(vec![draft.copy(&op, &operands, draft.ty(quantize.results[0]))])
}

/// A quantized constant as f32 bytes, worked out as they are read.
struct Dequantized {
    stored: Arc<Constant>,
    scales: Scales,
    /// The elements in a row that share a scale.
    stretch: u64,
}

impl Dequantized {
    fn new(stored: Arc<Constant>, scales: &Scales) -> Option<Self> {
        let stretch = match scales.granularity {
            Granularity::Tensor => u64::MAX,
            Granularity::Axis(axis) => {
                Type::tensor(stored.ty.shape()?.get(axis + 1..), Scalar::F32.into())
                    .element_count()?
            }
            Granularity::Blocks { .. } => return None,
        };
        (stretch > 0 && !scales.scales.is_empty()).then(|| Self {
            stored,
            scales: scales.clone(),
            stretch,
        })
    }
}

impl Source for Dequantized {
    fn size(&self) -> u64 {
        self.stored.count().saturating_mul(4)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        let (first, end) = (offset / 4, (offset + buffer.len() as u64).div_ceil(4));
        let stored = self.stored.numbers(first, end - first).map_err(std::io::Error::other)?;
        let Scales { scales, zero_points, .. } = &self.scales;
        let bytes = (first..).zip(stored).flat_map(|(index, number)| {
            let channel = (index / self.stretch % scales.len() as u64) as usize;
            let zero = zero_points.get(channel).or(zero_points.first()).copied().unwrap_or(0);
            (((number - zero as f64) * scales[channel]) as f32).to_le_bytes()
        });
        buffer
            .iter_mut()
            .zip(bytes.skip(offset as usize % 4))
            .for_each(|(place, byte)| *place = byte);
        Ok(())
    }
}
