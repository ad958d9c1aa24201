//! Cuts a tensor into slabs that fit a core's cache, and reads, scales, rounds and packs each in
//! one go.

use super::Fidelity;
use super::balance::balance;
use super::loops::{Halve, Round, SLACK};
use crate::diagnostic::Result;
use crate::ir::Constant;
use crate::limits;
use crate::quant::{Encoding, Grid};
use rten_simd::SimdOp;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

/// A browser's cost per read outweighs the cache.
const SLAB_ELEMENTS: u64 = if cfg!(target_family = "wasm") { 1 << 20 } else { 1 << 16 };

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
    /// One grid per group, and whether to balance the rounding.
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

    /// In elements: whole groups, and whole bytes when packed.
    pub fn len(&self) -> u64 {
        let unit = self.groups.run << 2u32.saturating_sub(self.groups.run.trailing_zeros());
        match self.is_interleaved() {
            true => self.source.count().next_multiple_of(4),
            false => unit * (SLAB_ELEMENTS / unit).max(1),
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
            let values = first(&mut scratch.values, len);
            self.source.read_floats(elements.start, values)?;
            let integers = first(&mut scratch.integers, len + SLACK);
            let outcome = match self.scaling {
                Scaling::Half => {
                    Outcome { fidelity: Halve(values, integers).dispatch(), grids: Vec::new() }
                }
                _ => self.round(elements.start, values, integers, &mut scratch.candidates),
            };
            bytes.into_iter().for_each(|bytes| pack(&integers[..len], self.bits, bytes));
            Ok(outcome)
        };
        match len as u64 > 4 * SLAB_ELEMENTS {
            true => work(&mut Scratch::default()),
            false => SCRATCH.with_borrow_mut(work),
        }
    }

    fn round(
        &self,
        start: u64,
        values: &[f32],
        integers: &mut [i16],
        candidates: &mut Vec<(f32, u32)>,
    ) -> Outcome {
        let (count, run) = (self.groups.count as usize, self.groups.run as usize);
        let mut outcome = Outcome::default();
        let mut round_group = |values: &[f32], integers: &mut [i16]| {
            let group = (start / self.groups.run) as usize + outcome.grids.len();
            let (grid, is_balanced) = match &self.scaling {
                Scaling::Chosen(encoding) => (encoding.grid(values), encoding.balanced),
                Scaling::Given(grids, is_balanced) => (grids[group], *is_balanced),
                Scaling::Half => unreachable!("halves have no grid"),
            };
            let (mut fidelity, drift) = Round(values, &grid, integers).dispatch();
            if is_balanced {
                balance(values, &grid, integers, drift, &mut fidelity, candidates);
            }
            outcome.grids.push(grid);
            outcome.fidelity.add(fidelity);
        };
        if !self.is_interleaved() {
            for (index, values) in values.chunks(run).enumerate() {
                round_group(values, &mut integers[index * run..]);
            }
            return outcome;
        }
        // A few channels at a time are gathered, so that each cache line is read once.
        const TILE: usize = 16;
        let size = values.len() / count;
        let (mut gathered, mut rounded) = (vec![0.0; TILE * size], vec![0; TILE * size + SLACK]);
        for tile in (0..count).step_by(TILE) {
            let width = TILE.min(count - tile);
            let each_element = |copy: &mut dyn FnMut(usize, usize)| {
                for row in 0..size / run {
                    (0..run).for_each(|at| copy((row * count + tile) * run + at, row * run + at));
                }
            };
            each_element(&mut |from, to| {
                (0..width).for_each(|lane| gathered[lane * size + to] = values[from + lane * run]);
            });
            for (lane, values) in gathered.chunks(size).take(width).enumerate() {
                round_group(values, &mut rounded[lane * size..]);
            }
            each_element(&mut |to, from| {
                (0..width).for_each(|lane| integers[to + lane * run] = rounded[lane * size + from]);
            });
        }
        outcome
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
