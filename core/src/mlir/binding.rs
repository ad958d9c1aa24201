//! The values in an op's custom syntax: each is an operand, or names an argument of its region.

use super::custom::{Item, Parts};
use super::op::{Argument, Draft};
use super::parser::Parser;
use super::scope::Use;
use super::syntax;
use crate::diagnostic::Result;
use crate::ir::{Scalar, Type};
use crate::order::Order;

impl<'t> Argument<'t> {
    /// Most arguments with no type are a loop's counters.
    fn untyped(Use { name, offset, .. }: Use<'t>) -> Self {
        Self { name, ty: Scalar::Index.into(), is_guessed: true, location: None, offset }
    }
}

impl<'t> Parts<'t> {
    /// A region that lists no arguments of its own takes the names that nothing has defined.
    pub fn bind_undefined(&mut self) {
        if !self.undefined.is_empty() {
            self.bindings.extend(self.undefined.drain(..).map(|(_, argument)| argument));
            self.bindings.order_by_key(|argument| argument.offset);
        }
    }

    /// The names that no region took are operands after all.
    pub fn use_undefined(&mut self, draft: &mut Draft<'t>) {
        if !self.undefined.is_empty() {
            draft.uses.extend(self.undefined.drain(..).map(|(used, _)| used));
            draft.uses.order_by_key(|used| used.offset);
        }
    }
}

impl<'t> Parser<'t> {
    pub fn operand_or_binding(
        &mut self,
        draft: &mut Draft<'t>,
        parts: &mut Parts<'t>,
    ) -> Result<()> {
        let start = self.cursor;
        let used = self.value_use()?;
        if self.cursor.eat("=") {
            // `%argument = %initial`, whose type comes later.
            let mut argument = Argument::untyped(used);
            if self.cursor.peek() == b'%' {
                let initial = self.value_use()?;
                (argument.ty, argument.is_guessed) =
                    (self.type_of(initial), self.is_guessed(initial));
                draft.uses.push(initial);
                parts.is_listed.push(false);
            }
            parts.bindings.push(argument);
            return Ok(());
        }
        let has_type = self.cursor.peek() == b':';
        let in_reducer = has_type && matches!(parts.items.last(), Some(Item::Text("reducer")));
        // In a pasted fragment, the operands in `ins(%a : type)` are undefined too.
        let may_bind = parts.brackets.last() == Some(&b'(')
            && (self.scope.is_function || !parts.follows_keyword)
            && draft.op.successors.is_empty()
            && !self.is_defined(used.name)
            && !syntax::knows(&draft.op);
        if !in_reducer && !may_bind {
            draft.uses.push(used);
            parts.is_listed.push(parts.brackets.last() == Some(&b'['));
            return Ok(());
        }
        let mut argument = Argument::untyped(used);
        if has_type {
            self.cursor = start;
            argument = self.located_argument()?;
        }
        match in_reducer {
            true => parts.bindings.push(argument),
            false => parts.undefined.push((used, argument)),
        }
        Ok(())
    }

    /// In IREE's dialects, `%operand` or `%operand as type` ties a result to an operand, and
    /// `{%size}` may follow.
    pub fn type_with_values(&mut self, draft: &mut Draft<'t>) -> Result<Type> {
        let tied = (self.cursor.peek() == b'%').then(|| self.value_use()).transpose()?;
        let ty = match tied.filter(|_| !self.cursor.eat_word("as")) {
            Some(tied) => self.type_of(tied),
            None => self.ty()?,
        };
        if self.cursor.is_attached() && self.cursor.byte(1) == b'%' && self.cursor.eat("{") {
            draft.uses.extend(self.list("}", Self::value_use)?);
        }
        Ok(ty)
    }
}
