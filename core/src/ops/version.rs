//! TFLite's op versions. A runtime refuses a version above the one that it knows, and
//! delegates use the version to tell which forms of an op they can take.

use crate::ir::{Granularity, Model, Name, Op, Type, ValueId};

/// The version that a TFLite file gave the op.
pub const VERSION: &str = "litelens.version";

pub fn version(model: &Model, op: &Op) -> i64 {
    op.int(VERSION).unwrap_or_else(|| required_version(model, op))
}

/// Per op, `condition=version` pairs of which the first that holds wins; otherwise 1. A condition
/// joins tests with `+`. A bare type tests operand 0, `1:int4` operand 1, and `out:int8` result 0.
/// Other words are in [`holds`], or name an attribute that is set.
const RULES: &[(&str, &str)] = &[
    (
        "conv_2d",
        "int16+1:int8+2:int32=8 grouped=6 int16=4 int8+1:int8=3 int8+1:int4=7 hybrid+per_axis=5 hybrid=2",
    ),
    (
        "depthwise_conv_2d",
        "int16=5 hybrid+per_axis=6 hybrid=4 int8+1:int8=3 int8+1:int4=7 dilated=2",
    ),
    (
        "fully_connected",
        "1:int2=14 int16+1:int4=13 hybrid+per_axis=12 int16+1:int8+2:int32=11 sparse=8 int16=7 \
         two_operands=6 keep_num_dims=5 int8+1:int8+out:int8=4 int8+1:int4=10 \
         hybrid+asymmetric_quantize_inputs=9 hybrid=3 shuffled=2",
    ),
    ("transpose_conv", "int16+1:int8+3:int32=5 activated=4 biased=3 1:int8=2"),
    ("batch_matmul", "int16=3 int8=2 hybrid+asymmetric_quantize_inputs=4"),
    ("embedding_lookup", "1:int4=4 per_axis=4 1:int2=5"),
    ("dequantize", "f8=9 uint4=8 int2=7 int4=6 int16=3 f16=3 int8+per_axis=5 int8=2"),
    ("quantize", "uint4=5 out:uint4=5 int4=4 out:int4=4 per_axis=3 out:int16=2"),
    ("add", "f16=6 int16+plain=5 int64=4 int16=3 int8=2"),
    ("sub", "int16=5 int64=4 wide_broadcast=3 int8=2"),
    ("mul", "f16=8 int16+plain=7 uint32=7 complex64=6 int64=5 int16=4 amplifies=3 int8=2"),
    ("div", "wide_broadcast=2"),
    ("maximum minimum", "int16=4 wide_broadcast=3 int8=2"),
    (
        "average_pool_2d max_pool_2d mean mirror_pad reduce_max reduce_min relu6 rsqrt tanh \
         logistic less greater_equal",
        "int16=3 int8=2",
    ),
    (
        "space_to_depth depth_to_space sum log_softmax greater less_equal squared_difference",
        "int8=2",
    ),
    ("exp log sqrt reduce_prod floor_mod", "int8=2 int16=2"),
    ("softmax", "f16=4 int16=3 int8=2"),
    ("relu", "int16=3 int8=2 uint8=2"),
    ("gelu", "f16=3 int8=2 uint8=2"),
    ("abs", "int32=5 int16+plain=4 int16=3 int8=2 uint8=2"),
    ("leaky_relu", "int16=2"),
    ("sin cos", "f16=2"),
    ("sign", "int32=2"),
    ("floor_div", "int16=3 int8=3 f32=2"),
    ("l2_normalization", "out:int8=2"),
    ("fake_quant", "narrow_range=2"),
    ("equal", "int16=5 string=3 int8=2"),
    ("not_equal", "int16=4 string=3 int8=2"),
    ("concatenation", "f8=7 f16=6 int4=5 uint32=4 int16=3 int8=2"),
    ("pack", "f8=5 int8=2 int16=3 uint32=4"),
    ("unpack", "f8=6 int8=2 uint8=2 bool=3 int16=4 f16=5 bf16=5"),
    ("split", "1:f8=5 1:int16=4 1:int32=3 1:int8=2"),
    ("split_v", "f8=3 int8=2"),
    ("pad padv2", "f8=6 bool=5 rank>4=4 int16=3 int8=2"),
    ("transpose", "f16=9 rank>6=8 bf16=8 int4=7 rank>5=6 int16=5 rank>4=4 bool=3 int8=2"),
    ("slice", "f16=8 int4=7 uint32=6 rank>4=5 int16=4 string=3 int8=2"),
    (
        "strided_slice",
        "offset=8 uint32=7 ellipsis_mask=6 new_axis_mask=6 string=5 rank>4=4 bool=3 int8=2",
    ),
    ("gather", "f8=8 int4=7 1:int16=6 batch_dims=5 int16=4 bool=3 int8=2"),
    ("gather_nd", "f8=6 bool=5 1:int16=4 int16=3 string=2"),
    ("dynamic_update_slice", "bf16=6 int4=5 int16=4 f16=3 2:int64=2"),
    ("resize_bilinear", "int16=4 half_pixel_centers=3 int8=2"),
    ("resize_nearest_neighbor", "int16=4 half_pixel_centers=3 align_corners=3 int8=2"),
    ("space_to_batch_nd batch_to_space_nd", "int16=4 rank>4=3 rank<4=3 int8=2"),
    ("reverse_v2", "f8=4 int8=3 bool=2"),
    ("tile", "int8=3 string=2"),
    ("squeeze", "string=2"),
    ("broadcast_to", "f8=4 int8=3 int16=3 =2"),
    ("fill", "1:f8=5 1:f16=4 1:int8=3 1:int16=3 1:bool=2 1:string=2"),
    ("range", "int64=2"),
    ("sparse_to_dense", "2:int8=3 2:uint8=3 2:int64=2"),
    ("arg_max arg_min", "bool=3 int8=2"),
    ("topk_v2", "int16=3 1:int16=3 int8=2"),
    ("select", "uint32=4 any_rank>4=3 int8=2"),
    ("select_v2", "uint32=2"),
    ("where", "bool=1 =2"),
    (
        "cast",
        "f8=9 out:f8=9 int2=8 out:int2=8 uint4=8 out:uint4=8 bf16=7 out:bf16=7 int4=6 f64=5 \
         out:f64=5 f16=5 out:f16=5 uint16=4 out:uint16=4 int8=3 out:int8=3 uint32=2 out:uint32=2",
    ),
    ("svdf", "int8=3 hybrid+asymmetric_quantize_inputs=4 hybrid=2"),
    (
        "rnn unidirectional_sequence_rnn bidirectional_sequence_rnn bidirectional_sequence_lstm",
        "hybrid+asymmetric_quantize_inputs=3 hybrid=2",
    ),
    ("lstm", "int16+2:int8=5 f32+2:int8+asymmetric_quantize_inputs=4 f32+2:int8=3"),
    ("basic_lstm", "=2"),
    (
        "unidirectional_sequence_lstm",
        "int16+2:int8=5 diagonal_recurrent_tensors=4 f32+2:int8+asymmetric_quantize_inputs=3 f32+2:int8=2",
    ),
];

/// The lowest version that supports the op's types and options.
pub fn required_version(model: &Model, op: &Op) -> i64 {
    use std::sync::LazyLock;
    static BY_OP: LazyLock<rustc_hash::FxHashMap<&str, Vec<Rule>>> = LazyLock::new(|| {
        RULES
            .iter()
            .flat_map(|&(ops, rules)| ops.split(' ').map(move |op| (op, parse(rules))))
            .collect()
    });
    let Some(rules) = op.name.strip_prefix("tfl.").and_then(|name| BY_OP.get(name)) else {
        return 1;
    };
    let elements: Vec<Name> =
        op.operands.iter().take(4).map(|&value| model[value].ty.element_label()).collect();
    let applies = |rule: &&Rule| rule.tests.iter().all(|&test| holds(model, op, &elements, test));
    rules.iter().find(applies).map_or(1, |rule| rule.version)
}

/// A test's text, and its parts before and after a `:` or `>`.
type Test = (&'static str, Option<(&'static str, &'static str)>);

struct Rule {
    tests: Vec<Test>,
    version: i64,
}

fn parse(rules: &'static str) -> Vec<Rule> {
    let rule = |text: &'static str| {
        let (tests, version) = text.split_once('=')?;
        let tests = tests.split('+').map(|test| (test, test.split_once([':', '>']))).collect();
        Some(Rule { tests, version: version.parse().ok()? })
    };
    rules.split(' ').filter_map(rule).collect()
}

fn holds(model: &Model, op: &Op, elements: &[Name], (test, parts): Test) -> bool {
    let operand = |index: usize| op.operands.get(index).map(|&value| &model[value].ty);
    let result = op.results.first().map(|&value| &model[value].ty);
    let is =
        |element: &str, name: &str| element == name || (name == "f8" && element.starts_with(name));
    let has = |index: usize, name| elements.get(index).is_some_and(|element| is(element, name));
    let rank = |index| operand(index).and_then(Type::rank).unwrap_or(0);
    let scale = |ty: Option<&Type>| ty?.quantized()?.scales.as_ref()?.scales.first().copied();
    let channels = |index| operand(index)?.shape()?.get(3).copied().filter(|&size| size > 0);
    let is_per_axis = |&value: &ValueId| {
        let scales = model[value].ty.quantized().and_then(|quantized| quantized.scales.as_ref());
        scales.is_some_and(|scales| scales.granularity != Granularity::Tensor)
    };
    match test {
        "" => true,
        "hybrid" => has(0, "f32") && has(1, "int8"),
        "plain" => operand(0).is_some_and(|ty| ty.quantized().is_none()),
        "per_axis" => op.operands.iter().chain(&op.results).any(is_per_axis),
        "grouped" => channels(0).zip(channels(1)).is_some_and(|(input, filter)| input != filter),
        "dilated" => {
            ["dilation_h_factor", "dilation_w_factor"].iter().any(|key| op.int(key) > Some(1))
        }
        "sparse" => op
            .operands
            .get(1)
            .and_then(|&weights| model.producer(weights)?.attr("s_param"))
            .is_some(),
        "two_operands" => op.operands.len() == 2,
        "shuffled" => op.text("weights_format").is_some_and(|format| format != "DEFAULT"),
        "activated" => super::fused_activation(op).is_some(),
        "biased" => operand(3).is_some_and(|bias| !bias.is_none()),
        "amplifies" => scale(operand(0))
            .zip(scale(operand(1)))
            .zip(scale(result))
            .is_some_and(|((a, b), out)| a * b >= out),
        "wide_broadcast" => {
            rank(0).max(rank(1)) > 4 && operand(0).map(Type::shape) != operand(1).map(Type::shape)
        }
        "rank<4" => rank(0) < 4,
        "any_rank>4" => (0..op.operands.len()).any(|index| rank(index) > 4),
        _ => match parts {
            Some(("rank", least)) => least.parse().is_ok_and(|least: usize| rank(0) > least),
            Some(("out", name)) => result.is_some_and(|ty| is(&ty.element_label(), name)),
            Some((index, name)) => index.parse().is_ok_and(|index| has(index, name)),
            None => has(0, test) || op.int(test).is_some_and(|value| value != 0),
        },
    }
}
