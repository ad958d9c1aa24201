//! Arithmetic as other arithmetic. In f32 these differ from the old op only by rounding.

use super::draft::{ACTIVATION, Draft, activation, int};
use crate::ir::{Attr, Attributes, Op, Scalar, ValueId};

type Results = Option<Vec<ValueId>>;

fn is_all_f32(draft: &Draft, op: &Op) -> bool {
    let mut given = op.operands.iter().chain(&op.results);
    given.all(|&value| draft.is_f32(value) || draft.ty(value).is_none())
}

fn binary(
    draft: &mut Draft,
    name: &str,
    operands: [ValueId; 2],
    like: ValueId,
    then: Attr,
) -> ValueId {
    draft.op(name, &operands, draft.ty(like), [(ACTIVATION, then)].into())
}

pub fn sub(draft: &mut Draft, op: &Op) -> Results {
    let (&[a, b], "tfl.sub", true) = (&*op.operands, &*op.name, is_all_f32(draft, op)) else {
        return None;
    };
    let minus_one = draft.splat(-1.0, &[]);
    let negated = binary(draft, "tfl.mul", [b, minus_one], b, "NONE".into());
    Some(vec![binary(draft, "tfl.add", [a, negated], op.results[0], activation(op))])
}

pub fn squared_difference(draft: &mut Draft, op: &Op) -> Results {
    let &[a, b] = &*op.operands else { return None };
    (op.name == "tfl.squared_difference" && is_all_f32(draft, op)).then_some(())?;
    let difference = binary(draft, "tfl.sub", [a, b], op.results[0], "NONE".into());
    Some(vec![binary(draft, "tfl.mul", [difference; 2], op.results[0], "NONE".into())])
}

pub fn add_n(draft: &mut Draft, op: &Op) -> Results {
    (op.name == "tfl.add_n" && is_all_f32(draft, op)).then_some(())?;
    let add = |sum, next| binary(draft, "tfl.add", [sum, next], op.results[0], "NONE".into());
    Some(vec![op.operands.iter().copied().reduce(add)?])
}

pub fn softmax(draft: &mut Draft, op: &Op) -> Results {
    let (&[input], "tfl.softmax", true) = (&*op.operands, &*op.name, is_all_f32(draft, op)) else {
        return None;
    };
    let beta = draft
        .splat(op.attr("beta")?.as_number().filter(|&beta| beta != 1.0 && beta > 0.0)? as f32, &[]);
    let scaled = binary(draft, "tfl.mul", [input, beta], input, "NONE".into());
    let one = Attr::Number(1f32.to_bits().into(), Scalar::F32);
    Some(vec![draft.op(&op.name, &[scaled], draft.ty(op.results[0]), [("beta", one)].into())])
}

/// Exact in every type.
pub fn equal_ranks(draft: &mut Draft, op: &Op) -> Results {
    let (&[a, b], "tfl.add" | "tfl.mul") = (&*op.operands, &*op.name) else { return None };
    let shapes = [draft.shape(a)?, draft.shape(b)?];
    let shorter = usize::from(shapes[1].len() < shapes[0].len());
    let missing = Some(shapes[0].len().abs_diff(shapes[1].len())).filter(|&missing| missing > 0)?;
    let mut operands = [a, b];
    operands[shorter] =
        draft.reshape(operands[shorter], &[&vec![1; missing], &*shapes[shorter]].concat())?;
    Some(vec![draft.copy(op, &operands, draft.ty(op.results[0]))])
}

pub fn zero_bias(draft: &mut Draft, op: &Op) -> Results {
    let is_unbiased = op.operands.get(2).is_none_or(|&bias| draft.ty(bias).is_none());
    let is_convolution =
        op.name == "tfl.conv_2d" || (op.name == "tfl.depthwise_conv_2d" && !draft.is_literal);
    let (&[input, filter, ..], true) = (&*op.operands, is_convolution && is_unbiased) else {
        return None;
    };
    let channels = *draft
        .shape(op.results[0])?
        .last()
        .filter(|&&size| size > 0 && draft.is_f32(op.results[0]))?;
    let operands = [input, filter, draft.splat(0.0, &[channels])];
    Some(vec![draft.copy(op, &operands, draft.ty(op.results[0]))])
}

fn window(op: &Op, more: [(&str, i64); 2]) -> Attributes {
    let sizes = [("stride_h", 1), ("stride_w", 1)].into_iter().chain(more);
    let others = [("padding", "VALID".into()), (ACTIVATION, activation(op))];
    sizes
        .map(|(key, size)| (key, int(size)))
        .chain(others)
        .map(|(key, attr)| (key.into(), attr))
        .collect()
}

pub fn float_fully_connected(draft: &mut Draft, op: &Op) -> Results {
    is_all_f32(draft, op).then(|| fully_connected(draft, op))?
}

/// The integer and hybrid kernels of the two ops round differently.
pub fn fully_connected(draft: &mut Draft, op: &Op) -> Results {
    let is_plain = op.text("weights_format").is_none_or(|format| format == "DEFAULT");
    let (&[input, weights, ..], "tfl.fully_connected", true) = (&*op.operands, &*op.name, is_plain)
    else {
        return None;
    };
    let [units, depth] = draft.static_shape(weights)?[..] else { return None };
    let rows = draft.static_shape(input)?.iter().product::<i64>() / depth;
    (draft.ty(op.results[0]).element_count()? == (rows * units) as u64).then_some(())?;
    let input = draft.reshape(input, &[1, 1, rows, depth])?;
    let weights = draft.reshape(weights, &[units, 1, 1, depth])?;
    let bias = match op.operands.get(2).filter(|&&bias| !draft.ty(bias).is_none()) {
        Some(&bias) => bias,
        None => draft.is_f32(op.results[0]).then(|| draft.splat(0.0, &[units]))?,
    };
    let options = window(op, [("dilation_h_factor", 1), ("dilation_w_factor", 1)]);
    let ty = draft.shaped(op.results[0], &[1, 1, rows, units]);
    let product = draft.op("tfl.conv_2d", &[input, weights, bias], ty, options);
    draft.finish(op, product)
}

pub fn float_mean(draft: &mut Draft, op: &Op) -> Results {
    draft.is_f32(op.results[0]).then(|| mean(draft, op))?
}

/// Over height and width. A quantized one is pooled in its operand's scale, which loses precision
/// if the result's is finer.
pub fn mean(draft: &mut Draft, op: &Op) -> Results {
    let (input, result) = (*op.operands.first().filter(|_| op.name == "tfl.mean")?, op.results[0]);
    let [batch, height @ (1..), width @ (1..), channels] = draft.shape(input)?[..] else {
        return None;
    };
    (draft.list(op, 1)? == [1, 2]
        && (draft.is_f32(input) || draft.ty(input).quantized().is_some()))
    .then_some(())?;
    let options = window(op, [("filter_height", height), ("filter_width", width)]);
    let ty = draft.shaped(input, &[batch, 1, 1, channels]);
    let mut pooled = draft.op("tfl.average_pool_2d", &[input], ty, options);
    if op.int("keep_dims") != Some(1) {
        pooled = draft.reshape(pooled, &[batch, channels])?;
    }
    if draft.ty(input).element() != draft.ty(result).element() {
        pooled = draft.op(crate::ops::QUANTIZE, &[pooled], draft.ty(result), Attributes::default());
    }
    Some(vec![pooled])
}
