//! Chooses the grid for the values that share one scale.

use super::loops::{Beyond, Extent, SquaredError};
use crate::quant::{Encoding, Grid, Grouping, Method, Scheme};
use half::{bf16, f16};
use rten_simd::SimdOp;

impl Encoding {
    /// As in ai-edge-quantizer, fewer than 8 bits cannot spare their least integer.
    pub fn scheme(&self, axis: Option<usize>) -> Scheme {
        let narrow_range = self.narrow || (self.symmetric && self.bits >= 8);
        Scheme { bits: self.bits, symmetric: self.symmetric, narrow_range, axis, clip: None }
    }

    #[inline]
    pub(super) fn grid(&self, values: &[f32]) -> Grid {
        let (min, max) = Extent(values).dispatch();
        let bound = match self.method {
            Method::MinMax => f32::MAX,
            Method::Octav => octav(values, self.bits, max.max(-min)),
            Method::Rms => {
                let factor = if self.bits == 8 { 0.05408 * 127.0 } else { 0.37755 * 7.0 };
                let squares: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
                return self.covering(0.0, factor * (squares / values.len() as f64).sqrt() as f32);
            }
            Method::Search => return self.search(values, self.covering(min, max)),
        };
        self.covering(min.max(-bound), max.min(bound))
    }

    fn covering(&self, min: f32, max: f32) -> Grid {
        let grid = self.scheme(None).grid(min, max);
        Grid { scale: self.storable(grid.scale), ..grid }
    }

    /// A block's scale is stored as f16, and XNNPACK cuts that to bf16. It must be exact in both,
    /// and not zero.
    fn storable(&self, scale: f32) -> f32 {
        const RANGE: (f32, f32) = (f16::MIN_POSITIVE_SUBNORMAL.to_f32_const(), 65280.0);
        match self.grouping {
            Grouping::Block(_) => {
                f16::from_f32(bf16::from_f32(scale.clamp(RANGE.0, RANGE.1)).to_f32()).to_f32()
            }
            _ => scale,
        }
    }

    /// Shrinks the scale step by step, then looks closer around the best. The zero point follows.
    fn search(&self, values: &[f32], whole: Grid) -> Grid {
        const STEP: f32 = 0.94;
        const MOST_STEPS: usize = 200;
        /// With few values the error is jagged, so a rise this large must be seen before stopping.
        const HOPELESS: f64 = 1.6;
        let mut best = (SquaredError(values, &whole).dispatch(), whole);
        if !best.0.is_normal() {
            return whole;
        }
        let consider = |best: &mut (f64, Grid), around: Grid, factor: f32, shift: i32| {
            let (least, greatest) = (around.least - shift as f32, around.greatest - shift as f32);
            if least > 0.0 || greatest < 0.0 {
                return (f64::INFINITY, around);
            }
            let scale = self.storable(around.scale * factor);
            let grid = Grid { scale, least, greatest, zero_point: around.zero_point + shift };
            let found = (SquaredError(values, &grid).dispatch(), grid);
            *best = if found.0 < best.0 { found } else { *best };
            found
        };
        let shifts: &[i32] = if self.symmetric { &[0] } else { &[0, -1, 1] };
        let mut current = whole;
        for factor in [1.0 / STEP].into_iter().chain([STEP; MOST_STEPS]) {
            let tried = shifts.iter().map(|&shift| consider(&mut best, current, factor, shift));
            let (error, grid) = tried.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or(best);
            if (factor < 1.0 && error > HOPELESS * best.0) || grid.scale == current.scale {
                break;
            }
            current = grid;
        }
        for spacing in [0.015, 0.004] {
            let centre = best.1;
            for steps in [-3.0, -2.0, -1.0, 1.0, 2.0, 3.0] {
                consider(&mut best, centre, 1.0 + steps * spacing, 0);
            }
        }
        best.1
    }
}

/// Newton's method on a model of the error, as ai-edge-quantizer runs it.
fn octav(values: &[f32], bits: u32, largest: f32) -> f32 {
    let rounding = 0.25f64.powi(bits as i32) / 3.0;
    let mut clip = 1.0;
    for _ in 0..10 {
        let (sum, count) = Beyond(values, clip).dispatch();
        let next = (sum / (count * (1.0 - rounding) + values.len() as f64 * rounding)) as f32;
        if std::mem::replace(&mut clip, next) == next {
            break;
        }
    }
    // The steps can swing between no value and all of them, and stop at zero.
    if clip > 0.0 { clip } else { largest }
}
