//! A function's picture: what is grouped, what is open, and what the nodes measure.

use super::{Function, Workspace};
use crate::diagnostic::Result;
use crate::ir::OpId;
use crate::layout::{self, Arrangement, Grouping, OpFacts, Outline, Scene, UnitKind};
use crate::ops;
use crate::panel::Heat;
use serde::{Deserialize, Serialize};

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
        let (name, bytes) = (name.unwrap_or_default(), name.unwrap_or_default().as_bytes());
        let first = &bytes[..memchr::memchr(b';', bytes).unwrap_or(bytes.len())];
        name[..first.iter().rposition(|&byte| byte == b'/').unwrap_or(0)].trim_start_matches('/')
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
        let is_scalar_body = |op: OpId| {
            let is_control_flow =
                ["while", "if", "case"].iter().any(|end| self.model[op].name.ends_with(end));
            self.model[op].dialect().ends_with("hlo") && !is_control_flow
        };
        let opens = |(unit, &size): (&layout::Unit, &usize)| match unit.kind {
            UnitKind::Group(_) if grouping == Grouping::Partition => sizes[0] <= MOST_UNGROUPED_OPS,
            UnitKind::Group(_) => 2 * size > sizes[0],
            UnitKind::Op(op) => !is_scalar_body(op),
            _ => true,
        };
        outline.units.iter().zip(&sizes).map(opens).collect()
    }

    pub fn set_marks(&mut self, marks: Marks) {
        self.marks = marks;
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
            (label.into(), scene.nodes.iter().map(|node| node.heat.abs()).fold(0.0, f32::max))
        });
        Ok(scene)
    }
}
