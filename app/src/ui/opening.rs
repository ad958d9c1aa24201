//! Opening a file, and opening it again after its worker has crashed.

use super::choices::{TARGET, TARGETS, is_about_device};
use super::client::Client;
use super::graph::Framing;
use super::host::Worker;
use super::{App, Look, Notice, Session};
use crate::protocol::{Request, Tab};

use litelens::panel::Settings;
use litelens::workspace::{Overview, Topic, View};

#[derive(Clone)]
pub struct Source {
    pub(super) file: web_sys::Blob,
    pub(super) name: String,
    /// Where it came from: an absolute URL, or a sample's file name.
    pub(super) url: Option<String>,
    /// Which model of a bundle.
    pub(super) member: usize,
    /// A job made it from the open model, to which the user can go back.
    pub(super) is_derived: bool,
}

impl Source {
    pub fn new(file: web_sys::Blob, name: String, url: Option<String>) -> Self {
        Self { file, name, url, member: 0, is_derived: false }
    }
}

pub enum Opening {
    Fetching(String),
    Reading(Source, Client),
}

impl App {
    pub(super) fn start_client(&mut self) -> Client {
        self.last_id += 1;
        let id = self.last_id;
        let is_limited = !self.uses_full_worker;
        let on_event = self.on(move |app, event| app.hear_view_worker(id, event));
        Client::new(
            id,
            Worker::start(&self.host, if is_limited { "first" } else { "view" }, on_event),
            is_limited,
        )
    }

    /// The first frame of a model is on the screen, so the rest of LiteLens may now load.
    pub(super) fn drawn(&mut self, client: u32) {
        if self.session.as_ref().is_none_or(|session| session.client.id != client)
            || self.end_rehearsal()
        {
            return;
        }
        self.show_link(false);
        if self.opening.is_none() {
            self.host.set_state("ready", "");
        }
        self.uses_full_worker = true;
        if self.session.as_ref().is_some_and(|session| session.client.is_limited) {
            let mut client = self.start_client();
            let Some(session) = &mut self.session else { return };
            client.open(&session.source.file, session.source.member);
            client.take_over(&mut session.client);
            session.client = client;
        }
        self.session.iter_mut().for_each(|session| session.client.resume());
        self.start_side();
        self.expect_job();
    }

    pub fn fetching(&mut self, name: String) {
        self.end_rehearsal();
        self.linked.take_if(|_| self.opening.is_some());
        (self.opening, self.notice, self.menu) = (Some(Opening::Fetching(name)), None, None);
    }

    pub fn open(&mut self, mut source: Source) {
        self.end_rehearsal();
        if !self.may_leave_for(&source.name, source.is_derived) {
            return self.cancel_opening();
        }
        // A link's settings are for the model that was on its way, not for one that replaces it.
        let is_fetched = matches!(self.opening, Some(Opening::Fetching(_))) && source.url.is_some();
        self.linked.take_if(|_| self.opening.is_some() && !is_fetched);
        source.member = self.linked.as_ref().map_or(source.member, |link| link.member);
        // The small worker knows only the default target.
        let choices =
            self.linked.as_ref().map_or_else(|| self.next_choices(), |link| link.choices().clone());
        if choices.iter().any(|choice| choice != (TARGET, TARGETS[0].0)) {
            self.uses_full_worker = true;
            self.spare.take_if(|spare| spare.is_limited);
        }
        let mut client = self.spare.take().unwrap_or_else(|| self.start_client());
        client.open(&source.file, source.member);
        (self.opening, self.notice, self.menu) =
            (Some(Opening::Reading(source, client)), None, None);
        self.host.set_state("loading", "");
    }

    /// Asks first if work would be lost. With `keeps_source`, the user's own model stays.
    fn may_leave_for(&self, name: &str, keeps_source: bool) -> bool {
        let mut dropped = self.earlier.iter().chain(&self.session).skip(keeps_source.into());
        !dropped.any(|session| session.has_unsaved_work(self.linked.is_none()))
            || self.host.confirm(&format!("Open {name} and lose your unsaved edits?"))
    }

    /// What a new model starts with.
    fn next_choices(&self) -> Settings {
        let last = self.session.as_ref().map(|session| &session.settings.choices);
        let mut choices = last.unwrap_or(&self.attributes).clone();
        choices.retain(is_about_device);
        choices
    }

    pub(super) fn open_in_full_worker(&mut self) {
        self.uses_full_worker = true;
        let full = self.start_client();
        if let Some(Opening::Reading(source, client)) = &mut self.opening {
            *client = full;
            client.open(&source.file, source.member);
        }
    }

    pub(super) fn cancel_opening(&mut self) {
        self.host.cancel_fetch();
        (self.opening, self.linked) = (None, None);
        if self.session.as_ref().is_some_and(|session| session.is_awaited) {
            self.session = None;
            self.graph.clear();
        }
        self.host.set_state(if self.session.is_some() { "ready" } else { "empty" }, "cancelled");
    }

    pub fn fail_to_open(&mut self, reason: String) {
        let message = match self.opening.take() {
            Some(Opening::Reading(Source { name, .. }, _) | Opening::Fetching(name)) => {
                format!("Cannot open {name}: {reason}.")
            }
            None => reason,
        };
        self.host.set_state("error", &message);
        (self.notice, self.linked) = (Some(Notice::Error(message)), None);
    }

    pub(super) fn opened(&mut self, overview: Overview, members: Vec<String>) {
        let Some(Opening::Reading(source, mut client)) = self.opening.take() else { return };
        client.answered();
        let choices = self.next_choices();
        let settings = Look {
            view: View { function: overview.main, ..View::default() },
            choices,
            ..Look::default()
        };
        let tab = match source.url.as_deref() {
            _ if !overview.diagnostics.is_empty() => Tab::Problems,
            Some(super::markup::RUINED_SAMPLE) => Tab::Topic(Topic::Accuracy),
            _ => Tab::Model,
        };
        let editor = self
            .session
            .as_ref()
            .map(|session| session.editor.for_next_model())
            .unwrap_or_default();
        let saved = self.session.as_ref().map(|session| session.saved.clone()).unwrap_or_default();
        self.leave_jobs();
        // Where one made model leads to another, the user's own is the one to go back to.
        self.earlier = self.earlier.take().or(self.session.take()).filter(|_| source.is_derived);
        if let Some(earlier) = &mut self.earlier {
            earlier.client.end();
            earlier.editor.stop();
            earlier.idle_crew = None;
        }
        self.session = Some(Session {
            id: client.id,
            source,
            client,
            source_is_text: overview.is_text,
            wants_link: false,
            members,
            overview,
            settings,
            undo: Vec::new(),
            redo: Vec::new(),
            callers: Vec::new(),
            framing: Framing::Start,
            is_awaited: true,
            needs_entry: self.linked.is_none(),
            crashes: 0,
            selection: None,
            reveals_selection: false,
            focus: None,
            selection_choices: Default::default(),
            attachments: Vec::new(),
            idle_crew: None,
            saved,
            heat: None,
            query: String::new(),
            found: None,
            query_error: None,
            table: None,
            editor,
            overlay: None,
            marks: Default::default(),
            changes: None,
            tab,
        });
        self.session.iter_mut().for_each(Session::configure);
        if self.is_rehearsing {
            return self.refresh_function();
        }
        self.follow_attributes();
        self.hand_on_files();
        let link = self.linked.take();
        link.iter().for_each(|link| self.adopt_link(link));
        self.refresh_function();
        self.request_text();
        // The scene of so few ops comes within a frame, and one render serves both.
        const FEW_OPS: usize = 3000;
        let shown = self.session.as_ref().and_then(Session::function);
        self.skips_render = shown.is_some_and(|function| function.ops <= FEW_OPS);
    }

    /// The source and the edits are here, so a new worker can take over from one that crashed.
    pub(super) fn restart_worker(&mut self, reason: &str) {
        let Some(session) = &mut self.session else { return };
        let request = session.client.answered().map(|(request, _)| request);
        session.crashes += 1;
        // Trying again would only crash again.
        if matches!(request, Some(Request::Open(_))) || session.crashes > 2 {
            self.notice = Some(Notice::Error(format!(
                "Only the graph can be shown: {reason}. Open the file again to retry."
            )));
            return;
        }
        if session.is_awaited {
            let message = format!("Cannot draw {}: {reason}.", session.source.name);
            self.cancel_opening();
            return self.fail_to_open(message);
        }
        // Asking for the same panel again would only crash again.
        let tab = std::mem::replace(&mut session.tab, Tab::Model);
        session.selection = None;
        // So would reading the same samples or times, and their panel is where they are removed.
        if tab == Tab::Topic(Topic::Accuracy) || matches!(request, Some(Request::Configure(_))) {
            session.attachments.clear();
        }
        let blames_text = session.editor.edited_text.is_some()
            && (session.crashes > 1 || matches!(request, Some(Request::Edit(_))));
        self.reconnect();
        // The graph stays empty until the next edit.
        if let Some(session) = self.session.as_mut().filter(|_| blames_text) {
            session.client.request(Request::Edit(String::new()));
        }
        self.notice = Some(Notice::Error(format!(
            "That did not finish: {reason}. Your model, edits and settings are kept."
        )));
    }

    pub(super) fn go_back(&mut self) {
        let may_leave = self
            .earlier
            .as_ref()
            .is_some_and(|earlier| self.may_leave_for(&earlier.source.name, true));
        let Some(mut earlier) = self.earlier.take_if(|_| may_leave) else { return };
        earlier.framing = Framing::Start;
        self.leave_jobs();
        self.session = Some(earlier);
        self.reconnect();
        self.refresh_function();
        self.request_text();
        self.show_link(false);
    }

    /// Gives the session a new worker, and tells that all it must know.
    fn reconnect(&mut self) {
        let mut client = self.start_client();
        let Some(session) = &mut self.session else { return };
        client.open(&session.source.file, session.source.member);
        session
            .editor
            .edited_text
            .iter()
            .for_each(|text| client.request(Request::Edit(text.clone())));
        client.request(Request::Marks(session.marks.clone()));
        session.client = client;
        session.configure();
    }
}
