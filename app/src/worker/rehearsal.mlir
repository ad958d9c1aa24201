// What the workers warm up on. After a change: litelens convert rehearsal.mlir -o rehearsal.tflite
!map = tensor<1x4x4x2xf32>
func.func @main(%x: tensor<1x4x4x2xf32> loc("x")) -> tensor<1x2xf32> {
  %filter = "tfl.pseudo_const"() <{value = dense<0.5> : tensor<2x3x3x2xf32>}> : () -> tensor<2x3x3x2xf32> loc("stem/filter")
  %taps = "tfl.pseudo_const"() <{value = dense<0.5> : tensor<1x3x3x2xf32>}> : () -> tensor<1x3x3x2xf32> loc("block/mix/taps")
  %weights = "tfl.pseudo_const"() <{value = dense<0.5> : tensor<2x2xf32>}> : () -> tensor<2x2xf32> loc("head/weights")
  %bias = "tfl.pseudo_const"() <{value = dense<"0x0000803F00000040"> : tensor<2xf32>}> : () -> tensor<2xf32> loc("bias")
  %axes = "tfl.pseudo_const"() <{value = dense<[1, 2]> : tensor<2xi32>}> : () -> tensor<2xi32> loc("axes")
  %0 = "tfl.conv_2d"(%x, %filter, %bias) <{fused_activation_function = "RELU", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (!map, tensor<2x3x3x2xf32>, tensor<2xf32>) -> !map loc("model/first_stage/stem/conv")
  %1 = "tfl.depthwise_conv_2d"(%0, %taps, %bias) <{depth_multiplier = 1 : i32, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (!map, tensor<1x3x3x2xf32>, tensor<2xf32>) -> !map loc("model/first_stage/mix/depthwise")
  %2 = "tfl.mul"(%1, %bias) <{fused_activation_function = "NONE"}> : (!map, tensor<2xf32>) -> !map loc("model/first_stage/mix/scale")
  %3 = "tfl.add"(%2, %0) <{fused_activation_function = "NONE"}> : (!map, !map) -> !map loc("model/first_stage/residual")
  %4 = "tfl.mul"(%3, %bias) <{fused_activation_function = "NONE"}> : (!map, tensor<2xf32>) -> !map loc("model/second_stage/scale")
  %5 = "tfl.add"(%4, %3) <{fused_activation_function = "NONE"}> : (!map, !map) -> !map loc("model/second_stage/residual")
  %6 = "tfl.mean"(%5, %axes) <{keep_dims = false}> : (!map, tensor<2xi32>) -> tensor<1x2xf32> loc("head/pool")
  %7 = "tfl.fully_connected"(%6, %weights, %bias) <{keep_num_dims = false}> : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32> loc("head/logits")
  %8 = "tfl.softmax"(%7) <{beta = 2.0 : f32}> : (tensor<1x2xf32>) -> tensor<1x2xf32> loc("head/scores")
  return %8 : tensor<1x2xf32>
}
