//! Why a layer loses accuracy, in plain words, and the fixes that cost no op its integers.

use super::calibration::Statistics;
use super::equalize::Group;
use super::graph::{activations, reach};
use super::histogram::ends;
use super::measurement::TensorError;
use super::rescale::{self, Exponents, FP16_MAX};
use super::trials::Evidence;
use super::tuning::Fix;
use crate::diagnostic::Result;
use crate::ir::{OpId, ValueId};
use crate::ops;
use crate::quant::activations::{Parameters, Span};
use crate::samples::{short, span_text};
use rustc_hash::FxHashSet;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    pub code: &'static str,
    pub message: String,
}

impl Cause {
    pub const OVERFLOW: &str = "fp16-overflow";
}

/// The operand of an op with one scale that gets the fewest of its steps.
pub(super) struct Squeezed {
    value: ValueId,
    steps: f32,
    /// The noise over the signal that this leaves it.
    pub ratio: f64,
}

pub struct Overflow {
    /// The first op whose result passes the largest fp16 number.
    pub op: OpId,
    pub largest: f32,
    /// The error says why there is none.
    pub fixes: Result<Vec<Fix>>,
}

fn steps_text(steps: f32) -> String {
    if steps < 2.0 { "a step or less".into() } else { format!("only {steps:.0} steps") }
}

impl Evidence<'_> {
    fn result(&self, op: OpId) -> Option<(ValueId, &Statistics, &TensorError, Parameters)> {
        let value = *self.model[op].results.first()?;
        let error = self.measurement.of(value)?;
        Some((value, self.calibration.of(value)?, error, error.parameters()?))
    }

    /// The channels that reach far beyond most others, largest first, each with how many times.
    pub(super) fn outliers(&self, op: OpId) -> Vec<(usize, f32)> {
        const LEAST_RATIO: f32 = 4.0;
        const MOST_CHANNELS: usize = 32;
        let Some((_, Statistics { channels, .. }, ..)) = self.result(op) else { return Vec::new() };
        let mut live: Vec<(usize, f32)> =
            channels.iter().copied().enumerate().filter(|(_, size)| size.is_normal()).collect();
        live.sort_by(|a, b| b.1.total_cmp(&a.1));
        let Some(&(_, usual)) = live.get(live.len().div_ceil(4)) else { return Vec::new() };
        let ratios = live.into_iter().map(|(channel, size)| (channel, size / usual));
        ratios.take_while(|&(_, ratio)| ratio >= LEAST_RATIO).take(MOST_CHANNELS).collect()
    }

    pub(super) fn narrowest_operand(&self, op: OpId) -> Option<Squeezed> {
        const LEAST_RATIO: f32 = 8.0;
        let (_, whole, _, parameters) =
            self.result(op).filter(|_| ops::shares_scale(&self.model[op]))?;
        let width = |statistics: &Statistics| statistics.span.1 - statistics.span.0;
        let operands = activations(self.model, &self.model[op])
            .filter_map(|value| Some((value, self.calibration.of(value)?)));
        let (value, narrowest) = operands
            .filter(|(_, found)| width(found) > 0.0)
            .min_by(|a, b| width(a.1).total_cmp(&width(b.1)))?;
        let rounding = narrowest.histogram.rounding(parameters);
        (width(whole) > LEAST_RATIO * width(narrowest)).then(|| Squeezed {
            value,
            steps: width(narrowest) / parameters.scale,
            ratio: rounding.noise / rounding.signal.max(f64::MIN_POSITIVE),
        })
    }

    /// A range for the op's result that suits its values far better than the one it has.
    fn better_range(&self, op: OpId) -> Option<Span> {
        let (_, statistics, _, parameters) = self.result(op)?;
        let (low, high) = ends(parameters);
        if self.is_clipped(op) {
            return Some(statistics.span);
        }
        let bulk = statistics.histogram.percentile(99.9, statistics.span);
        let is_free = ops::integer_kernel(&self.model[op].name).is_some_and(|kernel| {
            matches!(
                kernel.scaling,
                ops::Scaling::Free | ops::Scaling::Bounded | ops::Scaling::Weighted
            )
        });
        (is_free && bulk.0 < bulk.1 && 8.0 * (bulk.1 - bulk.0) < high - low)
            .then_some((2.0 * bulk.0, 2.0 * bulk.1))
    }

    fn is_clipped(&self, op: OpId) -> bool {
        self.result(op).is_some_and(|(_, statistics, _, parameters)| {
            let (low, high) = ends(parameters);
            let reaches =
                (statistics.span.1 - high).max(low - statistics.span.0) > (high - low) / 8.0;
            reaches && statistics.histogram.rounding(parameters).clipped_share > 0.0
        })
    }

    /// The fixes that leave every op in its precision.
    pub(super) fn free_fixes(&self, op: OpId) -> Vec<Fix> {
        let (Some(name), Some((value, ..))) = (self.name(op), self.result(op)) else {
            return Vec::new();
        };
        let divisors: Vec<_> = self
            .outliers(op)
            .into_iter()
            .map(|(channel, ratio)| (channel, ratio.log2().round().exp2()))
            .collect();
        let is_exact =
            !divisors.is_empty() && Group::around(self.model, &self.graph, value).is_ok();
        let equalize = is_exact.then(|| Fix::Equalize(name.into(), divisors));
        equalize
            .into_iter()
            .chain(self.better_range(op).map(|span| Fix::Clip(name.into(), span)))
            .collect()
    }

    pub(super) fn cause(&self, op: OpId) -> Cause {
        let (code, message) = self.particular_cause(op).unwrap_or_else(|| {
            let own = self.errors(op).0.db().filter(|&db| db < 25.0);
            match (self.measurement.weights_db.get(&op.index()).filter(|&&db| db < 30.0), own) {
                (Some(db), _) => ("weights", format!("Its weights lose much in rounding: their signal to noise is {db:.0} dB.")),
                (None, Some(db)) => ("sensitive", format!("It magnifies the rounding of its operands and weights: from correct inputs, its result has a signal to noise of only {db:.0} dB.")),
                _ => ("rounding", "Its rounding is ordinary, but the output is sensitive to it.".into()),
            }
        });
        Cause { code, message }
    }

    pub(super) fn particular_cause(&self, op: OpId) -> Option<(&'static str, String)> {
        let (value, statistics, _, parameters) = self.result(op)?;
        let (covered, seen) = (ends(parameters), span_text(statistics.span));
        if self.is_clipped(op) {
            let share =
                short(100.0 * statistics.histogram.rounding(parameters).clipped_share as f32);
            return Some((
                "clipping",
                format!(
                    "Its result is clipped: the integers cover {}, but the values span {seen}, and {share}% lie outside.",
                    span_text(covered)
                ),
            ));
        }
        if let Some(Squeezed { value, steps, .. }) = self.narrowest_operand(op) {
            let (name, span) =
                (self.setup.names.name(value).unwrap_or("one"), self.calibration.of(value)?.span);
            let left = steps_text(steps);
            return Some((
                "shared-scale",
                format!(
                    "This {} gives all of its operands one scale. Together they span {seen}, so `{name}`, which spans {}, is left with {left}.",
                    ops::short_name(&self.model[op]),
                    span_text(span)
                ),
            ));
        }
        if let [(channel, ratio), others @ ..] = &self.outliers(op)[..] {
            let size = statistics.channels[*channel];
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(", and {} more stand out", others.len())
            };
            let steps = steps_text(size / ratio / parameters.scale);
            let exactness = match Group::around(self.model, &self.graph, value) {
                Ok(_) => String::new(),
                Err(reason) => format!(" It cannot be equalized exactly: {reason}."),
            };
            return Some((
                "outlier-channel",
                format!(
                    "Channel {channel} of its result is an outlier: it reaches {}, which is {ratio:.0} times as far as most{more}. All channels share one scale, which leaves most of them {steps}.{exactness}",
                    short(size)
                ),
            ));
        }
        let bulk = statistics.histogram.percentile(99.9, statistics.span);
        self.better_range(op).map(|_| {
            ("wide-range", format!("Its range is far too wide: the integers cover {}, but 99.8% of the values lie in {}.", span_text(covered), span_text(bulk)))
        })
    }

    /// From the float model's ranges.
    pub fn overflow(&self) -> Option<Overflow> {
        /// Room for inputs that reach further than the samples.
        const HEADROOM: f32 = 4.0;
        let excess = |value: ValueId| {
            self.calibration
                .of(value)
                .map(Statistics::largest)
                .filter(|&largest| largest > FP16_MAX)
        };
        let first = |&op: &OpId| {
            self.model[op].results.iter().find_map(|&result| Some((op, result, excess(result)?)))
        };
        let (op, start, largest) = self.layers.iter().find_map(first)?;
        let neighbours = |value: ValueId| {
            let around =
                self.graph.readers(value).iter().copied().chain(self.model[value].producer);
            let values =
                around.flat_map(|op| self.model[op].operands.iter().chain(&self.model[op].results));
            values.copied().filter(|&value| excess(value).is_some()).collect()
        };
        let exponent = |value: ValueId| {
            (excess(value).unwrap_or(0.0) / FP16_MAX * HEADROOM).log2().ceil() as i32
        };
        // One group of neighbours can be rescaled without another, but the output needs them all.
        let (mut exponents, mut seen) = (Exponents::default(), FxHashSet::default());
        for (_, next, _) in self.layers.iter().filter_map(first) {
            if seen.contains(&next) {
                continue;
            }
            let group: Exponents =
                reach(next, neighbours).into_iter().map(|value| (value, exponent(value))).collect();
            seen.extend(group.keys().copied());
            match rescale::affected(self.model, &self.graph, &group) {
                Ok(_) => exponents.extend(group),
                Err(reason) if next == start => {
                    return Some(Overflow { op, largest, fixes: Err(reason) });
                }
                Err(_) => {}
            }
        }
        let mut values: Vec<ValueId> = exponents.keys().copied().collect();
        values.sort_unstable();
        let fix = |value: &ValueId| {
            let name = self.setup.names.name(*value)?;
            let earlier = self.setup.tuning.fixes.iter().find_map(|fix| match fix {
                Fix::Rescale(known, earlier) if known == name => Some(earlier),
                _ => None,
            });
            Some(Fix::Rescale(name.into(), exponents[value] + earlier.unwrap_or(&0)))
        };
        Some(Overflow { op, largest, fixes: Ok(values.iter().filter_map(fix).collect()) })
    }
}
