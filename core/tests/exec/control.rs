//! Loops, branches, calls and resources.

use super::{floats, open, program, run};
use litelens::diagnostic::{Error, Result};
use litelens::exec::{Observer, Options, Tensor};

/// Multiplies by a value from outside the loop, while the product is under 100.
const LOOP: &str = r#"
func.func @main(%start: tensor<1xf32>, %factor: tensor<1xf32>) -> tensor<1xf32> {
  %limit = arith.constant dense<100.0> : tensor<1xf32>
  %end = "tfl.while"(%start) ({
  ^bb0(%x: tensor<1xf32>):
    %goes = "tfl.less"(%x, %limit) : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xi1>
    "tfl.yield"(%goes) : (tensor<1xi1>) -> ()
  }, {
  ^bb0(%x: tensor<1xf32>):
    %next = "tfl.mul"(%x, %factor) : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
    "tfl.yield"(%next) : (tensor<1xf32>) -> ()
  }) : (tensor<1xf32>) -> tensor<1xf32>
  return %end : tensor<1xf32>
}"#;

#[test]
fn a_loop_reads_values_from_outside() {
    assert_eq!(run(LOOP, &[floats(&[1.0]), floats(&[3.0])]).unwrap(), [floats(&[243.0])]);
}

#[test]
fn an_endless_loop_stops_or_is_cancelled() {
    struct Patience(u32);
    impl Observer for Patience {
        fn progress(&mut self, _: f32) -> Result<()> {
            self.0 -= 1;
            if self.0 == 0 { Err(Error::new("cancelled")) } else { Ok(()) }
        }
    }
    let (program, ones) =
        (program(&open(LOOP), Options::default()), [floats(&[1.0]), floats(&[1.0])]);
    let mut session = program.session();
    assert_eq!(session.run(&ones, &mut Patience(50)).unwrap_err().to_string(), "cancelled");
    let error = session.run(&ones, &mut ()).unwrap_err().to_string();
    assert!(error.starts_with("op 1 (tfl.while): it may never end"), "{error}");
    assert_eq!(
        session.run(&[floats(&[50.0]), floats(&[2.0])], &mut ()).unwrap(),
        [floats(&[100.0])]
    );
}

#[test]
fn only_the_chosen_branch_runs_and_recursion_is_refused() {
    let text = r#"
    func.func @main(%c: tensor<i1>, %x: tensor<1xf32>) -> tensor<1xf32> {
      %y = "tf.If"(%c, %x) {then_branch = @negate, else_branch = @again} : (tensor<i1>, tensor<1xf32>) -> tensor<1xf32>
      return %y : tensor<1xf32>
    }
    func.func private @negate(%x: tensor<1xf32>) -> tensor<1xf32> {
      %y = "tfl.neg"(%x) : (tensor<1xf32>) -> tensor<1xf32>
      return %y : tensor<1xf32>
    }
    func.func private @again(%x: tensor<1xf32>) -> tensor<1xf32> {
      %y = func.call @again(%x) : (tensor<1xf32>) -> tensor<1xf32>
      return %y : tensor<1xf32>
    }"#;
    assert_eq!(run(text, &[Tensor::scalar(1), floats(&[2.0])]).unwrap(), [floats(&[-2.0])]);
    let error = run(text, &[Tensor::scalar(0), floats(&[2.0])]).unwrap_err().to_string();
    assert_eq!(error, "op 0 (func.call) of `again`: it calls a function that is already running");
}

#[test]
fn a_variable_is_set_once_and_lasts_until_a_reset() {
    let text = r#"
    !v = tensor<!tf_type.resource>
    func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {
      "tfl.call_once"() {session_init_function = "init"} : () -> ()
      %v = "tfl.var_handle"() {shared_name = "total"} : () -> !v
      %old = "tfl.read_variable"(%v) : (!v) -> tensor<1xf32>
      %new = "tfl.add"(%old, %x) : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
      "tfl.assign_variable"(%v, %new) : (!v, tensor<1xf32>) -> ()
      return %new : tensor<1xf32>
    }
    func.func private @init() {
      %v = "tfl.var_handle"() {shared_name = "total"} : () -> !v
      %ten = arith.constant dense<10.0> : tensor<1xf32>
      "tfl.assign_variable"(%v, %ten) : (!v, tensor<1xf32>) -> ()
      return
    }"#;
    let program = program(&open(text), Options::default());
    let totals = |is_stateful| {
        let mut totals = Vec::new();
        let gather =
            |_, outputs: Vec<Tensor>| outputs[0].floats().map(|total| totals.push(total[0]));
        let add = |session: &mut litelens::exec::Session, index| {
            session.run(&[floats(&[index as f32])], &mut ())
        };
        program.each_sample(40, is_stateful, add, gather).unwrap();
        totals
    };
    assert_eq!(totals(true)[..4], [10.0, 11.0, 13.0, 16.0]);
    assert_eq!(totals(false), (10..50).map(|total| total as f32).collect::<Vec<_>>());
}

#[test]
fn a_table_maps_strings_to_numbers() {
    let text = r#"
    !t = tensor<1x!tf_type.resource>
    !words = tensor<2x!tf_type.string>
    func.func @main(%asked: !words) -> tensor<2xi64> {
      %t = "tfl.hashtable"() {table_id = 1} : () -> !t
      %keys = "tfl.pseudo_const"() {value = dense<["one", "two"]> : !words} : () -> !words
      %values = arith.constant dense<[1, 2]> : tensor<2xi64>
      %unknown = arith.constant dense<-1> : tensor<i64>
      "tfl.hashtable_import"(%t, %keys, %values) : (!t, !words, tensor<2xi64>) -> ()
      %found = "tfl.hashtable_find"(%t, %asked, %unknown) : (!t, !words, tensor<i64>) -> tensor<2xi64>
      return %found : tensor<2xi64>
    }"#;
    let words = ["two", "six"].map(|word| std::sync::Arc::<[u8]>::from(word.as_bytes()));
    let found = run(text, &[Tensor::vector(words.into()).unwrap()]).unwrap();
    assert_eq!(found[0].ints().unwrap(), [2, -1]);
}

#[test]
fn what_does_not_need_a_custom_or_oversized_op_still_runs() {
    let text = r#"
    func.func @main(%x: tensor<1xf32>) -> (tensor<1xf32>, tensor<*xf32>, tensor<1xf32>) {
      %a = "tfl.custom"(%x) {custom_code = "Sinh"} : (tensor<1xf32>) -> tensor<1xf32>
      %b = "tfl.neg"(%a) : (tensor<1xf32>) -> tensor<1xf32>
      %huge = arith.constant dense<100000> : tensor<3xi32>
      %c = "tfl.broadcast_to"(%x, %huge) : (tensor<1xf32>, tensor<3xi32>) -> tensor<*xf32>
      %d = "tfl.neg"(%x) : (tensor<1xf32>) -> tensor<1xf32>
      return %b, %c, %d : tensor<1xf32>, tensor<*xf32>, tensor<1xf32>
    }"#;
    let program = program(&open(text), Options::default());
    let outcome = program.session().run_partly(&[floats(&[2.0])], &mut ()).unwrap();
    let [custom, oversized] = &outcome.failures[..] else { panic!("{:?}", outcome.failures) };
    assert!(custom.error.to_string().starts_with("op 0 (tfl.custom): `Sinh` is a custom op"));
    assert!(oversized.error.to_string().starts_with("op 3 (tfl.broadcast_to): more than"));
    let expected = [Err(custom.error.clone()), Err(oversized.error.clone()), Ok(floats(&[-2.0]))];
    assert_eq!(outcome.outputs, expected);
}
