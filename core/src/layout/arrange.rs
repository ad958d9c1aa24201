//! Lays out each open group from the inside out, then joins them into one scene.
//!
//! An edge that crosses a group's frame is cut there. Inside, a port stands for the rest of it.

use super::card::{Cards, PADDING};
use super::layered::{self, Edge, Item, Layout, Pin};
use super::outline::{Link, Outline, ROOT, UnitKind};
use super::scene::{NONE, Node, Scene, Span, Wire};
use crate::ir::{Model, OpId};
use crate::ops::{Precision, PrecisionClass};
use crate::place::{Basis, Placement};
use rustc_hash::{FxHashMap, FxHashSet};

/// What the picture shows of an op beyond the IR.
pub struct OpFacts<'a> {
    pub number: u32,
    pub placement: &'a Placement,
    pub precision: &'a Precision,
    pub heat: f32,
    /// [`Node::ADDED`], [`Node::CHANGED`] or 0.
    pub change: u32,
}

pub struct Arrangement<'a> {
    pub model: &'a Model,
    pub outline: &'a Outline,
    pub facts: &'a dyn Fn(OpId) -> OpFacts<'a>,
    /// The ops that the legend counts.
    pub counted: &'a [OpId],
    pub is_open: &'a dyn Fn(u32) -> bool,
}

/// The inside of an open group.
#[derive(Default)]
struct Level {
    unit: u32,
    /// By item: its node and the level inside it, or None for a port.
    nodes: Vec<Option<(Node, Option<usize>)>>,
    items: Vec<Item>,
    edges: Vec<Edge>,
    /// By edge.
    joints: Vec<Joint>,
    layout: Layout,
}

#[derive(Clone, Copy)]
struct Joint {
    link: Link,
    flags: u32,
    /// The level and the item of the port at each end that is an open group.
    ports: [Option<(usize, usize)>; 2],
}

struct Arranger<'a> {
    input: &'a Arrangement<'a>,
    cards: Cards<'a>,
    /// A level comes before those inside it.
    levels: Vec<Level>,
    /// By unit: the unit that is drawn for it.
    shown_as: Vec<u32>,
    /// By unit: its item in its parent's level, and its own level.
    item_of: Vec<usize>,
    level_of: Vec<usize>,
}

const FRAME_PADDING: i32 = PADDING + 5;

pub fn arrange<'a>(input: &'a Arrangement<'a>) -> Scene {
    let count = input.outline.units.len();
    let cards = Cards::new(input.model, input.outline, input.facts, input.counted);
    let mut arranger = Arranger {
        input,
        cards,
        levels: vec![Level::default()],
        shown_as: (0..count as u32).collect(),
        item_of: vec![0; count],
        level_of: vec![0; count],
    };
    arranger.add_nodes();
    arranger.add_edges();
    (0..arranger.levels.len()).rev().for_each(|level| arranger.lay_out(level));
    arranger.into_scene()
}

impl Arranger<'_> {
    fn add_nodes(&mut self) {
        let units = &self.input.outline.units;
        let mut level = 0;
        while level < self.levels.len() {
            for &unit in &units[self.levels[level].unit as usize].children {
                let children = &units[unit as usize].children;
                let is_open = !children.is_empty() && (self.input.is_open)(unit);
                let mut hidden = if is_open { Vec::new() } else { children.clone() };
                while let Some(inner) = hidden.pop() {
                    self.shown_as[inner as usize] = unit;
                    hidden.extend(&units[inner as usize].children);
                }
                if is_open {
                    self.level_of[unit as usize] = self.levels.len();
                    self.levels.push(Level { unit, ..Level::default() });
                }
                let node = self.cards.card(unit, is_open);
                let level = &mut self.levels[level];
                self.item_of[unit as usize] = level.items.len();
                level.nodes.push(Some((node, is_open.then_some(self.level_of[unit as usize]))));
                level.items.push(Item {
                    left: node.width / 2,
                    right: node.width / 2,
                    height: node.height,
                    pin: Pin::None,
                });
            }
            level += 1;
        }
    }

    fn add_edges(&mut self) {
        let outline = self.input.outline;
        let (mut ports, mut added) = (FxHashMap::default(), FxHashSet::default());
        added.reserve(
            outline
                .links
                .len()
                .min(4 * self.levels.iter().map(|level| level.items.len()).sum::<usize>()),
        );
        let mut paths = Default::default();
        for &link in &outline.links {
            let ends = [link.from, link.to].map(|unit| self.shown_as[unit as usize]);
            if (ends[0] == ends[1] && link.from != link.to)
                || !outline.paths_apart(ends, &mut paths)
            {
                continue;
            }
            let (value, flags) =
                (link.value.map_or(NONE, |value| value.index() as u32), self.flags(link));
            let mut join = |levels: &mut [Level],
                            level: usize,
                            [(from, exit), (to, entry)]: [(usize, Option<(usize, usize)>); 2],
                            is_back| {
                if added.insert((level as u32, from as u32, to as u32, value)) {
                    levels[level].edges.push(Edge {
                        from,
                        to,
                        value,
                        exit: 0,
                        entry: None,
                        is_back,
                    });
                    levels[level].joints.push(Joint { link, flags, ports: [exit, entry] });
                }
            };
            let outer = [(0, Pin::Bottom), (1, Pin::Top)].map(|(end, pin)| {
                let mut inner = (self.item_of[paths[end][0] as usize], None);
                for &frame in &paths[end][1..] {
                    let level = self.level_of[frame as usize];
                    let port = *ports.entry((level, end, value)).or_insert_with(|| {
                        self.levels[level].nodes.push(None);
                        self.levels[level].items.push(Item { pin, ..Item::default() });
                        self.levels[level].items.len() - 1
                    });
                    join(
                        &mut self.levels,
                        level,
                        if end == 0 { [inner, (port, None)] } else { [(port, None), inner] },
                        false,
                    );
                    inner = (self.item_of[frame as usize], Some((level, port)));
                }
                inner
            });
            let parent = outline.units[paths[0][paths[0].len() - 1] as usize].parent;
            join(
                &mut self.levels,
                if parent == ROOT { 0 } else { self.level_of[parent as usize] },
                outer,
                link.is_back,
            );
        }
    }

    fn flags(&self, link: Link) -> u32 {
        if link.value.is_none_or(|value| self.input.model[value].ty.is_control()) {
            return Wire::CONTROL;
        }
        let facts = |unit: u32| match self.input.outline.units[unit as usize].kind {
            UnitKind::Op(op) => Some((self.input.facts)(op)),
            _ => None,
        };
        let (Some(from), Some(to)) = (facts(link.from), facts(link.to)) else { return 0 };
        let is_placed = from.placement.basis != Basis::None && to.placement.basis != Basis::None;
        if is_placed && from.placement.device != to.placement.device {
            return Wire::CHANGES_DEVICE;
        }
        let is_quantized = |class| match class {
            PrecisionClass::Quantized | PrecisionClass::Quantized16 => Some(true),
            PrecisionClass::Conversion | PrecisionClass::Other => None,
            _ => Some(false),
        };
        let kinds = is_quantized(from.precision.class).zip(is_quantized(to.precision.class));
        let changes = from.precision.class == PrecisionClass::Conversion
            || kinds.is_some_and(|(from, to)| from != to);
        if changes { Wire::CHANGES_PRECISION } else { 0 }
    }

    /// The levels inside it are already laid out.
    fn lay_out(&mut self, index: usize) {
        let mut level = std::mem::take(&mut self.levels[index]);
        for (item, node) in level.items.iter_mut().zip(&mut level.nodes) {
            let Some((node, Some(inner))) = node else { continue };
            let inner = &self.levels[*inner];
            item.left = inner.layout.left + FRAME_PADDING;
            item.right = (inner.layout.right + FRAME_PADDING).max(node.width - item.left);
            item.height = inner.top()
                + inner.layout.height
                + if inner.has(Pin::Bottom) { 0 } else { FRAME_PADDING };
            (node.width, node.height) = (item.left + item.right, item.height);
        }
        for (edge, joint) in level.edges.iter_mut().zip(&level.joints) {
            let [exit, entry] = joint
                .ports
                .map(|port| port.map(|(level, item)| self.levels[level].layout.places[item][0]));
            (edge.exit, edge.entry) = (exit.unwrap_or(0), entry);
        }
        level.layout = layered::layout(&level.items, &mut level.edges);
        self.levels[index] = level;
    }

    fn into_scene(mut self) -> Scene {
        let root = &self.levels[0].layout;
        self.cards.scene.legend.extent = [root.left + root.right, root.height];
        let total = |count: fn(&Level) -> usize| self.levels.iter().map(count).sum::<usize>();
        self.cards.scene.nodes.reserve_exact(total(|level| level.nodes.iter().flatten().count()));
        // Each port may add one, from the frame.
        self.cards.scene.wires.reserve_exact(total(|level| {
            level.layout.pieces.len() + level.nodes.iter().filter(|node| node.is_none()).count()
        }));
        // By level: where its layout's origin is, and the top and bottom of its frame.
        let mut origins = vec![([root.left, 0], [0, 0]); self.levels.len()];
        let tops: Vec<i32> = self.levels.iter().map(Level::top).collect();
        for (index, level) in self.levels.into_iter().enumerate() {
            let ([x, y], frame) = origins[index];
            for ((node, item), place) in
                level.nodes.iter().zip(&level.items).zip(&level.layout.places)
            {
                let Some((node, inner)) = *node else { continue };
                let node = Node { x: x + place[0] - item.left, y: y + place[1], ..node };
                if let Some(inner) = inner {
                    origins[inner] =
                        ([x + place[0], node.y + tops[inner]], [node.y, node.y + node.height]);
                }
                self.cards.scene.nodes.push(node);
            }
            for piece in &level.layout.pieces {
                let (edge, joint) = (&level.edges[piece.edge], &level.joints[piece.edge]);
                let is_port = |item: usize| level.nodes[item].is_none();
                let labelled = joint
                    .link
                    .value
                    .filter(|_| piece.is_labelled && !is_port(edge.from) && !is_port(edge.to));
                let label = labelled
                    .map_or(Span::default(), |value| self.cards.shape(&self.input.model[value].ty));
                let goes_on = is_port(edge.to) || joint.ports[1].is_some();
                let flags = joint.flags | (piece.flags & if goes_on { !Wire::ARROW } else { !0 });
                let wire = Wire {
                    from: [x + piece.from[0], y + piece.from[1]],
                    to: [x + piece.to[0], y + piece.to[1]],
                    flags,
                    value: edge.value,
                    label,
                };
                let straight = |[x, from]: [i32; 2], to| Wire {
                    from: [x, from],
                    to: [x, to],
                    flags: joint.flags,
                    label: Span::default(),
                    ..wire
                };
                // From the frame to its ports.
                if piece.is_first && is_port(edge.from) {
                    self.cards.scene.wires.push(straight(wire.from, frame[0]));
                }
                if piece.flags & Wire::ARROW != 0 && is_port(edge.to) && wire.to[1] != frame[1] {
                    self.cards.scene.wires.push(straight(wire.to, frame[1]));
                }
                self.cards.scene.wires.push(wire);
            }
        }
        self.cards.scene
    }
}

impl Level {
    fn has(&self, pin: Pin) -> bool {
        self.items.iter().any(|item| item.pin == pin)
    }

    /// From the top of its frame to the top of its layout.
    fn top(&self) -> i32 {
        Node::HEADER + if self.has(Pin::Top) { -6 } else { 6 }
    }
}
