//! TAC's annotation in figures.

use super::table::{Annotated, Table, UNIT};
use super::{Options, hardware, raise};
use crate::ir::{BlockId, Model, OpId};
use crate::ops;
use crate::place::graph::Graph;
use crate::place::report::{BlockReport, Blocker, Coverage, Partition};
use crate::place::solve::Choice;
use crate::place::{Basis, Cause, Cost, HOST, Placement, cost};
use rustc_hash::FxHashSet;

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
