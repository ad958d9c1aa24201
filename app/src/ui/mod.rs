//! The `<lite-lens>` element's UI. It owns the source file and the edits, and only draws: all
//! work on the model is done by workers, which it can end and start again.

mod canvas;
mod client;
mod editing;
mod graph;
mod host;
mod jobs;
mod link;
mod navigation;
mod opening;
mod panels;
mod plot;
mod replies;

pub use host::Host;
pub use opening::Source;

use client::Client;
use graph::Graph;
use litelens::layout::{Coloring, Emphasis, Style, Theme};
use litelens::quant::{Distribution, ErrorReport, Scheme};
use litelens::workspace::*;
use yew::html::Scope;
use yew::prelude::*;

#[derive(PartialEq, Properties)]
pub struct Props {
    pub host: Host,
}

/// Every message is a change to make to the app.
type Change = Box<dyn FnOnce(&mut App)>;

pub struct App {
    host: Host,
    scope: Scope<Self>,
    graph: Graph,
    theme: Theme,
    /// From the element's `color-by`.
    preferred_coloring: Option<Coloring>,
    /// A started worker, so that the first file does not wait for one.
    spare: Option<Client>,
    started_workers: u32,
    /// Not until a first graph is drawn, or a model is too large for the small worker.
    uses_full_worker: bool,
    /// The open model stays until this one has been read.
    opening: Option<opening::Opening>,
    session: Option<Session>,
    job: Option<jobs::RunningJob>,
    /// A link's view, until its model is open.
    linked: Option<link::Link>,
    notice: Option<Notice>,
    menu: Option<panels::Menu>,
    nodes: Nodes,
}

#[derive(Default)]
struct Nodes {
    canvas: NodeRef,
    minimap: NodeRef,
    picker: NodeRef,
    search: NodeRef,
    editor: NodeRef,
    plots: [NodeRef; 2],
}

enum Notice {
    Error(String),
    Info(String),
    Link(String, &'static str),
}

/// What undo and the back button restore.
#[derive(Clone, Default, PartialEq)]
struct Settings {
    view: View,
    /// None chooses by the function.
    coloring: Option<Coloring>,
}

/// One open model.
struct Session {
    source: Source,
    client: Client,
    /// The file is MLIR, so its text alone is the whole model.
    source_is_text: bool,
    /// The text has been asked for, to put in a link.
    wants_link: bool,
    members: Vec<String>,
    overview: Overview,
    settings: Settings,
    undo: Vec<Settings>,
    redo: Vec<Settings>,
    /// The functions whose calls led here.
    callers: Vec<usize>,
    /// How the next scene is to be framed.
    framing: graph::Framing,
    /// `data-state` turns `ready` with the next frame.
    is_awaited: bool,
    summary: Summary,
    selection: Option<Selection>,
    /// The selection came from outside the graph, which must move to show it.
    reveals_selection: bool,
    details: Option<Details>,
    weight: Option<WeightState>,
    /// Kept from one weight to the next, but for its axis and clip.
    scheme: Scheme,
    query: String,
    found: Option<Search>,
    query_error: Option<String>,
    table: Option<(TableQuery, TablePage)>,
    editor: editing::EditorState,
    overlay: Option<(usize, Overlay)>,
    marks: Marks,
    comparison: Option<(String, Comparison)>,
    tab: panels::Tab,
}

/// The constant whose histogram or values the panel shows.
struct WeightState {
    info: WeightInfo,
    measured: Option<(Distribution, ErrorReport)>,
    is_plotted: bool,
    values: Option<TensorPage>,
    error: Option<String>,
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
        let details = self.details.as_ref();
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

    fn style(&self) -> Style {
        Style {
            theme: self.theme,
            coloring: self.session.as_ref().map(Session::coloring).unwrap_or_default(),
        }
    }

    pub fn configure(&mut self, is_dark: bool, color_by: Option<&str>) {
        self.theme = if is_dark { Theme::Dark } else { Theme::Light };
        let coloring = color_by
            .and_then(link::coloring_named)
            .map(|(coloring, _)| coloring)
            .filter(|coloring| *coloring != Coloring::Heat);
        let has_changed = std::mem::replace(&mut self.preferred_coloring, coloring) != coloring;
        if let Some(session) = &mut self.session {
            session.weight.iter_mut().for_each(|weight| weight.is_plotted = false);
            if has_changed {
                session.settings.coloring = coloring;
            }
        }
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
            preferred_coloring: None,
            spare: None,
            started_workers: 0,
            uses_full_worker: false,
            opening: None,
            session: None,
            job: None,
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
        true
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
        self.start_editor();
        if let Some(Session { weight: Some(weight), .. }) = &mut self.session
            && let (false, Some((distribution, report))) = (weight.is_plotted, &weight.measured)
            && let [Some(values), Some(errors)] = self.nodes.plots.each_ref().map(NodeRef::cast)
        {
            plot::histogram(
                &values,
                &distribution.histogram,
                report.scheme.clip,
                self.theme.accent(),
                self.theme,
            );
            plot::histogram(&errors, &report.histogram, None, self.theme.alert(), self.theme);
            weight.is_plotted = true;
        }
    }
}
