//! What to plan for.

use crate::diagnostic::Result;
use crate::fail;
use crate::place::Profile;

pub const TARGET: &str = "target";

pub enum Target {
    Runtime(Box<Profile>),
}

impl Target {
    pub fn named(name: &str) -> Result<Self> {
        let Some(json) = Profile::built_in_json(name) else { fail!("there is no target `{name}`") };
        Ok(Self::Runtime(Profile::from_json(json)?.into()))
    }
}
