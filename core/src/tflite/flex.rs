//! FlexBuffers, which hold the options of custom and composite ops.

use crate::diagnostic::Result;
use crate::ir::{Attr, Attributes, Blob, Data, Scalar, Sign};
use crate::{fail, limits};
use flexbuffers::{Builder, FlexBufferType, Reader, VectorBuilder};

const U64: Scalar = Scalar::Int(64, Sign::Unsigned);
/// Larger options hold compiled code, not settings.
const MOST_BYTES: u64 = 1 << 16;

/// What a decoded value counts as, besides its text.
const VALUE_BYTES: usize = 64;

/// None if the bytes are anything but a small FlexBuffer map.
pub fn decode(blob: &Blob) -> Option<Attributes> {
    let bytes = (blob.len() <= MOST_BYTES).then(|| blob.to_vec().ok())??;
    // Offsets may form a cycle or share one long text, but a real map has fewer values than bytes.
    let mut budget = VALUE_BYTES * bytes.len();
    let root =
        Reader::get_root(bytes.as_slice()).ok().filter(|root| root.flexbuffer_type().is_map())?;
    value(&root, 0, &mut budget)?.as_dict().cloned()
}

fn value(reader: &Reader<&[u8]>, depth: usize, budget: &mut usize) -> Option<Attr> {
    limits::NESTING.check(4 * depth).ok()?;
    *budget = budget.checked_sub(VALUE_BYTES + reader.get_str().map_or(0, str::len))?;
    Some(match reader.flexbuffer_type() {
        FlexBufferType::Null => Attr::Unit,
        FlexBufferType::Bool => reader.get_bool().ok()?.into(),
        FlexBufferType::Int | FlexBufferType::IndirectInt => {
            Attr::int(reader.get_i64().ok()?, Scalar::I64)
        }
        FlexBufferType::UInt | FlexBufferType::IndirectUInt => {
            Attr::Number(reader.get_u64().ok()?, U64)
        }
        FlexBufferType::Float | FlexBufferType::IndirectFloat => match reader.get_f64().ok()? {
            wide if f64::from(wide as f32) == wide => {
                Attr::Number((wide as f32).to_bits().into(), Scalar::F32)
            }
            wide => Attr::Number(wide.to_bits(), Scalar::F64),
        },
        FlexBufferType::String => reader.get_str().ok()?.into(),
        FlexBufferType::Map => {
            let map = reader.get_map().ok()?;
            let (keys, values) = (map.keys_vector(), reader.get_vector().ok()?);
            let entry = |index| {
                let key = keys.index(index).ok()?.get_key().ok()?;
                *budget = budget.checked_sub(key.len())?;
                Some((key.into(), value(&values.index(index).ok()?, depth + 1, budget)?))
            };
            Attr::Dict((0..map.len()).map(entry).collect::<Option<_>>()?)
        }
        _ => {
            let items = reader.get_vector().ok()?;
            let item = |index| value(&items.index(index).ok()?, depth + 1, budget);
            Attr::Array((0..items.len()).map(item).collect::<Option<_>>()?)
        }
    })
}

pub fn encode(entries: &Attributes) -> Result<Blob> {
    let mut builder = Builder::default();
    fill_map(builder.start_map(), entries)?;
    Ok(builder.take_buffer().into())
}

/// Maps and vectors have the same methods, but for a key.
macro_rules! push {
    ($builder:ident, $attr:ident $(, $key:ident)?) => {
        match $attr {
            Attr::Unit => $builder.push($($key,)? ()),
            &Attr::Number(bits, Scalar::BOOL) => $builder.push($($key,)? bits != 0),
            &Attr::Number(bits, U64) => $builder.push($($key,)? bits),
            &Attr::Number(bits, Scalar::F64) => $builder.push($($key,)? f64::from_bits(bits)),
            &Attr::Number(bits, ty) if ty.is_float() => $builder.push($($key,)? ty.number(bits) as f32),
            &Attr::Number(bits, ty) => $builder.push($($key,)? ty.integer(bits) as i64),
            Attr::Dict(entries) => fill_map($builder.start_map($($key)?), entries)?,
            Attr::Str(bytes) => $builder.push($($key,)? &*String::from_utf8_lossy(bytes)),
            _ => fill_vector($builder.start_vector($($key)?), $attr)?,
        }
    };
}

fn fill_map(mut map: flexbuffers::MapBuilder, entries: &Attributes) -> Result<()> {
    for (key, attr) in entries.iter() {
        let key = key.as_str();
        if key.contains('\0') {
            fail!("a FlexBuffer key cannot hold a zero byte");
        }
        push!(map, attr, key);
    }
    Ok(())
}

fn fill_vector(mut vector: VectorBuilder, list: &Attr) -> Result<()> {
    let items = match list {
        Attr::Elements(constant)
            if constant.ty.rank() == Some(1)
                && constant.count() <= MOST_BYTES
                && !matches!(constant.data, Data::Strings(_)) =>
        {
            let bytes = constant.bytes(0, constant.count())?;
            constant
                .ty
                .storage()
                .map(|ty| ty.patterns(&bytes).map(|bits| Attr::Number(bits, ty)).collect())
        }
        _ => list.as_list(),
    };
    let Some(items) = items else {
        fail!("only numbers, strings, lists and dictionaries can be stored")
    };
    for attr in &items {
        push!(vector, attr);
    }
    Ok(())
}
