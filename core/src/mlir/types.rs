//! Types, but for the quantized ones.

use super::parser::Parser;
use crate::diagnostic::Result;
use crate::ir::{DYNAMIC, Name, Quantized, Scalar, Type, TypeKind};
use crate::limits;

/// Float types that are kept as text: `tf32`, `f80`, `f128` and the small ones such as `f4E2M1FN`.
fn is_other_float(word: &str) -> bool {
    matches!(word, "tf32" | "f80" | "f128")
        || ["f4E", "f6E", "f8E"].iter().any(|start| word.starts_with(start))
}

impl Parser<'_> {
    pub fn starts_type(&self) -> bool {
        let word = self.cursor.peek_word();
        matches!(self.cursor.peek(), b'!' | b'(')
            || matches!(word, "tensor" | "memref" | "vector" | "tuple" | "complex" | "none")
            || Scalar::named(word).is_some()
            || is_other_float(word)
    }

    pub fn ty(&mut self) -> Result<Type> {
        let is_tensor = self.cursor.rest().starts_with(b"tensor<");
        let key = if is_tensor { self.cache_key(b'<', usize::MAX) } else { None };
        let start = self.cursor.at;
        if let Some((key, known)) = key.and_then(|key| self.known_types.get_key_value(key)) {
            let known = known.clone();
            self.cursor.jump(start + key.len());
            return Ok(known);
        }
        let ty = self.nested(Self::new_type)?;
        if let Some(key) = key.filter(|key| start + key.len() == self.cursor.last_end) {
            self.known_types.insert(key, ty.clone());
        }
        Ok(ty)
    }

    /// One type or more, between commas.
    pub fn types(&mut self) -> Result<Vec<Type>> {
        let mut types = vec![self.ty()?];
        loop {
            let before = self.cursor;
            if !(self.cursor.eat(",") && self.starts_type()) {
                self.cursor = before;
                return Ok(types);
            }
            types.push(self.ty()?);
        }
    }

    /// `(inputs) -> results`
    pub fn signature(&mut self) -> Result<(Vec<Type>, Vec<Type>)> {
        self.cursor.expect("(")?;
        let inputs = self.list(")", Self::ty)?;
        self.cursor.expect("->")?;
        Ok((inputs, self.result_types()?))
    }

    pub fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.cursor.eat("(") { self.list(")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    fn new_type(&mut self) -> Result<Type> {
        let start = self.cursor;
        match self.cursor.peek() {
            b'(' => {
                return self
                    .signature()
                    .map(|(inputs, results)| TypeKind::Function { inputs, results }.into());
            }
            b'!' => return self.dialect_type(),
            _ => {}
        }
        let word = self.cursor.word();
        let kind = match word {
            "none" => TypeKind::None,
            "tensor" => return self.shaped(),
            "memref" | "vector" => {
                let like = self.meaning_of_group(Self::shaped)?;
                TypeKind::Opaque { text: self.cursor.since(start.at).into(), like }
            }
            "tuple" => {
                self.cursor.expect("<")?;
                TypeKind::Tuple(self.list(">", Self::ty)?)
            }
            "complex" => {
                self.cursor.expect("<")?;
                let part = self.ty()?;
                self.cursor.expect(">")?;
                match part.kind() {
                    TypeKind::Scalar(part) => TypeKind::Complex(*part),
                    _ => TypeKind::Opaque { text: self.cursor.since(start.at).into(), like: None },
                }
            }
            _ => match Scalar::named(word) {
                Some(scalar) if scalar.bits() <= 64 => TypeKind::Scalar(scalar),
                scalar if scalar.is_some() || is_other_float(word) => {
                    return Ok(Type::opaque(word));
                }
                _ => {
                    self.cursor = start;
                    return Err(start.expected("a type"));
                }
            },
        };
        Ok(kind.into())
    }

    /// Moves past `<...>`, and returns what `parse` makes of it, if anything.
    fn meaning_of_group(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<Type>,
    ) -> Result<Option<Type>> {
        let mut after = self.cursor;
        if after.peek() != b'<' {
            return Err(after.expected("`<`"));
        }
        after.skip_group()?;
        let meaning = parse(self).ok();
        self.cursor = after;
        Ok(meaning)
    }

    /// `<2x?xf32, encoding>`
    fn shaped(&mut self) -> Result<Type> {
        self.cursor.expect("<")?;
        let mut shape = Some(Vec::new());
        if self.cursor.eat("*") {
            self.cursor.expect("x")?;
            shape = None;
        }
        while let Some(shape) = &mut shape
            && (self.cursor.peek() == b'?' || self.cursor.peek().is_ascii_digit())
        {
            shape.push(if self.cursor.eat("?") { DYNAMIC } else { self.cursor.dimension()? });
            limits::RANK.check(shape.len()).map_err(|error| error.at(self.cursor.at))?;
            self.cursor.expect("x")?;
        }
        let element = self.ty()?;
        let mut encoding = None;
        if self.cursor.eat(",") {
            let start = self.cursor.at;
            self.attr()?;
            encoding = Some(Name::from(self.cursor.since(start)));
        }
        self.cursor.expect(">")?;
        Ok(TypeKind::Tensor { shape: shape.map(Box::from), element, encoding }.into())
    }

    /// The `<...>` here is that of a quantized type whose storage is kept as text.
    fn has_other_storage(&self) -> bool {
        let mut inside = self.cursor;
        inside.eat("<")
            && (inside.peek() == b'!'
                || is_other_float(inside.peek_word())
                    && Scalar::named(inside.peek_word()).is_none())
    }

    fn dialect_type(&mut self) -> Result<Type> {
        let start = self.cursor.at;
        let name = self.cursor.sigil_name()?;
        let has_body = self.cursor.peek() == b'<' && self.cursor.is_attached();
        let like = match name {
            _ if !has_body && !name.contains('.') => {
                return Ok(self
                    .alias(name, start)?
                    .as_type()
                    .cloned()
                    .unwrap_or_else(|| Type::opaque(name)));
            }
            "!quant.uniform" | "!quant.any" if !self.has_other_storage() => {
                return Ok(self.quantized(name == "!quant.uniform")?.into());
            }
            _ if !has_body => plain_meaning(name),
            "!quant.calibrated" => self
                .meaning_of_group(|parser| parser.cursor.expect("<").and_then(|()| parser.ty()))?,
            "!vhlo.tensor_v1" | "!vhlo.unranked_tensor_v1" => {
                self.meaning_of_group(Self::shaped)?
            }
            "!vhlo.quant_v1" | "!vhlo.quant_per_axis_v1" => self.meaning_of_group(|parser| {
                parser.cursor.expect("<")?;
                Ok(Quantized::new(parser.ty()?.storage().unwrap_or(Scalar::I8), None).into())
            })?,
            _ => self.cursor.skip_group().map(|()| None)?,
        };
        let text = self.cursor.since(start);
        // TensorFlow's types were in the `tf` dialect before they got their own.
        let text = text
            .strip_prefix("!tf.")
            .map_or(Name::from(&*text), |rest| format!("!tf_type.{rest}").into());
        Ok(TypeKind::Opaque { text, like }.into())
    }
}

/// The builtin type behind `!tf_type.qint8`, `!tf_type.f32ref` or `!vhlo.f32_v1`.
fn plain_meaning(name: &str) -> Option<Type> {
    let (dialect, name) = name.split_once('.')?;
    match dialect {
        "!vhlo" if name == "bool_v1" => Some(Scalar::BOOL.into()),
        "!vhlo" => Scalar::named(name.strip_suffix("_v1")?)
            .filter(|scalar| scalar.bits() <= 64)
            .map(Type::from),
        "!tf_type" | "!tf" => {
            let name = name.trim_end_matches("ref");
            let (is_quantized, name) =
                name.strip_prefix('q').map_or((false, name), |name| (true, name));
            let scalar =
                Scalar::named(&name.replace("int", "i")).filter(|scalar| scalar.bits() <= 64)?;
            Some(if is_quantized { Quantized::new(scalar, None).into() } else { scalar.into() })
        }
        _ => None,
    }
}
