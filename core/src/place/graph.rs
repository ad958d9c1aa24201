//! One block as the runtime sees a subgraph: nodes in order, and what each waits for.

use super::profile::Weights;
use crate::ir::{BlockId, Model, Op, OpId, Scalar, ValueId};
use crate::ops;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{Cell, OnceCell};

/// For each node, the earlier nodes that it must run after.
#[derive(Clone, Default)]
pub struct Waits {
    nodes: Vec<usize>,
    ends: Vec<usize>,
}

impl Waits {
    pub fn push(&mut self, before: impl IntoIterator<Item = usize>) {
        self.nodes.extend(before);
        self.ends.push(self.nodes.len());
    }

    pub fn of(&self, node: usize) -> &[usize] {
        &self.nodes[node.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[node]]
    }
}

pub struct Graph<'m> {
    pub model: &'m Model,
    pub block: BlockId,
    /// Without constants and the terminator, and with wrapped ops in place of their wrappers.
    pub nodes: Vec<OpId>,
    pub waits: Waits,
    /// The nodes that give a tensor a shape that depends on data.
    pub dynamic: Vec<usize>,
    /// By wrapper or op, from `first_op` on. A block's ops have nearly consecutive ids.
    node_of: Vec<Option<u32>>,
    first_op: usize,
    /// How often nodes read a value, and the last that does.
    readers: OnceCell<FxHashMap<ValueId, (u32, OpId)>>,
    /// Results that the runtime computes once, while preparing.
    folded: FxHashSet<ValueId>,
    weights: Weights,
    /// Set when an answer depends on more than an op's form: on values, scales, readers or a
    /// required version.
    pub is_particular: Cell<bool>,
}

impl<'m> Graph<'m> {
    /// A graph of no ops, to ask about ops that are not in the block.
    pub fn empty(model: &'m Model, block: BlockId, weights: Weights) -> Self {
        let (nodes, waits, dynamic, node_of, readers, folded, is_particular) = Default::default();
        Self {
            model,
            block,
            nodes,
            waits,
            dynamic,
            node_of,
            first_op: 0,
            readers,
            folded,
            weights,
            is_particular,
        }
    }

    pub fn new(model: &'m Model, block: BlockId, weights: Weights) -> Self {
        let mut graph = Self::empty(model, block, weights);
        let ids =
            model[block].ops.iter().flat_map(|&op| [op, ops::wrapped(model, op).unwrap_or(op)]);
        let (first, last) = ids.fold((usize::MAX, 0), |(first, last), id| {
            (id.index().min(first), id.index().max(last))
        });
        (graph.first_op, graph.node_of) = (first, vec![None; (last + 1).saturating_sub(first)]);
        let (mut last_effect, mut before) = (None, Vec::new());
        for &outer in &model[block].ops {
            let id = ops::wrapped(model, outer).unwrap_or(outer);
            let (op, node) = (&model[id], graph.nodes.len());
            if ops::is_constant(op) || ops::is_terminator(op) {
                continue;
            }
            before.extend(operands(model, outer).filter_map(|operand| graph.producer(operand)));
            if ops::has_side_effects(model, op) {
                before.extend(last_effect.replace(node));
            }
            graph.waits.push(before.drain(..));
            graph.note_shapes(op, node);
            for op in [outer, id] {
                graph.node_of[op.index() - first] = Some(node as u32);
            }
            graph.nodes.push(id);
        }
        graph
    }

    pub fn node(&self, op: OpId) -> Option<usize> {
        Some((*self.node_of.get(op.index().checked_sub(self.first_op)?)?)? as usize)
    }

    pub fn producer(&self, value: ValueId) -> Option<usize> {
        self.node(self.model[value].producer?)
    }

    fn note_shapes(&mut self, op: &Op, node: usize) {
        let builtin = ops::builtin(&op.name);
        let is_known =
            |&value: &ValueId| self.is_known_early(value) || self.model[value].ty.is_none();
        let mut deciding =
            op.operands.iter().zip(&builtin.operands).filter(|(_, operand)| operand.shapes_result);
        if builtin.dynamic || deciding.any(|(value, _)| !is_known(value)) {
            self.dynamic.push(node);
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

    /// The device sees the value as a constant.
    pub fn is_constant(&self, value: ValueId) -> bool {
        let value = ops::origin(self.model, value);
        ops::is_fixed(self.model, value)
            || self.model.producer(value).is_some_and(|op| self.decodes_weight(op))
    }

    /// The device does the op's work itself, as it loads the weight.
    pub fn decodes_weight(&self, op: &Op) -> bool {
        let (model, &[stored]) = (self.model, &*op.operands) else { return false };
        let storage = model[stored].ty.storage();
        let densifies = |op: &Op| {
            op.name == "tfl.densify" && op.operands.iter().all(|&value| ops::is_fixed(model, value))
        };
        match self.weights {
            Weights::Ops => false,
            Weights::Unpacks if densifies(op) => true,
            _ if op.name != ops::DEQUANTIZE => false,
            Weights::ReadsF16 => storage == Some(Scalar::F16) && ops::is_fixed(model, stored),
            Weights::Unpacks => {
                matches!(storage, Some(Scalar::F16 | Scalar::I8))
                    && (ops::is_fixed(model, stored)
                        || model.producer(stored).is_some_and(densifies))
            }
        }
    }

    /// How often nodes read the value, and by which op if only once.
    pub fn readers(&self, value: ValueId) -> (u32, Option<&'m Op>) {
        self.is_particular.set(true);
        let readers = self.readers.get_or_init(|| {
            let mut readers: FxHashMap<_, (u32, OpId)> = FxHashMap::default();
            for &id in &self.nodes {
                for &operand in &self.model[id].operands {
                    readers.entry(ops::origin(self.model, operand)).or_insert((0, id)).0 += 1;
                }
            }
            readers
        });
        let found = readers.get(&ops::origin(self.model, value));
        found.map_or((0, None), |&(count, op)| (count, (count == 1).then(|| &self.model[op])))
    }
}

/// What an op reads, itself and in its regions.
pub fn operands(model: &Model, op: OpId) -> impl Iterator<Item = ValueId> {
    let is_plain = model[op].regions.is_empty();
    let inner = if is_plain { Vec::new() } else { model.descendants(op, |_| true) };
    [op].into_iter().chain(inner).flat_map(|op| model[op].operands.iter().copied())
}
