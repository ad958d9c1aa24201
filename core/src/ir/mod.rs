//! One MLIR-shaped model for both file formats.
//!
//! Ops, values and blocks live in arenas and are named by typed ids. Types and attributes are
//! immutable and shared.

mod attr;
mod blob;
mod constant;
mod scalar;
mod sparsity;
mod types;

pub use attr::{Attr, Attributes};
pub use blob::{Blob, Source};
pub use constant::{Constant, Data};
pub use scalar::{Float, Scalar, Sign};
pub use smol_str::SmolStr as Name;
pub use sparsity::{Indices, Level, Sparsity};
pub use types::{DYNAMIC, Granularity, Quantized, Scales, Type, TypeKind};

use std::ops::{Index, IndexMut};

pub const MODULE: &str = "builtin.module";
pub const FUNCTION: &str = "func.func";
pub const RETURN: &str = "func.return";
pub const CALL: &str = "func.call";
/// In a block argument's `extra`: the text inside its `loc(...)`.
pub const LOCATION: &str = "location";

#[derive(Clone, Default)]
pub struct Model {
    pub documents: Vec<Document>,
    pub ops: Vec<Op>,
    pub values: Vec<Value>,
    pub blocks: Vec<Block>,
}

/// A top-level module. A text holds several when it is split by `// -----`.
#[derive(Clone)]
pub struct Document {
    pub module: OpId,
    /// Alias definitions as written, for attributes and types that are kept as text.
    pub aliases: Vec<Blob>,
    /// The `{-# ... #-}` section as written.
    pub resources: Option<Blob>,
}

#[derive(Clone, Default)]
pub struct Op {
    pub name: Name,
    pub operands: Box<[ValueId]>,
    /// Consecutive ids.
    pub results: Box<[ValueId]>,
    /// What defines the op: `<{...}>` in MLIR, the options table in TFLite.
    pub properties: Attributes,
    pub attributes: Attributes,
    pub regions: Box<[Region]>,
    pub successors: Box<[BlockId]>,
    /// The text inside `loc(...)`.
    pub location: Option<Name>,
    /// Where the op starts in the source text.
    pub offset: Option<usize>,
    /// The file does not list this op, as with a TFLite constant or an elided terminator.
    pub implicit: bool,
    /// The op's own text, where its syntax is not fully known.
    pub verbatim: Option<Box<Verbatim>>,
}

/// An op's text after its results, cut around its regions.
#[derive(Clone)]
pub struct Verbatim {
    pub pieces: Vec<Blob>,
    /// Per region: the pieces already name the entry block's arguments.
    pub binds_arguments: Vec<bool>,
}

pub type Region = Vec<BlockId>;

#[derive(Clone, Default)]
pub struct Block {
    pub label: Option<Name>,
    pub arguments: Vec<ValueId>,
    pub ops: Vec<OpId>,
}

#[derive(Clone)]
pub struct Value {
    pub ty: Type,
    /// None for a block argument.
    pub producer: Option<OpId>,
    /// The tensor's name.
    pub name: Option<Name>,
    /// What the source text calls it, such as `%0#1`.
    pub label: Option<Name>,
    /// Where a TFLite file kept it.
    pub slot: Option<Slot>,
    /// What its type cannot say, and a block argument's location.
    pub extra: Attributes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub tensor: u32,
    pub buffer: u32,
}

impl Value {
    pub fn new(ty: Type) -> Self {
        let extra = Attributes::default();
        Self { ty, producer: None, name: None, label: None, slot: None, extra }
    }
}

macro_rules! arena {
    ($id:ident, $item:ty, $field:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(u32);

        impl $id {
            /// The id `count` places after this one.
            pub fn plus(self, count: usize) -> Self {
                Self(self.0 + count as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for Model {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        }

        impl IndexMut<$id> for Model {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id.index()]
            }
        }
    };
}

arena!(OpId, Op, ops);
arena!(ValueId, Value, values);
arena!(BlockId, Block, blocks);

impl Op {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn implicit(name: &str, operands: impl Into<Box<[ValueId]>>) -> Self {
        Self { operands: operands.into(), implicit: true, ..Self::new(name) }
    }

    pub fn dialect(&self) -> &str {
        self.name.split_once('.').map_or("", |(dialect, _)| dialect)
    }

    /// A property or an attribute: older texts do not tell them apart.
    pub fn attr(&self, name: &str) -> Option<&Attr> {
        self.properties.get(name).or_else(|| self.attributes.get(name))
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.attr(name)?.as_int()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.attr(name)?.as_str()
    }

    pub fn all_attrs(&self) -> impl Iterator<Item = &(Name, Attr)> {
        self.properties.iter().chain(self.attributes.iter())
    }

    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = BlockId> {
        self.regions.iter().flatten().copied()
    }

    pub fn is_function(&self) -> bool {
        self.operands.is_empty() && self.results.is_empty() && is_function(&self.name)
    }
}

pub fn is_function(op_name: &str) -> bool {
    op_name.ends_with(".func") || op_name == "vhlo.func_v1"
}

impl Model {
    /// Adds an op and makes it the producer of its results.
    pub fn add_op(&mut self, op: Op) -> OpId {
        let id = OpId(self.ops.len() as u32);
        for &result in &op.results {
            self[result].producer = Some(id);
        }
        self.ops.push(op);
        id
    }

    pub fn add_value(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        ValueId(self.values.len() as u32 - 1)
    }

    pub fn add_values(&mut self, types: impl IntoIterator<Item = Type>) -> Box<[ValueId]> {
        types.into_iter().map(|ty| self.add_value(Value::new(ty))).collect()
    }

    pub fn add_block(&mut self, arguments: Vec<ValueId>, ops: Vec<OpId>) -> BlockId {
        self.blocks.push(Block { label: None, arguments, ops });
        BlockId(self.blocks.len() as u32 - 1)
    }

    pub fn value_id(&self, index: usize) -> Option<ValueId> {
        (index < self.values.len()).then_some(ValueId(index as u32))
    }

    pub fn types(&self, values: &[ValueId]) -> Vec<Type> {
        values.iter().map(|&value| self[value].ty.clone()).collect()
    }

    pub fn producer(&self, value: ValueId) -> Option<&Op> {
        self[value].producer.map(|op| &self[op])
    }

    /// The ops directly inside an op's regions.
    pub fn children(&self, op: OpId) -> impl DoubleEndedIterator<Item = OpId> {
        self[op].blocks().flat_map(|block| self[block].ops.iter().copied())
    }

    /// Every op below `root` in source order, without entering the ops that `enter` refuses.
    pub fn descendants(&self, root: OpId, enter: impl Fn(&Op) -> bool) -> Vec<OpId> {
        let mut found = Vec::new();
        let mut pending: Vec<OpId> = self.children(root).rev().collect();
        while let Some(op) = pending.pop() {
            found.push(op);
            if !self[op].regions.is_empty() && enter(&self[op]) {
                pending.extend(self.children(op).rev());
            }
        }
        found
    }

    /// The arguments of an op's first block.
    pub fn arguments(&self, op: OpId) -> &[ValueId] {
        self[op].blocks().next().map_or(&[], |block| &self[block].arguments)
    }

    /// The last op of an op's last block.
    pub fn terminator(&self, op: OpId) -> Option<&Op> {
        self.children(op).next_back().map(|last| &self[last])
    }
}
