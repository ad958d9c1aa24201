//! A better plan: rewrites that a runtime follows, and an assignment that none can be told to.

use super::{Planning, keys};
use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::ir::{Model, OpId};
use crate::ops::{InferenceType, Precision, PrecisionClass};
use crate::panel::{Progress, Settings};
use crate::place::assign::{self, Assigned, Assignment, Pins};
use crate::place::rewrite::{self, Applied};
use crate::place::tac::{self, Label, Pass};
use crate::place::{Basis, Placement, report};
use crate::workspace::{Format, Workspace};
use rustc_hash::FxHashMap;
use std::io::Write;

#[derive(Default)]
pub struct Cache {
    rewritten: Option<Rewritten>,
    /// With the pins that it is for.
    what_if: Option<(String, Result<WhatIf>)>,
    shown: Shown,
    /// The ops that the shown plan runs in another precision.
    retyped: FxHashMap<OpId, Precision>,
}

pub struct Rewritten {
    may_retype: bool,
    pub applied: Vec<Applied>,
    /// None if no rewrite lowers the cost.
    pub workspace: Option<Box<Workspace>>,
    /// Another cap that would lower the cost of that model, and that cost.
    pub better_cap: Option<(usize, f64)>,
}

pub struct WhatIf {
    /// Of the rewritten model.
    pub best: Assignment,
    /// TAC's pick, and its cost.
    pub picked: Option<(FxHashMap<OpId, Label>, f64)>,
}

/// Whose devices the graph shows.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shown {
    #[default]
    Predicted,
    Picked,
    Best,
}

impl Shown {
    pub const NAMES: [&str; 3] = ["", "picked", "best"];

    pub fn of(settings: &Settings) -> Self {
        let is = |shown: &Self| settings.get(keys::SHOW) == Some(Self::NAMES[*shown as usize]);
        [Self::Picked, Self::Best].into_iter().find(is).unwrap_or_default()
    }
}

impl Workspace {
    pub(in crate::workspace) fn rewritten(&self) -> Option<&Rewritten> {
        self.planning.optimized.rewritten.as_ref()
    }

    pub(in crate::workspace) fn what_if(&self) -> Option<Result<&WhatIf, &Error>> {
        self.planning.optimized.what_if.as_ref().map(|(_, what_if)| what_if.as_ref())
    }

    /// The model that the plan is for: the rewritten one, or else this one.
    pub fn planned(&self) -> &Self {
        self.rewritten().and_then(|rewritten| rewritten.workspace.as_deref()).unwrap_or(self)
    }

    /// How many of the two steps of [`Self::optimize`] are done.
    pub(in crate::workspace) fn steps_done(&self, settings: &Settings) -> usize {
        let Cache { rewritten, what_if, .. } = &self.planning.optimized;
        let is_rewritten =
            rewritten.as_ref().is_some_and(|done| done.may_retype == settings.is_on(keys::RETYPE));
        let is_assigned = what_if
            .as_ref()
            .is_some_and(|(pins, _)| pins == settings.get(keys::PINS).unwrap_or_default());
        usize::from(is_rewritten) + usize::from(is_rewritten && is_assigned)
    }

    /// Fails only for a pin.
    pub fn optimize(&mut self, settings: &Settings, progress: Progress) -> Result<()> {
        self.find_rewrites(settings, &mut |share| progress(share / 2.0));
        if self.steps_done(settings) == 1 {
            let text = settings.get(keys::PINS).unwrap_or_default();
            let what_if = self
                .pins(text)
                .and_then(|pins| self.assign(pins, &mut |share| progress(0.5 + share / 2.0)));
            self.show(Shown::Predicted);
            self.planning.optimized.what_if = Some((text.into(), what_if));
        }
        self.what_if().and_then(Result::err).map_or(Ok(()), |error| Err(error.clone()))
    }

    pub(in crate::workspace) fn find_rewrites(&mut self, settings: &Settings, progress: Progress) {
        if self.steps_done(settings) > 0 {
            return;
        }
        let may_retype = settings.is_on(keys::RETYPE);
        let mut found =
            Rewritten { may_retype, applied: Vec::new(), workspace: None, better_cap: None };
        let (profile, measured) = (self.profile(), &self.planning.measured);
        // A model with errors cannot be written, and its ops may lack operands.
        if self.tac_options().is_none()
            && self.first_error().is_none()
            && self.predicted_total().blockers > 0
        {
            let rewritten = rewrite::rewrite(&self.model, profile, measured, may_retype, progress);
            found.workspace = (!rewritten.applied.is_empty()).then(|| {
                let mut workspace = Box::new(Self::of(rewritten.model));
                let (target, measured) = (self.planning.target.clone(), measured.clone());
                workspace.replan(Planning { target, measured, ..Planning::default() });
                workspace
            });
            found.applied = rewritten.applied;
        }
        let planned = found.workspace.as_deref().unwrap_or(self);
        if self.tac_options().is_none()
            && profile.partitions.option.is_some()
            && planned.predicted_total().blockers > 0
        {
            let best = report::best_cap(&planned.model, profile, measured);
            found.better_cap = Some(best)
                .filter(|(_, cost)| *cost < 0.99 * planned.predicted_total().cost.total());
        }
        self.show(Shown::Predicted);
        self.planning.optimized = Cache { rewritten: Some(found), ..Cache::default() };
    }

    /// The op of the planned model that does the work of one of this.
    pub(super) fn heir(&self, op: OpId) -> Option<OpId> {
        let applied = self.rewritten().map_or(&[][..], |rewritten| &rewritten.applied);
        applied
            .binary_search_by_key(&op, |applied| applied.op)
            .map_or(Some(op), |index| applied[index].heir)
    }

    fn assign(&self, pins: Pins, progress: Progress) -> Result<WhatIf> {
        if let Some(options) = self.tac_options() {
            let tac::Comparison { picked, picked_cost, best } =
                tac::compare(&self.model, options, &pins)?;
            return Ok(WhatIf { best, picked: Some((picked, picked_cost)) });
        }
        let pins = pins.into_iter().filter_map(|(op, pin)| Some((self.heir(op)?, pin))).collect();
        let best = assign::assign(
            &self.planned().model,
            self.profile(),
            &self.planning.measured,
            &pins,
            progress,
        )?;
        Ok(WhatIf { best, picked: None })
    }

    /// Where a plan puts an op of this model.
    pub(in crate::workspace) fn assigned(&self, shown: Shown, op: OpId) -> Option<Assigned> {
        let what_if = self.what_if()?.ok()?;
        match shown {
            Shown::Predicted => None,
            Shown::Best => what_if.best.ops.get(&self.heir(op)?).cloned(),
            Shown::Picked => {
                let Label { device, inference_type } = what_if.picked.as_ref()?.0.get(&op)?.clone();
                let own = self.own_precision(op).inference_type;
                let is_changed = inference_type != own && own != InferenceType::Hybrid;
                Some(Assigned { device, inference_type: is_changed.then_some(inference_type) })
            }
        }
    }

    pub(in crate::workspace) fn shows_what_if(&self) -> bool {
        self.planning.optimized.shown != Shown::Predicted
    }

    /// In the plan that is shown.
    pub(in crate::workspace) fn precision(&self, op: OpId) -> &Precision {
        self.planning.optimized.retyped.get(&op).unwrap_or_else(|| self.own_precision(op))
    }

    /// Gives the ops the devices of a plan that has been found. Returns whether they have changed.
    pub fn show(&mut self, shown: Shown) -> bool {
        if std::mem::replace(&mut self.planning.optimized.shown, shown) == shown {
            return false;
        }
        self.place_ops();
        self.planning.optimized.retyped.clear();
        let ops = self.functions.iter().flat_map(|function| &function.ops);
        let assigned: Vec<_> =
            ops.filter_map(|&op| Some((op, self.assigned(shown, op)?))).collect();
        for (op, Assigned { device, inference_type }) in assigned {
            if self.placement(op).device != device {
                let placements = self.placements.get_mut().expect("they have just been read");
                placements[op.index()] = Placement { device, basis: Basis::WhatIf };
            }
            if let Some(inference_type) = inference_type {
                let (label, class) = match inference_type {
                    InferenceType::Float => ("f32", PrecisionClass::Float),
                    _ => ("int8", PrecisionClass::Quantized),
                };
                let precision = Precision { inference_type, label: label.into(), class };
                self.planning.optimized.retyped.insert(op, precision);
            }
        }
        true
    }

    /// The planned model. As MLIR it names each op's device: the predicted one, or with `is_what_if`
    /// that of the best assignment.
    pub fn export_plan(
        &self,
        format: Format,
        is_what_if: bool,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let planned = self.planned();
        if format == Format::Tflite {
            return self.export_edited(&planned.model, format, sink);
        }
        let best = self
            .what_if()
            .and_then(Result::ok)
            .filter(|_| is_what_if)
            .map(|what_if| &what_if.best.ops);
        let (predicted, _) = planned.predict();
        let mut model = planned.model.clone();
        for op in planned.functions.iter().flat_map(|function| planned.working_ops(function)) {
            let (assigned, placement) =
                (best.and_then(|best| best.get(&op)), &predicted[op.index()]);
            if assigned.is_some() || placement.basis.is_prediction() {
                let device =
                    assigned.map_or(&placement.device, |assigned| &assigned.device).clone();
                let own = || planned.own_precision(op).inference_type;
                let inference_type =
                    assigned.and_then(|assigned| assigned.inference_type).unwrap_or_else(own);
                Label { device, inference_type }.write(&mut model[op]);
            }
        }
        self.export_changed(&model, format, sink)
    }

    /// The module as it is after one of TAC's passes.
    pub fn export_tac(&self, pass: Pass, format: Format, sink: &mut dyn Write) -> Result<()> {
        let Some(options) = self.tac_options() else { fail!("only the target `tac` has stages") };
        if format == Format::Tflite && pass != Pass::Inline {
            fail!("a .tflite file cannot hold TAC's calls; write this stage as .mlir");
        }
        match self.first_error() {
            Some(_) => self.export(format, sink),
            None => self.export_changed(
                &tac::run(&self.model, options, &pass.and_earlier()),
                format,
                sink,
            ),
        }
    }

    fn export_changed(&self, model: &Model, format: Format, sink: &mut dyn Write) -> Result<()> {
        // Such an op is written as it was read, so it would lose its device and its new operands.
        let is_stuck = |op: &&crate::ir::Op| {
            op.verbatim.is_some()
                && op.attributes.get(tac::DEVICE).is_some()
                && op.dialect() == "tfl"
        };
        if let Some(op) = model.ops.iter().find(is_stuck) {
            let message = format!(
                "this form of `{}` cannot be annotated; write the op in the generic form",
                op.name
            );
            return Err(Error::new(message).at(op.offset));
        }
        self.export_edited(model, format, sink)
    }
}
