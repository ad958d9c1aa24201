//! Watching, changing and resuming a run.

use super::{floats, open, program};
use litelens::exec::{Options, Program, Tensor};
use litelens::ir::ValueId;
use std::collections::BTreeMap;

/// Rounds to halves, squares, and adds the input.
const MODEL: &str = r#"
!q = tensor<2x!quant.uniform<i8:f32, 0.5:-100>>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %q = "tfl.quantize"(%x) {qtype = !q} : (tensor<2xf32>) -> !q
  %d = "tfl.dequantize"(%q) : (!q) -> tensor<2xf32>
  %s = "tfl.mul"(%d, %d) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %y = "tfl.add"(%s, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}"#;

#[test]
fn a_run_can_be_watched_and_changed() {
    let workspace = open(MODEL);
    let (model, program) = (workspace.model(), program(&workspace, Options::default()));
    let (mut session, inputs, mut seen) =
        (program.session(), [floats(&[1.25, -20.0])], BTreeMap::new());
    let outputs = session
        .run(&inputs, &mut |value, tensor: &mut Tensor| drop(seen.insert(value, tensor.clone())));
    assert_eq!(outputs.unwrap(), [floats(&[3.5, 176.0])]);
    let [_, q, d, s, _] = seen.keys().copied().collect::<Vec<_>>()[..] else { panic!("{seen:?}") };
    assert_eq!(seen[&q], floats(&[1.5, -14.0]));
    assert_eq!(seen[&q].stored(&model[q].ty).unwrap().ints().unwrap(), [-97, -128]);

    let mut unround = |value: ValueId, tensor: &mut Tensor| {
        if value == q {
            tensor.clone_from(&inputs[0]);
        }
    };
    assert_eq!(session.run(&inputs, &mut unround).unwrap(), [floats(&[2.8125, 380.0])]);

    let square = model[s].producer.unwrap();
    let alone = Program::of_op(model, square, Options::default()).unwrap();
    assert_eq!(alone.inputs(), [d]);
    assert_eq!(
        alone.session().run(&[floats(&[2.0, 3.0])], &mut ()).unwrap(),
        [floats(&[4.0, 9.0])]
    );
}

#[test]
fn fp16_rounds_and_overflows() {
    let text = r#"
    func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %y = "tfl.square"(%x) : (tensor<2xf32>) -> tensor<2xf32>
      return %y : tensor<2xf32>
    }"#;
    let program = program(&open(text), Options { fp16: true });
    let outputs = program.session().run(&[floats(&[51.0, 256.0])], &mut ());
    assert_eq!(outputs.unwrap(), [floats(&[2600.0, f32::INFINITY])]);
}
