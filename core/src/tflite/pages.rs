//! Holds the parts of a file that are being read, and fetches them in few, well-aimed reads: in a
//! browser, one costs as much as copying half a megabyte.

use crate::diagnostic::Result;
use crate::ir::Blob;
use rustc_hash::FxHashMap;
use std::ops::Range;

const PAGE: u64 = 1 << 12;
/// Reading moves on through the file, so everything is dropped once this much is held.
const MOST_HELD: u64 = 12 << 20;
const MOST_AT_ONCE: u64 = 8 << 20;
/// A gap this small between two wanted places is read rather than skipped.
const BRIDGED: u64 = 1 << 16;

pub struct Pages {
    file: Blob,
    held: Vec<u8>,
    /// By page: the run of pages that it was last read with.
    runs: FxHashMap<u64, Run>,
    last_used: Run,
    /// Tables in a hostile order could make reading ahead endless.
    ahead_budget: u64,
}

#[derive(Clone, Copy, Default)]
struct Run {
    start: u64,
    end: u64,
    /// In `held`.
    place: usize,
}

impl Pages {
    pub fn new(file: Blob) -> Self {
        let (held, runs, last_used) = Default::default();
        Self { ahead_budget: 4 * file.len(), file, held, runs, last_used }
    }

    /// The range must lie in the file.
    #[inline]
    pub fn get(&mut self, start: u64, len: u64) -> Result<&[u8]> {
        if start < self.last_used.start || start + len > self.last_used.end {
            self.last_used = self.find(start, start + len)?;
        }
        let place = self.last_used.place + (start - self.last_used.start) as usize;
        Ok(&self.held[place..][..len as usize])
    }

    fn find(&mut self, start: u64, end: u64) -> Result<Run> {
        match self.runs.get(&(start / PAGE)) {
            Some(&run) if end <= run.end => Ok(run),
            _ => self.load(&[self.around(start, end)]),
        }
    }

    fn around(&self, start: u64, end: u64) -> Range<u64> {
        start - start % PAGE..end.next_multiple_of(PAGE).min(self.file.len())
    }

    pub fn holds(&self, at: u64) -> bool {
        (self.last_used.start..self.last_used.end).contains(&at)
            || self.runs.contains_key(&(at / PAGE))
    }

    /// Fetches what lies at the first of these places, and at as many more as one read should.
    pub fn read_ahead(&mut self, places: &[u64]) -> Result<()> {
        const MOST_PIECES: usize = 256;
        /// A table has its list of fields just before it, and its small vectors just after.
        const MARGIN: u64 = 256;
        let (mut ranges, mut total) = (Vec::<Range<u64>>::new(), 0);
        for &at in places.iter().filter(|&&at| at < self.file.len() && !self.holds(at)) {
            if total >= MOST_AT_ONCE.min(self.ahead_budget) || ranges.len() == MOST_PIECES {
                break;
            }
            let mut wanted = self.around(at.saturating_sub(MARGIN), at + MARGIN);
            let is_near = |last: &mut Range<u64>| {
                wanted.start <= last.end + BRIDGED && last.start <= wanted.end + BRIDGED
            };
            if let Some(last) = ranges.pop_if(is_near) {
                total -= last.end - last.start;
                wanted = last.start.min(wanted.start)..last.end.max(wanted.end);
            }
            total += wanted.end - wanted.start;
            ranges.push(wanted);
        }
        self.ahead_budget = self.ahead_budget.saturating_sub(total);
        self.load(&ranges).map(drop)
    }

    /// Returns the run of the last range.
    fn load(&mut self, ranges: &[Range<u64>]) -> Result<Run> {
        let total: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        if self.held.len() as u64 + total > MOST_HELD {
            self.held.clear();
            self.runs.clear();
            self.last_used = Run::default();
        }
        let (mut place, mut run) = (self.held.len(), Run::default());
        self.held.resize(place + total as usize, 0);
        self.file.read_ranges(ranges, &mut self.held[place..])?;
        for &Range { start, end } in ranges {
            run = Run { start, end, place };
            (start / PAGE..end.div_ceil(PAGE)).for_each(|page| _ = self.runs.insert(page, run));
            place += (end - start) as usize;
        }
        Ok(run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_files_bytes_in_any_order() {
        let mut random = fastrand::Rng::with_seed(0);
        let bytes: Vec<u8> = (0..30_000_001u32).map(|at| (at ^ at >> 11) as u8).collect();
        let mut pages = Pages::new(bytes.clone().into());
        for _ in 0..60 {
            let places: Vec<u64> = (0..40).map(|_| random.u64(..31_000_000)).collect();
            pages.read_ahead(&places).unwrap();
            for start in places.into_iter().map(|at| bytes.len().min(at as usize)) {
                let end = bytes.len().min(start + (random.usize(..300_000) >> random.u32(..20)));
                assert!(
                    pages.get(start as u64, (end - start) as u64).unwrap() == &bytes[start..end]
                );
            }
        }
    }
}
