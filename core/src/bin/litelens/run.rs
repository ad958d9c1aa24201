//! `litelens run`.

use crate::console::Console;
use crate::input::Input;
use clap::Args;
use litelens::diagnostic::Result;

/// Run the model on samples
#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    input: Input,
}

impl Run {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        console.with_model(&self.input, |_, _| litelens::fail!("not built yet"))
    }
}
