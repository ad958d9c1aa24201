//! What the element does for the UI. `www/host.js` implements it.

use js_sys::{Array, Function};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone, PartialEq)]
    pub type Host;

    /// `on_reply` gets a message, a number for progress, or the text of a crash.
    #[wasm_bindgen(method, js_name = startWorker)]
    fn start_worker(this: &Host, kind: &str, on_reply: &Function) -> RawWorker;
    #[wasm_bindgen(method, js_name = setState)]
    pub fn set_state(this: &Host, state: &str, message: &str);
    #[wasm_bindgen(method, js_name = announceSelection)]
    pub fn announce_selection(this: &Host, op: Option<u32>, name: &str);
    #[wasm_bindgen(method, js_name = fetchModel)]
    pub fn fetch_model(this: &Host, url: &str, is_sample: bool);
    #[wasm_bindgen(method, js_name = cancelFetch)]
    pub fn cancel_fetch(this: &Host);
    /// `on_pick` gets an array of files, as does `on_fetch`.
    #[wasm_bindgen(method, js_name = pickFiles)]
    pub fn pick_files(this: &Host, accept: &str, multiple: bool, on_pick: &JsValue);
    #[wasm_bindgen(method, js_name = fetchSamples)]
    pub fn fetch_samples(this: &Host, names: &Array, on_fetch: &JsValue);
    #[wasm_bindgen(method, js_name = pickText)]
    pub fn pick_text(this: &Host, accept: &str, on_read: &JsValue);
    /// How many workers may each hold a model of this many bytes.
    #[wasm_bindgen(method, js_name = workerCount)]
    pub fn worker_count(this: &Host, model_bytes: f64) -> usize;
    #[wasm_bindgen(method, js_name = toggleFullScreen)]
    pub fn toggle_full_screen(this: &Host);
    #[wasm_bindgen(method, js_name = startSide)]
    pub fn start_side(this: &Host, parent: &web_sys::Element, on_command: &JsValue) -> SidePanel;
    #[wasm_bindgen(method)]
    pub fn save(this: &Host, text_blob_or_canvas: &JsValue, name: &str);
    #[wasm_bindgen(method)]
    pub fn confirm(this: &Host, question: &str) -> bool;
    /// Puts the fragment in the address bar, if the element owns the page.
    #[wasm_bindgen(method, js_name = showLink)]
    pub fn show_link(this: &Host, fragment: &str, is_new_entry: bool, session: u32);
    /// Copies the link if it can, and returns it.
    #[wasm_bindgen(method, js_name = copyLink)]
    pub fn copy_link(this: &Host, fragment: &str) -> String;
    #[wasm_bindgen(method, js_name = toggleTheme)]
    pub fn toggle_theme(this: &Host);
    /// The wheel belongs to the page around an embedded element until that has the focus.
    #[wasm_bindgen(method, js_name = ownsWheel)]
    pub fn owns_wheel(this: &Host) -> bool;
    #[wasm_bindgen(method, js_name = watchSize)]
    pub fn watch_size(this: &Host, element: &web_sys::Element, on_resize: &JsValue);
    #[wasm_bindgen(method, js_name = startEditor)]
    pub fn start_editor(
        this: &Host,
        parent: &web_sys::Element,
        text: &str,
        on_change: &JsValue,
        on_line: &JsValue,
    ) -> Editor;

    type RawWorker;
    #[wasm_bindgen(method)]
    fn send(this: &RawWorker, message: &Array);
    #[wasm_bindgen(method)]
    fn end(this: &RawWorker);

    pub type SidePanel;
    #[wasm_bindgen(method)]
    pub fn show(this: &SidePanel, panel: &JsValue, is_current: bool, is_dark: bool);
    #[wasm_bindgen(method)]
    pub fn destroy(this: &SidePanel);

    pub type Editor;
    #[wasm_bindgen(method, js_name = showLine)]
    pub fn show_line(this: &Editor, line: usize);
    #[wasm_bindgen(method, js_name = showDiagnostics)]
    pub fn show_diagnostics(this: &Editor, diagnostics: &JsValue);
    #[wasm_bindgen(method)]
    pub fn destroy(this: &Editor);
}

pub enum WorkerEvent {
    Message(Array),
    Progress(f64),
    Crash(String),
}

/// Ends when it is dropped, whatever it is doing.
pub struct Worker {
    raw: RawWorker,
    _on_reply: Closure<dyn Fn(JsValue)>,
}

impl Worker {
    pub fn start(host: &Host, kind: &str, on_event: yew::Callback<WorkerEvent>) -> Self {
        let on_reply = Closure::<dyn Fn(JsValue)>::new(move |data: JsValue| {
            let event = data
                .as_f64()
                .map(WorkerEvent::Progress)
                .or(data.as_string().map(WorkerEvent::Crash));
            on_event.emit(event.unwrap_or_else(|| WorkerEvent::Message(data.unchecked_into())));
        });
        Self {
            raw: host.start_worker(kind, on_reply.as_ref().unchecked_ref()),
            _on_reply: on_reply,
        }
    }

    pub fn send(&self, message: &Array) {
        self.raw.send(message);
    }

    pub fn end(&self) {
        self.raw.end();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.raw.end();
    }
}
