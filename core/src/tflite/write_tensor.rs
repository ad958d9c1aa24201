//! A value to a tensor and its buffer.

use super::builder::Offset;
use super::write::Shared;
use super::write_graph::Subgraph;
use super::{kept, names, parameters, tensor};
use crate::diagnostic::Result;
use crate::ir::*;
use crate::{fail, ops};

pub fn write_tensor(
    shared: &mut Shared,
    subgraph: &Subgraph,
    id: ValueId,
    statistics: Option<&Op>,
) -> Result<Offset> {
    let (model, value) = (shared.model, &shared.model[id]);
    let producer = model.producer(id).filter(|op| ops::is_constant(op));
    let is = |mark| producer.is_some_and(|op| op.attr(mark).is_some());
    let constant = ops::constant(model, id).filter(|_| !is(ops::UNSET));
    let (stored, sparsity) = match constant.as_deref() {
        Some(Constant { data: Data::Sparse(values, sparsity), .. }) => {
            (Some(values), Some(&**sparsity))
        }
        _ => (constant.as_ref(), None),
    };
    if let Some(constant) = &constant
        && (constant.ty.element_count(), names::element_code(&constant.ty).map(size_class))
            != (value.ty.element_count(), names::element_code(&value.ty).map(size_class))
    {
        fail!("its value does not have its type");
    }
    let kept_data = value.extra.get(kept::DATA).and_then(Attr::as_blob);
    let data = match stored {
        // The runtime zeroes a variable itself, and refuses one that has data.
        Some(_) if is(ops::IS_VARIABLE) && value.slot.is_none() => shared.no_data.clone(),
        Some(constant) => tensor::encode(constant)?,
        None if producer.is_some() && value.slot.is_none() => {
            fail!("its values are not in the file")
        }
        None => kept_data.unwrap_or_else(|| shared.no_data.clone()),
    };
    let mut quantization = parameters::write(value)?;
    if let Attr::Dict(quantization) = &mut quantization {
        renumber_scale_tensors(subgraph, quantization)?;
        if let Some(Attr::Elements(range)) =
            statistics.and_then(|op| op.attr("axisStats").or(op.attr("layerStats")))
        {
            let range = range.numbers(0, u64::MAX)?;
            let bound = |first| {
                Attr::Numbers(
                    range.iter().skip(first).step_by(2).map(|bound| bound.to_bits()).collect(),
                    Scalar::F64,
                )
            };
            quantization.set("min", bound(0));
            quantization.set("max", bound(1));
            quantization.set(
                "quantized_dimension",
                statistics.and_then(|op| op.attr("axis")).cloned().unwrap_or(Attr::Unit),
            );
        }
    }
    let mut fields = tensor::write(value, quantization, sparsity)?;
    let mut set = |key, attr| fields.push((Name::new_static(key), attr));
    if let Some(index) =
        subgraph.tensor_of(model, id).filter(|_| value.name.is_none() && value.slot.is_none())
    {
        set("name", format!("tensor_{index}").as_str().into());
    }
    if is(ops::IS_VARIABLE) {
        set("is_variable", true.into());
    }
    let wanted = value.slot.map(|slot| slot.buffer as usize).or(data.is_empty().then_some(0));
    set("buffer", Attr::int(shared.buffer(wanted, data) as i64, Scalar::I64));
    shared.builder.table("Tensor", &fields)
}

/// TensorFlow writes the values of a `u8` constant with the type `i8`.
fn size_class(code: i64) -> Option<(bool, u32, usize)> {
    names::element_type(code)
        .layout()
        .map(|(scalar, parts)| (scalar.is_float(), scalar.bits(), parts))
}

/// Blockwise parameters name their scales and zero points by tensor index.
fn renumber_scale_tensors(subgraph: &Subgraph, quantization: &mut Attributes) -> Result<()> {
    let details =
        quantization.get("details").and_then(Attr::as_dict).and_then(|union| union.iter().next());
    let Some((table, Attr::Dict(mut fields))) =
        details.cloned().filter(|(table, _)| table != "CustomQuantization")
    else {
        return Ok(());
    };
    for key in ["scales", "zero_points"] {
        fields.set(
            key,
            Attr::int(subgraph.renumber_attr(fields.int(key).unwrap_or(0))?, Scalar::I32),
        );
    }
    quantization.set("details", Attr::Dict([(table.as_str(), Attr::Dict(fields))].into()));
    Ok(())
}
