//! After an error: find the next op, and keep what can be kept of the broken one.

use super::cursor::Cursor;
use super::op::Draft;
use super::parser::Parser;

impl<'t> Parser<'t> {
    /// `start` is where the broken op began.
    pub fn recover(&mut self, draft: &mut Draft<'t>, start: Cursor<'t>) {
        draft.is_broken = true;
        // Where the error was found says little, as an unclosed bracket is found far away. So
        // the op is scanned again, unless its regions have been read.
        if draft.regions.is_empty() {
            self.cursor = start;
            draft.uses.clear();
        }
        draft.operand_types.clear();
        let mut open_dicts = 0usize;
        while !self.cursor.is_done() && !self.has_given_up {
            let has_moved = self.cursor.at > start.at;
            match self.cursor.peek() {
                _ if has_moved && self.cursor.is_at_line_start() && self.cursor.starts_op() => {
                    return;
                }
                b'}' if has_moved && open_dicts == 0 => return,
                b'{' if self.cursor.starts_region() => {
                    let before = self.cursor.at;
                    if self.region(draft, &[]).is_err() || self.cursor.at == before {
                        return;
                    }
                }
                b'%' if !draft.op.is_function() => match self.value_use() {
                    Ok(used) if self.is_defined(used.name) => draft.uses.push(used),
                    Ok(_) => {}
                    Err(_) => self.skip_byte(),
                },
                b'"' => {
                    let end = self.cursor.string_end(self.cursor.at);
                    self.cursor.jump(end.unwrap_or(self.cursor.line_end()));
                }
                byte => {
                    open_dicts = (open_dicts + usize::from(byte == b'{'))
                        .saturating_sub(usize::from(byte == b'}'));
                    self.skip_byte();
                }
            }
        }
    }

    fn skip_byte(&mut self) {
        self.cursor.jump(self.cursor.text.len().min(self.cursor.at + 1));
    }
}
