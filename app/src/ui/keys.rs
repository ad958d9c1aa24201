//! The keyboard.

use super::App;
use litelens::layout::NONE;
use litelens::workspace::Selection;
use wasm_bindgen::JsCast;
use web_sys::{HtmlElement, KeyboardEvent};

impl App {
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
                    .matches("input:not([type=range], [type=checkbox]), textarea")
                    .unwrap_or(false);
            let (key, has_command) = (event.key(), event.ctrl_key() || event.meta_key());
            let on_graph = canvas.cast::<HtmlElement>().as_ref() == Some(&target);
            let is_ours = match key.as_str() {
                "Escape" => !target.is_content_editable(),
                _ if is_typing || event.alt_key() => false,
                "z" | "Z" | "y" => has_command,
                _ if has_command || target.matches("select").unwrap_or(false) => false,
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
            "Home" => return self.graph.show_end(false),
            "End" => return self.graph.show_end(true),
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
