//! The sizes and ranges at which LiteRT's integer kernels load, but overflow.

use super::ranges::{Parameters, Ranges};
use super::select::Step;
use crate::edit::Editor;
use crate::format::count;
use crate::ir::{DYNAMIC, Model, Op, ValueId};
use crate::ops::{self, Scaling};
use crate::quant::sums;
use crate::quant::{Encodings, float_weight, weight_uses};

/// The kernels add in 32 bits.
const MOST_AVERAGED_INT8: u64 = 1 << 23;
const MOST_AVERAGED_INT16: u64 = 1 << 16;
const MOST_SQUARED_INT8: u64 = 1 << 15;
/// The reference kernel's sum of exponentials has 12 integer bits.
const LONGEST_LOG_SOFTMAX: u64 = 1 << 12;
/// XNNPACK's int8 sum along the last axes is wrong on x86 from a little above this.
const LONGEST_INT8_ROW: u64 = 1 << 13;
/// The int16 `tanh` and `logistic` multiply their input by 12,288 times its scale, in 32 bits.
const LARGEST_SQUASHED: f32 = 1e5;
/// From here on, the multiplier that scales a 16x8 kernel's 64-bit sum rounds to zero.
const LARGEST_WIDE_SUM: u64 = 1 << 46;

/// The reason, if the op's kernel could overflow.
pub fn check(
    model: &Editor,
    op: &Op,
    step: Step,
    ranges: &Ranges,
    encodings: &Encodings,
) -> Result<(), String> {
    let bits = step.activations.bits;
    let at_most = |found: Option<u64>, most: u64| match found.filter(|&found| found > most) {
        Some(found) => {
            Err(format!("it adds up {} values, which can overflow in int{bits}", count(found)))
        }
        None => Ok(()),
    };
    let most_averaged = if bits == 8 { MOST_AVERAGED_INT8 } else { MOST_AVERAGED_INT16 };
    let row =
        || Some(span_of(model, op, ranges, [*model[*op.operands.first()?].ty.shape()?.last()?]));
    match (op.name.as_str(), bits) {
        ("tfl.mean", _) => {
            let count =
                |only_last| Some(span_of(model, op, ranges, averaged(model, op, only_last)?));
            if bits > 8 && averaged(model, op, false).is_some_and(|sizes| sizes.contains(&DYNAMIC))
            {
                return Err(
                    "it adds up a dynamic number of values, which can overflow in int16".into()
                );
            }
            at_most(count(true).filter(|_| bits == 8), LONGEST_INT8_ROW)?;
            at_most(count(false), most_averaged)
        }
        ("tfl.average_pool_2d", _) => {
            let window = op.int("filter_height").zip(op.int("filter_width"));
            at_most(window.map(|(h, w)| h.saturating_mul(w).unsigned_abs()), most_averaged)
        }
        ("tfl.l2_normalization", _) => at_most(row(), MOST_SQUARED_INT8),
        ("tfl.log_softmax", _) => at_most(row(), LONGEST_LOG_SOFTMAX),
        ("tfl.softmax", _) => {
            let half_step = if bits == 8 { 1.0 / 512.0 } else { 1.0 / 65536.0 };
            match op.results.first().and_then(|result| ranges.values.get(result)) {
                Some(range) if range.seen.1 < half_step => {
                    Err(format!("all of its results would round to zero in int{bits}"))
                }
                _ => Ok(()),
            }
        }
        ("tfl.tanh" | "tfl.logistic", 16) => {
            let range = op.operands.first().and_then(|input| ranges.values.get(input));
            let span = range.map(|range| range.covered(bits));
            match span.map(|(min, max)| max.max(-min)).filter(|&most| most > LARGEST_SQUASHED) {
                Some(most) => Err(format!("its input reaches {most:e}, which overflows in int16")),
                None => Ok(()),
            }
        }
        ("tfl.batch_matmul", _) => {
            /// For inputs that give larger results than any sample.
            const HEADROOM: f64 = 4.0;
            let most = if bits == 8 { 1 << 31 } else { LARGEST_WIDE_SUM } as f64 / HEADROOM;
            match largest_sum_seen(model, op, step, ranges, encodings).is_some_and(|sum| sum > most)
            {
                true => Err(format!("its sums of products can overflow in int{bits}")),
                false => Ok(()),
            }
        }
        (_, 8) => {
            let is_long =
                |&length: &u64| length > sums::SHORT && !can_widen(model, op, step, encodings);
            at_most(Some(sums::length(model, op)).filter(is_long), 0)
        }
        _ => at_most(Some(sums::length(model, op)), LARGEST_WIDE_SUM >> (15 + 7)),
    }
}

/// Whether coarser weights can keep the sums in 32 bits, and are still fine enough.
fn can_widen(model: &Editor, op: &Op, step: Step, encodings: &Encodings) -> bool {
    const FEWEST_LEVELS: f64 = 15.0;
    let sums = || {
        let weight = weight_uses(model, op).next()?;
        encodings.sums(model, &float_weight(model, op.operands[weight.operand])?, weight.axis).ok()
    };
    step.scaling == Scaling::Weighted
        && step.weights.bits == 8
        && sums().is_some_and(|sums| sums.leave(FEWEST_LEVELS))
}

/// In steps of both operands. No activation is fused, so the result's range tells it.
fn largest_sum_seen(
    model: &Editor,
    op: &Op,
    step: Step,
    ranges: &Ranges,
    encodings: &Encodings,
) -> Option<f64> {
    let scale = |value: ValueId| {
        let parameters = match float_weight(model, value) {
            Some(weight) => {
                Parameters::covering(encodings.span(model, &weight).ok()?, step.activations)
            }
            None => ranges.values.get(&value)?.parameters(step.activations),
        };
        Some(f64::from(parameters.scale))
    };
    let (&[left, right], result) = (&*op.operands, op.results.first()?) else { return None };
    let (min, max) = ranges.values.get(result)?.seen;
    Some(f64::from(max.max(-min)) / (scale(left)? * scale(right)?))
}

/// The sizes that a mean adds up along: all, or only its input's last ones.
fn averaged(model: &Model, mean: &Op, only_last: bool) -> Option<Vec<i64>> {
    let &[input, axes] = &*mean.operands else { return None };
    let shape = model[input].ty.shape()?;
    let axes = ops::constant(model, axes)?.numbers(0, 2 * shape.len() as u64).ok()?;
    let is_reduced = |&axis: &usize| {
        axes.contains(&(axis as f64)) || axes.contains(&(axis as f64 - shape.len() as f64))
    };
    let reduced = (0..shape.len()).rev().take_while(|axis| !only_last || is_reduced(axis));
    Some(reduced.filter(is_reduced).map(|axis| shape[axis]).collect())
}

/// How many values lie along axes of the op's input with these sizes. Dynamic ones count as the
/// largest that the samples gave, with room for larger inputs.
fn span_of(model: &Model, op: &Op, ranges: &Ranges, sizes: impl AsRef<[i64]>) -> u64 {
    const HEADROOM: u64 = 4;
    let known =
        |sizes: &[i64]| sizes.iter().map(|size| size.unsigned_abs()).fold(1, u64::saturating_mul);
    let (input, sizes) = (op.operands[0], sizes.as_ref());
    let seen = ranges.values.get(&input).filter(|_| sizes.contains(&DYNAMIC));
    let fixed = known(model[input].ty.shape().unwrap_or_default()).max(1);
    known(sizes).saturating_mul(seen.map_or(1, |seen| HEADROOM * (seen.elements / fixed).max(1)))
}
