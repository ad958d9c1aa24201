//! Everything about the selected op or tensor.

use super::{View, Workspace};
use crate::diagnostic::{Error, Result};
use crate::format::{counted, number, scaled};
use crate::ir::{Attr, Granularity, Op, OpId, Quantized, ValueId};
use crate::layout::{NONE, UnitKind};
use crate::mlir::Brief;
use crate::{ops, tflite};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Selection {
    Op(u32),
    /// An input, an output or a group.
    Unit(u32),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub title: String,
    pub op: Option<u32>,
    pub line: Option<usize>,
    pub facts: Vec<(String, String)>,
    /// Why the op is off the target.
    pub reason: Option<String>,
    pub operands: Vec<TensorInfo>,
    pub results: Vec<TensorInfo>,
    pub attributes: Vec<(String, String)>,
    /// Each with what it is called for.
    pub callees: Vec<(String, usize)>,
    /// For highlighting: its unit, and the units and values next to it, sorted.
    pub unit: Option<u32>,
    pub neighbors: Vec<u32>,
    pub values: Vec<u32>,
    /// The closed groups that hide it.
    pub hidden_in: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorInfo {
    pub role: String,
    pub name: String,
    pub ty: String,
    pub quantization: Option<String>,
    /// The op that gives an operand, or the first few that read a result, with their names.
    pub linked_ops: Vec<(u32, String)>,
    pub weight: Option<WeightInfo>,
}

/// A constant whose values can be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeightInfo {
    pub value: usize,
    pub shape: Vec<i64>,
    pub is_float: bool,
    pub is_quantized: bool,
    /// The axis that TFLite would give a scale per channel.
    pub channel_axis: Option<usize>,
}

/// A panel lists no more operands, results, attributes or readers than this.
const MOST_LISTED: usize = 64;

impl Workspace {
    /// Such as `op 7 softmax`.
    pub(super) fn op_title(&self, op: OpId) -> String {
        format!("op {} {}", self.numbers[op.index()], ops::short_name(&self.model[op]))
    }

    /// An op that only wraps another stands for that one.
    pub(super) fn numbered_op(&self, function: usize, number: u32) -> Option<OpId> {
        let op = *self.functions.get(function)?.ops.get(number as usize)?;
        Some(ops::wrapped(&self.model, op).unwrap_or(op))
    }

    /// [`Details::op`], without the work for the rest.
    pub fn selected_op(&mut self, view: &View, selection: Selection) -> Option<u32> {
        let op = match selection {
            Selection::Op(number) => self.numbered_op(view.function, number)?,
            Selection::Unit(unit) => {
                self.prepare_outline(view).ok()?;
                match self.outline().outline.units.get(unit as usize)?.kind {
                    UnitKind::Op(op) => op,
                    _ => return None,
                }
            }
        };
        Some(self.numbers[op.index()]).filter(|&number| number != NONE)
    }

    pub fn details(&mut self, view: &View, selection: Selection) -> Result<Details> {
        self.prepare_outline(view)?;
        let (cached, missing) = (self.outline(), || Error::new("there is no such op"));
        let outline = &cached.outline;
        let (mut details, unit) = match selection {
            Selection::Op(number) => {
                let op = self.numbered_op(view.function, number).ok_or_else(missing)?;
                (self.op_details(view.function, op), outline.unit_of(op))
            }
            Selection::Unit(unit) => {
                let details = match &outline.units.get(unit as usize).ok_or_else(missing)?.kind {
                    UnitKind::Op(op) => self.op_details(view.function, *op),
                    UnitKind::Input(value) => Details {
                        title: "Input".into(),
                        results: vec![self.result_info(view.function, *value)],
                        ..Details::default()
                    },
                    UnitKind::Output(value) => Details {
                        title: "Output".into(),
                        operands: vec![self.operand_info(*value, None)],
                        ..Details::default()
                    },
                    UnitKind::Region(label) | UnitKind::Group(label) => {
                        Details { title: label.to_string(), ..Details::default() }
                    }
                };
                (details, Some(unit))
            }
        };
        details.unit = unit;
        for link in
            outline.links.iter().filter(|link| Some(link.from) == unit || Some(link.to) == unit)
        {
            let other = if Some(link.from) == unit { link.to } else { link.from };
            details.neighbors.extend(
                outline
                    .ancestry(other)
                    .enumerate()
                    .filter(|&(up, around)| up == 0 || !cached.is_open(view, around))
                    .map(|(_, around)| around),
            );
            details.values.extend(link.value.map(|value| value.index() as u32));
        }
        details.neighbors.sort_unstable();
        details.values.sort_unstable();
        details.hidden_in = unit
            .into_iter()
            .flat_map(|unit| outline.ancestry(unit).skip(1))
            .filter(|&around| !cached.is_open(view, around))
            .collect();
        Ok(details)
    }

    fn op_details(&self, function: usize, id: OpId) -> Details {
        let (model, op) = (&self.model, &self.model[id]);
        let roles = &ops::builtin(&op.name).operands;
        let operands =
            op.operands.iter().enumerate().filter(|(_, operand)| !model[**operand].ty.is_none());
        let module = self.functions[function].module;
        let callee = |name: &str| {
            self.functions
                .iter()
                .position(|function| function.module == module && function.name == name)
        };
        Details {
            title: if op.name == ops::CUSTOM {
                format!("{} (custom)", ops::short_name(op))
            } else {
                op.name.to_string()
            },
            op: Some(self.numbers[id.index()]).filter(|&number| number != NONE),
            line: self.line_of(id),
            facts: self.op_facts(function, id),
            reason: self.placement(id).reason().map(str::to_owned),
            operands: operands
                .take(MOST_LISTED)
                .map(|(index, &operand)| self.operand_info(operand, roles.get(index)))
                .collect(),
            results: op
                .results
                .iter()
                .take(MOST_LISTED)
                .map(|&result| self.result_info(function, result))
                .collect(),
            attributes: shown_attributes(op),
            callees: ops::callees(model, op)
                .take(MOST_LISTED)
                .filter_map(|(role, name)| Some((role.to_string(), callee(name)?)))
                .collect(),
            ..Details::default()
        }
    }

    fn op_facts(&self, function: usize, id: OpId) -> Vec<(String, String)> {
        let (op, placement, precision) = (&self.model[id], self.placement(id), self.precision(id));
        let basis = placement.basis.origin();
        let mut facts = vec![
            ("Device".into(), format!("{} ({basis})", placement.device)),
            (
                "Inference type".into(),
                format!("{} ({})", precision.inference_type.name(), precision.label),
            ),
        ];
        let work = Some(ops::multiply_accumulates(&self.model, op)).filter(|&count| count > 0);
        facts.extend(work.map(|count| ("Work".into(), scaled(count, "MACs"))));
        facts.extend(op.int(ops::VERSION).map(|version| ("Version".into(), version.to_string())));
        let overlay = self.mark(&self.marks.numbers, function, id).filter(|value| !value.is_nan());
        facts.extend(overlay.map(|value| (self.marks.label.clone(), number(value.into()))));
        facts
    }

    fn linked(&self, op: OpId) -> Option<(u32, String)> {
        let op = ops::wrapped(&self.model, op).unwrap_or(op);
        Some((self.numbers[op.index()], ops::short_name(&self.model[op]).into()))
            .filter(|(number, _)| *number != NONE)
    }

    fn operand_info(&self, value: ValueId, operand: Option<&ops::Operand>) -> TensorInfo {
        let producer = self.model[ops::origin(&self.model, value)].producer;
        let linked_ops = producer.and_then(|op| self.linked(op)).into_iter().collect();
        TensorInfo { linked_ops, ..self.tensor_info(value, operand) }
    }

    fn result_info(&self, function: usize, value: ValueId) -> TensorInfo {
        let model = &self.model;
        let reads = |op: &OpId| {
            model[*op].operands.iter().any(|&operand| ops::origin(model, operand) == value)
        };
        let readers =
            self.working_ops(&self.functions[function]).filter(reads).take(MOST_LISTED / 8);
        TensorInfo {
            linked_ops: readers.filter_map(|op| self.linked(op)).collect(),
            ..self.tensor_info(value, None)
        }
    }

    fn tensor_info(&self, value: ValueId, operand: Option<&ops::Operand>) -> TensorInfo {
        let model = &self.model;
        let stored =
            ops::stored_weight(model, value).filter(|&stored| ops::is_fixed(model, stored));
        let weight = stored.and_then(|stored| {
            let constant = ops::constant(model, stored)
                .filter(|constant| constant.has_values() || constant.is_text())?;
            let (ty, shape) = (&model[stored].ty, constant.ty.shape()?.to_vec());
            let axis = operand
                .and_then(|operand| operand.channel_axis)
                .map(|axis| if axis < 0 { shape.len() as i32 + axis } else { axis });
            let channel_axis =
                axis.and_then(|axis| usize::try_from(axis).ok()).filter(|&axis| axis < shape.len());
            Some(WeightInfo {
                value: stored.index(),
                is_float: ty.is_float() && constant.count() > 0,
                is_quantized: ty.quantized().is_some(),
                shape,
                channel_axis,
            })
        });
        let (ty, stored_ty) = (&model[value].ty, &model[stored.unwrap_or(value)].ty);
        let stored_as = if stored_ty.element() == ty.element() {
            String::new()
        } else {
            format!(", stored as {}", stored_ty.element_label())
        };
        TensorInfo {
            role: operand.map_or("", |operand| operand.role).into(),
            name: self.shown_name(value),
            ty: if ty.layout().is_some() {
                format!("{}{stored_as}", ty.label())
            } else {
                Brief(ty).to_string()
            },
            quantization: ty
                .quantized()
                .or(stored_ty.quantized())
                .map(|quantized| self.describe_quantization(stored.unwrap_or(value), quantized)),
            linked_ops: Vec::new(),
            weight,
        }
    }

    fn describe_quantization(&self, value: ValueId, quantized: &Quantized) -> String {
        let Some(scales) = &quantized.scales else {
            return match (
                tflite::blockwise(&self.model[value]),
                self.model[value].extra.get("quantization"),
            ) {
                (Some(blocks), _) => {
                    format!("one scale per block of {}, in tensor {}", blocks.size, blocks.scales)
                }
                (None, Some(kept)) => Brief(kept).to_string(),
                (None, None) => "quantized, with no scale in its type".into(),
            };
        };
        let span = |values: &mut dyn Iterator<Item = f64>| match values
            .fold((f64::MAX, f64::MIN), |(min, max), value| (min.min(value), max.max(value)))
        {
            (min, max) if min == max => number(min),
            (min, max) => format!("{} to {}", number(min), number(max)),
        };
        let (scale, zero_point) = (
            span(&mut scales.scales.iter().copied()),
            span(&mut scales.zero_points.iter().map(|&point| point as f64)),
        );
        let extent = match &scales.granularity {
            Granularity::Tensor => {
                let real = |stored: i64| {
                    number(scales.scales[0] * (stored as f64 - scales.zero_points[0] as f64))
                };
                format!("covers {} to {}", real(quantized.range.0), real(quantized.range.1))
            }
            Granularity::Axis(axis) => {
                format!("{} on axis {axis}", counted(scales.scales.len() as u64, "channel"))
            }
            Granularity::Blocks { .. } => counted(scales.scales.len() as u64, "block"),
        };
        format!("scale {scale}, zero point {zero_point}; {extent}")
    }
}

/// A custom op's options are listed one by one, where they can be decoded.
fn shown_attributes(op: &Op) -> Vec<(String, String)> {
    let is_shown = |key: &str| !key.starts_with("litelens.") && key != "qtype";
    let shown = |(key, attr): &(crate::ir::Name, Attr)| match attr {
        Attr::Str(_) | Attr::Opaque(_)
            if attr.as_str().is_some_and(|text| text.len() < 200)
                && (op.dialect() == "tfl" || matches!(attr, Attr::Str(_))) =>
        {
            (key.to_string(), attr.as_str().unwrap_or_default().to_owned())
        }
        _ => (key.to_string(), Brief(attr).to_string()),
    };
    let custom = op
        .attr("custom_option")
        .and_then(Attr::as_blob)
        .and_then(|options| tflite::decode_custom_options(&options));
    let hidden = op
        .attr(tflite::kept::OPTIONS)
        .and_then(Attr::as_dict)
        .into_iter()
        .flat_map(|hidden| hidden.iter());
    let hidden = hidden.filter(|(key, _)| op.attr(key).is_none());
    op.all_attrs()
        .filter(|(key, _)| is_shown(key))
        .chain(hidden)
        .chain(custom.iter().flat_map(|options| options.iter()))
        .take(MOST_LISTED)
        .map(shown)
        .collect()
}
