//! Who reads each value, and what users call it.

use crate::diagnostic::{Error, Result};
use crate::ir::{Model, Op, OpId, ValueId};
use crate::ops;
use rustc_hash::{FxHashMap, FxHashSet};

/// One name for each tensor of the source model.
#[derive(Default)]
pub struct Names {
    of_value: FxHashMap<ValueId, String>,
    values: FxHashMap<String, ValueId>,
}

impl Names {
    /// A name that an earlier function has taken gets this function's name before it.
    pub fn add(&mut self, function: &str, name: &str, value: ValueId) {
        // Settings hold one name to a line.
        let mut name = name.replace(['\n', '\r'], " ");
        while self.values.contains_key(&name) {
            name = format!("{function}#{}:{name}", value.index());
        }
        self.values.insert(name.clone(), value);
        self.of_value.insert(value, name);
    }

    pub fn name(&self, value: ValueId) -> Option<&str> {
        self.of_value.get(&value).map(String::as_str)
    }

    pub fn value(&self, name: &str) -> Result<ValueId> {
        let missing = || Error::new(format!("the model has no tensor `{name}`"));
        self.values.get(name).copied().ok_or_else(missing)
    }
}

pub struct Graph {
    /// Every op of every function, in order.
    pub ops: Vec<OpId>,
    readers: Vec<Vec<OpId>>,
}

/// It hands on an outlier or a rounding error as it gets it, so that keeping its neighbours in
/// higher precision helps only if it is kept too.
pub fn passes_on(op: &Op) -> bool {
    ops::shares_scale(op)
        || op.name.starts_with("tfl.relu")
        || matches!(op.name.as_str(), "tfl.leaky_relu" | "tfl.prelu" | "tfl.mean")
}

/// The operands that hold real numbers and are computed at run time.
pub fn activations<'m>(model: &'m Model, op: &'m Op) -> impl Iterator<Item = ValueId> {
    op.operands
        .iter()
        .copied()
        .filter(|&value| is_real(model, value) && ops::stored_weight(model, value).is_none())
}

pub fn is_real(model: &Model, value: ValueId) -> bool {
    model[value].ty.is_float() || model[value].ty.quantized().is_some()
}

pub fn outputs(model: &Model, function: OpId) -> &[ValueId] {
    model.terminator(function).map_or(&[], |last| &last.operands)
}

impl Graph {
    pub fn new(model: &Model) -> Self {
        let modules = model.documents.iter().map(|document| document.module);
        let ops: Vec<OpId> =
            modules.flat_map(|module| model.descendants(module, |_| true)).collect();
        let mut readers = vec![Vec::new(); model.values.len()];
        for &id in &ops {
            model[id].operands.iter().for_each(|value| readers[value.index()].push(id));
        }
        Self { ops, readers }
    }

    pub fn readers(&self, value: ValueId) -> &[OpId] {
        &self.readers[value.index()]
    }

    /// The op and its readers, through those that only pass values on, in the model's order.
    pub fn with_readers(&self, model: &Model, first: OpId) -> Vec<OpId> {
        let readers = |id: OpId| {
            let readers = model[id].results.iter().flat_map(|&result| self.readers(result));
            readers.copied().filter(|&reader| !ops::is_terminator(&model[reader])).collect()
        };
        reach(
            first,
            |id| if id == first || passes_on(&model[id]) { readers(id) } else { Vec::new() },
        )
    }
}

/// All that `next` leads to from `first`, and `first`, sorted.
pub fn reach<T: Copy + Ord + std::hash::Hash>(first: T, next: impl Fn(T) -> Vec<T>) -> Vec<T> {
    let (mut seen, mut pending) = (FxHashSet::from_iter([first]), vec![first]);
    while let Some(item) = pending.pop() {
        pending.extend(next(item).into_iter().filter(|&found| seen.insert(found)));
    }
    let mut all: Vec<T> = seen.into_iter().collect();
    all.sort_unstable();
    all
}
