//! A model that is ready to run, and to be read at the probes.

use super::graph::{outputs, reach};
use super::matching::Matching;
use super::runner::Runner;
use crate::diagnostic::Result;
use crate::exec::{Observer, Options, Outcome, Pause, Program, Session, Tensor};
use crate::ir::{Model, OpId, ValueId};
use crate::samples::Samples;
use crate::{fail, ops};
use rustc_hash::FxHashMap;

/// The tensor at each probe.
pub type Reading = Vec<Option<Tensor>>;

pub struct Variant<'v> {
    pub model: &'v Model,
    pub program: Program,
    /// None if it has the float model's ids.
    pub matching: Option<Matching>,
    /// The position in a [`Reading`] of each value that is read.
    pub probes: FxHashMap<ValueId, usize>,
}

/// How far one sample has come through a model, for those that are [like it](Variant::like).
pub struct Bookmark {
    place: Option<(Pause, Reading)>,
    /// The most elements that it may hold.
    room: usize,
}

impl Bookmark {
    pub fn with_room(room: usize) -> Self {
        Self { place: None, room }
    }
}

impl<'v> Variant<'v> {
    pub fn new(
        model: &'v Model,
        function: OpId,
        program: Program,
        matching: Option<Matching>,
        probes: &[ValueId],
    ) -> Result<Self> {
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

    /// For a model that differs from this one in a few ops.
    pub fn like<'m>(&self, model: &'m Model, runner: &Runner, fp16: bool) -> Result<Variant<'m>> {
        let function = runner.samples.function;
        let program = self.program.like(self.model, model, function, Options { fp16 })?;
        Variant::new(model, function, program, None, &runner.probes.values)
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
        let (inputs, mut reading) = (reordered.as_deref().unwrap_or(inputs), self.blank());
        let outcome = session.run_partly(inputs, &mut self.reader(&mut reading, observer))?;
        conclude(outcome, reading)
    }

    /// Runs only what the bookmark has not passed, and moves it to where this variant first
    /// differs from the one that it is like.
    pub fn run_from(
        &self,
        bookmark: &mut Bookmark,
        session: &mut Session,
        inputs: &[Tensor],
    ) -> Result<Reading> {
        let (common, mut reading) = (self.program.common_steps(), self.blank());
        session.reset();
        match bookmark.place.as_ref().filter(|(pause, _)| pause.steps() <= common) {
            Some((pause, so_far)) => {
                session.resume(pause);
                reading.clone_from(so_far);
            }
            None => session.start(inputs, &mut self.reader(&mut reading, &mut ()))?,
        }
        if common > 0 {
            let pause = session.run_until(common, &mut self.reader(&mut reading, &mut ()))?;
            if pause.elements() <= bookmark.room {
                bookmark.place = Some((pause, reading.clone()));
            }
        }
        let outcome = session.finish(&mut self.reader(&mut reading, &mut ()))?;
        conclude(outcome, reading)
    }

    fn blank(&self) -> Reading {
        vec![None; self.probes.values().max().map_or(0, |last| last + 1)]
    }

    fn reader(&self, reading: &mut Reading, observer: &mut dyn Observer) -> impl Observer {
        |value: ValueId, tensor: &mut Tensor| {
            observer.value(value, tensor);
            if let Some(&position) = self.probes.get(&value) {
                reading[position] = Some(tensor.clone());
            }
        }
    }
}

fn conclude(outcome: Outcome, reading: Reading) -> Result<Reading> {
    match outcome.failures.into_iter().next() {
        Some(failure) if reading.iter().all(Option::is_none) => Err(failure.error),
        _ => Ok(reading),
    }
}
