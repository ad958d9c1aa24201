//! What differs between two models. Ops are paired by name and by their place in the graph.

use super::{Function, Workspace};
use crate::ir::OpId;
use crate::layout::Node;
use crate::ops;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::hash::Hash;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// For [`super::Marks::changes`].
    pub changes: Vec<Vec<u32>>,
    /// By [`Change`].
    pub counts: [usize; 3],
    /// The first few of each kind.
    pub differences: Vec<Difference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub change: Change,
    /// The function and the op in this model, unless it was removed.
    pub place: Option<(usize, u32)>,
    pub op: String,
    pub detail: String,
}

const MOST_LISTED: usize = 200;

/// One model's side of a pairing.
struct Side<'w> {
    workspace: &'w Workspace,
    ops: Vec<OpId>,
    /// By position in `ops`: the ops that feed it, and the ops that it feeds.
    links: Vec<[Vec<usize>; 2]>,
    partners: Vec<Option<usize>>,
}

impl<'w> Side<'w> {
    fn new(workspace: &'w Workspace, function: Option<&'w Function>) -> Self {
        let model = &workspace.model;
        let ops: Vec<OpId> =
            function.into_iter().flat_map(|function| workspace.working_ops(function)).collect();
        let position: FxHashMap<OpId, usize> = ops.iter().copied().zip(0..).collect();
        let mut links = vec![[Vec::new(), Vec::new()]; ops.len()];
        for (reader, &op) in ops.iter().enumerate() {
            for &producer in model[op]
                .operands
                .iter()
                .filter_map(|&operand| position.get(&model[ops::origin(model, operand)].producer?))
            {
                links[reader][0].push(producer);
                links[producer][1].push(reader);
            }
        }
        Self { workspace, partners: vec![None; ops.len()], ops, links }
    }

    fn kind(&self, index: usize) -> &'w str {
        ops::short_name(&self.workspace.model[self.ops[index]])
    }

    fn name(&self, index: usize) -> Option<&'w str> {
        let model = &self.workspace.model;
        model[*model[self.ops[index]].results.first()?]
            .name
            .as_deref()
            .filter(|name| !name.is_empty())
    }

    /// The op with the sizes of its result and of its weights, which survive quantization.
    fn form(&self, index: usize) -> (&'w str, Vec<Option<Vec<i64>>>) {
        let (model, op) = (&self.workspace.model, &self.workspace.model[self.ops[index]]);
        let weights =
            op.operands.iter().filter_map(|&operand| ops::stored_weight(model, operand)).take(1);
        let shape = |value: crate::ir::ValueId| {
            Some(model[value].ty.shape()?.iter().map(|size| size.abs()).collect())
        };
        (
            self.kind(index),
            op.results.first().copied().into_iter().chain(weights).map(shape).collect(),
        )
    }
}

struct Pairing<'w> {
    sides: [Side<'w>; 2],
    /// Pairs whose neighbours have not been looked at.
    fresh: VecDeque<[usize; 2]>,
}

impl<'w> Pairing<'w> {
    /// Pairs, in order, the unpaired candidates that have the same key; with `only_unique`, only
    /// where each side has one.
    fn pair<K: Hash + Eq>(
        &mut self,
        candidates: [Vec<usize>; 2],
        only_unique: bool,
        key: impl Fn(&Side<'w>, usize) -> Option<K>,
    ) {
        let (mut position, mut groups) = (FxHashMap::default(), Vec::<[Vec<usize>; 2]>::new());
        for (which, side) in self.sides.iter().enumerate() {
            for &index in candidates[which].iter().filter(|&&index| side.partners[index].is_none())
            {
                let Some(key) = key(side, index) else { continue };
                let group = *position.entry(key).or_insert(groups.len());
                groups.resize_with(groups.len().max(group + 1), Default::default);
                if groups[group][which].last() != Some(&index) {
                    groups[group][which].push(index);
                }
            }
        }
        for [new, old] in
            groups.into_iter().filter(|[new, old]| !only_unique || (new.len(), old.len()) == (1, 1))
        {
            for (new, old) in new.into_iter().zip(old) {
                (self.sides[0].partners[new], self.sides[1].partners[old]) = (Some(old), Some(new));
                self.fresh.push_back([new, old]);
            }
        }
    }

    fn pair_anywhere<K: Hash + Eq>(
        &mut self,
        only_unique: bool,
        key: impl Fn(&Side<'w>, usize) -> Option<K>,
    ) {
        self.pair(
            self.sides.each_ref().map(|side| (0..side.ops.len()).collect()),
            only_unique,
            key,
        );
        while let Some(pair) = self.fresh.pop_front() {
            for direction in 0..2 {
                let around = |pairing: &Self| {
                    [0, 1].map(|which| pairing.sides[which].links[pair[which]][direction].clone())
                };
                self.pair(around(self), false, |side, index| Some(side.form(index)));
                self.pair(around(self), true, |side, index| Some(side.kind(index)));
            }
        }
    }
}

impl Workspace {
    /// This model against an earlier one. Functions are paired by name, and else the first two.
    pub fn compare(&self, earlier: &Workspace) -> Comparison {
        let mut comparison = Comparison::default();
        let mut unpaired: FxHashMap<&str, VecDeque<usize>> = FxHashMap::default();
        (0..).zip(&earlier.functions).for_each(|(index, function)| {
            unpaired.entry(&function.name).or_default().push_back(index)
        });
        let mut partners: Vec<Option<usize>> = self
            .functions
            .iter()
            .map(|function| unpaired.get_mut(function.name.as_str())?.pop_front())
            .collect();
        let mut left: Vec<usize> = unpaired.into_values().flatten().collect();
        left.sort_unstable();
        if let (Some(first @ None), Some(0)) = (partners.first_mut(), left.first()) {
            *first = Some(left.remove(0));
        }
        let pairs = (0..)
            .zip(partners)
            .map(|(index, partner)| (Some(index), partner))
            .chain(left.into_iter().map(|old| (None, Some(old))));
        for (new, old) in pairs {
            let sides = [(self, new), (earlier, old)].map(|(workspace, index)| {
                Side::new(workspace, index.map(|index: usize| &workspace.functions[index]))
            });
            let mut pairing = Pairing { sides, fresh: VecDeque::new() };
            pairing.pair_anywhere(true, |side, index| {
                Some((side.kind(index), side.name(index)?, side.form(index).1))
            });
            pairing.pair_anywhere(true, |side, index| Some((side.kind(index), side.name(index)?)));
            pairing.pair_anywhere(true, |side, index| Some(side.form(index)));
            pairing.pair_anywhere(false, |side, index| Some(side.form(index)));
            comparison.record(new, &pairing.sides);
        }
        comparison
    }
}

impl Comparison {
    fn record(&mut self, function: Option<usize>, [new, old]: &[Side; 2]) {
        let mut changes =
            function.map(|function| vec![0; new.workspace.functions[function].ops.len()]);
        let traits = |side: &Side, index: usize| {
            let (workspace, op) = (side.workspace, side.ops[index]);
            let shape = workspace.model[op]
                .results
                .first()
                .map(|&result| workspace.model[result].ty.shape_label().replace('?', "1"));
            [
                workspace.placement(op).device.to_string(),
                workspace.precision(op).label.to_string(),
                shape.unwrap_or_default(),
            ]
        };
        for (index, partner) in new.partners.iter().enumerate() {
            let (change, flag, detail) = match partner {
                None => (Change::Added, Node::ADDED, String::new()),
                Some(partner) => {
                    let pairs = traits(old, *partner).into_iter().zip(traits(new, index));
                    let differing = pairs.filter(|(before, after)| before != after);
                    let arrows = differing.map(|(before, after)| format!("{before} → {after}"));
                    (Change::Changed, Node::CHANGED, arrows.collect::<Vec<_>>().join(", "))
                }
            };
            if let Some(changes) =
                changes.as_mut().filter(|_| change == Change::Added || !detail.is_empty())
            {
                let number = new.workspace.numbers[new.ops[index].index()];
                changes[number as usize] = flag;
                self.add(Difference {
                    change,
                    place: function.map(|function| (function, number)),
                    op: new.kind(index).into(),
                    detail,
                });
            }
        }
        for index in (0..old.ops.len()).filter(|&index| old.partners[index].is_none()) {
            self.add(Difference {
                change: Change::Removed,
                place: None,
                op: old.kind(index).into(),
                detail: old.workspace.op_label(old.ops[index]),
            });
        }
        self.changes.extend(changes);
    }

    fn add(&mut self, difference: Difference) {
        let count = &mut self.counts[difference.change as usize];
        *count += 1;
        self.differences.extend((*count <= MOST_LISTED).then_some(difference));
    }
}
