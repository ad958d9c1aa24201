//! Cuts a tensor into slabs that fit a core's cache, and reads, scales, rounds and packs each in
//! one go.

use super::balance::balance;
use super::group::{self, Fidelity, SLACK};
use crate::diagnostic::Result;
use crate::ir::Constant;
use crate::limits;
use crate::quant::kernel::Constants;
use crate::quant::{Encoding, Grid};
use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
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
                Scaling::Half => to_halves(values, &mut integers[..len]),
                _ => self.round(elements.start, values, integers, &mut scratch.candidates),
            };
            bytes.into_iter().for_each(|bytes| group::pack(&integers[..len], self.bits, bytes));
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
        let (mut outcome, constants) = (Outcome::default(), Constants::new());
        let mut round_group = |values: &[f32], integers: &mut [i16]| {
            let group = (start / self.groups.run) as usize + outcome.grids.len();
            let (grid, is_balanced) = match &self.scaling {
                Scaling::Chosen(encoding) => (encoding.grid(values, &constants), encoding.balanced),
                Scaling::Given(grids, is_balanced) => (grids[group], *is_balanced),
                Scaling::Half => unreachable!("halves have no grid"),
            };
            let mut fidelity = group::round(values, &grid, &constants, integers);
            if is_balanced {
                balance(values, &grid, integers, &mut fidelity, candidates);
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

/// A value beyond fp16's range counts as clipped.
fn to_halves(values: &[f32], integers: &mut [i16]) -> Outcome {
    const LANES: usize = 8;
    let halves = bytemuck::cast_slice_mut::<_, u16>(integers).reinterpret_cast_mut::<f16>();
    halves.convert_from_f32_slice(values);
    let mut fidelity = Fidelity { count: values.len() as u64, ..Fidelity::default() };
    for (values, halves) in values.chunks(1024).zip(halves.chunks(1024)) {
        let (mut exact, mut stored) = ([0.0; 1024], [0.0; 1024]);
        exact[..values.len()].copy_from_slice(values);
        halves.convert_to_f32_slice(&mut stored[..values.len()]);
        let [mut signal, mut noise, mut largest] = [wide::f32x8::ZERO; 3];
        let pairs = exact.as_chunks::<LANES>().0.iter().zip(stored.as_chunks::<LANES>().0);
        for (&exact, &stored) in pairs {
            let exact = wide::f32x8::from(exact);
            let error = wide::f32x8::from(stored) - exact;
            (signal, noise) = (signal + exact * exact, noise + error * error);
            largest = largest.fast_max(error.abs());
        }
        fidelity.signal += f64::from(signal.reduce_add());
        fidelity.noise += f64::from(noise.reduce_add());
        fidelity.max_error = largest.to_array().into_iter().fold(fidelity.max_error, f32::max);
    }
    if !fidelity.noise.is_finite() {
        fidelity.non_finite = values.iter().filter(|value| !value.is_finite()).count() as u64;
        let overflowed = halves.iter().filter(|half| !half.is_finite()).count() as u64;
        fidelity.clipped = overflowed - fidelity.non_finite;
    }
    Outcome { fidelity, ..Outcome::default() }
}
