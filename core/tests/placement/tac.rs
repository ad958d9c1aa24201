//! TAC's passes against the `CHECK` lines of its own tests, and the best plan against its pick.

use crate::common::*;
use crate::{OPTIMIZE, chain, initials, plan};
use litelens::ir::Model;
use litelens::place::tac::{self, Filters, Options, Pass};
use litelens::workspace::{Format, Workspace};
use regex_lite::Regex;

const TAC: (&str, &str) = ("target", "tac");

/// Each module of one of TAC's test files.
fn modules(file: &str) -> Vec<String> {
    let Some(corpus) = corpus() else { return Vec::new() };
    let text = std::fs::read_to_string(corpus.join(format!("mlir/tac/{file}.mlir"))).unwrap();
    text.split("// -----").map(String::from).collect()
}

fn printed(model: Model) -> String {
    let text = String::from_utf8(export(&Workspace::of(model), Format::Mlir)).unwrap();
    open_clean(&text);
    text
}

fn after(module: &str, options: &Options, passes: &[Pass]) -> String {
    printed(tac::run(open_clean(module).model(), options, passes))
}

fn gpu() -> Options {
    Options::for_devices("GPU").unwrap()
}

fn checks(module: &str, prefix: &str) -> Vec<String> {
    let check = Regex::new(&format!(r"^\s*// {prefix}(?:-DAG|-LABEL)?: (.*)")).unwrap();
    let joined = Regex::new(&format!(r"\n\s*// {prefix}-SAME:")).unwrap().replace_all(module, "");
    joined.lines().filter_map(|line| Some(check.captures(line)?[1].to_owned())).collect()
}

/// Per function, a line for its header and each op: the name, the annotations, and the shapes of
/// its tensors. Interface numbers follow a hash map in TAC, so they are left out.
fn outlines<'t>(lines: impl Iterator<Item = &'t str>, has_constants: bool) -> Vec<Vec<String>> {
    let name =
        Regex::new(r#"(?:func|call) (?:private )?@\w+|callee = @\w+|"?tfl?\.[A-Za-z_0-9]+"?[ ({]"#)
            .unwrap();
    let [annotation, shape, number] = [
        r#"tac\.(?:device|inference_type|delegate_compiler_version) = "\w+""#,
        r"tensor<([0-9?x*]*)",
        r"func_\d+",
    ]
    .map(|pattern| Regex::new(pattern).unwrap());
    let mut functions: Vec<Vec<String>> = Vec::new();
    for line in lines {
        let line = &line
            .trim_start()
            .strip_prefix('@')
            .map_or(line.into(), |rest| format!("func @{rest}"));
        let line =
            line.replace("stablehlo.constant", "tfl.const").replace("arith.constant", "tfl.const");
        let (line, Some(found)) = (line.as_str(), name.find(&line)) else { continue };
        let found = found
            .as_str()
            .replace("callee =", "call")
            .replace("private ", "")
            .replace("tf.", "tfl.");
        let found = number.replace(found.trim_matches(['"', ' ', '(', '{']), "func").to_lowercase();
        let is_constant = found.ends_with("const") || found.ends_with("no_value");
        if found.contains("yield") || (is_constant && !has_constants) {
            continue;
        }
        let is_header = found.starts_with("func @");
        functions.extend(is_header.then(Vec::new));
        let annotations = annotation.find_iter(line).map(|found| found.as_str().to_owned());
        let types = line.rsplit_once(" : ").filter(|_| !is_header).map_or(line, |(_, types)| types);
        let mut shapes: Vec<String> = shape
            .captures_iter(types.split(" loc(").next().unwrap())
            .map(|found| found[1].into())
            .collect();
        // The short form of a binary op gives one type for all.
        shapes.dedup_by(|a, b| a == b && !found.contains('@'));
        let outline: Vec<String> = [found].into_iter().chain(annotations).chain(shapes).collect();
        functions.last_mut().into_iter().for_each(|function| function.push(outline.join(" ")));
    }
    functions
}

/// Returns how many functions were expected.
fn assert_functions(module: &str, prefix: &str, ours: &str, has_constants: bool) -> usize {
    let expected = outlines(checks(module, prefix).iter().map(String::as_str), has_constants);
    let ours = outlines(ours.lines(), has_constants);
    let whole = expected.iter().filter(|function| function.len() > 1);
    for function in whole.clone() {
        // A label gives only the start of the header.
        let is_same =
            |one: &Vec<String>| one[0].starts_with(&function[0]) && one[1..] == function[1..];
        assert!(ours.iter().any(is_same), "expected {function:#?}\namong {ours:#?}");
    }
    whole.count()
}

fn assert_count(count: usize, expected: usize) {
    assert_eq!(count, if corpus().is_some() { expected } else { 0 });
}

/// Each check with the index of the line that it stands before.
fn checks_before(module: &str) -> Vec<(&str, usize)> {
    let lines: Vec<&str> = module.lines().collect();
    let next_code =
        |index: usize| (index..lines.len()).find(|&next| !lines[next].trim().starts_with("//"));
    let checks = lines.iter().enumerate().filter_map(|(index, line)| {
        Some((line.trim().strip_prefix("// CHECK")?, next_code(index)? + 1))
    });
    checks.collect()
}

fn op_at(listing: &serde_json::Value, line: usize) -> Option<serde_json::Value> {
    let functions = listing["modules"][0]["functions"].as_array().unwrap().iter();
    functions
        .flat_map(|function| function["ops"].as_array().unwrap())
        .find(|op| op["line"] == line)
        .cloned()
}

#[test]
fn annotates_as_tac_does() {
    let mut count = 0;
    for module in modules("target-annotation") {
        let listing = plan(&mut open_clean(&module), &[TAC, ("tac.devices", "GPU")]);
        for (check, line) in checks_before(&module) {
            let Some(op) = op_at(&listing, line) else { continue };
            let is_conversion = op["name"].as_str().unwrap().ends_with("quantize");
            match check.strip_prefix(": ") {
                Some(check) => assert_eq!(
                    check,
                    format!(
                        "tac.device = {}, tac.inference_type = {}",
                        op["device"], op["inference_type"]
                    )
                ),
                // The pattern that forbids a device there matches nothing; TAC's source gives one.
                None => assert_eq!(op["device"] == "GPU", is_conversion, "{op}"),
            }
            count += 1;
        }
    }
    assert_count(count, 20);
}

#[test]
fn filters_as_tac_does() {
    let filters =
        Filters::new([Some("^testFunction"), Some("testFunctionInclude"), Some("^test_op"), None])
            .unwrap();
    let mut count = 0;
    for module in modules("tac-filter") {
        let ours = after(
            &module,
            &Options { filters: filters.clone(), ..gpu() },
            &[Pass::Filter, Pass::Annotate],
        );
        let skipped = ours
            .lines()
            .filter(|line| line.contains("\"tfl."))
            .map(|line| line.contains(tac::SKIP) && !line.contains(tac::DEVICE));
        let expected = module
            .lines()
            .filter(|line| line.contains("CHECK") && line.contains(tac::SKIP))
            .map(|line| line.contains("-SAME"));
        assert_eq!(skipped.collect::<Vec<_>>(), expected.clone().collect::<Vec<_>>(), "{ours}");
        count += expected.count();
    }
    assert_count(count, 8);
}

fn checked_cost(check: &str) -> f32 {
    let text = check.rsplit(' ').next().unwrap();
    text.strip_prefix("0x").map_or_else(
        || text.parse().unwrap(),
        |bits| f32::from_bits(u32::from_str_radix(bits, 16).unwrap()),
    )
}

#[test]
fn costs_are_tacs_to_the_bit() {
    let mut count = 0;
    for module in modules("get-op-cost") {
        let workspace = open_clean(&module);
        let (model, mut checks) = (workspace.model(), checks(&module, "CHECK").into_iter());
        for op in model
            .descendants(model.documents[0].module, |_| true)
            .into_iter()
            .filter(|&op| model[op].dialect() == "tfl")
        {
            assert_eq!(
                tac::op_cost(model, op, model[op].text(tac::DEVICE).unwrap()),
                checked_cost(&checks.next().unwrap())
            );
            count += 1;
        }
    }
    for module in modules("compute-cost") {
        let model = tac::run(open_clean(&module).model(), &gpu(), &[Pass::Cost]);
        let costs = model.ops.iter().filter_map(|op| Some(op.attr(tac::COST)?.as_number()? as f32));
        let expected: Vec<f32> =
            checks(&module, "CHECK").iter().map(|check| checked_cost(check)).collect();
        assert_eq!(costs.collect::<Vec<_>>(), expected);
        count += expected.len();
    }
    assert_count(count, 20);
}

#[test]
fn raises_as_tac_does() {
    let mut count = 0;
    for module in modules("raise-target-subgraphs") {
        count += assert_functions(&module, "CHECK", &after(&module, &gpu(), &[Pass::Raise]), false);
        let options = Options { skip_raise_cpu_ops: true, ..gpu() };
        let ours = after(&module, &options, &[Pass::Raise]);
        count += assert_functions(&module, "CHECK-SKIP-CPU", &ours, false);
        assert!(!ours.contains("_CPU_"));
        if module.contains("@testIgnoreInferenceType") {
            let functions = |ignore_inference_type| {
                after(&module, &Options { ignore_inference_type, ..gpu() }, &[Pass::Raise])
                    .matches("private")
                    .count()
            };
            assert_eq!([true, false].map(functions), [1, 2]);
        }
    }
    assert_count(count, 34);
}

#[test]
fn folds_as_tac_does() {
    let mut count = 0;
    for module in modules("fold-constants-to-subgraph") {
        for (prefix, fold_all_constants) in [("PARTIAL", false), ("ALL", true)] {
            let ours = after(&module, &Options { fold_all_constants, ..gpu() }, &[Pass::Fold]);
            // TAC puts each constant before the last that it folded.
            let sorted = |mut function: Vec<String>| (function.sort(), function).1;
            let ours: Vec<_> = outlines(ours.lines(), true).into_iter().map(sorted).collect();
            let expected = outlines(checks(&module, prefix).iter().map(String::as_str), true);
            for function in expected.into_iter().filter(|function| function.len() > 1) {
                assert!(
                    ours.contains(&sorted(function.clone())),
                    "expected {function:#?}\namong {ours:#?}"
                );
                count += 1;
            }
        }
    }
    assert_count(count, 8);
}

#[test]
fn rewrites_for_a_device_as_tac_does() {
    let mut count = 0;
    for device in ["GPU", "NNAPI"] {
        for module in modules(&format!("device-transform-{}", device.to_lowercase())) {
            let ours = printed(tac::transform(open_clean(&module).model(), device));
            if module.contains("CHECK-NOT") {
                assert_eq!(ours, printed(open_clean(&module).model().clone()));
            } else if module.contains("@squaredDifference") {
                // TAC stops at a `tf.Sub`, which its GPU then refuses.
                assert_eq!(["tfl.mul", "tfl.add"].map(|name| ours.matches(name).count()), [2, 1]);
            } else {
                assert_eq!(assert_functions(&module, "CHECK", &ours, false), 1);
            }
            count += 1;
        }
    }
    assert_count(count, 19);
}

#[test]
fn makes_alternatives_and_picks_as_tac_does() {
    let mut count = 0;
    for module in modules("get-alternative-subgraph") {
        let ours = after(&module, &gpu(), &[Pass::Alternatives]);
        let expected = assert_functions(&module, "CHECK", &ours, false);
        assert_eq!(ours.matches("func.func").count(), expected);
        count += expected;
    }
    for module in modules("pick-subgraphs") {
        for passes in [vec![Pass::Pick], Pass::DropUnused.and_earlier()] {
            assert_eq!(
                assert_functions(&module, "CHECK", &after(&module, &gpu(), &passes), false),
                1
            );
        }
        let listing = plan(&mut open_clean(&module), &[TAC, OPTIMIZE]);
        assert_eq!(
            initials(&listing, "/tac_pick"),
            "G".repeat(
                checks(&module, "CHECK").iter().filter(|line| line.contains("call @")).count()
            )
        );
        count += 1;
    }
    assert_count(count, 16);
}

#[test]
fn the_whole_pipeline_gives_tacs_ops() {
    let names = |text: &str| {
        let name =
            Regex::new(r"tfl\.(sub|mul|concatenation|reshape|pack|squared_difference)").unwrap();
        name.find_iter(text)
            .map(|found| found.as_str()[4..].to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    for module in modules("e2e/device-transform-nnapi") {
        let ours =
            after(&module, &Options::for_devices("NNAPI").unwrap(), &Pass::Inline.and_earlier());
        assert_eq!(names(&ours), names(&checks(&module, "CHECK").concat()));
    }
    for module in modules("e2e/simple-graph") {
        // TAC then merges the last two reshapes.
        let ours = after(&module, &gpu(), &Pass::Inline.and_earlier());
        assert_eq!(
            names(&ours),
            format!("mul {} reshape", names(&checks(&module, "CHECK").concat()))
        );
        assert!(!ours.contains("CPU") && !ours.contains("call"));
    }
}

fn assert_no_worse_than_the_pick(workspace: &mut Workspace, devices: &str) -> bool {
    let listing = plan(workspace, &[TAC, OPTIMIZE, ("tac.devices", devices)]);
    let [best, picked, annotated, bound] =
        ["/cost", "/tac_pick_cost", "/cost_before", "/what_if/lower_bound"]
            .map(|at| listing.pointer(at).unwrap().as_f64().unwrap());
    assert!(
        bound <= best && best <= picked && best <= annotated,
        "{bound} {best} {picked} {annotated}"
    );
    best < picked
}

#[test]
fn the_best_plan_never_costs_more_than_the_pick() {
    let mut wins = 0;
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let element = ["f32", "!quant.uniform<i8:f32, 0.5>"][seed as usize % 2];
        let ty = format!("tensor<1x{}x8x8x{element}>", 1 << random.u8(..15));
        let count = random.usize(2..12);
        let line = |index: usize| {
            let op = ["add", "mul", "sub", "maximum", "floor_mod", "squared_difference"]
                [random.usize(..6)];
            format!(
                "%{} = \"tfl.{op}\"(%{index}, %{}) : ({ty}, {ty}) -> {ty}\n",
                index + 1,
                random.usize(..=index)
            )
        };
        let lines: String = (0..count).map(line).collect();
        let text =
            format!("func.func @main(%0: {ty}) -> {ty} {{\n{lines}return %{count} : {ty}\n}}");
        let devices = ["GPU", "NNAPI", "GPU,NNAPI"][seed as usize % 3];
        wins += usize::from(assert_no_worse_than_the_pick(&mut open_clean(&text), devices));
        after(&text, &Options::for_devices(devices).unwrap(), &Pass::Inline.and_earlier());
    }
    assert!(wins > 50, "{wins}");
}

#[test]
fn every_corpus_file_goes_through_every_stage() {
    let Some(corpus) = corpus() else { return };
    let texts = ["tac", "tfl"]
        .into_iter()
        .flat_map(|folder| files(&corpus.join("mlir").join(folder), "mlir"));
    for path in files(&corpus.join("tflite"), "tflite").into_iter().chain(texts) {
        println!("{}", path.display());
        let mut workspace = open(std::fs::read(&path).unwrap());
        assert_no_worse_than_the_pick(&mut workspace, "GPU,NNAPI");
        // Printing the weights of the large ones would only take time.
        if workspace.first_error().is_none() && path.metadata().unwrap().len() < 200_000 {
            for (_, pass) in Pass::STAGES {
                let mut text = Vec::new();
                workspace.export_tac(pass, Format::Mlir, &mut text).unwrap();
                assert_eq!(open(text).first_error(), None, "{pass:?}");
            }
        }
    }
}

#[test]
fn a_pin_moves_an_op_and_its_neighbours() {
    let mut workspace = open_clean(&chain("relu ceil relu"));
    assert_eq!(initials(&plan(&mut workspace, &[TAC]), ""), "GCG");
    assert_eq!(initials(&plan(&mut workspace, &[TAC, OPTIMIZE]), "/what_if"), "CCC");
    let pinned = plan(&mut workspace, &[TAC, OPTIMIZE, ("placement.pins", "2=gpu")]);
    assert_eq!(initials(&pinned, "/what_if"), "CCG");
}

#[test]
fn each_of_thousands_of_fingerprints_gets_its_own_subgraph() {
    let op = |at: usize| {
        let marks = format!(r#"tac.device = "GPU", tac.custom_options_fingerprint = "{at}""#);
        format!("%{} = \"tfl.abs\"(%{at}) {{{marks}}} : (tensor<4xf32>) -> tensor<4xf32>\n", at + 1)
    };
    let workspace = open((0..2000).map(op).collect::<String>());
    let (_, reports) = tac::predict(workspace.model(), &gpu());
    assert_eq!(reports[0].partitions.len(), 2000);
}
