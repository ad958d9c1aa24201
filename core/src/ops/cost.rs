//! How much arithmetic an op does.

use crate::ir::{Attr, Model, Op};

/// For convolutions, matrix products and recurrent ops; 0 for the rest. A dynamic size counts as 1.
pub fn multiply_accumulates(model: &Model, op: &Op) -> u64 {
    count(model, op).unwrap_or(0)
}

fn count(model: &Model, op: &Op) -> Option<u64> {
    let shape = |index: usize| model[*op.operands.get(index)?].ty.shape();
    let product = |sizes: &[i64]| {
        sizes.iter().fold(1u64, |count, size| count.saturating_mul(size.unsigned_abs()))
    };
    let size = |index, axis: i64| {
        let shape = shape(index)?;
        Some(
            shape
                .get(if axis < 0 {
                    shape.len().checked_add_signed(axis as isize)?
                } else {
                    axis as usize
                })?
                .unsigned_abs(),
        )
    };
    // The weights that make one channel.
    let per_channel = |index, axis| product(shape(index)?).checked_div(size(index, axis)?);
    let output = || Some(product(model[*op.results.first()?].ty.shape()?));
    let flag = |name| op.int(name) == Some(1);
    let text = |name| {
        if let Some(Attr::Opaque(text)) = op.attr(name) { Some(text.as_str()) } else { None }
    };
    let (places, each) = match op.name.as_str() {
        "tfl.conv_2d" | "tfl.fully_connected" | "tosa.conv2d" => (output()?, per_channel(1, 0)?),
        "tfl.depthwise_conv_2d" | "tfl.conv_3d" | "tf.Conv2D" | "tf.Conv3D" => {
            (output()?, per_channel(1, -1)?)
        }
        "tfl.transpose_conv" | "tfl.conv_3d_transpose" => (product(shape(2)?), per_channel(1, -1)?),
        "tfl.batch_matmul" | "tf.BatchMatMulV2" | "tf.MatMul" | "tosa.matmul" | "stablehlo.dot"
        | "mhlo.dot" => {
            let left = size(0, if flag("adj_x") || flag("transpose_a") { -2 } else { -1 });
            let right = size(1, if flag("adj_y") || flag("transpose_b") { -1 } else { -2 });
            // Either may be dynamic.
            (output()?, left.max(right)?)
        }
        // In a flatbuffer, the dimensions are fields of their own.
        "stablehlo.dot_general" if let Some(axes) = op.attr("lhs_contracting_dimensions") => {
            let sizes = axes.as_ints()?.into_iter().filter_map(|axis| size(0, axis));
            (output()?, sizes.fold(1, u64::saturating_mul))
        }
        "stablehlo.convolution" if text("dimension_numbers").is_none() => {
            (output()?, per_channel(1, op.int("kernel_output_feature_dimension").unwrap_or(0))?)
        }
        "stablehlo.dot_general" | "mhlo.dot_general" => {
            let axes = text("dot_dimension_numbers")?
                .split("lhs_contracting_dimensions")
                .nth(1)?
                .split(['[', ']'])
                .nth(1)?;
            (
                output()?,
                axes.split(',')
                    .filter_map(|axis| size(0, axis.trim().parse().ok()?))
                    .fold(1, u64::saturating_mul),
            )
        }
        "stablehlo.convolution" | "mhlo.convolution" => {
            let kernel = text("dimension_numbers")?.split(['[', ']']).nth(3)?;
            (
                output()?,
                per_channel(1, kernel.split(',').position(|label| label.trim() == "o")? as i64)?,
            )
        }
        name if name.starts_with("tfl.")
            && (super::is_recurrent(op) || name == "tfl.basic_lstm") =>
        {
            let is_matrix = |&index: &usize| super::is_weight(model, op.operands[index]);
            let matrices = (1..op.operands.len())
                .filter(is_matrix)
                .filter_map(shape)
                .filter(|shape| shape.len() == 2);
            (per_channel(0, -1)?, matrices.map(product).fold(0, u64::saturating_add))
        }
        _ => return None,
    };
    Some(places.saturating_mul(each))
}
