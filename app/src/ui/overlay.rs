//! What the user lays over the graph: a CSV file's numbers, or the changes since another model.

use super::{App, Notice, Session};
use crate::protocol::{Request, Tab};
use litelens::format::counted;
use litelens::layout::Coloring;
use litelens::workspace::{Metric, Overlay};
use wasm_bindgen::JsValue;

impl Session {
    /// Gives the worker the chosen column.
    pub(super) fn mark_overlay(&mut self) {
        if let Some((function, overlay)) = &self.overlay
            && let Some(column) = overlay.columns.get(self.settings.column)
        {
            self.marks.numbers = vec![Vec::new(); function + 1];
            (self.marks.label, self.marks.numbers[*function]) = column.clone();
            self.client.request(Request::Marks(self.marks.clone()));
        }
    }
}

impl App {
    pub(super) fn show_overlay(&mut self, name: &str, function: usize, overlay: Overlay) {
        let Some(session) = &mut self.session else { return };
        self.notice = Some(Notice::Info(describe(name, &overlay)));
        (session.overlay, session.settings.column) = (Some((function, overlay)), 0);
        session.mark_overlay();
        self.change_settings(|settings| {
            (settings.coloring, settings.view.metric) =
                (Some(Coloring::Heat), Some(Metric::Overlay))
        });
        self.refresh_function();
    }

    pub(super) fn show_changes(&mut self, changes: Vec<Vec<u32>>, panel: Option<JsValue>) {
        let Some(session) = &mut self.session else { return };
        (session.marks.changes, session.changes, session.tab) = (changes, panel, Tab::Model);
        session.client.request(Request::Marks(session.marks.clone()));
        self.show_tab(Tab::Changes);
        self.change_settings(|settings| settings.coloring = Some(Coloring::Change));
        self.refresh_function();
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
