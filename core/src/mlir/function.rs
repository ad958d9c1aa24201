//! The custom syntax of modules and of every dialect's functions.

use super::op::{Argument, Draft};
use super::parser::Parser;
use crate::diagnostic::Result;
use crate::ir::{Attr, Attributes, FUNCTION, Op, Type, TypeKind, Verbatim};

/// What a function's header says.
pub const PROPERTIES: [&str; 5] =
    ["sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs"];

impl<'t> Parser<'t> {
    /// `@name attributes {...} {...}`
    pub fn module(&mut self, draft: &mut Draft<'t>) -> Result<()> {
        if self.cursor.eat("@") {
            draft.op.properties.set("sym_name", (*self.cursor.key()?).into());
        }
        if self.cursor.eat_word("attributes") {
            draft.op.attributes = self.dict()?;
        }
        self.region(draft, &[])
    }

    /// `private @name(%a: type {...}) -> (type {...}) attributes {...} {...}`
    pub fn function(&mut self, draft: &mut Draft<'t>, start: usize) -> Result<()> {
        let visibility = self.cursor.word();
        if !visibility.is_empty() {
            draft.op.properties.set("sym_visibility", visibility.into());
        }
        // Other dialects add words of their own to the header, which stays text.
        let is_foreign = draft.op.name != FUNCTION;
        while is_foreign && !self.cursor.word().is_empty() {}
        self.cursor.expect("@")?;
        draft.op.properties.set("sym_name", (*self.cursor.key()?).into());
        self.cursor.expect("(")?;
        let mut arguments: Vec<Argument> = Vec::new();
        let inputs = self.list(")", |parser| {
            if is_foreign && parser.cursor.eat("...") {
                return Ok(None);
            }
            if parser.cursor.peek() != b'%' {
                return Ok(Some((parser.ty()?, parser.optional_dict()?)));
            }
            let argument = parser.argument()?;
            let input = (argument.ty.clone(), parser.optional_dict()?);
            arguments.push(Argument { location: parser.location()?, ..argument });
            Ok(Some(input))
        })?;
        let inputs = inputs.into_iter().flatten().collect();
        let tied = if is_foreign { &arguments[..] } else { &[] };
        let outputs = match self.cursor.eat("->") {
            true if self.cursor.eat("(") => {
                self.list(")", |parser| Ok((parser.result_type(tied)?, parser.optional_dict()?)))?
            }
            true => vec![(self.result_type(tied)?, Attributes::default())],
            false => Vec::new(),
        };
        let [inputs, results] =
            [("arg_attrs", inputs), ("res_attrs", outputs)].map(|(key, side)| {
                let (types, dicts): (Vec<_>, Vec<_>) = side.into_iter().unzip();
                if dicts.iter().any(|dict| !dict.is_empty()) {
                    draft.op.properties.set(key, Attr::array(dicts.into_iter().map(Attr::Dict)));
                }
                types
            });
        draft
            .op
            .properties
            .set("function_type", Attr::Type(TypeKind::Function { inputs, results }.into()));
        if is_foreign {
            self.clauses(&mut arguments)?;
        }
        if self.cursor.eat_word("attributes") {
            draft.op.attributes = self.dict()?;
        }
        let mut pieces = vec![self.blob(start, self.cursor.last_end)];
        if self.cursor.peek() == b'{' && !self.cursor.rest().starts_with(b"{-#") {
            self.region(draft, &arguments)?;
            let after = self.cursor.last_end;
            if draft.op.dialect() == "vhlo" {
                draft.op.attributes = self.optional_dict()?;
            }
            pieces.push(self.blob(after, self.cursor.last_end));
        }
        if is_foreign {
            draft.op.verbatim =
                Some(Box::new(Verbatim { pieces, binds_arguments: vec![!arguments.is_empty()] }));
        }
        Ok(())
    }

    /// A type, or `%argument` or `%argument as type` for a result that is tied to it.
    fn result_type(&mut self, arguments: &[Argument]) -> Result<Type> {
        if self.cursor.peek() != b'%' || arguments.is_empty() {
            return self.ty();
        }
        let (start, name) = (self.cursor, self.cursor.sigil_name()?);
        match arguments.iter().find(|argument| argument.name == name) {
            Some(_) if self.cursor.eat_word("as") => self.ty(),
            Some(argument) => Ok(argument.ty.clone()),
            None => Err(start.expected("a type or an argument")),
        }
    }

    /// Such as `workgroup(%buffer : type) kernel`, up to the attributes, the body or the next op.
    fn clauses(&mut self, arguments: &mut Vec<Argument<'t>>) -> Result<()> {
        loop {
            let cursor = self.cursor;
            match (cursor.peek(), cursor.peek_word()) {
                (0 | b'{' | b'}', _) | (_, "attributes" | "loc") => return Ok(()),
                _ if cursor.starts_op() => return Ok(()),
                (b'(', _) if cursor.byte(1) == b'%' && self.cursor.eat("(") => {
                    arguments.extend(self.list(")", Self::located_argument)?)
                }
                _ => _ = self.atom()?,
            }
        }
    }

    fn optional_dict(&mut self) -> Result<Attributes> {
        if self.cursor.peek() == b'{' { self.dict() } else { Ok(Attributes::default()) }
    }
}

/// Gives a function the same form whichever syntax it was written in.
pub fn move_to_properties(function: &mut Op) {
    for key in PROPERTIES {
        if let Some(attr) = function.attributes.remove(key) {
            function.properties.set(key, attr);
        }
    }
    if function.regions.is_empty() {
        function.regions = [Vec::new()].into();
    }
}
