//! The side panel's own Yew app, which loads after the first graph.

use js_sys::{Array, Function};
use litelens_app::side::{Message, Props, Side};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct SidePanel(yew::AppHandle<Side>);

#[wasm_bindgen]
impl SidePanel {
    /// `on_command` gets an encoded `Command`.
    #[wasm_bindgen(constructor)]
    pub fn new(root: web_sys::Element, on_command: Function) -> Self {
        Self(yew::Renderer::with_root_and_props(root, Props { on_command }).render())
    }

    /// `panel` is an encoded `Panel`. It `isCurrent` if it reflects all that the user has entered.
    pub fn show(&self, panel: &Array, is_current: bool, is_dark: bool) {
        let panel = litelens_app::protocol::decode(panel).0;
        self.0.send_message(Message::Show { panel, is_current, is_dark });
    }

    pub fn destroy(self) {
        self.0.destroy();
    }
}

fn main() {}
