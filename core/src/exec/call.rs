//! What a kernel sees of its op.

use super::pool::Pool;
use super::session::{Observer, Resources};
use super::tensor::{self, Tensor};
use crate::diagnostic::{Error, Result};
use crate::ir::{Attr, Model, Op, OpId, Type};
use crate::{fail, limits};
use std::any::Any;
use std::sync::Arc;

/// An op's options and types, apart from its model.
pub struct Node {
    pub id: OpId,
    pub op: Op,
    pub operand_types: Vec<Type>,
    pub result_types: Vec<Type>,
}

impl Node {
    pub fn new(model: &Model, id: OpId) -> Self {
        let Op { name, properties, attributes, operands, results, .. } = &model[id];
        let op =
            Op { properties: properties.clone(), attributes: attributes.clone(), ..Op::new(name) };
        Self { id, op, operand_types: model.types(operands), result_types: model.types(results) }
    }
}

/// Weights in the form that their kernel wants.
pub type Prepared = Arc<dyn Any + Send + Sync>;

pub struct Operands<'a> {
    pub node: &'a Node,
    /// None where an operand is left out, or is a weight that has been prepared.
    pub tensors: Vec<Option<Tensor>>,
}

fn missing(index: usize) -> Error {
    Error::new(format!("operand {index} is missing"))
}

impl<'a> Operands<'a> {
    pub fn optional(&self, index: usize) -> Option<&Tensor> {
        self.tensors.get(index)?.as_ref()
    }

    pub fn input(&self, index: usize) -> Result<&Tensor> {
        self.optional(index).ok_or_else(|| missing(index))
    }

    /// An operand to change in place, or to keep while the pool is in use.
    pub fn take(&mut self, index: usize) -> Result<Tensor> {
        self.tensors.get_mut(index).and_then(Option::take).ok_or_else(|| missing(index))
    }

    pub fn all(&self) -> Result<Vec<&Tensor>> {
        (0..self.tensors.len().max(1)).map(|index| self.input(index)).collect()
    }

    pub fn operand_type(&self, index: usize) -> Result<&'a Type> {
        self.node.operand_types.get(index).ok_or_else(|| missing(index))
    }

    pub fn result_type(&self) -> Result<&'a Type> {
        self.node.result_types.first().ok_or_else(|| Error::new("it has no result"))
    }

    /// An operand's stored integers, as the runtime reads indices and sizes.
    pub fn stored(&self, index: usize) -> Result<Tensor> {
        self.input(index)?.stored(self.operand_type(index)?)
    }

    pub fn ints(&self, index: usize) -> Result<Vec<i64>> {
        Ok(self.stored(index)?.ints()?.to_vec())
    }

    pub fn sizes(&self, index: usize) -> Result<Vec<usize>> {
        tensor::sizes(&self.ints(index)?)
    }

    pub fn one_int(&self, index: usize) -> Result<i64> {
        only(&self.ints(index)?, index)
    }

    pub fn one_size(&self, index: usize) -> Result<usize> {
        only(&self.sizes(index)?, index)
    }

    pub fn one_float(&self, index: usize) -> Result<f32> {
        only(self.input(index)?.floats()?, index)
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.node.op.int(name).unwrap_or(default)
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.node.op.attr(name).and_then(Attr::as_number).map_or(default, |number| number as f32)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    pub fn text(&self, name: &str) -> &'a str {
        self.node.op.text(name).unwrap_or_default()
    }

    pub fn list(&self, name: &str) -> Vec<i64> {
        self.node.op.attr(name).and_then(Attr::as_ints).unwrap_or_default()
    }

    /// A stride, a window's size or the like, which is 1 if it is left out.
    pub fn positive(&self, name: &str) -> Result<usize> {
        match self.int(name, 1) {
            value @ ..1 => fail!("`{name}` is {value}, but must be at least 1"),
            value => match limits::TENSOR_ELEMENTS.check(value) {
                Ok(()) => Ok(value as usize),
                Err(error) => Err(error.within(format_args!("`{name}`"))),
            },
        }
    }
}

fn only<T: Copy>(values: &[T], index: usize) -> Result<T> {
    match *values {
        [value] => Ok(value),
        _ => fail!("operand {index} must have one element, not {}", values.len()),
    }
}

pub struct Call<'a> {
    pub operands: Operands<'a>,
    pub prepared: Option<&'a Prepared>,
    pub pool: &'a mut Pool,
    pub resources: &'a mut Resources,
    pub observer: &'a mut dyn Observer,
    /// New values for the operands that hold the op's state.
    pub updates: Vec<(usize, Tensor)>,
}

impl<'a> Call<'a> {
    pub fn prepared<T: Any>(&self) -> Result<&'a T> {
        let prepared = self.prepared.and_then(|prepared| prepared.downcast_ref());
        prepared.ok_or_else(|| Error::new("its weights were not prepared"))
    }
}

impl<'a> std::ops::Deref for Call<'a> {
    type Target = Operands<'a>;

    fn deref(&self) -> &Operands<'a> {
        &self.operands
    }
}

impl std::ops::DerefMut for Call<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.operands
    }
}
