//! Runs every feature over whatever a file gives. The property tests and the fuzzers share it.

mod beside;
mod press;

use super::{Format, Selection, TableQuery, View, Workspace, bundle_members};
use crate::ir::Blob;
use crate::layout::Grouping;
use crate::quant::Scheme;

/// Must return, without a panic, for any bytes.
#[doc(hidden)]
pub fn exercise(bytes: &[u8]) {
    let file = Blob::from(bytes.to_vec());
    let file = bundle_members(&file)
        .ok()
        .flatten()
        .and_then(|members| members[0].unpack().ok())
        .unwrap_or(file);
    let Ok(mut workspace) = Workspace::open(file) else { return };
    workspace.inspect();
    workspace.compare(&workspace);
    for (function, info) in workspace.overview().functions.iter().enumerate().take(3) {
        let view = View {
            function,
            grouping: Some(Grouping::Scope),
            all_open: Some(true),
            ..View::default()
        };
        _ = (
            workspace.scene(&view),
            workspace.summary(function),
            workspace.table_page(function, &TableQuery::default()),
        );
        for op in 0..info.ops.min(12) as u32 {
            let details = workspace.details(&view, Selection::Op(op)).unwrap_or_default();
            for weight in details.operands.iter().filter_map(|operand| operand.weight.as_ref()) {
                _ = workspace.tensor_page(function, weight.value, 0);
                if weight.is_float
                    && weight.shape.iter().fold(1i64, |count, &size| count.saturating_mul(size))
                        < 1 << 16
                {
                    _ = workspace.measure(
                        weight.value,
                        Scheme { axis: weight.channel_axis, ..Scheme::default() },
                    );
                }
            }
        }
    }
    // The jobs write whole models and run them.
    let sizes = workspace.model.values.iter().map(|value| value.ty.element_count().unwrap_or(0));
    if sizes.fold(0, u64::saturating_add) < 1 << 16 {
        workspace.press_controls(bytes.iter().map(|&byte| u64::from(byte)).sum(), 12);
    }
    // Writing stops when this is full, so a huge splat costs nothing.
    let mut room = vec![0; 1 << 20];
    for format in [Format::Mlir, Format::Tflite] {
        _ = workspace.export(format, &mut room.as_mut_slice());
    }
}
