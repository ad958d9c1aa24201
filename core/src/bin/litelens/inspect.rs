//! `litelens inspect`.

use crate::console::{Console, usage};
use crate::input::Input;
use crate::target::Target;
use clap::Args;
use clap::builder::PossibleValuesParser;
use litelens::diagnostic::{Error, Result};
use litelens::findings::Code;
use litelens::format::counted;
use litelens::panel::{Block, Column, Row, Table, Tone};
use litelens::workspace::words::brief;
use litelens::workspace::{Inspection, ModuleListing, OpListing};
use std::collections::BTreeMap;

const ANY: &str = "all";
const EXAMPLES: &str = "\
Examples:
  litelens inspect model.tflite --json
  litelens inspect model.tflite --deny float-island,saturated-bias";

/// List each op with its device and precision, and what is wrong with the model
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    #[command(flatten)]
    input: Input,
    /// Exit with status 1 if there is a finding with one of these codes
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(Code::all().map(Code::name).chain([ANY])))]
    deny: Vec<String>,
    #[command(flatten)]
    target: Target,
}

impl Inspect {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        usage(self.target.check());
        let mut inspection = Inspection::default();
        let mut opened = console.open_all(&self.input, true)?;
        opened.iter_mut().try_for_each(|(_, workspace)| self.target.apply(workspace))?;
        for (name, workspace) in &opened {
            let named = |module| ModuleListing { name: name.as_deref(), ..module };
            let Inspection { modules, verdicts, mut findings } = workspace.inspect();
            findings.iter_mut().for_each(|finding| finding.module += inspection.modules.len());
            inspection.findings.extend(findings);
            inspection.verdicts.extend(verdicts);
            let modules = modules.into_iter();
            inspection
                .modules
                .extend(modules.map(|module| if name.is_some() { named(module) } else { module }));
        }
        let is_denied =
            |code: &Code| self.deny.iter().any(|name| name == ANY || name == code.name());
        for code in Code::all().filter(is_denied) {
            let found = inspection.findings.iter().filter(|finding| finding.code == code).count();
            if found > 0 {
                let found = counted(found as u64, "finding");
                console.report(
                    Error::new(format!("--deny matched {found} of {}", code.name())).into(),
                );
            }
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
        blocks.push(Block::text(Tone::Verdict, &inspection.verdicts[index]));
        let first = inspection.findings.partition_point(|finding| finding.module < index);
        let end = inspection.findings.partition_point(|finding| finding.module <= index);
        for alike in inspection.findings[first..end].chunk_by(|a, b| a.code == b.code) {
            let code = alike[0].code;
            let title = format!("{} [{}]. {}", code.title(), code.name(), code.explanation());
            let lines = alike.iter().map(|finding| {
                format!("@{} {}: {}", finding.function, op_numbers(&finding.ops), finding.message)
            });
            let lines = lines.map(Block::Code);
            blocks.extend(
                [Block::text(Tone::Plain, ""), Block::heading(title)].into_iter().chain(lines),
            );
        }
    }
    blocks
}

fn op_numbers(ops: &[u32]) -> String {
    const MOST: usize = 8;
    let listed: Vec<String> = ops.iter().take(MOST).map(u32::to_string).collect();
    let (plural, more) =
        (if ops.len() == 1 { "" } else { "s" }, if ops.len() > MOST { ", …" } else { "" });
    format!("op{plural} {}{more}", listed.join(", "))
}

pub fn op_table(title: &str, ops: &[OpListing]) -> [Block; 2] {
    let mut devices = BTreeMap::<&str, usize>::new();
    ops.iter().for_each(|op| *devices.entry(op.device).or_default() += 1);
    let devices: String =
        devices.into_iter().map(|(device, count)| format!(", {count} {device}")).collect();
    let row = |op: &OpListing| {
        let output = brief(op.outputs.first().unwrap_or(&""));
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
