//! Rounds a few values the far way, so that the errors of a channel cancel.
//!
//! A layer's inputs share a mean, most of all after a ReLU. The sum of a channel's errors meets
//! that mean, and so shifts the output by more than the errors' own spread does.

use super::Fidelity;
use crate::quant::Grid;

/// Moves the integers that were closest to a tie, and brings `fidelity` up to date. `drift` is the
/// sum of the errors, in steps.
pub fn balance(
    values: &[f32],
    grid: &Grid,
    integers: &mut [i16],
    drift: f64,
    fidelity: &mut Fidelity,
    candidates: &mut Vec<(f32, u32)>,
) {
    let (inverse, zero_point) = (1.0 / grid.scale, grid.zero_point as f32);
    let error = |value: f32, integer: i16| f32::from(integer) - zero_point - value * inverse;
    let (moves, direction) =
        (values.len().min(drift.abs().round() as usize), drift.signum() as f32);
    if moves == 0 || !drift.is_finite() {
        return;
    }
    let end = zero_point + if direction > 0.0 { grid.least } else { grid.greatest };
    // Errors spread evenly, so nearly always enough of them lie this close to a tie.
    let likely = 0.5 - (2 * moves + 16) as f32 / values.len() as f32;
    for least in [likely.max(0.0), 0.0] {
        candidates.clear();
        // Few qualify, so a mask of many is found at once, without a branch.
        for (start, (values, integers)) in
            (0..).step_by(32).zip(values.chunks(32).zip(integers.chunks(32)))
        {
            let mut mask = 0u32;
            for (bit, (&value, &integer)) in values.iter().zip(integers).enumerate() {
                mask |= u32::from(direction * error(value, integer) > least) << bit;
            }
            while mask != 0 {
                let at = mask.trailing_zeros() as usize;
                mask &= mask - 1;
                let excess = direction * error(values[at], integers[at]);
                if excess <= 0.5001 && f32::from(integers[at]) != end {
                    candidates.push((excess, start + at as u32));
                }
            }
        }
        if candidates.len() >= moves {
            break;
        }
    }
    if moves < candidates.len() {
        candidates.select_nth_unstable_by(moves, |a, b| b.0.total_cmp(&a.0));
    }
    for &(excess, at) in candidates.iter().take(moves) {
        integers[at as usize] -= direction as i16;
        fidelity.noise += f64::from(1.0 - 2.0 * excess) * f64::from(grid.scale).powi(2);
        fidelity.max_error = fidelity.max_error.max((1.0 - excess) * grid.scale);
    }
}
