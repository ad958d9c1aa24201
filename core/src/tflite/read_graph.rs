//! A subgraph to a function.

use super::kept;
use super::memo::Memo;
use super::options::Signature;
use super::read_op::{self, Description, OpCode};
use super::table::{Flatbuffer, Table};
use super::tensor::{self, Form};
use crate::diagnostic::{Diagnostic, Error, Result, Severity};
use crate::ir::*;
use crate::{fail, limits, ops};
use std::fmt::Arguments;

pub struct Context<'f> {
    pub file: &'f Flatbuffer,
    pub model: Model,
    pub diagnostics: Vec<Diagnostic>,
    pub codes: Vec<OpCode>,
    pub functions: Vec<Name>,
    pub signatures: Vec<Signature>,
    pub buffers: Vec<Blob>,
    pub no_data: Blob,
    pub tensors: tensor::Reader,
    pub descriptions: Memo<Description>,
}

impl Context<'_> {
    /// Fails once the file has so many faults that reading on is pointless.
    pub fn report(&mut self, severity: Severity, error: Error) -> Result<()> {
        let is_full = self.diagnostics.len() >= limits::ERRORS;
        if self.file.is_exhausted() || (is_full && severity == Severity::Error) {
            return Err(error);
        }
        if !is_full {
            self.diagnostics.push(Diagnostic::new(severity, &error, None));
        }
        Ok(())
    }

    fn read_tensor(&mut self, table: Table, place: Arguments) -> Result<Tensor> {
        let buffer = table.int("buffer")? as u32;
        let bytes = match self.buffers.get(buffer as usize) {
            Some(data) => data.len(),
            None if buffer == 0 => 0,
            None => fail!("it uses buffer {buffer}, but the model has {}", self.buffers.len()),
        };
        let (form, name, warning) = self.tensors.read(table, bytes > 0)?;
        if let Some(warning) = warning {
            let name = name.as_deref().unwrap_or_default();
            self.report(
                Severity::Warning,
                Error::new(warning).within(format_args!("{place} ({name})")),
            )?;
        }
        if form.ty.element_text() == Some(Type::STRING) {
            self.file.spend(bytes)?;
        }
        Ok(Tensor { form, name, buffer: Some(buffer) })
    }

    pub fn or_report<T>(&mut self, result: Result<T>, place: Arguments) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.report(Severity::Error, error.within(place)).map(|()| None),
        }
    }
}

struct Tensor {
    form: Form,
    name: Option<Name>,
    /// None if its table cannot be read.
    buffer: Option<u32>,
}

impl Tensor {
    fn unreadable() -> Self {
        let ty = Type::tensor(None, Type::opaque("!litelens.unreadable"));
        let form = Form { ty, extra: Attributes::default(), is_variable: false, sparsity: None };
        Self { form, name: None, buffer: None }
    }

    fn value(&self, index: usize) -> Value {
        Value {
            name: self.name.clone(),
            slot: self.buffer.map(|buffer| Slot { tensor: index as u32, buffer }),
            extra: self.form.extra.clone(),
            ..Value::new(self.form.ty.clone())
        }
    }

    fn data<'b>(&self, buffers: &'b [Blob]) -> Option<&'b Blob> {
        buffers.get(self.buffer? as usize).filter(|data| !data.is_empty())
    }
}

pub struct Subgraph<'f> {
    index: usize,
    table: Table<'f>,
    tensors: Vec<Tensor>,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// The value that each tensor holds at the op being read.
    current: Vec<Option<ValueId>>,
    no_value: Option<ValueId>,
    body: Vec<OpId>,
    /// Room for one op's tensor indices.
    indices: Vec<i64>,
}

impl<'f> Subgraph<'f> {
    pub fn open(context: &mut Context, index: usize, table: Table<'f>) -> Result<Self> {
        let tables = table.tables("tensors")?;
        let mut tensors: Vec<Tensor> = Vec::with_capacity(tables.len());
        for (position, table) in tables.iter().enumerate() {
            let place = format_args!("subgraph {index}, tensor {position}");
            let read = table.and_then(|table| context.read_tensor(table, place));
            tensors.push(context.or_report(read, place)?.unwrap_or_else(Tensor::unreadable));
        }
        let current = vec![None; tensors.len()];
        let mut subgraph = Self {
            index,
            table,
            tensors,
            inputs: Vec::new(),
            outputs: Vec::new(),
            current,
            no_value: None,
            body: Vec::new(),
            indices: Vec::new(),
        };
        let mut indices = |field| {
            let indices = table.ints(field).and_then(|indices| {
                indices.into_iter().map(|index| subgraph.check(index)).collect()
            });
            context
                .or_report(indices, format_args!("subgraph {index}, {field}"))
                .map(Option::unwrap_or_default)
        };
        (subgraph.inputs, subgraph.outputs) = (indices("inputs")?, indices("outputs")?);
        Ok(subgraph)
    }

    pub fn signature(&self) -> Signature {
        let types = |tensors: &[usize]| {
            tensors.iter().map(|&tensor| self.tensors[tensor].form.ty.clone()).collect()
        };
        (types(&self.inputs), types(&self.outputs))
    }

    pub fn into_function(mut self, context: &mut Context) -> Result<OpId> {
        let operators = self.table.tables("operators")?;
        context.model.ops.reserve(self.tensors.len().max(operators.len()) + 4);
        context.model.values.reserve(self.tensors.len() + 1);
        let arguments: Vec<ValueId> =
            self.inputs.clone().into_iter().map(|tensor| self.define(context, tensor)).collect();
        for (position, table) in operators.iter().enumerate() {
            let op = table.and_then(|table| self.read_op(context, table));
            let op =
                context.or_report(op, format_args!("subgraph {}, op {position}", self.index))?;
            self.body.push(context.model.add_op(op.unwrap_or_else(|| Op::new("tfl.unreadable"))));
        }
        let results: Vec<ValueId> =
            self.outputs.clone().into_iter().map(|tensor| self.value(context, tensor)).collect();
        // Tensors that no op lists still matter: they hold blockwise scales and intermediates.
        for tensor in 0..self.tensors.len() {
            self.value(context, tensor);
        }
        let model = &mut context.model;
        let joined = |values: &[ValueId]| {
            let names: Vec<&str> =
                values.iter().map(|&value| model[value].name.as_deref().unwrap_or("")).collect();
            Attr::from(names.join(",").as_str())
        };
        let entry =
            Attr::Dict([("inputs", joined(&arguments)), ("outputs", joined(&results))].into());
        self.body.push(model.add_op(Op::implicit(RETURN, results)));

        let name = &context.functions[self.index];
        let (inputs, results) = context.signatures[self.index].clone();
        let mut properties = Attributes::from([
            ("sym_name", name.as_str().into()),
            ("function_type", Attr::Type(TypeKind::Function { inputs, results }.into())),
        ]);
        let mut attributes = Attributes::from([(ops::ENTRY_FUNCTION, entry)]);
        let mut fields = self.table.rest(&["tensors", "inputs", "outputs", "operators"])?;
        match fields.remove("name").unwrap_or(Attr::Unit) {
            stored if stored.as_str() != Some(name) => fields.set("name", stored),
            _ => {}
        }
        if !fields.is_empty() {
            attributes.set(kept::SUBGRAPH, Attr::Dict(fields));
        }
        if self.index > 0 {
            properties.set("sym_visibility", "private".into());
        }
        let regions = [vec![model.add_block(arguments, self.body)]].into();
        Ok(model.add_op(Op { properties, attributes, regions, ..Op::new(FUNCTION) }))
    }

    fn check(&self, index: i64) -> Result<usize> {
        match usize::try_from(index) {
            Ok(index) if index < self.tensors.len() => Ok(index),
            _ => fail!("it uses tensor {index}, but the subgraph has {}", self.tensors.len()),
        }
    }

    /// A new value for a tensor, with whatever data the file gives it.
    fn define(&mut self, context: &mut Context, index: usize) -> ValueId {
        let tensor = &self.tensors[index];
        let mut value = tensor.value(index);
        if self.current[index].is_some() {
            value.extra.set(kept::REWRITES, Attr::Unit);
        }
        if let Some(data) = tensor.data(&context.buffers) {
            value.extra.set(kept::DATA, data.clone().into());
        }
        if let Some(sparsity) = &tensor.form.sparsity {
            value.extra.set(tensor::SPARSITY, Attr::Sparsity(sparsity.clone()));
        }
        *self.current[index].insert(context.model.add_value(value))
    }

    /// What an op that reads the tensor gets: its last result, or else a constant.
    fn value(&mut self, context: &mut Context, index: usize) -> ValueId {
        if let Some(value) = self.current[index] {
            return value;
        }
        let tensor @ Tensor { form, .. } = &self.tensors[index];
        let data = tensor.data(&context.buffers);
        let constant = constant_op(form, data.unwrap_or(&context.no_data));
        let is_stored = constant.is_some();
        let mut op = constant.unwrap_or_else(|| Op::implicit(ops::EXTERNAL_CONST, []));
        if form.is_variable {
            op.attributes.set(ops::IS_VARIABLE, Attr::Unit);
        }
        if data.is_none()
            && form.ty.element_count() != Some(0)
            && form.extra.get("external_buffer").is_none()
        {
            op.attributes.set(ops::UNSET, Attr::Unit);
        }
        let value = match is_stored {
            true => *self.current[index].insert(context.model.add_value(tensor.value(index))),
            false => self.define(context, index),
        };
        self.body.push(context.model.add_op(Op { results: [value].into(), ..op }));
        value
    }

    fn no_value(&mut self, model: &mut Model) -> ValueId {
        *self.no_value.get_or_insert_with(|| {
            let results = model.add_values([TypeKind::None.into()]);
            let (value, properties) = (results[0], [("value", Attr::Unit)].into());
            self.body.push(model.add_op(Op {
                results,
                properties,
                ..Op::implicit(ops::NO_VALUE, [])
            }));
            value
        })
    }

    fn read_op(&mut self, context: &mut Context, table: Table) -> Result<Op> {
        let mut indices = std::mem::take(&mut self.indices);
        indices.clear();
        table.read_ints("inputs", &mut indices)?;
        let input_count = indices.len();
        table.read_ints("outputs", &mut indices)?;
        indices
            .iter()
            .filter(|&&index| index != -1)
            .try_for_each(|&index| self.check(index).map(drop))?;
        let (inputs, outputs) = indices.split_at(input_count);
        let operands = inputs.iter().map(|&tensor| match tensor {
            -1 => self.no_value(&mut context.model),
            _ => self.value(context, tensor as usize),
        });
        let operands = operands.collect();
        let results = outputs.iter().map(|&tensor| match tensor {
            -1 => context.model.add_value(Value::new(TypeKind::None.into())),
            _ => self.define(context, tensor as usize),
        });
        let op = Op { operands, results: results.collect(), ..Op::default() };
        self.indices = indices;
        read_op::describe(context, op, table, &|tensor| {
            Ok(self.tensors[self.check(tensor)?].form.ty.clone())
        })
    }
}

/// None if the tensor has no data, or data that does not fit its type.
fn constant_op(tensor: &Form, data: &Blob) -> Option<Op> {
    let ty = &tensor.ty;
    let zeros = || {
        let (scalar, parts) = ty.layout()?;
        limits::ELEMENTS.check(ty.element_count()?).ok()?;
        Some(Constant { ty: ty.stored(), data: Data::Splat(vec![0; scalar.bytes() * parts]) })
    };
    let mut properties = Vec::with_capacity(1);
    let mut set = |name, attr| properties.push((Name::new_static(name), attr));
    match &tensor.sparsity {
        Some(_) if data.is_empty() => return None,
        Some(sparsity) => {
            let count =
                8 * data.len() / Type::tensor(Some(&[8]), ty.element().clone()).byte_size()?.max(1);
            let stored = Type::tensor(Some(&[count as i64]), ty.element().clone());
            set("compressed_data", tensor::decode(&stored, data)?.into());
            set("s_param", Attr::Sparsity(sparsity.clone()));
            set("value", zeros()?.into());
        }
        None if data.is_empty() && tensor.is_variable => set("value", zeros()?.into()),
        None => set("value", tensor::decode(ty, data)?.into()),
    }
    if ty.quantized().is_some() {
        set("qtype", Attr::Type(ty.clone()));
    }
    let name = match (tensor.sparsity.is_some(), ty.quantized().is_some()) {
        (false, false) => ops::CONST,
        (false, true) => ops::QUANTIZED_CONST,
        (true, false) => ops::SPARSE_CONST,
        (true, true) => ops::SPARSE_QUANTIZED_CONST,
    };
    Some(Op {
        name: Name::new_static(name),
        properties: properties.into(),
        implicit: true,
        ..Op::default()
    })
}
