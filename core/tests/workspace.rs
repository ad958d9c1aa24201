//! Search, the op table, comparison and editing.

mod common;

use common::*;
use litelens::quant::Scheme;
use litelens::workspace::{Change, Column, Format, Selection, TableQuery, View, Workspace};

const CNN: &[u8] = include_bytes!("../../www/samples/shapes-cnn.tflite");

fn edited(from: &str, to: &str) -> Workspace {
    let mut workspace = open(CNN);
    let text = workspace.text().unwrap();
    assert!(text.contains(from), "{text}");
    workspace.edit(text.replacen(from, to, 1)).unwrap();
    workspace
}

#[test]
fn search_matches_names_ops_types_and_devices() {
    let mut workspace = open(CNN);
    let cases: [(&str, &[u32]); 7] = [
        ("CONV_2d", &[0, 1, 2, 3]),
        ("block/ op:conv", &[2, 3]),
        ("name:/conv_[ab]$/", &[2, 3]),
        ("head/weights", &[6]),
        ("device:\"GPU\" type:f32 soft", &[7]),
        ("device:\"GP\"", &[]),
        ("type:int8", &[]),
    ];
    for (query, ops) in cases {
        assert_eq!(workspace.search(&View::default(), query).unwrap().ops, ops, "{query}");
    }
    assert!(
        workspace
            .search(&View::default(), "/(/")
            .unwrap_err()
            .to_string()
            .contains("regular expression")
    );
}

#[test]
fn the_summary_counts_work_parameters_and_memory() {
    let summary = open(CNN).summary(0).unwrap();
    // 12·9·144 + 24·108·36 + 2·24·216·36 + 5·24 MACs; the peak is three 6×6×24 floats.
    let expected = [
        ("Ops", "8"),
        ("Parameters", "13,277"),
        ("Constants", "53.1 kB"),
        ("Work per run", "482 kMACs"),
        ("Peak activations (estimate)", "10.4 kB"),
    ];
    assert_eq!(summary[0].1, expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
}

#[test]
fn the_table_sorts_and_its_csv_holds_no_formula() {
    let query = TableQuery {
        sort_by: Column::MultiplyAccumulates,
        descending: true,
        ..TableQuery::default()
    };
    assert_eq!(
        open(CNN).table_page(0, &query).unwrap().rows.iter().map(|row| row.op).collect::<Vec<_>>(),
        [2, 3, 1, 0, 6, 4, 5, 7]
    );
    let mut csv = Vec::new();
    edited("loc(\"stem/conv\")", "loc(\"=1+1,\\22x\")").write_csv(0, &query, &mut csv).unwrap();
    assert!(String::from_utf8(csv).unwrap().contains(",\"'=1+1,\"\"x\","));
}

#[test]
fn ops_are_compared_by_name_and_structure() {
    let original = open(CNN);
    assert_eq!(original.compare(&open(export(&original, Format::Mlir))).counts, [0, 0, 0]);
    let comparison = edited("beta = 1.0", "beta = 2.0").compare(&original);
    assert_eq!(
        (comparison.counts, comparison.differences[0].detail.as_str()),
        ([0, 0, 1], "GPU → CPU")
    );

    let chain = |ops: &[&str]| {
        open(
            (0..)
                .zip(ops)
                .map(|(index, op)| {
                    format!("%{} = \"my.{op}\"(%{index}) : (f32) -> f32\n", index + 1)
                })
                .collect::<String>(),
        )
    };
    let comparison =
        chain(&["new", "a", "b", "a", "c"]).compare(&chain(&["a", "b", "a", "old", "c"]));
    assert_eq!(
        comparison
            .differences
            .iter()
            .map(|difference| (difference.change, difference.op.as_str()))
            .collect::<Vec<_>>(),
        [(Change::Added, "new"), (Change::Removed, "old")]
    );
}

#[test]
fn an_edited_tflite_keeps_the_weights_that_its_text_leaves_out() {
    let mut workspace = open(CNN);
    let text = workspace.text().unwrap();
    assert!(text.len() < CNN.len() / 5 && text.contains("dense_resource<elided_0>"));
    let line = workspace.details(&View::default(), Selection::Op(4)).unwrap().line.unwrap();
    assert!(text.lines().nth(line - 1).unwrap().contains("tfl.add"));
    assert_eq!(workspace.op_at_line(line), Some((0, Some(4))));
    let before = export(&workspace, Format::Tflite);
    workspace.edit("garbage".into()).unwrap();
    workspace.edit(text).unwrap();
    assert_eq!(export(&workspace, Format::Tflite), before);
    assert!(
        edited("<elided_0> : tensor<12x", "<elided_0> : tensor<13x")
            .first_error()
            .unwrap()
            .message
            .contains("do not fit")
    );
}

#[test]
fn a_weight_measures_the_same_from_either_format() {
    let measure = |mut workspace: Workspace| {
        let op = workspace.search(&View::default(), "conv_a").unwrap().ops[0];
        let weight = workspace.details(&View::default(), Selection::Op(op)).unwrap().operands[1]
            .weight
            .clone()
            .unwrap();
        workspace
            .measure(weight.value, Scheme { axis: weight.channel_axis, ..Scheme::default() })
            .unwrap()
    };
    let (distribution, report) = measure(open(CNN));
    assert!(
        distribution.count == 24 * 216 && (38.0..50.0).contains(&report.sqnr_db.unwrap()),
        "{report:?}"
    );
    assert_eq!(measure(open(export(&open(CNN), Format::Mlir))), (distribution, report));
}

#[test]
fn quantized_values_are_shown_with_what_they_stand_for() {
    let workspace = open(
        "%0 = \"tfl.pseudo_qconst\"() {value = dense<[[1, -2], [3, 4]]> : tensor<2x2xi8>} : () -> tensor<2x2x!quant.uniform<i8:f32:1, {0.5, 2.0:1}>>",
    );
    let values = workspace.tensor_page(0, 0, 1).unwrap().values;
    let shown: Vec<_> = values
        .iter()
        .map(|value| format!("{} {} {}", value.index, value.stored, value.real.as_ref().unwrap()))
        .collect();
    assert_eq!(shown, ["[0, 1] -2 -6.0", "[1, 0] 3 1.5", "[1, 1] 4 6.0"]);
}
