//! What each node says, and how large that makes it.

use super::arrange::OpFacts;
use super::outline::{Outline, UnitKind};
use super::scene::{Legend, NONE, Node, Row, Scene, Span};
use crate::ir::{Model, Name, OpId, Type, ValueId};
use crate::ops;
use crate::order::Order;
use crate::place::{Basis, Cause};
use rustc_hash::FxHashMap;

pub const PADDING: i32 = 9;
pub const TITLE_SIZE: f32 = 12.5;
pub const ROW_SIZE: f32 = 10.5;
pub const TAG_SIZE: f32 = 10.0;
const MOST_ROWS: usize = 4;
const LONGEST_TEXT: usize = 44;

/// An estimate: the worker has no fonts. Drawing squeezes a text that comes out wider.
pub fn text_width(text: &str, size: f32) -> f32 {
    let em = |character: char| match character {
        'i' | 'j' | 'l' | '.' | ',' | ':' | ';' | ' ' | '\'' => 0.3,
        'f' | 'r' | 't' | '/' | '[' | ']' | '_' => 0.43,
        'm' | 'w' | 'M' | 'W' | '→' | '…' | '%' | '@' => 0.92,
        'A'..='Z' => 0.7,
        '\u{2e80}'.. => 1.05,
        _ => 0.61,
    };
    size * text.chars().map(em).sum::<f32>()
}

pub struct Cards<'a> {
    model: &'a Model,
    outline: &'a Outline,
    facts: &'a dyn Fn(OpId) -> OpFacts<'a>,
    pub scene: Scene,
    /// Each text that is in the scene, with its width at size 1.
    texts: FxHashMap<Name, (Span, f32)>,
    /// By the address of a type.
    shapes: FxHashMap<*const crate::ir::TypeKind, Span>,
    devices: FxHashMap<&'a str, u32>,
    precisions: FxHashMap<&'a str, u32>,
}

impl<'a> Cards<'a> {
    /// `counted` are the ops that the legend counts.
    pub fn new(
        model: &'a Model,
        outline: &'a Outline,
        facts: &'a dyn Fn(OpId) -> OpFacts<'a>,
        counted: &[OpId],
    ) -> Self {
        let mut cards = Self {
            model,
            outline,
            facts,
            scene: Scene::default(),
            texts: Default::default(),
            shapes: Default::default(),
            devices: Default::default(),
            precisions: Default::default(),
        };
        for &op in counted {
            let facts = facts(op);
            let (device, precision) = cards.legend_entries(&facts);
            cards.scene.legend.is_predicted |= facts.placement.basis.is_prediction();
            cards.scene.legend.devices[device as usize].1 += 1;
            cards.scene.legend.precisions[precision as usize].2 += 1;
        }
        cards
    }

    pub fn legend_entries(&mut self, facts: &OpFacts<'a>) -> (u32, u32) {
        let Legend { devices, precisions, .. } = &mut self.scene.legend;
        let device = *self.devices.entry(&facts.placement.device).or_insert_with(|| {
            devices.push((shorten(&facts.placement.device), 0));
            devices.len() as u32 - 1
        });
        let precision = *self.precisions.entry(&facts.precision.label).or_insert_with(|| {
            precisions.push((shorten(&facts.precision.label), facts.precision.class, 0));
            precisions.len() as u32 - 1
        });
        (device, precision)
    }

    fn text(&mut self, text: &str, size: f32) -> (Span, i32) {
        let (span, width) = self.texts.get(text).copied().unwrap_or_else(|| {
            let shown = shorten(text);
            let entry = (
                Span { start: self.scene.text.len() as u32, len: shown.len() as u32 },
                text_width(&shown, 1.0),
            );
            self.scene.text.push_str(&shown);
            self.texts.insert(text.into(), entry);
            entry
        });
        (span, (width * size).ceil() as i32)
    }

    /// The label of an edge.
    pub fn shape(&mut self, ty: &Type) -> Span {
        let key = std::ptr::from_ref(ty.kind());
        self.shapes.get(&key).copied().unwrap_or_else(|| {
            let (span, _) = self.text(
                &if ty.is_tensor() && ty.shape().is_some() {
                    ty.shape_label()
                } else {
                    String::new()
                },
                1.0,
            );
            *self.shapes.entry(key).insert_entry(span).get()
        })
    }

    /// The node of a unit, not yet placed. A frame gets only the size of its header.
    pub fn card(&mut self, index: u32, is_open: bool) -> Node {
        let unit = &self.outline.units[index as usize];
        let rows = Span { start: self.scene.rows.len() as u32, len: 0 };
        let mut node = Node {
            unit: index,
            op: NONE,
            device: NONE,
            precision: NONE,
            heat: f32::NAN,
            height: Node::HEADER,
            rows,
            ..Node::default()
        };
        let title = match &unit.kind {
            UnitKind::Input(value) | UnitKind::Output(value) => {
                return self.pill(node, *value, matches!(unit.kind, UnitKind::Input(_)));
            }
            UnitKind::Region(label) | UnitKind::Group(label) => label,
            UnitKind::Op(op) => {
                let facts = (self.facts)(*op);
                (node.device, node.precision) = self.legend_entries(&facts);
                (node.op, node.heat, node.flags) = (facts.number, facts.heat, flags(&facts));
                ops::short_name(&self.model[*op])
            }
        };
        let (title, mut header) = self.text(title, TITLE_SIZE);
        node.title = title;
        if !unit.children.is_empty() {
            node.flags |= if is_open { Node::FRAME } else { Node::STACK };
            header += 14;
        }
        match unit.kind {
            _ if node.is(Node::STACK) => self.add_mix(&mut node),
            UnitKind::Op(op) if !is_open => self.add_op_rows(&mut node, op),
            _ => {}
        }
        if node.device != NONE {
            let Legend { devices, precisions, .. } = &self.scene.legend;
            let tags = [
                device_tag(&devices[node.device as usize].0),
                &precisions[node.precision as usize].0,
            ];
            header += tags.iter().map(|tag| text_width(tag, TAG_SIZE) as i32 + 12).sum::<i32>() + 6;
        }
        node.width = (node.width.max(header) + 2 * PADDING).max(110) / 2 * 2;
        node.height += if node.height > Node::HEADER { 4 } else { 0 };
        node
    }

    fn pill(&mut self, mut node: Node, id: ValueId, is_input: bool) -> Node {
        let value = &self.model[id];
        let name = value.name.as_deref().filter(|name| !name.is_empty()).or(value.label.as_deref());
        let (title, width) =
            self.text(name.unwrap_or(if is_input { "input" } else { "output" }), ROW_SIZE + 1.0);
        let (footer, type_width) = self.text(&value.ty.element_label(), ROW_SIZE);
        (node.title, node.footer, node.flags) = (title, footer, Node::PILL);
        Node { width: (width + type_width + 34) / 2 * 2, height: 24, ..node }
    }

    fn add_row(&mut self, node: &mut Node, label: &str, detail: &str, row: Row) {
        let ((label, label_width), (detail, detail_width)) =
            (self.text(label, ROW_SIZE), self.text(detail, ROW_SIZE));
        let swatch = if row.device == NONE && row.precision == NONE { 0 } else { 12 };
        self.scene.rows.push(Row { label, detail, ..row });
        node.rows.len += 1;
        node.width = node.width.max(swatch + label_width + 14 + detail_width);
        node.height += Node::ROW;
    }

    fn add_op_rows(&mut self, node: &mut Node, id: OpId) {
        const PLAIN: Row = Row {
            label: Span { start: 0, len: 0 },
            detail: Span { start: 0, len: 0 },
            op: NONE,
            device: NONE,
            precision: NONE,
            count: 0,
        };
        let (model, op) = (self.model, &self.model[id]);
        let roles = &ops::builtin(&op.name).operands;
        let weights = op.operands.iter().enumerate().filter_map(|(index, &operand)| {
            let producer = model[ops::origin(model, operand)]
                .producer
                .filter(|&op| self.outline.is_folded(op))?;
            Some((index, producer, ops::stored_weight(model, operand)?))
                .filter(|_| !model[operand].ty.is_none())
        });
        let weights: Vec<_> = weights.collect();
        let shown = if weights.len() > MOST_ROWS { MOST_ROWS - 1 } else { weights.len() };
        for &(index, producer, stored) in &weights[..shown] {
            let decoder =
                Some(producer).filter(|&op| !ops::is_constant(&model[op])).map(self.facts);
            let row = decoder.map_or(PLAIN, |facts| Row {
                op: facts.number,
                device: self.legend_entries(&facts).0,
                ..PLAIN
            });
            self.add_row(
                node,
                roles.get(index).map_or("constant", |operand| operand.role),
                &describe_constant(model, stored),
                row,
            );
        }
        if shown < weights.len() {
            self.add_row(node, &format!("and {} more", weights.len() - shown), "", PLAIN);
        }
        if let Some(&value) = op.results.first().filter(|_| ops::is_constant(op)) {
            self.add_row(node, "value", &describe_constant(model, value), PLAIN);
        }
        for (role, callee) in ops::callees(model, op).take(MOST_ROWS) {
            self.add_row(node, &role, &format!("@{callee}"), PLAIN);
        }
        if let Some(activation) = ops::fused_activation(op) {
            node.footer = self.text(&activation.to_ascii_lowercase(), ROW_SIZE).0;
            node.height += Node::ROW;
        }
    }

    /// How many of a closed group's ops are on each device and in each precision.
    fn add_mix(&mut self, node: &mut Node) {
        let mut counts: [FxHashMap<u32, u32>; 2] = Default::default();
        let mut pending = self.outline.units[node.unit as usize].children.clone();
        while let Some(unit) = pending.pop().map(|unit| &self.outline.units[unit as usize]) {
            pending.extend(&unit.children);
            let UnitKind::Op(op) = unit.kind else { continue };
            let facts = (self.facts)(op);
            let (device, precision) = self.legend_entries(&facts);
            *counts[0].entry(device).or_default() += 1;
            *counts[1].entry(precision).or_default() += 1;
            node.flags |= flags(&facts) & !Node::STRANDED;
            if !facts.heat.is_nan() {
                node.heat = facts.heat + if node.heat.is_nan() { 0.0 } else { node.heat };
            }
        }
        for (is_device, counts) in [true, false].into_iter().zip(counts) {
            let mut counts: Vec<(u32, u32)> = counts.into_iter().collect();
            counts.order_by_key(|&(entry, count)| (std::cmp::Reverse(count), entry));
            for (entry, count) in counts.into_iter().take(MOST_ROWS) {
                let legend = &self.scene.legend;
                let label = if is_device {
                    &legend.devices[entry as usize].0
                } else {
                    &legend.precisions[entry as usize].0
                };
                let (device, precision) = if is_device { (entry, NONE) } else { (NONE, entry) };
                let detail = crate::format::counted(count.into(), "op");
                self.add_row(
                    node,
                    &label.clone(),
                    &detail,
                    Row { op: NONE, device, precision, count, ..Row::default() },
                );
            }
        }
    }
}

/// An unplaced op has no tag.
pub fn device_tag(device: &str) -> &str {
    if device == crate::place::UNPLACED { "" } else { device }
}

fn flags(facts: &OpFacts) -> u32 {
    facts.change
        | match facts.placement.basis {
            Basis::OffTarget(Cause::Blocker, _) => Node::BLOCKER,
            Basis::OffTarget(Cause::Stranded, _) => Node::STRANDED,
            _ => 0,
        }
}

/// The values of a few settings, or else the shape and type.
fn describe_constant(model: &Model, value: ValueId) -> String {
    let ty = &model[value].ty;
    let most = if ty.is_float() { 1 } else { 8 };
    let is_setting = ty.quantized().is_none()
        && ty.element_count().is_some_and(|count| (1..=most).contains(&count));
    let numbers = is_setting.then(|| ops::constant(model, value)?.numbers(0, most).ok()).flatten();
    match numbers.filter(|_| ops::is_fixed(model, value)) {
        Some(numbers) => {
            numbers.into_iter().map(crate::format::number).collect::<Vec<_>>().join(", ")
        }
        None => ty.label(),
    }
}

/// Keeps both ends of a long text, and no control characters.
fn shorten(text: &str) -> String {
    let characters: Vec<char> = text
        .chars()
        .map(|character| {
            if character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}') {
                '\u{fffd}'
            } else {
                character
            }
        })
        .collect();
    match characters.len().checked_sub(LONGEST_TEXT) {
        Some(extra @ 1..) => characters[..LONGEST_TEXT / 3]
            .iter()
            .chain(&['…'])
            .chain(&characters[LONGEST_TEXT / 3 + extra + 1..])
            .collect(),
        _ => characters.into_iter().collect(),
    }
}
