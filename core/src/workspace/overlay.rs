//! A user's CSV of one number per op, such as a measured time.

use super::Workspace;
use crate::diagnostic::{Error, Lines, Result};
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

const INDEX_HEADINGS: [&str; 7] =
    ["index", "#", "op index", "op_index", "node index", "node_index", "id"];

struct Row {
    line: usize,
    cells: Vec<String>,
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

/// Spreadsheets part cells by commas, semicolons or tabs, as the user's language has it.
fn read_rows(text: &[u8], delimiter: u8) -> Vec<Row> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .delimiter(delimiter)
        .from_reader(text);
    let lines = Lines::new(text.to_vec().into());
    // A record starts where the one before ended, which may be before some line breaks.
    let line = |start: usize| {
        lines.line(start + text[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count())
    };
    let row = |record: csv::ByteRecord| Row {
        line: record.position().map_or(0, |position| line(position.byte() as usize)),
        cells: record.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect(),
    };
    reader
        .into_byte_records()
        .flatten()
        .map(row)
        .filter(|row| row.cells.iter().filter(|cell| !cell.is_empty()).count() > 0)
        .collect()
}

impl Workspace {
    /// Rows name their op by an output's name or by its index. Rows for one op are added up.
    pub fn overlay(&self, function: usize, text: &[u8]) -> Result<Overlay> {
        limits::EDITED_BYTES.check(text.len())?;
        if text.starts_with(b"PK") || text.contains(&0) {
            fail!("this is not UTF-8 text; save it as \"CSV UTF-8\"");
        }
        let function = self.function(function)?;
        let mut by_name: FxHashMap<&str, usize> = FxHashMap::default();
        for (number, &op) in function.ops.iter().enumerate() {
            for &result in &self.model[op].results {
                by_name.extend(
                    self.model[result]
                        .label
                        .as_deref()
                        .into_iter()
                        .chain([self.tensor_name(function, result)])
                        .map(|name| (name, number)),
                );
            }
        }
        // LiteRT's profiler writes `[name]:3`, and our own table puts `'` before a formula.
        let named = |key: &str| {
            by_name
                .get(key)
                .or_else(|| by_name.get(key.strip_prefix('[')?.rsplit_once(']')?.0))
                .or_else(|| by_name.get(key.strip_prefix('\'')?))
                .copied()
        };
        let indexed = |key: &str| {
            key.parse::<f64>()
                .ok()
                .filter(|index| {
                    index.fract() == 0.0 && (0.0..function.ops.len() as f64).contains(index)
                })
                .map(|index| index as usize)
        };
        let tables = [b'\t', b';', b','].map(|delimiter| read_rows(text, delimiter));
        let mut best: Option<(usize, &Vec<Row>, usize, bool)> = None;
        for rows in &tables {
            let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0).min(256);
            for (column, by_index) in (0..width)
                .filter(|_| width > 1)
                .flat_map(|column| [(column, false), (column, true)])
            {
                let is_index_column = || {
                    rows.iter().any(|row| {
                        INDEX_HEADINGS.contains(&row.cell(column).to_ascii_lowercase().as_str())
                    })
                };
                let count = rows
                    .iter()
                    .filter(|row| {
                        row.cells.len() > 1
                            && if by_index {
                                indexed(row.cell(column))
                            } else {
                                named(row.cell(column))
                            }
                            .is_some()
                    })
                    .count();
                if count > best.map_or(0, |best| best.0) && (!by_index || is_index_column()) {
                    best = Some((count, rows, column, by_index));
                }
            }
        }
        let Some((matched, rows, key, by_index)) = best else {
            fail!(
                "no column names the ops of @{}: add one with their output names, or one headed `index`",
                function.name
            );
        };
        let op_of =
            |row: &Row| if by_index { indexed(row.cell(key)) } else { named(row.cell(key)) };
        let first = rows.iter().position(|row| op_of(row).is_some()).unwrap_or(0);
        let is_header = |row: &&Row| {
            row.cells.iter().filter(|cell| !cell.is_empty()).count() > 1
                && row.cells.iter().all(|cell| cell.parse::<f64>().is_err())
        };
        let header = rows[..first].iter().rfind(is_header);
        let (found, others): (Vec<&Row>, Vec<&Row>) = rows
            .iter()
            .filter(|row| Some(row.line) > header.map(|header| header.line))
            .partition(|row| op_of(row).is_some());
        let (mut columns, mut first_error) = (Vec::new(), None);
        for column in (0..found.iter().map(|row| row.cells.len()).max().unwrap_or(0).min(256))
            .filter(|&column| column != key)
        {
            let heading = header
                .map(|header| header.cell(column))
                .filter(|heading| !heading.is_empty())
                .map_or(format!("column {}", column + 1), str::to_owned);
            match read_numbers(&found, column) {
                _ if INDEX_HEADINGS.contains(&heading.to_ascii_lowercase().as_str()) => {}
                Ok(None) => {}
                Err(error) => {
                    first_error =
                        first_error.or(Some(error.within(format_args!("column `{heading}`"))))
                }
                Ok(Some(numbers)) => {
                    let mut sums = vec![f32::NAN; function.ops.len()];
                    for (op, number) in
                        found.iter().zip(numbers).filter_map(|(row, number)| op_of(row).zip(number))
                    {
                        sums[op] = number + if sums[op].is_nan() { 0.0 } else { sums[op] };
                    }
                    columns.push((heading, sums));
                }
            }
        }
        match first_error {
            Some(error) => Err(error),
            None if columns.is_empty() => fail!("its rows name ops, but no column holds numbers"),
            None => Ok(Overlay {
                columns,
                matched,
                unmatched: others
                    .iter()
                    .map(|row| row.cell(key).to_owned())
                    .filter(|key| !key.is_empty())
                    .collect(),
            }),
        }
    }
}

/// None for a column of text. The whole column decides whether its commas part thousands or
/// start decimals, and it is refused if they could be either.
fn read_numbers(rows: &[&Row], column: usize) -> Result<Option<Vec<Option<f32>>>> {
    let is_blank = |cell: &str| {
        ["", "-", "na", "n/a", "nan", "null", "#n/a"].contains(&cell.to_ascii_lowercase().as_str())
    };
    let parse = |cell: &str, [point, grouping]: [char; 2]| {
        let cell =
            cell.trim_end_matches('%').replace([' ', '\u{a0}', '\u{202f}'], "").replace('−', "-");
        let (whole, fraction) = cell.split_once(point).unwrap_or((&cell, ""));
        let mut groups = whole.trim_start_matches(['-', '+']).split(grouping);
        let is_grouped = groups
            .next()
            .is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
            && groups.all(|group| group.len() == 3);
        let number = format!(
            "{}{}{fraction}",
            whole.replace(grouping, ""),
            if fraction.is_empty() { "" } else { "." }
        );
        number
            .parse::<f32>()
            .ok()
            .filter(|number| number.is_finite() && (is_grouped || !whole.contains(grouping)))
    };
    let filled = || rows.iter().filter(|row| !is_blank(row.cell(column)));
    let (english, continental) = (['.', ','], [',', '.']);
    let unreadable = |marks| filled().find(|row| parse(row.cell(column), marks).is_none());
    let fault = |row: &Row, what: &str| {
        Error::new(format!("line {}: `{}` {what}", row.line, row.cell(column)))
    };
    let marks = match (unreadable(english), unreadable(continental)) {
        _ if 2 * filled()
            .filter(|row| {
                parse(row.cell(column), english).or(parse(row.cell(column), continental)).is_some()
            })
            .count()
            <= filled().count() =>
        {
            return Ok(None);
        }
        (Some(row), Some(_)) => return Err(fault(row, "is not a number like the others")),
        (Some(_), None) => continental,
        (None, Some(_)) => english,
        (None, None) => match filled().find(|row| row.cell(column).contains(',')) {
            Some(row) => {
                return Err(fault(
                    row,
                    "could have a decimal comma or a thousands separator; write it without the comma",
                ));
            }
            None => english,
        },
    };
    Ok(Some(rows.iter().map(|row| parse(row.cell(column), marks)).collect()))
}
