//! The error of each element of an encoded tensor.

use super::{Encoded, Fidelity, groups};
use crate::diagnostic::Result;
use crate::ir::{Constant, Granularity};
use crate::quant::{Histogram, Weights};

pub struct Residual {
    /// Of the stored value minus the real one.
    pub histogram: Histogram,
    /// Each channel's error, and its largest value.
    pub channels: Vec<(Fidelity, f32)>,
}

impl Encoded {
    pub fn residual(&self, source: &Constant, axis: usize) -> Result<Residual> {
        let scales = self.ty.quantized().and_then(|quantized| quantized.scales.as_ref());
        let shared = groups(source, scales.map_or(&Granularity::Tensor, |at| &at.granularity))?;
        let along =
            groups(source, &Granularity::Axis(axis)).or(groups(source, &Granularity::Tensor))?;
        let stored = Constant { ty: self.ty.stored(), data: self.data.clone() };
        let (mut errors, mut channels) =
            (stored.floats()?, vec![Default::default(); along.count as usize]);
        // Within a piece, neither the scale nor the channel changes.
        let piece = if shared.run.is_multiple_of(along.run) {
            along.run
        } else {
            shared.run.min(along.run)
        };
        let mut values = Vec::new();
        let step = piece * ((1 << 20) / piece).max(1);
        for (start, errors) in (0..).step_by(step as usize).zip(errors.chunks_mut(step as usize)) {
            values.resize(errors.len(), 0.0);
            source.read_floats(start, &mut values)?;
            let pieces = errors.chunks_mut(piece as usize).zip(values.chunks(piece as usize));
            for (at, (errors, values)) in (start..).step_by(piece as usize).zip(pieces) {
                let group = (at / shared.run % shared.count) as usize;
                let (scale, zero_point) = scales.map_or((1.0, 0.0), |at| {
                    (at.scales[group] as f32, at.zero_points[group] as f32)
                });
                let (fidelity, largest): &mut (Fidelity, f32) =
                    &mut channels[(at / along.run % along.count) as usize];
                for (error, &value) in errors.iter_mut().zip(values) {
                    *error = (*error - zero_point) * scale - value;
                    fidelity.signal += f64::from(value).powi(2);
                    fidelity.noise += f64::from(*error).powi(2);
                    *largest = largest.max(value.abs());
                }
                fidelity.count += values.len() as u64;
            }
        }
        let count = errors.len();
        Ok(Residual {
            histogram: Weights::new(errors, vec![count]).distribution.histogram,
            channels,
        })
    }
}

impl Residual {
    /// The channels whose largest value is far above that of the median channel. One such channel
    /// sets a shared scale for all, and has a coarse one of its own.
    pub fn outliers(&self) -> Vec<usize> {
        let mut sizes: Vec<f32> =
            self.channels.iter().map(|channel| channel.1).filter(|&size| size > 0.0).collect();
        sizes.sort_by(f32::total_cmp);
        let limit = sizes
            .get(sizes.len().saturating_sub(1) / 2)
            .map_or(f32::MAX, |median| Self::OUTLIER * median);
        (0..self.channels.len()).filter(|&channel| self.channels[channel].1 > limit).collect()
    }

    pub const OUTLIER: f32 = 4.0;
}
