//! The GPU prediction, and the precision of each op.

use crate::common::*;
use crate::function;

/// The device and the reason of each op that is not a constant or the return.
fn placed(lines: &[&str]) -> Vec<(String, String)> {
    let workspace = open_clean(&function(lines));
    let ops = workspace.inspect().modules.remove(0).functions.remove(0).ops.into_iter();
    ops.filter(|op| op.name.starts_with("tfl.") && !op.name.contains("const"))
        .map(|op| (op.device.into(), op.reason.unwrap_or_default().into()))
        .collect()
}

fn devices(lines: &[&str]) -> String {
    placed(lines).iter().map(|(device, _)| &device[..1]).collect()
}

#[test]
fn a_refused_op_names_what_is_at_fault() {
    let cases: [(&[&str], &str); 9] = [
        (
            &["%0 = \"tfl.softmax\"(%x) {beta = 2.0 : f32} : (T) -> T"],
            "`beta` is 2; the GPU takes only 1",
        ),
        (&["%0 = \"tfl.ceil\"(%x) : (T) -> T"], "the GPU has no kernel for `ceil`"),
        (
            &["%0 = \"tfl.custom\"(%x) {custom_code = \"Mine\"} : (T) -> T"],
            "the GPU has no custom op `Mine`",
        ),
        (
            &["%0 = \"tfl.pack\"(%x, %x) : (T, T) -> tensor<2x1x2x2x4xf32>"],
            "result 0 has rank 5; the GPU takes at most 4",
        ),
        (
            &["%0 = \"tfl.quantize\"(%x) : (T) -> tensor<1x2x2x4x!quant.uniform<i16:f32, 0.5>>"],
            "result 0 is int16; the GPU takes f32, f16, int8 or uint8",
        ),
        (
            &["%0 = tfl.less(%x, %x) : (T, T) -> tensor<1x2x2x4xi1>"],
            "the GPU takes it only if one float cast, select or select_v2 alone reads its result",
        ),
        (
            &[
                "%c = arith.constant dense<1.0> : tensor<2x4xf32>",
                "%0 = tfl.add(%x, %c) : (T, tensor<2x4xf32>) -> T",
            ],
            "its operands are 1×2×2×4 and 2×4; the GPU broadcasts them only if both have the same rank",
        ),
        (
            &[
                "%c = arith.constant dense<0> : tensor<1xi64>",
                "%0 = \"tfl.mean\"(%x, %c) : (T, tensor<1xi64>) -> T",
            ],
            "operand 1 (axes) is int64; the GPU takes only int32",
        ),
        (
            &[
                "%w = \"tfl.pseudo_qconst\"() {value = dense<1> : tensor<2x4xi8>} : () -> tensor<2x4x!quant.uniform<i8:f32:0, {0.5, 0.25}>>",
                "%0 = \"tfl.fully_connected\"(%x, %w) : (T, tensor<2x4x!quant.uniform<i8:f32:0, {0.5, 0.25}>>) -> tensor<4x2xf32>",
            ],
            "its types and options make it version 12 of `fully_connected`; the GPU takes at most version 9",
        ),
    ];
    for (lines, reason) in cases {
        assert_eq!(placed(lines), [("CPU".into(), reason.into())]);
    }
}

#[test]
fn only_the_largest_partition_is_delegated() {
    let lines = [
        "%0 = \"tfl.relu\"(%x) : (T) -> T",
        "%1 = \"tfl.ceil\"(%0) : (T) -> T",
        "%2 = \"tfl.relu\"(%1) : (T) -> T",
        "%3 = \"tfl.relu\"(%2) : (T) -> T",
    ];
    assert_eq!(devices(&lines), "CCGG");
    assert!(placed(&lines)[0].1.starts_with("stranded: supported, but op 1 (`ceil`) cuts it off"));
    // Ops that do not wait for the blocker join the first partition, wherever they stand.
    assert_eq!(
        devices(
            &[
                &lines[..],
                &["%4 = \"tfl.relu\"(%x) : (T) -> T", "%5 = \"tfl.tanh\"(%q) : (Q) -> Q"]
            ]
            .concat()
        ),
        "GCCCGG"
    );
}

#[test]
fn f16_weights_block_nothing() {
    let lines = [
        "%w = arith.constant dense<1.0> : tensor<4xf16>",
        "%0 = \"tfl.relu\"(%x) : (T) -> T",
        "%1 = \"tfl.dequantize\"(%w) : (tensor<4xf16>) -> tensor<4xf32>",
        "%2 = tfl.mul(%0, %1) : (T, tensor<4xf32>) -> T",
    ];
    assert_eq!(devices(&lines), "GGG");
    assert!(listing(&open(function(&lines))).contains(&"tfl.mul GPU f16 weights".into()));
    // With part of the graph left out, the conversions run first, and on the CPU.
    let partial = [lines[0], lines[2], lines[1], lines[3], "%3 = \"tfl.ceil\"(%2) : (T) -> T"];
    assert_eq!(devices(&partial), "CGGC");
}

#[test]
fn a_shape_that_depends_on_data_keeps_the_whole_graph_off() {
    let reshape = "%1 = \"tfl.reshape\"(%x, %0) : (T, tensor<4xi32>) -> T";
    let relu = "%2 = \"tfl.relu\"(%1) : (T) -> T";
    assert_eq!(devices(&["%0 = \"tfl.cast\"(%x) : (T) -> tensor<4xi32>", reshape, relu]), "CCC");
    // The runtime knows a shape, and what follows from it, before the first run.
    assert_eq!(devices(&["%0 = \"tfl.shape\"(%x) : (T) -> tensor<4xi32>", reshape, relu]), "CCG");
}

#[test]
fn a_files_own_attributes_win() {
    let lines = [
        "%0 = \"tfl.relu\"(%x) {tac.device = \"cpu\", tac.inference_type = \"HYBRID\"} : (T) -> T",
        "%1 = \"tfl.ceil\"(%0) {tac.device = \"NNAPI\"} : (T) -> T",
        "%2 = \"tfl.relu\"(%1) : (T) -> T",
        "%3 = \"tf.Relu\"(%2) {device = \"/job:worker/replica:0/task:0/device:TPU:0\"} : (T) -> T",
        "%4 = \"tf.Relu\"(%3) {device = \"\"} : (T) -> T",
    ];
    let expected = [
        "tfl.relu CPU hybrid",
        "tfl.ceil NNAPI f32",
        "tfl.relu GPU f32",
        "tf.Relu TPU:0 f32",
        "tf.Relu UNPLACED f32",
    ];
    assert_eq!(listing(&open_clean(&function(&lines)))[..5], expected);
}

#[test]
fn the_badge_is_exact_where_tacs_name_is_not() {
    let quantized = |storage| format!("tensor<4x!quant.uniform<{storage}:f32, 0.5>>");
    let (f32, i32) = ("tensor<4xf32>".to_owned(), "tensor<4xi32>".to_owned());
    let cases = [
        (&f32, &f32, "FLOAT", "f32"),
        (&i32, &i32, "FLOAT", "int32"),
        (&f32, &quantized("i8"), "HYBRID", "hybrid int8"),
        (&f32, &quantized("i4"), "FLOAT", "hybrid int4"),
        (&quantized("i16"), &quantized("i8"), "QUANTIZED_INT8", "16x8"),
        (&quantized("u8"), &quantized("u8"), "QUANTIZED_UINT8", "uint8"),
        (&quantized("u8"), &quantized("i8"), "UNKNOWN", "uint8"),
    ];
    for (input, weights, tac, badge) in cases {
        let workspace =
            open(format!("%0 = \"tfl.fully_connected\"(%a, %b) : ({input}, {weights}) -> {input}"));
        let op = &workspace.inspect().modules[0].functions[0].ops[0];
        assert_eq!((op.inference_type.name(), op.precision), (tac, badge));
    }
}
