//! Histograms, drawn by plotters.

use super::canvas::{Surface, pixel_ratio};
use litelens::format::{number, scaled};
use litelens::layout::{Color, Theme};
use litelens::quant::Histogram;
use plotters::prelude::*;
use plotters::style::Color as _;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use plotters_canvas::CanvasBackend;
use web_sys::HtmlCanvasElement;

fn rgb(color: Color) -> RGBColor {
    let [red, green, blue] = color.rgb();
    RGBColor(red, green, blue)
}

/// Counts are on a log scale, since the few outliers are what set a range. Bins outside `kept`
/// are greyed.
pub fn histogram(
    canvas: &HtmlCanvasElement,
    histogram: &Histogram,
    kept: Option<(f32, f32)>,
    color: Color,
    theme: Theme,
) -> Option<()> {
    // The backend knows only device pixels.
    let ratio = pixel_ratio();
    let pixels = |length: f64| (length * ratio).round() as i32;
    let size =
        [canvas.client_width(), canvas.client_height()].map(|side| f64::from(pixels(side.into())));
    Surface::new(canvas, size, 1.0, theme.paper())?;
    let root = CanvasBackend::with_canvas_object(canvas.clone())?.into_drawing_area();
    let area = root.margin(pixels(6.0), pixels(18.0), pixels(36.0), pixels(4.0));

    let (limit, bins) = (f64::from(histogram.limit), histogram.counts.len() as f64);
    // A count of one still gets a visible bar.
    let height = |count: u64| (count as f64).log10() + 0.3;
    let most = histogram.counts.iter().copied().max().unwrap_or(0).max(10);
    let chart = ChartBuilder::on(&area).build_cartesian_2d(-1.0..1.0, 0.0..height(most)).ok()?;
    let plot = chart.plotting_area();
    let label = |text: String, at: (f64, f64), (dx, dy): (f64, f64), anchor: Pos| {
        let (x, y) = chart.backend_coord(&at);
        root.draw_text(
            &text,
            &("sans-serif", 12.5 * ratio).into_font().color(&rgb(theme.muted())).pos(anchor),
            (x + pixels(dx), y + pixels(dy)),
        )
        .ok()
    };
    let rule = rgb(theme.wire().over(theme.paper(), 0.3));
    for count in
        (0..=most.ilog10()).step_by(most.ilog10() as usize / 4 + 1).map(|power| 10u64.pow(power))
    {
        plot.draw(&Rectangle::new(
            [(-1.0, height(count)), (1.0, height(count))],
            rule.stroke_width(1),
        ))
        .ok()?;
        label(
            scaled(count, ""),
            (-1.0, height(count)),
            (-4.0, 0.0),
            Pos::new(HPos::Right, VPos::Center),
        )?;
    }
    for (x, anchor) in [(-1.0, HPos::Left), (0.0, HPos::Center), (1.0, HPos::Right)] {
        label(number(x * limit), (x, 0.0), (0.0, 10.0), Pos::new(anchor, VPos::Center))?;
    }
    let (low, high) =
        kept.map_or((-2.0, 2.0), |(low, high)| (f64::from(low) / limit, f64::from(high) / limit));
    for (bin, &count) in histogram.counts.iter().enumerate().filter(|(_, count)| **count > 0) {
        let [left, right] = [bin, bin + 1].map(|edge| 2.0 * edge as f64 / bins - 1.0);
        let fill = rgb(if right < low || left > high { theme.wire() } else { color });
        plot.draw(&Rectangle::new([(left, 0.0), (right, height(count))], fill.filled())).ok()?;
    }
    for bound in [low, high].into_iter().filter(|bound| bound.abs() < 1.0) {
        plot.draw(&Rectangle::new(
            [(bound, 0.0), (bound, height(most))],
            rgb(theme.ink()).stroke_width(pixels(1.0) as u32),
        ))
        .ok()?;
    }
    Some(())
}
