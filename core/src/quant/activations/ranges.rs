//! The measured ranges of activations, and the integers that they give.

use crate::ir::{Granularity, OpId, Quantized, Scalar, Scales, Sign, ValueId};
use crate::quant::{Activations, Scheme};
use rustc_hash::FxHashMap;

/// The least and the greatest value.
pub type Span = (f32, f32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    /// Of the finite values that the samples gave.
    pub seen: Span,
    /// What 8 bits cover. 16 bits cover all that was seen.
    pub chosen: Span,
    /// The user gave `chosen`, so it holds for any number of bits.
    pub is_given: bool,
    pub is_finite: bool,
    /// The most that one sample gave the tensor.
    pub elements: u64,
}

/// The type of a model's float inputs and outputs after quantizing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Io {
    #[default]
    Float,
    Int8,
    Uint8,
    Int16,
}

#[derive(Clone, Default)]
pub struct Ranges {
    pub values: FxHashMap<ValueId, Range>,
    /// Inside each LSTM: the four gates before layer norm, the hidden value, and the cell state.
    pub lstms: FxHashMap<OpId, [Span; 6]>,
    /// The functions that the samples went to.
    pub entries: Vec<OpId>,
    /// Of those functions' inputs and outputs. None to follow the recipe.
    pub io: Option<Io>,
}

/// The scale and zero point of a whole tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameters {
    pub storage: Scalar,
    pub scale: f32,
    pub zero_point: i32,
}

pub fn signed(bits: u32) -> Scalar {
    Scalar::Int(bits, Sign::Signless)
}

impl Range {
    pub fn of(seen: Span) -> Self {
        Self { seen, chosen: seen, is_given: false, is_finite: true, elements: 0 }
    }

    pub fn covered(&self, bits: u32) -> Span {
        if bits > 8 && !self.is_given { self.seen } else { self.chosen }
    }

    pub fn parameters(&self, activations: Activations) -> Parameters {
        Parameters::covering(self.covered(activations.bits), activations)
    }
}

impl Io {
    pub const NAMES: [(&str, Self); 4] = [
        ("float32", Self::Float),
        ("int8", Self::Int8),
        ("uint8", Self::Uint8),
        ("int16", Self::Int16),
    ];

    pub fn of(activations: Activations) -> Self {
        match activations {
            Activations { bits: 16, .. } => Self::Int16,
            Activations { unsigned: true, .. } => Self::Uint8,
            _ => Self::Int8,
        }
    }

    pub(super) fn bits(self) -> Option<u32> {
        match self {
            Self::Float => None,
            Self::Int8 | Self::Uint8 => Some(8),
            Self::Int16 => Some(16),
        }
    }
}

impl Parameters {
    /// The int16 kernels take only a zero point of 0.
    pub fn covering((min, max): Span, Activations { bits, symmetric, .. }: Activations) -> Self {
        /// For a tensor that is always zero. Softmax's kernel aborts on a far smaller scale.
        const NARROWEST: f32 = 1e-4;
        let max = if max.max(0.0) - min.min(0.0) < f32::MIN_POSITIVE { NARROWEST } else { max };
        let symmetric = symmetric || bits > 8;
        let grid =
            Scheme { bits, symmetric, narrow_range: false, axis: None, clip: None }.grid(min, max);
        Self { storage: signed(bits), scale: grid.scale, zero_point: grid.zero_point }
    }

    /// With steps no finer than `scale`. Zero keeps its integer, so the range only grows.
    pub(super) fn at_least(self, scale: f32) -> Self {
        Self { scale: self.scale.max(scale), ..self }
    }

    /// The same real values in 8 bits of the other sign.
    pub(super) fn stored_as(self, storage: Scalar) -> Self {
        let offset = |storage: Scalar| if storage == Scalar::U8 { 128 } else { 0 };
        let zero_point = self.zero_point - offset(self.storage) + offset(storage);
        Self { storage, zero_point, ..self }
    }

    pub fn quantized(self) -> Quantized {
        let (scales, zero_points) = (vec![self.scale.into()], vec![self.zero_point.into()]);
        let scales = Scales { granularity: Granularity::Tensor, scales, zero_points };
        Quantized::new(self.storage, Some(scales))
    }
}
