//! The controls for the whole model.

use super::{DEFAULT_PRESET, FIT};
use crate::diagnostic::Error;
use crate::format::counted;
use crate::panel::{Action, Block, Context, Control, Input, Job, Output, Tone, Topic};
use crate::quant::{Mode, Recipe};
use crate::tflite;
use crate::workspace::Workspace;
use crate::workspace::panels::recipe::{ON_TARGET, command, is_on_target, op_choices, save};
use crate::workspace::quantize::{PRESET, RECIPE, RULE, megabytes};

fn load_recipe() -> Control {
    Control::Load { label: "Load a recipe".into(), key: RECIPE.into(), accept: ".json".into() }
}

/// Each with its options and their labels.
const OPTIONS: [(&str, &[(&str, &str)]); 4] = [
    (
        "Scales",
        &[
            ("per-channel", "per channel"),
            ("per-tensor", "per tensor"),
            ("block32", "blocks of 32"),
            ("block64", "blocks of 64"),
            ("block128", "blocks of 128"),
            ("block256", "blocks of 256"),
        ],
    ),
    ("Range", &[("min-max", "min-max"), ("octav", "OCTAV"), ("search", "least error")]),
    ("Zero point", &[("symmetric", "0 (symmetric)"), ("asymmetric", "free")]),
    ("Rounding", &[("nearest", "nearest"), ("balanced", "balanced")]),
];

/// A choice for each option of `mode`. They all store a mode's spelling under `key`.
pub fn options(key: &str, mode: Mode, runs: &dyn Fn(Mode) -> bool) -> Vec<Control> {
    let field = |(label, options): (&str, &[(&str, &str)])| {
        let changed = options
            .iter()
            .filter_map(|&(option, label)| Some((mode.with_option(option).ok()?, label)));
        let choices: Vec<(String, String)> = changed
            .filter(|&(other, _)| other == mode || runs(other))
            .map(|(other, label)| (other.spelling(), label.into()))
            .collect();
        (choices.len() > 1)
            .then(|| Control::field(label, key, mode.spelling(), Input::Choice(choices)))
    };
    OPTIONS.into_iter().filter_map(field).collect()
}

/// A named mode's value and label. That of the current one keeps its options.
pub fn named_choice(named: Mode, current: Option<Mode>) -> (String, String) {
    let same = current.filter(|current| current.nearest_named().1 == named);
    (same.unwrap_or(named).spelling(), named.to_string())
}

fn meaning(mode: Mode) -> &'static str {
    match mode {
        Mode::Float => "Weights stay as they are, but for the ops that you choose for.",
        Mode::Half => "Half the size with almost no error. Ops still compute in float.",
        Mode::WeightOnly(_) => {
            "A smaller file. Weights become float again when the model loads, so it is no faster."
        }
        Mode::Dynamic(_) => {
            "A smaller file that also computes in integers on a CPU. It needs no samples."
        }
        Mode::Static(..) => "Integers throughout, as NPUs and microcontrollers need.",
    }
}

/// Removes these settings, and every choice for one op.
fn clear(context: &Context, keys: &[&str]) -> Action {
    let rules = context.settings.iter().map(|(key, _)| key).filter(|key| key.starts_with(RULE));
    Action::Set(keys.iter().copied().chain(rules).map(|key| (key.into(), String::new())).collect())
}

pub fn start_over(error: &Error, context: &Context) -> Vec<Block> {
    let reset = Control::Button("Back to presets".into(), clear(context, &[RECIPE, PRESET]));
    vec![
        Block::text(Tone::Error, format!("Cannot use this: {error}.")),
        Block::Controls(vec![reset, load_recipe()]),
    ]
}

pub fn scheme(workspace: &Workspace, recipe: &Recipe, context: &Context) -> Vec<Block> {
    let mode = recipe.base();
    let (choice, text, mut controls) = if context.settings.get(RECIPE).is_some() {
        let back = Control::Button("Back to presets".into(), clear(context, &[RECIPE]));
        let rules = counted(recipe.rules.len() as u64, "rule");
        (back, format!("A recipe of {rules} is in use."), Vec::new())
    } else {
        let choices =
            Mode::NAMED.iter().map(|&(_, named)| named_choice(named, Some(mode))).collect();
        let field = Control::field("Scheme", PRESET, mode.spelling(), Input::Choice(choices));
        (field, meaning(mode).into(), options(PRESET, mode, &Mode::suits_some_op))
    };
    if !recipe.needs_samples() && workspace.tac_options().is_none() {
        let label = format!("Only forms that {} takes", workspace.profile().title());
        controls.push(Control::field(
            &label,
            ON_TARGET,
            is_on_target(context).to_string(),
            Input::Switch,
        ));
    }
    let chosen = op_choices(context).count() as u64;
    let forget = || {
        Control::Link(
            format!("Forget the choices for {}", counted(chosen, "op")),
            false,
            clear(context, &[]),
        )
    };
    controls.extend((chosen > 0).then(forget));
    vec![Block::Controls(vec![choice]), Block::text(Tone::Quiet, text), Block::Controls(controls)]
}

fn output_name(recipe: &Recipe, context: &Context) -> String {
    let is_custom = context.settings.get(RECIPE).is_some();
    let ending = if is_custom { "quantized" } else { recipe.base().nearest_named().0 };
    context.output_name(&format!("-{ending}.tflite"))
}

pub fn export(workspace: &Workspace, recipe: &Recipe, context: &Context) -> Vec<Block> {
    let name = output_name(recipe, context);
    let run = |output| {
        Action::Run(vec![Job {
            name: "quantize.export".into(),
            label: "Quantizing".into(),
            output,
        }])
    };
    if recipe.needs_samples() {
        let calibrate = Action::Show(Topic::Accuracy);
        return vec![Block::Controls(vec![Control::MainButton(
            "Calibrate on samples".into(),
            calibrate,
        )])];
    }
    // The Accuracy panel has another default.
    let preset = Action::set(PRESET, context.settings.get(PRESET).unwrap_or(DEFAULT_PRESET));
    let check = Action::All(vec![preset, Action::Show(Topic::Accuracy)]);
    let buttons = Block::Controls(vec![
        Control::MainButton("Download the model".into(), run(Output::Download(name.clone()))),
        Control::Button("Open it here".into(), run(Output::Open(name))),
        Control::Link("Test its accuracy".into(), false, check),
    ]);
    let packed = tflite::packed_files(&workspace.model[workspace.modules[0]].attributes);
    let kept = packed.first().map(|(name, _)| {
        let others = if packed.len() > 1 { " and the other packed files" } else { "" };
        Block::text(Tone::Quiet, format!("The metadata and `{name}`{others} are kept."))
    });
    [buttons].into_iter().chain(kept).collect()
}

pub fn fit(recipe: &Recipe, context: &Context) -> Vec<Block> {
    if recipe.needs_samples() {
        return Vec::new();
    }
    let size = context.settings.get(FIT).unwrap_or_default();
    let job = Job {
        name: "quantize.fit".into(),
        label: "Fitting".into(),
        output: Output::Set(RECIPE.into()),
    };
    let mut actions = vec![Action::Run(vec![job])];
    if op_choices(context).next().is_some() {
        actions.insert(0, clear(context, &[]));
    }
    let remark = match megabytes(size) {
        Err(error) if !size.is_empty() => Block::text(Tone::Error, format!("{error}.")),
        _ => Block::text(
            Tone::Quiet,
            "Picks 2, 4, 8, 16 or 32 bits for each weight, for the least total error.",
        ),
    };
    let field = Control::field("Fit in (MB)", FIT, size, Input::Line("such as 2.5".into()));
    vec![
        Block::heading("Fit a size"),
        Block::Controls(vec![field, Control::Button("Fit".into(), Action::All(actions))]),
        remark,
    ]
}

/// The command that does the same, and the recipe as a file.
pub fn repeat(recipe: &Recipe, context: &Context) -> Vec<Block> {
    let samples = Vec::from_iter(recipe.needs_samples().then(|| "--samples SAMPLES".into()));
    vec![
        Block::heading("Repeat it"),
        command(context, DEFAULT_PRESET, &samples, &output_name(recipe, context)),
        Block::Controls(vec![save(recipe), load_recipe()]),
    ]
}
