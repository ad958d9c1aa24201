//! A device, as data. `build.rs` includes this file too, so it uses nothing else of the crate.

use super::requirement::Requirement;
use serde::{Deserialize, Serialize};

/// The version of the format that this release writes. It reads every earlier one.
pub const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub format: u32,
    pub name: String,
    /// What ops on it are labelled with.
    pub device: String,
    /// What a sentence calls it, such as `the GPU`.
    #[serde(default)]
    pub title: Option<String>,
    /// The release and options that the rules describe.
    pub runtime: String,
    #[serde(default)]
    pub partitions: Partitioning,
    /// A graph with a tensor whose shape depends on data is refused whole.
    #[serde(default)]
    pub static_shapes_only: bool,
    #[serde(default)]
    pub weights: Weights,
    pub costs: Costs,
    /// The element types of tensors that are computed at run time. Empty for any.
    #[serde(default)]
    pub types: Vec<String>,
    /// What holds for every op, unless its rule is `exempt`.
    #[serde(default)]
    pub require: Vec<Requirement>,
    pub rules: Vec<Rule>,
}

impl Profile {
    pub fn title(&self) -> &str {
        self.title.as_ref().filter(|title| !title.is_empty()).unwrap_or(&self.device)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Partitioning {
    pub keep: Keep,
    /// The cap. None for any number.
    pub max: Option<usize>,
    /// A partition of fewer ops stays on the host.
    pub min_ops: usize,
    /// The runtime's option that sets the cap, if it has one.
    pub option: Option<String>,
}

/// Which partitions are delegated when there are more than the cap.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    /// By their number of ops.
    #[default]
    Largest,
    First,
}

/// How the device treats the ops that decode a stored weight.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weights {
    /// As any other op.
    #[default]
    Ops,
    /// It reads an f16 constant directly. The DEQUANTIZE is delegated only with the whole graph.
    ReadsF16,
    /// It decodes f16, int8 and sparse constants while loading, unless a host op reads them.
    Unpacks,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Costs {
    pub host: Speed,
    pub device: Speed,
    /// Between the host and the device. None where they share memory.
    #[serde(default)]
    pub transfer_bytes_per_us: Option<f64>,
    pub partition_us: f64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Speed {
    pub op_us: f64,
    pub float_macs_per_us: f64,
    pub quantized_macs_per_us: f64,
    /// Of operands read and results written.
    pub bytes_per_us: f64,
}

/// Ops without a rule are not supported. An op with several must meet them all.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// Names in the TFL dialect, without `tfl.`.
    pub ops: Vec<String>,
    pub custom_ops: Vec<String>,
    pub max_version: Option<i64>,
    /// The profile's own `types` and `require` do not apply.
    pub exempt: bool,
    /// The op is taken only if one that reads it is.
    pub follows_readers: bool,
    /// Besides the profile's types.
    pub operand_types: Vec<String>,
    pub result_types: Vec<String>,
    pub require: Vec<Requirement>,
}
