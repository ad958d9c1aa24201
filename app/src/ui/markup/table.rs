//! The op table, which is also the graph for those who use a screen reader.

use super::super::{App, Session};
use crate::widgets::{button, el, text};
use litelens::format::count;
use litelens::workspace::{Column, OpRow, TablePage, TableQuery};
use yew::prelude::*;

impl App {
    fn table_change(&self, change: impl Fn(&mut TableQuery) + 'static) -> Callback<MouseEvent> {
        self.click(move |app| {
            app.session.iter_mut().for_each(|session| session.change_table(&change))
        })
    }

    pub(super) fn table(&self, session: &Session) -> Html {
        let Some((query, page)) = &session.table else { return Html::default() };
        let heading = |(column, label, _): (Column, &'static str, _)| {
            let order = (query.sort_by == column).then_some(if query.descending {
                "descending"
            } else {
                "ascending"
            });
            let sort = self.table_change(move |query| {
                (query.descending, query.sort_by, query.start) =
                    (query.sort_by == column && !query.descending, column, 0)
            });
            html! { <th scope="col" aria-sort={order}>{ button("", label, sort) }</th> }
        };
        let selected = session.focus.as_ref().and_then(|focus| focus.op);
        let row = |&OpRow { op, ref cells }| {
            let cell = |(index, cell): (usize, &String)| match index {
                1 => el(
                    "td",
                    "",
                    vec![button("link", cell, self.click(move |app| app.go_to_op(op)))],
                ),
                _ => text("td", "", cell),
            };
            el(
                "tr",
                if selected == Some(op) { "selected" } else { "" },
                cells.iter().enumerate().map(cell).collect(),
            )
        };
        let end = query.start + page.rows.len();
        let mut footer = vec![text(
            "span",
            "",
            format!(
                "{} to {} of {}",
                count(end.min(query.start + 1) as u64),
                count(end as u64),
                count(page.total as u64)
            ),
        )];
        footer.extend((query.start > 0).then(|| {
            button(
                "link",
                "Previous",
                self.table_change(|query| query.start = query.start.saturating_sub(TablePage::LEN)),
            )
        }));
        footer.extend((end < page.total).then(|| {
            button("link", "Next", self.table_change(|query| query.start += TablePage::LEN))
        }));
        let table = vec![
            text("caption", "unseen", "Ops"),
            el("thead", "", vec![el("tr", "", Column::ALL.map(heading).into())]),
            el("tbody", "", page.rows.iter().map(row).collect()),
        ];
        el(
            "section",
            "ops",
            vec![el("div", "scroller", vec![el("table", "", table)]), el("div", "links", footer)],
        )
    }
}
