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
