//! A scene and its legend as an SVG file.

use super::paint::Style;
use super::scene::Scene;
use super::shape::{Align, Font, Shape, Stroke};
use super::sheet::Sheet;
use crate::diagnostic::Result;
use std::io::Write;

pub fn write_svg(scene: &Scene, style: Style, sink: &mut dyn Write) -> Result<()> {
    let Sheet { size: [width, height], parts } = Sheet::new(scene, style);
    let size = format!(r#"width="{width}" height="{height}" viewBox="0 0 {width} {height}""#);
    writeln!(
        sink,
        r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="{}" fill="none">"#,
        Font::FAMILY
    )?;
    writeln!(sink, r#"<rect width="100%" height="100%" fill="{}"/>"#, style.theme.background())?;
    for ([x, y], shapes) in parts {
        writeln!(sink, r#"<g transform="translate({x} {y})">"#)?;
        shapes.iter().try_for_each(|shape| write_shape(shape, sink))?;
        writeln!(sink, "</g>")?;
    }
    Ok(writeln!(sink, "</svg>")?)
}

/// To a tenth of a pixel.
fn short(number: f32) -> f64 {
    (f64::from(number) * 10.0).round() / 10.0
}

fn points(points: &[[f32; 2]]) -> String {
    points.iter().map(|&[x, y]| format!("{} {}", short(x), short(y))).collect::<Vec<_>>().join(" ")
}

fn stroke_attributes(stroke: &Stroke) -> String {
    let dash = if stroke.dash > 0.0 {
        format!(r#" stroke-dasharray="{}""#, stroke.dash)
    } else {
        String::new()
    };
    format!(r#" stroke="{}" stroke-width="{}"{dash}"#, stroke.color, stroke.width)
}

fn write_shape(shape: &Shape, sink: &mut dyn Write) -> std::io::Result<()> {
    match shape {
        Shape::Box { bounds, radius, fill, stroke } => {
            let ([x, y, width, height], stroke) =
                (bounds.map(short), stroke.as_ref().map(stroke_attributes).unwrap_or_default());
            let fill = fill.map(|color| format!(r#" fill="{color}""#)).unwrap_or_default();
            writeln!(
                sink,
                r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="{radius}"{fill}{stroke}/>"#
            )
        }
        // XML readers limit the length of one attribute.
        Shape::Curves(curves, stroke) => curves.chunks(1000).try_for_each(|curves| {
            let path: String = curves
                .iter()
                .map(|curve| format!("M{}C{}", points(&curve[..1]), points(&curve[1..])))
                .collect();
            writeln!(sink, r#"<path d="{path}"{}/>"#, stroke_attributes(stroke))
        }),
        Shape::Triangles(triangles, color) => triangles.chunks(1000).try_for_each(|triangles| {
            let path: String =
                triangles.iter().map(|corners| format!("M{}Z", points(corners))).collect();
            writeln!(sink, r#"<path d="{path}" fill="{color}"/>"#)
        }),
        Shape::Text { text, at, font, color, .. } => {
            let anchor = match font.align {
                Align::Left => "",
                Align::Center => r#" text-anchor="middle""#,
                Align::Right => r#" text-anchor="end""#,
            };
            let mut weight = String::from(if font.is_bold { r#" font-weight="600""# } else { "" });
            // The reader's bold font may be wider than the room that was left for a long title.
            if font.is_bold && text.len() > 16 {
                let length = short(super::card::text_width(text, font.size));
                weight += &format!(r#" textLength="{length}" lengthAdjust="spacingAndGlyphs""#);
            }
            let text = text
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace(char::is_control, " ");
            let (x, baseline) = (short(at[0]), short(at[1] + 0.35 * font.size));
            writeln!(
                sink,
                r#"<text x="{x}" y="{baseline}" font-size="{}" fill="{color}"{anchor}{weight}>{text}</text>"#,
                font.size
            )
        }
    }
}
