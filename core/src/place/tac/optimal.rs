//! TAC's annotation, its pick and the best plan, all priced alike: each op by TAC's table, and
//! each tensor once for each device and inference type that it is brought to.

use super::pick::{self, Alternative};
use super::{
    INTERFACE, Label, Options, Pass, alternatives, annotate, hardware, is_quantized, raise,
};
use crate::diagnostic::Result;
use crate::ir::edit::Editor;
use crate::ir::{BlockId, CALL, Model, Name, OpId};
use crate::ops::{self, InferenceType};
use crate::place::assign::{Assigned, Assignment, EFFORT, Pins};
use crate::place::graph::Graph;
use crate::place::profile::Weights;
use crate::place::report::{BlockReport, Blocker, Coverage, Partition};
use crate::place::solve::{Choice, DEVICES, Net, Problem};
use crate::place::{Basis, Cause, Cost, HOST, Placement, Scope, cost};
use rustc_hash::{FxHashMap, FxHashSet};

/// The solver counts in whole numbers, of which this many make one of TAC's units.
const UNIT: f64 = 100.0;

pub struct Comparison {
    /// Where TAC's pick puts each op.
    pub picked: FxHashMap<OpId, Label>,
    pub picked_cost: f64,
    pub best: Assignment,
}

/// A model with the device that annotation gives each op.
struct Annotated<'m> {
    model: &'m Model,
    placements: Vec<Placement>,
    is_skipped: Vec<bool>,
    /// Without the bodies of raised functions that are called: those count at their calls.
    blocks: Vec<BlockId>,
    /// By call, in a module that was raised already.
    alternatives: FxHashMap<OpId, Vec<Alternative>>,
}

impl<'m> Annotated<'m> {
    fn new(model: &'m Model, options: &Options) -> Self {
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

    fn label(&self, id: OpId) -> Option<Label> {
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
            inference_type: ops::precision(self.model, id).inference_type,
        })
    }

    fn cost(&self, id: OpId, label: &Label) -> f64 {
        match self.alternatives.get(&id) {
            Some(all) => all.iter().find(|one| one.label == *label).map_or(0.0, |one| one.cost),
            None => hardware::op_cost(self.model, id, &label.device).into(),
        }
    }
}

/// One block's problem. Its nodes are the ops that have a label, and it starts with that choice.
struct Table<'m> {
    graph: Graph<'m>,
    ops: Vec<OpId>,
    devices: Vec<Name>,
    /// By node and choice.
    labels: Vec<Vec<Label>>,
    problem: Problem,
}

impl<'m> Table<'m> {
    fn new(annotated: &Annotated<'m>, block: BlockId, options: &Options) -> Self {
        let (model, graph) = (annotated.model, Graph::new(annotated.model, block, Weights::Ops));
        let flows = cost::flows(&graph);
        let others = options.devices.iter().filter(|&device| device != HOST).cloned();
        let devices = [HOST.into()].into_iter().chain(others).collect();
        let mut table = Self {
            ops: Vec::new(),
            devices,
            labels: Vec::new(),
            problem: Problem::default(),
            graph,
        };
        let mut index = vec![None; table.graph.nodes.len()];
        for (node, id) in table.graph.nodes.clone().into_iter().enumerate() {
            let Some(label) = annotated.label(id) else { continue };
            index[node] = Some(table.ops.len());
            table.ops.push(id);
            table.labels.push(Vec::new());
            table.problem.choices.push(Vec::new());
            table.problem.waits.push([]);
            table.offer(table.ops.len() - 1, annotated.cost(id, &label), label);
        }
        // As in TAC, inputs, outputs and what passes through an op with no label move for free.
        for flow in flows {
            let Some(from) = flow.from.and_then(|node| index[node]) else { continue };
            table.problem.nets.push(Net {
                from: Some(from),
                readers: flow.readers.iter().filter_map(|&node| index[node]).collect(),
                transfer: whole(hardware::transfer_cost(model, &[flow.value])),
                conversion: hardware::conversion_costs(model, &[flow.value]).map(whole),
                ..Net::default()
            });
        }
        table.problem.clamp();
        table
    }

    /// Returns the choice's index.
    fn offer(&mut self, node: usize, cost: f64, label: Label) -> usize {
        let known = self.devices.iter().position(|device| *device == label.device);
        self.devices.extend(
            (known.is_none() && self.devices.len() < DEVICES).then(|| label.device.clone()),
        );
        let (device, form) =
            (known.unwrap_or(self.devices.len() - 1) as u8, hardware::form(label.inference_type));
        let choice = Choice { device, reads: form, writes: form, cost: whole(cost) };
        let choices = &mut self.problem.choices[node];
        choices.iter().position(|other| *other == choice).unwrap_or_else(|| {
            choices.push(choice);
            self.labels[node].push(label);
            choices.len() - 1
        })
    }
}

fn whole(cost: f64) -> u64 {
    (cost * UNIT).round() as u64
}

/// The annotation, with TAC's subgraphs as partitions.
pub fn predict(model: &Model, options: &Options) -> (Vec<Placement>, Vec<BlockReport>) {
    let annotated = Annotated::new(model, options);
    let report = |&block: &BlockId| {
        let table = Table::new(&annotated, block, options);
        let time = |(&op, choices): (&OpId, &Vec<Choice>)| (op, choices[0].cost as f64 / UNIT);
        let times: Vec<(OpId, f64)> =
            table.ops.iter().zip(&table.problem.choices).map(time).collect();
        let (mut coverage, mut blockers) = (Coverage::default(), Vec::new());
        for (&(op, time), labels) in times.iter().zip(&table.labels) {
            let (is_on, macs) =
                (labels[0].device != HOST, ops::multiply_accumulates(model, &model[op]));
            let cost = if is_on {
                Cost { device: time, ..Cost::default() }
            } else {
                Cost { host: time, ..Cost::default() }
            };
            let (ops_on_target, macs_on_target) = (is_on.into(), if is_on { macs } else { 0 });
            let host_only = hardware::op_cost(model, op, HOST).into();
            coverage.add(&Coverage {
                ops: 1,
                ops_on_target,
                macs,
                macs_on_target,
                cost,
                host_only,
                ..Coverage::default()
            });
            if let Basis::OffTarget(Cause::Blocker, reason) =
                &annotated.placements[op.index()].basis
            {
                blockers.push(Blocker::new(op, reason.clone()));
            }
        }
        let total = table.problem.cost(&vec![0; table.ops.len()]).unwrap_or(0) as f64 / UNIT;
        coverage.cost.transfer = cost::whole_nanoseconds(total - coverage.cost.total());
        let partitions = subgraphs(&annotated, &table.graph, options);
        coverage.partitions =
            partitions.iter().filter(|partition| partition.device != HOST).count();
        coverage.blockers = blockers.len();
        BlockReport {
            block,
            coverage,
            partitions,
            blockers,
            kinds: Vec::new(),
            stranded: Vec::new(),
            times,
        }
    };
    let reports = annotated.blocks.iter().map(report).collect();
    (annotated.placements, reports)
}

fn subgraphs(annotated: &Annotated, graph: &Graph, options: &Options) -> Vec<Partition> {
    let label =
        |id: OpId| annotated.label(id).filter(|_| !annotated.alternatives.contains_key(&id));
    let subgraph = |unit: raise::Unit| {
        let label = annotated.label(unit.ops[0])?;
        let cost =
            cost::whole_nanoseconds(unit.ops.iter().map(|&op| annotated.cost(op, &label)).sum());
        let inference_type = Some(label.inference_type);
        Some(Partition {
            device: label.device,
            inference_type,
            ops: unit.ops,
            cost,
            ..Partition::default()
        })
    };
    let units = raise::units(graph.model, graph.block, options, &label);
    let mut subgraphs: Vec<Partition> = units.into_iter().filter_map(subgraph).collect();
    let mut owners = vec![None; graph.nodes.len()];
    for (index, subgraph) in subgraphs.iter().enumerate() {
        subgraph
            .ops
            .iter()
            .filter_map(|&op| graph.node(op))
            .for_each(|node| owners[node] = Some(index));
    }
    for flow in cost::flows(graph) {
        let Some(from) = flow.from.and_then(|node| owners[node]) else { continue };
        let readers = flow.readers.iter().filter_map(|&node| owners[node]);
        let across: FxHashSet<usize> =
            readers.filter(|&to| subgraphs[to].device != subgraphs[from].device).collect();
        let add = |total: &mut u64| *total = total.saturating_add(flow.bytes as u64);
        across.iter().for_each(|&to| add(&mut subgraphs[to].bytes_in));
        if !across.is_empty() {
            add(&mut subgraphs[from].bytes_out);
        }
    }
    subgraphs
}

/// By op of the source model: the label of the call that TAC's pick puts it behind.
fn picked_labels(model: &Model, options: &Options) -> FxHashMap<OpId, Label> {
    let raised = super::run(model, options, &Pass::Fold.and_earlier());
    let picked = super::run(&raised, options, &[Pass::Alternatives, Pass::Cost, Pass::Pick]);
    let mut labels = FxHashMap::default();
    for module in model.documents.iter().flat_map(|document| super::modules(model, document.module))
    {
        let by_name = pick::by_name(&raised, module);
        for call in pick::calls(&raised, module)
            .into_iter()
            .filter(|&call| raised[call].attr(INTERFACE).is_some())
        {
            let callee = raised[call].text("callee").and_then(|name| by_name.get(name));
            let members =
                callee.into_iter().flat_map(|&callee| raised.children(callee)).chain([call]);
            let Some(label) = Label::of(&picked, call) else { continue };
            labels.extend(
                members.filter(|op| op.index() < model.ops.len()).map(|op| (op, label.clone())),
            );
        }
    }
    labels
}

pub fn compare(model: &Model, options: &Options, pins: &Pins) -> Result<Comparison> {
    let (annotated, picked) = (Annotated::new(model, options), picked_labels(model, options));
    let (mut scratch, mut best, mut sums) =
        (Editor::new(model.clone()), Assignment::default(), [0u64; 3]);
    for &block in &annotated.blocks {
        let mut table = Table::new(&annotated, block, options);
        let mut as_picked = Vec::new();
        for node in 0..table.ops.len() {
            let (id, own) = (table.ops[node], table.labels[node][0].clone());
            let picked = picked.get(&id).unwrap_or(&own);
            if let Some(all) = annotated.alternatives.get(&id) {
                all.iter().for_each(|one| _ = table.offer(node, one.cost, one.label.clone()));
                as_picked.push(table.offer(node, annotated.cost(id, picked), picked.clone()));
                continue;
            }
            scratch.model_mut()[id].attributes.remove(super::INFERENCE_TYPE);
            let in_float = is_quantized(own.inference_type)
                .then(|| alternatives::in_float(&mut scratch, &[id]));
            let mut labels = alternatives::labels(&options.devices, own.inference_type);
            labels.retain(|label| label != picked);
            for label in labels.into_iter().chain([picked.clone()]) {
                let ops = in_float
                    .clone()
                    .filter(|_| label.inference_type == InferenceType::Float)
                    .unwrap_or(vec![id]);
                let rewritten = hardware::rewritten(&mut scratch, &ops, &label.device);
                for ops in [&ops, &rewritten]
                    .into_iter()
                    .filter(|ops| alternatives::takes_all(&scratch, ops, &label.device))
                {
                    table.offer(
                        node,
                        hardware::total_cost(&scratch, ops, &label.device),
                        label.clone(),
                    );
                }
                if label == *picked {
                    as_picked.push(table.offer(
                        node,
                        hardware::total_cost(&scratch, &rewritten, &label.device),
                        label,
                    ));
                }
            }
        }
        table.problem.clamp();
        sums[0] = sums[0].saturating_add(table.problem.cost(&as_picked).unwrap_or(0));
        let mut seeds = vec![vec![0; as_picked.len()], as_picked];
        for (node, pin) in
            table.ops.iter().enumerate().filter_map(|(node, op)| Some((node, pins.get(op)?)))
        {
            let (choices, labels) = (&mut table.problem.choices[node], &mut table.labels[node]);
            let (before, why_not) =
                (choices.clone(), annotated.placements[table.ops[node].index()].reason());
            pin.apply(choices, &table.devices, why_not)?;
            let place = |pick: usize| choices.iter().position(|choice| *choice == before[pick]);
            *labels = (0..before.len())
                .filter(|&pick| place(pick).is_some())
                .map(|pick| labels[pick].clone())
                .collect();
            seeds.iter_mut().for_each(|seed| seed[node] = place(seed[node]).unwrap_or(0));
        }
        let effort = EFFORT / annotated.blocks.len();
        let Some(solution) = table.problem.solve(seeds, effort) else { continue };
        sums = [
            sums[0],
            sums[1].saturating_add(solution.cost),
            sums[2].saturating_add(solution.lower_bound),
        ];
        for ((&op, labels), pick) in table.ops.iter().zip(&table.labels).zip(solution.picks) {
            let Label { device, inference_type } = labels[pick].clone();
            let is_changed =
                hardware::form(inference_type) != hardware::form(labels[0].inference_type);
            best.ops.insert(
                op,
                Assigned { device, inference_type: is_changed.then_some(inference_type) },
            );
        }
    }
    let [picked_cost, cost, lower_bound] = sums.map(|sum| sum as f64 / UNIT);
    Ok(Comparison {
        picked,
        picked_cost,
        best: Assignment { cost, lower_bound, is_optimal: sums[1] == sums[2], ..best },
    })
}
