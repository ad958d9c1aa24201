//! Labels as a table with a row for each file.

use super::labels::{class, is_one_hot, top_class};
use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::ir::Blob;
use crate::spreadsheet::{Row, Sheet, is_blank, is_number};
use rustc_hash::{FxHashMap, FxHashSet};

const FILE_TITLES: [&str; 6] = ["file", "image", "img", "path", "name", "id"];
const LABEL_TITLES: [&str; 4] = ["label", "class", "target", "category"];
const FILE_ENDINGS: [&str; 4] = [".png", ".jpg", ".jpeg", ".npy"];

/// The class of each of the files at `paths`. None if the text is no table of files.
/// `classes` are the names that the model gives its classes, if any.
pub fn read(file: &Blob, paths: &[&str], classes: &[String]) -> Result<Option<Vec<u32>>> {
    let paths: Vec<(&str, String)> = paths.iter().map(|&path| (path, plain(path))).collect();
    let known: FxHashSet<&str> =
        paths.iter().flat_map(|(_, path)| spellings(base_name(path))).collect();
    let is_known = |cell: &str| known.contains(base_name(&plain(cell)));
    let names_a_file = |row: &&Row| {
        row.cells.len() > 1 && row.cells.iter().any(|cell| is_file_name(cell) || is_known(cell))
    };
    let mut sheet = Sheet::read(file, |rows| rows.iter().filter(names_a_file).count())?;
    if !sheet.rows.iter().any(|row| names_a_file(&row)) {
        // As in ImageNet's lists.
        for row in sheet.rows.iter_mut().filter(|row| row.cells.len() == 1) {
            if let Some((name, label)) = row.cell(0).rsplit_once(' ') {
                row.cells = vec![name.trim_end(), label].into();
            }
        }
    }
    let Some(start) = sheet.rows.iter().position(|row| names_a_file(&row)) else { return Ok(None) };
    let (above, rows) = sheet.rows.split_at(start);
    let is_header =
        |row: &&Row| row.cells.len() > 1 && row.cells.iter().any(|cell| has(cell, &LABEL_TITLES));
    let header = above.iter().rfind(is_header);
    let files = file_column(rows, header, &is_known)?;
    let rows = row_of_each(rows, files, &paths)?;
    let labels = label_columns(&sheet, &rows, header, files)?;
    let mut numbers = FxHashMap::<String, Option<u32>>::default();
    for (number, name) in (0..).zip(classes) {
        numbers.entry(plain(name)).and_modify(|twice| *twice = None).or_insert(Some(number));
    }
    let label = |row: &&Row| match labels[..] {
        [column] => label_in(&sheet, row, column, &numbers),
        _ => Ok(top_class(&shares(&sheet, row, &labels).unwrap_or_default())),
    };
    rows.iter().map(label).collect::<Result<_>>().map(Some)
}

fn plain(path: &str) -> String {
    path.trim().to_lowercase().replace('\\', "/")
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// With its extension and without.
fn spellings(path: &str) -> [&str; 2] {
    let stem = path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/'));
    [path, stem.map_or(path, |(stem, _)| stem)]
}

/// The file's name with ever fewer of its folders.
fn tails(path: &str) -> impl Iterator<Item = &str> {
    const MOST_FOLDERS: usize = 8;
    let starts = path.rmatch_indices('/').map(|(at, _)| at + 1).chain([0]).take(MOST_FOLDERS);
    starts.collect::<Vec<_>>().into_iter().rev().map(|start| &path[start..])
}

fn is_file_name(cell: &str) -> bool {
    let cell = cell.to_ascii_lowercase();
    FILE_ENDINGS.iter().any(|ending| cell.ends_with(ending))
}

fn has(title: &str, words: &[&str]) -> bool {
    let title = title.to_ascii_lowercase();
    words.iter().any(|word| title.contains(word))
}

/// Files may be named by numbers, which a column of labels or of row numbers holds too.
fn file_column(
    rows: &[Row],
    header: Option<&Row>,
    is_known: &dyn Fn(&str) -> bool,
) -> Result<usize> {
    let fit = |column: usize| {
        let cells = || rows.iter().map(move |row| row.cell(column));
        let known: FxHashSet<&str> = cells().filter(|cell| is_known(cell)).collect();
        let title = header.map_or("", |header| header.cell(column));
        let is_titled = has(title, &FILE_TITLES) && !has(title, &LABEL_TITLES);
        (cells().any(is_file_name), is_titled && !known.is_empty(), known.len())
    };
    let fits: Vec<_> = (0..rows[0].cells.len().min(crate::limits::COLUMNS)).map(fit).collect();
    let best = (0..fits.len()).filter(|&column| Some(&fits[column]) == fits.iter().max());
    match best.collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        _ => fail!("several columns could name the files; keep one, or head them `file,label`"),
    }
}

/// A row's path need only end as the sample's does. The longest match wins.
fn row_of_each<'r>(
    rows: &'r [Row],
    column: usize,
    paths: &[(&str, String)],
) -> Result<Vec<&'r Row>> {
    let names: Vec<String> = rows.iter().map(|row| plain(row.cell(column))).collect();
    let mut by_tail = FxHashMap::<&str, (&Row, Option<&Row>)>::default();
    for (row, name) in rows.iter().zip(&names) {
        for tail in tails(name) {
            let (first, rival) = by_tail.entry(tail).or_insert((row, None));
            *rival = rival.or((first.cells != row.cells).then_some(row));
        }
    }
    let find = |path| tails(path).flat_map(spellings).find_map(|tail| by_tail.get(tail));
    let mut missing = paths.iter().filter(|(_, path)| find(path).is_none());
    if let Some((path, _)) = missing.next() {
        let others = match missing.count() {
            0 => String::new(),
            count => format!(" or {count} more of the {} samples", paths.len()),
        };
        fail!("no row names {path}{others}; the first names `{:.80}`", rows[0].cell(column));
    }
    let mut owners = FxHashMap::default();
    let found = paths.iter().filter_map(|(shown, path)| Some((shown, find(path)?)));
    let only = |(path, &(row, rival)): (_, &(&'r Row, Option<&Row>))| {
        if let Some(rival) = rival {
            fail!("lines {} and {} both name {path}, and differ", row.line, rival.line);
        }
        match owners.insert(row.line, path) {
            Some(other) => Err(row.fault(column, &format!("could name {other} or {path}"))),
            None => Ok(row),
        }
    };
    found.map(only).collect()
}

/// One column, or those of one-hot rows.
fn label_columns(
    sheet: &Sheet,
    rows: &[&Row],
    header: Option<&Row>,
    files: usize,
) -> Result<Vec<usize>> {
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let cells = |column| rows.iter().map(move |row| row.cell(column));
    let is_used = |&column: &usize| column != files && !cells(column).all(is_blank);
    let others: Vec<usize> = (0..width).filter(is_used).collect();
    let is_titled =
        |&column: &usize| header.is_some_and(|row| has(row.cell(column), &LABEL_TITLES));
    let titled: Vec<usize> = others.iter().copied().filter(is_titled).collect();
    let numbered = titled.iter().copied().filter(|&column| cells(column).all(is_number)).collect();
    if let Some(only) = [&others, &titled, &numbered].into_iter().find(|found| found.len() == 1) {
        return Ok(Vec::clone(only));
    }
    match rows.iter().all(|row| shares(sheet, row, &others).is_some_and(|row| is_one_hot(&row))) {
        true => Ok(others),
        false if others.is_empty() => fail!("the rows of these samples have no labels"),
        false => fail!("several columns could hold the labels; head only the right one `label`"),
    }
}

fn shares(sheet: &Sheet, row: &Row, columns: &[usize]) -> Option<Vec<f32>> {
    columns.iter().map(|&column| Some(sheet.number(row, column).ok()?? as f32)).collect()
}

/// `numbers` has each class by its name, or None where two classes share the name.
fn label_in(
    sheet: &Sheet,
    row: &Row,
    column: usize,
    numbers: &FxHashMap<String, Option<u32>>,
) -> Result<u32> {
    let cell = row.cell(column);
    if is_number(cell) {
        let number = class(sheet.number(row, column)?.unwrap_or_default() as f32);
        return number.map_err(|error| error.within(format_args!("line {}", row.line)));
    }
    let fault = match numbers.get(&plain(cell)) {
        Some(&Some(number)) => return Ok(number),
        None if is_blank(cell) => {
            return Err(Error::new(format!("line {} has no label", row.line)));
        }
        None if numbers.is_empty() => "is a name, and the model does not list its classes",
        None => "is none of the classes that the model lists",
        Some(None) => "names two of the model's classes",
    };
    Err(row.fault(column, &format!("{fault}; give the class's number, counted from 0")))
}
