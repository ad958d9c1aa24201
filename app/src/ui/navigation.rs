//! Moving through a model: functions, groups, the selection, search and the keyboard.

use super::graph::{Click, Framing};
use super::{App, Session, Settings};
use crate::protocol::{Focus, Request, Tab};
use litelens::layout::{NONE, Node, Scene};
use litelens::workspace::{Selection, TableQuery, Topic};
use wasm_bindgen::JsCast;
use web_sys::{HtmlElement, KeyboardEvent};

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

    fn request_focus(&mut self) {
        self.selection.into_iter().for_each(|selection| {
            self.client.request(Request::Focus(self.settings.view.clone(), selection))
        });
    }

    pub(super) fn deselect(&mut self) {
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
            return self.show_scene(Scene::default());
        }
        session.request_graph();
        session.request_panel();
    }

    /// A change that undo and the back button can take back.
    pub(super) fn change_settings(&mut self, change: impl FnOnce(&mut Settings)) {
        let Some(session) = &mut self.session else { return };
        let mut settings = session.settings.clone();
        change(&mut settings);
        if settings != session.settings {
            session.undo.push(session.settings.clone());
            session.redo.clear();
            let is_navigation = settings.choices == session.settings.choices
                && (settings.view.toggled == session.settings.view.toggled
                    || settings.view.function != session.settings.view.function);
            self.apply_settings(settings);
            self.show_link(is_navigation);
        }
    }

    pub(super) fn apply_settings(&mut self, settings: Settings) {
        let Some(session) = &mut self.session else { return };
        let Settings { view: before, choices, .. } =
            std::mem::replace(&mut session.settings, settings);
        let view = session.settings.view.clone();
        if choices != session.settings.choices {
            session.configure();
        }
        if view.function != before.function {
            session.deselect();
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
            if view != before {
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
            to.push(session.settings.clone());
            self.apply_settings(settings);
            self.show_link(false);
        }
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
    fn inspect(&mut self, selection: Selection, reveals: bool) {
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
            session.deselect();
            session.request_panel();
            self.host.announce_selection(None, "");
            self.show_link(false);
        }
    }

    /// Opens or closes the selected group, or follows the selected op's last call.
    fn enter_selection(&mut self) {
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

    /// Keys that work anywhere but in a text field. The browser's own action is stopped at once,
    /// since a message to the app is handled too late for that.
    pub(super) fn keys(&self) -> yew::Callback<KeyboardEvent> {
        let (press, canvas) = (
            self.on(|app: &mut App, event: KeyboardEvent| app.press(&event)),
            self.nodes.canvas.clone(),
        );
        yew::Callback::from(move |event: KeyboardEvent| {
            let target = event.composed_path().get(0).unchecked_into::<HtmlElement>();
            let is_typing = target.is_content_editable()
                || target
                    .matches("input:not([type=range], [type=checkbox]), select, textarea")
                    .unwrap_or(false);
            let (key, has_command) = (event.key(), event.ctrl_key() || event.meta_key());
            let on_graph = canvas.cast::<HtmlElement>().as_ref() == Some(&target);
            let is_ours = match key.as_str() {
                "Escape" => !target.is_content_editable(),
                _ if is_typing || event.alt_key() => false,
                "z" | "Z" | "y" => has_command,
                _ if has_command => false,
                "/" | "+" | "=" | "-" | "0" => true,
                _ => {
                    on_graph
                        && (key.starts_with("Arrow")
                            || key.starts_with("Page")
                            || ["Enter", "Home", "End"].contains(&key.as_str()))
                }
            };
            if is_ours {
                event.prevent_default();
                press.emit(event);
            }
        })
    }

    fn press(&mut self, event: &KeyboardEvent) {
        const PAN_STEP: f64 = 0.25;
        let direction = match event.key().as_str() {
            "Escape" if self.menu.take().is_some() => return,
            "Escape" if self.session.as_ref().is_some_and(|session| !session.query.is_empty()) => {
                return self.search(String::new());
            }
            "Escape" => return self.deselect(),
            "z" | "Z" | "y" => return self.undo(event.shift_key() || event.key() == "y"),
            "/" => {
                return self
                    .nodes
                    .search
                    .cast::<HtmlElement>()
                    .into_iter()
                    .for_each(|search| _ = search.focus());
            }
            "+" | "=" => return self.graph.zoom_by(1.25),
            "-" => return self.graph.zoom_by(0.8),
            "0" => return self.graph.fit(),
            "Enter" => return self.enter_selection(),
            "PageUp" => return self.graph.scroll(0.0, -0.9),
            "PageDown" => return self.graph.scroll(0.0, 0.9),
            "Home" => return self.graph.scroll(0.0, f64::MIN),
            "End" => return self.graph.scroll(0.0, f64::MAX),
            "ArrowLeft" => (-1.0, 0.0),
            "ArrowRight" => (1.0, 0.0),
            "ArrowUp" => (0.0, -1.0),
            _ => (0.0, 1.0),
        };
        if event.shift_key() {
            return self.graph.scroll(PAN_STEP * direction.0, PAN_STEP * direction.1);
        }
        let Some(session) = &mut self.session else { return };
        let current = match session.selection {
            Some(Selection::Unit(unit)) => unit,
            _ => session.focus.as_ref().and_then(|focus| focus.unit).unwrap_or(NONE),
        };
        if let Some(unit) = self.graph.step(current, direction) {
            self.inspect(Selection::Unit(unit), true);
        }
    }
}
