//! The weights of a model, each with what is to be done to it.

use super::forms::encoded_operands;
use super::{Encoded, Encoding, Fidelity, FloatWeight, Grouping, Keep, Mode, Resolution};
use super::{encode, encode_as, encode_half, float_weight};
use crate::diagnostic::Result;
use crate::format::counted;
use crate::ir::*;
use crate::{fail, ops};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// How a weight's values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    Unchanged,
    Half,
    Integers(Encoding),
}

impl From<Mode> for Storage {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Half => Self::Half,
            _ => mode.encoding().map_or(Self::Unchanged, Self::Integers),
        }
    }
}

/// Tasks with one key give the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The first of the constants that share the values.
    pub weight: ValueId,
    pub storage: Storage,
    axis: usize,
    /// The op that declares its parameters, if they are used.
    declared_by: Option<OpId>,
}

impl Key {
    pub(super) fn integers(weight: ValueId, encoding: Encoding, axis: usize) -> Self {
        Self { weight, storage: Storage::Integers(encoding), axis, declared_by: None }
    }
}

#[derive(Clone)]
pub struct Task {
    pub key: Key,
    pub values: Arc<Constant>,
    /// The axis of its channels.
    pub axis: usize,
    /// What it takes in the source file.
    pub bytes: u64,
    pub uses: Vec<Use>,
    /// The parameters that the model was trained or calibrated with.
    pub declared: Option<Quantized>,
    /// Why it is not stored as its rule asks.
    pub note: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Use {
    pub op: OpId,
    pub operand: usize,
    pub stored: ValueId,
    pub mode: Mode,
}

/// The op that says how the float constant behind `value` is meant to be quantized.
pub fn declaration(model: &Model, mut value: ValueId) -> Option<OpId> {
    let stored = ops::stored_weight(model, value).filter(|&stored| model[stored].ty.is_float())?;
    let mut statistics = None;
    while ops::origin(model, value) != stored {
        let id = model[ops::origin(model, value)].producer?;
        if ops::is_quantizer(&model[id]) {
            return Some(id);
        }
        statistics = statistics.or(model[id].attr("layerStats").map(|_| id));
        value = *model[id].operands.first()?;
    }
    statistics
}

/// The type that a [`declaration`] gives its operand. Statistics give only ranges, and `encoding`
/// says the rest.
pub fn declared_type(model: &Model, declaration: OpId, encoding: Encoding) -> Option<Quantized> {
    let op = &model[declaration];
    if ops::is_quantizer(op) {
        return model[op.results[0]].ty.quantized().filter(|ty| ty.scales.is_some()).cloned();
    }
    let per_axis = op.attr("axisStats").zip(op.int("axis").and_then(|axis| axis.try_into().ok()));
    let (ranges, granularity) = match per_axis.filter(|_| encoding.grouping == Grouping::Channel) {
        Some((ranges, axis)) => (ranges, Granularity::Axis(axis)),
        None => (op.attr("layerStats")?, Granularity::Tensor),
    };
    let Attr::Elements(ranges) = ranges else { return None };
    let (ranges, scheme) = (ranges.floats().ok()?, encoding.scheme(None));
    let grids: Vec<_> = ranges.chunks_exact(2).map(|ends| scheme.grid(ends[0], ends[1])).collect();
    Some(encoding.quantized(granularity, &grids))
}

/// Whether a kernel that takes `encoding` takes `declared` too.
fn fits(declared: &Quantized, encoding: Encoding, axis: usize, mode: Mode) -> bool {
    let Some(Scales { granularity, zero_points, .. }) = &declared.scales else { return false };
    let is_symmetric = zero_points.iter().all(|&point| point == 0);
    let is_grouped_alike = match granularity {
        Granularity::Tensor => !matches!(encoding.grouping, Grouping::Block(_)),
        &Granularity::Axis(along) => encoding.grouping == Grouping::Channel && along == axis,
        Granularity::Blocks { .. } => false,
    };
    declared.storage.bits() == encoding.bits
        && (!encoding.narrow || declared.range.0 >= -declared.range.1)
        && is_grouped_alike
        && (matches!(mode, Mode::WeightOnly(_)) || is_symmetric && !declared.storage.is_unsigned())
}

/// A few bytes of a file can stand for any number of elements.
fn is_too_vast(weight: &FloatWeight, axis: usize) -> bool {
    const MOST_ELEMENTS: u64 = 1 << 26;
    const MOST_CHANNELS: i64 = 1 << 20;
    let channels = weight.values.ty.shape().and_then(|shape| shape.get(axis));
    (weight.is_sparse || weight.is_splat)
        && (weight.values.count() > MOST_ELEMENTS || channels > Some(&MOST_CHANNELS))
}

impl Resolution {
    /// One task for each float weight and each way in which its ops want it. `ops` are all that
    /// do work.
    pub fn tasks(&self, model: &Model, ops: &[OpId]) -> Vec<Task> {
        let choices: FxHashMap<OpId, _> = self.choices.iter().map(|(op, is)| (*op, is)).collect();
        let (mut tasks, mut places) = (Vec::<Task>::new(), FxHashMap::default());
        // Subgraphs share a weight by sharing its buffer.
        let mut first_with_buffer = FxHashMap::default();
        for &id in ops {
            let (op, choice) = (&model[id], choices.get(&id));
            let wanted = choice.map_or(Mode::Float, |choice| choice.mode);
            let least = choice.map_or(0, |choice| choice.min_weight_elements);
            for (operand, axis) in encoded_operands(model, op, wanted) {
                let value = op.operands[operand];
                let Some(weight) = float_weight(model, value) else { continue };
                let (stored, count) = (weight.stored, weight.values.count());
                let (ty, is_sparse) = (&model[stored].ty, weight.is_sparse);
                let (mode, note) = match wanted {
                    _ if count == 0 || weight.values.ty.rank() <= Some(axis) => continue,
                    _ if wanted != Mode::Float && is_too_vast(&weight, axis) => (
                        Mode::Float,
                        Some("it is a splat or sparse, and too large to expand".into()),
                    ),
                    Mode::Half if ty.storage() == Some(Scalar::F16) => (Mode::Float, None),
                    _ if count < least && wanted != Mode::Float => (
                        Mode::Float,
                        Some(format!("it has fewer than {}", counted(least, "element"))),
                    ),
                    _ => (wanted, choice.and_then(|choice| choice.note.clone())),
                };
                let declared =
                    mode.encoding().zip(declaration(model, value)).and_then(|(encoding, by)| {
                        let declared = declared_type(model, by, encoding)?;
                        fits(&declared, encoding, axis, mode).then_some((by, declared))
                    });
                let shared =
                    model[stored].slot.filter(|slot| slot.buffer > 0 && !is_sparse).map(|slot| {
                        *first_with_buffer
                            .entry((slot.buffer, ty.shape(), ty.storage()))
                            .or_insert(stored)
                    });
                let is_same = |&first: &ValueId| {
                    first == stored || ops::constant(model, first) == ops::constant(model, stored)
                };
                let key = Key {
                    weight: shared.filter(is_same).unwrap_or(stored),
                    storage: mode.into(),
                    axis: if mode.encoding().is_some() { axis } else { 0 },
                    declared_by: declared.as_ref().map(|(by, _)| *by),
                };
                let place = *places.entry(key).or_insert(tasks.len());
                if place == tasks.len() {
                    let bytes = weight.bytes;
                    let declared = declared.map(|(_, declared)| declared);
                    tasks.push(Task {
                        key,
                        values: weight.values,
                        axis,
                        bytes,
                        uses: Vec::new(),
                        declared,
                        note,
                    });
                }
                tasks[place].uses.push(Use { op: id, operand, stored, mode });
            }
        }
        tasks
    }
}

impl Task {
    pub fn mode(&self) -> Mode {
        self.uses[0].mode
    }

    /// None if the weight stays as it is.
    pub fn encode(&self, keep: Keep) -> Result<Option<Encoded>> {
        Ok(Some(match (self.key.storage, &self.declared) {
            (Storage::Unchanged, _) => return Ok(None),
            (Storage::Half, _) => encode_half(&self.values, keep)?,
            (_, Some(declared)) => encode_as(&self.values, declared, keep)?,
            (Storage::Integers(encoding), _) => encode(&self.values, encoding, self.axis, keep)?,
        }))
    }

    /// What [`Self::encode`] gives, but with zeros for values.
    pub(super) fn sketch(&self) -> Option<Encoded> {
        let element = match (self.key.storage, &self.declared) {
            (Storage::Unchanged, _) => return None,
            (Storage::Half, _) => Scalar::F16.into(),
            (_, Some(declared)) => declared.clone().into(),
            (Storage::Integers(encoding), _) => {
                encoding.sketch(&self.values, self.axis).ok()?.into()
            }
        };
        let ty = self.values.ty.with_element(element);
        let zeros = Blob::zeros(ty.byte_size()?);
        let data = if ty.storage()?.bits() < 8 { Data::Packed(zeros) } else { Data::Dense(zeros) };
        Some(Encoded { ty, data, fidelity: Fidelity::default() })
    }

    /// Fails if storing the result would break the model.
    pub fn check(&self, fidelity: &Fidelity) -> Result<()> {
        if fidelity.non_finite > 0 {
            fail!("it has {}", counted(fidelity.non_finite, "NaN or infinite value"));
        }
        if self.key.storage == Storage::Half && fidelity.clipped > 0 {
            fail!("it has {} beyond fp16's 65504", counted(fidelity.clipped, "value"));
        }
        Ok(())
    }

    /// Its values and their parameters, once stored.
    pub fn bytes_after(&self) -> u64 {
        /// An f32 scale and an int64 zero point.
        const PARAMETERS: u64 = 12;
        let (count, shape) = (self.values.count(), self.values.ty.shape().unwrap_or_default());
        let encoding = match self.key.storage {
            Storage::Unchanged => return self.bytes,
            Storage::Half => return 2 * count,
            Storage::Integers(encoding) => encoding,
        };
        let declared = self.declared.as_ref().and_then(|declared| declared.scales.as_ref());
        (count * u64::from(encoding.bits)).div_ceil(8)
            + match (declared, encoding.grouping) {
                (Some(declared), _) => PARAMETERS * declared.scales.len() as u64,
                (_, Grouping::Tensor) => PARAMETERS,
                (_, Grouping::Channel) => PARAMETERS * shape[self.axis] as u64,
                (_, Grouping::Block(size)) => 2 * count / u64::from(size),
            }
    }
}
