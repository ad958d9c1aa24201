//! Turns a float constant into a smaller one, and measures the error in the same pass.

mod balance;
mod fidelity;
mod loops;
mod range;
mod residual;
mod slabs;

pub use fidelity::Fidelity;
pub use residual::Residual;

use super::{Encoding, Grid, Grouping};
use crate::diagnostic::Result;
use crate::fail;
use crate::ir::*;
use rayon::prelude::*;
use slabs::{Groups, Outcome, Scaling, Slabs};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// The source is read once, and the result is held in memory.
    Bytes,
    /// Only scales are held. The source is read and rounded again when the result is.
    Scales,
}

#[derive(Clone)]
pub struct Encoded {
    /// The whole tensor's type. Blocks have [`Granularity::Blocks`].
    pub ty: Type,
    pub data: Data,
    pub fidelity: Fidelity,
}

/// Chooses scales by `encoding`. `axis` holds the channels.
pub fn encode(
    source: &Arc<Constant>,
    encoding: Encoding,
    axis: usize,
    keep: Keep,
) -> Result<Encoded> {
    let granularity = encoding.granularity(source, axis)?;
    let (mut groups, mut scaling) = (groups(source, &granularity)?, Scaling::Chosen(encoding));
    let scale_count = groups.count as usize;
    if granularity == Granularity::Tensor && source.ty.rank() > Some(1) {
        // Once its one grid is known, the tensor can be rounded row by row and balanced by channel.
        scaling = Scaling::Given([encoding.grid(&source.floats()?)].into(), encoding.balanced);
        groups =
            self::groups(source, &Granularity::Axis(if encoding.balanced { axis } else { 0 }))?;
    }
    let mut slabs = Slabs { source: source.clone(), groups, scaling, bits: encoding.bits };
    let (mut outcome, bytes) = run(&slabs, keep)?;
    outcome.grids.truncate(scale_count);
    let quantized = encoding.quantized(granularity, &outcome.grids);
    slabs.scaling = Scaling::Given(std::mem::take(&mut outcome.grids).into(), encoding.balanced);
    Ok(finish(slabs, quantized.into(), outcome, bytes))
}

impl Encoding {
    fn granularity(&self, source: &Constant, axis: usize) -> Result<Granularity> {
        let shape = source.ty.shape().unwrap_or_default();
        Ok(match (self.grouping, shape) {
            _ if !matches!(self.bits, 2 | 4 | 8 | 16) => fail!("TFLite has no int{}", self.bits),
            (Grouping::Channel, _) if shape.get(axis) > Some(&1) => Granularity::Axis(axis),
            (Grouping::Block(size), &[rows, columns]) if columns % i64::from(size) == 0 => {
                let size = i64::from(size);
                Granularity::Blocks {
                    sizes: vec![(0, 1), (1, size)],
                    grid: vec![rows, columns / size],
                }
            }
            (Grouping::Block(size), _) => fail!("its rows do not divide into blocks of {size}"),
            _ => Granularity::Tensor,
        })
    }

    pub(super) fn quantized(&self, granularity: Granularity, grids: &[Grid]) -> Quantized {
        let scales = Scales {
            granularity,
            scales: grids.iter().map(|grid| grid.scale.into()).collect(),
            zero_points: grids.iter().map(|grid| grid.zero_point.into()).collect(),
        };
        let mut quantized = Quantized::new(Scalar::Int(self.bits, Sign::Signless), Some(scales));
        quantized.range.0 += i64::from(self.scheme(None).narrow_range);
        quantized
    }

    /// A type like the one that [`encode`] gives, without reading a value.
    pub(super) fn sketch(&self, source: &Constant, axis: usize) -> Result<Quantized> {
        let granularity = self.granularity(source, axis)?;
        let grid = self.scheme(None).grid(-1.0, 2.0);
        let grids = vec![grid; groups(source, &granularity)?.count as usize];
        Ok(self.quantized(granularity, &grids))
    }
}

/// With the scales, zero points and range of `quantized`.
pub fn encode_as(source: &Arc<Constant>, quantized: &Quantized, keep: Keep) -> Result<Encoded> {
    let Some(scales) = &quantized.scales else { fail!("its quantized type has no scale") };
    let groups = groups(source, &scales.granularity)?;
    if scales.scales.len() as u64 != groups.count {
        fail!("it has {} scales for {} channels", scales.scales.len(), groups.count);
    }
    if quantized.range.1 > i16::MAX.into() || quantized.storage.bits() > 16 {
        return encode_wide(source, quantized, scales, groups);
    }
    let grid = |(&scale, &zero_point): (&f64, &i64)| Grid {
        scale: (scale as f32).max(f32::MIN_POSITIVE),
        least: quantized.range.0.saturating_sub(zero_point) as f32,
        greatest: quantized.range.1.saturating_sub(zero_point) as f32,
        zero_point: zero_point as i32,
    };
    let scaling =
        Scaling::Given(scales.scales.iter().zip(&scales.zero_points).map(grid).collect(), false);
    let slabs =
        Slabs { source: source.clone(), groups, scaling, bits: stored_bits(quantized.storage) };
    let (outcome, bytes) = run(&slabs, keep)?;
    Ok(finish(slabs, quantized.clone().into(), outcome, bytes))
}

pub fn encode_half(source: &Arc<Constant>, keep: Keep) -> Result<Encoded> {
    let groups = Groups { count: source.count(), run: 1 };
    let slabs = Slabs { source: source.clone(), groups, scaling: Scaling::Half, bits: 16 };
    let (outcome, bytes) = run(&slabs, keep)?;
    Ok(finish(slabs, Scalar::F16.into(), outcome, bytes))
}

/// Biases need more digits than f32 has, and are small.
fn encode_wide(
    source: &Constant,
    quantized: &Quantized,
    scales: &Scales,
    groups: Groups,
) -> Result<Encoded> {
    let (mut bytes, mut fidelity) = (Vec::new(), Fidelity::default());
    for (at, value) in (0u64..).zip(source.floats()?.into_iter().map(f64::from)) {
        let group = (at / groups.run % groups.count) as usize;
        let (scale, zero_point) = (scales.scales[group], scales.zero_points[group]);
        let nearest = ((value / scale).round() as i64).saturating_add(zero_point);
        let integer = nearest.max(quantized.range.0).min(quantized.range.1);
        let error = (integer as f64 - zero_point as f64) * scale - value;
        bytes.extend(&integer.to_le_bytes()[..quantized.storage.bytes().min(8)]);
        fidelity.add(Fidelity {
            count: 1,
            signal: value * value,
            noise: error * error,
            max_error: error.abs() as f32,
            clipped: (integer != nearest).into(),
            non_finite: (!value.is_finite()).into(),
        });
    }
    let ty = source.ty.with_element(quantized.clone().into());
    Ok(Encoded { ty, data: Data::Dense(bytes.into()), fidelity })
}

fn stored_bits(storage: Scalar) -> u32 {
    if matches!(storage.bits(), 2 | 4) { storage.bits() } else { 8 * storage.bytes() as u32 }
}

fn groups(source: &Constant, granularity: &Granularity) -> Result<Groups> {
    let (shape, total) = (source.ty.shape().unwrap_or_default(), source.count());
    Ok(match granularity {
        _ if total == 0 => fail!("it has no elements"),
        Granularity::Tensor => Groups { count: 1, run: total },
        &Granularity::Axis(axis) if axis < shape.len() => Groups {
            count: shape[axis] as u64,
            run: shape[axis + 1..].iter().product::<i64>() as u64,
        },
        Granularity::Blocks { grid, .. }
            if shape.len() == 2
                && grid.len() == 2
                && grid[0] == shape[0]
                && shape[1].checked_rem(grid[1]) == Some(0) =>
        {
            Groups { count: (grid[0] * grid[1]) as u64, run: (shape[1] / grid[1]) as u64 }
        }
        _ => fail!("its scales are not along one axis, nor in blocks along its rows"),
    })
}

fn run(slabs: &Slabs, keep: Keep) -> Result<(Outcome, Option<Vec<u8>>)> {
    let size = usize::try_from(slabs.bytes(slabs.source.count())).ok();
    let mut bytes =
        size.filter(|_| keep == Keep::Bytes).and_then(|size| bytemuck::try_zeroed_vec(size).ok());
    let mut places =
        bytes.iter_mut().flat_map(|bytes| bytes.chunks_mut(slabs.bytes(slabs.len()) as usize));
    let places: Vec<Option<&mut [u8]>> = (0..slabs.count()).map(|_| places.next()).collect();
    let parts = places.into_par_iter().enumerate().map(|(slab, place)| slabs.encode(slab, place));
    let mut whole = Outcome::default();
    for part in parts.collect::<Vec<_>>() {
        let part = part?;
        whole.grids.extend(part.grids);
        whole.fidelity.add(part.fidelity);
    }
    Ok((whole, bytes))
}

fn finish(slabs: Slabs, element: Type, outcome: Outcome, bytes: Option<Vec<u8>>) -> Encoded {
    let (ty, is_packed) = (slabs.source.ty.with_element(element), slabs.bits < 8);
    let blob = bytes.map_or_else(|| Blob::new(Arc::new(slabs)), Blob::from);
    let data = if is_packed { Data::Packed(blob) } else { Data::Dense(blob) };
    Encoded { ty, data, fidelity: outcome.fidelity }
}

impl Source for Slabs {
    fn size(&self) -> u64 {
        self.bytes(self.source.count())
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> std::io::Result<()> {
        let step = self.bytes(self.len());
        while !buffer.is_empty() {
            let (slab, skipped) = ((offset / step) as usize, (offset % step) as usize);
            let elements = self.elements(slab);
            let mut bytes = vec![0; self.bytes(elements.end - elements.start) as usize];
            self.encode(slab, Some(&mut bytes)).map_err(std::io::Error::other)?;
            let (part, rest) = buffer.split_at_mut(buffer.len().min(bytes.len() - skipped));
            part.copy_from_slice(&bytes[skipped..][..part.len()]);
            (offset, buffer) = (offset + part.len() as u64, rest);
        }
        Ok(())
    }
}
