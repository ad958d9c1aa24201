//! `litelens debug`.

use crate::console::Console;
use crate::input::Input;
use clap::Args;
use litelens::diagnostic::Result;

/// Rank the layers by the accuracy that quantizing them costs
#[derive(Args)]
pub struct Debug {
    #[command(flatten)]
    input: Input,
}

impl Debug {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        console.with_model(&self.input, |_, _| litelens::fail!("not built yet"))
    }
}
