//! The interpreter for the TFL dialect.
//!
//! Each op has one kernel, which works on real numbers. Quantized and fp16 tensors are held as
//! f32, and rounded to their type as they leave an op.

mod batch;
mod call;
mod compile;
mod constant;
mod control;
mod edge;
mod kernels;
mod likeness;
mod math;
mod pause;
mod pool;
mod program;
mod session;
mod tensor;
mod walk;

pub use pause::Pause;
pub use program::{Options, Program};
pub use session::{Failure, Inner, Observer, Outcome, Session};
pub use tensor::{Data, Tensor};
