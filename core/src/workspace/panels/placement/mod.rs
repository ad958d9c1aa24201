//! The Placement panel.

use crate::diagnostic::Result;
use crate::panel::{Context, Panel};
use crate::workspace::Workspace;

pub fn panel(_: &mut Workspace, _: &Context) -> Result<Panel> {
    Ok(Panel::default())
}

#[derive(Default)]
pub struct Cache;

pub fn run(_: &mut Workspace, job: &str, _: super::Work) -> Result<()> {
    crate::fail!("there is no job `{job}`")
}

pub fn apply(_: &mut Workspace, _: &Context) -> bool {
    false
}
