//! A prediction in figures: partitions, what crosses between them, and what each blocker costs.

use super::cost::{Cost, Measured, Prices, whole_nanoseconds};
use super::predict::{Site, Verdict};
use super::profile::Partitioning;
use super::support::Support;
use super::{Profile, Scope, partition};
use crate::ir::{BlockId, Model, Name, OpId};
use crate::ops;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// Finding one blocker's gain takes a pass over its block. This many nodes may be passed in all.
const RANKING_WORK: usize = 400_000;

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

/// What would be won if the target took some ops that it refuses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Gain {
    /// More ops on the target.
    pub ops: i64,
    /// Microseconds saved.
    pub cost: f64,
}

pub struct Blocker {
    pub op: OpId,
    pub reason: Name,
    /// The ops that it is blamed for stranding.
    pub stranded: usize,
    /// Of fixing it alone. None if the graph has too many blockers to try each.
    pub gain: Option<Gain>,
    /// Its index in `kinds`.
    pub kind: usize,
}

/// The blockers that run into one limit of the device.
pub struct Kind {
    pub limit: Name,
    pub ops: Vec<OpId>,
    pub gain: Option<Gain>,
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

/// One for each block with an op to place.
pub fn reports(model: &Model, profile: &Profile, measured: &Measured) -> Vec<BlockReport> {
    let (scope, support) = (Scope::new(model), Support::new(profile));
    let share = RANKING_WORK / scope.blocks.len().clamp(1, 16);
    let report = |&block: &BlockId| {
        let site = scope.site(model, block, &support);
        let (prices, outcome) = (Prices::new(&site, measured), site.outcome(&|_| false));
        let (is_delegated, nodes) = (&outcome.is_delegated, &site.graph.nodes);
        let stranded_by = site.stranded_by(&outcome);
        let coverage = cover(&site, &prices, is_delegated);
        let (blockers, kinds) = rank(&site, &prices, &coverage, &stranded_by, share);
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
    scope.blocks.iter().map(report).collect()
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

fn rank(
    site: &Site,
    prices: &Prices,
    now: &Coverage,
    stranded_by: &[Option<usize>],
    work: usize,
) -> (Vec<Blocker>, Vec<Kind>) {
    let nodes = &site.graph.nodes;
    let (mut stranded, mut host_time) = (vec![0; nodes.len()], vec![0.0; nodes.len()]);
    for (node, blamed) in stranded_by.iter().enumerate() {
        stranded[blamed.unwrap_or(node)] += usize::from(blamed.is_some());
        host_time[blamed.unwrap_or(node)] += prices.times[node][0];
    }
    let (mut blockers, mut kinds) = (Vec::new(), Vec::<Kind>::new());
    let (mut kind_of, mut by_limit) = (vec![None; nodes.len()], FxHashMap::default());
    for (node, verdict) in site.verdicts.iter().enumerate() {
        let Verdict::Refused(reason) = verdict else { continue };
        let limit = reason.rsplit_once("; ").map_or(&**reason, |(_, limit)| limit);
        // "Takes at most 4" is one limit only where it is about one thing.
        let is_about_rank = reason.contains(" has rank ");
        let kind = *by_limit.entry((limit, is_about_rank)).or_insert_with(|| {
            kinds.push(Kind { limit: reason.clone(), ops: Vec::new(), gain: None });
            kinds.len() - 1
        });
        kinds[kind].ops.push(nodes[node]);
        kind_of[node] = Some(kind);
        let (op, reason, stranded) = (nodes[node], reason.clone(), stranded[node]);
        blockers.push((node, Blocker { op, reason, stranded, gain: None, kind }));
    }
    let gain = |is_fixed: &dyn Fn(usize) -> bool| {
        let is_delegated = site.outcome(is_fixed).is_delegated;
        let on_target = is_delegated.iter().filter(|&&is_on| is_on).count();
        let cost = whole_nanoseconds(now.cost.total() - prices.cost(&is_delegated).total());
        Some(Gain { ops: on_target as i64 - now.ops_on_target as i64, cost })
    };
    let trials = (work / nodes.len().max(1)).max(2);
    // The shortlist: those that keep the most time on the host.
    blockers.sort_by(|a, b| host_time[b.0].total_cmp(&host_time[a.0]));
    for (node, blocker) in blockers.iter_mut().take(trials) {
        blocker.gain = gain(&|other| other == *node);
    }
    let mut untried = trials;
    for (_, blocker) in &blockers {
        let kind = &mut kinds[blocker.kind];
        if kind.ops.len() == 1 {
            kind.gain = blocker.gain;
        } else if kind.gain.is_none() && untried > 0 {
            kind.gain = gain(&|node| kind_of[node] == Some(blocker.kind));
            untried -= 1;
        }
    }
    let worth = |gain: Option<Gain>| gain.map_or(f64::NEG_INFINITY, |gain| gain.cost);
    let key = |blocker: &Blocker| [worth(blocker.gain), worth(kinds[blocker.kind].gain)];
    blockers.sort_by(|a, b| key(&b.1).partial_cmp(&key(&a.1)).unwrap_or(std::cmp::Ordering::Equal));
    (blockers.into_iter().map(|(_, blocker)| blocker).collect(), kinds)
}
