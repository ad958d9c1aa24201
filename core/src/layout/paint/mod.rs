//! The visible part of a scene as a list of shapes, in screen pixels, at the right level of detail.

mod node;

use super::card::{TAG_SIZE, text_width};
use super::palette::{Color, Coloring, Theme};
use super::scene::{NONE, Node, Row, Scene, Wire};
use super::shape::{Align, Font, Shape, Stroke};
use crate::order::Order;
use serde::{Deserialize, Serialize};

/// The scene's point at the screen's top left corner, and screen pixels per scene pixel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Camera {
    pub x: f64,
    pub y: f64,
    pub zoom: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Style {
    pub theme: Theme,
    pub coloring: Coloring,
}

/// What stands out. Lists are sorted.
#[derive(Clone, Default, PartialEq)]
pub struct Emphasis {
    pub selected: Option<u32>,
    /// The units and the values next to the selected unit.
    pub neighbors: Vec<u32>,
    pub values: Vec<u32>,
    /// All other units fade.
    pub matches: Option<Vec<u32>>,
}

/// Below these zooms, text and then edges are too small to read.
const TEXT_ZOOM: f64 = 0.34;
const WIRE_ZOOM: f64 = 0.03;
/// A frame draws at most about this many nodes, and this many pieces of edges.
const MOST_NODES: usize = 2500;
const MOST_WIRES: usize = 4000;

struct Painter<'s> {
    scene: &'s Scene,
    camera: Camera,
    zoom: f32,
    style: Style,
    emphasis: &'s Emphasis,
    devices: Vec<Color>,
    shapes: Vec<Shape<'s>>,
    /// Drawn last, and sorted by font, which a canvas is slow to change.
    texts: Vec<Shape<'s>>,
}

impl<'s> Painter<'s> {
    fn new(scene: &'s Scene, camera: Camera, style: Style, emphasis: &'s Emphasis) -> Self {
        let (zoom, devices) = (camera.zoom as f32, scene.legend.device_colors());
        Self {
            scene,
            camera,
            zoom,
            style,
            emphasis,
            devices,
            shapes: Vec::new(),
            texts: Vec::new(),
        }
    }
}

/// Without a `size` the whole scene is painted in full detail.
pub fn paint<'s>(
    scene: &'s Scene,
    camera: Camera,
    size: Option<[f64; 2]>,
    style: Style,
    emphasis: &'s Emphasis,
) -> Vec<Shape<'s>> {
    let mut painter = Painter::new(scene, camera, style, emphasis);
    const MARGIN: f64 = 120.0;
    let view = size.map_or([i32::MIN, i32::MIN, i32::MAX, i32::MAX], |[width, height]| {
        [
            camera.x - MARGIN,
            camera.y - MARGIN,
            camera.x + width / camera.zoom + MARGIN,
            camera.y + height / camera.zoom + MARGIN,
        ]
        .map(|edge| edge as i32)
    });
    let is_visible = |[x0, y0]: [i32; 2], [x1, y1]: [i32; 2]| {
        y0.max(y1) >= view[1]
            && y0.min(y1) <= view[3]
            && x0.max(x1) >= view[0]
            && x0.min(x1) <= view[2]
    };
    let nodes = scene
        .nodes
        .iter()
        .filter(|node| is_visible([node.x, node.y], [node.x + node.width, node.y + node.height]));
    let nodes: Vec<&Node> = nodes.collect();
    let is_crowded = size.is_some() && nodes.len() > MOST_NODES;
    for frame in nodes.iter().filter(|node| node.is(Node::FRAME) && !is_crowded) {
        painter.frame(frame, size);
    }
    if camera.zoom >= WIRE_ZOOM && !is_crowded {
        let wires: Vec<&Wire> =
            scene.wires.iter().filter(|wire| is_visible(wire.from, wire.to)).collect();
        let step = if size.is_some() { wires.len().div_ceil(MOST_WIRES).max(1) } else { 1 };
        painter.wires(wires.into_iter().step_by(step), size);
    }
    match size.filter(|_| is_crowded || camera.zoom < 0.12) {
        Some(size) => painter.dots(&nodes, size, [camera.zoom; 2]),
        None => nodes.iter().for_each(|node| painter.node(node)),
    }
    let font_order = |shape: &Shape| {
        if let Shape::Text { font, .. } = shape {
            (font.size.to_bits(), font.is_bold)
        } else {
            (0, false)
        }
    };
    painter.texts.order_by_key(font_order);
    painter.shapes.append(&mut painter.texts);
    painter.shapes
}

/// The whole scene squeezed into `size`, for the minimap.
pub fn paint_overview<'s>(
    scene: &'s Scene,
    size: [f64; 2],
    style: Style,
    emphasis: &'s Emphasis,
) -> Vec<Shape<'s>> {
    let mut painter = Painter::new(scene, Camera { x: 0.0, y: 0.0, zoom: 1.0 }, style, emphasis);
    let scale = [
        size[0] / f64::from(scene.legend.extent[0].max(1)),
        size[1] / f64::from(scene.legend.extent[1].max(1)),
    ];
    painter.dots(&scene.nodes.iter().collect::<Vec<_>>(), size, scale);
    painter.shapes
}

impl<'s> Painter<'s> {
    fn point(&self, x: f64, y: f64) -> [f32; 2] {
        [
            ((x - self.camera.x) * self.camera.zoom) as f32,
            ((y - self.camera.y) * self.camera.zoom) as f32,
        ]
    }

    /// `inner` is `[x, y, width, height]` from the node's corner.
    fn rounded(
        &mut self,
        node: &Node,
        inner: [f32; 4],
        radius: f32,
        fill: Option<Color>,
        stroke: Option<Stroke>,
    ) {
        let [x, y] = self.point(
            f64::from(node.x) + f64::from(inner[0]),
            f64::from(node.y) + f64::from(inner[1]),
        );
        self.shapes.push(Shape::Box {
            bounds: [x, y, inner[2] * self.zoom, inner[3] * self.zoom],
            radius: radius * self.zoom,
            fill,
            stroke,
        });
    }

    fn text(&mut self, node: &Node, text: &'s str, [x, y]: [f32; 2], font: Font, color: Color) {
        if self.camera.zoom >= TEXT_ZOOM && !text.is_empty() {
            let at = self.point(f64::from(node.x) + f64::from(x), f64::from(node.y) + f64::from(y));
            let (width, font) = (
                text_width(text, font.size * self.zoom) * 1.04,
                Font { size: font.size * self.zoom, ..font },
            );
            self.texts.push(Shape::Text {
                text: text.into(),
                at,
                width,
                font,
                color: self.faded(node, color),
            });
        }
    }

    fn faded(&self, node: &Node, color: Color) -> Color {
        let is_left_out = self
            .emphasis
            .matches
            .as_ref()
            .is_some_and(|matches| matches.binary_search(&node.unit).is_err());
        if is_left_out { color.over(self.style.theme.background(), 0.22) } else { color }
    }

    /// A closed group has the hue of most of its ops.
    fn hue(&self, node: &Node) -> Color {
        let rows = &self.scene.rows[node.rows.range()];
        let most = |entry: fn(&Row) -> u32, own| {
            rows.iter()
                .filter(|row| row.count > 0)
                .map(entry)
                .find(|&entry| entry != NONE)
                .unwrap_or(own)
        };
        let node = Node {
            device: most(|row| row.device, node.device),
            precision: most(|row| row.precision, node.precision),
            ..*node
        };
        self.style.coloring.hue(&self.scene.legend, &self.devices, &node)
    }

    fn line(&self, color: Color, width: f32, is_dashed: bool) -> Stroke {
        Stroke {
            color,
            width: width * self.zoom.clamp(0.6, 2.0),
            dash: if is_dashed && self.zoom > 0.3 { 4.0 * self.zoom } else { 0.0 },
        }
    }

    fn frame(&mut self, node: &Node, screen: Option<[f64; 2]>) {
        let (theme, hue) = (self.style.theme, self.hue(node));
        let stroke = self.line(self.faded(node, hue.over(theme.background(), 0.6)), 1.0, false);
        self.rounded(
            node,
            [0.0, 0.0, node.width as f32, node.height as f32],
            9.0,
            Some(hue.over(theme.background(), 0.07)),
            Some(stroke),
        );
        // A frame can be millions of pixels tall, which f32 coordinates place badly.
        if let (Some(Shape::Box { bounds, .. }), Some(screen)) = (self.shapes.last_mut(), screen) {
            let end = (f64::from(node.y + node.height) - self.camera.y) * self.camera.zoom;
            bounds[1] = bounds[1].max(-50.0);
            bounds[3] = (end.min(screen[1] + 50.0) as f32 - bounds[1]).max(0.0);
        }
    }

    fn wires(&mut self, wires: impl Iterator<Item = &'s Wire>, screen: Option<[f64; 2]>) {
        let theme = self.style.theme;
        let fade = |color: Color| {
            if self.emphasis.matches.is_some() {
                color.over(theme.background(), 0.4)
            } else {
                color
            }
        };
        let strokes = [
            self.line(fade(theme.wire()), 1.0, true),
            self.line(fade(theme.wire()), 1.2, false),
            self.line(fade(theme.conversion()), 2.0, false),
            self.line(fade(theme.alert()), 2.6, false),
            self.line(theme.accent(), 2.2, false),
        ];
        let mut layers = strokes.map(|stroke| (Vec::new(), Vec::new(), stroke));
        for wire in wires {
            let layer = match wire.flags {
                _ if self.emphasis.values.binary_search(&wire.value).is_ok() => 4,
                flags if flags & Wire::CHANGES_DEVICE != 0 => 3,
                flags if flags & Wire::CHANGES_PRECISION != 0 => 2,
                flags => usize::from(flags & Wire::CONTROL == 0),
            };
            let mut points = wire.points().map(|[x, y]| self.point(x, y));
            if wire.flags & Wire::ARROW != 0 && self.zoom > 0.25 {
                let ([x, y], size) = (points[3], (if layer > 1 { 4.4 } else { 3.4 }) * self.zoom);
                layers[layer].1.push([
                    [x, y],
                    [x - size, y - 1.8 * size],
                    [x + size, y - 1.8 * size],
                ]);
                points[3][1] -= size;
            }
            if let Some(screen) = screen.filter(|_| wire.from[0] == wire.to[0]) {
                points
                    .iter_mut()
                    .for_each(|point| point[1] = point[1].clamp(-50.0, screen[1] as f32 + 50.0));
            }
            layers[layer].0.push(points);
            if self.zoom > 0.55 {
                let (align, dx) = if wire.flags & Wire::LABEL_LEFT != 0 {
                    (Align::Right, -7.0)
                } else {
                    (Align::Left, 7.0)
                };
                let anchor =
                    Node { x: wire.from[0], y: wire.from[1], unit: NONE, ..Node::default() };
                self.text(
                    &anchor,
                    self.scene.text(wire.label),
                    [dx, 12.0],
                    Font { size: TAG_SIZE, is_bold: false, align },
                    theme.muted(),
                );
            }
        }
        for (curves, arrows, stroke) in layers.into_iter().filter(|(curves, ..)| !curves.is_empty())
        {
            self.shapes
                .extend([Shape::Curves(curves, stroke), Shape::Triangles(arrows, stroke.color)]);
        }
    }

    /// Plain boxes, at most one to a cell of the screen. What is rare wins its cell.
    fn dots(&mut self, nodes: &[&Node], size: [f64; 2], scale: [f64; 2]) {
        let mut cell = 2.0;
        loop {
            let columns = (size[0] / cell) as usize + 1;
            let mut cells: Vec<Option<&Node>> =
                vec![None; columns * ((size[1] / cell) as usize + 1)];
            let corner = |node: &Node| {
                [
                    (f64::from(node.x) - self.camera.x) * scale[0],
                    (f64::from(node.y) - self.camera.y) * scale[1],
                ]
            };
            let is_wanted = |node: &Node| {
                self.emphasis.matches.as_ref().map_or(node.is(Node::BLOCKER), |matches| {
                    matches.binary_search(&node.unit).is_ok()
                })
            };
            for &node in nodes.iter().filter(|node| !node.is(Node::FRAME)) {
                let [column, row] =
                    [0, 1].map(|axis| (corner(node)[axis].clamp(0.0, size[axis]) / cell) as usize);
                let taken = &mut cells[row * columns + column];
                if taken.is_none() || is_wanted(node) {
                    *taken = Some(node);
                }
            }
            if cells.iter().flatten().count() > 2 * MOST_NODES {
                cell *= 2.0;
                continue;
            }
            for node in cells.into_iter().flatten() {
                let [x, y] = corner(node);
                let bounds = [
                    x,
                    y,
                    (f64::from(node.width) * scale[0]).max(cell),
                    (f64::from(node.height) * scale[1]).max(cell),
                ]
                .map(|side| side as f32);
                let color = if self.emphasis.selected == Some(node.unit) {
                    self.style.theme.ink()
                } else {
                    self.faded(node, self.hue(node))
                };
                self.shapes.push(Shape::Box {
                    bounds,
                    radius: 0.0,
                    fill: Some(color),
                    stroke: None,
                });
            }
            return;
        }
    }
}
