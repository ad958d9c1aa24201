//! The graph's canvas and minimap. Panning and zooming redraw them without going through Yew.

mod camera;
mod pointer;

use super::canvas::{Surface, new_canvas, pixel_ratio};
use super::host::Host;
use gloo_events::{EventListener, EventListenerOptions};
use litelens::layout::{
    Camera, Coloring, Emphasis, Node, Scene, Shape, Stroke, Style, Theme, paint, paint_overview,
};
use litelens::workspace::Selection;
use pointer::position;
use std::cell::RefCell;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use web_sys::{Event, HtmlCanvasElement, PointerEvent};
use yew::{Callback, NodeRef};

pub enum Click {
    Nothing,
    Select(Selection),
    Toggle(u32),
    Enter,
}

/// Where the camera goes when a new scene comes.
#[derive(Clone, Copy)]
pub enum Framing {
    Start,
    /// This unit, or else the one in the middle of the screen, stays where it is.
    Keep(Option<u32>),
    At(Camera),
}

#[derive(Default)]
pub struct Graph {
    state: Rc<RefCell<State>>,
    listeners: Vec<EventListener>,
}

struct State {
    /// The graph, the minimap, and the minimap's picture without the viewport.
    canvases: Option<[HtmlCanvasElement; 3]>,
    scene: Rc<Scene>,
    camera: Camera,
    size: [f64; 2],
    style: Style,
    emphasis: Emphasis,
    is_overview_stale: bool,
    is_frame_requested: bool,
    is_painted: bool,
    /// Where the camera goes once the page around the canvas has been laid out.
    framing: Option<Framing>,
    after_frame: Option<Callback<()>>,
    /// Each pressed pointer's id and last position.
    pointers: Vec<(i32, [f64; 2])>,
    /// How far they have moved since the first was pressed.
    travel: f64,
}

impl Default for State {
    fn default() -> Self {
        Self {
            canvases: None,
            scene: Rc::default(),
            camera: Camera { x: 0.0, y: 0.0, zoom: 1.0 },
            size: [1.0; 2],
            style: Style { theme: Theme::Light, coloring: Coloring::Device },
            emphasis: Emphasis::default(),
            is_overview_stale: true,
            is_frame_requested: false,
            is_painted: false,
            framing: None,
            after_frame: None,
            pointers: Vec::new(),
            travel: 0.0,
        }
    }
}

type Handler = Box<dyn Fn(&mut State, &Event) -> Option<Click>>;

/// Changes the state, and draws it in the next frame.
fn change<T>(shared: &Rc<RefCell<State>>, change: impl FnOnce(&mut State) -> T) -> T {
    let state = &mut *shared.borrow_mut();
    let result = change(state);
    state.keep_in_sight();
    state.is_painted = false;
    if !std::mem::replace(&mut state.is_frame_requested, true) {
        let shared = shared.clone();
        let draw = Closure::once_into_js(move || {
            let after = shared.borrow_mut().draw();
            after.iter().for_each(|after| after.emit(()));
        });
        _ = web_sys::window().map(|window| window.request_animation_frame(draw.unchecked_ref()));
    }
    result
}

impl Graph {
    pub fn attach(
        &mut self,
        host: &Host,
        canvas: &NodeRef,
        minimap: &NodeRef,
        on_click: Callback<Click>,
    ) {
        let (Some(canvas), Some(minimap), Some(overview)) =
            (canvas.cast::<HtmlCanvasElement>(), minimap.cast::<HtmlCanvasElement>(), new_canvas())
        else {
            return;
        };
        let mut listen = |target: &HtmlCanvasElement, kind: &'static str, handle: Handler| {
            let (state, on_click) = (self.state.clone(), on_click.clone());
            self.listeners.push(EventListener::new_with_options(
                target,
                kind,
                EventListenerOptions::enable_prevent_default(),
                move |event| {
                    // Merely hovering must not redraw.
                    let is_hover = kind == "pointermove"
                        && event.unchecked_ref::<PointerEvent>().buttons() == 0;
                    if let Some(click) =
                        (!is_hover).then(|| change(&state, |state| handle(state, event))).flatten()
                    {
                        on_click.emit(click);
                    }
                },
            ));
        };
        for kind in ["pointerdown", "pointermove", "pointerup", "pointercancel"] {
            listen(
                &canvas,
                kind,
                Box::new(move |state, event| state.point(kind, event.unchecked_ref())),
            );
        }
        for kind in ["pointerdown", "pointermove"] {
            listen(
                &minimap,
                kind,
                Box::new(|state, event| state.point_at_minimap(event.unchecked_ref())),
            );
        }
        listen(
            &canvas,
            "dblclick",
            Box::new(|state, event| {
                matches!(state.click(position(event.unchecked_ref())), Click::Select(_))
                    .then_some(Click::Enter)
            }),
        );
        let wheel_host = host.clone();
        listen(
            &canvas,
            "wheel",
            Box::new(move |state, event| {
                wheel_host.owns_wheel().then(|| state.wheel(event.unchecked_ref())).and(None)
            }),
        );
        let state = Rc::downgrade(&self.state);
        let resized = Closure::<dyn Fn()>::new(move || {
            state.upgrade().iter().for_each(|state| _ = state.borrow_mut().draw_resized())
        });
        host.watch_size(&canvas, &resized.into_js_value());
        self.state.borrow_mut().canvases = Some([canvas, minimap, overview]);
    }

    pub fn scene(&self) -> Rc<Scene> {
        self.state.borrow().scene.clone()
    }

    pub fn camera(&self) -> Camera {
        let state = &mut *self.state.borrow_mut();
        state.settle();
        state.camera
    }

    pub fn node(&self, unit: u32) -> Option<Node> {
        self.state.borrow().node(unit)
    }

    pub fn bounds_of(&self, op: u32) -> Option<Vec<f64>> {
        let state = &mut *self.state.borrow_mut();
        state.settle();
        let (node, frame) = (
            state.scene.nodes.iter().find(|node| node.op == op)?,
            state.canvases.as_ref()?[0].get_bounding_client_rect(),
        );
        let ([x, y], zoom) = (state.on_screen(node), state.camera.zoom);
        Some(vec![
            frame.x() + x,
            frame.y() + y,
            f64::from(node.width) * zoom,
            f64::from(node.height) * zoom,
        ])
    }

    pub fn clear(&self) {
        self.set_scene(Scene::default(), Framing::Start);
    }

    pub fn set_scene(&self, scene: Scene, framing: Framing) {
        change(&self.state, |state| {
            let kept = if let Framing::Keep(unit) = framing {
                state.settle();
                unit.and_then(|unit| state.node(unit)).or(state.middle_node())
            } else {
                None
            };
            let extent = state.extent();
            (state.scene, state.is_overview_stale) = (Rc::new(scene), true);
            match kept.map(|before| (before, state.node(before.unit))) {
                Some((before, Some(after))) => {
                    state.camera.x += after.center().0 - before.center().0;
                    state.camera.y += f64::from(after.y - before.y);
                }
                Some((before, None)) => state.center_on([
                    state.extent()[0] / 2.0,
                    before.center().1 / extent[1] * state.extent()[1],
                ]),
                None => state.framing = Some(framing),
            }
        });
    }

    pub fn set_look(&self, style: Style, emphasis: Emphasis) {
        let is_same = |state: &State| state.style == style && state.emphasis == emphasis;
        if !is_same(&self.state.borrow()) {
            change(&self.state, |state| {
                state.is_overview_stale |=
                    state.style != style || state.emphasis.matches != emphasis.matches;
                (state.style, state.emphasis) = (style, emphasis);
            });
        }
    }

    pub fn after_next_frame(&self, callback: Callback<()>) {
        change(&self.state, |state| state.after_frame = Some(callback));
    }

    /// Paints at once, in the time that would be spent waiting for the frame.
    pub fn paint_if_awaited(&self) {
        let state = &mut *self.state.borrow_mut();
        if state.after_frame.is_some() {
            state.paint();
        }
    }

    pub fn zoom_by(&self, factor: f64) {
        change(&self.state, |state| state.zoom_at(state.size.map(|side| side / 2.0), factor));
    }

    pub fn fit(&self) {
        change(&self.state, |state| {
            state.camera.zoom = state.fitting_zoom().min(1.0);
            state.center_on(state.extent().map(|side| side / 2.0));
        });
    }

    /// By this many screens.
    pub fn scroll(&self, x: f64, y: f64) {
        change(&self.state, |state| state.pan([-x * state.size[0], -y * state.size[1]]));
    }

    pub fn show_end(&self, is_bottom: bool) {
        change(&self.state, |state| state.show_end(is_bottom));
    }

    /// Brings a unit into view, at a size that can be read, unless it is there already.
    pub fn reveal(&self, unit: u32) {
        const READABLE_ZOOM: f64 = 0.5;
        change(&self.state, |state| {
            state.settle();
            let Some(node) = state.node(unit) else { return };
            let ([x, y], zoom) = (state.on_screen(&node), state.camera.zoom);
            let far =
                [x + f64::from(node.width) * zoom, y + f64::from(node.height.min(120)) * zoom];
            if zoom < READABLE_ZOOM
                || x < 0.0
                || y < 0.0
                || far[0] > state.size[0]
                || far[1] > state.size[1]
            {
                state.camera.zoom = if zoom < READABLE_ZOOM { 1.0 } else { zoom };
                state.center_on(node.center().into());
            }
        });
    }

    /// The unit that an arrow key leads to.
    pub fn step(&self, from: u32, direction: (f64, f64)) -> Option<u32> {
        let state = self.state.borrow();
        let next = state.node(from).map_or_else(
            || state.middle_node(),
            |from| state.scene.neighbor(&from, direction).copied(),
        );
        next.map(|node| node.unit)
    }
}

impl State {
    fn draw_resized(&mut self) -> Option<()> {
        self.measure();
        // The first scene is about to come, and painting nothing takes a good part of a frame.
        (!self.scene.nodes.is_empty()).then(|| self.paint())?
    }

    fn draw(&mut self) -> Option<Callback<()>> {
        self.is_frame_requested = false;
        self.paint();
        self.after_frame.take()
    }

    fn paint(&mut self) -> Option<()> {
        self.settle();
        (!std::mem::replace(&mut self.is_painted, true)).then_some(())?;
        let ([canvas, minimap, overview], ratio, theme) =
            (self.canvases.as_ref()?, pixel_ratio(), self.style.theme);
        Surface::new(canvas, self.size, ratio, theme.background())?.draw(&paint(
            &self.scene,
            self.camera,
            Some(self.size),
            self.style,
            &self.emphasis,
        ));

        let (extent, size) =
            (self.extent(), [72.0, (self.size[1] * 0.4).clamp(60.0, 260.0).round()]);
        let seen = [0, 1].map(|axis| self.size[axis] / self.camera.zoom / extent[axis]);
        let is_needed = seen[0] < 1.0 || seen[1] < 1.0;
        minimap.set_hidden(!is_needed);
        is_needed.then_some(())?;
        if std::mem::take(&mut self.is_overview_stale) {
            Surface::new(overview, size, ratio, theme.paper())?.draw(&paint_overview(
                &self.scene,
                size,
                self.style,
                &self.emphasis,
            ));
        }
        let mut surface = Surface::new(minimap, size, ratio, theme.paper())?;
        surface
            .context
            .draw_image_with_html_canvas_element_and_dw_and_dh(overview, 0.0, 0.0, size[0], size[1])
            .ok()?;
        let starts = [self.camera.x / extent[0], self.camera.y / extent[1]];
        let [(x, width), (y, height)] = [0, 1].map(|axis| {
            let [start, end] = [starts[axis], starts[axis] + seen[axis]]
                .map(|edge| (edge * size[axis]).clamp(1.0, size[axis] - 1.0) as f32);
            (start, (end - start).max(2.0))
        });
        surface.draw(&[Shape::Box {
            bounds: [x, y, width, height],
            radius: 1.0,
            fill: None,
            stroke: Some(Stroke { color: theme.ink(), width: 1.5, dash: 0.0 }),
        }]);
        Some(())
    }
}
