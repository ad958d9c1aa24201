//! The times of ops, as LiteRT's `benchmark_model` measured them on the CPU.

use crate::diagnostic::Result;
use crate::ir::Blob;
use crate::place::Measured;
use crate::workspace::Workspace;
use crate::{fail, limits, ops};
use rustc_hash::FxHashMap;

impl Workspace {
    /// The file has several tables, and names an op in more than one, as `[output]:index`.
    pub(super) fn read_times(&self, file: &Blob) -> Result<Measured> {
        limits::EDITED_BYTES.check(file.len())?;
        let text = file.to_vec()?;
        let mut by_output = FxHashMap::default();
        for function in &self.functions {
            let named =
                function.ops.iter().filter_map(|&op| Some((self.model[op].results.first()?, op)));
            for (&result, op) in named {
                let name = self.model[result]
                    .name
                    .as_deref()
                    .unwrap_or_else(|| self.tensor_name(function, result));
                by_output.entry((first_name(name), self.numbers[op.index()])).or_insert(op);
            }
        }
        let (mut measured, mut has_header) = (Measured::default(), false);
        // The CSV file has commas, the console has tabs, and a spreadsheet may have left semicolons.
        for delimiter in [b',', b'\t', b';'] {
            let mut builder = csv::ReaderBuilder::new();
            builder.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter);
            let mut columns = None;
            for row in builder.from_reader(&*text).records().flatten() {
                let heading = |cell: &str| {
                    cell.trim_matches(['[', ']']).replace('_', " ").to_ascii_lowercase()
                };
                let column = |name| row.iter().position(|cell| heading(cell) == name);
                if let Some(kind) = column("node type") {
                    columns =
                        column("avg ms").zip(column("name")).map(|(time, name)| (kind, time, name));
                    has_header |= columns.is_some();
                    continue;
                }
                let Some((kind, time, name)) = columns else { continue };
                let name = row.iter().skip(name).collect::<Vec<_>>().join(";");
                let Some((outputs, index)) =
                    name.strip_prefix('[').and_then(|name| name.rsplit_once("]:"))
                else {
                    continue;
                };
                let op = index
                    .trim_end_matches(';')
                    .parse()
                    .ok()
                    .and_then(|index| by_output.get(&(first_name(outputs), index)));
                // A delegate's partition is named after its outputs too.
                let is_kind = |op: &&_| {
                    row[kind]
                        .to_ascii_lowercase()
                        .ends_with(&ops::short_name(&self.model[**op]).to_ascii_lowercase())
                };
                let Some(&op) = op.filter(is_kind) else { continue };
                let cell = row.get(time).unwrap_or_default();
                match cell.replace(',', ".").parse::<f64>() {
                    Ok(milliseconds @ 0.0..1e9) => measured.insert(op, 1e3 * milliseconds),
                    _ => fail!(
                        "line {}: `{cell}` is not a time",
                        row.position().map_or(0, csv::Position::line)
                    ),
                };
            }
        }
        match (has_header, measured.is_empty()) {
            (false, _) => fail!(
                "it has no table with the columns `node type`, `avg_ms` and `name`; run benchmark_model with --enable_op_profiling=true"
            ),
            (_, true) => fail!(
                "no row names an op of this model; run benchmark_model on it with --use_xnnpack=false and no other delegate"
            ),
            _ => Ok(measured),
        }
    }
}

/// The profiler joins the names of several outputs, and replaces the commas in them.
fn first_name(names: &str) -> &str {
    names.split([',', '\t', ';']).next().unwrap_or_default().trim()
}
