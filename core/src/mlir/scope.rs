//! The names of values and blocks.

use super::parser::Parser;
use crate::diagnostic::{Error, Result};
use crate::ir::{BlockId, Name, Type, TypeKind, Value, ValueId};
use crate::order::Order;
use rustc_hash::FxHashMap;

/// The names inside one function or module, which sees nothing of what is around it.
#[derive(Default)]
pub struct Scope<'t> {
    defined: FxHashMap<&'t str, Definition>,
    /// Each name that an open region defined, with the definition that it hides.
    log: Vec<(&'t str, Option<Definition>)>,
    undefined: FxHashMap<&'t str, Vec<Forward>>,
    pub is_function: bool,
    pub region: OpenRegion<'t>,
}

#[derive(Default)]
pub struct OpenRegion<'t> {
    log_start: usize,
    /// Each label, with the offset of its first use until it is defined.
    blocks: FxHashMap<&'t str, (BlockId, Option<usize>)>,
    /// In a function's body, where the current block starts. There, order matters.
    pub ordered_from: Option<usize>,
}

#[derive(Clone, Copy)]
struct Definition {
    first: ValueId,
    count: usize,
    log_position: usize,
}

pub struct Forward {
    pub placeholder: ValueId,
    pub offset: usize,
    pub index: usize,
}

/// `%name#index`
#[derive(Clone, Copy)]
pub struct Use<'t> {
    pub name: &'t str,
    index: Option<usize>,
    pub offset: usize,
}

const UNKNOWN: &str = "!litelens.unknown";

pub fn unknown_type() -> Type {
    Type::opaque(UNKNOWN)
}

pub fn is_unknown(ty: &Type) -> bool {
    ty.element_text() == Some(UNKNOWN)
}

/// Both types are fully understood, and they differ.
fn conflict(a: &Type, b: &Type) -> bool {
    let is_plain = |ty: &Type| match ty.kind() {
        TypeKind::Tensor { element, encoding, .. } => {
            encoding.is_none()
                && !matches!(element.kind(), TypeKind::Opaque { .. })
                && element.layout().is_some()
        }
        kind => matches!(kind, TypeKind::Scalar(_)),
    };
    a != b && is_plain(a) && is_plain(b)
}

impl<'t> Parser<'t> {
    pub fn value_use(&mut self) -> Result<Use<'t>> {
        let offset = self.cursor.at;
        if self.cursor.peek() != b'%' {
            return Err(self.cursor.expected("a value such as `%0`"));
        }
        let name = self.cursor.sigil_name()?;
        let has_index = self.cursor.peek() == b'#'
            && self.cursor.byte(1).is_ascii_digit()
            && self.cursor.eat("#");
        Ok(Use { name, index: has_index.then(|| self.cursor.integer()).transpose()?, offset })
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.scope.defined.contains_key(name)
    }

    pub fn is_guessed(&self, used: Use) -> bool {
        let index = used.index.unwrap_or(0);
        let definition = self.scope.defined.get(used.name).filter(|found| index < found.count);
        definition.is_some_and(|definition| self.guessed.contains(&definition.first.plus(index)))
    }

    pub fn type_of(&mut self, used: Use<'t>) -> Type {
        let value = self.resolve(used, None);
        self.model[value].ty.clone()
    }

    /// `ty` is the type that the user says the value has.
    pub fn resolve(&mut self, used: Use<'t>, ty: Option<&Type>) -> ValueId {
        let (Use { name, offset, .. }, index) = (used, used.index.unwrap_or(0));
        match self.scope.defined.get(name).copied() {
            Some(definition) if index < definition.count => {
                let value = definition.first.plus(index);
                let Some(ty) = ty else { return value };
                if !self.guessed.is_empty() && self.guessed.remove(&value) {
                    self.model[value].ty = ty.clone();
                } else if conflict(ty, &self.model[value].ty) {
                    let actual = super::Brief(&self.model[value].ty);
                    self.report(
                        Error::new(format!(
                            "`{name}` is used as {}, but is {actual}",
                            super::Brief(ty)
                        ))
                        .at(offset),
                    );
                }
                return value;
            }
            Some(definition) => self.report(
                Error::new(format!("`{name}` has only {} results", definition.count)).at(offset),
            ),
            None => {}
        }
        /// A use that is not found gets a placeholder of its own, which the definition replaces too.
        const MOST_SEARCHED: usize = 64;
        let earlier = self.scope.undefined.get(name).and_then(|uses| {
            uses.iter().rev().take(MOST_SEARCHED).find(|earlier| earlier.index == index)
        });
        if let Some(placeholder) = earlier.map(|earlier| earlier.placeholder) {
            if let Some(ty) = ty.filter(|_| is_unknown(&self.model[placeholder].ty)) {
                self.model[placeholder].ty = ty.clone();
            }
            return placeholder;
        }
        // It may become an argument. A name that starts with a digit can hold only digits.
        let label =
            if index == 0 { name.into() } else { format!("%v{}_{index}", &name[1..]).into() };
        let placeholder = self.model.add_value(Value {
            label: Some(label),
            ..Value::new(ty.cloned().unwrap_or_else(unknown_type))
        });
        if !self.is_defined(name) {
            self.scope.undefined.entry(name).or_default().push(Forward {
                placeholder,
                offset,
                index,
            });
        }
        placeholder
    }

    /// Names consecutive values.
    pub fn define(&mut self, name: &'t str, values: &[ValueId], offset: usize) {
        let Some(&first) = values.first() else { return };
        for (index, &value) in values.iter().enumerate() {
            self.model[value].label = Some(if values.len() == 1 {
                Name::new(name)
            } else {
                smol_str::format_smolstr!("{name}#{index}")
            });
        }
        let definition =
            Definition { first, count: values.len(), log_position: self.scope.log.len() };
        let hidden = self.scope.defined.insert(name, definition);
        if hidden.is_some_and(|hidden| hidden.log_position >= self.scope.region.log_start) {
            self.report(Error::new(format!("`{name}` is already defined")).at(offset));
        }
        self.scope.log.push((name, hidden));
        if self.scope.undefined.is_empty() {
            return;
        }
        for forward in self.scope.undefined.remove(name).unwrap_or_default() {
            match values.get(forward.index) {
                Some(&value) => _ = self.replacements.insert(forward.placeholder, value),
                None => self.report(
                    Error::new(format!("`{name}` has only {} results", values.len()))
                        .at(forward.offset),
                ),
            }
            if self.scope.region.ordered_from.is_some_and(|start| forward.offset >= start) {
                self.report(
                    Error::new(format!("`{name}` is used before it is defined")).at(forward.offset),
                );
            }
        }
    }

    /// `^name`, as a branch target or as the start of the block.
    pub fn block_label(&mut self, is_definition: bool) -> Result<BlockId> {
        let offset = self.cursor.at;
        if self.cursor.peek() != b'^' {
            return Err(self.cursor.expected("a block such as `^bb1`"));
        }
        let name = self.cursor.sigil_name()?;
        let (block, first_use) = self
            .scope
            .region
            .blocks
            .entry(name)
            .or_insert_with(|| (self.model.add_block(Vec::new(), Vec::new()), Some(offset)));
        self.model[*block].label = Some(name.into());
        if is_definition && first_use.take().is_none() {
            return Err(Error::new(format!("the block `{name}` is already defined")).at(offset));
        }
        Ok(*block)
    }

    /// Returns the region around the new one, for [`Self::close_region`].
    pub fn open_region(&mut self) -> OpenRegion<'t> {
        std::mem::replace(
            &mut self.scope.region,
            OpenRegion { log_start: self.scope.log.len(), ..OpenRegion::default() },
        )
    }

    /// The names of an isolated region go with its whole scope, not one by one.
    pub fn close_region(&mut self, outer: OpenRegion<'t>, is_isolated: bool) {
        let region = std::mem::replace(&mut self.scope.region, outer);
        for (name, hidden) in
            self.scope.log.drain(region.log_start..).rev().filter(|_| !is_isolated)
        {
            match hidden {
                Some(hidden) => self.scope.defined.insert(name, hidden),
                None => self.scope.defined.remove(name),
            };
        }
        for (name, (_, first_use)) in region.blocks {
            if let Some(offset) = first_use {
                self.report(Error::new(format!("the block `{name}` is not defined")).at(offset));
            }
        }
    }

    /// The values that were used but never defined, in order of first use.
    pub fn take_undefined(&mut self) -> Vec<(&'t str, Forward)> {
        let uses = self
            .scope
            .undefined
            .drain()
            .flat_map(|(name, uses)| uses.into_iter().map(move |forward| (name, forward)));
        let mut uses: Vec<_> = uses.collect();
        uses.order_by_key(|(_, forward)| forward.offset);
        uses
    }

    pub fn report_undefined(&mut self) {
        // `tfg` gives each argument a control value that the text never defines.
        for (name, forward) in
            self.take_undefined().into_iter().filter(|(name, _)| !name.ends_with(".ctl"))
        {
            self.report(Error::new(format!("`{name}` is not defined")).at(forward.offset));
        }
    }
}
