//! Work for compute workers. Each job has its own, and ending them cancels it.

use super::host::{Worker, WorkerEvent};
use super::markup::Menu;
use super::{App, Notice, Session, Source};
use crate::protocol::{Job, MOST_BYTES_KEPT_OPEN, Outcome, Tab, Task, decode, encode, pack_scene};
use litelens::format::scaled;
use litelens::panel::{self, Output, Settings, renamed};
use litelens::workspace::{Format, Topic};
use wasm_bindgen::prelude::*;

/// Compute workers with the model open, and the id that their replies carry.
pub struct Crew(u32, Vec<Worker>);

pub struct RunningJob {
    /// Such as "Writing model.mlir".
    label: String,
    /// What a failure's message starts with.
    failure: String,
    output: Option<Output>,
    crew: Crew,
    /// By part: its progress, and its result.
    parts: Vec<(f64, Option<JsValue>)>,
    following: Vec<panel::Job>,
    function: usize,
    /// The edits that finishing it saves.
    saves: Option<String>,
    /// The settings and files that it was started with. None once its model has been closed.
    chosen: Option<(Settings, Vec<u32>)>,
}

impl RunningJob {
    pub fn id(&self) -> u32 {
        self.crew.0
    }

    /// Whether it has yet to make what `other` makes, so that only one result could stay.
    fn rivals(&self, other: &panel::Job) -> bool {
        let mut outputs = self.output.iter().chain(self.following.iter().map(|job| &job.output));
        outputs.any(|output| match (output, &other.output) {
            (Output::Download(_), _) => false,
            (own, theirs) => own == theirs,
        })
    }

    /// A part reports the share that is done or, if it cannot tell, the bytes that it has written.
    pub fn status(&self) -> String {
        let mean = self.parts.iter().map(|part| part.0).sum::<f64>() / self.parts.len() as f64;
        match mean {
            0.0 => format!("{}…", self.label),
            ..=1.0 => format!("{}: {}%", self.label, (100.0 * mean) as u32),
            _ => format!("{}: {} so far…", self.label, scaled(mean as u64, "B")),
        }
    }
}

impl App {
    /// `extras` come after the model's file and its attachments.
    fn start_job(&mut self, mut job: RunningJob, task: &dyn Fn(usize) -> Task, extras: &[JsValue]) {
        self.assign(&mut job.crew, job.parts.len(), task, extras);
        // A job keeps its line from one stage to the next.
        let place = self.jobs.partition_point(|other| other.id() < job.id());
        self.jobs.insert(place, job);
    }

    /// The open model is giving way to another. Only a download is of use after that.
    pub(super) fn leave_jobs(&mut self) {
        for mut job in std::mem::take(&mut self.jobs) {
            if matches!(job.output, Some(Output::Download(_))) {
                (job.chosen, job.saves, job.following) = Default::default();
                self.jobs.push(job);
            } else {
                let message = format!("{} was stopped, since another model opened.", job.label);
                self.notice = Some(Notice::Info(message));
            }
        }
    }

    fn assign(
        &self,
        Crew(id, workers): &mut Crew,
        parts: usize,
        task: &dyn Fn(usize) -> Task,
        extras: &[JsValue],
    ) {
        for part in workers.len()..parts {
            let id = *id;
            let on_event = self.on(move |app, event| app.hear_compute_worker(id, part, event));
            workers.push(Worker::start(&self.host, "compute", on_event));
        }
        let Some(session) = &self.session else { return };
        for (part, worker) in workers.iter().enumerate().take(parts) {
            let (setup, attached) = session.setup();
            let files = [&[session.source.file.clone().into()], &attached[..], extras].concat();
            let (member, edited_text) = (session.source.member, session.editor.edited_text.clone());
            worker.send(&encode(&Job { member, edited_text, setup, task: task(part) }, &files));
        }
    }

    fn take_crew(&mut self) -> Crew {
        self.last_id += 1;
        let idle = self.session.as_mut().and_then(|session| session.idle_crew.take());
        idle.unwrap_or(Crew(self.last_id, Vec::new()))
    }

    fn keep_crew(&mut self, crew: Crew) {
        let is_small =
            |session: &&mut Session| session.source.file.size() as u64 <= MOST_BYTES_KEPT_OPEN;
        if let Some(session) = self.session.as_mut().filter(is_small) {
            session.idle_crew = Some(crew);
        }
    }

    /// Starts workers while the user reads a panel or a menu, so that its first job need not wait.
    pub(super) fn expect_job(&mut self) {
        let Some(session) = &self.session else { return };
        let topic = match session.tab {
            Tab::Topic(topic @ (Topic::Quantize | Topic::Accuracy)) => Some(topic),
            _ if self.menu == Some(Menu::Export) => None,
            _ => return,
        };
        let size = session.source.file.size();
        let is_fed = topic == Some(Topic::Accuracy) && !session.attachments.is_empty();
        let parts = if is_fed { self.host.worker_count(size) } else { 1 };
        if self.jobs.is_empty() && size as u64 <= MOST_BYTES_KEPT_OPEN {
            let mut crew = self.take_crew();
            self.assign(&mut crew, parts, &|_| Task::Open(topic), &[]);
            self.keep_crew(crew);
        }
    }

    fn new_job(&mut self, label: String, failure: String, output: Option<Output>) -> RunningJob {
        self.notice = None;
        RunningJob {
            label,
            failure,
            output,
            crew: self.take_crew(),
            parts: vec![(0.0, None)],
            following: Vec::new(),
            function: self.session.as_ref().map_or(0, |session| session.settings.view.function),
            saves: None,
            chosen: self.session.as_ref().map(Session::chosen),
        }
    }

    /// A job that is making the same goes on, unless the user's choices have outdated it.
    pub(super) fn run_jobs(&mut self, following: Vec<panel::Job>) {
        let chosen = self.session.as_ref().map(Session::chosen);
        let is_rival = |job: &RunningJob| following.iter().any(|next| job.rivals(next));
        self.jobs.retain(|job| job.chosen == chosen || !is_rival(job));
        if self.jobs.iter().any(is_rival) {
            return;
        }
        let job = self.new_job(String::new(), String::new(), None);
        self.run_next(RunningJob { following, ..job });
    }

    fn run_next(&mut self, mut job: RunningJob) {
        if job.following.is_empty() {
            if job.chosen.is_some() {
                self.keep_crew(job.crew);
            }
            return;
        }
        let panel::Job { name, label, output } = job.following.remove(0);
        let size = self.session.as_ref().map_or(0.0, |session| session.source.file.size());
        let parts =
            if matches!(output, Output::AttachParts(_)) { self.host.worker_count(size) } else { 1 };
        (job.failure, job.parts) = (format!("{label} failed"), vec![(0.0, None); parts]);
        let is_text = matches!(output, Output::Set(_));
        (job.label, job.output) = (label, Some(output));
        let function = job.function;
        let op = self.session.as_ref().and_then(|session| session.focus.as_ref()?.op);
        self.start_job(
            job,
            &|part| Task::Run { name: name.clone(), function, op, part: (part, parts), is_text },
            &[],
        );
    }

    fn file_name(&self, ending: &str) -> String {
        renamed(self.session.as_ref().map_or("model", |session| &session.source.name), ending)
    }

    pub(super) fn export(&mut self, task: Task, ending: &str) {
        let name = self.file_name(ending);
        self.menu = None;
        // Printing would drop the user's comments, and refuse a text with errors.
        if let Some(Session { source_is_text: true, editor, .. }) = &mut self.session
            && let (Task::Export(Format::Mlir), Some(text)) = (&task, &editor.edited_text)
        {
            editor.is_unsaved = false;
            return self.host.save(&text.into(), &name);
        }
        let (label, failure) = (format!("Writing {name}"), format!("Cannot write {name}"));
        let mut job = self.new_job(label, failure, Some(Output::Download(name)));
        let edits = self.session.as_ref().and_then(|session| session.editor.edited_text.clone());
        job.saves = edits.filter(|_| matches!(task, Task::Export(_)));
        let extras = if matches!(task, Task::Svg(..)) {
            pack_scene(&self.graph.scene())
        } else {
            Vec::new()
        };
        self.start_job(job, &|_| task.clone(), &extras);
    }

    pub(super) fn export_svg(&mut self) {
        self.export(Task::Svg(self.graph.scene().legend.clone(), self.style()), ".svg");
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

    /// Asks for a second file, and starts the task for the function and the file's name.
    pub(super) fn pick_for(&mut self, task: fn(usize, String) -> Task) {
        let picked = self.once(move |app, files| {
            let file: web_sys::File =
                files.unchecked_ref::<js_sys::Array>().get(0).unchecked_into();
            let name = file.name();
            let job = app.new_job(format!("Reading {name}"), format!("Cannot read {name}"), None);
            let task = task(job.function, name);
            app.start_job(job, &|_| task.clone(), &[file.into()]);
        });
        self.host.pick_files("", false, &picked);
        self.menu = None;
    }

    fn hear_compute_worker(&mut self, id: u32, part: usize, event: WorkerEvent) {
        if let (Some(session), WorkerEvent::Crash(_)) = (&mut self.session, &event) {
            session.idle_crew.take_if(|crew| crew.0 == id);
        }
        let Some(place) = self.jobs.iter().position(|job| job.id() == id) else { return };
        let (outcome, mut extras) = match event {
            WorkerEvent::Message(message) => decode(&message),
            WorkerEvent::Crash(reason) => (Outcome::Failed(reason), Vec::new()),
            WorkerEvent::Progress(done) => {
                if let Some(part) = self.jobs[place].parts.get_mut(part) {
                    part.0 = done;
                }
                return;
            }
        };
        let mut job = self.jobs.remove(place);
        match outcome {
            Outcome::Opened => self.jobs.insert(place, job),
            Outcome::Failed(reason) => {
                self.notice = Some(Notice::Error(format!("{}: {reason}.", job.failure)))
            }
            Outcome::File => {
                job.parts[part] = (1.0, extras.pop());
                match job.parts.iter().map(|part| part.1.clone()).collect() {
                    Some(results) => self.deliver(job, results),
                    None => self.jobs.insert(place, job),
                }
            }
            Outcome::Text(text) => {
                if let Some(Output::Set(key)) = job.output.take() {
                    self.choose(&[(key, text)], false);
                }
                self.run_next(job);
            }
            Outcome::Overlay(name, overlay) => self.show_overlay(&name, job.function, overlay),
            Outcome::Compared(changes) => self.show_changes(changes, extras.pop()),
        }
    }

    fn deliver(&mut self, mut job: RunningJob, mut files: Vec<JsValue>) {
        match job.output.take() {
            Some(Output::Download(name)) => {
                self.host.save(&files[0], &name);
                if let Some(Session { editor, .. }) = &mut self.session {
                    editor.is_unsaved &= job.saves != editor.edited_text;
                }
            }
            // The user has chosen another file since.
            Some(Output::Open(_)) if self.opening.is_some() => {}
            Some(Output::Open(name)) => self.open(Source {
                is_derived: true,
                ..Source::new(files.remove(0).unchecked_into(), name, None)
            }),
            Some(Output::Attach(key) | Output::AttachParts(key)) => {
                self.attach(&key, files.into_iter().map(|file| (key.clone(), file)).collect(), true)
            }
            Some(Output::Set(_)) | None => {}
        }
        self.run_next(job);
    }
}
