//! Planning where ops run.

mod target;

pub use target::{TARGET, Target};

use super::Workspace;
use crate::place::report::{self, Coverage};
use crate::place::{self, Profile};

/// What the placements were made for.
#[derive(Default)]
pub struct Planning {
    /// None for the GPU, which a model is opened with.
    profile: Option<Profile>,
}

impl Workspace {
    /// The current target's.
    pub fn profile(&self) -> &Profile {
        self.planning.profile.as_ref().unwrap_or(Profile::gpu())
    }

    /// How much of the model is predicted to run on the current target.
    pub fn coverage(&self) -> Coverage {
        report::coverage(&self.model, self.profile())
    }

    pub fn set_target(&mut self, target: Target) {
        let Target::Runtime(profile) = target;
        self.placements =
            place::place(&self.model, &profile, &|op| self.numbers[op.index()] as usize);
        self.planning.profile = Some(*profile);
        self.outline = None;
    }
}
