//! Ops on one element at a time.

use super::table;
use crate::diagnostic::Result;
use crate::exec::call::Call;
use crate::exec::{Data, Tensor};
use crate::fail;
use crate::ir::{Attr, Scalar};
use crate::quant::Grid;
use rten_simd::SimdUnaryOp;

pub fn map(call: &mut Call, function: impl Fn(f32) -> f32) -> Result<Tensor> {
    let mut tensor = call.take(0)?;
    tensor.floats_mut()?.iter_mut().for_each(|x| *x = function(*x));
    Ok(tensor)
}

pub fn map_ints_too(
    call: &mut Call,
    float: impl Fn(f32) -> f32,
    int: fn(i64) -> i64,
) -> Result<Tensor> {
    let input = call.input(0)?;
    match input.data() {
        Data::Int(values) => input.with(values.iter().map(|&x| int(x)).collect::<Vec<_>>()),
        _ => map(call, float),
    }
}

pub fn vectorized(call: &mut Call, function: &impl SimdUnaryOp<f32>) -> Result<Tensor> {
    let mut tensor = call.take(0)?;
    function.map_mut(tensor.floats_mut()?);
    Ok(tensor)
}

pub fn leaky_relu(call: &mut Call) -> Result<Tensor> {
    let alpha = call.float("alpha", 0.0);
    map(call, |x| if x > 0.0 { x } else { x * alpha })
}

fn tabulated(call: &mut Call, function: impl SimdUnaryOp<f32>) -> Result<Tensor> {
    table::or_else(call, |x, _| function.scalar_eval(x), |call| vectorized(call, &function))
}

pub fn gelu(call: &mut Call) -> Result<Tensor> {
    match call.flag("approximate") {
        true => tabulated(call, rten_vecmath::ApproxGelu {}),
        false => tabulated(call, rten_vecmath::Gelu {}),
    }
}

pub fn exp(call: &mut Call) -> Result<Tensor> {
    tabulated(call, rten_vecmath::Exp {})
}

pub fn log(call: &mut Call) -> Result<Tensor> {
    let bounded = |x: f32, (least, _)| if x > 0.0 { x.ln() } else { least };
    table::or_else(call, bounded, |call| map(call, f32::ln))
}

pub fn rsqrt(call: &mut Call) -> Result<Tensor> {
    let bounded = |x: f32, (_, greatest)| if x > 0.0 { 1.0 / x.sqrt() } else { greatest };
    table::or_else(call, bounded, |call| map(call, |x| 1.0 / x.sqrt()))
}

/// It takes no notice of scales: stored numbers go in and come out.
pub fn cast(call: &mut Call) -> Result<Tensor> {
    let (stored, ty) = (call.stored(0)?, call.result_type()?);
    stored.conform(&ty.stored())
}

pub fn bitcast(call: &mut Call) -> Result<Tensor> {
    let (Some(from), Some(to)) = (call.operand_type(0)?.storage(), call.result_type()?.storage())
    else {
        fail!("its elements are not numbers");
    };
    let input = call.stored(0)?;
    let patterns: Vec<u64> = match from {
        Scalar::Float(float) => input.floats()?.iter().map(|&x| float.encode(x.into())).collect(),
        _ => input.ints()?.iter().map(|&x| x as u64).collect(),
    };
    let bytes = patterns.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(from.bytes()));
    let mut shape = input.shape().to_vec();
    if from.bytes() > to.bytes() {
        shape.push(from.bytes() / to.bytes());
    } else if from.bytes() < to.bytes() {
        shape.pop();
    }
    crate::exec::tensor::count(&shape)?;
    let bytes: Vec<u8> = bytes.collect();
    match to.is_float() {
        true => {
            Tensor::new(shape, to.patterns(&bytes).map(|x| to.number(x) as f32).collect::<Vec<_>>())
        }
        false => Tensor::new(
            shape,
            to.patterns(&bytes).map(|x| to.integer(x) as i64).collect::<Vec<_>>(),
        ),
    }
}

pub fn fake_quant(call: &mut Call) -> Result<Tensor> {
    let (min, max, bits) =
        (call.float("min", 0.0), call.float("max", 0.0), call.int("num_bits", 8));
    if !(2..=16).contains(&bits) || min >= max {
        fail!("it cannot spread {bits} bits from {min} to {max}");
    }
    let steps = ((1 << bits) - 1 - i32::from(call.flag("narrow_range"))) as f32;
    let scale = (max - min) / steps;
    let zero = (-min / scale).round().clamp(0.0, steps);
    let grid = Grid { scale, least: -zero, greatest: steps - zero, zero_point: zero as i32 };
    let mut tensor = call.take(0)?;
    grid.round(tensor.floats_mut()?);
    Ok(tensor)
}

pub fn bucketize(call: &mut Call) -> Result<Tensor> {
    let boundaries = call.node.op.attr("boundaries").and_then(Attr::as_list).unwrap_or_default();
    let boundaries: Vec<f64> = boundaries.iter().filter_map(Attr::as_number).collect();
    let bucket = |&x: &f32| boundaries.partition_point(|&boundary| boundary <= x.into()) as i64;
    call.input(0)?.with(call.input(0)?.to_floats()?.iter().map(bucket).collect::<Vec<_>>())
}
