//! Profiles, costs, blockers, rewrites and pins.

use crate::common::*;
use crate::{OPTIMIZE, chain, context, function, initials, plan};
use litelens::panel::Attachment;
use litelens::place::{BUILT_IN, Profile};
use litelens::workspace::{Format, Workspace};
use serde_json::{Value, json};

/// Takes `relu` and `tanh`. An op costs 100 µs on the host and 1 there; a tensor 4 µs to move.
const MINE: &str = r#"{
  "format": 1, "name": "mine", "device": "DSP", "runtime": "a test",
  "partitions": { "max": 1 },
  "costs": {
    "host": { "op_us": 100, "float_macs_per_us": 1, "quantized_macs_per_us": 1, "bytes_per_us": 1e15 },
    "device": { "op_us": 1, "float_macs_per_us": 1, "quantized_macs_per_us": 1, "bytes_per_us": 1e15 },
    "transfer_bytes_per_us": 1048576, "partition_us": 10
  },
  "rules": [{ "ops": ["relu", "tanh"], "require": ["in0.rank <= 4"] }]
}"#;

fn first_function(plan: &Value) -> &Value {
    &plan["modules"][0]["functions"][0]
}

#[test]
fn a_mistake_is_reported_with_its_place() {
    BUILT_IN
        .iter()
        .for_each(|(name, json)| assert_eq!(Profile::from_json(json).unwrap().name, *name));
    let cases = [
        ("\"max\"", "\"most\"", "line 3, column 24: unknown field `most`"),
        ("\"tanh\"", "\"TANH\"", "line 9, column 31: `TANH` is not a TFLite op"),
        ("in0.rank", "in0.rnak", "line 9, column 67: `in0.rnak` is not a fact"),
        ("<= 4", "=< 4", "line 9, column 67: `=<` is not a fact"),
        ("<= 4", "<=", "line 9, column 65: `in0.rank <=` is not a test"),
        ("\"format\": 1", "\"format\": 2", "line 2, column 3: this release reads format 1, not 2"),
        (
            "\"partition_us\": 10",
            "\"partition_us\": -1",
            "line 7, column 39: `partition_us` must be",
        ),
        ("\"DSP\"", "\"cpu\"", "line 2, column 32: `device` must"),
        ("\"a test\",", "\"a test\"", "line 3, column 3: expected `,`"),
    ];
    for (right, wrong, start) in cases {
        let error = Profile::from_json(&MINE.replace(right, wrong)).err().unwrap().to_string();
        assert!(error.starts_with(start), "{error}");
    }
    assert!(Profile::from_json(&format!("\u{feff}{}", MINE.replace('\n', "\r\n"))).is_ok());
}

#[test]
fn no_edit_of_a_profile_panics() {
    let mut workspace = open(std::fs::read(project("www/samples/shapes-cnn.tflite")).unwrap());
    let mut random = fastrand::Rng::with_seed(0);
    let mut accepted = 0;
    for round in 0..1500 {
        let mut words: Vec<&str> =
            BUILT_IN[round % BUILT_IN.len()].1.split(' ').filter(|word| !word.is_empty()).collect();
        let [to, from] = [(); 2].map(|()| random.usize(..words.len()));
        words[to] = if random.bool() { words[from] } else { "" };
        workspace.set_target(&context(&[("profile", &words.join(" "))]));
        accepted +=
            usize::from(workspace.target_fault().is_none() && workspace.predicted_total().ops > 0);
    }
    assert!((50..1400).contains(&accepted), "{accepted}");
}

#[test]
fn costs_partitions_and_blockers_add_up() {
    let plan = plan(
        &mut open_clean(&chain("relu ceil relu relu relu relu floor tanh tanh tanh")),
        &[("profile", MINE)],
    );
    assert_eq!(initials(&plan, ""), "CCDDDDCCCC");
    assert_eq!(
        plan["cost_parts"],
        json!({"host": 600.0, "device": 4.0, "transfer": 8.0, "partitions": 10.0})
    );
    let function = first_function(&plan);
    assert_eq!(
        function["partitions"][1],
        json!({"device": "DSP", "ops": [2, 3, 4, 5], "bytes_in": 4 << 20, "bytes_out": 4 << 20, "cost": 4.0})
    );
    let ranked: Vec<_> = (0..2)
        .map(|rank| {
            ["index", "stranded", "gain"].map(|key| function["blockers"][rank][key].clone())
        })
        .collect();
    assert_eq!(
        json!(ranked),
        json!([[6, 3, {"ops": 4, "cost": 396.0}], [1, 1, {"ops": 2, "cost": 198.0}]])
    );
    assert_eq!(
        [0, 2, 9].map(|op| function["ops"][op]["stranded_by"].as_u64()),
        [Some(1), None, Some(6)]
    );
}

#[test]
fn a_tensor_pays_once_for_all_its_readers() {
    let ty = "tensor<262144xf32>";
    let readers: String =
        (1..4).map(|n| format!("%{n} = \"tfl.relu\"(%0) : ({ty}) -> {ty}\n")).collect();
    let text = format!("func.func @main(%0: {ty}) {{\n{readers}return\n}}");
    assert_eq!(plan(&mut open_clean(&text), &[("profile", MINE)])["cost_parts"]["transfer"], 1.0);
}

#[test]
fn each_runtime_has_its_own_policy() {
    let text = chain("relu round relu relu round relu relu relu round relu relu relu relu")
        .replace("f32", "!quant.uniform<i8:f32, 0.5>");
    let mut workspace = open_clean(&text);
    for (settings, expected) in [
        (&[("target", "gpu")][..], "CCCCCCCCCGGGG"),
        (&[("placement.cap.gpu", "2")], "CCCCCGGGCGGGG"),
        (&[("target", "nnapi"), ("placement.cap.gpu", "2")], "CCNNCNNNCNNNN"),
        (&[("target", "edgetpu")], "ECCCCCCCCCCCC"),
        (&[("target", "ethos-u55")], "NCNNCNNNCNNNN"),
        (&[("target", "xnnpack")], "CCCCCCCCCCCCC"),
    ] {
        assert_eq!(initials(&plan(&mut workspace, settings), ""), expected, "{settings:?}");
    }
    let raised = plan(&mut workspace, &[("placement.cap", "any")]);
    assert_eq!(raised["delegate_options"], json!({"max_delegated_partitions": 4}));
}

#[test]
fn a_reason_gives_what_was_found_and_what_is_taken() {
    let add = "%0 = \"tfl.add\"(%i, %i) {fused_activation_function = \"RELU\"} : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>";
    let cases = [
        (
            "nnapi",
            add,
            "`fused_activation_function` is RELU; NNAPI takes only NONE when operand 0 (lhs) is int32",
        ),
        (
            "xnnpack",
            "%0 = tfl.add(%q, %q) : (Q, Q) -> tensor<1x2x2x4x!quant.uniform<i8:f32, 1024.0>>",
            "operand 0 (lhs) has scale 0.5 and result 0 has scale 1024, which gives 4.883e-4; XNNPACK needs at least 9.766e-4",
        ),
        (
            "edgetpu",
            "%0 = \"tfl.relu\"(%x) : (T) -> T",
            "operand 0 is f32; the Edge TPU takes int8 or uint8",
        ),
    ];
    for (target, line, reason) in cases {
        let text = function(&[line]).replace("@main(", "@main(%i: tensor<4xi32>, ");
        assert_eq!(
            first_function(&plan(&mut open_clean(&text), &[("target", target)]))["ops"][0]["reason"],
            reason
        );
    }
}

fn exported(workspace: &Workspace, format: Format) -> Workspace {
    let mut bytes = Vec::new();
    workspace.export_plan(format, false, &mut bytes).unwrap();
    open(bytes)
}

#[test]
fn a_rewrite_is_made_only_where_it_pays() {
    let mut workspace = open_clean(&chain("tanh tanh softmax tanh tanh ceil softmax"));
    let optimized = plan(&mut workspace, &[OPTIMIZE]);
    assert_eq!(
        optimized["rewrites"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| &one["index"])
            .collect::<Vec<_>>(),
        [2]
    );
    assert_eq!(initials(&optimized, ""), "GGGGGGCC");
    assert!(optimized["cost"].as_f64() < optimized["cost_before"].as_f64());
    for format in [Format::Tflite, Format::Mlir] {
        assert_eq!(plan(&mut exported(&workspace, format), &[])["cost"], optimized["cost"]);
    }
}

#[test]
fn a_host_op_that_waits_for_nothing_runs_first() {
    let text = chain("tanh tanh tanh").replace("return %3", "%c = \"tfl.ceil\"(%0) : (X) -> X\n%4 = tfl.add %3, %c : X\n%5 = tfl.mul %4, %3 : X\nreturn %5");
    let mut workspace = open_clean(&text.replace('X', "tensor<1x128x128x64xf32>"));
    assert_eq!(initials(&plan(&mut workspace, &[]), ""), "GGGCCC");
    assert_eq!(initials(&plan(&mut workspace, &[OPTIMIZE]), ""), "CGGGGG");
}

#[test]
fn pins_change_the_what_if_plan_alone() {
    let mut workspace = open_clean(&chain("relu relu relu relu relu relu"));
    let pinned = plan(&mut workspace, &[("profile", MINE), OPTIMIZE, ("placement.pins", "1=CPU")]);
    assert_eq!([initials(&pinned, ""), initials(&pinned, "/what_if")], ["DDDDDD", "CCDDDD"]);
    assert_eq!(pinned["what_if"], json!({"cost": 222.0, "lower_bound": 222.0, "optimal": true}));
    for (pins, start) in [
        ("0=DSP,2=CPU,4=DSP", "no plan was found that meets the pins"),
        ("0=GPU", "the pin `0=GPU` names no device; there are CPU and DSP"),
        ("0=DSP:quantized", "the pin `0=DSP:quantized` cannot be met"),
        ("3-70=CPU", "the pin `3-70=CPU` is past"),
        ("other@0=CPU", "the pin `other@0=CPU` names no function"),
        ("seven", "`seven` is not a pin"),
    ] {
        let error = workspace
            .optimize(&context(&[("placement.pins", pins)]).settings, &mut |_| ())
            .unwrap_err();
        assert!(error.to_string().starts_with(start), "{error}");
    }
}

#[test]
fn an_op_changes_type_only_where_it_has_parameters() {
    let types = |plan: &Value| -> Vec<String> {
        let ops = first_function(plan)["ops"].as_array().unwrap().iter();
        ops.filter_map(|op| {
            Some(format!(
                "{} {}",
                op["what_if"]["device"].as_str()?,
                op["what_if"]["inference_type"].as_str()?
            ))
        })
        .collect()
    };
    let (float, quantized) =
        ("tensor<1x128x128x64xf32>", "tensor<1x128x128x64x!quant.uniform<i8:f32, 0.5>>");
    let island = chain("relu dequantize abs quantize relu").replace(float, quantized);
    let island = island.replace(
        &format!("(%1)  : ({quantized}) -> {quantized}"),
        &format!("(%1) : ({quantized}) -> {float}"),
    );
    let island = island.replace(
        &format!("(%2)  : ({quantized}) -> {quantized}"),
        &format!("(%2) : ({float}) -> {float}"),
    );
    let island = island.replace(&format!("(%3)  : ({quantized})"), &format!("(%3) : ({float})"));
    let ethos = [("target", "ethos-u55"), OPTIMIZE];
    let what_if = plan(&mut open_clean(&island), &ethos);
    assert_eq!((&*types(&what_if)[2], &what_if["rewrites"]), ("NPU QUANTIZED_INT8", &json!([])));
    let retyped =
        plan(&mut open_clean(&island), &[ethos[0], OPTIMIZE, ("placement.retype", "true")]);
    assert_eq!(initials(&retyped, ""), "NNN");
    assert_eq!(types(&plan(&mut open_clean(&chain("relu abs")), &ethos)), ["CPU FLOAT"; 2]);
    let wide = chain("relu relu relu relu relu relu relu relu")
        .replace("f32", "!quant.uniform<i16:f32, 0.5>");
    let slow_host = MINE
        .replace("\"op_us\": 100", "\"op_us\": 1000")
        .replace("in0.rank <= 4", "in0.type = f32");
    let retyped = plan(
        &mut open_clean(&wide),
        &[("profile", &slow_host), OPTIMIZE, ("placement.retype", "true")],
    );
    assert_eq!(initials(&retyped, ""), "CDDDDDDDDC");
}

#[test]
fn measured_times_replace_estimates() {
    let mut workspace = open(std::fs::read(project("www/samples/shapes-cnn.tflite")).unwrap());
    let ops = first_function(&plan(&mut workspace, &[]))["ops"].clone();
    let row = |kind: &str, op: usize, time: &str| {
        format!(
            "{kind}, 9.9, {time}, 1%, 1%, 0, 1, [{}]:{op}\n",
            ops[op]["outputs"][0].as_str().unwrap()
        )
    };
    let header = "node type, first, avg_ms, %, cdf%, mem KB, times called, name\n";
    let table =
        format!("{header}{}{}", row("CONV_2D", 0, "1.25"), row("TfLiteXNNPackDelegate", 1, "7"));
    let file = format!(
        "Operator-wise Profiling Info for Regular Benchmark Runs:\n=== Run Order ===\n{table}\n=== Top by Computation Time ===\n{table}"
    );
    let mut load = |id, text: String| {
        let mut context = context(&[("profile", MINE)]);
        context.attachments.push(Attachment {
            key: "placement.times".into(),
            name: "t.csv".into(),
            id,
            content: text.into_bytes().into(),
        });
        workspace.set_target(&context);
        let plan = serde_json::to_value(workspace.plan_listing()).unwrap();
        workspace.target_fault().map_or(
            Ok([0, 1].map(|op| first_function(&plan)["ops"][op]["cost"].as_f64().unwrap())),
            |fault| Err(fault.to_string()),
        )
    };
    let times = load(0, file.clone()).unwrap();
    assert!(times[0] == 1250.0 && times[1] != 7000.0);
    assert_eq!(load(1, format!("\u{feff}{}", table.replace('\n', "\r\n"))), Ok(times));
    assert_eq!(load(2, file.replace(", ", ";").replace("1.25", "1,25")), Ok(times));
    assert_eq!(
        load(3, file.replace("1.25", "fast")),
        Err("t.csv: line 4: `fast` is not a time".into())
    );
    assert_eq!(load(7, file.replace("0, 1, [", "0, 3.0, [")).unwrap()[0], 3750.0, "in a loop");
    // The console has tabs, and once had a start time. Only loading may touch another subgraph.
    let console = |title: &str| {
        let header = "\t  [node type]\t  [start]\t  [first]\t [avg ms]\t  [%]\t  [cdf%]\t  [mem KB]\t[times called]\t[Name]";
        let row = format!(
            "\t  CONV_2D\t  0.066\t  9.900\t  1.250\t  2.066%\t  2.066%\t  0.000\t  1\t[{}]:0",
            ops[0]["outputs"][0].as_str().unwrap()
        );
        format!("{title}\n=== Run Order ===\n{header}\n{row}\n")
    };
    let after_loading = "Subgraph (index: 1, name: body) profile:\nINFO: Operator-wise Profiling Info for Regular Benchmark Runs:";
    assert_eq!(load(5, console(after_loading)), Ok(times));
    assert!(load(6, console("Subgraph (index: 1) profile:")).unwrap_err().contains("no row"));
    assert!(load(4, header.into()).unwrap_err().contains("no row names an op"));
}

#[test]
fn every_corpus_file_is_planned_for_every_target() {
    let Some(corpus) = corpus() else { return };
    let mut rewritten = 0;
    for path in files(&corpus.join("tflite"), "tflite")
        .into_iter()
        .chain(files(&corpus.join("mlir/tfl"), "mlir"))
    {
        let mut workspace = open(std::fs::read(&path).unwrap());
        for (target, _) in BUILT_IN {
            println!("{} {target}", path.display());
            let optimized =
                plan(&mut workspace, &[("target", target), OPTIMIZE, ("placement.retype", "true")]);
            let [cost, before, best, bound] =
                ["/cost", "/cost_before", "/what_if/cost", "/what_if/lower_bound"]
                    .map(|at| optimized.pointer(at).unwrap().as_f64().unwrap());
            assert!(bound <= best && cost <= before, "{bound} {best} {cost} {before}");
            if optimized["rewrites"] != json!([]) {
                let format =
                    if workspace.overview().is_text { Format::Mlir } else { Format::Tflite };
                let mut again = exported(&workspace, format);
                assert_eq!(again.first_error(), None);
                assert_eq!(
                    (&plan(&mut again, &[("target", target)])["cost"], cost < before),
                    (&optimized["cost"], true)
                );
                rewritten += 1;
            }
        }
    }
    assert!(rewritten > 20, "{rewritten}");
}

#[test]
fn the_edge_tpu_keeps_to_the_limits_of_its_table() {
    let constant = |stored: i32| {
        format!(
            "%c = \"tfl.pseudo_qconst\"() {{qtype = Q, value = dense<{stored}> : tensor<1x2x2x4xi8>}} : () -> Q\n\
             %0 = \"tfl.concatenation\"(%q, %c) {{axis = 3 : i32, fused_activation_function = \"NONE\"}} : (Q, Q) -> tensor<1x2x2x8xE>"
        )
    };
    let squeeze = |from: &str, to: &str| {
        format!("%0 = \"tfl.squeeze\"(%v) : (tensor<{from}xE>) -> tensor<{to}xE>")
    };
    let mean = |axis: i32, to: &str| {
        format!(
            "%a = arith.constant dense<{axis}> : tensor<1xi32>\n\
             %0 = \"tfl.mean\"(%v, %a) {{keep_dims = true}} : (tensor<1x5x1x6xE>, tensor<1xi32>) -> tensor<{to}xE>"
        )
    };
    for (line, limit) in [
        (constant(0), ""),
        (constant(3), "only a constant of zeros"),
        (squeeze("1x5x1x6", "5x1x6"), ""),
        (squeeze("1x5x1x6", "5x6"), "only leading dimensions"),
        (mean(1, "1x1x1x6"), ""),
        (mean(0, "1x5x1x6"), "the batch dimension"),
        (mean(-4, "1x5x1x6"), "the batch dimension"),
        (mean(3, "1x5x1x1"), "a multiple of 4"),
        (mean(-1, "1x5x1x1"), "a multiple of 4"),
    ] {
        let text = function(&[&line]).replace("@main(", "@main(%v: tensor<1x5x1x6xE>, ");
        let mut workspace = open_clean(&text.replace("xE>", "x!quant.uniform<i8:f32, 0.5>>"));
        let listing = plan(&mut workspace, &[("target", "edgetpu")]);
        let ops = first_function(&listing)["ops"].as_array().unwrap();
        let reason = ops.iter().rev().find_map(|op| op["reason"].as_str()).unwrap_or_default();
        assert!(
            reason.contains(limit) && reason.is_empty() == limit.is_empty(),
            "{line}: {reason}"
        );
    }
}
