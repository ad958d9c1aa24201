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
