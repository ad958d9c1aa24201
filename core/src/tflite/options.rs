//! An op's options table as the attributes of its TFL op, and back.

use super::schema::{self, Field, Kind, TableDef};
use super::table::Table;
use super::{builder, flex, kept, names};
use crate::diagnostic::{Error, Result};
use crate::ir::{Attr, Attributes, Model, Name, Op, Scalar, Type, ValueId};
use crate::{fail, ops};

/// Fields that TensorFlow's ops have no attribute for.
const HIDDEN: [&str; 7] = [
    "pot_scale_int16",
    "quantized_bias_type",
    "output_type",
    "out_type",
    "idx_out_type",
    "quant_spec",
    "composite_attributes_format",
];
const COMPOSITE_ATTRIBUTES: &str = "composite_attributes";

/// The types of an LSTM's intermediate tensors, in order.
pub const INTERMEDIATES: [&str; 5] = [
    "input_to_input_intermediate",
    "input_to_forget_intermediate",
    "input_to_cell_intermediate",
    "input_to_output_intermediate",
    "effective_hidden_scale_intermediate",
];

/// The attribute for a field that names subgraphs.
fn callee_attribute(field: &Field) -> Option<&'static str> {
    match field.name {
        "then_subgraph_index" => Some("then_branch"),
        "else_subgraph_index" => Some("else_branch"),
        "init_subgraph_index" => Some("session_init_function"),
        "subgraph" => Some("callee"),
        "called_computations" => Some(field.name),
        name => name.strip_suffix("_subgraph_index").or(name.strip_suffix("_subgraph_indices")),
    }
}

/// MLIR gives these ops regions, where the others name functions.
pub fn has_regions(op_name: &str) -> bool {
    let names_functions =
        ["tf.If", "tfl.call", "tfl.call_once", "stablehlo.composite", "stablehlo.custom_call"];
    !names_functions.contains(&op_name)
}

/// What the writer gives a hidden field when the text does not say.
fn implied(model: &Model, op: &Op, field: &Field) -> Option<Attr> {
    let code = |value: Option<&ValueId>| {
        Some(Attr::int(names::element_code(&model[*value?].ty)?, Scalar::I8))
    };
    match field.name {
        "pot_scale_int16" => Some(false.into()),
        "output_type" | "out_type" => code(op.results.first()),
        "idx_out_type" => code(op.results.get(1)),
        "quantized_bias_type" => {
            let is_16x8 = op
                .results
                .first()
                .is_some_and(|&result| model[result].ty.element_label() == "int16");
            code(
                op.operands
                    .last()
                    .filter(|&&bias| is_16x8 && model[bias].ty.storage() == Some(Scalar::I32)),
            )
        }
        _ => None,
    }
}

/// The codes of the element types on which [`implied`] depends.
pub fn implying_types(model: &Model, op: &Op) -> [u64; 3] {
    let code = |value: &ValueId| names::element_code(&model[*value].ty);
    [op.results.first(), op.results.get(1), op.operands.last()]
        .map(|value| value.and_then(code).map_or(u64::MAX, |code| code as u8 as u64))
}

fn default_of(field: &Field) -> Option<Attr> {
    match field.kind {
        Kind::Scalar(scalar, _) => Some(Attr::int(field.default, scalar)),
        _ => None,
    }
}

#[derive(Default)]
pub struct Options {
    pub properties: Vec<(Name, Attr)>,
    pub attributes: Vec<(Name, Attr)>,
    /// The subgraph that each region calls.
    pub regions: Vec<usize>,
}

pub fn read(model: &Model, op: &Op, table: Option<Table>, functions: &[Name]) -> Result<Options> {
    let usual = ops::builtin(&op.name).options.and_then(schema::table);
    let (mut options, mut hidden) = (Options::default(), Attributes::default());
    let table_name = table.map(|table| table.def.name);
    if table_name != usual.map(|def| def.name) {
        options.attributes.push((kept::OPTIONS_TABLE.into(), table_name.unwrap_or("NONE").into()));
        hidden = table.map_or(Ok(hidden), |table| table.rest(&[]))?;
    }
    let table = table.filter(|_| options.attributes.is_empty());
    for field in usual.iter().flat_map(|def| &def.fields) {
        let stored =
            table.map_or(Ok(None), |table| table.attr(field.name))?.or_else(|| default_of(field));
        let Some(stored) = stored else { continue };
        let name = Name::new_static(field.name);
        if HIDDEN.contains(&field.name) {
            if table.is_some()
                && Some(&stored) != implied(model, op, field).or(default_of(field)).as_ref()
            {
                hidden.set(field.name, stored);
            }
        } else if let Some(attribute) = callee_attribute(field) {
            read_callees(&mut options, op, attribute, &stored, functions)?;
        } else if field.name == COMPOSITE_ATTRIBUTES {
            let decoded = stored.as_blob().and_then(|blob| flex::decode(&blob));
            options.properties.extend(decoded.map(|entries| (name, Attr::Dict(entries))));
            hidden.set(field.name, stored);
        } else {
            options.properties.push((name, to_dialect(op, field, stored)));
        }
    }
    if !hidden.is_empty() {
        options.attributes.push((kept::OPTIONS.into(), Attr::Dict(hidden)));
    }
    Ok(options)
}

fn read_callees(
    options: &mut Options,
    op: &Op,
    attribute: &str,
    stored: &Attr,
    functions: &[Name],
) -> Result<()> {
    let mut symbols = Vec::new();
    for index in stored.as_ints().unwrap_or_else(|| stored.as_int().into_iter().collect()) {
        let Some(function) = usize::try_from(index).ok().filter(|&index| index < functions.len())
        else {
            fail!("it calls subgraph {index}, but the model has {}", functions.len());
        };
        match has_regions(&op.name) {
            true => options.regions.push(function),
            false if attribute == "session_init_function" => {
                symbols.push(functions[function].as_str().into())
            }
            false => symbols.push(Attr::Symbol(functions[function].clone())),
        }
    }
    if !has_regions(&op.name) {
        let attr = if stored.as_int().is_some() { symbols.remove(0) } else { Attr::array(symbols) };
        options.properties.push((attribute.into(), attr));
    }
    Ok(())
}

fn to_dialect(op: &Op, field: &Field, stored: Attr) -> Attr {
    match (field.kind, stored.as_int()) {
        (Kind::Scalar(_, Some("TensorType")), Some(code)) => Attr::Type(names::element_type(code)),
        (Kind::Scalar(_, Some(cases)), Some(code)) => match (schema::case_name(cases, code), cases)
        {
            (Some(case), "MirrorPadMode") => {
                Attr::Opaque(format!("#tfl<mirror_pad_attr {case}>").into())
            }
            (Some(case), "LSTMKernelType") => {
                Attr::Opaque(format!("#tfl<lstm_kernel_type_attr {case}>").into())
            }
            (Some(case), _) => case.into(),
            (None, _) => stored,
        },
        (Kind::Scalars(_), _) if op.dialect() == "tfl" => {
            match (stored.as_ints(), stored.as_list()) {
                (Some(ints), _) => {
                    Attr::array(ints.into_iter().map(|value| Attr::int(value, Scalar::I64)))
                }
                (_, Some(items)) => Attr::array(items),
                _ => stored,
            }
        }
        _ => stored,
    }
}

fn from_dialect(field: &Field, attr: &Attr) -> Result<Attr> {
    let code = |cases: &str| match attr {
        Attr::Type(ty) => names::element_code(ty),
        _ => schema::case_code(cases, attr.as_str()?),
    };
    match field.kind {
        Kind::Scalar(scalar, Some(cases)) if attr.as_int().is_none() => match code(cases) {
            Some(code) => Ok(Attr::int(code, scalar)),
            None => fail!("expected one of {}", schema::cases(cases).join(", ")),
        },
        Kind::Scalar(scalar, _) => Ok(Attr::Number(builder::number(attr, scalar)?, scalar)),
        Kind::Scalars(Scalar::U8) if field.name == COMPOSITE_ATTRIBUTES => match attr.as_dict() {
            Some(entries) => Ok(flex::encode(entries)?.into()),
            None => fail!("expected a dictionary"),
        },
        _ => Ok(attr.clone()),
    }
}

/// The op's entry for the operator table. `regions` has the subgraph of each of its regions.
pub fn write(
    model: &Model,
    op: &Op,
    regions: &[usize],
    subgraph_of: &dyn Fn(&str) -> Option<usize>,
) -> Result<Option<(&'static str, Attr)>> {
    let usual = ops::builtin(&op.name).options.and_then(schema::table);
    check_nothing_is_dropped(op, usual)?;
    let mut hidden = op.attr(kept::OPTIONS).and_then(Attr::as_dict).cloned().unwrap_or_default();
    let (mut fields, mut regions, mut edited) = (Vec::new(), regions.iter(), false);
    let unusual = op.text(kept::OPTIONS_TABLE);
    for field in usual.iter().flat_map(|def| &def.fields) {
        let kept = if unusual.is_none() { hidden.get(field.name) } else { None };
        let stored = match (callee_attribute(field), op.attr(field.name)) {
            (Some(attribute), _) => write_callees(op, field, attribute, &mut regions, subgraph_of),
            (_, Some(attr))
                if kept
                    .and_then(Attr::as_blob)
                    .and_then(|blob| flex::decode(&blob))
                    .map(Attr::Dict)
                    .as_ref()
                    != Some(attr) =>
            {
                from_dialect(field, attr).map(Some)
            }
            _ if HIDDEN.contains(&field.name) || kept.is_some() => {
                Ok(kept.cloned().or_else(|| implied(model, op, field)))
            }
            _ => missing(op, field),
        };
        if let Some(stored) =
            stored.map_err(|error| error.within(format_args!("attribute `{}`", field.name)))?
        {
            edited |= !HIDDEN.contains(&field.name) && Some(&stored) != default_of(field).as_ref();
            fields.push((Name::new_static(field.name), stored));
        }
    }
    if regions.next().is_some() {
        fail!("TFLite's op has no place for its regions");
    }
    let table = match unusual {
        Some(table) if !edited => Some(table).filter(|&table| table != "NONE"),
        _ => {
            hidden = fields.into();
            usual.map(|def| def.name)
        }
    };
    Ok(table.map(|table| {
        let in_first_union = schema::case_code("BuiltinOptions", table).is_some();
        let union = if in_first_union { "builtin_options" } else { "builtin_options_2" };
        (union, Attr::Dict([(table, Attr::Dict(hidden))].into()))
    }))
}

/// The value of an option that the text leaves out.
fn missing(op: &Op, field: &Field) -> Result<Option<Attr>> {
    // The format's default of zero would give a model that fails or computes nonsense.
    const REQUIRED: [&str; 9] = [
        "stride_",
        "filter_",
        "padding",
        "beta",
        "alpha",
        "block_size",
        "num_splits",
        "values_count",
        "depth_multiplier",
    ];
    match field.name {
        "kernel_type" if op.name == names::BASIC_LSTM => {
            from_dialect(field, &"BASIC".into()).map(Some)
        }
        "fused_activation_function" if op.name == names::BASIC_LSTM => {
            from_dialect(field, &"TANH".into()).map(Some)
        }
        name if op.dialect() == "tfl"
            && (name == "num" || REQUIRED.iter().any(|start| name.starts_with(start))) =>
        {
            fail!("it is missing")
        }
        _ => Ok(None),
    }
}

fn write_callees(
    op: &Op,
    field: &Field,
    attribute: &str,
    regions: &mut std::slice::Iter<usize>,
    subgraph_of: &dyn Fn(&str) -> Option<usize>,
) -> Result<Option<Attr>> {
    let is_list = matches!(field.kind, Kind::Scalars(_));
    let mut subgraphs: Vec<usize> =
        regions.take(if is_list { usize::MAX } else { 1 }).copied().collect();
    for (_, function) in ops::references(op).filter(|(key, _)| *key == attribute) {
        subgraphs.push(
            subgraph_of(function)
                .ok_or_else(|| Error::new(format!("there is no function @{function}")))?,
        );
    }
    match subgraphs.as_slice() {
        [] if is_list && op.attr(attribute).is_none() => Ok(None),
        all if is_list => Ok(Some(Attr::ints(all.iter().map(|&index| index as i64), Scalar::I32))),
        &[one] => Ok(Some(Attr::int(one as i64, Scalar::I32))),
        _ => fail!("expected a region or `{attribute} = @function`"),
    }
}

/// A misspelt attribute would otherwise give a model that runs with the default.
fn check_nothing_is_dropped(op: &Op, table: Option<&TableDef>) -> Result<()> {
    const STORED_ELSEWHERE: [&str; 7] = [
        "qtype",
        "custom_code",
        "custom_option",
        "is_stateless",
        "device",
        "output_shapes",
        "volatile",
    ];
    let fields = || table.iter().flat_map(|def| &def.fields);
    for (key, _) in op.all_attrs() {
        let is_annotation = key.contains('.') || key.starts_with('_');
        let key = key.as_str();
        if !is_annotation
            && !STORED_ELSEWHERE.contains(&key)
            && !INTERMEDIATES.contains(&key)
            && !fields().any(|field| field.name == key || callee_attribute(field) == Some(key))
        {
            fail!("TFLite has no place for its attribute `{key}`");
        }
    }
    Ok(())
}

/// The signature of a function, which a region that calls it repeats.
pub type Signature = (Vec<Type>, Vec<Type>);
