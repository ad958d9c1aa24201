//! What to do with each answer of the view worker.

use super::graph::Framing;
use super::host::WorkerEvent;
use super::opening::Opening;
use super::{App, Notice};
use crate::protocol::{Reply, Request, decode, unpack, unpack_scene};
use litelens::layout::Scene;
use litelens::workspace::{Metric, Search};
use wasm_bindgen::JsValue;

impl App {
    pub(super) fn hear_view_worker(&mut self, id: u32, event: WorkerEvent) {
        let is_opening =
            matches!(&self.opening, Some(Opening::Reading(_, client)) if client.id == id);
        let is_current = self.session.as_ref().is_some_and(|session| session.client.id == id);
        match event {
            WorkerEvent::Crash(_) if self.end_rehearsal() => {}
            WorkerEvent::Crash(reason) if is_opening => self.fail_to_open(reason),
            WorkerEvent::Crash(reason) if is_current => self.restart_worker(&reason),
            WorkerEvent::Crash(_) => self.spare = self.spare.take().filter(|spare| spare.id != id),
            WorkerEvent::Message(message) => match decode(&message) {
                (reply, extras) if is_current => self.take_reply(reply, &extras),
                (Reply::Opened(overview, members), _) if is_opening => {
                    self.opened(overview, members)
                }
                (Reply::TooLarge, _) if is_opening => self.open_in_full_worker(),
                (Reply::Failed(reason), _) if is_opening => self.fail_to_open(reason),
                _ => {}
            },
            WorkerEvent::Progress(_) => {}
        }
    }

    fn take_reply(&mut self, reply: Reply, extras: &[JsValue]) {
        let Some(session) = &mut self.session else { return };
        let Some((request, is_outdated)) = session.client.answered() else { return };
        let is_first_scene = session.is_awaited && !is_outdated && matches!(reply, Reply::Scene(_));
        match reply {
            // While a control is dragged, each result is shown on the way to the last.
            Reply::Panel { is_done, heat } => {
                session.crashes = 0;
                if heat.is_some() && session.settings.view.metric == Some(Metric::Panel) {
                    session.client.request(Request::Scene(session.settings.view.clone()));
                }
                session.heat = heat.or(session.heat.take());
                if !is_done && !is_outdated {
                    session.request_panel();
                }
                if matches!(request, Request::Panel(tab, ..) if tab == session.tab) {
                    self.show_panel(extras.first().cloned(), !is_outdated);
                }
            }
            Reply::Configured(Some(overview)) => {
                // The panel has been asked for already, and is quicker.
                session.overview = overview;
                session.request_graph();
            }
            Reply::Edited(overview, view) => self.edited(overview, view),
            _ if is_outdated => {}
            Reply::Scene(legend) => self.show_scene(unpack_scene(legend, extras)),
            Reply::Focus(focus) if session.selection.is_some() => self.show_focus(focus),
            Reply::Found if !session.query.trim().is_empty() => {
                (session.found, session.query_error) =
                    (Some(Search { ops: unpack(&extras[0]), units: unpack(&extras[1]) }), None);
            }
            Reply::Table(page) => session.table.iter_mut().for_each(|table| table.1 = page.clone()),
            Reply::Text(text) if std::mem::take(&mut session.wants_link) => {
                session.editor.is_unsaved = false;
                self.share(Some(&text), "It holds the MLIR text and this view.");
                self.request_text();
            }
            Reply::Text(text) => {
                session.editor.text_to_show = Some(text);
                session.client.request(Request::RehearseEdit);
            }
            Reply::OpAtLine(Some((function, op))) => self.follow_cursor(function, op),
            Reply::Failed(reason) => match request {
                Request::Search(..) | Request::Table(..) => {
                    (session.found, session.query_error) = (None, Some(reason))
                }

                Request::Focus(..) => session.selection = None,
                Request::Text => {
                    session.editor.is_shown = false;
                    self.notice = Some(Notice::Error(format!(
                        "Cannot show the MLIR text: it has {reason}. Export it instead."
                    )));
                }
                _ => self.notice = Some(Notice::Error(format!("That did not finish: {reason}."))),
            },
            _ => {}
        }
        // A busy worker slows the first frame, so `drawn` resumes it after that.
        if !is_first_scene {
            self.session.iter_mut().for_each(|session| session.client.resume());
        }
    }

    pub(super) fn show_scene(&mut self, scene: Scene) {
        let style = self.style();
        let Some(session) = &mut self.session else { return };
        self.graph.set_look(style, session.emphasis());
        self.graph.set_scene(scene, std::mem::replace(&mut session.framing, Framing::Keep(None)));
        if std::mem::take(&mut session.is_awaited) {
            let client = session.client.id;
            self.graph.after_next_frame(self.on(move |app, ()| app.drawn(client)));
        }
    }
}
