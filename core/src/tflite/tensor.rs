//! A tensor table as a typed value, and back.
//!
//! The value's `extra` holds each field that differs from what its type implies. There, `unit`
//! means that the field is absent.

use super::table::Table;
use super::{kept, names};
use crate::diagnostic::{Error, Result};
use crate::ir::*;
use crate::{fail, limits};
use std::sync::Arc;

pub struct Tensor {
    pub value: Value,
    pub data: Blob,
    pub is_variable: bool,
    pub sparsity: Option<Arc<Sparsity>>,
    /// Why its quantization parameters make no sense.
    pub warning: Option<String>,
}

pub fn read(table: Table, index: usize, buffers: &[Blob]) -> Result<Tensor> {
    let buffer = table.int("buffer")? as u32;
    let data = match buffers.get(buffer as usize) {
        Some(data) => data.clone(),
        None if buffer == 0 => Blob::default(),
        None => fail!("it uses buffer {buffer}, but the model has {}", buffers.len()),
    };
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

    let name = table.string("name")?.map(|bytes| {
        String::from_utf8(bytes).unwrap_or_else(|invalid| {
            keep("name", Attr::Str(invalid.as_bytes().into()));
            String::from_utf8_lossy(invalid.as_bytes()).into()
        })
    });
    let shape = read_shape(table, !data.is_empty(), &mut keep)?;
    let stored = names::element_type(table.int("type")?);
    let (element, warning) = match table.table("quantization")? {
        Some(parameters) => read_quantization(parameters, stored, shape.as_deref(), &mut keep)?,
        None => {
            keep("quantization", Attr::Unit);
            (stored, None)
        }
    };
    let sparsity = table.table("sparsity")?.map(read_sparsity).transpose()?;
    if let Some(sparsity) = &sparsity {
        let widths =
            sparsity.levels.iter().flat_map(|level| [level.segments.width, level.indices.width]);
        keep(INDEX_WIDTHS, Attr::ints(widths.map(|width| width as i64), Scalar::I32));
    }
    let value = Value {
        name: name.map(Name::from),
        slot: Some(Slot { tensor: index as u32, buffer }),
        extra: extra.into(),
        ..Value::new(Type::tensor(shape.as_deref(), element))
    };
    Ok(Tensor { value, data, is_variable: table.int("is_variable")? != 0, sparsity, warning })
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

fn read_quantization(
    table: Table,
    stored: Type,
    shape: Option<&[i64]>,
    keep: &mut impl FnMut(&'static str, Attr),
) -> Result<(Type, Option<String>)> {
    let mut fields = table.rest(&[])?;
    let scales: Vec<f64> = fields
        .get("scale")
        .and_then(Attr::as_list)
        .unwrap_or_default()
        .iter()
        .filter_map(Attr::as_number)
        .collect();
    let integer = stored
        .storage()
        .filter(|storage| !storage.is_float() && (2..=32).contains(&storage.bits()));
    let (mut element, mut warning) = (stored, None);
    if let Some(storage) = integer.filter(|_| !scales.is_empty() || fields.get("details").is_some())
    {
        let zero_points = fields.get("zero_point").and_then(Attr::as_ints).unwrap_or_default();
        let axis = fields.int("quantized_dimension").unwrap_or(0);
        let scales = match fields.get("details") {
            Some(_) => None,
            None => check_scales(scales, zero_points, axis, shape)
                .map_err(|reason| warning = Some(reason))
                .ok(),
        };
        if let Some(scales) = &scales {
            let implied = scale_fields(scales);
            fields = fields
                .iter()
                .filter(|(key, attr)| implied.get(key) != Some(attr))
                .cloned()
                .collect();
            for (key, _) in
                implied.iter().filter(|(key, attr)| !table.has(key) && attr.as_int() != Some(0))
            {
                fields.set(key, Attr::Unit);
            }
        }
        element = Quantized::new(storage, scales).into();
    }
    if !fields.is_empty() {
        keep("quantization", Attr::Dict(fields));
    }
    Ok((element, warning))
}

fn check_scales(
    scales: Vec<f64>,
    mut zero_points: Vec<i64>,
    axis: i64,
    shape: Option<&[i64]>,
) -> Result<Scales, String> {
    if let Some(scale) = scales.iter().find(|scale| !(scale.is_finite() && **scale > 0.0)) {
        return Err(format!("it has a scale of {scale}"));
    }
    match zero_points.len() {
        0 | 1 => zero_points = vec![zero_points.first().copied().unwrap_or(0); scales.len()],
        count if count != scales.len() => {
            return Err(format!("it has {} scales but {count} zero points", scales.len()));
        }
        _ => {}
    }
    // Old converters gave a depthwise convolution's bias the axis of its filter.
    let axis = if shape.is_some_and(|shape| shape.len() == 1) { 0 } else { axis };
    let channels = usize::try_from(axis)
        .ok()
        .and_then(|axis| shape.map_or(Some(&DYNAMIC), |shape| shape.get(axis)));
    let granularity = match channels {
        _ if scales.len() == 1 => Granularity::Tensor,
        Some(&size) if size == DYNAMIC || size == scales.len() as i64 => {
            Granularity::Axis(axis as usize)
        }
        Some(size) => return Err(format!("it has {} scales for {size} channels", scales.len())),
        None => return Err(format!("its quantized dimension, {axis}, is beyond its rank")),
    };
    Ok(Scales { granularity, scales, zero_points })
}

fn scale_fields(scales: &Scales) -> Attributes {
    let axis = if let Granularity::Axis(axis) = scales.granularity { axis } else { 0 };
    let bits = scales.scales.iter().map(|&scale| Float::F32.encode(scale));
    Attributes::from([
        ("quantized_dimension", Attr::int(axis as i64, Scalar::I32)),
        ("scale", Attr::Numbers(bits.collect(), Scalar::F32)),
        ("zero_point", Attr::ints(scales.zero_points.iter().copied(), Scalar::I64)),
    ])
}

/// One scale for each `size` consecutive elements. Scales and zero points are other tensors.
pub struct Blockwise {
    pub size: u64,
    pub scales: i64,
    /// -1 if all are zero.
    pub zero_points: i64,
}

pub fn blockwise(value: &Value) -> Option<Blockwise> {
    let details = value.extra.get("quantization")?.as_dict()?.get("details")?.as_dict()?;
    let fields = details.get("BlockwiseQuantization")?.as_dict()?;
    let size = u64::try_from(fields.int("block_size")?).ok().filter(|&size| size > 0)?;
    Some(Blockwise {
        size,
        scales: fields.int("scales").unwrap_or(0),
        zero_points: fields.int("zero_points").unwrap_or(0),
    })
}

/// The bytes per index of each level's segments and indices; 0 where there are none.
const INDEX_WIDTHS: &str = "index_widths";
const INDEX_TABLES: [(usize, &str); 3] =
    [(1, "Uint8Vector"), (2, "Uint16Vector"), (4, "Int32Vector")];

fn read_sparsity(table: Table) -> Result<Arc<Sparsity>> {
    let level = |level: Result<Table>| {
        let level = level?;
        let indices = |field| -> Result<Indices> {
            let Some(vector) = level.table(field)? else {
                return Ok(Indices { blob: Blob::default(), width: 0 });
            };
            let width = INDEX_TABLES
                .iter()
                .find(|(_, name)| *name == vector.def.name)
                .map_or(1, |row| row.0);
            Ok(Indices { blob: vector.blob("values")?, width })
        };
        Ok(Level {
            compressed: level.int("format")? != 0,
            dense_size: level.int("dense_size")?,
            segments: indices("array_segments")?,
            indices: indices("array_indices")?,
        })
    };
    Ok(Arc::new(Sparsity {
        traversal_order: table.ints("traversal_order")?,
        block_map: table.ints("block_map")?,
        levels: table.tables("dim_metadata")?.iter().map(level).collect::<Result<_>>()?,
    }))
}

fn write_sparsity(sparsity: &Sparsity, widths: Option<Vec<i64>>) -> Result<Attr> {
    let mut widths = widths.into_iter().flatten();
    let mut levels = Vec::new();
    for level in &sparsity.levels {
        let mut indices = |indices: &Indices| -> Result<Attr> {
            let values = indices.to_vec()?;
            let needed = if values.is_empty() && !level.compressed {
                0
            } else {
                Indices::new(&values).width
            };
            let width = needed.max(widths.next().unwrap_or(0) as usize);
            let values = Attributes::from([(
                "values",
                Attr::ints(values.into_iter().map(i64::from), Scalar::I64),
            )]);
            let table = INDEX_TABLES.iter().find(|row| row.0 == width);
            Ok(table.map_or(Attr::Unit, |row| Attr::Dict([(row.1, Attr::Dict(values))].into())))
        };
        levels.push(Attr::Dict(Attributes::from([
            ("format", level.compressed.into()),
            ("dense_size", Attr::int(level.dense_size, Scalar::I64)),
            ("array_segments", indices(&level.segments)?),
            ("array_indices", indices(&level.indices)?),
        ])));
    }
    let ints = |values: &[i64]| {
        if values.is_empty() { Attr::Unit } else { Attr::ints(values.iter().copied(), Scalar::I64) }
    };
    Ok(Attr::Dict(Attributes::from([
        ("traversal_order", ints(&sparsity.traversal_order)),
        ("block_map", ints(&sparsity.block_map)),
        ("dim_metadata", Attr::array(levels)),
    ])))
}

/// Where a tensor with neither data nor a constant op of its own keeps its sparsity.
pub const SPARSITY: &str = "sparsity";

/// The tensor's table, but for its buffer.
pub fn write(value: &Value, sparsity: Option<&Sparsity>) -> Result<Attributes> {
    let ty = &value.ty;
    let no_such_type = || Error::new(format!("TFLite has no tensors of {}", ty.element_label()));
    let shape = ty.shape().unwrap_or_default();
    let mut fields: Vec<(Name, Attr)> = Vec::new();
    let mut set = |key: &str, attr| fields.push((key.into(), attr));
    set("type", Attr::int(names::element_code(ty).ok_or_else(no_such_type)?, Scalar::I8));
    set("name", value.name.as_deref().map_or(Attr::Unit, Attr::from));
    set("has_rank", ty.shape().is_some().into());
    set("shape", Attr::ints(initial_shape(shape), Scalar::I64));
    if shape.contains(&DYNAMIC) {
        set("shape_signature", Attr::ints(shape.iter().copied(), Scalar::I64));
    }
    set("quantization", write_quantization(value)?);
    let kept_sparsity = match value.extra.get(SPARSITY) {
        Some(Attr::Sparsity(sparsity)) => Some(&**sparsity),
        _ => None,
    };
    if let Some(sparsity) = sparsity.or(kept_sparsity) {
        set(
            SPARSITY,
            write_sparsity(sparsity, value.extra.get(INDEX_WIDTHS).and_then(Attr::as_ints))?,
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
    Ok(fields.into())
}

fn write_quantization(value: &Value) -> Result<Attr> {
    let kept = value.extra.get("quantization");
    let implied = match (value.ty.quantized().map(|quantized| &quantized.scales), kept) {
        (Some(Some(Scales { granularity: Granularity::Blocks { .. }, .. })), _) => {
            fail!("sub-channel quantized types cannot be written yet")
        }
        (Some(Some(scales)), _) if scales.scales.iter().any(|&scale| scale as f32 == 0.0) => {
            fail!("a scale is too small for the f32 that TFLite stores")
        }
        (Some(Some(scales)), _) => scale_fields(scales),
        (Some(None), None) => fail!("its quantized type has no scale"),
        (_, Some(Attr::Unit)) => return Ok(Attr::Unit),
        _ => Attributes::default(),
    };
    let kept = kept.and_then(Attr::as_dict).into_iter().flat_map(Attributes::iter);
    Ok(Attr::Dict(implied.iter().chain(kept).cloned().collect()))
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
