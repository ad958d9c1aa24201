//! Ops on the matching elements of tensors that broadcast.

use super::activation::Activation;
use crate::diagnostic::Result;
use crate::exec::call::{Call, Operands};
use crate::exec::tensor::{Element, filled, with_elements};
use crate::exec::walk::{View, broadcast_shape, walk};
use crate::exec::{Data, Tensor};
use crate::fail;
use std::cmp::Ordering;

fn pairwise<T: Element, U: Element>(
    [a, b]: [&Tensor; 2],
    function: &mut dyn FnMut(&T, &T) -> U,
) -> Result<Tensor> {
    let shape = broadcast_shape(a.shape(), b.shape())?;
    let views = [
        View::broadcast(a.shape(), &shape)?,
        View::broadcast(b.shape(), &shape)?,
        View::of(&shape),
    ];
    let (a, b, mut output) = (a.elements()?, b.elements()?, filled(&shape, U::default())?);
    walk(&shape, views.each_ref(), &mut |run| {
        run.positions().for_each(|[left, right, to]| output[to] = function(&a[left], &b[right]))
    });
    Tensor::new(shape, output)
}

fn pair<'a>(operands: &'a Operands) -> Result<[&'a Tensor; 2]> {
    Ok([operands.input(0)?, operands.input(1)?])
}

/// Replaces each element of `target` with a function of it and the matching one of `other`.
fn update(
    mut target: Tensor,
    other: &Tensor,
    function: impl Fn(f32, f32) -> f32,
) -> Result<Tensor> {
    let shape = target.shape().to_vec();
    let views = [View::of(&shape), View::broadcast(other.shape(), &shape)?];
    let (values, other) = (target.floats_mut()?, other.floats()?);
    walk(&shape, views.each_ref(), &mut |run| {
        let (values, other) =
            (values[run.starts[0]..][..run.len].iter_mut(), &other[run.starts[1]..]);
        match run.steps[1] {
            0 => {
                let other = other[0];
                values.for_each(|x| *x = function(*x, other))
            }
            _ => values.zip(other).for_each(|(x, &other)| *x = function(*x, other)),
        }
    });
    Ok(target)
}

/// Writes over an operand that nothing else needs, if there is one of the right shape.
pub fn floats(call: &mut Call, function: impl Fn(f32, f32) -> f32) -> Result<Tensor> {
    let (a, b, bounds) = (call.take(0)?, call.take(1)?, Activation::bounds(call)?);
    let shape = broadcast_shape(a.shape(), b.shape())?;
    let cost = |tensor: &Tensor| (tensor.shape() != shape, !tensor.owns_floats());
    let (result, spent) = match cost(&b) < cost(&a) {
        true => (update(writable(call, b, &shape)?, &a, |b, a| bounds.apply(function(a, b))), a),
        false => (update(writable(call, a, &shape)?, &b, |a, b| bounds.apply(function(a, b))), b),
    };
    call.pool.recycle(spent);
    result
}

fn writable(call: &mut Call, tensor: Tensor, shape: &[usize]) -> Result<Tensor> {
    match tensor.shape() == shape {
        true if tensor.owns_floats() => Ok(tensor),
        true => {
            let mut values = call.pool.take(shape)?;
            values.copy_from_slice(tensor.floats()?);
            tensor.with(values)
        }
        false => tensor.broadcast(shape),
    }
}

/// `function` gives None where the result is not defined.
pub fn ints(call: &mut Call, function: fn(i64, i64) -> Option<i64>) -> Result<Tensor> {
    let mut undefined = None;
    let result = pairwise(pair(call)?, &mut |&a, &b| {
        function(a, b).unwrap_or_else(|| undefined.get_or_insert((a, b)).0)
    })?;
    if let Some((a, b)) = undefined {
        fail!("it is not defined for the integers {a} and {b}");
    }
    Activation::Clamp(Activation::bounds(call)?).of(result)
}

pub fn arithmetic(
    call: &mut Call,
    float: impl Fn(f32, f32) -> f32,
    int: fn(i64, i64) -> Option<i64>,
) -> Result<Tensor> {
    match call.input(0)?.data() {
        Data::Int(_) => ints(call, int),
        _ => floats(call, float),
    }
}

pub fn add(call: &mut Call) -> Result<Tensor> {
    arithmetic(call, |a, b| a + b, |a, b| Some(a.wrapping_add(b)))
}

pub fn mul(call: &mut Call) -> Result<Tensor> {
    if let Data::Complex(_) = call.input(0)?.data() {
        return pairwise(pair(call)?, &mut |&[a, b]: &[f32; 2], &[c, d]| {
            [a * c - b * d, a * d + b * c]
        });
    }
    arithmetic(call, |a, b| a * b, |a, b| Some(a.wrapping_mul(b)))
}

pub fn floor_div(a: i64, b: i64) -> Option<i64> {
    Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

pub fn floor_mod(call: &mut Call) -> Result<Tensor> {
    let float = |a: f32, b: f32| {
        let rest = a % b;
        if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
    };
    arithmetic(call, float, |a, b| Some(a.wrapping_sub(floor_div(a, b)?.wrapping_mul(b))))
}

pub fn power(base: i64, exponent: i64) -> Option<i64> {
    Some(base.wrapping_pow(exponent.try_into().ok()?))
}

pub fn add_n(call: &mut Call) -> Result<Tensor> {
    let mut sum = call.take(0)?;
    for index in 1..call.tensors.len() {
        (call.tensors[1], call.tensors[0]) = (Some(call.take(index)?), Some(sum));
        sum = add(call)?;
    }
    Ok(sum)
}

pub fn compare(call: &mut Call, holds: fn(Option<Ordering>) -> bool) -> Result<Tensor> {
    fn each<T: Element + PartialOrd>(
        _: &[T],
        pair: [&Tensor; 2],
        holds: fn(Option<Ordering>) -> bool,
    ) -> Result<Tensor> {
        pairwise(pair, &mut |a: &T, b| i64::from(holds(a.partial_cmp(b))))
    }
    with_elements!(call.input(0)?, |values| each(values, pair(call)?, holds))
}

/// With `by_row`, a condition of rank 1 chooses along the first axis.
pub fn select(call: &mut Call, by_row: bool) -> Result<Tensor> {
    let (mut condition, then, otherwise) = (call.take(0)?, call.input(1)?, call.input(2)?);
    let mut sizes = condition.shape().to_vec();
    if by_row && sizes.len() == 1 && then.rank() > 1 {
        sizes.resize(then.rank(), 1);
        condition = condition.reshaped(&sizes[..])?;
    }
    let shape = broadcast_shape(&broadcast_shape(then.shape(), otherwise.shape())?, &sizes)?;
    let view = |tensor: &Tensor| View::broadcast(tensor.shape(), &shape);
    let views = [view(&condition)?, view(then)?, view(otherwise)?, View::of(&shape)];
    fn choose<T: Element>(
        condition: &[i64],
        then: &[T],
        otherwise: &[T],
        shape: &[usize],
        views: &[View; 4],
    ) -> Result<Tensor> {
        let mut output = filled(shape, T::default())?;
        walk(shape, views.each_ref(), &mut |run| {
            for [at, a, b, to] in run.positions() {
                output[to] = if condition[at] != 0 { &then[a] } else { &otherwise[b] }.clone();
            }
        });
        Tensor::new(shape, output)
    }
    with_elements!(then, |then| choose(
        condition.ints()?,
        then,
        otherwise.elements()?,
        &shape,
        &views
    ))
}
