//! Encodes attribute dictionaries as flatbuffer tables.
//!
//! Byte vectors never enter the builder. They are streamed after the tables, each on a 16-byte
//! boundary, so that writing a model takes no memory for its weights.

use super::schema::{self, Field, Kind};
use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::ir::{Attr, Attributes, Blob, Scalar};
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};

pub const ALIGNMENT: u64 = 16;

type Offset = WIPOffset<UnionWIPOffset>;

pub struct Encoded {
    pub tables: Vec<u8>,
    /// Each byte vector with the offset of its first byte. Its length goes just before.
    pub vectors: Vec<(u64, Blob)>,
}

struct Builder {
    tables: FlatBufferBuilder<'static>,
    tables_len: u64,
    /// Most tensors have an empty buffer and empty quantization, which can all be one table.
    empty: Option<Offset>,
    vectors: Vec<(u64, Blob)>,
    end: u64,
}

enum Encoding {
    Bits(u64, Scalar),
    Offset(Offset),
    Union(u8, Offset),
    /// A vector whose length is at this offset in the file.
    Streamed(u64),
}

/// Offsets to the vectors are right only if the tables come out `tables_len` bytes long. Their
/// length does not depend on that guess, so a first call finds it.
pub fn encode(model: &Attributes, tables_len: u64) -> Result<Encoded> {
    let tables = FlatBufferBuilder::new();
    let mut builder =
        Builder { tables, tables_len, empty: None, vectors: Vec::new(), end: tables_len };
    let root = builder.table("Model", model)?;
    builder.tables.finish(root, Some(super::IDENTIFIER));
    Ok(Encoded { tables: builder.tables.finished_data().to_vec(), vectors: builder.vectors })
}

/// Where the bytes of a vector start, if the file so far ends at `end`.
pub fn vector_start(end: u64) -> u64 {
    (end + 4).next_multiple_of(ALIGNMENT)
}

impl Builder {
    fn table(&mut self, name: &str, entries: &Attributes) -> Result<Offset> {
        let Some(def) = schema::table(name) else { fail!("TFLite has no {name} table") };
        let mut encoded = Vec::with_capacity(def.fields.len());
        for (key, attr) in entries.iter().filter(|(_, attr)| *attr != Attr::Unit) {
            let Some(field) = def.field(key) else {
                fail!("TFLite's {name} table has no field `{key}`")
            };
            encoded.push((field, self.field(field, attr).map_err(|error| error.within(key))?));
        }
        if encoded.is_empty() {
            return Ok(*self.empty.get_or_insert_with(|| {
                let start = self.tables.start_table();
                self.tables.end_table(start).as_union_value()
            }));
        }
        // The widest fields first, so that none needs padding.
        encoded.sort_by_key(|(_, encoding)| match encoding {
            Encoding::Bits(_, scalar) => 8 - scalar.bytes(),
            Encoding::Union(..) => 5,
            _ => 4,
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
                Encoding::Streamed(target) => {
                    // The builder works from the end of the tables towards their start.
                    let from_end =
                        self.tables.unfinished_data().len().next_multiple_of(4) as u64 + 4;
                    self.tables
                        .push_slot_always(slot, (target - self.tables_len + from_end) as u32);
                }
            }
        }
        Ok(self.tables.end_table(start).as_union_value())
    }

    fn field(&mut self, field: &Field, attr: &Attr) -> Result<Encoding> {
        let expected = |what: &str| Error::new(format!("expected {what}"));
        let dict = || attr.as_dict().ok_or_else(|| expected("a dictionary"));
        Ok(match (field.kind, attr) {
            (Kind::Scalar(scalar, _), _) => Encoding::Bits(number(attr, scalar)?, scalar),
            (Kind::String, Attr::Str(bytes)) => {
                Encoding::Offset(self.tables.create_byte_string(bytes).as_union_value())
            }
            (Kind::String, _) => return Err(expected("a string")),
            (Kind::Scalars(Scalar::U8), Attr::Bytes(blob)) => {
                let start = vector_start(self.end);
                self.vectors.push((start, Blob::clone(blob)));
                self.end = start + blob.len();
                Encoding::Streamed(start - 4)
            }
            (Kind::Scalars(scalar), _) => {
                let items = attr.as_list().ok_or_else(|| expected("an array"))?;
                let bits: Vec<u64> =
                    items.iter().map(|item| number(item, scalar)).collect::<Result<_>>()?;
                let (bits, tables) = (bits.into_iter(), &mut self.tables);
                Encoding::Offset(match scalar.bytes() {
                    1 => tables.create_vector_from_iter(bits.map(|b| b as u8)).as_union_value(),
                    2 => tables.create_vector_from_iter(bits.map(|b| b as u16)).as_union_value(),
                    4 => tables.create_vector_from_iter(bits.map(|b| b as u32)).as_union_value(),
                    _ => tables.create_vector_from_iter(bits).as_union_value(),
                })
            }
            (Kind::Table(table), _) => Encoding::Offset(self.table(table, dict()?)?),
            (Kind::Tables(table), _) => {
                let offsets: Vec<_> =
                    attr.dicts().map(|item| self.table(table, item)).collect::<Result<_>>()?;
                Encoding::Offset(self.tables.create_vector(&offsets).as_union_value())
            }
            (Kind::Union(union), _) => {
                let case = dict()?.iter().next().and_then(|(table, fields)| {
                    Some((table, schema::case_code(union, table)?, fields.as_dict()?))
                });
                let (table, tag, fields) =
                    case.ok_or_else(|| expected(&format!("a table of {union}")))?;
                Encoding::Union(tag as u8, self.table(table, fields)?)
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
