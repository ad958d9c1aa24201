//! The times of ops, as LiteRT's `benchmark_model` measured them on the CPU.

use crate::diagnostic::Result;
use crate::ir::{Blob, Op, OpId};
use crate::place::Measured;
use crate::spreadsheet::{Row, Sheet, is_number};
use crate::workspace::Workspace;
use crate::{fail, ops};
use rustc_hash::FxHashMap;

/// Where a table has each op's type, time and name.
#[derive(Clone, Copy)]
struct Columns {
    kind: usize,
    time: usize,
    name: usize,
    /// How many times in one run.
    calls: Option<usize>,
}

impl Columns {
    fn of(header: &Row) -> Option<Self> {
        let find = |title| column(header, title);
        let calls = find("times called");
        Some(Self { kind: find("node type")?, time: find("avg ms")?, name: find("name")?, calls })
    }

    /// An op is named `[outputs]:index`. Its outputs' names can hold the file's delimiter.
    fn op(self, row: &Row) -> Option<(&str, usize)> {
        let outputs = row.cell(self.name).strip_prefix('[')?;
        let (_, index) =
            row.cells.iter().skip(self.name).find_map(|cell| cell.rsplit_once("]:"))?;
        let outputs = outputs.rsplit_once("]:").map_or(outputs, |(outputs, _)| outputs);
        Some((first_name(outputs), index.parse().ok()?))
    }
}

/// The console writes `[avg ms]`, and the CSV file `avg_ms`.
fn column(header: &Row, title: &str) -> Option<usize> {
    let is_it =
        |cell: &str| cell.trim_matches(['[', ']']).replace('_', " ").eq_ignore_ascii_case(title);
    header.cells.iter().position(is_it)
}

/// The profiler joins the names of several outputs, and replaces the commas in them.
fn first_name(names: &str) -> &str {
    names.split([',', '\t', ';']).next().unwrap_or_default().trim()
}

/// A delegate's partition is named after its outputs too, but has the delegate's name as its type.
fn is_kind(op: &Op, kind: &str) -> bool {
    let kind = kind.to_ascii_lowercase();
    // A kernel may describe itself after a slash.
    let builtin = kind.split('/').next().unwrap_or_default();
    kind.ends_with(&ops::short_name(op).to_ascii_lowercase())
        || !builtin.is_empty() && op.name.replace('.', "_").to_ascii_lowercase().ends_with(builtin)
}

impl Workspace {
    /// The file has several tables, and names an op in more than one.
    pub(super) fn read_times(&self, file: &Blob) -> Result<Measured> {
        let sheet = Sheet::read(file, |rows| rows.iter().filter_map(Columns::of).count())?;
        let by_output = self.by_output();
        let (mut measured, mut columns, mut has_table) = (Measured::default(), None, false);
        // In the tables of any subgraph but the first, the profiler gives the wrong names.
        let mut subgraph: Option<usize> = None;
        for row in &sheet.rows {
            if let Some((_, rest)) = row.cell(0).split_once("Subgraph (index: ") {
                subgraph =
                    rest.split(|c: char| !c.is_ascii_digit()).next().and_then(|at| at.parse().ok());
            } else if ["Primary graph", "Profiling Info"]
                .iter()
                .any(|title| row.cell(0).contains(title))
            {
                subgraph = None;
            } else if column(row, "node type").is_some() {
                columns = Columns::of(row);
                has_table |= columns.is_some();
            } else if let Some(columns) = columns
                && let Some((output, index)) = columns.op(row)
                && let Some(&op) = match subgraph {
                    Some(at) => self.functions.get(at).and_then(|function| function.ops.get(index)),
                    None => by_output.get(&(output, index)),
                }
                && is_kind(&self.model[op], row.cell(columns.kind))
                // Its time is that of its subgraphs, which have tables of their own.
                && ops::callees(&self.model, &self.model[op]).next().is_none()
            {
                let calls = columns.calls.map(|at| sheet.number(row, at)).transpose()?.flatten();
                let calls = calls.unwrap_or(1.0).clamp(1.0, u32::MAX.into());
                let is_time = is_number(row.cell(columns.time));
                match is_time.then(|| sheet.number(row, columns.time)).transpose()?.flatten() {
                    Some(milliseconds @ 0.0..1e9) => {
                        measured.insert(op, 1e3 * milliseconds * calls)
                    }
                    _ => return Err(row.fault(columns.time, "is not a time")),
                };
            }
        }
        match (has_table, measured.is_empty()) {
            (false, _) => fail!(
                "it has no table with the columns `node type`, `avg_ms` and `name`; run benchmark_model with --enable_op_profiling=true --op_profiling_output_mode=csv"
            ),
            (_, true) => fail!(
                "no row names an op of this model; run benchmark_model on it with --use_xnnpack=false and no other delegate"
            ),
            _ => Ok(measured),
        }
    }

    /// Each op by the name of its first output, if it has one, and its index.
    fn by_output(&self) -> FxHashMap<(&str, usize), OpId> {
        let mut ops = FxHashMap::default();
        for function in &self.functions {
            for (index, &op) in function.ops.iter().enumerate() {
                let name = self.model[op].results.first().map_or("", |&result| {
                    let own = self.model[result].name.as_deref();
                    own.unwrap_or_else(|| self.tensor_name(function, result))
                });
                ops.entry((first_name(name), index)).or_insert(op);
            }
        }
        ops
    }
}
