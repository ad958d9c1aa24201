//! What the `TFLITE_METADATA` entry says of a model's inputs.

use super::dialect::METADATA;
use super::table::Flatbuffer;
use crate::ir::{Attr, Model};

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
