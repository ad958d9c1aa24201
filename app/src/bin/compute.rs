use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub fn handle(message: &js_sys::Array, progress: &js_sys::Function) -> js_sys::Array {
    litelens_app::worker::compute::handle(message, progress)
}

fn main() {}
