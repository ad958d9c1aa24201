//! MLIR as people write, paste and break it.

mod common;

use common::*;
use litelens::diagnostic::Severity;
use litelens::ir::Attr;
use litelens::workspace::{Format, View};

const SIMPLE: &str = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = \"tfl.relu\"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = tfl.add %0, %x {fused_activation_function = \"NONE\"} : tensor<4xf32>
  %2 = \"tfl.tanh\"(%1) : (tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}
";

fn names(text: &str) -> Vec<String> {
    listing(&open(text)).iter().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn saved_and_pasted_forms_read_like_the_clean_text() {
    let forms = [
        SIMPLE.replace('\n', "\r\n"),
        SIMPLE.replace('\n', "\r"),
        SIMPLE.replace('\n', " "),
        SIMPLE.replace("  ", "\u{a0}\u{a0}"),
        SIMPLE.replace("func.func", "func"),
        format!("\u{feff}{SIMPLE}"),
        format!(
            "It crashes on this:\n\n```mlir\n{SIMPLE}```\n\nwhen I run\n```sh\ntf-opt a.mlir\n```"
        ),
        format!("```\n{SIMPLE}"),
        format!("// -----// IR Dump After Canonicalizer (canonicalize) //----- //\n{SIMPLE}"),
        format!("// caf\u{e9} ------\nmodule {{\n// ----------\n{SIMPLE}}}"),
    ];
    for form in forms {
        assert_eq!(listing(&open_clean(&form)), listing(&open(SIMPLE)), "{form}");
    }
}

#[test]
fn split_modules_may_repeat_a_function() {
    let workspace =
        open_clean(&format!("{SIMPLE}\n// -----\n// only a comment\n// -----\n{SIMPLE}"));
    let functions: Vec<_> = workspace
        .overview()
        .functions
        .into_iter()
        .map(|function| (function.module, function.name))
        .collect();
    assert_eq!(functions, [(0, "main".into()), (1, "main".into())]);
    assert!(
        workspace
            .export(Format::Tflite, &mut Vec::new())
            .unwrap_err()
            .to_string()
            .contains("this text has 2")
    );
}

#[test]
fn a_broken_line_is_placed_and_the_rest_is_kept() {
    let cases = [
        ("\"tfl.relu\"(%x)", "\"tfl.relu\"(%x", (2, 22), "expected `,` or `)`, found `:`"),
        (
            "(%x) : (tensor<4xf32>) ->",
            "(%x) : (tensor<4xf33>) ->",
            (2, 35),
            "expected a type, found `f33`",
        ),
        ("\"NONE\"}", "\"NONE\"", (3, 74), "expected `,` or `}`"),
        ("\"NONE\"}", "\"NONE}", (3, 52), "no closing"),
        ("tfl.add %0, %x", "tfl.add %0, %y", (3, 20), "`%y` is not defined"),
        ("tfl.add %0, %x", "tfl.add %0, %2", (3, 20), "`%2` is used before it is defined"),
        (
            "(%1) : (tensor<4xf32>)",
            "(%1) : (tensor<5xf32>)",
            (4, 19),
            "is used as tensor<5xf32>, but is tensor<4xf32>",
        ),
        ("%x: tensor<4xf32>) ->", "%x tensor<4xf32>) ->", (1, 20), "expected `:`, found `tensor`"),
        (
            "(%1) : (tensor<4xf32>) -> tensor<4xf32>",
            "(%1)",
            (4, 22),
            "expected `:` before the end of the line",
        ),
        (
            "(%1) :",
            "(%1) {a = dense<[1, 2]> : tensor<3xi8>} :",
            (4, 34),
            "this list has 2 items, but its type says 3",
        ),
        ("(%1) :", "(%1) {a = 300 : i8, b = #nowhere} :", (4, 28), "fits in i8"),
        ("}\n", "}}\n", (6, 2), "expected an op, found `}`"),
    ];
    for (from, to, place, message) in cases {
        let text = SIMPLE.replace(from, to);
        let workspace = open(&text);
        let [error] = workspace.diagnostics() else {
            panic!("{text}{:#?}", workspace.diagnostics())
        };
        assert!(error.message.contains(message), "{text}{error}");
        assert_eq!(error.line.zip(error.column), Some(place), "{text}{error}");
        assert!(error.snippet.as_ref().unwrap().ends_with('^'));
        assert_eq!(names(&text), names(SIMPLE), "{text}");
    }
}

#[test]
fn a_fragments_undefined_values_become_inputs() {
    let mut workspace = open_clean(&SIMPLE.lines().skip(1).take(3).collect::<Vec<_>>().join("\n"));
    let [warning] = workspace.diagnostics() else { panic!() };
    assert_eq!(
        (warning.severity, warning.message.as_str()),
        (Severity::Warning, "`%x` is not defined, so it is shown as an input")
    );
    assert_eq!(workspace.scene(&View::default()).unwrap().nodes.len(), 5);
    assert_eq!(listing(&open(export(&workspace, Format::Mlir))), listing(&open(SIMPLE)));
}

#[test]
fn fixtures_and_samples_read_back_the_same() {
    for path in files(&project("core/tests/fixtures"), "mlir")
        .into_iter()
        .chain(files(&project("www/samples"), "mlir"))
    {
        let first = open_clean(&std::fs::read_to_string(&path).unwrap());
        let second = open_clean(&String::from_utf8(export(&first, Format::Mlir)).unwrap());
        meaning(first.model())
            .iter()
            .zip(meaning(second.model()))
            .for_each(|(before, after)| assert_eq!(*before, after));
    }
}

#[test]
fn every_form_of_constant_decodes() {
    let workspace = open_clean(include_str!("fixtures/builtin.mlir"));
    let tensors =
        workspace.model().ops.iter().find_map(|op| op.attr("tensors")).unwrap().as_list().unwrap();
    let numbers = |attr: &Attr| {
        if let Attr::Elements(constant) = attr { constant.numbers(0, 9).ok() } else { panic!() }
    };
    let expected: [Option<&[f64]>; 9] = [
        Some(&[1.0, 2.0, 3.0, 4.0]),
        Some(&[1.0, 2.0, 1.0, 2.0]),
        Some(&[]),
        None,
        Some(&[1.0; 3]),
        Some(&[1.0, 0.0]),
        Some(&[0.0, 2.5, 0.0, 0.0]),
        Some(&[1.0, 2.0, 3.0, 4.0]),
        None,
    ];
    assert_eq!(
        tensors.iter().map(numbers).collect::<Vec<_>>(),
        expected.map(|numbers| numbers.map(<[f64]>::to_vec))
    );
}

#[test]
fn any_dialect_gives_nodes_and_inference_types() {
    let workspace = open_clean(include_str!("fixtures/dialects.mlir"));
    let inspection = workspace.inspect();
    let ops: Vec<_> = inspection.modules[0]
        .functions
        .iter()
        .flat_map(|function| &function.ops)
        .map(|op| (op.name, op.device, op.inference_type.name()))
        .collect();
    assert_eq!(ops[0], ("vhlo.uniform_dequantize_v1", "UNPLACED", "QUANTIZED_INT8"));
    assert_eq!(
        ops[2..6].iter().map(|op| op.0).collect::<Vec<_>>(),
        ["scf.for", "acme.frob", "scf.yield", "tf.Identity"]
    );
    assert_eq!(ops[5].2, "QUANTIZED_UINT8");
    let unknown = workspace.model().ops.iter().find(|op| op.name == "acme.frob").unwrap();
    assert_eq!(
        (unknown.operands.len(), unknown.results.len(), unknown.int("level")),
        (2, 1, Some(2))
    );
    let printed = String::from_utf8(export(&workspace, Format::Mlir)).unwrap();
    assert!(
        printed.contains("%1 = acme.frob<fast> %carried[%i] twice { level = 2 } : tensor<4xf32>"),
        "{printed}"
    );
}

#[test]
fn ops_inherit_devices_and_replicate_resolves_aliases() {
    let lines = listing(&open_clean(include_str!("../../www/samples/tpu-replicate.mlir")));
    for line in [
        "tf.CheckNumerics CPU:0 f32",
        "tf.MatMul TPU:0,TPU:1 f32",
        "tf_device.replicate UNPLACED f32",
    ] {
        assert!(lines.iter().any(|found| found == line), "{line} is not in {lines:#?}");
    }
}

#[test]
fn a_file_that_is_no_model_is_named_for_what_it_is() {
    let cases: [(&[u8], &str); 9] = [
        (b"", "empty"),
        (b"ML\xefR\x0d", "mlir-opt FILE -o model.mlir"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00", "git lfs pull"),
        (b"\x08\x07\x12\x00\x00", "MLIR text has no NUL bytes"),
        (b"Dear model,\nplease work.", "line 1, column 1: expected an op, found `Dear`"),
        (b"import numpy as np\nnp.save(x)\n", "not a model"),
        (b"{\"error\": \"Not found\"}", "not a model"),
        (b"\xff\xfef\x00", "UTF-16"),
    ];
    for (bytes, cause) in cases {
        assert!(refusal(bytes).contains(cause), "{}", refusal(bytes));
    }
    assert!(
        refusal(&include_bytes!("../../www/samples/shapes-cnn.tflite")[..40_000])
            .contains("cut short")
    );
}

#[test]
fn a_text_too_long_to_edit_keeps_its_weights_and_lines() {
    let count = litelens::limits::EDITED_BYTES.most as usize / 8;
    let (digits, ty) = ("0000803F".repeat(count), format!("tensor<{count}xf32>"));
    let text = format!(
        "func.func @main() -> {ty} {{\n%0 = arith.constant dense<\"0x{digits}\"> : {ty}\n  %1 = \"a.b\"(%0) : ({ty}) -> {ty}\nreturn %1 : {ty}\n}}"
    );
    let workspace = open_clean(&text);
    assert!(String::from_utf8(export(&workspace, Format::Mlir)).unwrap().contains(&digits));
    let refusal =
        workspace.diagnose(&workspace.export(Format::Tflite, &mut Vec::new()).unwrap_err());
    assert_eq!((refusal.line, refusal.column), (Some(3), Some(3)));
    assert!(refusal.snippet.unwrap().starts_with("%1 = \"a.b\""));
}

#[test]
fn forms_that_mlir_opt_cannot_judge_are_read_and_printed() {
    let nested = r#"func.func @f(%a: tensor<8xf32>) {
      sdy.manual_computation(%a) manual_axes={"x"} (%b: tensor<4xf32>) {
        sdy.manual_computation(%b) manual_axes={"y"} (%c: tensor<2xf32>) {
          sdy.return %c : tensor<2xf32>
        } : (tensor<4xf32>) -> ()
      } : (tensor<8xf32>) -> ()
    }"#;
    let tied = "util.func public @f(%a: tensor<?xf32>, %n: index) -> %a {
      %0 = flow.dispatch @e::@d(%a) : (tensor<?xf32>{%n}) -> %a{%n}
      util.return %0 : tensor<?xf32>
    }";
    let storage = r#"%1 = "my.op"(%0#1) : (tensor<4x!quant.uniform<f4E2M1FN:f32, 1.0>>) -> f32"#;
    for text in [nested, tied, storage, include_str!("fixtures/upstream.mlir")] {
        let (workspace, mut printed) = (open(text), Vec::new());
        workspace.export(Format::Mlir, &mut printed).unwrap();
        let printed = String::from_utf8(printed).unwrap();
        assert!(!printed.contains("litelens.unknown"), "{printed}");
        assert!(names(&printed).starts_with(&names(text)), "{printed}");
        open_clean(&printed);
    }
}

#[test]
fn sparse_constants_are_read_as_mlir_prints_them() {
    let read = |values| {
        let workspace = open(format!("%0 = arith.constant sparse<{values}> : tensor<2x2xf32>"));
        let model = workspace.model();
        let constant = litelens::ops::constant(model, model.value_id(0).unwrap()).unwrap();
        (constant.floats().ok(), workspace.diagnostics().len())
    };
    assert_eq!(read("1, 2.0"), (Some(vec![0.0, 0.0, 0.0, 2.0]), 0));
    assert_eq!(read(""), (Some(vec![0.0; 4]), 0));
    assert_eq!(read("[[9, 9]], [2.0]"), (None, 1));
}

#[test]
fn tensorflows_op_type_is_no_tensors_name() {
    let workspace =
        open(r#"%v, %i = "tfl.topk_v2"() : () -> (f32, i32) loc(fused["TopKV2:", "model/top"])"#);
    let inspection = workspace.inspect();
    assert_eq!(inspection.modules[0].functions[0].ops[0].outputs, ["model/top", "model/top:1"]);
}
