//! Spares a model that is quantized many times the reading and rounding of the same constants.

use super::activations::Span;
use super::sums::Sums;
use super::{Encoded, Encoding, FloatWeight, Keep, Key, Task, encode, encode_as};
use crate::diagnostic::Result;
use crate::edit::Editor;
use crate::ir::{Quantized, ValueId};
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard};

/// Of one model's constants. The default remembers only their sums.
pub struct Encodings {
    weights: Memory<Key, Encoded>,
    /// The first that each was given.
    given: Memory<ValueId, Encoded>,
    spans: Memory<ValueId, Span>,
    /// Few weights have them, and each is asked for twice, so they are always remembered.
    sums: Memory<(ValueId, usize), Arc<Sums>>,
}

impl Default for Encodings {
    fn default() -> Self {
        Self { weights: Memory(None), given: Memory(None), spans: Memory(None), sums: Memory::on() }
    }
}

impl Encodings {
    pub fn remembered() -> Self {
        Self { weights: Memory::on(), given: Memory::on(), spans: Memory::on(), sums: Memory::on() }
    }

    /// As [`Task::encode`].
    pub(super) fn of_task(&self, task: &Task, keep: Keep) -> Result<Option<Encoded>> {
        match self.weights.get(task.key) {
            None => Ok(task.encode(keep)?.inspect(|new| self.weights.put(task.key, new))),
            known => Ok(known),
        }
    }

    /// As [`encode`].
    pub(super) fn of_weight(
        &self,
        editor: &Editor,
        weight: &FloatWeight,
        encoding: Encoding,
        axis: usize,
    ) -> Result<Encoded> {
        let key = Key::integers(editor.original(weight.stored), encoding, axis);
        self.weights.get_or(key, || encode(&weight.values, encoding, axis, Keep::Bytes))
    }

    /// As [`encode_as`].
    pub(super) fn of_constant(
        &self,
        editor: &Editor,
        constant: &FloatWeight,
        ty: &Quantized,
    ) -> Result<Encoded> {
        let fresh = || encode_as(&constant.values, ty, Keep::Bytes);
        let first = self.given.get_or(editor.original(constant.stored), fresh)?;
        if first.ty.quantized() == Some(ty) { Ok(first) } else { fresh() }
    }

    /// As [`Sums::of`].
    pub(super) fn sums(
        &self,
        editor: &Editor,
        weight: &FloatWeight,
        axis: usize,
    ) -> Result<Arc<Sums>> {
        self.sums.get_or((editor.original(weight.stored), axis), || {
            Sums::of(&weight.values, axis).map(Arc::new)
        })
    }

    /// As [`FloatWeight::span`].
    pub(super) fn span(&self, editor: &Editor, constant: &FloatWeight) -> Result<Span> {
        self.spans.get_or(editor.original(constant.stored), || constant.span())
    }
}

struct Memory<K, V>(Option<Mutex<FxHashMap<K, V>>>);

impl<K: Copy + Eq + Hash, V: Clone> Memory<K, V> {
    fn on() -> Self {
        Self(Some(Mutex::default()))
    }

    fn get_or(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        self.get(key).map_or_else(|| make().inspect(|new| self.put(key, new)), Ok)
    }

    fn get(&self, key: K) -> Option<V> {
        self.known()?.get(&key).cloned()
    }

    fn put(&self, key: K, value: &V) {
        if let Some(mut known) = self.known() {
            known.insert(key, value.clone());
        }
    }

    fn known(&self) -> Option<MutexGuard<'_, FxHashMap<K, V>>> {
        self.0.as_ref()?.lock().ok()
    }
}
