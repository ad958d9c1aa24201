//! Encodes attribute dictionaries as flatbuffer tables.
//!
//! Byte vectors never enter the builder. They are streamed after the tables, so that writing a
//! model takes no memory for its weights.

use super::schema::{self, Field, Kind, Slots};
use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::ir::{Attr, Blob, Name, Scalar};
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};
use std::borrow::Cow;

pub type Offset = WIPOffset<UnionWIPOffset>;

/// Of two entries with one name, the later wins. `unit` leaves a field out.
pub type Fields = Vec<(Name, Attr)>;

/// A field that is to point at data after the tables.
pub struct Reference {
    /// Where the field is, counted from the tables' end.
    pub from_end: usize,
    pub data: Blob,
    /// Or else the field is a 64-bit number, for the data's offset in the file.
    pub is_vector: bool,
}

#[derive(Default)]
pub struct Builder {
    tables: FlatBufferBuilder<'static>,
    /// Most tensors have an empty buffer and empty quantization, which can all be one table.
    empty: Option<Offset>,
    references: Vec<Reference>,
}

enum Encoding<'a> {
    Bits(u64, Scalar),
    Offset(Offset),
    Union(u8, Offset),
    Streamed(&'a Blob),
}

impl Builder {
    pub fn finish(mut self, root: Offset) -> (Vec<u8>, Vec<Reference>) {
        self.tables.finish(root, Some(super::IDENTIFIER));
        let (mut tables, start) = self.tables.collapse();
        tables.drain(..start);
        (tables, self.references)
    }

    /// The bytes so far, with the data that they refer to.
    pub fn len(&self) -> u64 {
        let data = self.references.iter().map(|reference| reference.data.len());
        data.fold(self.tables.unfinished_data().len() as u64, u64::saturating_add)
    }

    pub fn reference_count(&self) -> usize {
        self.references.len()
    }

    pub fn table(&mut self, name: &str, entries: &[(Name, Attr)]) -> Result<Offset> {
        self.table_with(name, entries, &[])
    }

    /// `lists` are fields that hold tables which have been encoded already.
    pub fn table_with(
        &mut self,
        name: &str,
        entries: &[(Name, Attr)],
        lists: &[(&str, &[Offset])],
    ) -> Result<Offset> {
        let Some(def) = schema::table(name) else { fail!("TFLite has no {name} table") };
        let (mut encoded, mut seen) = (Vec::with_capacity(entries.len() + lists.len()), 0 as Slots);
        let mut first_of = |key: &str| {
            let field = def.field(key)?;
            let is_first = seen >> field.slot & 1 == 0;
            seen |= 1 << field.slot;
            Some(is_first.then_some(field))
        };
        for (field, list) in lists.iter().filter_map(|(key, list)| Some((first_of(key)??, list))) {
            encoded
                .push((field, Encoding::Offset(self.tables.create_vector(list).as_union_value())));
        }
        for (key, attr) in entries.iter().rev() {
            match (first_of(key), attr) {
                (_, Attr::Unit) | (Some(None), _) => {}
                (None, _) => fail!("TFLite's {name} table has no field `{key}`"),
                (Some(Some(field)), _) => encoded
                    .push((field, self.field(field, attr).map_err(|error| error.within(key))?)),
            }
        }
        if encoded.is_empty() {
            return Ok(*self.empty.get_or_insert_with(|| {
                let start = self.tables.start_table();
                self.tables.end_table(start).as_union_value()
            }));
        }
        // The widest fields first, so that none needs padding, and then in one order, so that tables
        // share their lists of fields.
        encoded.sort_unstable_by_key(|(field, _)| match field.kind {
            Kind::Scalar(scalar, _) => (8 - scalar.bytes(), field.slot),
            Kind::Union(_) => (5, field.slot),
            _ => (4, field.slot),
        });
        let start = self.tables.start_table();
        for (field, encoding) in encoded {
            let slot = flatbuffers::field_index_to_field_offset(field.slot as u16);
            match encoding {
                Encoding::Bits(bits, _) if bits == field.default as u64 => {}
                Encoding::Bits(bits, scalar) => match scalar.bytes() {
                    1 => self.tables.push_slot_always(slot, bits as u8),
                    4 => self.tables.push_slot_always(slot, bits as u32),
                    _ => self.tables.push_slot_always(slot, bits),
                },
                Encoding::Offset(offset) => self.tables.push_slot_always(slot, offset),
                Encoding::Union(tag, offset) => {
                    self.tables.push_slot_always(slot, offset);
                    self.tables.push_slot_always(slot - 2, tag);
                }
                Encoding::Streamed(data) => {
                    let is_vector = matches!(field.kind, Kind::Scalars(_));
                    match is_vector {
                        true => self.tables.push_slot_always(slot, 0u32),
                        false => self.tables.push_slot_always(slot, 0u64),
                    }
                    let from_end = self.tables.unfinished_data().len();
                    self.references.push(Reference { from_end, data: data.clone(), is_vector });
                }
            }
        }
        Ok(self.tables.end_table(start).as_union_value())
    }

    fn field<'a>(&mut self, field: &Field, attr: &'a Attr) -> Result<Encoding<'a>> {
        let expected = |what: &str| Error::new(format!("expected {what}"));
        let dict = || attr.as_dict().ok_or_else(|| expected("a dictionary"));
        Ok(match (field.kind, attr) {
            (
                Kind::Scalars(Scalar::U8) | Kind::Scalar(Scalar::Int(64, _), _),
                Attr::Bytes(data),
            ) => Encoding::Streamed(data),
            (Kind::Scalar(scalar, _), _) => Encoding::Bits(number(attr, scalar)?, scalar),
            (Kind::String, Attr::Str(bytes)) => {
                Encoding::Offset(self.tables.create_byte_string(bytes).as_union_value())
            }
            (Kind::String, _) => return Err(expected("a string")),

            (Kind::Scalars(scalar), _) => {
                let bits: Cow<[u64]> = match attr {
                    Attr::Numbers(bits, ty) if *ty == scalar => Cow::Borrowed(bits),
                    _ => {
                        let items = attr.as_list().ok_or_else(|| expected("an array"))?;
                        items.iter().map(|item| number(item, scalar)).collect::<Result<_>>()?
                    }
                };
                let (bits, tables) = (bits.iter().copied(), &mut self.tables);
                Encoding::Offset(match scalar.bytes() {
                    1 => tables.create_vector_from_iter(bits.map(|b| b as u8)).as_union_value(),
                    2 => tables.create_vector_from_iter(bits.map(|b| b as u16)).as_union_value(),
                    4 => tables.create_vector_from_iter(bits.map(|b| b as u32)).as_union_value(),
                    _ => tables.create_vector_from_iter(bits).as_union_value(),
                })
            }
            (Kind::Table(table), _) => Encoding::Offset(self.table(table, dict()?.entries())?),
            (Kind::Tables(table), _) => {
                let offsets: Vec<_> = attr
                    .dicts()
                    .map(|item| self.table(table, item.entries()))
                    .collect::<Result<_>>()?;
                Encoding::Offset(self.tables.create_vector(&offsets).as_union_value())
            }
            (Kind::Union(union), _) => {
                let case = dict()?.iter().next().and_then(|(table, fields)| {
                    Some((table, schema::case_code(union, table)?, fields.as_dict()?))
                });
                let (table, tag, fields) =
                    case.ok_or_else(|| expected(&format!("a table of {union}")))?;
                Encoding::Union(tag as u8, self.table(table, fields.entries())?)
            }
        })
    }
}

/// The bit pattern of a number as the field's type, sign-extended.
pub fn number(attr: &Attr, scalar: Scalar) -> Result<u64> {
    match (attr, scalar) {
        (&Attr::Number(bits, ty), _) if ty == scalar => Ok(bits),
        (&Attr::Number(bits, ty), Scalar::Float(float)) => Ok(float.encode(ty.number(bits))),
        (&Attr::Number(bits, ty), _) if !ty.is_float() => {
            let (value, (least, greatest)) = (ty.integer(bits), scalar.range());
            if !(least..=greatest).contains(&value) {
                fail!("{value} does not fit in {scalar}");
            }
            Ok(value as u64)
        }
        _ => fail!("expected a number of type {scalar}"),
    }
}
