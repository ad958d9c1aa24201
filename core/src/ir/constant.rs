//! Constant tensors, decoded only on demand.

use super::{Blob, Name, Scalar, Sparsity, Type};
use crate::diagnostic::{Error, Result};
use crate::{fail, limits};
use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    pub ty: Type,
    pub data: Data,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// Little-endian elements of whole bytes.
    Dense(Blob),
    /// Several elements to a byte, the first in the lowest bits.
    Packed(Blob),
    /// The bytes of one element, which every element equals.
    Splat(Vec<u8>),
    /// One string per element, or one for all.
    Strings(Vec<Arc<[u8]>>),
    /// The stored values, and where they go.
    Sparse(Arc<Constant>, Arc<Sparsity>),
    /// Written as `text`, such as `dense_resource<w>`. No data if it was elided or has an
    /// element type that we cannot decode.
    Spelled { text: Name, data: Option<Box<Data>> },
}

impl Constant {
    pub fn count(&self) -> u64 {
        self.ty.element_count().unwrap_or(0)
    }

    pub fn is_splat(&self) -> bool {
        match &self.data {
            Data::Spelled { data: Some(data), .. } => matches!(**data, Data::Splat(_)),
            data => matches!(data, Data::Splat(_)),
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.data, Data::Strings(_))
    }

    pub fn has_values(&self) -> bool {
        self.ty.layout().is_some() && !matches!(self.data, Data::Spelled { data: None, .. })
    }

    fn layout(&self) -> Result<(Scalar, usize)> {
        self.ty.layout().ok_or_else(|| Error::new("its elements are not numbers"))
    }

    /// Elements `start..start + count`, each in whole bytes.
    pub fn bytes(&self, start: u64, count: u64) -> Result<Vec<u8>> {
        limits::DECODED_ELEMENTS.check(count)?;
        self.read(&self.data, start, count)
    }

    fn read(&self, data: &Data, start: u64, count: u64) -> Result<Vec<u8>> {
        let (scalar, parts) = self.layout()?;
        let size = (scalar.bytes() * parts) as u64;
        match data {
            Data::Dense(blob) => blob.slice(start * size, count * size)?.to_vec(),
            Data::Splat(element) => Ok(element.repeat(count as usize)),
            Data::Packed(blob) => {
                let (bits, per_byte) = (scalar.bits(), u64::from(8 / scalar.bits()));
                let first = start / per_byte;
                let bytes =
                    blob.slice(first, (start + count).div_ceil(per_byte) - first)?.to_vec()?;
                let mut elements = vec![0; bytes.len() * per_byte as usize];
                for place in 0..per_byte as usize {
                    let slots = elements.chunks_exact_mut(per_byte as usize).zip(&bytes);
                    slots.for_each(|(slots, byte)| {
                        slots[place] = byte >> (place as u32 * bits) & ((1 << bits) - 1)
                    });
                }
                elements.drain(..(start % per_byte) as usize);
                elements.truncate(count as usize);
                Ok(elements)
            }
            Data::Sparse(values, sparsity) => {
                let (size, stored) = (size as usize, values.bytes(0, values.count())?);
                let mut dense = vec![0; count as usize * size];
                let positions =
                    sparsity.positions(self.ty.shape().unwrap_or_default(), values.count())?;
                for (position, element) in positions.into_iter().zip(stored.chunks_exact(size)) {
                    if (start..start + count).contains(&position) {
                        dense[(position - start) as usize * size..][..size]
                            .copy_from_slice(element);
                    }
                }
                Ok(dense)
            }
            Data::Spelled { data: Some(data), .. } => self.read(data, start, count),
            Data::Spelled { data: None, .. } => fail!("its values are not in the file"),
            Data::Strings(_) => fail!("its elements are not numbers"),
        }
    }

    fn chunk_len(&self) -> u64 {
        // Finding any sparse element takes a pass over all of them.
        if matches!(self.data, Data::Sparse(..)) { self.count().max(1) } else { 1 << 20 }
    }

    /// Every element, a few megabytes at a time, and always a multiple of 8 elements but last.
    pub fn chunks(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        let (total, step) = (self.count(), self.chunk_len());
        (0..total.div_ceil(step))
            .map(move |chunk| self.bytes(chunk * step, step.min(total - chunk * step)))
    }

    /// The stored numbers of elements `start..start + count`, or of as many as there are.
    pub fn numbers(&self, start: u64, count: u64) -> Result<Vec<f64>> {
        let (scalar, _) = self.layout()?;
        let bytes =
            self.bytes(start.min(self.count()), count.min(self.count().saturating_sub(start)))?;
        Ok(scalar.patterns(&bytes).map(|bits| scalar.number(bits)).collect())
    }

    /// Every stored number as f32.
    pub fn floats(&self) -> Result<Vec<f32>> {
        limits::DECODED_ELEMENTS.check(self.count())?;
        let len = self.count() as usize * self.layout()?.1;
        let Ok(mut floats) = bytemuck::try_zeroed_vec(len) else {
            fail!("there is not enough memory for its {} elements", self.count());
        };
        self.read_floats(0, &mut floats)?;
        Ok(floats)
    }

    /// Fills `floats` with the stored numbers from element `start` on.
    pub fn read_floats(&self, start: u64, floats: &mut [f32]) -> Result<()> {
        let (scalar, parts) = self.layout()?;
        let step = self.chunk_len() as usize;
        for (start, floats) in (start..).step_by(step).zip(floats.chunks_mut(step * parts)) {
            match (&self.data, scalar) {
                (Data::Dense(blob), Scalar::F32) => {
                    blob.read_at(4 * parts as u64 * start, bytemuck::cast_slice_mut(floats))?;
                }
                (Data::Dense(blob), Scalar::F16) if parts == 1 => {
                    let mut halves = vec![0u16; floats.len()];
                    blob.read_at(2 * start, bytemuck::cast_slice_mut(&mut halves))?;
                    halves.reinterpret_cast::<f16>().convert_to_f32_slice(floats);
                }
                (_, Scalar::Int(bits @ 1..=8, _)) => {
                    let (bytes, unused) =
                        (self.bytes(start, (floats.len() / parts) as u64)?, 8 - bits);
                    let pairs = floats.iter_mut().zip(bytes.into_iter().map(|byte| byte << unused));
                    match scalar.is_unsigned() {
                        true => pairs.for_each(|(float, top)| *float = (top >> unused).into()),
                        false => {
                            pairs.for_each(|(float, top)| *float = (top as i8 >> unused).into())
                        }
                    }
                }
                _ => {
                    let bytes = self.bytes(start, (floats.len() / parts) as u64)?;
                    let numbers = scalar.patterns(&bytes).map(|bits| scalar.number(bits) as f32);
                    floats.iter_mut().zip(numbers).for_each(|(float, number)| *float = number);
                }
            }
        }
        Ok(())
    }
}
