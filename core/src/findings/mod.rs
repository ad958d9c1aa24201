//! What is wrong or wasteful in a model, seen without running it.

mod conversions;
mod parameters;
mod precision;
mod sharing;

pub use precision::verdict;

use crate::ir::{Model, OpId};
use crate::ops::{self, Precision};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    InvalidScale,
    BadQuantizedDimension,
    SaturatedBias,
    SharedScale,
    LowOpVersion,
    FloatIsland,
    NeedlessConversion,
    HybridOp,
}

/// Each code with its name, its title, and what it means for the user.
const CODES: [(Code, &str, &str, &str); 8] = [
    (
        Code::InvalidScale,
        "invalid-scale",
        "Zero or invalid scales",
        "A scale must be a positive number. Kernels divide by it, and delegates refuse the op or the whole model. Quantize the float model again.",
    ),
    (
        Code::BadQuantizedDimension,
        "bad-quantized-dimension",
        "Scales on the wrong dimension",
        "The scales do not line up with the tensor's channels. LiteRT refuses to load the model, or applies each scale to the wrong values.",
    ),
    (
        Code::SaturatedBias,
        "saturated-bias",
        "Saturated biases",
        "The bias did not fit its integer type at the scale of input × weight, so those channels give wrong values. Quantizing the float model here widens the weight's scale instead.",
    ),
    (
        Code::SharedScale,
        "shared-scale",
        "Values lost in a shared scale",
        "The joined tensors get one scale, so the small values round to a few steps or to zero, as a detector's scores do beside its boxes. Open the float model in the Accuracy panel to keep that op float.",
    ),
    (
        Code::LowOpVersion,
        "low-op-version",
        "Op versions that are too low",
        "Old runtimes and delegates go by the version, so they take an op that they cannot run rather than refuse it.",
    ),
    (
        Code::FloatIsland,
        "float-island",
        "Float islands",
        "These ops compute in float inside an integer model. An integer-only accelerator hands them to the CPU, and each crossing converts a whole tensor.",
    ),
    (
        Code::NeedlessConversion,
        "needless-conversion",
        "Needless quantize and dequantize pairs",
        "One op undoes the other, which costs time and can split a delegate's partition.",
    ),
    (
        Code::HybridOp,
        "hybrid-op",
        "Hybrid ops",
        "Their weights are integers but their inputs are float, quantized anew on each run. That is fast on a CPU, but integer-only accelerators and microcontrollers do not run them.",
    ),
];

impl Code {
    pub fn all() -> impl Iterator<Item = Self> {
        CODES.iter().map(|row| row.0)
    }

    pub fn name(self) -> &'static str {
        CODES[self as usize].1
    }

    pub fn title(self) -> &'static str {
        CODES[self as usize].2
    }

    pub fn explanation(self) -> &'static str {
        CODES[self as usize].3
    }

    /// The model is broken, not just slow.
    pub fn is_fault(self) -> bool {
        self <= Self::SharedScale
    }
}

impl Serialize for Code {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub code: Code,
    pub message: String,
    /// Its index among the subject's functions. All the ops are in it.
    pub function: usize,
    pub ops: Vec<OpId>,
}

/// One module.
pub struct Subject<'s, 'p> {
    pub model: &'s Model,
    /// Each function with the ops in it that do work.
    pub functions: Vec<(OpId, Vec<OpId>)>,
    pub precision: &'s dyn Fn(OpId) -> &'p Precision,
}

/// The gravest first.
pub fn find(subject: &Subject) -> Vec<Finding> {
    let mut findings = parameters::find(subject);
    findings.extend(sharing::find(subject));
    findings.extend(precision::find(subject));
    findings.extend(conversions::find(subject));
    findings.sort_by_key(|finding| finding.code);
    findings
}

/// Such as "`add` ×3, `mul`", for the few most common kinds.
fn kinds(model: &Model, ops: &[OpId]) -> String {
    let mut counts = std::collections::BTreeMap::<&str, usize>::new();
    ops.iter().for_each(|&op| *counts.entry(ops::short_name(&model[op])).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let kind = |&(name, count): &(&str, usize)| match count {
        1 => format!("`{name}`"),
        _ => format!("`{name}` ×{count}"),
    };
    let mut listed: Vec<String> = counts.iter().take(4).map(kind).collect();
    listed.extend((counts.len() > listed.len()).then(|| "…".into()));
    listed.join(", ")
}
