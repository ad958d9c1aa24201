//! Where in a file the tables, the buffers and what follows them go.

use super::builder::{Builder, Fields, Offset, Reference};
use super::trailer::{self, Trailer};
use super::write_graph::{Operator, Subgraph};
use crate::diagnostic::Result;
use crate::fail;
use crate::ir::*;
use rustc_hash::FxHashSet;

const ALIGNMENT: u64 = 16;
/// A flatbuffer's offsets are signed 32-bit numbers.
const MOST_FLATBUFFER_BYTES: u64 = i32::MAX as u64;

/// Each with its offset, in order.
pub type Pieces = Vec<(u64, Blob)>;

pub struct File {
    /// It holds the tensors, and the operators that are encoded.
    pub builder: Builder,
    pub fields: Attributes,
    pub subgraphs: Vec<Subgraph>,
    pub buffers: Vec<Option<Blob>>,
    /// The buffers that go after the flatbuffer.
    pub outside: FxHashSet<usize>,
    /// So do all large custom options.
    pub is_huge: bool,
    pub trailer: Option<Trailer>,
}

/// Whether a flatbuffer might pass its limit, with these buffers in it.
pub fn is_huge<'b>(
    builder: &Builder,
    subgraphs: &'b [Subgraph],
    buffers: impl Iterator<Item = &'b Blob>,
) -> bool {
    /// For the table, the length and the padding of each piece of data.
    const EACH: u64 = 256;
    const ROOT: u64 = 1 << 24;
    let options =
        subgraphs.iter().flat_map(|subgraph| &subgraph.operators).filter_map(|op| match op {
            Operator::Custom(custom) if !custom.options_outside => Some(&custom.options),
            _ => None,
        });
    let data = buffers.chain(options).map(|data| data.len().saturating_add(EACH));
    data.fold(builder.len() + ROOT, u64::saturating_add) > MOST_FLATBUFFER_BYTES
}

/// The fields for some data: one for a vector, or an offset and a size.
fn data_fields(data: &Blob, is_outside: bool, [inside, offset, size]: [&'static str; 3]) -> Fields {
    let field = |key, attr| (Name::new_static(key), attr);
    match is_outside {
        false => vec![field(inside, data.clone().into())],
        true => vec![
            field(offset, data.clone().into()),
            field(size, Attr::int(data.len() as i64, Scalar::I64)),
        ],
    }
}

impl File {
    pub fn lay_out(mut self) -> Result<Pieces> {
        const MOST_ROUNDS: usize = 8;
        let (root, dispatched) = self.encode()?;
        let (mut tables, mut references) = self.builder.finish(root);
        let (mut pieces, mut end) = place(&mut tables, &references)?;
        if let Some(trailer) = &self.trailer {
            // Compiled code stays where it was if it can, and else keeps its place within a page.
            // The options that point to it grow as it moves.
            const PAGE: u64 = 1 << 12;
            let options: Vec<Blob> =
                dispatched.iter().map(|&at| references[at].data.clone()).collect();
            let (mut start, mut rounds) =
                (if options.is_empty() { end } else { trailer.offset }, 0..MOST_ROUNDS);
            while start < end {
                if rounds.next().is_none() {
                    fail!("the file's offsets do not settle");
                }
                let shift = (end - trailer.offset).next_multiple_of(PAGE);
                for (&at, options) in dispatched.iter().zip(&options) {
                    references[at].data = trailer::move_dispatch_options(options, shift as i64)?;
                }
                start = trailer.offset + shift;
                (pieces, end) = place(&mut tables, &references)?;
            }
            for data in trailer.moved_to(start)? {
                start += data.len();
                pieces.push((start - data.len(), data));
            }
        }
        pieces.insert(0, (0, tables.into()));
        Ok(pieces)
    }

    /// Returns the root table, and which references are options that point into the trailer.
    fn encode(&mut self) -> Result<(Offset, Vec<usize>)> {
        let (builder, mut dispatched) = (&mut self.builder, Vec::new());
        let mut buffers = Vec::with_capacity(self.buffers.len());
        for (index, data) in self.buffers.iter().enumerate() {
            let data = data.as_ref().filter(|data| !data.is_empty());
            let fields = data.map(|data| {
                data_fields(data, self.outside.contains(&index), ["data", "offset", "size"])
            });
            buffers.push(builder.table("Buffer", &fields.unwrap_or_default())?);
        }
        let mut subgraphs = Vec::new();
        for subgraph in &self.subgraphs {
            let encode = |operator: &Operator| {
                const KEYS: [&str; 3] =
                    ["custom_options", "large_custom_options_offset", "large_custom_options_size"];
                let custom = match operator {
                    Operator::Encoded(offset) => return Ok(*offset),
                    Operator::Custom(custom) => custom,
                };
                let is_large = self.is_huge && custom.options.len() > Blob::CHUNK;
                // Options that may grow cannot have their size in the table.
                let may_move = custom.is_dispatch && self.trailer.is_some();
                let options = data_fields(
                    &custom.options,
                    !may_move && (custom.options_outside || is_large),
                    KEYS,
                );
                let table = builder.table("Operator", &[&custom.fields[..], &options].concat())?;
                dispatched.extend(may_move.then(|| builder.reference_count() - 1));
                Ok(table)
            };
            let operators: Vec<Offset> =
                subgraph.operators.iter().map(encode).collect::<Result<_>>()?;
            let lists = [("tensors", &subgraph.tensors[..]), ("operators", &operators)];
            subgraphs.push(builder.table_with("SubGraph", subgraph.fields.entries(), &lists)?);
        }
        let lists = [("buffers", &buffers[..]), ("subgraphs", &subgraphs)];
        Ok((builder.table_with("Model", self.fields.entries(), &lists)?, dispatched))
    }
}

/// Puts the data after the tables, vectors first, and points the tables at it. Returns its end too.
fn place(tables: &mut [u8], references: &[Reference]) -> Result<(Pieces, u64)> {
    let (mut pieces, mut end) = (Vec::new(), tables.len() as u64);
    for Reference { from_end, data, .. } in references.iter().filter(|at| at.is_vector) {
        let (start, field) = ((end + 4).next_multiple_of(ALIGNMENT), tables.len() - from_end);
        tables[field..][..4].copy_from_slice(&((start - 4 - field as u64) as u32).to_le_bytes());
        pieces.extend([
            (start - 4, (data.len() as u32).to_le_bytes().to_vec().into()),
            (start, data.clone()),
        ]);
        end = start + data.len();
    }
    if end > MOST_FLATBUFFER_BYTES {
        fail!("the model's tables and metadata alone pass the 2 GB that a flatbuffer can hold");
    }
    for Reference { from_end, data, .. } in references.iter().filter(|at| !at.is_vector) {
        let (start, field) = (end.next_multiple_of(ALIGNMENT), tables.len() - from_end);
        tables[field..][..8].copy_from_slice(&start.to_le_bytes());
        pieces.push((start, data.clone()));
        end = start + data.len();
    }
    Ok((pieces, end))
}
