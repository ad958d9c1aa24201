//! Changing a model. Edits are noted as they come and applied in one pass, so that any number of
//! them takes linear time. Ids stay valid: nothing leaves an arena.

use crate::ir::{
    Attr, Constant, Data, Model, Name, Op, OpId, Slot, Type, TypeKind, Value, ValueId,
};
use crate::ops;
use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::format_smolstr;
use std::collections::BTreeMap;

const METADATA: &str = "tfl.metadata";
/// Entries that name ops and tensors by index, and so are wrong after an edit. Runtimes work both
/// out for themselves where they are absent.
pub const INDEXED_METADATA: [&str; 2] = ["model_control_dependencies", "OfflineMemoryAllocation"];

/// Reads as its model. Until [`Editor::finish`], blocks list the ops that they had at the start.
pub struct Editor {
    model: Model,
    first_new_op: usize,
    /// By value, at the start.
    was_used: Vec<bool>,
    inserted: FxHashMap<Place, Vec<OpId>>,
    removed: FxHashSet<OpId>,
    retyped: FxHashSet<ValueId>,
    /// Each value with the one whose name it takes if that one goes.
    heirs: BTreeMap<ValueId, ValueId>,
    /// Each name in use, with the last number that was put after it.
    names: Option<FxHashMap<Name, u32>>,
    next_tensor: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Before(OpId),
    After(OpId),
    /// Just after the value's producer, or at the start of the block whose argument it is.
    Following(ValueId),
}

impl std::ops::Deref for Editor {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}

impl Editor {
    pub fn new(model: Model) -> Self {
        let mut was_used = vec![false; model.values.len()];
        let operands = model.blocks.iter().flat_map(|block| &block.ops);
        operands.flat_map(|&op| &model[op].operands).for_each(|used| was_used[used.index()] = true);
        let slots = model.values.iter().filter_map(|value| value.slot);
        Self {
            first_new_op: model.ops.len(),
            next_tensor: slots.map(|slot| slot.tensor.saturating_add(1)).max().unwrap_or(0),
            model,
            was_used,
            inserted: FxHashMap::default(),
            removed: FxHashSet::default(),
            retyped: FxHashSet::default(),
            heirs: BTreeMap::new(),
            names: None,
        }
    }

    /// A new tensor. A number is put after its name if that is taken.
    pub fn tensor(&mut self, name: &str, ty: Type) -> ValueId {
        let values = &self.model.values;
        let names = self.names.get_or_insert_with(|| {
            values.iter().filter_map(|value| Some((value.name.clone()?, 0))).collect()
        });
        let (stem, mut name) = (name, Name::from(name));
        while names.contains_key(&name) {
            let number = names.entry(stem.into()).or_default();
            *number += 1;
            name = format_smolstr!("{stem}_{number}");
        }
        names.insert(name.clone(), 0);
        self.model.add_value(Value { name: Some(name), ..Value::new(ty) })
    }

    /// A new tensor with the name of `like` and then `suffix`.
    pub fn tensor_like(&mut self, like: ValueId, suffix: &str, ty: Type) -> ValueId {
        let stem = self[like].name.as_deref().filter(|name| !name.is_empty()).unwrap_or("tensor");
        self.tensor(&format!("{stem}{suffix}"), ty)
    }

    /// Ops at one place keep the order in which they came. A place may be beside a new op.
    pub fn insert(&mut self, place: Place, op: Op) -> OpId {
        let place = match place {
            Place::Following(value) => self[value].producer.map_or(place, Place::After),
            _ => place,
        };
        let id = self.model.add_op(op);
        self.inserted.entry(place).or_default().push(id);
        id
    }

    /// Inserts an op with one operand and no options, such as a `tfl.dequantize`.
    pub fn convert(&mut self, place: Place, name: &str, from: ValueId, to: ValueId) -> OpId {
        self.insert(place, Op { operands: [from].into(), results: [to].into(), ..Op::new(name) })
    }

    /// Gives a new tensor its constant op, and returns the tensor.
    pub fn define(&mut self, place: Place, tensor: ValueId, data: Data) -> ValueId {
        let ty = &self[tensor].ty;
        let name = if ty.quantized().is_some() { ops::QUANTIZED_CONST } else { ops::CONST };
        let properties = [("value", Constant { ty: ty.stored(), data }.into())].into();
        self.insert(place, Op { results: [tensor].into(), properties, ..Op::implicit(name, []) });
        tensor
    }

    pub fn constant(&mut self, place: Place, name: &str, ty: Type, data: Data) -> ValueId {
        let tensor = self.tensor(name, ty);
        self.define(place, tensor, data)
    }

    /// A constant that can stand wherever `old` does. If `old` ends up unused, the first such
    /// constant takes its name and its place in the file.
    pub fn recode(&mut self, old: ValueId, suffix: &str, ty: Type, data: Data) -> ValueId {
        let tensor = self.tensor_like(old, suffix, ty);
        self.heirs.insert(tensor, self.original(old));
        self.define(Place::Following(old), tensor, data)
    }

    /// The constant that this one was [recoded](Self::recode) from, or itself.
    pub fn original(&self, value: ValueId) -> ValueId {
        self.heirs.get(&value).copied().unwrap_or(value)
    }

    /// Gives a new constant a tensor index, by which others can name it. It is never dropped.
    /// Tensors with the same `buffer` and the same bytes are stored once.
    pub fn pin(&mut self, tensor: ValueId, buffer: u32) -> u32 {
        let index = self.next_tensor;
        self.next_tensor += 1;
        self.model[tensor].slot = Some(Slot { tensor: index, buffer });
        index
    }

    /// To change an op in place. Its version is worked out again.
    pub fn op_mut(&mut self, id: OpId) -> &mut Op {
        refresh_version(&mut self.model[id]);
        &mut self.model[id]
    }

    /// For what no other method covers. Types that change here refresh no version.
    pub fn model_mut(&mut self) -> &mut Model {
        &mut self.model
    }

    /// The op keeps its version unless the operand's type changes.
    pub fn set_operand(&mut self, id: OpId, index: usize, value: ValueId) {
        if self[self[id].operands[index]].ty != self[value].ty {
            refresh_version(&mut self.model[id]);
        }
        self.model[id].operands[index] = value;
    }

    /// Puts `op` in the place and under the id of another. Give it the old op's results, and their
    /// users, names and signature entries stay as they are.
    pub fn replace(&mut self, id: OpId, op: Op) {
        op.results.iter().for_each(|&result| self.model[result].producer = Some(id));
        self.model[id] = op;
    }

    /// Its results must end up unused, or be those of another op.
    pub fn remove(&mut self, id: OpId) {
        self.removed.insert(id);
    }

    /// Also forgets the quantization fields that the file kept for the old type.
    pub fn retype(&mut self, value: ValueId, ty: Type) {
        self.model[value].extra.remove("quantization");
        self.model[value].ty = ty;
        self.retyped.insert(value);
    }

    /// Swaps names and places in the file. A value that becomes a function's input or output in
    /// place of another needs this, so that users and signatures still find it.
    pub fn swap_identity(&mut self, a: ValueId, b: ValueId) {
        let (name, slot) = (self[a].name.clone(), self[a].slot);
        self.model[a].name = std::mem::replace(&mut self.model[b].name, name);
        self.model[a].slot = std::mem::replace(&mut self.model[b].slot, slot);
    }

    /// Applies the edits, drops the ops that they left unused, and brings versions, `qtype`
    /// attributes and function types up to date.
    pub fn finish(mut self) -> Model {
        if !(self.inserted.is_empty() && self.removed.is_empty() && self.retyped.is_empty()) {
            self.drop_stale_metadata();
        }
        self.splice();
        let modules = self.documents.iter().map(|document| document.module);
        let all: Vec<OpId> = modules.flat_map(|root| self.descendants(root, |_| true)).collect();
        let dead = self.dead_ops(&all);
        for block in &mut self.model.blocks {
            block.ops.retain(|op| !dead[op.index()]);
        }
        let mut inherited = FxHashSet::default();
        let heirs = std::mem::take(&mut self.heirs).into_iter();
        for (heir, old, slot) in
            Vec::from_iter(heirs.map(|(heir, old)| (heir, old, self[old].slot)))
        {
            let is_gone = |value: ValueId| self[value].producer.is_some_and(|op| dead[op.index()]);
            if is_gone(old) && !is_gone(heir) && inherited.insert(old) {
                self.swap_identity(heir, old);
            } else if let Some(Slot { buffer: buffer @ 1.., .. }) = slot.filter(|_| !is_gone(heir))
            {
                // So that subgraphs which shared the old constant share each of its new forms.
                self.pin(heir, buffer);
            }
        }
        all.into_iter().filter(|op| !dead[op.index()]).for_each(|id| self.update_types(id));
        self.model
    }

    fn drop_stale_metadata(&mut self) {
        for module in self.documents.iter().map(|document| document.module).collect::<Vec<_>>() {
            let attributes = &mut self.model[module].attributes;
            if let Some(mut entries) = attributes.get(METADATA).and_then(Attr::as_dict).cloned() {
                INDEXED_METADATA.iter().for_each(|name| _ = entries.remove(name));
                attributes.set(METADATA, Attr::Dict(entries));
            }
        }
    }

    fn splice(&mut self) {
        let mut take = |place| self.inserted.remove(&place).unwrap_or_default();
        for block in &mut self.model.blocks {
            let first = block.arguments.iter().flat_map(|&value| take(Place::Following(value)));
            let listed = first.chain(std::mem::take(&mut block.ops));
            // Each op comes up twice: to bring in its neighbours, then to be placed.
            let mut pending: Vec<(OpId, bool)> = listed.map(|op| (op, false)).collect();
            pending.reverse();
            while let Some((op, is_ready)) = pending.pop() {
                if is_ready {
                    block.ops.extend(Some(op).filter(|op| !self.removed.contains(op)));
                    continue;
                }
                pending.extend(take(Place::After(op)).into_iter().rev().map(|op| (op, false)));
                pending.push((op, true));
                pending.extend(take(Place::Before(op)).into_iter().rev().map(|op| (op, false)));
            }
        }
    }

    /// By op. What was unused from the start stays: tensors that no op lists hold blockwise
    /// scales and an LSTM's intermediates.
    fn dead_ops(&self, all: &[OpId]) -> Vec<bool> {
        let mut uses = vec![0u32; self.values.len()];
        all.iter().flat_map(|&op| &self[op].operands).for_each(|value| uses[value.index()] += 1);
        let mut dead = vec![false; self.ops.len()];
        self.removed.iter().for_each(|op| dead[op.index()] = true);
        for &id in all.iter().rev() {
            let op = &self[id];
            let had_purpose = |value: &ValueId| match self.was_used.get(value.index()) {
                Some(&was_used) => was_used,
                None => id.index() < self.first_new_op || self[*value].slot.is_none(),
            };
            if op.results.iter().all(|value| uses[value.index()] == 0)
                && op.results.iter().any(had_purpose)
                && op.regions.is_empty()
                && op.name != ops::CUSTOM
                && !ops::has_side_effects(self, op)
            {
                dead[id.index()] = true;
                op.operands.iter().for_each(|value| uses[value.index()] -= 1);
            }
        }
        dead
    }

    fn update_types(&mut self, id: OpId) {
        let op = &self.model[id];
        let is_retyped = op.operands.iter().chain(&op.results).any(|v| self.retyped.contains(v));
        let has_qtype = matches!(op.name.as_str(), ops::QUANTIZED_CONST | "tfl.quantize");
        let attr = match op.attr("function_type").and_then(Attr::as_type) {
            Some(old) if op.is_function() => self.terminator(id).and_then(|last| {
                let (inputs, results) =
                    (self.types(self.arguments(id)), self.types(&last.operands));
                let new = Type::from(TypeKind::Function { inputs, results });
                (new != *old).then_some(("function_type", new))
            }),
            _ if has_qtype && (is_retyped || op.attr("qtype").is_none()) => {
                op.results.first().map(|&result| ("qtype", self[result].ty.clone()))
            }
            _ => None,
        };
        let op = &mut self.model[id];
        if let Some((key, ty)) = attr {
            op.attributes.remove(key);
            op.properties.set(key, Attr::Type(ty));
        }
        if is_retyped {
            refresh_version(op);
        }
    }
}

/// Forgets the version that the file gave the op, so that it gets the one that it now needs.
pub fn refresh_version(op: &mut Op) {
    op.attributes.remove(ops::VERSION);
}
