//! The worker that draws the first graph, while the rest has not been downloaded.

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub fn handle(message: &js_sys::Array) -> js_sys::Array {
    litelens_app::worker::view::handle_first_graph(message)
}

fn main() {}
