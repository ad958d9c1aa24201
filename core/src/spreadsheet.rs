//! CSV files as spreadsheets of any language save them.

use crate::diagnostic::{Error, Lines, Result};
use crate::ir::Blob;
use crate::{fail, limits};
use std::cell::OnceCell;

/// A user's file of text.
pub fn text(file: &Blob) -> Result<String> {
    limits::EDITED_BYTES.check(file.len())?;
    let bytes = file.to_vec()?;
    if bytes.contains(&0) {
        fail!("it is not UTF-8 text; save it as \"CSV UTF-8\"");
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

pub struct Row {
    pub line: usize,
    pub cells: csv::StringRecord,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    pub fn fault(&self, column: usize, what: &str) -> Error {
        Error::new(format!("line {}: `{:.40}` {what}", self.line, self.cell(column)))
    }
}

pub struct Sheet {
    /// Without the empty ones.
    pub rows: Vec<Row>,
    delimiter: u8,
    /// Whether some cell can only have a decimal point, and some only a decimal comma.
    marks_seen: OnceCell<[bool; 2]>,
}

impl Sheet {
    /// Cells are parted by commas, tabs or semicolons: whichever gets the highest score.
    pub fn read(file: &Blob, score: impl Fn(&[Row]) -> usize) -> Result<Self> {
        let text = text(file)?.into_bytes();
        let lines = Lines::new(&text, Blob::default());
        limits::ROWS.check(lines.line(text.len().saturating_sub(1)))?;
        let scored = |delimiter| {
            let rows = rows(&text, &lines, delimiter);
            (score(&rows), Self { rows, delimiter, marks_seen: OnceCell::new() })
        };
        let better =
            |best: (usize, Self), next: (usize, Self)| if next.0 > best.0 { next } else { best };
        Ok([b'\t', b';'].into_iter().map(scored).fold(scored(b','), better).1)
    }

    /// None for a blank cell. The file's other cells tell what `1,200` means, or it is refused.
    pub fn number(&self, row: &Row, column: usize) -> Result<Option<f64>> {
        let cell = row.cell(column);
        let (with_point, with_comma) = match readings(cell) {
            _ if is_blank(cell) => return Ok(None),
            [None, None] => return Err(row.fault(column, "is not a number")),
            [Some(with_point), Some(with_comma)] if with_point != with_comma => {
                (with_point, with_comma)
            }
            [with_point, with_comma] => return Ok(with_point.or(with_comma)),
        };
        let (mark, has_point) = if cell.contains('.') { ("point", true) } else { ("comma", false) };
        match (self.marks_seen.get_or_init(|| self.find_marks()), self.delimiter) {
            ([true, false], _) => Ok(Some(with_point)),
            (_, b',') | ([_, false], b'\t') if has_point => Ok(Some(with_point)),
            ([false, true], _) => Ok(Some(with_comma)),
            _ => Err(row.fault(
                column,
                &format!(
                    "could have a decimal {mark} or a thousands separator; add a 0 to decimals, \
                     or leave out the separator"
                ),
            )),
        }
    }

    fn find_marks(&self) -> [bool; 2] {
        let cells = self.rows.iter().flat_map(|row| &row.cells);
        cells.map(readings).fold([false; 2], |[point, comma], readings| {
            [
                point || matches!(readings, [Some(_), None]),
                comma || matches!(readings, [None, Some(_)]),
            ]
        })
    }
}

fn rows(text: &[u8], lines: &Lines, delimiter: u8) -> Vec<Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter);
    let row = |cells: csv::StringRecord| {
        // A record starts where the one before ended, which may be before some line breaks.
        let start = cells.position().map_or(0, |position| position.byte() as usize);
        let breaks = text[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        Row { line: lines.line(start + breaks), cells }
    };
    let records = reader.from_reader(text).into_records().flatten();
    records.filter(|cells| !cells.as_slice().is_empty()).map(row).collect()
}

pub fn is_blank(cell: &str) -> bool {
    ["", "-", "na", "n/a", "nan", "null", "#n/a"].iter().any(|word| word.eq_ignore_ascii_case(cell))
}

pub fn is_number(cell: &str) -> bool {
    readings(cell) != [None; 2]
}

/// With a decimal point, and with a decimal comma. The other mark may then part thousands.
fn readings(cell: &str) -> [Option<f64>; 2] {
    if !cell.starts_with(|first: char| first.is_ascii_digit() || "+-−.,".contains(first)) {
        return [None; 2];
    }
    let cell =
        cell.trim_end_matches('%').replace([' ', '\u{a0}', '\u{202f}'], "").replace('−', "-");
    [('.', ','), (',', '.')].map(|(decimal, thousands)| {
        let (whole, fraction) = cell.split_once(decimal).unwrap_or((&cell, ""));
        let mut groups = whole.trim_start_matches(['-', '+']).split(thousands);
        let leads = |first: &str| (1..=3).contains(&first.len()) && !first.starts_with('0');
        let is_grouped = groups.next().is_some_and(leads) && groups.all(|group| group.len() == 3);
        let point = if fraction.is_empty() { "" } else { "." };
        let number: f64 = [&whole.replace(thousands, ""), point, fraction].concat().parse().ok()?;
        ((number as f32).is_finite() && (is_grouped || !whole.contains(thousands)))
            .then_some(number)
    })
}
