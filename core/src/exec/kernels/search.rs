//! Ops whose results are positions.

use super::reduce::with_numbers;
use crate::diagnostic::Result;
use crate::exec::call::Call;
use crate::exec::tensor::{axis, count};
use crate::exec::{Data, Tensor};
use crate::{fail, limits};
use rustc_hash::FxHashMap;
use std::cmp::Ordering;

/// The first position of the greatest or the least value along an axis.
pub fn arg_extreme(call: &mut Call, wanted: Ordering) -> Result<Tensor> {
    let input = call.input(0)?;
    let (axis, mut shape) = (axis(call.one_int(1)?, input.rank())?, input.shape().to_vec());
    let [outer, size @ (1..), inner] = input.around(axis) else { fail!("its axis is empty") };
    shape.remove(axis);
    with_numbers!(input, |values| {
        let best = |line: usize| {
            let at = |step: usize| values[(line / inner * size + step) * inner + line % inner];
            let beats = |step, best| at(step).partial_cmp(&at(best)) == Some(wanted);
            (1..size).fold(0, |best, step| if beats(step, best) { step } else { best }) as i64
        };
        Tensor::new(shape, (0..outer * inner).map(best).collect::<Vec<_>>())
    })
}

/// Orders NaN too, and takes the two zeros as one.
fn key(value: f32) -> i64 {
    let bits = (value + 0.0).to_bits() as i32;
    (if bits < 0 { bits ^ i32::MAX } else { bits }).into()
}

/// Integers that are ordered as the elements are.
fn keys(tensor: &Tensor) -> Result<Vec<i64>> {
    match tensor.data() {
        Data::Int(values) => Ok(values.to_vec()),
        _ => Ok(tensor.floats()?.iter().map(|&value| key(value)).collect()),
    }
}

pub fn top_k(call: &mut Call) -> Result<Vec<Tensor>> {
    let (input, k) = (call.input(0)?, call.one_size(1)?);
    let (outer, len) = match input.shape() {
        [outer @ .., len] if k <= *len => (outer, *len),
        shape => fail!("it cannot take the top {k} of {shape:?}"),
    };
    let mut picks = Vec::new();
    for (row, keys) in keys(input)?.chunks(len.max(1)).enumerate() {
        let mut order: Vec<(i64, usize)> = keys.iter().map(|key| !key).zip(row * len..).collect();
        if k < len {
            order.select_nth_unstable(k);
        }
        order[..k].sort_unstable();
        picks.extend(order[..k].iter().map(|&(_, at)| at));
    }
    let (shape, indices) = ([outer, &[k]].concat(), picks.iter().map(|at| (at % len) as i64));
    let indices = Tensor::new(&shape[..], indices.collect::<Vec<_>>())?;
    Ok(vec![input.rows(&shape, 1, &mut picks.into_iter())?, indices])
}

pub fn nonzero(call: &mut Call) -> Result<Tensor> {
    let input = call.input(0)?;
    let keys = keys(input)?;
    let found = || (0..keys.len()).filter(|&at| keys[at] != 0);
    let shape = [found().count(), input.rank()];
    count(&shape)?;
    let axes: Vec<[usize; 3]> = (0..input.rank()).map(|axis| input.around(axis)).collect();
    let coordinates = |at| axes.iter().map(move |[_, size, inner]| (at / inner % size) as i64);
    Tensor::new(shape, found().flat_map(coordinates).collect::<Vec<_>>())
}

pub fn unique(call: &mut Call) -> Result<Vec<Tensor>> {
    let (input, mut firsts, mut numbers) = (call.input(0)?, Vec::new(), FxHashMap::default());
    let number = |(at, key)| {
        *numbers.entry(key).or_insert_with(|| {
            firsts.push(at);
            firsts.len() as i64 - 1
        })
    };
    let indices =
        input.with(keys(input)?.into_iter().enumerate().map(number).collect::<Vec<_>>())?;
    Ok(vec![input.rows(&[firsts.len()], 1, &mut firsts.into_iter())?, indices])
}

/// Intersection over union, of boxes given by two opposite corners.
fn overlap(a: &[f32; 4], b: &[f32; 4]) -> f32 {
    let span = |corners: &[f32; 4], axis: usize| {
        (corners[axis].min(corners[axis + 2]), corners[axis].max(corners[axis + 2]))
    };
    let shared = |a, b| {
        let along = |axis| {
            (span(a, axis).1.min(span(b, axis).1) - span(a, axis).0.max(span(b, axis).0)).max(0.0)
        };
        along(0) * along(1)
    };
    let (both, first, second) = (shared(a, b), shared(a, a), shared(b, b));
    if first > 0.0 && second > 0.0 { both / (first + second - both) } else { 0.0 }
}

/// Version 5 has a sigma, by which overlap lowers a box's score, and also gives the scores.
pub fn non_max_suppression(call: &mut Call) -> Result<Vec<Tensor>> {
    let (boxes, scores) = (call.input(0)?.floats()?.as_chunks().0, call.input(1)?.floats()?);
    let (most, most_overlap, least_score) =
        (call.one_size(2)?, call.one_float(3)?, call.one_float(4)?);
    let sigma = call.optional(5).map(|_| call.one_float(5)).transpose()?;
    if boxes.len() != scores.len() {
        fail!("it has {} boxes but {} scores", boxes.len(), scores.len());
    }
    limits::OP_STEPS.check(100 * scores.len() as u64 * most.min(scores.len()) as u64)?;
    let mut left: Vec<(usize, f32)> = scores.iter().copied().enumerate().collect();
    let (mut indices, mut kept_scores) = (Vec::new(), Vec::new());
    while indices.len() < most {
        left.retain(|&(_, score)| score > least_score);
        let Some(best) = (0..left.len()).min_by_key(|&at| !key(left[at].1)) else { break };
        let (index, score) = left.remove(best);
        indices.push(index as i64);
        kept_scores.push(score);
        left.retain_mut(|(other, score)| {
            let overlap = overlap(&boxes[index], &boxes[*other]);
            if let Some(sigma) = sigma.filter(|&sigma| sigma > 0.0) {
                *score *= (-0.5 * overlap * overlap / sigma).exp();
            }
            overlap < most_overlap
        });
    }
    let found = Tensor::scalar(indices.len() as i64);
    indices.resize(most, 0);
    kept_scores.resize(most, 0.0);
    let scores = sigma.map(|_| Tensor::vector(kept_scores));
    [Tensor::vector(indices)].into_iter().chain(scores).chain([Ok(found)]).collect()
}
