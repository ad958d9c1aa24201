//! The public corpus: files that we did not write.

mod common;

use common::*;
use litelens::layout::Grouping;
use litelens::workspace::{Format, View};
use std::collections::BTreeMap;

#[test]
fn tflite_files_match_litert() {
    let Some(corpus) = corpus() else { return };
    let facts: BTreeMap<String, serde_json::Value> =
        serde_json::from_slice(&std::fs::read(corpus.join("tflite/facts.json")).unwrap()).unwrap();
    assert_eq!(facts.len(), files(&corpus, "tflite").len());
    for (file, facts) in facts {
        let workspace = open(std::fs::read(corpus.join("tflite").join(&file)).unwrap());
        assert_eq!(workspace.first_error(), None, "{file}");
        let functions = &workspace.inspect().modules[0].functions;
        assert_eq!(
            serde_json::json!(
                functions.iter().map(|function| function.ops.len()).collect::<Vec<_>>()
            ),
            facts["operators"],
            "{file}"
        );
        let mut counts = BTreeMap::<String, usize>::new();
        for op in functions.iter().flat_map(|function| &function.ops) {
            let builtin =
                op.name.replace("tfl.", "").replace("tf.", "").replace('.', "_").to_uppercase();
            *counts
                .entry(op.custom_code.map_or(builtin, |code| format!("CUSTOM:{code}")))
                .or_default() += 1;
            assert_eq!(op.reason.is_some(), op.device == "CPU", "{file}");
        }
        assert_eq!(serde_json::json!(counts), facts["op_counts"], "{file}");
        let tensors = workspace
            .model()
            .values
            .iter()
            .filter(|value| value.slot.is_some() && value.extra.get("rewrites").is_none())
            .count();
        assert_eq!(
            tensors as u64,
            facts["tensors"]
                .as_array()
                .unwrap()
                .iter()
                .map(|count| count.as_u64().unwrap())
                .sum::<u64>(),
            "{file}"
        );
    }
}

/// Each module that is meant to be valid, with its file.
fn valid_modules(corpus: &std::path::Path) -> Vec<(String, String)> {
    let mut modules = Vec::new();
    for path in files(corpus, "mlir") {
        let text = std::fs::read_to_string(&path).unwrap();
        let lines: Vec<&str> = text.lines().collect();
        let valid = lines
            .split(|line| line.trim() == "// -----")
            .filter(|lines| !lines.iter().any(|line| line.contains("expected-error")));
        let code = valid.filter(|lines| {
            lines.iter().any(|line| !line.trim().is_empty() && !line.trim().starts_with("//"))
        });
        modules.extend(code.map(|lines| (path.display().to_string(), lines.join("\n"))));
    }
    modules
}

/// The name of the op or function that a line starts, found without the parser.
fn starts(line: &str) -> Option<&str> {
    let line = line.trim();
    let rest = if line.starts_with('%') { line.split_once('=')?.1.trim_start() } else { line };
    let (name, after) = rest
        .strip_prefix('"')
        .and_then(|rest| rest.split_once('"'))
        .filter(|(_, after)| after.trim_start().starts_with('('))
        .or(rest.split_once([' ', '(']))?;
    let is_name = name.contains('.')
        && name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || "._".contains(c));
    (is_name && !after.trim_start().starts_with('=')).then_some(name)
}

#[test]
fn mlir_files_have_no_errors_and_lose_nothing() {
    let Some(corpus) = corpus() else { return };
    let modules = valid_modules(&corpus);
    assert!(modules.len() > 2000);
    for (file, text) in modules {
        let workspace = open(&text);
        assert_eq!(workspace.first_error(), None, "{file}");
        let inspection = workspace.inspect();
        let functions = || inspection.modules.iter().flat_map(|module| &module.functions);
        let ops = functions()
            .flat_map(|function| &function.ops)
            .chain(inspection.modules.iter().flat_map(|module| &module.ops));
        let found: std::collections::HashSet<_> =
            ops.map(|op| (op.line.unwrap(), op.name)).collect();
        let mut expected_functions = 0;
        for (name, line) in
            text.lines().zip(1..).filter_map(|(text, line)| Some((starts(text)?, line)))
        {
            expected_functions += usize::from(name.ends_with(".func"));
            let is_listed = (line.max(3) - 2..=line).any(|line| found.contains(&(line, name)));
            assert!(
                is_listed || name.ends_with(".func") || name == "builtin.module",
                "{file}: {name} is lost from\n{}",
                text.lines().nth(line - 1).unwrap()
            );
        }
        assert!(functions().count() >= expected_functions, "{file}");
    }
}

#[test]
fn an_invalid_module_costs_no_other() {
    let Some(corpus) = corpus() else { return };
    for path in files(&corpus, "mlir") {
        let text = std::fs::read_to_string(&path).unwrap();
        let declared =
            text.lines().filter(|line| line.trim_start().starts_with("func.func ")).count();
        assert!(open(&text).overview().functions.len() >= declared, "{}", path.display());
    }
}

#[test]
fn printed_mlir_reads_back_the_same() {
    let Some(corpus) = corpus() else { return };
    let tflite = files(&corpus.join("tflite/small"), "tflite")
        .into_iter()
        .map(|path| (path.display().to_string(), std::fs::read(path).unwrap()));
    for (file, bytes) in valid_modules(&corpus)
        .into_iter()
        .map(|(file, text)| (file, text.into_bytes()))
        .chain(tflite)
    {
        let first = open(bytes);
        let text = export(&first, Format::Mlir);
        let second = open(&text);
        assert_eq!(second.first_error(), None, "{file}");
        assert_eq!(
            String::from_utf8(export(&second, Format::Mlir)),
            String::from_utf8(text),
            "{file}"
        );
        if first.overview().is_text {
            meaning(first.model())
                .iter()
                .zip(meaning(second.model()))
                .for_each(|(before, after)| assert_eq!(*before, after, "{file}"));
        }
    }
}

#[test]
fn every_function_is_laid_out_tidily() {
    let Some(corpus) = corpus() else { return };
    for path in files(&corpus, "tflite").into_iter().chain(files(&corpus, "mlir")) {
        let mut workspace = open(std::fs::read(&path).unwrap());
        for function in 0..workspace.overview().functions.len() {
            for (grouping, all_open) in [
                (Grouping::None, None),
                (Grouping::Scope, Some(true)),
                (Grouping::Partition, Some(false)),
            ] {
                let scene = workspace
                    .scene(&View {
                        function,
                        grouping: Some(grouping),
                        all_open,
                        ..View::default()
                    })
                    .unwrap();
                assert_tidy(
                    &scene,
                    &format!("{} function {function}, {grouping:?}", path.display()),
                );
            }
            workspace.summary(function).unwrap();
        }
    }
}

#[test]
fn the_panels_take_any_sequence_of_presses() {
    const MOST_BYTES: usize = 60_000;
    let Some(corpus) = corpus() else { return };
    let paths = files(&corpus, "tflite").into_iter().chain(files(&corpus, "mlir"));
    let rounds = std::env::var("ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut failed = Vec::new();
    for (index, path) in (0..).zip(paths) {
        let bytes = std::fs::read(&path).unwrap();
        for seed in
            (0..rounds).map(|round| index + 1000 * round).filter(|_| bytes.len() < MOST_BYTES)
        {
            if std::panic::catch_unwind(|| open(&bytes).press_controls(seed, 16)).is_err() {
                failed.push((path.clone(), seed));
            }
        }
    }
    assert_eq!(failed, []);
}
