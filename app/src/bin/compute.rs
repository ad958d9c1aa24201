//! A compute worker.

use js_sys::{Array, Function};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub fn handle(message: &Array, progress: &Function) -> Array {
    litelens_app::worker::compute::handle(message, progress)
}

fn main() {}
