//! What the canvas and the SVG writer both draw.

use super::palette::Color;
use std::borrow::Cow;

pub enum Shape<'s> {
    /// `[x, y, width, height]`
    Box {
        bounds: [f32; 4],
        radius: f32,
        fill: Option<Color>,
        stroke: Option<Stroke>,
    },
    /// Cubic Bézier curves.
    Curves(Vec<[[f32; 2]; 4]>, Stroke),
    Triangles(Vec<[[f32; 2]; 3]>, Color),
    /// `at` is on the text's middle line. A wider text is squeezed to `width`.
    Text {
        text: Cow<'s, str>,
        at: [f32; 2],
        width: f32,
        font: Font,
        color: Color,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub struct Stroke {
    pub color: Color,
    pub width: f32,
    /// The length of each dash, or 0.
    pub dash: f32,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Font {
    pub size: f32,
    pub is_bold: bool,
    pub align: Align,
}

impl Font {
    pub const FAMILY: &str = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif";
}

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Center,
    Right,
}
