//! What metadata says of a model's inputs, and whether it still describes the graph.

use super::dialect::METADATA;
use super::table::Flatbuffer;
use crate::ir::{Attr, Model, OpId};
use crate::ops;

/// The mean and std that the model expects its input at `position` to be normalised with.
pub fn normalisation(model: &Model, position: usize) -> Option<(Vec<f32>, Vec<f32>)> {
    let entries = model[model.documents.first()?.module].attr(METADATA)?.as_dict()?;
    let file = Flatbuffer::new(entries.get("TFLITE_METADATA")?.as_blob()?);
    let subgraph = file.root("MdModel").ok()?.tables("subgraphs").ok()?.iter().next()?.ok()?;
    let input = subgraph.tables("inputs").ok()?.iter().nth(position)?.ok()?;
    let found =
        input.tables("steps").ok()?.iter().find_map(|step| step.ok()?.table("options").ok()?)?;
    let numbers = |name| {
        let list = found.attr(name).ok()??.as_list().filter(|list| !list.is_empty())?;
        Some(list.iter().filter_map(Attr::as_number).map(|number| number as f32).collect())
    };
    numbers("mean").zip(numbers("std"))
}

/// Of the ops' order, and of their results' places and sizes.
pub fn graph_digest(model: &Model, functions: &[OpId]) -> i64 {
    let mut bytes = Vec::new();
    let all = functions.iter().flat_map(|&function| model.children(function)).map(|op| &model[op]);
    for op in all.filter(|op| !ops::is_constant(op)) {
        bytes.extend(op.name.bytes());
        for value in op.results.iter().map(|&result| &model[result]) {
            bytes.extend(value.slot.map_or(u32::MAX, |slot| slot.tensor).to_le_bytes());
            bytes.extend(value.ty.byte_size().unwrap_or(0).to_le_bytes());
        }
    }
    bytes
        .iter()
        .fold(0, |digest: i64, &byte| digest.wrapping_mul(1_000_003).wrapping_add(byte.into()))
}
