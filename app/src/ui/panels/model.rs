//! The panels about the whole function: its summary, placement, problems and changes.

use super::super::{App, Session};
use super::Tab;
use super::widgets::{button, el, prose, rich_button, section, text};
use litelens::diagnostic::{Diagnostic, Severity};
use litelens::format::{count, counted};
use litelens::workspace::{Blocker, Change, Difference, Summary};
use yew::prelude::*;

fn verdict(summary: &Summary) -> String {
    match summary.delegated {
        all if all == summary.predicted => {
            format!("All {} would run on the GPU.", counted(all as u64, "op"))
        }
        some => format!(
            "{} of {} would run on the GPU.",
            count(some as u64),
            counted(summary.predicted as u64, "op")
        ),
    }
}

fn and_more(total: usize, shown: usize, advice: &str) -> Html {
    if total > shown {
        text("p", "hint", format!("And {} more. {advice}", count((total - shown) as u64)))
    } else {
        Html::default()
    }
}

impl App {
    pub(super) fn model_panel(&self, session: &Session) -> Vec<Html> {
        let summary = &session.summary;
        let why = button(
            "link",
            "See why",
            self.click(|app| {
                app.session.iter_mut().for_each(|session| session.tab = Tab::Placement)
            }),
        );
        let why = (summary.delegated < summary.predicted).then_some(why);
        let placement = summary.runtime.as_ref().map(|_| {
            el(
                "p",
                "verdict",
                [text("span", "", verdict(summary) + " ")].into_iter().chain(why).collect(),
            )
        });
        placement
            .into_iter()
            .chain(summary.sections.iter().map(|(heading, rows)| section(heading, rows)))
            .collect()
    }

    pub(super) fn placement_panel(&self, session: &Session) -> Vec<Html> {
        let summary = &session.summary;
        let weights = summary.predicted - summary.delegated - summary.blocked - summary.stranded;
        let rows = [
            ("On the GPU", summary.delegated),
            ("Blockers: the GPU cannot run them", summary.blocked),
            ("Stranded: supported, but cut off", summary.stranded),
            ("Weight conversions, done once", weights),
        ];
        let rows: Vec<_> = rows
            .into_iter()
            .filter(|row| row.1 > 0)
            .map(|(name, ops)| (name.to_owned(), counted(ops as u64, "op")))
            .collect();
        let blocker = |&Blocker { op, ref name, ref reason }| {
            let parts =
                vec![text("strong", "", format!("{name} (op {op})")), prose("small", "", reason)];
            rich_button(
                "item",
                parts,
                None,
                None,
                self.click(move |app| app.select(litelens::workspace::Selection::Op(op), true)),
            )
        };
        vec![
            text("p", "verdict", verdict(summary)),
            section("", &rows),
            if summary.blockers.is_empty() { Html::default() } else { text("h3", "", "Blockers") },
            el("div", "list", summary.blockers.iter().map(blocker).collect()),
            and_more(summary.blocked, summary.blockers.len(), "The table lists them all."),
            text(
                "p",
                "hint",
                format!(
                    "A prediction from the rules of {}. A phone's driver can still refuse an op.",
                    summary.runtime.as_deref().unwrap_or_default()
                ),
            ),
        ]
    }

    pub(super) fn problems_panel(&self, session: &Session) -> Vec<Html> {
        const MOST_SHOWN: usize = 100;
        let problem = |diagnostic: &Diagnostic| {
            let kind = if diagnostic.severity == Severity::Error { "Error" } else { "Warning" };
            let place = diagnostic.line.zip(diagnostic.column).map(|(line, column)| {
                button(
                    "link",
                    format!("line {line}, column {column}"),
                    self.click(move |app| app.show_problem(line)),
                )
            });
            let head =
                el("div", "links", [text("strong", "", kind)].into_iter().chain(place).collect());
            el(
                "div",
                "problem",
                [head, prose("p", "", &diagnostic.message)]
                    .into_iter()
                    .chain(
                        diagnostic
                            .snippet
                            .as_ref()
                            .map(|snippet| text("pre", "", narrowed(snippet))),
                    )
                    .collect(),
            )
        };
        let all = &session.overview.diagnostics;
        all.iter()
            .take(MOST_SHOWN)
            .map(problem)
            .chain([and_more(all.len(), MOST_SHOWN, "")])
            .collect()
    }

    pub(super) fn changes_panel(&self, session: &Session) -> Vec<Html> {
        let Some((name, comparison)) = &session.comparison else { return Vec::new() };
        let difference = |difference: &Difference| {
            let parts =
                vec![text("strong", "", &difference.op), text("small", "", &difference.detail)];
            let Some((function, op)) = difference.place else { return el("div", "item", parts) };
            let show = self.click(move |app| {
                app.show_function(function, false);
                app.select(litelens::workspace::Selection::Op(op), true);
            });
            rich_button("item", parts, None, None, show)
        };
        let [added, removed, changed] = comparison.counts;
        let mut parts = vec![text(
            "p",
            "verdict",
            format!("Since {name}: {added} added, {removed} removed, {changed} changed."),
        )];
        for (change, heading) in
            [(Change::Added, "Added"), (Change::Removed, "Removed"), (Change::Changed, "Changed")]
        {
            let items: Vec<Html> = comparison
                .differences
                .iter()
                .filter(|difference| difference.change == change)
                .map(difference)
                .collect();
            if !items.is_empty() {
                let more = and_more(comparison.counts[change as usize], items.len(), "");
                parts.extend([text("h3", "", heading), el("div", "list", items), more]);
            }
        }
        parts
    }
}

/// The part of a snippet around its caret that fits the panel.
fn narrowed(snippet: &str) -> String {
    const WIDTH: usize = 46;
    let skipped = snippet.lines().next_back().map_or(0, str::len).saturating_sub(WIDTH * 2 / 3);
    snippet
        .lines()
        .map(|line| line.chars().skip(skipped).take(WIDTH).collect::<String>() + "\n")
        .collect()
}
