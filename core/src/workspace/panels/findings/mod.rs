//! The Findings panel.

use crate::diagnostic::Result;
use crate::format::{count, counted};
use crate::ops;
use crate::panel::{Action, Block, Column, Context, Control, Panel, Row, Table, Tone};
use crate::workspace::Workspace;
use crate::workspace::inspect::FindingListing;

/// How many ops each kind of finding lists.
const SHOWN: &str = "findings-shown";
const FIRST_SHOWN: usize = 8;

pub fn panel(workspace: &mut Workspace, context: &Context) -> Result<Panel> {
    let Some(shown) = workspace.functions.get(context.function) else {
        return Ok(Panel::default());
    };
    let most = context.settings.number(SHOWN)?.unwrap_or(FIRST_SHOWN);
    let (verdict, findings) = workspace.findings(shown.module);
    let mut blocks = vec![Block::text(Tone::Verdict, verdict)];
    for alike in findings.chunk_by(|a, b| a.code == b.code) {
        blocks.push(card(workspace, context, alike, most));
    }
    blocks.push(Block::text(
        Tone::Quiet,
        match findings.first() {
            None => {
                "No findings. Checked: scales, quantized dimensions, biases, op versions, float \
                     islands, needless conversions and hybrid ops."
                    .into()
            }
            Some(first) => {
                format!(
                    "To fail a CI job on one: `litelens inspect FILE --deny {}`",
                    first.code.name()
                )
            }
        },
    ));
    Ok(Panel { blocks, ..Panel::default() })
}

fn card(workspace: &Workspace, context: &Context, alike: &[FindingListing], most: usize) -> Block {
    let code = alike[0].code;
    let total: usize = alike.iter().map(|finding| finding.ops.len().max(1)).sum();
    let mut blocks = vec![
        Block::heading(format!("{} ({})", code.title(), counted(total as u64, "op"))),
        Block::text(Tone::Quiet, format!("{} Code: `{}`", code.explanation(), code.name())),
    ];
    let mut room = most;
    for finding in alike {
        if room == 0 {
            break;
        }
        let tone = if code.is_fault() { Tone::Error } else { Tone::Plain };
        let place = match finding.function_index == context.function {
            true => String::new(),
            false => format!("In `{}`: ", finding.function),
        };
        blocks.push(Block::text(tone, place + &finding.message));
        let rows: Vec<Row> =
            finding.ops.iter().take(room).map(|&op| row(workspace, context, finding, op)).collect();
        room -= rows.len().max(1);
        let columns = vec![Column::number("#"), Column::text("Op"), Column::text("Precision")];
        blocks.push(Block::Table(Table { label: code.title().into(), columns, rows }));
    }
    if total > most {
        let label = format!("Show more ({} not shown)", count((total - most) as u64));
        let more = Action::set(SHOWN, most.saturating_mul(4).max(FIRST_SHOWN).to_string());
        blocks.push(Block::Controls(vec![Control::Button(label, more)]));
    }
    Block::Card(blocks)
}

fn row(workspace: &Workspace, context: &Context, finding: &FindingListing, op: u32) -> Row {
    let function = finding.function_index;
    let id = workspace.functions[function].ops[op as usize];
    let name = ops::short_name(&workspace.model[id]);
    Row {
        cells: vec![op.to_string(), name.into(), workspace.precision(id).label.to_string()],
        action: Some(Action::GoTo { function, op }),
        is_current: (function, Some(op)) == (context.function, context.op),
    }
}
