use crate::common::open_clean;
use crate::{T, function, quantized, sample};
use litelens::quant::Recipe;
use litelens::workspace::FindingListing;

const Q: &str = "tensor<1x2x!quant.uniform<i8:f32, 0.5>>";

/// A chain of ops from `%x` to `%y`. `q` quantizes, `d` dequantizes, and the rest keep the type.
fn chain(ops: &str) -> String {
    let (mut body, mut ty, names) = (String::new(), T, ops.split(' ').collect::<Vec<_>>());
    for (at, &name) in names.iter().enumerate() {
        let (name, next) = match name {
            "q" => ("quantize", Q),
            "d" => ("dequantize", T),
            _ => (name, ty),
        };
        let input = if at == 0 { "x".into() } else { format!("v{}", at - 1) };
        let result = if at + 1 == names.len() { "y".into() } else { format!("v{at}") };
        body += &format!("%{result} = \"tfl.{name}\"(%{input}) : ({ty}) -> {next}\n");
        ty = next;
    }
    function(&body)
}

fn found(text: &str) -> (String, Vec<String>) {
    let workspace = open_clean(text);
    let (verdict, findings) = workspace.findings(0);
    let line = |at: &FindingListing| format!("{} @{} {:?}", at.code.name(), at.function, at.ops);
    (verdict, findings.iter().map(line).collect())
}

#[test]
fn the_verdict_says_what_the_model_is() {
    assert_eq!(
        found(&chain("abs exp")),
        ("Float: nothing is quantized, and every op computes in f32.".into(), vec![])
    );
    let whole = "Fully int8: every op computes in integers. Its inputs and outputs are float.";
    assert_eq!(found(&chain("q abs exp d")), (whole.into(), vec![]));
    let verdict = |preset| {
        quantized(&sample("shapes-cnn.tflite"), &Recipe::preset(preset).unwrap()).0.findings(0).0
    };
    assert!(verdict("dynamic-int8").starts_with("Dynamic range: int8 weights in "));
    assert!(verdict("fp16").starts_with("Float, stored smaller: f16 weights in "));
}

#[test]
fn each_float_island_is_one_finding() {
    let (verdict, findings) = found(&chain("q abs d sin cos q exp d log"));
    assert_eq!(verdict, "Only partly int8: integers in 2 of 5 ops, 3 in float.");
    assert_eq!(findings, ["float-island @main [3, 4]", "float-island @main [8]"]);
}

#[test]
fn conversions_that_undo_each_other_are_found_in_both_orders() {
    assert_eq!(found(&chain("q abs d q exp d")).1, ["needless-conversion @main [2, 3]"]);
    assert_eq!(found(&chain("abs q d exp")).1, ["needless-conversion @main [1, 2]"]);
}

#[test]
fn pairs_and_islands_are_found_across_functions() {
    let caller = chain("q abs d CALL q exp d")
        .replace("\"tfl.CALL\"(%v2)", "\"func.call\"(%v2) {callee = @inner}");
    let with = |inner| found(&format!("{caller}\n{}", chain(inner).replace("@main", "@inner"))).1;
    assert_eq!(
        with("q neg d"),
        ["needless-conversion @main [2, 3]", "needless-conversion @main [3, 4]"]
    );
    assert_eq!(with("sin cos"), ["float-island @inner [0, 1]"]);
}
