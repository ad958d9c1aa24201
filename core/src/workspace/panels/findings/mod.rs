//! The Findings panel.

use crate::diagnostic::Result;
use crate::panel::{Context, Panel};
use crate::workspace::Workspace;

pub fn panel(_: &mut Workspace, _: &Context) -> Result<Panel> {
    Ok(Panel::default())
}
