//! The error in each tensor, and at the output.

use super::calibration::{extremes, join};
use super::driver::{Part, each_sample, ranking_samples, share};
use super::graph::Graph;
use super::histogram::Histogram;
use super::probes::{Power, Score};
use super::runner::Runner;
use super::variant::Variant;
use crate::diagnostic::Result;
use crate::exec::{Session, Tensor};
use crate::ir::{Granularity, Model, Scalar, Sign, ValueId};
use crate::ops;
use crate::panel::Progress;
use crate::quant::Quantization;
use crate::quant::activations::{Parameters, Span};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::mem::take;

const ERROR_BINS: usize = 128;
/// A value in a loop is compared in so many rounds.
const MOST_ROUNDS: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TensorError {
    /// When its op is given the float model's operands, rounded to their types.
    pub own: Power,
    /// In a run of the whole quantized model, as is the histogram of the errors.
    pub so_far: Power,
    pub histogram: Histogram,
    pub span: Span,
    /// Its bits, whether they are unsigned, its scale and its zero point.
    grid: Option<(u32, bool, f32, i32)>,
    /// What its op computes in.
    pub precision: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measurement {
    /// By the float model's value.
    tensors: FxHashMap<usize, TensorError>,
    /// On all samples.
    pub score: Score,
    /// On each ranking sample.
    pub(super) by_sample: BTreeMap<usize, Score>,
    /// By op: why it stays float, and the least signal to noise of its weights in dB.
    pub left_float: FxHashMap<usize, String>,
    pub weights_db: FxHashMap<usize, f64>,
    pub warnings: Vec<String>,
    /// For a model that was made elsewhere: the tensors that matched by name, and all that did.
    pub matched: Option<(usize, usize)>,
}

impl TensorError {
    pub fn parameters(&self) -> Option<Parameters> {
        let (bits, is_unsigned, scale, zero_point) = self.grid?;
        let storage = Scalar::Int(bits, if is_unsigned { Sign::Unsigned } else { Sign::Signless });
        Some(Parameters { storage, scale, zero_point })
    }

    fn describe(&mut self, model: &Model, value: ValueId) {
        let quantized = model[value].ty.quantized().filter(|ty| ty.storage.bits() <= 16);
        self.grid = quantized.and_then(|ty| {
            let scales =
                ty.scales.as_ref().filter(|scales| scales.granularity == Granularity::Tensor)?;
            let zero_point = i16::try_from(scales.zero_points[0]).ok()?.into();
            Some((ty.storage.bits(), ty.storage.is_unsigned(), scales.scales[0] as f32, zero_point))
        });
        self.precision = model[value]
            .producer
            .map(|op| ops::precision(model, op).label.into())
            .unwrap_or_default();
    }
}

impl Measurement {
    /// What quantizing tells, before any sample has run.
    fn of_weights(made: &mut Quantization) -> Self {
        let left_float = take(&mut made.left_float).into_iter();
        let left_float = left_float.map(|(op, why)| (op.index(), why)).collect();
        let mut weights_db = FxHashMap::<usize, f64>::default();
        for (task, fidelity) in &made.weights {
            let Some(db) = fidelity.and_then(|fidelity| fidelity.sqnr_db()) else { continue };
            for at in &task.uses {
                let least = weights_db.entry(at.op.index()).or_insert(db);
                *least = least.min(db);
            }
        }
        Self { left_float, weights_db, warnings: take(&mut made.warnings), ..Self::default() }
    }

    /// On the ranking samples.
    pub fn baseline(&self) -> Score {
        Score::sum(self.by_sample.values())
    }

    pub fn of(&self, value: ValueId) -> Option<&TensorError> {
        self.tensors.get(&value.index())
    }

    pub fn merged(parts: impl IntoIterator<Item = Self>) -> Self {
        let merge = |mut whole: Self, part: Self| {
            whole.score.add(&part.score);
            whole.by_sample.extend(part.by_sample);
            for (value, other) in part.tensors {
                let Some(known) = whole.tensors.get_mut(&value) else {
                    whole.tensors.insert(value, other);
                    continue;
                };
                known.own.add(other.own);
                known.so_far.add(other.so_far);
                known.span = join(known.span, other.span);
                known.histogram.merge(&other.histogram, known.span, ERROR_BINS);
            }
            whole
        };
        parts.into_iter().reduce(merge).unwrap_or_default()
    }
}

/// The float model's tensors in one run.
#[derive(Default)]
struct Recording(FxHashMap<ValueId, Vec<Tensor>>);

impl Recording {
    /// Calls `compare` with the float model's value and tensor for each tensor of a variant.
    fn beside(
        &self,
        variant: &Variant,
        mut compare: impl FnMut(ValueId, ValueId, &Tensor, &mut Tensor),
    ) -> impl FnMut(ValueId, &mut Tensor) {
        let mut rounds = FxHashMap::<ValueId, usize>::default();
        move |value: ValueId, tensor: &mut Tensor| {
            let Some((source, recorded)) =
                variant.source(value).and_then(|source| self.0.get_key_value(&source))
            else {
                return;
            };
            let round = rounds.entry(value).or_default();
            if let Some(reference) =
                recorded.get(*round).filter(|reference| reference.shape() == tensor.shape())
            {
                compare(value, *source, reference, tensor);
            }
            *round += 1;
        }
    }
}

impl Runner<'_> {
    /// Also returns the model that it made, unless it was given one.
    pub fn measure(&self, part: Part, progress: Progress) -> Result<(Measurement, Option<Model>)> {
        let mut made = self.baseline()?;
        let mut facts = made.as_mut().map(Measurement::of_weights).unwrap_or_default();
        let own = made.map(|made| made.model);
        let variant = self.quantized(own.as_ref())?;
        facts.matched = variant.matching.as_ref().map(|found| (found.by_name, found.count));
        let parts = self.compare(&variant, &ranking_samples(self.samples), part, progress)?;
        let mut measurement = Measurement::merged([facts].into_iter().chain(parts));
        let graph = Graph::new(variant.model);
        let defined = graph
            .ops
            .iter()
            .flat_map(|&op| variant.model[op].results.iter().chain(variant.model.arguments(op)));
        for &value in defined {
            if let Some(error) = variant
                .source(value)
                .and_then(|source| measurement.tensors.get_mut(&source.index()))
            {
                error.describe(variant.model, value);
            }
        }
        Ok((measurement, own))
    }

    /// The output's score on all samples.
    pub fn score_all(&self, model: &Model, progress: Progress) -> Result<Score> {
        let variant = self.quantized(Some(model))?;
        Ok(Measurement::merged(self.compare(&variant, &[], super::WHOLE, progress)?).score)
    }

    /// Tensors are compared only on the `detailed` samples.
    fn compare(
        &self,
        variant: &Variant,
        detailed: &[usize],
        part: Part,
        progress: Progress,
    ) -> Result<Vec<Measurement>> {
        let (samples, float, probes) = (self.samples, &self.float, &self.probes);
        let start = || {
            ([float, variant, variant].map(|model| model.program.session()), Measurement::default())
        };
        let step = |([of_float, whole, alone], found): &mut ([Session; 3], Measurement),
                    index: usize| {
            let (inputs, mut recording, is_detailed) =
                (samples.get(index)?, Recording::default(), detailed.contains(&index));
            let reference =
                float.run(of_float, samples, &inputs, &mut |value, tensor: &mut Tensor| {
                    if is_detailed && tensor.floats().is_ok() {
                        let rounds = recording.0.entry(value).or_default();
                        rounds.extend((rounds.len() < MOST_ROUNDS).then(|| tensor.clone()));
                    }
                })?;
            let mut errors = Vec::new();
            let reading = variant.run(
                whole,
                samples,
                &inputs,
                &mut recording.beside(variant, |_, source, reference, tensor| {
                    let (Ok(reference), Ok(values)) = (reference.floats(), tensor.floats()) else {
                        return;
                    };
                    let known = found.tensors.entry(source.index()).or_default();
                    known.so_far.add(Power::of(reference, values));
                    // A few thousand errors a sample draw the histogram well enough.
                    let stride = (values.len() / 2048) | 1;
                    errors.clear();
                    errors.extend(
                        values
                            .iter()
                            .zip(reference)
                            .step_by(stride)
                            .map(|(value, reference)| value - reference),
                    );
                    known.span = join(known.span, extremes(&errors).0);
                    known.histogram.add(&errors, known.span, ERROR_BINS);
                }),
            )?;
            let score = probes.score(&reference, &reading, samples, index);
            found.score.add(&score);
            if !is_detailed {
                return Ok(());
            }
            found.by_sample.insert(index, score);
            // Each result is put right after it is compared, so that no op inherits an error.
            let mut correct = recording.beside(variant, |value, source, reference, tensor| {
                if let (Ok(expected), Ok(values)) = (reference.floats(), tensor.floats()) {
                    found
                        .tensors
                        .entry(source.index())
                        .or_default()
                        .own
                        .add(Power::of(expected, values));
                    if let Ok(rounded) = reference.clone().conform(&variant.model[value].ty) {
                        *tensor = rounded;
                    }
                }
            });
            variant.run(alone, samples, &inputs, &mut correct).map(drop)
        };
        let states = each_sample(samples, &share(samples, part), progress, start, step)?;
        Ok(states.into_iter().map(|(_, found)| found).collect())
    }
}
