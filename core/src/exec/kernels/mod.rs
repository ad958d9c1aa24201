//! One kernel per op, and the table that names them.

mod activation;
mod binary;
mod conv;
mod dense;
mod gather;
mod generate;
mod lstm;
mod normalize;
mod pad;
mod pooling;
mod recurrent;
mod reduce;
mod resize;
mod resource;
mod scatter;
mod search;
mod shape;
mod signal;
mod slice;
mod table;
mod transposed;
mod unary;
mod weights;
mod window;

pub use resource::Table;
pub use window::Sweep;

use super::call::{Call, Operands, Prepared};
use super::{Tensor, edge};
use crate::diagnostic::Result;
use binary::{arithmetic, compare};
use pooling::Pooling;
use reduce::Reduction;
use unary::{map, map_ints_too, vectorized};

#[derive(Clone, Copy)]
pub struct Kernel {
    body: Body,
    pub preparation: Option<Preparation>,
    /// The runtime works on its stored integers, as if operands and results had one scale.
    keeps_storage: bool,
}

#[derive(Clone, Copy)]
enum Body {
    One(fn(&mut Call) -> Result<Tensor>),
    Many(fn(&mut Call) -> Result<Vec<Tensor>>),
}

/// Runs once if the operands that it reads are constant, and otherwise before each call.
#[derive(Clone, Copy)]
pub struct Preparation {
    pub reads: fn(usize) -> bool,
    pub run: fn(&Operands) -> Result<Prepared>,
}

fn one(body: fn(&mut Call) -> Result<Tensor>) -> Kernel {
    Kernel { body: Body::One(body), preparation: None, keeps_storage: false }
}

fn many(body: fn(&mut Call) -> Result<Vec<Tensor>>) -> Kernel {
    Kernel { body: Body::Many(body), preparation: None, keeps_storage: false }
}

fn moves(body: fn(&mut Call) -> Result<Tensor>) -> Kernel {
    one(body).keeping_storage()
}

impl Kernel {
    fn keeping_storage(self) -> Self {
        Self { keeps_storage: true, ..self }
    }

    fn after(self, run: fn(&Operands) -> Result<Prepared>, reads: fn(usize) -> bool) -> Self {
        Self { preparation: Some(Preparation { reads, run }), ..self }
    }

    pub fn run(&self, call: &mut Call) -> Result<Vec<Tensor>> {
        if self.keeps_storage {
            reinterpret(call)?;
        }
        match self.body {
            Body::One(body) => Ok(vec![body(call)?]),
            Body::Many(body) => body(call),
        }
    }
}

/// Reads each operand's stored integers by the result's scale, where that is another.
fn reinterpret(operands: &mut Operands) -> Result<()> {
    let result = operands.result_type()?;
    for (tensor, ty) in operands.tensors.iter_mut().zip(&operands.node.operand_types) {
        let differs = edge::grid(ty).is_some() && edge::scales(ty) != edge::scales(result);
        if let Some(tensor) =
            tensor.as_mut().filter(|_| differs && ty.storage() == result.storage())
        {
            *tensor = tensor.stored(ty)?.conform(result)?;
        }
    }
    Ok(())
}

pub fn find(op_name: &str) -> Option<Kernel> {
    let name = op_name.strip_prefix("tfl.")?;
    with_weights(name)
        .or_else(|| elementwise(name))
        .or_else(|| moving(name))
        .or_else(|| other(name))
}

fn with_weights(name: &str) -> Option<Kernel> {
    let after_input = |index| index > 0;
    Some(match name {
        "conv_2d" => one(conv::conv_2d).after(conv::prepare_2d, after_input),
        "conv_3d" => one(conv::conv_3d).after(conv::prepare_3d, after_input),
        "depthwise_conv_2d" => one(conv::depthwise).after(conv::prepare_depthwise, after_input),
        "transpose_conv" => one(transposed::conv).after(transposed::prepare, |at| at % 2 == 1),
        "fully_connected" => one(dense::fully_connected).after(dense::prepare, after_input),
        "batch_matmul" => one(dense::batch_matmul).after(dense::prepare_batches, after_input),
        "lstm" | "unidirectional_sequence_lstm" => {
            one(lstm::lstm).after(lstm::prepare, |at| !matches!(at, 0 | 18 | 19))
        }
        "bidirectional_sequence_lstm" => {
            many(lstm::bidirectional).after(lstm::prepare_bidirectional, |at| matches!(at, 1..=34))
        }
        "rnn" | "unidirectional_sequence_rnn" => {
            one(recurrent::rnn).after(recurrent::prepare_rnn, |at| matches!(at, 1..=3))
        }
        "bidirectional_sequence_rnn" => many(recurrent::bidirectional_rnn)
            .after(recurrent::prepare_bidirectional_rnn, |at| matches!(at, 1..=3 | 5..=7)),
        "svdf" => one(recurrent::svdf).after(recurrent::prepare_svdf, |at| matches!(at, 1..=3)),
        _ => return None,
    })
}

fn elementwise(name: &str) -> Option<Kernel> {
    use activation::Activation::{self, Clamp};
    use rten_vecmath::{Elu, Sigmoid, Tanh};
    Some(match name {
        "add" => one(binary::add),
        "sub" => one(|call| arithmetic(call, |a, b| a - b, |a, b| Some(a.wrapping_sub(b)))),
        "mul" => one(binary::mul),
        "div" => one(|call| arithmetic(call, |a, b| a / b, i64::checked_div)),
        "floor_div" => one(|call| arithmetic(call, |a, b| (a / b).floor(), binary::floor_div)),
        "floor_mod" => one(binary::floor_mod),
        "pow" => one(|call| arithmetic(call, f32::powf, binary::power)),
        "maximum" => {
            moves(|call| arithmetic(call, |a, b| if a > b { a } else { b }, |a, b| Some(a.max(b))))
        }
        "minimum" => {
            moves(|call| arithmetic(call, |a, b| if a < b { a } else { b }, |a, b| Some(a.min(b))))
        }
        "squared_difference" => one(|call| {
            arithmetic(
                call,
                |a, b| (a - b) * (a - b),
                |a, b| Some(a.wrapping_sub(b).wrapping_pow(2)),
            )
        }),
        "atan2" => one(|call| binary::floats(call, f32::atan2)),
        "prelu" => {
            one(|call| binary::floats(call, |x, alpha| if x >= 0.0 { x } else { x * alpha }))
        }
        "logical_and" => one(|call| binary::ints(call, |a, b| Some(a & b))),
        "logical_or" => one(|call| binary::ints(call, |a, b| Some(a | b))),
        "bitwise_xor" => one(|call| binary::ints(call, |a, b| Some(a ^ b))),
        "right_shift" => one(|call| binary::ints(call, |a, b| Some(a >> b.clamp(0, 63)))),
        "equal" => one(|call| compare(call, |order| order.is_some_and(|order| order.is_eq()))),
        "not_equal" => one(|call| compare(call, |order| order.is_none_or(|order| order.is_ne()))),
        "less" => one(|call| compare(call, |order| order.is_some_and(|order| order.is_lt()))),
        "less_equal" => one(|call| compare(call, |order| order.is_some_and(|order| order.is_le()))),
        "greater" => one(|call| compare(call, |order| order.is_some_and(|order| order.is_gt()))),
        "greater_equal" => {
            one(|call| compare(call, |order| order.is_some_and(|order| order.is_ge())))
        }
        "add_n" => one(binary::add_n),
        "select" => moves(|call| binary::select(call, true)),
        "select_v2" => moves(|call| binary::select(call, false)),

        "relu" => one(|call| Activation::RELU.of(call.take(0)?)),
        "relu6" => one(|call| Activation::RELU6.of(call.take(0)?)),
        "relu_n1_to_1" => one(|call| Activation::RELU_N1_TO_1.of(call.take(0)?)),
        "relu_0_to_1" => one(|call| Clamp(super::math::Bounds(0.0, 1.0)).of(call.take(0)?)),
        "leaky_relu" => one(unary::leaky_relu),
        "hard_swish" => one(|call| map(call, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0)),
        "gelu" => one(unary::gelu),
        "elu" => one(|call| vectorized(call, &Elu { alpha: 1.0 })),
        "logistic" => one(|call| vectorized(call, &Sigmoid {})),
        "tanh" => one(|call| vectorized(call, &Tanh {})),
        "exp" => one(unary::exp),
        "log" => one(unary::log),
        "sin" => one(|call| map(call, f32::sin)),
        "cos" => one(|call| map(call, f32::cos)),
        "sqrt" => one(|call| map(call, f32::sqrt)),
        "rsqrt" => one(unary::rsqrt),
        "floor" => one(|call| map(call, f32::floor)),
        "ceil" => one(|call| map(call, f32::ceil)),
        "round" => one(|call| map(call, f32::round_ties_even)),
        "abs" => one(|call| map_ints_too(call, f32::abs, i64::wrapping_abs)),
        "neg" => one(|call| map_ints_too(call, |x| -x, i64::wrapping_neg)),
        "square" => one(|call| map_ints_too(call, |x| x * x, |x| x.wrapping_mul(x))),
        "sign" => {
            one(|call| map_ints_too(call, |x| f32::from(x > 0.0) - f32::from(x < 0.0), i64::signum))
        }
        "logical_not" => one(|call| map_ints_too(call, |x| x, |x| x ^ 1)),
        // The change of type at the op's edge is all that these do.
        "quantize" | "dequantize" | "densify" => one(|call| call.take(0)),
        "cast" => one(unary::cast),
        "bitcast" => one(unary::bitcast),
        "fake_quant" => one(unary::fake_quant),
        "bucketize" => one(unary::bucketize),
        _ => return None,
    })
}

fn moving(name: &str) -> Option<Kernel> {
    Some(match name {
        "reshape" => moves(shape::reshape),
        "squeeze" => moves(shape::squeeze),
        "expand_dims" => moves(shape::expand_dims),
        "transpose" => moves(shape::transpose),
        "broadcast_to" => moves(|call| call.input(0)?.broadcast(&call.sizes(1)?)),
        "tile" => moves(shape::tile),
        "reverse_v2" => moves(shape::reverse),
        "depth_to_space" => moves(shape::depth_to_space),
        "space_to_depth" => moves(shape::space_to_depth),
        "batch_to_space_nd" => moves(pad::batch_to_space),
        "space_to_batch_nd" => moves(pad::space_to_batch),
        "pad" | "padv2" => moves(pad::pad),
        "mirror_pad" => moves(pad::mirror_pad),
        "dilate" => moves(pad::dilate),
        "concatenation" => one(slice::concatenation),
        "pack" => moves(slice::pack),
        "unpack" => many(slice::unpack).keeping_storage(),
        "split" => many(slice::split).keeping_storage(),
        "split_v" => many(slice::split_v).keeping_storage(),
        "slice" => moves(slice::slice),
        "strided_slice" => moves(slice::strided_slice),
        "dynamic_update_slice" => moves(slice::dynamic_update_slice),
        "gather" => moves(gather::gather),
        "gather_nd" => moves(gather::gather_nd),
        "embedding_lookup" => moves(gather::embedding_lookup),
        "reverse_sequence" => moves(gather::reverse_sequence),
        "scatter_nd" => moves(scatter::scatter_nd),
        "sparse_to_dense" => moves(scatter::sparse_to_dense),
        "matrix_diag" => moves(scatter::matrix_diag),
        "matrix_set_diag" => moves(scatter::matrix_set_diag),
        "resize_bilinear" => moves(resize::bilinear),
        "resize_nearest_neighbor" => moves(resize::nearest),
        "fill" => moves(|call| call.input(1)?.broadcast(&call.sizes(0)?)),
        _ => return None,
    })
}

fn other(name: &str) -> Option<Kernel> {
    Some(match name {
        "average_pool_2d" => moves(|call| pooling::pool(call, Pooling::Average)),
        "max_pool_2d" => moves(|call| pooling::pool(call, Pooling::Max)),
        "l2_pool_2d" => one(|call| pooling::pool(call, Pooling::L2)),
        "mean" => one(reduce::mean),
        "sum" => one(|call| reduce::reduce(call, Reduction::Sum)),
        "reduce_prod" => one(|call| reduce::reduce(call, Reduction::Product)),
        "reduce_max" | "reduce_any" => moves(|call| reduce::reduce(call, Reduction::Max)),
        "reduce_min" | "reduce_all" => moves(|call| reduce::reduce(call, Reduction::Min)),
        "cumsum" => one(reduce::cumsum),
        "segment_sum" | "unsorted_segment_sum" => {
            one(|call| scatter::segments(call, Reduction::Sum))
        }
        "unsorted_segment_prod" => one(|call| scatter::segments(call, Reduction::Product)),
        "unsorted_segment_max" => one(|call| scatter::segments(call, Reduction::Max)),
        "unsorted_segment_min" => one(|call| scatter::segments(call, Reduction::Min)),
        "softmax" => one(normalize::softmax),
        "log_softmax" => one(normalize::log_softmax),
        "l2_normalization" => one(normalize::l2),
        "local_response_normalization" => one(normalize::local_response),
        "arg_max" => one(|call| search::arg_extreme(call, std::cmp::Ordering::Greater)),
        "arg_min" => one(|call| search::arg_extreme(call, std::cmp::Ordering::Less)),
        "topk_v2" => many(search::top_k).keeping_storage(),
        "where" => one(search::nonzero),
        "unique" => many(search::unique),
        "non_max_suppression_v4" | "non_max_suppression_v5" => many(search::non_max_suppression),
        "shape" => one(generate::shape),
        "rank" => one(|call| Ok(Tensor::scalar(call.input(0)?.rank() as i64))),
        "broadcast_args" => one(generate::broadcast_args),
        "zeros_like" => one(|call| call.input(0)?.zero().broadcast(call.input(0)?.shape())),
        "range" => one(generate::range),
        "one_hot" => one(generate::one_hot),
        "rfft2d" => one(signal::rfft2d),
        "real" => one(|call| signal::part(call, |[real, _]| real)),
        "imag" => one(|call| signal::part(call, |[_, imaginary]| imaginary)),
        "complex_abs" => one(|call| signal::part(call, |[real, imaginary]| real.hypot(imaginary))),
        "var_handle" => one(resource::var_handle),
        "read_variable" => one(resource::read_variable),
        "assign_variable" => many(resource::assign_variable),
        "hashtable" => one(|call| Tensor::vector(vec![call.int("table_id", 0)])),
        "hashtable_import" => many(resource::import),
        "hashtable_find" => one(resource::find),
        "hashtable_size" => one(resource::size),
        _ => return None,
    })
}
