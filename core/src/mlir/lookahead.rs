//! Custom syntax marks no op's end, so the reader tells by what seems to come next.

use super::cursor::{Cursor, is_word_start};
use crate::ir;
use crate::ops::is_terminator_name;

/// The full name of an op that may be written without its dialect.
pub fn undotted(word: &str) -> Option<&'static str> {
    Some(match word {
        "module" => ir::MODULE,
        "func" => ir::FUNCTION,
        "return" => ir::RETURN,
        "call" => ir::CALL,
        "call_indirect" => "func.call_indirect",
        "br" => "cf.br",
        "cond_br" => "cf.cond_br",
        _ => return None,
    })
}

impl Cursor<'_> {
    /// Result names and `=`, then an op's name.
    pub fn starts_results(&self) -> bool {
        let mut ahead = *self;
        while ahead.peek() == b'%' && ahead.sigil_name().is_ok() {
            if ahead.eat(":") && ahead.number().is_empty() {
                return false;
            }
            if !ahead.eat(",") {
                return ahead.eat("=") && (ahead.peek() == b'"' || is_word_start(ahead.peek()));
            }
        }
        false
    }

    /// Looks like the start of an op or a block, and not like more of the op before.
    pub fn starts_op(&self) -> bool {
        let mut ahead = *self;
        match self.peek() {
            b'%' => self.starts_results(),
            b'"' => ahead.string().is_ok() && ahead.peek() == b'(',
            b'^' => self.is_at_line_start(),
            b'#' | b'!' => ahead.sigil_name().is_ok() && ahead.peek() == b'=',
            _ => {
                let word = ahead.word();
                (word.contains('.') || undotted(word).is_some() || word == "yield")
                    && ahead.peek() != b'='
            }
        }
    }

    /// The `{` here opens a region, and not a dictionary.
    pub fn starts_region(&self) -> bool {
        let mut inside = *self;
        if !inside.eat("{") {
            return false;
        }
        let mut after_word = inside;
        let word = after_word.word();
        // `{tf.flag}` is a dictionary, but `{ tf_executor.yield }` is a region.
        let is_unit_attr = matches!(after_word.peek(), b',' | b'}') && !is_terminator_name(word);
        inside.peek() == b'^' || (inside.starts_op() && !is_unit_attr)
    }

    /// What is left of this line.
    pub fn line(&self) -> Self {
        Self { text: &self.text[..self.line_end()], ..*self }
    }
}
