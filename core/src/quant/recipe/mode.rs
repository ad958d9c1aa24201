//! What a rule asks of an op.

use crate::diagnostic::Result;
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Left as it is.
    #[default]
    Float,
    /// Weights are stored as fp16, and the op stays float.
    Half,
    /// Weights are stored as integers, and the op stays float.
    WeightOnly(Encoding),
    /// The kernel takes integer weights, and quantizes its float input on each run.
    Dynamic(Encoding),
    /// Activations are integers too, with ranges from calibration.
    Static(Encoding, Activations),
}

/// How a weight becomes integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub bits: u32,
    pub symmetric: bool,
    pub grouping: Grouping,
    pub method: Method,
    /// A few values round the far way, so that the errors in each channel cancel.
    pub balanced: bool,
    /// The least integer is not used, even below 8 bits.
    pub narrow: bool,
}

/// What shares a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grouping {
    Tensor,
    Channel,
    /// So many consecutive elements.
    Block(u32),
}

/// How a range is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    MinMax,
    Octav,
    /// A fixed multiple of the root mean square, which ai-edge-quantizer calls `MSE`.
    Rms,
    /// The clip with the least squared error.
    Search,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Activations {
    pub bits: u32,
    pub symmetric: bool,
    pub unsigned: bool,
}

impl Encoding {
    /// TFLite's usual weights.
    pub const INT8: Self = Self {
        bits: 8,
        symmetric: true,
        grouping: Grouping::Channel,
        method: Method::MinMax,
        balanced: false,
        narrow: false,
    };

    /// With the settings that measure best for so many bits.
    pub const fn weight_only(bits: u32) -> Self {
        Self { symmetric: bits >= 8, ..Self::dynamic(bits) }
    }

    /// As [`Self::weight_only`], but symmetric, as the integer kernels demand.
    pub const fn dynamic(bits: u32) -> Self {
        match bits {
            8.. => Self { bits, ..Self::INT8 },
            _ => Self { bits, method: Method::Search, balanced: true, ..Self::INT8 },
        }
    }
}

impl Mode {
    pub const STATIC_INT8: Self =
        Self::Static(Encoding::INT8, Activations { bits: 8, symmetric: false, unsigned: false });
    pub const STATIC_16X8: Self =
        Self::Static(Encoding::INT8, Activations { bits: 16, symmetric: true, unsigned: false });

    pub fn encoding(self) -> Option<Encoding> {
        match self {
            Self::Float | Self::Half => None,
            Self::WeightOnly(weights) | Self::Dynamic(weights) | Self::Static(weights, _) => {
                Some(weights)
            }
        }
    }

    /// Modes without integers stay as they are.
    pub fn with(self, encoding: Encoding) -> Self {
        match self {
            Self::Float | Self::Half => self,
            Self::WeightOnly(_) => Self::WeightOnly(encoding),
            Self::Dynamic(_) => Self::Dynamic(encoding),
            Self::Static(_, activations) => Self::Static(encoding, activations),
        }
    }

    pub(super) fn checked(self) -> Result<Self> {
        match self.encoding() {
            Some(Encoding { method: Method::Rms, bits, symmetric, .. })
                if bits == 2 || !symmetric =>
            {
                crate::fail!("MSE (`rms`) takes only symmetric weights of 4 or 8 bits")
            }
            _ => Ok(self),
        }
    }

    pub fn is_static(self) -> bool {
        matches!(self, Self::Static(..))
    }
}

/// Such as `dynamic int4, blocks of 32`.
impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Float => f.write_str("float")?,
            Self::Half => f.write_str("fp16")?,
            Self::WeightOnly(weights) => write!(f, "weight-only int{}", weights.bits)?,
            Self::Dynamic(weights) => write!(f, "dynamic int{}", weights.bits)?,
            Self::Static(weights, activations) if weights.bits == activations.bits => {
                write!(f, "static int{}", weights.bits)?;
            }
            Self::Static(weights, activations) => {
                write!(f, "static {}x{}", activations.bits, weights.bits)?;
            }
        }
        match self.encoding().map(|weights| weights.grouping) {
            Some(Grouping::Tensor) => f.write_str(", per tensor"),
            Some(Grouping::Block(size)) => write!(f, ", blocks of {size}"),
            _ => Ok(()),
        }
    }
}
