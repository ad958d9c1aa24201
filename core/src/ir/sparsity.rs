//! TFLite's sparse layout: each dimension, in traversal order, is dense or compressed.

use super::{Blob, Scalar, Sign};
use crate::diagnostic::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Sparsity {
    /// The tensor's dimensions, then its block dimensions.
    pub traversal_order: Vec<i64>,
    /// The dimension that each block dimension divides.
    pub block_map: Vec<i64>,
    pub levels: Vec<Level>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Level {
    pub compressed: bool,
    pub dense_size: i64,
    /// Node `n` of the level above has the children `indices[segments[n]..segments[n + 1]]`.
    pub segments: Indices,
    pub indices: Indices,
}

/// Unsigned integers of 1, 2 or 4 bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Indices {
    pub blob: Blob,
    pub width: usize,
}

impl Indices {
    /// In the narrowest width that holds them.
    pub fn new(values: &[u32]) -> Self {
        let width = match values.iter().max() {
            None | Some(..=0xFF) => 1,
            Some(..=0xFFFF) => 2,
            Some(_) => 4,
        };
        Self::with_width(values, width)
    }

    pub fn with_width(values: &[u32], width: usize) -> Self {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width));
        Self { blob: bytes.collect::<Vec<u8>>().into(), width }
    }

    pub fn to_vec(&self) -> Result<Vec<u32>> {
        let scalar = Scalar::Int(8 * self.width as u32, Sign::Unsigned);
        Ok(scalar.patterns(&self.blob.to_vec()?).map(|value| value as u32).collect())
    }
}

impl Sparsity {
    /// One level that indexes the flattened tensor.
    pub fn flat(level: Level) -> Self {
        Self { traversal_order: Vec::new(), block_map: Vec::new(), levels: vec![level] }
    }

    fn is_flat(&self) -> bool {
        self.traversal_order.is_empty() && self.levels.len() == 1
    }

    /// The place in the dense tensor of each of the `stored` values.
    pub fn positions(&self, shape: &[i64], stored: u64) -> Result<Vec<u64>> {
        let invalid = || Error::new("its sparse layout does not fit its shape and values");
        let strides = self.strides(shape).ok_or_else(invalid)?;
        let mut positions = vec![0u64];
        for (level, stride) in self.levels.iter().zip(strides) {
            let (segments, indices) = (level.segments.to_vec()?, level.indices.to_vec()?);
            let mut next = Vec::new();
            let offset = |base: u64, index: u64| base.saturating_add(index.saturating_mul(stride));
            for (node, &base) in positions.iter().enumerate() {
                let count = if level.compressed {
                    let bounds = segments.get(node..node + 2).ok_or_else(invalid)?;
                    let children = indices.get(bounds[0] as usize..bounds[1] as usize);
                    next.extend(
                        children.ok_or_else(invalid)?.iter().map(|&i| offset(base, i.into())),
                    );
                    0
                } else {
                    u64::try_from(level.dense_size).map_err(|_| invalid())?
                };
                // Each node has a segment or a value below it, so the file bounds their number.
                if next.len() as u64 + count > stored.max(self.index_bytes()) {
                    return Err(invalid());
                }
                next.extend((0..count).map(|index| offset(base, index)));
            }
            positions = next;
        }
        let count = shape.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64));
        let fits = positions.len() as u64 == stored && positions.iter().all(|&at| at < count);
        if fits { Ok(positions) } else { Err(invalid()) }
    }

    pub fn index_bytes(&self) -> u64 {
        self.levels.iter().map(|level| level.segments.blob.len() + level.indices.blob.len()).sum()
    }

    /// How far one step at each level moves in the dense tensor.
    fn strides(&self, shape: &[i64]) -> Option<Vec<u64>> {
        if self.is_flat() {
            return Some(vec![1]);
        }
        let rank = shape.len();
        let mut steps = vec![1u64; rank];
        for axis in (1..rank).rev() {
            steps[axis - 1] = steps[axis].checked_mul(shape[axis].try_into().ok()?)?;
        }
        for (block, &axis) in self.block_map.iter().enumerate() {
            let axis = usize::try_from(axis).ok().filter(|&axis| axis < rank)?;
            let level = self.traversal_order.iter().position(|&d| d == (rank + block) as i64)?;
            steps.push(steps[axis]);
            steps[axis] =
                steps[axis].checked_mul(self.levels.get(level)?.dense_size.try_into().ok()?)?;
        }
        (self.levels.len() == steps.len() && self.traversal_order.len() == steps.len())
            .then_some(())?;
        self.traversal_order.iter().map(|&d| steps.get(usize::try_from(d).ok()?).copied()).collect()
    }
}
