//! What the ops with weights share: their bias, and how a hybrid op rounds its input.

use crate::diagnostic::Result;
use crate::exec::call::Operands;
use crate::exec::math::Bounds;
use crate::exec::math::gemm::{Layout, Packed};
use crate::exec::{Tensor, edge};
use crate::fail;
use crate::ir::Granularity;
use crate::quant::Scheme;
use rten_simd::SimdOp;

/// One value per channel, or none if the op has no bias.
pub fn plain_bias(operands: &Operands, index: usize, channels: usize) -> Result<Vec<f32>> {
    match operands.optional(index) {
        Some(bias) if bias.len() == channels => Ok(bias.to_floats()?.into_owned()),
        Some(bias) if !bias.is_empty() => {
            fail!("operand {index} has {} values for {channels} channels", bias.len())
        }
        _ => Ok(Vec::new()),
    }
}

/// The runtime adds a quantized bias's integers to the sum of products, whatever its own scale.
pub fn bias(
    operands: &Operands,
    [input, weights, bias]: [usize; 3],
    channels: usize,
) -> Result<Vec<f32>> {
    let mut values = plain_bias(operands, bias, channels)?;
    let scales = |index| Some(&edge::scales(operands.operand_type(index).ok()?)?.scales);
    let is_real = operands.operand_type(bias).is_ok_and(|ty| ty.is_float());
    if let (Some(input), Some(weights), false) = (scales(input), scales(weights), is_real) {
        let at = |scales: &[f64], channel: usize| scales.get(channel).or(scales.first()).copied();
        let is_stored = operands.optional(bias).is_some_and(|bias| bias.ints().is_ok());
        let own = |channel| if is_stored { Some(1.0) } else { at(scales(bias)?, channel) };
        for (channel, value) in values.iter_mut().enumerate() {
            let ratio = || Some(at(input, 0)? * at(weights, channel)? / own(channel)?);
            *value *= ratio().unwrap_or(1.0) as f32;
        }
    }
    Ok(values)
}

/// A hybrid op has integer weights and a float input, which it quantizes to 8 bits on each run.
#[derive(Clone, Copy)]
pub struct Hybrid(Option<Scheme>);

impl Hybrid {
    pub fn new(operands: &Operands, weights: usize, is_asymmetric: bool) -> Result<Self> {
        let is_hybrid = operands.operand_type(0)?.is_float()
            && operands.operand_type(weights)?.quantized().is_some();
        Ok(Self::when(is_hybrid, is_asymmetric))
    }

    pub fn when(is_hybrid: bool, is_asymmetric: bool) -> Self {
        let symmetric = !is_asymmetric;
        let scheme = Scheme { symmetric, narrow_range: symmetric, ..Scheme::default() };
        Self(is_hybrid.then_some(scheme))
    }

    pub fn by_option(operands: &Operands, weights: usize) -> Result<Self> {
        // The kernel for blockwise weights takes no notice of the option.
        let scales = edge::scales(operands.operand_type(weights)?);
        let is_blockwise =
            scales.is_none_or(|scales| matches!(scales.granularity, Granularity::Blocks { .. }));
        Self::new(operands, weights, is_blockwise || operands.flag("asymmetric_quantize_inputs"))
    }

    /// Gives each `len` values a scale of their own.
    fn round(self, values: &mut [f32], len: usize) {
        let Some(scheme) = self.0 else { return };
        for row in values.chunks_mut(len.max(1)) {
            let (min, max) = rten_vecmath::MinMax::new(row).dispatch();
            scheme.grid(min, max).round(row);
        }
    }

    pub fn input(self, mut tensor: Tensor, len: usize) -> Result<Tensor> {
        if self.0.is_some() {
            self.round(tensor.floats_mut()?, len);
        }
        Ok(tensor)
    }
}

/// A matrix inside a recurrent op.
pub struct Matrix {
    packed: Packed,
    hybrid: Hybrid,
}

impl Matrix {
    /// Of an operand whose shape is `[outputs, inputs]`.
    pub fn new(operands: &Operands, index: usize, bias: &[f32]) -> Result<Self> {
        let weights = operands.input(index)?;
        let packed = Packed::new(weights.floats()?, weights.dimensions()?, Layout::Columns, bias)?;
        Ok(Self { packed, hybrid: Hybrid::by_option(operands, index)? })
    }

    pub fn outputs(&self) -> usize {
        self.packed.columns
    }

    pub fn inputs(&self) -> usize {
        self.packed.depth
    }

    pub fn apply(&self, rows: usize, values: &[f32]) -> Result<Vec<f32>> {
        if values.len() as u64 != rows as u64 * self.inputs() as u64 {
            fail!("its weights take {rows}×{} values, not {}", self.inputs(), values.len());
        }
        let mut values = std::borrow::Cow::from(values);
        if self.hybrid.0.is_some() {
            self.hybrid.round(values.to_mut(), self.inputs());
        }
        let mut output = crate::exec::tensor::filled(&[rows, self.outputs()], 0.0)?;
        self.packed.multiply_dense(rows, &values, &mut output, Bounds::NONE)?;
        Ok(output)
    }
}
