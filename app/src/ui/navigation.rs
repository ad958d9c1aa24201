//! Moving through a model: functions, groups, the selection and search.

use super::graph::{Click, Framing};
use super::{App, Host, Session};
use crate::protocol::{Focus, Request, Tab};
use litelens::layout::{Node, Scene};
use litelens::workspace::{Selection, TableQuery, Topic};

impl Session {
    pub(super) fn request_search(&mut self) {
        if self.query.trim().is_empty() {
            (self.found, self.query_error) = (None, None);
        } else {
            self.client.request(Request::Search(self.settings.view.clone(), self.query.clone()));
        }
        self.change_table(|query| query.start = 0);
    }

    pub(super) fn change_table(&mut self, change: impl FnOnce(&mut TableQuery)) {
        if let Some((query, _)) = &mut self.table {
            query.search = self.query.clone();
            change(query);
            self.client.request(Request::Table(self.settings.view.function, query.clone()));
        }
    }

    pub(super) fn request_graph(&mut self) {
        if self.function().is_some() {
            self.client.request(Request::Scene(self.settings.view.clone()));
            self.request_focus();
            self.request_search();
        }
    }

    pub(super) fn request_focus(&mut self) {
        self.selection.into_iter().for_each(|selection| {
            self.client.request(Request::Focus(self.settings.view.clone(), selection))
        });
    }

    pub(super) fn deselect(&mut self, host: &Host) {
        if self.selection.is_some() {
            host.announce_selection(None, "");
        }
        (self.selection, self.focus) = (None, None);
        self.forget_selection_choices();
    }
}

impl App {
    /// Asks for everything that the page shows of the current function.
    pub(super) fn refresh_function(&mut self) {
        let Some(session) = &mut self.session else { return };
        if session.function().is_none() {
            session.request_panel();
            session.found = None;
            session.table.iter_mut().for_each(|(_, page)| *page = Default::default());
            return self.show_scene(Scene::default());
        }
        session.request_graph();
        session.request_panel();
    }

    pub(super) fn show_function(&mut self, function: usize, is_call: bool) {
        let Some(session) =
            self.session.as_mut().filter(|session| session.settings.view.function != function)
        else {
            return;
        };
        if is_call {
            session.callers.push(session.settings.view.function);
        } else if !session.callers.contains(&function) {
            session.callers.clear();
        }
        self.change_settings(|settings| settings.view = settings.view.of(function));
    }

    pub(super) fn toggle(&mut self, unit: u32) {
        self.session.iter_mut().for_each(|session| session.framing = Framing::Keep(Some(unit)));
        self.change_settings(|settings| settings.view.toggle(unit));
    }

    pub(super) fn select(&mut self, selection: Selection, reveals: bool) {
        let Some(session) = &mut self.session else { return };
        let before = session.selection.replace(selection);
        session.reveals_selection = reveals;
        if before != Some(selection) {
            session.forget_selection_choices();
        }
        session.request_focus();
        session.request_panel();
    }

    pub fn go_to_op(&mut self, op: u32) {
        self.inspect(Selection::Op(op), true);
    }

    /// Selects, and turns to the Op panel unless the one that is shown follows the selection too.
    pub(super) fn inspect(&mut self, selection: Selection, reveals: bool) {
        self.select(selection, reveals);
        let follows = |session: &Session| matches!(session.tab, Tab::Topic(topic) if topic != Topic::Findings);
        if self.offers(Tab::Op) && !self.session.as_ref().is_some_and(follows) {
            self.show_tab(Tab::Op);
        }
    }

    pub(super) fn show_focus(&mut self, focus: Focus) {
        let Some(session) = &mut self.session else { return };
        if session.reveals_selection && !focus.hidden_in.is_empty() {
            return self.change_settings(|settings| {
                focus.hidden_in.iter().for_each(|&group| settings.view.toggle(group))
            });
        }
        if let Some(unit) = focus.unit.filter(|_| std::mem::take(&mut session.reveals_selection)) {
            self.graph.reveal(unit);
        }
        if session
            .focus
            .as_ref()
            .is_none_or(|before| (before.unit, before.op) != (focus.unit, focus.op))
        {
            session.editor.show_line(focus.line);
            self.host.announce_selection(focus.op, &focus.title);
        }
        session.focus = Some(focus);
        self.show_link(false);
    }

    pub(super) fn clicked(&mut self, click: Click) {
        match click {
            Click::Nothing => self.deselect(),
            Click::Toggle(unit) => self.toggle(unit),
            Click::Select(selection) => self.inspect(selection, false),
            Click::Enter => self.enter_selection(),
        }
    }

    pub(super) fn deselect(&mut self) {
        if let Some(session) = self.session.as_mut().filter(|session| session.selection.is_some()) {
            session.deselect(&self.host);
            session.request_panel();
            self.show_link(false);
        }
    }

    /// Opens or closes the selected group, or follows the selected op's last call.
    pub(super) fn enter_selection(&mut self) {
        let Some(focus) = self.session.as_ref().and_then(|session| session.focus.as_ref()) else {
            return;
        };
        let group = focus
            .unit
            .and_then(|unit| self.graph.node(unit))
            .filter(|node| node.is(Node::FRAME | Node::STACK));
        match (group, focus.callee) {
            (Some(group), _) => self.toggle(group.unit),
            (_, Some(callee)) => self.show_function(callee, true),
            _ => {}
        }
    }

    pub(super) fn search(&mut self, query: String) {
        if let Some(session) = &mut self.session {
            session.query = query;
            session.request_search();
        }
    }

    pub(super) fn next_match(&mut self, is_backwards: bool) {
        let Some(Session { found: Some(found), focus, .. }) = &self.session else { return };
        let current = focus.as_ref().and_then(|focus| focus.op);
        let next = match is_backwards {
            false => found.ops.iter().find(|&&op| Some(op) > current).or(found.ops.first()),
            true => found.ops.iter().rfind(|&&op| Some(op) < current).or(found.ops.last()),
        };
        next.copied().into_iter().for_each(|op| self.go_to_op(op));
    }
}
