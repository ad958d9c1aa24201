//! A large model repeats a few forms of tensor and op, so each form is decoded only once.

use super::schema::{self, Slots};
use super::table::Table;
use crate::diagnostic::Result;
use rustc_hash::FxHashMap;

pub struct Memo<T> {
    /// The fields that are no part of a form.
    skipped: Slots,
    places: FxHashMap<Vec<u64>, usize>,
    known: Vec<T>,
    /// Of the last table that was asked for. Empty if that has no form.
    key: Vec<u64>,
}

impl<T: Clone> Memo<T> {
    pub fn new(table: &str, skipped: &[&str]) -> Self {
        let (places, known, key) = Default::default();
        Self { skipped: schema::slots(table, skipped), places, known, key }
    }

    /// `facts` are all else on which the decoded form depends.
    pub fn get(&mut self, table: Table, facts: &[u64]) -> Result<Option<T>> {
        self.key.clear();
        self.key.extend(facts);
        if !table.summarize(self.skipped, &mut self.key)? {
            self.key.clear();
        }
        Ok(self.places.get(&self.key).map(|&place| self.known[place].clone()))
    }

    /// What the last table that was asked for decodes to.
    pub fn remember(&mut self, decoded: &T) {
        const MOST_FORMS: usize = 4096;
        if !self.key.is_empty() && self.known.len() < MOST_FORMS {
            self.places.insert(self.key.clone(), self.known.len());
            self.known.push(decoded.clone());
        }
    }
}
