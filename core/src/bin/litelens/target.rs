//! The arguments that choose a target.

use clap::Args;
use litelens::diagnostic::Result;
use litelens::workspace::{Workspace, plan};

#[derive(Args)]
pub struct Target {
    /// gpu, xnnpack, nnapi, edgetpu or ethos-u55 [default: gpu]
    #[arg(long)]
    target: Option<String>,
}

impl Target {
    pub fn apply(&self, workspace: &mut Workspace) -> Result<()> {
        if let Some(name) = &self.target {
            workspace.set_target(plan::Target::named(name)?);
        }
        Ok(())
    }
}
