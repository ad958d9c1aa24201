//! Writes the model in either format.

use super::Workspace;
use crate::diagnostic::Result;
use crate::ir::{Attr, Model, OpId};
use crate::{fail, mlir, tflite};
use serde::{Deserialize, Serialize};
use std::io::Write;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Format {
    Tflite,
    /// In the generic form, which any MLIR tool reads.
    Mlir,
    /// With the short forms that TensorFlow prints for some TFL ops, and only its tools read.
    ShortMlir,
}

impl Workspace {
    /// Refuses a model that it cannot write whole.
    pub fn export(&self, format: Format, sink: &mut dyn Write) -> Result<()> {
        self.export_edited(&self.model, format, sink)
    }

    /// `edited` is a changed copy of the model, in which the modules have kept their ids.
    pub fn export_edited(
        &self,
        edited: &Model,
        format: Format,
        sink: &mut dyn Write,
    ) -> Result<()> {
        if let Some(error) = self.first_error() {
            fail!("the model has errors, so it cannot be written whole. The first: {error}");
        }
        for &module in &self.modules {
            if let Some(parts) =
                self.model[module].attr(tflite::kept::UNKNOWN).and_then(Attr::as_list)
            {
                let parts: Vec<&str> = parts.iter().filter_map(Attr::as_str).collect();
                fail!("writing would lose what is newer than LiteLens: {}", parts.join(", "));
            }
        }
        match format {
            Format::Tflite => tflite::write(edited, self.only_module()?, sink),
            _ => mlir::print(&tflite::spelled_out(edited), format == Format::ShortMlir, sink),
        }
    }

    pub(super) fn only_module(&self) -> Result<OpId> {
        match self.modules[..] {
            [module] => Ok(module),
            _ => fail!("a .tflite file holds one module, and this text has {}", self.modules.len()),
        }
    }
}
