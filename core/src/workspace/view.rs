//! A function's picture: what is grouped, what is open, and what the nodes measure.

use super::{Function, Workspace};
use crate::diagnostic::Result;
use crate::ir::OpId;
use crate::layout::{self, Arrangement, Grouping, OpFacts, Outline, Scene, UnitKind};
use crate::ops;
use crate::panel::{Context, Heat};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

/// A function with more ops opens grouped by name scope.
const MOST_UNGROUPED_OPS: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub function: usize,
    /// None chooses by the function's size.
    pub grouping: Option<Grouping>,
    /// None chooses for each group.
    pub all_open: Option<bool>,
    /// The units that the user has opened or closed since, sorted.
    pub toggled: Vec<u32>,
    pub metric: Option<Metric>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Metric {
    MultiplyAccumulates,
    WeightBytes,
    /// From [`Marks::numbers`].
    Overlay,
    /// From [`Workspace::set_heat`].
    Panel,
}

/// What the user has laid over the model. Lists are by function and then by op number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    pub label: String,
    pub numbers: Vec<Vec<f32>>,
    pub changes: Vec<Vec<u32>>,
}

pub struct CachedOutline {
    key: (usize, Grouping),
    pub outline: Outline,
    /// By unit.
    opens_by_default: Vec<bool>,
}

impl View {
    /// Of another function. Which groups are open is about one function alone.
    pub fn of(&self, function: usize) -> Self {
        match function == self.function {
            true => self.clone(),
            false => Self { function, all_open: None, toggled: Vec::new(), ..*self },
        }
    }

    pub fn toggle(&mut self, unit: u32) {
        match self.toggled.binary_search(&unit) {
            Ok(index) => _ = self.toggled.remove(index),
            Err(index) => self.toggled.insert(index, unit),
        }
    }

    pub fn grouping_for(&self, op_count: usize) -> Grouping {
        self.grouping.unwrap_or(if op_count > MOST_UNGROUPED_OPS {
            Grouping::Scope
        } else {
            Grouping::None
        })
    }
}

impl CachedOutline {
    pub fn depends_on_devices(&self) -> bool {
        self.key.1 == Grouping::Partition
    }

    pub fn is_open(&self, view: &View, unit: u32) -> bool {
        view.all_open.unwrap_or(self.opens_by_default[unit as usize])
            != view.toggled.binary_search(&unit).is_ok()
    }
}

impl Workspace {
    /// Makes sure that `self.outline` is the view's.
    pub(super) fn prepare_outline(&mut self, view: &View) -> Result<()> {
        let function = self.function(view.function)?;
        let key = (view.function, view.grouping_for(function.ops.len()));
        if self.outline.as_ref().is_some_and(|cached| cached.key == key) {
            return Ok(());
        }
        let mut outline = Outline::new(&self.model, function.op, &self.all_ops(function));
        match key.1 {
            Grouping::None => {}
            Grouping::Scope => outline.group(&|op| self.scope(op)),
            Grouping::Partition => outline.group(&|op| &self.placement(op).device),
        }
        let opens_by_default = self.default_openings(&outline, key.1);
        self.outline = Some(CachedOutline { key, outline, opens_by_default });
        Ok(())
    }

    pub(super) fn outline(&self) -> &CachedOutline {
        self.outline.as_ref().expect("the outline has been prepared")
    }

    /// `a/b` of the name `a/b/Relu;a/b/BiasAdd`, which the converter gives fused ops.
    fn scope(&self, op: OpId) -> &str {
        let name =
            self.model[op].results.first().and_then(|&result| self.model[result].name.as_deref());
        let name = super::words::brief(name.unwrap_or_default());
        name[..name.bytes().rposition(|byte| byte == b'/').unwrap_or(0)].trim_start_matches('/')
    }

    /// Regions start open, but for the arithmetic inside a reduction. A group starts open if it
    /// holds most of the graph, since closing it would leave nothing to see.
    fn default_openings(&self, outline: &Outline, grouping: Grouping) -> Vec<bool> {
        let mut sizes = vec![0usize; outline.units.len()];
        for unit in (1..outline.units.len() as u32)
            .filter(|&unit| outline.units[unit as usize].children.is_empty())
        {
            outline.ancestry(unit).for_each(|around| sizes[around as usize] += 1);
            sizes[0] += 1;
        }
        let opens = |(unit, &size): (&layout::Unit, &usize)| match unit.kind {
            UnitKind::Group(_) if grouping == Grouping::Partition => sizes[0] <= MOST_UNGROUPED_OPS,
            UnitKind::Group(_) => 2 * size > sizes[0],
            UnitKind::Op(op) => !ops::has_scalar_body(&self.model[op]),
            _ => true,
        };
        outline.units.iter().zip(&sizes).map(opens).collect()
    }

    pub fn set_marks(&mut self, marks: Marks) {
        self.marks = marks;
    }

    /// By unit, a number that stays the same when an edit adds or removes ops elsewhere.
    fn unit_keys(&mut self, view: &View) -> Result<Vec<u64>> {
        self.prepare_outline(view)?;
        let units = &self.outline().outline.units;
        let (mut keys, mut pending) = (vec![0; units.len()], vec![0]);
        while let Some(parent) = pending.pop() {
            let mut seen = FxHashMap::<&str, u32>::default();
            for &child in &units[parent].children {
                let label = match &units[child as usize].kind {
                    _ if units[child as usize].children.is_empty() => continue,
                    UnitKind::Group(label) | UnitKind::Region(label) => label,
                    UnitKind::Op(op) => &self.model[*op].name,
                    _ => continue,
                };
                let number = *seen.entry(label).and_modify(|number| *number += 1).or_insert(1);
                keys[child as usize] = FxBuildHasher.hash_one((keys[parent], label, number));
                pending.push(child as usize);
            }
        }
        Ok(keys)
    }

    /// As [`Self::edit`] and then [`Self::apply`]. The view's groups stay open or closed.
    pub fn edit_in_view(&mut self, text: String, view: &mut View, context: &Context) -> Result<()> {
        let mut toggled = FxHashSet::<u64>::default();
        if !view.toggled.is_empty() {
            let keys = self.unit_keys(view).unwrap_or_default();
            toggled.extend(view.toggled.drain(..).filter_map(|unit| keys.get(unit as usize)));
            toggled.remove(&0);
        }
        self.edit(text)?;
        self.apply(context);
        if !toggled.is_empty() {
            let keys = (0..).zip(self.unit_keys(view).unwrap_or_default());
            view.toggled
                .extend(keys.filter(|(_, key)| toggled.contains(key)).map(|(unit, _)| unit));
        }
        Ok(())
    }

    /// Returns whether it differs from the last.
    pub fn set_heat(&mut self, heat: Heat) -> bool {
        let bits = |heat: &Heat| heat.numbers.concat().into_iter().map(f32::to_bits);
        let is_same = |last: &Heat| last.label == heat.label && bits(last).eq(bits(&heat));
        let has_changed = !self.heat.as_ref().is_some_and(is_same);
        self.heat = Some(heat);
        has_changed
    }

    /// The bytes of the constants that an op reads.
    pub(super) fn weight_bytes(&self, op: OpId) -> u64 {
        let weights = self.model[op]
            .operands
            .iter()
            .filter_map(|&operand| ops::stored_weight(&self.model, operand));
        weights.map(|weight| self.stored_bytes(weight)).fold(0, u64::saturating_add)
    }

    fn measure_op(&self, view: &View, op: OpId) -> f32 {
        match view.metric {
            None => f32::NAN,
            Some(Metric::MultiplyAccumulates) => {
                ops::multiply_accumulates(&self.model, &self.model[op]) as f32
            }
            Some(Metric::Panel) => {
                let heat = self.heat.as_ref();
                heat.and_then(|heat| self.mark(&heat.numbers, view.function, op))
                    .unwrap_or(f32::NAN)
            }
            Some(Metric::WeightBytes) => self.weight_bytes(op) as f32,
            Some(Metric::Overlay) => {
                self.mark(&self.marks.numbers, view.function, op).unwrap_or(f32::NAN)
            }
        }
    }

    pub(super) fn mark<T: Copy>(&self, marks: &[Vec<T>], function: usize, op: OpId) -> Option<T> {
        marks.get(function)?.get(self.numbers[op.index()] as usize).copied()
    }

    pub fn scene(&mut self, view: &View) -> Result<Scene> {
        self.prepare_outline(view)?;
        let (function, cached): (&Function, _) = (&self.functions[view.function], self.outline());
        let facts = |op: OpId| OpFacts {
            number: self.numbers[op.index()],
            placement: self.placement(op),
            precision: self.precision(op),
            heat: self.measure_op(view, op),
            change: self.mark(&self.marks.changes, view.function, op).unwrap_or(0),
        };
        let counted: Vec<OpId> = self.working_ops(function).collect();
        let is_open = |unit| cached.is_open(view, unit);
        let mut scene = layout::arrange(&Arrangement {
            model: &self.model,
            outline: &cached.outline,
            facts: &facts,
            counted: &counted,
            is_open: &is_open,
        });
        scene.legend.heat = view.metric.map(|metric| {
            let label = match metric {
                Metric::MultiplyAccumulates => "MACs",
                Metric::WeightBytes => "Weight bytes",
                Metric::Overlay => &self.marks.label,
                Metric::Panel => self.heat.as_ref().map_or("", |heat| &heat.label),
            };
            let heats = || scene.nodes.iter().map(|node| node.heat);
            (label.into(), [heats().fold(0.0, f32::min), heats().fold(0.0, f32::max)])
        });
        Ok(scene)
    }
}
