//! What quantizing a tensor would cost.

pub mod activations;
mod channels;
mod kernel;
mod scheme;
mod weights;

pub use kernel::BINS;
pub use scheme::{Grid, Scheme};
pub use weights::{Distribution, ErrorReport, Histogram, Weights};
