//! A module to a flatbuffer.

use super::builder::Builder;
use super::file::{self, File, Pieces};
use super::trailer::Trailer;
use super::write_graph::{self, Subgraph};
use super::{dialect, kept, read, signature};
use crate::diagnostic::{Error, Result};
use crate::edit::INDEXED_METADATA;
use crate::ir::*;
use crate::{fail, limits, ops};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{Read, Write};

/// The tables that all subgraphs share.
pub struct Shared<'m> {
    pub model: &'m Model,
    pub builder: Builder,
    pub no_data: Blob,
    /// By function name.
    pub subgraph_of: FxHashMap<&'m str, usize>,
    /// Functions first, then the regions that became subgraphs.
    pub subgraphs: Vec<Option<Subgraph>>,
    codes: Vec<Attributes>,
    code_index: FxHashMap<(i64, Vec<u8>, i64), usize>,
    buffers: Vec<Option<Blob>>,
    /// By buffer, the others that hold what edits have made of its data.
    variants: FxHashMap<usize, Vec<usize>>,
}

impl Shared<'_> {
    /// `wanted` is the entry that the op used, where its file had the same code twice.
    pub fn op_code(
        &mut self,
        wanted: Option<usize>,
        code: i64,
        custom: Option<&Attr>,
        version: i64,
    ) -> usize {
        let key = (code, custom_name(custom), version);
        if let Some(wanted) = wanted
            .filter(|&wanted| self.codes.get(wanted).is_some_and(|code| code_key(code) == key))
        {
            return wanted;
        }
        *self.code_index.entry(key).or_insert_with(|| {
            self.codes.push(Attributes::from([
                ("builtin_code", Attr::int(code, Scalar::I64)),
                ("deprecated_builtin_code", Attr::int(code.min(127), Scalar::I64)),
                ("custom_code", custom.cloned().unwrap_or(Attr::Unit)),
                ("version", Attr::int(version, Scalar::I64)),
            ]));
            self.codes.len() - 1
        })
    }

    /// Tensors that shared a buffer still do, unless an edit gave them different data.
    pub fn buffer(&mut self, wanted: Option<usize>, data: Blob) -> usize {
        if let Some(index) = wanted
            && let Some(buffer) = self.buffers.get_mut(index)
            && *buffer.get_or_insert_with(|| data.clone()) == data
        {
            return index;
        }
        const MOST_COMPARED: usize = 8;
        let index = self.buffers.len();
        if let Some(variants) = wanted.map(|wanted| self.variants.entry(wanted).or_default()) {
            let mut latest = variants.iter().rev().take(MOST_COMPARED);
            if let Some(&same) = latest.find(|&&other| self.buffers[other].as_ref() == Some(&data))
            {
                return same;
            }
            variants.push(index);
        }
        self.buffers.push(Some(data));
        index
    }
}

fn custom_name(custom: Option<&Attr>) -> Vec<u8> {
    if let Some(Attr::Str(name)) = custom { name.to_vec() } else { Vec::new() }
}

/// The file's op codes, less those that edits have left unused. LiteRT refuses a model with a code
/// that it lacks, whether or not an op has it.
fn codes_in_use(model: &Model, module: OpId, fields: &Attributes) -> Vec<Attributes> {
    let mut used = FxHashSet::default();
    for op in model.descendants(module, |_| true).into_iter().map(|op| &model[op]) {
        if !ops::is_constant(op)
            && let Some(code) = super::names::op_code(&op.name)
        {
            let custom = op.attr("custom_code").filter(|_| op.name == ops::CUSTOM);
            used.insert((code, custom_name(custom), ops::version(model, op)));
        }
    }
    let spare = model[module].attr(kept::SPARE_CODES).and_then(Attr::as_ints).unwrap_or_default();
    let codes = (0..).zip(fields.get("operator_codes").into_iter().flat_map(Attr::dicts));
    let is_kept =
        |index, code| spare.binary_search(&index).is_ok() || used.contains(&code_key(code));
    codes.filter(|&(index, code)| is_kept(index, code)).map(|(_, code)| code.clone()).collect()
}

fn code_key(fields: &Attributes) -> (i64, Vec<u8>, i64) {
    let (code, version) = (read::builtin_code(fields), fields.int("version").unwrap_or(1));
    match fields.get("custom_code") {
        Some(Attr::Str(custom)) if super::names::op_name(code) == ops::CUSTOM => {
            (code, custom.to_vec(), version)
        }
        _ => (code, Vec::new(), version),
    }
}

/// Nothing is written unless the whole module can be.
pub fn write(model: &Model, module: OpId, sink: &mut dyn Write) -> Result<()> {
    let mut written = 0;
    for (offset, data) in lay_out(model, module)? {
        std::io::copy(&mut std::io::repeat(0).take(offset - written), sink)?;
        data.write_to(sink)?;
        written = offset + data.len();
    }
    Ok(())
}

/// The size of the file that [`write()`] would give. It reads no weights.
pub fn written_size(model: &Model, module: OpId) -> Result<u64> {
    Ok(lay_out(model, module)?.last().map_or(0, |(offset, data)| offset + data.len()))
}

fn lay_out(model: &Model, module: OpId) -> Result<Pieces> {
    let model = &*super::state::marked(model)?;
    let attributes = &model[module].attributes;
    let mut fields =
        attributes.get(kept::MODEL).and_then(Attr::as_dict).cloned().unwrap_or_default();
    let functions = functions(model, module, attributes.get(kept::MODEL).is_some())?;
    let buffer_count = attributes.int(kept::BUFFER_COUNT).unwrap_or(1);
    limits::BUFFERS.check(buffer_count)?;
    let codes = codes_in_use(model, module, &fields);
    let mut shared = Shared {
        model,
        builder: Builder::default(),
        no_data: Blob::default(),
        subgraph_of: functions
            .iter()
            .enumerate()
            .filter_map(|(index, &f)| Some((model[f].text("sym_name")?, index)))
            .collect(),
        subgraphs: functions.iter().map(|_| None).collect(),
        code_index: codes
            .iter()
            .enumerate()
            .rev()
            .map(|(index, code)| (code_key(code), index))
            .collect(),
        codes,
        variants: FxHashMap::default(),
        buffers: vec![None; buffer_count.max(1) as usize],
    };
    for loose in attributes.get(kept::LOOSE_BUFFERS).into_iter().flat_map(Attr::dicts) {
        shared.buffer(
            loose.int("buffer").map(|index| index as usize),
            loose.get(kept::DATA).and_then(Attr::as_blob).unwrap_or_default(),
        );
    }
    for (index, &function) in functions.iter().enumerate() {
        shared.subgraphs[index] = Some(write_graph::function(&mut shared, function)?);
    }
    let subgraphs: Vec<Subgraph> =
        std::mem::take(&mut shared.subgraphs).into_iter().flatten().collect();

    let implied = signature::implied(model, &functions, &|subgraph, value| {
        subgraphs[subgraph].tensor_of(model, value)
    });
    let ends = |subgraph: &Subgraph| {
        let sides = ["inputs", "outputs"].map(|side| subgraph.fields.get(side)?.as_ints());
        sides.into_iter().flatten().flatten().collect()
    };
    let ends: Vec<FxHashSet<i64>> = subgraphs.iter().map(ends).collect();
    let renumber = |subgraph: usize, tensor: i64| {
        subgraphs
            .get(subgraph)?
            .renumber(tensor)
            .filter(|&new| ends[subgraph].contains(&(new as i64)))
    };
    let signatures = fields
        .get(signature::FIELD)
        .and_then(|kept| signature::reconcile(kept, &implied, &renumber))
        .unwrap_or(implied);
    if signatures.dicts().next().is_some() {
        fields.set(signature::FIELD, signatures);
    }
    let mut metadata =
        attributes.get(dialect::METADATA).and_then(Attr::as_dict).cloned().unwrap_or_default();
    let digest = attributes.int(kept::GRAPH_DIGEST);
    if digest.is_some_and(|digest| digest != super::metadata::graph_digest(model, &functions)) {
        INDEXED_METADATA.iter().for_each(|name| _ = metadata.remove(name));
    }
    if subgraphs.iter().any(|subgraph| !subgraph.control_edges.is_empty()) {
        metadata.set("model_control_dependencies", control_dependencies(&subgraphs));
    }
    let payload: u64 = shared.buffers.iter().flatten().map(Blob::len).fold(0, u64::saturating_add);
    limits::WRITTEN_BYTES.check(payload)?;
    fields.set(
        "version",
        attributes.get(dialect::SCHEMA_VERSION).cloned().unwrap_or(Attr::int(3, Scalar::I32)),
    );
    fields.set("description", attributes.get(dialect::DESCRIPTION).cloned().unwrap_or(Attr::Unit));
    fields.set("operator_codes", Attr::array(shared.codes.iter().cloned().map(Attr::Dict)));
    let outside = attributes.get(kept::OUTSIDE_BUFFERS).and_then(Attr::as_ints).unwrap_or_default();
    let mut outside: FxHashSet<usize> = outside.into_iter().map(|index| index as usize).collect();
    write_metadata(&mut shared, &mut fields, &metadata)?;
    let inside = shared.buffers.iter().enumerate().filter(|(index, _)| !outside.contains(index));
    let inside = inside.filter_map(|(_, data)| data.as_ref().filter(|data| !data.is_empty()));
    let is_huge = file::is_huge(&shared.builder, &subgraphs, inside);
    if is_huge {
        // LiteRT looks for this entry to know that the file is more than the flatbuffer.
        metadata.set("buffer_location", "outside flatbuffers".into());
        let metadata_buffers = write_metadata(&mut shared, &mut fields, &metadata)?;
        outside =
            (0..shared.buffers.len()).filter(|index| !metadata_buffers.contains(index)).collect();
    }
    let Shared { builder, buffers, .. } = shared;
    File { builder, fields, subgraphs, buffers, outside, is_huge, trailer: Trailer::of(attributes) }
        .lay_out()
}

/// In subgraph order. The runtime starts at subgraph 0, which in a text is `main`.
fn functions(model: &Model, module: OpId, keep_order: bool) -> Result<Vec<OpId>> {
    let mut functions = Vec::new();
    for id in model.children(module) {
        let op = &model[id];
        match op.name.as_str() {
            FUNCTION => functions.push(id),
            // Its function is reached through `tfl.call_once`.
            "tf_saved_model.session_initializer" => {}
            name => return Err(Error::new(format!("`{name}` has no TFLite form")).at(op.offset)),
        }
    }
    if functions.is_empty() {
        fail!("the module has no function");
    }
    if !keep_order {
        functions.sort_by_key(|&f| {
            (
                model[f].text("sym_name") != Some("main"),
                model[f].text("sym_visibility") == Some("private"),
            )
        });
    }
    Ok(functions)
}

/// Keeps the order and the buffers that the entries had, and returns the buffers.
fn write_metadata(
    shared: &mut Shared,
    fields: &mut Attributes,
    metadata: &Attributes,
) -> Result<FxHashSet<usize>> {
    let mut unwritten: FxHashMap<&str, &Attr> =
        metadata.iter().map(|(name, data)| (name.as_str(), data)).collect();
    let earlier: Vec<Attributes> =
        fields.get("metadata").into_iter().flat_map(Attr::dicts).cloned().collect();
    let added =
        metadata.iter().map(|(name, _)| (Attributes::from([("name", name.as_str().into())]), true));
    let (mut entries, mut buffers) = (Vec::new(), FxHashSet::default());
    for (mut entry, is_new) in earlier.into_iter().map(|entry| (entry, false)).chain(added) {
        let name = entry.get("name").and_then(Attr::as_str).unwrap_or_default();
        let old = (!is_new).then(|| entry.int("buffer").unwrap_or(0) as usize);
        let buffer = match unwritten.remove(name).map(Attr::as_blob) {
            Some(Some(data)) => shared.buffer(old, data),
            Some(None) => fail!("the metadata entry `{name}` is not a string"),
            // A repeated or unnamed entry, whose bytes are among the loose buffers.
            None if !is_new && (name.is_empty() || metadata.get(name).is_some()) => {
                old.unwrap_or(0)
            }
            None => continue,
        };
        entry.set("buffer", Attr::int(buffer as i64, Scalar::I64));
        entries.push(Attr::Dict(entry));
        buffers.insert(buffer);
    }
    if !entries.is_empty() || fields.get("metadata").is_some() {
        fields.set("metadata", Attr::array(entries));
    }
    Ok(buffers)
}

/// Varints: a version, then per subgraph its pairs of op indices, zigzag-encoded.
fn control_dependencies(subgraphs: &[Subgraph]) -> Attr {
    let mut numbers = vec![1, subgraphs.len()];
    for subgraph in subgraphs {
        numbers.push(subgraph.control_edges.len());
        numbers.extend(subgraph.control_edges.iter().flat_map(|&(from, to)| [2 * from, 2 * to]));
    }
    let mut bytes = Vec::new();
    for mut number in numbers {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    Attr::Str(bytes.into())
}
