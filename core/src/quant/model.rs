//! Quantizes a whole model.

use super::activations::{self, Ranges};
use super::rewrite::Rewriter;
use super::{
    Encoded, Encodings, Fidelity, Keep, Mode, Recipe, Resolution, Scopes, Storage, Task,
    float_weight, fold,
};
use crate::diagnostic::Result;
use crate::edit::Editor;
use crate::format::scaled;
use crate::ir::{Model, OpId};
use crate::{fail, ops};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// A recipe as it applies to one model.
pub struct Plan {
    /// The ops that do work.
    pub ops: Vec<OpId>,
    pub resolution: Resolution,
    /// The recipe has a rule for all ops.
    is_general: bool,
}

pub struct Quantization {
    pub model: Model,
    /// Every float weight of the source, with its error if it was encoded.
    pub weights: Vec<(Task, Option<Fidelity>)>,
    /// The ops that a static rule matches and that stay float, each with the reason.
    pub left_float: Vec<(OpId, String)>,
    pub warnings: Vec<String>,
}

impl Plan {
    pub fn new(model: &Model, recipe: &Recipe, scopes: &Scopes) -> Result<Self> {
        let (ops, is_general) = (scopes.ops.clone(), recipe.base() != Mode::Float);
        Ok(Self { ops, resolution: recipe.resolve(model, scopes)?, is_general })
    }

    pub fn tasks(&self, model: &Model) -> Vec<Task> {
        self.resolution.tasks(model, &self.ops)
    }

    /// Explains a file that stays large because its constants are no weights.
    pub fn untouched(&self, model: &Model, tasks: &[Task]) -> Option<String> {
        const WORTH_A_WORD: u64 = 50_000;
        let mut seen: FxHashSet<_> =
            tasks.iter().flat_map(|task| &task.uses).map(|at| at.stored).collect();
        let operands =
            self.ops.iter().flat_map(|&op| model[op].operands.iter().map(move |&at| (op, at)));
        let others: Vec<(u64, OpId)> = operands
            .filter(|&(op, at)| {
                model[at].ty.rank() > Some(1)
                    && model[op]
                        .results
                        .iter()
                        .all(|&result| ops::stored_weight(model, result).is_none())
            })
            .filter_map(|(op, at)| {
                float_weight(model, at)
                    .filter(|weight| seen.insert(weight.stored))
                    .map(|weight| (weight.bytes, op))
            })
            .collect();
        let (total, &(_, op)) =
            (others.iter().map(|other| other.0).sum::<u64>(), others.iter().max()?);
        let weights: u64 = tasks.iter().map(|task| task.bytes).sum();
        (self.is_general && total >= WORTH_A_WORD.max(weights / 10)).then(|| {
            let (total, op) = (scaled(total, "B"), ops::short_name(&model[op]));
            format!("{total} of float constants stay as they are, since ops such as `{op}` do not take them as weights")
        })
    }

    /// `ranges` are needed if a static rule applies to any op.
    pub fn apply(
        &self,
        model: &Model,
        ranges: Option<&Ranges>,
        encodings: &Encodings,
        progress: &mut dyn FnMut(f32),
    ) -> Result<Quantization> {
        let static_ops: Vec<_> = (self.resolution.choices.iter())
            .filter_map(|(op, choice)| match choice.mode {
                Mode::Static(weights, activations) => Some((*op, weights, activations)),
                _ => None,
            })
            .collect();
        if ranges.is_none() && !static_ops.is_empty() {
            fail!("static quantization needs samples, to measure the ranges of activations");
        }
        let mut tasks = self.tasks(model);
        let encoded = encode_all(model, &mut tasks, encodings, progress)?;
        let quantized = self.rewrite(model, tasks.iter().zip(&encoded));
        let untouched = self.untouched(model, &tasks).filter(|_| static_ops.is_empty());
        let fidelities = encoded.into_iter().map(|encoded| Some(encoded?.fidelity));
        let mut result = Quantization {
            model: quantized,
            weights: tasks.into_iter().zip(fidelities).collect(),
            left_float: Vec::new(),
            warnings: self.resolution.warnings.iter().cloned().chain(untouched).collect(),
        };
        if let Some(ranges) = ranges.filter(|_| !static_ops.is_empty()) {
            let mut editor = Editor::new(result.model);
            fold(&mut editor, static_ops.iter().map(|op| op.0));
            let applied = activations::apply(
                &mut editor,
                &static_ops,
                ranges,
                self.resolution.ends,
                encodings,
            )?;
            (result.model, result.left_float) = (editor.finish(), applied.left_float);
            let measured: FxHashMap<_, _> = (applied.weights.into_iter())
                .map(|(op, operand, encoded)| ((op, operand), encoded.fidelity))
                .collect();
            for (task, fidelity) in &mut result.weights {
                let found = task.uses.iter().find_map(|at| measured.get(&(at.op, at.operand)));
                *fidelity = fidelity.or(found.copied());
            }
        }
        Ok(result)
    }

    /// The model with the types, ops and size that [`Self::apply`] gives, but zeros for weights.
    /// It reads none. Static ops stay float.
    pub fn sketch(&self, model: &Model) -> Model {
        let tasks = self.tasks(model);
        let encoded: Vec<_> = tasks.iter().map(Task::sketch).collect();
        self.rewrite(model, tasks.iter().zip(&encoded))
    }

    fn rewrite<'t>(
        &self,
        model: &Model,
        weights: impl Iterator<Item = (&'t Task, &'t Option<Encoded>)>,
    ) -> Model {
        let mut rewriter = Rewriter::new(model);
        for (task, encoded) in weights {
            encoded.iter().for_each(|encoded| rewriter.store(task, encoded));
        }
        let ruled: FxHashSet<OpId> = self.resolution.choices.iter().map(|(op, _)| *op).collect();
        rewriter
            .finish(self.ops.iter().copied().filter(|op| self.is_general && !ruled.contains(op)))
    }
}

/// A task that cannot be stored as it says is changed to leave its weight alone.
fn encode_all(
    model: &Model,
    tasks: &mut [Task],
    encodings: &Encodings,
    progress: &mut dyn FnMut(f32),
) -> Result<Vec<Option<Encoded>>> {
    /// Beyond this, weights are rounded a second time as they are written rather than held.
    const MOST_HELD_BYTES: u64 = 1 << 30;
    const PROGRESS_STEPS: u64 = 50;
    const LEAST_BATCH: u64 = 1 << 23;
    let is_ours = |task: &Task| task.uses.iter().any(|at| !at.mode.is_static());
    let total: u64 = tasks.iter().map(|task| task.values.count()).sum();
    let (mut encoded, mut done, mut held) = (Vec::new(), 0, 0);
    while encoded.len() < tasks.len() {
        let (mut batch, goal) = (Vec::new(), done + LEAST_BATCH.max(total / PROGRESS_STEPS));
        while let Some(task) = tasks.get(encoded.len() + batch.len()).filter(|_| done < goal) {
            done += task.values.count();
            held += if task.key.storage == Storage::Unchanged { 0 } else { task.bytes_after() };
            batch.push((task, if held <= MOST_HELD_BYTES { Keep::Bytes } else { Keep::Scales }));
        }
        let encode = |(task, keep): (&Task, Keep)| {
            let name = model[task.key.weight].name.as_deref().unwrap_or("a weight");
            let encoded = if is_ours(task) { encodings.of_task(task, keep) } else { Ok(None) };
            encoded.map_err(|error| error.within(name))
        };
        encoded.extend(batch.into_par_iter().map(encode).collect::<Result<Vec<_>>>()?);
        progress(done as f32 / total as f32);
    }
    for (task, encoded) in tasks.iter_mut().zip(&mut encoded) {
        if let Some(Err(fault)) = encoded.as_ref().map(|encoded| task.check(&encoded.fidelity)) {
            (task.key.storage, task.note, *encoded) =
                (Storage::Unchanged, Some(fault.to_string()), None);
        }
    }
    // A hybrid recurrent kernel takes all of its weights as integers or none.
    let unchanged = tasks.iter().filter(|task| task.key.storage == Storage::Unchanged);
    let mixed: FxHashSet<OpId> = unchanged
        .flat_map(|task| &task.uses)
        .map(|at| at.op)
        .filter(|&op| ops::is_recurrent(&model[op]))
        .collect();
    for at in tasks.iter_mut().flat_map(|task| &mut task.uses).filter(|at| mixed.contains(&at.op)) {
        if let Mode::Dynamic(encoding) = at.mode {
            at.mode = Mode::WeightOnly(encoding);
        }
    }
    Ok(encoded)
}
