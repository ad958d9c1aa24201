//! Buffers of freed activations. Reusing them spares the page faults and zeroing of new memory.

use super::tensor::{Data, Tensor, count, filled};
use crate::diagnostic::Result;
use std::sync::Arc;

#[derive(Default)]
pub struct Pool {
    /// The oldest first.
    free: Vec<Vec<f32>>,
}

const MOST_BUFFERS: usize = 16;
const SMALLEST_BUFFER: usize = 1024;
/// Of all the free buffers together.
const MOST_FLOATS: usize = 1 << 23;

impl Pool {
    /// With arbitrary contents.
    pub fn take(&mut self, shape: &[usize]) -> Result<Vec<f32>> {
        let len = count(shape)?;
        // An observer may keep the tensor, so it must not pin much more than it needs.
        let fits = |&at: &usize| (len..=2 * len).contains(&self.free[at].capacity());
        let distance = |&at: &usize| self.free[at].len().abs_diff(len);
        let Some(best) = (0..self.free.len()).rev().filter(fits).min_by_key(distance) else {
            return filled(shape, 0.0);
        };
        let mut buffer = self.free.remove(best);
        buffer.resize(len, 0.0);
        Ok(buffer)
    }

    pub fn give(&mut self, buffer: Vec<f32>) {
        if buffer.capacity() < SMALLEST_BUFFER {
            return;
        }
        self.free.push(buffer);
        while self.free.len() > MOST_BUFFERS
            || self.free.iter().skip(1).map(Vec::capacity).sum::<usize>() > MOST_FLOATS
        {
            self.free.remove(0);
        }
    }

    /// Keeps the tensor's buffer if nothing else uses it.
    pub fn recycle(&mut self, tensor: Tensor) {
        if let Data::Float(values) = tensor.into_data()
            && let Some(buffer) = Arc::into_inner(values)
        {
            self.give(buffer);
        }
    }
}

/// Spare buffers are no part of a session's state.
impl Clone for Pool {
    fn clone(&self) -> Self {
        Self::default()
    }
}
