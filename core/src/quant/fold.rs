//! Float weights as their ops see them, whether they are stored as f32, as fp16 or sparse.

use super::kernel::zero_non_finite;
use crate::diagnostic::Result;
use crate::edit::Editor;
use crate::ir::{Blob, Constant, Data, Model, OpId, Scalar, Source, ValueId};
use crate::ops;
use std::io;
use std::sync::{Arc, OnceLock};

pub struct FloatWeight {
    /// The constant in the file.
    pub stored: ValueId,
    /// What it takes there.
    pub bytes: u64,
    pub is_sparse: bool,
    pub is_splat: bool,
    /// As f32, decoded when it is read.
    pub values: Arc<Constant>,
}

impl FloatWeight {
    /// The least and greatest value. They are infinite if any is not finite.
    pub fn span(&self) -> Result<(f32, f32)> {
        const CACHED: u64 = 1 << 16;
        let count = if self.is_splat { self.values.count().min(1) } else { self.values.count() };
        let (mut piece, mut span) = (vec![0.0; count.min(CACHED) as usize], (f32::MAX, f32::MIN));
        for start in (0..count).step_by(CACHED as usize) {
            let piece = &mut piece[..CACHED.min(count - start) as usize];
            self.values.read_floats(start, piece)?;
            span = match zero_non_finite(piece) {
                (least, greatest, 0) => (span.0.min(least), span.1.max(greatest)),
                _ => return Ok((f32::NEG_INFINITY, f32::INFINITY)),
            };
        }
        Ok(span)
    }
}

/// None unless `value` is a float constant with values, or decodes one.
pub fn float_weight(model: &Model, value: ValueId) -> Option<FloatWeight> {
    let stored = ops::stored_weight(model, value).filter(|&stored| ops::is_fixed(model, stored))?;
    let constant = ops::constant(model, stored).filter(|constant| constant.has_values())?;
    if !model[stored].ty.is_float() || !constant.ty.is_float() {
        return None;
    }
    let (bytes, is_sparse) = match &constant.data {
        Data::Sparse(values, sparsity) => (values.ty.byte_size()? + sparsity.index_bytes(), true),
        _ => (constant.ty.byte_size()?, false),
    };
    let is_splat = constant.is_splat();
    if constant.ty.storage() == Some(Scalar::F32) && !is_sparse {
        return Some(FloatWeight { stored, bytes, is_sparse, is_splat, values: constant });
    }
    let ty = constant.ty.with_element(Scalar::F32.into());
    let data = Data::Dense(Blob::new(Arc::new(Widened { constant, dense: OnceLock::new() })));
    Some(FloatWeight {
        stored,
        bytes,
        is_sparse,
        is_splat,
        values: Arc::new(Constant { ty, data }),
    })
}

struct Widened {
    constant: Arc<Constant>,
    /// A sparse constant can only be decoded whole.
    dense: OnceLock<Result<Vec<f32>>>,
}

impl Source for Widened {
    fn size(&self) -> u64 {
        self.constant.count().saturating_mul(4)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut part;
        let (floats, skipped) = if matches!(self.constant.data, Data::Sparse(..)) {
            let dense = self.dense.get_or_init(|| self.constant.floats());
            (dense.as_ref().map_err(|error| io::Error::other(error.clone()))?, offset as usize)
        } else {
            part = vec![0.0; (offset as usize % 4 + buffer.len()).div_ceil(4)];
            self.constant.read_floats(offset / 4, &mut part).map_err(io::Error::other)?;
            (&part, offset as usize % 4)
        };
        buffer.copy_from_slice(&bytemuck::cast_slice(floats)[skipped..][..buffer.len()]);
        Ok(())
    }
}

/// Whether the operand is f32 that comes from an fp16 or sparse constant.
fn is_encoded(model: &Model, value: ValueId) -> bool {
    let is_sparse = || {
        ops::constant(model, value)
            .is_some_and(|constant| matches!(constant.data, Data::Sparse(..)))
    };
    let is_decoded = model.producer(value).is_some_and(|op| match op.name.as_str() {
        ops::DEQUANTIZE => op.operands.iter().all(|&stored| model[stored].ty.is_float()),
        name => name == ops::DENSIFY,
    });
    model[value].ty.storage() == Some(Scalar::F32) && (is_decoded || is_sparse())
}

/// Gives these ops plain f32 constants in place of their fp16 and sparse ones. The `dequantize`
/// and `densify` ops go once nothing reads them.
pub fn fold(editor: &mut Editor, readers: impl IntoIterator<Item = OpId>) {
    let mut folded = rustc_hash::FxHashMap::default();
    for id in readers {
        if matches!(editor[id].name.as_str(), ops::DEQUANTIZE | ops::DENSIFY) {
            continue;
        }
        for index in 0..editor[id].operands.len() {
            let value = editor[id].operands[index];
            let weight = is_encoded(editor, value).then(|| float_weight(editor, value)).flatten();
            let Some(FloatWeight { stored, values, .. }) = weight else { continue };
            let plain = *folded.entry(stored).or_insert_with(|| {
                editor.recode(stored, "_f32", values.ty.clone(), values.data.clone())
            });
            editor.op_mut(id).operands[index] = plain;
        }
    }
}
