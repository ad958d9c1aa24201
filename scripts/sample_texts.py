"""The MLIR samples. Their weights are random."""

from collections.abc import Callable

import numpy as np


def floats(rng: np.random.Generator, *shape: int) -> str:
    """A dense attribute with its type."""
    values = rng.normal(0, 0.2, shape).astype(np.float32)
    return f'dense<"0x{values.tobytes().hex().upper()}"> : tensor<{"x".join(map(str, shape))}xf32>'


def int8s(rng: np.random.Generator, *shape: int) -> str:
    values = np.clip(rng.normal(0, 40, shape), -127, 127).astype(np.int8)
    return f'dense<"0x{values.tobytes().hex().upper()}"> : tensor<{"x".join(map(str, shape))}xi8>'


def window(stride: int, activation: str = "RELU6") -> str:
    return (
        f'dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, padding = "SAME", '
        f"stride_h = {stride} : i32, stride_w = {stride} : i32, "
        f'fused_activation_function = "{activation}"'
    )


def tac(device: str, inference_type: str) -> str:
    return f'tac.device = "{device}", tac.inference_type = "{inference_type}"'


DENSE = 'fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"'


def tac_placement(rng: np.random.Generator) -> str:
    return f"""\
// Annotated as TAC does it: a float stem on the GPU, an int8 branch on the CPU, and a hybrid head.
!q = !quant.uniform<i8:f32, 0.0235:-128>
!w = !quant.uniform<i8<-127:127>:f32, 0.004>
!b = !quant.uniform<i32:f32, 0.000094>
func.func @main(%image: tensor<1x32x32x3xf32>) -> tensor<1x10xf32> {{
  %filter = "tfl.pseudo_const"() {{value = {floats(rng, 8, 3, 3, 3)}}} : () -> tensor<8x3x3x3xf32>
  %bias = "tfl.pseudo_const"() {{value = dense<0.1> : tensor<8xf32>}} : () -> tensor<8xf32>
  %stem = "tfl.conv_2d"(%image, %filter, %bias) {{{tac("GPU", "FLOAT")}, {window(2)}}} : (tensor<1x32x32x3xf32>, tensor<8x3x3x3xf32>, tensor<8xf32>) -> tensor<1x16x16x8xf32>
  %gate = "tfl.logistic"(%stem) {{{tac("GPU", "FLOAT")}}} : (tensor<1x16x16x8xf32>) -> tensor<1x16x16x8xf32>
  %small = "tfl.quantize"(%stem) {{{tac("GPU", "FLOAT")}, qtype = tensor<1x16x16x8x!q>}} : (tensor<1x16x16x8xf32>) -> tensor<1x16x16x8x!q>
  %qfilter = "tfl.pseudo_qconst"() {{qtype = tensor<8x3x3x8x!w>, value = {int8s(rng, 8, 3, 3, 8)}}} : () -> tensor<8x3x3x8x!w>
  %qbias = "tfl.pseudo_qconst"() {{qtype = tensor<8x!b>, value = dense<500> : tensor<8xi32>}} : () -> tensor<8x!b>
  %branch = "tfl.conv_2d"(%small, %qfilter, %qbias) {{{tac("CPU", "QUANTIZED_INT8")}, {window(1)}}} : (tensor<1x16x16x8x!q>, tensor<8x3x3x8x!w>, tensor<8x!b>) -> tensor<1x16x16x8x!q>
  %sum = "tfl.add"(%branch, %small) {{{tac("CPU", "QUANTIZED_INT8")}, fused_activation_function = "NONE"}} : (tensor<1x16x16x8x!q>, tensor<1x16x16x8x!q>) -> tensor<1x16x16x8x!q>
  %wide = "tfl.dequantize"(%sum) {{{tac("CPU", "QUANTIZED_INT8")}}} : (tensor<1x16x16x8x!q>) -> tensor<1x16x16x8xf32>
  %gated = tfl.mul %wide, %gate {{{tac("GPU", "FLOAT")}, fused_activation_function = "NONE"}} : tensor<1x16x16x8xf32>
  %axes = arith.constant dense<[1, 2]> : tensor<2xi32>
  %pooled = "tfl.mean"(%gated, %axes) {{{tac("GPU", "FLOAT")}, keep_dims = false}} : (tensor<1x16x16x8xf32>, tensor<2xi32>) -> tensor<1x8xf32>
  %weights = "tfl.pseudo_qconst"() {{qtype = tensor<10x8x!w>, value = {int8s(rng, 10, 8)}}} : () -> tensor<10x8x!w>
  %none = "tfl.no_value"() {{value}} : () -> none
  %logits = "tfl.fully_connected"(%pooled, %weights, %none) {{{tac("CPU", "HYBRID")}, {DENSE}}} : (tensor<1x8xf32>, tensor<10x8x!w>, none) -> tensor<1x10xf32>
  %scores = "tfl.softmax"(%logits) {{{tac("GPU", "FLOAT")}, beta = 1.0 : f32}} : (tensor<1x10xf32>) -> tensor<1x10xf32>
  func.return %scores : tensor<1x10xf32>
}}
"""


def gpu_blocker(rng: np.random.Generator) -> str:
    return f"""\
// The GPU takes softmax only with beta = 1. Change it below, and the ops after it come back.
!map = tensor<1x16x16x8xf32>
func.func @main(%image: tensor<1x32x32x3xf32>) -> tensor<1x8xf32> {{
  %filter = arith.constant {floats(rng, 8, 3, 3, 3)}
  %taps = arith.constant {floats(rng, 1, 3, 3, 8)}
  %bias = arith.constant dense<0.1> : tensor<8xf32>
  %axes = arith.constant dense<[1, 2]> : tensor<2xi32>
  %stem = "tfl.conv_2d"(%image, %filter, %bias) {{{window(2)}}} : (tensor<1x32x32x3xf32>, tensor<8x3x3x3xf32>, tensor<8xf32>) -> !map
  %mixed = "tfl.depthwise_conv_2d"(%stem, %taps, %bias) {{depth_multiplier = 1 : i32, {window(1, "NONE")}}} : (!map, tensor<1x3x3x8xf32>, tensor<8xf32>) -> !map
  %features = "tfl.hard_swish"(%mixed) : (!map) -> !map
  %attention = "tfl.softmax"(%features) {{beta = 2.0 : f32}} : (!map) -> !map
  %weighted = tfl.mul %attention, %stem {{fused_activation_function = "NONE"}} : !map
  %pooled = "tfl.mean"(%weighted, %axes) {{keep_dims = false}} : (!map, tensor<2xi32>) -> tensor<1x8xf32>
  func.return %pooled : tensor<1x8xf32>
}}
"""


def tpu_replicate(_: np.random.Generator) -> str:
    return """\
// Two replicas. Each core's launch names an alias, which `replicate` resolves to real devices.
!batch = tensor<64x128xf32>
func.func @main(%left: !batch, %right: !batch, %kernel: tensor<128x128xf32>) -> !batch {
  %0:2 = tf_device.replicate([%left, %right] as %shard: !batch) {n = 2 : i32, devices = {
      CORE = ["/job:worker/replica:0/task:0/device:TPU:0", "/job:worker/replica:0/task:0/device:TPU:1"]}} {
    %clean = "tf_device.launch"() ({
      %checked = "tf.CheckNumerics"(%shard) {message = "input"} : (!batch) -> !batch
      tf_device.return %checked : !batch
    }) {device = "/job:worker/replica:0/task:0/device:CPU:0"} : () -> !batch
    %hidden = "tf_device.launch"() ({
      %product = "tf.MatMul"(%clean, %kernel) : (!batch, tensor<128x128xf32>) -> !batch
      %active = "tf.Relu"(%product) : (!batch) -> !batch
      %sum = "tf.AddV2"(%active, %clean) : (!batch, !batch) -> !batch
      tf_device.return %sum : !batch
    }) {device = "CORE"} : () -> !batch
    tf_device.return %hidden : !batch
  }
  %total = "tf.AddV2"(%0#0, %0#1) {device = "/job:localhost/replica:0/task:0/device:CPU:0"} : (!batch, !batch) -> !batch
  func.return %total : !batch
}
"""


def executor_loop(_: np.random.Generator) -> str:
    return """\
// A TensorFlow 1 loop that doubles a number until it reaches 100.
!x = tensor<f32>
func.func @main(%start: !x) -> !x {
  %result = tf_executor.graph {
    %entered:2 = tf_executor.Enter %start frame "doubling" : !x
    %next:3 = tf_executor.NextIteration.Source : !x
    %current:3 = tf_executor.Merge %entered#0, %next#0 : !x
    %limit:2 = tf_executor.island(%current#2) wraps "tf.Const"() {value = dense<100.0> : tensor<f32>} : () -> !x
    %below:2 = tf_executor.island wraps "tf.Less"(%current#0, %limit#0) {device = "/device:CPU:0"} : (!x, !x) -> tensor<i1>
    %condition:2 = tf_executor.LoopCond %below#0 : tensor<i1>
    %branch:3 = tf_executor.Switch %current#0, %condition#0 : !x
    %doubled:2 = tf_executor.island wraps "tf.AddV2"(%branch#1, %branch#1) {device = "/device:GPU:0"} : (!x, !x) -> !x
    tf_executor.NextIteration.Sink [%next#1] %doubled#0 : !x
    %done:2 = tf_executor.Exit %branch#0 : !x
    tf_executor.fetch %done#0 : !x
  }
  func.return %result : !x
}
"""


def quantized_stablehlo(rng: np.random.Generator) -> str:
    return f"""\
// An int8 layer, then a hybrid one and a float one. No op names a device, so colour shows type.
!q = !quant.uniform<i8:f32, 0.05:-3>
!w = !quant.uniform<i8<-127:127>:f32, 0.004>
!sum = !quant.uniform<i32:f32, 0.0002>
func.func @main(%x: tensor<4x16xf32>) -> tensor<4xf32> {{
  %small = stablehlo.uniform_quantize %x : (tensor<4x16xf32>) -> tensor<4x16x!q>
  %w1 = stablehlo.constant() {{value = {int8s(rng, 16, 16)}}} : () -> tensor<16x16x!w>
  %first = stablehlo.dot_general %small, %w1, contracting_dims = [1] x [0] : (tensor<4x16x!q>, tensor<16x16x!w>) -> tensor<4x16x!sum>
  %wide = stablehlo.uniform_dequantize %first : (tensor<4x16x!sum>) -> tensor<4x16xf32>
  %active = stablehlo.tanh %wide : tensor<4x16xf32>
  %w2 = stablehlo.constant() {{value = {int8s(rng, 16, 16)}}} : () -> tensor<16x16x!w>
  %second = stablehlo.dot_general %active, %w2, contracting_dims = [1] x [0] : (tensor<4x16xf32>, tensor<16x16x!w>) -> tensor<4x16xf32>
  %residual = stablehlo.add %second, %x : tensor<4x16xf32>
  %w3 = stablehlo.constant {floats(rng, 16, 16)}
  %third = stablehlo.dot_general %residual, %w3, contracting_dims = [1] x [0] : (tensor<4x16xf32>, tensor<16x16xf32>) -> tensor<4x16xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %total = stablehlo.reduce(%third init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x16xf32>, tensor<f32>) -> tensor<4xf32>
  func.return %total : tensor<4xf32>
}}
"""


TEXTS: dict[str, Callable[[np.random.Generator], str]] = {
    "tac-placement.mlir": tac_placement,
    "gpu-blocker.mlir": gpu_blocker,
    "tpu-replicate.mlir": tpu_replicate,
    "executor-loop.mlir": executor_loop,
    "quantized-stablehlo.mlir": quantized_stablehlo,
}
