//! A constant's values: to read, to save, and to measure quantization on.

use super::Workspace;
use crate::diagnostic::{Error, Result};
use crate::ir::{Constant, Data, Float, Granularity, Scalar, ValueId};
use crate::quant::{Distribution, ErrorReport, Scheme, Weights};
use crate::samples::npy;
use crate::{fail, limits, ops, tflite};
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorPage {
    pub start: u64,
    pub total: u64,
    pub values: Vec<TensorValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorValue {
    pub index: String,
    pub stored: String,
    /// `scale * (stored - zero_point)`
    pub real: Option<String>,
}

impl TensorPage {
    pub const LEN: u64 = 16;
}

fn coordinates(shape: &[i64], mut flat: u64) -> Vec<u64> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, &size) in coordinates.iter_mut().zip(shape).rev() {
        (flat, *coordinate) = (flat / size.max(1) as u64, flat % size.max(1) as u64);
    }
    coordinates
}

/// Which of a tensor's scales an element has.
fn scale_index(granularity: &Granularity, shape: &[i64], flat: u64) -> Option<u64> {
    match granularity {
        Granularity::Tensor => Some(0),
        Granularity::Axis(axis) => {
            let run = shape.get(axis + 1..)?.iter().map(|&size| size as u64).product();
            flat.checked_div(run)?.checked_rem(*shape.get(*axis)? as u64)
        }
        Granularity::Blocks { sizes, grid } => {
            let mut axes = (0..).zip(coordinates(shape, flat)).zip(grid);
            axes.try_fold(0, |index, ((axis, at), &blocks)| {
                let size = sizes.iter().find(|(blocked, _)| *blocked == axis);
                let block = at.checked_div(size.map_or(u64::MAX, |&(_, size)| size as u64))?;
                Some(index * blocks as u64 + block)
            })
        }
    }
}

impl Workspace {
    fn constant(&self, value: usize) -> Result<(ValueId, Arc<Constant>)> {
        let constant =
            self.model.value_id(value).and_then(|id| Some((id, ops::constant(&self.model, id)?)));
        constant.ok_or_else(|| Error::new("there is no such constant"))
    }

    pub(super) fn stored_bytes(&self, value: ValueId) -> u64 {
        match ops::constant(&self.model, value).as_deref() {
            _ if !ops::is_fixed(&self.model, value) => None,
            Some(Constant { data: Data::Sparse(values, _), .. }) => values.ty.byte_size(),
            _ => self.model[value].ty.byte_size(),
        }
        .unwrap_or(0)
    }

    /// The weights stay decoded until others are asked for.
    pub fn measure(&mut self, value: usize, scheme: Scheme) -> Result<(Distribution, ErrorReport)> {
        let (id, constant) = self.constant(value)?;
        self.weights.take_if(|(decoded, _)| *decoded != id);
        let (_, weights) = match &mut self.weights {
            Some(decoded) => decoded,
            empty => empty.insert((id, Weights::decode(&constant)?)),
        };
        Ok((weights.distribution.clone(), weights.measure(scheme)?))
    }

    /// The real numbers that a quantized constant's elements from `start` on stand for.
    fn dequantize(
        &self,
        function: usize,
        id: ValueId,
        start: u64,
        stored: &[f64],
    ) -> Result<Option<Vec<f64>>> {
        if let Some(blocks) = tflite::blockwise(&self.model[id]) {
            return self.dequantize_blocks(function, blocks, start, stored);
        }
        let ty = &self.model[id].ty;
        let Some(scales) = ty.quantized().and_then(|quantized| quantized.scales.as_ref()) else {
            return Ok(None);
        };
        let real = |(flat, stored): (u64, &f64)| {
            let at = scale_index(&scales.granularity, ty.shape().unwrap_or_default(), flat)?;
            let at = usize::try_from(at).ok()?;
            Some(scales.scales.get(at)? * (stored - *scales.zero_points.get(at)? as f64))
        };
        Ok((start..).zip(stored).map(real).collect())
    }

    /// TFLite keeps the blocks' scales and zero points in tensors of their own.
    fn dequantize_blocks(
        &self,
        function: usize,
        blocks: tflite::Blockwise,
        start: u64,
        stored: &[f64],
    ) -> Result<Option<Vec<f64>>> {
        let (model, all) = (&self.model, self.all_ops(self.function(function)?));
        let (first, count) = (start / blocks.size, stored.len() as u64 / blocks.size + 2);
        let numbers = |tensor: i64| {
            let is_it = |value: &&ValueId| {
                model[**value].slot.is_some_and(|slot| i64::from(slot.tensor) == tensor)
            };
            let value = all.iter().flat_map(|&op| &model[op].results).find(is_it);
            let constant = value.and_then(|&value| ops::constant(model, value));
            constant.map_or(Ok(Vec::new()), |constant| constant.numbers(first, count))
        };
        let (scales, zero_points) = (numbers(blocks.scales)?, numbers(blocks.zero_points)?);
        let real = |(flat, stored): (u64, &f64)| {
            let block = (flat / blocks.size - first) as usize;
            Some(scales.get(block)? * (stored - zero_points.get(block).unwrap_or(&0.0)))
        };
        Ok((start..).zip(stored).map(real).collect())
    }

    pub fn tensor_page(&self, function: usize, value: usize, start: u64) -> Result<TensorPage> {
        let (id, constant) = self.constant(value)?;
        let (total, shape) = (constant.count(), constant.ty.shape().unwrap_or_default());
        let range = start.min(total)..start.saturating_add(TensorPage::LEN).min(total);
        let (stored, real): (Vec<String>, _) = match (&constant.data, constant.ty.layout()) {
            (Data::Strings(strings), _) => {
                let string = |at: u64| &strings[(at % strings.len() as u64) as usize];
                let shown = |at| format!("{:.200}", String::from_utf8_lossy(string(at)));
                (range.clone().map(shown).collect(), None)
            }
            (_, None) => fail!("its elements are not numbers"),
            (_, Some((scalar, parts))) => {
                let bytes = constant.bytes(range.start, range.end - range.start)?;
                let exact = |bits| match scalar {
                    Scalar::F64 => scalar.number(bits).to_string(),
                    Scalar::Float(_) => format!("{:?}", scalar.number(bits) as f32),
                    _ => scalar.integer(bits).to_string(),
                };
                let element =
                    |bytes| scalar.patterns(bytes).map(exact).collect::<Vec<_>>().join(", ");
                let numbers = constant.numbers(range.start, TensorPage::LEN)?;
                let real = self.dequantize(function, id, range.start, &numbers)?;
                (bytes.chunks(scalar.bytes() * parts).map(element).collect(), real)
            }
        };
        let value = |(position, (flat, stored))| TensorValue {
            index: format!("{:?}", coordinates(shape, flat)),
            stored,
            real: real
                .as_ref()
                .map(|real: &Vec<f64>| format!("{:?}", real[position as usize] as f32)),
        };
        Ok(TensorPage {
            start: range.start,
            total,
            values: (0u64..).zip(range.zip(stored)).map(value).collect(),
        })
    }

    /// The stored values, or with `dequantized` the real ones as f32. NumPy has no 4-bit, bf16 or
    /// f8 type, so those are widened.
    pub fn write_npy(
        &self,
        function: usize,
        value: usize,
        dequantized: bool,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let (id, constant) = self.constant(value)?;
        let Some((stored, parts)) = self.model[id].ty.layout() else {
            fail!("its elements are not numbers")
        };
        limits::WRITTEN_BYTES.check(constant.count())?;
        let written = if dequantized { Scalar::F32 } else { npy::widened(stored) };
        let shape = constant.ty.shape().unwrap_or_default();
        sink.write_all(&npy::header(&npy::type_name(written, parts), shape))?;
        let mut start = 0;
        for chunk in constant.chunks() {
            let patterns: Vec<u64> = stored.patterns(&chunk?).collect();
            let numbers = || patterns.iter().map(|&bits| stored.number(bits)).collect::<Vec<f64>>();
            let converted: Vec<u64> = match written {
                _ if dequantized => self
                    .dequantize(function, id, start, &numbers())?
                    .ok_or_else(|| Error::new("it has no usable scale"))?
                    .into_iter()
                    .map(|real| Float::F32.encode(real))
                    .collect(),
                Scalar::F32 if stored != written => {
                    numbers().into_iter().map(|number| Float::F32.encode(number)).collect()
                }
                _ => patterns.iter().map(|&bits| stored.integer(bits) as u64).collect(),
            };
            let bytes = |bits: u64| bits.to_le_bytes().into_iter().take(written.bytes());
            sink.write_all(&converted.into_iter().flat_map(bytes).collect::<Vec<u8>>())?;
            start += patterns.len() as u64;
        }
        Ok(())
    }
}
