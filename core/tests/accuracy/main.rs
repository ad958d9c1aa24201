//! Histograms, and the Accuracy panel driven as the page drives it.

#[path = "../common/mod.rs"]
mod common;
mod histogram;
mod panel;
