//! Spares a model that is quantized many times the rounding of the same weights.

use super::{Encoded, Encoding, Keep, Key, Task, encode};
use crate::diagnostic::Result;
use crate::ir::{Constant, ValueId};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, MutexGuard};

/// Of one model's weights. The default remembers none.
#[derive(Default)]
pub struct Encodings(Option<Mutex<FxHashMap<Key, Encoded>>>);

impl Encodings {
    pub fn remembered() -> Self {
        Self(Some(Mutex::default()))
    }

    /// As [`Task::encode`].
    pub(super) fn of_task(&self, task: &Task, keep: Keep) -> Result<Option<Encoded>> {
        match self.get(task.key) {
            None => Ok(task.encode(keep)?.inspect(|encoded| self.put(task.key, encoded))),
            known => Ok(known),
        }
    }

    /// As [`encode`], of the constant `weight`, which has these values.
    pub(super) fn of_weight(
        &self,
        (weight, values): (ValueId, &Arc<Constant>),
        encoding: Encoding,
        axis: usize,
    ) -> Result<Encoded> {
        let key = Key::integers(weight, encoding, axis);
        let fresh =
            || encode(values, encoding, axis, Keep::Bytes).inspect(|new| self.put(key, new));
        self.get(key).map_or_else(fresh, Ok)
    }

    fn get(&self, key: Key) -> Option<Encoded> {
        self.known()?.get(&key).cloned()
    }

    fn put(&self, key: Key, encoded: &Encoded) {
        if let Some(mut known) = self.known() {
            known.insert(key, encoded.clone());
        }
    }

    fn known(&self) -> Option<MutexGuard<'_, FxHashMap<Key, Encoded>>> {
        self.0.as_ref()?.lock().ok()
    }
}
