//! Keeps ops on the target. A form that LiteRT runs can still pass a delegate's cap on versions.

use crate::diagnostic::Result;
use crate::ir::{Model, Name, OpId};
use crate::ops;
use crate::place::Profile;
use crate::place::report::{Coverage, refusals};
use crate::quant::{Encoding, Grouping, Mode, Plan, Recipe, Scopes, runs_as};
use serde::Serialize;

/// Predicted.
#[derive(Clone, Serialize)]
pub struct PlacementChange {
    pub target: String,
    pub before: Coverage,
    pub after: Coverage,
}

impl std::fmt::Display for PlacementChange {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let figures = |coverage: &Coverage| {
            let share = 100.0 * coverage.mac_share();
            format!("{} of {} ops ({share:.0}% of the work)", coverage.ops_on_target, coverage.ops)
        };
        let (before, after) = (figures(&self.before), figures(&self.after));
        write!(f, "Predicted on {}: {before} before, {after} after.", self.target)
    }
}

/// The forms to try in place of `asked`, the closest first.
fn alternatives(model: &Model, op: OpId, asked: Mode) -> Vec<Mode> {
    let (Mode::Dynamic(encoding) | Mode::WeightOnly(encoding)) = asked else { return Vec::new() };
    let mut encodings =
        vec![encoding, Encoding { grouping: Grouping::Channel, ..encoding }, Encoding::INT8];
    // A depthwise filter's channels differ too much in size to share a scale.
    if model[op].name != "tfl.depthwise_conv_2d" {
        encodings.push(Encoding { grouping: Grouping::Tensor, ..Encoding::INT8 });
    }
    let both_modes = |encoding: Encoding| {
        let dynamic = Mode::Dynamic(Encoding { symmetric: true, ..encoding });
        let mut modes = [Mode::WeightOnly(encoding), dynamic];
        modes.rotate_left(usize::from(matches!(asked, Mode::Dynamic(_))));
        modes
    };
    let mut modes = vec![asked];
    for mode in encodings.into_iter().flat_map(both_modes).chain([Mode::Half]) {
        modes.extend(runs_as(model, &model[op], mode).filter(|mode| !modes.contains(mode)));
    }
    modes.split_off(1)
}

/// Why the target refuses the op, or the `dequantize` of one of its weights.
fn refusal(model: &Model, reasons: &[Option<Name>], op: OpId) -> Option<Name> {
    let weights = model[op].operands.iter().filter(|&&at| ops::stored_weight(model, at).is_some());
    let decoders = weights
        .filter_map(|&at| model[at].producer)
        .filter(|&at| model[at].name == ops::DEQUANTIZE);
    decoders.chain([op]).find_map(|op| reasons[op.index()].clone())
}

pub fn plan_for(
    target: Option<&Profile>,
    model: &Model,
    recipe: &Recipe,
    scopes: &Scopes,
) -> Result<Plan> {
    let mut plan = Plan::new(model, recipe, scopes)?;
    target.into_iter().for_each(|profile| keep_on_target(&mut plan, model, profile));
    Ok(plan)
}

/// Gives each op that the target takes now, and would refuse, the closest form that it takes.
fn keep_on_target(plan: &mut Plan, model: &Model, profile: &Profile) {
    let refused = |plan: &Plan| {
        let sketch = plan.sketch(model);
        let reasons = refusals(&sketch, profile);
        move |op| refusal(&sketch, &reasons, op)
    };
    let (before, after) = (refusals(model, profile), refused(plan));
    let choices = plan.resolution.choices.iter().enumerate();
    let mut lost: Vec<_> = choices
        .filter(|(_, (op, choice))| before[op.index()].is_none() && !choice.mode.is_static())
        .filter_map(|(at, (op, choice))| {
            let (reason, untried) =
                (after(*op)?, alternatives(model, *op, choice.mode).into_iter());
            Some((at, choice.clone(), reason, untried))
        })
        .collect();
    while !lost.is_empty() {
        lost.retain_mut(|(at, asked, reason, untried)| {
            let (choice, next) = (&mut plan.resolution.choices[*at].1, untried.next());
            *choice = asked.clone();
            if let Some(mode) = next {
                let note = format!("{} refuses {} ({reason})", profile.title(), asked.mode);
                (choice.mode, choice.note) = (mode, Some(note));
            }
            next.is_some()
        });
        let after = refused(plan);
        lost.retain(|(at, ..)| after(plan.resolution.choices[*at].0).is_some());
    }
}
