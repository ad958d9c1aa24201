//! What quantizing a tensor would cost, and quantizing a model.

pub mod activations;
mod channels;
mod encode;
mod encodings;
mod fit;
mod fold;
mod forms;
mod kernel;
mod model;
mod recipe;
mod rewrite;
mod scheme;
mod sums;
mod tasks;
mod usage;
mod weights;

pub use encode::{Encoded, Fidelity, Keep, Residual, encode, encode_as, encode_half};
pub use encodings::Encodings;
pub use fit::fit;
pub use fold::{FloatWeight, float_weight, fold};
pub use forms::{WeightUse, runs_as, weight_uses};
pub use kernel::BINS;
pub(crate) use kernel::ROUNDER;
pub use model::{Plan, Quantization};
pub use recipe::*;
pub use scheme::{Grid, Scheme};
pub use tasks::{Key, Storage, Task, Use, declaration, declared_type};
pub use usage::Usage;
pub use weights::{Distribution, ErrorReport, Histogram, Weights};
