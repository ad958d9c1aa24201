//! Ops that make a tensor from a few numbers.

use super::shape::with_axis;
use crate::diagnostic::Result;
use crate::exec::call::Call;
use crate::exec::tensor::{axis, count};
use crate::exec::walk::broadcast_shape;
use crate::exec::{Data, Tensor};
use crate::{fail, limits};

fn of_sizes(sizes: &[usize]) -> Result<Tensor> {
    Tensor::vector(sizes.iter().map(|&size| size as i64).collect())
}

pub fn shape(call: &mut Call) -> Result<Tensor> {
    of_sizes(call.input(0)?.shape())
}

pub fn broadcast_args(call: &mut Call) -> Result<Tensor> {
    of_sizes(&broadcast_shape(&call.sizes(0)?, &call.sizes(1)?)?)
}

fn steps(distance: f64, steps: f64) -> Result<usize> {
    if !(steps.is_finite() && steps >= 0.0) {
        fail!("its step never covers the {distance} from its start to its limit");
    }
    limits::TENSOR_ELEMENTS.check(steps.ceil() as u64).map(|()| steps.ceil() as usize)
}

pub fn range(call: &mut Call) -> Result<Tensor> {
    if let Data::Int(_) = call.input(0)?.data() {
        let (start, limit, step) = (call.one_int(0)?, call.one_int(1)?, call.one_int(2)?);
        let distance = limit.saturating_sub(start) as f64;
        let steps = 0..steps(distance, distance / step as f64)? as i64;
        return Tensor::vector(steps.map(|at| start.wrapping_add(at.wrapping_mul(step))).collect());
    }
    let (start, limit, step) = (call.one_float(0)?, call.one_float(1)?, call.one_float(2)?);
    let steps = steps((limit - start).into(), ((limit - start) / step).into())?;
    Tensor::vector(std::iter::successors(Some(start), |x| Some(x + step)).take(steps).collect())
}

pub fn one_hot(call: &mut Call) -> Result<Tensor> {
    let (index, depth) = (call.int("axis", -1), call.one_size(1)?);
    let indices = with_axis(call.stored(0)?, index)?;
    let (axis, mut shape) = (axis(index, indices.rank())?, indices.shape().to_vec());
    shape[axis] = depth;
    let ([_, _, inner], indices) = (indices.around(axis), indices.ints()?);
    let is_off =
        |at: usize| indices[at / inner / depth * inner + at % inner] != (at / inner % depth) as i64;
    let mut choices = (0..count(&shape)?).map(|at| usize::from(is_off(at)));
    let on_and_off = super::slice::stack(&[call.input(2)?, call.input(3)?], 0)?.reshaped([2])?;
    on_and_off.rows(&shape, 1, &mut choices)
}
