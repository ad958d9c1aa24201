//! The Quantize panel.

mod controls;
mod names;
mod preview;
mod selected;
mod tables;

use super::Work;
use super::recipe::{self, is_on_target};
use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::format::{counted, scaled};
use crate::panel::{Block, Context, Heat, Panel, Tone};
use crate::workspace::quantize::{PlacementChange, Request, megabytes};
use crate::workspace::words::{decibels, size_change};
use crate::workspace::{Format, Workspace};
use preview::{Preview, Survey};
pub use selected::declared;

const DEFAULT_PRESET: &str = "dynamic-int8";
/// The size to fit in, in megabytes.
const FIT: &str = "fit";

#[derive(Default)]
pub struct Cache {
    survey: Option<Survey>,
    preview: Option<Preview>,
    selected: selected::Cache,
}

pub fn panel(
    workspace: &mut Workspace,
    context: &Context,
    is_late: &dyn Fn() -> bool,
) -> Result<Panel> {
    let mut cache = std::mem::take(&mut workspace.caches.quantize);
    let panel = build(workspace, &mut cache, context, is_late);
    workspace.caches.quantize = cache;
    Ok(panel.unwrap_or_else(|error| controls::start_over(&error, context).into()))
}

fn build(
    workspace: &Workspace,
    cache: &mut Cache,
    context: &Context,
    is_late: &dyn Fn() -> bool,
) -> Result<Panel> {
    let survey = cache.survey.get_or_insert_with(|| Survey::new(workspace));
    let (recipe, target) = (recipe::chosen(context, DEFAULT_PRESET)?, preview::target_key(context));
    cache.preview.take_if(|preview| preview.recipe != recipe || preview.target != target);
    let preview = match &mut cache.preview {
        Some(preview) => preview,
        empty => empty.insert(Preview::new(workspace, survey, recipe, target)?),
    };
    let visible = tables::visible_weights(workspace, survey, preview, context);
    let done = preview.advance(workspace, survey, &visible, is_late);
    let selected = selected::blocks(workspace, survey, preview, &mut cache.selected, context);
    let mut blocks = Vec::new();
    if preview.tasks.is_empty() {
        blocks.push(Block::text(Tone::Verdict, nothing_to_do(survey)));
        blocks.extend(selected);
    } else {
        blocks.extend(outcome(workspace, survey, preview));
        blocks.extend(controls::scheme(workspace, &preview.recipe, context));
        blocks.extend(controls::export(workspace, &preview.recipe, context));
        blocks.extend(
            preview
                .notes(workspace, survey)
                .into_iter()
                .map(|note| Block::text(Tone::Warning, note)),
        );
        blocks.extend(selected);
        blocks.extend(tables::weights(workspace, survey, preview, context));
        blocks.extend(controls::fit(&preview.recipe, context));
        blocks.extend(controls::repeat(&preview.recipe, context));
    }
    blocks.extend(tables::quantized(workspace, survey, context));
    let heat = (!preview.tasks.is_empty()).then(|| heat(workspace, survey, preview));
    Ok(Panel { done, heat, ..blocks.into() })
}

fn nothing_to_do(survey: &Survey) -> String {
    match survey.quantized.len() {
        0 => "No TFLite op here has a float weight. Select any op with a constant, and the Op panel shows what quantizing it would cost.".into(),
        weights => format!("Already quantized: {}, and none in float.", counted(weights as u64, "integer weight")),
    }
}

fn outcome(workspace: &Workspace, survey: &Survey, preview: &Preview) -> Vec<Block> {
    let (before, after) = preview.weight_bytes();
    let weights = format!("Weights: {}", size_change(before, after));
    let (verdict, remark) = match &preview.file {
        Some(Ok(file)) => (
            size_change(file.before, file.after),
            Block::text(Tone::Quiet, placement(&file.placement)),
        ),
        Some(Err(error)) => {
            (weights, Block::text(Tone::Warning, format!("It cannot be a .tflite file: {error}.")))
        }
        None if preview.recipe.needs_samples() => (
            weights,
            Block::text(Tone::Quiet, "These are the weights alone. Activations need samples."),
        ),
        None => (weights, Block::text(Tone::Quiet, "Working out the file's size and placement…")),
    };
    let measured = preview.tasks.iter().filter_map(|task| Some((task, survey.fidelity(task)?)));
    let worst = measured.max_by(|a, b| a.1.noise_share().total_cmp(&b.1.noise_share()));
    let worst = worst.map(|(task, fidelity)| {
        let (name, sqnr) =
            (names::shortened(workspace, task.key.weight, 40), decibels(fidelity.sqnr_db()));
        let share = 100.0 * fidelity.noise_share().sqrt();
        let line = format!(
            "{sqnr}: its error is {share:.2}% of its values (RMS). It takes {}.",
            scaled(task.bytes_after(), "B")
        );
        Block::Item(format!("Most error: `{name}`"), line, workspace.go_to(task.uses[0].op))
    });
    // A dense float takes two bytes or more.
    let has_sparse = preview.tasks.iter().any(|task| task.bytes < 2 * task.values.count());
    let growth = (after > before && has_sparse).then(|| {
        Block::text(Tone::Warning, "Quantizing makes the sparse weights dense. Try fewer bits.")
    });
    [Block::text(Tone::Verdict, verdict), remark].into_iter().chain(growth).chain(worst).collect()
}

fn placement(change: &PlacementChange) -> String {
    let PlacementChange { target, before, after } = change;
    match after.ops - after.ops_on_target <= before.ops - before.ops_on_target {
        true => format!("Predicted on {target}: {} of {} ops.", after.ops_on_target, after.ops),
        false => change.to_string(),
    }
}

fn heat(workspace: &Workspace, survey: &Survey, preview: &Preview) -> Heat {
    let mut numbers: Vec<_> =
        workspace.functions.iter().map(|at| vec![f32::NAN; at.ops.len()]).collect();
    for task in &preview.tasks {
        let error =
            survey.fidelity(task).map_or(f32::NAN, |at| 100.0 * at.noise_share().sqrt() as f32);
        for (function, op) in task.uses.iter().filter_map(|at| workspace.position(at.op)) {
            let number = &mut numbers[function][op as usize];
            *number = number.max(error);
        }
    }
    Heat { label: "Weight error, %".into(), numbers }
}

pub fn run(workspace: &mut Workspace, job: &str, work: Work) -> Result<()> {
    let (recipe, on_target) =
        (recipe::chosen(work.context, DEFAULT_PRESET)?, is_on_target(work.context));
    match job {
        "export" => {
            let request = Request { recipe: &recipe, calibration: None, on_target };
            workspace.quantize(request, Format::Tflite, work.sink, work.progress).map(drop)
        }
        "fit" => {
            let size =
                work.context.settings.get(FIT).ok_or_else(|| Error::new("enter a size first"))?;
            let fitted = workspace.fit(megabytes(size)?, &recipe, on_target, work.progress)?;
            Ok(work.sink.write_all(fitted.to_json().as_bytes())?)
        }
        _ => fail!("there is no job `{job}`"),
    }
}
