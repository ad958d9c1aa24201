//! The controls for what to quantize to, the list of fixes, and the export.

use super::feeding::{self, Fed};
use super::jobs::EXPORT;
use super::results::{AGAINST, Stage};
use crate::accuracy::{Fix, Method, Setup, Tuning};
use crate::diagnostic::Result;
use crate::panel::{Action, Block, Context, Control, Input, Job, Output, Tone};
use crate::quant::Mode;
use crate::samples;
use crate::workspace::debug::{describe_fixes, fix_flags};
use crate::workspace::panels::recipe;
use crate::workspace::quantize::{PRESET, RECIPE};
use crate::workspace::words::quoted;

pub const DEFAULT_PRESET: &str = "static-int8";
const PRESETS: [&str; 6] =
    [DEFAULT_PRESET, "static-16x8", "fp16", "dynamic-int8", "weight-only-int8", "weight-only-int4"];

pub fn controls(context: &Context, is_static: bool) -> Vec<Block> {
    let settings = &context.settings;
    let value = |key: &str, default| settings.get(key).unwrap_or(default);
    if let Some(other) = context.attached(AGAINST).next() {
        let stop = Control::Button("Stop comparing".into(), Action::set(AGAINST, ""));
        return vec![
            Block::text(Tone::Plain, format!("Comparing with `{}`.", other.name)),
            Block::Controls(vec![stop]),
        ];
    }
    let mut blocks = Vec::new();
    let mut controls = match settings.get(RECIPE) {
        Some(_) => {
            blocks.push(Block::text(Tone::Plain, "The recipe from the Quantize panel is used."));
            vec![Control::Button("Use a preset instead".into(), Action::set(RECIPE, ""))]
        }
        None => {
            let choice = |name: &str| match name.parse::<Mode>() {
                Ok(Mode::Half) => (name.into(), "fp16, as on a GPU".into()),
                mode => (name.into(), mode.map_or(name.into(), |mode| mode.to_string())),
            };
            let chosen = Some(value(PRESET, DEFAULT_PRESET)).filter(|name| !PRESETS.contains(name));
            let presets = Input::Choice(PRESETS.into_iter().chain(chosen).map(choice).collect());
            vec![Control::field("Quantize to", PRESET, value(PRESET, DEFAULT_PRESET), presets)]
        }
    };
    if is_static {
        let methods =
            Input::choice(Method::NAMES.into_iter().zip(["min-max", "percentile", "least error"]));
        let types =
            Input::choice(crate::quant::activations::Io::NAMES.map(|(name, _)| (name, name)));
        let method = value(
            "ranges",
            if settings.get("percentile").is_some() { "percentile" } else { "min-max" },
        );
        controls.push(Control::field("Ranges", "ranges", method, methods));
        controls.push(Control::field(
            "Inputs, outputs",
            "io-type",
            value("io-type", "float32"),
            types,
        ));
        if method == "percentile" {
            let percent =
                settings.get("percentile").map_or(Method::PERCENTILE.to_string(), str::to_owned);
            controls.push(Control::field(
                "Percentile",
                "percentile",
                percent,
                Input::Slider { min: 98.0, max: 100.0, step: 0.005 },
            ));
        }
    }
    controls.push(Control::Files {
        label: "Compare with a quantized model".into(),
        key: AGAINST.into(),
        accept: ".tflite,.mlir".into(),
        multiple: false,
    });
    blocks.push(Block::Controls(controls));
    blocks
}

/// Stores the fixes and measures again.
pub fn change(from: &Tuning, to: &Tuning) -> Action {
    let rewrites =
        |tuning: &Tuning| Vec::from_iter(tuning.fixes.iter().filter(|fix| fix.rewrites()).cloned());
    let first = if rewrites(from) == rewrites(to) { Stage::Measure } else { Stage::Calibrate };
    Action::All(vec![Action::Set(to.fix_settings()), first.run_on()])
}

pub fn fixes(tuning: &Tuning) -> Vec<Block> {
    const MOST_LISTED: usize = 6;
    if tuning.fixes.is_empty() {
        return Vec::new();
    }
    let without = |is_dropped: &dyn Fn(&Fix) -> bool| {
        let to = Tuning {
            fixes: tuning.fixes.iter().filter(|fix| !is_dropped(fix)).cloned().collect(),
            ..*tuning
        };
        Action::All(vec![Action::Set(to.fix_settings()), Stage::Calibrate.run_on()])
    };
    let mut controls = vec![Control::Link("Remove all fixes".into(), false, without(&|_| true))];
    if (2..=MOST_LISTED).contains(&tuning.fixes.len()) {
        let remove = |fix: &Fix| {
            let label =
                format!("Don't {}", describe_fixes(std::slice::from_ref(fix)).replace('`', ""));
            Control::Link(label, false, without(&|other| other == fix))
        };
        controls.extend(tuning.fixes.iter().map(remove));
    }
    vec![
        Block::text(Tone::Plain, format!("Fixes: {}.", describe_fixes(&tuning.fixes))),
        Block::Controls(controls),
    ]
}

/// The download, and the command that makes the same file.
pub fn export(setup: &Setup, context: &Context, fed: &Fed, is_main: bool) -> Result<Vec<Block>> {
    if fed.samples().is_random && setup.needs_samples() {
        return Ok(vec![Block::text(
            Tone::Quiet,
            "To download a model, add real samples: random inputs would give it wrong ranges.",
        )]);
    }
    let ending = match setup.recipe.base() {
        Mode::Half => "-fp16.tflite",
        Mode::STATIC_INT8 => "-int8.tflite",
        Mode::STATIC_16X8 => "-16x8.tflite",
        _ => "-quantized.tflite",
    };
    let name = context.output_name(ending);
    let write =
        |output| Action::Run(vec![Job { name: EXPORT.into(), label: "Writing".into(), output }]);
    let label = match setup.tuning.fixes.is_empty() {
        true => "Download the quantized model",
        false => "Download the fixed model",
    };
    let button = if is_main { Control::MainButton } else { Control::Button };
    let buttons = vec![
        button(label.into(), write(Output::Download(name.clone()))),
        Control::Button("Open it here".into(), write(Output::Open(name.clone()))),
    ];
    let mut flags = Vec::new();
    let mut blocks = vec![Block::Controls(buttons)];
    if setup.needs_samples() {
        const FEW_SAMPLES: usize = 16;
        let few = "Ranges from so few samples may be too narrow for other inputs. Use about 30.";
        blocks.extend((fed.samples().len() < FEW_SAMPLES).then(|| Block::text(Tone::Quiet, few)));
        blocks.extend(unfed(setup, fed));
        flags = feeding::flags(context, fed);
        let flag = |key| Some(quoted(&format!("--{key}={}", context.settings.get(key)?)));
        flags.extend(["ranges", "percentile", "io-type"].into_iter().filter_map(flag));
    }
    flags.push(fix_flags(&setup.tuning.fixes));
    let repeat = vec![
        recipe::command(context, DEFAULT_PRESET, &flags, &name),
        Block::Controls(vec![recipe::save(&setup.full_recipe()?)]),
    ];
    blocks.push(Block::Fold("The same from the command line".into(), repeat));
    Ok(blocks)
}

/// The signatures that have no ranges.
fn unfed(setup: &Setup, fed: &Fed) -> Option<Block> {
    let mut signatures = samples::signatures(setup.source);
    signatures.retain(|(_, function)| fed.all.iter().all(|samples| samples.function != *function));
    let names: Vec<String> = signatures.iter().map(|(key, _)| format!("`{key}`")).collect();
    let text = format!("Left float, because no samples go there: {}.", names.join(", "));
    (!names.is_empty()).then(|| Block::text(Tone::Warning, text))
}
