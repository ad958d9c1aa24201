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
    /// In MLIR, write `tfl.add %0, %1` as TensorFlow does. Only its tools can then read the text
    #[arg(long)]
    short: bool,
}

impl Convert {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        let (path, format) = &self.output;
        let format =
            if self.short && *format == Format::Mlir { Format::ShortMlir } else { *format };
        console.with_model(&self.input, |_, workspace| {
            files::replace(path, |sink| workspace.export(format, sink))
        })
    }
}
