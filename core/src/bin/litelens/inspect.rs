//! `litelens inspect`.

use crate::console::Console;
use crate::input::Input;
use crate::target::Target;
use clap::Args;
use litelens::diagnostic::Result;
use litelens::format::counted;
use litelens::panel::{Block, Column, Row, Table};
use litelens::workspace::{Inspection, ModuleListing, OpListing};
use std::collections::BTreeMap;

/// List each op with its device and precision, and why it is off the target
#[derive(Args)]
#[command(after_help = "Example:\n  litelens inspect model.tflite --json")]
pub struct Inspect {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    target: Target,
}

impl Inspect {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        let mut inspection = Inspection::default();
        let mut opened = console.open_all(&self.input, true)?;
        opened.iter_mut().try_for_each(|(_, workspace)| self.target.apply(workspace))?;
        for (name, workspace) in &opened {
            let named = |module| ModuleListing { name: name.as_deref(), ..module };
            let modules = workspace.inspect().modules.into_iter();
            inspection
                .modules
                .extend(modules.map(|module| if name.is_some() { named(module) } else { module }));
        }
        console.print(&inspection, || blocks(&inspection))
    }
}

fn blocks(inspection: &Inspection) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (index, module) in inspection.modules.iter().enumerate() {
        if inspection.modules.len() > 1 {
            blocks.push(Block::heading(format!(
                "Module {index} {}",
                module.name.unwrap_or_default()
            )));
        }
        if !module.ops.is_empty() {
            blocks.extend(op_table("Outside functions", &module.ops));
        }
        for function in &module.functions {
            blocks.extend(op_table(&format!("@{}", function.name), &function.ops));
        }
    }
    blocks
}

pub fn op_table(title: &str, ops: &[OpListing]) -> [Block; 2] {
    let mut devices = BTreeMap::<&str, usize>::new();
    ops.iter().for_each(|op| *devices.entry(op.device).or_default() += 1);
    let devices: String =
        devices.into_iter().map(|(device, count)| format!(", {count} {device}")).collect();
    let row = |op: &OpListing| {
        // A fused op's name lists every op that went into it.
        let output = op.outputs.first().and_then(|name| name.split(';').next()).unwrap_or_default();
        let (index, name) = (op.index.to_string(), op.custom_code.unwrap_or(op.name));
        let cells = [&index, name, op.device, op.precision, output, op.reason.unwrap_or_default()];
        Row { cells: cells.map(String::from).into(), ..Row::default() }
    };
    let titles =
        ["#", "Op", "Device", "Precision", "Output", "Why it is off the target (predicted)"];
    let (columns, rows) = (titles.map(Column::text).into(), ops.iter().map(row).collect());
    [
        Block::heading(format!("{title}: {}{devices}", counted(ops.len() as u64, "op"))),
        Block::Table(Table { label: title.into(), columns, rows }),
    ]
}
