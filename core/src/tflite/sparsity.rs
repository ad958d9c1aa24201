//! A tensor's sparsity table, and back.

use super::table::Table;
use crate::diagnostic::Result;
use crate::ir::*;
use std::sync::Arc;

/// The bytes per index of each level's segments and indices; 0 where there are none.
pub const INDEX_WIDTHS: &str = "index_widths";
const INDEX_TABLES: [(usize, &str); 3] =
    [(1, "Uint8Vector"), (2, "Uint16Vector"), (4, "Int32Vector")];

pub fn read(table: Table) -> Result<Arc<Sparsity>> {
    let level = |level: Result<Table>| {
        let level = level?;
        let indices = |field| -> Result<Indices> {
            let Some(vector) = level.table(field)? else {
                return Ok(Indices { blob: Blob::default(), width: 0 });
            };
            let width = INDEX_TABLES
                .iter()
                .find(|(_, name)| *name == vector.def.name)
                .map_or(1, |row| row.0);
            Ok(Indices { blob: vector.blob("values")?, width })
        };
        Ok(Level {
            compressed: level.int("format")? != 0,
            dense_size: level.int("dense_size")?,
            segments: indices("array_segments")?,
            indices: indices("array_indices")?,
        })
    };
    Ok(Arc::new(Sparsity {
        traversal_order: table.ints("traversal_order")?,
        block_map: table.ints("block_map")?,
        levels: table.tables("dim_metadata")?.iter().map(level).collect::<Result<_>>()?,
    }))
}

pub fn write(sparsity: &Sparsity, widths: Option<Vec<i64>>) -> Result<Attr> {
    let mut widths = widths.into_iter().flatten();
    let mut levels = Vec::new();
    for level in &sparsity.levels {
        let mut indices = |indices: &Indices| -> Result<Attr> {
            let values = indices.to_vec()?;
            let needed = if values.is_empty() && !level.compressed {
                0
            } else {
                Indices::new(&values).width
            };
            let width = needed.max(widths.next().unwrap_or(0) as usize);
            let values = Attributes::from([(
                "values",
                Attr::ints(values.into_iter().map(i64::from), Scalar::I64),
            )]);
            let table = INDEX_TABLES.iter().find(|row| row.0 == width);
            Ok(table.map_or(Attr::Unit, |row| Attr::Dict([(row.1, Attr::Dict(values))].into())))
        };
        levels.push(Attr::Dict(Attributes::from([
            ("format", level.compressed.into()),
            ("dense_size", Attr::int(level.dense_size, Scalar::I64)),
            ("array_segments", indices(&level.segments)?),
            ("array_indices", indices(&level.indices)?),
        ])));
    }
    let ints = |values: &[i64]| {
        if values.is_empty() { Attr::Unit } else { Attr::ints(values.iter().copied(), Scalar::I64) }
    };
    Ok(Attr::Dict(Attributes::from([
        ("traversal_order", ints(&sparsity.traversal_order)),
        ("block_map", ints(&sparsity.block_map)),
        ("dim_metadata", Attr::array(levels)),
    ])))
}
