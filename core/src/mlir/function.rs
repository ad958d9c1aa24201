//! The custom syntax of modules and of every dialect's functions.

use super::op::{Argument, Draft};
use super::parser::Parser;
use crate::diagnostic::Result;
use crate::ir::{Attr, Attributes, FUNCTION, Op, TypeKind, Verbatim};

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
        self.cursor.expect("@")?;
        draft.op.properties.set("sym_name", (*self.cursor.key()?).into());
        self.cursor.expect("(")?;
        let mut arguments: Vec<Argument> = Vec::new();
        let inputs = self.list(")", |parser| {
            if parser.cursor.peek() != b'%' {
                return Ok((parser.ty()?, parser.optional_dict()?));
            }
            let argument = parser.argument()?;
            let input = (argument.ty.clone(), parser.optional_dict()?);
            arguments.push(Argument { location: parser.location()?, ..argument });
            Ok(input)
        })?;
        let outputs = match self.cursor.eat("->") {
            true if self.cursor.eat("(") => {
                self.list(")", |parser| Ok((parser.ty()?, parser.optional_dict()?)))?
            }
            true => vec![(self.ty()?, Attributes::default())],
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
        if draft.op.name != FUNCTION {
            draft.op.verbatim =
                Some(Box::new(Verbatim { pieces, binds_arguments: vec![!arguments.is_empty()] }));
        }
        Ok(())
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
