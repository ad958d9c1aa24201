//! How large an op's sums of products can get. LiteRT's 8-bit kernels add them in 32 bits, and wrap
//! around without a word.

use super::weight_uses;
use crate::diagnostic::Result;
use crate::ir::{Constant, Model, Op};
use crate::ops;

/// So many products of 8-bit integers fill at most half of an int32.
pub const SHORT: u64 = 1 << 15;
/// The farthest that an 8-bit input lies from its zero point.
const INPUT_STEPS: f64 = 255.0;

/// The most products of an input and a constant weight that go into one result.
pub fn length(model: &Model, op: &Op) -> u64 {
    let lengths = weight_uses(model, op).filter_map(|weight| {
        let shape = model[weight.stored].ty.shape()?;
        // A matrix product's leading dimensions are batches.
        let first = if op.name == "tfl.batch_matmul" { shape.len() - 2 } else { 0 };
        let summed = (first..shape.len()).filter(|&axis| axis != weight.axis);
        Some(summed.map(|axis| shape[axis].unsigned_abs()).fold(1, u64::saturating_mul))
    });
    lengths.filter(|_| !ops::is_lookup(op)).max().unwrap_or(0)
}

/// The largest sum that any input can make with each channel of a weight.
pub struct Sums {
    /// An int32, less what rounding the weights can add.
    room: f64,
    channels: Vec<Channel>,
}

#[derive(Clone, Default)]
struct Channel {
    /// Of the positive weights, and of the others' magnitudes.
    totals: [f64; 2],
    largest: f64,
}

impl Channel {
    fn reach(&self) -> f64 {
        INPUT_STEPS * self.totals[0].max(self.totals[1])
    }
}

impl Sums {
    /// It reads all of the f32 `weights`.
    pub fn of(weights: &Constant, axis: usize) -> Result<Self> {
        let shape = weights.ty.shape().unwrap_or_default();
        let count = shape.get(axis).map_or(1, |&size| size.max(1) as usize);
        let run: i64 = shape.iter().skip(axis + 1).product();
        let mut channels = vec![Channel::default(); count];
        let mut owners = (0..count).flat_map(|at| std::iter::repeat_n(at, run as usize)).cycle();
        for chunk in weights.chunks() {
            for (bytes, at) in chunk?.as_chunks().0.iter().zip(&mut owners) {
                let (weight, channel) = (f64::from(f32::from_le_bytes(*bytes)), &mut channels[at]);
                channel.totals[usize::from(weight < 0.0)] += weight.abs();
                channel.largest = channel.largest.max(weight.abs());
            }
        }
        let length = weights.count() as f64 / count as f64;
        Ok(Self { room: f64::from(i32::MAX) - (INPUT_STEPS / 2.0 + 1.0) * length, channels })
    }

    /// Whether every channel still has so many integers above zero once its sums fit.
    pub fn leave(&self, levels: f64) -> bool {
        self.channels.iter().all(|channel| channel.largest * self.room >= levels * channel.reach())
    }

    /// The least scale at which each channel's sums fit. `bias` is in steps of the input.
    pub fn least_scales(&self, bias: impl Fn(usize) -> f64) -> impl Iterator<Item = f64> {
        self.channels.iter().enumerate().map(move |(at, channel)| {
            let least = (channel.reach() + bias(at)) / self.room;
            // Equal weights would all round the same way, unless they stay whole steps.
            let levels = (channel.largest / least).floor();
            if levels >= 1.0 { channel.largest / levels } else { least }
        })
    }
}
