//! Gives values their tensor names, from locations and `tf.entry_function`, and their TFLite slots.

use super::cursor::Cursor;
use super::parser::Parser;
use super::{ARGUMENT_TENSOR, RESULT_TENSORS};
use crate::ir::{Attr, Attributes, LOCATION, Name, Op, Slot, Value, ValueId};
use crate::limits;

impl Parser<'_> {
    /// Runs at the end of a module, because location aliases usually come after their uses.
    pub fn name_values(&mut self, first_op: usize) {
        let mut ops = std::mem::take(&mut self.model.ops);
        for op in &mut ops[first_op..] {
            if let Some(location) = op.location.as_ref().filter(|_| !op.results.is_empty()) {
                self.name_results(&op.results, location);
            }
            for (&result, record) in op
                .results
                .iter()
                .zip(op.attributes.remove(RESULT_TENSORS).iter().flat_map(Attr::dicts))
            {
                set_tensor(&mut self.model[result], record);
            }
        }
        for index in first_op..ops.len() {
            if ops[index].is_function() {
                self.name_function_values(&mut ops, index);
            }
        }
        self.model.ops = ops;
    }

    fn name_results(&mut self, results: &[ValueId], location: &str) {
        let plain = location.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        if let (&[result], Some(name)) =
            (results, plain.filter(|name| memchr::memchr2(b'"', b'\\', name.as_bytes()).is_none()))
        {
            self.model[result].name = Some(name.into());
            return;
        }
        let mut names = Vec::new();
        self.collect_names(
            &mut Cursor::new(location.as_bytes(), 0),
            &mut names,
            &mut (location.len() + 256),
            0,
        );
        // TensorFlow puts the op's type, such as `Conv2D:`, before its name.
        let has_type = matches!(&names[..], [Some(first), _, ..] if first.ends_with(':'));
        if names.len() != results.len() || has_type {
            let parts: Vec<&str> = names
                .iter()
                .flatten()
                .map(Name::as_str)
                .filter(|name| !name.ends_with(':'))
                .collect();
            let joined = Some(parts.join(";")).filter(|joined| !joined.is_empty());
            let numbered = |index| {
                joined.as_ref().map(|name| {
                    if index == 0 { name.into() } else { format!("{name}:{index}").into() }
                })
            };
            names = (0..results.len()).map(numbered).collect();
        }
        for (&result, name) in results.iter().zip(names) {
            self.model[result].name = name;
        }
    }

    /// Adds an entry for each place that a location names. `budget` bounds the aliases followed.
    fn collect_names(
        &self,
        cursor: &mut Cursor,
        names: &mut Vec<Option<Name>>,
        budget: &mut usize,
        depth: usize,
    ) -> Option<()> {
        *budget = budget.checked_sub(1)?;
        limits::NESTING.check(depth).ok()?;
        if cursor.peek() == b'"' {
            let name = cursor.key().ok()?;
            let is_file = cursor.peek() == b':';
            names.push((!is_file).then(|| name.into()));
        } else if cursor.peek() == b'#' {
            let Attr::Opaque(text) = &self.aliases.get(cursor.sigil_name().ok()?)?.attr else {
                return None;
            };
            self.collect_names(&mut Cursor::new(text.as_bytes(), 0), names, budget, depth + 1)?;
        } else if cursor.eat_word("fused") {
            if cursor.peek() == b'<' {
                cursor.skip_group().ok()?;
            }
            while cursor.eat("[") || cursor.eat(",") {
                self.collect_names(cursor, names, budget, depth + 1)?;
                skip_location(cursor)?;
            }
            cursor.eat("]");
        } else if matches!(cursor.word(), "loc" | "callsite") {
            let mut inside = *cursor;
            inside.eat("(");
            self.collect_names(&mut inside, names, budget, depth + 1)?;
        } else {
            names.push(None);
        }
        Some(())
    }

    fn name_function_values(&mut self, ops: &mut [Op], function: usize) {
        let Some(entry) = ops[function].blocks().next() else { return };
        let arguments = self.model[entry].arguments.clone();
        for &argument in &arguments {
            if let Some(Attr::Opaque(location)) = self.model[argument].extra.get(LOCATION).cloned()
            {
                self.name_results(&[argument], &location);
            }
        }
        let last =
            ops[function].blocks().next_back().and_then(|block| self.model[block].ops.last());
        let results = last.map_or(Vec::new(), |last| ops[last.index()].operands.to_vec());
        let function = &mut ops[function];
        let entry = function.attr(crate::ops::ENTRY_FUNCTION).and_then(Attr::as_dict);
        for (side, values) in [("outputs", &results), ("inputs", &arguments)] {
            let names: Vec<&str> = entry
                .and_then(|entry| entry.get(side)?.as_str())
                .unwrap_or_default()
                .split(',')
                .collect();
            for (&value, name) in values
                .iter()
                .zip(&names)
                .filter(|(_, name)| names.len() == values.len() && !name.is_empty())
            {
                self.model[value].name = Some(Name::new(name));
            }
        }
        let mut dicts: Vec<Attributes> =
            function.attr("arg_attrs").into_iter().flat_map(Attr::dicts).cloned().collect();
        for (&argument, dict) in arguments.iter().zip(&mut dicts) {
            if let Some(Attr::Dict(record)) = dict.remove(ARGUMENT_TENSOR) {
                set_tensor(&mut self.model[argument], &record);
            }
        }
        if function.properties.remove("arg_attrs").is_some()
            && dicts.iter().any(|dict| !dict.is_empty())
        {
            function.properties.set("arg_attrs", Attr::array(dicts.into_iter().map(Attr::Dict)));
        }
    }
}

/// What is left of a location in a list: a line and column, or a child in brackets.
fn skip_location(cursor: &mut Cursor) -> Option<()> {
    while !matches!(cursor.peek(), 0 | b',' | b']' | b')' | b'"') {
        match cursor.peek() {
            b'(' => cursor.skip_group().ok()?,
            _ => cursor.jump(cursor.at + 1),
        }
    }
    Some(())
}

fn set_tensor(value: &mut Value, record: &Attributes) {
    let number = |key| record.int(key).and_then(|number| u32::try_from(number).ok());
    value.slot =
        number("index").map(|tensor| Slot { tensor, buffer: number("buffer").unwrap_or(0) });
    value.extra = value
        .extra
        .iter()
        .chain(record.iter().filter(|(key, _)| key != "index" && key != "buffer"))
        .cloned()
        .collect();
}

/// The reverse of [`set_tensor`].
pub fn tensor_record(value: &Value) -> Attributes {
    let number =
        |key: &str, number: u32| (Name::new(key), Attr::int(number.into(), crate::ir::Scalar::I64));
    let slot = value
        .slot
        .iter()
        .flat_map(|slot| [number("index", slot.tensor), number("buffer", slot.buffer)]);
    slot.chain(value.extra.iter().filter(|(key, _)| key != LOCATION).cloned()).collect()
}
