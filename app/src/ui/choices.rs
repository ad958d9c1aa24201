//! What the panels' controls do: they change settings, attach files and start jobs.

use super::host::SidePanel;
use super::{App, Notice, Session, Source};
use crate::protocol::{Command, Request, Setup, Tab, decode};
use js_sys::Array;
use litelens::layout::Coloring;
use litelens::panel::{Action, SAMPLES, Settings};
use litelens::place::BUILT_IN;
use litelens::workspace::plan::Target;
pub use litelens::workspace::plan::keys::{PROFILE, TARGET};
use litelens::workspace::quantize::RECIPE;
use litelens::workspace::{Metric, Selection, Topic};
use wasm_bindgen::prelude::*;

/// Each with its label. The first is the default. It is a constant, so that the profiles themselves
/// stay out of the first download.
pub const TARGETS: [(&str, &str); BUILT_IN.len() + 1] = {
    let [gpu, xnnpack, nnapi, edge_tpu, ethos] = BUILT_IN;
    [
        (gpu.0, "GPU"),
        (xnnpack.0, "XNNPACK"),
        (nnapi.0, "NNAPI"),
        (edge_tpu.0, "Edge TPU"),
        (ethos.0, "Ethos-U55"),
        (Target::TAC, "TAC"),
    ]
};

/// These are about a device, so they stay for the next model.
pub fn is_about_device(key: &str) -> bool {
    key == TARGET || key == PROFILE
}

#[derive(Clone)]
pub struct Attached {
    key: String,
    name: String,
    id: u32,
    file: JsValue,
    /// A job made it from the model, so an edit outdates it.
    pub is_derived: bool,
}

type OnCommand = Closure<dyn Fn(Array)>;

/// The side panel's app, and the last panel that it was given.
#[derive(Default)]
pub struct Side {
    running: Option<(SidePanel, OnCommand)>,
    panel: Option<JsValue>,
    /// A control that is dragged or typed in makes one step of undo.
    pub last_entered: String,
    /// A model that is being opened, with the files and the tab that it is to get.
    handed_on: Option<(web_sys::Blob, Vec<Attached>, Tab)>,
}

impl Drop for Side {
    fn drop(&mut self) {
        self.running.iter().for_each(|(panel, _)| panel.destroy());
    }
}

impl Session {
    pub(super) fn setup(&self) -> (Setup, Vec<JsValue>) {
        let mut settings = self.settings.choices.clone();
        self.selection_choices.iter().for_each(|(key, value)| settings.set(key, value));
        let named = |file: &Attached| (file.key.clone(), file.name.clone(), file.id);
        let attachments = self.attachments.iter().map(named).collect();
        let files = self.attachments.iter().map(|attached| attached.file.clone()).collect();
        let member =
            self.members.get(self.source.member).filter(|_| self.members.len() > 1).cloned();
        (Setup { file_name: self.source.name.clone(), member, settings, attachments }, files)
    }

    /// All that the user has chosen that a job's result can depend on.
    pub(super) fn chosen(&self) -> (Settings, Vec<u32>) {
        let own = self.attachments.iter().filter(|file| !file.is_derived);
        (self.settings.choices.clone(), own.map(|file| file.id).collect())
    }

    /// A profile alone is no loss where it stays for the next model.
    pub(super) fn has_unsaved_work(&self, keeps_profile: bool) -> bool {
        let is_unsaved = |key| {
            self.settings.choices.get(key).is_some_and(|text| Some(text) != self.saved.get(key))
        };
        self.editor.is_unsaved || is_unsaved(RECIPE) || (!keeps_profile && is_unsaved(PROFILE))
    }

    pub(super) fn configure(&mut self) {
        let (setup, files) = self.setup();
        self.client.configure(setup, files);
        self.request_panel();
    }

    pub(super) fn request_panel(&mut self) {
        if self.tab != Tab::Changes {
            self.client.request(Request::Panel(
                self.tab,
                self.settings.view.clone(),
                self.selection,
            ));
        }
    }

    pub(super) fn forget_selection_choices(&mut self) {
        if std::mem::take(&mut self.selection_choices) != Settings::default() {
            self.configure();
        }
    }
}

impl App {
    pub(super) fn show_tab(&mut self, tab: Tab) {
        let Some(session) = self.session.as_mut().filter(|session| session.tab != tab) else {
            return;
        };
        session.tab = tab;
        session.request_panel();
        self.nodes
            .panel
            .cast::<web_sys::Element>()
            .iter()
            .for_each(|panel| panel.set_scroll_top(0));
        if let (Tab::Changes, Some(changes)) = (tab, session.changes.clone()) {
            self.show_panel(Some(changes), true);
        }
        self.expect_job();
    }

    /// With None, draws the last one again.
    pub(super) fn show_panel(&mut self, panel: Option<JsValue>, is_current: bool) {
        self.side.panel = panel.or(self.side.panel.take());
        self.start_side();
        if let (Some((side, _)), Some(panel)) = (&self.side.running, &self.side.panel) {
            side.show(panel, is_current, self.is_dark());
        }
    }

    pub(super) fn start_side(&mut self) {
        if let (None, Some(parent)) = (&self.side.running, self.nodes.panel.cast()) {
            let heard = self.on(|app, message: Array| app.obey(decode(&message).0));
            let on_command = Closure::new(move |message| heard.emit(message));
            self.side.running =
                Some((self.host.start_side(&parent, on_command.as_ref()), on_command));
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Act(action) => self.act(vec![action]),
            Command::Enter(key, value, is_continuous) => {
                let is_repeat = is_continuous && self.side.last_entered == key;
                self.choose(&[(key.clone(), value)], is_repeat);
                self.side.last_entered = key;
            }
            Command::Attach { key, accept, multiple } => {
                let picked = self.once(move |app, files| app.attach_files(&key, &files));
                self.host.pick_files(&accept, multiple, &picked);
            }
            Command::Load { key, accept } => {
                let read = self.once(move |app, text| {
                    app.choose(&[(key.clone(), text.as_string().unwrap_or_default())], false);
                    app.note_saved(&key);
                });
                self.host.pick_text(&accept, &read);
            }
        }
    }

    fn act(&mut self, mut actions: Vec<Action>) {
        while !actions.is_empty() {
            match actions.remove(0) {
                Action::All(first) => actions = [first, actions].concat(),
                Action::Set(changes) => self.choose(&changes, false),
                Action::GoTo { function, op } => {
                    self.show_function(function, false);
                    self.select(Selection::Op(op), true);
                }
                Action::Call(function) => self.show_function(function, true),
                Action::ShowLine(line) => self.show_problem(line),
                Action::Show(topic) => self.show_tab(Tab::Topic(topic)),
                Action::Color => self.change_settings(|settings| {
                    (settings.coloring, settings.view.metric) =
                        (Some(Coloring::Heat), Some(Metric::Panel))
                }),
                Action::Save { key, name, text } => {
                    self.note_saved(&key);
                    self.host.save(&text.into(), &name);
                }
                Action::Run(jobs) => self.run_jobs(jobs),
                Action::OpenBeside(key) => {
                    let picked = self.once(move |app, files| {
                        app.open_beside(key, files.unchecked_ref::<Array>().get(0).unchecked_into())
                    });
                    self.host.pick_files("", false, &picked);
                }
                Action::AttachSamples(samples) => {
                    let names: Array =
                        samples.iter().map(|(_, name)| JsValue::from(name)).collect();
                    let fetched = self.once(move |app, files| {
                        for ((key, _), file) in
                            samples.iter().zip(files.unchecked_ref::<Array>().iter())
                        {
                            app.attach_files(key, &Array::of1(&file));
                        }
                        app.act(actions);
                    });
                    return self.host.fetch_samples(&names, &fetched);
                }
            }
        }
    }

    fn note_saved(&mut self, key: &str) {
        if let Some(Session { saved, settings, .. }) = &mut self.session {
            saved.set(key, settings.choices.get(key).unwrap_or_default());
        }
    }

    pub(super) fn choose(&mut self, changes: &[(String, String)], is_repeat: bool) {
        self.side.last_entered.clear();
        let Some(session) = &mut self.session else { return };
        let mut settings = session.settings.clone();
        for (key, value) in changes {
            let is_brief = key.starts_with(Settings::OF_SELECTION);
            let choices =
                if is_brief { &mut session.selection_choices } else { &mut settings.choices };
            choices.set(key, value);
            session.attachments.retain(|attached| attached.key != *key);
        }
        // Applying new settings tells the worker everything, so it need not be told twice.
        let is_told = settings.choices != session.settings.choices;
        if is_repeat && session.redo.is_empty() && !session.undo.is_empty() {
            self.apply_settings(settings);
            self.show_link(false);
        } else {
            self.change_settings(|current| *current = settings);
        }
        if !is_told {
            self.session.iter_mut().for_each(Session::configure);
        }
    }

    fn open_beside(&mut self, key: String, other: web_sys::File) {
        let Some(Session { source, attachments, tab, .. }) = &self.session else { return };
        self.last_id += 1;
        let (name, file) = (source.name.clone(), source.file.clone().into());
        let mut files = vec![Attached { key, name, id: self.last_id, file, is_derived: false }];
        files.extend(attachments.iter().filter(|file| !file.is_derived).cloned());
        self.side.handed_on = Some((other.clone().into(), files, *tab));
        self.open(Source::new(other.clone().into(), other.name(), None));
    }

    /// For a model that has just been opened.
    pub(super) fn hand_on_files(&mut self) {
        if let (Some((model, files, tab)), Some(session)) =
            (self.side.handed_on.take(), &mut self.session)
            && model == session.source.file
        {
            (session.attachments, session.tab) = (files, tab);
            session.configure();
        }
    }

    /// Inputs that were dropped on the page.
    pub fn attach_samples(&mut self, files: &JsValue) {
        if self.session.is_none() {
            let message = "Open a model first. Then drop its sample inputs here.";
            self.notice = Some(Notice::Error(message.into()));
        }
        self.attach_files(SAMPLES, files);
        self.show_tab(Tab::Topic(Topic::Accuracy));
    }

    fn attach_files(&mut self, key: &str, files: &JsValue) {
        let named = |file: JsValue| (file.unchecked_ref::<web_sys::File>().name(), file);
        self.attach(key, files.unchecked_ref::<Array>().iter().map(named).collect(), false);
        self.expect_job();
    }

    pub(super) fn attach(&mut self, key: &str, files: Vec<(String, JsValue)>, is_derived: bool) {
        let Some(session) = &mut self.session else { return };
        session.attachments.retain(|attached| attached.key != key);
        for (name, file) in files {
            self.last_id += 1;
            session.attachments.push(Attached {
                key: key.into(),
                name,
                id: self.last_id,
                file,
                is_derived,
            });
        }
        session.configure();
    }
}
