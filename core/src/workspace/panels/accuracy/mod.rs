//! The Accuracy panel.

mod depth;
mod feeding;
mod jobs;
mod layer;
mod results;
mod scheme;

pub use jobs::run;
pub use results::Cache;

use super::recipe::{self, is_on_target};
use crate::accuracy::{Evidence, FIX_KEYS, Fix, Setup, Tuning};
use crate::diagnostic::{Error, Result};
use crate::panel::{Action, Block, Context, Control, Input, Panel, Tone};
use crate::workspace::Workspace;
use crate::workspace::debug::Reporter;
use crate::workspace::quantize::{PRESET, RECIPE};
use results::{AGAINST, REACH, Results, Stage};

const DEFAULT_GOAL_DB: f64 = 30.0;
/// How many layers the table lists, and what the graph is coloured by.
const ROWS: &str = "accuracy.rows";
const COLOR: &str = "accuracy.color";
const FIRST_ROWS: usize = 8;

/// Fixes are for our own quantizing, not for a model that was made elsewhere.
fn setup<'w>(workspace: &'w Workspace, context: &Context) -> Result<Setup<'w>> {
    let recipe = recipe::chosen(context, scheme::DEFAULT_PRESET)?;
    let mut tuning = Tuning::read(&context.settings)?;
    tuning.io = tuning.io.filter(|_| tuning.needs_samples(&recipe));
    if context.attached(AGAINST).next().is_some() {
        tuning.fixes.retain(Fix::rewrites);
    }
    workspace.setup(recipe, tuning, is_on_target(context))
}

pub fn panel(workspace: &mut Workspace, context: &Context) -> Result<Panel> {
    let (results, workspace) =
        (workspace.caches.accuracy.results(&workspace.model, context), &*workspace);
    let needs_float = workspace.is_quantized() && context.attached(AGAINST).next().is_none();
    if !feeding::has_samples(context) {
        let lead = if needs_float { ask_for_float_model() } else { purpose(context) };
        return Ok([lead, feeding::welcome(workspace, context)?].concat().into());
    }
    let (fed, setup) =
        (Result::as_ref(&results.fed).map_err(Error::clone), setup(workspace, context));
    let is_static = setup.as_ref().is_ok_and(|setup| setup.needs_samples());
    let controls = [
        feeding::controls(workspace, context, fed.clone().ok()),
        vec![Block::heading("Quantization")],
        scheme::controls(context, is_static),
    ];
    let shown = fed.and_then(|fed| {
        View { workspace, context, setup: &setup?, fed, results: &results }.panel()
    });
    let mut panel = shown.unwrap_or_else(|error| {
        let mut blocks = vec![Block::text(Tone::Error, format!("Cannot run: {error}."))];
        if FIX_KEYS.iter().any(|key| context.settings.get(key).is_some()) {
            let remove = Action::Set(Tuning::default().fix_settings());
            blocks.push(Block::Controls(vec![Control::Button("Remove all fixes".into(), remove)]));
        }
        blocks.into()
    });
    // They stay in one place, so that a control does not move while it is in use.
    let controls = match has_run(context) {
        true => vec![Block::Fold("Samples and settings".into(), controls.concat())],
        false => controls.concat(),
    };
    let lead = if needs_float { ask_for_float_model() } else { Vec::new() };
    panel.blocks.splice(..0, lead.into_iter().chain(controls));
    Ok(panel)
}

fn purpose(context: &Context) -> Vec<Block> {
    let text = match context.attached(AGAINST).next() {
        Some(other) => format!("Find the layer where `{}` strays from this model.", other.name),
        None => "Find and fix the layer that loses accuracy in int8, or overflows on a GPU.".into(),
    };
    vec![Block::text(Tone::Verdict, text)]
}

fn ask_for_float_model() -> Vec<Block> {
    let open =
        Control::MainButton("Open its float model".into(), Action::OpenBeside(AGAINST.into()));
    let text = "This model is quantized. To find the layer that lost accuracy, compare it with the float model that it was made from.";
    vec![Block::Card(vec![Block::text(Tone::Plain, text), Block::Controls(vec![open])])]
}

/// With these settings or others.
fn has_run(context: &Context) -> bool {
    context.attached(Stage::Rank.name()).next().is_some()
}

struct View<'v> {
    workspace: &'v Workspace,
    context: &'v Context,
    setup: &'v Setup<'v>,
    fed: &'v feeding::Fed,
    results: &'v Results,
}

impl View<'_> {
    fn apply(&self, fixes: &[Fix]) -> Action {
        scheme::change(&self.setup.tuning, &self.setup.tuning.with(fixes))
    }

    fn panel(&self) -> Result<Panel> {
        let Self { workspace, context, setup, results, .. } = *self;
        let mut blocks: Vec<Block> = self
            .fed
            .description
            .warnings
            .iter()
            .map(|warning| Block::text(Tone::Warning, warning))
            .collect();
        let has_run = has_run(context);
        let (Some(calibration), Some(measured), Some(ranked)) =
            (&results.calibration, &results.measured, &results.ranked)
        else {
            let first =
                if results.calibration.is_some() { Stage::Measure } else { Stage::Calibrate };
            blocks.extend(has_run.then(|| {
                Block::text(Tone::Verdict, "The settings have changed since the last run.")
            }));
            let label = if has_run { "Measure again" } else { "Find the worst layer" };
            blocks.push(Block::Controls(vec![Control::MainButton(label.into(), first.run_on())]));
            blocks.extend(scheme::fixes(&setup.tuning).into_iter().chain(self.selected()?));
            return Ok(blocks.into());
        };
        let model = setup.prepare()?;
        let evidence = Evidence::new(setup, &model, calibration, &measured.measurement);
        let report = Reporter::new(workspace, &evidence, measured, ranked);
        let is_own = measured.measurement.matched.is_none();
        blocks.extend(report.summary().into_iter().chain(self.advice(&report, is_own)?));
        blocks.extend(
            report.warnings().into_iter().map(|warning| Block::text(Tone::Warning, warning)),
        );
        let overflow = report.diagnosis.overflow.as_ref().map(|(layer, _)| layer);
        let (culprit, mut selected) =
            (report.culprit().or(overflow).map(|layer| layer.op), self.selected()?);
        // The page selects the culprit unasked, so its plots must not push the ranking away.
        if culprit.is_some_and(|op| Some(report.place(op)) == self.selection()) {
            selected = vec![Block::Fold("This layer's histograms".into(), selected)];
        }
        blocks.extend(selected.into_iter().chain(self.layers(&report)?));
        blocks.extend(is_own.then(|| self.search(&report)).into_iter().flatten());
        let heat = depth::heat(workspace, &report, context.settings.get(COLOR).unwrap_or_default());
        let ranking = context.attached(Stage::Rank.name()).next().map(|file| file.id);
        let reveal = ranking.zip(culprit.and_then(|op| workspace.go_to(op)));
        Ok(Panel { heat: Some(heat), reveal, ..blocks.into() })
    }

    /// The faults with their fixes, and the download, with what to do next at the top.
    fn advice(&self, report: &Reporter, is_own: bool) -> Result<Vec<Block>> {
        let apply = |fixes: &[Fix]| self.apply(fixes);
        let (mut cards, mut fp16) = (report.cards(Some(&apply)), report.fp16_check(Some(&apply)));
        let measure_with = |changes: &[(&str, &str)]| {
            let changes = changes.iter().map(|&(key, value)| (key.into(), value.into()));
            Action::All(vec![Action::Set(changes.collect()), Stage::Calibrate.run_on()])
        };
        let is_sound = report.culprit().is_none();
        if is_sound && !cards.is_empty() {
            cards = vec![Block::Fold("Where the remaining error comes from".into(), cards)];
        }
        if !is_own {
            let own = Control::MainButton(
                "Quantize it here to fix it".into(),
                measure_with(&[(AGAINST, "")]),
            );
            cards.extend((!is_sound).then(|| Block::Controls(vec![own])));
            return Ok([cards, fp16].concat());
        }
        let is_ready = is_sound && !report.would_overflow();
        let mut export = scheme::fixes(&self.setup.tuning);
        export.extend(scheme::export(self.setup, self.context, self.fed, is_ready)?);
        if report.would_overflow() {
            let in_fp16 = measure_with(&[(PRESET, "fp16"), (RECIPE, "")]);
            fp16.push(Block::link("Make an fp16 model instead", in_fp16));
        }
        let ordered = match (is_sound, report.would_overflow()) {
            (true, true) => [fp16, export, cards],
            (true, false) => [export, cards, fp16],
            (false, true) => [cards, fp16, export],
            (false, false) => [cards, export, fp16],
        };
        Ok(ordered.concat())
    }

    /// The selected op's function and number.
    fn selection(&self) -> Option<(usize, u32)> {
        self.context.op.map(|op| (self.context.function, op))
    }

    fn selected(&self) -> Result<Vec<Block>> {
        let op =
            self.selection().and_then(|(function, op)| self.workspace.numbered_op(function, op));
        let (Some(op), Some(calibration)) = (op, &self.results.calibration) else {
            return Ok(Vec::new());
        };
        let measurement = self.results.measured.as_ref().map(|measured| &measured.measurement);
        layer::blocks(self.setup, self.context, op, calibration, measurement, &|fixes| {
            self.apply(fixes)
        })
    }

    fn layers(&self, report: &Reporter) -> Result<Vec<Block>> {
        let context = self.context;
        let rows = context.settings.number(ROWS)?.unwrap_or(FIRST_ROWS);
        let mut blocks = report.table(rows, self.selection());
        if report.diagnosis.layers.len() > rows {
            let more = Action::set(ROWS, rows.saturating_mul(4).max(FIRST_ROWS).to_string());
            blocks.insert(2, Block::link("Show more layers", more));
        }
        blocks.extend(
            context
                .op
                .is_none()
                .then(|| Block::text(Tone::Quiet, "Select a layer to see its histograms.")),
        );
        blocks.extend(depth::plot(report, context.function));
        let color = |(key, label): (&str, &str)| {
            let name = label.split(" (").next().unwrap_or(label).to_lowercase();
            Control::Link(
                format!("Colour by {name}"),
                false,
                Action::All(vec![Action::set(COLOR, key), Action::Color]),
            )
        };
        blocks.push(Block::Controls(depth::MEASURES.map(color).into()));
        Ok(blocks)
    }

    fn search(&self, report: &Reporter) -> Vec<Block> {
        let goal = self.context.settings.get(REACH).unwrap_or_default();
        let mut blocks = vec![
            Block::heading("Reach an output quality"),
            Block::Controls(vec![
                Control::field("Goal in dB", REACH, goal, Input::Line(DEFAULT_GOAL_DB.to_string())),
                Control::Button(
                    "Find the cheapest recipe".into(),
                    Action::Run(vec![Stage::Search.job()]),
                ),
            ]),
        ];
        if let Some(improved) = &self.results.improved {
            let take = Control::Button("Use this recipe".into(), self.apply(&improved.fixes));
            let take = (!improved.fixes.is_empty()).then(|| Block::Controls(vec![take]));
            blocks
                .push(Block::Card(report.improvement(improved).into_iter().chain(take).collect()));
        }
        blocks
    }
}
