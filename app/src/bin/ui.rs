//! What `www/litelens.js` can ask of the UI.

use litelens_app::ui::{App, Host, Props, Source};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct Ui(yew::AppHandle<App>);

#[wasm_bindgen]
impl Ui {
    #[wasm_bindgen(constructor)]
    pub fn new(root: web_sys::Element, host: Host) -> Self {
        Self(yew::Renderer::with_root_and_props(root, Props { host }).render())
    }

    fn send(&self, change: impl FnOnce(&mut App) + 'static) {
        self.0.send_message(Box::new(change) as Box<dyn FnOnce(&mut App)>);
    }

    /// `url` is where the file came from, if a link can name it.
    pub fn open(&self, file: web_sys::Blob, name: String, url: Option<String>) {
        self.send(|app| app.open(Source::new(file, name, url)));
    }

    pub fn rehearse(&self) {
        self.send(App::rehearse);
    }

    pub fn fetching(&self, name: String) {
        self.send(|app| app.fetching(name));
    }

    pub fn fail(&self, message: String) {
        self.send(|app| app.fail_to_open(message));
    }

    #[wasm_bindgen(js_name = showError)]
    pub fn show_error(&self, message: String) {
        self.send(|app| app.show_error(message));
    }

    #[wasm_bindgen(js_name = followLink)]
    pub fn follow_link(&self, fragment: String, session: Option<u32>) {
        self.send(move |app| app.follow_link(&fragment, session));
    }

    /// `theme` must be `light` or `dark`.
    #[wasm_bindgen(js_name = setAttribute)]
    pub fn set_attribute(&self, name: String, value: String) {
        self.send(move |app| app.set_attribute(&name, &value));
    }

    /// Takes an array of files.
    #[wasm_bindgen(js_name = attachSamples)]
    pub fn attach_samples(&self, files: JsValue) {
        self.send(move |app| app.attach_samples(&files));
    }

    pub fn select(&self, op: u32) {
        self.send(move |app| app.go_to_op(op));
    }

    /// `[x, y, width, height]` in the viewport.
    #[wasm_bindgen(js_name = boundsOf)]
    pub fn bounds_of(&self, op: u32) -> Option<Vec<f64>> {
        self.0.get_component()?.bounds_of(op)
    }

    #[wasm_bindgen(js_name = hasUnsavedEdits)]
    pub fn has_unsaved_edits(&self) -> bool {
        self.0.get_component().is_some_and(|app| app.has_unsaved_edits())
    }

    pub fn destroy(self) {
        self.0.destroy();
    }
}

fn main() {}
