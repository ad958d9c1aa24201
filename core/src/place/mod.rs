//! Where each op runs: where its file says, or else where the runtime would put it.

mod graph;
mod partition;
mod profile;
mod support;

pub use profile::{Profile, Requirement, Rule};

use crate::ir::{BlockId, Model, Name, Op, OpId};
use crate::ops;
use crate::order::Order;
use graph::Graph;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use support::Support;

pub const HOST: &str = "CPU";
pub const UNPLACED: &str = "UNPLACED";

impl Profile {
    pub fn gpu() -> &'static Self {
        const ENCODED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/gpu.postcard"));
        static GPU: LazyLock<Profile> =
            LazyLock::new(|| postcard::from_bytes(ENCODED).expect("build.rs has encoded it"));
        &GPU
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub device: Name,
    pub basis: Basis,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    /// No attribute names a device, and no profile covers the op's dialect.
    None,
    Declared,
    /// Predicted to run on the target.
    Delegated,
    OffTarget(Cause, Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The target does not take the op.
    Blocker,
    /// The target takes the op, but not the partition that it is in.
    Stranded,
    /// A constant, or its conversion, which costs nothing at run time.
    Weight,
}

impl Placement {
    pub fn reason(&self) -> Option<&str> {
        match &self.basis {
            Basis::OffTarget(_, reason) => Some(reason),
            _ => None,
        }
    }

    fn host(cause: Cause, reason: impl Into<Name>) -> Self {
        Self { device: Name::new_static(HOST), basis: Basis::OffTarget(cause, reason.into()) }
    }
}

/// The placement of every op, by index. `number` gives an op's number as the user sees it.
pub fn place(model: &Model, profile: &Profile, number: &dyn Fn(OpId) -> usize) -> Vec<Placement> {
    let declared = |device: Option<Name>| match device {
        Some(device) => Placement { device, basis: Basis::Declared },
        None => Placement { device: Name::new_static(UNPLACED), basis: Basis::None },
    };
    let placements = ops::declared_devices(model).into_iter().map(declared).collect();
    let mut planner =
        Planner { model, support: Support::new(profile), number, placements, is_tflite: false };
    for document in &model.documents {
        planner.is_tflite =
            model[document.module].attr(crate::tflite::dialect::SCHEMA_VERSION).is_some();
        let all = model.descendants(document.module, |_| true);
        for &id in all.iter().filter(|&&id| ops::wrapped(model, id).is_none()) {
            model[id].blocks().for_each(|block| planner.predict(block));
        }
        planner.follow_readers(&all);
    }
    planner.placements
}

struct Planner<'a> {
    model: &'a Model,
    support: Support<'a>,
    number: &'a dyn Fn(OpId) -> usize,
    placements: Vec<Placement>,
    /// The module came from a `.tflite` file, where even a StableHLO op is a TFLite op.
    is_tflite: bool,
}

impl Planner<'_> {
    fn is_covered(&self, op: &Op) -> bool {
        op.dialect() == "tfl" || (self.is_tflite && crate::tflite::has_builtin(&op.name))
    }

    fn is_open(&self, id: OpId) -> bool {
        self.placements[id.index()].basis == Basis::None && self.is_covered(&self.model[id])
    }

    fn on_target(&self) -> Placement {
        Placement { device: self.support.profile.device.as_str().into(), basis: Basis::Delegated }
    }

    fn mention(&self, id: OpId) -> String {
        format!("op {} (`{}`)", (self.number)(id), ops::short_name(&self.model[id]))
    }

    fn predict(&mut self, block: BlockId) {
        let model = self.model;
        if !model[block].ops.iter().any(|&op| self.is_open(op) && !model[op].implicit) {
            return;
        }
        let graph = Graph::new(model, block);
        let is_skipped: Vec<bool> =
            graph.nodes.iter().map(|&id| self.support.is_skipped(model, &model[id])).collect();
        let mut is_supported = Vec::with_capacity(graph.nodes.len());
        for (&id, &is_skipped) in graph.nodes.iter().zip(&is_skipped) {
            let placement = &self.placements[id.index()];
            let verdict = self.is_open(id).then(|| self.support.check(&graph, &model[id]));
            is_supported.push(
                !is_skipped
                    && verdict
                        .as_ref()
                        .map_or(placement.device == self.support.profile.device, Result::is_ok),
            );
            if let Some(Err(reason)) = verdict.filter(|_| !is_skipped) {
                self.placements[id.index()] = Placement::host(Cause::Blocker, reason);
            }
        }
        let device = &self.support.profile.device;
        if let Some(node) = graph.dynamic.filter(|_| self.support.profile.static_shapes_only) {
            let (id, refusal) = (
                graph.nodes[node],
                format!(
                    "is known only at run time, and the {device} refuses a graph with such a tensor"
                ),
            );
            if !matches!(self.placements[id.index()].basis, Basis::Declared)
                && self.is_covered(&model[id])
            {
                let own = self.placements[id.index()]
                    .reason()
                    .map_or(String::new(), |reason| format!("{reason}. Also, "));
                self.placements[id.index()] = Placement::host(
                    Cause::Blocker,
                    format!("{own}the shape of its result {refusal}"),
                );
            }
            let reason = format!("the shape of the result of {} {refusal}", self.mention(id));
            return self
                .assign(graph.nodes.iter().copied(), &Placement::host(Cause::Stranded, reason));
        }
        if is_supported.iter().zip(&is_skipped).all(|(supported, skipped)| *supported || *skipped) {
            return self.assign(graph.nodes.iter().copied(), &self.on_target());
        }
        let conversions = graph
            .nodes
            .iter()
            .zip(&is_skipped)
            .filter(|(_, is_skipped)| **is_skipped)
            .map(|(&id, _)| id);
        let reason = format!(
            "the {device} reads f16 weights itself, so when it takes only part of the graph their conversion stays on the {HOST}"
        );
        self.assign(conversions, &Placement::host(Cause::Weight, reason));
        self.keep_largest(&graph, &is_supported, &is_skipped);
    }

    fn keep_largest(&mut self, graph: &Graph, is_supported: &[bool], is_skipped: &[bool]) {
        let Profile { device, max_partitions, .. } = self.support.profile;
        let subsets = partition::subsets(is_supported, &graph.edges);
        let mut by_size: Vec<usize> =
            (0..subsets.len()).filter(|&index| is_supported[subsets[index][0]]).collect();
        by_size.order_by_key(|&index| std::cmp::Reverse(subsets[index].len()));
        for (rank, &index) in by_size.iter().enumerate() {
            let placement = if rank < *max_partitions {
                self.on_target()
            } else {
                // The subset next to this one, on the side of the largest, is what parts them.
                let between = &subsets[if index < by_size[0] { index + 1 } else { index - 1 }];
                let blocker =
                    between.iter().find(|&&node| !is_skipped[node]).unwrap_or(&between[0]);
                let (size, largest) = (subsets[index].len(), subsets[by_size[0]].len());
                let kept = if *max_partitions == 1 {
                    "partition".to_owned()
                } else {
                    format!("{max_partitions} partitions")
                };
                let cut = self.mention(graph.nodes[*blocker]);
                Placement::host(
                    Cause::Stranded,
                    format!(
                        "supported, but {cut} cuts it off in a partition of {size}, and the {device} takes only the largest {kept} ({largest} ops)"
                    ),
                )
            };
            self.assign(subsets[index].iter().map(|&node| graph.nodes[node]), &placement);
        }
    }

    fn assign(&mut self, ops: impl Iterator<Item = OpId>, placement: &Placement) {
        for id in ops {
            if self.is_open(id) {
                self.placements[id.index()] = placement.clone();
            }
        }
    }

    /// Constants, wrappers and terminators do not run, so they take the device of what they serve.
    fn follow_readers(&mut self, all: &[OpId]) {
        let model = self.model;
        let target = self.on_target();
        let mut is_read_on_target = vec![false; model.ops.len()];
        for &id in all.iter().filter(|id| self.placements[id.index()].device == target.device) {
            for producer in model[id].operands.iter().filter_map(|&operand| model[operand].producer)
            {
                is_read_on_target[producer.index()] = true;
            }
        }
        let idle = Placement::host(
            Cause::Weight,
            format!("it does no work of its own, and no op on the {} reads it", target.device),
        );
        for &id in all {
            if self.is_open(id) {
                let inner = ops::wrapped(model, id).map(|inner| &self.placements[inner.index()]);
                self.placements[id.index()] = inner
                    .unwrap_or(if is_read_on_target[id.index()] { &target } else { &idle })
                    .clone();
            }
        }
    }
}
