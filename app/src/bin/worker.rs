//! The view worker and the compute workers.

use js_sys::{Array, Function};
use litelens_app::worker;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub fn view(message: &Array) -> Array {
    worker::view::handle(message)
}

#[wasm_bindgen]
pub fn compute(message: &Array, progress: &Function) -> Array {
    worker::compute::handle(message, progress)
}

fn main() {}
