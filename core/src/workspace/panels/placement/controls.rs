//! What the user can change in the Placement panel.

use super::is_optimizing;
use crate::ops::InferenceType;
use crate::panel::{Action, Block, Context, Control, Input, Job, Output, Tone, Topic};
use crate::place::{HOST, Profile};
use crate::workspace::Workspace;
use crate::workspace::plan::{Shown, Target, keys, with_pin};
use crate::workspace::quantize::PRESET;

fn field(label: &str, key: &str, input: Input, context: &Context) -> Control {
    Control::field(label, key, context.settings.get(key).unwrap_or_default(), input)
}

fn job(name: &str, output: Output) -> Action {
    Action::Run(vec![Job {
        name: format!("placement.{name}"),
        label: "Writing the model".into(),
        output,
    }])
}

fn download(label: &str, name: &str, ending: &str, context: &Context) -> Control {
    Control::Button(label.into(), job(name, Output::Download(context.output_name(ending))))
}

/// No rewrite helps a float model onto a target that has no floats.
pub fn integers_only(workspace: &Workspace) -> Option<Block> {
    let profile = workspace.profile();
    let has_floats = profile.types.is_empty() || profile.types.iter().any(|ty| ty == "f32");
    let total = workspace.predicted_total();
    (!has_floats && total.blockers > total.ops_on_target && !workspace.is_quantized()).then(|| {
        let text = format!("This model is float, and {} takes only integers.", profile.title());
        let go = vec![Action::set(PRESET, "static-int8"), Action::Show(Topic::Accuracy)];
        let button = Control::MainButton("Quantize it to int8".into(), Action::All(go));
        Block::Card(vec![Block::text(Tone::Plain, text), Block::Controls(vec![button])])
    })
}

/// The cap, or TAC's devices.
pub fn target(workspace: &Workspace, context: &Context) -> Block {
    let with_current = |usual: &[&str], current: &str| {
        let other = (!usual.contains(&current)).then_some(current);
        Input::choice(usual.iter().copied().chain(other).map(|value| (value, value)))
    };
    if workspace.tac_options().is_some() {
        let current = context.settings.get(keys::DEVICES).unwrap_or(Target::DEFAULT_DEVICES);
        let input = with_current(
            &["GPU,CPU", "NNAPI,CPU", "GPU,NNAPI,CPU", "NNAPI,GPU,CPU", "CPU,GPU"],
            current,
        );
        return Block::Controls(vec![Control::field(
            "Devices, in order",
            keys::DEVICES,
            current,
            input,
        )]);
    }
    let profile = workspace.profile();
    let current = profile.partitions.max.map_or(keys::ANY.into(), |cap| cap.to_string());
    let input = with_current(&["1", "2", "3", "4", "8", keys::ANY], &current);
    Block::Controls(vec![Control::field(
        "Most partitions",
        &keys::cap(&profile.name),
        current,
        input,
    )])
}

/// Why the selected op runs where it does, and its pin.
pub fn selected_op(workspace: &Workspace, context: &Context) -> Option<Block> {
    let (number, function) = (context.op?, workspace.functions.get(context.function)?);
    let op = *function.ops.get(number as usize)?;
    let placement = workspace.placement(op);
    workspace.reports().iter().find(|report| report.times.iter().any(|(timed, _)| *timed == op))?;
    let basis = placement.basis.origin();
    let reason = placement.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
    let name = crate::ops::short_name(&workspace.model[op]);
    let mut blocks = vec![Block::text(
        Tone::Plain,
        format!("Op {number} `{name}` runs on {} ({basis}){reason}.", placement.device),
    )];
    let is_main = context.function == workspace.overview().main;
    let key = if is_main { number.to_string() } else { format!("{}@{number}", context.function) };
    let pins = context.settings.get(keys::PINS).unwrap_or_default();
    let current = pins
        .split(',')
        .find_map(|pin| pin.trim().strip_prefix(&key)?.strip_prefix('='))
        .unwrap_or_default();
    let devices: Vec<String> = match workspace.tac_options() {
        Some(options) => options.devices.iter().map(|device| device.to_string()).collect(),
        None => vec![workspace.profile().device.clone(), HOST.into()],
    };
    let own = workspace.own_precision(op).inference_type;
    let is_quantized = matches!(own, InferenceType::QuantizedInt8 | InferenceType::QuantizedUint8);
    let in_float = devices
        .iter()
        .filter(|_| is_quantized)
        .map(|device| (format!("Pin to {device} in float"), format!("{device}:float")));
    let choices =
        devices.iter().map(|device| (format!("Pin to {device}"), device.clone())).chain(in_float);
    let link = |(label, wanted): (String, String)| {
        let changes = [
            (keys::PINS, with_pin(pins, &key, &wanted)),
            (keys::OPTIMIZE, "true".into()),
            (keys::SHOW, Shown::NAMES[Shown::Best as usize].into()),
        ];
        Control::Link(
            label,
            !wanted.is_empty() && wanted == current,
            Action::Set(changes.map(|(key, value)| (key.into(), value)).into()),
        )
    };
    blocks.push(Block::Controls(
        choices
            .chain((!current.is_empty()).then(|| ("Unpin".into(), String::new())))
            .map(link)
            .collect(),
    ));
    Some(Block::Card(blocks))
}

pub fn rewrites(workspace: &Workspace, context: &Context) -> Vec<Block> {
    let Some(rewritten) = workspace.rewritten().filter(|_| workspace.tac_options().is_none())
    else {
        return Vec::new();
    };
    let mut buttons = vec![download("Download annotated .mlir", "mlir", "-planned.mlir", context)];
    if rewritten.workspace.is_some() {
        let name = context.output_name("-planned.tflite");
        buttons.insert(
            0,
            Control::MainButton(
                "Download .tflite".into(),
                job("tflite", Output::Download(name.clone())),
            ),
        );
        buttons.insert(
            1,
            Control::Button("Open the rewritten model".into(), job("tflite", Output::Open(name))),
        );
    }
    let retype = field("Let ops change their inference type", keys::RETYPE, Input::Switch, context);
    let has_blockers = workspace.predicted_total().blockers > 0;
    let retype = has_blockers.then(|| Block::Controls(vec![retype]));
    [Block::Controls(buttons)].into_iter().chain(retype).collect()
}

pub fn what_if(workspace: &Workspace, context: &Context) -> Vec<Block> {
    let labels = match workspace.tac_options() {
        Some(_) => ["The annotation", "TAC's pick", "The best plan"],
        None => ["The prediction", "", "The best plan"],
    };
    let shown =
        Input::choice(Shown::NAMES.into_iter().zip(labels).filter(|(_, label)| !label.is_empty()));
    let pins =
        field("Pins", keys::PINS, Input::Line("Select an op, or type 7=CPU".into()), context);
    let mut blocks =
        vec![Block::Controls(vec![field("Graph shows", keys::SHOW, shown, context), pins])];
    if is_optimizing(context) && workspace.what_if().is_some_and(|what_if| what_if.is_ok()) {
        blocks.push(Block::Controls(vec![download(
            "Download what-if .mlir",
            "what-if",
            "-what-if.mlir",
            context,
        )]));
    }
    blocks
}

pub fn folds(workspace: &Workspace, context: &Context) -> Vec<Block> {
    match workspace.tac_options() {
        Some(_) => tac(context),
        None => vec![times(context), profile(workspace.profile(), context)],
    }
}

fn times(context: &Context) -> Block {
    const COMMAND: &str = "benchmark_model --graph=model.tflite --use_xnnpack=false \\\n  --enable_op_profiling=true --op_profiling_output_mode=csv \\\n  --op_profiling_output_file=times.csv";
    let load = Control::Files {
        label: "Load times".into(),
        key: keys::TIMES.into(),
        accept: ".csv,.txt".into(),
        multiple: false,
    };
    let remove = context.attached(keys::TIMES).next().map(|file| {
        Control::Link(format!("Remove {}", file.name), false, Action::set(keys::TIMES, ""))
    });
    let blocks = vec![
        Block::text(
            Tone::Quiet,
            "Times that were measured on the device's CPU replace the estimates.",
        ),
        Block::Code(COMMAND.into()),
        Block::Controls([load].into_iter().chain(remove).collect()),
    ];
    Block::Fold("Measured times".into(), blocks)
}

fn profile(profile: &Profile, context: &Context) -> Block {
    let own = context.settings.get(keys::PROFILE);
    let text = own.or(Profile::built_in_json(&profile.name)).unwrap_or_default();
    let mut buttons = vec![
        Control::Button(
            "Save profile".into(),
            Action::Save {
                key: keys::PROFILE.into(),
                name: crate::workspace::panels::recipe::PROFILE_FILE.into(),
                text: text.into(),
            },
        ),
        Control::Load {
            label: "Load profile".into(),
            key: keys::PROFILE.into(),
            accept: ".json".into(),
        },
    ];
    buttons.extend(own.map(|_| {
        Control::Link("Back to the built-in one".into(), false, Action::set(keys::PROFILE, ""))
    }));
    let mut blocks = vec![Block::Controls(vec![Control::field(
        "Profile as JSON",
        keys::PROFILE,
        text,
        Input::Lines,
    )])];
    blocks.extend(
        own.and_then(|own| Profile::from_json(own).err())
            .map(|error| Block::text(Tone::Error, error.to_string())),
    );
    blocks.push(Block::Controls(buttons));
    Block::Fold("Edit the device profile".into(), blocks)
}

fn tac(context: &Context) -> Vec<Block> {
    let mut blocks = vec![Block::heading("TAC's modules")];
    for stage in ["raised", "picked"] {
        let ending = format!("-{stage}.mlir");
        let view = Control::Button(
            format!("View {stage}"),
            job(stage, Output::Open(context.output_name(&ending))),
        );
        blocks.push(Block::Controls(vec![
            view,
            download(&format!("Download {stage} .mlir"), stage, &ending, context),
        ]));
    }
    let labels = ["Skip functions", "But include functions", "Skip ops", "Skip all ops but"];
    let filter =
        |(label, key)| field(label, key, Input::Line("A regular expression".into()), context);
    let switches =
        ["Leave CPU ops unraised", "Ignore the inference type when raising", "Fold all constants"];
    let switch = |(label, key)| field(label, key, Input::Switch, context);
    let options = vec![
        Block::Controls(labels.into_iter().zip(keys::FILTERS).map(filter).collect()),
        Block::Controls(switches.into_iter().zip(keys::SWITCHES).map(switch).collect()),
    ];
    blocks.push(Block::Fold("Filters and options".into(), options));
    blocks
}
