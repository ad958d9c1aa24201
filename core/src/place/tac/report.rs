//! TAC's annotation in figures.

use super::table::{self, Annotated, Devices, UNIT};
use super::{Label, Options, clusters, hardware};
use crate::ir::{BlockId, Model, OpId};
use crate::ops;
use crate::place::graph::Graph;
use crate::place::profile::Weights;
use crate::place::report::{BlockReport, Blocker, Coverage, Partition};
use crate::place::solve::Choice;
use crate::place::{Basis, Cause, Cost, HOST, Placement, cost};

/// The annotation, with TAC's subgraphs as partitions.
pub fn predict(model: &Model, options: &Options) -> (Vec<Placement>, Vec<BlockReport>) {
    let annotated = Annotated::new(model, options);
    let reports =
        annotated.blocks.iter().map(|&block| report(&annotated, block, options)).collect();
    (annotated.placements, reports)
}

fn report(annotated: &Annotated, block: BlockId, options: &Options) -> BlockReport {
    let (model, graph) = (annotated.model, Graph::new(annotated.model, block, Weights::Ops));
    let (mut coverage, mut blockers, mut devices) =
        (Coverage::default(), Vec::new(), Devices::new(options));
    // By node: its label, and its place among those that have one.
    let (mut labels, mut index) =
        (Vec::with_capacity(graph.nodes.len()), Vec::with_capacity(graph.nodes.len()));
    let (mut choices, mut times) = (Vec::<Choice>::new(), Vec::<(OpId, f64)>::new());
    for &op in &graph.nodes {
        let label = annotated.label(op);
        index.push(label.as_ref().map(|_| choices.len()));
        if let Some(label) = &label {
            let (is_on, own) = (label.device != HOST, annotated.cost(op, label));
            let choice = devices.choice(label, own);
            let (time, macs) =
                (choice.cost as f64 / UNIT, ops::multiply_accumulates(model, &model[op]));
            let (device, host) = if is_on { (time, 0.0) } else { (0.0, time) };
            coverage.add(&Coverage {
                ops: 1,
                ops_on_target: is_on.into(),
                macs,
                macs_on_target: if is_on { macs } else { 0 },
                cost: Cost { device, host, ..Cost::default() },
                host_only: hardware::op_cost(model, op, HOST).into(),
                ..Coverage::default()
            });
            if let Basis::OffTarget(Cause::Blocker, reason) =
                &annotated.placements[op.index()].basis
            {
                blockers.push(Blocker::new(op, reason.clone()));
            }
            choices.push(choice);
            times.push((op, time));
        }
        // A call of a raised function joins no subgraph.
        labels.push(label.filter(|_| !annotated.alternatives.contains_key(&op)));
    }
    let time_of = |node: usize| index[node].map_or(0.0, |at| times[at].1);
    let (mut partitions, owners) = subgraphs(&graph, &labels, options, &time_of);
    let (mut moves, mut across) = (0u64, Vec::new());
    for flow in cost::flows(&graph) {
        if let Some(from) = flow.from.and_then(|node| owners[node]) {
            let readers = flow.readers.iter().filter_map(|&node| owners[node]);
            across.extend(readers.filter(|&to| partitions[to].device != partitions[from].device));
            across.sort_unstable();
            across.dedup();
            let add = |total: &mut u64| *total = total.saturating_add(flow.bytes as u64);
            if !across.is_empty() {
                add(&mut partitions[from].bytes_out);
            }
            across.drain(..).for_each(|to| add(&mut partitions[to].bytes_in));
        }
        let paid = table::net(model, flow, &index).map(|net| net.cost(|node| choices[node]));
        moves = moves.saturating_add(paid.unwrap_or(0));
    }
    coverage.cost.transfer = cost::whole_nanoseconds(moves as f64 / UNIT);
    coverage.partitions = partitions.iter().filter(|partition| partition.device != HOST).count();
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
}

/// With the subgraph of each node.
fn subgraphs(
    graph: &Graph,
    labels: &[Option<Label>],
    options: &Options,
    time_of: &dyn Fn(usize) -> f64,
) -> (Vec<Partition>, Vec<Option<usize>>) {
    let (mut subgraphs, mut owners) = (Vec::new(), vec![None; graph.nodes.len()]);
    for nodes in clusters::of(graph.model, &graph.nodes, &graph.waits, labels, options) {
        let Some(label) = &labels[nodes[0]] else { continue };
        nodes.iter().for_each(|&node| owners[node] = Some(subgraphs.len()));
        subgraphs.push(Partition {
            device: label.device.clone(),
            inference_type: Some(label.inference_type),
            cost: cost::whole_nanoseconds(nodes.iter().map(|&node| time_of(node)).sum()),
            ops: nodes.into_iter().map(|node| graph.nodes[node]).collect(),
            ..Partition::default()
        });
    }
    (subgraphs, owners)
}
