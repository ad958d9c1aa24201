//! `litelens quantize`.

use crate::console::Console;
use crate::input::Input;
use clap::Args;
use litelens::diagnostic::Result;

/// Write a quantized model
#[derive(Args)]
pub struct Quantize {
    #[command(flatten)]
    input: Input,
}

impl Quantize {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        console.with_model(&self.input, |_, _| litelens::fail!("not built yet"))
    }
}
