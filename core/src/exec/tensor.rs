//! The values that ops compute.

use crate::diagnostic::Result;
use crate::ir::Type;
use crate::{fail, limits};
use std::borrow::Cow;
use std::sync::Arc;

/// Row-major. Clones share their elements until one is changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    shape: Arc<[usize]>,
    data: Data,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// Every float type, and the real values of a quantized one.
    Float(Arc<Vec<f32>>),
    /// Every integer type, and bool as 0 or 1.
    Int(Arc<Vec<i64>>),
    Complex(Arc<Vec<[f32; 2]>>),
    Text(Arc<Vec<Arc<[u8]>>>),
}

/// What a tensor can hold.
pub trait Element: Clone + Default {
    const KIND: &str;
    fn wrap(values: Vec<Self>) -> Data;
    fn unwrap(data: &Data) -> Option<&[Self]>;
}

macro_rules! element {
    ($ty:ty, $variant:ident, $kind:literal) => {
        impl Element for $ty {
            const KIND: &str = $kind;

            fn wrap(values: Vec<Self>) -> Data {
                Data::$variant(Arc::new(values))
            }

            fn unwrap(data: &Data) -> Option<&[Self]> {
                if let Data::$variant(values) = data { Some(values) } else { None }
            }
        }
    };
}

element!(f32, Float, "floats");
element!(i64, Int, "integers");
element!([f32; 2], Complex, "complex numbers");
element!(Arc<[u8]>, Text, "strings");

impl<T: Element> From<Vec<T>> for Data {
    fn from(values: Vec<T>) -> Self {
        T::wrap(values)
    }
}

/// Evaluates `$body` with a tensor's elements as `$values`, whatever their type.
macro_rules! with_elements {
    ($tensor:expr, |$values:ident| $body:expr) => {
        match $tensor.data() {
            $crate::exec::Data::Float($values) => $body,
            $crate::exec::Data::Int($values) => $body,
            $crate::exec::Data::Complex($values) => $body,
            $crate::exec::Data::Text($values) => $body,
        }
    };
}
pub(super) use with_elements;

/// The number of elements. An empty shape must be within the limit too, leaving out its zeros, so
/// that no product of a tensor's sizes overflows.
pub fn count(shape: &[usize]) -> Result<usize> {
    limits::RANK.check(shape.len())?;
    let most = shape.iter().fold(1u64, |count, &size| count.saturating_mul(size.max(1) as u64));
    limits::TENSOR_ELEMENTS.check(most)?;
    Ok(shape.iter().product())
}

pub fn filled<T: Clone>(shape: &[usize], value: T) -> Result<Vec<T>> {
    let (count, mut values) = (count(shape)?, Vec::new());
    if values.try_reserve_exact(count).is_err() {
        fail!("there is not enough memory for a tensor of {count} elements");
    }
    values.resize(count, value);
    Ok(values)
}

/// Sizes or positions that a model gives as signed numbers.
pub fn sizes(values: &[i64]) -> Result<Vec<usize>> {
    let size = |&value: &i64| {
        if value < 0 {
            fail!("expected sizes of 0 or more, not {values:?}");
        }
        limits::TENSOR_ELEMENTS.check(value).map(|()| value as usize)
    };
    values.iter().map(size).collect()
}

impl Tensor {
    pub fn new(shape: impl Into<Arc<[usize]>>, data: impl Into<Data>) -> Result<Self> {
        let tensor = Self { shape: shape.into(), data: data.into() };
        if count(&tensor.shape)? != tensor.len() {
            fail!("{} elements do not fit the shape {:?}", tensor.len(), tensor.shape);
        }
        Ok(tensor)
    }

    pub fn scalar(value: impl Element) -> Self {
        Self { shape: [].into(), data: vec![value].into() }
    }

    pub fn vector(values: Vec<impl Element>) -> Result<Self> {
        Self::new([values.len()], values)
    }

    /// Real zeros, or empty strings.
    pub fn zeros(ty: &Type, shape: Vec<usize>) -> Result<Self> {
        let data: Data = match ty.layout() {
            None if ty.element_text() == Some(Type::STRING) => {
                filled(&shape, Arc::<[u8]>::default())?.into()
            }
            Some((_, 2)) => filled(&shape, [0.0; 2])?.into(),
            _ if super::edge::is_real(ty) => filled(&shape, 0.0)?.into(),
            _ => filled(&shape, 0)?.into(),
        };
        Self::new(shape, data)
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        with_elements!(self, |values| values.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn data(&self) -> &Data {
        &self.data
    }

    pub fn into_data(self) -> Data {
        self.data
    }

    pub fn reshaped(self, shape: impl Into<Arc<[usize]>>) -> Result<Self> {
        Self::new(shape, self.data)
    }

    /// The same shape with as many other elements.
    pub fn with(&self, data: impl Into<Data>) -> Result<Self> {
        Self::new(self.shape.clone(), data)
    }

    pub fn elements<T: Element>(&self) -> Result<&[T]> {
        fn kind<T: Element>(_: &[T]) -> &'static str {
            T::KIND
        }
        match T::unwrap(&self.data) {
            Some(values) => Ok(values),
            None => fail!("expected {}, not {}", T::KIND, with_elements!(self, |all| kind(all))),
        }
    }

    pub fn floats(&self) -> Result<&[f32]> {
        self.elements()
    }

    pub fn ints(&self) -> Result<&[i64]> {
        self.elements()
    }

    pub fn floats_mut(&mut self) -> Result<&mut [f32]> {
        self.floats()?;
        match &mut self.data {
            Data::Float(values) => Ok(Arc::make_mut(values).as_mut_slice()),
            _ => Ok(&mut []),
        }
    }

    /// No other tensor shares its floats, so changing them copies nothing.
    pub(super) fn owns_floats(&self) -> bool {
        matches!(&self.data, Data::Float(values) if Arc::strong_count(values) == 1)
    }

    /// Floats as they are, and integers converted.
    pub fn to_floats(&self) -> Result<Cow<'_, [f32]>> {
        match &self.data {
            Data::Int(values) => Ok(values.iter().map(|&value| value as f32).collect()),
            _ => self.floats().map(Cow::from),
        }
    }

    /// The sizes of a tensor that must have rank `N`.
    pub fn dimensions<const N: usize>(&self) -> Result<[usize; N]> {
        match (*self.shape).try_into() {
            Ok(sizes) => Ok(sizes),
            Err(_) => fail!("expected a tensor of rank {N}, not one of shape {:?}", self.shape),
        }
    }

    pub(super) fn last_size(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The number of elements before `axis`, along it, and after it.
    pub(super) fn around(&self, axis: usize) -> [usize; 3] {
        let product = |sizes: &[usize]| sizes.iter().product();
        [product(&self.shape[..axis]), self.shape[axis], product(&self.shape[axis + 1..])]
    }
}

/// An axis among `rank`, counting from the end if it is negative.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    match usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }) {
        Ok(axis) if axis < rank => Ok(axis),
        _ => fail!("there is no axis {axis} in a tensor of rank {rank}"),
    }
}
