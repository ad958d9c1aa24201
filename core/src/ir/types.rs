//! Types, with quantization as part of the element type.

use super::{Name, Scalar};
use smol_str::format_smolstr;
use std::sync::{Arc, LazyLock};

/// The size of a dimension that is known only at run time.
pub const DYNAMIC: i64 = -1;

#[derive(Clone, Debug)]
pub struct Type(Arc<TypeKind>);

#[derive(Clone, Debug, PartialEq)]
pub enum TypeKind {
    None,
    Scalar(Scalar),
    Complex(Scalar),
    Quantized(Box<Quantized>),
    /// Unranked without a shape.
    Tensor {
        shape: Option<Box<[i64]>>,
        element: Type,
        encoding: Option<Name>,
    },
    Tuple(Vec<Type>),
    Function {
        inputs: Vec<Type>,
        results: Vec<Type>,
    },
    /// Kept as text. `like` is the type that it behaves as, such as a tensor for a memref.
    Opaque {
        text: Name,
        like: Option<Type>,
    },
}

/// Integers that stand for `scale * (q - zero_point)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantized {
    pub storage: Scalar,
    /// MLIR tells `ui8` from `u8` and `si8` from `i8`, though they store the same.
    pub spells_sign: bool,
    /// The least and greatest stored integer.
    pub range: (i64, i64),
    pub expressed: Type,
    /// None where the type has no parameters, as with `!quant.any` and `!tf_type.qint8`.
    pub scales: Option<Scales>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scales {
    pub granularity: Granularity,
    pub scales: Vec<f64>,
    pub zero_points: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Granularity {
    Tensor,
    Axis(usize),
    /// Each listed axis with its block size, and the shape of the scales.
    Blocks {
        sizes: Vec<(usize, i64)>,
        grid: Vec<i64>,
    },
}

impl Quantized {
    pub fn full_range(storage: Scalar) -> (i64, i64) {
        let (least, greatest) = storage.range();
        (least as i64, greatest.min(i64::MAX.into()) as i64)
    }

    /// Over the storage type's whole range, standing for f32.
    pub fn new(storage: Scalar, scales: Option<Scales>) -> Self {
        static F32: LazyLock<Type> = LazyLock::new(|| Scalar::F32.into());
        Self {
            storage,
            spells_sign: false,
            range: Self::full_range(storage),
            expressed: F32.clone(),
            scales,
        }
    }
}

impl Type {
    /// Types with one address are equal. Equal ones need not have one.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub const STRING: &str = "!tf_type.string";

    pub fn tensor(shape: Option<&[i64]>, element: Type) -> Self {
        TypeKind::Tensor { shape: shape.map(Box::from), element, encoding: None }.into()
    }

    pub fn opaque(text: &str) -> Self {
        TypeKind::Opaque { text: text.into(), like: None }.into()
    }

    pub fn kind(&self) -> &TypeKind {
        &self.0
    }

    fn meaning(&self) -> &Type {
        match self.kind() {
            TypeKind::Opaque { like: Some(like), .. } => like,
            _ => self,
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self.kind(), TypeKind::None)
    }

    pub fn is_tensor(&self) -> bool {
        matches!(self.meaning().kind(), TypeKind::Tensor { .. })
    }

    /// The text of an element type that is kept as text.
    pub fn element_text(&self) -> Option<&str> {
        match self.element().kind() {
            TypeKind::Opaque { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Orders two ops without carrying data.
    pub fn is_control(&self) -> bool {
        self.element_text().is_some_and(|text| text.ends_with(".control"))
    }

    /// None for an unranked tensor. Anything but a tensor counts as a scalar.
    pub fn shape(&self) -> Option<&[i64]> {
        match self.meaning().kind() {
            TypeKind::Tensor { shape, .. } => shape.as_deref(),
            _ => Some(&[]),
        }
    }

    pub fn rank(&self) -> Option<usize> {
        self.shape().map(<[i64]>::len)
    }

    /// None unless every dimension is known. Saturates.
    pub fn element_count(&self) -> Option<u64> {
        let times = |count: u64, &size| Some(count.saturating_mul(u64::try_from(size).ok()?));
        self.shape()?.iter().try_fold(1, times)
    }

    /// With sub-byte integers packed.
    pub fn byte_size(&self) -> Option<u64> {
        let (scalar, parts) = self.layout()?;
        let bits = if scalar == Scalar::BOOL { 8 } else { u64::from(scalar.bits()) };
        Some(self.element_count()?.saturating_mul(bits * parts as u64).div_ceil(8))
    }

    pub fn element(&self) -> &Type {
        match self.meaning().kind() {
            TypeKind::Tensor { element, .. } => element.meaning(),
            _ => self.meaning(),
        }
    }

    pub fn with_element(&self, element: Type) -> Type {
        if self.is_tensor() { Self::tensor(self.shape(), element) } else { element }
    }

    pub fn quantized(&self) -> Option<&Quantized> {
        match self.element().kind() {
            TypeKind::Quantized(quantized) => Some(quantized),
            _ => None,
        }
    }

    /// The type of an element as it is stored, if that is one number.
    pub fn storage(&self) -> Option<Scalar> {
        self.layout().filter(|&(_, parts)| parts == 1).map(|(scalar, _)| scalar)
    }

    /// The numbers that make up a stored element: their type, and two if it is complex.
    pub fn layout(&self) -> Option<(Scalar, usize)> {
        match self.element().kind() {
            TypeKind::Scalar(scalar) => Some((*scalar, 1)),
            TypeKind::Complex(scalar) => Some((*scalar, 2)),
            TypeKind::Quantized(quantized) => Some((quantized.storage, 1)),
            _ => None,
        }
    }

    pub fn is_float(&self) -> bool {
        self.storage().is_some_and(Scalar::is_float) && self.quantized().is_none()
    }

    /// The same shape, with quantized elements replaced by their storage type.
    pub fn stored(&self) -> Type {
        self.quantized().map_or_else(|| self.clone(), |q| self.with_element(q.storage.into()))
    }

    /// Such as `1×224×224×3`, for people to read.
    pub fn shape_label(&self) -> String {
        let size = |&size: &i64| if size < 0 { "?".to_owned() } else { size.to_string() };
        match self.shape() {
            None => "unranked".to_owned(),
            Some([]) => "scalar".to_owned(),
            Some(shape) => shape.iter().map(size).collect::<Vec<_>>().join("×"),
        }
    }

    /// Such as `f32`, `int8` or `string`, for people and device profiles.
    pub fn element_label(&self) -> Name {
        let scalar = |scalar: Scalar| match scalar {
            Scalar::F32 => Name::new_static("f32"),
            Scalar::BOOL => Name::new_static("bool"),
            Scalar::I8 => Name::new_static("int8"),
            Scalar::I32 => Name::new_static("int32"),
            Scalar::Int(bits, _) if scalar.is_unsigned() => format_smolstr!("uint{bits}"),
            Scalar::Int(bits, _) => format_smolstr!("int{bits}"),
            _ => format_smolstr!("{scalar}"),
        };
        match self.element().kind() {
            TypeKind::Scalar(plain) => scalar(*plain),
            TypeKind::Quantized(quantized) => scalar(quantized.storage),
            TypeKind::Complex(part) => format_smolstr!("complex{}", 2 * u64::from(part.bits())),
            TypeKind::None => "none".into(),
            TypeKind::Tensor { .. } => "tensor".into(),
            TypeKind::Tuple(_) => "tuple".into(),
            TypeKind::Function { .. } => "function".into(),
            TypeKind::Opaque { text, .. } => {
                let name = text.split('<').next().unwrap_or_default();
                name.rsplit(['.', '!']).next().unwrap_or_default().into()
            }
        }
    }

    /// Such as `1×10 f32`.
    pub fn label(&self) -> String {
        if self.is_tensor() {
            format!("{} {}", self.shape_label(), self.element_label())
        } else {
            self.element_label().into()
        }
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl From<TypeKind> for Type {
    fn from(kind: TypeKind) -> Self {
        Self(Arc::new(kind))
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        TypeKind::Scalar(scalar).into()
    }
}

impl From<Quantized> for Type {
    fn from(quantized: Quantized) -> Self {
        TypeKind::Quantized(Box::new(quantized)).into()
    }
}
