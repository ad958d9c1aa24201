//! What the wheel, the mouse and fingers do to the graph.

use super::{Click, State};
use litelens::layout::{NONE, Node};
use litelens::workspace::Selection;
use web_sys::{MouseEvent, PointerEvent, WheelEvent};

/// A pointer that moves less than this has clicked.
const CLICK_TRAVEL: f64 = 5.0;

pub(super) fn position(event: &MouseEvent) -> [f64; 2] {
    [event.offset_x().into(), event.offset_y().into()]
}

impl State {
    /// A trackpad's pinch comes as a wheel with the control key.
    pub(super) fn wheel(&mut self, event: &WheelEvent) {
        event.prevent_default();
        let unit = [1.0, 16.0, self.size[1]][event.delta_mode().min(2) as usize];
        let (x, y) = (event.delta_x() * unit, event.delta_y() * unit);
        if event.ctrl_key() || event.meta_key() {
            self.zoom_at(position(event), (-y.clamp(-30.0, 30.0) / 100.0).exp());
        } else {
            self.pan(if event.shift_key() && x == 0.0 { [-y, 0.0] } else { [-x, -y] });
        }
    }

    pub(super) fn point(&mut self, kind: &str, event: &PointerEvent) -> Option<Click> {
        let (id, at) = (event.pointer_id(), position(event));
        let index = self.pointers.iter().position(|(pointer, _)| *pointer == id);
        match (kind, index) {
            ("pointerdown", None) if event.button() == 0 => {
                _ = self.canvases.as_ref()?[0].set_pointer_capture(id);
                self.travel = if self.pointers.is_empty() { 0.0 } else { f64::INFINITY };
                self.pointers.push((id, at));
            }
            ("pointermove", Some(index)) => {
                let before = std::mem::replace(&mut self.pointers[index].1, at);
                let distance = |a: [f64; 2], b: [f64; 2]| (a[0] - b[0]).hypot(a[1] - b[1]);
                self.travel += distance(at, before);
                self.pan([0, 1].map(|axis| (at[axis] - before[axis]) / self.pointers.len() as f64));
                if let Some(&(_, other)) = self.pointers.iter().find(|(pointer, _)| *pointer != id)
                {
                    self.zoom_at(
                        [0, 1].map(|axis| (at[axis] + other[axis]) / 2.0),
                        distance(at, other).max(1.0) / distance(before, other).max(1.0),
                    );
                }
            }
            ("pointerup" | "pointercancel", Some(index)) => {
                self.pointers.remove(index);
                return (kind == "pointerup" && self.travel < CLICK_TRAVEL).then(|| self.click(at));
            }
            _ => {}
        }
        None
    }

    pub(super) fn click(&self, at: [f64; 2]) -> Click {
        const TOGGLE_WIDTH: f64 = 22.0;
        let (x, y) =
            (self.camera.x + at[0] / self.camera.zoom, self.camera.y + at[1] / self.camera.zoom);
        match self.scene.hit(x, y) {
            None => Click::Nothing,
            Some((_, Some(op)))
                if self.camera.zoom > 0.5 && self.scene.hit(x - TOGGLE_WIDTH, y).is_none() =>
            {
                Click::Select(Selection::Op(op))
            }
            Some((node, _))
                if node.is(Node::FRAME | Node::STACK)
                    && (node.op == NONE || x < f64::from(node.x) + TOGGLE_WIDTH) =>
            {
                Click::Toggle(node.unit)
            }
            Some((node, _)) => Click::Select(Selection::Unit(node.unit)),
        }
    }

    pub(super) fn point_at_minimap(&mut self, event: &PointerEvent) -> Option<Click> {
        let minimap = &self.canvases.as_ref()?[1];
        _ = minimap.set_pointer_capture(event.pointer_id());
        let size = [minimap.client_width(), minimap.client_height()];
        self.center_on([0, 1].map(|axis| {
            (position(event)[axis] / f64::from(size[axis].max(1))).clamp(0.0, 1.0)
                * self.extent()[axis]
        }));
        None
    }
}
