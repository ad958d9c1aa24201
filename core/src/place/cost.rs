//! Estimates of time, from MACs, bytes moved and a price per partition.

use super::graph::{self, Graph};
use super::partition;
use super::predict::Site;
use super::profile::Costs;
use crate::ir::{Model, Op, OpId, Type, ValueId};
use crate::ops;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// The microseconds that ops were measured to take on the host.
pub type Measured = FxHashMap<OpId, f64>;

/// In microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Cost {
    pub host: f64,
    pub device: f64,
    pub transfer: f64,
    pub partitions: f64,
}

impl Cost {
    pub fn total(&self) -> f64 {
        whole_nanoseconds(self.host + self.device + self.transfer + self.partitions)
    }

    pub fn add(&mut self, other: Self) {
        self.host += other.host;
        self.device += other.device;
        self.transfer += other.transfer;
        self.partitions += other.partitions;
    }
}

/// Rounding each part makes sums equal in whatever order they are taken.
pub fn whole_nanoseconds(microseconds: f64) -> f64 {
    (microseconds * 1e3).round() / 1e3
}

/// A dynamic size counts as 1.
pub fn elements(ty: &Type) -> f64 {
    ty.shape()
        .unwrap_or_default()
        .iter()
        .map(|size| size.unsigned_abs() as f64)
        .product::<f64>()
        .min(1e18)
}

pub fn bytes(ty: &Type) -> f64 {
    let bits = |(scalar, parts): (crate::ir::Scalar, usize)| match scalar.bits() {
        1 => 8.0,
        bits => f64::from(bits) * parts as f64,
    };
    (elements(ty) * ty.layout().map_or(0.0, bits) / 8.0).ceil()
}

/// A weight, stored or decoded, or a state. It reaches the device once, while the model loads.
pub fn is_resident(model: &Model, value: ValueId) -> bool {
    ops::stored_weight(model, value).is_some()
}

impl Costs {
    /// On the host, and on the device.
    pub fn times(&self, model: &Model, op: &Op) -> [f64; 2] {
        if !op.results.is_empty() && op.results.iter().all(|&value| is_resident(model, value)) {
            return [0.0; 2];
        }
        let is_quantized =
            op.operands.iter().take(3).any(|&value| model[value].ty.quantized().is_some());
        let (macs, bytes) = (ops::multiply_accumulates(model, op) as f64, bytes_touched(model, op));
        [&self.host, &self.device].map(|speed| {
            let rate =
                if is_quantized { speed.quantized_macs_per_us } else { speed.float_macs_per_us };
            whole_nanoseconds(speed.op_us + macs / rate + bytes / speed.bytes_per_us)
        })
    }

    pub fn transfer(&self, bytes: f64) -> f64 {
        self.transfer_bytes_per_us.map_or(0.0, |rate| whole_nanoseconds(bytes / rate))
    }
}

fn bytes_touched(model: &Model, op: &Op) -> f64 {
    let sum = |values: &[ValueId]| values.iter().map(|&value| bytes(&model[value].ty)).sum::<f64>();
    match op.name.strip_prefix("tfl.").unwrap_or_default() {
        "shape" | "rank" => 0.0,
        // These read only as much as they give.
        "gather" | "gather_nd" | "embedding_lookup" | "slice" | "strided_slice" | "reshape"
        | "squeeze" | "expand_dims" => 2.0 * sum(&op.results),
        _ => sum(&op.operands) + sum(&op.results),
    }
}

/// A tensor that is made anew in each run, and the nodes at its ends.
pub struct Flow {
    pub value: ValueId,
    pub bytes: f64,
    /// None for an input, which starts on the host.
    pub from: Option<usize>,
    pub readers: Vec<usize>,
    /// An output ends on the host.
    pub is_output: bool,
}

pub fn flows(graph: &Graph) -> Vec<Flow> {
    let model = graph.model;
    let (mut flows, mut flow_of) = (Vec::<Flow>::new(), FxHashMap::default());
    flow_of.reserve(graph.nodes.len());
    let last = model[graph.block].ops.last().filter(|&&last| ops::is_terminator(&model[last]));
    let readers = graph.nodes.iter().enumerate().map(|(node, op)| (Some(node), op));
    for (reader, &op) in readers.chain(last.map(|last| (None, last))) {
        for value in graph::operands(model, op).map(|value| ops::origin(model, value)) {
            if is_resident(model, value) || model[value].ty.is_control() {
                continue;
            }
            let index = *flow_of.entry(value).or_insert_with(|| {
                let (bytes, from) = (bytes(&model[value].ty), graph.producer(value));
                flows.push(Flow { value, bytes, from, readers: Vec::new(), is_output: false });
                flows.len() - 1
            });
            match reader {
                Some(_) if flows[index].readers.last() == reader.as_ref() => {}
                Some(node) => flows[index].readers.push(node),
                None => flows[index].is_output = true,
            }
        }
    }
    flows
}

/// What each part of a site costs, wherever it runs.
pub struct Prices<'s> {
    site: &'s Site<'s>,
    /// By node: on the host, and on the device.
    pub times: Vec<[f64; 2]>,
    pub flows: Vec<Flow>,
}

impl<'s> Prices<'s> {
    pub fn new(site: &'s Site<'s>, measured: &Measured) -> Self {
        let (model, costs) = (site.graph.model, &site.profile.costs);
        let times = site.graph.nodes.iter().map(|id| {
            let [host, device] = costs.times(model, &model[*id]);
            [measured.get(id).map_or(host, |&time| whole_nanoseconds(time)), device]
        });
        Self { site, times: times.collect(), flows: flows(&site.graph) }
    }

    pub fn cost(&self, is_delegated: &[bool]) -> Cost {
        let (costs, mut cost) = (&self.site.profile.costs, Cost::default());
        for (&[host, device], &is_delegated) in self.times.iter().zip(is_delegated) {
            if is_delegated { cost.device += device } else { cost.host += host }
        }
        // A tensor pays once, however many ops on the other side read it.
        for flow in &self.flows {
            let starts_on_device = flow.from.is_some_and(|node| is_delegated[node]);
            if (starts_on_device && flow.is_output)
                || flow.readers.iter().any(|&node| is_delegated[node] != starts_on_device)
            {
                cost.transfer += costs.transfer(flow.bytes);
            }
        }
        let count = partition::count(is_delegated, &self.site.graph.waits);
        Cost { partitions: count as f64 * whole_nanoseconds(costs.partition_us), ..cost }
    }
}
