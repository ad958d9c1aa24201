//! A laid-out graph as flat arrays, which pass from the worker to the page without parsing.

use crate::ops::PrecisionClass;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// In place of an index.
pub const NONE: u32 = u32::MAX;

/// Coordinates are whole pixels: an f32 cannot place a node a million rows down.
#[derive(Clone, Default, PartialEq)]
pub struct Scene {
    pub legend: Legend,
    /// A frame comes before the nodes in it.
    pub nodes: Vec<Node>,
    pub rows: Vec<Row>,
    pub wires: Vec<Wire>,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Legend {
    /// The width and height of the whole graph.
    pub extent: [i32; 2],
    /// Some op's device is a prediction.
    pub is_predicted: bool,
    /// Each with its number of ops.
    pub devices: Vec<(String, u32)>,
    pub precisions: Vec<(String, PrecisionClass, u32)>,
    /// What the nodes' `heat` measures, and its least and greatest value, which span zero.
    pub heat: Option<(String, [f32; 2])>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    pub start: u32,
    pub len: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Node {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
    pub flags: u32,
    /// In the outline, whatever is open or closed.
    pub unit: u32,
    /// The op's number in its function.
    pub op: u32,
    /// Indices into the legend.
    pub device: u32,
    pub precision: u32,
    /// NaN where there is no number.
    pub heat: f32,
    pub title: Span,
    pub footer: Span,
    pub rows: Span,
}

impl Node {
    /// An input or an output.
    pub const PILL: u32 = 1;
    /// An open group.
    pub const FRAME: u32 = 1 << 1;
    /// A closed group.
    pub const STACK: u32 = 1 << 2;
    /// It is, or holds, an op that the target does not take.
    pub const BLOCKER: u32 = 1 << 3;
    pub const STRANDED: u32 = 1 << 4;
    /// Compared with another model.
    pub const ADDED: u32 = 1 << 5;
    pub const CHANGED: u32 = 1 << 6;

    pub const HEADER: i32 = 26;
    pub const ROW: i32 = 16;

    pub fn is(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    pub fn center(&self) -> (f64, f64) {
        let height = if self.is(Self::FRAME) { Self::HEADER } else { self.height };
        (f64::from(self.x + self.width / 2), f64::from(self.y + height / 2))
    }
}

/// A line in a node: a constant operand, a callee, or a share of a closed group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    pub label: Span,
    pub detail: Span,
    /// The op that decodes the constant, which has no node of its own.
    pub op: u32,
    /// The swatch before the label: one of these is an index into the legend, or neither.
    pub device: u32,
    pub precision: u32,
    /// In a closed group, how many ops the row counts.
    pub count: u32,
}

/// A piece of an edge. It leaves `from` and reaches `to` vertically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Wire {
    pub from: [i32; 2],
    pub to: [i32; 2],
    pub flags: u32,
    /// The same on every piece that carries one tensor.
    pub value: u32,
    pub label: Span,
}

impl Wire {
    pub const ARROW: u32 = 1;
    /// A U-turn below or above its two ends.
    pub const TURNS_UP: u32 = 1 << 1;
    pub const TURNS_DOWN: u32 = 1 << 2;
    pub const CONTROL: u32 = 1 << 3;
    pub const CHANGES_DEVICE: u32 = 1 << 4;
    pub const CHANGES_PRECISION: u32 = 1 << 5;
    pub const LABEL_LEFT: u32 = 1 << 6;

    /// As a cubic Bézier curve.
    pub fn points(&self) -> [[f64; 2]; 4] {
        const TURN: f64 = 22.0;
        let ([x0, y0], [x1, y1]) = (self.from.map(f64::from), self.to.map(f64::from));
        let (leave, reach) = match self.flags {
            flags if flags & Self::TURNS_UP != 0 => (y0 + TURN, y1 + TURN),
            flags if flags & Self::TURNS_DOWN != 0 => (y0 - TURN, y1 - TURN),
            _ => (y0 + (y1 - y0) * 0.55, y1 - (y1 - y0) * 0.75),
        };
        [[x0, y0], [x0, leave], [x1, reach], [x1, y1]]
    }
}

impl Span {
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }
}

impl Scene {
    pub fn text(&self, span: Span) -> &str {
        &self.text[span.range()]
    }

    /// The innermost node at a point, and the op of the row there, if it has one.
    pub fn hit(&self, x: f64, y: f64) -> Option<(&Node, Option<u32>)> {
        let (x, y) = (x.floor() as i32, y.floor() as i32);
        let holds = |node: &&Node| {
            let height = if node.is(Node::FRAME) { Node::HEADER } else { node.height };
            (node.x..node.x + node.width).contains(&x) && (node.y..node.y + height).contains(&y)
        };
        let node = self.nodes.iter().rfind(holds)?;
        let row = usize::try_from((y - node.y - Node::HEADER).div_euclid(Node::ROW)).ok();
        let row = row.and_then(|row| self.rows[node.rows.range()].get(row));
        Some((node, row.map(|row| row.op).filter(|&op| op != NONE)))
    }

    /// The nearest node in a direction, for the arrow keys.
    pub fn neighbor(&self, from: &Node, (dx, dy): (f64, f64)) -> Option<&Node> {
        let corner = |node: &Node| (node.center().0, f64::from(node.y));
        let cost = |node: &Node| {
            let (x, y) = (corner(node).0 - corner(from).0, corner(node).1 - corner(from).1);
            let (ahead, aside) = (x * dx + y * dy, (x * dy + y * dx).abs());
            (ahead > 0.0).then_some(ahead + aside * if dy == 0.0 { 4.0 } else { 1.0 })
        };
        let costs = self.nodes.iter().filter_map(|node| Some((cost(node)?, node)));
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, node)| node)
    }
}
