//! `litelens plan`.

use crate::console::Console;
use crate::input::Input;
use clap::Args;
use litelens::diagnostic::Result;

/// Predict where each op runs on a target, and find a better plan
#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    input: Input,
}

impl Plan {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        console.with_model(&self.input, |_, _| litelens::fail!("not built yet"))
    }
}
