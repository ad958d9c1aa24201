//! Planning where ops run: the current target, its prediction, and a better plan.

mod blocks;
mod listing;
mod optimize;
mod optimized_blocks;
mod pins;
mod target;
mod times;

pub use blocks::{duration, prediction_blocks};
pub use listing::PlanListing;
pub use optimize::{Shown, WhatIf};
pub use optimized_blocks::optimized_blocks;
pub use pins::{parse_pins, with_pin};
pub use target::{Target, keys};

use super::Workspace;
use crate::diagnostic::{Error, Result};
use crate::ir::OpId;
use crate::panel::{Context, Settings};
use crate::place::report::{self, BlockReport, Coverage};
use crate::place::{Measured, Placement, Profile, tac};
use std::cell::OnceCell;

/// What the placements were made for, and what has been worked out for that.
#[derive(Default)]
pub struct Planning {
    /// The settings that name the target, and the id of the attached times.
    key: (Settings, Option<u32>),
    /// None for the GPU, which a model is opened with.
    target: Option<Box<Target>>,
    /// What is wrong with the settings. The target is then the nearest that is right.
    fault: Option<Error>,
    measured: Measured,
    reports: OnceCell<Vec<BlockReport>>,
    optimized: optimize::Cache,
}

impl Workspace {
    /// The current target's. For TAC, the GPU's.
    pub fn profile(&self) -> &Profile {
        match self.planning.target.as_deref() {
            Some(Target::Runtime { profile, .. }) => profile,
            _ => Profile::gpu(),
        }
    }

    pub fn tac_options(&self) -> Option<&tac::Options> {
        match self.planning.target.as_deref() {
            Some(Target::Tac(options)) => Some(options),
            _ => None,
        }
    }

    /// The cap that the runtime has unless it is told otherwise.
    pub fn default_cap(&self) -> Option<usize> {
        match self.planning.target.as_deref() {
            Some(Target::Runtime { default_cap, .. }) => *default_cap,
            _ => Profile::gpu().partitions.max,
        }
    }

    /// How much of the model is predicted to run on the current profile.
    pub fn coverage(&self) -> Coverage {
        report::coverage(&self.model, self.profile())
    }

    /// Places the ops for the target that the settings name. Returns whether that is a new one.
    pub fn set_target(&mut self, context: &Context) -> bool {
        let mut settings = Target::settings(&context.settings);
        if settings.get(keys::TARGET) == Some(&Profile::gpu().name) {
            settings.set(keys::TARGET, "");
        }
        let times = context.attached(keys::TIMES).next();
        let key = (settings, times.map(|times| times.id));
        if key == self.planning.key {
            return false;
        }
        let (target, fault) = Target::from_settings(&key.0);
        let measured = times.map(|times| {
            self.read_times(&times.content).map_err(|error| error.within(&times.name))
        });
        let fault = fault.or(measured.clone().and_then(Result::err));
        let measured = measured.and_then(Result::ok).unwrap_or_default();
        self.replan(Planning {
            key,
            target: Some(target.into()),
            fault,
            measured,
            ..Planning::default()
        });
        true
    }

    pub fn target_fault(&self) -> Option<&Error> {
        self.planning.fault.as_ref()
    }

    fn replan(&mut self, planning: Planning) {
        self.planning = planning;
        self.place_ops();
    }

    fn place_ops(&mut self) {
        let (placements, reports) = self.predict();
        (self.placements, self.planning.reports) = (placements.into(), reports.into());
        self.outline.take_if(|outline| outline.depends_on_devices());
    }

    fn predict(&self) -> (Vec<Placement>, Vec<BlockReport>) {
        let number = |op: OpId| self.numbers[op.index()] as usize;
        match self.tac_options() {
            Some(options) => tac::predict(&self.model, options),
            None => report::predict(&self.model, self.profile(), &self.planning.measured, &number),
        }
    }

    pub(super) fn reports(&self) -> &[BlockReport] {
        self.planning.reports.get_or_init(|| self.predict().1)
    }

    /// With each function counted once.
    pub fn predicted_total(&self) -> Coverage {
        let mut total = Coverage::default();
        self.reports().iter().for_each(|report| total.add(&report.coverage));
        total
    }

    pub(super) fn measured_ops(&self) -> usize {
        self.planning.measured.len()
    }

    /// The runtime's option and its value, where the prediction counts on one.
    pub fn delegate_option(&self) -> Option<(&str, usize)> {
        let policy = &self.profile().partitions;
        let used = self.reports().iter().map(|report| report.coverage.partitions).max();
        let option = policy.option.as_deref().filter(|_| policy.max != self.default_cap());
        Some((option?, policy.max.or(used)?.max(1)))
    }
}
