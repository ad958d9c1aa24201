//! What happens to a tensor at the edge of an op: it takes the form that its type allows.

use super::{Data, Tensor};
use crate::diagnostic::Result;
use crate::fail;
use crate::ir::{Float, Granularity, Quantized, Scalar, Scales, Type};
use crate::quant::Grid;
use half::f16;
use half::slice::HalfFloatSliceExt;

pub fn scales(ty: &Type) -> Option<&Scales> {
    ty.quantized()?.scales.as_ref()
}

/// Its tensors hold real numbers.
pub fn is_real(ty: &Type) -> bool {
    ty.is_float() || scales(ty).is_some()
}

/// The values that a type with one scale can hold.
pub fn grid(ty: &Type) -> Option<Grid> {
    let scales = scales(ty).filter(|scales| scales.granularity == Granularity::Tensor)?;
    Some(grid_at(ty.quantized()?, *scales.scales.first()?, *scales.zero_points.first()?))
}

fn grid_at(quantized: &Quantized, scale: f64, zero_point: i64) -> Grid {
    let from_zero = |bound: i64| bound.saturating_sub(zero_point) as f32;
    let (least, greatest) = (from_zero(quantized.range.0), from_zero(quantized.range.1));
    Grid { scale: scale as f32, least, greatest, zero_point: zero_point as i32 }
}

/// What a result's type asks of real numbers, worked out once for all runs.
#[derive(Clone, Copy)]
pub enum Edge {
    Keep,
    Round(Grid),
    /// All that [`Tensor::conform`] can do.
    Conform,
    /// It only orders ops, and holds no tensor.
    Control,
}

impl Edge {
    pub fn of(ty: &Type) -> Self {
        match (ty.layout(), grid(ty)) {
            _ if ty.is_control() => Self::Control,
            (Some((Scalar::F32, 1)), None) => Self::Keep,
            (Some((storage, 1)), Some(grid)) if storage.bits() <= 16 => Self::Round(grid),
            _ => Self::Conform,
        }
    }
}

/// Values beyond 65504 become infinite.
pub fn round_to_f16(values: &mut [f32]) {
    let mut halves = [f16::ZERO; 256];
    for chunk in values.chunks_mut(halves.len()) {
        let halves = &mut halves[..chunk.len()];
        halves.convert_from_f32_slice(chunk);
        halves.convert_to_f32_slice(chunk);
    }
}

/// Calls `each` with every run of `values` that shares a scale and a zero point.
pub fn each_run<T>(
    values: &mut [T],
    shape: &[usize],
    scales: &Scales,
    mut each: impl FnMut(&mut [T], f64, i64),
) -> Result<()> {
    let blocked = match &scales.granularity {
        Granularity::Tensor => &[][..],
        Granularity::Axis(axis) => &[(*axis, 1)],
        Granularity::Blocks { sizes, .. } => sizes,
    };
    let mut blocks = shape.to_vec();
    for &(axis, size) in blocked {
        match (blocks.get_mut(axis), usize::try_from(size)) {
            (Some(block), Ok(size @ 1..)) if block.is_multiple_of(size) => *block = size,
            _ => fail!("its scales do not fit its shape, {shape:?}"),
        }
    }
    if values.is_empty() {
        return Ok(());
    }
    let count: usize = shape.iter().zip(&blocks).map(|(size, block)| size / block).product();
    if scales.scales.len() != count || scales.zero_points.len() != count {
        fail!("its {} scales do not fit its shape, {shape:?}", scales.scales.len());
    }
    let last = (0..shape.len()).rfind(|&axis| blocks[axis] != shape[axis]).unwrap_or(0);
    let run = blocks[last..].iter().product();
    // For each axis with several scales: the elements in a block, and the number of blocks.
    let varying: Vec<(usize, usize)> = (0..shape.len())
        .filter(|&axis| blocks[axis] != shape[axis])
        .map(|axis| {
            let after: usize = shape[axis + 1..].iter().product();
            (blocks[axis] * after, shape[axis] / blocks[axis])
        })
        .collect();
    for (index, values) in values.chunks_mut(run).enumerate() {
        let at =
            varying.iter().fold(0, |at, (step, count)| at * count + index * run / step % count);
        each(values, scales.scales[at], scales.zero_points[at]);
    }
    Ok(())
}

/// Turns stored integers into the real numbers that they stand for.
pub fn dequantize(values: &mut [f32], shape: &[usize], scales: &Scales) -> Result<()> {
    each_run(values, shape, scales, |run, scale, zero_point| {
        let (scale, zero_point) = (scale as f32, zero_point as f32);
        run.iter_mut().for_each(|value| *value = (*value - zero_point) * scale);
    })
}

impl Tensor {
    /// As a tensor of type `ty` would hold it. Floats are real values, and are rounded to a
    /// quantized type's grid; integers are what such a type stores.
    pub fn conform(mut self, ty: &Type) -> Result<Self> {
        let Some((scalar, parts)) = ty.layout() else { return Ok(self) };
        match self.data() {
            Data::Text(_) => fail!("expected {}, not strings", ty.element_label()),
            Data::Complex(_) if parts == 2 => return Ok(self),
            Data::Complex(values) => {
                self = self.with(values.iter().map(|value| value[0]).collect::<Vec<_>>())?
            }
            _ if parts == 2 => {
                return self.with(self.to_floats()?.iter().map(|&x| [x, 0.0]).collect::<Vec<_>>());
            }
            _ => {}
        }
        match (ty.quantized().zip(scales(ty)), scalar) {
            (Some((quantized, scales)), _) => self.quantized(quantized, scales),
            (None, Scalar::Float(float)) => self.float(float),
            (None, _) => self.integer(scalar),
        }
    }

    fn quantized(mut self, quantized: &Quantized, scales: &Scales) -> Result<Self> {
        if self.ints().is_ok() {
            let mut values = self.to_floats()?.into_owned();
            dequantize(&mut values, self.shape(), scales)?;
            return self.with(values);
        }
        // Wider types have more steps than an f32 can tell apart.
        if quantized.storage.bits() <= 16 {
            let shape = self.shape().to_vec();
            each_run(self.floats_mut()?, &shape, scales, |run, scale, zero_point| {
                grid_at(quantized, scale, zero_point).round(run)
            })?;
        }
        Ok(self)
    }

    fn float(mut self, float: Float) -> Result<Self> {
        if self.ints().is_ok() {
            self = self.with(self.to_floats()?.into_owned())?;
        }
        match float {
            Float::F32 | Float::F64 => {}
            Float::F16 => round_to_f16(self.floats_mut()?),
            _ => (self.floats_mut()?.iter_mut())
                .for_each(|value| *value = float.decode(float.encode((*value).into())) as f32),
        }
        Ok(self)
    }

    pub(super) fn integer(self, scalar: Scalar) -> Result<Self> {
        let fit = |value: i64| match scalar {
            Scalar::BOOL => i64::from(value != 0),
            _ => scalar.integer(value as u64) as i64,
        };
        let values: Vec<i64> = match self.data() {
            Data::Int(values) if values.iter().all(|&value| fit(value) == value) => {
                return Ok(self);
            }
            Data::Int(values) => values.iter().map(|&value| fit(value)).collect(),
            _ if scalar == Scalar::BOOL => {
                self.floats()?.iter().map(|&value| i64::from(value != 0.0)).collect()
            }
            _ => self.floats()?.iter().map(|&value| fit(value as i64)).collect(),
        };
        self.with(values)
    }

    /// The integers that a quantized type stores for it. A tensor of any other type is unchanged.
    pub fn stored(&self, ty: &Type) -> Result<Self> {
        let (Some(quantized), Some(scales), Data::Float(values)) =
            (ty.quantized(), scales(ty), self.data())
        else {
            return Ok(self.clone());
        };
        let mut steps: Vec<f64> = values.iter().map(|&value| value.into()).collect();
        each_run(&mut steps, self.shape(), scales, |run, scale, zero_point| {
            run.iter_mut().for_each(|value| *value = (*value / scale).round() + zero_point as f64)
        })?;
        let (least, greatest) = quantized.range;
        self.with(steps.iter().map(|&q| (q as i64).max(least).min(greatest)).collect::<Vec<_>>())
    }
}
