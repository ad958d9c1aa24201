//! The view as a URL fragment, which a browser never sends to a server. `docs/page.md` has the keys.

use super::attributes::{TABS, tab_named};
use super::choices::TARGET;
use super::graph::Framing;
use super::{App, Look, Notice, Session, Source};
use crate::protocol::Tab;
use litelens::layout::{Camera, Coloring, Grouping};
use litelens::panel::Settings;
use litelens::workspace::{Metric, Selection, View};
use web_sys::UrlSearchParams;

const VERSION: &str = "1";
/// Before the key of a panel's setting.
const CHOICE: &str = "set.";
/// Longer links break in mail and chat programs.
const MOST_TEXT_BYTES: usize = 16_000;

/// Each with its name in links and in `color-by`, and its label.
pub const COLORINGS: [(&str, &str, Coloring, Option<Metric>); 4] = [
    ("device", "Device", Coloring::Device, None),
    ("type", "Inference type", Coloring::Precision, None),
    ("macs", "Work (MACs)", Coloring::Heat, Some(Metric::MultiplyAccumulates)),
    ("size", "Weight size", Coloring::Heat, Some(Metric::WeightBytes)),
];
pub const GROUPINGS: [(&str, &str, Grouping); 3] = [
    ("none", "Regions only", Grouping::None),
    ("scope", "Name scope", Grouping::Scope),
    ("partition", "Partition", Grouping::Partition),
];

pub fn coloring_named(name: &str) -> Option<(Coloring, Option<Metric>)> {
    COLORINGS.iter().find(|row| row.0 == name).map(|row| (row.2, row.3))
}

pub struct Link {
    pub member: usize,
    settings: Look,
    has_function: bool,
    op: Option<u32>,
    camera: Option<Camera>,
    query: String,
    shows_editor: bool,
    shows_table: bool,
    tab: Option<Tab>,
    /// It was copied, and so holds every setting. The address bar holds only the target.
    is_shared: bool,
}

impl Link {
    pub fn choices(&self) -> &Settings {
        &self.settings.choices
    }

    fn parse(parameters: &UrlSearchParams) -> Self {
        let text = |key| parameters.get(key).unwrap_or_default();
        let numbers = |key| {
            text(key).split('_').filter_map(|number| number.parse().ok()).collect::<Vec<i32>>()
        };
        let number = |key| numbers(key).first().and_then(|&number| u32::try_from(number).ok());
        let color = coloring_named(&text("color"));
        let mut view = View {
            function: number("function").unwrap_or(0) as usize,
            grouping: GROUPINGS.iter().find(|row| row.0 == text("group")).map(|row| row.2),
            all_open: number("open").map(|open| open == 1),
            toggled: Vec::new(),
            metric: color.and_then(|(_, metric)| metric),
        };
        numbers("toggled").into_iter().for_each(|unit| view.toggle(unit as u32));
        let camera = match *numbers("camera") {
            [x, y, zoom] if zoom > 0 => {
                Some(Camera { x: x.into(), y: y.into(), zoom: f64::from(zoom) / 1e6 })
            }
            _ => None,
        };
        let mut choices = Settings::default();
        for key in parameters.keys().into_iter().flatten().filter_map(|key| key.as_string()) {
            if let Some(name) = key.strip_prefix(CHOICE) {
                choices.set(name, &parameters.get(&key).unwrap_or_default());
            }
        }
        Self {
            tab: tab_named(&text("panel")),
            is_shared: camera.is_some(),
            member: number("model").unwrap_or(0) as usize,
            settings: Look {
                view,
                coloring: color.map(|(coloring, _)| coloring),
                column: 0,
                choices,
            },
            has_function: parameters.has("function"),
            op: number("op"),
            camera,
            query: text("search"),
            shows_editor: parameters.has("source"),
            shows_table: parameters.has("table"),
        }
    }
}

impl App {
    /// A shared link also has the camera, the search and every setting.
    fn fragment(&self, is_shared: bool, text: Option<&str>) -> Option<String> {
        let (session, parameters) = (self.session.as_ref()?, UrlSearchParams::new().ok()?);
        let (view, url) = (&session.settings.view, session.source.url.as_deref());
        let joined = |numbers: &mut dyn Iterator<Item = i32>| {
            Some(numbers.map(|number| number.to_string()).collect::<Vec<_>>().join("_"))
                .filter(|text| !text.is_empty())
        };
        let number =
            |number: Option<usize>| joined(&mut number.into_iter().map(|number| number as i32));
        let flag = |is_set: bool| number(is_set.then_some(1));
        let (camera, shared) = (self.graph.camera(), is_shared.then_some(()));
        let entries = [
            ("v", Some(VERSION.into())),
            (
                if url.is_some_and(|url| url.contains("://")) { "src" } else { "sample" },
                url.filter(|_| text.is_none()).map(str::to_owned),
            ),
            ("model", number(Some(session.source.member).filter(|&member| member > 0))),
            (
                "function",
                number(Some(view.function).filter(|&function| function != session.overview.main)),
            ),
            (
                "color",
                COLORINGS
                    .iter()
                    .find(|row| (Some(row.2), row.3) == (session.settings.coloring, view.metric))
                    .map(|row| row.0.into()),
            ),
            (
                "group",
                GROUPINGS.iter().find(|row| Some(row.2) == view.grouping).map(|row| row.0.into()),
            ),
            ("open", number(view.all_open.map(usize::from))),
            ("toggled", joined(&mut view.toggled.iter().map(|&unit| unit as i32))),
            ("op", number(session.focus.as_ref().and_then(|focus| focus.op).map(|op| op as usize))),
            ("source", flag(session.editor.is_shown)),
            ("table", flag(session.table.is_some())),
            ("search", shared.map(|_| session.query.clone()).filter(|query| !query.is_empty())),
            (
                "camera",
                shared.and_then(|_| {
                    joined(
                        &mut [camera.x, camera.y, camera.zoom * 1e6]
                            .into_iter()
                            .map(|part| part.round() as i32),
                    )
                }),
            ),
            (
                "panel",
                shared.and(TABS.iter().find(|row| row.2 == session.tab)).map(|row| row.0.into()),
            ),
            ("text", text.map(str::to_owned)),
        ];
        entries
            .iter()
            .filter_map(|(key, value)| Some((key, value.as_ref()?)))
            .for_each(|(key, value)| parameters.append(key, value));
        for (key, value) in session.settings.choices.iter() {
            if is_shared || key == TARGET {
                parameters.append(&format!("{CHOICE}{key}"), value);
            }
        }
        Some(parameters.to_string().into())
    }

    /// The address bar never gets a model's text or names: browsers sync their history.
    pub(super) fn show_link(&mut self, is_new_entry: bool) {
        if let (Some(fragment), Some(session)) = (self.fragment(false, None), &mut self.session) {
            let is_first = std::mem::take(&mut session.needs_entry);
            self.host.show_link(&fragment, is_new_entry || is_first, session.id);
        }
    }

    pub(super) fn copy_link(&mut self) {
        let Some(session) = &mut self.session else { return };
        let is_own_text = session.source.url.is_none() || session.editor.edited_text.is_some();
        let size = session
            .editor
            .edited_text
            .as_ref()
            .map_or(session.source.file.size() as usize, String::len);
        if is_own_text && session.source_is_text && size <= MOST_TEXT_BYTES {
            session.wants_link = true;
            return session.client.request(crate::protocol::Request::Text);
        }
        let note = match (&session.source.url, is_own_text) {
            (_, false) => "It opens this model and this view.",
            (Some(_), true) => "It opens the model without your edits. Export to keep those.",
            (None, true) => "It holds the view but not the model, so send the file too.",
        };
        self.share(None, note);
    }

    pub(super) fn share(&mut self, text: Option<&str>, note: &'static str) {
        self.session
            .iter_mut()
            .for_each(|session| session.saved = session.settings.choices.clone());
        self.notice = self
            .fragment(true, text)
            .map(|fragment| Notice::Link(self.host.copy_link(&fragment), note));
    }

    /// `session` is the one that put it in the browser's history, if any did.
    pub fn follow_link(&mut self, fragment: &str, session: Option<u32>) {
        self.end_rehearsal();
        let Some(parameters) =
            UrlSearchParams::new_with_str(fragment).ok().filter(|parameters| parameters.has("v"))
        else {
            return;
        };
        if parameters.get("v").as_deref() != Some(VERSION) {
            return self.fail_to_open("This link is from a newer LiteLens.".into());
        }
        let (link, sample) = (Link::parse(&parameters), parameters.get("sample"));
        let (url, text) = (sample.clone().or(parameters.get("src")), parameters.get("text"));
        if self.earlier.as_ref().is_some_and(|earlier| Some(earlier.id) == session) {
            return self.go_back();
        }
        // Local files have no address to tell them apart.
        let is_open = |Session { id, source, .. }: &Session| {
            (&text, &source.url, source.member) == (&None, &url, link.member)
                && (url.is_some() || session.is_none_or(|session| session == *id))
        };
        if self.session.as_ref().is_some_and(is_open) {
            return self.adopt_link(&link);
        }
        if text.is_some() || url.is_some() {
            self.host.cancel_fetch();
            self.opening = None;
        }
        self.linked = Some(link);
        match (
            text.and_then(|text| {
                web_sys::Blob::new_with_str_sequence(&js_sys::Array::of1(&text.into())).ok()
            }),
            url,
        ) {
            (Some(file), _) => self.open(Source::new(file, "linked.mlir".into(), None)),
            (_, Some(url)) => self.host.fetch_model(&url, sample.is_some()),
            _ => {
                self.notice = Some(Notice::Info(
                    "This link holds a view but no model. Open the model's file to see it.".into(),
                ))
            }
        }
    }

    pub(super) fn adopt_link(&mut self, link: &Link) {
        let Some(session) = &self.session else { return };
        let mut settings = link.settings.clone();
        if !link.has_function || settings.view.function >= session.overview.functions.len() {
            settings.view.function = session.overview.main;
        }
        if !link.is_shared {
            settings.choices = session.settings.choices.clone();
            settings.choices.set(TARGET, "");
            link.choices().iter().for_each(|(key, value)| settings.choices.set(key, value));
        }
        // A link for the open model replaces the user's settings, which must not be lost.
        let replaced = session.settings.clone();
        let is_loss = !session.is_awaited && link.is_shared && replaced.choices != settings.choices;
        self.apply_settings(settings);
        let Some(session) = &mut self.session else { return };
        session.undo.extend(is_loss.then_some(replaced));
        session.deselect(&self.host);
        link.choices().iter().for_each(|(key, value)| session.saved.set(key, value));
        link.camera.into_iter().for_each(|camera| session.framing = Framing::At(camera));
        if link.is_shared || !link.query.is_empty() {
            session.query = link.query.clone();
        }
        session.editor.is_shown = link.shows_editor;
        session.table = link.shows_table.then(Default::default);
        if let Some(op) = link.op {
            (session.selection, session.reveals_selection, session.tab) =
                (Some(Selection::Op(op)), link.camera.is_none(), Tab::Op);
        }
        session.tab = link.tab.unwrap_or(session.tab);
        self.refresh_function();
        self.request_text();
    }
}
