//! A run's results as a `.npz` file.

use super::Results;
use crate::diagnostic::{Error, Result};
use crate::exec::Tensor;
use crate::ir::Scalar;
use crate::samples::npy;
use rawzip::path::EntryPath;
use rustc_hash::FxHashSet;
use std::io::Write;

impl Results<'_> {
    /// One array per tensor, with the samples along a new first axis. A tensor whose shape varies
    /// has one array per sample instead, named `NAME/INDEX`.
    pub fn write_npz(&self, sink: &mut dyn Write) -> Result<()> {
        let failed = |error: rawzip::Error| Error::new(error.to_string());
        let (mut archive, mut taken) = (rawzip::ZipArchiveWriter::new(sink), FxHashSet::default());
        for ((name, value, tensors), array) in self.arrays.iter().zip(&self.report.outputs) {
            let ty = &self.workspace.model[*value].ty;
            let is_real =
                self.dequantize && tensors[0].floats().is_ok() && ty.quantized().is_some();
            let layout = match tensors[0].ints() {
                _ if is_real => Some((Scalar::F32, 1)),
                // The handle of a variable or a table.
                Ok(_) => ty.layout().or(Some((Scalar::I64, 1))),
                _ => ty.layout(),
            };
            let mut add = |name: &str, tensors: &[Tensor], shape: &[usize]| {
                let (mut entry, config) =
                    archive.new_file(entry_path(name, &mut taken)).start().map_err(failed)?;
                let mut writer = config.wrap(&mut entry);
                let stored =
                    |tensor: &Tensor| if is_real { Ok(tensor.clone()) } else { tensor.stored(ty) };
                npy::write(&mut tensors.iter().map(stored), shape, layout, &mut writer)?;
                let (_, descriptor) = writer.finish().map_err(failed)?;
                entry.finish(descriptor).map(drop).map_err(failed)
            };
            match &array.shape {
                Some(shape) => add(name, tensors, &[&[tensors.len()], &shape[..]].concat())?,
                None => tensors.iter().enumerate().try_for_each(|(index, tensor)| {
                    add(&format!("{name}/{index}"), std::slice::from_ref(tensor), tensor.shape())
                })?,
            }
        }
        archive.finish().map(drop).map_err(failed)
    }
}

/// NumPy looks arrays up by their exact names, so a name changes only where it must. The zip writer
/// marks only a tidy path as UTF-8, and none may leave the folder that the archive is unpacked to.
fn entry_path(name: &str, taken: &mut FxHashSet<String>) -> EntryPath<'static> {
    let mut name = name.to_owned();
    if !name.is_ascii() || name.split(['/', '\\']).any(|part| part == "..") {
        let tidy = |part| if matches!(part, "" | "." | "..") { "_" } else { part };
        name = name.split('/').map(tidy).collect::<Vec<_>>().join("/").replace([':', '\\'], "_");
    }
    while !taken.insert(name.clone()) {
        name.push('_');
    }
    match name + ".npy" {
        name if name.is_ascii() => EntryPath::verbatim(name.into_bytes()),
        name => EntryPath::conformant(name),
    }
}
