//! How good a model's output is, beside the float model's.
//!
//! Each output counts alike whatever its magnitude, and so does each part that a concatenation put
//! into one: else boxes from 0 to 640 would hide the loss of scores from 0 to 1.

use super::graph::{activations, is_real, outputs, reach};
use crate::diagnostic::Result;
use crate::exec::{Program, Tensor};
use crate::fail;
use crate::ir::{Model, OpId, ValueId};
use crate::ops::{self, Scaling};
use crate::samples::Samples;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// Stands for no error at all.
pub const EXACT_DB: f64 = 150.0;
/// Stands for a result that is NaN or infinite.
const RUINED_DB: f64 = -60.0;

/// The sums of the squares of some values and of their errors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Power {
    pub signal: f64,
    pub noise: f64,
}

impl Power {
    pub fn of(reference: &[f32], found: &[f32]) -> Self {
        const LANES: usize = 8;
        let mut power = Self::default();
        for (reference, found) in reference.chunks(1024).zip(found.chunks(1024)) {
            let ((a, a_rest), (b, b_rest)) =
                (reference.as_chunks::<LANES>(), found.as_chunks::<LANES>());
            let [mut signal, mut noise] = [[0.0f32; LANES]; 2];
            for (a, b) in a.iter().zip(b) {
                for lane in 0..LANES {
                    signal[lane] += a[lane] * a[lane];
                    noise[lane] += (b[lane] - a[lane]) * (b[lane] - a[lane]);
                }
            }
            let [signal, noise] = [signal, noise].map(|lanes| f64::from(lanes.iter().sum::<f32>()));
            let (a_rest, b_rest) = if (signal + noise).is_finite() {
                power.add(Self { signal, noise });
                (a_rest, b_rest)
            } else {
                (reference, found)
            };
            a_rest.iter().zip(b_rest).for_each(|(&a, &b)| power.add_one(a, b));
        }
        power
    }

    fn add_one(&mut self, reference: f32, found: f32) {
        if reference.is_finite() {
            let error =
                if found.is_finite() { f64::from(found) - f64::from(reference) } else { 1e60 };
            self.add(Self { signal: f64::from(reference).powi(2), noise: error * error });
        }
    }

    pub fn add(&mut self, other: Self) {
        self.signal += other.signal;
        self.noise += other.noise;
    }

    /// Noise over signal. None where there is no signal.
    pub fn ratio(self) -> Option<f64> {
        (self.signal > 0.0).then(|| self.noise / self.signal)
    }

    pub fn db(self) -> Option<f64> {
        self.ratio().map(decibels)
    }
}

/// Signal to noise, from noise over signal.
pub fn decibels(ratio: f64) -> f64 {
    (-10.0 * ratio.log10()).clamp(RUINED_DB, EXACT_DB)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    parts: Vec<Power>,
    pub samples: u32,
    /// The samples on which the output is a list of class scores.
    pub classified: u32,
    /// Of those, how many have the float model's top class.
    pub agreeing: u32,
    /// How many this model and the float model get right. None without labels.
    pub right: Option<(u32, u32)>,
}

impl Score {
    pub fn sum<'s>(scores: impl IntoIterator<Item = &'s Self>) -> Self {
        let mut total = Self::default();
        scores.into_iter().for_each(|score| total.add(score));
        total
    }

    /// How much these samples add to the [ratio](Self::ratio) of a sum that includes them.
    pub fn share_of(&self, whole: &Self) -> f64 {
        let parts = self.parts.iter().zip(&whole.parts);
        parts.filter_map(|(own, all)| Power { signal: all.signal, ..*own }.ratio()).sum()
    }

    pub fn add(&mut self, other: &Self) {
        self.parts.resize(self.parts.len().max(other.parts.len()), Power::default());
        self.parts.iter_mut().zip(&other.parts).for_each(|(own, &part)| own.add(part));
        self.samples += other.samples;
        self.classified += other.classified;
        self.agreeing += other.agreeing;
        if let Some((right, float_right)) = other.right {
            let (own, own_float) = self.right.unwrap_or_default();
            self.right = Some((own + right, own_float + float_right));
        }
    }

    /// The mean over the parts of noise over signal.
    pub fn ratio(&self) -> f64 {
        let ratios: Vec<f64> = self.parts.iter().filter_map(|part| part.ratio()).collect();
        match ratios.len() {
            0 => f64::from(self.parts.iter().any(|part| part.noise > 0.0)),
            count => ratios.iter().sum::<f64>() / count as f64,
        }
    }

    pub fn db(&self) -> f64 {
        decibels(self.ratio())
    }
}

/// The tensors that stand for the model's output.
pub struct Probes {
    pub values: Vec<ValueId>,
    /// For each, its first part, and the part of each element if it has several.
    parts: Vec<(usize, Vec<u16>)>,
    count: usize,
}

impl Probes {
    /// Where an output is no real number, or comes from an op that cannot run, the last real
    /// numbers before it stand in.
    pub fn new(model: &Model, program: &Program, samples: &Samples) -> Result<Self> {
        let (inputs, mut computed) = (samples.get(0)?, FxHashSet::default());
        let mut note =
            |value, tensor: &mut Tensor| computed.extend(tensor.floats().is_ok().then_some(value));
        let failures = program.session().run_partly(&inputs, &mut note)?.failures;
        let behind = |value: ValueId| match model.producer(value) {
            Some(op) if !computed.contains(&value) => op.operands.to_vec(),
            _ => Vec::new(),
        };
        let reached =
            outputs(model, samples.function).iter().flat_map(|&output| reach(output, behind));
        let mut seen = FxHashSet::default();
        let is_probe = |value: &ValueId| {
            computed.contains(value) && is_real(model, *value) && seen.insert(*value)
        };
        let values: Vec<ValueId> = reached.filter(is_probe).collect();
        if let Some(failure) =
            failures.first().filter(|_| values.iter().all(|&value| model[value].producer.is_none()))
        {
            return Err(failure.error.clone().within("nothing can be measured"));
        }
        if values.is_empty() {
            fail!("the model computes no real numbers, so there is no error to measure");
        }
        let mut tags = tag_parts(model, program, &inputs, &values)?;
        let mut probes = Self { values, parts: Vec::new(), count: 0 };
        for value in &probes.values {
            let tags = tags.remove(value).unwrap_or_default();
            let count = tags.iter().max().map_or(1, |&last| usize::from(last) + 1);
            probes.parts.push((probes.count, tags));
            probes.count += count;
        }
        Ok(probes)
    }

    /// One sample's score. Both lists follow [`Self::values`].
    pub fn score(
        &self,
        reference: &[Option<Tensor>],
        found: &[Option<Tensor>],
        samples: &Samples,
        index: usize,
    ) -> Score {
        let label = samples.label(index);
        let mut score =
            Score { parts: vec![Power::default(); self.count], samples: 1, ..Score::default() };
        for (((first, tags), reference), found) in self.parts.iter().zip(reference).zip(found) {
            let Some(Ok(expected)) = reference.as_ref().map(Tensor::floats) else { continue };
            let classes = [found, reference].map(|output| samples.class_of(output.as_ref()?));
            let found = found
                .as_ref()
                .and_then(|found| found.floats().ok())
                .filter(|found| found.len() == expected.len());
            let lost = vec![0.0; if found.is_some() { 0 } else { expected.len() }];
            let found = found.unwrap_or(&lost);
            if tags.len() == expected.len() {
                let pairs = tags.iter().zip(expected).zip(found);
                pairs.for_each(|((&tag, &a), &b)| {
                    score.parts[first + usize::from(tag)].add_one(a, b)
                });
            } else {
                score.parts[*first].add(Power::of(expected, found));
            }
            if let [own, Some(float)] = classes
                && score.classified == 0
                && (label.is_some() || expected.len() > 1 && tags.is_empty())
            {
                (score.classified, score.agreeing) = (1, u32::from(own == Some(float)));
                score.right =
                    label.map(|label| (u32::from(own == Some(label)), u32::from(float == label)));
            }
        }
        score
    }
}

/// Runs the model with a number of its own in each tensor that is only moved into a probe. The
/// probes then show where each element came from.
fn tag_parts(
    model: &Model,
    program: &Program,
    inputs: &[Tensor],
    probes: &[ValueId],
) -> Result<FxHashMap<ValueId, Vec<u16>>> {
    /// Tags start here, to tell them from padding and constants.
    const FIRST: f32 = 1e6;
    let moved_from = |value: ValueId| {
        let moves = |op: &OpId| {
            ops::integer_kernel(&model[*op].name)
                .is_some_and(|kernel| kernel.scaling == Scaling::Moves)
        };
        model[value]
            .producer
            .filter(moves)
            .map(|op| activations(model, &model[op]).collect())
            .unwrap_or_default()
    };
    let mut sources = FxHashMap::default();
    let mut mixed = FxHashSet::default();
    for &probe in probes {
        let mut leaves: Vec<ValueId> = reach(probe, moved_from);
        leaves.retain(|&value| Vec::is_empty(&moved_from(value)));
        if leaves.len() > 1 {
            mixed.insert(probe);
            for leaf in leaves {
                let tag = FIRST + (sources.len() + 1) as f32;
                sources.entry(leaf).or_insert(tag);
            }
        }
    }
    let mut tags = FxHashMap::default();
    let mut tag =
        |value: ValueId, tensor: &mut Tensor| match (sources.get(&value), tensor.floats_mut()) {
            (Some(&tag), Ok(values)) => values.fill(tag),
            (None, Ok(values)) if mixed.contains(&value) => {
                _ = tags.insert(value, values.iter().map(|tag| (tag - FIRST) as u16).collect())
            }
            _ => {}
        };
    if !mixed.is_empty() {
        program.session().run_partly(inputs, &mut tag)?;
    }
    Ok(tags)
}
