//! A rule as ai-edge-quantizer writes it.

use super::{Activations, Encoding, Grouping, Method, Mode, Rule};
use crate::diagnostic::Result;
use crate::fail;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const NO_QUANTIZE: &str = "no_quantize";
const FLOAT_CASTING: &str = "float_casting";
const MIN_MAX: &str = "min_max_uniform_quantize";
const METHODS: [(&str, Method); 3] =
    [(MIN_MAX, Method::MinMax), ("OCTAV", Method::Octav), ("MSE", Method::Rms)];
/// ai-edge-quantizer has these and we do not.
const LACKING: [&str; 5] = [
    "HADAMARD_ROTATION",
    "DECOMPOSED_HADAMARD_ROTATION",
    "GPTQ",
    "OSCAR",
    "dequantized_weight_recovery",
];
const BLOCK_SIZES: [u32; 4] = [32, 64, 128, 256];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule: an object with `regex`, `operation` and more")]
pub struct JsonRule {
    regex: String,
    operation: String,
    algorithm_key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    op_config: Option<OpConfig>,
    /// Our own keys. ai-edge-quantizer passes over them, and so uses `algorithm_key` alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    clip_search: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    balanced_rounding: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    spare_fragile_ops: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OpConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    activation_tensor_config: Option<TensorConfig>,
    weight_tensor_config: Option<TensorConfig>,
    compute_precision: Compute,
    explicit_dequantize: bool,
    skip_checks: bool,
    min_weight_elements: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Compute {
    #[default]
    Float,
    Integer,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum DataType {
    #[default]
    Int,
    Uint,
    Float,
}

#[derive(Serialize, Deserialize)]
struct TensorConfig {
    num_bits: u32,
    symmetric: Option<bool>,
    granularity: Option<String>,
    #[serde(default)]
    dtype: DataType,
    #[serde(default, skip_serializing)]
    block_size: u32,
    /// The parameters of an algorithm that we lack, or else misspelt keys.
    #[serde(flatten, skip_serializing)]
    others: BTreeMap<String, IgnoredAny>,
}

impl TensorConfig {
    fn new(num_bits: u32, symmetric: bool, grouping: Grouping, dtype: DataType) -> Self {
        let granularity = Some(match grouping {
            Grouping::Tensor => "TENSORWISE".into(),
            Grouping::Channel => "CHANNELWISE".into(),
            Grouping::Block(size) => format!("BLOCKWISE_{size}"),
        });
        Self {
            num_bits,
            symmetric: Some(symmetric),
            granularity,
            dtype,
            block_size: 0,
            others: BTreeMap::new(),
        }
    }

    fn grouping(&self) -> Result<Grouping> {
        let size = match self.granularity.as_deref().unwrap_or("TENSORWISE") {
            _ if self.block_size > 0 => self.block_size,
            "TENSORWISE" => return Ok(Grouping::Tensor),
            "CHANNELWISE" => return Ok(Grouping::Channel),
            other => match other.strip_prefix("BLOCKWISE_").and_then(|size| size.parse().ok()) {
                Some(size) => size,
                None => fail!(
                    "`{other}` is no granularity; use TENSORWISE, CHANNELWISE or BLOCKWISE_32"
                ),
            },
        };
        if !BLOCK_SIZES.contains(&size) {
            fail!("a block holds 32, 64, 128 or 256 elements, not {size}");
        }
        Ok(Grouping::Block(size))
    }

    fn activations(&self) -> Result<Activations> {
        if !matches!(self.num_bits, 8 | 16) || self.dtype == DataType::Float {
            fail!("activations must be integers of 8 or 16 bits");
        }
        if self.grouping()? != Grouping::Tensor {
            fail!("activations must be TENSORWISE");
        }
        let (symmetric, unsigned) = (self.symmetric.unwrap_or(true), self.dtype == DataType::Uint);
        Ok(Activations { bits: self.num_bits, symmetric, unsigned })
    }
}

impl JsonRule {
    pub fn read(self) -> Result<Rule> {
        Ok(Rule {
            mode: self.mode()?.checked()?,
            min_weight_elements: self.op_config.as_ref().map_or(0, |op| op.min_weight_elements),
            skip_checks: self.op_config.is_some_and(|config| config.skip_checks),
            lacking: LACKING.into_iter().find(|&name| name == self.algorithm_key),
            spares_fragile_ops: self.spare_fragile_ops,
            regex: self.regex,
            operation: self.operation,
        })
    }

    fn mode(&self) -> Result<Mode> {
        let key = self.algorithm_key.as_str();
        let method = match METHODS.iter().find(|(name, _)| *name == key) {
            _ if key == NO_QUANTIZE => return Ok(Mode::Float),
            Some(&(_, method)) if !self.clip_search => method,
            Some(_) => Method::Search,
            None if key == FLOAT_CASTING || LACKING.contains(&key) => Method::Search,
            None => fail!(
                "`{key}` is no algorithm; use {MIN_MAX}, OCTAV, MSE, {FLOAT_CASTING} or {NO_QUANTIZE}"
            ),
        };
        let config = self.op_config.as_ref();
        let Some((config, weights)) =
            config.and_then(|op| Some((op, op.weight_tensor_config.as_ref()?)))
        else {
            fail!("it needs an `op_config` with a `weight_tensor_config`");
        };
        let activations = config.activation_tensor_config.as_ref();
        let mut others = activations.into_iter().chain([weights]).flat_map(|of| of.others.keys());
        if let Some(other) = others.find(|other| *other != "algorithm_params")
            && !LACKING.contains(&key)
        {
            fail!("`{other}` is no key of a tensor; use num_bits, symmetric, granularity or dtype");
        }
        match (key, weights.dtype, weights.num_bits) {
            (FLOAT_CASTING, DataType::Float, 16) if activations.is_none() => return Ok(Mode::Half),
            (FLOAT_CASTING, ..) => fail!("{FLOAT_CASTING} takes FLOAT weights of 16 bits alone"),
            (_, DataType::Int, 2 | 4 | 8) => {}
            _ => fail!("weights must be INT, of 2, 4 or 8 bits; for fp16 use {FLOAT_CASTING}"),
        }
        let encoding = Encoding {
            bits: weights.num_bits,
            symmetric: weights.symmetric.unwrap_or(true),
            grouping: weights.grouping()?,
            method,
            balanced: self.balanced_rounding,
            narrow: false,
        };
        Ok(match (config.compute_precision, activations) {
            (Compute::Integer, Some(tensor)) => Mode::Static(encoding, tensor.activations()?),
            (Compute::Integer, None) => Mode::Dynamic(encoding),
            (Compute::Float, None) => Mode::WeightOnly(encoding),
            (Compute::Float, Some(_)) => {
                fail!("integer activations need `compute_precision` INTEGER")
            }
        })
    }

    pub fn write(rule: &Rule) -> Self {
        let encoding = rule.mode.encoding();
        let method = encoding.map(|encoding| encoding.method);
        let weights = match encoding {
            Some(Encoding { bits, symmetric, grouping, .. }) => {
                TensorConfig::new(bits, symmetric, grouping, DataType::Int)
            }
            None => TensorConfig::new(16, true, Grouping::Tensor, DataType::Float),
        };
        let activations = match rule.mode {
            Mode::Static(_, Activations { bits, symmetric, unsigned }) => {
                let dtype = if unsigned { DataType::Uint } else { DataType::Int };
                Some(TensorConfig::new(bits, symmetric, Grouping::Tensor, dtype))
            }
            _ => None,
        };
        let is_float = matches!(rule.mode, Mode::Half | Mode::WeightOnly(_));
        let key = match rule.mode {
            Mode::Float => NO_QUANTIZE,
            Mode::Half => FLOAT_CASTING,
            _ => METHODS.iter().find(|row| Some(row.1) == method).map_or(MIN_MAX, |row| row.0),
        };
        Self {
            regex: rule.regex.clone(),
            operation: rule.operation.clone(),
            algorithm_key: rule.lacking.unwrap_or(key).into(),
            op_config: (rule.mode != Mode::Float).then_some(OpConfig {
                activation_tensor_config: activations,
                weight_tensor_config: Some(weights),
                compute_precision: if is_float { Compute::Float } else { Compute::Integer },
                explicit_dequantize: is_float,
                skip_checks: rule.skip_checks,
                min_weight_elements: rule.min_weight_elements,
            }),
            clip_search: method == Some(Method::Search) && rule.lacking.is_none(),
            spare_fragile_ops: rule.spares_fragile_ops,
            balanced_rounding: encoding.is_some_and(|encoding| encoding.balanced),
        }
    }
}
