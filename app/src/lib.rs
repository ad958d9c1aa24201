//! The page and its workers. Each binary links only the part that it exports.

pub mod protocol;
#[cfg(feature = "page")]
pub mod side;
#[cfg(feature = "page")]
pub mod ui;
#[cfg(feature = "page")]
mod widgets;
pub mod worker;

/// Faster and smaller than the default.
#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();
