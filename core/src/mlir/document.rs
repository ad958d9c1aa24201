//! A text to its modules: code fences, `// -----`, aliases, resources and loose ops.

use super::cursor::Cursor;
use super::parser::{Alias, Expansion, Parser};
use super::scope::Scope;
use crate::diagnostic::{BYTE_ORDER_MARK, Diagnostic, Error, Lines, Result};
use crate::ir::*;
use crate::ops;
use crate::order::Order;
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::Arc;

/// Always gives a model, which is empty if the text is nothing like MLIR.
/// `elided` is from [`super::view`], if the text is an edit of that.
/// If `file` is given, it holds the same text, and the model points into it so that `text` can go.
pub fn read(text: Vec<u8>, file: Option<Blob>, elided: &[Attr]) -> (Model, Vec<Diagnostic>, Lines) {
    let text = Arc::new(text);
    let source = file.unwrap_or_else(|| Blob::new(text.clone()));
    let mut parser = Parser { elided, ..Parser::new(&text, source) };
    for range in code_ranges(&text).into_iter().flat_map(|range| split_modules(&text, range)) {
        parser.cursor = Cursor::new(&text[..range.end], range.start);
        if !parser.cursor.is_done() && !parser.has_given_up {
            parser.document();
        }
    }
    let Parser { model, mut problems, source, .. } = parser;
    problems.order_by_key(|(_, error)| error.offset());
    let mut lines = Lines::new(&text, Blob::new(text.clone()));
    let diagnostics = problems
        .iter()
        .map(|(severity, error)| Diagnostic::new(*severity, error, Some(&lines)))
        .collect();
    lines.text = source;
    (model, diagnostics, lines)
}

/// Each line that starts with `marker`, but for spaces, as a range without its line break.
fn lines_starting<'t>(
    text: &'t [u8],
    range: Range<usize>,
    marker: &'t str,
) -> impl Iterator<Item = Range<usize>> + 't {
    let starts =
        memchr::memmem::find_iter(&text[range.clone()], marker).map(move |at| range.start + at);
    starts.filter_map(move |at| {
        let before = text[range.start..at].iter().rfind(|byte| !matches!(byte, b' ' | b'\t'));
        matches!(before, None | Some(b'\n' | b'\r'))
            .then(|| at..Cursor { text, at, last_end: at }.line_end().min(range.end))
    })
}

/// The whole text, or what its Markdown fences hold.
fn code_ranges(text: &[u8]) -> Vec<Range<usize>> {
    let all = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }..text.len();
    let fences: Vec<_> = lines_starting(text, all.clone(), "```").collect();
    let is_tagged = |pair: &&[Range<usize>]| {
        text[pair[0].clone()].trim_ascii().to_ascii_lowercase().ends_with(b"mlir")
    };
    let any_is_tagged = fences.chunks(2).any(|pair| is_tagged(&pair));
    let blocks = fences.chunks(2).filter(|pair| !any_is_tagged || is_tagged(pair));
    let blocks: Vec<_> = blocks
        .map(|pair| pair[0].end..pair.get(1).map_or(text.len(), |close| close.start))
        .collect();
    if blocks.is_empty() { vec![all] } else { blocks }
}

fn split_modules(text: &[u8], range: Range<usize>) -> Vec<Range<usize>> {
    let is_split = |line: &Range<usize>| {
        let line = text[line.clone()].trim_ascii();
        line == b"// -----" || line.starts_with(b"// -----//")
    };
    let mut cuts: Vec<_> =
        lines_starting(text, range.clone(), "// -----").filter(is_split).collect();
    cuts.extend(lines_starting(text, range.clone(), "// *** IR Dump"));
    cuts.order_by_key(|cut| cut.start);
    let starts = [range.start].into_iter().chain(cuts.iter().map(|cut| cut.end));
    starts
        .zip(cuts.iter().map(|cut| cut.start).chain([range.end]))
        .map(|(start, end)| start..end)
        .collect()
}

impl<'t> Parser<'t> {
    fn document(&mut self) {
        self.scope = Scope::default();
        self.aliases.clear();
        self.resources.clear();
        self.known_types.clear();
        self.known_dicts.clear();
        let (resources, mut after_resources) = self.resource_section().unzip();
        let first_op = self.model.ops.len();
        let (mut top, mut aliases) = (Vec::new(), Vec::new());
        while !self.has_given_up {
            let start = self.cursor;
            if start.is_done() {
                let Some(rest) = after_resources.take() else { break };
                self.cursor = rest;
            } else if !matches!(start.peek(), b'#' | b'!') {
                top.extend(self.op());
            } else if let Err(error) = self.alias_definition() {
                self.report(error);
                self.recover(&mut Default::default(), start);
            } else {
                aliases.push(self.blob(start.at, self.cursor.last_end));
            }
        }
        for operand in self.model.ops[first_op..]
            .iter_mut()
            .flat_map(|op| &mut op.operands)
            .filter(|_| !self.replacements.is_empty())
        {
            *operand = self.replacements.get(operand).copied().unwrap_or(*operand);
        }
        self.replacements.clear();
        let is_fragment = top
            .iter()
            .any(|&op| !self.model[op].results.is_empty() || !self.model[op].operands.is_empty())
            && !top.iter().any(|&op| self.model[op].is_function() || self.model[op].name == MODULE);
        if is_fragment {
            top = vec![self.enclose(top)];
        }
        self.report_undefined();
        let module = match *top {
            [] => return,
            [module] if self.model[module].name == MODULE => module,
            _ => {
                let regions = [vec![self.model.add_block(Vec::new(), top)]].into();
                self.model.add_op(Op { regions, ..Op::implicit(MODULE, []) })
            }
        };
        self.name_values(first_op);
        self.model.documents.push(Document { module, aliases, resources });
    }

    fn alias_definition(&mut self) -> Result<()> {
        let start = self.cursor.at;
        let name = self.cursor.sigil_name()?;
        self.cursor.expect("=")?;
        self.expansion = Some(Expansion::default());
        let attr = if name.starts_with('!') {
            self.cursor.eat_word("type");
            self.ty().map(Attr::Type)
        } else {
            self.attr()
        };
        let mut expansion = self.expansion.take().unwrap_or_default();
        expansion.bytes += (self.cursor.last_end - start) as u64;
        self.aliases.insert(name, Alias { attr: attr?, expansion });
        Ok(())
    }

    /// Reads `{-# ... #-}` ahead of the ops that use it, and ends their text before it. Also gives
    /// what follows it.
    fn resource_section(&mut self) -> Option<(Blob, Cursor<'t>)> {
        let ops = self.cursor;
        let start = lines_starting(ops.text, ops.at..ops.text.len(), "{-#").next()?.start;
        self.cursor.jump(start + "{-#".len());
        let read = self.list("#-}", Self::resource_entry);
        let section = self.blob(start, self.cursor.last_end);
        if let Err(error) = read {
            self.report(error);
            self.cursor.jump(ops.text.len());
        }
        Some((
            section,
            std::mem::replace(&mut self.cursor, Cursor { text: &ops.text[..start], ..ops }),
        ))
    }

    fn resource_entry(&mut self) -> Result<()> {
        let key = self.cursor.key()?;
        self.cursor.expect(":")?;
        if self.cursor.eat("{") {
            self.nested(|parser| parser.list("}", Self::resource_entry))?;
        } else if self.cursor.rest().starts_with(b"\"0x") {
            let bytes = self.hex_string()?;
            self.resources.insert(key.into(), bytes);
        } else {
            self.cursor.key()?;
        }
        Ok(())
    }

    /// Makes a function of pasted ops: undefined values go in, and unused results come out.
    fn enclose(&mut self, mut body: Vec<OpId>) -> OpId {
        let mut arguments = Vec::new();
        let all: Vec<OpId> = body
            .iter()
            .flat_map(|&op| [op].into_iter().chain(self.model.descendants(op, |_| true)))
            .collect();
        let read_by = |model: &Model, is_reader: fn(&Op) -> bool| -> FxHashSet<ValueId> {
            let readers = all.iter().map(|&op| &model[op]).filter(|op| is_reader(op));
            readers.flat_map(|op| op.operands.iter().copied()).collect()
        };
        let in_text = read_by(&self.model, |op| op.verbatim.is_some());
        for (name, forward) in self.take_undefined() {
            if forward.index > 0 && in_text.contains(&forward.placeholder) {
                let message = format!(
                    "`{name}#{}` is not defined, and no input can have such a name",
                    forward.index
                );
                self.report(Error::new(message).at(forward.offset));
            }
            let warning =
                Error::new(format!("`{name}` is not defined, so it is shown as an input"));
            self.warn(warning.at(forward.offset));
            arguments.push(forward.placeholder);
        }
        let model = &mut self.model;
        if !body.last().is_some_and(|&last| ops::is_terminator(&model[last])) {
            let used = read_by(model, |_| true);
            let results = body.iter().flat_map(|&op| &model[op].results).copied();
            let unused: Vec<ValueId> = results
                .filter(|result| !used.contains(result) && !model[*result].ty.is_control())
                .collect();
            body.push(model.add_op(Op::implicit(RETURN, unused)));
        }
        let results = model.types(&model[body[body.len() - 1]].operands);
        let ty = TypeKind::Function { inputs: model.types(&arguments), results };
        let properties =
            [("sym_name", "main".into()), ("function_type", Attr::Type(ty.into()))].into();
        let regions = [vec![model.add_block(arguments, body)]].into();
        model.add_op(Op { properties, regions, ..Op::implicit(FUNCTION, []) })
    }
}
