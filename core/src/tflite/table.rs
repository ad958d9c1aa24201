//! Reads flatbuffer tables from a file without loading it. The `flatbuffers` crate needs the
//! whole buffer in memory, weights included.

use super::pages::Pages;
use super::schema::{self, Field, Kind, Slots, TableDef};
use crate::diagnostic::{Error, Result};
use crate::ir::{Attr, Attributes, Blob, Name, Scalar};
use crate::{fail, limits};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

pub struct Flatbuffer {
    pub file: Blob,
    pages: RefCell<Pages>,
    budget: Cell<u64>,
    end: Cell<u64>,
    unknown: RefCell<BTreeSet<String>>,
}

impl Flatbuffer {
    pub fn new(file: Blob) -> Self {
        Self {
            budget: limits::decoded_bytes(file.len()).into(),
            pages: Pages::new(file.clone()).into(),
            file,
            end: 0.into(),
            unknown: RefCell::default(),
        }
    }

    pub fn root(&self, name: &str) -> Result<Table<'_>> {
        self.table(self.follow(0)?, name)
    }

    /// The end of the last byte that anything read so far refers to.
    pub fn end(&self) -> u64 {
        self.end.get()
    }

    /// The fields and tables met so far that the schema lacks.
    pub fn unknown(&self) -> Vec<String> {
        self.unknown.borrow().iter().cloned().collect()
    }

    pub fn is_exhausted(&self) -> bool {
        self.budget.get() == 0
    }

    /// Refers to bytes without reading them.
    pub fn blob(&self, start: u64, len: u64) -> Result<Blob> {
        let blob = self.file.slice(start, len)?;
        self.end.set(self.end().max(start + len));
        Ok(blob)
    }

    pub fn spend(&self, bytes: u64) -> Result<()> {
        self.budget.set(self.budget.get().saturating_sub(bytes));
        if self.is_exhausted() {
            fail!("the file is damaged: its tables refer to far more data than it holds");
        }
        Ok(())
    }

    /// `look` must not read the file itself.
    #[inline]
    fn with<T>(&self, start: u64, len: u64, look: impl FnOnce(&[u8]) -> T) -> Result<T> {
        if start.saturating_add(len) > self.end() {
            self.blob(start, len)?;
        }
        let mut pages = self.pages.borrow_mut();
        Ok(look(if len == 0 { &[] } else { pages.get(start, len)? }))
    }

    fn bits(&self, at: u64, size: usize) -> Result<u64> {
        self.with(at, size as u64, |bytes| match *bytes {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        })
    }

    /// These places are about to be read, in this order.
    pub fn expect(&self, places: &[u64]) -> Result<()> {
        let mut pages = self.pages.borrow_mut();
        match places.first() {
            Some(&first) if first < self.file.len() && !pages.holds(first) => {
                pages.read_ahead(places)
            }
            _ => Ok(()),
        }
    }

    fn follow(&self, at: u64) -> Result<u64> {
        Ok(at + self.bits(at, 4)?)
    }

    fn table(&self, at: u64, name: &str) -> Result<Table<'_>> {
        let def = schema::table(name).expect("the schema defines each table that it names");
        self.table_of(at, def)
    }

    fn table_of(&self, at: u64, def: &'static TableDef) -> Result<Table<'_>> {
        let damaged =
            || Error::new(format!("the file is damaged: no {} table at byte {at}", def.name));
        let vtable =
            at.checked_add_signed(-i64::from(self.bits(at, 4)? as i32)).ok_or_else(damaged)?;
        let header = self.bits(vtable, 4)?;
        let slots = (header as u16).checked_sub(4).ok_or_else(damaged)? as usize / 2;
        self.spend(4 + (slots as u64).saturating_sub(SLOTS as u64))?;
        let mut offsets = [0u16; SLOTS];
        self.with(vtable + 4, 2 * slots.min(SLOTS) as u64, |bytes| {
            let stored = bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair));
            offsets.iter_mut().zip(stored).for_each(|(offset, stored)| *offset = stored);
        })?;
        let known = def.fields.last().map_or(0, |field| field.slot + 1);
        for slot in known..slots {
            if self.bits(vtable + 4 + 2 * slot as u64, 2)? != 0 {
                self.unknown.borrow_mut().insert(format!("field {slot} of the {} table", def.name));
                break;
            }
        }
        self.end.set(self.end().max((at + (header >> 16)).min(self.file.len())));
        Ok(Table { file: self, at, def, offsets })
    }
}

/// More than any table in the schema has.
const SLOTS: usize = 20;

#[derive(Clone, Copy)]
pub struct Table<'f> {
    file: &'f Flatbuffer,
    at: u64,
    pub def: &'static TableDef,
    offsets: [u16; SLOTS],
}

impl<'f> Table<'f> {
    fn field(&self, name: &str) -> &'static Field {
        self.def.field(name).expect("the schema defines each field that the reader names")
    }

    fn slot(&self, slot: usize) -> Option<u64> {
        Some(self.at + u64::from(self.offsets[slot])).filter(|&at| at != self.at)
    }

    pub fn has(&self, name: &str) -> bool {
        self.slot(self.field(name).slot).is_some()
    }

    fn target(&self, field: &Field) -> Result<Option<u64>> {
        self.slot(field.slot).map(|at| self.file.follow(at)).transpose()
    }

    /// The start and length of a vector. An absent one is empty.
    fn vector(&self, field: &Field) -> Result<(u64, u64)> {
        let Some(at) = self.target(field)? else { return Ok((0, 0)) };
        Ok((at + 4, self.file.bits(at, 4)?))
    }

    /// The start and length in bytes of a vector that is about to be decoded.
    fn claim(&self, field: &Field) -> Result<(u64, u64)> {
        let (start, count) = self.vector(field)?;
        let len = count * field.item_bytes();
        if start + len > self.file.end() {
            self.file.blob(start, len)?;
        }
        self.file.spend(len)?;
        limits::UNPACKED_BYTES.check(len)?;
        Ok((start, len))
    }

    /// Where a table or a vector lies.
    pub fn place_of(&self, name: &str) -> Option<u64> {
        self.target(self.field(name)).ok()?
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        let field = self.field(name);
        match (field.kind, self.slot(field.slot)) {
            (Kind::Scalar(scalar, _), Some(at)) => {
                Ok(scalar.integer(self.file.bits(at, scalar.bytes())?) as i64)
            }
            _ => Ok(field.default),
        }
    }

    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        let mut ints = Vec::new();
        self.read_ints(name, &mut ints).map(|()| ints)
    }

    /// Appends them. Floats come as their bits.
    pub fn read_ints(&self, name: &str, ints: &mut Vec<i64>) -> Result<()> {
        let field = self.field(name);
        let Kind::Scalars(scalar) = field.kind else { return Ok(()) };
        let (start, len) = self.claim(field)?;
        self.file.with(start, len, |bytes| match scalar {
            Scalar::I32 => ints
                .extend(bytes.as_chunks().0.iter().map(|&int| i64::from(i32::from_le_bytes(int)))),
            _ if scalar.is_float() => ints.extend(scalar.patterns(bytes).map(|bits| bits as i64)),
            _ => ints.extend(scalar.patterns(bytes).map(|bits| scalar.integer(bits) as i64)),
        })
    }

    /// `look` must not read the file itself.
    pub fn with_string<T>(&self, name: &str, look: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let field = self.field(name);
        let (start, len) = self.claim(field)?;
        self.slot(field.slot).map(|_| self.file.with(start, len, look)).transpose()
    }

    pub fn string(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.with_string(name, <[u8]>::to_vec)
    }

    pub fn text(&self, name: &str) -> Result<Option<Name>> {
        Ok(self.string(name)?.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    /// A vector of numbers, left in the file.
    pub fn blob(&self, name: &str) -> Result<Blob> {
        let field = self.field(name);
        let (start, count) = self.vector(field)?;
        self.file.blob(start, count * field.item_bytes())
    }

    /// A table, or the one in a union.
    pub fn table(&self, name: &str) -> Result<Option<Table<'f>>> {
        self.table_in(self.field(name))
    }

    fn table_in(&self, field: &Field) -> Result<Option<Table<'f>>> {
        let Some(at) = self.target(field)? else { return Ok(None) };
        let table = match field.kind {
            Kind::Union(union) => {
                let tag = self.slot(field.slot - 1).map_or(Ok(0), |at| self.file.bits(at, 1))?;
                match schema::case_name(union, tag as i64) {
                    Some("NONE") => return Ok(None),
                    Some(table) => table,
                    None => {
                        self.file.unknown.borrow_mut().insert(format!("table {tag} of {union}"));
                        return Ok(None);
                    }
                }
            }
            Kind::Table(table) => table,
            _ => return Ok(None),
        };
        self.file.table(at, table).map(Some)
    }

    pub fn tables(&self, name: &str) -> Result<Tables<'f>> {
        let field = self.field(name);
        let (start, count) = self.vector(field)?;
        self.file.spend(self.file.blob(start, 4 * count)?.len())?;
        let item = if let Kind::Tables(item) = field.kind { schema::table(item) } else { None };
        Ok(Tables { file: self.file, def: item.expect("the field holds tables"), start, count })
    }

    /// Any field as an attribute. A union is a dictionary with its table's name as the one key.
    pub fn attr(&self, name: &str) -> Result<Option<Attr>> {
        let field = self.field(name);
        let Some(at) = self.slot(field.slot) else { return Ok(None) };
        Ok(match field.kind {
            Kind::Scalar(Scalar::BOOL, _) => Some((self.file.bits(at, 1)? != 0).into()),
            Kind::Scalar(scalar, _) if scalar.is_float() => {
                Some(Attr::Number(self.file.bits(at, scalar.bytes())?, scalar))
            }
            Kind::Scalar(scalar, _) => Some(Attr::int(self.int(name)?, scalar)),
            Kind::String => self.string(name)?.map(|bytes| Attr::Str(bytes.into())),
            Kind::Scalars(Scalar::U8) => Some(self.blob(name)?.into()),

            Kind::Scalars(scalar) => Some(Attr::ints(self.ints(name)?, scalar)),
            Kind::Table(_) => {
                self.table(name)?.map(|table| table.rest(&[])).transpose()?.map(Attr::Dict)
            }
            Kind::Union(_) => match self.table(name)? {
                Some(table) => {
                    Some(Attr::Dict([(table.def.name, Attr::Dict(table.rest(&[])?))].into()))
                }
                None => None,
            },
            Kind::Tables(_) => {
                let dicts =
                    self.tables(name)?.iter().map(|table| Ok(Attr::Dict(table?.rest(&[])?)));
                Some(Attr::Array(dicts.collect::<Result<_>>()?))
            }
        })
    }

    /// The fields that are present and not at their default, but for those that the caller reads.
    pub fn rest(&self, read: &[&str]) -> Result<Attributes> {
        let mut entries = Vec::new();
        for field in self.def.fields.iter().filter(|field| self.slot(field.slot).is_some()) {
            if !read.contains(&field.name)
                && let Some(attr) = self.attr(field.name)?
                && attr.as_int() != Some(field.default)
            {
                entries.push((Name::new_static(field.name), attr));
            }
        }
        Ok(entries.into())
    }

    /// Appends to `key` all that the table says, but for the fields in `skipped`. Tables with one key
    /// decode alike. False if it holds too much to be worth remembering.
    pub fn summarize(&self, skipped: Slots, key: &mut Vec<u64>) -> Result<bool> {
        const LONGEST_VECTOR: u64 = 16;
        key.push(std::ptr::from_ref(self.def).addr() as u64);
        for field in self.def.fields.iter().filter(|field| skipped >> field.slot & 1 == 0) {
            let Some(at) = self.slot(field.slot) else { continue };
            key.push(field.slot as u64);
            match field.kind {
                Kind::Scalar(scalar, _) => key.push(self.file.bits(at, scalar.bytes())?),
                Kind::Scalars(scalar) if scalar != Scalar::U8 => {
                    let (start, count) = self.vector(field)?;
                    if count > LONGEST_VECTOR {
                        return Ok(false);
                    }
                    key.push(count);
                    self.file.spend(count)?;
                    self.file.with(start, count * field.item_bytes(), |bytes| {
                        key.extend(scalar.patterns(bytes))
                    })?;
                }
                Kind::Table(_) | Kind::Union(_) => match self.table_in(field)? {
                    Some(inner) if inner.summarize(0, key)? => {}
                    _ => return Ok(false),
                },
                _ => return Ok(false),
            }
        }
        key.push(u64::MAX);
        Ok(true)
    }
}

#[derive(Clone, Copy)]
pub struct Tables<'f> {
    file: &'f Flatbuffer,
    def: &'static TableDef,
    start: u64,
    count: u64,
}

impl<'f> Tables<'f> {
    pub fn len(self) -> usize {
        self.count as usize
    }

    pub fn iter(self) -> impl Iterator<Item = Result<Table<'f>>> {
        const BATCH: u64 = 1 << 16;
        let mut places: Vec<u64> = Vec::new();
        (0..self.count).map(move |index| {
            let (first, position) = (self.start + 4 * index, (index % BATCH) as usize);
            if position == 0 {
                places.clear();
                self.file.with(first, 4 * BATCH.min(self.count - index), |bytes| {
                    let offsets = (first..).step_by(4).zip(Scalar::I32.patterns(bytes));
                    places.extend(offsets.map(|(at, offset)| at + offset));
                })?;
            }
            let Some(&at) = places.get(position) else { fail!("its list cannot be read") };
            self.file.expect(&places[position..])?;
            self.file.table_of(at, self.def)
        })
    }
}
