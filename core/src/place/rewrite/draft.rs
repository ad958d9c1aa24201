//! New ops that could stand in place of an old one. They join the model's arenas but no block.

use crate::edit::Editor;
use crate::ir::{Attr, Attributes, Constant, Data, Granularity, Op, OpId, Scalar, Type, ValueId};
use crate::ops;
use rustc_hash::FxHashMap;

/// The rank that devices are built around.
pub const RANK: usize = 4;
/// Lists of axes, sizes and indices are no longer than this.
const LONGEST_LIST: u64 = 4096;

/// Gives the value that stands for each of the op's results, or None where it does not apply.
pub type Pattern = fn(&mut Draft, &Op) -> Option<Vec<ValueId>>;

/// For a value that a drafted op only converts, from a lower rank or from float: what it converts.
pub type Twins = FxHashMap<ValueId, ValueId>;

pub struct Draft<'d> {
    pub editor: &'d mut Editor,
    twins: &'d Twins,
    /// Write what TAC writes: no reshape is merged, and no weight is folded.
    pub is_literal: bool,
    /// New tensors are named after this one.
    like: ValueId,
    ops: Vec<OpId>,
    /// The values whose twins it reads.
    borrowed: Vec<ValueId>,
}

/// Ops that give the results of the op that they replace.
#[derive(Default)]
pub struct Replacement {
    pub ops: Vec<OpId>,
    pub borrowed: Vec<ValueId>,
}

impl<'d> Draft<'d> {
    /// The old op stays the producer of its results until [`claim_results`].
    pub fn run(
        editor: &'d mut Editor,
        twins: &'d Twins,
        is_literal: bool,
        id: OpId,
        pattern: Pattern,
    ) -> Option<Replacement> {
        let op = editor[id].clone();
        let like = *op.results.first().filter(|_| op.regions.is_empty())?;
        let (ops, borrowed) = Default::default();
        let mut draft = Self { editor, twins, is_literal, like, ops, borrowed };
        let values = pattern(&mut draft, &op).filter(|values| values.len() == op.results.len())?;
        let mut renamed = FxHashMap::default();
        let first_new = draft.ops.first().copied();
        for (mut value, &result) in values.into_iter().zip(&op.results) {
            let is_own = first_new.is_some() && draft.editor[value].producer >= first_new;
            if !is_own || ops::is_fixed(draft.editor, value) || renamed.contains_key(&value) {
                value = draft.reshape_op(value, &draft.shape(result)?)?;
            }
            renamed.insert(value, result);
        }
        let Self { editor, ops, borrowed, .. } = draft;
        for &id in &ops {
            let op = &mut editor.model_mut()[id];
            for value in op.operands.iter_mut().chain(&mut op.results) {
                *value = renamed.get(value).copied().unwrap_or(*value);
            }
        }
        Some(Replacement { ops, borrowed })
    }

    pub fn ty(&self, value: ValueId) -> Type {
        self.editor[value].ty.clone()
    }

    pub fn shape(&self, value: ValueId) -> Option<Vec<i64>> {
        let ty = &self.editor[value].ty;
        ty.shape().filter(|_| ty.is_tensor()).map(Vec::from)
    }

    /// Also none where the tensor is empty, or too large for a 32-bit size.
    pub fn static_shape(&self, value: ValueId) -> Option<Vec<i64>> {
        let count = self.editor[value].ty.element_count()?;
        self.shape(value).filter(|_| (1..=i32::MAX as u64).contains(&count))
    }

    pub fn is_f32(&self, value: ValueId) -> bool {
        ops::is_f32(self.editor, value)
    }

    /// The type of a value, with another shape.
    pub fn shaped(&self, value: ValueId, shape: &[i64]) -> Type {
        Type::tensor(Some(shape), self.editor[value].ty.element().clone())
    }

    /// A constant operand's elements.
    pub fn list(&self, op: &Op, index: usize) -> Option<Vec<i64>> {
        let value = *op.operands.get(index).filter(|&&value| ops::is_fixed(self.editor, value))?;
        let constant =
            ops::constant(self.editor, value).filter(|found| found.count() <= LONGEST_LIST)?;
        let numbers = constant.numbers(0, LONGEST_LIST).ok()?;
        numbers
            .into_iter()
            .map(|number| (number.abs() <= 2f64.powi(31)).then_some(number as i64))
            .collect()
    }

    pub fn twin(&mut self, value: ValueId, is_wanted: impl Fn(&Type) -> bool) -> Option<ValueId> {
        let twin = *self.twins.get(&value).filter(|&&twin| is_wanted(&self.editor[twin].ty))?;
        self.borrowed.push(value);
        Some(twin)
    }

    pub fn add(&mut self, op: Op, types: impl IntoIterator<Item = Type>) -> Vec<ValueId> {
        let suffix =
            format!("/{}", op.name.trim_start_matches("tfl.").trim_start_matches("pseudo_"));
        let tensor = |ty| self.editor.tensor_like(self.like, &suffix, ty);
        let results: Vec<ValueId> = types.into_iter().map(tensor).collect();
        self.ops.push(self.editor.model_mut().add_op(Op { results: results.clone().into(), ..op }));
        results
    }

    pub fn op(
        &mut self,
        name: &str,
        operands: &[ValueId],
        ty: Type,
        options: Attributes,
    ) -> ValueId {
        self.add(Op { operands: operands.into(), properties: options, ..Op::new(name) }, [ty])[0]
    }

    /// The same op on other tensors. It gets the version that those need.
    pub fn copy(&mut self, op: &Op, operands: &[ValueId], ty: Type) -> ValueId {
        self.op(&op.name, operands, ty, options(op))
    }

    pub fn constant(&mut self, ty: Type, data: Data) -> ValueId {
        let name = if ty.quantized().is_some() { ops::QUANTIZED_CONST } else { ops::CONST };
        let properties = [("value", Constant { ty: ty.stored(), data }.into())].into();
        self.add(Op { properties, ..Op::implicit(name, []) }, [ty])[0]
    }

    pub fn ints_shaped(&mut self, values: &[i64], shape: &[i64]) -> ValueId {
        let bytes: Vec<u8> =
            values.iter().flat_map(|&value| (value as i32).to_le_bytes()).collect();
        self.constant(Type::tensor(Some(shape), Scalar::I32.into()), Data::Dense(bytes.into()))
    }

    pub fn ints(&mut self, values: &[i64]) -> ValueId {
        self.ints_shaped(values, &[values.len() as i64])
    }

    pub fn splat(&mut self, value: f32, shape: &[i64]) -> ValueId {
        self.constant(
            Type::tensor(Some(shape), Scalar::F32.into()),
            Data::Splat(value.to_le_bytes().into()),
        )
    }

    /// One dimension may be dynamic.
    pub fn reshape_op(&mut self, value: ValueId, shape: &[i64]) -> Option<ValueId> {
        let ty = self.ty(value);
        let is_per_tensor = ty.quantized().is_none_or(|quantized| {
            quantized
                .scales
                .as_ref()
                .is_some_and(|scales| scales.granularity == Granularity::Tensor)
        });
        let is_spellable = shape.iter().all(|&size| size != 0 && size <= i32::MAX.into());
        // LiteRT's reshape would copy the stored values as if they were all of them.
        let is_sparse = ops::constant(self.editor, value)
            .is_some_and(|found| matches!(found.data, Data::Sparse(..)));
        if !is_per_tensor
            || is_sparse
            || !is_spellable
            || shape.iter().filter(|&&size| size < 0).count() > 1
        {
            return None;
        }
        let sizes = self.ints(shape);
        Some(self.op(
            "tfl.reshape",
            &[value, sizes],
            self.shaped(value, shape),
            Attributes::default(),
        ))
    }

    /// Adds no op where none is needed.
    pub fn reshape(&mut self, value: ValueId, shape: &[i64]) -> Option<ValueId> {
        if self.is_literal {
            return self.reshape_op(value, shape);
        }
        let ty = self.ty(value);
        let value = self.twin(value, |twin| twin.element() == ty.element()).unwrap_or(value);
        if self.editor[value].ty.shape() == Some(shape) {
            return Some(value);
        }
        let constant =
            ops::constant(self.editor, value).filter(|_| ops::is_fixed(self.editor, value));
        let is_plain = |found: &&Constant| matches!(found.data, Data::Dense(_) | Data::Splat(_));
        let scales = ty.quantized().map(|quantized| quantized.scales.as_ref());
        let keeps_scales = match scales.map(|scales| scales.map(|scales| &scales.granularity)) {
            None | Some(Some(Granularity::Tensor)) => true,
            Some(Some(Granularity::Axis(0))) => ty.shape()?.first() == shape.first(),
            _ => false,
        };
        match constant.as_deref().filter(is_plain).filter(|_| keeps_scales) {
            Some(found) => Some(self.constant(self.shaped(value, shape), found.data.clone())),
            None => self.reshape_op(value, shape),
        }
    }

    /// Ends a pattern: gives a value the shape of the op's one result.
    pub fn finish(&mut self, op: &Op, value: ValueId) -> Option<Vec<ValueId>> {
        Some(vec![self.reshape(value, &self.shape(op.results[0])?)?])
    }

    /// A size of -1 stands for the rest of a dimension.
    pub fn slice(&mut self, value: ValueId, begin: &[i64], size: &[i64], shape: &[i64]) -> ValueId {
        let operands = [value, self.ints(begin), self.ints(size)];
        self.op("tfl.slice", &operands, self.shaped(value, shape), Attributes::default())
    }

    /// The values must have one element type.
    pub fn concatenate(&mut self, values: &[ValueId], axis: usize) -> Option<ValueId> {
        let (first, mut shape) = (self.ty(*values.first()?), self.shape(values[0])?);
        let size = |&value: &ValueId| {
            let size = *self.editor[value].ty.shape()?.get(axis)?;
            Some(size)
                .filter(|&size| size > 0 && self.editor[value].ty.element() == first.element())
        };
        *shape.get_mut(axis)? =
            values.iter().try_fold(0i64, |sum, value| sum.checked_add(size(value)?))?;
        let options = [("axis", int(axis as i64)), (ACTIVATION, "NONE".into())].into();
        Some(self.op("tfl.concatenation", values, self.shaped(values[0], &shape), options))
    }
}

pub const ACTIVATION: &str = "fused_activation_function";

pub fn int(value: i64) -> Attr {
    Attr::int(value, Scalar::I32)
}

pub fn activation(op: &Op) -> Attr {
    op.attr(ACTIVATION).cloned().unwrap_or("NONE".into())
}

/// What defines an op, without the annotations of a file or a tool.
pub fn options(op: &Op) -> Attributes {
    let is_option = |key: &str| !key.contains('.') || key == crate::tflite::kept::OPTIONS;
    op.all_attrs().filter(|(key, _)| is_option(key)).cloned().collect()
}

/// An axis that may count from the end.
pub fn axis(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis })
        .ok()
        .filter(|&axis| axis < rank)
}

/// With `fill` in front, up to [`RANK`] dimensions.
pub fn padded(sizes: &[i64], fill: i64) -> Vec<i64> {
    [&vec![fill; RANK.saturating_sub(sizes.len())], sizes].concat()
}

/// Makes these ops the producers of their results.
pub fn claim_results(editor: &mut Editor, ops: &[OpId]) {
    let model = editor.model_mut();
    for &id in ops {
        for index in 0..model[id].results.len() {
            let result = model[id].results[index];
            model[result].producer = Some(id);
        }
    }
}

/// A result such as `%0#1` needs a new name once an op of its own gives it.
pub fn release_labels(editor: &mut Editor, replaced: OpId) {
    let (results, model) = (editor[replaced].results.clone(), editor.model_mut());
    results.iter().filter(|_| results.len() > 1).for_each(|&result| model[result].label = None);
}
