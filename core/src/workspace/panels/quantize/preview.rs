//! What a recipe would do, measured a little at a time and remembered.

use super::names::Names;
use crate::diagnostic::Result;
use crate::ir::{OpId, ValueId};
use crate::ops;
use crate::panel::{Context, Settings};
use crate::quant::{Fidelity, Keep, Key, Plan, Recipe, Scopes, Storage, Task, Usage, weight_uses};
use crate::workspace::Workspace;
use crate::workspace::plan::Target;
use crate::workspace::quantize::{PlacementChange, grouped_notes};
use rustc_hash::{FxHashMap, FxHashSet};

/// What holds for the model under every recipe.
pub struct Survey {
    pub scopes: Scopes,
    pub names: Names,
    /// The weights that are integers already, each with its first op.
    pub quantized: Vec<(ValueId, OpId)>,
    /// Of the first few of those.
    pub usages: Vec<Result<Usage>>,
    /// An error says why the weight cannot be stored so.
    measured: FxHashMap<Key, Result<Fidelity>>,
    size: Option<Result<u64>>,
}

impl Survey {
    pub fn new(workspace: &Workspace) -> Self {
        let (model, mut seen) = (&workspace.model, FxHashSet::default());
        let scopes = Scopes::new(model);
        let uses = scopes
            .ops
            .iter()
            .flat_map(|&op| weight_uses(model, &model[op]).map(move |at| (at.stored, op)));
        let mut quantized: Vec<_> = uses.filter(|&(value, _)| seen.insert(value)).collect();
        let names = Names::new(workspace, quantized.iter().map(|&(value, _)| value));
        quantized.retain(|&(value, _)| model[value].ty.quantized().is_some());
        quantized.sort_by_key(|&(value, _)| std::cmp::Reverse(workspace.stored_bytes(value)));
        let (usages, measured) = Default::default();
        Self { scopes, names, quantized, usages, measured, size: None }
    }

    pub fn fidelity(&self, task: &Task) -> Option<&Fidelity> {
        self.measured.get(&task.key)?.as_ref().ok()
    }

    /// The weight is not stored as its rule asks, since its values do not allow it.
    pub fn fault(&self, task: &Task) -> Option<String> {
        self.measured.get(&task.key)?.as_ref().err().map(ToString::to_string)
    }

    fn is_pending(&self, task: &Task) -> bool {
        task.key.storage != Storage::Unchanged && !self.measured.contains_key(&task.key)
    }

    fn measure(&mut self, task: &Task) {
        let fidelity = task
            .encode(Keep::Scales)
            .map(|encoded| encoded.map(|at| at.fidelity).unwrap_or_default());
        self.measured.insert(task.key, fidelity.and_then(|at| task.check(&at).map(|()| at)));
    }
}

pub fn usage(workspace: &Workspace, value: ValueId) -> Result<Usage> {
    let model = &workspace.model;
    match ops::constant(model, value).zip(model[value].ty.quantized()) {
        Some((constant, quantized)) => Usage::of(&constant, quantized),
        None => crate::fail!("its values are not in the file"),
    }
}

/// Whether to keep ops on the target, and the settings that name it.
pub type TargetKey = (bool, Settings);

pub fn target_key(context: &Context) -> TargetKey {
    (super::is_on_target(context), Target::settings(&context.settings))
}

pub struct Preview {
    pub recipe: Recipe,
    pub target: TargetKey,
    pub plan: Plan,
    /// The largest first.
    pub tasks: Vec<Task>,
    /// None until it is worked out, and for a static recipe.
    pub file: Option<Result<File>>,
}

pub struct File {
    pub before: u64,
    pub after: u64,
    pub placement: PlacementChange,
}

impl Preview {
    pub fn new(
        workspace: &Workspace,
        survey: &Survey,
        recipe: Recipe,
        target: TargetKey,
    ) -> Result<Self> {
        let mut plan =
            workspace.plan_recipe(&workspace.model, &recipe, &survey.scopes, target.0)?;
        let mut tasks = plan.tasks(&workspace.model);
        let untouched =
            plan.untouched(&workspace.model, &tasks).filter(|_| !recipe.needs_samples());
        plan.resolution.warnings.extend(untouched);
        tasks.sort_by_key(|task| std::cmp::Reverse(task.bytes));
        Ok(Self { recipe, target, plan, tasks, file: None })
    }

    /// Does some work, the `visible` tasks first. Returns the share that is done, unless all is.
    pub fn advance(
        &mut self,
        workspace: &Workspace,
        survey: &mut Survey,
        visible: &[usize],
        is_late: &dyn Fn() -> bool,
    ) -> Option<f32> {
        // The first step is always taken, so that every call gets somewhere.
        let mut has_worked = false;
        let mut may_work = || !std::mem::replace(&mut has_worked, true) || !is_late();
        let mut is_done = true;
        let mut step = |is_due: bool| {
            is_done = is_done && (!is_due || may_work());
            is_due && is_done
        };
        for task in visible.iter().map(|&index| &self.tasks[index]) {
            if step(survey.is_pending(task)) {
                survey.measure(task);
            }
        }
        if step(self.file.is_none() && !self.tasks.is_empty() && !self.recipe.needs_samples()) {
            self.file = Some(self.sketch_file(workspace, survey));
        }
        for task in &self.tasks {
            if step(survey.is_pending(task)) {
                survey.measure(task);
            }
        }
        while step(survey.usages.len() < survey.quantized.len()) {
            survey.usages.push(usage(workspace, survey.quantized[survey.usages.len()].0));
        }
        let tasks = self.tasks.iter().map(|task| (task.values.count(), !survey.is_pending(task)));
        let counted = (0..).zip(&survey.quantized).map(|(index, &(value, _))| {
            (workspace.stored_bytes(value), index < survey.usages.len())
        });
        let (done, all) = tasks.chain(counted).fold((0.0, 1.0), |(done, all), (size, is_done)| {
            (done + if is_done { size as f32 } else { 0.0 }, all + size as f32)
        });
        (!is_done).then_some(done / all)
    }

    fn sketch_file(&self, workspace: &Workspace, survey: &mut Survey) -> Result<File> {
        let sketch = self.plan.sketch(&workspace.model);
        let after = workspace.tflite_size(&sketch)?;
        // A text with ops that only quantizing removes has no size of its own as a `.tflite` file.
        let (weights_before, weights_after) = self.weight_bytes();
        let size = survey.size.get_or_insert_with(|| workspace.tflite_size(&workspace.model));
        let before = size.clone().unwrap_or((after + weights_before).saturating_sub(weights_after));
        Ok(File { before, after, placement: workspace.placement_change(&sketch) })
    }

    pub fn weight_bytes(&self) -> (u64, u64) {
        let mut seen = FxHashSet::default();
        let distinct = self.tasks.iter().filter(|task| seen.insert(task.key.weight));
        (distinct.map(|task| task.bytes).sum(), self.tasks.iter().map(Task::bytes_after).sum())
    }

    /// What is not done as the recipe asks, and why.
    pub fn notes(&self, workspace: &Workspace, survey: &Survey) -> Vec<String> {
        const MOST_NOTES: usize = 8;
        let note = |task: &Task| {
            let fault = survey.fault(task);
            let is_float = fault.is_some() || task.key.storage == Storage::Unchanged;
            let reason = fault.or_else(|| task.note.clone())?;
            let outcome = if is_float { "left float".into() } else { task.mode().to_string() };
            Some((reason, outcome, super::names::shortened(workspace, task.key.weight, 30)))
        };
        let notes: Vec<_> = self.tasks.iter().filter_map(note).collect();
        let grouped = grouped_notes(
            notes.iter().map(|(reason, outcome, name)| (&**reason, &**outcome, &**name)),
        );
        let all = self.plan.resolution.warnings.iter().cloned().chain(grouped);
        let more = all.clone().count().saturating_sub(MOST_NOTES);
        all.take(MOST_NOTES)
            .chain((more > 0).then(|| format!("And {more} more, which the CLI lists.")))
            .collect()
    }
}
