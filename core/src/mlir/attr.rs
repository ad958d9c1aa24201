//! Attributes, but for tensors of elements.

use super::parser::Parser;
use crate::diagnostic::{Error, Result};
use crate::ir::{Attr, Attributes, Indices, Level, Name, Scalar, Sign, Sparsity, TypeKind};
use std::sync::Arc;

/// The bit pattern of a number or a boolean as written.
pub fn literal_bits(literal: &str, ty: Scalar) -> Option<u64> {
    let (is_negative, digits) =
        literal.strip_prefix('-').map_or((false, literal), |digits| (true, digits));
    let magnitude = match (digits.strip_prefix("0x"), ty) {
        (Some(hex), _) => u64::from_str_radix(hex, 16).ok()?,
        (None, Scalar::Float(float)) => return Some(float.encode(literal.parse().ok()?)),
        (None, Scalar::BOOL) if literal == "true" || literal == "false" => {
            (literal == "true").into()
        }
        (None, _) => digits.parse().ok()?,
    };
    let value = if is_negative { -i128::from(magnitude) } else { magnitude.into() };
    // A signless integer may be written as either its signed or its unsigned value.
    let least = if ty == Scalar::BOOL { -1 } else { ty.range().0 };
    let greatest = if matches!(ty, Scalar::Int(_, Sign::Signed)) {
        ty
    } else {
        Scalar::Int(ty.bits(), Sign::Unsigned)
    }
    .range()
    .1;
    (least..=greatest)
        .contains(&value)
        .then(|| if ty.is_float() { magnitude } else { ty.integer(value as u64) as u64 })
}

impl<'t> Parser<'t> {
    pub fn dict(&mut self) -> Result<Attributes> {
        const LONGEST_KEY: usize = 512;
        const MOST_KEYS: usize = 4096;
        let (start, key) = (self.cursor.at, self.cache_key(b'{', LONGEST_KEY));
        if let Some((key, known)) = key.and_then(|key| self.known_dicts.get_key_value(key)) {
            let known = known.clone();
            self.cursor.jump(start + key.len());
            return Ok(known);
        }
        self.cursor.expect("{")?;
        let entries = self.list("}", Self::entry)?;
        let count = entries.len();
        let dict = Attributes::from(entries);
        if dict.iter().len() < count {
            self.report(Error::new("this dictionary has the same key twice").at(start));
        } else if let Some(key) = key.filter(|key| start + key.len() == self.cursor.last_end) {
            if self.known_dicts.len() >= MOST_KEYS {
                self.known_dicts.clear();
            }
            self.known_dicts.insert(key, dict.clone());
        }
        Ok(dict)
    }

    fn entry(&mut self) -> Result<(Name, Attr)> {
        let key = Name::from(self.cursor.key()?);
        if !self.cursor.eat("=") {
            return Ok((key, Attr::Unit));
        }
        if self.bare_enums && self.cursor.peek().is_ascii_uppercase() {
            let kind = if key == "mode" { "resize_mode" } else { &key };
            let case = format!("#tosa.{kind}<{}>", self.cursor.word());
            return Ok((key, Attr::Opaque(case.into())));
        }
        Ok((key, self.attr()?))
    }

    pub fn attr(&mut self) -> Result<Attr> {
        self.nested(Self::any_attr)
    }

    fn any_attr(&mut self) -> Result<Attr> {
        let start = self.cursor.at;
        match self.cursor.peek() {
            b'{' => return self.dict().map(Attr::Dict),
            b'[' => {
                self.cursor.eat("[");
                return Ok(Attr::array(self.list("]", Self::attr)?));
            }
            b'"' => {
                let bytes = self.cursor.string()?;
                return if self.cursor.peek() == b':' {
                    self.opaque(start)
                } else {
                    Ok(Attr::Str(bytes.into()))
                };
            }
            b'@' => return self.symbol(),
            b'#' => return self.dialect_attr(),
            b'-' | b'0'..=b'9' => return self.number(),
            _ if self.starts_type() => return self.ty().map(Attr::Type),
            _ => {}
        }
        let before = self.cursor;
        match self.cursor.word() {
            "true" => Ok(true.into()),
            "false" => Ok(false.into()),
            "unit" => Ok(Attr::Unit),
            "array" => self.numbers(start),
            keyword if super::elements::KEYWORDS.contains(&keyword) => {
                self.elements(keyword, start).map(Attr::from)
            }
            "affine_map" | "affine_set" | "strided" | "distinct" | "loc" => {
                while matches!(self.cursor.peek(), b'<' | b'[' | b'(')
                    && (self.cursor.is_attached()
                        || self.cursor.last_end == before.at + before.peek_word().len())
                {
                    self.cursor.skip_group()?;
                }
                Ok(Attr::Opaque(self.cursor.since(start).into()))
            }
            _ => {
                self.cursor = before;
                Err(before.expected("an attribute"))
            }
        }
    }

    /// The text since `start`, with its type if one follows.
    fn opaque(&mut self, start: usize) -> Result<Attr> {
        if self.cursor.eat(":") {
            self.ty()?;
        }
        Ok(Attr::Opaque(self.cursor.since(start).into()))
    }

    pub fn symbol(&mut self) -> Result<Attr> {
        let start = self.cursor.at;
        self.cursor.expect("@")?;
        let name = self.cursor.key()?;
        if !self.cursor.rest().starts_with(b"::") {
            return Ok(Attr::Symbol(name.into()));
        }
        while self.cursor.eat("::") {
            self.cursor.expect("@")?;
            self.cursor.key()?;
        }
        Ok(Attr::Opaque(self.cursor.since(start).into()))
    }

    fn number(&mut self) -> Result<Attr> {
        let start = self.cursor;
        let literal = self.cursor.number();
        let is_float = !literal.contains('x') && literal.contains(['.', 'e', 'E']);
        let ty =
            match self.cursor.eat(":").then(|| self.ty()).transpose()?.as_ref().map(|ty| ty.kind())
            {
                None if is_float => Scalar::F64,
                None => Scalar::I64,
                Some(TypeKind::Scalar(scalar)) => *scalar,
                Some(TypeKind::Opaque { .. }) => {
                    return Ok(Attr::Opaque(self.cursor.since(start.at).into()));
                }
                Some(_) => {
                    return Err(Error::new("a number needs an integer or float type").at(start.at));
                }
            };
        let bits = literal_bits(literal, ty)
            .ok_or_else(|| start.expected(&format!("a number that fits in {ty}")))?;
        Ok(Attr::Number(bits, ty))
    }

    pub fn literal(&mut self, ty: Scalar) -> Result<u64> {
        let start = self.cursor;
        let literal = if self.cursor.peek().is_ascii_alphabetic() {
            self.cursor.word()
        } else {
            self.cursor.number()
        };
        literal_bits(literal, ty)
            .ok_or_else(|| start.expected(&format!("a number that fits in {ty}")))
    }

    /// `<i64: 1, 2>`
    fn numbers(&mut self, start: usize) -> Result<Attr> {
        let group = self.cursor;
        self.cursor.expect("<")?;
        let TypeKind::Scalar(ty) = *self.ty()?.kind() else {
            self.cursor = group;
            self.cursor.skip_group()?;
            return Ok(Attr::Opaque(self.cursor.since(start).into()));
        };
        self.cursor.eat(":");
        Ok(Attr::Numbers(self.list(">", |parser| parser.literal(ty))?.into(), ty))
    }

    fn dialect_attr(&mut self) -> Result<Attr> {
        let start = self.cursor.at;
        let name = self.cursor.sigil_name()?;
        let has_body = self.cursor.peek() == b'<' && self.cursor.is_attached();
        if !has_body && !name.contains('.') {
            return self.alias(name, start);
        }
        if name == super::elements::ELIDED_ATTR && self.cursor.eat("<") {
            let attr = self.elided_attr()?;
            return self.cursor.expect(">").map(|()| attr);
        }
        if has_body {
            let body = self.cursor;
            let known = match name {
                "#tfl" => self.const_bytes().ok(),
                "#tfl.sparsity_parameter" => self.sparsity().ok(),
                _ => None,
            };
            if let Some(known) = known {
                return Ok(known);
            }
            self.cursor = body;
            self.cursor.skip_group()?;
        }
        self.opaque(start)
    }

    /// `<const_bytes : "0x00FF">`
    fn const_bytes(&mut self) -> Result<Attr> {
        ["<", "const_bytes", ":"].into_iter().try_for_each(|token| self.cursor.expect(token))?;
        let bytes = self.hex_string()?;
        self.cursor.expect(">")?;
        Ok(bytes.into())
    }

    fn sparsity(&mut self) -> Result<Attr> {
        let traversal_order = self.integers_after(&["<", "traversal_order"])?;
        let block_map = self.integers_after(&[",", "block_map"])?;
        [",", "dim_metadata", "="].into_iter().try_for_each(|token| self.cursor.expect(token))?;
        let levels = self.list(">", |parser| {
            parser.cursor.eat("#tfl.dimension_metadata");
            ["<", "format", "="].into_iter().try_for_each(|token| parser.cursor.expect(token))?;
            let compressed = parser.cursor.word() != "DENSE";
            [",", "dense_size", "="]
                .into_iter()
                .try_for_each(|token| parser.cursor.expect(token))?;
            let dense_size = parser.cursor.integer()?;
            let segments = Indices::new(&parser.integers_after(&[",", "segments"])?);
            let indices = Indices::new(&parser.integers_after(&[",", "indices"])?);
            parser.cursor.expect(">")?;
            Ok(Level { compressed, dense_size, segments, indices })
        })?;
        Ok(Attr::Sparsity(Arc::new(Sparsity { traversal_order, block_map, levels })))
    }

    /// The tokens, then `= [1, 2]`.
    fn integers_after<T: std::str::FromStr>(&mut self, tokens: &[&str]) -> Result<Vec<T>> {
        tokens.iter().chain(&["=", "["]).try_for_each(|token| self.cursor.expect(token))?;
        self.list("]", |parser| parser.cursor.integer())
    }
}
