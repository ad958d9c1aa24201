//! What the samples make of each tensor. Only running totals are kept.

use super::driver::{Part, each_sample, share};
use super::histogram::Histogram;
use crate::diagnostic::Result;
use crate::exec::{Inner, Observer, Options, Program, Tensor};
use crate::ir::{Model, OpId, ValueId};
use crate::panel::Progress;
use crate::quant::activations::Span;
use crate::samples::Samples;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use wide::f32x4;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Extremes,
    /// Also histograms, and each channel's largest magnitude.
    Full,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    /// Of the finite values, and zero.
    pub span: Span,
    pub has_non_finite: bool,
    /// The most that one sample gave it.
    pub elements: u64,
    pub histogram: Histogram,
    /// The largest magnitude at each position of the last axis.
    pub channels: Vec<f32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Calibration {
    /// By value.
    values: Vec<Option<Statistics>>,
    /// By op, as in [`crate::quant::activations::Ranges::lstms`].
    lstms: FxHashMap<usize, [Span; 6]>,
    /// None for no histograms.
    bins: Option<usize>,
    /// The ops that could not run, with the reasons.
    pub failures: Vec<String>,
}

pub fn join(a: Span, b: Span) -> Span {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The span of zero and the finite values, and whether there are others.
pub fn extremes(values: &[f32]) -> (Span, bool) {
    let (groups, rest) = values.as_chunks::<16>();
    let [mut low, mut high, mut poison] = [[f32x4::ZERO; 4]; 3];
    for &group in groups {
        let group: [f32x4; 4] = bytemuck::cast(group);
        for (at, x) in group.into_iter().enumerate() {
            // Zero times anything that is not finite is NaN.
            (low[at], high[at]) = (low[at].fast_min(x), high[at].fast_max(x));
            poison[at] |= x * f32x4::ZERO;
        }
    }
    let has_non_finite =
        poison.iter().any(|lanes| lanes.is_nan().any()) || rest.iter().any(|x| !x.is_finite());
    let lanes: [f32; 32] = bytemuck::cast([low, high]);
    let candidates = if has_non_finite { values } else { &lanes };
    let finite = candidates.iter().chain(rest).filter(|value| value.is_finite());
    (finite.fold((0.0, 0.0), |span, &value| join(span, (value, value))), has_non_finite)
}

impl Statistics {
    pub fn largest(&self) -> f32 {
        self.span.1.max(-self.span.0)
    }

    fn widen_channels(&mut self, rows: &[f32], channels: usize) {
        self.channels.resize(channels.max(self.channels.len()), 0.0);
        for row in rows.chunks(channels.max(1)) {
            for (largest, value) in self.channels.iter_mut().zip(row) {
                *largest = if value.abs() > *largest { value.abs() } else { *largest };
            }
        }
    }
}

impl Observer for Calibration {
    fn value(&mut self, value: ValueId, tensor: &mut Tensor) {
        /// A longer last axis holds a signal or a vocabulary rather than channels.
        const MOST_CHANNELS: usize = 1 << 14;
        let Ok(values) = tensor.floats() else { return };
        let statistics = self.values[value.index()].get_or_insert_default();
        let (span, has_non_finite) = extremes(values);
        statistics.span = join(statistics.span, span);
        statistics.has_non_finite |= has_non_finite;
        statistics.elements = statistics.elements.max(values.len() as u64);
        if let Some(bins) = self.bins {
            statistics.histogram.add(values, statistics.span, bins);
            if let [_, .., channels @ 2..MOST_CHANNELS] = *tensor.shape() {
                statistics.widen_channels(values, channels);
            }
        }
    }

    fn inner(&mut self, op: OpId, part: Inner, values: &[f32]) {
        let position = match part {
            Inner::Gate(gate) => gate,
            Inner::Hidden => 4,
            Inner::Cell => 5,
        };
        let span = &mut self.lstms.entry(op.index()).or_default()[position];
        *span = join(*span, extremes(values).0);
    }
}

impl Calibration {
    pub fn run(
        model: &Model,
        samples: &Samples,
        detail: Detail,
        part: Part,
        progress: Progress,
    ) -> Result<Self> {
        /// For all of a model's histograms, so that a huge graph gets coarser ones.
        const TOTAL_BINS: usize = 1 << 22;
        let program = Program::new(model, samples.function, Options::default())?;
        let bins = (detail == Detail::Full)
            .then(|| (TOTAL_BINS / model.values.len().max(1)).clamp(128, 2048));
        let start = || {
            (
                program.session(),
                Self { values: vec![None; model.values.len()], bins, ..Self::default() },
            )
        };
        let states = each_sample(
            samples,
            &share(samples, part),
            progress,
            start,
            |(session, calibration), index| {
                if !samples.is_stateful {
                    session.reset();
                }
                for failure in session.run_partly(&samples.get(index)?, calibration)?.failures {
                    calibration.note(failure.error.to_string());
                }
                Ok(())
            },
        )?;
        Ok(Self::merged(states.into_iter().map(|(_, calibration)| calibration)))
    }

    fn note(&mut self, failure: String) {
        const MOST_FAILURES: usize = 8;
        if !self.failures.contains(&failure) && self.failures.len() < MOST_FAILURES {
            self.failures.push(failure);
        }
    }

    pub fn merged(parts: impl IntoIterator<Item = Self>) -> Self {
        let merge = |mut whole: Self, part: Self| {
            for (known, other) in whole.values.iter_mut().zip(part.values) {
                let Some(other) = other else { continue };
                let known = known.get_or_insert_default();
                known.span = join(known.span, other.span);
                known.has_non_finite |= other.has_non_finite;
                known.elements = known.elements.max(other.elements);
                known.histogram.merge(&other.histogram, known.span, whole.bins.unwrap_or(1));
                known.widen_channels(&other.channels, other.channels.len());
            }
            for (op, spans) in part.lstms {
                let known = whole.lstms.entry(op).or_default();
                known.iter_mut().zip(spans).for_each(|(known, span)| *known = join(*known, span));
            }
            part.failures.into_iter().for_each(|failure| whole.note(failure));
            whole
        };
        parts.into_iter().reduce(merge).unwrap_or_default()
    }

    /// None for a tensor that holds no real numbers, or that no sample reached.
    pub fn of(&self, value: ValueId) -> Option<&Statistics> {
        self.values.get(value.index())?.as_ref()
    }

    pub fn lstm(&self, op: OpId) -> Option<[Span; 6]> {
        self.lstms.get(&op.index()).copied()
    }
}
