//! What is fed to each input, for people to check.

use super::Samples;
use super::feed::{Content, Conversion, Feed, Run};
use super::picture::{Frame, Resize};
use crate::diagnostic::Result;
use crate::ir::Constant;
use crate::quant::activations::Span;

/// Decoding more would slow the page.
const SAMPLES_READ: u64 = 8;
const ELEMENTS_READ: u64 = 1 << 22;

const RANDOM: &str =
    "These inputs are random. They are for a quick look, and say little about real accuracy.";

pub struct Description {
    /// Each input's source, normalisation and resulting range.
    pub facts: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl Samples {
    /// It reads the first few.
    pub fn describe(&self) -> Result<Description> {
        let labelled = if self.labels.is_some() { ", with labels" } else { "" };
        let mut facts = vec![("Samples".to_owned(), format!("{}{labelled}", self.len()))];
        let mut warnings = self.notes.clone();
        warnings.extend(self.is_random.then(|| RANDOM.into()));
        for (seed, feed) in (0..).zip(&self.feeds) {
            let elements = feed.port.ty.element_count().unwrap_or(0).max(1);
            let read = self.len().min(match feed.runs[0].content {
                Content::Random(_) if elements > ELEMENTS_READ => 0,
                Content::Image(_) => 2,
                _ => (ELEMENTS_READ / elements).clamp(1, SAMPLES_READ) as usize,
            });
            let (mut before, mut after) = (EMPTY, EMPTY);
            for index in 0..read {
                let (raw, run) = feed.raw(index, seed)?;
                before = widen(before, &raw);
                after = widen(after, &feed.convert(raw, run)?);
            }
            let mut text = format!("{}; {}", source(feed), conversion(&feed.runs[0]));
            if after.0 <= after.1 {
                let span = span_text(after);
                let first =
                    if read < self.len() { format!(" in the first {read}") } else { "".into() };
                text += &format!("; values from {span}{first}");
                warnings.extend(doubt(feed, before, after));
            }
            if let Run { content: Content::Image(file), name, .. } = &feed.runs[0] {
                let loss =
                    feed.port.ty.shape().and_then(Frame::of).and_then(|frame| frame.loss(file));
                warnings.extend(loss.map(|loss| format!("{name} {loss}.")));
            }
            facts.push((feed.port.name().into(), text));
        }
        Ok(Description { facts, warnings })
    }
}

const EMPTY: Span = (f32::INFINITY, f32::NEG_INFINITY);

fn widen(span: Span, constant: &Constant) -> Span {
    let values = constant.floats().unwrap_or_default();
    values.into_iter().fold(span, |(min, max), value| (min.min(value), max.max(value)))
}

/// With three significant digits, or all of a whole number's.
pub fn short(number: f32) -> String {
    match number.abs() {
        0.0 => "0".into(),
        100.0..1e7 => format!("{number:.0}"),
        0.001..100.0 => format!("{number:.2e}").parse().unwrap_or(number).to_string(),
        _ => format!("{number:.2e}"),
    }
}

pub fn span_text((min, max): (f32, f32)) -> String {
    format!("{} to {}", short(min), short(max))
}

fn source(feed: &Feed) -> String {
    let first = &feed.runs[0];
    let files = match feed.runs.len() {
        1 => first.name.clone(),
        count => format!("{} and {} more", first.name, count - 1),
    };
    match (&first.content, feed.resize) {
        (Content::Image(_), Resize::Stretch) => {
            format!("{files}, stretched to {}", feed.port.ty.shape_label())
        }
        (Content::Image(_), Resize::Crop) => {
            format!("{files}, scaled and cropped to {}", feed.port.ty.shape_label())
        }
        _ => files,
    }
}

fn conversion(run: &Run) -> String {
    let list = |numbers: &[f32]| match numbers {
        [one] => one.to_string(),
        _ => format!("{numbers:?}"),
    };
    match &run.conversion {
        Conversion::Real(Some(given)) => {
            let origin = if given.is_from_metadata { ", as the model's metadata says" } else { "" };
            format!("(x − {}) / {}{origin}", list(&given.mean), list(&given.std))
        }
        Conversion::Real(None) => "as given".into(),
        Conversion::Stored(0) => "stored as they are".into(),
        Conversion::Stored(offset) => format!("stored as x − {}", -offset),
    }
}

/// A sign that the values are not what the model was made for.
fn doubt(feed: &Feed, before: Span, after: Span) -> Option<String> {
    let (name, run) = (feed.port.name(), &feed.runs[0]);
    let Conversion::Real(normalisation) = &run.conversion else { return None };
    let [low, high] = [after.0, after.1].map(short);
    if normalisation.as_ref().is_some_and(|given| given.std[0] > 16.0)
        && (f32::MIN_POSITIVE..=4.0).contains(&before.1.max(-before.0))
    {
        return Some(format!(
            "The samples for `{name}` may be normalised twice: they span only {} to {} before mean \
             and std, and {low} to {high} after.",
            short(before.0),
            short(before.1)
        ));
    }
    let Some(quantized) = feed.port.ty.quantized() else {
        return (normalisation.is_none() && matches!(run.content, Content::Image(_))).then(|| {
            format!("`{name}` gets pixels from 0 to 255. If the model expects 0 to 1, set std to 255; for −1 to 1, set mean and std to 127.5.")
        });
    };
    let scales = quantized.scales.as_ref()?;
    let real = |stored: i64| {
        (stored.saturating_sub(scales.zero_points[0]) as f64 * scales.scales[0]) as f32
    };
    let (least, greatest) = (real(quantized.range.0), real(quantized.range.1));
    let slack = (greatest - least) / 4.0;
    (after.0 < least - slack || after.1 > greatest + slack).then(|| {
        format!(
            "`{name}` holds only {} to {}, but the samples span {low} to {high}. Check mean and std.",
            short(least),
            short(greatest)
        )
    })
}
