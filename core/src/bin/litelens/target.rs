//! The arguments that choose a target.

use clap::Args;
use litelens::diagnostic::Result;
use litelens::workspace::Workspace;

#[derive(Args)]
pub struct Target {}

impl Target {
    pub fn apply(&self, _: &mut Workspace) -> Result<()> {
        Ok(())
    }
}
