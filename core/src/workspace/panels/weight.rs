//! A constant in the Op panel: the histograms of its values and of its error, and the values.

use super::Work;
use crate::diagnostic::{Error, Result};
use crate::format::{count, counted, number};
use crate::panel::{
    Action, Block, Column, Context, Control, Input, Job, Output, Plot, Row, Settings, Table, Tone,
};
use crate::quant::{Distribution, ErrorReport, Histogram, Scheme};
use crate::workspace::words::{decibels, percent};
use crate::workspace::{Details, TensorInfo, TensorPage, WeightInfo, Workspace};

// These three stay from one weight to the next.
const BITS: &str = "histogram.bits";
const SYMMETRIC: &str = "histogram.symmetric";
const NARROW: &str = "histogram.narrow";
const WEIGHT: &str = "selected.weight";
const AXIS: &str = "selected.axis";
/// Positions of the sliders: below, above, and both when the scheme is symmetric.
const CLIPS: [&str; 3] = ["selected.below", "selected.above", "selected.clip"];
const CLIP_STEPS: u32 = 1000;
const FIRST_VALUE: &str = "selected.values";

/// The constant that the user has picked, or else the op's largest float one.
pub fn chosen<'d>(details: &'d Details, context: &Context) -> Option<&'d TensorInfo> {
    let tensors = details.operands.iter().chain(&details.results);
    let constants = tensors.filter_map(|tensor| Some((tensor, tensor.weight.as_ref()?)));
    let picked = context.settings.number::<usize>(WEIGHT).ok().flatten();
    let size =
        |info: &WeightInfo| info.shape.iter().fold(1i64, |all, &size| all.saturating_mul(size));
    let candidates = constants.filter(|(_, info)| info.is_float || Some(info.value) == picked);
    let best = candidates.rev().max_by_key(|(_, info)| (Some(info.value) == picked, size(info)));
    best.map(|(tensor, _)| tensor)
}

pub fn link(info: &WeightInfo, is_shown: bool) -> Control {
    let reset = [AXIS, FIRST_VALUE].iter().chain(&CLIPS).map(|&key| (key.into(), String::new()));
    let choose = reset.chain([(WEIGHT.into(), info.value.to_string())]).collect();
    let label = if info.is_float { "Histogram and values" } else { "Values" };
    Control::Link(label.into(), is_shown, Action::Set(choose))
}

pub fn blocks(workspace: &mut Workspace, tensor: &TensorInfo, context: &Context) -> Vec<Block> {
    let Some(info) = &tensor.weight else { return Vec::new() };
    let role = if tensor.role.is_empty() { "constant" } else { &tensor.role };
    let verb = if info.is_float { "Quantizing" } else { "Values of" };
    let histograms =
        if info.is_float { histograms(workspace, info, &context.settings) } else { Ok(Vec::new()) };
    let body =
        histograms.and_then(|blocks| Ok([blocks, values(workspace, info, context)?].concat()));
    let failure = |error| vec![Block::text(Tone::Error, format!("Cannot read it: {error}."))];
    [vec![Block::heading(format!("{verb} the {role}"))], body.unwrap_or_else(failure)].concat()
}

fn histograms(
    workspace: &mut Workspace,
    info: &WeightInfo,
    settings: &Settings,
) -> Result<Vec<Block>> {
    let axis = settings.get(AXIS).map_or(info.channel_axis, |axis| axis.parse().ok());
    let mut scheme = Scheme {
        bits: settings.number(BITS)?.unwrap_or(Scheme::default().bits),
        symmetric: settings.get(SYMMETRIC) != Some("false"),
        narrow_range: settings.get(NARROW) != Some("false"),
        axis: axis.filter(|&axis| axis < info.shape.len()),
        clip: None,
    };
    let distribution = match &workspace.weights {
        Some((decoded, weights)) if decoded.index() == info.value => weights.distribution.clone(),
        _ => workspace.measure(info.value, scheme)?.0,
    };
    let largest = distribution.max.max(-distribution.min);
    let sides = match scheme.symmetric {
        true => [(CLIPS[2], "", -largest), (CLIPS[2], "Clip at ±", largest)],
        false => [
            (CLIPS[0], "Clip below", distribution.min.min(0.0)),
            (CLIPS[1], "Clip above", distribution.max.max(0.0)),
        ],
    };
    let step = |key| settings.number(key).ok().flatten().unwrap_or(CLIP_STEPS);
    let bounds = sides.map(|(key, _, end)| end * (step(key) as f32 / CLIP_STEPS as f32));
    scheme.clip = sides.iter().any(|side| step(side.0) < CLIP_STEPS).then(|| bounds.into());
    let (_, report) = workspace.measure(info.value, scheme)?;

    let (min, max) = (f64::from(*Scheme::BITS.start()), f64::from(*Scheme::BITS.end()));
    let bits = Input::Slider { min, max, step: 1.0 };
    let mut controls = vec![Control::field("Bits", BITS, scheme.bits.to_string(), bits)];
    for ((key, label, _), bound) in
        sides.into_iter().zip(bounds).filter(|(side, _)| !side.1.is_empty())
    {
        let steps = Input::Steps(CLIP_STEPS, number(bound.into()));
        controls.push(Control::field(label, key, step(key).to_string(), steps));
    }
    let axes = info.shape.iter().enumerate().map(|(axis, &size)| {
        (axis.to_string(), format!("per axis {axis} ({})", counted(size as u64, "scale")))
    });
    let axes =
        Input::Choice([("none".into(), "per tensor".into())].into_iter().chain(axes).collect());
    controls.extend([
        Control::field(
            "Scales",
            AXIS,
            scheme.axis.map_or("none".into(), |axis| axis.to_string()),
            axes,
        ),
        Control::field("Symmetric", SYMMETRIC, scheme.symmetric.to_string(), Input::Switch),
        Control::field("Narrow range", NARROW, scheme.narrow_range.to_string(), Input::Switch),
    ]);
    let (low, high) = (number(distribution.min.into()), number(distribution.max.into()));
    let title = format!("{}, from {low} to {high}", counted(distribution.count, "value"));
    let rules = scheme.clip.map_or(Vec::new(), |_| bounds.into());
    Ok(vec![
        Block::Plot(Plot { rules, ..plot(title, &distribution.histogram) }),
        Block::Plot(plot("Error: quantized minus original".into(), &report.histogram)),
        error_readings(report.sqnr_db, report.max_error, report.clipped_share),
        // Above the text, whose length changes while a control is dragged.
        Block::Controls(controls),
        Block::text(Tone::Quiet, meaning(&distribution, &report)),
    ])
}

/// Counts are on a log scale, since the few outliers are what set a range.
fn plot(title: String, histogram: &Histogram) -> Plot {
    let counts = histogram.counts.iter().map(|&count| count as f32).collect();
    Plot {
        title,
        x_range: (-histogram.limit, histogram.limit),
        series: vec![(String::new(), counts)],
        is_logarithmic: true,
        ..Plot::default()
    }
}

pub fn error_readings(sqnr_db: Option<f64>, max_error: f32, clipped_share: f64) -> Block {
    Block::Readings(vec![
        ("SQNR".into(), decibels(sqnr_db)),
        ("Max error".into(), number(max_error.into())),
        ("Clipped".into(), percent(clipped_share)),
    ])
}

fn meaning(distribution: &Distribution, report: &ErrorReport) -> String {
    let span = |least: f64, greatest: f64| match least == greatest {
        true => number(least),
        false => format!("{} to {}", number(least), number(greatest)),
    };
    let noise = report.sqnr_db.map_or("No value changes".into(), |decibels| {
        let percent = number((10f64.powf(-decibels / 20.0) * 1e5).round() / 1e3);
        format!("The error is {percent}% of the values (RMS)")
    });
    let scales = span(report.scales.0.into(), report.scales.1.into());
    let points = span(report.zero_points.0.into(), report.zero_points.1.into());
    let left_out = match distribution.non_finite {
        0 => String::new(),
        some => format!(" {} NaN or infinite values are left out.", count(some)),
    };
    format!("{noise}. Scale {scales}, zero point {points}.{left_out}")
}

fn values(workspace: &Workspace, info: &WeightInfo, context: &Context) -> Result<Vec<Block>> {
    let go = |label: &str, start: u64| {
        Control::Link(label.into(), false, Action::set(FIRST_VALUE, start.to_string()))
    };
    let save = |label: &str, form: &str| {
        let file = context.output_name(&format!("-tensor-{}.npy", info.value));
        let (name, output) = (format!("weight.{form}.{}", info.value), Output::Download(file));
        let job = Job { name, label: "Saving the tensor".into(), output };
        Control::Link(label.into(), false, Action::Run(vec![job]))
    };
    let mut links = vec![save("Save as .npy", "stored")];
    links.extend(info.is_quantized.then(|| save("Save dequantized", "real")));
    let Some(start) = context.settings.number(FIRST_VALUE)?.or((!info.is_float).then_some(0))
    else {
        links.insert(0, go("Show values", 0));
        return Ok(vec![Block::Controls(links)]);
    };
    let page = workspace.tensor_page(context.function, info.value, start)?;
    let next = page.start + TensorPage::LEN;
    links.extend(
        (page.start > 0).then(|| go("Previous", page.start.saturating_sub(TensorPage::LEN))),
    );
    links.extend((next < page.total).then(|| go("Next", next)));
    let titles: &[&str] = match page.values.iter().any(|value| value.real.is_some()) {
        true => &["Index", "q", "scale × (q − zero point)"],
        false => &["Index", "Value"],
    };
    let rows = page.values.into_iter().map(|value| Row {
        cells: [value.index, value.stored].into_iter().chain(value.real).collect(),
        ..Row::default()
    });
    let columns = titles.iter().map(|title| Column::text(title)).collect();
    let table = Table { label: "Values".into(), columns, rows: rows.collect() };
    Ok(vec![Block::Table(table), Block::Controls(links)])
}

pub fn save(workspace: &Workspace, job: &str, work: Work) -> Result<()> {
    let parsed = job.split_once('.').and_then(|(form, value)| Some((form, value.parse().ok()?)));
    let (form, value) = parsed.ok_or_else(|| Error::new("there is no such constant"))?;
    workspace.write_npy(work.context.function, value, form == "real", work.sink)
}
