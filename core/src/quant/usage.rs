//! How an already quantized weight uses its integers.

use crate::diagnostic::Result;
use crate::fail;
use crate::ir::{Constant, Quantized};

pub struct Usage {
    /// The least and the greatest integer of the type.
    pub range: (i64, i64),
    /// The least and the greatest that occur.
    pub used: (i64, i64),
    /// How many different integers occur.
    pub levels: usize,
    pub count: u64,
    /// Values at an end of the range, as clipped ones are.
    pub saturated: u64,
    /// At most 256 equal bins over the range.
    pub counts: Vec<f32>,
}

impl Usage {
    pub fn of(constant: &Constant, quantized: &Quantized) -> Result<Self> {
        let storage = quantized.storage;
        if storage.bits() > 16
            || constant.ty.storage().map(|at| at.bytes()) != Some(storage.bytes())
        {
            fail!("only integers of up to 16 bits are counted");
        }
        crate::limits::DECODED_ELEMENTS.check(constant.count())?;
        let mut by_pattern = vec![0u64; 1 << (8 * storage.bytes())];
        for chunk in constant.chunks() {
            match storage.bytes() {
                1 => chunk?.iter().for_each(|&byte| by_pattern[usize::from(byte)] += 1),
                _ => storage.patterns(&chunk?).for_each(|bits| by_pattern[bits as usize] += 1),
            }
        }
        let range = Quantized::full_range(storage);
        let mut counts = vec![0u64; (range.1 - range.0 + 1) as usize];
        for (bits, count) in (0..).zip(by_pattern) {
            counts[(storage.integer(bits) as i64 - range.0) as usize] += count;
        }
        // Symmetric weights of 8 bits and more leave out the least integer.
        let is_narrow = storage.bits() >= 8 && !storage.is_unsigned() && counts[0] == 0;
        let integer = |position: Option<usize>| position.map_or(0, |at| at as i64 + range.0);
        let occurs = |&count: &u64| count > 0;
        Ok(Self {
            range,
            used: (
                integer(counts.iter().position(occurs)),
                integer(counts.iter().rposition(occurs)),
            ),
            levels: counts.iter().filter(|count| occurs(count)).count(),
            count: constant.count(),
            saturated: counts[usize::from(is_narrow)] + counts[counts.len() - 1],
            counts: counts
                .chunks(counts.len().div_ceil(256))
                .map(|bin| bin.iter().sum::<u64>() as f32)
                .collect(),
        })
    }

    pub fn used_share(&self) -> f64 {
        (self.used.1 - self.used.0 + 1) as f64 / (self.range.1 - self.range.0 + 1) as f64
    }

    pub fn saturated_share(&self) -> f64 {
        self.saturated as f64 / self.count.max(1) as f64
    }
}
