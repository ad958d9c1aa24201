//! What each blocker costs, found by predicting the block again without it.

use super::cost::{Prices, whole_nanoseconds};
use super::predict::{Outcome, Site, Verdict};
use super::report::Coverage;
use crate::ir::{Name, OpId};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// What would be won if the target took some ops that it refuses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Gain {
    /// More ops on the target.
    pub ops: i64,
    /// Microseconds saved.
    pub cost: f64,
}

/// A gain is None where the graph has too many blockers to try each.
pub struct Blocker {
    pub op: OpId,
    pub reason: Name,
    /// The ops that it is blamed for stranding.
    pub stranded: usize,
    /// Of fixing it alone.
    pub gain: Option<Gain>,
    /// How many blockers stand in one gap between partitions, if several do, and the gain of all.
    pub gap: Option<(usize, Gain)>,
    /// Its index among the kinds.
    pub kind: Option<usize>,
}

/// The blockers that run into one limit of the device.
pub struct Kind {
    /// The reason of the first.
    pub limit: Name,
    pub ops: Vec<OpId>,
    pub gain: Option<Gain>,
}

impl Blocker {
    pub fn new(op: OpId, reason: Name) -> Self {
        Self { op, reason, stranded: 0, gain: None, gap: None, kind: None }
    }

    /// The time saved for each op that is fixed: it alone, or its whole gap.
    pub fn worth(&self) -> f64 {
        let shared = self.gap.map(|(count, gain)| gain.cost / count as f64);
        self.gain.map(|gain| gain.cost).into_iter().chain(shared).fold(f64::NEG_INFINITY, f64::max)
    }
}

/// The worthiest first. `work` is the number of nodes that each sort of trial may pass in all.
pub fn rank(
    site: &Site,
    prices: &Prices,
    now: &Coverage,
    outcome: &Outcome,
    stranded_by: &[Option<usize>],
    work: usize,
) -> (Vec<Blocker>, Vec<Kind>) {
    let nodes = &site.graph.nodes;
    let (mut stranded, mut host_time) = (vec![0; nodes.len()], vec![0.0; nodes.len()]);
    for (node, blamed) in stranded_by.iter().enumerate() {
        stranded[blamed.unwrap_or(node)] += usize::from(blamed.is_some());
        host_time[blamed.unwrap_or(node)] += prices.times[node][0];
    }
    let gap_of = |node: usize| outcome.split.as_ref().map_or(0, |split| split.runs[node]);
    let (mut blockers, mut kinds) = (Vec::new(), Vec::<Kind>::new());
    let (mut kind_of, mut by_limit) = (vec![None; nodes.len()], FxHashMap::default());
    let mut gaps: FxHashMap<usize, (usize, Option<Gain>)> = FxHashMap::default();
    for (node, verdict) in site.verdicts.iter().enumerate() {
        let Verdict::Refused(reason) = verdict else { continue };
        let limit = reason.rsplit_once("; ").map_or(&**reason, |(_, limit)| limit);
        // "Takes only 0" is one limit only where it is about one attribute.
        let attribute = reason.strip_prefix('`').and_then(|rest| rest.split('`').next());
        let kind = *by_limit.entry((limit, attribute)).or_insert_with(|| {
            kinds.push(Kind { limit: reason.clone(), ops: Vec::new(), gain: None });
            kinds.len() - 1
        });
        kinds[kind].ops.push(nodes[node]);
        kind_of[node] = Some(kind);
        gaps.entry(gap_of(node)).or_default().0 += 1;
        let blocker = Blocker::new(nodes[node], reason.clone());
        blockers.push((node, Blocker { stranded: stranded[node], kind: Some(kind), ..blocker }));
    }
    let gain = |is_fixed: &dyn Fn(usize) -> bool| {
        let is_delegated = site.outcome(is_fixed).is_delegated;
        let on_target = is_delegated.iter().filter(|&&is_on| is_on).count();
        let cost = whole_nanoseconds(now.cost.total() - prices.cost(&is_delegated).total());
        Some(Gain { ops: on_target as i64 - now.ops_on_target as i64, cost })
    };
    let mut trials = [(work / nodes.len().max(1)).max(1); 3];
    let mut has_trial =
        |sort: usize| trials[sort].checked_sub(1).map(|left| trials[sort] = left).is_some();
    // The shortlist: those that keep the most time on the host.
    blockers.sort_by(|a, b| host_time[b.0].total_cmp(&host_time[a.0]));
    for (node, blocker) in &mut blockers {
        if has_trial(0) {
            blocker.gain = gain(&|other| other == *node);
        }
        let kind = &mut kinds[blocker.kind.unwrap_or(0)];
        if kind.ops.len() == 1 {
            kind.gain = blocker.gain;
        } else if kind.gain.is_none() && has_trial(1) {
            kind.gain = gain(&|other| kind_of[other] == blocker.kind);
        }
        let (count, shared) = gaps.entry(gap_of(*node)).or_default();
        if *count > 1 && shared.is_none() && has_trial(2) {
            *shared = gain(&|other| gap_of(other) == gap_of(*node));
        }
        blocker.gap = shared.map(|gain| (*count, gain));
    }
    let mut blockers: Vec<Blocker> = blockers.into_iter().map(|(_, blocker)| blocker).collect();
    blockers.sort_by(|a, b| b.worth().total_cmp(&a.worth()));
    (blockers, kinds)
}
