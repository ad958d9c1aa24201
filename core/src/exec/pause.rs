//! A run that has stopped between two steps, for any program that starts with the same ones.

use super::program::Held;
use super::session::{Resources, Run};
use super::{Observer, Session};
use crate::diagnostic::Result;

pub struct Pause {
    /// The slots that the steps so far have written.
    written: Vec<(usize, Held)>,
    resources: Resources,
    run: Run,
}

impl Pause {
    /// How many have run.
    pub fn steps(&self) -> usize {
        self.run.steps
    }

    /// In all the tensors that it holds.
    pub fn elements(&self) -> usize {
        let tensors = self.written.iter().flat_map(|(_, held)| held.iter().flatten());
        tensors.chain(self.resources.variables.values()).map(|tensor| tensor.len()).sum()
    }
}

impl Session<'_> {
    /// Goes on with a run that has started, until so many of the function's steps are done.
    pub fn run_until(&mut self, steps: usize, observer: &mut dyn Observer) -> Result<Pause> {
        let entry = &self.program.routines[0];
        self.run_steps(&entry.steps[self.this_run.steps..steps], observer)?;
        self.this_run.steps = steps;
        let written = entry.steps[..steps].iter().flat_map(|step| step.written());
        let written = entry.arguments.iter().map(|(port, _)| port.slot).chain(written);
        let written = written.filter(|&slot| self.slots[slot].is_some());
        Ok(Pause {
            written: written.map(|slot| (slot, self.slots[slot].clone())).collect(),
            resources: self.resources.clone(),
            run: self.this_run.clone(),
        })
    }

    /// In place of [`Session::start`], after a reset.
    pub fn resume(&mut self, pause: &Pause) {
        pause.written.iter().for_each(|(slot, held)| self.slots[*slot].clone_from(held));
        (self.resources, self.this_run) = (pause.resources.clone(), pause.run.clone());
    }
}
