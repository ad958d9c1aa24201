//! The `<lite-lens>` element's UI. It owns the source file and the edits, and only draws: all
//! work on the model is done by workers, which it can end and start again.

mod attributes;
mod canvas;
mod choices;
mod client;
mod editing;
mod graph;
mod host;
mod jobs;
mod keys;
mod link;
mod markup;
mod navigation;
mod opening;
mod overlay;
mod rehearsal;
mod replies;
mod undo;

pub use host::Host;
pub use opening::Source;

use crate::protocol::{Focus, Tab};
use client::Client;
use graph::Graph;
use litelens::layout::{Coloring, Emphasis, Style, Theme};
use litelens::panel::Settings;
use litelens::workspace::*;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use yew::html::Scope;
use yew::prelude::*;

#[derive(PartialEq, Properties)]
pub struct Props {
    pub host: Host,
}

/// Every message is a change to make to the app.
type Change = Box<dyn FnOnce(&mut App)>;

type Reaction = Box<dyn FnOnce(&mut App, JsValue)>;

pub struct App {
    host: Host,
    scope: Scope<Self>,
    graph: Graph,
    theme: Theme,
    attributes: Settings,
    side: choices::Side,
    /// A started worker, so that the first file does not wait for one.
    spare: Option<Client>,
    /// Of a worker, a job or an attachment.
    last_id: u32,
    /// Not until a first graph is drawn, or a model is too large for the small worker.
    uses_full_worker: bool,
    is_rehearsing: bool,
    /// For the change that is being made.
    skips_render: bool,
    /// The open model stays until this one has been read.
    opening: Option<opening::Opening>,
    session: Option<Session>,
    /// The model from which a job made the open one. Its worker has ended.
    earlier: Option<Session>,
    /// They run side by side.
    jobs: Vec<jobs::RunningJob>,
    /// A link's view, until its model is open.
    linked: Option<link::Link>,
    notice: Option<Notice>,
    menu: Option<markup::Menu>,
    nodes: Nodes,
}

#[derive(Default)]
struct Nodes {
    canvas: NodeRef,
    minimap: NodeRef,
    picker: NodeRef,
    search: NodeRef,
    editor: NodeRef,
    panel: NodeRef,
}

enum Notice {
    Error(String),
    Info(String),
    Link(String, &'static str),
}

/// What undo and the back button restore.
#[derive(Clone, Default, PartialEq)]
struct Look {
    view: View,
    /// None chooses by the function.
    coloring: Option<Coloring>,
    /// Of the overlay.
    column: usize,
    choices: Settings,
}

/// One open model.
struct Session {
    /// Names it in the browser's history.
    id: u32,
    source: Source,
    client: Client,
    /// The file is MLIR, so its text alone is the whole model.
    source_is_text: bool,
    /// The text has been asked for, to put in a link.
    wants_link: bool,
    members: Vec<String>,
    overview: Overview,
    settings: Look,
    undo: Vec<Look>,
    redo: Vec<Look>,
    /// The functions whose calls led here.
    callers: Vec<usize>,
    /// How the next scene is to be framed.
    framing: graph::Framing,
    /// `data-state` turns `ready` with the next frame.
    is_awaited: bool,
    /// It has no place in the browser's history yet.
    needs_entry: bool,
    /// Of view workers, since one last gave a panel.
    crashes: u32,

    selection: Option<Selection>,
    /// The selection came from outside the graph, which must move to show it.
    reveals_selection: bool,
    focus: Option<Focus>,
    /// The settings that go with the selection.
    selection_choices: Settings,
    attachments: Vec<choices::Attached>,
    idle_crew: Option<jobs::Crew>,
    /// The recipe and the profile that were last loaded, saved or put in a link.
    saved: Settings,
    /// The label of what a panel offers to colour the graph by.
    heat: Option<String>,
    query: String,
    found: Option<Search>,
    query_error: Option<String>,
    table: Option<(TableQuery, TablePage)>,
    editor: editing::EditorState,
    overlay: Option<(usize, Overlay)>,
    marks: Marks,
    /// The encoded panel of a comparison.
    changes: Option<JsValue>,
    tab: Tab,
}

impl Session {
    fn function(&self) -> Option<&FunctionInfo> {
        self.overview.functions.get(self.settings.view.function)
    }

    fn coloring(&self) -> Coloring {
        self.settings
            .coloring
            .or(self.function().map(FunctionInfo::default_coloring))
            .unwrap_or_default()
    }

    fn emphasis(&self) -> Emphasis {
        let details = self.focus.as_ref();
        Emphasis {
            selected: details.and_then(|details| details.unit),
            neighbors: details.map(|details| details.neighbors.clone()).unwrap_or_default(),
            values: details.map(|details| details.values.clone()).unwrap_or_default(),
            matches: self.found.as_ref().map(|found| found.units.clone()),
        }
    }
}

impl App {
    /// A callback that changes the app.
    fn on<E: 'static>(&self, change: impl Fn(&mut App, E) + Clone + 'static) -> Callback<E> {
        let scope = self.scope.clone();
        Callback::from(move |event: E| {
            let change = change.clone();
            scope.send_message(Box::new(move |app: &mut App| change(app, event)) as Change);
        })
    }

    /// Like [`App::on`], but one copy of its code serves every button.
    fn click(&self, change: impl Fn(&mut App) + 'static) -> Callback<MouseEvent> {
        self.shared_click(Rc::new(change))
    }

    fn shared_click(&self, change: Rc<dyn Fn(&mut App)>) -> Callback<MouseEvent> {
        self.on(move |app, _| change(app))
    }

    /// A function for JavaScript to call at most once.
    fn once(&self, change: impl FnOnce(&mut App, JsValue) + 'static) -> JsValue {
        Self::call_once(self.scope.clone(), Box::new(change))
    }

    fn call_once(scope: Scope<Self>, change: Reaction) -> JsValue {
        Closure::once_into_js(move |value| {
            scope.send_message(Box::new(move |app: &mut App| change(app, value)) as Change)
        })
    }

    fn style(&self) -> Style {
        Style {
            theme: self.theme,
            coloring: self.session.as_ref().map(Session::coloring).unwrap_or_default(),
        }
    }

    pub fn show_error(&mut self, message: String) {
        self.notice = Some(Notice::Error(message));
    }

    pub fn bounds_of(&self, op: u32) -> Option<Vec<f64>> {
        self.graph.bounds_of(op)
    }
}

impl Component for App {
    type Message = Change;
    type Properties = Props;

    fn create(context: &Context<Self>) -> Self {
        let mut app = Self {
            host: context.props().host.clone(),
            scope: context.link().clone(),
            graph: Graph::default(),
            theme: Theme::Light,
            attributes: Settings::default(),
            side: Default::default(),
            spare: None,
            last_id: 0,
            uses_full_worker: false,
            is_rehearsing: false,
            skips_render: false,
            opening: None,
            session: None,
            earlier: None,
            jobs: Vec::new(),
            linked: None,
            notice: None,
            menu: None,
            nodes: Nodes::default(),
        };
        app.spare = Some(app.start_client());
        app
    }

    fn update(&mut self, _: &Context<Self>, change: Change) -> bool {
        change(self);
        !std::mem::take(&mut self.skips_render)
    }

    fn view(&self, _: &Context<Self>) -> Html {
        self.page()
    }

    fn rendered(&mut self, _: &Context<Self>, is_first: bool) {
        if is_first {
            self.graph.attach(
                &self.host,
                &self.nodes.canvas,
                &self.nodes.minimap,
                self.on(App::clicked),
            );
        }
        self.graph.set_look(
            self.style(),
            self.session.as_ref().map(Session::emphasis).unwrap_or_default(),
        );
        self.graph.paint_if_awaited();
        self.start_editor();
    }
}
