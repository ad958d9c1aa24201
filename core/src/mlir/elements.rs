//! Tensor attributes: `dense`, `dense_resource`, `sparse` and the old `opaque`.

use super::parser::Parser;
use crate::diagnostic::{Error, Result};
use crate::ir::{Attr, Blob, Constant, Data, Indices, Level, Scalar, Sparsity, Type, TypeKind};
use crate::{fail, limits};
use std::sync::Arc;

pub const KEYWORDS: [&str; 4] = ["dense", "dense_resource", "sparse", "opaque"];
pub const ELIDED: &str = "dense_resource<__elided__>";
/// Each is followed by an index into the data that a view of a model left out.
pub const ELIDED_KEY: &str = "elided_";
pub const ELIDED_ATTR: &str = "#litelens.elided";

impl Parser<'_> {
    /// What follows the keyword. The type comes last, so the values are read in a second pass.
    pub fn elements(&mut self, keyword: &str, start: usize) -> Result<Constant> {
        self.cursor.expect("<")?;
        let values = self.cursor;
        self.skip_values()?;
        let end = self.cursor.last_end;
        self.cursor.expect(":")?;
        let type_start = self.cursor.at;
        let ty = self.ty()?;
        let after = std::mem::replace(&mut self.cursor, values);
        let spelled = |data: Option<Data>| Data::Spelled {
            text: String::from_utf8_lossy(&values.text[start..end]).into(),
            data: data.map(Box::new),
        };
        let data = match ty.element_count().filter(|_| ty.is_tensor()) {
            None if keyword == "dense" && !matches!(ty.kind(), TypeKind::Opaque { .. }) => {
                Err(Error::new("a constant needs a tensor type with a static shape").at(type_start))
            }
            None => Ok(spelled(None)),
            Some(count) => limits::ELEMENTS.check(count).and_then(|()| match keyword {
                // People shorten weights this way before they paste a model.
                "dense" if self.cursor.eat("...") || self.cursor.eat("\"...\"") => {
                    Ok(Data::Spelled { text: ELIDED.into(), data: None })
                }
                "dense" => Ok(self.dense(&ty, count, ">")?.unwrap_or_else(|| spelled(None))),
                "dense_resource" if !self.elided.is_empty() && self.cursor.eat(ELIDED_KEY) => {
                    match self.elided_attr()? {
                        Attr::Elements(left_out)
                            if left_out.count() == count
                                && left_out.ty.element() == ty.element() =>
                        {
                            Ok(left_out.data.clone())
                        }
                        _ => fail!("the values that this stands for do not fit this type"),
                    }
                }
                // MLIR accepts a resource of any size, so a wrong one is no error.
                "dense_resource" => {
                    Ok(spelled(self.resource(&ty, count).unwrap_or_else(|error| {
                        self.warn(error.at(values.at));
                        None
                    })))
                }
                "sparse" => self.sparse(&ty, count).map(spelled),
                _ => Ok(spelled(self.old_bytes(count))),
            }),
        };
        self.cursor = after;
        // The op is whole even if its values are not, so it is kept.
        let data = data.unwrap_or_else(|error| {
            self.report(error.at(values.at));
            Data::Spelled { text: ELIDED.into(), data: None }
        });
        Ok(Constant { ty, data })
    }

    pub fn elided_attr(&mut self) -> Result<Attr> {
        let start = self.cursor;
        self.elided
            .get(self.cursor.integer::<usize>()?)
            .cloned()
            .ok_or_else(|| start.expected("the number that LiteLens gave this data"))
    }

    /// Moves past the closing `>`.
    fn skip_values(&mut self) -> Result<()> {
        let start = self.cursor.last_end - 1;
        while let Some(len) = memchr::memchr3(b'>', b'"', b'/', self.cursor.rest()) {
            let at = self.cursor.at + len;
            match self.cursor.text[at] {
                b'"' => self.cursor.jump(self.cursor.string_end(at)?),
                b'/' => {
                    self.cursor.jump(at + usize::from(self.cursor.text.get(at + 1) != Some(&b'/')))
                }
                _ => {
                    self.cursor.jump(at + 1);
                    return Ok(());
                }
            }
        }
        Err(Error::new("this `<` is not closed").at(start))
    }

    /// `"0x00FF"`, left in the text.
    pub fn hex_string(&mut self) -> Result<Blob> {
        let start = self.cursor.at;
        if !self.cursor.rest().starts_with(b"\"0x") {
            return Err(self
                .cursor
                .expected("a string of hexadecimal digits that starts with `0x`"));
        }
        let end = self.cursor.string_end(start)? - 1;
        let digits = &self.cursor.text[start + 3..end];
        if !digits.len().is_multiple_of(2) || !const_hex::check_raw(digits) {
            return Err(Error::new("expected pairs of hexadecimal digits in this string").at(start));
        }
        self.cursor.jump(end + 1);
        // The graph shows axes, shapes and scalars, which must not cost a read of the file.
        const MOST_SETTING_DIGITS: usize = 64;
        let setting = (digits.len() <= MOST_SETTING_DIGITS).then(|| const_hex::decode(digits).ok());
        Ok(setting.flatten().map_or_else(|| self.blob(start + 3, end).decode_hex(), Blob::from))
    }

    /// None if the element type is one that we keep as text.
    fn dense(&mut self, ty: &Type, count: u64, close: &str) -> Result<Option<Data>> {
        let data = match ty.layout() {
            Some(_) if self.cursor.peek() == b'"' => raw(self.hex_string()?, ty, count)?,
            Some((scalar, parts)) => {
                let mut bytes = Vec::new();
                let is_splat = self
                    .nested_literals(ty, &mut |parser| parser.element(scalar, parts, &mut bytes))?;
                if is_splat { Data::Splat(bytes) } else { Data::Dense(bytes.into()) }
            }
            None if ty.element_text().is_some_and(|text| text.starts_with('!')) => {
                let mut strings = Vec::new();
                self.nested_literals(ty, &mut |parser| {
                    parser.cursor.string().map(|string| strings.push(string.into()))
                })?;
                Data::Strings(strings)
            }
            None => return Ok(None),
        };
        self.cursor.expect(close)?;
        Ok(Some(data))
    }

    fn element(&mut self, scalar: Scalar, parts: usize, bytes: &mut Vec<u8>) -> Result<()> {
        let mut part = |parser: &mut Self| {
            let bits = parser.literal(scalar)? & (u64::MAX >> (64 - scalar.bits().max(1)));
            bytes.extend_from_slice(&bits.to_le_bytes()[..scalar.bytes()]);
            Ok(())
        };
        if parts == 1 {
            return part(self);
        }
        for token in ["(", ","] {
            self.cursor.expect(token)?;
            part(self)?;
        }
        self.cursor.expect(")")
    }

    /// Reads lists nested as the type's shape says. True if there was one bare element instead.
    fn nested_literals(
        &mut self,
        ty: &Type,
        element: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<bool> {
        match self.cursor.peek() {
            b'[' => self.rows(ty.shape().unwrap_or_default(), element).map(|()| false),
            b'>' if ty.element_count() == Some(0) => Ok(false),
            _ => element(self).map(|()| true),
        }
    }

    fn rows(
        &mut self,
        shape: &[i64],
        element: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some((&size, inner)) = shape.split_first() else { return element(self) };
        let start = self.cursor.at;
        self.cursor.expect("[")?;
        let count = self.list("]", |parser| parser.rows(inner, element))?.len();
        if count as i64 != size {
            return Err(Error::new(format!(
                "this list has {count} items, but its type says {size}"
            ))
            .at(start));
        }
        Ok(())
    }

    fn resource(&mut self, ty: &Type, count: u64) -> Result<Option<Data>> {
        // A resource starts with four bytes that give its alignment.
        const HEADER: u64 = 4;
        let key = self.cursor.key()?;
        match self.resources.get(&*key).filter(|_| ty.layout().is_some()) {
            Some(blob) => {
                raw(blob.slice(HEADER, blob.len().saturating_sub(HEADER))?, ty, count).map(Some)
            }
            None => Ok(None),
        }
    }

    /// `"tfl", "0x00FF"`, which is how custom options were once written.
    fn old_bytes(&mut self, count: u64) -> Option<Data> {
        (self.cursor.eat("\"tfl\"") && self.cursor.eat(",")).then_some(())?;
        self.hex_string().ok().filter(|bytes| bytes.len() == count).map(Data::Dense)
    }

    /// `[[0, 1], [2, 3]], [1.5, 2.5]`: a list of coordinates, then their values. One number stands
    /// for one coordinate that is the same on every axis. None if the values stay text.
    fn sparse(&mut self, ty: &Type, count: u64) -> Result<Option<Data>> {
        if count > u32::MAX.into() {
            return Ok(None);
        }
        let shape = ty.shape().unwrap_or_default();
        let position = |parser: &mut Self| {
            let index: Vec<u32> = match parser.cursor.eat("[") {
                true => parser.list("]", |parser| parser.cursor.integer())?,
                false => vec![parser.cursor.integer()?; shape.len()],
            };
            let inside = index.len() == shape.len()
                && index.iter().zip(shape).all(|(&i, &size)| i64::from(i) < size);
            if !inside {
                fail!("a coordinate is outside the shape");
            }
            Ok(index.iter().zip(shape).fold(0, |flat, (&i, &size)| flat * size as u32 + i))
        };
        let positions = match self.cursor.peek() {
            b'>' => Vec::new(),
            _ if self.cursor.eat("[") => self.list("]", position)?,
            _ => vec![position(self)?],
        };
        self.cursor.eat(",");
        let stored = Type::tensor(Some(&[positions.len() as i64]), ty.element().clone());
        let Some(data) = self.dense(&stored, positions.len() as u64, ">")? else { return Ok(None) };
        let level = Level {
            compressed: true,
            dense_size: 0,
            segments: Indices::new(&[0, positions.len() as u32]),
            indices: Indices::new(&positions),
        };
        let values = Arc::new(Constant { ty: stored, data });
        Ok(Some(Data::Sparse(values, Arc::new(Sparsity::flat(level)))))
    }
}

/// MLIR's in-memory form: whole bytes per element, but bits for booleans; or one element for all.
fn raw(bytes: Blob, ty: &Type, count: u64) -> Result<Data> {
    let size = ty.layout().map_or(1, |(scalar, parts)| scalar.bytes() * parts) as u64;
    let is_bool = ty.storage() == Some(Scalar::BOOL);
    match bytes.len() {
        len if len == count * size => Ok(Data::Dense(bytes)),
        len if is_bool && len == count.div_ceil(8) => Ok(Data::Packed(bytes)),
        len if len == size && is_bool => Ok(Data::Splat(vec![bytes.to_vec()?[0] & 1])),
        len if len == size => Ok(Data::Splat(bytes.to_vec()?)),
        len => fail!("this constant has {len} bytes, but its type needs {}", count * size),
    }
}
