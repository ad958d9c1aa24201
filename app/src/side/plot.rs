//! Histograms and other plots, drawn by plotters.

use crate::widgets::{el, prose, swatch, text};
use litelens::format::{number, scaled};
use litelens::layout::{Color, Theme};
use litelens::panel::Plot;
use plotters::prelude::*;
use plotters::style::Color as _;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use plotters_canvas::CanvasBackend;
use web_sys::HtmlCanvasElement;
use yew::prelude::*;

#[derive(PartialEq, Properties)]
pub struct Props {
    pub plot: Plot,
    pub theme: Theme,
}

/// The size in CSS pixels. A plot in a closed fold cannot be measured.
const SIZE: [f64; 2] = [380.0, 116.0];

fn color_of(series: usize, theme: Theme) -> Color {
    [theme.accent(), theme.ink(), theme.muted()][series % 3]
}

#[function_component]
pub fn Chart(Props { plot, theme }: &Props) -> Html {
    let node = use_node_ref();
    let (canvas, shown, theme) = (node.clone(), plot.clone(), *theme);
    use_effect(move || _ = canvas.cast().and_then(|canvas| draw(canvas, &shown, theme)));
    let named = plot.series.iter().enumerate().filter(|_| plot.series.len() > 1);
    let keys = named.map(|(index, (name, _))| {
        el("span", "key", vec![swatch(color_of(index, theme), false), text("span", "", name)])
    });
    let label = format!("{}. {}", plot.title, plot.description);
    html! {
        <figure>
            { el("figcaption", "", [prose("span", "", &plot.title)].into_iter().chain(keys).collect()) }
            <canvas role="img" aria-label={label} ref={node} />
        </figure>
    }
}

/// How values become heights, and which of them get a line.
struct Axis {
    is_logarithmic: bool,
    bottom: f64,
    top: f64,
}

impl Axis {
    fn new(plot: &Plot) -> Self {
        let mut axis =
            Self { is_logarithmic: plot.is_logarithmic, bottom: f64::MAX, top: f64::MIN };
        for &value in plot.series.iter().flat_map(|(_, values)| values) {
            if let Some(height) = axis.height(value) {
                (axis.bottom, axis.top) = (axis.bottom.min(height), axis.top.max(height));
            }
        }
        if axis.bottom > axis.top {
            (axis.bottom, axis.top) = (0.0, 1.0);
        }
        if axis.is_logarithmic {
            // The least value still gets a visible bar.
            axis.bottom = axis.bottom.max(axis.top - 9.0).floor() - 0.3;
            axis.top = axis.top.max(axis.bottom + 1.3);
        } else {
            (axis.bottom, axis.top) = (axis.bottom.min(0.0), axis.top.max(0.0));
            axis.top += f64::from(axis.top == axis.bottom);
        }
        axis
    }

    fn height(&self, value: f32) -> Option<f64> {
        let value = f64::from(value);
        Some(if self.is_logarithmic { value.log10() } else { value })
            .filter(|height| height.is_finite())
    }

    fn ticks(&self) -> Vec<(f64, String)> {
        let span = self.top - self.bottom;
        let power = 10f64.powf((span / 3.0).log10().floor());
        let round = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * power);
        let step = round.into_iter().find(|step| span / step <= 4.0).unwrap_or(span);
        let step = if self.is_logarithmic { step.ceil() } else { step };
        let label =
            |height: f64| match if self.is_logarithmic { 10f64.powf(height) } else { height } {
                large if large >= 1000.0 => scaled(large as u64, ""),
                small => number(small),
            };
        let steps = (self.bottom / step).ceil() as i32..=(self.top / step).floor() as i32;
        steps.map(|count| f64::from(count) * step).map(|height| (height, label(height))).collect()
    }
}

fn draw(canvas: HtmlCanvasElement, plot: &Plot, theme: Theme) -> Option<()> {
    let rgb = |color: Color| {
        let [red, green, blue] = color.rgb();
        RGBColor(red, green, blue)
    };
    // The backend knows only device pixels.
    let ratio = web_sys::window()?.device_pixel_ratio();
    let pixels = |length: f64| (length * ratio).round() as i32;
    let width = Some(f64::from(canvas.client_width())).filter(|width| *width > 0.0);
    canvas.set_width(pixels(width.unwrap_or(SIZE[0])) as u32);
    canvas.set_height(pixels(SIZE[1]) as u32);
    let root = CanvasBackend::with_canvas_object(canvas)?.into_drawing_area();
    let area = root.margin(pixels(7.0), pixels(18.0), pixels(42.0), pixels(4.0));
    let axis = Axis::new(plot);
    let chart = ChartBuilder::on(&area).build_cartesian_2d(0.0..1.0, axis.bottom..axis.top).ok()?;
    let area = chart.plotting_area();
    let label = |text: &str, at: (f64, f64), (dx, dy): (f64, f64), anchor: HPos| {
        let (x, y) = chart.backend_coord(&at);
        let font = ("sans-serif", 12.5 * ratio).into_font().color(&rgb(theme.muted()));
        let style = font.pos(Pos::new(anchor, VPos::Center));
        root.draw_text(text, &style, (x + pixels(dx), y + pixels(dy))).ok()
    };
    let line = |points: Vec<(f64, f64)>, color: Color, width: f64| {
        area.draw(&PathElement::new(points, rgb(color).stroke_width(pixels(width) as u32))).ok()
    };
    for (height, text) in axis.ticks() {
        line(vec![(0.0, height), (1.0, height)], theme.wire().over(theme.paper(), 0.3), 1.0)?;
        label(&text, (0.0, height), (-4.0, 0.0), HPos::Right)?;
    }
    let (start, end) = (f64::from(plot.x_range.0), f64::from(plot.x_range.1));
    let middle = (start == -end).then_some((0.5, HPos::Center));
    for (x, anchor) in [(0.0, HPos::Left), (1.0, HPos::Right)].into_iter().chain(middle) {
        label(&number(start + x * (end - start)), (x, axis.bottom), (0.0, 10.0), anchor)?;
    }
    let base = if axis.is_logarithmic { axis.bottom } else { 0.0 };
    for (series, (_, values)) in plot.series.iter().enumerate() {
        let width = 1.0 / values.len() as f64;
        let heights = values.iter().map(|&value| Some(axis.height(value)?.max(axis.bottom)));
        let points = (0u32..).zip(heights).filter_map(|(index, height)| Some((index, height?)));
        if series > 0 {
            let middles = points.map(|(index, height)| ((f64::from(index) + 0.5) * width, height));
            line(middles.collect(), color_of(series, theme), 1.5)?;
            continue;
        }
        // The marked bars come last, so that no neighbour hides them.
        let (marked, plain): (Vec<_>, Vec<_>) =
            points.partition(|(index, _)| plot.marked.contains(index));
        let gap = if values.len() < 100 { 0.08 } else { 0.0 };
        for (bars, color) in [(plain, color_of(0, theme)), (marked, theme.alert())] {
            for (index, height) in bars {
                let left = (f64::from(index) + gap) * width;
                let right = left + ((1.0 - 2.0 * gap) * width).max(1.0 / SIZE[0]);
                area.draw(&Rectangle::new([(left, base), (right, height)], rgb(color).filled()))
                    .ok()?;
            }
        }
    }
    let rules = plot.rules.iter().map(|&at| (f64::from(at) - start) / (end - start));
    rules
        .filter(|x| (0.0..=1.0).contains(x))
        .try_for_each(|x| line(vec![(x, axis.bottom), (x, axis.top)], theme.alert(), 1.5))
}
