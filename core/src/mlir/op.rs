//! Ops in the generic form, and the regions and blocks that hold ops.

use super::cursor::text_of;
use super::parser::Parser;
use super::scope::{Use, unknown_type};
use crate::diagnostic::{Error, Result};
use crate::ir::*;
use crate::limits;

/// An op as far as it has been read. It is kept even if reading fails.
#[derive(Default)]
pub struct Draft<'t> {
    pub op: Op,
    pub uses: Vec<Use<'t>>,
    /// Empty unless the text gives one for each operand.
    pub operand_types: Vec<Type>,
    pub result_types: Vec<Type>,
    /// The text does not surely say the result types.
    pub guesses_results: bool,
    pub regions: Vec<Region>,
    /// Each name with its number of results.
    pub result_names: Vec<(&'t str, usize)>,
    /// Reading it failed.
    pub is_broken: bool,
}

impl Draft<'_> {
    pub fn named_results(&self) -> usize {
        self.result_names.iter().map(|(_, count)| count).sum()
    }
}

/// An argument of a block.
#[derive(Clone)]
pub struct Argument<'t> {
    pub name: &'t str,
    pub ty: Type,
    pub is_guessed: bool,
    pub location: Option<Name>,
    pub offset: usize,
}

impl<'t> Parser<'t> {
    /// None if not even the op's name could be read.
    pub fn op(&mut self) -> Option<OpId> {
        let start = self.cursor;
        let mut draft = Draft::default();
        draft.op.offset = Some(start.at);
        if let Err(error) =
            self.result_names(&mut draft).and_then(|()| self.op_after_results(&mut draft))
        {
            self.report(error);
            self.recover(&mut draft, start);
        }
        if draft.op.name.is_empty() && draft.regions.is_empty() && draft.result_names.is_empty() {
            return None;
        }
        Some(self.finish(draft))
    }

    fn result_names(&mut self, draft: &mut Draft<'t>) -> Result<()> {
        let mut total = 0usize;
        while self.cursor.peek() == b'%' {
            let name = self.cursor.sigil_name()?;
            let count = if self.cursor.eat(":") { self.cursor.integer()? } else { 1 };
            total = total.saturating_add(count);
            limits::RESULTS.check(total)?;
            draft.result_names.push((name, count));
            if !self.cursor.eat(",") {
                return self.cursor.expect("=");
            }
        }
        Ok(())
    }

    pub fn op_after_results(&mut self, draft: &mut Draft<'t>) -> Result<()> {
        if self.cursor.peek() == b'"' { self.generic(draft) } else { self.custom(draft) }?;
        draft.op.location = self.location()?;
        Ok(())
    }

    /// The text inside `loc(...)`, if that comes next.
    pub fn location(&mut self) -> Result<Option<Name>> {
        if !self.cursor.eat_word("loc") {
            return Ok(None);
        }
        let group = self.cursor;
        self.cursor.expect("(")?;
        let start = self.cursor.at;
        let is_name = self.cursor.peek() == b'"'
            && self.cursor.string_end(start).map(|end| self.cursor.jump(end)).is_ok()
            && self.cursor.eat(")");
        if !is_name {
            self.cursor = group;
            self.cursor.skip_group()?;
        }
        Ok(Some(text_of(&self.cursor.text[start..self.cursor.last_end - 1]).into()))
    }

    fn generic(&mut self, draft: &mut Draft<'t>) -> Result<()> {
        draft.op.name = self.cursor.key()?.into();
        self.cursor.expect("(")?;
        self.list(")", |parser| parser.value_use().map(|used| draft.uses.push(used)))?;
        if self.cursor.eat("[") {
            draft.op.successors = self.list("]", |parser| parser.block_label(false))?.into();
        }
        if self.cursor.eat("<") {
            draft.op.properties = self.dict()?;
            self.cursor.expect(">")?;
        }
        if self.cursor.eat("(") {
            self.list(")", |parser| parser.region(draft, &[]))?;
        }
        if self.cursor.peek() == b'{' {
            draft.op.attributes = self.dict()?;
        }
        self.cursor.expect(":")?;
        let start = self.cursor.at;
        (draft.operand_types, draft.result_types) = match self.cursor.peek() {
            b'!' => match self.ty()?.kind() {
                TypeKind::Function { inputs, results } => (inputs.clone(), results.clone()),
                _ => return Err(Error::new("expected a function type").at(start)),
            },
            _ => self.signature()?,
        };
        let (operands, types) = (draft.uses.len(), draft.operand_types.len());
        if operands != types {
            self.report(
                Error::new(format!("the op has {operands} operands, but {types} operand types"))
                    .at(start),
            );
            draft.operand_types.clear();
        }
        Ok(())
    }

    pub fn finish(&mut self, mut draft: Draft<'t>) -> OpId {
        let (named, offset) = (draft.named_results(), draft.op.offset.unwrap_or(0));
        if named > 0 && named != draft.result_types.len() {
            if !draft.is_broken {
                let types = draft.result_types.len();
                self.report(
                    Error::new(format!("the op names {named} results, but has {types}")).at(offset),
                );
            }
            draft.result_types.resize(named, unknown_type());
        }
        let mut op = draft.op;
        if op.name.is_empty() {
            op.name = "litelens.unreadable".into();
        }
        op.operands = draft
            .uses
            .iter()
            .enumerate()
            .map(|(index, &used)| self.resolve(used, draft.operand_types.get(index)))
            .collect();
        op.results = self.model.add_values(draft.result_types);
        self.guessed.extend(op.results.iter().filter(|_| draft.guesses_results || draft.is_broken));
        op.regions = draft.regions.into();
        let mut results = &*op.results;
        for (name, count) in draft.result_names {
            let (named, rest) = results.split_at(count);
            self.define(name, named, offset);
            results = rest;
        }
        if op.name == FUNCTION {
            super::function::move_to_properties(&mut op);
        }
        self.model.add_op(op)
    }

    /// `{ ... }`. The entry block gets `arguments` unless it lists its own.
    pub fn region(&mut self, draft: &mut Draft<'t>, arguments: &[Argument<'t>]) -> Result<()> {
        let open = self.cursor.at;
        self.cursor.expect("{")?;
        let is_isolated = draft.op.is_function() || draft.op.name == MODULE;
        let outer_scope = is_isolated.then(|| std::mem::take(&mut self.scope));
        self.scope.is_function |= draft.op.is_function();
        let outer_dialect = self.default_dialect;
        if draft.op.dialect() == "tfg" {
            self.default_dialect = "tfg";
        }
        let outer_region = self.open_region();
        let blocks = self.nested(|parser| Ok(parser.blocks(arguments, draft.op.name == FUNCTION)));
        self.close_region(outer_region, is_isolated);
        self.default_dialect = outer_dialect;
        if let Some(outer_scope) = outer_scope {
            // A function whose header is broken has lost its arguments.
            if !draft.is_broken {
                self.report_undefined();
            }
            self.scope = outer_scope;
        }
        draft.regions.push(blocks?);
        if !self.cursor.eat("}") {
            self.report(Error::new("this `{` is not closed").at(open));
        }
        Ok(())
    }

    fn blocks(&mut self, arguments: &[Argument<'t>], is_ordered: bool) -> Region {
        let mut blocks = Vec::new();
        let is_at_end = |parser: &Self| {
            parser.cursor.peek() == b'}' || parser.cursor.is_done() || parser.has_given_up
        };
        while !is_at_end(self) || (blocks.is_empty() && !arguments.is_empty()) {
            let start = self.cursor;
            let block = match self.cursor.peek() {
                b'^' => self.block_header().unwrap_or_else(|error| {
                    self.report(error);
                    self.recover(&mut Draft::default(), start);
                    self.model.add_block(Vec::new(), Vec::new())
                }),
                _ => {
                    let arguments = self.define_arguments(arguments);
                    self.model.add_block(arguments, Vec::new())
                }
            };
            self.scope.region.ordered_from = is_ordered.then_some(start.at);
            let mut ops = Vec::new();
            while !is_at_end(self) && self.cursor.peek() != b'^' {
                ops.extend(self.op());
            }
            self.scope.region.ordered_from = None;
            self.model[block].ops = ops;
            blocks.push(block);
        }
        blocks
    }

    fn block_header(&mut self) -> Result<BlockId> {
        let block = self.block_label(true)?;
        if self.cursor.eat("(") {
            let arguments = self.list(")", Self::located_argument)?;
            self.model[block].arguments = self.define_arguments(&arguments);
        }
        self.cursor.expect(":")?;
        Ok(block)
    }

    /// `%name: type`
    pub fn argument(&mut self) -> Result<Argument<'t>> {
        let Use { name, offset, .. } = self.value_use()?;
        self.cursor.expect(":")?;
        Ok(Argument { name, ty: self.ty()?, is_guessed: false, location: None, offset })
    }

    /// `%name: type loc(...)`
    pub fn located_argument(&mut self) -> Result<Argument<'t>> {
        let argument = self.argument()?;
        Ok(Argument { location: self.location()?, ..argument })
    }

    fn define_arguments(&mut self, arguments: &[Argument<'t>]) -> Vec<ValueId> {
        let define = |argument: &Argument<'t>| {
            let extra = argument
                .location
                .iter()
                .map(|text| (LOCATION.into(), Attr::Opaque(text.clone())))
                .collect();
            let value = self.model.add_value(Value { extra, ..Value::new(argument.ty.clone()) });
            self.guessed.extend(argument.is_guessed.then_some(value));
            self.define(argument.name, &[value], argument.offset);
            value
        };
        arguments.iter().map(define).collect()
    }
}
