//! The tables of float weights and of integer ones.

use super::preview::{Preview, Survey};
use crate::format::{count, number, scaled};
use crate::ir::{OpId, ValueId};
use crate::panel::{Action, Block, Column, Context, Row, Table, Tone};
use crate::quant::{Storage, Task};
use crate::workspace::Workspace;
use crate::workspace::words::{decibels, percent};

/// A column's key, after `-` for descending order.
const SORT: &str = "weights-sort";
const SHOWN: &str = "weights-shown";
const FIRST_SHOWN: usize = 15;
const PENDING: &str = "…";

/// The key of each column, its title, and whether its first click sorts downwards.
type Columns = [(&'static str, &'static str, bool)];

const FLOAT_COLUMNS: &Columns = &[
    ("name", "Weight", false),
    ("before", "Before", true),
    ("after", "After", true),
    ("sqnr", "SQNR", false),
    ("error", "Max err.", true),
    ("clipped", "Clipped", true),
];
const INTEGER_COLUMNS: &Columns = &[
    ("name", "Weight", false),
    ("before", "Size", true),
    ("bits", "Type", false),
    ("used", "Range used", false),
    ("clipped", "At its ends", true),
];

struct View<'c> {
    context: &'c Context,
    columns: &'static Columns,
    sorted_by: usize,
    is_descending: bool,
    shown: usize,
}

impl<'c> View<'c> {
    fn new(context: &'c Context, columns: &'static Columns) -> Self {
        let order = context.settings.get(SORT).unwrap_or_default();
        let column = columns.iter().position(|column| column.0 == order.trim_start_matches('-'));
        let (sorted_by, is_descending) =
            column.map_or((1, true), |at| (at, order.starts_with('-')));
        let shown = context.settings.number(SHOWN).ok().flatten().unwrap_or(FIRST_SHOWN);
        Self { context, columns, sorted_by, is_descending, shown }
    }

    /// The rows that show. `key` gives a row's number in a column; rows without one come last.
    fn order(
        &self,
        names: &[ValueId],
        workspace: &Workspace,
        key: impl Fn(usize, usize) -> Option<f64>,
    ) -> Vec<usize> {
        let mut rows: Vec<usize> = (0..names.len()).collect();
        if self.sorted_by == 0 {
            rows.sort_by_key(|&row| &workspace.model[names[row]].name);
            if self.is_descending {
                rows.reverse();
            }
        } else {
            let sign = if self.is_descending { -1.0 } else { 1.0 };
            let keys: Vec<f64> = rows
                .iter()
                .map(|&row| key(row, self.sorted_by).map_or(f64::INFINITY, |key| sign * key))
                .collect();
            rows.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        }
        rows.truncate(self.shown);
        rows
    }

    fn row(&self, workspace: &Workspace, op: OpId, cells: Vec<String>) -> Row {
        let is_current =
            workspace.position(op) == self.context.op.map(|op| (self.context.function, op));
        Row { cells, action: workspace.go_to(op), is_current }
    }

    fn table(&self, label: &str, rows: Vec<Row>, total: usize) -> Vec<Block> {
        let column = |(index, &(key, title, starts_descending)): (usize, &(&str, &str, bool))| {
            let sorted = (index == self.sorted_by).then_some(self.is_descending);
            let sign = if sorted.map_or(starts_descending, |is_descending| !is_descending) {
                "-"
            } else {
                ""
            };
            let action = Some(Action::set(SORT, format!("{sign}{key}")));
            Column { title: title.into(), is_number: index > 0, action, sorted }
        };
        let columns = self.columns.iter().enumerate().map(column).collect();
        let more = (total > rows.len()).then(|| {
            let action =
                Action::set(SHOWN, self.shown.saturating_mul(4).max(FIRST_SHOWN).to_string());
            Block::link(format!("Show more ({} left)", count((total - rows.len()) as u64)), action)
        });
        let title = Block::heading(format!("{label} ({})", count(total as u64)));
        [title, Block::Table(Table { label: label.into(), columns, rows })]
            .into_iter()
            .chain(more)
            .collect()
    }
}

fn bytes_after(survey: &Survey, task: &Task) -> u64 {
    if survey.fault(task).is_some() { task.bytes } else { task.bytes_after() }
}

/// Indices of tasks.
pub fn visible_weights(
    workspace: &Workspace,
    survey: &Survey,
    preview: &Preview,
    context: &Context,
) -> Vec<usize> {
    let names: Vec<ValueId> = preview.tasks.iter().map(|task| task.key.weight).collect();
    View::new(context, FLOAT_COLUMNS).order(&names, workspace, |row, column| {
        let task = &preview.tasks[row];
        Some(match column {
            1 => task.bytes as f64,
            2 => bytes_after(survey, task) as f64,
            3 => survey.fidelity(task)?.sqnr_db().unwrap_or(f64::MAX),
            4 => survey.fidelity(task)?.max_error.into(),
            _ => survey.fidelity(task)?.clipped_share(),
        })
    })
}

pub fn weights(
    workspace: &Workspace,
    survey: &Survey,
    preview: &Preview,
    context: &Context,
) -> Vec<Block> {
    let view = View::new(context, FLOAT_COLUMNS);
    let row = |index: usize| {
        let task = &preview.tasks[index];
        let errors = match survey.fidelity(task) {
            Some(at) => [decibels(at.sqnr_db()), brief(at.max_error), percent(at.clipped_share())],
            None if task.key.storage == Storage::Unchanged || survey.fault(task).is_some() => {
                ["as is", "", ""].map(String::from)
            }
            None => [PENDING; 3].map(String::from),
        };
        let sizes = [task.bytes, bytes_after(survey, task)].map(|bytes| scaled(bytes, "B"));
        let name = survey.names.brief(workspace, task.key.weight);
        view.row(
            workspace,
            task.uses[0].op,
            [name].into_iter().chain(sizes).chain(errors).collect(),
        )
    };
    let rows = visible_weights(workspace, survey, preview, context).into_iter().map(row).collect();
    let mut blocks = view.table("Float weights", rows, preview.tasks.len());
    blocks.insert(1, Block::link("Colour the graph by error", Action::Color));
    blocks.push(Block::text(Tone::Quiet, "SQNR is signal over noise: 40 dB is an error of 1%, and 20 dB one of 10%. Click a row to choose for its op alone."));
    blocks
}

/// To two digits.
fn brief(value: f32) -> String {
    number(format!("{value:.1e}").parse().unwrap_or_default())
}

pub fn quantized(workspace: &Workspace, survey: &Survey, context: &Context) -> Vec<Block> {
    let (view, model) = (View::new(context, INTEGER_COLUMNS), &workspace.model);
    let names: Vec<ValueId> = survey.quantized.iter().map(|&(value, _)| value).collect();
    let usage = |row: usize| survey.usages.get(row)?.as_ref().ok();
    let order = view.order(&names, workspace, |row, column| {
        Some(match column {
            1 => workspace.stored_bytes(names[row]) as f64,
            2 => model[names[row]].ty.storage()?.bits().into(),
            3 => usage(row)?.used_share(),
            _ => usage(row)?.saturated_share(),
        })
    });
    let row = |row: usize| {
        let (value, op) = survey.quantized[row];
        let unknown = if row < survey.usages.len() { "" } else { PENDING };
        let shares =
            usage(row).map(|usage| [usage.used_share(), usage.saturated_share()].map(percent));
        let size = scaled(workspace.stored_bytes(value), "B");
        let cells =
            [survey.names.brief(workspace, value), size, model[value].ty.element_label().into()];
        let shares = shares.unwrap_or([unknown; 2].map(String::from));
        view.row(workspace, op, cells.into_iter().chain(shares).collect())
    };
    match names.len() {
        0 => Vec::new(),
        total => view.table("Integer weights", order.into_iter().map(row).collect(), total),
    }
}
