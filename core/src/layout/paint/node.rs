//! One node: its box, its header and its rows.

use super::{Painter, TEXT_ZOOM};
use crate::layout::card::{PADDING, ROW_SIZE, TAG_SIZE, TITLE_SIZE, device_tag, text_width};
use crate::layout::palette::{Color, Coloring};
use crate::layout::scene::{NONE, Node};
use crate::layout::shape::{Align, Font};

impl<'s> Painter<'s> {
    pub(super) fn node(&mut self, node: &'s Node) {
        let (theme, scene, hue) = (self.style.theme, self.scene, self.hue(node));
        let (width, height) = (node.width as f32, node.height as f32);
        let radius = if node.is(Node::PILL) { height / 2.0 } else { 6.0 };
        let is_selected = self.emphasis.selected == Some(node.unit);
        if is_selected || self.emphasis.neighbors.binary_search(&node.unit).is_ok() {
            let ring = self.line(
                theme.accent().over(theme.background(), if is_selected { 1.0 } else { 0.45 }),
                2.4,
                false,
            );
            self.rounded(
                node,
                [-3.5, -3.5, width + 7.0, height + 7.0],
                radius + 3.0,
                None,
                Some(ring),
            );
        }
        let plain = |size| Font { size, is_bold: false, align: Align::Left };
        if node.is(Node::PILL) {
            let stroke = self.line(self.faded(node, theme.wire()), 1.0, false);
            self.rounded(
                node,
                [0.0, 0.0, width, height],
                radius,
                Some(theme.paper()),
                Some(stroke),
            );
            self.text(
                node,
                scene.text(node.title),
                [12.0, height / 2.0],
                plain(ROW_SIZE + 1.0),
                theme.ink(),
            );
            return self.text(
                node,
                scene.text(node.footer),
                [width - 12.0, height / 2.0],
                Font { align: Align::Right, ..plain(ROW_SIZE) },
                theme.muted(),
            );
        }
        if !node.is(Node::FRAME) {
            let fill = match self.style.coloring {
                _ if self.camera.zoom < TEXT_ZOOM => hue.over(theme.paper(), 0.75),
                Coloring::Heat => hue.over(theme.paper(), 0.45),
                _ => theme.tint(hue),
            };
            let (fill, stroke) = (
                Some(self.faded(node, fill)),
                Some(self.line(self.faded(node, hue), 1.2, node.is(Node::STRANDED))),
            );
            if node.is(Node::STACK) {
                self.rounded(node, [4.0, 4.0, width, height], radius, fill, stroke);
            }
            self.rounded(node, [0.0, 0.0, width, height], radius, fill, stroke);
        }
        if self.camera.zoom >= TEXT_ZOOM {
            self.header(node);
            self.rows(node, hue);
        }
        if node.is(Node::BLOCKER) {
            self.rounded(
                node,
                [-7.0, -7.0, 15.0, 15.0],
                7.5,
                Some(self.faded(node, theme.alert())),
                None,
            );
            self.text(
                node,
                "!",
                [0.5, 1.0],
                Font { size: TITLE_SIZE, is_bold: true, align: Align::Center },
                theme.paper(),
            );
        }
    }

    fn header(&mut self, node: &'s Node) {
        let (theme, legend) = (self.style.theme, &self.scene.legend);
        let (mut left, middle) = (PADDING as f32, Node::HEADER as f32 / 2.0 + 0.5);
        let title = self.scene.text(node.title);
        if node.is(Node::FRAME) {
            // Edges run under the title.
            let backing = self.hue(node).over(theme.background(), 0.07);
            self.rounded(
                node,
                [left, 5.0, text_width(title, TITLE_SIZE) + 18.0, 16.0],
                3.0,
                Some(backing),
                None,
            );
        }
        if node.is(Node::FRAME | Node::STACK) {
            self.text(
                node,
                if node.is(Node::FRAME) { "−" } else { "+" },
                [left + 4.0, middle],
                Font { size: TITLE_SIZE, is_bold: true, align: Align::Center },
                theme.muted(),
            );
            left += 14.0;
        }
        self.text(
            node,
            title,
            [left, middle],
            Font { size: TITLE_SIZE, is_bold: true, align: Align::Left },
            theme.ink(),
        );
        let (Some((device, _)), Some((precision, ..))) = (
            legend.devices.get(node.device as usize),
            legend.precisions.get(node.precision as usize),
        ) else {
            return;
        };
        let (badge, hue) =
            (text_width(precision, TAG_SIZE) + 10.0, legend.precision_color(node.precision));
        let right = node.width as f32 - PADDING as f32 + 3.0;
        let (fill, stroke) = (
            self.faded(node, hue.over(theme.paper(), 0.14)),
            self.line(self.faded(node, hue), 1.0, false),
        );
        self.rounded(
            node,
            [right - badge, middle - 8.0, badge, 15.0],
            7.5,
            Some(fill),
            Some(stroke),
        );
        let font = Font { size: TAG_SIZE, is_bold: false, align: Align::Center };
        self.text(node, precision, [right - badge / 2.0, middle], font, theme.ink());
        self.text(
            node,
            device_tag(device),
            [right - badge - 6.0, middle],
            Font { align: Align::Right, ..font },
            theme.muted(),
        );
    }

    fn rows(&mut self, node: &'s Node, hue: Color) {
        let (theme, scene) = (self.style.theme, self.scene);
        let (left, right) = (PADDING as f32, (node.width - PADDING) as f32);
        let font = Font { size: ROW_SIZE, is_bold: false, align: Align::Left };
        let mut y = (Node::HEADER + Node::ROW / 2 - 1) as f32;
        for row in &scene.rows[node.rows.range()] {
            let precision =
                (row.precision != NONE).then(|| (scene.legend.precision_color(row.precision), 4.0));
            let swatch =
                self.devices.get(row.device as usize).map(|&color| (color, 1.5)).or(precision);
            if let Some((color, radius)) = swatch {
                self.rounded(
                    node,
                    [left, y - 4.5, 8.0, 8.0],
                    radius,
                    Some(self.faded(node, color)),
                    None,
                );
            }
            self.text(
                node,
                scene.text(row.label),
                [left + if swatch.is_some() { 12.0 } else { 0.0 }, y],
                font,
                theme.muted(),
            );
            self.text(
                node,
                scene.text(row.detail),
                [right, y],
                Font { align: Align::Right, ..font },
                theme.ink(),
            );
            y += Node::ROW as f32;
        }
        if node.footer.len > 0 {
            self.rounded(
                node,
                [0.5, y - 6.0, node.width as f32 - 1.0, 0.8],
                0.0,
                Some(self.faded(node, hue.over(theme.paper(), 0.55))),
                None,
            );
            self.text(node, scene.text(node.footer), [left, y + 3.5], font, theme.ink());
        }
    }
}
