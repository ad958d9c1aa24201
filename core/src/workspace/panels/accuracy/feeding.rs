//! The controls for samples.

use super::jobs::OUTPUTS;
use super::results::{LABELS, Stage};
use crate::diagnostic::Result;
use crate::ir::Model;
use crate::panel::{Action, Block, Context, Control, Input, Job, Output, SAMPLES, Tone};
use crate::samples::{self, Description, File, Options, Samples};
use crate::workspace::Workspace;
use crate::workspace::panels::recipe::path;
use crate::workspace::words::quoted;

/// The inputs that come with the sample models.
const SHIPPED: [(&str, &str); 2] = [(SAMPLES, "shapes-images.npy"), (LABELS, "shapes-labels.npy")];
const SHIPPED_MODELS: [&str; 2] = ["shapes-cnn.tflite", "shapes-outlier.tflite"];

fn files(context: &Context, key: &str) -> Vec<File> {
    let mut files: Vec<File> =
        context.attached(key).map(|file| (file.name.clone(), file.content.clone())).collect();
    files.sort_by(|a, b| a.0.cmp(&b.0));
    files
}

pub fn has_samples(context: &Context) -> bool {
    context.attached(SAMPLES).next().is_some() || context.settings.get("random").is_some()
}

pub struct Fed {
    /// For each signature that they fit. The first is measured.
    pub all: Vec<Samples>,
    pub description: Description,
    file_names: Vec<String>,
}

impl Fed {
    /// Files win over random inputs.
    pub fn open(model: &Model, context: &Context) -> Result<Self> {
        let (mut options, mut found) = (Options::read(&context.settings)?, files(context, SAMPLES));
        let beside = take_labels(model, &mut found, context)?;
        let labels = files(context, LABELS).pop().or(beside);
        options.random.take_if(|_| !found.is_empty());
        let all = Samples::open_all(model, &found, labels.as_ref(), &options)?;
        let file_names = found.into_iter().map(|(name, _)| name).collect();
        Ok(Self { description: all[0].describe()?, all, file_names })
    }

    pub fn samples(&self) -> &Samples {
        &self.all[0]
    }
}

/// Users drop `images.npy` and `labels.npy` together, or images and their table.
fn take_labels(model: &Model, files: &mut Vec<File>, context: &Context) -> Result<Option<File>> {
    let says_label = |name: &str| name.to_ascii_lowercase().contains("label");
    let (_, function) = samples::choose(model, context.settings.get("signature"))?;
    let is_input = samples::inputs(model, function).iter().any(|(name, _)| says_label(name));
    let is_labels = |name: &str| {
        name.ends_with(".csv") || (says_label(name) && name.ends_with(".npy") && !is_input)
    };
    let found = files.iter().position(|(name, _)| is_labels(&name.to_ascii_lowercase()));
    Ok(found.filter(|_| files.len() > 1).map(|at| files.remove(at)))
}

fn picker(label: &str, key: &str) -> Control {
    let accept =
        if key == SAMPLES { ".npy,.npz,.zip,.png,.jpg,.jpeg,.csv" } else { ".npy,.txt,.csv,.tsv" };
    Control::Files {
        label: label.into(),
        key: key.into(),
        accept: accept.into(),
        multiple: key == SAMPLES,
    }
}

/// Before there are any samples.
pub fn welcome(workspace: &Workspace, context: &Context) -> Result<Vec<Block>> {
    let (_, function) = samples::choose(&workspace.model, context.settings.get("signature"))?;
    let inputs = samples::inputs(&workspace.model, function)
        .into_iter()
        .map(|(name, ty)| (name, ty.label()));
    let then_run = |first| Action::All(vec![first, Stage::Calibrate.run_on()]);
    let mut blocks = Vec::new();
    if SHIPPED_MODELS.contains(&context.file_name.as_str()) {
        let attach =
            Action::AttachSamples(SHIPPED.map(|(key, name)| (key.into(), name.into())).into());
        blocks.push(Block::Controls(vec![Control::MainButton(
            "Run on the sample images".into(),
            then_run(attach),
        )]));
    }
    let random = Control::Button(
        "Quick look with random inputs".into(),
        then_run(Action::set("random", samples::RANDOM_COUNT)),
    );
    blocks.extend([
        Block::text(Tone::Plain, "Add or drop about 30 real inputs: images, a `.npy` file, or a `.npz` file with an array named after each input. They stay in your browser."),
        Block::Facts(inputs.take(16).collect()),
        Block::Controls(vec![picker("Add samples", SAMPLES), random]),
    ]);
    blocks.extend(signature_choice(workspace, context).map(|choice| Block::Controls(vec![choice])));
    Ok(blocks)
}

fn signature_choice(workspace: &Workspace, context: &Context) -> Option<Control> {
    let known = samples::signatures(&workspace.model);
    let current = context.settings.get("signature").unwrap_or_default();
    let named = known.iter().map(|(key, _)| (key.as_str(), key.as_str()));
    let choices = Input::choice([("", "all that the samples fit")].into_iter().chain(named));
    (known.len() > 1).then(|| Control::field("Signature", "signature", current, choices))
}

/// What is fed, and how to change it.
pub fn controls(workspace: &Workspace, context: &Context, fed: Option<&Fed>) -> Vec<Block> {
    let value = |key: &str, default| context.settings.get(key).unwrap_or(default).to_owned();
    let line = |label, key, hint: &str| {
        Control::field(label, key, value(key, ""), Input::Line(hint.into()))
    };
    let clear =
        Action::Set([SAMPLES, LABELS, "random"].map(|key| (key.into(), String::new())).into());
    let mut rarer = Vec::from_iter(signature_choice(workspace, context));
    let title = match rarer.is_empty() {
        true => "Resizing, shapes and state",
        false => "Signature, resizing, shapes and state",
    };
    rarer.extend([
        Control::field(
            "Resize images",
            "resize",
            value("resize", "stretch"),
            Input::choice([("stretch", "stretch"), ("crop", "scale and crop")]),
        ),
        line("Input shapes", "input-shape", "name=1,224,224,3; other=1,8"),
        Control::field(
            "Keep state between samples",
            "stateful",
            value("stateful", "false"),
            Input::Switch,
        ),
    ]);
    let mut blocks = Vec::from_iter(fed.map(|fed| Block::Facts(fed.description.facts.clone())));
    let output = Output::Download(context.output_name("-outputs.npz"));
    let run = Action::Run(vec![Job { name: OUTPUTS.into(), label: "Running".into(), output }]);
    blocks.extend([
        Block::Controls(vec![
            line("Mean", "mean", "to subtract, such as 127.5"),
            line("Std", "std", "to divide by, such as 127.5"),
        ]),
        Block::Controls(vec![
            picker("Change samples", SAMPLES),
            picker("Add labels", LABELS),
            Control::Button("Remove".into(), clear),
        ]),
        Block::Fold(title.into(), vec![Block::Controls(rarer)]),
    ]);
    blocks.extend(fed.map(|_| Block::link("Download this model's outputs", run)));
    blocks
}

/// The CLI's flags for the same samples.
pub fn flags(context: &Context, fed: &Fed) -> Vec<String> {
    let samples = fed.samples();
    let mut flags = vec!["--samples".to_owned()];
    match samples.is_random {
        true => flags.push(format!("random:{}", samples.len())),
        false => flags.extend(fed.file_names.iter().map(|name| path(name))),
    }
    let given = ["mean", "std", "resize", "signature"]
        .into_iter()
        .filter_map(|key| Some((key, context.settings.get(key)?)));
    let shapes =
        context.settings.get("input-shape").into_iter().flat_map(|shapes| shapes.split(';'));
    let pairs = given.chain(shapes.map(|shape| ("input-shape", shape.trim())));
    flags.extend(pairs.map(|(key, value)| quoted(&format!("--{key}={value}"))));
    flags.extend(samples.is_stateful.then(|| "--stateful".into()));
    flags
}
