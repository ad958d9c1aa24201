//! One block as the runtime sees a subgraph: nodes in order, and what each waits for.

use crate::ir::{BlockId, Model, Op, OpId, ValueId};
use crate::ops;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Graph<'m> {
    pub model: &'m Model,
    /// Without constants and the terminator, and with wrapped ops in place of their wrappers.
    pub nodes: Vec<OpId>,
    /// From a node to one that must run after it.
    pub edges: Vec<(usize, usize)>,
    /// The first node that gives a tensor a shape that depends on data.
    pub dynamic: Option<usize>,
    /// The one node that reads a value, or None if there are several.
    readers: FxHashMap<ValueId, Option<OpId>>,
    /// Results that the runtime computes once, while preparing.
    folded: FxHashSet<ValueId>,
}

impl<'m> Graph<'m> {
    pub fn new(model: &'m Model, block: BlockId) -> Self {
        let mut graph = Self {
            model,
            nodes: Vec::new(),
            edges: Vec::new(),
            dynamic: None,
            readers: FxHashMap::default(),
            folded: FxHashSet::default(),
        };
        let mut node_of = FxHashMap::default();
        let mut last_effect = None;
        for &outer in &model[block].ops {
            let id = ops::wrapped(model, outer).unwrap_or(outer);
            let (op, node) = (&model[id], graph.nodes.len());
            if ops::is_constant(op) || ops::is_terminator(op) {
                continue;
            }
            let inner =
                if op.regions.is_empty() { Vec::new() } else { model.descendants(outer, |_| true) };
            let operands = [outer]
                .into_iter()
                .chain(inner)
                .chain([id].into_iter().filter(|&id| id != outer))
                .flat_map(|op| &model[op].operands);
            let before =
                operands.filter_map(|&operand| node_of.get(&model[operand].producer?).copied());
            graph.edges.extend(before.map(|before| (before, node)));
            if ops::has_side_effects(model, op) {
                graph.edges.extend(last_effect.replace(node).map(|before| (before, node)));
            }
            for &operand in &op.operands {
                graph
                    .readers
                    .entry(ops::origin(model, operand))
                    .and_modify(|reader| *reader = None)
                    .or_insert(Some(id));
            }
            graph.note_shapes(op, node);
            node_of.insert(outer, node);
            graph.nodes.push(id);
        }
        graph
    }

    fn note_shapes(&mut self, op: &Op, node: usize) {
        let builtin = ops::builtin(&op.name);
        let is_known =
            |&value: &ValueId| self.is_known_early(value) || self.model[value].ty.is_none();
        let mut deciding =
            op.operands.iter().zip(&builtin.operands).filter(|(_, operand)| operand.shapes_result);
        if builtin.dynamic || deciding.any(|(value, _)| !is_known(value)) {
            self.dynamic.get_or_insert(node);
        } else if matches!(op.name.as_str(), "tfl.shape" | "tfl.rank")
            || (builtin.folds && op.operands.iter().all(is_known))
        {
            self.folded.extend(&op.results);
        }
    }

    /// The value is there before the first run.
    pub fn is_known_early(&self, value: ValueId) -> bool {
        let value = ops::origin(self.model, value);
        ops::is_fixed(self.model, value) || self.folded.contains(&value)
    }

    pub fn only_reader(&self, value: ValueId) -> Option<&'m Op> {
        self.readers
            .get(&ops::origin(self.model, value))
            .copied()
            .flatten()
            .map(|op| &self.model[op])
    }
}
