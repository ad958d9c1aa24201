//! Draws shapes on a 2D canvas.

use litelens::layout::{Align, Color, Font, Scene, Shape, Sheet, Stroke, Style};
use wasm_bindgen::prelude::*;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement};

pub struct Surface {
    pub context: CanvasRenderingContext2d,
    /// Setting any of these costs a string, so only changes are passed on.
    fill: Option<Color>,
    stroke: Option<Stroke>,
    font: Option<Font>,
}

pub fn pixel_ratio() -> f64 {
    web_sys::window().map_or(1.0, |window| window.device_pixel_ratio())
}

pub fn new_canvas() -> Option<HtmlCanvasElement> {
    Some(web_sys::window()?.document()?.create_element("canvas").ok()?.unchecked_into())
}

impl Surface {
    /// Gives the canvas `ratio` pixels for each unit of `size`, and clears it.
    pub fn new(
        canvas: &HtmlCanvasElement,
        size: [f64; 2],
        ratio: f64,
        background: Color,
    ) -> Option<Self> {
        let [width, height] = size.map(|side| (side * ratio).round().max(1.0) as u32);
        if (canvas.width(), canvas.height()) != (width, height) {
            canvas.set_width(width);
            canvas.set_height(height);
        }
        let context: CanvasRenderingContext2d = canvas.get_context("2d").ok()??.unchecked_into();
        context.set_transform(ratio, 0.0, 0.0, ratio, 0.0, 0.0).ok()?;
        context.set_text_baseline("middle");
        let mut surface = Self { context, fill: None, stroke: None, font: None };
        surface.draw(&[Shape::Box {
            bounds: [0.0, 0.0, size[0] as f32 + 1.0, size[1] as f32 + 1.0],
            radius: 0.0,
            fill: Some(background),
            stroke: None,
        }]);
        Some(surface)
    }

    fn set_fill(&mut self, color: Color) {
        if self.fill.replace(color) != Some(color) {
            self.context.set_fill_style_str(&color.to_string());
        }
    }

    fn stroke(&mut self, stroke: Stroke) {
        let before = self.stroke.replace(stroke);
        if before != Some(stroke) {
            self.context.set_stroke_style_str(&stroke.color.to_string());
            self.context.set_line_width(stroke.width.into());
        }
        if before.map(|before| before.dash) != Some(stroke.dash) {
            _ = self.context.set_line_dash(
                &[stroke.dash]
                    .into_iter()
                    .filter(|&dash| dash > 0.0)
                    .map(JsValue::from)
                    .collect::<js_sys::Array>(),
            );
        }
        self.context.stroke();
    }

    fn set_font(&mut self, font: Font) {
        let before = self.font.replace(font);
        if before.map(|before| (before.size, before.is_bold)) != Some((font.size, font.is_bold)) {
            // Whole quarters of a pixel let the browser reuse its glyphs while zooming.
            let quarters = (font.size * 4.0) as u32;
            self.context.set_font(&format!(
                "{} {}.{:02}px {}",
                if font.is_bold { 600 } else { 400 },
                quarters / 4,
                quarters % 4 * 25,
                Font::FAMILY
            ));
        }
        if before.map(|before| before.align) != Some(font.align) {
            self.context.set_text_align(match font.align {
                Align::Left => "left",
                Align::Center => "center",
                Align::Right => "right",
            });
        }
    }

    pub fn draw(&mut self, shapes: &[Shape]) {
        let context = self.context.clone();
        for shape in shapes {
            match shape {
                &Shape::Box { bounds, radius: 0.0, fill: Some(fill), stroke: None } => {
                    let [x, y, width, height] = bounds.map(f64::from);
                    self.set_fill(fill);
                    context.fill_rect(x, y, width, height);
                }
                &Shape::Box { bounds, radius, fill, stroke } => {
                    let [x, y, width, height] = bounds.map(f64::from);
                    context.begin_path();
                    _ = context.round_rect_with_f64(x, y, width, height, radius.into());
                    if let Some(fill) = fill {
                        self.set_fill(fill);
                        context.fill();
                    }
                    stroke.into_iter().for_each(|stroke| self.stroke(stroke));
                }
                // One path with many long curves is slow to rasterize.
                Shape::Curves(curves, stroke) => curves.chunks(16).for_each(|curves| {
                    context.begin_path();
                    for [from, leave, reach, to] in
                        curves.iter().map(|curve| curve.map(|point| point.map(f64::from)))
                    {
                        context.move_to(from[0], from[1]);
                        match from[0] == to[0] {
                            true => context.line_to(to[0], to[1]),
                            false => context.bezier_curve_to(
                                leave[0], leave[1], reach[0], reach[1], to[0], to[1],
                            ),
                        }
                    }
                    self.stroke(*stroke);
                }),
                Shape::Triangles(triangles, color) => {
                    self.set_fill(*color);
                    for corners in triangles {
                        context.begin_path();
                        corners.iter().for_each(|&[x, y]| context.line_to(x.into(), y.into()));
                        context.fill();
                    }
                }
                Shape::Text { text, at, width, font, color } => {
                    self.set_font(*font);
                    self.set_fill(*color);
                    _ = context.fill_text_with_max_width(
                        text,
                        at[0].into(),
                        at[1].into(),
                        (*width).into(),
                    );
                }
            }
        }
    }
}

/// The whole graph beside its legend. None if a canvas cannot hold it at a readable size.
pub fn picture(scene: &Scene, style: Style) -> Option<HtmlCanvasElement> {
    const LONGEST_SIDE: f64 = 16_384.0;
    const MOST_PIXELS: f64 = 64e6;
    let sheet = Sheet::new(scene, style);
    let size = sheet.size.map(f64::from);
    let ratio = (LONGEST_SIDE / size[0].max(size[1]))
        .min((MOST_PIXELS / (size[0] * size[1])).sqrt())
        .min(2.0);
    let canvas = new_canvas().filter(|_| ratio >= 0.5)?;
    let mut surface = Surface::new(&canvas, size, ratio, style.theme.background())?;
    for ([x, y], shapes) in &sheet.parts {
        surface
            .context
            .set_transform(ratio, 0.0, 0.0, ratio, ratio * f64::from(*x), ratio * f64::from(*y))
            .ok()?;
        surface.draw(shapes);
    }
    Some(canvas)
}
