//! A subgraph to a function.

use super::options::{self, Signature};
use super::table::{Flatbuffer, Table};
use super::tensor::{self, Tensor};
use super::{kept, names};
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
}

pub struct OpCode {
    pub name: Name,
    pub custom: Option<Attr>,
    pub version: i64,
    /// An earlier entry says the same.
    pub is_repeated: bool,
    /// The attributes of the last few ops with this code, which most others repeat.
    pub recent: Vec<Attributes>,
}

impl OpCode {
    fn share(&mut self, attributes: Attributes) -> Attributes {
        const REMEMBERED: usize = 8;
        let holds_bytes = attributes.iter().any(|(_, attr)| matches!(attr, Attr::Bytes(_)));
        if holds_bytes {
            return attributes;
        }
        if let Some(known) = self.recent.iter().find(|&known| *known == attributes) {
            return known.clone();
        }
        self.recent.truncate(REMEMBERED - 1);
        self.recent.insert(0, attributes.clone());
        attributes
    }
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

    pub fn or_report<T>(&mut self, result: Result<T>, place: Arguments) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.report(Severity::Error, error.within(place)).map(|()| None),
        }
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
}

impl<'f> Subgraph<'f> {
    pub fn open(context: &mut Context, index: usize, table: Table<'f>) -> Result<Self> {
        let tables = table.tables("tensors")?;
        let mut tensors: Vec<Tensor> = Vec::with_capacity(tables.len());
        let mut types = rustc_hash::FxHashMap::default();
        for (position, table) in tables.iter().enumerate() {
            let read = table.and_then(|table| tensor::read(table, position, &context.buffers));
            let place = format_args!("subgraph {index}, tensor {position}");
            let mut tensor = context.or_report(read, place)?.unwrap_or_else(|| Tensor {
                value: Value::new(Type::tensor(None, Type::opaque("!litelens.unreadable"))),
                data: Blob::default(),
                is_variable: false,
                sparsity: None,
                warning: None,
            });
            if let Some(warning) = tensor.warning.take() {
                let name = tensor.value.name.as_deref().unwrap_or_default();
                context.report(
                    Severity::Warning,
                    Error::new(warning).within(format_args!("{place} ({name})")),
                )?;
            }
            if tensor.value.ty.element_text() == Some(Type::STRING) {
                context.file.spend(tensor.data.len())?;
            }
            let value = &mut tensor.value;
            if let TypeKind::Scalar(scalar) = *value.ty.element().kind() {
                let key = (scalar, value.ty.shape().map(<[i64]>::to_vec));
                value.ty = types.entry(key).or_insert(value.ty.clone()).clone();
            }
            if let Some(previous) =
                tensors.iter().rev().take(4).find(|previous| previous.value.extra == value.extra)
            {
                value.extra = previous.value.extra.clone();
            }
            tensors.push(tensor);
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
            tensors.iter().map(|&tensor| self.tensors[tensor].value.ty.clone()).collect()
        };
        (types(&self.inputs), types(&self.outputs))
    }

    pub fn into_function(mut self, context: &mut Context) -> Result<OpId> {
        let operators = self.table.tables("operators")?;
        context.model.ops.reserve(self.tensors.len().max(operators.len()) + 4);
        context.model.values.reserve(self.tensors.len() + 1);
        let arguments: Vec<ValueId> = self
            .inputs
            .clone()
            .into_iter()
            .map(|tensor| self.define(&mut context.model, tensor))
            .collect();
        for (position, table) in operators.iter().enumerate() {
            let op = table.and_then(|table| self.read_op(context, table));
            let op =
                context.or_report(op, format_args!("subgraph {}, op {position}", self.index))?;
            self.body.push(context.model.add_op(op.unwrap_or_else(|| Op::new("tfl.unreadable"))));
        }
        let model = &mut context.model;
        let results: Vec<ValueId> =
            self.outputs.clone().into_iter().map(|tensor| self.value(model, tensor)).collect();
        // Tensors that no op lists still matter: they hold blockwise scales and intermediates.
        for tensor in 0..self.tensors.len() {
            self.value(model, tensor);
        }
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
    fn define(&mut self, model: &mut Model, index: usize) -> ValueId {
        let tensor = &self.tensors[index];
        let mut value = tensor.value.clone();
        if self.current[index].is_some() {
            value.extra.set(kept::REWRITES, Attr::Unit);
        }
        if !tensor.data.is_empty() {
            value.extra.set(kept::DATA, tensor.data.clone().into());
        }
        if let Some(sparsity) = &tensor.sparsity {
            value.extra.set(tensor::SPARSITY, Attr::Sparsity(sparsity.clone()));
        }
        *self.current[index].insert(model.add_value(value))
    }

    /// What an op that reads the tensor gets: its last result, or else a constant.
    fn value(&mut self, model: &mut Model, index: usize) -> ValueId {
        if let Some(value) = self.current[index] {
            return value;
        }
        let tensor = &self.tensors[index];
        let constant = constant_op(tensor);
        let value = match constant {
            Some(_) => *self.current[index].insert(model.add_value(tensor.value.clone())),
            None => self.define(model, index),
        };
        let tensor = &self.tensors[index];
        let mut op = constant.unwrap_or_else(|| Op::implicit(ops::EXTERNAL_CONST, []));
        if tensor.is_variable {
            op.attributes.set(ops::IS_VARIABLE, Attr::Unit);
        }
        if tensor.data.is_empty()
            && tensor.value.ty.element_count() != Some(0)
            && tensor.value.extra.get("external_buffer").is_none()
        {
            op.attributes.set(ops::UNSET, Attr::Unit);
        }
        self.body.push(model.add_op(Op { results: [value].into(), ..op }));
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
        let code_index = table.int("opcode_index")? as usize;
        let Some(code) = context.codes.get(code_index) else {
            fail!("it uses op code {code_index}, but the model has {}", context.codes.len());
        };
        let tensors = |field| -> Result<Vec<Option<usize>>> {
            table
                .ints(field)?
                .into_iter()
                .map(|index| (index != -1).then(|| self.check(index)).transpose())
                .collect()
        };
        let (inputs, outputs, intermediates) =
            (tensors("inputs")?, tensors("outputs")?, tensors("intermediates")?);
        let model = &mut context.model;
        let mut op = Op { name: code.name.clone(), ..Op::default() };
        op.operands = inputs
            .into_iter()
            .map(|tensor| match tensor {
                Some(tensor) => self.value(model, tensor),
                None => self.no_value(model),
            })
            .collect();
        op.results = outputs
            .into_iter()
            .map(|tensor| match tensor {
                Some(tensor) => self.define(model, tensor),
                None => model.add_value(Value::new(TypeKind::None.into())),
            })
            .collect();

        let stored = table.table("builtin_options")?.or(table.table("builtin_options_2")?);
        let options::Options { mut properties, mut attributes, regions } =
            options::read(model, &op, stored, &context.functions)?;
        attributes.push((ops::VERSION.into(), Attr::int(code.version, Scalar::I64)));
        let mut fields = table.rest(&[
            "opcode_index",
            "inputs",
            "outputs",
            "builtin_options",
            "builtin_options_2",
        ])?;
        if code.is_repeated {
            fields.set("opcode_index", Attr::int(code_index as i64, Scalar::I64));
        }
        let (offset, size) = (
            fields.remove("large_custom_options_offset"),
            fields.remove("large_custom_options_size"),
        );
        if let Some(offset) =
            offset.and_then(|offset| offset.as_int()).filter(|&offset| offset != 1)
        {
            let size = size.and_then(|size| size.as_int()).unwrap_or(0);
            fields.set("custom_options", context.file.blob(offset as u64, size as u64)?.into());
            attributes.push((kept::OUTSIDE_OPTIONS.into(), Attr::Unit));
        }
        let mut set = |name: &str, attr| properties.push((name.into(), attr));
        match op.name.as_str() {
            ops::CUSTOM => {
                set("custom_code", code.custom.clone().unwrap_or("".into()));
                set(
                    "custom_option",
                    fields.remove("custom_options").unwrap_or(Blob::default().into()),
                );
            }
            "tfl.quantize" => op
                .results
                .iter()
                .for_each(|&result| set("qtype", Attr::Type(model[result].ty.clone()))),
            "tf.If" => set("is_stateless", false.into()),
            "tfl.lstm" | "tfl.unidirectional_sequence_lstm" => {
                for (name, tensor) in
                    options::INTERMEDIATES.into_iter().zip(intermediates.into_iter().flatten())
                {
                    set(name, Attr::Type(self.tensors[tensor].value.ty.clone()));
                }
            }
            _ => {}
        }
        if !fields.is_empty() {
            attributes.push((kept::OPERATOR.into(), Attr::Dict(fields)));
        }
        op.regions = regions
            .into_iter()
            .map(|callee| {
                calling_region(model, &op, &context.functions[callee], &context.signatures[callee])
            })
            .collect();
        context.file.spend(op.blocks().map(|block| model[block].arguments.len() as u64).sum())?;
        let code = &mut context.codes[code_index];
        (op.properties, op.attributes) =
            (code.share(properties.into()), code.share(attributes.into()));
        if op.name == "tfl.lstm" && op.text("kernel_type") == Some("BASIC") {
            op.name = names::BASIC_LSTM.into();
        }
        Ok(op)
    }
}

/// None if the tensor has no data, or data that does not fit its type.
fn constant_op(tensor: &Tensor) -> Option<Op> {
    let ty = &tensor.value.ty;
    let zeros = || {
        let (scalar, parts) = ty.layout()?;
        limits::ELEMENTS.check(ty.element_count()?).ok()?;
        Some(Constant { ty: ty.stored(), data: Data::Splat(vec![0; scalar.bytes() * parts]) })
    };
    let mut properties = Vec::with_capacity(1);
    let mut set = |name, attr| properties.push((Name::new_static(name), attr));
    match &tensor.sparsity {
        Some(_) if tensor.data.is_empty() => return None,
        Some(sparsity) => {
            let count = 8 * tensor.data.len()
                / Type::tensor(Some(&[8]), ty.element().clone()).byte_size()?.max(1);
            let stored = Type::tensor(Some(&[count as i64]), ty.element().clone());
            set("compressed_data", tensor::decode(&stored, &tensor.data)?.into());
            set("s_param", Attr::Sparsity(sparsity.clone()));
            set("value", zeros()?.into());
        }
        None if tensor.data.is_empty() && tensor.is_variable => set("value", zeros()?.into()),
        None => set("value", tensor::decode(ty, &tensor.data)?.into()),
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
    Some(Op { properties: properties.into(), ..Op::implicit(name, []) })
}

/// A region that only calls a function, which is how MLIR shows a subgraph as a loop's body.
fn calling_region(
    model: &mut Model,
    parent: &Op,
    callee: &Name,
    (inputs, outputs): &Signature,
) -> Region {
    let (arguments, results) =
        (model.add_values(inputs.iter().cloned()), model.add_values(outputs.iter().cloned()));
    let properties = [("callee", Attr::Symbol(callee.clone()))].into();
    let call = model.add_op(Op {
        results: results.clone(),
        properties,
        ..Op::implicit(CALL, arguments.clone())
    });
    let terminator = if parent.dialect() == "tfl" { "tfl.yield" } else { "stablehlo.return" };
    let terminator = model.add_op(Op::implicit(terminator, results));
    vec![model.add_block(arguments.into(), vec![call, terminator])]
}
