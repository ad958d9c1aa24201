#![allow(dead_code, reason = "each test file uses only some of these")]

use litelens::ir::{Attr, Attributes, Constant, Model, OpId};
use litelens::layout::{Node, Scene, Wire};
use litelens::workspace::{Format, Workspace};
use std::io::Write;
use std::path::{Path, PathBuf};

pub fn open(bytes: impl AsRef<[u8]>) -> Workspace {
    Workspace::open(bytes.as_ref().to_vec().into()).unwrap()
}

/// Opens a text that must have no error.
pub fn open_clean(text: &str) -> Workspace {
    let workspace = open(text);
    assert_eq!(workspace.first_error(), None, "{text}");
    workspace
}

pub fn refusal(bytes: impl AsRef<[u8]>) -> String {
    Workspace::open(bytes.as_ref().to_vec().into()).err().expect("it should not open").to_string()
}

pub fn export(workspace: &Workspace, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    workspace.export(format, &mut bytes).unwrap();
    bytes
}

/// With a few bytes or short pieces changed, added or removed.
pub fn mutated(seed: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..random.usize(1..4) {
        if bytes.is_empty() {
            break;
        }
        let (at, from) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
        let piece = bytes[from..bytes.len().min(from + random.usize(1..40))].to_vec();
        match random.u8(..6) {
            0 => bytes[at] = random.u8(..),
            1 => bytes[at] = b"{}<>()[]\"%:,0-\n\xff"[random.usize(..16)],
            2 => bytes[at] = bytes[at].wrapping_add(1),
            3 => piece.iter().zip(&mut bytes[at..]).for_each(|(from, to)| *to = *from),
            4 => _ = bytes.splice(at..at, piece),
            _ => _ = bytes.drain(at..bytes.len().min(at + piece.len())),
        }
    }
    bytes
}

/// One line per op of every function: `name device precision`.
pub fn listing(workspace: &Workspace) -> Vec<String> {
    let inspection = workspace.inspect();
    let ops = inspection
        .modules
        .iter()
        .flat_map(|module| &module.functions)
        .flat_map(|function| &function.ops);
    ops.map(|op| format!("{} {} {}", op.name, op.device, op.precision)).collect()
}

pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => found.extend(files(&path, extension)),
            false => found.extend(
                Some(path).filter(|path| path.extension().is_some_and(|found| found == extension)),
            ),
        }
    }
    found.sort();
    found
}

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The public test files, which are kept beside the checkout.
pub fn corpus() -> Option<PathBuf> {
    let folder = Some(project("../shared/corpus")).filter(|folder| folder.is_dir());
    if folder.is_none() {
        // Unlike `eprintln!`, this is not captured.
        let test = std::thread::current().name().unwrap().to_owned();
        let line = format!("SKIPPED {test}: there is no ../shared/corpus\n");
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    folder
}

/// A model's ops with all that they mean, and nothing of how they were spelled.
pub fn meaning(model: &Model) -> Vec<String> {
    fn constant(constant: &Constant) -> String {
        let bytes = constant.bytes(0, if constant.is_splat() { 1 } else { constant.count() }).map(
            |mut bytes| {
                let bits = constant.ty.storage().map_or(8, |scalar| scalar.bits().min(8));
                bytes.iter_mut().for_each(|byte| *byte &= (0xFFu16 >> (8 - bits)) as u8);
                bytes
            },
        );
        format!(
            "{:?} {}",
            constant.ty,
            bytes.map_or_else(|_| format!("{:?}", constant.data), |bytes| format!("{bytes:?}"))
        )
    }
    fn attr(value: &Attr) -> String {
        match value {
            Attr::Elements(elements) => constant(elements),
            Attr::Dict(entries) => dict(entries),
            Attr::Array(items) => items.iter().map(attr).collect(),
            Attr::Bytes(blob) => format!("{:?}", blob.to_vec()),
            other => format!("{other:?}"),
        }
    }
    fn dict(entries: &Attributes) -> String {
        entries.iter().map(|(key, value)| format!("{key}={};", attr(value))).collect()
    }
    let with_module =
        |module: OpId| [module].into_iter().chain(model.descendants(module, |_| true));
    let all: Vec<OpId> =
        model.documents.iter().flat_map(|document| with_module(document.module)).collect();
    let defined = |&op: &OpId| {
        model[op].results.iter().chain(model[op].blocks().flat_map(|block| &model[block].arguments))
    };
    let numbers: std::collections::HashMap<_, _> = all.iter().flat_map(defined).zip(0..).collect();
    let describe = |id: &OpId| {
        let op = &model[*id];
        let operands: Vec<Option<&usize>> =
            op.operands.iter().map(|operand| numbers.get(operand)).collect();
        let values: Vec<_> = defined(id)
            .map(|&value| (&model[value].ty, &model[value].name, model[value].slot))
            .collect();
        let blocks: Vec<usize> = op.blocks().map(|block| model[block].ops.len()).collect();
        format!(
            "{} {operands:?} {values:?} {blocks:?} <{}> {}",
            op.name,
            dict(&op.properties),
            dict(&op.attributes)
        )
    };
    all.iter().map(describe).collect()
}

/// No two nodes overlap, all are inside the scene, and no edge passes through one.
pub fn assert_tidy(scene: &Scene, case: &str) {
    let solid: Vec<&Node> = scene.nodes.iter().filter(|node| !node.is(Node::FRAME)).collect();
    let contains = |outer: &Node, inner: &Node| {
        outer.x <= inner.x
            && outer.y <= inner.y
            && outer.x + outer.width >= inner.x + inner.width
            && outer.y + outer.height >= inner.y + inner.height
    };
    let whole =
        Node { width: scene.legend.extent[0], height: scene.legend.extent[1], ..Node::default() };
    for (index, a) in scene.nodes.iter().enumerate() {
        assert!(contains(&whole, a), "{case}: {a:?} is outside {whole:?}");
        for b in &scene.nodes[index + 1..] {
            let overlaps = a.x < b.x + b.width
                && b.x < a.x + a.width
                && a.y < b.y + b.height
                && b.y < a.y + a.height;
            assert!(
                !overlaps || (a.is(Node::FRAME) && contains(a, b)),
                "{case}: {a:?} overlaps {b:?}"
            );
        }
    }
    for wire in &scene.wires {
        let points = wire.points();
        let at = |t: f64| {
            [0, 1].map(|axis| {
                [(1.0 - t).powi(3), 3.0 * t * (1.0 - t).powi(2), 3.0 * t * t * (1.0 - t), t.powi(3)]
                    .iter()
                    .zip(points)
                    .map(|(weight, point)| weight * point[axis])
                    .sum::<f64>()
            })
        };
        let crosses = |node: &Node, [x, top]: [f64; 2], bottom: f64| {
            x > f64::from(node.x)
                && x < f64::from(node.x + node.width)
                && bottom > f64::from(node.y) + 0.01
                && top < f64::from(node.y + node.height) - 0.01
        };
        let is_straight =
            wire.from[0] == wire.to[0] && wire.flags & (Wire::TURNS_UP | Wire::TURNS_DOWN) == 0;
        let samples: Vec<_> = match is_straight {
            true => vec![(
                [points[0][0], points[0][1].min(points[3][1])],
                points[0][1].max(points[3][1]),
            )],
            false => (0..=16)
                .map(|step| at(f64::from(step) / 16.0))
                .map(|point| (point, point[1]))
                .collect(),
        };
        let hit = solid
            .iter()
            .find(|node| samples.iter().any(|&(point, bottom)| crosses(node, point, bottom)));
        assert!(hit.is_none(), "{case}: {wire:?} runs through {hit:?}");
    }
}
