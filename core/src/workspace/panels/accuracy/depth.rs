//! Error along the model's depth, as a plot and as the graph's colours.

use crate::accuracy::Layer;
use crate::panel::{Block, Heat, Plot};
use crate::workspace::Workspace;
use crate::workspace::debug::Reporter;

/// The error's root mean square, in percent of the signal's.
fn percent(db: Option<f64>) -> f32 {
    db.map_or(0.0, |db| (100.0 * 10f64.powf(-db / 20.0)).min(100.0) as f32)
}

pub fn plot(report: &Reporter, function: usize) -> Option<Block> {
    const MOST_BARS: usize = 200;
    let shown = report.diagnosis.layers.iter().filter(|layer| report.place(layer.op).0 == function);
    let number = |layer: &Layer| report.place(layer.op).1 as usize;
    let count = shown.clone().map(number).max()? + 1;
    let bar = |layer: &Layer| number(layer) * count.min(MOST_BARS) / count;
    let (mut own, mut so_far) =
        (vec![0.0f32; count.min(MOST_BARS)], vec![None; count.min(MOST_BARS)]);
    for layer in shown.clone() {
        own[bar(layer)] = own[bar(layer)].max(percent(layer.own_db));
        so_far[bar(layer)] = Some(percent(layer.so_far_db).max(so_far[bar(layer)].unwrap_or(0.0)));
    }
    // Ops that only decode weights have no error, and must not pull the line down.
    let so_far = so_far.into_iter().scan(0.0, |last, error| {
        *last = error.unwrap_or(*last);
        Some(*last)
    });
    let culprit = report.culprit().filter(|layer| report.place(layer.op).0 == function);
    Some(Block::Plot(Plot {
        title: "Error by op, in % of the signal".into(),
        description: "Each op's own error as bars, and the error so far as a line".into(),
        x_range: (0.0, count as f32),
        series: vec![("Own".into(), own), ("So far".into(), so_far.collect())],
        marked: culprit.map(|layer| bar(layer) as u32).into_iter().collect(),
        ..Plot::default()
    }))
}

pub const MEASURES: [(&str, &str); 3] =
    [("recovery", "Recovery (dB)"), ("own", "Own error (%)"), ("so-far", "Error so far (%)")];

pub fn heat(workspace: &Workspace, report: &Reporter, measure: &str) -> Heat {
    let mut numbers: Vec<Vec<f32>> =
        workspace.functions.iter().map(|function| vec![f32::NAN; function.ops.len()]).collect();
    let (measure, label) =
        MEASURES.into_iter().find(|(key, _)| *key == measure).unwrap_or(MEASURES[0]);
    for layer in &report.diagnosis.layers {
        let (function, number) = report.place(layer.op);
        numbers[function][number as usize] = match measure {
            "own" => percent(layer.own_db),
            "so-far" => percent(layer.so_far_db),
            _ => layer.recovery_db.map_or(f32::NAN, |db| db.max(0.0) as f32),
        };
    }
    Heat { label: label.into(), numbers }
}
