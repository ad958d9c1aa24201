//! Layout on graphs of every shape.

mod common;

use common::*;
use fastrand::Rng;
use litelens::layout::{Coloring, Grouping, Node, Scene, Style, Theme, Wire, write_svg};
use litelens::workspace::{Metric, Selection, View};
use std::fmt::Write;

/// A function whose op `n` is named `names(n)` and reads `inputs[n]`; 0 is the argument.
fn graph(inputs: &[Vec<usize>], name: impl Fn(usize) -> String) -> String {
    let mut text = "\"my.func\"() ({\n^bb0(%0: tensor<4xf32>):\n".to_owned();
    for (op, inputs) in (1..).zip(inputs) {
        let operands =
            inputs.iter().map(|input| format!("%{input}")).collect::<Vec<_>>().join(", ");
        let types = vec!["tensor<4xf32>"; inputs.len()].join(", ");
        writeln!(
            text,
            "%{op} = \"my.op{}\"({operands}) : ({types}) -> tensor<4xf32> loc(\"{}\")",
            "x".repeat(op % 5 * 3),
            name(op)
        )
        .unwrap();
    }
    text + "}) : () -> ()"
}

fn flat(inputs: &[Vec<usize>]) -> Scene {
    open_clean(&graph(inputs, |op| op.to_string())).scene(&View::default()).unwrap()
}

/// Every arrow can be followed back, piece by piece, to the bottom of a node.
fn assert_connected(scene: &Scene, case: &str) {
    let leaves_node = |[x, y]: [i32; 2]| {
        scene
            .nodes
            .iter()
            .any(|node| y == node.y + node.height && (node.x..node.x + node.width).contains(&x))
    };
    for arrow in scene.wires.iter().filter(|wire| wire.flags & Wire::ARROW != 0) {
        let mut reached = vec![arrow.from];
        let mut pieces: Vec<&Wire> =
            scene.wires.iter().filter(|wire| wire.value == arrow.value).collect();
        while let Some(index) = pieces
            .iter()
            .position(|wire| reached.contains(&wire.from) || reached.contains(&wire.to))
        {
            let piece = pieces.swap_remove(index);
            reached.extend([piece.from, piece.to]);
        }
        assert!(reached.into_iter().any(leaves_node), "{case}: {arrow:?} comes from nowhere");
    }
}

#[test]
fn random_graphs_with_loops_and_groups_are_tidy_and_repeatable() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (count, has_loops) = (random.usize(1..40), seed % 3 == 0);
        let mut input = |op: usize| {
            if has_loops && random.u8(..8) == 0 {
                random.usize(..=count)
            } else {
                op - random.usize(1..=op).min(random.usize(1..=op))
            }
        };
        let inputs: Vec<Vec<usize>> =
            (1..=count).map(|op| (0..op * 7 % 4).map(|_| input(op)).collect()).collect();
        let text = graph(&inputs, |op| format!("a{}/b{}/op", op / 9, op * seed as usize % 3));
        let toggled = (0..80).filter(|_| random.u8(..4) == 0).collect();
        for view in [
            View::default(),
            View {
                grouping: Some(Grouping::Scope),
                all_open: Some(true),
                toggled,
                ..View::default()
            },
        ] {
            let scene = open_clean(&text).scene(&view).unwrap();
            assert_tidy(&scene, &format!("seed {seed}"));
            assert_connected(&scene, &format!("seed {seed}"));
            let recolored = open_clean(&text)
                .scene(&View { metric: Some(Metric::WeightBytes), ..view })
                .unwrap();
            let places = |scene: &Scene| {
                scene
                    .nodes
                    .iter()
                    .map(|node| (node.x, node.y, node.width, node.height))
                    .collect::<Vec<_>>()
            };
            assert_eq!((places(&scene), &scene.wires), (places(&recolored), &recolored.wires));
        }
        let distinct: usize = inputs
            .iter()
            .map(|inputs| inputs.iter().collect::<std::collections::HashSet<_>>().len())
            .sum();
        assert_eq!(
            flat(&inputs).wires.iter().filter(|wire| wire.flags & Wire::ARROW != 0).count(),
            distinct,
            "seed {seed}"
        );
    }
}

#[test]
fn residual_blocks_keep_the_main_chain_straight() {
    let inputs: Vec<Vec<usize>> =
        (1..=60).map(|op| if op % 3 == 0 { vec![op - 3, op - 1] } else { vec![op - 1] }).collect();
    let scene = flat(&inputs);
    assert!(scene.nodes.iter().all(|node| node.center().0 == scene.nodes[0].center().0));
    assert!(scene.legend.extent[0] < 300, "the skip edges should share a few columns");
}

#[test]
fn one_input_read_by_thousands_takes_one_lane() {
    let inputs: Vec<Vec<usize>> = (1..=5000).map(|op| vec![0, op - 1]).collect();
    let scene = open_clean(&graph(&inputs, |op| op.to_string())).scene(&View::default()).unwrap();
    assert!(scene.legend.extent[0] < 300 && scene.wires.len() < 4 * inputs.len());
}

#[test]
fn a_large_graph_opens_grouped_and_reveals_any_op() {
    let inputs: Vec<Vec<usize>> = (1..=1000).map(|op| vec![op - 1]).collect();
    let mut workspace = open_clean(&graph(&inputs, |op| {
        format!("model/layer_{}/part_{}/op", (op - 1) / 100, op % 100 / 50)
    }));
    let mut view = View::default();
    let scene = workspace.scene(&view).unwrap();
    let stacks: Vec<&Node> = scene.nodes.iter().filter(|node| node.is(Node::STACK)).collect();
    assert_eq!(
        (
            stacks.len(),
            scene.text(stacks[3].title),
            scene.text(scene.rows[stacks[3].rows.start as usize].detail)
        ),
        (10, "layer_3", "100 ops")
    );
    workspace
        .details(&view, Selection::Op(720))
        .unwrap()
        .hidden_in
        .into_iter()
        .for_each(|group| view.toggle(group));
    assert!(workspace.scene(&view).unwrap().nodes.iter().any(|node| node.op == 720));
}

#[test]
fn an_executor_loop_shows_wrapped_ops_control_edges_and_the_way_back() {
    let scene = open_clean(include_str!("../../www/samples/executor-loop.mlir"))
        .scene(&View::default())
        .unwrap();
    let titles: Vec<&str> = scene.nodes.iter().map(|node| scene.text(node.title)).collect();
    assert!(titles.contains(&"Less") && !titles.contains(&"island"), "{titles:?}");
    for flag in [Wire::CONTROL, Wire::TURNS_UP] {
        assert_eq!(
            scene
                .wires
                .iter()
                .filter(|wire| wire.flags & flag != 0)
                .map(|wire| wire.value)
                .collect::<std::collections::HashSet<_>>()
                .len(),
            1
        );
    }
}

#[test]
fn names_stay_text_in_the_svg() {
    let scene = open("%0 = \"my.<script>&\"(%x) {device = \"</text>\\01\"} : (f32) -> f32")
        .scene(&View::default())
        .unwrap();
    let mut svg = Vec::new();
    write_svg(&scene, Style { theme: Theme::Light, coloring: Coloring::Device }, &mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    assert!(
        svg.contains("&lt;script&gt;&amp;") && !svg.contains("<script") && !svg.contains('\u{1}'),
        "{svg}"
    );
}
