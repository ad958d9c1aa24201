//! The side panels, and the jobs that their buttons start.

mod accuracy;
mod findings;
mod model;
mod op;
mod placement;
mod quantize;
mod recipe;
mod weight;

use super::Workspace;
use crate::diagnostic::Result;
use crate::fail;
use crate::panel::{Context, Panel, Progress, Topic};
use std::io::Write;

/// What the panels keep from one request to the next. Editing the model clears it.
#[derive(Default)]
pub struct Caches {
    placement: placement::Cache,
    quantize: quantize::Cache,
    accuracy: accuracy::Cache,
}

/// One run of a [`crate::panel::Job`].
pub struct Work<'w> {
    pub context: &'w Context,
    /// Which of how many workers this is.
    pub part: (usize, usize),
    pub sink: &'w mut dyn Write,
    pub progress: Progress<'w>,
}

impl Workspace {
    /// Brings the ops' devices in line with the settings. Returns whether the graph has changed.
    pub fn apply(&mut self, context: &Context) -> bool {
        placement::apply(self, context)
    }

    /// A panel that has much to compute returns soon after `is_late` turns true, and sets `done`.
    pub fn panel(
        &mut self,
        topic: Topic,
        context: &Context,
        is_late: &dyn Fn() -> bool,
    ) -> Result<Panel> {
        match topic {
            Topic::Placement => placement::panel(self, context),
            Topic::Quantize => quantize::panel(self, context, is_late),
            Topic::Accuracy => accuracy::panel(self, context),
            Topic::Findings => findings::panel(self, context),
        }
    }

    pub fn run_job(&mut self, name: &str, work: Work) -> Result<()> {
        self.apply(work.context);
        match name.split_once('.') {
            Some(("weight", job)) => weight::save(self, job, work),
            Some(("placement", job)) => placement::run(self, job, work),
            Some(("quantize", job)) => quantize::run(self, job, work),
            Some(("accuracy", job)) => accuracy::run(self, job, work),
            _ => fail!("there is no job `{name}`"),
        }
    }
}
