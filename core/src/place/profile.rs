//! A device, as data.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    /// What ops on it are labelled with.
    pub device: String,
    /// The release and options that the rules describe.
    pub runtime: String,
    /// The largest this many partitions are delegated.
    pub max_partitions: usize,
    pub max_rank: usize,
    /// A graph with a tensor whose shape depends on data is refused whole.
    pub static_shapes_only: bool,
    /// An op reads an f16 constant directly, without the DEQUANTIZE in front of it.
    pub reads_f16_weights: bool,
    /// The element types of tensors that are computed at run time.
    pub types: Vec<String>,
    pub rules: Vec<Rule>,
}

/// Ops without a rule are not supported.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// Names in the TFL dialect, without `tfl.`.
    pub ops: Vec<String>,
    pub custom_ops: Vec<String>,
    pub max_version: Option<i64>,
    /// Besides the profile's types.
    pub operand_types: Vec<String>,
    pub result_types: Vec<String>,
    pub require: Vec<Requirement>,
}

/// A lone `usize` is an operand. A requirement on what the op does not have, or on a shape that
/// the file does not give, is met.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    /// The allowed numbers of operands.
    Operands(Vec<usize>),
    /// The least and the most operands that are not constant.
    RuntimeOperands(usize, usize),
    Constant(usize),
    NotConstant(usize),
    Rank(usize, Vec<usize>),
    /// -1 stands for any size.
    Shape(usize, Vec<Vec<i64>>),
    OperandType(usize, Vec<String>),
    /// The allowed pairs of operand and result type, as `from>to`.
    Converts(Vec<String>),
    /// Values as they are shown: `1`, `0.5`, `REFLECT`.
    Attribute(String, Vec<String>),
    AttributeNot(String, String),
    /// The result has one reader, which is one of these ops and gives floats.
    OnlyFeedsFloat(Vec<String>),
    /// A boolean that becomes float comes from an op, and has one reader, as does the result.
    PrivateBool,
    /// Operands of different ranks are a vector, or rank 4 with one of a few smaller shapes.
    SimpleBroadcast,
    /// Each branch is a scalar or has the result's shape, and is constant if it has rank 2.
    SelectShapes,
    /// The result has `depth_multiplier` channels for each of the input's.
    DepthMultiplierFits,
}
