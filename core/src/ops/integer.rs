//! The builtins that LiteRT runs on quantized integers under every resolver, and what their
//! kernels demand of the scales.

use crate::ir::Op;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scaling {
    /// Operands and results have any scales.
    Free,
    /// The result's step must not be far finer than an operand's.
    Bounded,
    /// Operands and results share one scale and zero point, since the op only picks values.
    Moves,
    /// As `Moves`, but the op averages values, so clipping before it differs from clipping after.
    Averages,
    /// The result has this scale and zero point in int8. In int16 it spans -1 to 1.
    Fixed(f32, i32),
    /// A sum of products of an input and constant weights, and a bias.
    Weighted,
    Lstm,
    Svdf,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntegerKernel {
    pub scaling: Scaling,
    /// It also takes int16 activations.
    pub has_int16: bool,
}

/// The ops with int8 and int16 kernels, then those with only int8. The reference resolver lacks
/// the int8 versions of `tile` and `depth_to_space`, and gets `sum` wrong, so they are left out.
const KERNELS: &[(Scaling, &str, &str)] = &[
    (
        Scaling::Free,
        "abs batch_matmul div exp gelu leaky_relu log mean mul relu relu6 rsqrt shape sqrt",
        "arg_max arg_min prelu relu_0_to_1 relu_n1_to_1 squared_difference",
    ),
    (Scaling::Bounded, "add sub", "hard_swish"),
    (
        Scaling::Moves,
        "batch_to_space_nd broadcast_to concatenation dynamic_update_slice embedding_lookup \
         expand_dims fill gather gather_nd max_pool_2d maximum minimum mirror_pad pack pad padv2 \
         reduce_max reduce_min reshape resize_nearest_neighbor reverse_v2 select select_v2 slice \
         space_to_batch_nd split split_v squeeze strided_slice topk_v2 transpose unpack",
        "space_to_depth",
    ),
    (Scaling::Averages, "average_pool_2d resize_bilinear", ""),
    (Scaling::Fixed(1.0 / 256.0, -128), "logistic softmax", ""),
    (Scaling::Fixed(1.0 / 128.0, 0), "tanh", "l2_normalization"),
    (Scaling::Fixed(1.0 / 16.0, 127), "", "log_softmax"),
    (Scaling::Weighted, "conv_2d depthwise_conv_2d fully_connected transpose_conv", ""),
    (Scaling::Lstm, "", "lstm unidirectional_sequence_lstm"),
    (Scaling::Svdf, "", "svdf"),
];

/// By the op's name in MLIR.
pub fn integer_kernel(name: &str) -> Option<IntegerKernel> {
    static TABLE: LazyLock<FxHashMap<&str, IntegerKernel>> = LazyLock::new(|| {
        let mut table = FxHashMap::default();
        for &(scaling, both, only_int8) in KERNELS {
            for (names, has_int16) in [(both, true), (only_int8, false)] {
                let kernel = IntegerKernel { scaling, has_int16 };
                table.extend(names.split_whitespace().map(|name| (name, kernel)));
            }
        }
        table
    });
    TABLE.get(name.strip_prefix("tfl.")?).copied()
}

/// The narrowest integer weights that an op's kernels take, by the type of its activations.
#[derive(Clone, Copy)]
pub struct WeightBits {
    /// None if it has no hybrid kernel.
    pub hybrid: Option<u32>,
    pub int8: u32,
    pub int16: u32,
}

pub fn weight_bits(op: &Op) -> WeightBits {
    let (hybrid, int8, int16) = match op.name.as_str() {
        "tfl.fully_connected" => (Some(2), 4, 4),
        "tfl.embedding_lookup" => (Some(2), 8, 8),
        "tfl.conv_2d" => (Some(4), 4, 8),
        "tfl.depthwise_conv_2d" => (Some(8), 4, 8),
        "tfl.transpose_conv" | "tfl.batch_matmul" => (Some(8), 8, 8),
        _ => (super::is_recurrent(op).then_some(8), 8, 8),
    };
    WeightBits { hybrid, int8, int16 }
}

impl Scaling {
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Moves | Self::Averages)
    }
}
