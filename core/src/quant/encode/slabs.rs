//! Cuts a tensor into slabs that fit a core's cache, and reads, scales, rounds and packs each in
//! one go.

use super::Fidelity;
use super::balance::balance;
use super::loops::{Halve, Round, SLACK};
use crate::diagnostic::Result;
use crate::ir::{Constant, Data, Scalar};
use crate::limits;
use crate::quant::{Encoding, Grid};
use crate::transpose::transpose;
use rten_simd::SimdOp;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

const SLAB_ELEMENTS: u64 = 1 << 16;
/// A browser's cost per read of a file outweighs the cache.
const BROWSER_SLAB_ELEMENTS: u64 = 1 << 20;

/// Element `i` belongs to group `i / run % count`.
#[derive(Clone, Copy)]
pub struct Groups {
    pub count: u64,
    pub run: u64,
}

#[derive(Clone)]
pub enum Scaling {
    Half,
    Chosen(Encoding),
    /// One grid per group or one for all, and whether to balance the rounding.
    Given(Arc<[Grid]>, bool),
}

#[derive(Clone)]
pub struct Slabs {
    pub source: Arc<Constant>,
    pub groups: Groups,
    pub scaling: Scaling,
    /// That an element takes when stored.
    pub bits: u32,
}

#[derive(Default)]
pub struct Outcome {
    pub grids: Vec<Grid>,
    pub fidelity: Fidelity,
}

#[derive(Default)]
struct Scratch {
    values: Vec<f32>,
    integers: Vec<i16>,
    candidates: Vec<(f32, u32)>,
}

fn first<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    buffer.resize(len.max(buffer.len()), T::default());
    &mut buffer[..len]
}

impl Slabs {
    fn is_interleaved(&self) -> bool {
        self.groups.count * self.groups.run < self.source.count()
    }

    /// The source's values, if they can be used where they lie.
    fn resident(&self) -> Option<&[f32]> {
        match (&self.source.data, self.source.ty.storage()?) {
            (Data::Dense(blob), Scalar::F32) => bytemuck::try_cast_slice(blob.in_memory()?).ok(),
            _ => None,
        }
    }

    /// In elements: whole groups, and whole bytes when packed.
    pub fn len(&self) -> u64 {
        let unit = self.groups.run << 2u32.saturating_sub(self.groups.run.trailing_zeros());
        let is_slow = cfg!(target_family = "wasm") && self.resident().is_none();
        let elements = if is_slow { BROWSER_SLAB_ELEMENTS } else { SLAB_ELEMENTS };
        match self.is_interleaved() {
            true => self.source.count().next_multiple_of(4),
            false => unit * (elements / unit).max(1),
        }
    }

    pub fn count(&self) -> usize {
        self.source.count().div_ceil(self.len()) as usize
    }

    pub fn bytes(&self, elements: u64) -> u64 {
        (elements * u64::from(self.bits)).div_ceil(8)
    }

    pub fn elements(&self, slab: usize) -> Range<u64> {
        let start = slab as u64 * self.len();
        start..self.source.count().min(start + self.len())
    }

    /// Measures one slab, and stores it in `bytes` if there are any.
    pub fn encode(&self, slab: usize, bytes: Option<&mut [u8]>) -> Result<Outcome> {
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
        let elements = self.elements(slab);
        limits::DECODED_ELEMENTS.check(elements.end - elements.start)?;
        let len = (elements.end - elements.start) as usize;
        let work = |scratch: &mut Scratch| {
            let place = elements.start as usize..elements.end as usize;
            let values = match self.resident().and_then(|all| all.get(place)) {
                Some(values) => values,
                None => {
                    let values = first(&mut scratch.values, len);
                    self.source.read_floats(elements.start, values)?;
                    values
                }
            };

            let integers = first(&mut scratch.integers, len + SLACK);
            let mut outcome = Outcome::default();
            if let Scaling::Half = self.scaling {
                outcome.fidelity = Halve(values, integers).dispatch();
            } else if self.is_interleaved() {
                self.round_interleaved(values, integers, &mut scratch.candidates, &mut outcome);
            } else {
                let run = self.groups.run as usize;
                for (index, values) in values.chunks(run).enumerate() {
                    let group = (elements.start / self.groups.run) as usize + index;
                    self.round(
                        group,
                        values,
                        &mut integers[index * run..],
                        &mut scratch.candidates,
                        &mut outcome,
                    );
                }
            }
            bytes.into_iter().for_each(|bytes| pack(&integers[..len], self.bits, bytes));
            Ok(outcome)
        };
        match len as u64 > 2 * BROWSER_SLAB_ELEMENTS {
            true => work(&mut Scratch::default()),
            false => SCRATCH.with_borrow_mut(work),
        }
    }

    fn round(
        &self,
        group: usize,
        values: &[f32],
        integers: &mut [i16],
        candidates: &mut Vec<(f32, u32)>,
        outcome: &mut Outcome,
    ) {
        let (grid, is_balanced) = match &self.scaling {
            Scaling::Chosen(encoding) => (encoding.grid(values), encoding.balanced),
            Scaling::Given(grids, is_balanced) => (grids[group % grids.len()], *is_balanced),
            Scaling::Half => unreachable!("halves have no grid"),
        };
        let (mut fidelity, drift) = Round(values, &grid, integers).dispatch();
        if is_balanced {
            balance(values, &grid, integers, drift, &mut fidelity, candidates);
        }
        outcome.grids.push(grid);
        outcome.fidelity.add(fidelity);
    }

    /// Gathers a few channels at a time, so that each cache line is read once.
    fn round_interleaved(
        &self,
        values: &[f32],
        integers: &mut [i16],
        candidates: &mut Vec<(f32, u32)>,
        outcome: &mut Outcome,
    ) {
        const FEWEST_LANES: usize = 32;
        let (count, run) = (self.groups.count as usize, self.groups.run as usize);
        let size = values.len() / count;
        // Lanes a power of two apart would compete for one place in the cache.
        let (stride, rows) = (size + SLACK, size / run);
        let most_lanes = (SLAB_ELEMENTS as usize / size).next_multiple_of(8).max(FEWEST_LANES);
        let room = most_lanes.min(count) * stride;
        let (mut gathered, mut rounded) = (vec![0.0; room], vec![0; room]);
        for tile in (0..count).step_by(most_lanes) {
            let lanes = most_lanes.min(count - tile);
            transpose(
                (&values[tile * run..], count * run),
                (&mut gathered, stride),
                [rows, lanes, run],
            );
            for lane in 0..lanes {
                let (values, integers) =
                    (&gathered[lane * stride..][..size], &mut rounded[lane * stride..]);
                self.round(tile + lane, values, integers, candidates, outcome);
            }
            transpose(
                (&rounded, stride),
                (&mut integers[tile * run..], count * run),
                [lanes, rows, run],
            );
        }
    }
}

/// Little-endian, with the first of several integers in a byte in its lowest bits.
fn pack(integers: &[i16], bits: u32, bytes: &mut [u8]) {
    fn narrow<const PER_BYTE: usize>(integers: &[i16], bytes: &mut [u8]) {
        let bits = 8 / PER_BYTE as u32;
        let byte = |integers: &[i16]| {
            let mask = (1u16 << bits) - 1;
            integers.iter().rfold(0, |byte, &integer| byte << bits | integer as u16 & mask) as u8
        };
        let (whole, rest) = integers.as_chunks::<PER_BYTE>();
        bytes.iter_mut().zip(whole).for_each(|(packed, integers)| *packed = byte(integers));
        bytes[whole.len()..].fill(byte(rest));
    }
    match bits {
        2 => narrow::<4>(integers, bytes),
        4 => narrow::<2>(integers, bytes),
        ..=8 => narrow::<1>(integers, bytes),
        _ => bytes.copy_from_slice(bytemuck::cast_slice(integers)),
    }
}
