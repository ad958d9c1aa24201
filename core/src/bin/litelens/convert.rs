//! `litelens convert`.

use crate::console::Console;
use crate::files;
use crate::input::{Input, parse_output};
use clap::Args;
use litelens::diagnostic::Result;
use litelens::workspace::Format;
use std::path::PathBuf;

/// Convert between .tflite and .mlir
#[derive(Args)]
#[command(after_help = "Example:\n  litelens convert model.tflite -o model.mlir")]
pub struct Convert {
    #[command(flatten)]
    input: Input,
    /// Ends in .tflite or .mlir
    #[arg(short, long, value_parser = parse_output)]
    output: (PathBuf, Format),
}

impl Convert {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        let (path, format) = &self.output;
        console.with_model(&self.input, |_, workspace| {
            files::replace(path, |sink| workspace.export(*format, sink))
        })
    }
}
