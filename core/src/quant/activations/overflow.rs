//! The sizes and ranges at which LiteRT's integer kernels load, but overflow.

use super::ranges::Ranges;
use crate::format::count;
use crate::ir::{Model, Op};
use crate::ops;

/// The int16 kernels add in 32 bits.
const MOST_AVERAGED_INT16: u64 = 1 << 16;
/// XNNPACK's int8 sum along the last axes is wrong on x86 from a little above this.
const LONGEST_INT8_ROW: u64 = 1 << 13;
/// The int16 `tanh` and `logistic` multiply their input by 12,288 times its scale, in 32 bits.
const LARGEST_SQUASHED: f32 = 1e5;

/// The reason, if the op's kernel for so many bits could overflow.
pub fn check(model: &Model, op: &Op, bits: u32, ranges: &Ranges) -> Result<(), String> {
    let at_most = |found: Option<u64>, most: u64| match found.filter(|&found| found > most) {
        Some(found) => {
            Err(format!("it averages {} values, which overflows in int{bits}", count(found)))
        }
        None => Ok(()),
    };
    match (op.name.as_str(), bits) {
        ("tfl.mean", 8) => at_most(averaged(model, op, true), LONGEST_INT8_ROW),
        ("tfl.mean", _) => at_most(averaged(model, op, false), MOST_AVERAGED_INT16),
        ("tfl.average_pool_2d", 16) => {
            let window = op.int("filter_height").zip(op.int("filter_width"));
            at_most(window.map(|(h, w)| h.saturating_mul(w).unsigned_abs()), MOST_AVERAGED_INT16)
        }
        ("tfl.tanh" | "tfl.logistic", 16) => {
            let range = op.operands.first().and_then(|input| ranges.values.get(input));
            let span = range.map(|range| range.covered(bits));
            match span.map(|(min, max)| max.max(-min)).filter(|&most| most > LARGEST_SQUASHED) {
                Some(most) => Err(format!("its input reaches {most:e}, which overflows in int16")),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// How many values a mean adds up: in all, or only along its input's last axes.
fn averaged(model: &Model, mean: &Op, only_last: bool) -> Option<u64> {
    let &[input, axes] = &*mean.operands else { return None };
    let shape = model[input].ty.shape()?;
    let axes = ops::constant(model, axes)?.numbers(0, 2 * shape.len() as u64).ok()?;
    let is_reduced = |&axis: &usize| {
        axes.contains(&(axis as f64)) || axes.contains(&(axis as f64 - shape.len() as f64))
    };
    let reduced = (0..shape.len()).rev().take_while(|axis| !only_last || is_reduced(axis));
    let sizes = reduced.filter(is_reduced).map(|axis| shape[axis].unsigned_abs());
    Some(sizes.fold(1, u64::saturating_mul))
}
