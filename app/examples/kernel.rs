//! The error kernel alone, for `cargo xtask bench`.

use litelens::quant::{Scheme, Weights};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct Kernel(Weights);

#[wasm_bindgen]
impl Kernel {
    #[wasm_bindgen(constructor)]
    pub fn new(values: Vec<f32>, shape: Vec<usize>) -> Self {
        Self(Weights::new(values, shape))
    }

    /// The least work that touches every value: what no kernel can beat.
    pub fn read(&self) -> u32 {
        self.0.values().iter().fold(0, |bits, value| bits | value.to_bits())
    }

    /// The mean squared error of int8 per channel. While a control is dragged, the channels'
    /// ranges are already known.
    pub fn measure(&mut self, axis: usize, knows_ranges: bool) -> f64 {
        if !knows_ranges {
            self.0.forget_ranges();
        }
        self.0
            .measure(Scheme { axis: Some(axis), ..Scheme::default() })
            .map_or(f64::NAN, |report| report.mean_squared_error)
    }
}

fn main() {}
