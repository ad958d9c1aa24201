//! The MLIR editor beside the graph.

use super::host::Editor;
use super::{App, Notice};
use crate::protocol::{Request, Tab};
use litelens::layout::Coloring;
use litelens::workspace::{Metric, Overview, Selection, View};
use wasm_bindgen::prelude::*;

#[derive(Default)]
pub struct EditorState {
    pub is_shown: bool,
    /// The model's text, from when it arrives until the editor has it.
    pub text_to_show: Option<String>,
    pub edited_text: Option<String>,
    /// The edits have been neither exported nor put in a link.
    pub is_unsaved: bool,
    running: Option<Running>,
    /// The line of a problem that was chosen before the editor started.
    first_line: Option<usize>,
    /// The selection is following the cursor, so the cursor must stay where it is.
    is_leading: bool,
}

struct Running {
    editor: Editor,
    _on_change: Closure<dyn Fn(String)>,
    _on_cursor: Closure<dyn Fn(usize)>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.editor.destroy();
    }
}

impl EditorState {
    pub fn for_next_model(&self) -> Self {
        Self { is_shown: self.is_shown, ..Self::default() }
    }

    pub fn stop(&mut self) {
        self.running = None;
    }

    pub fn show_line(&mut self, line: Option<usize>) {
        if let (false, Some(running), Some(line)) =
            (std::mem::take(&mut self.is_leading), &self.running, line)
        {
            running.editor.show_line(line);
        }
    }

    fn show_diagnostics(&self, overview: &Overview) {
        if let (Some(running), Ok(diagnostics)) =
            (&self.running, serde_wasm_bindgen::to_value(&overview.diagnostics))
        {
            running.editor.show_diagnostics(&diagnostics);
        }
    }
}

impl App {
    pub fn has_unsaved_edits(&self) -> bool {
        self.session.iter().chain(&self.earlier).any(|session| session.has_unsaved_work(false))
    }

    pub(super) fn show_editor(&mut self, is_shown: bool) {
        self.session.iter_mut().for_each(|session| session.editor.is_shown = is_shown);
        self.request_text();
        self.show_link(false);
    }

    pub(super) fn request_text(&mut self) {
        if let Some(session) = self
            .session
            .as_mut()
            .filter(|session| session.editor.is_shown && session.editor.running.is_none())
        {
            session.client.request(Request::Text);
        }
    }

    /// Runs after rendering, when the editor's place exists.
    pub(super) fn start_editor(&mut self) {
        let Some(text) =
            self.session.as_mut().and_then(|session| session.editor.text_to_show.take())
        else {
            return;
        };
        let (change, line) = (self.on(App::typed), self.on(App::moved_cursor));
        let (Some(session), Some(parent)) = (&mut self.session, self.nodes.editor.cast()) else {
            return;
        };
        let on_change = Closure::new(move |text| change.emit(text));
        let on_cursor = Closure::new(move |number| line.emit(number));
        let editor = self.host.start_editor(&parent, &text, on_change.as_ref(), on_cursor.as_ref());
        session.editor.running =
            Some(Running { editor, _on_change: on_change, _on_cursor: on_cursor });
        session.editor.show_diagnostics(&session.overview);
        if let Some(line) = session.editor.first_line.take() {
            return self.show_problem(line);
        }
        // A `.tflite` file's ops have lines only now.
        if let Some(selection) = session.selection {
            session.focus = None;
            self.select(selection, false);
        }
    }

    fn typed(&mut self, text: String) {
        if let Some(session) = &mut self.session {
            (session.editor.edited_text, session.editor.is_unsaved) = (Some(text.clone()), true);
            session.client.request(Request::Edit(text));
            // Those workers have the model as it was.
            session.idle_crew = None;
            if !std::mem::take(&mut self.jobs).is_empty() {
                let message = "Your edit stopped the work on the old text. Start it again.";
                self.notice = Some(Notice::Info(message.into()));
            }
        }
    }

    fn moved_cursor(&mut self, line: usize) {
        self.session.iter_mut().for_each(|session| session.client.request(Request::OpAtLine(line)));
    }

    pub(super) fn edited(&mut self, overview: Overview, laid_out: Option<View>) {
        let Some(session) = &mut self.session else { return };
        let shown = session.function().map(|function| (function.module, function.name.clone()));
        let same = overview.functions.iter().position(|function| {
            shown
                .as_ref()
                .is_some_and(|(module, name)| (module, name) == (&function.module, &function.name))
        });
        let view = &mut session.settings.view;
        let function =
            same.unwrap_or(view.function.min(overview.functions.len().saturating_sub(1)));
        view.function = function;
        if let Some(laid_out) = laid_out {
            view.toggled = laid_out.of(function).toggled;
        }
        if view.metric.take_if(|metric| matches!(metric, Metric::Overlay | Metric::Panel)).is_some()
            || session.settings.coloring == Some(Coloring::Change)
        {
            session.settings.coloring = None;
        }
        // These name ops and functions by number, and the numbers have changed.
        session.client.forget_questions();
        session.deselect(&self.host);
        (session.overlay, session.changes, session.heat, session.marks) = Default::default();
        if session.attachments.iter().any(|attached| attached.is_derived) {
            session.attachments.retain(|attached| !attached.is_derived);
            session.configure();
        }
        let is_gone = session.tab == Tab::Changes
            || (session.tab == Tab::Problems && overview.diagnostics.is_empty());
        session.tab = if is_gone { Tab::Model } else { session.tab };
        (session.undo, session.redo, session.callers) = Default::default();
        session.editor.show_diagnostics(&overview);
        session.overview = overview;
        self.refresh_function();
        self.show_link(false);
    }

    pub(super) fn follow_cursor(&mut self, function: usize, op: Option<u32>) {
        self.show_function(function, false);
        if let (Some(session), Some(op)) = (&mut self.session, op) {
            session.editor.is_leading =
                session.focus.as_ref().is_none_or(|focus| focus.op != Some(op));
            self.select(Selection::Op(op), true);
        }
    }

    pub(super) fn show_problem(&mut self, line: usize) {
        self.show_editor(true);
        self.moved_cursor(line);
        match self.session.as_mut().map(|session| &mut session.editor) {
            Some(EditorState { running: Some(running), .. }) => running.editor.show_line(line),
            Some(editor) => editor.first_line = Some(line),
            None => {}
        }
    }
}
