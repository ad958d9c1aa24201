//! How a window moves over the spatial axes of a convolution or a pool.

use crate::diagnostic::Result;
use crate::exec::call::Operands;
use crate::{fail, limits};
use std::ops::Range;

/// Along one axis.
#[derive(Clone, Copy, PartialEq)]
pub struct Sweep {
    pub input: usize,
    pub output: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding at the start.
    pub before: usize,
}

impl Sweep {
    /// `axis` is `d`, `h` or `w`, as in the names of the op's options.
    pub fn new(operands: &Operands, axis: char, input: usize, size: usize) -> Result<Self> {
        let stride = operands.positive(&format!("stride_{axis}"))?;
        let dilation = operands.positive(&format!("dilation_{axis}_factor"))?;
        if size == 0 {
            fail!("its window is empty");
        }
        limits::TENSOR_ELEMENTS.check(size as u64 * dilation as u64)?;
        let span = (size - 1) * dilation + 1;
        let output = match operands.text("padding") {
            "SAME" => input.div_ceil(stride),
            "VALID" => (input + stride).saturating_sub(span) / stride,
            _ => fail!("`padding` must be SAME or VALID"),
        };
        let mut sweep = Self { input, output, size, stride, dilation, before: 0 };
        sweep.before = sweep.reach().saturating_sub(input) / 2;
        Ok(sweep)
    }

    /// From the start of the first window to the end of the last.
    pub fn reach(&self) -> usize {
        self.output.saturating_sub(1) * self.stride + (self.size - 1) * self.dilation + 1
    }

    /// The input position under a tap of the window at `output`, unless that is padding.
    #[inline]
    pub fn source(&self, output: usize, tap: usize) -> Option<usize> {
        let at = (output * self.stride + tap * self.dilation).checked_sub(self.before);
        at.filter(|&at| at < self.input)
    }

    /// The input positions under an undilated window.
    pub fn covered(&self, output: usize) -> Range<usize> {
        let start = output * self.stride;
        start.saturating_sub(self.before)..self.input.min(start + self.size - self.before)
    }
}
