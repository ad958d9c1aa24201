//! Rounds a few values the far way, so that the errors of a channel cancel.
//!
//! A layer's inputs share a mean, most of all after a ReLU. The sum of a channel's errors meets
//! that mean, and so shifts the output by more than the errors' own spread does.

use super::group::Fidelity;
use crate::quant::Grid;

/// Moves the integers that were closest to a tie, and brings `fidelity` up to date.
pub fn balance(
    values: &[f32],
    grid: &Grid,
    integers: &mut [i16],
    fidelity: &mut Fidelity,
    candidates: &mut Vec<(f32, u32)>,
) {
    let (inverse, zero_point) = (1.0 / grid.scale, grid.zero_point as f32);
    let error = |value: f32, integer: i16| f32::from(integer) - zero_point - value * inverse;
    let pairs = || values.iter().zip(&*integers);
    let sum: f64 = pairs().map(|(&value, &integer)| f64::from(error(value, integer))).sum();
    let (moves, direction) = (sum.abs().round() as usize, sum.signum() as f32);
    if moves == 0 || !sum.is_finite() {
        return;
    }
    let end = zero_point + if direction > 0.0 { grid.least } else { grid.greatest };
    // Errors spread evenly, so nearly always enough of them lie this close to a tie.
    let likely = 0.5 - (2 * moves + 16) as f32 / values.len() as f32;
    for least in [likely.max(0.0), 0.0] {
        candidates.clear();
        for (at, (&value, &integer)) in (0..).zip(pairs()) {
            let excess = direction * error(value, integer);
            if excess > least && excess <= 0.5001 && f32::from(integer) != end {
                candidates.push((excess, at));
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
