//! The activation that an op can have fused into it.

use crate::diagnostic::Result;
use crate::exec::call::Operands;
use crate::exec::math::Bounds;
use crate::exec::{Data, Tensor};
use crate::fail;
use rten_simd::SimdUnaryOp;

#[derive(Clone, Copy, PartialEq)]
pub enum Activation {
    Clamp(Bounds),
    Tanh,
    SignBit,
}

impl Activation {
    pub const NONE: Self = Self::Clamp(Bounds::NONE);
    pub const RELU: Self = Self::Clamp(Bounds(0.0, f32::INFINITY));
    pub const RELU6: Self = Self::Clamp(Bounds(0.0, 6.0));
    pub const RELU_N1_TO_1: Self = Self::Clamp(Bounds(-1.0, 1.0));

    pub fn fused(operands: &Operands) -> Result<Self> {
        Ok(match operands.text("fused_activation_function") {
            "" | "NONE" => Self::NONE,
            "RELU" => Self::RELU,
            "RELU6" => Self::RELU6,
            "RELU_N1_TO_1" => Self::RELU_N1_TO_1,
            "TANH" => Self::Tanh,
            "SIGN_BIT" => Self::SignBit,
            other => fail!("there is no activation `{other}`"),
        })
    }

    /// Only recurrent ops apply an activation that is not a clamp. The runtime's others ignore it.
    pub fn bounds(operands: &Operands) -> Result<Bounds> {
        Ok(if let Self::Clamp(bounds) = Self::fused(operands)? { bounds } else { Bounds::NONE })
    }

    pub fn apply(self, values: &mut [f32]) {
        match self {
            _ if self == Self::NONE => {}
            Self::Clamp(bounds) => values.iter_mut().for_each(|x| *x = bounds.apply(*x)),
            Self::Tanh => rten_vecmath::Tanh {}.map_mut(values),
            Self::SignBit => values.iter_mut().for_each(|x| *x = x.is_sign_negative().into()),
        }
    }

    pub fn of(self, mut tensor: Tensor) -> Result<Tensor> {
        match (self, tensor.data()) {
            _ if self == Self::NONE => Ok(tensor),
            (Self::Clamp(Bounds(low, high)), Data::Int(values)) => {
                let clamp = |&value: &i64| value.clamp(low as i64, high as i64);
                tensor.with(values.iter().map(clamp).collect::<Vec<_>>())
            }
            _ => {
                self.apply(tensor.floats_mut()?);
                Ok(tensor)
            }
        }
    }
}
