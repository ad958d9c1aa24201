//! The model as text to edit, and the lines of its ops.

use super::Workspace;
use crate::diagnostic::Result;
use crate::ir::{Blob, OpId};
use crate::{limits, mlir, tflite};

impl Workspace {
    /// An MLIR file's own text, or a `.tflite` file as MLIR without its large constants.
    pub fn text(&mut self) -> Result<String> {
        self.make_text_view()?;
        let viewed = self.text_view.as_ref().map_or(&[][..], |view| &view.text);
        let source = self.source.as_ref().map(|source| &source.text);
        limits::EDITED_BYTES.check(source.map_or(viewed.len() as u64, Blob::len))?;
        let own = source.map(Blob::to_vec).transpose()?;
        Ok(String::from_utf8_lossy(own.as_deref().unwrap_or(viewed)).into())
    }

    fn make_text_view(&mut self) -> Result<()> {
        if self.source.is_none() && self.text_view.is_none() {
            self.text_view = Some(mlir::view(&tflite::spelled_out(&self.model))?);
        }
        Ok(())
    }

    /// Replaces the model with an edit of [`Self::text`]. Constants left out of that are kept.
    pub fn edit(&mut self, text: String) -> Result<()> {
        self.make_text_view()?;
        let text_view = self.text_view.take();
        let (model, diagnostics, lines) = mlir::read(
            text.into_bytes(),
            None,
            text_view.as_ref().map_or(&[], |view| &view.elided),
        );
        *self = Self { text_view, ..Self::new(model, diagnostics, Some(lines)) };
        Ok(())
    }

    pub(super) fn line_of(&self, op: OpId) -> Option<usize> {
        match &self.source {
            Some(source) => self.model[op].offset.map(|offset| source.line(offset)),
            None => self.text_view.as_ref().map(|view| view.lines[op.index()] as usize),
        }
    }

    /// The function at a line of the text, and the op there if there is one.
    pub fn op_at_line(&self, line: usize) -> Option<(usize, Option<u32>)> {
        let start = |op: OpId| self.line_of(op).unwrap_or(0);
        let function = (0..self.functions.len())
            .rev()
            .find(|&index| start(self.functions[index].op) <= line)?;
        let ops = &self.functions[function].ops;
        let after = ops.partition_point(|&op| start(op) <= line);
        // An island and the op that it wraps share a line, as does an elided terminator.
        let last =
            after.checked_sub(1).filter(|&last| self.source.is_some() || start(ops[last]) == line);
        let first =
            last.map(|last| ops.partition_point(|&op| start(op) < start(ops[last])).min(last));
        Some((function, first.map(|number| number as u32)))
    }
}
