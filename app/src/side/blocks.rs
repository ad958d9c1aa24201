//! Each kind of block as markup.

use super::Side;
use super::plot::Chart;
use crate::widgets::{button, el, prose, rich_button, text};
use litelens::panel::{Block, Column, Control, Row, Table, Tone};
use std::collections::BTreeMap;
use yew::prelude::*;
use yew::virtual_dom::VList;

/// An item that keeps its name keeps its element when others come and go around it, and with that
/// the focus, or its being unfolded.
fn keyed<T>(items: &[T], name: fn(&T) -> &str, draw: impl Fn(&T) -> Html) -> Html {
    let mut seen = BTreeMap::<&str, usize>::new();
    let keyed = items.iter().map(|item| {
        let count = seen.entry(name(item)).and_modify(|count| *count += 1).or_default();
        VList::with_children(vec![draw(item)], Some(format!("{count} {}", name(item)).into()))
            .into()
    });
    VList::with_children(keyed.collect(), None).into()
}

fn field_key(control: &Control) -> &str {
    if let Control::Field { key, .. } = control { key } else { "" }
}

fn identity(block: &Block) -> &str {
    match block {
        Block::Controls(controls) => {
            controls.iter().map(field_key).find(|key| !key.is_empty()).unwrap_or("controls")
        }
        // Without a count at its end.
        Block::Fold(title, _) => title.split('(').next().unwrap_or_default(),
        Block::Table(table) => &table.label,
        Block::Card(_) => "card",
        Block::Plot(_) => "plot",
        _ => "",
    }
}

fn facts(class: &'static str, rows: &[(String, String)]) -> Html {
    let row = |(name, value): &(String, String)| {
        el("div", "", vec![prose("dt", "", name), prose("dd", "", value)])
    };
    el("dl", class, rows.iter().map(row).collect())
}

impl Side {
    pub(super) fn blocks(&self, blocks: &[Block]) -> Html {
        keyed(blocks, identity, |block| self.block(block))
    }

    fn block(&self, block: &Block) -> Html {
        match block {
            Block::Title(title, note) => {
                el("h2", "", vec![text("span", "", title), text("small", "", note)])
            }
            Block::Heading(heading) => prose("h3", "", heading),
            Block::Text(tone, content) => {
                let class = match tone {
                    Tone::Plain => "",
                    Tone::Quiet => "hint",
                    Tone::Verdict => "verdict",
                    Tone::Warning => "reason",
                    Tone::Error => "reason error",
                };
                prose("p", class, content)
            }
            Block::Facts(rows) => facts("", rows),
            Block::Readings(rows) => facts("readings", rows),
            Block::Item(title, line, action) => {
                let parts = vec![prose("strong", "", title), prose("small", "", line)];
                match action {
                    Some(action) => rich_button("item", parts, None, None, self.on_click(action)),
                    None => el("div", "item", parts),
                }
            }
            Block::Tensor([role, ty, name, note], links) => {
                let head = el("div", "head", vec![text("strong", "", role), text("span", "", ty)]);
                let links =
                    el("div", "links", links.iter().map(|link| self.control(link)).collect());
                el(
                    "div",
                    "tensor",
                    vec![head, text("div", "name", name), text("div", "", note), links],
                )
            }
            Block::Share(label, share) => {
                html! { <label class="share">{ prose("span", "", label) }<progress value={share.to_string()} /></label> }
            }
            Block::Table(table) => self.table(table),
            Block::Plot(plot) => html! { <Chart plot={plot.clone()} theme={self.theme} /> },
            Block::Code(code) => html! { <pre tabindex="0">{ code }</pre> },
            Block::Controls(controls) => el(
                "div",
                "controls",
                vec![keyed(controls, field_key, |control| self.control(control))],
            ),
            Block::Card(blocks) => el("div", "card", vec![self.blocks(blocks)]),
            Block::Fold(title, blocks) => el(
                "details",
                "",
                vec![prose("summary", "", title), el("div", "", vec![self.blocks(blocks)])],
            ),
        }
    }

    fn table(&self, Table { label, columns, rows }: &Table) -> Html {
        let class = |column: &Column| if column.is_number { "number" } else { "" };
        let heading = |column: &Column| {
            let order = column
                .sorted
                .map(|is_descending| if is_descending { "descending" } else { "ascending" });
            let title = match &column.action {
                Some(action) => button("", &column.title, self.on_click(action)),
                None => column.title.clone().into(),
            };
            html! { <th scope="col" class={class(column)} aria-sort={order}>{ title }</th> }
        };
        let row = |row: &Row| {
            let cell = |(index, (cell, column)): (usize, (&String, &Column))| {
                let content = prose("span", "", cell);
                // The whole row takes the click. The button is for the keyboard.
                let is_button = index == 0 && row.action.is_some();
                let content = if is_button {
                    rich_button("link", vec![content], None, None, Callback::noop())
                } else {
                    content
                };
                html! { <td class={class(column)} title={(cell.len() > 40).then(|| cell.clone())}>{ content }</td> }
            };
            let class = classes!(
                row.is_current.then_some("selected"),
                row.action.is_some().then_some("acts")
            );
            let onclick = row.action.as_ref().map(|action| self.on_click(action));
            html! { <tr {class} {onclick}>{ for row.cells.iter().zip(columns).enumerate().map(cell) }</tr> }
        };
        let parts = vec![
            text("caption", "unseen", label),
            el("thead", "", vec![el("tr", "", columns.iter().map(heading).collect())]),
            el("tbody", "", rows.iter().map(row).collect()),
        ];
        el("table", "", parts)
    }
}
