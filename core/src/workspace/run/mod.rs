//! Runs the model on samples, and saves what it gives.

mod archive;
mod report;

pub use report::{Array, Report};

use super::{Function, Workspace};
use crate::diagnostic::{Error, Result};
use crate::exec::{Failure, Options, Outcome, Program, Session, Tensor};
use crate::ir::{OpId, ValueId};
use crate::panel::Progress;
use crate::samples::Samples;
use crate::{fail, limits, ops};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The names of tensors to save beside the outputs.
    pub tensors: Vec<String>,
    /// Saves every op's results.
    pub all_tensors: bool,
    /// Saves quantized tensors as f32, in place of their stored integers.
    pub dequantize: bool,
    pub fp16: bool,
}

/// Every sample's value of each tensor that is to be saved.
pub struct Results<'w> {
    workspace: &'w Workspace,
    arrays: Vec<(&'w str, ValueId, Vec<Tensor>)>,
    dequantize: bool,
    pub report: Report,
}

/// What the samples have given so far.
#[derive(Default)]
struct Harvest {
    tensors: FxHashMap<ValueId, Vec<Tensor>>,
    elements: u64,
    failed: FxHashSet<OpId>,
    errors: Vec<Error>,
}

impl Harvest {
    fn add(
        &mut self,
        sample: usize,
        kept: FxHashMap<ValueId, Tensor>,
        outcome: Outcome,
    ) -> Result<()> {
        for Failure { op, error } in outcome.failures {
            if self.failed.insert(op) && self.errors.len() < limits::ERRORS {
                self.errors.push(of_sample(sample, error));
            }
        }
        // An output can be a constant that cannot be read.
        if self.errors.is_empty() {
            self.errors.extend(outcome.outputs.into_iter().find_map(Result::err));
        }
        for (value, tensor) in kept {
            self.elements += tensor.len() as u64;
            self.tensors.entry(value).or_default().push(tensor);
        }
        limits::DECODED_ELEMENTS
            .check(self.elements)
            .map_err(|error| error.within("the tensors to save"))
    }
}

/// A fault that the first sample did not meet may lie in this one.
fn of_sample(sample: usize, error: Error) -> Error {
    if sample > 0 { error.within(format_args!("sample {sample}")) } else { error }
}

impl Workspace {
    /// An op that cannot run is an error in the report. What does not depend on it is still there,
    /// with the operands of a custom or unknown op, from which a user can finish the work.
    pub fn run(
        &self,
        samples: &Samples,
        request: &Request,
        progress: Progress,
    ) -> Result<Results<'_>> {
        let function = self.functions.iter().find(|function| function.op == samples.function);
        let function = function.ok_or_else(|| Error::new("there is no such function"))?;
        let requested = self.requested(function, request)?;
        let program = Program::new(&self.model, function.op, Options { fp16: request.fp16 })?;
        let mut values = [program.outputs(), &requested, &program.stranded()].concat();
        let wanted: FxHashSet<ValueId> = values.iter().copied().collect();

        let run = |session: &mut Session, sample| {
            let mut kept = FxHashMap::default();
            let mut keep = |value, tensor: &mut Tensor| {
                kept.extend(wanted.contains(&value).then(|| (value, tensor.clone())))
            };
            let outcome = session.run_partly(&samples.get(sample)?, &mut keep);
            let outcome = outcome.map_err(|error| of_sample(sample, error))?;
            let outputs = program.outputs().iter().zip(&outcome.outputs);
            kept.extend(outputs.filter_map(|(&value, tensor)| Some((value, tensor.clone().ok()?))));
            Ok((kept, outcome))
        };
        let mut harvest = Harvest::default();
        program.each_sample(
            samples.len(),
            samples.is_stateful,
            run,
            |sample, (kept, outcome)| {
                progress((sample + 1) as f32 / samples.len() as f32);
                harvest.add(sample, kept, outcome)
            },
        )?;

        let Harvest { mut tensors, mut errors, .. } = harvest;
        let (mut arrays, mut missing, mut names) = (Vec::new(), Vec::new(), FxHashSet::default());
        values.retain(|&value| names.insert(self.tensor_name(function, value)));
        for value in values {
            let name = self.tensor_name(function, value);
            let weight =
                || Tensor::constant(&self.model, value).ok().map(|all| vec![all; samples.len()]);
            match tensors.remove(&value).or_else(weight).filter(|all| all.len() == samples.len()) {
                Some(tensors) => arrays.push((name, value, tensors)),
                None if program.outputs().contains(&value) => missing.push(format!("`{name}`")),
                None => {}
            }
        }
        if !missing.is_empty() {
            errors.push(Error::new(format!(
                "these outputs were not computed: {}",
                missing.join(", ")
            )));
        }
        let scores = arrays.first().filter(|array| program.outputs().first() == Some(&array.1));
        let describe = |(name, value, tensors): &(&str, ValueId, Vec<Tensor>)| {
            Array::new(name, &self.model[*value].ty.element_label(), tensors)
        };
        let report = Report {
            signature: samples.signature.clone(),
            samples: samples.len(),
            is_random: samples.is_random,
            outputs: arrays.iter().map(describe).collect(),
            top1_correct: samples
                .labels
                .as_ref()
                .zip(scores)
                .and_then(|(labels, scores)| correct(samples, &scores.2, labels)),
            errors,
        };
        Ok(Results { workspace: self, arrays, dequantize: request.dequantize, report })
    }

    /// The values that a request names, or all that the function's ops give.
    fn requested(&self, function: &Function, request: &Request) -> Result<Vec<ValueId>> {
        let model = &self.model;
        let ops = model.children(function.op).filter(|&op| !ops::is_constant(&model[op]));
        let results = ops.flat_map(|op| &model[op].results);
        let all: Vec<ValueId> =
            results.copied().filter(|&value| model[value].ty.is_tensor()).collect();
        let named = |name: &String| {
            let mut known = model.arguments(function.op).iter().chain(&all);
            match known.rfind(|&&value| self.tensor_name(function, value) == name) {
                Some(&value) => Ok(value),
                None => fail!("no input or op of `{}` gives a tensor `{name}`", function.name),
            }
        };
        let named = request.tensors.iter().map(named).collect::<Result<Vec<_>>>()?;
        Ok(if request.all_tensors { [named, all].concat() } else { named })
    }
}

fn correct(samples: &Samples, outputs: &[Tensor], labels: &[u32]) -> Option<usize> {
    let is_right = |(output, &label)| Some(usize::from(samples.class_of(output)? == label));
    outputs.iter().zip(labels).map(is_right).sum()
}
