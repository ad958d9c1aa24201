//! A flatbuffer to a module.

use super::memo::Memo;
use super::read_graph::{Context, Subgraph};
use super::read_op::OpCode;
use super::table::{Flatbuffer, Table};
use super::{dialect, kept, names, signature, tensor};
use crate::diagnostic::{Diagnostic, Error, Result, Severity};
use crate::edit::INDEXED_METADATA;
use crate::ir::*;
use crate::limits;
use rustc_hash::FxHashSet;

/// Fails only if the file has no graph to show.
pub fn read(file: Blob) -> Result<(Model, Vec<Diagnostic>)> {
    let file = Flatbuffer::new(file);
    let root = file.root("Model")?;
    let subgraphs: Vec<Table> = root.tables("subgraphs")?.iter().collect::<Result<_>>()?;
    let mut context = Context {
        file: &file,
        model: Model::default(),
        diagnostics: Vec::new(),
        codes: read_codes(root)?,
        functions: function_names(&subgraphs)?,
        signatures: Vec::new(),
        buffers: Vec::new(),
        no_data: Blob::default(),
        tensors: tensor::Reader::new(),
        descriptions: Memo::new("Operator", &["inputs", "outputs"]),
    };
    let mut attributes = read_buffers(&mut context, root)?;
    let subgraphs: Vec<Subgraph> = subgraphs
        .into_iter()
        .enumerate()
        .map(|(index, table)| Subgraph::open(&mut context, index, table))
        .collect::<Result<_>>()?;
    context.signatures = subgraphs.iter().map(Subgraph::signature).collect();
    let functions: Vec<OpId> = subgraphs
        .into_iter()
        .map(|subgraph| subgraph.into_function(&mut context))
        .collect::<Result<_>>()?;

    let mut fields = root.rest(&["version", "description", "subgraphs", "buffers"])?;
    attributes.set(dialect::SCHEMA_VERSION, Attr::int(root.int("version")?, Scalar::I32));
    if let Some(description) = root.attr("description")? {
        attributes.set(dialect::DESCRIPTION, description);
    }
    read_metadata(&mut context, &fields, &mut attributes)?;
    let spare: Vec<i64> = (0..)
        .zip(&context.codes)
        .filter(|(_, code)| !code.is_used.get())
        .map(|(index, _)| index)
        .collect();
    if !spare.is_empty() {
        attributes.set(kept::SPARE_CODES, Attr::ints(spare, Scalar::I32));
    }
    let metadata = attributes.get(dialect::METADATA).and_then(Attr::as_dict);
    if metadata.is_some_and(|all| INDEXED_METADATA.iter().any(|name| all.get(name).is_some())) {
        let digest = super::metadata::graph_digest(&context.model, &functions);
        attributes.set(kept::GRAPH_DIGEST, Attr::int(digest, Scalar::I64));
    }
    signature::annotate(&mut context.model, &functions, &mut fields, &mut attributes);
    attributes.set(kept::MODEL, Attr::Dict(fields));
    read_trailer(&mut context, &mut attributes)?;
    let unknown = file.unknown();
    for part in &unknown {
        context.report(
            Severity::Warning,
            Error::new(format!(
                "{part} is newer than LiteLens, so it is not shown and the model cannot be exported"
            )),
        )?;
    }
    if !unknown.is_empty() {
        attributes.set(kept::UNKNOWN, Attr::array(unknown.iter().map(|part| part.as_str().into())));
    }

    let Context { mut model, diagnostics, .. } = context;
    let regions = [vec![model.add_block(Vec::new(), functions)]].into();
    let module = model.add_op(Op { attributes, regions, ..Op::new(MODULE) });
    model.documents.push(Document { module, aliases: Vec::new(), resources: None });
    Ok((model, diagnostics))
}

/// Old files fill only the one-byte field; new ones put 127 there for larger codes.
pub fn builtin_code(fields: &Attributes) -> i64 {
    fields.int("builtin_code").unwrap_or(0).max(fields.int("deprecated_builtin_code").unwrap_or(0))
}

fn read_codes(root: Table) -> Result<Vec<OpCode>> {
    let mut seen = FxHashSet::default();
    let read = |table: Result<Table>| {
        let table = table?;
        let name = names::op_name(builtin_code(&table.rest(&[])?));
        let (custom, version) = (table.attr("custom_code")?, table.int("version")?);
        let custom_name =
            table.text("custom_code")?.filter(|_| name == crate::ops::CUSTOM).unwrap_or_default();
        let is_repeated = !seen.insert(Name::from(format!("{name} {version} {custom_name}")));
        Ok(OpCode { name, custom, version, is_repeated, is_used: false.into() })
    };
    root.tables("operator_codes")?.iter().map(read).collect()
}

/// Each subgraph's own name, unless it has none or shares it.
fn function_names(subgraphs: &[Table]) -> Result<Vec<Name>> {
    let mut taken = FxHashSet::default();
    let name = |(index, subgraph): (usize, &Table)| {
        let fallback = || if index == 0 { "main".into() } else { format!("fn_{index}").into() };
        let mut name: Name =
            subgraph.text("name")?.filter(|name| !name.is_empty()).unwrap_or_else(fallback);
        while !taken.insert(name.clone()) {
            name = format!("{name}_{index}").into();
        }
        Ok(name)
    };
    subgraphs.iter().enumerate().map(name).collect()
}

fn read_buffers(context: &mut Context, root: Table) -> Result<Attributes> {
    let tables = root.tables("buffers")?;
    limits::BUFFERS.check(tables.len())?;
    const MOST_SETTING_BYTES: u64 = 64;
    const BATCH: usize = 1 << 10;
    let (mut outside, mut unread) = (Vec::new(), tables.iter());
    let (mut batch, mut places) = (Vec::new().into_iter(), Vec::new());
    for index in 0..tables.len() {
        // Each vector's length lies just before its data, wherever in the file that is.
        if index % BATCH == 0 {
            let next: Vec<Result<Table>> = unread.by_ref().take(BATCH).collect();
            places = next
                .iter()
                .map(|table| {
                    table.as_ref().ok().and_then(|table| table.place_of("data")).unwrap_or(u64::MAX)
                })
                .collect();
            batch = next.into_iter();
        }
        context.file.expect(&places[index % BATCH..])?;
        let Some(table) = batch.next() else { break };
        let data = table.and_then(|table| match table.int("offset")? as u64 {
            // An offset of 1 is a placeholder that some writers leave in empty buffers.
            0 | 1 => match table.blob("data")? {
                // The graph shows axes and shapes, and these bytes have just been read.
                data if data.is_empty() => Ok(context.no_data.clone()),
                data if data.len() <= MOST_SETTING_BYTES => {
                    Ok(table.string("data")?.unwrap_or_default().into())
                }
                data => Ok(data),
            },
            offset => {
                outside.push(index as i64);
                context.file.blob(offset, table.int("size")? as u64)
            }
        });
        let data = context.or_report(data, format_args!("buffer {index}"))?;
        context.buffers.push(data.unwrap_or_default());
    }
    let mut attributes =
        Attributes::from([(kept::BUFFER_COUNT, Attr::int(tables.len() as i64, Scalar::I64))]);
    if !outside.is_empty() {
        attributes.set(kept::OUTSIDE_BUFFERS, Attr::ints(outside, Scalar::I32));
    }
    Ok(attributes)
}

/// Gives each buffer that no tensor uses a place: in the metadata, or among the loose ones.
fn read_metadata(
    context: &mut Context,
    fields: &Attributes,
    attributes: &mut Attributes,
) -> Result<()> {
    let mut is_used = vec![false; context.buffers.len()];
    for slot in context.model.values.iter().filter_map(|value| value.slot) {
        if let Some(used) = is_used.get_mut(slot.buffer as usize) {
            *used = true;
        }
    }
    let (mut metadata, mut seen) = (Vec::new(), FxHashSet::default());
    for entry in fields.get("metadata").iter().flat_map(|entries| entries.dicts()) {
        let buffer = entry.int("buffer").unwrap_or(0) as usize;
        match (entry.get("name").and_then(Attr::as_str), context.buffers.get(buffer)) {
            (_, None) => context.report(
                Severity::Error,
                Error::new(format!(
                    "a metadata entry uses buffer {buffer}, but the model has {}",
                    is_used.len()
                )),
            )?,
            (Some(name), Some(data)) if !name.is_empty() && seen.insert(name) => {
                context.file.spend(data.len())?;
                metadata.push((Name::from(name), Attr::Str(data.to_vec()?.into())));
                is_used[buffer] = true;
            }
            _ => {}
        }
    }
    if !metadata.is_empty() {
        attributes.set(dialect::METADATA, Attr::Dict(metadata.into()));
    }
    let loose = context
        .buffers
        .iter()
        .enumerate()
        .filter(|(index, data)| !is_used[*index] && !data.is_empty());
    let loose: Vec<Attr> = loose
        .map(|(index, data)| {
            Attr::Dict(
                [
                    ("buffer", Attr::int(index as i64, Scalar::I64)),
                    (kept::DATA, data.clone().into()),
                ]
                .into(),
            )
        })
        .collect();
    if !loose.is_empty() {
        attributes.set(kept::LOOSE_BUFFERS, Attr::array(loose));
    }
    Ok(())
}

fn read_trailer(context: &mut Context, attributes: &mut Attributes) -> Result<()> {
    const MOST_PADDING: u64 = 1 << 14;
    let (start, file) = (context.file.end(), &context.file.file);
    let trailer = file.slice(start, file.len() - start)?;
    let head = trailer.head(MOST_PADDING)?;
    if trailer.len() <= MOST_PADDING && head.iter().all(|&byte| byte == 0) {
        return Ok(());
    }
    attributes.set(kept::TRAILER, trailer.into());
    attributes.set(kept::TRAILER_OFFSET, Attr::int(start as i64, Scalar::I64));
    let starts_as_zip = head
        .iter()
        .position(|&byte| byte != 0)
        .is_some_and(|at| head[at..].starts_with(b"PK\x03\x04"));
    if starts_as_zip && super::packed_files(attributes).is_empty() {
        context.report(
            Severity::Warning,
            Error::new("the zip of labels and other files after the model is cut short or damaged"),
        )?;
    }
    Ok(())
}

/// Counts without reading any op.
pub fn operator_count(file: Blob) -> Result<usize> {
    let (file, mut count) = (Flatbuffer::new(file), 0usize);
    for subgraph in file.root("Model")?.tables("subgraphs")?.iter() {
        count = count.saturating_add(subgraph?.tables("operators")?.len());
    }
    Ok(count)
}
