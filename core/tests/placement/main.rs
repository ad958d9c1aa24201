//! Prediction, planning and TAC.

#[path = "../common/mod.rs"]
mod common;
mod panel;
mod predict;
mod profiles;
mod solver;
mod tac;

use litelens::panel::Context;
use litelens::workspace::Workspace;
use serde_json::Value;

/// A function of these lines. `T` is a small float tensor, `Q` a quantized one, and `%x`, `%q` inputs.
fn function(lines: &[&str]) -> String {
    let text = format!("func.func @main(%x: T, %q: Q) {{\n{}\nreturn\n}}", lines.join("\n"));
    let word = |word: &str| word.replace("T", "\u{1}").replace("Q", "\u{2}");
    let is_alias = |piece: &str| piece.chars().filter(char::is_ascii_alphabetic).count() == 1;
    let text: String = text
        .split_inclusive([' ', '\n', '('])
        .map(|piece| if is_alias(piece) { word(piece) } else { piece.into() })
        .collect();
    text.replace('\u{1}', "tensor<1x2x2x4xf32>")
        .replace('\u{2}', "tensor<1x2x2x4x!quant.uniform<i8:f32, 0.5>>")
}

/// A chain of unary ops on a large tensor. `softmax` has a beta of 2.
fn chain(ops: &str) -> String {
    let ty = "tensor<1x128x128x64xf32>";
    let line = |(index, op): (usize, &str)| {
        let options = if op == "softmax" { "{beta = 2.0 : f32}" } else { "" };
        format!("%{} = \"tfl.{op}\"(%{index}) {options} : ({ty}) -> {ty}\n", index + 1)
    };
    let (lines, last) =
        (ops.split(' ').enumerate().map(line).collect::<String>(), ops.split(' ').count());
    format!("func.func @main(%0: {ty}) -> {ty} {{\n{lines}return %{last} : {ty}\n}}")
}

fn context(settings: &[(&str, &str)]) -> Context {
    let mut context = Context::default();
    settings.iter().for_each(|(key, value)| context.settings.set(key, value));
    context
}

/// What `litelens plan --json` prints.
fn plan(workspace: &mut Workspace, settings: &[(&str, &str)]) -> Value {
    let context = context(settings);
    workspace.set_target(&context);
    assert_eq!(workspace.target_fault(), None);
    if context.settings.is_on("placement.optimize") {
        workspace.optimize(&context.settings, &mut |_| ()).unwrap();
    }
    serde_json::to_value(workspace.plan_listing()).unwrap()
}

const OPTIMIZE: (&str, &str) = ("placement.optimize", "true");

/// The first letter of each op's device in the first function. `at` leads from an op to its choice.
fn initials(plan: &Value, at: &str) -> String {
    let ops = plan["modules"][0]["functions"][0]["ops"].as_array().unwrap().iter();
    let placed = ops.filter(|op| op.get("cost").is_some());
    placed.map(|op| &op.pointer(&format!("{at}/device")).unwrap().as_str().unwrap()[..1]).collect()
}
