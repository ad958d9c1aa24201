//! Reads `.tflite` and MLIR models, predicts where each op runs, measures quantization error,
//! lays out the graph, and converts between the two formats.
//!
//! [`workspace::Workspace`] is the way in:
//!
//! ```
//! use litelens::workspace::Workspace;
//!
//! let text = r#"%1 = "tfl.softmax"(%0) {beta = 2.0 : f32} : (tensor<4xf32>) -> tensor<4xf32>"#;
//! let workspace = Workspace::open(text.as_bytes().to_vec().into())?;
//! let op = &workspace.inspect().modules[0].functions[0].ops[0];
//! assert_eq!((op.device, op.reason), ("CPU", Some("`beta` is 2; the GPU takes only 1")));
//! # Ok::<(), litelens::diagnostic::Error>(())
//! ```

pub mod accuracy;
pub mod diagnostic;
pub mod edit;
pub mod exec;
pub mod findings;
pub mod format;
pub mod ir;
pub mod layout;
pub mod limits;
pub mod mlir;
pub mod ops;
mod order;
pub mod panel;
pub mod place;
pub mod quant;
pub mod samples;
mod spreadsheet;
pub mod tflite;
mod transpose;
pub mod workspace;
