//! MLIR text to IR and back.

mod attr;
mod binding;
mod cursor;
mod custom;
mod document;
mod elements;
mod forms;
mod function;
mod lookahead;
mod names;
mod op;
mod parser;
mod print;
mod print_attr;
mod quant_type;
mod recover;
mod scope;
mod syntax;
mod types;

pub use document::read;
pub use print::{View, print, view};
pub use print_attr::Brief;

/// On an op: the TFLite tensor of each result.
const RESULT_TENSORS: &str = "litelens.tensors";
/// On a function's argument: its TFLite tensor.
const ARGUMENT_TENSOR: &str = "litelens.tensor";
