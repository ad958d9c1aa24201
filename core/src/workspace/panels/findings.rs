//! The Findings panel.

use crate::diagnostic::Result;
use crate::format::{count, counted};
use crate::panel::{Action, Block, Context, Control, Panel, Tone};
use crate::workspace::Workspace;
use crate::workspace::inspect::FindingListing;

/// How many ops each kind of finding lists.
const SHOWN: &str = "findings-shown";
const FIRST_SHOWN: usize = 8;

pub fn panel(workspace: &Workspace, context: &Context) -> Result<Panel> {
    let Some(shown) = workspace.functions.get(context.function) else {
        return Ok(Panel::default());
    };
    let most = context.settings.number(SHOWN)?.unwrap_or(FIRST_SHOWN);
    let (verdict, findings) = workspace.findings(shown.module);
    let kinds = || findings.chunk_by(|a, b| a.code == b.code);
    let mut blocks = vec![Block::text(Tone::Verdict, verdict)];
    blocks.extend(kinds().map(|alike| card(workspace, context, alike, most)));
    if findings.is_empty() {
        let checked = "No findings. Checked: scales, quantized dimensions, biases, op versions, float islands, needless conversions and hybrid ops.";
        blocks.push(Block::text(Tone::Quiet, checked));
    } else {
        let codes: Vec<&str> = kinds().map(|alike| alike[0].code.name()).collect();
        let file = super::recipe::path(&context.file_name);
        let command = Block::Code(format!("litelens inspect {file} --deny {}", codes.join(",")));
        blocks.push(Block::Fold("Fail a CI job on these".into(), vec![command]));
    }
    Ok(blocks.into())
}

fn op_count(alike: &[FindingListing]) -> usize {
    alike.iter().map(|finding| finding.ops.len().max(1)).sum()
}

/// Of findings that have one code.
pub fn title(alike: &[FindingListing]) -> String {
    format!("{} ({})", alike[0].code.title(), counted(op_count(alike) as u64, "op"))
}

fn card(workspace: &Workspace, context: &Context, alike: &[FindingListing], most: usize) -> Block {
    let code = alike[0].code;
    let tone = if code.is_fault() { Tone::Error } else { Tone::Plain };
    let mut blocks =
        vec![Block::heading(title(alike)), Block::text(Tone::Quiet, code.explanation())];
    let mut room = most;
    for finding in alike {
        if room == 0 {
            break;
        }
        let function = finding.function_index;
        let place = match function == context.function {
            true => String::new(),
            false => format!("In `@{}`: ", finding.function),
        };
        let link = |&op: &u32| {
            let label = workspace.op_title(workspace.functions[function].ops[op as usize]);
            let is_current = (function, Some(op)) == (context.function, context.op);
            Control::Link(label, is_current, Action::GoTo { function, op })
        };
        let links: Vec<Control> = finding.ops.iter().take(room).map(link).collect();
        room -= links.len().max(1);
        blocks.extend([Block::text(tone, place + &finding.message), Block::Controls(links)]);
    }
    if let left @ 1.. = op_count(alike).saturating_sub(most) {
        let label = format!("Show more ({} left)", count(left as u64));
        let more = Action::set(SHOWN, most.saturating_mul(4).max(FIRST_SHOWN).to_string());
        blocks.push(Block::link(label, more));
    }
    Block::Card(blocks)
}
