//! Runs the float model and its quantized variants side by side.

use super::calibration::Calibration;
use super::driver::{Part, WHOLE, each_sample, ranking_samples};
use super::graph::{Graph, activations, outputs, reach};
use super::matching::Matching;
use super::probes::{Probes, Score};
use super::setup::Setup;
use super::trials::Trial;
use super::tuning::Fix;
use crate::diagnostic::Result;
use crate::exec::{Observer, Options, Program, Session, Tensor};
use crate::fail;
use crate::ir::{Model, OpId, ValueId};
use crate::ops;
use crate::panel::Progress;
use crate::quant::Quantization;
use crate::samples::Samples;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

/// The tensor at each probe.
pub type Reading = Vec<Option<Tensor>>;

pub struct Runner<'r> {
    pub setup: &'r Setup<'r>,
    pub prepared: &'r Model,
    pub calibration: &'r Calibration,
    pub samples: &'r Samples,
    /// A quantized model that was made elsewhere, in place of the recipe's.
    pub against: Option<&'r Model>,
    pub(super) float: Variant<'r>,
    pub(super) probes: Probes,
    /// The inputs of each ranking sample, and the float model's reading.
    references: OnceCell<FxHashMap<usize, (Vec<Tensor>, Reading)>>,
}

/// A model that is ready to run.
pub(super) struct Variant<'v> {
    pub model: &'v Model,
    pub program: Program,
    /// None if it has the float model's ids.
    pub matching: Option<Matching>,
    /// The position in a [`Reading`] of each value that is read.
    probes: FxHashMap<ValueId, usize>,
}

impl<'v> Variant<'v> {
    fn new(
        model: &'v Model,
        function: OpId,
        fp16: bool,
        matching: Option<Matching>,
        probes: &[ValueId],
    ) -> Result<Self> {
        let program = Program::new(model, function, Options { fp16 })?;
        let own: FxHashMap<ValueId, ValueId> = matching
            .iter()
            .flat_map(|found| &found.sources)
            .map(|(&own, &source)| (source, own))
            .collect();
        // An output is read after its last conversion.
        let before = |value: ValueId| {
            model
                .producer(value)
                .filter(|op| ops::is_conversion(op))
                .map_or(Vec::new(), |op| op.operands.to_vec())
        };
        let ends = outputs(model, function).iter().flat_map(|&output| {
            reach(output, before).into_iter().map(move |value| (value, output))
        });
        let ends: FxHashMap<ValueId, ValueId> = ends.collect();
        let read = |&probe: &ValueId| {
            let value = if matching.is_some() { *own.get(&probe)? } else { probe };
            Some(ends.get(&value).copied().unwrap_or(value))
        };
        let Some(read) = probes.iter().map(read).collect::<Option<Vec<_>>>() else {
            fail!("the quantized model has nothing that matches an output of the float one")
        };
        Ok(Self { model, program, matching, probes: read.into_iter().zip(0..).collect() })
    }

    /// The float model's value.
    pub fn source(&self, value: ValueId) -> Option<ValueId> {
        self.matching.as_ref().map_or(Some(value), |matching| matching.sources.get(&value).copied())
    }

    pub fn run(
        &self,
        session: &mut Session,
        samples: &Samples,
        inputs: &[Tensor],
        observer: &mut dyn Observer,
    ) -> Result<Reading> {
        if !samples.is_stateful {
            session.reset();
        }
        let reordered = self.matching.as_ref().map(|matching| {
            matching.inputs.iter().map(|&at| inputs[at].clone()).collect::<Vec<_>>()
        });
        let mut reading = vec![None; self.probes.values().max().map_or(0, |last| last + 1)];
        let mut read = |value: ValueId, tensor: &mut Tensor| {
            observer.value(value, tensor);
            if let Some(&position) = self.probes.get(&value) {
                reading[position] = Some(tensor.clone());
            }
        };
        let outcome = session.run_partly(reordered.as_deref().unwrap_or(inputs), &mut read)?;
        match outcome.failures.into_iter().next() {
            Some(failure) if reading.iter().all(Option::is_none) => Err(failure.error),
            _ => Ok(reading),
        }
    }
}

impl<'r> Runner<'r> {
    pub fn new(
        setup: &'r Setup<'r>,
        prepared: &'r Model,
        calibration: &'r Calibration,
        samples: &'r Samples,
        against: Option<&'r Model>,
    ) -> Result<Self> {
        let mut float = Variant::new(prepared, samples.function, false, None, &[])?;
        let probes = Probes::new(prepared, &float.program, samples)?;
        float.probes = probes.values.iter().copied().zip(0..).collect();
        Ok(Self {
            setup,
            prepared,
            calibration,
            samples,
            against,
            float,
            probes,
            references: OnceCell::new(),
        })
    }

    /// The model with these fixes too, as it would be written.
    pub fn quantize(&self, fixes: &[Fix]) -> Result<Quantization> {
        self.quantize_as(&self.setup.with(fixes))
    }

    pub fn quantize_as(&self, setup: &Setup) -> Result<Quantization> {
        let rewrites = |setup: &Setup| {
            Vec::from_iter(setup.tuning.fixes.iter().filter(|fix| fix.rewrites()).cloned())
        };
        if rewrites(setup) == rewrites(self.setup) {
            return setup.quantize(self.prepared, self.calibration, self.samples.function);
        }
        let prepared = setup.prepare()?;
        let calibration =
            Calibration::run(&prepared, self.samples, setup.detail(), WHOLE, &mut |_| {})?;
        setup.quantize(&prepared, &calibration, self.samples.function)
    }

    pub(super) fn variant<'m>(&self, model: &'m Model, fp16: bool) -> Result<Variant<'m>> {
        Variant::new(model, self.samples.function, fp16, None, &self.probes.values)
    }

    pub(super) fn foreign(&self) -> Result<Option<Variant<'r>>> {
        let Some(other) = self.against else { return Ok(None) };
        let matching =
            Matching::new(self.prepared, self.samples.function, &self.samples.signature, other)?;
        Variant::new(other, matching.function, false, Some(matching), &self.probes.values).map(Some)
    }

    /// This worker's share of the trials, each with its position.
    pub fn try_all(
        &self,
        trials: &[Trial],
        (part, parts): Part,
        progress: Progress,
    ) -> Result<Vec<(usize, Score)>> {
        let (foreign, mut scores) = (self.foreign()?, Vec::new());
        for (position, trial) in trials.iter().enumerate().skip(part).step_by(parts) {
            let progress = &mut |share: f32| {
                progress(((position as f32 + share * parts as f32) / trials.len() as f32).min(1.0))
            };
            let score = match &foreign {
                Some(foreign) => self.score(foreign, &self.patches(trial)?, progress)?,
                None => self.try_one(trial, progress)?,
            };
            scores.push((position, score));
        }
        Ok(scores)
    }

    /// On the ranking samples.
    pub fn try_one(&self, trial: &Trial, progress: Progress) -> Result<Score> {
        let model = self.quantize(&trial.fixes)?.model;
        let variant = self.variant(&model, trial.is_fp16 || self.setup.is_fp16())?;
        self.score(&variant, &Patches::default(), progress)
    }

    fn score(&self, variant: &Variant, patches: &Patches, progress: Progress) -> Result<Score> {
        let (samples, probes, float) = (self.samples, &self.probes, &self.float);
        let indices = ranking_samples(samples);
        if self.references.get().is_none() {
            let start = || (float.program.session(), Vec::new());
            let states =
                each_sample(samples, &indices, &mut |_| {}, start, |(session, found), index| {
                    let inputs = samples.get(index)?;
                    let reading = float.run(session, samples, &inputs, &mut ())?;
                    found.push((index, (inputs, reading)));
                    Ok(())
                })?;
            _ = self.references.set(states.into_iter().flat_map(|(_, found)| found).collect());
        }
        let references = self.references.get_or_init(FxHashMap::default);
        let start = || (variant.program.session(), Vec::new());
        let states =
            each_sample(samples, &indices, progress, start, |(session, scores), index| {
                let (inputs, reference) = &references[&index];
                let reading =
                    variant.run(session, samples, inputs, &mut patches.observer(variant))?;
                scores.push((index, probes.score(reference, &reading, samples.label(index))));
                Ok(())
            })?;
        // In the samples' order, so that threads cannot change the last digit and with it a tie.
        let mut scores: Vec<(usize, Score)> =
            states.into_iter().flat_map(|(_, scores)| scores).collect();
        scores.sort_by_key(|(index, _)| *index);
        let mut total = Score::default();
        scores.iter().for_each(|(_, score)| total.add(score));
        Ok(total)
    }

    /// A model that was made elsewhere cannot be quantized again. Instead, the float ops stand in
    /// for its own as it runs.
    fn patches(&self, trial: &Trial) -> Result<Patches> {
        let (model, mut kept) = (self.prepared, FxHashSet::default());
        for fix in &trial.fixes {
            // The operands of an op with one scale were rounded to that scale by their producers.
            let sources = |id: OpId| match ops::shares_scale(&model[id]) {
                true => activations(model, &model[id])
                    .filter_map(|value| model[value].producer)
                    .collect(),
                false => Vec::new(),
            };
            let op = self.setup.producer(fix.tensor())?;
            let is_joint = activations(model, &model[op]).count() > 1;
            kept.extend(if is_joint { reach(op, sources) } else { vec![op] });
        }
        let (graph, mut patches) = (Graph::new(model), Patches::default());
        for &id in kept.iter().filter(|&&id| model[id].results.len() == 1) {
            let (result, program) =
                (model[id].results[0], Program::of_op(model, id, Options::default())?);
            let stays_float =
                |reader: &OpId| kept.contains(reader) || ops::is_terminator(&model[*reader]);
            patches.needed.extend(program.inputs());
            patches.ops.insert(result, (program, graph.readers(result).iter().all(stays_float)));
        }
        Ok(patches)
    }
}

#[derive(Default)]
struct Patches {
    /// By its result: a float op, and whether that result stays unrounded.
    ops: FxHashMap<ValueId, (Program, bool)>,
    needed: FxHashSet<ValueId>,
}

impl Patches {
    fn observer(&self, variant: &Variant) -> impl FnMut(ValueId, &mut Tensor) {
        let mut known = FxHashMap::<ValueId, Tensor>::default();
        move |value: ValueId, tensor: &mut Tensor| {
            let Some(source) = variant.source(value).filter(|_| !self.ops.is_empty()) else {
                return;
            };
            let patched = self.ops.get(&source).and_then(|(program, stays_float)| {
                let inputs: Option<Vec<Tensor>> =
                    program.inputs().iter().map(|input| known.get(input).cloned()).collect();
                let exact = program.session().run(&inputs?, &mut ()).ok()?.pop()?;
                *tensor = if *stays_float {
                    exact.clone()
                } else {
                    exact.clone().conform(&variant.model[value].ty).ok()?
                };
                Some(exact)
            });
            if self.needed.contains(&source) {
                known.insert(source, patched.unwrap_or_else(|| tensor.clone()));
            }
        }
    }
}
