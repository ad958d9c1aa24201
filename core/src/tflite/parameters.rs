//! A tensor's quantization parameters as its element type, and back.

use super::table::Table;
use crate::diagnostic::Result;
use crate::fail;
use crate::ir::*;

/// What a type with scales implies.
const SCALE_FIELDS: [&str; 3] = ["scale", "zero_point", "quantized_dimension"];

/// With the reason, if the parameters make no sense.
pub fn read(
    table: Table,
    stored: Type,
    shape: Option<&[i64]>,
    keep: &mut impl FnMut(&'static str, Attr),
) -> Result<(Type, Option<String>)> {
    let integer = stored
        .storage()
        .filter(|storage| !storage.is_float() && (2..=32).contains(&storage.bits()));
    let (scales, has_details) = (table.ints("scale")?, table.table("details")?.is_some());
    let (mut element, mut warning, mut implied) = (stored, None, Vec::new());
    let mut lacks_zero_points = false;
    if let Some(storage) = integer.filter(|_| !scales.is_empty() || has_details) {
        let (zero_points, axis) = (table.ints("zero_point")?, table.int("quantized_dimension")?);
        let is_paired = zero_points.len() == scales.len();
        let scales = scales.into_iter().map(|bits| Float::F32.decode(bits as u64)).collect();
        let scales = match has_details {
            true => None,
            false => check_scales(scales, zero_points, axis, shape)
                .map_err(|reason| warning = Some(reason))
                .ok(),
        };
        if let Some(scales) = &scales {
            let says_the_same = [true, is_paired, axis == axis_of(scales)];
            implied.extend(
                SCALE_FIELDS.into_iter().zip(says_the_same).filter(|at| at.1).map(|at| at.0),
            );
            lacks_zero_points = !table.has("zero_point");
        }
        element = Quantized::new(storage, scales).into();
    }
    let mut fields = table.rest(&implied)?;
    if lacks_zero_points {
        fields.set("zero_point", Attr::Unit);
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

fn axis_of(scales: &Scales) -> i64 {
    if let Granularity::Axis(axis) = scales.granularity { axis as i64 } else { 0 }
}

fn scale_fields(scales: &Scales) -> Attributes {
    let bits = scales.scales.iter().map(|&scale| Float::F32.encode(scale));
    Attributes::from([
        ("quantized_dimension", Attr::int(axis_of(scales), Scalar::I32)),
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

/// Scales that no type can have, which the runtime takes: a dead channel's zero, an int64 bias's.
pub fn kept_scales(value: &Value) -> Option<Scales> {
    let fields = value.extra.get("quantization")?.as_dict()?;
    let scales: Vec<f64> =
        fields.get("scale")?.as_list()?.iter().filter_map(Attr::as_number).collect();
    let mut zero_points = fields.get("zero_point").and_then(Attr::as_ints).unwrap_or_default();
    zero_points.resize(scales.len(), zero_points.first().copied().unwrap_or(0));
    let axis = fields.int("quantized_dimension").filter(|_| value.ty.rank() != Some(1));
    let granularity = Granularity::Axis(usize::try_from(axis.unwrap_or(0)).ok()?);
    Some(Scales { granularity, scales, zero_points })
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

pub fn write(value: &Value) -> Result<Attr> {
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
    Ok(Attr::Dict(match kept.and_then(Attr::as_dict) {
        Some(kept) => implied.iter().chain(kept.iter()).cloned().collect(),
        None => implied,
    }))
}
