//! The Placement panel and what it does to the graph.

use crate::common::*;
use crate::{OPTIMIZE, chain, context};
use litelens::panel::{Panel, Topic};
use litelens::workspace::Workspace;

fn panel(workspace: &mut Workspace, settings: &[(&str, &str)]) -> Panel {
    workspace.panel(Topic::Placement, &context(settings), &|| false).unwrap()
}

fn devices(workspace: &Workspace) -> String {
    listing(workspace)
        .iter()
        .filter_map(|line| line.strip_prefix("tfl.")?.split(' ').nth(1)?.get(..1))
        .collect()
}

#[test]
fn the_graph_follows_the_settings_and_comes_back() {
    let mut workspace = open_clean(&chain("tanh tanh tanh softmax tanh tanh"));
    let best = [OPTIMIZE, ("placement.show", "best")];
    for (settings, has_changed, expected) in [
        (&[("target", "gpu"), ("quantize.preset", "fp16")][..], false, "GGGCCC"),
        (&best, true, "GGGGGG"),
        (&best, false, "GGGGGG"),
        (&[best[0], best[1], ("placement.pins", "0=CPU")], true, "CGGGGG"),
        (&[], true, "GGGCCC"),
        (&[("target", "xnnpack")], true, "XXXCXX"),
        (&[("target", "xnnpack"), ("profile", "{")], true, "XXXCXX"),
    ] {
        assert_eq!(
            (workspace.apply(&context(settings)), &*devices(&workspace)),
            (has_changed, expected),
            "{settings:?}"
        );
    }
}

#[test]
fn a_bad_setting_is_shown_beside_the_rest() {
    let mut workspace = open_clean(&chain("tanh softmax"));
    for (settings, message) in [
        (&[("profile", "{\n\"fromat\": 1}")][..], "line 2, column 8: unknown field `fromat`"),
        (&[("target", "tpu")], "there is no target `tpu`"),
        (&[("placement.cap.gpu", "0")], "the most partitions must be 1 or more"),
        (&[("target", "tac"), ("tac.skip_op", "(")], "the filter `(` is not a regular expression"),
        (&[("placement.pins", "1=NPU")], "names no device"),
    ] {
        let shown = format!("{:?}", panel(&mut workspace, settings));
        assert!(shown.contains(message) && shown.contains("of 2 ops would run on"), "{shown}");
    }
}

#[test]
fn a_large_model_is_optimized_in_steps() {
    let mut workspace = open_clean(&chain(&["tanh"; 15_000].join(" ")));
    let steps = [(); 4].map(|()| panel(&mut workspace, &[OPTIMIZE]).done);
    assert_eq!(steps, [Some(0.05), Some(0.5), None, None]);
}
