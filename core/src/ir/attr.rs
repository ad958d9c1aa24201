//! Attributes: the constant data that ops carry.

use super::{Blob, Constant, Name, Scalar, Sparsity, Type};
use crate::order::Order;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub enum Attr {
    Unit,
    /// A bit pattern, so that every NaN and every 64-bit integer survives.
    Number(u64, Scalar),
    /// Not always UTF-8: models keep binary metadata in strings.
    Str(Arc<[u8]>),
    /// The name of a function or another symbol.
    Symbol(Name),
    Type(Type),
    Array(Arc<[Attr]>),
    /// Bit patterns of one type: `array<i64: 1, 2>`.
    Numbers(Arc<[u64]>, Scalar),
    Dict(Attributes),
    Elements(Arc<Constant>),
    Bytes(Arc<Blob>),
    Sparsity(Arc<Sparsity>),
    /// Kept as text.
    Opaque(Name),
}

impl Attr {
    pub fn int(value: i64, ty: Scalar) -> Self {
        Self::Number(ty.integer(value as u64) as u64, ty)
    }

    pub fn ints(values: impl IntoIterator<Item = i64>, ty: Scalar) -> Self {
        Self::Numbers(values.into_iter().map(|value| value as u64).collect(), ty)
    }

    pub fn array(items: impl IntoIterator<Item = Attr>) -> Self {
        Self::Array(items.into_iter().collect())
    }

    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Number(bits, ty) if !ty.is_float() => Some(ty.integer(bits) as i64),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Number(bits, ty) => Some(ty.number(bits)),
            _ => None,
        }
    }

    /// A string, a symbol, or the case of an enum such as `#tfl<mirror_pad_attr REFLECT>`.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Str(bytes) => std::str::from_utf8(bytes).ok(),
            Self::Symbol(name) => Some(name),
            Self::Opaque(text) => {
                let (_, body) = text.strip_suffix('>')?.split_once('<')?;
                Some(body.split_whitespace().next_back()?.trim_matches('"'))
            }
            _ => None,
        }
    }

    pub fn as_type(&self) -> Option<&Type> {
        match self {
            Self::Type(ty) => Some(ty),
            _ => None,
        }
    }

    pub fn as_dict(&self) -> Option<&Attributes> {
        match self {
            Self::Dict(dict) => Some(dict),
            _ => None,
        }
    }

    pub fn as_blob(&self) -> Option<Blob> {
        match self {
            Self::Bytes(blob) => Some(Blob::clone(blob)),
            Self::Str(bytes) => Some(bytes.to_vec().into()),
            Self::Elements(constant) if constant.ty.storage() == Some(Scalar::I8) => {
                constant.bytes(0, constant.count()).ok().map(Blob::from)
            }
            _ => None,
        }
    }

    /// The items of either kind of array.
    pub fn as_list(&self) -> Option<Vec<Attr>> {
        match self {
            Self::Array(items) => Some(items.to_vec()),
            Self::Numbers(items, ty) => {
                Some(items.iter().map(|&bits| Self::Number(bits, *ty)).collect())
            }
            _ => None,
        }
    }

    pub fn as_ints(&self) -> Option<Vec<i64>> {
        match self {
            Self::Numbers(items, ty) if !ty.is_float() => {
                Some(items.iter().map(|&bits| ty.integer(bits) as i64).collect())
            }
            _ => self.as_list()?.iter().map(Self::as_int).collect(),
        }
    }

    /// The dictionaries in an array.
    pub fn dicts(&self) -> impl Iterator<Item = &Attributes> {
        let items: &[Attr] = if let Self::Array(items) = self { items } else { &[] };
        items.iter().filter_map(Self::as_dict)
    }
}

impl From<bool> for Attr {
    fn from(value: bool) -> Self {
        Self::Number(value.into(), Scalar::BOOL)
    }
}

impl From<&str> for Attr {
    fn from(text: &str) -> Self {
        Self::Str(text.as_bytes().into())
    }
}

impl From<Blob> for Attr {
    fn from(blob: Blob) -> Self {
        Self::Bytes(Arc::new(blob))
    }
}

impl From<Constant> for Attr {
    fn from(constant: Constant) -> Self {
        Self::Elements(Arc::new(constant))
    }
}

/// Named attributes, sorted by name as MLIR keeps them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes(Option<Arc<[(Name, Attr)]>>);

impl Attributes {
    /// Lists with one address are equal. Equal ones need not have one.
    pub fn address(&self) -> usize {
        self.0.as_ref().map_or(0, |entries| entries.as_ptr().addr())
    }

    pub fn entries(&self) -> &[(Name, Attr)] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, (Name, Attr)> {
        self.entries().iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, name: &str) -> Option<&Attr> {
        self.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.get(name)?.as_int()
    }

    pub fn set(&mut self, name: &str, value: Attr) {
        *self = self.iter().cloned().chain([(name.into(), value)]).collect();
    }

    pub fn remove(&mut self, name: &str) -> Option<Attr> {
        let value = self.get(name)?.clone();
        *self = self.iter().filter(|(key, _)| key != name).cloned().collect();
        Some(value)
    }
}

/// Of two entries with one name, the later wins.
impl From<Vec<(Name, Attr)>> for Attributes {
    fn from(mut entries: Vec<(Name, Attr)>) -> Self {
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.order_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        Self((!entries.is_empty()).then(|| entries.into()))
    }
}

impl FromIterator<(Name, Attr)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (Name, Attr)>>(entries: I) -> Self {
        Vec::from_iter(entries).into()
    }
}

impl<const N: usize> From<[(&str, Attr); N]> for Attributes {
    fn from(entries: [(&str, Attr); N]) -> Self {
        entries.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }
}
