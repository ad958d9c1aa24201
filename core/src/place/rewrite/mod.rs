//! Replacing blockers with ops that the device takes, where that lowers the predicted cost.

pub(super) mod arithmetic;
mod candidates;
pub(super) mod draft;
pub(super) mod movement;
mod rank;
pub(super) mod retype;

use super::cost::{Measured, Prices};
use super::support::Support;
use super::{Profile, Scope};
use crate::edit::Editor;
use crate::ir::{Attr, BlockId, Model, OpId};
use crate::ops;
use crate::panel::Progress;
use candidates::Candidate;
use rustc_hash::FxHashMap;

/// Judging a set of rewrites takes a pass over its block. This many ops may be passed in all.
const JUDGING_WORK: usize = 60_000;

pub struct Rewritten {
    /// Ops and values that stay keep their ids.
    pub model: Model,
    pub applied: Vec<Applied>,
}

pub struct Applied {
    pub op: OpId,
    /// The new op that does its work, if any is left to do.
    pub heir: Option<OpId>,
    /// What the op became.
    pub how: &'static str,
    /// Its results round differently, beyond the rounding of f32.
    pub is_lossy: bool,
}

/// With `may_retype`, ops may also change their inference type.
pub fn rewrite(
    model: &Model,
    profile: &Profile,
    measured: &Measured,
    may_retype: bool,
    progress: Progress,
) -> Rewritten {
    let (scope, support) = (Scope::new(model), Support::new(profile));
    let (mut editor, mut applied) = (Editor::new(model.clone()), Vec::new());
    let blocks = if has_offline_plan(model) { &[] } else { &scope.blocks[..] };
    for (index, &block) in blocks.iter().enumerate() {
        let site = scope.site(model, block, &support);
        let candidates = candidates::find(&mut editor, &site, &support, may_retype);
        if candidates.is_empty() {
            continue;
        }
        let original = &model[block].ops;
        let mut judge = Judge {
            editor: &mut editor,
            scope: &scope,
            support: &support,
            measured,
            block,
            original,
        };
        let trials = (JUDGING_WORK / blocks.len().min(16) / site.graph.nodes.len()).max(3);
        let before =
            Prices::new(&site, measured).cost(&site.outcome(&|_| false).is_delegated).total();
        let mut report = |share: f32| progress((index as f32 + share) / blocks.len() as f32);
        let chosen = judge.choose(&candidates, before, trials, &mut report);
        judge.install(&chosen);
        for change in chosen.iter().flat_map(|candidate| &candidate.changes) {
            draft::release_labels(&mut editor, change.op);
            let work = change.ops.iter().copied().filter(|&op| !ops::is_constant(&editor[op]));
            let heir = work.min_by_key(|&op| {
                editor[op].name == "tfl.reshape" || ops::is_conversion(&editor[op])
            });
            applied.push(Applied {
                op: change.op,
                heir,
                how: change.how,
                is_lossy: change.is_lossy,
            });
        }
    }
    applied.sort_by_key(|applied| applied.op);
    Rewritten { model: editor.finish(), applied }
}

/// TFLite Micro's offline memory plan gives each tensor an address, so none may come or go.
fn has_offline_plan(model: &Model) -> bool {
    let metadata =
        |module: OpId| model[module].attr(crate::tflite::dialect::METADATA).and_then(Attr::as_dict);
    let mut entries = model.documents.iter().filter_map(|document| metadata(document.module));
    entries.any(|entries| entries.get("OfflineMemoryAllocation").is_some())
}

/// Predicts a block with some rewrites in it.
struct Judge<'j> {
    editor: &'j mut Editor,
    scope: &'j Scope,
    support: &'j Support<'j>,
    measured: &'j Measured,
    block: BlockId,
    original: &'j [OpId],
}

impl Judge<'_> {
    fn install(&mut self, chosen: &[&Candidate]) {
        let changes = chosen.iter().flat_map(|candidate| &candidate.changes);
        let replaced: FxHashMap<OpId, &[OpId]> =
            changes.map(|change| (change.op, &*change.ops)).collect();
        let hoisted: Vec<&OpId> = chosen.iter().flat_map(|candidate| &candidate.hoisted).collect();
        let listed = self
            .original
            .iter()
            .flat_map(|op| *replaced.get(op).unwrap_or(&std::slice::from_ref(op)));
        let ops: Vec<OpId> = hoisted
            .iter()
            .copied()
            .chain(listed.filter(|op| !hoisted.contains(op)))
            .copied()
            .collect();
        draft::claim_results(self.editor, &ops);
        self.editor.model_mut()[self.block].ops = ops;
    }

    fn cost(&mut self, chosen: &[&Candidate]) -> f64 {
        self.install(chosen);
        let site = self.scope.site(self.editor, self.block, self.support);
        Prices::new(&site, self.measured).cost(&site.outcome(&|_| false).is_delegated).total()
    }

    /// One rewrite often wins nothing until its neighbours are made too. So this starts with all,
    /// and takes back each that is not needed: one at a time, or if they are too many, by kind.
    fn choose<'c>(
        &mut self,
        candidates: &'c [Candidate],
        before: f64,
        trials: usize,
        progress: Progress,
    ) -> Vec<&'c Candidate> {
        let mut chosen: Vec<&Candidate> = candidates.iter().collect();
        let mut kinds: Vec<_> = candidates.iter().map(Candidate::kind).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let mut groups: Vec<Vec<&Candidate>> = Vec::new();
        if candidates.len() <= trials {
            groups.extend(chosen.iter().map(|&candidate| vec![candidate]));
        } else if kinds.len() > 1 {
            let of_kind = |kind| candidates.iter().filter(|one| one.kind() == kind).collect();
            groups.extend(kinds.into_iter().map(of_kind));
        }
        let (mut cost, mut left) = (self.cost(&chosen), trials.max(groups.len()));
        let total = left as f32;
        // Taking one back can make another needless, so this goes round until none is.
        let (mut index, mut needed) = (0, 0);
        while needed < groups.len() && left > 0 && groups.len() > 1 {
            index %= groups.len();
            let taken: rustc_hash::FxHashSet<_> =
                groups[index].iter().map(|one| one.changes[0].op).collect();
            let mut fewer = chosen.clone();
            fewer.retain(|one| !taken.contains(&one.changes[0].op));
            let without = self.cost(&fewer);
            if without <= cost {
                (chosen, cost, needed) = (fewer, without, 0);
                groups.remove(index);
            } else {
                (index, needed) = (index + 1, needed + 1);
            }
            left -= 1;
            progress(1.0 - left as f32 / total);
        }
        if cost < before { chosen } else { Vec::new() }
    }
}
