//! The files that users give beside a model, as they really save them and when they are damaged.

mod common;

use common::*;
use fastrand::Rng;
use litelens::panel::{Attachment, Context};
use litelens::place::Profile;
use litelens::quant::Recipe;
use litelens::samples::{Options, Samples};
use litelens::workspace::run::Request;

const CNN: &[u8] = include_bytes!("../../www/samples/shapes-cnn.tflite");
const MODEL: &str = include_str!("../../fuzz/model.mlir");
const SAMPLES: &[u8] = include_bytes!("../../fuzz/samples.npy");

/// One of the fuzzer's examples of text, without the line that names its kind.
fn example(name: &str) -> String {
    let text = std::fs::read_to_string(project("fuzz/seeds").join(name)).unwrap();
    text.split_once('\n').unwrap().1.into()
}

fn assert_refused<T>(result: litelens::diagnostic::Result<T>, cause: &str) {
    let error = result.err().unwrap_or_else(|| panic!("no error for: {cause}")).to_string();
    assert!(error.contains(cause), "{error}\nlacks: {cause}");
}

#[test]
fn damaged_files_and_settings_are_survived() {
    let mut paths: Vec<_> =
        project("fuzz/seeds").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert!(paths.len() > 10);
    for (index, path) in (0..).zip(paths) {
        let seed = std::fs::read(path).unwrap();
        open(MODEL).exercise_beside(SAMPLES, &seed);
        for round in 0..std::env::var("ROUNDS").map_or(150, |rounds| rounds.parse().unwrap()) {
            let bytes = mutated(&seed, &mut Rng::with_seed(index << 32 | round));
            open(MODEL).exercise_beside(SAMPLES, &bytes);
        }
    }
}

#[test]
fn an_overlay_reads_the_same_however_it_was_saved() {
    let workspace = open(CNN);
    let forms = [
        "name,ms\nstem/conv,1.5\nhead/pool,1200\n",
        "\u{feff}name;ms\r\nstem/conv;1,5\r\nhead/pool;1.200,0\r\n",
        "Timings\n\nms\tname\n1.5\t[stem/conv]:0\n\n1,200\t[head/pool]:5\nTotal\t\n",
        "index,ms\n5,1200\n0,1\n0,0.5",
        "op,name,ms\nconv, stem/conv ,\"1.5\"\nmean,head/pool,1.2E+03\nadd,block/add,N/A",
        "name;ms\nstem/conv;1,5\nhead/pool;1.200",
        "name,ms\n,milliseconds\nstem/conv,1.500\nhead/pool,1200",
        ",name,ms\n0,stem/conv,1.5\n1,head/pool,1200",
        "id,name,ms\n1,stem/conv,1.5\n2,head/pool,1200\n3,gone,7",
        "name,ms\nstem/conv,1.5\nhead/pool,1200\nSlowest\nname,ms\nhead/pool,1200",
    ];
    for form in forms {
        let (heading, numbers) = workspace.overlay(0, form.as_bytes()).unwrap().columns.remove(0);
        let found: Vec<_> =
            numbers.into_iter().enumerate().filter(|(_, number)| !number.is_nan()).collect();
        assert_eq!((heading.as_str(), found), ("ms", vec![(0, 1.5), (5, 1200.0)]), "{form}");
    }
    let calls = workspace.overlay(0, b"name;ms;calls\nstem/conv;1,5;1.200").unwrap();
    assert_eq!(calls.columns[1].1[0], 1200.0);
    let refused = [
        ("name;ms\nstem/conv;1,200", "line 2: `1,200` could have a decimal comma"),
        ("name;ms\nstem/conv;1.200", "line 2: `1.200` could have a decimal point"),
        ("a,b\nc,1", "no column names the ops"),
        ("name,ms\nstem/conv,fast", "no column holds numbers"),
        ("n\0a\0m\0e\0", "not UTF-8"),
        (&"a\n".repeat((1 << 20) + 1), "1048576 lines"),
    ];
    refused
        .iter()
        .for_each(|(form, cause)| assert_refused(workspace.overlay(0, form.as_bytes()), cause));
}

#[test]
fn measured_times_read_the_same_however_they_were_saved() {
    let costs = |text: &str| {
        let (mut workspace, content) = (open(MODEL), text.as_bytes().to_vec().into());
        let times = Attachment { key: "placement.times".into(), name: "t".into(), id: 1, content };
        let mut context = Context { attachments: vec![times], ..Context::default() };
        context.settings.set("target", "edgetpu");
        workspace.set_target(&context);
        let plan = serde_json::to_value(workspace.plan_listing()).unwrap();
        let ops = &plan["modules"][0]["functions"][0]["ops"];
        let costs = [2, 6].map(|op| ops[op]["cost"].as_f64().unwrap());
        workspace.target_fault().cloned().map_or(Ok(costs), Err)
    };
    let forms = [
        &example("times"),
        "name,avg_ms,node type,note\n[conv]:2,1.25,CONV_2D/fast,a\n[scores]:6,0.015,SOFTMAX,b",
        "node type;avg_ms;name\nCONV_2D;1,250;[conv;fused]:2\nSOFTMAX;0,015;[scores]:6",
        "\t[node type]\t[avg ms]\t[Name]\n\tCONV_2D\t1.250\t[conv]:2\n\tSOFTMAX\t0.015\t[scores]:6",
    ];
    forms.iter().for_each(|form| assert_eq!(costs(form), Ok([1250.0, 15.0]), "{form}"));
    let other_graph = "Subgraph (index: 1, name: body) profile:\nCONV_2D, 9, 9, 9%, [conv]:2\n";
    assert_eq!(costs(&(example("times") + other_graph)), Ok([1250.0, 15.0]));
    assert_refused(costs("node type,avg_ms,name\nCONV_2D,\"1,250\",[conv]:2"), "decimal comma");
    assert_refused(costs("n\0o\0d\0e\0"), "not UTF-8");
}

fn labelled(model: &str, names: &[&str], labels: &str) -> litelens::diagnostic::Result<Samples> {
    let files: Vec<_> = names.iter().map(|&name| (name.into(), SAMPLES.to_vec().into())).collect();
    let labels = ("labels.csv".into(), labels.as_bytes().to_vec().into());
    Samples::open(open(model).model(), &files, Some(&labels), &Options::default())
}

#[test]
fn labels_read_the_same_however_they_were_saved() {
    let forms = [
        "2 0",
        "[2,\n 0]",
        "\u{feff}\"label\"\r\n\"2\"\r\n\r\n\"0\"\r\n",
        "# 3 classes\n2.000e+00\n0.000e+00\n",
        "cat;dog;bird\r0;0;1\r1;0;0",
    ];
    for form in forms {
        let samples = labelled(MODEL, &["x"], form).unwrap();
        assert_eq!(
            (samples.describe().unwrap().warnings, samples.labels),
            (vec![], Some(vec![2, 0]))
        );
    }
    let refused = [
        ("", "labels.csv: it holds no labels"),
        ("index,label\n0,2\n1,0", "line 2 has 2 numbers"),
        ("cat\ndog", "line 2: `dog` is not a label"),
        ("2\n0.5", "0.5 is not"),
    ];
    refused.iter().for_each(|(form, cause)| assert_refused(labelled(MODEL, &["x"], form), cause));
}

/// Each file has one sample.
fn by_name(paths: &[&str], table: &str) -> litelens::diagnostic::Result<Vec<u32>> {
    let model = "func.func @main(%x: tensor<2x2x2x1xf32>) -> tensor<2x2x2x1xf32> { return %x : tensor<2x2x2x1xf32> }";
    labelled(model, paths, table).map(|samples| samples.labels.unwrap())
}

#[test]
fn a_table_gives_each_file_its_label() {
    let forms = [
        "b10.png,2\nb2.png,0",
        "file,label\nb2.png,0\nother.png,cat\nb10.png,2\nb2.png,0",
        "\u{feff}My photos\r\n\r\nClass;Image\r\n0,0;C:\\set\\B2.PNG\r\n2,0;C:\\set\\B10.PNG\r\n",
        "val/b2.png 0\nval/b10.png  2",
        "id\tlabel\nb2\t0\nb10\t2",
        ",path,width,class_name,class_id\n0,b2.png,1,cat,0\n1,b10.png,1,bird,2",
        "filename, cat, dog, bird\nb2.png, 1, 0, 0\nb10.png, 0, 0, 1",
    ];
    for form in forms {
        assert_eq!(by_name(&["photos/b10.png", "photos/b2.png"], form), Ok(vec![2, 0]), "{form}");
    }
    let folders = ["set/cat/1.png", "set/dog/1.png"];
    assert_eq!(by_name(&folders, "dog/1.png,1\ncat/1.png,0"), Ok(vec![0, 1]));
    assert_eq!(by_name(&["1.png", "2.png"], "label,id\n1,2\n2,1"), Ok(vec![2, 1]));
    assert_refused(by_name(&folders, "cat/1.png,0"), "could name set/cat/1.png or set/dog/1.png");
    assert_refused(by_name(&["1.png", "2.png"], "1,2\n2,1"), "several columns could name");
    let refused = [
        ("a.png,1\nb.jpg,0", "no row names b.png; the first names `a.png`"),
        ("c.png,1", "no row names a.png or 1 more of the 2 samples"),
        ("x/a.png,1\nb.png,0\ny/a.png,2", "lines 1 and 3 both name a.png"),
        ("a.png,1\nb.png,", "line 2 has no label"),
        ("a.png,1\nb.png,-1", "line 2: a label is the number of a class"),
        ("a.png,cat\nb.png,dog", "line 1: `cat` is a name, and the model does not list"),
        ("0,a.png,1\n1,b.png,2", "several columns could hold the labels"),
    ];
    refused
        .iter()
        .for_each(|(form, cause)| assert_refused(by_name(&["a.png", "b.png"], form), cause));
}

#[test]
fn labels_that_seem_not_to_belong_to_their_samples_get_a_warning() {
    let warnings = |names: &[&str], labels| {
        labelled(MODEL, names, labels).unwrap().describe().unwrap().warnings.concat()
    };
    assert!(warnings(&["x"], "3 1").contains("reach 3, but the model's classes are 0 to 2"));
    assert!(warnings(&["x10.npy", "x2.npy"], "0 1 2 0").contains("x10.npy comes before x2.npy"));
    assert_eq!(warnings(&["x2.npy", "x10.npy"], "0 1 2 0"), "");
}

#[test]
fn top_1_takes_a_single_score_or_a_class_number() {
    for (value, ty, labels) in [("0.9", "f32", "1 1"), ("0.1", "f32", "0 0"), ("7", "i32", "7 7")] {
        let model = format!(
            "func.func @main(%x: tensor<1x2x2x1xf32>) -> tensor<1x{ty}> {{
               %0 = arith.constant dense<{value}> : tensor<1x{ty}>
               return %0 : tensor<1x{ty}>
             }}"
        );
        let (workspace, samples) = (open(&model), labelled(&model, &["x"], labels).unwrap());
        let results = workspace.run(&samples, &Request::default(), &mut |_| ()).unwrap();
        assert_eq!(results.report.top1_correct, Some(2), "{value}");
    }
}

#[test]
fn random_inputs_are_normal_at_any_size_up_to_the_limit() {
    let random = |size: u32| {
        let ty = format!("tensor<{size}xf32>");
        let workspace = open(format!("func.func @main(%x: {ty}) -> {ty} {{ return %x : {ty} }}"));
        let options = Options { random: Some(1), ..Options::default() };
        Samples::open(workspace.model(), &[], None, &options)
    };
    let inputs = random(300_000).unwrap().get(0).unwrap();
    let last = &inputs[0].floats().unwrap()[200_000..];
    let moment = |power| last.iter().map(|x| x.powi(power)).sum::<f32>() / last.len() as f32;
    assert!(
        moment(1).abs() < 0.03 && (moment(2) - 1.0).abs() < 0.03 && (moment(4) - 3.0).abs() < 0.2
    );
    assert_refused(random(250_000_001), "the input `x`: more than 250000000 elements");
}

#[test]
fn a_numpy_header_cannot_overflow_the_number_of_elements() {
    for shape in [
        "(0xffffffffff, 0xffffffffff)",
        "(4294967296, 4294967296)",
        &format!("({})", "1+1,".repeat(64)),
    ] {
        let header = format!("{{'descr': '<f4', 'fortran_order': True, 'shape': {shape}}}\n");
        let file =
            [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()];
        let files = [("x.npy".into(), file.concat().into())];
        assert_refused(
            Samples::open(open(MODEL).model(), &files, None, &Options::default()),
            "x.npy: ",
        );
    }
}

#[test]
fn a_misspelt_word_in_a_recipe_or_a_profile_is_never_passed_over() {
    let (recipe, profile) = (example("recipe"), example("profile"));
    assert_eq!(Recipe::parse(&recipe).unwrap().rules.len(), 3);
    let cases = [
        ("granularity", "granularty", "rule 1 of the recipe: `granularty` is no key"),
        ("\"symmetric\": false", "\"symetric\": false", "`symetric` is no key"),
        ("(its|x){1,2}", "(a{400}){400}", "rule 2 of the recipe: the regex"),
    ];
    cases.iter().for_each(|(from, to, cause)| {
        assert_refused(Recipe::parse(&recipe.replace(from, to)), cause)
    });
    assert_eq!(Profile::from_json(&profile).unwrap().title(), "DSP");
    let cases = [
        ("@stride_h", "@strid_h", "line 6, column 80: `strid_h` is no attribute"),
        ("= f32", "= float32", "line 7, column 91: `float32` is not a type"),
        ("\"max\": 2", "\"max\": 0", "line 2, column 33: `max` must be 1 or more"),
        ("\"op_us\": 3", "\"op_us\": -3", "line 4, column 12: `op_us` must be"),
    ];
    cases.iter().for_each(|(from, to, cause)| {
        assert_refused(Profile::from_json(&profile.replace(from, to)), cause)
    });
}
