//! One reader for the custom syntax of every dialect.
//!
//! It takes an op apart into operands, regions, types and loose items, without knowing the op.
//! [`super::syntax`] then names the items from a table; what it cannot name stays as text.

use super::cursor::{closer, is_word_start};
use super::lookahead::undotted;
use super::op::{Argument, Draft};
use super::parser::Parser;
use super::scope::{Use, unknown_type};
use crate::diagnostic::Result;
use crate::ir::{self, Attr, Name, Type, TypeKind, Verbatim};
use crate::ops;

pub enum Item<'t> {
    /// A bare word or number, or a bracketed group that holds no value.
    Text(&'t str),
    /// `key = text` or `key<text>`
    Keyed(&'t str, &'t str),
    Attr(Attr),
}

/// What stands between an op's name and its end.
#[derive(Default)]
pub struct Parts<'t> {
    pub items: Vec<Item<'t>>,
    /// After `:`.
    pub types: Vec<Type>,
    /// After `->`, `to` or `into`.
    pub results: Option<Vec<Type>>,
    /// Block arguments that the op's own text names.
    pub bindings: Vec<Argument<'t>>,
    /// Per operand: it stands in `[...]`.
    pub is_listed: Vec<bool>,
    /// Per binding by `as`: it follows a `[...]` of operands.
    pub binds_list: Vec<bool>,
    /// Names in `(...)` that nothing has defined: operands, unless a region takes them.
    pub undefined: Vec<(Use<'t>, Argument<'t>)>,
    pub brackets: Vec<u8>,
    /// The last bracket to open touches a word, as in `ins(`.
    pub follows_keyword: bool,
    regions: Vec<RegionText>,
    has_types: bool,
}

struct RegionText {
    start: usize,
    end: usize,
    takes_bindings: bool,
}

impl<'t> Parser<'t> {
    pub fn custom(&mut self, draft: &mut Draft<'t>) -> Result<()> {
        let start = self.cursor;
        draft.op.name = match self.cursor.word() {
            name if name.contains('.') && !name.ends_with('.') => name.into(),
            name if !name.is_empty() && !self.default_dialect.is_empty() => {
                format!("{}.{name}", self.default_dialect).into()
            }
            name if let Some(full) = undotted(name) => full.into(),
            "constant" if self.cursor.peek() == b'@' => "func.constant".into(),
            // Before the standard dialect was split up, its ops had no prefix.
            name if !name.is_empty() && !draft.result_names.is_empty() => {
                format!("arith.{name}").into()
            }
            _ => {
                self.cursor = start;
                return Err(start.expected("an op"));
            }
        };
        if draft.op.name == "builtin.func" {
            draft.op.name = ir::FUNCTION.into();
        }
        if draft.op.name == ir::MODULE {
            return self.module(draft);
        }
        if draft.op.is_function() {
            return self.function(draft, start.at);
        }
        let mut parts = Parts::default();
        // `affine.for %i = max ...` is one op.
        if self.cursor.peek() == b'%' && !self.cursor.is_at_line_start() {
            self.part(draft, &mut parts)?;
        }
        while !self.is_at_op_end(&parts) {
            self.part(draft, &mut parts)?;
        }
        if let Some(&open) = parts.brackets.last() {
            return Err(self.cursor.expected(&format!("`{}`", closer(open) as char)));
        }
        parts.use_undefined(draft);
        let ends = parts.regions.iter().flat_map(|region| [region.start, region.end]);
        let cuts: Vec<usize> =
            [start.at].into_iter().chain(ends).chain([self.cursor.last_end]).collect();
        let binds_arguments = parts.regions.iter().map(|region| region.takes_bindings).collect();
        if !self.interpret(draft, parts)? {
            let pieces = cuts.chunks(2).map(|cut| self.blob(cut[0], cut[1])).collect();
            draft.op.verbatim = Some(Box::new(Verbatim { pieces, binds_arguments }));
        }
        Ok(())
    }

    fn is_at_op_end(&self, parts: &Parts) -> bool {
        let cursor = &self.cursor;
        let continues = matches!(cursor.text[cursor.last_end - 1], b',' | b'=');
        match cursor.peek() {
            _ if cursor.is_done() || self.has_given_up || cursor.rest().starts_with(b"{-#") => true,
            b'}' => parts.brackets.last() != Some(&b'{'),
            b'%' if !continues => cursor.starts_results(),
            b'%' if cursor.is_at_line_start() => cursor.line().starts_results(),
            b'l' if cursor.peek_word() == "loc" && parts.brackets.is_empty() => true,
            b'^' => cursor.is_at_line_start() && !continues,
            _ => (cursor.is_at_line_start() || parts.has_types) && cursor.starts_op(),
        }
    }

    fn part(&mut self, draft: &mut Draft<'t>, parts: &mut Parts<'t>) -> Result<()> {
        let (start, byte) = (self.cursor, self.cursor.peek());
        let is_constant = ops::is_constant_name(&draft.op.name);
        match byte {
            b'%' => return self.operand_or_binding(draft, parts),
            b'^' => {
                draft.op.successors =
                    [&*draft.op.successors, &[self.block_label(false)?]].concat().into()
            }
            b'{' => return self.braces(draft, parts),
            b'[' if !self.holds_values() => parts.items.push(Item::Text(self.atom()?)),
            b'(' | b'[' => {
                parts.brackets.push(byte);
                parts.follows_keyword = start.is_attached();
                self.cursor.jump(start.at + 1);
            }
            b')' | b']' | b'}' => match parts.brackets.pop().map(closer) {
                Some(close) if close == byte => self.cursor.jump(start.at + 1),
                close => {
                    return Err(start.expected(
                        &close.map_or("the next op".into(), |close| format!("`{}`", close as char)),
                    ));
                }
            },
            b'<' if start.byte(1) == b'{' => {
                self.cursor.eat("<");
                draft.op.properties = self.dict()?;
                self.cursor.expect(">")?;
            }
            b':' => return self.types_after_colon(draft, parts),
            b'-' if self.cursor.eat("->") => {
                let results = self.op_types(draft)?;
                (parts.results, parts.has_types) = (Some(results), true);
            }
            b',' => self.cursor.jump(start.at + 1),
            b'"' => parts.items.push(Item::Attr(Attr::Str(self.cursor.string()?.into()))),
            b'@' => parts.items.push(Item::Attr(self.symbol()?)),
            b'#' | b'-' | b'0'..=b'9' if is_constant => parts.items.push(Item::Attr(self.attr()?)),
            _ if is_word_start(byte) => return self.word(draft, parts, is_constant),
            _ => parts.items.push(Item::Text(self.atom()?)),
        }
        Ok(())
    }

    /// The `[` here opens a group with values in it.
    fn holds_values(&self) -> bool {
        let mut after = self.cursor;
        after.skip_group().is_err() || after.text[self.cursor.at..after.last_end].contains(&b'%')
    }

    /// The smallest piece of text that can stand alone.
    pub fn atom(&mut self) -> Result<&'t str> {
        let start = self.cursor;
        match self.cursor.peek() {
            b'(' | b'[' | b'{' | b'<' => self.cursor.skip_group()?,
            b'"' => _ = self.cursor.string()?,
            b'@' => _ = self.symbol()?,
            b'#' | b'!' => _ = self.cursor.sigil_name()?,
            _ if !self.cursor.number().is_empty() || !self.cursor.word().is_empty() => {}
            b'=' | b'*' | b'+' | b'-' | b'?' | b'|' => self.cursor.jump(start.at + 1),
            _ => return Err(start.expected("an operand, an attribute or a type")),
        }
        if self.cursor.peek() == b'<' && self.cursor.is_attached() {
            self.cursor.skip_group()?;
        }
        self.text_since(start.at)
    }

    fn text_since(&self, start: usize) -> Result<&'t str> {
        std::str::from_utf8(&self.cursor.text[start..self.cursor.last_end])
            .map_err(|_| self.cursor.expected("UTF-8 text before this"))
    }

    fn word(
        &mut self,
        draft: &mut Draft<'t>,
        parts: &mut Parts<'t>,
        is_constant: bool,
    ) -> Result<()> {
        let start = self.cursor;
        if self.starts_type() {
            parts.items.push(Item::Attr(Attr::Type(self.ty()?)));
            return Ok(());
        }
        let word = self.cursor.word();
        let item = match (word, self.cursor.peek()) {
            _ if self.is_attribute(word, is_constant) => {
                self.cursor = start;
                Item::Attr(self.attr()?)
            }
            ("to" | "into", _) if self.cursor.peek() != b'(' && self.starts_type() => {
                (parts.results, parts.has_types) = (Some(self.types()?), true);
                return Ok(());
            }
            ("as", b'%') => {
                parts.binds_list.push(start.text[start.last_end - 1] == b']');
                parts.bindings.push(self.argument()?);
                return Ok(());
            }
            ("wraps" | "controls", _) => return self.wrapped_op(draft),
            ("attributes", b'{') => return self.attribute_dict(draft),
            ("applies", _) => Item::Keyed(word, self.cursor.word()),
            (_, b'<') if self.cursor.is_attached() => Item::Keyed(word, self.atom()?),
            (_, b'=') => {
                self.cursor.eat("=");
                if self.cursor.peek() == b'%' || (self.cursor.peek() == b'[' && self.holds_values())
                {
                    Item::Text(word)
                } else {
                    Item::Keyed(word, self.keyed_value()?)
                }
            }
            _ => Item::Text(word),
        };
        parts.items.push(item);
        Ok(())
    }

    /// After `word`. A global's values have no type of their own, so they stay text.
    fn is_attribute(&self, word: &str, is_constant: bool) -> bool {
        let mut after = self.cursor;
        match word {
            "true" | "false" | "unit" => is_constant,
            _ => {
                super::elements::KEYWORDS.contains(&word)
                    && after.peek() == b'<'
                    && (is_constant || after.skip_group().is_err() || after.peek() == b':')
            }
        }
    }

    /// An atom, or groups joined as in `[0]x[1]->[2]`.
    fn keyed_value(&mut self) -> Result<&'t str> {
        let start = self.cursor.at;
        self.atom()?;
        loop {
            let mut ahead = self.cursor;
            if !((ahead.eat("x") || ahead.eat("->")) && ahead.peek() == b'[') {
                return self.text_since(start);
            }
            self.cursor = ahead;
            self.cursor.skip_group()?;
        }
    }

    fn braces(&mut self, draft: &mut Draft<'t>, parts: &mut Parts<'t>) -> Result<()> {
        let (before, mut inside) = (self.cursor.last_end, self.cursor);
        inside.eat("{");
        let is_empty_region =
            inside.peek() == b'}' && super::syntax::terminator_of(&draft.op.name).is_some();
        if self.cursor.starts_region() || is_empty_region {
            if inside.peek() != b'^' {
                parts.bind_undefined();
            }
            super::syntax::order_bindings(&draft.op.name, parts);
            let takes_bindings = inside.peek() != b'^' && !parts.bindings.is_empty();
            if parts.types.len() == parts.bindings.len()
                && parts.results.is_none()
                && draft.op.name.ends_with(".while")
            {
                for (binding, ty) in parts.bindings.iter_mut().zip(&parts.types) {
                    (binding.ty, binding.is_guessed) = (ty.clone(), false);
                }
            }
            self.region(draft, &parts.bindings)?;
            parts.regions.push(RegionText {
                start: before,
                end: self.cursor.last_end,
                takes_bindings,
            });
            parts.has_types = true;
        } else if inside.peek() == b'%' {
            parts.brackets.push(b'{');
            self.cursor = inside;
        } else {
            self.attribute_dict(draft)?;
        }
        Ok(())
    }

    fn attribute_dict(&mut self, draft: &mut Draft) -> Result<()> {
        self.bare_enums = draft.op.dialect() == "tosa";
        let dict = self.dict();
        self.bare_enums = false;
        let (earlier, dict) = (&draft.op.attributes, dict?);
        draft.op.attributes = if earlier.is_empty() {
            dict
        } else {
            earlier.iter().chain(dict.iter()).cloned().collect()
        };
        Ok(())
    }

    fn types_after_colon(&mut self, draft: &mut Draft<'t>, parts: &mut Parts<'t>) -> Result<()> {
        self.cursor.eat(":");
        if !parts.brackets.is_empty() {
            return if self.starts_type() { self.types().map(drop) } else { Ok(()) };
        }
        parts.has_types = true;
        parts.types = self.op_types(draft)?;
        // The type of a function value, as in `func.constant @f : () -> ()`.
        if draft.op.name == "func.constant" && self.cursor.eat("->") {
            let (inputs, results) = (std::mem::take(&mut parts.types), self.result_types()?);
            parts.types = vec![TypeKind::Function { inputs, results }.into()];
        }
        Ok(())
    }

    fn op_types(&mut self, draft: &mut Draft<'t>) -> Result<Vec<Type>> {
        match self.cursor.peek() {
            b'%' => Ok(vec![self.type_with_values(draft)?]),
            _ if self.cursor.eat("(") => self.list(")", |parser| parser.type_with_values(draft)),
            _ => self.types(),
        }
    }

    /// `wraps "tf.Add"(...)`: a region of one op, which yields that op's results.
    fn wrapped_op(&mut self, outer: &mut Draft<'t>) -> Result<()> {
        let mut inner = Draft::default();
        inner.op.offset = Some(self.cursor.at);
        self.nested(|parser| parser.op_after_results(&mut inner))?;
        let inner = self.finish(inner);
        let name = super::syntax::terminator_of(&outer.op.name).unwrap_or("tfl.yield");
        let last = self.add_unwritten(name, self.model[inner].results.to_vec(), Vec::new(), outer);
        outer.regions.push(vec![self.model.add_block(Vec::new(), vec![inner, last])]);
        Ok(())
    }

    /// An op that the syntax of `parent` leaves out.
    pub fn add_unwritten(
        &mut self,
        name: &str,
        operands: Vec<ir::ValueId>,
        results: Vec<Type>,
        parent: &Draft,
    ) -> ir::OpId {
        let (results, offset) = (self.model.add_values(results), parent.op.offset);
        self.model.add_op(ir::Op {
            name: Name::new(name),
            operands: operands.into(),
            results,
            offset,
            ..ir::Op::default()
        })
    }
}

impl Parts<'_> {
    /// The result types of an op that lists `types` only, or a constant.
    pub fn implied_results(&self, count: usize) -> Vec<Type> {
        let constant = self.items.iter().find_map(|item| match item {
            Item::Attr(Attr::Elements(constant)) => Some(constant.ty.clone()),
            Item::Attr(Attr::Number(_, scalar)) => Some((*scalar).into()),
            Item::Attr(Attr::Unit) => Some(TypeKind::None.into()),
            _ => None,
        });
        match self.types.len() == count {
            true => self.types.clone(),
            false => {
                vec![self.types.last().cloned().or(constant).unwrap_or_else(unknown_type); count]
            }
        }
    }
}
