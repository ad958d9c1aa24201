//! A model's constants as tensors of real values.

use super::edge::{self, dequantize};
use super::tensor::{Tensor, count, sizes};
use crate::diagnostic::{Error, Result};
use crate::ir::{Constant, Data, Granularity, Model, OpId, Scales, ValueId};
use crate::{fail, ops, tflite};
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

pub struct Constants<'m> {
    model: &'m Model,
    /// Only blockwise weights need it: their scales are tensors that they name by index.
    tensors: OnceLock<TensorIndex>,
}

#[derive(Default)]
struct TensorIndex {
    function_of: FxHashMap<ValueId, OpId>,
    by_index: FxHashMap<(OpId, i64), ValueId>,
}

impl TensorIndex {
    fn new(model: &Model) -> Self {
        let mut index = Self::default();
        for function in super::program::functions(model) {
            for &value in model.children(function).flat_map(|op| &model[op].results) {
                index.function_of.insert(value, function);
                let key = model[value].slot.map(|slot| (function, slot.tensor.into()));
                index.by_index.extend(key.map(|key| (key, value)));
            }
        }
        index
    }
}

impl Tensor {
    /// The real values of a constant, or of a stored weight after the ops that decode it.
    pub fn constant(model: &Model, value: ValueId) -> Result<Self> {
        Constants::new(model).decode(value)
    }

    /// The numbers or strings as they are stored.
    pub fn decode(constant: &Constant) -> Result<Self> {
        let shape = sizes(constant.ty.shape().unwrap_or_default())?;
        let count = count(&shape)?;
        let bytes = || constant.bytes(0, constant.count());
        match (&constant.data, constant.ty.layout()) {
            (Data::Strings(strings), _) => {
                Self::new(shape, strings.iter().cycle().take(count).cloned().collect::<Vec<_>>())
            }
            (_, Some((scalar, 2))) => {
                let parts: Vec<f32> =
                    scalar.patterns(&bytes()?).map(|x| scalar.number(x) as f32).collect();
                Self::new(shape, parts.as_chunks::<2>().0.to_vec())
            }
            (_, Some((scalar, _))) if scalar.is_float() => Self::new(shape, constant.floats()?),
            (_, Some((scalar, _))) => Self::new(
                shape,
                scalar.patterns(&bytes()?).map(|x| scalar.integer(x) as i64).collect::<Vec<_>>(),
            ),
            (_, None) => fail!("LiteLens cannot compute with {}", constant.ty.element_label()),
        }
    }
}

impl<'m> Constants<'m> {
    pub fn new(model: &'m Model) -> Self {
        Self { model, tensors: OnceLock::new() }
    }

    pub fn decode(&self, value: ValueId) -> Result<Tensor> {
        let (model, value) = (self.model, ops::origin(self.model, value));
        let ty = &model[value].ty;
        let (Some(op), Some(_)) = (model.producer(value), ops::stored_weight(model, value)) else {
            fail!("it is not a constant");
        };
        if let [encoded] = *op.operands {
            return self.decode(encoded)?.conform(ty);
        }
        let named = |error: Error| match model[value].name.as_ref().or(model[value].label.as_ref())
        {
            Some(name) => error.within(format_args!("constant `{name}`")),
            None => error.within("a constant"),
        };
        match ops::constant(model, value) {
            // State starts at a real zero, whatever its zero point.
            _ if op.attr(ops::IS_VARIABLE).is_some() && op.attr(ops::UNSET).is_some() => {
                let shape = ty.shape().unwrap_or_default().iter().map(|size| size.saturating_abs());
                sizes(&shape.collect::<Vec<_>>()).and_then(|shape| Tensor::zeros(ty, shape))
            }
            Some(constant) => self.read(value, &constant),
            None => Err(Error::new("its values are not in the file")),
        }
        .map_err(named)
    }

    fn read(&self, value: ValueId, constant: &Constant) -> Result<Tensor> {
        let (shape, ty) = (sizes(constant.ty.shape().unwrap_or_default())?, &self.model[value].ty);
        let flat = [count(&shape)?];
        let blocks = tflite::blockwise(&self.model[value]);
        let (found, scaled_shape) = match blocks.map(|blocks| self.block_scales(value, &blocks)) {
            Some(scales) => (Some(scales?), &flat[..]),
            None => (
                tflite::kept_scales(&self.model[value]).filter(|kept| kept.scales.len() > 1),
                &shape[..],
            ),
        };
        let Some(scales) = edge::scales(ty).or(found.as_ref()).filter(|_| ty.quantized().is_some())
        else {
            return Tensor::decode(constant);
        };
        let mut values = constant.floats()?;
        dequantize(&mut values, scaled_shape, scales)?;
        Tensor::new(shape, values)
    }

    fn block_scales(&self, value: ValueId, blocks: &tflite::Blockwise) -> Result<Scales> {
        let index = self.tensors.get_or_init(|| TensorIndex::new(self.model));
        let numbers = |tensor: i64| {
            let found =
                index.function_of.get(&value).and_then(|&f| index.by_index.get(&(f, tensor)));
            match found.and_then(|&value| ops::constant(self.model, value)) {
                Some(constant) => constant.numbers(0, constant.count()),
                None => fail!("its blockwise parameters, tensor {tensor}, are not a constant"),
            }
        };
        let scales = numbers(blocks.scales)?;
        let zero_points = match blocks.zero_points {
            ..0 => vec![0; scales.len()],
            tensor => numbers(tensor)?.into_iter().map(|point| point as i64).collect(),
        };
        let (sizes, grid) = (vec![(0, blocks.size as i64)], vec![scales.len() as i64]);
        Ok(Scales { granularity: Granularity::Blocks { sizes, grid }, scales, zero_points })
    }
}
