//! For each blocker, the first rewrite that gives only ops that the device takes.

use super::draft::{Draft, Pattern, RANK, Replacement, Twins, claim_results};
use super::{arithmetic, movement, rank, retype};
use crate::edit::Editor;
use crate::ir::{Model, Op, OpId, Scalar, ValueId};
use crate::ops;
use crate::place::graph::{self, Graph};
use crate::place::predict::{Site, Verdict};
use crate::place::support::Support;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

const EXACT: [(Pattern, &str); 22] = [
    (movement::to_reshape, "a `reshape` to a constant shape"),
    (rank::lower, "the same op in rank 4"),
    (movement::restate, "the same op at the lowest version that it needs"),
    (movement::pack, "a `concatenation`"),
    (movement::split, "a `slice` for each result"),
    (movement::slice_sizes, "a `slice` with every size spelled out"),
    (movement::slice_in_4d, "the same op in rank 4"),
    (movement::pad_in_4d, "the same op in rank 4"),
    (movement::concatenation_in_steps, "several shorter ones"),
    (movement::concatenation_in_4d, "the same op in rank 4"),
    (movement::strided_slice, "a `slice`"),
    (movement::gather_as_slices, "a `slice` for each stretch of indices"),
    (movement::gather_by_vector, "a `gather` by a vector of indices"),
    (movement::broadcast_as_tile, "a `tile`"),
    (arithmetic::equal_ranks, "the same op on operands of one rank"),
    (arithmetic::zero_bias, "the same op with a bias of zero"),
    (arithmetic::softmax, "a `mul` by beta, then a `softmax`"),
    (arithmetic::add_n, "a chain of `add`"),
    (arithmetic::sub, "a `mul` by -1, then an `add`"),
    (arithmetic::squared_difference, "a `sub`, then a `mul`"),
    (arithmetic::float_fully_connected, "a 1×1 `conv_2d`"),
    (arithmetic::float_mean, "an `average_pool_2d`"),
];

const LOSSY: [(Pattern, &str); 3] = [
    (retype::in_quantized, "the op before it in int8"),
    (arithmetic::fully_connected, "a 1×1 `conv_2d`"),
    (retype::in_float, "the same op in float"),
];

/// How often the ops of a rewrite may themselves be rewritten.
const DEPTH: usize = 2;

pub struct Change {
    pub op: OpId,
    pub ops: Vec<OpId>,
    pub how: &'static str,
    pub is_lossy: bool,
}

/// Changes that are made together or not at all, as one reads what another makes.
#[derive(Default)]
pub struct Candidate {
    pub changes: Vec<Change>,
    /// Ops that move to the start of the block.
    pub hoisted: Vec<OpId>,
}

impl Candidate {
    pub fn kind(&self) -> &'static str {
        self.changes[0].how
    }
}

struct Finder<'f> {
    editor: &'f mut Editor,
    site: &'f Site<'f>,
    support: &'f Support<'f>,
    twins: Twins,
    may_retype: bool,
}

/// An op that leads into or out of a rewritten stretch. It may stay on the host.
fn is_bridge(model: &Model, op: &Op) -> bool {
    let is_foreign = |&value: &ValueId| model[value].ty.rank() > Some(RANK);
    let gives_indices = || model[op.results[0]].ty.storage() == Some(Scalar::I32);
    ops::is_conversion(op)
        || (op.name == "tfl.reshape"
            && (op.operands.iter().chain(&op.results).any(is_foreign) || gives_indices()))
}

impl Finder<'_> {
    fn is_taken(&self, id: OpId) -> bool {
        let (op, site) = (&self.editor[id], self.site);
        let graph = Graph::empty(self.editor, site.graph.block, site.profile.weights);
        ops::is_constant(op) || self.support.check(&graph, op).is_ok()
    }

    fn replace(&mut self, id: OpId, depth: usize) -> Option<(Replacement, &'static str, bool)> {
        let exact = EXACT.iter().map(|pattern| (pattern, false));
        let lossy =
            LOSSY.iter().filter(|_| self.may_retype && depth == 0).map(|pattern| (pattern, true));
        exact.chain(lossy).collect::<Vec<_>>().into_iter().find_map(
            |(&(pattern, how), is_lossy)| {
                let drafted = Draft::run(self.editor, &self.twins, false, id, pattern)?;
                let mut whole = Replacement { ops: Vec::new(), borrowed: drafted.borrowed };
                for new in drafted.ops {
                    let op = &self.editor[new];
                    // A conversion that is only rewritten to another is no progress.
                    let may_stay =
                        is_bridge(self.editor, op) && (op.name == "tfl.reshape" || is_lossy);
                    if may_stay || self.is_taken(new) {
                        whole.ops.push(new);
                    } else {
                        let (inner, ..) =
                            (depth < DEPTH).then(|| self.replace(new, depth + 1))??;
                        whole.ops.extend(inner.ops);
                        whole.borrowed.extend(inner.borrowed);
                    }
                }
                Some((whole, how, is_lossy))
            },
        )
    }
}

pub fn find(
    editor: &mut Editor,
    site: &Site,
    support: &Support,
    may_retype: bool,
) -> Vec<Candidate> {
    let (model, graph) = (site.graph.model, &site.graph);
    let mut finder = Finder { editor, site, support, twins: Twins::default(), may_retype };
    let (mut changes, mut change_of, mut links) = (Vec::new(), FxHashMap::default(), Vec::new());
    let is_refused = |node: usize| matches!(site.verdicts[node], Verdict::Refused(_));
    for &id in model[graph.block].ops.iter().filter(|&&id| is_plain(model, id)) {
        if !graph.node(id).is_some_and(is_refused) {
            continue;
        }
        let Some((Replacement { ops, borrowed }, how, is_lossy)) = finder.replace(id, 0) else {
            continue;
        };
        links.extend(
            borrowed.iter().filter_map(|value| Some((*change_of.get(value)?, changes.len()))),
        );
        for bridge in ops.iter().map(|&new| &finder.editor[new]) {
            let is_way_out = bridge.name == ops::QUANTIZE
                || (bridge.name == "tfl.reshape"
                    && finder.editor[bridge.results[0]].ty.rank() > Some(RANK));
            if is_way_out && model[id].results.contains(&bridge.results[0]) {
                finder.twins.insert(bridge.results[0], bridge.operands[0]);
                change_of.insert(bridge.results[0], changes.len());
            }
        }
        changes.push(Change { op: id, ops, how, is_lossy });
    }
    let mut groups = UnionFind::new(changes.len());
    links.into_iter().for_each(|(a, b)| _ = groups.union(a, b));
    let mut candidates: Vec<Candidate> = changes.iter().map(|_| Candidate::default()).collect();
    for (change, group) in changes.into_iter().zip(groups.into_labeling()) {
        claim_results(editor, &change.ops);
        claim_results(editor, &[change.op]);
        candidates[group].changes.push(change);
    }
    candidates.retain(|candidate| !candidate.changes.is_empty());
    let mut taken: FxHashSet<OpId> =
        candidates.iter().flat_map(|one| &one.changes).map(|change| change.op).collect();
    let mut uses: FxHashMap<ValueId, i64> = FxHashMap::default();
    for &op in model[graph.block].ops.iter().filter(|_| !candidates.is_empty()) {
        graph::operands(model, op).for_each(|value| *uses.entry(value).or_default() += 1);
    }
    candidates
        .iter_mut()
        .for_each(|candidate| drop_unused(editor, site, &uses, &mut taken, candidate));
    candidates.extend(hoist(site, &taken));
    candidates
}

/// It stands in the block itself, and writes no tensor that already has a value.
fn is_plain(model: &Model, id: OpId) -> bool {
    let rewrites =
        |&value: &ValueId| model[value].extra.get(crate::tflite::kept::REWRITES).is_some();
    let op = &model[id];
    op.regions.is_empty()
        && op.dialect() == "tfl"
        && !op.results.iter().chain(&op.operands).any(rewrites)
}

/// Drops the bridges, and the old float ops of an island, that only the replaced ops read.
fn drop_unused(
    model: &Model,
    site: &Site,
    uses: &FxHashMap<ValueId, i64>,
    taken: &mut FxHashSet<OpId>,
    candidate: &mut Candidate,
) {
    let mut more: FxHashMap<ValueId, i64> = FxHashMap::default();
    let count = |more: &mut FxHashMap<ValueId, i64>, op: OpId, change: i64| {
        model[op].operands.iter().for_each(|&value| *more.entry(value).or_default() += change);
    };
    let is_unused = |more: &FxHashMap<ValueId, i64>, op: OpId| {
        let left = |value| uses.get(value).unwrap_or(&0) + more.get(value).unwrap_or(&0);
        model[op].results.iter().all(|value| left(value) == 0)
    };
    for change in &candidate.changes {
        count(&mut more, change.op, -1);
        change.ops.iter().for_each(|&op| count(&mut more, op, 1));
    }
    let mut orphans = Vec::new();
    for change in candidate.changes.iter_mut().rev() {
        for index in (0..change.ops.len()).rev() {
            if is_unused(&more, change.ops[index]) {
                count(&mut more, change.ops.remove(index), -1);
            }
        }
        orphans.extend(model[change.op].operands.iter().filter(|_| change.is_lossy));
    }
    while let Some(value) = orphans.pop() {
        let Some(op) = site.graph.producer(value).map(|node| site.graph.nodes[node]) else {
            continue;
        };
        if is_plain(model, op) && is_unused(&more, op) && taken.insert(op) {
            count(&mut more, op, -1);
            orphans.extend(&model[op].operands);
            candidate.changes.push(Change {
                op,
                ops: Vec::new(),
                how: "nothing: it is no longer needed",
                is_lossy: true,
            });
        }
    }
}

/// The first op decides which kind of partition the runtime makes first. If it is delegated, even
/// a host op that waits for nothing comes after it and splits the graph, so that one should lead.
fn hoist(site: &Site, taken: &FxHashSet<OpId>) -> Option<Candidate> {
    let (model, graph) = (site.graph.model, &site.graph);
    let can_lead = |&node: &usize| {
        let id = graph.nodes[node];
        site.verdicts[node] != Verdict::Accepted
            && graph.waits.of(node).is_empty()
            && is_plain(model, id)
            && model[id].name != ops::CUSTOM
            && !taken.contains(&id)
    };
    let is_direct = |node: &usize| model[graph.block].ops.contains(&graph.nodes[*node]);
    let id = graph.nodes
        [(0..graph.nodes.len()).find(can_lead).filter(|&node| node > 0).filter(is_direct)?];
    let constants = model[id].operands.iter().filter_map(|&value| model[value].producer);
    let mut hoisted: Vec<OpId> =
        constants.filter(|op| model[graph.block].ops.contains(op)).collect();
    hoisted.sort_unstable();
    hoisted.dedup();
    hoisted.push(id);
    let change = Change { op: id, ops: vec![id], how: "the same op, run first", is_lossy: false };
    Some(Candidate { changes: vec![change], hoisted })
}
