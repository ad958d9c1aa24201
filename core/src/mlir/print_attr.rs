//! Types and attributes as text.

use super::cursor::{is_word_byte, is_word_start};
use super::elements::{ELIDED, ELIDED_ATTR, ELIDED_KEY};
use crate::diagnostic::Result;
use crate::ir::*;
use crate::limits;
use std::fmt;
use std::io::Write;

/// Up to this many elements are written as numbers, and more as hexadecimal bytes, as MLIR does.
const MOST_LITERALS: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Full,
    /// For editing: large data is replaced by its index in [`Writer::elided`].
    Elided,
    /// For one line in a panel: large constants are left out.
    Brief,
}

pub struct Writer<'w> {
    pub sink: &'w mut dyn Write,
    pub detail: Detail,
    pub elided: Vec<Attr>,
}

/// Shows a type or an attribute, cut short where it is long.
pub struct Brief<'a, T>(pub &'a T);

fn is_large(attr: &Attr) -> bool {
    const MOST_SHOWN: u64 = 16;
    match attr {
        Attr::Elements(constant) => constant.count() > MOST_SHOWN && !constant.is_splat(),
        Attr::Bytes(blob) => blob.len() > 4 * MOST_SHOWN,
        Attr::Str(bytes) => bytes.len() as u64 > 4 * MOST_SHOWN && bytes.contains(&0),
        Attr::Sparsity(_) => true,
        _ => false,
    }
}

fn show(f: &mut fmt::Formatter, write: impl FnOnce(&mut Writer) -> Result<()>) -> fmt::Result {
    // Writing fails once this is full, which is where the text is cut.
    const MOST_BYTES: usize = 400;
    let mut buffer = [0; MOST_BYTES];
    let mut free = &mut buffer[..];
    let is_whole =
        write(&mut Writer { sink: &mut free, detail: Detail::Brief, elided: Vec::new() }).is_ok();
    let len = MOST_BYTES - free.len();
    write!(f, "{}{}", String::from_utf8_lossy(&buffer[..len]), if is_whole { "" } else { "…" })
}

impl fmt::Display for Brief<'_, Type> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        show(f, |writer| writer.ty(self.0))
    }
}

impl fmt::Display for Brief<'_, Attr> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        show(f, |writer| writer.attr(self.0))
    }
}

impl Writer<'_> {
    pub fn put(&mut self, text: &str) -> Result<()> {
        Ok(self.sink.write_all(text.as_bytes())?)
    }

    pub fn show(&mut self, value: impl fmt::Display) -> Result<()> {
        Ok(write!(self.sink, "{value}")?)
    }

    /// Items between commas, inside `open` and `close`.
    pub fn list<T>(
        &mut self,
        open: &str,
        items: impl IntoIterator<Item = T>,
        close: &str,
        mut item: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.put(open)?;
        for (index, value) in items.into_iter().enumerate() {
            self.put(if index == 0 { "" } else { ", " })?;
            item(self, value)?;
        }
        self.put(close)
    }

    pub fn string(&mut self, bytes: &[u8]) -> Result<()> {
        self.put("\"")?;
        let needs_escape = |byte: &u8| !matches!(byte, b' '..=b'~') || matches!(byte, b'"' | b'\\');
        for piece in bytes.split_inclusive(needs_escape) {
            match piece.split_last() {
                Some((last, plain)) if needs_escape(last) => {
                    self.sink.write_all(plain)?;
                    self.show(format_args!("\\{last:02X}"))?;
                }
                _ => self.sink.write_all(piece)?,
            }
        }
        self.put("\"")
    }

    /// A word if it is one, and else a string.
    pub fn key(&mut self, name: &str) -> Result<()> {
        let is_word =
            name.bytes().next().is_some_and(is_word_start) && name.bytes().all(is_word_byte);
        if is_word { self.put(name) } else { self.string(name.as_bytes()) }
    }

    pub fn ty(&mut self, ty: &Type) -> Result<()> {
        match ty.kind() {
            TypeKind::None => self.put("none"),
            TypeKind::Scalar(scalar) => self.show(scalar),
            TypeKind::Complex(part) => self.show(format_args!("complex<{part}>")),
            TypeKind::Quantized(quantized) => self.quantized(quantized),
            TypeKind::Tensor { shape, element, encoding } => {
                self.put(if shape.is_some() { "tensor<" } else { "tensor<*x" })?;
                for &size in shape.iter().flatten() {
                    if size == DYNAMIC {
                        self.put("?x")
                    } else {
                        self.show(format_args!("{size}x"))
                    }?;
                }
                self.ty(element)?;
                encoding.iter().try_for_each(|encoding| self.show(format_args!(", {encoding}")))?;
                self.put(">")
            }
            TypeKind::Tuple(types) => self.list("tuple<", types, ">", Self::ty),
            TypeKind::Function { inputs, results } => self.signature(inputs.iter(), results.iter()),
            TypeKind::Opaque { text, .. } => self.put(text),
        }
    }

    pub fn signature<'a>(
        &mut self,
        inputs: impl Iterator<Item = &'a Type>,
        results: impl ExactSizeIterator<Item = &'a Type> + Clone,
    ) -> Result<()> {
        self.list("(", inputs, ") -> ", Self::ty)?;
        match results.clone().next() {
            Some(one) if results.len() == 1 && !matches!(one.kind(), TypeKind::Function { .. }) => {
                self.ty(one)
            }
            _ => self.list("(", results, ")", Self::ty),
        }
    }

    fn quantized(&mut self, quantized: &Quantized) -> Result<()> {
        self.put(if quantized.scales.is_some() { "!quant.uniform<" } else { "!quant.any<" })?;
        match (quantized.spells_sign, quantized.storage.is_unsigned()) {
            (false, true) => self.show(format_args!("u{}", quantized.storage.bits())),
            (true, false) => self.show(format_args!("s{}", quantized.storage)),
            _ => self.show(quantized.storage),
        }?;
        if quantized.range != Quantized::full_range(quantized.storage) {
            self.show(format_args!("<{}:{}>", quantized.range.0, quantized.range.1))?;
        }
        if !quantized.expressed.is_none() {
            self.put(":")?;
            self.ty(&quantized.expressed)?;
        }
        if let Some(scales) = &quantized.scales {
            let shape = match &scales.granularity {
                Granularity::Tensor => &[][..],
                Granularity::Axis(axis) => {
                    self.show(format_args!(":{axis}"))?;
                    &[scales.scales.len() as i64]
                }
                Granularity::Blocks { sizes, grid } => {
                    self.list(":{", sizes, "}", |writer, (axis, size)| {
                        writer.show(format_args!("{axis}:{size}"))
                    })?;
                    grid
                }
            };
            self.put(", ")?;
            self.nested(("{", "}"), shape, 0, &|writer, index| {
                writer.number(scales.scales[index].to_bits(), Scalar::F64)?;
                if scales.zero_points[index] == 0 {
                    Ok(())
                } else {
                    writer.show(format_args!(":{}", scales.zero_points[index]))
                }
            })?;
        }
        self.put(">")
    }

    /// Lists inside lists, as `shape` says. `row` counts the lists before this one at its level.
    fn nested(
        &mut self,
        brackets: (&str, &str),
        shape: &[i64],
        row: usize,
        element: &dyn Fn(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let Some((&size, inner)) = shape.split_first() else { return element(self, row) };
        let size = size as usize;
        self.list(brackets.0, 0..size, brackets.1, |writer, index| {
            writer.nested(brackets, inner, row * size + index, element)
        })
    }

    fn number(&mut self, bits: u64, ty: Scalar) -> Result<()> {
        let Scalar::Float(float) = ty else {
            return if ty == Scalar::BOOL {
                self.show(bits & 1 == 1)
            } else {
                self.show(ty.integer(bits))
            };
        };
        let value = float.decode(bits);
        if !value.is_finite() {
            return self.show(format_args!("0x{bits:0width$X}", width = 2 * ty.bytes()));
        }
        let is_exact =
            |text: &String| text.parse().is_ok_and(|parsed| float.encode(parsed) == bits);
        let texts = [6, 8].into_iter().map(|digits| format!("{value:.digits$e}"));
        let text = texts.filter(|_| self.detail != Detail::Brief).find(is_exact);
        let text = text.unwrap_or_else(|| {
            if self.detail == Detail::Brief {
                format!("{:?}", value as f32)
            } else {
                format!("{value:.16e}")
            }
        });
        match text
            .split_once('e')
            .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
        {
            Some((digits, exponent)) => self.show(format_args!("{digits}e{exponent:+03}")),
            None => self.put(&text),
        }
    }

    pub fn dict<'a>(&mut self, entries: impl IntoIterator<Item = &'a (Name, Attr)>) -> Result<()> {
        self.list("{", entries, "}", |writer, (key, attr)| {
            writer.key(key)?;
            if *attr == Attr::Unit {
                return Ok(());
            }
            writer.put(" = ")?;
            writer.attr(attr)
        })
    }

    pub fn attr(&mut self, attr: &Attr) -> Result<()> {
        match attr {
            _ if self.detail == Detail::Elided && is_large(attr) => {
                self.elided.push(attr.clone());
                let index = self.elided.len() - 1;
                let Attr::Elements(constant) = attr else {
                    return self.show(format_args!("{ELIDED_ATTR}<{index}>"));
                };
                self.show(format_args!("dense_resource<{ELIDED_KEY}{index}> : "))?;
                self.ty(&constant.ty)
            }
            Attr::Unit => self.put("unit"),
            &Attr::Number(bits, ty) => {
                self.number(bits, ty)?;
                let is_implied =
                    matches!(ty, Scalar::BOOL | Scalar::I64) || self.detail == Detail::Brief;
                if is_implied { Ok(()) } else { self.show(format_args!(" : {ty}")) }
            }
            Attr::Str(bytes) => self.string(bytes),
            Attr::Symbol(name) => self.put("@").and_then(|()| self.key(name)),
            Attr::Type(ty) => self.ty(ty),
            Attr::Array(items) => self.list("[", items.iter(), "]", Self::attr),
            Attr::Numbers(items, ty) => {
                let (open, close) = match self.detail {
                    Detail::Brief => ("[".to_owned(), "]"),
                    _ => (format!("array<{ty}{}", if items.is_empty() { "" } else { ": " }), ">"),
                };
                self.list(&open, items.iter(), close, |writer, &bits| writer.number(bits, *ty))
            }
            Attr::Dict(entries) => self.dict(entries.iter()),
            Attr::Elements(constant) => {
                self.elements(constant)?;
                self.put(" : ")?;
                self.ty(&constant.ty)
            }
            Attr::Bytes(blob) if self.detail == Detail::Brief => {
                self.show(format_args!("{} bytes", blob.len()))
            }
            Attr::Bytes(blob) => {
                self.put("#tfl<const_bytes : ")?;
                self.hex(blob.chunks())?;
                self.put(">")
            }
            Attr::Sparsity(sparsity) => self.sparsity(sparsity),
            Attr::Opaque(text) => self.put(text),
        }
    }

    fn hex(&mut self, chunks: impl Iterator<Item = Result<Vec<u8>>>) -> Result<()> {
        self.put("\"0x")?;
        for chunk in chunks {
            self.put(&const_hex::encode_upper(chunk?))?;
        }
        self.put("\"")
    }

    fn elements(&mut self, constant: &Constant) -> Result<()> {
        let (count, is_splat) = (constant.count(), constant.is_splat());
        let shape =
            if is_splat || count == 1 { &[] } else { constant.ty.shape().unwrap_or_default() };
        let is_large = !is_splat && count > MOST_LITERALS;
        match (&constant.data, constant.ty.layout()) {
            (Data::Spelled { text, .. }, _) => return self.put(text),
            _ if is_large && self.detail != Detail::Full => return self.put(ELIDED),
            _ => self.put("dense<")?,
        }
        match (&constant.data, constant.ty.layout()) {
            _ if count == 0 && !is_splat => {}
            (Data::Strings(strings), _) => {
                let shape = if strings.len() == 1 { &[] } else { shape };
                self.nested(("[", "]"), shape, 0, &|writer, index| writer.string(&strings[index]))?;
            }
            // MLIR's releases disagree on how booleans are packed.
            (_, Some((scalar, _))) if is_large && scalar != Scalar::BOOL => {
                limits::WRITTEN_BYTES.check(count * scalar.bytes() as u64)?;
                self.hex(constant.chunks())?;
            }
            (_, Some((scalar, parts))) => {
                let bytes = constant.bytes(0, if is_splat { 1 } else { count })?;
                let size = scalar.bytes() * parts;
                let brackets = if parts == 1 { ("", "") } else { ("(", ")") };
                self.nested(("[", "]"), shape, 0, &|writer, index| {
                    writer.list(
                        brackets.0,
                        scalar.patterns(&bytes[index * size..][..size]),
                        brackets.1,
                        |writer, bits| writer.number(bits, scalar),
                    )
                })?;
            }
            (_, None) => {
                crate::fail!("a constant of {} cannot be written", constant.ty.element_label())
            }
        }
        self.put(">")
    }

    fn sparsity(&mut self, sparsity: &Sparsity) -> Result<()> {
        self.list(
            "#tfl.sparsity_parameter<traversal_order = [",
            &sparsity.traversal_order,
            "]",
            Self::show,
        )?;
        self.list(", block_map = [", &sparsity.block_map, "]", Self::show)?;
        self.list(", dim_metadata = ", &sparsity.levels, ">", |writer, level| {
            let format = if level.compressed { "SPARSE_CSR" } else { "DENSE" };
            writer.show(format_args!("<format = {format}, dense_size = {}", level.dense_size))?;
            writer.list(", segments = [", level.segments.to_vec()?, "]", Self::show)?;
            writer.list(", indices = [", level.indices.to_vec()?, "]>", Self::show)
        })
    }
}
