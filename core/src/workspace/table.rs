//! A function's ops as rows: to search, to sort, and to save as CSV.

use super::{Function, View, Workspace};
use crate::diagnostic::{Error, Result};
use crate::ir::OpId;
use crate::ops;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io::Write;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Column {
    #[default]
    Index,
    Op,
    Name,
    Device,
    Precision,
    Output,
    MultiplyAccumulates,
    WeightBytes,
    Reason,
}

impl Column {
    /// Each with its heading in the page and in a CSV file.
    pub const ALL: [(Self, &str, &str); 9] = [
        (Self::Index, "#", "index"),
        (Self::Op, "Op", "op"),
        (Self::Name, "Name", "name"),
        (Self::Device, "Device", "device"),
        (Self::Precision, "Type", "precision"),
        (Self::Output, "Output", "output"),
        (Self::MultiplyAccumulates, "MACs", "macs"),
        (Self::WeightBytes, "Weight bytes", "weight_bytes"),
        (Self::Reason, "Why it is off the target", "reason"),
    ];
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableQuery {
    pub search: String,
    pub sort_by: Column,
    pub descending: bool,
    pub start: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TablePage {
    pub total: usize,
    pub rows: Vec<OpRow>,
}

impl TablePage {
    pub const LEN: usize = 100;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpRow {
    pub op: u32,
    /// In the order of [`Column::ALL`].
    pub cells: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Search {
    pub ops: Vec<u32>,
    /// Their units and the groups around those, sorted.
    pub units: Vec<u32>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cell<'w> {
    Number(u64),
    Text(Cow<'w, str>),
}

impl Cell<'_> {
    fn into_text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.into_owned(),
        }
    }
}

/// One word of a query: `text`, `/regex/` or `"whole text"`, after an optional `field:`.
struct Term<'q> {
    field: Option<&'q str>,
    pattern: Pattern,
}

enum Pattern {
    Part(String),
    Whole(String),
    Regex(regex_lite::Regex),
}

const FIELDS: [&str; 4] = ["op", "name", "device", "type"];

fn parse_query(mut query: &str) -> Result<Vec<Term<'_>>> {
    let mut terms = Vec::new();
    while let rest = query.trim_start()
        && !rest.is_empty()
    {
        let keyed = rest.split_once(':').filter(|(field, _)| FIELDS.contains(field));
        let (field, rest) = keyed.map_or((None, rest), |(field, rest)| (Some(field), rest));
        let quoted = rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let regex = rest.strip_prefix('/').and_then(|rest| {
            rest.split_once("/ ").or(rest.strip_suffix('/').map(|regex| (regex, "")))
        });
        let pattern;
        (pattern, query) = match (quoted, regex) {
            (Some((text, after)), _) => (Pattern::Whole(text.to_ascii_lowercase()), after),
            (_, Some((regex, after))) => {
                let regex = regex_lite::RegexBuilder::new(regex)
                    .case_insensitive(true)
                    .size_limit(1 << 16)
                    .build();
                (
                    Pattern::Regex(regex.map_err(|error| {
                        Error::new(format!("not a regular expression: {error}"))
                    })?),
                    after,
                )
            }
            _ => {
                let (text, after) = rest.split_once(' ').unwrap_or((rest, ""));
                (Pattern::Part(text.to_ascii_lowercase()), after)
            }
        };
        terms.push(Term { field, pattern });
    }
    Ok(terms)
}

impl Pattern {
    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Part(part) => text.to_ascii_lowercase().contains(part),
            Self::Whole(whole) => text.eq_ignore_ascii_case(whole),
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

impl Workspace {
    fn matches(&self, id: OpId, term: &Term) -> bool {
        let (op, is_match) = (&self.model[id], |text: &str| term.pattern.matches(text));
        let has_name = |&value: &crate::ir::ValueId| {
            let names = [&self.model[value].name, &self.model[value].label];
            let mut names = names.into_iter().flatten().filter(|name| !name.is_empty()).peekable();
            match names.peek() {
                Some(_) => names.any(|name| is_match(name)),
                None => is_match(&self.shown_name(value)),
            }
        };
        let mut weights =
            op.operands.iter().filter(|&&operand| ops::is_fixed(&self.model, operand));
        FIELDS.iter().filter(|&&field| term.field.is_none_or(|wanted| wanted == field)).any(
            |&field| match field {
                "op" => is_match(&op.name) || is_match(ops::short_name(op)),
                "name" => op.results.iter().any(has_name) || weights.any(has_name),
                "device" => is_match(&self.placement(id).device),
                _ => {
                    is_match(&self.precision(id).label)
                        || is_match(self.precision(id).inference_type.name())
                }
            },
        )
    }

    fn matching_ops(&self, function: &Function, query: &str) -> Result<Vec<OpId>> {
        let terms = parse_query(query)?;
        Ok(self
            .working_ops(function)
            .filter(|&op| terms.iter().all(|term| self.matches(op, term)))
            .collect())
    }

    /// An op matches if it matches every word of the query.
    pub fn search(&mut self, view: &View, query: &str) -> Result<Search> {
        self.prepare_outline(view)?;
        let (ops, outline) =
            (self.matching_ops(&self.functions[view.function], query)?, &self.outline().outline);
        let mut units: Vec<u32> = ops
            .iter()
            .filter_map(|&op| outline.unit_of(op))
            .flat_map(|unit| outline.ancestry(unit))
            .collect();
        units.sort_unstable();
        units.dedup();
        Ok(Search { ops: ops.iter().map(|op| self.numbers[op.index()]).collect(), units })
    }

    fn cell(&self, id: OpId, column: Column) -> Cell<'_> {
        let op = &self.model[id];
        Cell::Text(match column {
            Column::Index => return Cell::Number(self.numbers[id.index()].into()),
            Column::MultiplyAccumulates => {
                return Cell::Number(ops::multiply_accumulates(&self.model, op));
            }
            Column::WeightBytes => return Cell::Number(self.weight_bytes(id)),
            Column::Op => ops::short_name(op).into(),
            Column::Name => self.op_label(id).into(),
            Column::Device => self.placement(id).device.as_str().into(),
            Column::Precision => self.precision(id).label.as_str().into(),
            Column::Output => op
                .results
                .first()
                .map(|&result| self.model[result].ty.label())
                .unwrap_or_default()
                .into(),
            Column::Reason => self.placement(id).reason().unwrap_or_default().into(),
        })
    }

    fn sorted_ops(&self, function: usize, query: &TableQuery) -> Result<Vec<OpId>> {
        let ops = self.matching_ops(self.function(function)?, &query.search)?;
        let mut keyed: Vec<(Cell, OpId)> =
            ops.into_iter().map(|op| (self.cell(op, query.sort_by), op)).collect();
        keyed.sort_by(|a, b| if query.descending { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
        Ok(keyed.into_iter().map(|(_, op)| op).collect())
    }

    pub fn table_page(&self, function: usize, query: &TableQuery) -> Result<TablePage> {
        let ops = self.sorted_ops(function, query)?;
        let row = |&op: &OpId| OpRow {
            op: self.numbers[op.index()],
            cells: Column::ALL
                .iter()
                .map(|(column, ..)| self.cell(op, *column).into_text())
                .collect(),
        };
        Ok(TablePage {
            total: ops.len(),
            rows: ops.iter().skip(query.start).take(TablePage::LEN).map(row).collect(),
        })
    }

    pub fn write_csv(
        &self,
        function: usize,
        query: &TableQuery,
        sink: &mut dyn Write,
    ) -> Result<()> {
        // Without the mark, Excel does not take the file for UTF-8.
        sink.write_all(crate::diagnostic::BYTE_ORDER_MARK)?;
        let mut writer = csv::Writer::from_writer(sink);
        writer
            .write_record(Column::ALL.map(|(_, _, heading)| heading))
            .map_err(std::io::Error::from)?;
        for op in self.sorted_ops(function, query)? {
            writer
                .write_record(
                    Column::ALL
                        .map(|(column, ..)| as_plain_text(self.cell(op, column).into_text())),
                )
                .map_err(std::io::Error::from)?;
        }
        Ok(writer.flush()?)
    }
}

/// A spreadsheet would run a cell that starts like a formula.
fn as_plain_text(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) || cell.starts_with(['\t', '\r']) {
        format!("'{cell}")
    } else {
        cell
    }
}
