//! Turns the parts of a custom op into attributes and result types, by the table in `syntax.txt`.

use super::custom::{Item, Parts};
use super::forms::{generic_text, join_dot_dimensions};
use super::op::Draft;
use super::parser::Parser;
use super::scope::{is_unknown, unknown_type};
use crate::diagnostic::Result;
use crate::ir::{Attr, Name, Op, Scalar, Type, TypeKind};
use crate::{limits, ops};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

const DIALECTS: [&str; 15] = [
    "func",
    "arith",
    "tfl",
    "tf",
    "tf_executor",
    "tf_device",
    "tf_saved_model",
    "quant",
    "quantfork",
    "stablehlo",
    "mhlo",
    "chlo",
    "vhlo",
    "tosa",
    "builtin",
];

#[derive(Clone, Copy, Default)]
struct Syntax {
    items: &'static str,
    results: &'static str,
    terminator: &'static str,
}

fn syntax(op_name: &str) -> Syntax {
    static TABLE: LazyLock<FxHashMap<String, Syntax>> = LazyLock::new(|| {
        let mut table = FxHashMap::default();
        for line in include_str!("syntax.txt").lines().filter(|line| !line.starts_with('#')) {
            let mut columns = line.split('|').map(str::trim);
            let [names, items, results, terminator] =
                [(); 4].map(|()| columns.next().unwrap_or(""));
            for name in names.split(' ') {
                let prefixes: &[&str] =
                    if name.starts_with("hlo.") { &["stable", "m"] } else { &[""] };
                table.extend(prefixes.iter().map(|prefix| {
                    (format!("{prefix}{name}"), Syntax { items, results, terminator })
                }));
            }
        }
        table
    });
    let any_arith = || TABLE.get("arith.*").filter(|_| op_name.starts_with("arith."));
    TABLE.get(op_name).or_else(any_arith).copied().unwrap_or_default()
}

/// The table covers all of the op's dialect.
pub fn knows(op: &Op) -> bool {
    DIALECTS.contains(&op.dialect())
}

/// The op that ends this op's region when the text leaves it out.
pub fn terminator_of(op_name: &str) -> Option<&'static str> {
    Some(syntax(op_name).terminator).filter(|name| !name.is_empty())
}

/// The items for which `goes_first` holds, then the others.
fn partition<T>(items: &mut Vec<T>, goes_first: impl Fn(usize) -> bool) {
    let (first, rest): (Vec<_>, Vec<_>) =
        items.drain(..).enumerate().partition(|(index, _)| goes_first(*index));
    items.extend(first.into_iter().chain(rest).map(|(_, item)| item));
}

/// A reducer's text pairs its arguments, and `replicate` may mix lists with single operands.
pub fn order_bindings(op_name: &str, parts: &mut Parts) {
    if op_name.ends_with("hlo.reduce") {
        partition(&mut parts.bindings, |index| index % 2 == 0);
    } else if op_name == "tf_device.replicate" {
        partition(&mut parts.bindings, |index| parts.binds_list.get(index) == Some(&true));
    }
}

/// Whether the result types that were worked out are surely right.
fn states_results(draft: &Draft, parts: &Parts, syntax: Syntax) -> bool {
    let is_plain = |ty: &Type| {
        matches!(ty.kind(), TypeKind::Scalar(_) | TypeKind::Tensor { encoding: None, .. })
    };
    match syntax.results {
        _ if parts.results.is_some() => true,
        "bool" => parts.types.iter().all(is_plain),
        // Results need no names. TensorFlow's ops that have results all have a rule.
        "" if draft.result_names.is_empty() => {
            ops::is_terminator_name(&draft.op.name) || draft.op.dialect().starts_with("tf_")
        }
        _ => !draft.result_types.iter().any(is_unknown),
    }
}

impl<'t> Parser<'t> {
    /// True if the op now says all that its text did, so that the generic form can replace it.
    pub fn interpret(&mut self, draft: &mut Draft<'t>, parts: Parts<'t>) -> Result<bool> {
        let syntax = syntax(&draft.op.name);
        if draft.op.name.ends_with("hlo.reduce") {
            partition(&mut draft.uses, |index| index % 2 == 0);
        } else if draft.op.name == "tf_device.replicate" {
            partition(&mut draft.uses, |index| parts.is_listed.get(index) == Some(&true));
            let listed = parts.is_listed.iter().filter(|&&is_listed| is_listed).count() as i64;
            draft.op.attributes.set(
                "operandSegmentSizes",
                Attr::ints([listed, draft.uses.len() as i64 - listed], Scalar::I32),
            );
        }
        let is_in_known_dialect = knows(&draft.op);
        let lists_operands = parts.results.is_some() || ops::is_terminator_name(&draft.op.name);
        if is_in_known_dialect && lists_operands && parts.types.len() == draft.uses.len() {
            draft.operand_types = parts.types.clone();
        }
        let is_understood = self.name_items(draft, &parts, syntax.items) && is_in_known_dialect;
        if !syntax.terminator.is_empty() {
            self.terminate(draft, syntax.terminator);
        }
        draft.result_types = match &parts.results {
            Some(results) if is_understood || results.len() == draft.named_results() => {
                results.clone()
            }
            _ if !syntax.results.is_empty() => {
                self.results_by_table(draft, &parts, syntax.results)?
            }
            _ => parts.implied_results(draft.named_results()),
        };
        // In a fragment, this is all that says what an input's type is.
        if is_understood
            && draft.operand_types.is_empty()
            && parts.types.len() == 1
            && syntax.results.is_empty()
        {
            for &used in
                draft.uses.iter().filter(|used| !self.is_defined(used.name)).collect::<Vec<_>>()
            {
                self.resolve(used, parts.types.first());
            }
        }
        draft.guesses_results = !(is_understood && states_results(draft, &parts, syntax));
        let guesses_operands =
            draft.operand_types.is_empty() && draft.uses.iter().any(|&used| self.is_guessed(used));
        Ok(!draft.guesses_results && !guesses_operands)
    }

    fn terminate(&mut self, draft: &mut Draft, terminator: &str) {
        if draft.regions.is_empty() {
            return;
        }
        if draft.regions[0].is_empty() {
            draft.regions[0].push(self.model.add_block(Vec::new(), Vec::new()));
        }
        let block = draft.regions[0][0];
        if !self.model[block].ops.last().is_some_and(|&last| ops::is_terminator(&self.model[last]))
        {
            let last = self.add_unwritten(terminator, Vec::new(), Vec::new(), draft);
            self.model[block].ops.push(last);
        }
    }

    fn results_by_table(&self, draft: &Draft, parts: &Parts, rules: &str) -> Result<Vec<Type>> {
        let ty = parts.types.first().cloned().unwrap_or_else(unknown_type);
        let last =
            draft.regions.iter().flatten().last().and_then(|&block| self.model[block].ops.last());
        let yielded = last.map_or(Vec::new(), |&last| self.model.types(&self.model[last].operands));
        let repeated = |types: &[Type], key| -> Result<Vec<Type>> {
            let count = usize::try_from(draft.op.int(key).unwrap_or(0)).unwrap_or(0);
            limits::RESULTS.check(count.saturating_mul(types.len()))?;
            Ok(types.iter().flat_map(|ty| std::iter::repeat_n(ty.clone(), count)).collect())
        };
        let mut results = Vec::new();
        for rule in rules.split(' ') {
            match rule {
                "type" => results.push(ty.clone()),
                "bool" => results.push(ty.with_element(Scalar::BOOL.into())),
                "index" => results.push(Type::tensor(Some(&[]), Scalar::I32.into())),
                "outputs" => results.extend(repeated(std::slice::from_ref(&ty), "num_outs")?),
                "replicated" => results.extend(repeated(&yielded, "n")?),
                "yielded" => results.extend(yielded.iter().cloned()),
                "fetched" => results.extend(yielded.iter().filter(|ty| !ty.is_control()).cloned()),
                "tfl_control" => results.push(Type::opaque("!tfl.control")),
                name => results.push(Type::opaque(&format!("!tf_executor.{name}"))),
            }
        }
        Ok(results)
    }

    /// False if some item has no entry in the table. Keyed ones are then kept as text, to show.
    fn name_items(&mut self, draft: &mut Draft, parts: &Parts<'t>, entries: &'static str) -> bool {
        let entries = entries.split_whitespace();
        let keyed = |key: &str| {
            entries.clone().find_map(|entry| entry.strip_prefix(key)?.strip_prefix('='))
        };
        let is_punctuation = |word: &str| {
            ["init", "across", "reducer", "cond", "do", "else"].contains(&word)
                && entries.clone().any(|entry| entry == word)
        };
        let mut unkeyed =
            entries.clone().filter(|entry| !entry.contains('=') && !is_punctuation(entry));
        let (mut items, mut is_complete) = (parts.items.iter(), true);
        let mut named = Vec::new();
        while let Some(item) = items.next() {
            let (entry, value) = match item {
                Item::Text(word) if is_punctuation(word) => continue,
                Item::Keyed(key, _) => (keyed(key), Some(item)),
                Item::Text(word) => match keyed(word) {
                    Some(entry) if !entry.ends_with(":flag") => (Some(entry), items.next()),
                    entry => (entry.or_else(|| unkeyed.next()), Some(item)),
                },
                Item::Attr(_) => (unkeyed.next(), Some(item)),
            };
            let (attribute, form) =
                entry.map_or(("", ""), |entry| entry.split_once(':').unwrap_or((entry, "")));
            let is_named = match (value, form) {
                (Some(Item::Keyed(key, text)), _) if entry.is_none() => {
                    named.push((Name::new(key), Attr::Opaque(Name::new(text))));
                    false
                }
                (Some(Item::Attr(attr @ Attr::Elements(_))), _) if entry.is_none() => {
                    named.push(("value".into(), attr.clone()));
                    false
                }
                _ if entry.is_none() => false,
                (Some(Item::Attr(attr)), "" | "string") => {
                    let attr = if form == "string" {
                        attr.as_str().unwrap_or_default().into()
                    } else {
                        attr.clone()
                    };
                    named.push((attribute.into(), attr));
                    true
                }
                (Some(Item::Keyed(_, name)), "body") => self.apply(draft, parts, name),
                (Some(Item::Text(text) | Item::Keyed(_, text)), _) => {
                    let entries = generic_text(draft.op.dialect(), attribute, form, text)
                        .and_then(|text| self.dict_from(text));
                    entries.map(|entries| named.extend(entries.iter().cloned())).is_some()
                }
                _ => false,
            };
            is_complete &= is_named;
        }
        join_dot_dimensions(draft.op.dialect(), &mut named);
        if !named.is_empty() {
            draft.op.properties = draft.op.properties.iter().cloned().chain(named).collect();
        }
        is_complete
    }

    fn dict_from(&self, entries: String) -> Option<crate::ir::Attributes> {
        let text = format!("{{{entries}}}").into_bytes();
        let mut parser = Parser::new(&text, text.clone().into());
        parser.dict().ok().filter(|_| parser.problems.is_empty())
    }

    /// `applies stablehlo.add`: a region that combines two scalars with that op.
    fn apply(&mut self, draft: &mut Draft, parts: &Parts, op_name: &str) -> bool {
        let Some(input) = parts.types.first() else { return false };
        let scalar = Type::tensor(Some(&[]), input.element().clone());
        let arguments = self.model.add_values([scalar.clone(), scalar.clone()]).into_vec();
        let combine = self.add_unwritten(op_name, arguments.clone(), vec![scalar], draft);
        let last = self.add_unwritten(
            &format!("{}.return", draft.op.dialect()),
            self.model[combine].results.to_vec(),
            Vec::new(),
            draft,
        );
        draft.regions.push(vec![self.model.add_block(arguments, vec![combine, last])]);
        true
    }
}
