//! A decoded float tensor, kept ready to be measured under one scheme after another.

use super::channels::Channels;
use super::kernel::{self, BINS, Tally};
use super::scheme::{Grid, Scheme};
use crate::diagnostic::Result;
use crate::ir::Constant;
use serde::{Deserialize, Serialize};

pub struct Weights {
    /// With zeros in place of NaN and infinities.
    values: Vec<f32>,
    shape: Vec<usize>,
    /// How many elements each value stands for: all of them, in a splat.
    repeats: u64,
    sum_of_squares: f64,
    pub distribution: Distribution,
    /// The range of each channel along the axis last asked for.
    ranges: Option<(Channels, Vec<(f32, f32)>)>,
}

/// [`BINS`] equal bins from `-limit` to `limit`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    pub limit: f32,
    pub counts: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    /// Of the finite values, as is everything measured.
    pub count: u64,
    pub non_finite: u64,
    pub min: f32,
    pub max: f32,
    pub histogram: Histogram,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorReport {
    pub scheme: Scheme,
    /// Of the quantized value minus the original.
    pub histogram: Histogram,
    pub mean_squared_error: f64,
    /// Signal to noise. None when every value is exact.
    pub sqnr_db: Option<f64>,
    pub max_error: f32,
    /// The share of values that round to an integer beyond the range.
    pub clipped_share: f64,
    /// The least and the greatest among the channels.
    pub scales: (f32, f32),
    pub zero_points: (i32, i32),
}

/// Keeps the histogram's scale finite for a tensor of zeros or denormals.
const SMALLEST_LIMIT: f32 = 1e-35;

impl Weights {
    pub fn decode(constant: &Constant) -> Result<Self> {
        let shape = constant.ty.shape().unwrap_or_default();
        if constant.is_splat() && constant.count() > 0 {
            let value = constant.numbers(0, 1)?[0] as f32;
            return Ok(Self::repeated(vec![value], vec![1; shape.len()], constant.count()));
        }
        Ok(Self::new(constant.floats()?, shape.iter().map(|&size| size as usize).collect()))
    }

    pub fn new(values: Vec<f32>, shape: Vec<usize>) -> Self {
        Self::repeated(values, shape, 1)
    }

    fn repeated(mut values: Vec<f32>, shape: Vec<usize>, repeats: u64) -> Self {
        let (min, max, non_finite) = kernel::zero_non_finite(&mut values);
        let count = (values.len() as u64 - non_finite) * repeats;
        let distribution = Distribution {
            count,
            non_finite: non_finite * repeats,
            min,
            max,
            histogram: Histogram::default(),
        };
        let mut weights =
            Self { values, shape, repeats, sum_of_squares: 0.0, distribution, ranges: None };
        let limit = max.max(-min).max(SMALLEST_LIMIT);
        let tally = kernel::tally_values(&weights.values, limit);
        weights.distribution.histogram = weights.histogram(&tally, limit);
        weights.sum_of_squares = tally.sum_of_squares;
        weights
    }

    fn histogram(&self, tally: &Tally, limit: f32) -> Histogram {
        let mut counts = tally.counts.map(|count| count * self.repeats);
        counts[BINS / 2] -= self.distribution.non_finite;
        Histogram { limit, counts: counts.to_vec() }
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The next measurement finds the channels' ranges again.
    pub fn forget_ranges(&mut self) {
        self.ranges = None;
    }

    pub fn measure(&mut self, scheme: Scheme) -> Result<ErrorReport> {
        scheme.check(self.shape.len())?;
        let channels = Channels::along(&self.shape, scheme.axis);
        self.ranges.take_if(|(known, _)| *known != channels);
        let (_, ranges) =
            self.ranges.get_or_insert_with(|| (channels, kernel::ranges(&self.values, channels)));
        let grids: Vec<Grid> = ranges.iter().map(|&(min, max)| scheme.grid(min, max)).collect();
        let bounds = grids.iter().zip(&*ranges).map(|(grid, &range)| largest_error(grid, range));
        let (limit, may_clip) =
            bounds.fold((SMALLEST_LIMIT, false), |all, one| (all.0.max(one.0), all.1 || one.1));
        let tally = kernel::tally_errors(&self.values, channels, &grids, limit, may_clip);
        let count = (self.distribution.count / self.repeats).max(1) as f64;
        let first = ((grids[0].scale, grids[0].scale), (grids[0].zero_point, grids[0].zero_point));
        let (scales, zero_points) = grids.iter().fold(first, |(scales, points), grid| {
            (
                (scales.0.min(grid.scale), scales.1.max(grid.scale)),
                (points.0.min(grid.zero_point), points.1.max(grid.zero_point)),
            )
        });
        Ok(ErrorReport {
            scheme,
            histogram: self.histogram(&tally, limit),
            mean_squared_error: tally.sum_of_squares / count,
            sqnr_db: (tally.sum_of_squares > 0.0)
                .then(|| 10.0 * (self.sum_of_squares / tally.sum_of_squares).log10()),
            max_error: tally.largest,
            clipped_share: tally.clipped as f64 / count,
            scales,
            zero_points,
        })
    }
}

/// A bound on the error of any value in the range: half a step, or what clipping takes off an
/// end, plus f32's own rounding. No error is larger than its value, since zero is on the grid.
/// Also says whether any value is clipped.
fn largest_error(grid: &Grid, (min, max): (f32, f32)) -> (f32, bool) {
    let largest = max.max(-min);
    let (at_ends, clips) = kernel::error_at_ends(grid, (min, max));
    ((at_ends.max(grid.scale / 2.0) + largest * (4.0 * f32::EPSILON)).min(largest), clips)
}
