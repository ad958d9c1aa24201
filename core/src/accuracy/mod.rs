//! Calibration, each layer's error, its cause and its fix.
//!
//! The work comes in three passes over the samples, whose results are plain data that can be made
//! in parts and merged: a [`Calibration`], a [`Measurement`], and the scores of [`Trial`]s. A
//! [`Diagnosis`] reads them and runs nothing.

mod calibration;
mod causes;
mod diagnosis;
mod driver;
mod equalize;
mod graph;
mod histogram;
mod matching;
mod measurement;
mod patches;
mod probes;
mod rescale;
mod runner;
mod scoring;
mod search;
mod setup;
mod trials;
mod tuning;
mod variant;

pub use calibration::{Calibration, Detail, Statistics};
pub use causes::Cause;
pub use diagnosis::{Diagnosis, Layer, NOTABLE_DB, Remedy};
pub use driver::{Part, RANKING_SAMPLES, WHOLE};
pub use graph::Names;
pub use histogram::{Histogram, Rounding, ends};
pub use measurement::{Measurement, TensorError};
pub use probes::{EXACT_DB, Score, decibels};
pub use runner::Runner;
pub use scoring::Scorer;
pub use search::{Found, search};
pub use setup::{Prepared, Setup};
pub use trials::{Evidence, Trial};
pub use tuning::{FIX_KEYS, Fix, Method, Precision, Tuning};
