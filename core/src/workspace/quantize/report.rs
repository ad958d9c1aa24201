//! What quantizing did to each weight.

use crate::edit::INDEXED_METADATA;
use crate::format::{counted, number, scaled};
use crate::ir::{Model, OpId, ValueId};
use crate::ops;
use crate::panel::{Block, Column, Row, Table, Tone};
use crate::quant::{Fidelity, Quantization, Task};
use crate::tflite::dialect::METADATA;
use crate::workspace::Workspace;
use crate::workspace::words::{brief, decibels, percent};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Default, Serialize)]
pub struct Report {
    pub tensors: Vec<TensorReport>,
    /// The weights and ops that a rule could not be applied to.
    pub left_float: Vec<LeftFloat>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<super::PlacementChange>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct TensorReport {
    pub name: String,
    pub scheme: String,
    /// Why the scheme is not the one that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub sqnr_db: f64,
    pub max_error: f32,
    pub clipped_share: f64,
}

#[derive(Serialize)]
pub struct LeftFloat {
    pub name: String,
    pub reason: String,
}

/// JSON has no infinity, so an exact tensor gets this figure, which no rounding reaches.
const EXACT_DB: f64 = 200.0;

impl Workspace {
    pub(super) fn report(&self, model: &Model, quantization: &Quantization) -> Report {
        let name = |user: OpId, value: ValueId| match self.position(user) {
            Some((function, _)) if self.model.value_id(value.index()).is_some() => {
                self.tensor_name(&self.functions[function], value).to_owned()
            }
            _ => model[value].name.as_deref().unwrap_or_default().to_owned(),
        };
        let mut report = Report { warnings: quantization.warnings.clone(), ..Report::default() };
        for (task, fidelity) in &quantization.weights {
            let name = name(task.uses[0].op, task.uses[0].stored);
            match (fidelity, &task.note) {
                (Some(fidelity), _) => report.tensors.push(TensorReport::new(name, task, fidelity)),
                (None, Some(reason)) => {
                    report.left_float.push(LeftFloat { name, reason: reason.clone() })
                }
                (None, None) => {}
            }
        }
        for (op, reason) in &quantization.left_float {
            let name = model[*op].results.first().map(|&result| name(*op, result));
            let name = name.unwrap_or_else(|| ops::short_name(&model[*op]).into());
            report.left_float.push(LeftFloat { name, reason: reason.clone() });
        }
        let left =
            report.left_float.iter().map(|left| (left.reason.as_str(), "left float", &*left.name));
        let changed = (report.tensors.iter())
            .filter_map(|tensor| Some((tensor.note.as_deref()?, &*tensor.scheme, &*tensor.name)));
        report.warnings.extend(grouped_notes(left.chain(changed)));
        for &module in &self.modules {
            let has = |model: &Model, name| {
                model[module]
                    .attr(METADATA)
                    .and_then(|entries| entries.as_dict()?.get(name))
                    .is_some()
            };
            let dropped = INDEXED_METADATA
                .iter()
                .filter(|name| has(model, name) && !has(&quantization.model, name));
            report.warnings.extend(dropped.map(|name| {
                format!("the metadata entry `{name}` is left out, as it describes the old graph; runtimes do without it")
            }));
        }
        report
    }
}

/// One line for each reason and outcome, with the first few tensors' names.
pub(in crate::workspace) fn grouped_notes<'n>(
    notes: impl Iterator<Item = (&'n str, &'n str, &'n str)>,
) -> Vec<String> {
    const MOST_NAMES: usize = 5;
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    notes.for_each(|(reason, outcome, name)| {
        groups.entry((reason, outcome)).or_default().push(name)
    });
    let line = |((reason, outcome), names): ((&str, &str), Vec<&str>)| {
        let listed: Vec<String> =
            names.iter().take(MOST_NAMES).map(|name| format!("`{name}`")).collect();
        let others = match names.len().saturating_sub(MOST_NAMES) {
            0 => String::new(),
            others => format!(" and {others} more"),
        };
        format!("{}{others}: {outcome}, because {reason}", listed.join(", "))
    };
    groups.into_iter().map(line).collect()
}

impl TensorReport {
    fn new(name: String, task: &Task, fidelity: &Fidelity) -> Self {
        Self {
            name,
            scheme: task.mode().to_string(),
            note: task.note.clone(),
            bytes_before: task.bytes,
            bytes_after: task.bytes_after(),
            sqnr_db: fidelity.sqnr_db().map_or(EXACT_DB, |db| db.min(EXACT_DB)),
            max_error: fidelity.max_error,
            clipped_share: fidelity.clipped_share(),
        }
    }
}

impl Report {
    /// The weights with the most error.
    pub fn blocks(&self) -> Vec<Block> {
        const MOST_ROWS: usize = 20;
        let mut worst: Vec<&TensorReport> = self.tensors.iter().collect();
        worst.sort_by(|a, b| a.sqnr_db.total_cmp(&b.sqnr_db));
        let row = |tensor: &&TensorReport| Row {
            cells: vec![
                brief(&tensor.name).into(),
                tensor.scheme.clone(),
                scaled(tensor.bytes_before, "B"),
                scaled(tensor.bytes_after, "B"),
                decibels(Some(tensor.sqnr_db)),
                number(tensor.max_error.into()),
                percent(tensor.clipped_share),
            ],
            ..Row::default()
        };
        let titles = ["Weight", "Scheme", "Before", "After", "SQNR", "Max error", "Clipped"];
        let table = Table {
            label: "Weights".into(),
            columns: titles.map(Column::text).into(),
            rows: worst.iter().take(MOST_ROWS).map(row).collect(),
        };
        let summary = format!("{} quantized", counted(worst.len() as u64, "weight"));
        match worst.len() {
            0 => vec![Block::text(Tone::Plain, summary)],
            1..=MOST_ROWS => {
                vec![Block::heading(summary + ", most error first"), Block::Table(table)]
            }
            _ => vec![
                Block::heading(format!(
                    "{summary}. The {MOST_ROWS} with most error (--json lists all)"
                )),
                Block::Table(table),
            ],
        }
    }
}
