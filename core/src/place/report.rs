//! A prediction in figures: partitions, what crosses between them, and what each blocker costs.

pub use super::blockers::{Blocker, Gain, Kind};
use super::cost::{Cost, Measured, Prices, whole_nanoseconds};
use super::predict::{Site, Verdict};
use super::profile::Partitioning;
use super::support::Support;
use super::{Placement, Profile, Scope, blockers, partition};
use crate::ir::{BlockId, Model, Name, OpId};
use crate::ops;

use serde::Serialize;

/// Finding one blocker's gain takes a pass over its block. This many nodes may be passed in all.
const RANKING_WORK: usize = 200_000;

/// How much of a model runs on the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Coverage {
    pub ops: usize,
    pub ops_on_target: usize,
    pub macs: u64,
    pub macs_on_target: u64,
    /// On the target.
    pub partitions: usize,
    pub blockers: usize,
    pub stranded: usize,
    #[serde(skip)]
    pub cost: Cost,
    /// With no delegate, in microseconds.
    #[serde(skip)]
    pub host_only: f64,
}

impl Coverage {
    /// From 0 to 1. Of the ops, if the model has no MACs.
    pub fn mac_share(&self) -> f32 {
        match self.macs {
            0 => self.op_share(),
            macs => (self.macs_on_target as f64 / macs as f64) as f32,
        }
    }

    pub fn op_share(&self) -> f32 {
        self.ops_on_target as f32 / self.ops.max(1) as f32
    }

    pub fn add(&mut self, other: &Self) {
        self.ops += other.ops;
        self.ops_on_target += other.ops_on_target;
        self.macs = self.macs.saturating_add(other.macs);
        self.macs_on_target = self.macs_on_target.saturating_add(other.macs_on_target);
        self.partitions += other.partitions;
        self.blockers += other.blockers;
        self.stranded += other.stranded;
        self.cost.add(other.cost);
        self.host_only += other.host_only;
    }
}

/// Ops that run together on one device.
#[derive(Clone, Default)]
pub struct Partition {
    pub device: Name,
    /// Only TAC parts ops by it.
    pub inference_type: Option<ops::InferenceType>,
    pub ops: Vec<OpId>,
    /// Of the tensors that it reads from the other side, and that the other side reads from it.
    pub bytes_in: u64,
    pub bytes_out: u64,
    /// Of its ops alone.
    pub cost: f64,
}

pub struct BlockReport {
    pub block: BlockId,
    pub coverage: Coverage,
    /// In the order in which they run.
    pub partitions: Vec<Partition>,
    /// The most rewarding first.
    pub blockers: Vec<Blocker>,
    pub kinds: Vec<Kind>,
    /// Each stranded op, and the blocker to blame.
    pub stranded: Vec<(OpId, OpId)>,
    /// Each op's microseconds where it runs.
    pub times: Vec<(OpId, f64)>,
}

/// The whole model's figures, with each function counted once.
pub fn coverage(model: &Model, profile: &Profile) -> Coverage {
    let (scope, support, mut total) =
        (Scope::new(model), Support::new(profile), Coverage::default());
    for &block in &scope.blocks {
        let site = scope.site(model, block, &support);
        let prices = Prices::new(&site, &Measured::default());
        total.add(&cover(&site, &prices, &site.outcome(&|_| false).is_delegated));
    }
    total
}

/// By op: why the target refuses it. None for one that it takes, even if that is then stranded.
pub fn refusals(model: &Model, profile: &Profile) -> Vec<Option<Name>> {
    let (scope, support) = (Scope::new(model), Support::new(profile));
    let mut reasons = vec![None; model.ops.len()];
    for site in scope.blocks.iter().map(|&block| scope.site(model, block, &support)) {
        for (id, verdict) in site.graph.nodes.iter().zip(site.verdicts) {
            if let Verdict::Refused(reason) = verdict {
                reasons[id.index()] = Some(reason);
            }
        }
    }
    reasons
}

/// The cap that gives the lowest cost, and that cost. Of equal ones, the lowest.
pub fn best_cap(model: &Model, profile: &Profile, measured: &Measured) -> (usize, f64) {
    const CAPS: [usize; 8] = [1, 2, 3, 4, 6, 8, 16, 64];
    let (scope, support, mut costs) = (Scope::new(model), Support::new(profile), [0.0; CAPS.len()]);
    for &block in &scope.blocks {
        let site = scope.site(model, block, &support);
        let prices = Prices::new(&site, measured);
        for (max, cost) in CAPS.into_iter().zip(&mut costs) {
            let policy = Partitioning { max: Some(max), ..profile.partitions.clone() };
            *cost += prices.cost(&site.outcome_under(&policy, &|_| false).is_delegated).total();
        }
    }
    CAPS.into_iter()
        .zip(costs.map(whole_nanoseconds))
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .unwrap_or_default()
}

/// What [`super::place`] gives, and a report for each block with an op to place.
pub fn predict(
    model: &Model,
    profile: &Profile,
    measured: &Measured,
    number: &dyn Fn(OpId) -> usize,
) -> (Vec<Placement>, Vec<BlockReport>) {
    let (scope, support) = (Scope::new(model), Support::new(profile));
    let mut placements = scope.declared();
    let share = RANKING_WORK / scope.blocks.len().clamp(1, 16);
    let report = |&block: &BlockId| {
        let site = scope.site(model, block, &support);
        let (prices, outcome) = (Prices::new(&site, measured), site.outcome(&|_| false));
        let (is_delegated, nodes) = (&outcome.is_delegated, &site.graph.nodes);
        site.explain(&outcome, number, &mut placements);
        let stranded_by = site.stranded_by(&outcome);
        let coverage = cover(&site, &prices, is_delegated);
        let (blockers, kinds) =
            blockers::rank(&site, &prices, &coverage, &outcome, &stranded_by, share);
        let blamed = nodes.iter().zip(stranded_by).filter_map(|(&op, by)| Some((op, nodes[by?])));
        let time = |node: usize| (nodes[node], prices.times[node][usize::from(is_delegated[node])]);
        BlockReport {
            block,
            coverage,
            partitions: partitions(&site, &prices, is_delegated),
            blockers,
            kinds,
            stranded: blamed.collect(),
            times: (0..nodes.len()).map(time).collect(),
        }
    };
    let reports = scope.blocks.iter().map(report).collect();
    scope.follow_readers(model, &mut placements);
    (placements, reports)
}

fn cover(site: &Site, prices: &Prices, is_delegated: &[bool]) -> Coverage {
    let model = site.graph.model;
    let mut coverage = Coverage {
        partitions: partition::count(is_delegated, &site.graph.waits),
        cost: prices.cost(is_delegated),
        host_only: prices.times.iter().map(|[host, _]| host).sum(),
        ..Coverage::default()
    };
    for ((&id, verdict), &is_on) in site.graph.nodes.iter().zip(&site.verdicts).zip(is_delegated) {
        let macs = ops::multiply_accumulates(model, &model[id]);
        coverage.add(&Coverage {
            ops: 1,
            ops_on_target: is_on.into(),
            macs,
            macs_on_target: if is_on { macs } else { 0 },
            blockers: matches!(verdict, Verdict::Refused(_)).into(),
            stranded: (*verdict == Verdict::Accepted && !is_on).into(),
            ..Coverage::default()
        });
    }
    coverage
}

/// The runtime splits the graph again once it has chosen the ops, so host runs may merge.
fn partitions(site: &Site, prices: &Prices, is_delegated: &[bool]) -> Vec<Partition> {
    let runs = partition::runs(is_delegated, &site.graph.waits);
    let mut partitions = vec![Partition::default(); runs.iter().max().map_or(0, |last| last + 1)];
    let devices = [super::HOST, &site.profile.device].map(Name::from);
    for (node, &id) in site.graph.nodes.iter().enumerate() {
        let (partition, side) = (&mut partitions[runs[node]], usize::from(is_delegated[node]));
        partition.device = devices[side].clone();
        partition.ops.push(id);
        partition.cost = whole_nanoseconds(partition.cost + prices.times[node][side]);
    }
    let mut reading = Vec::new();
    for flow in &prices.flows {
        let (starts_on_device, bytes) =
            (flow.from.is_some_and(|node| is_delegated[node]), flow.bytes);
        let across = flow.readers.iter().filter(|&&node| is_delegated[node] != starts_on_device);
        reading.extend(across.map(|&node| runs[node]));
        reading.sort_unstable();
        reading.dedup();
        let add = |total: &mut u64| *total = total.saturating_add(bytes as u64);
        let leaves = !reading.is_empty() || (starts_on_device && flow.is_output);
        if let Some(node) = flow.from.filter(|_| leaves) {
            add(&mut partitions[runs[node]].bytes_out);
        }
        reading.drain(..).for_each(|run| add(&mut partitions[run].bytes_in));
    }
    partitions
}
