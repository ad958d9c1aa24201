//! A whole scene beside its legend, as an exported picture shows it.

use super::card::text_width;
use super::legend::{Entry, Section};
use super::paint::{Camera, Emphasis, Style, paint};
use super::palette::Color;
use super::scene::Scene;
use super::shape::{Align, Font, Shape};

pub struct Sheet<'s> {
    pub size: [f32; 2],
    /// Each with where its origin is.
    pub parts: [([f32; 2], Vec<Shape<'s>>); 2],
}

impl<'s> Sheet<'s> {
    pub fn new(scene: &'s Scene, style: Style) -> Self {
        const MARGIN: f32 = 24.0;
        static PLAIN: Emphasis =
            Emphasis { selected: None, neighbors: Vec::new(), values: Vec::new(), matches: None };
        let (legend, [legend_width, legend_height]) = paint_legend(scene, style);
        // Edge labels reach past the nodes.
        let left = legend_width + 4.0 * MARGIN;
        let size = [
            left + scene.legend.extent[0] as f32 + 3.0 * MARGIN,
            legend_height.max(scene.legend.extent[1] as f32) + 2.0 * MARGIN,
        ];
        let graph = paint(scene, Camera { x: 0.0, y: 0.0, zoom: 1.0 }, None, style, &PLAIN);
        Self {
            size: size.map(f32::ceil),
            parts: [([MARGIN; 2], legend), ([left.round(), MARGIN], graph)],
        }
    }
}

/// The legend as shapes from the origin, with its width and height.
fn paint_legend(scene: &Scene, style: Style) -> (Vec<Shape<'_>>, [f32; 2]) {
    let mut lines: Vec<(Option<Color>, String)> = Vec::new();
    for Section { heading, field, entries, more } in scene.legend.sections(style.coloring) {
        lines.push((None, heading.into()));
        lines.extend(entries.into_iter().map(|Entry { color, name, ops }| {
            (
                Some(color),
                if field.is_some() {
                    format!("{name}: {}", crate::format::counted(ops.into(), "op"))
                } else {
                    name
                },
            )
        }));
        lines.extend((more > 0).then(|| (None, format!("And {more} more"))));
    }
    let width = lines.iter().map(|(_, text)| text_width(text, 11.0) + 16.0).fold(0.0, f32::max);
    let (height, mut shapes) = (18.0 * lines.len() as f32, Vec::new());
    for (line, (swatch, text)) in lines.into_iter().enumerate() {
        let y = 18.0 * line as f32 + 9.0;
        shapes.extend(swatch.map(|color| Shape::Box {
            bounds: [0.0, y - 5.0, 10.0, 10.0],
            radius: 2.0,
            fill: Some(color),
            stroke: None,
        }));
        let font = Font { size: 11.0, is_bold: swatch.is_none(), align: Align::Left };
        shapes.push(Shape::Text {
            text: text.into(),
            at: [if swatch.is_some() { 16.0 } else { 0.0 }, y],
            width,
            font,
            color: style.theme.ink(),
        });
    }
    (shapes, [width, height])
}
