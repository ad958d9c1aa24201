//! Faults in scales, biases and op versions.

use super::{Code, Finding, Subject};
use crate::format::{count, counted, number};
use crate::ir::{Attr, Granularity, Model, Op, OpId, ValueId};
use crate::ops;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub fn find(subject: &Subject) -> Vec<Finding> {
    let (model, mut findings) = (subject.model, Vec::new());
    for (function, (_, ops)) in subject.functions.iter().enumerate() {
        // A tensor is checked once, and its findings list every op that touches it.
        let mut of_tensor = FxHashMap::<ValueId, std::ops::Range<usize>>::default();
        let mut low_versions = BTreeMap::<_, Vec<OpId>>::new();
        for &id in ops {
            let op = &model[id];
            let finding = |(code, message), ops| Finding { code, message, function, ops };
            let values = op.operands.iter().chain(&op.results);
            for &value in values.filter(|&&value| model[value].ty.quantized().is_some()) {
                let found = of_tensor.entry(value).or_insert_with(|| {
                    let start = findings.len();
                    findings.extend(faults(model, value).map(|fault| finding(fault, Vec::new())));
                    start..findings.len()
                });
                for finding in &mut findings[found.clone()] {
                    finding.ops.extend(Some(id).filter(|id| finding.ops.last() != Some(id)));
                }
            }
            findings.extend(operand_faults(model, op).map(|fault| finding(fault, vec![id])));
            if let Some(version) = op.int(ops::VERSION)
                && let needed = ops::required_version(model, op)
                && version < needed
            {
                low_versions.entry((ops::short_name(op), version, needed)).or_default().push(id);
            }
        }
        findings.extend(low_versions.into_iter().map(|((name, version, needed), ops)| Finding {
            code: Code::LowOpVersion,
            message: format!(
                "`{name}` has version {version}, but its types and options need version {needed} ({})",
                counted(ops.len() as u64, "op")
            ),
            function,
            ops,
        }));
    }
    findings
}

pub(super) fn mention(model: &Model, value: ValueId) -> String {
    let value = &model[value];
    let name = value.name.as_ref().filter(|name| !name.is_empty()).or(value.label.as_ref());
    match (name, value.slot) {
        (Some(name), _) => format!("`{name}`"),
        (None, Some(slot)) => format!("`tensor_{}`", slot.tensor),
        (None, None) => "a tensor".into(),
    }
}

/// Parameters that make no sense are not in the value's type, but among its kept fields.
fn faults(model: &Model, value: ValueId) -> impl Iterator<Item = (Code, String)> {
    let ty = &model[value].ty;
    let kept = model[value].extra.get("quantization").and_then(Attr::as_dict);
    let list = |key| kept.and_then(|kept| kept.get(key)?.as_list());
    let typed = ty.quantized().and_then(|quantized| quantized.scales.as_ref());
    let kept_scales: Vec<f64> =
        list("scale").iter().flatten().filter_map(Attr::as_number).collect();
    let scales = typed.map_or(&kept_scales, |typed| &typed.scales);
    let mut invalid = scales.iter().filter(|scale| !(scale.is_finite() && **scale > 0.0));
    let invalid_scale = invalid.next().map(|&first| match scales.len() {
        1 => format!("has a scale of {}", number(first)),
        all => format!(
            "has {} among its {}, such as {}",
            counted(1 + invalid.count() as u64, "invalid scale"),
            count(all as u64),
            number(first)
        ),
    });
    let axis = kept.and_then(|kept| kept.int("quantized_dimension"));
    let shape = ty.shape().filter(|shape| !shape.is_empty() && !scales.is_empty());
    let zero_points = list("zero_point").map_or(1, |points| points.len());
    let bad_dimension = shape.and_then(|shape| {
        let size = usize::try_from(axis.unwrap_or(0)).ok().and_then(|axis| shape.get(axis));
        let scale_count = counted(scales.len() as u64, "scale");
        match size {
            None => {
                Some(format!("has quantized dimension {}, but its rank is {}", axis?, shape.len()))
            }
            _ if typed.is_some() => None,
            Some(&size) if scales.len() > 1 && size >= 0 && size != scales.len() as i64 => {
                Some(format!(
                    "has {scale_count} for the {size} channels of dimension {}",
                    axis.unwrap_or(0)
                ))
            }
            _ if zero_points > 1 && zero_points != scales.len() => {
                Some(format!("has {scale_count} but {zero_points} zero points"))
            }
            _ => None,
        }
    });
    [(Code::InvalidScale, invalid_scale), (Code::BadQuantizedDimension, bad_dimension)]
        .into_iter()
        .filter_map(move |(code, fault)| Some((code, fault?)))
        .map(move |(code, fault)| (code, format!("{} {fault}", mention(model, value))))
}

/// Faults that show only with what the op uses a tensor for.
fn operand_faults<'m>(model: &'m Model, op: &'m Op) -> impl Iterator<Item = (Code, String)> {
    let operands = ops::builtin(&op.name).operands.iter().zip(&op.operands);
    operands.filter_map(move |(operand, &value)| {
        let scales = model[value].ty.quantized()?.scales.as_ref();
        if operand.role.ends_with("bias") {
            return Some((Code::SaturatedBias, saturation(model, value)?));
        }
        // A gather's channels and a batch matmul's depend on its options.
        let expected = operand.channel_axis.filter(|&axis| axis >= 0 && op.name != "tfl.gather")?;
        match scales?.granularity {
            Granularity::Axis(axis) if axis != expected as usize => Some((
                Code::BadQuantizedDimension,
                format!(
                    "{} has its scales on dimension {axis}, but `{}` applies them on dimension {expected}",
                    mention(model, value),
                    ops::short_name(op)
                ),
            )),
            _ => None,
        }
    })
}

fn saturation(model: &Model, bias: ValueId) -> Option<String> {
    const MOST_CHANNELS: u64 = 1 << 20;
    let bits = model[bias].ty.storage()?.bits();
    let values =
        ops::constant(model, bias).filter(|_| bits >= 32)?.numbers(0, MOST_CHANNELS).ok()?;
    // Quantizers clamp in f32, where the last number below 2^31 is 2^31 - 128. One of them clamps
    // to int32 even where it stores int64.
    let is_at_end = |value: &&f64| {
        [31, bits as i32 - 1]
            .iter()
            .any(|&bits| (1.0 - 6e-8..=1.0).contains(&(value.abs() / 2f64.powi(bits))))
    };
    let saturated = Some(values.iter().filter(is_at_end).count()).filter(|&count| count > 0)?;
    Some(format!(
        "{} is at the end of its integer range in {saturated} of {}",
        mention(model, bias),
        counted(values.len() as u64, "channel")
    ))
}
