//! NumPy arrays, read one row at a time.

mod write;

pub use write::{header, type_name, widened, write};

use super::options::words;
use crate::diagnostic::{Error, Result};
use crate::ir::{Blob, Constant, Data, Float, Scalar, Sign, Type, TypeKind};
use crate::{fail, limits};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses a longer header.
const HEADER_BYTES: u64 = 10_000;

pub struct Array {
    pub shape: Vec<i64>,
    pub element: Type,
    kind: TypeChar,
    item_bytes: usize,
    is_big_endian: bool,
    /// In row-major order.
    data: Blob,
}

impl Array {
    pub fn open(file: &Blob) -> Result<Self> {
        let head = file.head(HEADER_BYTES)?;
        check_header(&head)?;
        let mut rest = head.as_slice();
        let header = NpyHeader::from_reader(&mut rest)
            .map_err(|error| Error::new(format!("its NumPy header is damaged ({error})")))?;
        let ty = match header.dtype() {
            DType::Plain(ty) if !header.uses_pickled_array() => ty,
            _ => fail!("it holds Python objects or records; save a plain array of numbers"),
        };
        let (kind, item_bytes) = (ty.type_char(), ty.num_bytes().unwrap_or(0));
        let Some(element) = element_type(kind, item_bytes) else {
            fail!("no model takes its element type, `{ty}`")
        };
        let start = (head.len() - rest.len()) as u64;
        let mut data = file.slice(start, header.len().saturating_mul(item_bytes as u64))?;
        if header.order() == Order::Fortran {
            data = row_major(&data, &header, item_bytes)?;
        }
        limits::RANK.check(header.shape().len())?;
        let shape = header.shape().iter().map(|&size| size as i64).collect();
        let is_big_endian = ty.endianness() == Endianness::Big;
        Ok(Self { shape, element, kind, item_bytes, is_big_endian, data })
    }

    pub fn ty(&self) -> Type {
        Type::tensor(Some(&self.shape), self.element.clone())
    }

    /// The array's `index`th run of as many elements as `shape` has.
    pub fn row(&self, index: usize, shape: &[i64]) -> Result<Constant> {
        let ty = Type::tensor(Some(shape), self.element.clone());
        let count = ty.element_count().unwrap_or(0);
        limits::DECODED_ELEMENTS.check(count)?;
        let size = count * self.item_bytes as u64;
        let mut data = self.data.slice(index as u64 * size, size)?;
        if self.is_big_endian {
            let word = self.element.layout().map_or(4, |(scalar, _)| scalar.bytes());
            let mut bytes = data.to_vec()?;
            bytes.chunks_mut(word).for_each(<[u8]>::reverse);
            data = bytes.into();
        }
        if self.element.layout().is_some() {
            return Ok(Constant { ty, data: Data::Dense(data) });
        }
        let strings = data.to_vec()?;
        let strings = strings.chunks(self.item_bytes).map(|item| self.string(item).into());
        Ok(Constant { ty, data: Data::Strings(strings.collect()) })
    }

    fn string(&self, item: &[u8]) -> Vec<u8> {
        let mut bytes = match self.kind {
            TypeChar::UnicodeStr => {
                let codes = Scalar::I32.patterns(item);
                codes.filter_map(|code| char::from_u32(code as u32)).collect::<String>().into()
            }
            _ => item.to_vec(),
        };
        while bytes.pop_if(|byte| *byte == 0).is_some() {}
        bytes
    }
}

/// `npyz` allocates the header's stated length, recurses into its brackets and multiplies its
/// sizes, all unchecked.
fn check_header(head: &[u8]) -> Result<()> {
    let start = if head.get(MAGIC.len()) == Some(&1) { 10 } else { 12 };
    let length = head.get(8..start).map(|bytes| bytes.iter().rfold(0, |n, &b| n << 8 | b as usize));
    let Some(text) = length.and_then(|length| head[start..].get(..length)) else {
        fail!("its NumPy header is cut short or damaged")
    };
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 4 {
        fail!("it holds records; save a plain array of numbers");
    }
    let text = String::from_utf8_lossy(text);
    let tuple = match text.split("shape").collect::<Vec<_>>()[..] {
        [_, after] if !text.contains('\\') => after.split([')', ']']).next(),
        _ => None,
    };
    let size = |size: &str| size.trim_end_matches('L').parse::<u64>().ok().map(|size| size.max(1));
    let sizes = tuple.map(|tuple| words(tuple, |c| "'\":".contains(c)).map(size));
    match sizes
        .and_then(|mut sizes| sizes.try_fold(1, |count, size| Some(size?.saturating_mul(count))))
    {
        Some(count) => limits::ELEMENTS.check(count),
        None => fail!("its NumPy header is damaged: the shape is not a list of sizes"),
    }
}

fn element_type(kind: TypeChar, bytes: usize) -> Option<Type> {
    let bits = u32::try_from(bytes).ok()?.checked_mul(8).filter(|&bits| bits > 0)?;
    Some(match (kind, bits) {
        (TypeChar::Bool, _) => Scalar::BOOL.into(),
        (TypeChar::Int, _) => Scalar::Int(bits, Sign::Signless).into(),
        (TypeChar::Uint, _) => Scalar::Int(bits, Sign::Unsigned).into(),
        (TypeChar::Float, 16) => Scalar::Float(Float::F16).into(),
        (TypeChar::Float, 32) => Scalar::F32.into(),
        (TypeChar::Float, 64) => Scalar::F64.into(),
        (TypeChar::Complex, 64) => TypeKind::Complex(Scalar::F32).into(),
        (TypeChar::Complex, 128) => TypeKind::Complex(Scalar::F64).into(),
        (TypeChar::ByteStr | TypeChar::UnicodeStr, _) => Type::opaque(Type::STRING),
        _ => return None,
    })
}

/// A column-major row is spread over the whole file, so such a file is reordered in memory.
fn row_major(data: &Blob, header: &NpyHeader, item_bytes: usize) -> Result<Blob> {
    limits::UNPACKED_BYTES.check(data.len())?;
    let stored = data.to_vec()?;
    let mut bytes = Vec::with_capacity(stored.len());
    for index in 0..header.len() {
        let axes = header.shape().iter().zip(header.strides());
        let (_, place) = axes.rfold((index, 0), |(rest, place), (size, stride)| {
            (rest / size, place + rest % size * stride)
        });
        bytes.extend(&stored[place as usize * item_bytes..][..item_bytes]);
    }
    Ok(bytes.into())
}
