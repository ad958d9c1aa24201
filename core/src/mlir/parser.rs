//! The state that all parts of the parser share.

use super::cursor::{Cursor, closer};
use super::scope::Scope;
use crate::diagnostic::{Error, Result, Severity};
use crate::ir::{Attr, Attributes, Blob, Model, Type, ValueId};
use crate::limits;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Parser<'t> {
    pub cursor: Cursor<'t>,
    /// The whole text, for constants to point into.
    pub source: Blob,
    pub model: Model,
    pub problems: Vec<(Severity, Error)>,
    pub aliases: FxHashMap<&'t str, Alias>,
    pub resources: FxHashMap<String, Blob>,
    /// The data that the text, a view of another model, leaves out.
    pub elided: &'t [Attr],
    pub scope: Scope<'t>,
    /// Values that were used before their definition, and what they turned out to be.
    pub replacements: FxHashMap<ValueId, ValueId>,
    /// The values whose types no text has stated yet.
    pub guessed: FxHashSet<ValueId>,
    /// Most types and attribute dictionaries in a model repeat earlier ones to the letter.
    pub known_types: FxHashMap<&'t [u8], Type>,
    pub known_dicts: FxHashMap<&'t [u8], Attributes>,
    /// The dialect of an op whose name has none.
    pub default_dialect: &'t str,
    /// Inside a `tosa` op, whose dictionaries hold enum cases as bare words.
    pub bare_enums: bool,
    /// While an alias is being defined: what the aliases that it uses add up to.
    pub expansion: Option<Expansion>,
    pub depth: usize,
    /// A limit was passed, so nothing more is read.
    pub has_given_up: bool,
}

pub struct Alias {
    pub attr: Attr,
    pub expansion: Expansion,
}

#[derive(Clone, Copy, Default)]
pub struct Expansion {
    pub bytes: u64,
    pub depth: usize,
}

impl<'t> Parser<'t> {
    pub fn new(text: &'t [u8], source: Blob) -> Self {
        Self {
            cursor: Cursor::new(text, 0),
            source,
            model: Model::default(),
            problems: Vec::new(),
            aliases: FxHashMap::default(),
            resources: FxHashMap::default(),
            elided: &[],
            scope: Scope::default(),
            replacements: FxHashMap::default(),
            guessed: FxHashSet::default(),
            known_types: FxHashMap::default(),
            known_dicts: FxHashMap::default(),
            default_dialect: "",
            bare_enums: false,
            expansion: None,
            depth: 0,
            has_given_up: false,
        }
    }

    pub fn report(&mut self, error: Error) {
        if self.has_given_up {
            return;
        }
        self.problems.push((Severity::Error, error.at(self.cursor.at)));
        if self.problems.len() >= limits::ERRORS {
            self.give_up(Error::new(format!(
                "reading stopped here, after {} errors",
                limits::ERRORS
            )));
        }
    }

    pub fn warn(&mut self, warning: Error) {
        if self.problems.len() < limits::ERRORS / 2 {
            self.problems.push((Severity::Warning, warning));
        }
    }

    pub fn give_up(&mut self, error: Error) -> Error {
        if !self.has_given_up {
            self.problems.push((Severity::Error, error.clone().at(self.cursor.at)));
        }
        self.has_given_up = true;
        error
    }

    /// Every recursive rule goes through here.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.reach(self.depth + 1)?;
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    fn reach(&mut self, depth: usize) -> Result<()> {
        if let Some(expansion) = &mut self.expansion {
            expansion.depth = expansion.depth.max(depth);
        }
        limits::NESTING.check(depth).map_err(|error| self.give_up(error))
    }

    /// What `#name` or `!name` stands for.
    pub fn alias(&mut self, name: &str, offset: usize) -> Result<Attr> {
        let Some(alias) = self.aliases.get(name) else {
            return Err(Error::new(format!("the alias `{name}` is not defined")).at(offset));
        };
        let (attr, used) = (alias.attr.clone(), alias.expansion);
        if let Some(expansion) = &mut self.expansion {
            expansion.bytes += used.bytes;
            limits::ALIAS_BYTES.check(expansion.bytes).map_err(|error| self.give_up(error))?;
        }
        self.reach(self.depth + used.depth)?;
        Ok(attr)
    }

    /// Items between commas, up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.cursor.eat(close) {
            if !items.is_empty() && !self.cursor.eat(",") {
                return Err(self.cursor.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn blob(&self, start: usize, end: usize) -> Blob {
        self.source.slice(start as u64, (end - start) as u64).unwrap_or_default()
    }

    /// The text from here to the bracket that closes the first `open`, if that is near and on
    /// this line. It is only a key to a cache, which holds nothing but whole, valid texts.
    #[inline]
    pub fn cache_key(&self, open: u8, most: usize) -> Option<&'t [u8]> {
        let rest = self.cursor.rest();
        let (rest, mut depth) = (&rest[..rest.len().min(most)], 0usize);
        for at in memchr::memchr3_iter(open, closer(open), b'\n', rest) {
            match rest[at] {
                byte if byte == open => depth += 1,
                b'\n' => break,
                _ if depth > 1 => depth -= 1,
                _ => return self.expansion.is_none().then(|| &rest[..=at]),
            }
        }
        None
    }
}
