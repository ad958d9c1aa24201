// Small enough to calibrate and rank in a few milliseconds.
!map = tensor<1x2x2x2xf32>
func.func @main(%image: tensor<1x2x2x1xf32>) -> tensor<1x3xf32> {
  %filter = arith.constant dense<[[[[0.5]]], [[[-90.0]]]]> : tensor<2x1x1x1xf32>
  %bias = arith.constant dense<0.1> : tensor<2xf32>
  %conv = "tfl.conv_2d"(%image, %filter, %bias) {dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32, fused_activation_function = "RELU"} : (tensor<1x2x2x1xf32>, tensor<2x1x1x1xf32>, tensor<2xf32>) -> !map loc("conv")
  %weights = arith.constant dense<[[0.3,0.8,0.3,-1.3,0.9,0.4,-0.5,0.6],[0.4,0.3,0.0,0.5,-0.7,-0.2,-0.5,0.6],[0.0,-0.3,-0.8,-0.3,0.0,-0.3,1.3,1.0]]> : tensor<3x8xf32>
  %offsets = arith.constant dense<0.0> : tensor<3xf32>
  %logits = "tfl.fully_connected"(%conv, %weights, %offsets) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (!map, tensor<3x8xf32>, tensor<3xf32>) -> tensor<1x3xf32> loc("logits")
  %scores = "tfl.softmax"(%logits) {beta = 2.0 : f32} : (tensor<1x3xf32>) -> tensor<1x3xf32> loc("scores")
  return %scores : tensor<1x3xf32>
}
