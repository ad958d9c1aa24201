use crate::common::{corpus, files, open};
use crate::recipes::declared;
use crate::sample;
use litelens::panel::{Block, Context, Control, Panel, Table, Topic};
use litelens::workspace::{Work, Workspace};

fn context(settings: &[(&str, &str)], op: Option<u32>) -> Context {
    let mut context = Context { file_name: "it's mine.tflite".into(), op, ..Context::default() };
    settings.iter().for_each(|(key, value)| context.settings.set(key, value));
    context
}

fn whole(workspace: &mut Workspace, context: &Context) -> Panel {
    workspace.panel(Topic::Quantize, context, &|| false).unwrap()
}

fn flat(blocks: &[Block]) -> Vec<&Block> {
    blocks
        .iter()
        .flat_map(|block| if let Block::Card(inner) = block { flat(inner) } else { vec![block] })
        .collect()
}

fn table(panel: &Panel) -> &Table {
    panel
        .blocks
        .iter()
        .find_map(|block| if let Block::Table(table) = block { Some(table) } else { None })
        .unwrap()
}

fn text(panel: &Panel) -> String {
    format!("{:?}", panel.blocks)
}

fn job(workspace: &mut Workspace, name: &str, context: &Context) -> Vec<u8> {
    let mut sink = Vec::new();
    workspace
        .run_job(name, Work { context, part: (0, 1), sink: &mut sink, progress: &mut |_| {} })
        .unwrap();
    sink
}

#[test]
fn a_late_panel_fills_its_rows_from_the_top_and_ends_the_same() {
    let (mut workspace, context) = (sample("shapes-cnn.tflite"), context(&[], None));
    let first = workspace.panel(Topic::Quantize, &context, &|| true).unwrap();
    let sqnr: Vec<&str> = table(&first).rows.iter().map(|row| row.cells[3].as_str()).collect();
    assert!(first.done.is_some() && sqnr[0].ends_with("dB") && sqnr[1] == "…", "{sqnr:?}");
    let later = (0..100).map(|_| workspace.panel(Topic::Quantize, &context, &|| true).unwrap());
    let last = later.into_iter().find(|panel| panel.done.is_none()).unwrap();
    assert_eq!(last.blocks, whole(&mut sample("shapes-cnn.tflite"), &context).blocks);
}

#[test]
fn the_size_shown_is_that_of_the_download() {
    let mut workspace = sample("shapes-cnn.tflite");
    for preset in ["fp16", "dynamic-int8", "weight-only-int4", "dynamic-int4,block32"] {
        let context = context(&[("preset", preset)], None);
        let size = litelens::format::scaled(
            job(&mut workspace, "quantize.export", &context).len() as u64,
            "B",
        );
        assert!(
            format!("{:?}", whole(&mut workspace, &context).blocks[0])
                .contains(&format!("→ {size}")),
            "{preset}"
        );
    }
}

#[test]
fn rows_sort_and_colours_follow_the_scheme() {
    let mut workspace = sample("shapes-cnn.tflite");
    let mut sorted = |preset| {
        let panel =
            whole(&mut workspace, &context(&[("preset", preset), ("weights-sort", "sqnr")], None));
        let decibels = table(&panel)
            .rows
            .iter()
            .map(|row| row.cells[3].trim_end_matches("\u{a0}dB").parse::<f32>().unwrap());
        assert!(decibels.is_sorted());
        panel.heat.unwrap().numbers[0].iter().copied().fold(0.0, f32::max)
    };
    assert!(sorted("weight-only-int4") > 5.0 * sorted("weight-only-int8"));
}

#[test]
fn a_choice_for_one_op_is_a_rule_in_the_command() {
    let mut workspace = sample("shapes-cnn.tflite");
    let panel = whole(&mut workspace, &context(&[], Some(0)));
    let controls = flat(&panel.blocks)
        .into_iter()
        .flat_map(|block| if let Block::Controls(all) = block { &all[..] } else { &[] });
    let key = controls.into_iter().find_map(|control| match control {
        Control::Field { label, key, .. } if label == "This op" => Some(key),
        _ => None,
    });
    let chosen = context(&[(key.unwrap(), "float")], Some(0));
    let command = whole(&mut workspace, &chosen)
        .blocks
        .into_iter()
        .find_map(|block| if let Block::Code(code) = block { Some(code) } else { None });
    let rule = key.unwrap().strip_prefix("rule.").unwrap();
    let expected = format!(
        r"litelens quantize 'it'\''s mine.tflite' --preset dynamic-int8 '--rule={rule}=float' -o 'it'\''s mine-dynamic-int8.tflite'"
    );
    assert_eq!(command, Some(expected));
    let precisions = crate::precisions(&open(job(&mut workspace, "quantize.export", &chosen)));
    assert!(precisions[0].ends_with(" f32") && precisions.concat().contains("hybrid int8"));
}

#[test]
fn an_outlier_channel_is_marked() {
    let rows: Vec<String> =
        (0..8).map(|row| format!("[0.37, {}.1]", if row == 5 { 90 } else { 1 })).collect();
    let text = crate::function(
        &[crate::weights("a", &format!("[{}]", rows.join(","))), crate::dense("y", "x", "a")]
            .concat(),
    );
    let panel = whole(&mut open(text.replace("2x2x", "8x2x")), &context(&[], Some(1)));
    let marked = flat(&panel.blocks)
        .into_iter()
        .find_map(|block| if let Block::Plot(plot) = block { Some(&plot.marked) } else { None });
    assert_eq!(marked, Some(&vec![5]));
}

#[test]
fn declared_parameters_drive_the_histogram() {
    for way in ["tfl", "quantfork", "stats"] {
        let shown = text(&whole(&mut declared(way), &context(&[], Some(1))));
        assert!(
            shown.contains("declares: int8, scale 0.25, zero point 0")
                && shown.contains(r#"("Max error", "0.1")"#),
            "{shown}"
        );
    }
}

#[test]
fn a_quantized_model_shows_its_integers() {
    let shown = text(&whole(&mut sample("quantized-lstm.tflite"), &context(&[], Some(1))));
    assert!(
        shown.contains("Already quantized")
            && shown.contains("of -128 to 127")
            && shown.contains("Range used"),
        "{shown}"
    );
}

#[test]
fn a_bad_recipe_leaves_a_way_back() {
    let shown = text(&whole(&mut sample("shapes-cnn.tflite"), &context(&[("recipe", "{")], None)));
    assert!(shown.contains("must be a JSON list") && shown.contains("Back to presets"), "{shown}");
}

#[test]
fn both_panels_show_every_corpus_file() {
    let Some(corpus) = corpus() else { return };
    for path in
        [files(&corpus.join("tflite"), "tflite"), files(&corpus.join("mlir"), "mlir")].concat()
    {
        let Ok(mut workspace) = Workspace::open(std::fs::read(&path).unwrap().into()) else {
            continue;
        };
        let functions = workspace.overview().functions;
        for (function, info) in functions.iter().enumerate().take(8) {
            for op in 0..info.ops.min(3) as u32 {
                let context = Context { function, ..context(&[], Some(op)) };
                assert!(
                    !text(&whole(&mut workspace, &context)).contains("Cannot use this"),
                    "{path:?}"
                );
            }
        }
        workspace.panel(Topic::Findings, &Context::default(), &|| false).unwrap();
    }
}
