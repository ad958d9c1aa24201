//! A tensor table as a typed value, and back.
//!
//! The value's `extra` holds each field that differs from what its type implies. There, `unit`
//! means that the field is absent.

use super::builder::Fields;
use super::memo::Memo;
use super::sparsity::{self, INDEX_WIDTHS};
use super::table::Table;
use super::{kept, names, parameters};
use crate::diagnostic::{Error, Result};
use crate::ir::*;
use crate::{fail, limits};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What a tensor's table says, but for its name and its buffer.
#[derive(Clone)]
pub struct Form {
    pub ty: Type,
    pub extra: Attributes,
    pub is_variable: bool,
    pub sparsity: Option<Arc<Sparsity>>,
}

pub struct Reader {
    forms: Memo<Form>,
    /// Equal types get one address, by which placement knows repeated ops.
    types: FxHashMap<(Scalar, Option<Vec<i64>>), Type>,
}

impl Reader {
    pub fn new() -> Self {
        Self { forms: Memo::new("Tensor", &["name", "buffer"]), types: FxHashMap::default() }
    }

    /// With the tensor's name, and the reason if its quantization parameters make no sense.
    pub fn read(
        &mut self,
        table: Table,
        has_data: bool,
    ) -> Result<(Form, Option<Name>, Option<String>)> {
        let (mut form, warning) = match self.forms.get(table, &[has_data.into()])? {
            Some(form) => (form, None),
            None => {
                let (mut form, warning) = read_form(table, has_data)?;
                if let TypeKind::Scalar(scalar) = *form.ty.element().kind() {
                    let key = (scalar, form.ty.shape().map(<[i64]>::to_vec));
                    form.ty = self.types.entry(key).or_insert(form.ty).clone();
                }
                if warning.is_none() {
                    self.forms.remember(&form);
                }
                (form, warning)
            }
        };
        let name = table.with_string("name", |bytes| match std::str::from_utf8(bytes) {
            Ok(name) => Name::new(name),
            Err(_) => {
                form.extra.set("name", Attr::Str(bytes.into()));
                String::from_utf8_lossy(bytes).into()
            }
        })?;
        Ok((form, name, warning))
    }
}

fn read_form(table: Table, has_data: bool) -> Result<(Form, Option<String>)> {
    let read_here = [
        "shape",
        "shape_signature",
        "has_rank",
        "type",
        "buffer",
        "name",
        "quantization",
        "sparsity",
    ];
    let mut extra: Vec<(Name, Attr)> = table.rest(&read_here)?.iter().cloned().collect();
    let mut keep = |key: &'static str, attr| extra.push((Name::new_static(key), attr));

    let shape = read_shape(table, has_data, &mut keep)?;
    let stored = names::element_type(table.int("type")?);
    let (element, warning) = match table.table("quantization")? {
        Some(fields) => parameters::read(fields, stored, shape.as_deref(), &mut keep)?,
        None => {
            keep("quantization", Attr::Unit);
            (stored, None)
        }
    };
    let sparsity = table.table("sparsity")?.map(sparsity::read).transpose()?;
    if let Some(sparsity) = &sparsity {
        let widths =
            sparsity.levels.iter().flat_map(|level| [level.segments.width, level.indices.width]);
        keep(INDEX_WIDTHS, Attr::ints(widths.map(|width| width as i64), Scalar::I32));
    }
    let (ty, is_variable) =
        (Type::tensor(shape.as_deref(), element), table.int("is_variable")? != 0);
    Ok((Form { ty, extra: extra.into(), is_variable, sparsity }, warning))
}

/// The sizes that the runtime starts with: 1 for each dynamic dimension.
fn initial_shape(shape: &[i64]) -> impl Iterator<Item = i64> {
    shape.iter().map(|&size| if size == DYNAMIC { 1 } else { size })
}

fn agree(dynamic: &[i64], fixed: &[i64]) -> bool {
    dynamic.len() == fixed.len() && dynamic.iter().zip(fixed).all(|(&a, &b)| a == DYNAMIC || a == b)
}

fn read_shape(
    table: Table,
    has_data: bool,
    keep: &mut impl FnMut(&'static str, Attr),
) -> Result<Option<Vec<i64>>> {
    let (stored, signature) = (table.ints("shape")?, table.ints("shape_signature")?);
    limits::RANK.check(stored.len().max(signature.len()))?;
    let has_rank = table.int("has_rank")? != 0;
    let is_ranked = has_rank || has_data || !stored.is_empty();
    let sizes = if !has_data && agree(&signature, &stored) { &signature } else { &stored };
    let shape: Vec<i64> = sizes.iter().map(|&size| size.max(DYNAMIC)).collect();
    if has_rank != is_ranked {
        keep("has_rank", has_rank.into());
    }
    if !initial_shape(&shape).eq(stored.iter().copied()) {
        keep("shape", Attr::ints(stored, Scalar::I32));
    }
    if signature != if shape.contains(&DYNAMIC) { shape.as_slice() } else { &[] } {
        keep(
            "shape_signature",
            if signature.is_empty() { Attr::Unit } else { Attr::ints(signature, Scalar::I32) },
        );
    }
    Ok(is_ranked.then_some(shape))
}

/// Where a tensor with neither data nor a constant op of its own keeps its sparsity.
pub const SPARSITY: &str = "sparsity";

/// The tensor's table, but for its buffer. `quantization` is from [`parameters::write`].
pub fn write(value: &Value, quantization: Attr, sparsity: Option<&Sparsity>) -> Result<Fields> {
    let ty = &value.ty;
    let sizes = |sizes: &mut dyn Iterator<Item = i64>| {
        let sizes: Vec<i64> = sizes.collect();
        // The builder checks what it must narrow.
        let fits = sizes.iter().all(|&size| i32::try_from(size).is_ok());
        Attr::ints(sizes, if fits { Scalar::I32 } else { Scalar::I64 })
    };
    let no_such_type = || Error::new(format!("TFLite has no tensors of {}", ty.element_label()));
    let shape = ty.shape().unwrap_or_default();
    let mut fields = Fields::with_capacity(8);
    let mut set = |key: &str, attr| fields.push((key.into(), attr));
    set("type", Attr::int(names::element_code(ty).ok_or_else(no_such_type)?, Scalar::I8));
    set("name", value.name.as_deref().map_or(Attr::Unit, Attr::from));
    set("has_rank", ty.shape().is_some().into());
    set("shape", sizes(&mut initial_shape(shape)));
    if shape.contains(&DYNAMIC) {
        set("shape_signature", sizes(&mut shape.iter().copied()));
    }
    set("quantization", quantization);
    let kept_sparsity = match value.extra.get(SPARSITY) {
        Some(Attr::Sparsity(sparsity)) => Some(&**sparsity),
        _ => None,
    };
    if let Some(sparsity) = sparsity.or(kept_sparsity) {
        set(
            SPARSITY,
            sparsity::write(sparsity, value.extra.get(INDEX_WIDTHS).and_then(Attr::as_ints))?,
        );
    }
    for (key, attr) in value.extra.iter() {
        match key.as_str() {
            // The text may have been edited since these were kept.
            "shape" if !attr.as_ints().is_some_and(|kept| agree(shape, &kept)) => {}
            "quantization" | SPARSITY | INDEX_WIDTHS | kept::DATA | kept::REWRITES | LOCATION => {}
            _ => set(key, attr.clone()),
        }
    }
    Ok(fields)
}

/// A buffer's bytes as a constant of type `ty`, if they are exactly that.
pub fn decode(ty: &Type, data: &Blob) -> Option<Constant> {
    let count = ty.element_count()?;
    let data = match ty.layout() {
        _ if ty.element_text() == Some(Type::STRING) => Data::Strings(decode_strings(data, count)?),
        _ if ty.byte_size() != Some(data.len()) => return None,
        Some((Scalar::Int(2 | 4, _), _)) => Data::Packed(data.clone()),
        _ => Data::Dense(data.clone()),
    };
    Some(Constant { ty: ty.stored(), data })
}

/// A count, the offset of each string and of the end, then the strings.
fn decode_strings(data: &Blob, count: u64) -> Option<Vec<Arc<[u8]>>> {
    limits::UNPACKED_BYTES.check(data.len()).ok()?;
    let bytes = data.to_vec().ok()?;
    let header = bytes.get(4..usize::try_from(count.checked_add(2)?.checked_mul(4)?).ok()?)?;
    let offsets: Vec<usize> = Scalar::I32.patterns(header).map(|offset| offset as usize).collect();
    let strings = offsets.windows(2).map(|pair| bytes.get(pair[0]..pair[1]).map(Arc::from));
    strings.collect::<Option<Vec<_>>>().filter(|strings| encode_strings(strings.iter()) == bytes)
}

fn encode_strings<'s>(strings: impl Iterator<Item = &'s Arc<[u8]>> + Clone) -> Vec<u8> {
    let count = strings.clone().count();
    let mut header = vec![count as u32, 4 * (count as u32 + 2)];
    for string in strings.clone() {
        header.push(header[header.len() - 1].wrapping_add(string.len() as u32));
    }
    header
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .chain(strings.flat_map(|string| string.iter().copied()))
        .collect()
}

/// A constant's bytes as TFLite stores them. Nothing is decoded until they are read.
pub fn encode(constant: &Arc<Constant>) -> Result<Blob> {
    let is_sub_byte = matches!(constant.ty.storage(), Some(Scalar::Int(2 | 4, _)));
    match (&constant.data, constant.ty.byte_size()) {
        (Data::Strings(strings), _) => {
            let count = constant.count();
            let average = strings.iter().map(|string| string.len() as u64 + 4).sum::<u64>()
                / strings.len().max(1) as u64;
            limits::UNPACKED_BYTES.check(count.saturating_mul(average))?;
            Ok(encode_strings(strings.iter().cycle().take(count as usize)).into())
        }
        (Data::Dense(blob), _) if !is_sub_byte => Ok(blob.clone()),
        (Data::Packed(blob), _) if is_sub_byte => Ok(blob.clone()),
        (_, Some(size)) if constant.has_values() => {
            Ok(Blob::new(Arc::new(Stored { constant: constant.clone(), size })))
        }
        _ => fail!("its values are not in the file"),
    }
}

struct Stored {
    constant: Arc<Constant>,
    size: u64,
}

impl Source for Stored {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        let one = self.constant.ty.layout().map_or(8, |(scalar, parts)| match scalar {
            Scalar::BOOL => 8,
            _ => u64::from(scalar.bits()) * parts as u64,
        });
        let first = 8 * offset / one;
        let end = (8 * (offset + buffer.len() as u64)).div_ceil(one).min(self.constant.count());
        let mut bytes = self.constant.bytes(first, end - first).map_err(std::io::Error::other)?;
        if one < 8 {
            let pack = |elements: &[u8]| {
                elements.iter().rfold(0, |byte, element| byte << one | element & ((1 << one) - 1))
            };
            bytes = bytes.chunks(8 / one as usize).map(pack).collect();
        }
        buffer.copy_from_slice(&bytes[(offset - first * one / 8) as usize..][..buffer.len()]);
        Ok(())
    }
}
