//! The selected layer's activations and their error, which follow the range controls at once.

use crate::accuracy::{Calibration, Fix, Measurement, Setup, decibels, ends};
use crate::diagnostic::Result;
use crate::ir::OpId;
use crate::ops::{self, Scaling};
use crate::panel::{Action, Block, Context, Control, Input, Plot, Tone};
use crate::quant::activations::{Range, Span};
use crate::quant::{Activations, Mode};
use crate::samples::{short, span_text};
use crate::workspace::debug::quality;
use crate::workspace::words::{brief, percent};

const BARS: usize = 96;
/// The ends of the range, while the user tries them.
const ENDS: [&str; 2] = ["selected.range-min", "selected.range-max"];

fn plot(title: &str, description: String, x_range: Span, bars: Vec<f32>, rules: Vec<f32>) -> Block {
    let series = vec![("Values".into(), bars.into_iter().map(f32::round).collect())];
    Block::Plot(Plot {
        title: title.into(),
        description,
        x_range,
        series,
        is_logarithmic: true,
        rules,
        ..Plot::default()
    })
}

pub fn blocks(
    setup: &Setup,
    context: &Context,
    op: OpId,
    calibration: &Calibration,
    measurement: Option<&Measurement>,
    apply: &dyn Fn(&[Fix]) -> Action,
) -> Result<Vec<Block>> {
    let found = setup.source[op]
        .results
        .iter()
        .find_map(|&value| Some((value, calibration.of(value)?, setup.range(calibration, value)?)));
    let Some((value, statistics, mut range)) =
        found.filter(|(_, found, _)| found.span.0 < found.span.1)
    else {
        return Ok(vec![Block::text(
            Tone::Quiet,
            "The samples gave the selected op no values other than zero.",
        )]);
    };
    let (name, seen, histogram) =
        (setup.names.name(value).unwrap_or_default(), statistics.span, &statistics.histogram);
    let tried = [context.settings.number::<f32>(ENDS[0])?, context.settings.number(ENDS[1])?];
    let is_trying = tried.iter().any(Option::is_some);
    if is_trying {
        range = Range {
            chosen: (tried[0].unwrap_or(range.chosen.0), tried[1].unwrap_or(range.chosen.1)),
            is_given: true,
            ..range
        };
    }
    let activations = match setup.recipe.base() {
        Mode::Static(_, activations) => activations,
        _ => Activations { bits: 8, symmetric: false, unsigned: false },
    };
    let error = measurement.and_then(|measurement| measurement.of(value));
    let in_model = error.and_then(|error| error.parameters()).filter(|_| !is_trying);
    let parameters = in_model.unwrap_or_else(|| range.parameters(activations));
    let (covered, rounding) = (ends(parameters), histogram.rounding(parameters));
    let (error_span, error_bars) = histogram.error_bars(parameters, seen, BARS);
    let estimate = quality(Some(decibels(rounding.noise / rounding.signal.max(f64::MIN_POSITIVE))));

    let mut blocks = vec![
        Block::heading(format!("`{}`", brief(name))),
        plot(
            "Activations",
            format!("The values span {}", span_text(seen)),
            seen,
            histogram.bars(seen, BARS),
            vec![covered.0, covered.1],
        ),
    ];
    let is_fixed = ops::integer_kernel(&setup.source[op].name)
        .is_some_and(|kernel| matches!(kernel.scaling, Scaling::Fixed(..)));
    if !is_fixed {
        let slider = |label, key, value: f32, (min, max): Span| {
            // Round steps, so that the slider gives short numbers.
            let step = 10f64.powf(f64::from(max - min).log10().floor() - 2.0);
            let (low, high) = ((f64::from(min) / step).floor(), (f64::from(max) / step).ceil());
            let input = Input::Slider { min: low * step, max: high * step, step };
            (min < max).then(|| Control::field(label, key, short(value), input))
        };
        let sliders = [
            slider("Range from", ENDS[0], range.chosen.0, (seen.0, 0.0)),
            slider("Range to", ENDS[1], range.chosen.1, (0.0, seen.1)),
        ];
        blocks.push(Block::Controls(sliders.into_iter().flatten().collect()));
    }
    blocks.extend([
        plot(
            "Rounding error, estimated",
            format!("Signal to noise {estimate}"),
            error_span,
            error_bars,
            Vec::new(),
        ),
        Block::facts([
            ("Range", format!("{}, in {} bits", span_text(covered), parameters.storage.bits())),
            ("Rounding", format!("about {estimate}, {} clipped", percent(rounding.clipped_share))),
        ]),
    ]);
    if is_trying && range.chosen.0 < range.chosen.1 {
        let forget = Action::Set(ENDS.map(|key| (key.into(), String::new())).into());
        let keep =
            Action::All(vec![forget.clone(), apply(&[Fix::Clip(name.into(), range.chosen)])]);
        blocks.push(Block::Controls(vec![
            Control::Button("Use this range".into(), keep),
            Control::Button("Reset".into(), forget),
        ]));
    }
    if let Some(error) = error {
        let left = measurement.and_then(|measurement| measurement.left_float.get(&op.index()));
        let precision =
            left.map_or(error.precision.clone(), |reason| format!("float, because {reason}"));
        blocks.push(Block::facts([
            ("Runs in", precision),
            ("Own signal to noise", quality(error.own.db())),
            ("Signal to noise so far", quality(error.so_far.db())),
        ]));
        if error.span.0 < error.span.1 {
            let description = format!("The errors span {}", span_text(error.span));
            blocks.push(plot(
                "Error so far, measured",
                description,
                error.span,
                error.histogram.bars(error.span, BARS),
                Vec::new(),
            ));
        }
    }
    if let channels @ [_, _, ..] = &statistics.channels[..] {
        let bars: Vec<f32> = channels
            .chunks(channels.len().div_ceil(2 * BARS))
            .map(|run| run.iter().copied().fold(0.0, f32::max))
            .collect();
        blocks.push(Block::Plot(Plot {
            title: "Largest value per channel".into(),
            description: format!("{} channels", channels.len()),
            x_range: (0.0, channels.len() as f32),
            series: vec![("Largest".into(), bars)],
            ..Plot::default()
        }));
    }
    Ok(vec![Block::Card(blocks)])
}
