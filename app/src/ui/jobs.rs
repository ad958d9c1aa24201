//! Work for a compute worker: exports, overlays and comparisons. Ending the worker cancels it.

use super::host::{Worker, WorkerEvent};
use super::panels::Tab;
use super::{App, Notice};
use crate::protocol::{Job, Outcome, Request, Task, decode, encode, pack_scene};
use litelens::format::counted;
use litelens::layout::Coloring;
use litelens::workspace::{Metric, Overlay};
use wasm_bindgen::prelude::*;

pub struct RunningJob {
    id: u32,
    /// The file that it writes or reads.
    pub name: String,
    pub verb: &'static str,
    pub written: f64,
    function: usize,
    /// The edits that finishing it saves.
    saves: Option<String>,
    _worker: Worker,
}

impl App {
    fn start_job(&mut self, task: Task, verb: &'static str, name: String, extras: Vec<JsValue>) {
        let Some(session) = &self.session else { return };
        self.started_workers += 1;
        let id = self.started_workers;
        let worker = Worker::start(
            &self.host,
            "compute",
            self.on(move |app, event| app.hear_compute_worker(id, event)),
        );
        let edited_text = session.editor.edited_text.clone();
        let saves = edited_text.clone().filter(|_| matches!(task, Task::Export(_)));
        let extras = [vec![session.source.file.clone().into()], extras].concat();
        worker.send(&encode(&Job { member: session.source.member, edited_text, task }, &extras));
        self.job = Some(RunningJob {
            id,
            name,
            verb,
            written: 0.0,
            function: session.settings.view.function,
            saves,
            _worker: worker,
        });
        (self.menu, self.notice) = (None, None);
    }

    fn file_name(&self, ending: &str) -> String {
        format!(
            "{}{ending}",
            self.session.as_ref().map_or("model", |session| session.source.stem())
        )
    }

    pub(super) fn export(&mut self, task: Task, ending: &str) {
        self.start_job(task, "write", self.file_name(ending), Vec::new());
    }

    pub(super) fn export_svg(&mut self) {
        let scene = self.graph.scene();
        self.start_job(
            Task::Svg(scene.legend.clone(), self.style()),
            "write",
            self.file_name(".svg"),
            pack_scene(&scene),
        );
    }

    pub(super) fn export_png(&mut self) {
        self.menu = None;
        match super::canvas::picture(&self.graph.scene(), self.style()) {
            Some(canvas) => self.host.save(&canvas, &self.file_name(".png")),
            None => {
                self.notice = Some(Notice::Error(
                    "This graph is too large for a readable PNG. Close some groups, or export SVG."
                        .into(),
                ))
            }
        }
    }

    /// Asks for a second file, and starts the task with it.
    pub(super) fn pick_for(&mut self, task: fn(usize) -> Task) {
        let picked = self.on(move |app, file: web_sys::File| {
            let function = app.session.as_ref().map_or(0, |session| session.settings.view.function);
            app.start_job(task(function), "read", file.name(), vec![file.into()]);
        });
        self.host.pick_file(&Closure::once_into_js(move |file| picked.emit(file)));
        self.menu = None;
    }

    fn hear_compute_worker(&mut self, id: u32, event: WorkerEvent) {
        let Some(mut job) = self.job.take_if(|job| job.id == id) else { return };
        let Some(session) = &mut self.session else { return };
        let (outcome, extras) = match event {
            WorkerEvent::Message(message) => decode(&message),
            WorkerEvent::Crash(reason) => (Outcome::Failed(reason), Vec::new()),
            WorkerEvent::Progress(written) => {
                job.written = written;
                self.job = Some(job);
                return;
            }
        };
        match outcome {
            Outcome::Failed(reason) => {
                self.notice =
                    Some(Notice::Error(format!("Cannot {} {}: {reason}.", job.verb, job.name)))
            }
            Outcome::File => {
                self.host.save(&extras[0], &job.name);
                session.editor.is_unsaved &= job.saves != session.editor.edited_text;
            }
            Outcome::Overlay(overlay) => {
                self.notice = Some(Notice::Info(describe(&job.name, &overlay)));
                session.overlay = Some((job.function, overlay));
                self.color_by_overlay(0);
            }
            Outcome::Comparison(mut comparison) => {
                session.marks.changes = std::mem::take(&mut comparison.changes);
                (session.comparison, session.tab) = (Some((job.name, comparison)), Tab::Changes);
                self.send_marks();
                self.change_settings(|settings| settings.coloring = Some(Coloring::Change));
            }
        }
    }

    pub(super) fn color_by_overlay(&mut self, column: usize) {
        let Some(session) = &mut self.session else { return };
        let Some((function, overlay)) = &session.overlay else { return };
        session.marks.numbers = vec![Vec::new(); function + 1];
        (session.marks.label, session.marks.numbers[*function]) = overlay.columns[column].clone();
        self.send_marks();
        self.change_settings(|settings| {
            (settings.coloring, settings.view.metric) =
                (Some(Coloring::Heat), Some(Metric::Overlay))
        });
    }

    fn send_marks(&mut self) {
        if let Some(session) = &mut self.session {
            session.client.request(Request::Marks(session.marks.clone()));
            self.refresh_function();
        }
    }
}

fn describe(name: &str, overlay: &Overlay) -> String {
    let matched = format!("{name}: {} matched an op", counted(overlay.matched as u64, "row"));
    match overlay.unmatched.first() {
        Some(first) => {
            format!("{matched}, and {} did not, such as `{first}`.", overlay.unmatched.len())
        }
        None => format!("{matched}."),
    }
}
