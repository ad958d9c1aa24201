//! Finds the rule for each op.

use super::{ANY_NAME, ANY_OPERATION, Mode, Recipe, Rule};
use crate::diagnostic::{Error, Result};
use crate::ir::{Model, Op, OpId, ValueId};
use crate::quant::forms::{self, Verdict};
use crate::{fail, ops, tflite};
use regex_lite::{Regex, RegexBuilder};
use rustc_hash::FxHashMap;

/// The texts that rules are matched against.
pub struct Scopes {
    /// The ops that do work, in the model's order.
    pub ops: Vec<OpId>,
    /// Each op's output names. Where those do not tell it from others, `function#number;` too.
    texts: FxHashMap<OpId, (String, Option<String>)>,
}

fn scope(model: &Model, op: &Op) -> String {
    let joined = |values: &[ValueId]| -> String {
        let names = values.iter().filter_map(|&value| model[value].name.as_deref());
        names.filter(|name| !name.is_empty()).flat_map(|name| [name, ";"]).collect()
    };
    Some(joined(&op.results))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| joined(&op.operands))
}

fn functions(model: &Model) -> impl Iterator<Item = OpId> {
    let modules = model.documents.iter().map(|document| document.module);
    modules
        .flat_map(|module| model.descendants(module, |op| !op.is_function()))
        .filter(|&op| model[op].is_function())
}

impl Scopes {
    pub fn new(model: &Model) -> Self {
        let mut all = Vec::new();
        for function in functions(model) {
            let listed = model.descendants(function, |_| true).into_iter();
            for (number, id) in listed.filter(|&op| !model[op].implicit).enumerate() {
                if !ops::is_constant(&model[id]) && !ops::is_terminator(&model[id]) {
                    all.push((id, function, number, scope(model, &model[id])));
                }
            }
        }
        let mut counts = FxHashMap::<&str, u32>::default();
        all.iter().for_each(|(.., text)| *counts.entry(text).or_default() += 1);
        let alias = |(_, function, number, text): &(OpId, OpId, usize, String)| {
            let function = model[*function].text("sym_name").unwrap_or_default();
            (text.is_empty() || counts[text.as_str()] > 1).then(|| format!("{function}#{number};"))
        };
        let aliases: Vec<Option<String>> = all.iter().map(alias).collect();
        let ops = all.iter().map(|op| op.0).collect();
        let texts = all.into_iter().zip(aliases).map(|(op, alias)| (op.0, (op.3, alias))).collect();
        Self { ops, texts }
    }

    /// Matches this op and no other.
    pub fn regex(&self, op: OpId) -> Option<String> {
        let (text, alias) = self.texts.get(&op)?;
        Some(format!("^{}$", regex_lite::escape(alias.as_ref().unwrap_or(text))))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    pub mode: Mode,
    /// Smaller weights stay float.
    pub min_weight_elements: u64,
    /// Why the mode is not the one that the last matching rule asks for.
    pub note: Option<String>,
}

#[derive(Default)]
pub struct Resolution {
    /// Each op that a rule applies to, in the model's order.
    pub choices: Vec<(OpId, Choice)>,
    /// What the last rules for `INPUT` and for `OUTPUT` ask.
    pub ends: [Option<Mode>; 2],
    /// Rules that match nothing, and algorithms that we lack.
    pub warnings: Vec<String>,
}

const ENDS: [&str; 2] = ["INPUT", "OUTPUT"];

/// The op's name in MLIR.
fn op_name(operation: &str) -> String {
    match operation {
        "CONV_2D_TRANSPOSE" => "tfl.transpose_conv".into(),
        "CUSTOM_OP" => ops::CUSTOM.into(),
        _ => match operation.to_ascii_lowercase() {
            name if name.starts_with("stablehlo_") => name.replacen('_', ".", 1),
            name => format!("tfl.{name}"),
        },
    }
}

pub(super) fn check(rule: &Rule) -> Result<()> {
    let operation = rule.operation.as_str();
    if operation != ANY_OPERATION
        && !ENDS.contains(&operation)
        && !tflite::has_builtin(&op_name(operation))
    {
        fail!("`{operation}` is no operation; use a name such as FULLY_CONNECTED, or *");
    }
    Pattern::new(&rule.regex).map(drop)
}

enum Pattern {
    Any,
    /// A recipe can have one of these for every op, so they are looked up rather than tried.
    Exact(String),
    Search(Regex),
}

impl Pattern {
    fn new(regex: &str) -> Result<Self> {
        let exact =
            regex.strip_prefix('^').and_then(|rest| rest.strip_suffix('$')).and_then(literal);
        Ok(match exact {
            Some(text) => Self::Exact(text),
            None if regex == ANY_NAME => Self::Any,
            None => Self::Search(compile(regex).map_err(|error| {
                Error::new(format!("the regex `{regex}` is not valid: {error}"))
            })?),
        })
    }
}

/// Repeats within repeats make megabytes of a few characters, so the limit follows the length.
fn compile(regex: &str) -> Result<Regex, regex_lite::Error> {
    RegexBuilder::new(regex).size_limit(regex.len().saturating_add(256).saturating_mul(256)).build()
}

/// The one text that a regex matches, if it has only plain and escaped characters.
fn literal(regex: &str) -> Option<String> {
    let (mut text, mut characters) = (String::new(), regex.chars());
    while let Some(character) = characters.next() {
        text.push(match character {
            '\\' => characters.next().filter(|&next| next.is_ascii_punctuation() || next == ' ')?,
            _ if ".+*?()|[]{}^$".contains(character) => return None,
            _ => character,
        });
    }
    Some(text)
}

/// The rules of one regex, by index, each with the name of its op.
type Group = Vec<(usize, Option<String>)>;

impl Recipe {
    /// As ai-edge-quantizer orders them: by each regex's first appearance. A rule replaces an
    /// earlier one with its regex and operation, and a `*` rule all with its regex.
    fn groups(&self) -> Result<Vec<(Pattern, Group)>> {
        let (mut groups, mut places) = (Vec::<(Pattern, Group)>::new(), FxHashMap::default());
        for (index, rule) in self.rules.iter().enumerate() {
            let place = *places.entry(&rule.regex).or_insert(groups.len());
            if place == groups.len() {
                groups.push((Pattern::new(&rule.regex)?, Vec::new()));
            }
            let name = (rule.operation != ANY_OPERATION).then(|| op_name(&rule.operation));
            groups[place].1.retain(|(_, other)| name.is_some() && *other != name);
            groups[place].1.push((index, name));
        }
        Ok(groups)
    }

    /// Of the rules that match an op, the last one that LiteRT can run wins.
    pub fn resolve(&self, model: &Model, scopes: &Scopes) -> Result<Resolution> {
        let groups = self.groups()?;
        let (mut exact, mut searched) = (FxHashMap::<&str, Vec<usize>>::default(), Vec::new());
        for (place, (pattern, _)) in groups.iter().enumerate() {
            match pattern {
                Pattern::Exact(text) => exact.entry(text).or_default().push(place),
                _ => searched.push(place),
            }
        }
        let mut resolution = Resolution::default();
        let mut is_used = vec![false; self.rules.len()];
        for &id in &scopes.ops {
            let (text, alias) = &scopes.texts[&id];
            let is_found = |&&place: &&usize| match &groups[place].0 {
                Pattern::Search(regex) => regex.is_match(text),
                _ => true,
            };
            let listed = alias.iter().chain([text]).filter_map(|text| exact.get(text.as_str()));
            let mut places: Vec<&usize> =
                searched.iter().filter(is_found).chain(listed.flatten()).collect();
            places.sort_unstable();
            let matching = places.into_iter().flat_map(|&place| &groups[place].1);
            let matching: Vec<(&Rule, Verdict)> = matching
                .filter(|(_, name)| name.as_ref().is_none_or(|name| model[id].name == name))
                .filter_map(|&(index, _)| {
                    let verdict =
                        forms::judge(model, &model[id], self.rules[index].mode_for(&model[id]))?;
                    is_used[index] = true;
                    Some((&self.rules[index], verdict))
                })
                .collect();
            resolution.choices.extend(choose(&matching).map(|choice| (id, choice)));
        }
        for &(index, _) in groups.iter().flat_map(|(_, rules)| rules) {
            let (rule, number) = (&self.rules[index], index + 1);
            if let Some(end) = ENDS.iter().position(|&end| end == rule.operation) {
                resolution.ends[end] = Some(rule.mode);
            } else if !is_used[index] {
                let kind = if rule.mode.is_static() || rule.mode == Mode::Float {
                    ""
                } else {
                    " with a float weight"
                };
                resolution.warnings.push(format!(
                    "rule {number} (regex `{}`, operation `{}`) matches no op{kind}",
                    rule.regex, rule.operation
                ));
            }
            resolution.warnings.extend(rule.lacking.map(|name| {
                format!("rule {number} asks for {name}, which LiteLens lacks; it uses the clip search at the same bits instead")
            }));
        }
        Ok(resolution)
    }
}

fn choose(matching: &[(&Rule, Verdict)]) -> Option<Choice> {
    let (_, last) = matching.last()?;
    let runs = |(rule, verdict): &(&Rule, Verdict)| match verdict {
        Verdict::Runs(mode) => Some((*mode, rule.min_weight_elements)),
        _ => None,
    };
    let stands_in = |(rule, verdict): &(&Rule, Verdict)| match verdict {
        Verdict::Instead(mode, _) => Some((*mode, rule.min_weight_elements)),
        _ => None,
    };
    let mut latest_first = matching.iter().rev();
    let chosen = latest_first.clone().find_map(runs).or_else(|| latest_first.find_map(stands_in));
    let (mode, min_weight_elements) = chosen.unwrap_or_default();
    let note = match last {
        Verdict::Runs(_) => None,
        Verdict::Instead(_, reason) | Verdict::Refused(reason) => Some(reason.clone()),
    };
    Some(Choice { mode, min_weight_elements, note })
}
