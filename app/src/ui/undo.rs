//! Changing the view and the settings, and taking a change back.

use super::graph::Framing;
use super::{App, Look};
use crate::protocol::Request;
use litelens::workspace::Selection;

impl App {
    /// A change that undo and the back button can take back.
    pub(super) fn change_settings(&mut self, change: impl FnOnce(&mut Look)) {
        let Some(session) = &mut self.session else { return };
        let mut settings = session.settings.clone();
        change(&mut settings);
        if settings != session.settings {
            self.side.last_entered.clear();
            session.undo.push(session.settings.clone());
            session.redo.clear();
            let is_navigation = settings.choices == session.settings.choices
                && (settings.view.toggled == session.settings.view.toggled
                    || settings.view.function != session.settings.view.function);
            self.apply_settings(settings);
            self.show_link(is_navigation);
        }
    }

    pub(super) fn apply_settings(&mut self, settings: Look) {
        let Some(session) = &mut self.session else { return };
        let Look { view: before, choices, column, .. } =
            std::mem::replace(&mut session.settings, settings);
        let view = session.settings.view.clone();
        if choices != session.settings.choices {
            session.configure();
        }
        if column != session.settings.column {
            session.mark_overlay();
        }
        if view.function != before.function {
            session.deselect(&self.host);
            session.callers.truncate(
                session
                    .callers
                    .iter()
                    .position(|&caller| caller == view.function)
                    .unwrap_or(usize::MAX),
            );
            session.framing = Framing::Start;
        } else if view.grouping != before.grouping {
            session.selection =
                session.focus.as_ref().and_then(|focus| focus.op).map(Selection::Op);
            (session.focus, session.found, session.framing) = (None, None, Framing::Start);
        } else {
            if view != before || column != session.settings.column {
                session.client.request(Request::Scene(view));
                session.request_focus();
                session.request_panel();
            }
            return;
        }
        self.refresh_function();
    }

    pub(super) fn undo(&mut self, is_redo: bool) {
        let Some(session) = &mut self.session else { return };
        let (from, to) = if is_redo {
            (&mut session.redo, &mut session.undo)
        } else {
            (&mut session.undo, &mut session.redo)
        };
        if let Some(settings) = from.pop() {
            self.side.last_entered.clear();
            to.push(session.settings.clone());
            self.apply_settings(settings);
            self.show_link(false);
        }
    }
}
