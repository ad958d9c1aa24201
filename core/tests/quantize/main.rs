#[path = "../common/mod.rs"]
mod common;
mod editing;
mod encoding;
mod findings;
mod panel;
mod recipes;

use litelens::quant::Recipe;
use litelens::workspace::quantize::{Report, Request};
use litelens::workspace::{Format, Workspace};

fn quantized(workspace: &Workspace, recipe: &Recipe) -> (Workspace, Report) {
    let (request, mut bytes) =
        (Request { recipe, calibration: None, on_target: false }, Vec::new());
    let report = workspace.quantize(request, Format::Tflite, &mut bytes, &mut |_| {}).unwrap();
    (common::open(bytes), report)
}

fn sample(name: &str) -> Workspace {
    common::open(std::fs::read(common::project("www/samples").join(name)).unwrap())
}

/// A function around `body`, which takes `%x` and gives `%y`, both `tensor<1x2xf32>`.
fn function(body: &str) -> String {
    format!("func.func @main(%x: {T}) -> {T} {{\n{body}\nreturn %y : {T}\n}}")
}

const T: &str = "tensor<1x2xf32>";
const W: &str = "tensor<2x2xf32>";

fn dense(result: &str, input: &str, weights: &str) -> String {
    let options =
        r#"fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT""#;
    format!(
        "%{result} = \"tfl.fully_connected\"(%{input}, %{weights}) {{{options}}} : ({T}, {W}) -> {T} loc(\"{result}\")\n"
    )
}

fn weights(name: &str, values: &str) -> String {
    format!(
        "%{name} = \"tfl.pseudo_const\"() {{value = dense<{values}> : {W}}} : () -> {W} loc(\"{name}\")\n"
    )
}

/// The name and precision of each op.
fn precisions(workspace: &Workspace) -> Vec<String> {
    let inspection = workspace.inspect();
    let ops = inspection.modules[0].functions[0].ops.iter();
    ops.map(|op| format!("{} {}", op.name.trim_start_matches("tfl."), op.precision)).collect()
}
