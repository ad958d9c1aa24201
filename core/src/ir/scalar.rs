//! Number types, and their bit patterns.

use half::{bf16, f16};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Int(u32, Sign),
    Float(Float),
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Signless,
    Signed,
    Unsigned,
}

/// The float types that TFLite has. MLIR's others are kept as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Float {
    F8E4M3FN,
    F8E5M2,
    F16,
    BF16,
    F32,
    F64,
}

const FLOATS: [(Float, &str, u32); 6] = [
    (Float::F8E4M3FN, "f8E4M3FN", 8),
    (Float::F8E5M2, "f8E5M2", 8),
    (Float::F16, "f16", 16),
    (Float::BF16, "bf16", 16),
    (Float::F32, "f32", 32),
    (Float::F64, "f64", 64),
];

impl Float {
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::BF16 => bf16::from_bits(bits as u16).into(),
            Self::F8E5M2 => Self::F16.decode(bits << 8),
            Self::F8E4M3FN if bits & 0x7F == 0x7F => f64::NAN,
            // The same fields in an f16 have a bias that is larger by 8.
            Self::F8E4M3FN => 256.0 * Self::F16.decode((bits & 0x80) << 8 | (bits & 0x7F) << 7),
        }
    }

    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::F64 => value.to_bits(),
            Self::F32 => (value as f32).to_bits().into(),
            Self::F16 => f16::from_f64(value).to_bits().into(),
            Self::BF16 => bf16::from_f64(value).to_bits().into(),
            Self::F8E4M3FN | Self::F8E5M2 => {
                let distance = |bits| (self.decode(bits) - value.abs()).abs().to_bits();
                // From halfway past the largest value: infinity, or NaN in a type that has none.
                let magnitude = match (self, value.abs()) {
                    (Self::F8E5M2, 61440.0..) => Some(0x7C),
                    (Self::F8E5M2, 0.0..) | (_, ..=464.0) => {
                        (0..0x80).min_by_key(|&bits| (distance(bits), bits & 1))
                    }
                    _ => None,
                };
                magnitude.unwrap_or(0x7F) | u64::from(value.is_sign_negative()) << 7
            }
        }
    }
}

impl Scalar {
    pub const BOOL: Self = Self::Int(1, Sign::Signless);
    pub const I8: Self = Self::Int(8, Sign::Signless);
    pub const U8: Self = Self::Int(8, Sign::Unsigned);
    pub const I32: Self = Self::Int(32, Sign::Signless);
    pub const I64: Self = Self::Int(64, Sign::Signless);
    pub const F16: Self = Self::Float(Float::F16);
    pub const F32: Self = Self::Float(Float::F32);
    pub const F64: Self = Self::Float(Float::F64);

    /// Reads MLIR's spelling.
    pub fn named(name: &str) -> Option<Self> {
        if name == "index" {
            return Some(Self::Index);
        }
        if let Some(&(float, ..)) = FLOATS.iter().find(|(_, spelling, _)| *spelling == name) {
            return Some(Self::Float(float));
        }
        let (prefix, bits) = name.split_once('i')?;
        let sign = match prefix {
            "" => Sign::Signless,
            "s" => Sign::Signed,
            "u" => Sign::Unsigned,
            _ => return None,
        };
        Some(Self::Int(bits.parse().ok()?, sign))
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Int(bits, _) => bits,
            Self::Float(float) => FLOATS[float as usize].2,
            Self::Index => 64,
        }
    }

    /// The size of one unpacked element.
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8).max(1) as usize
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::Int(_, Sign::Unsigned) | Self::BOOL)
    }

    /// The least and greatest value of an integer type.
    pub fn range(self) -> (i128, i128) {
        let count = 1i128 << self.bits().clamp(1, 64);
        if self.is_unsigned() { (0, count - 1) } else { (-count / 2, count / 2 - 1) }
    }

    /// The value of an integer's low bits.
    pub fn integer(self, bits: u64) -> i128 {
        let unused = 64 - self.bits().clamp(1, 64);
        let top = bits << unused;
        if self.is_unsigned() { (top >> unused).into() } else { (top as i64 >> unused).into() }
    }

    pub fn number(self, bits: u64) -> f64 {
        match self {
            Self::Float(float) => float.decode(bits),
            // Converting all 128 bits would take a slow library call.
            _ if self.is_unsigned() => self.integer(bits) as u64 as f64,
            _ => self.integer(bits) as i64 as f64,
        }
    }

    /// The bit pattern of each element in little-endian `bytes`.
    pub fn patterns(self, bytes: &[u8]) -> impl Iterator<Item = u64> {
        let pattern =
            |element: &[u8]| element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        bytes.chunks_exact(self.bytes()).map(pattern)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Int(bits, Sign::Signless) => write!(f, "i{bits}"),
            Self::Int(bits, Sign::Signed) => write!(f, "si{bits}"),
            Self::Int(bits, Sign::Unsigned) => write!(f, "ui{bits}"),
            Self::Float(float) => f.write_str(FLOATS[float as usize].1),
            Self::Index => f.write_str("index"),
        }
    }
}
