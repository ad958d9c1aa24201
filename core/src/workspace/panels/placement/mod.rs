//! The Placement panel.

mod controls;

use crate::diagnostic::Result;
use crate::fail;
use crate::panel::{Action, Block, Context, Control, Heat, Panel, Tone};
use crate::place::tac::Pass;
use crate::workspace::plan::{self, Shown, keys};
use crate::workspace::{Format, Workspace};

const FIRST_ROWS: usize = 12;
/// From this many ops on, optimizing shows its progress and can be stopped.
const MANY_OPS: usize = 15_000;

#[derive(Default)]
pub struct Cache {
    /// The user has been told that optimizing has begun.
    has_announced: bool,
}

fn is_optimizing(context: &Context) -> bool {
    context.settings.is_on(keys::OPTIMIZE) || context.settings.get(keys::PINS).is_some()
}

pub fn apply(workspace: &mut Workspace, context: &Context) -> bool {
    let mut has_changed = workspace.set_target(context);
    let shown =
        Some(Shown::of(&context.settings)).filter(|_| is_optimizing(context)).unwrap_or_default();
    if shown != Shown::Predicted && workspace.steps_done(&context.settings) < 2 {
        // The panel shows what is wrong with a pin.
        _ = workspace.optimize(&context.settings, &mut |_| ());
        has_changed = true;
    }
    workspace.show(shown) || has_changed
}

pub fn panel(workspace: &mut Workspace, context: &Context) -> Result<Panel> {
    apply(workspace, context);
    let most =
        context.settings.number(keys::ROWS).ok().flatten().unwrap_or(FIRST_ROWS).clamp(1, 10_000);
    let done = is_optimizing(context).then(|| advance(workspace, context)).flatten();
    let [summary, details] = plan::prediction_blocks(workspace, most);
    let fault = workspace
        .target_fault()
        .map(|fault| Block::text(Tone::Error, format!("Left out: {fault}.")));
    let mut blocks: Vec<Block> = fault.into_iter().chain(summary).collect();
    if details.is_empty() {
        return Ok(blocks.into());
    }
    blocks.extend(controls::integers_only(workspace));
    blocks.push(controls::target(workspace, context));
    blocks.extend(controls::selected_op(workspace, context));
    let close = |label: &str| {
        let removed =
            [keys::OPTIMIZE, keys::PINS, keys::SHOW].map(|key| (key.into(), String::new()));
        Control::Link(label.into(), false, Action::Set(removed.into()))
    };
    if done.is_some() {
        blocks.push(Block::Card(vec![
            Block::text(Tone::Plain, "Looking for a better plan…"),
            Block::Controls(vec![close("Stop")]),
        ]));
    } else if is_optimizing(context) {
        let [mut rewrites, mut what_if] = plan::optimized_blocks(workspace, most);
        rewrites.extend(controls::rewrites(workspace, context));
        what_if.extend(controls::what_if(workspace, context));
        what_if.push(Block::Controls(vec![close("Close the plan")]));
        blocks.extend(
            [rewrites, what_if].into_iter().filter(|card| !card.is_empty()).map(Block::Card),
        );
    } else {
        let label = if workspace.tac_options().is_some() {
            "Compare TAC's pick with the best"
        } else {
            "Find a better plan"
        };
        blocks.push(Block::Controls(vec![Control::MainButton(
            label.into(),
            Action::set(keys::OPTIMIZE, "true"),
        )]));
    }
    blocks.extend(details);
    let heat = heat(workspace);
    blocks.extend(heat.is_some().then(|| Block::link("Colour the graph by cost", Action::Color)));
    blocks.extend(controls::folds(workspace, context));
    Ok(Panel { done, heat, ..blocks.into() })
}

/// Optimizes, or for a large model takes one step. Returns the share that is done, unless all is.
fn advance(workspace: &mut Workspace, context: &Context) -> Option<f32> {
    let (settings, is_large) = (&context.settings, workspace.predicted_total().ops >= MANY_OPS);
    let steps = workspace.steps_done(settings);
    let has_announced = std::mem::replace(&mut workspace.caches.placement.has_announced, steps < 2);
    match steps {
        0 | 1 if is_large && !has_announced => Some(0.05),
        0 if is_large => {
            workspace.find_rewrites(settings, &mut |_| ());
            Some(0.5)
        }
        _ => {
            _ = workspace.optimize(settings, &mut |_| ());
            workspace.caches.placement.has_announced = false;
            None
        }
    }
}

fn heat(workspace: &Workspace) -> Option<Heat> {
    let mut times = vec![f32::NAN; workspace.model.ops.len()];
    workspace
        .reports()
        .iter()
        .flat_map(|report| &report.times)
        .for_each(|(op, time)| times[op.index()] = *time as f32);
    let numbers = workspace
        .functions
        .iter()
        .map(|function| function.ops.iter().map(|op| times[op.index()]).collect());
    let label =
        if workspace.tac_options().is_some() { "TAC's cost" } else { "Estimated time (µs)" };
    (!workspace.reports().is_empty())
        .then(|| Heat { label: label.into(), numbers: numbers.collect() })
}

pub fn run(workspace: &mut Workspace, job: &str, work: super::Work) -> Result<()> {
    if let Some((_, pass)) = Pass::STAGES.into_iter().find(|(name, _)| *name == job) {
        let format = if pass == Pass::Inline { Format::Tflite } else { Format::Mlir };
        return workspace.export_tac(pass, format, work.sink);
    }
    match job {
        "tflite" | "mlir" => workspace.find_rewrites(&work.context.settings, work.progress),
        "what-if" => workspace.optimize(&work.context.settings, work.progress)?,
        _ => fail!("there is no job `{job}`"),
    }
    workspace.export_plan(
        if job == "tflite" { Format::Tflite } else { Format::Mlir },
        job == "what-if",
        work.sink,
    )
}
