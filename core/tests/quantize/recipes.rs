use crate::common::{corpus, files, open_clean};
use crate::{T, W, dense, function, precisions, quantized, weights};
use litelens::panel::{Context, Topic};
use litelens::quant::{Mode, Recipe, Rule, Scopes};
use litelens::workspace::Workspace;

fn two_layers() -> Workspace {
    let body =
        [weights("a", "[[1.0, 0.3], [0.2, -2.0]]"), weights("b", "[[0.5, 0.3], [0.1, 0.7]]")]
            .concat();
    open_clean(&function(&[body, dense("hidden", "x", "a"), dense("y", "hidden", "b")].concat()))
}

fn recipe(rules: &[(&str, &str, &str)]) -> Recipe {
    let rule = |&(regex, operation, mode): &(&str, &str, &str)| {
        Rule::new(regex, operation, mode.parse().unwrap())
    };
    Recipe { rules: rules.iter().map(rule).collect() }
}

fn schemes(rules: &[(&str, &str, &str)]) -> Vec<String> {
    let (_, report) = quantized(&two_layers(), &recipe(rules));
    report.tensors.iter().map(|tensor| format!("{} {}", tensor.name, tensor.scheme)).collect()
}

#[test]
fn the_last_rule_that_runs_wins_in_the_order_of_the_regexes() {
    let all = (".*", "*", "dynamic-int8");
    assert_eq!(schemes(&[all, ("^y;$", "*", "fp16")]), ["a dynamic int8", "b fp16"]);
    assert_eq!(schemes(&[all, ("id+en", "FULLY_CONNECTED", "float")]), ["b dynamic int8"]);
    // The third rule joins the first one's regex, and so comes before the second.
    assert_eq!(schemes(&[all, ("y", "*", "fp16"), (".*", "FULLY_CONNECTED", "float")]), ["b fp16"]);
    assert_eq!(
        schemes(&[all, ("y", "*", "dynamic-int4,block32")]),
        ["a dynamic int8", "b dynamic int8"]
    );
}

#[test]
fn what_is_not_done_is_reported() {
    let rules =
        [("nowhere", "*", "fp16"), (".*", "CONV_2D", "fp16"), ("y", "*", "dynamic-int4,block32")];
    let (_, report) = quantized(&two_layers(), &recipe(&rules));
    let expected = [
        "rule 1 (regex `nowhere`, operation `*`) matches no op with a float weight",
        "rule 2 (regex `.*`, operation `CONV_2D`) matches no op with a float weight",
        "`b`: left float, because its rows do not divide into blocks of 32",
    ];
    assert_eq!(report.warnings, expected);
}

#[test]
fn an_op_without_a_name_of_its_own_can_have_a_rule() {
    let text = function(
        &[
            weights("a", "0.5"),
            weights("b", "0.25"),
            dense("hidden", "x", "a"),
            dense("y", "hidden", "b"),
        ]
        .concat(),
    );
    let workspace = open_clean(&text.replace("loc(\"hidden\")", "loc(\"y\")"));
    let (scopes, mut recipe) = (Scopes::new(workspace.model()), Recipe::default());
    recipe.set(&scopes.regex(scopes.ops[1]).unwrap(), Some("dynamic-int8".parse().unwrap()));
    let recipe = Recipe::parse(&recipe.to_json()).unwrap();
    assert_eq!(
        precisions(&quantized(&workspace, &recipe).0),
        ["fully_connected f32", "fully_connected hybrid int8"]
    );
}

#[test]
fn modes_survive_their_spelling_and_their_json() {
    let options = [
        "per-tensor",
        "block64",
        "min-max",
        "octav",
        "search",
        "symmetric",
        "asymmetric",
        "nearest",
        "balanced",
    ];
    let mut random = fastrand::Rng::with_seed(0);
    for (_, named) in Mode::NAMED.into_iter().cycle().take(500) {
        let change = |mode: Mode, _| {
            mode.with_option(options[random.usize(..options.len())]).unwrap_or(mode)
        };
        let mode = (0..3).fold(named, change);
        assert_eq!(mode.spelling().parse(), Ok(mode));
        let recipe = Recipe::uniform(mode);
        assert_eq!(
            Recipe::parse(&format!("\u{feff}{}", recipe.to_json().replace('\n', "\r\n"))),
            Ok(recipe)
        );
    }
}

#[test]
fn a_bad_recipe_is_refused_with_its_cause() {
    let good = Recipe::preset("dynamic-int8").unwrap().to_json();
    for (old, new, cause) in [
        ("min_max_uniform_quantize", "minmax", "rule 1 of the recipe: `minmax` is no algorithm"),
        ("\"*\"", "\"DENSE\"", "`DENSE` is no operation"),
        ("\".*\"", "\"(\"", "the regex `(` is not valid"),
        ("\"num_bits\":8", "\"num_bits\":3", "2, 4 or 8 bits"),
        ("CHANNELWISE", "BLOCKWISE_7", "not 7"),
        ("min_weight_elements", "min_elements", "unknown field `min_elements`"),
        ("[", "", "must be a JSON list of rules"),
    ] {
        let error = Recipe::parse(&good.replace(old, new)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_corpus_recipes_load_and_are_written_back() {
    let Some(corpus) = corpus() else { return };
    let paths = files(&corpus.join("recipes"), "json");
    assert_eq!(paths.len(), 9);
    for path in paths {
        let recipe = Recipe::parse(&std::fs::read_to_string(&path).unwrap()).unwrap();
        assert_eq!(Recipe::parse(&recipe.to_json()).as_ref(), Ok(&recipe));
        if !recipe.needs_samples() {
            let warnings = quantized(&two_layers(), &recipe).1.warnings.concat();
            assert_eq!(warnings.contains("HADAMARD"), path.to_string_lossy().contains("hadamard"));
        }
    }
}

pub fn declared(way: &str) -> Workspace {
    let quantized = "tensor<2x2x!quant.uniform<i8:f32, 0.25>>";
    let pair = |to: &str, from: &str| {
        format!(
            "%q = \"{to}\"(%a) : ({W}) -> {quantized}\n%w = \"{from}\"(%q) : ({quantized}) -> {W}\n"
        )
    };
    let declaration = match way {
        "tfl" => pair("tfl.quantize", "tfl.dequantize"),
        "quantfork" => pair("quantfork.qcast", "quantfork.dcast"),
        _ => format!(
            "%w = \"quantfork.stats\"(%a) {{layerStats = dense<[-31.75, 1.0]> : tensor<2xf32>}} : ({W}) -> {W}\n"
        ),
    };
    open_clean(&function(
        &[weights("a", "[[1.0, 0.3], [0.2, -2.1]]"), declaration, dense("y", "x", "w")].concat(),
    ))
}

#[test]
fn declared_parameters_are_the_ones_stored() {
    for way in ["tfl", "quantfork", "stats"] {
        let (exported, report) =
            quantized(&declared(way), &Recipe::preset("dynamic-int8").unwrap());
        assert_eq!(precisions(&exported), ["fully_connected hybrid int8"], "{way}");
        // Steps of 0.25 miss -2.1 by 0.1.
        assert!((report.tensors[0].max_error - 0.1).abs() < 1e-5, "{way}");
    }
}

#[test]
fn a_weight_that_only_looks_like_one_is_left_alone() {
    let variable = weights("a", "0.5").replace("{value", "{tfl.is_variable, value");
    let body = format!("{variable}{}%y = \"tfl.abs\"(%z) : ({T}) -> {T}", dense("z", "x", "a"));
    assert!(
        quantized(&open_clean(&function(&body)), &Recipe::preset("fp16").unwrap())
            .1
            .tensors
            .is_empty()
    );
}

#[test]
fn large_constants_that_stay_float_are_explained() {
    let text = function(&[weights("a", "0.5"), dense("y", "x", "a")].concat());
    let notes = |text: String| {
        let panel = open_clean(&text).panel(Topic::Quantize, &Context::default(), &|| false);
        format!("{:?}", panel.unwrap().blocks)
    };
    assert!(notes(text.replace("2x2x", "500000000x2x")).contains("too large to expand"));
    let added = text.replace("2x2x", "200x200x").replace("fully_connected", "add");
    let (_, report) = quantized(
        &open_clean(&added.replace(r#", keep_num_dims = false, weights_format = "DEFAULT""#, "")),
        &Recipe::preset("fp16").unwrap(),
    );
    assert!(
        report
            .warnings
            .concat()
            .contains("160 kB of float constants stay as they are, since ops such as `add`")
    );
}
