//! The selected op: its own scheme, and a close look at each of its weights.

use super::controls;
use super::names::shortened;
use super::preview::{Preview, Survey, usage};
use crate::diagnostic::Result;
use crate::format::{count, counted, number};
use crate::ir::{Granularity, OpId, Quantized, ValueId};
use crate::ops;
use crate::panel::{Action, Block, Context, Control, Input, Plot, Tone};
use crate::quant::{self, Encoded, Encoding, Fidelity, Keep, Key, Mode, Residual, Task};
use crate::workspace::Workspace;
use crate::workspace::panels::weight::error_readings;
use crate::workspace::quantize::RULE;
use crate::workspace::words::{decibels, percent};

/// The operand to look at.
const OPERAND: &str = "selected.operand";
const MOST_BARS: usize = 256;

/// The last blocks, with the weight and the task that they are about.
#[derive(Default)]
pub struct Cache(Option<(About, Vec<Block>)>);

type About = (ValueId, Option<Key>);

pub fn blocks(
    workspace: &Workspace,
    survey: &Survey,
    preview: &Preview,
    cache: &mut Cache,
    context: &Context,
) -> Option<Block> {
    let model = &workspace.model;
    let id = workspace.numbered_op(context.function, context.op?)?;
    let (op, roles) = (&model[id], &ops::builtin(&model[id].name).operands);
    let task_of = |operand| {
        preview
            .tasks
            .iter()
            .find(|task| task.uses.iter().any(|at| (at.op, at.operand) == (id, operand)))
    };
    // The result counts too, for an op that only declares or decodes a weight.
    let values = op.operands.iter().chain(&op.results).copied().enumerate();
    let has_integers = |value| {
        let stored =
            ops::stored_weight(model, value).filter(|&stored| ops::is_fixed(model, stored));
        stored.is_some_and(|stored| {
            model[stored].ty.quantized().is_some_and(|ty| ty.storage.bits() <= 16)
        })
    };
    let mut weights: Vec<(usize, ValueId)> = values
        .filter(|&(operand, value)| {
            task_of(operand).is_some()
                || quant::declaration(model, value).is_some()
                || has_integers(value)
        })
        .collect();
    weights.dedup_by_key(|(_, value)| ops::stored_weight(model, *value));
    let picked = context.settings.number::<usize>(OPERAND).ok().flatten();
    let &(operand, value) =
        weights.iter().find(|(operand, _)| Some(*operand) == picked).or(weights.first())?;
    let (task, stored) = (task_of(operand), ops::stored_weight(model, value)?);
    let name = format!("`{}`, {}", shortened(workspace, stored, 60), model[stored].ty.label());
    let mut blocks = vec![Block::heading(workspace.op_title(id)), Block::text(Tone::Quiet, name)];
    if weights.len() > 1 {
        let link = |&(other, _): &(usize, ValueId)| {
            let role =
                roles.get(other).map_or_else(|| format!("operand {other}"), |at| at.role.into());
            Control::Link(role, other == operand, Action::set(OPERAND, other.to_string()))
        };
        blocks.push(Block::Controls(weights.iter().take(32).map(link).collect()));
    }
    blocks.extend(task.and_then(|task| choice(workspace, survey, preview, id, task, context)));
    blocks.extend(cache.details(workspace, value, stored, task));
    Some(Block::Card(blocks))
}

/// For the Op panel: the error of the constant `stored` under the parameters that a quantize or
/// stats op between it and the selected op declares.
pub fn declared(workspace: &mut Workspace, context: &Context, stored: usize) -> Option<Block> {
    let model = &workspace.model;
    let op = &model[*workspace.functions.get(context.function)?.ops.get(context.op? as usize)?];
    let stored = model.value_id(stored)?;
    let is_declared = |value: &&ValueId| {
        ops::stored_weight(model, **value) == Some(stored)
            && quant::declaration(model, **value).is_some()
    };
    let value = *op.operands.iter().chain(&op.results).find(is_declared)?;
    let mut cache = std::mem::take(&mut workspace.caches.quantize.selected);
    let blocks = cache.details(workspace, value, stored, None);
    workspace.caches.quantize.selected = cache;
    Some(Block::Card(blocks))
}

impl Cache {
    fn details(
        &mut self,
        workspace: &Workspace,
        value: ValueId,
        stored: ValueId,
        task: Option<&Task>,
    ) -> Vec<Block> {
        let key = (value, task.map(|task| task.key));
        self.0.take_if(|(known, _)| *known != key);
        let failure =
            |error| vec![Block::text(Tone::Error, format!("It is left as it is: {error}."))];
        let compute = || (key, details(workspace, value, stored, task).unwrap_or_else(failure));
        self.0.get_or_insert_with(compute).1.clone()
    }
}

fn choice(
    workspace: &Workspace,
    survey: &Survey,
    preview: &Preview,
    id: OpId,
    task: &Task,
    context: &Context,
) -> Option<Block> {
    let (model, key) = (&workspace.model, format!("{RULE}{}", survey.scopes.regex(id)?));
    let own: Option<Mode> = context.settings.get(&key).and_then(|mode| mode.parse().ok());
    let runs = |mode: Mode| {
        quant::runs_as(model, &model[id], mode).is_some()
            && (!mode.is_static() || preview.recipe.needs_samples())
    };
    let named = Mode::NAMED.iter().filter(|(_, mode)| runs(*mode));
    let now = task.uses.iter().find(|at| at.op == id)?.mode;
    let rest = if own.is_some() { "as the rest".into() } else { format!("as the rest: {now}") };
    let choices = [(String::new(), rest)]
        .into_iter()
        .chain(named.map(|&(_, mode)| controls::named_choice(mode, own)));
    let value = own.map(Mode::spelling).unwrap_or_default();
    let mut fields = vec![Control::field("This op", &key, value, Input::Choice(choices.collect()))];
    for mut field in own.into_iter().flat_map(|mode| controls::options(&key, mode, &runs)) {
        if let Control::Field { label, .. } = &mut field {
            *label = format!("Its {}", label.to_lowercase());
        }
        fields.push(field);
    }
    Some(Block::Controls(fields))
}

fn details(
    workspace: &Workspace,
    value: ValueId,
    stored: ValueId,
    task: Option<&Task>,
) -> Result<Vec<Block>> {
    let model = &workspace.model;
    if model[stored].ty.quantized().is_some() {
        return integers(workspace, stored);
    }
    let encoded = task.map(|task| task.encode(Keep::Bytes)).transpose()?.flatten();
    if let Some((task, encoded)) = task.zip(encoded) {
        task.check(&encoded.fidelity)?;
        let source = task
            .declared
            .as_ref()
            .map(|declared| format!("The model declares its own: {}.", describe(declared)));
        return errors(&encoded, encoded.residual(&task.values, task.axis)?, source);
    }
    let by = quant::declaration(model, value);
    let declared = by.and_then(|by| Some((by, quant::declared_type(model, by, Encoding::INT8)?)));
    let Some(((by, declared), weight)) = declared.zip(quant::float_weight(model, value)) else {
        return Ok(vec![Block::text(Tone::Quiet, "It stays as it is.")]);
    };
    let axis = match declared.scales.as_ref().map(|scales| &scales.granularity) {
        Some(&Granularity::Axis(axis)) => axis,
        _ => task.map_or(0, |task| task.axis),
    };
    let encoded = quant::encode_as(&weight.values, &declared, Keep::Bytes)?;
    let source = format!("As `{}` declares: {}.", model[by].name, describe(&declared));
    errors(&encoded, encoded.residual(&weight.values, axis)?, Some(source))
}

fn describe(declared: &Quantized) -> String {
    let name = crate::ir::Type::from(declared.storage).element_label();
    match declared.scales.as_ref().map(|at| (&at.scales[..], &at.zero_points[..])) {
        Some((&[scale], &[zero_point])) => {
            format!("{name}, scale {}, zero point {zero_point}", number(scale))
        }
        other => format!("{name}, {}", counted(other.map_or(0, |at| at.0.len() as u64), "scale")),
    }
}

fn errors(encoded: &Encoded, residual: Residual, source: Option<String>) -> Result<Vec<Block>> {
    let (fidelity, outliers) = (&encoded.fidelity, residual.outliers());
    let rms = |(channel, _): &(Fidelity, f32)| (channel.noise / channel.count as f64).sqrt() as f32;
    let (channels, per_bar) =
        (residual.channels.len(), residual.channels.len().div_ceil(MOST_BARS));
    let bars = residual.channels.chunks(per_bar).map(|bar| bar.iter().map(rms).fold(0.0, f32::max));
    let listed: Vec<String> = outliers.iter().take(8).map(usize::to_string).collect();
    let about_outliers = match outliers.len() {
        0 => "No channel is an outlier.".into(),
        all => format!(
            "{} marked, with values over {}× those of the median channel: {}{}.",
            counted(all as u64, "outlier channel"),
            Residual::OUTLIER,
            listed.join(", "),
            if all > listed.len() { ", …" } else { "" }
        ),
    };
    let weakest = residual
        .channels
        .iter()
        .enumerate()
        .max_by(|a, b| a.1.0.noise_share().total_cmp(&b.1.0.noise_share()));
    let weakest = weakest.map(|(index, (channel, _))| {
        format!(" Channel {index} fares worst, at {}.", decibels(channel.sqnr_db()))
    });
    let limit = residual.histogram.limit;
    let mut blocks: Vec<Block> =
        source.map(|text| Block::text(Tone::Plain, text)).into_iter().collect();
    blocks.extend([
        error_readings(fidelity.sqnr_db(), fidelity.max_error, fidelity.clipped_share()),
        Block::Plot(Plot {
            title: format!("Error (RMS) in each of {}", counted(channels as u64, "channel")),
            description: about_outliers.clone(),
            x_range: (0.0, channels as f32),
            series: vec![(String::new(), bars.collect())],
            marked: outliers.iter().map(|&channel| (channel / per_bar) as u32).collect(),
            ..Plot::default()
        }),
        Block::text(Tone::Quiet, about_outliers + &weakest.unwrap_or_default()),
        Block::Plot(Plot {
            title: "Error: quantized minus original".into(),
            x_range: (-limit, limit),
            series: vec![(
                String::new(),
                residual.histogram.counts.iter().map(|&count| count as f32).collect(),
            )],
            is_logarithmic: true,
            ..Plot::default()
        }),
    ]);
    Ok(blocks)
}

fn integers(workspace: &Workspace, stored: ValueId) -> Result<Vec<Block>> {
    let usage = usage(workspace, stored)?;
    let ((least, greatest), (low, high)) = (usage.range, usage.used);
    let text = format!(
        "It uses {low} to {high} of {least} to {greatest}, and {} of those {} integers. {} at an end of the range: one for each scale is normal, and many more mean that values were clipped.",
        count(usage.levels as u64),
        count((greatest - least + 1) as u64),
        match usage.saturated {
            1 => "1 value is".into(),
            many => format!("{} values are", count(many)),
        }
    );
    Ok(vec![
        Block::Readings(vec![
            ("Range used".into(), percent(usage.used_share())),
            ("Saturated".into(), percent(usage.saturated_share())),
        ]),
        Block::Plot(Plot {
            title: format!("{}, as stored", counted(usage.count, "integer")),
            x_range: (least as f32, greatest as f32),
            series: vec![(String::new(), usage.counts)],
            is_logarithmic: true,
            ..Plot::default()
        }),
        Block::text(Tone::Quiet, text),
    ])
}
