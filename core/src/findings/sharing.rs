//! Small values that are joined to large ones, and so lose their own scale.

use super::parameters::mention;
use super::{Code, Finding, Subject};
use crate::format::{counted, number};
use crate::ir::{Model, ValueId};
use crate::ops;

/// With fewer steps than this, scores no longer rank.
const FEWEST_STEPS: f64 = 8.0;
/// The ops that may lie between a value's own scale and its join.
const LONGEST_PATH: usize = 8;

/// The scale of a quantized tensor, and the least and the greatest value that it holds.
fn grid(model: &Model, value: ValueId) -> Option<(f64, [f64; 2])> {
    let quantized = model[value].ty.quantized()?;
    let scales = quantized.scales.as_ref()?;
    let (&[scale], &[zero_point]) = (&*scales.scales, &*scales.zero_points) else { return None };
    let real = |stored: i64| scale * (stored as f64 - zero_point as f64);
    Some((scale, [real(quantized.range.0), real(quantized.range.1)]))
}

/// The value, and those that it was only moved or converted from.
fn sources(model: &Model, value: ValueId) -> impl Iterator<Item = ValueId> {
    let earlier = |&value: &ValueId| {
        let op = model.producer(value)?;
        let mut data = (op.operands.iter())
            .filter(|&&at| model[at].ty.is_float() || model[at].ty.quantized().is_some());
        let (&only, None) = (data.next()?, data.next()) else { return None };
        (ops::is_conversion(op) || ops::shares_scale(op)).then_some(only)
    };
    std::iter::successors(Some(value), earlier).take(LONGEST_PATH)
}

fn describe(model: &Model, joined: ValueId, part: ValueId) -> Option<String> {
    let (scale, [low, high]) = grid(model, joined)?;
    let own = sources(model, part).filter(|&source| !ops::is_weight(model, source));
    let steps = |[least, greatest]: [f64; 2]| (greatest - least) / scale;
    let (source, range) = own
        .filter_map(|source| Some((source, grid(model, source)?.1)))
        .filter(|&(_, range)| steps(range) < FEWEST_STEPS)
        .last()?;
    let left = match steps(range) as u64 {
        0 => "less than one step".into(),
        whole => counted(whole, "step"),
    };
    let [least, greatest, low, high] = [range[0], range[1], low, high].map(number);
    Some(format!(
        "gives {} ({least} to {greatest}) the scale of a range of {low} to {high}, which leaves it {left}",
        mention(model, source)
    ))
}

pub fn find(subject: &Subject) -> Vec<Finding> {
    let (model, mut findings) = (subject.model, Vec::new());
    for (function, (_, ops)) in subject.functions.iter().enumerate() {
        for &id in ops {
            let op = &model[id];
            let ("tfl.concatenation" | "tfl.pack", &[joined]) = (&*op.name, &*op.results) else {
                continue;
            };
            if let Some(fault) = op.operands.iter().find_map(|&part| describe(model, joined, part))
            {
                let message = format!("`{}` {fault}", ops::short_name(op));
                findings.push(Finding {
                    code: Code::SharedScale,
                    message,
                    function,
                    ops: vec![id],
                });
            }
        }
    }
    findings
}
