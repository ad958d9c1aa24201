//! Which part of the scene the canvas shows.

use super::{Framing, State};
use litelens::layout::Node;

const MARGIN: f64 = 28.0;
const MOST_ZOOM: f64 = 4.0;

impl State {
    pub(super) fn node(&self, unit: u32) -> Option<Node> {
        self.scene.nodes.iter().find(|node| node.unit == unit).copied()
    }

    pub(super) fn on_screen(&self, node: &Node) -> [f64; 2] {
        [
            (f64::from(node.x) - self.camera.x) * self.camera.zoom,
            (f64::from(node.y) - self.camera.y) * self.camera.zoom,
        ]
    }

    pub(super) fn middle_node(&self) -> Option<Node> {
        let distance = |node: &&Node| {
            let [x, y] = self.on_screen(node);
            ((x - self.size[0] / 2.0).abs() + (y - self.size[1] / 2.0).abs()) as u64
        };
        self.scene.nodes.iter().min_by_key(distance).copied()
    }

    pub(super) fn extent(&self) -> [f64; 2] {
        self.scene.legend.extent.map(|side| f64::from(side.max(1)))
    }

    pub(super) fn fitting_zoom(&self) -> f64 {
        let [x, y] =
            [0, 1].map(|axis| (self.size[axis] - 2.0 * MARGIN).max(1.0) / self.extent()[axis]);
        x.min(y)
    }

    pub(super) fn center_on(&mut self, [x, y]: [f64; 2]) {
        (self.camera.x, self.camera.y) =
            (x - self.size[0] / 2.0 / self.camera.zoom, y - self.size[1] / 2.0 / self.camera.zoom);
    }

    /// All of a small graph, or the top of a large one at a size that can be read.
    fn frame_start(&mut self) {
        const SMALLEST: f64 = 0.72;
        let ([width, height], fitting) = (self.extent(), self.fitting_zoom());
        let across = (self.size[0] - 2.0 * MARGIN) / width;
        self.camera.zoom =
            if fitting >= SMALLEST { fitting.min(1.15) } else { across.clamp(SMALLEST, 1.0) };
        let top = self.scene.nodes.iter().min_by_key(|node| node.y).filter(|_| across < SMALLEST);
        self.center_on([top.map_or(width / 2.0, |node| node.center().0), height / 2.0]);
        self.camera.y = self.camera.y.min(-MARGIN / self.camera.zoom);
    }

    /// Some of the graph always stays on the screen.
    pub(super) fn keep_in_sight(&mut self) {
        let (extent, zoom) = (self.extent(), self.camera.zoom);
        for (axis, at) in [&mut self.camera.x, &mut self.camera.y].into_iter().enumerate() {
            let screen = self.size[axis] / zoom;
            *at = at.clamp(-0.8 * screen, extent[axis] - 0.2 * screen);
        }
    }

    pub(super) fn show_end(&mut self, is_bottom: bool) {
        let (margin, screen) = (MARGIN / self.camera.zoom, self.size[1] / self.camera.zoom);
        let bottom = if is_bottom { self.extent()[1] + margin - screen } else { f64::MIN };
        self.camera.y = bottom.max(-margin);
    }

    pub(super) fn pan(&mut self, [x, y]: [f64; 2]) {
        self.camera.x -= x / self.camera.zoom;
        self.camera.y -= y / self.camera.zoom;
    }

    pub(super) fn zoom_at(&mut self, point: [f64; 2], factor: f64) {
        self.pan(point.map(|side| -side));
        self.camera.zoom =
            (self.camera.zoom * factor).clamp((self.fitting_zoom() * 0.8).min(0.5), MOST_ZOOM);
        self.pan(point);
    }

    /// When the canvas changes width, what was in its middle stays there.
    pub(super) fn measure(&mut self) {
        if let Some([canvas, ..]) = &self.canvases {
            let size =
                [canvas.client_width(), canvas.client_height()].map(|side| f64::from(side.max(1)));
            self.is_overview_stale |= size != self.size;
            self.is_painted &= size == self.size;
            self.pan([(size[0] - self.size[0]) / 2.0, 0.0]);
            self.size = size;
        }
    }

    /// Carries out the framing that is waiting.
    pub(super) fn settle(&mut self) {
        let Some(framing) = self.framing.take() else { return };
        self.measure();
        match framing {
            Framing::At(camera) => self.camera = camera,
            _ => self.frame_start(),
        }
        self.keep_in_sight();
    }
}
