//! A function at a glance.

use super::{Function, Workspace};
use crate::diagnostic::Result;
use crate::format::{count, scaled};
use crate::ir::{Attr, ValueId};
use crate::ops;
use crate::tflite::{self, dialect};
use rustc_hash::{FxHashMap, FxHashSet};

/// A heading with its rows of name and value.
pub type Section = (String, Vec<(String, String)>);

const MOST_ROWS: usize = 200;

impl Workspace {
    pub fn summary(&self, function: usize) -> Result<Vec<Section>> {
        let (model, function) = (&self.model, self.function(function)?);
        let module = &model[self.modules[function.module]];
        let tensors = |values: &[ValueId]| {
            values
                .iter()
                .take(MOST_ROWS)
                .map(|&value| (self.shown_name(value), model[value].ty.label()))
                .collect()
        };
        let outputs = model
            .terminator(function.op)
            .filter(|last| ops::is_terminator(last))
            .map_or(&[][..], |last| &last.operands);
        let mut op_counts = FxHashMap::<&str, u64>::default();
        self.working_ops(function)
            .for_each(|op| *op_counts.entry(ops::short_name(&model[op])).or_default() += 1);
        let mut op_counts: Vec<_> = op_counts.into_iter().collect();
        op_counts.sort_by_key(|&(name, count)| (std::cmp::Reverse(count), name));
        let metadata = module
            .attr(dialect::METADATA)
            .and_then(Attr::as_dict)
            .into_iter()
            .flat_map(|entries| entries.iter());
        let metadata = module
            .attr(dialect::DESCRIPTION)
            .map(|text| ("description", text))
            .into_iter()
            .chain(metadata.map(|(name, data)| (name.as_str(), data)));
        let sections: [(&str, Vec<_>); 7] = [
            ("Size", self.size_rows(function)),
            ("Inputs", tensors(model.arguments(function.op))),
            ("Outputs", tensors(outputs)),
            ("Signatures", self.signature_rows(function.module)),
            (
                "Op counts",
                op_counts.into_iter().map(|(name, ops)| (name.into(), count(ops))).collect(),
            ),
            (
                "Metadata",
                metadata.map(|(name, data)| (name.into(), describe_metadata(data))).collect(),
            ),
            (
                "Packed files",
                tflite::packed_files(&module.attributes)
                    .into_iter()
                    .map(|(name, size)| (name, scaled(size, "B")))
                    .collect(),
            ),
        ];
        let sections = sections.into_iter().filter(|(_, rows)| !rows.is_empty());
        let listed = |(heading, rows): (&str, Vec<_>)| {
            (heading.into(), rows.into_iter().take(MOST_ROWS).collect())
        };
        Ok(sections.map(listed).collect())
    }

    fn size_rows(&self, function: &Function) -> Vec<(String, String)> {
        let model = &self.model;
        let operands = function.ops.iter().flat_map(|&op| &model[op].operands);
        let constants: FxHashSet<ValueId> = operands
            .map(|&operand| ops::origin(model, operand))
            .filter(|&value| ops::is_fixed(model, value))
            .collect();
        let total = |counts: &mut dyn Iterator<Item = u64>| counts.fold(0, u64::saturating_add);
        let weights = constants
            .iter()
            .map(|&value| &model[value].ty)
            .filter(|ty| ty.is_float() || ty.quantized().is_some());
        let rows = [
            ("Ops", self.working_ops(function).count() as u64, None),
            ("Parameters", total(&mut weights.filter_map(|ty| ty.element_count())), None),
            (
                "Constants",
                total(&mut constants.iter().map(|&value| self.stored_bytes(value))),
                Some("B"),
            ),
            (
                "Work per run",
                total(
                    &mut function
                        .ops
                        .iter()
                        .map(|&op| ops::multiply_accumulates(model, &model[op])),
                ),
                Some("MACs"),
            ),
            ("Peak activations (estimate)", self.peak_activation_bytes(function), Some("B")),
        ];
        let rows = rows.into_iter().filter(|&(_, amount, _)| amount > 0);
        rows.map(|(name, amount, unit)| {
            (name.into(), unit.map_or_else(|| count(amount), |unit| scaled(amount, unit)))
        })
        .collect()
    }

    /// The most bytes that are alive at once if ops run in order. A dynamic size counts as 1.
    fn peak_activation_bytes(&self, function: &Function) -> u64 {
        let model = &self.model;
        let all = self.all_ops(function);
        let bytes = |value: ValueId| {
            let shape: Option<Vec<i64>> =
                model[value].ty.shape().map(|shape| shape.iter().map(|size| size.abs()).collect());
            let size = crate::ir::Type::tensor(shape.as_deref(), model[value].ty.element().clone())
                .byte_size();
            i128::from(size.filter(|_| ops::stored_weight(model, value).is_none()).unwrap_or(0))
        };
        let mut lives: FxHashMap<ValueId, (usize, usize)> =
            model.arguments(function.op).iter().map(|&input| (input, (0, 0))).collect();
        for (time, &op) in
            all.iter().enumerate().filter(|(_, op)| !ops::is_transparent(model, **op))
        {
            for &operand in &model[op].operands {
                lives.entry(ops::origin(model, operand)).and_modify(|life| life.1 = time);
            }
            lives.extend(model[op].results.iter().map(|&result| (result, (time, time))));
        }
        let mut changes = vec![0i128; all.len() + 2];
        for (value, (born, last_read)) in lives {
            let bytes = bytes(value);
            changes[born] += bytes;
            changes[last_read + 1] -= bytes;
        }
        let (_, peak) = changes
            .into_iter()
            .fold((0, 0), |(alive, peak), change| (alive + change, peak.max(alive + change)));
        u64::try_from(peak).unwrap_or(u64::MAX)
    }

    fn signature_rows(&self, module: usize) -> Vec<(String, String)> {
        let mut rows = Vec::new();
        for function in self.functions.iter().filter(|function| function.module == module) {
            let op = &self.model[function.op];
            let names = |side| {
                let paths = op
                    .attr(side)
                    .into_iter()
                    .flat_map(Attr::dicts)
                    .filter_map(|dict| dict.get(dialect::INDEX_PATH)?.as_list()?.pop());
                paths
                    .take(12)
                    .filter_map(|name| name.as_str().map(str::to_owned))
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            for key in op.attr(dialect::EXPORTED_NAMES).and_then(Attr::as_list).unwrap_or_default()
            {
                rows.push((
                    key.as_str().unwrap_or_default().into(),
                    format!("({}) → ({})", names("arg_attrs"), names("res_attrs")),
                ));
            }
        }
        rows
    }
}

fn describe_metadata(data: &Attr) -> String {
    let text = data
        .as_str()
        .map(|text| text.trim_end_matches('\0'))
        .filter(|text| text.len() < 200 && !text.contains(char::is_control));
    text.map_or_else(|| scaled(data.as_blob().map_or(0, |blob| blob.len()), "B"), str::to_owned)
}
