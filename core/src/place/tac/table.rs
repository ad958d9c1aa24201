//! An annotated model as a problem for the solver, under TAC's costs.

use super::pick::{self, Alternative};
use super::{INTERFACE, Label, Options, Pass, annotate, hardware};
use crate::ir::{BlockId, CALL, Model, Name, OpId};
use crate::ops;
use crate::place::cost::Flow;
use crate::place::graph::Graph;
use crate::place::profile::Weights;
use crate::place::solve::{Choice, DEVICES, Net, Problem};
use crate::place::{Basis, HOST, Placement, Scope, cost};
use rustc_hash::{FxHashMap, FxHashSet};

/// The solver counts in whole numbers, of which this many make one of TAC's units.
pub const UNIT: f64 = 100.0;

/// A model with the device that annotation gives each op.
pub struct Annotated<'m> {
    pub model: &'m Model,
    pub placements: Vec<Placement>,
    is_skipped: Vec<bool>,
    /// Without the bodies of raised functions that are called: those count at their calls.
    pub blocks: Vec<BlockId>,
    /// By call, in a module that was raised already.
    pub alternatives: FxHashMap<OpId, Vec<Alternative>>,
}

impl<'m> Annotated<'m> {
    pub fn new(model: &'m Model, options: &Options) -> Self {
        let scope = Scope::new(model);
        let (placements, is_skipped) = annotate::place(model, &scope, options);
        let is_raised = scope
            .ops
            .iter()
            .any(|&op| model[op].name == CALL && model[op].attr(INTERFACE).is_some());
        let costed =
            is_raised.then(|| super::run(model, options, &[Pass::Alternatives, Pass::Cost]));
        let (mut blocks, mut alternatives) = (Vec::new(), FxHashMap::default());
        for module in
            model.documents.iter().flat_map(|document| super::modules(model, document.module))
        {
            let by_interface = costed
                .as_ref()
                .map(|costed| pick::alternatives(costed, module))
                .unwrap_or_default();
            let mut called = FxHashSet::default();
            for call in if is_raised { pick::calls(model, module) } else { Vec::new() } {
                let found =
                    model[call].text(INTERFACE).and_then(|name| by_interface.get_key_value(name));
                called.extend(found.map(|(name, _)| name.as_str()));
                alternatives.extend(found.map(|(_, all)| (call, all.clone())));
            }
            let is_called = |op: &crate::ir::Op| {
                op.is_function() && op.text(INTERFACE).is_some_and(|name| called.contains(name))
            };
            let is_own = |op: &crate::ir::Op| op.name != crate::ir::MODULE && !is_called(op);
            let holders =
                model.descendants(module, is_own).into_iter().filter(|&op| is_own(&model[op]));
            blocks.extend([module].into_iter().chain(holders).flat_map(|op| model[op].blocks()));
        }
        let mut annotated =
            Self { model, placements, is_skipped, blocks: Vec::new(), alternatives };
        blocks.retain(|&block| model[block].ops.iter().any(|&op| annotated.label(op).is_some()));
        annotated.blocks = blocks;
        annotated
    }

    pub fn label(&self, id: OpId) -> Option<Label> {
        let op = &self.model[id];
        if let Some(all) = self.alternatives.get(&id) {
            let is_callee = |one: &&Alternative| {
                self.model
                    .ops
                    .get(one.function.index())
                    .is_some_and(|function| function.text("sym_name") == op.text("callee"))
            };
            return all.iter().find(is_callee).map(|one| one.label.clone());
        }
        let placement = &self.placements[id.index()];
        let is_placed = placement.basis != Basis::None && !self.is_skipped[id.index()];
        (is_placed && super::is_work(op) && !op.is_function() && op.name != CALL).then(|| Label {
            device: placement.device.clone(),
            inference_type: ops::inference_type(self.model, id),
        })
    }

    pub fn cost(&self, id: OpId, label: &Label) -> f64 {
        match self.alternatives.get(&id) {
            Some(all) => all.iter().find(|one| one.label == *label).map_or(0.0, |one| one.cost),
            None => hardware::op_cost(self.model, id, &label.device).into(),
        }
    }
}

/// One block's problem. Its nodes are the ops that have a label, and it starts with that choice.
pub struct Table {
    pub ops: Vec<OpId>,
    pub devices: Devices,
    /// By node and choice.
    pub labels: Vec<Vec<Label>>,
    pub problem: Problem,
}

impl Table {
    pub fn new(annotated: &Annotated, block: BlockId, options: &Options) -> Self {
        let (model, graph) = (annotated.model, Graph::new(annotated.model, block, Weights::Ops));
        let flows = cost::flows(&graph);
        let devices = Devices::new(options);
        let mut table =
            Self { ops: Vec::new(), devices, labels: Vec::new(), problem: Problem::default() };
        let mut index = vec![None; graph.nodes.len()];
        for (node, &id) in graph.nodes.iter().enumerate() {
            let Some(label) = annotated.label(id) else { continue };
            index[node] = Some(table.ops.len());
            table.ops.push(id);
            table.labels.push(Vec::new());
            table.problem.choices.push(Vec::new());
            table.problem.waits.push([]);
            table.offer(table.ops.len() - 1, annotated.cost(id, &label), label);
        }
        table.problem.nets =
            flows.into_iter().filter_map(|flow| net(model, flow, &index)).collect();
        table.problem.clamp();
        table
    }

    /// Returns the choice's index.
    pub fn offer(&mut self, node: usize, cost: f64, label: Label) -> usize {
        let choice = self.devices.choice(&label, cost);
        let choices = &mut self.problem.choices[node];
        choices.iter().position(|other| *other == choice).unwrap_or_else(|| {
            choices.push(choice);
            self.labels[node].push(label);
            choices.len() - 1
        })
    }
}

/// The solver's devices, by number.
pub struct Devices(pub Vec<Name>);

impl Devices {
    pub fn new(options: &Options) -> Self {
        let others = options.devices.iter().filter(|&device| device != HOST).cloned();
        Self([HOST.into()].into_iter().chain(others).collect())
    }

    pub fn choice(&mut self, label: &Label, cost: f64) -> Choice {
        let known = self.0.iter().position(|device| *device == label.device);
        self.0.extend((known.is_none() && self.0.len() < DEVICES).then(|| label.device.clone()));
        let (device, form) =
            (known.unwrap_or(self.0.len() - 1) as u8, hardware::form(label.inference_type));
        Choice { device, reads: form, writes: form, cost: whole(cost) }
    }
}

/// `index` numbers the nodes that have a label. As in TAC, inputs, outputs and what passes through
/// an op with none move for free.
pub fn net(model: &Model, flow: Flow, index: &[Option<usize>]) -> Option<Net> {
    Some(Net {
        from: Some(index[flow.from?]?),
        readers: flow.readers.into_iter().filter_map(|node| index[node]).collect(),
        transfer: whole(hardware::transfer_cost(model, &[flow.value])),
        conversion: hardware::conversion_costs(model, &[flow.value]).map(whole),
        ..Net::default()
    })
}

fn whole(cost: f64) -> u64 {
    (cost * UNIT).round() as u64
}
