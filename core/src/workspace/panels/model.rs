//! The panels about a whole file: its summary, its problems, and what has changed in it.

use crate::diagnostic::{Diagnostic, Result, Severity};
use crate::format::{count, counted};
use crate::panel::{Action, Block, Panel, Tone, Topic};
use crate::place::{Basis, HOST, Placement};
use crate::workspace::{Change, Comparison, Workspace};

fn and_more(total: usize, shown: usize) -> Option<Block> {
    let more = || Block::text(Tone::Quiet, format!("And {} more.", count((total - shown) as u64)));
    (total > shown).then(more)
}

impl Workspace {
    pub fn model_panel(&self, function: usize) -> Result<Panel> {
        let mut blocks = self.placement_verdict(function)?;
        let (verdict, findings) = self.findings(self.function(function)?.module);
        blocks.push(Block::text(Tone::Plain, verdict));
        let to_findings = || Action::Show(Topic::Findings);
        for alike in findings.chunk_by(|a, b| a.code == b.code) {
            let fault = alike.first().filter(|first| first.code.is_fault());
            blocks.extend(fault.map(|first| Block::text(Tone::Error, &first.message)));
            blocks.push(Block::link(super::findings::title(alike), to_findings()));
        }
        for (heading, rows) in self.summary(function)? {
            blocks.extend([Block::Heading(heading), Block::Facts(rows)]);
        }
        Ok(blocks.into())
    }

    fn placement_verdict(&self, function: usize) -> Result<Vec<Block>> {
        let (mut predicted, mut delegated) = (0, 0);
        for op in self.working_ops(self.function(function)?) {
            let Placement { device, basis } = self.placement(op);
            predicted += u64::from(basis.is_prediction());
            delegated +=
                u64::from(matches!(basis, Basis::Delegated | Basis::WhatIf) && device != HOST);
        }
        let verdict = |share: &str| {
            let (ops, target) = (counted(predicted, "op"), self.target_title());
            let plan = if self.shows_what_if() { " in the what-if plan" } else { "" };
            Block::text(Tone::Verdict, format!("{share} {ops} would run on {target}{plan}."))
        };
        let why = Block::link("See what stays on the CPU, and why", Action::Show(Topic::Placement));
        Ok(match predicted {
            0 => Vec::new(),
            all if all == delegated => vec![verdict("All")],
            _ => vec![verdict(&format!("{} of", count(delegated))), why],
        })
    }

    pub fn problems_panel(&self) -> Panel {
        const MOST_SHOWN: usize = 100;
        let problem = |diagnostic: &Diagnostic| {
            let kind = if diagnostic.severity == Severity::Error { "Error" } else { "Warning" };
            let title = match diagnostic.line.zip(diagnostic.column) {
                Some((line, column)) => format!("{kind} at line {line}, column {column}"),
                None => kind.into(),
            };
            let item = Block::Item(
                title,
                diagnostic.message.clone(),
                diagnostic.line.map(Action::ShowLine),
            );
            [Some(item), diagnostic.snippet.as_deref().map(narrowed).map(Block::Code)]
        };
        let shown = self.diagnostics.iter().take(MOST_SHOWN).flat_map(problem);
        let more = and_more(self.diagnostics.len(), MOST_SHOWN);
        shown.chain([more]).flatten().collect::<Vec<_>>().into()
    }
}

/// The part of a snippet around its caret that fits the panel.
fn narrowed(snippet: &str) -> String {
    const WIDTH: usize = 46;
    let skipped = snippet.lines().next_back().map_or(0, str::len).saturating_sub(WIDTH * 2 / 3);
    let cut = |line: &str| {
        let is_cut = line.chars().take(skipped).any(|letter| letter != ' ');
        let part: String = line.chars().skip(skipped).take(WIDTH).collect();
        format!("{}{part}\n", if is_cut { '…' } else { ' ' })
    };
    snippet.lines().map(cut).collect()
}

impl Comparison {
    /// `earlier` is the name of the other model.
    pub fn panel(&self, earlier: &str) -> Panel {
        let [added, removed, changed] = self.counts;
        let verdict =
            format!("Since {earlier}: {added} added, {removed} removed, {changed} changed.");
        let mut blocks = vec![Block::text(Tone::Verdict, verdict)];
        for (change, heading) in
            [(Change::Added, "Added"), (Change::Removed, "Removed"), (Change::Changed, "Changed")]
        {
            let listed = self.differences.iter().filter(|difference| difference.change == change);
            let items: Vec<Block> = listed
                .map(|difference| {
                    let show = difference.place.map(|(function, op)| Action::GoTo { function, op });
                    Block::Item(difference.op.clone(), difference.detail.clone(), show)
                })
                .collect();
            if !items.is_empty() {
                let more = and_more(self.counts[change as usize], items.len());
                blocks.extend([Block::heading(heading)].into_iter().chain(items).chain(more));
            }
        }
        blocks.into()
    }
}
