//! Rules that say how to quantize each op, in ai-edge-quantizer's JSON.

mod json;
mod mode;
mod resolve;
mod spelling;

pub use mode::{Activations, Encoding, Grouping, Method, Mode};
pub use resolve::{Choice, Resolution, Scopes};

use crate::diagnostic::{Error, Result};
use crate::ir::Op;
use crate::{limits, ops};
use json::JsonRule;

/// In a rule: every op's name, and every kind of op.
const ANY_NAME: &str = ".*";
const ANY_OPERATION: &str = "*";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// Searched in the op's output names, each followed by `;`.
    pub regex: String,
    /// Such as `CONV_2D`, or `*`.
    pub operation: String,
    pub mode: Mode,
    pub min_weight_elements: u64,
    /// Depthwise and recurrent ops get 8 bits. The former have few weights, and the latter apply
    /// their error again at every step.
    pub spares_fragile_ops: bool,
    /// Kept for ai-edge-quantizer. We never write a form that LiteRT cannot run.
    pub skip_checks: bool,
    /// The algorithm that the file names, where the clip search stands in for it.
    pub lacking: Option<&'static str>,
}

impl Rule {
    pub fn new(regex: &str, operation: &str, mode: Mode) -> Self {
        Self { regex: regex.into(), operation: operation.into(), mode, ..Self::default() }
    }

    fn mode_for(&self, op: &Op) -> Mode {
        let is_fragile = || op.name == "tfl.depthwise_conv_2d" || ops::is_recurrent(op);
        if self.spares_fragile_ops && is_fragile() {
            self.mode.with(Encoding::INT8)
        } else {
            self.mode
        }
    }
}

impl Recipe {
    /// A mode's name, with any options: `dynamic-int4,block32`.
    pub fn preset(name: &str) -> Result<Self> {
        name.parse().map(Self::uniform)
    }

    /// One mode for the whole model, as a preset has it.
    pub fn uniform(mode: Mode) -> Self {
        let spares_fragile_ops = mode.encoding().is_some_and(|encoding| encoding.bits < 8);
        Self {
            rules: vec![Rule { spares_fragile_ops, ..Rule::new(ANY_NAME, ANY_OPERATION, mode) }],
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        limits::EDITED_BYTES.check(text.len())?;
        let rules: Vec<JsonRule> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| {
                Error::new(format!("the recipe must be a JSON list of rules: {error}"))
            })?;
        let read = |(index, rule): (usize, JsonRule)| {
            let rule = rule.read().and_then(|rule| resolve::check(&rule).map(|()| rule));
            rule.map_err(|error| error.within(format_args!("rule {} of the recipe", index + 1)))
        };
        Ok(Self { rules: rules.into_iter().enumerate().map(read).collect::<Result<_>>()? })
    }

    /// One rule to a line.
    pub fn to_json(&self) -> String {
        let line = |rule| serde_json::to_string(&JsonRule::write(rule)).expect("it has no maps");
        format!("[\n{}\n]\n", self.rules.iter().map(line).collect::<Vec<_>>().join(",\n"))
    }

    pub fn needs_samples(&self) -> bool {
        self.rules.iter().any(|rule| rule.mode.is_static())
    }

    /// The mode of the last rule for all ops.
    pub fn base(&self) -> Mode {
        let is_general = |rule: &&Rule| rule.regex == ANY_NAME && rule.operation == ANY_OPERATION;
        self.rules.iter().rfind(is_general).map_or(Mode::Float, |rule| rule.mode)
    }

    /// As [`Self::set`], for a regex and a mode that a user wrote.
    pub fn add(&mut self, regex: &str, mode: &str) -> Result<()> {
        let mode = mode.parse()?;
        resolve::check(&Rule::new(regex, ANY_OPERATION, mode))?;
        self.set(regex, Some(mode));
        Ok(())
    }

    /// Gives one op a rule of its own, or with None takes it away. `regex` is [`Scopes::regex`].
    pub fn set(&mut self, regex: &str, mode: Option<Mode>) {
        self.rules.retain(|rule| rule.regex != regex);
        self.rules.extend(mode.map(|mode| Rule::new(regex, ANY_OPERATION, mode)));
    }
}
