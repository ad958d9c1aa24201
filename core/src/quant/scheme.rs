//! Quantization settings, and the integers that they give a range of values.

use crate::diagnostic::Result;
use crate::fail;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scheme {
    pub bits: u32,
    /// The zero point is 0.
    pub symmetric: bool,
    /// The least integer is not used.
    pub narrow_range: bool,
    /// One scale per slice along this axis, or one for the tensor.
    pub axis: Option<usize>,
    /// Each range is cut to these bounds before its scale is chosen.
    pub clip: Option<(f32, f32)>,
}

/// TFLite's int8 weights.
impl Default for Scheme {
    fn default() -> Self {
        Self { bits: 8, symmetric: true, narrow_range: true, axis: None, clip: None }
    }
}

/// The values `scale * q` for each whole `q` from `least` to `greatest`. Both bounds have the
/// zero point taken off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub scale: f32,
    pub least: f32,
    pub greatest: f32,
    pub zero_point: i32,
}

impl Scheme {
    pub const BITS: std::ops::RangeInclusive<u32> = 2..=16;

    pub fn check(&self, rank: usize) -> Result<()> {
        if !Self::BITS.contains(&self.bits) {
            fail!(
                "bits must be from {} to {}, not {}",
                Self::BITS.start(),
                Self::BITS.end(),
                self.bits
            );
        }
        if let Some(axis) = self.axis.filter(|&axis| axis >= rank) {
            fail!("there is no axis {axis} in a tensor of rank {rank}");
        }
        Ok(())
    }

    /// For values from `min` to `max`. The range is widened to hold zero, which must be exact.
    pub fn grid(&self, min: f32, max: f32) -> Grid {
        // As in ai-edge-quantizer, so that a constant channel never gets a scale of zero.
        const NARROWEST: f64 = 1e-9f32 as f64;
        let (low, high) = self.clip.unwrap_or((f32::MIN, f32::MAX));
        let (min, max) = (f64::from(min.max(low).min(0.0)), f64::from(max.min(high).max(0.0)));
        let greatest = f64::from((1 << (self.bits - 1)) - 1);
        let least = if self.narrow_range { -greatest } else { -greatest - 1.0 };
        let (scale, zero_point) = if self.symmetric {
            (max.max(-min).max(NARROWEST) / greatest, 0.0)
        } else {
            // Rounded to f32 where that is finite, which gives ai-edge-quantizer's scale to the bit.
            let width = Some(f64::from((max - min) as f32)).filter(|width| width.is_finite());
            let scale = width.unwrap_or(max - min).max(NARROWEST) / (greatest - least);
            (scale, (least - min / scale).round().clamp(least, greatest))
        };
        let (least, greatest) = (least - zero_point, greatest - zero_point);
        // Attention masks hold -3.4e38, and the grid's far end must still be a finite f32.
        let largest = f64::from(f32::MAX.next_down()) / greatest.max(-least);
        Grid {
            scale: scale.min(largest) as f32,
            least: least as f32,
            greatest: greatest as f32,
            zero_point: zero_point as i32,
        }
    }
}
