//! A user's CSV of one number per op, such as a measured time.

use super::{Function, Workspace};
use crate::diagnostic::Result;
use crate::spreadsheet::{Row, Sheet, is_blank, is_number};
use crate::{fail, limits};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    /// Each column of numbers: its heading, and a number per op, NaN where it has none.
    pub columns: Vec<(String, Vec<f32>)>,
    pub matched: usize,
    /// The keys of rows that name no op.
    pub unmatched: Vec<String>,
}

fn is_index_heading(cell: &str) -> bool {
    let headings = ["index", "#", "op index", "op_index", "node index", "node_index", "id"];
    headings.iter().any(|heading| heading.eq_ignore_ascii_case(cell))
}

/// The column that says which op a row is about.
#[derive(Clone, Copy)]
enum Key {
    Name(usize),
    Index(usize),
}

struct Ops<'w> {
    by_name: FxHashMap<&'w str, usize>,
    count: usize,
}

impl<'w> Ops<'w> {
    fn new(workspace: &'w Workspace, function: &'w Function) -> Self {
        let mut by_name = FxHashMap::default();
        for (number, &op) in function.ops.iter().enumerate() {
            for &result in &workspace.model[op].results {
                let label = workspace.model[result].label.as_deref();
                let names = label.into_iter().chain([workspace.tensor_name(function, result)]);
                by_name.extend(names.map(|name| (name, number)));
            }
        }
        Self { by_name, count: function.ops.len() }
    }

    /// LiteRT's profiler writes `[name]:3`, and our own table puts `'` before a formula.
    fn named(&self, cell: &str) -> Option<usize> {
        let of_profiler = || self.by_name.get(cell.strip_prefix('[')?.rsplit_once(']')?.0);
        let of_table = || self.by_name.get(cell.strip_prefix('\'')?);
        self.by_name.get(cell).or_else(of_profiler).or_else(of_table).copied()
    }

    fn of(&self, row: &Row, key: Key) -> Option<usize> {
        match key {
            _ if row.cells.len() < 2 => None,
            Key::Name(column) => self.named(row.cell(column)),
            Key::Index(column) => {
                let index: f64 = row.cell(column).parse().ok()?;
                let is_op = index.fract() == 0.0 && (0.0..self.count as f64).contains(&index);
                is_op.then_some(index as usize)
            }
        }
    }

    /// With the number of rows that it matches. Indices that contradict names count something else.
    fn key(&self, rows: &[Row]) -> Option<(Key, usize)> {
        let mut counts = [0; limits::COLUMNS];
        for row in rows.iter().filter(|row| row.cells.len() > 1) {
            let cells = counts.iter_mut().zip(&row.cells);
            cells.for_each(|(count, cell)| *count += usize::from(self.named(cell).is_some()));
        }
        let names = (0..counts.len()).rev().max_by_key(|&column| counts[column]).map(Key::Name)?;
        let agrees = |&index: &Key| {
            let mut both = rows.iter().filter_map(|row| Some((self.of(row, names)?, row)));
            both.all(|(op, row)| self.of(row, index) == Some(op))
        };
        let heading = rows.iter().find_map(|row| row.cells.iter().position(is_index_heading));
        let keys = heading.map(Key::Index).filter(agrees).into_iter().chain([names]);
        let counted =
            keys.map(|key| (key, rows.iter().filter_map(|row| self.of(row, key)).count()));
        counted.max_by_key(|&(_, count)| count).filter(|&(_, count)| count > 0)
    }
}

/// Above it may be a title, and below it a row of units, which has none for the key.
fn header(above_numbers: &[Row], key: usize) -> Option<&Row> {
    let is_header = |row: &&Row| {
        let has_heading = |(column, cell): (usize, &str)| column != key && !is_blank(cell);
        row.cells.len() > 1
            && row.cells.iter().enumerate().any(has_heading)
            && !row.cells.iter().any(is_number)
    };
    let is_whole = |row: &&Row| !is_blank(row.cell(key));
    let mut candidates = above_numbers.iter().rev().filter(is_header).take(2);
    candidates.clone().find(is_whole).or_else(|| candidates.next())
}

impl Workspace {
    /// Rows name their op by an output's name or by its index. Rows for one op are added up, but a
    /// later table, such as a profiler's slowest ops, only repeats them.
    pub fn overlay(&self, function: usize, text: &[u8]) -> Result<Overlay> {
        let function = self.function(function)?;
        let ops = Ops::new(self, function);
        let score = |rows: &[Row]| ops.key(rows).map_or(0, |(_, count)| count);
        let sheet = Sheet::read(&text.to_vec().into(), score)?;
        let Some((key @ (Key::Name(key_column) | Key::Index(key_column)), _)) =
            ops.key(&sheet.rows)
        else {
            fail!(
                "no column names the ops of @{}: add one with their output names, or one headed `index`",
                function.name
            );
        };
        let first = sheet.rows.iter().position(|row| ops.of(row, key).is_some()).unwrap_or(0);
        let header = header(&sheet.rows[..first], key_column);
        let (mut found, mut unmatched) = (Vec::new(), Vec::new());
        let (mut table, mut table_of) = (0, vec![None; ops.count]);
        for row in sheet.rows.iter().filter(|row| Some(row.line) > header.map(|top| top.line)) {
            match (ops.of(row, key), row.cell(key_column)) {
                _ if header.is_some_and(|header| header.cells == row.cells) => table += 1,
                (Some(op), _) if *table_of[op].get_or_insert(table) == table => {
                    found.push((op, row))
                }
                (None, name) if !is_blank(name) => unmatched.push(name.to_owned()),
                _ => {}
            }
        }
        let width = found.iter().map(|(_, row)| row.cells.len()).max().unwrap_or(0);
        let mut columns = Vec::new();
        for column in (0..width.min(limits::COLUMNS)).filter(|&column| column != key_column) {
            let heading = match header.map(|header| header.cell(column)) {
                // pandas numbers the rows there.
                Some("") if column == 0 => continue,
                Some(heading) if is_index_heading(heading) => continue,
                None | Some("") => format!("column {}", column + 1),
                Some(heading) => heading.into(),
            };
            let sums = sums(&sheet, &found, column, ops.count);
            let sums = sums.map_err(|error| error.within(format_args!("column `{heading}`")))?;
            columns.extend(sums.map(|sums| (heading, sums)));
        }
        if columns.is_empty() {
            fail!("its rows name ops, but no column holds numbers");
        }
        Ok(Overlay { columns, matched: found.len(), unmatched })
    }
}

/// By op. None for a column that is mostly text.
fn sums(
    sheet: &Sheet,
    found: &[(usize, &Row)],
    column: usize,
    ops: usize,
) -> Result<Option<Vec<f32>>> {
    let filled = found.iter().map(|(_, row)| row.cell(column)).filter(|cell| !is_blank(cell));
    if 2 * filled.clone().filter(|cell| is_number(cell)).count() <= filled.count() {
        return Ok(None);
    }
    let mut sums = vec![None; ops];
    for &(op, row) in found {
        if let Some(number) = sheet.number(row, column)? {
            *sums[op].get_or_insert(0.0) += number;
        }
    }
    let narrow = |sum: f64| (sum as f32).clamp(f32::MIN, f32::MAX);
    Ok(Some(sums.into_iter().map(|sum| sum.map_or(f32::NAN, narrow)).collect()))
}
