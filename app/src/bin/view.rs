//! The view worker.

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub fn handle(message: &js_sys::Array) -> js_sys::Array {
    litelens_app::worker::view::handle(message)
}

fn main() {}
