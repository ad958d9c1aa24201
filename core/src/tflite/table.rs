//! Reads flatbuffer tables from a file without loading it. The `flatbuffers` crate needs the
//! whole buffer in memory, weights included.

use super::schema::{self, Field, Kind, TableDef};
use crate::diagnostic::{Error, Result};
use crate::ir::{Attr, Attributes, Blob, Name, Scalar};
use crate::{fail, limits};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

const PAGE: u64 = 1 << 12;
/// Reads grow to this many pages while they move through the file in one direction.
const LONGEST_RUN: u64 = 512;
/// Reading moves on through the file, so old pages are dropped once there are this many.
const MOST_PAGES: usize = 3072;

pub struct Flatbuffer {
    pub file: Blob,
    pages: RefCell<rustc_hash::FxHashMap<u64, Box<[u8]>>>,
    run: Cell<u64>,
    budget: Cell<u64>,
    end: Cell<u64>,
    unknown: RefCell<BTreeSet<String>>,
}

impl Flatbuffer {
    pub fn new(file: Blob) -> Self {
        Self {
            budget: limits::decoded_bytes(file.len()).into(),
            file,
            pages: RefCell::default(),
            run: 1.into(),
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

    fn read(&self, start: u64, mut buffer: &mut [u8]) -> Result<()> {
        let len = buffer.len() as u64;
        if start.saturating_add(len) > self.end() {
            self.blob(start, len)?;
        }
        let (mut at, mut pages) = (start, self.pages.borrow_mut());
        while !buffer.is_empty() {
            let Some(page) = pages.get(&(at / PAGE)) else {
                self.load(&mut pages, at / PAGE)?;
                continue;
            };
            let page = &page[(at % PAGE) as usize..];
            let (filled, rest) = buffer.split_at_mut(page.len().min(buffer.len()));
            filled.copy_from_slice(&page[..filled.len()]);
            at += filled.len() as u64;
            buffer = rest;
        }
        Ok(())
    }

    fn load(&self, pages: &mut rustc_hash::FxHashMap<u64, Box<[u8]>>, page: u64) -> Result<()> {
        let is_loaded = |page: u64| pages.contains_key(&page);
        let near =
            |step: fn(u64, u64) -> u64| (1..=4).any(|distance| is_loaded(step(page, distance)));
        let (forward, backward) = (near(u64::wrapping_sub), near(u64::wrapping_add));
        let run = if forward || backward { (4 * self.run.get()).min(LONGEST_RUN) } else { 1 };
        self.run.set(run);
        let (mut first, mut last) = (page, page);
        while last - first + 1 < run {
            match forward {
                true if !is_loaded(last + 1) => last += 1,
                false if first > 0 && !is_loaded(first - 1) => first -= 1,
                _ => break,
            }
        }
        let end = ((last + 1) * PAGE).min(self.file.len());
        let bytes = self.file.slice(first * PAGE, end - first * PAGE)?.to_vec()?;
        if pages.len() > MOST_PAGES {
            pages.clear();
        }
        pages.extend((first..).zip(bytes.chunks(PAGE as usize).map(Box::from)));
        Ok(())
    }

    fn bits(&self, at: u64, size: usize) -> Result<u64> {
        // Most of opening a large model is spent here.
        if at.saturating_add(8) <= self.end()
            && let Some(page) = self.pages.borrow().get(&(at / PAGE))
            && let Some(bytes) = page[(at % PAGE) as usize..].first_chunk()
        {
            return Ok(u64::from_le_bytes(*bytes) & (u64::MAX >> (64 - 8 * size)));
        }
        let mut bytes = [0; 8];
        self.read(at, &mut bytes[..size])?;
        Ok(u64::from_le_bytes(bytes))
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
        self.read(vtable + 4, bytemuck::cast_slice_mut(&mut offsets[..slots.min(SLOTS)]))?;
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

    fn vector_bytes(&self, field: &Field, item_size: usize) -> Result<Vec<u8>> {
        let (start, count) = self.vector(field)?;
        let len = self.file.blob(start, count * item_size as u64)?.len();
        self.file.spend(len)?;
        limits::UNPACKED_BYTES.check(len)?;
        let mut bytes = vec![0; len as usize];
        self.file.read(start, &mut bytes)?;
        Ok(bytes)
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
        let field = self.field(name);
        let Kind::Scalars(scalar) = field.kind else { return Ok(Vec::new()) };
        let bytes = self.vector_bytes(field, scalar.bytes())?;
        Ok(scalar.patterns(&bytes).map(|bits| scalar.integer(bits) as i64).collect())
    }

    pub fn string(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let field = self.field(name);
        self.slot(field.slot).map(|_| self.vector_bytes(field, 1)).transpose()
    }

    pub fn text(&self, name: &str) -> Result<Option<Name>> {
        Ok(self.string(name)?.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    /// A vector of numbers, left in the file.
    pub fn blob(&self, name: &str) -> Result<Blob> {
        let field = self.field(name);
        let size = if let Kind::Scalars(scalar) = field.kind { scalar.bytes() } else { 1 };
        let (start, count) = self.vector(field)?;
        self.file.blob(start, count * size as u64)
    }

    /// A table, or the one in a union.
    pub fn table(&self, name: &str) -> Result<Option<Table<'f>>> {
        let field = self.field(name);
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
            Kind::Scalars(scalar) if scalar.is_float() => {
                let bytes = self.vector_bytes(field, scalar.bytes())?;
                Some(Attr::Numbers(scalar.patterns(&bytes).collect(), scalar))
            }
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

    pub fn get(self, index: usize) -> Result<Table<'f>> {
        self.file.table_of(self.file.follow(self.start + 4 * index as u64)?, self.def)
    }

    pub fn iter(self) -> impl Iterator<Item = Result<Table<'f>>> {
        (0..self.len()).map(move |index| self.get(index))
    }
}
