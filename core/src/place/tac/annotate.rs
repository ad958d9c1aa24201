//! Filters, and the first device for each op.

use super::{DEVICE, Label, Options, SKIP, hardware, is_work};
use crate::diagnostic::{Error, Result};
use crate::ir::{Attr, Model, Name, OpId};
use crate::ops;
use crate::place::{Basis, Cause, HOST, Placement, Scope};
use regex_lite::Regex;

/// Unanchored patterns that keep ops from being annotated.
#[derive(Clone, Default)]
pub struct Filters {
    skip_function: Option<Regex>,
    include_function: Option<Regex>,
    skip_op: Option<Regex>,
    only_op: Option<Regex>,
}

impl Filters {
    /// Functions to skip, functions to take back in, ops to skip, and the only ops not to skip.
    pub fn new(patterns: [Option<&str>; 4]) -> Result<Self> {
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| {
                Error::new(format!("the filter `{pattern}` is not a regular expression: {error}"))
            })
        };
        let [a, b, c, d] = patterns.map(|pattern| pattern.map(compile).transpose());
        Ok(Self { skip_function: a?, include_function: b?, skip_op: c?, only_op: d? })
    }

    /// By op.
    fn skipped(&self, model: &Model) -> Vec<bool> {
        let mut skipped: Vec<bool> = model.ops.iter().map(|op| op.attr(SKIP).is_some()).collect();
        let all = model
            .documents
            .iter()
            .flat_map(|document| model.descendants(document.module, |_| true));
        let matches =
            |filter: &Option<Regex>, name: &str| filter.as_ref().map(|regex| regex.is_match(name));
        let has_op_filter = self.skip_op.is_some() || self.only_op.is_some();
        for function in all.filter(|&op| model[op].is_function()) {
            let name = model[function].text("sym_name").unwrap_or_default();
            let is_skipped = matches(&self.skip_function, name) == Some(true);
            let is_included = matches(&self.include_function, name) == Some(true);
            for id in model.descendants(function, |op| !op.is_function()) {
                let name = if has_op_filter { location_name(model, id) } else { "" };
                skipped[id.index()] = ((skipped[id.index()] || is_skipped) && !is_included)
                    || matches(&self.skip_op, name) == Some(true)
                    || matches(&self.only_op, name) == Some(false);
            }
        }
        skipped
    }
}

/// The first name in the op's location, which for a `.tflite` file is its result's.
fn location_name(model: &Model, id: OpId) -> &str {
    let quoted = model[id].location.as_ref().and_then(|location| location.split('"').nth(1));
    quoted.or_else(|| model[*model[id].results.first()?].name.as_deref()).unwrap_or_default()
}

pub fn mark_skipped(model: &mut Model, filters: &Filters) {
    let skipped = filters.skipped(model);
    for (op, is_skipped) in model.ops.iter_mut().zip(skipped) {
        if is_skipped && is_work(op) {
            op.attributes.set(SKIP, Attr::Unit);
        } else {
            op.attributes.remove(SKIP);
        }
    }
}

/// The first device that takes each op. Cost plays no part. Also by op: it is not annotated.
pub(super) fn place(
    model: &Model,
    scope: &Scope,
    options: &Options,
) -> (Vec<Placement>, Vec<bool>) {
    let (mut placements, mut skipped) = (scope.declared(), options.filters.skipped(model));
    for &id in &scope.ops {
        if !scope.is_open[id.index()] || !is_work(&model[id]) {
            skipped[id.index()] = model[id].text(DEVICE).is_none() && !scope.is_open[id.index()];
            continue;
        }
        if skipped[id.index()] {
            placements[id.index()] =
                Placement::host(Cause::Stranded, "a filter keeps TAC from placing it");
            continue;
        }
        let mut reason = None;
        let takes = |device: &&Name| {
            hardware::refusal(model, id, device)
                .map(|refusal| reason.get_or_insert(refusal))
                .is_none()
        };
        let device = options.devices.iter().find(takes).cloned().unwrap_or(HOST.into());
        placements[id.index()] = match reason {
            Some(reason) if device == HOST => Placement::host(Cause::Blocker, reason),
            _ => Placement { device, basis: Basis::Delegated },
        };
    }
    (placements, skipped)
}

pub fn annotate(model: &mut Model, options: &Options) {
    let scope = Scope::new(model);
    let (placements, skipped) = place(model, &scope, options);
    for &id in &scope.ops {
        if scope.is_open[id.index()] && is_work(&model[id]) && !skipped[id.index()] {
            let inference_type = ops::inference_type(model, id);
            Label { device: placements[id.index()].device.clone(), inference_type }
                .write(&mut model[id]);
        }
    }
}
