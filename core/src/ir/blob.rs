//! Bytes that stay in their file until they are needed.

use crate::diagnostic::{Error, Result};
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

/// A file that is read piece by piece, so that it can be larger than memory.
pub trait Source: Send + Sync {
    fn size(&self) -> u64;
    /// Fills all of `buffer`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Fills `buffer` with one range after another.
    fn read_ranges(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> io::Result<()> {
        let mut rest = buffer;
        ranges.iter().try_for_each(|range| {
            let part = rest.split_off_mut(..(range.end - range.start) as usize).unwrap_or_default();
            self.read_at(range.start, part)
        })
    }
    /// All of it, if it is in memory.
    fn in_memory(&self) -> Option<&[u8]> {
        None
    }
}

impl Source for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn in_memory(&self) -> Option<&[u8]> {
        Some(self)
    }
}

/// Hexadecimal digits, read as the bytes that they spell.
struct Hex(Blob);

impl Source for Hex {
    fn size(&self) -> u64 {
        self.0.len() / 2
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut digits = vec![0; 2 * buffer.len()];
        self.0.read_at(2 * offset, &mut digits).map_err(io::Error::other)?;
        const_hex::decode_to_slice(digits, buffer).map_err(io::Error::other)
    }
}

struct Zeros(u64);

impl Source for Zeros {
    fn size(&self) -> u64 {
        self.0
    }

    fn read_at(&self, _: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.fill(0);
        Ok(())
    }
}

/// A range of a [`Source`].
#[derive(Clone)]
pub struct Blob {
    source: Arc<dyn Source>,
    range: Range<u64>,
}

impl Blob {
    /// Large enough that a browser's cost per read does not show.
    pub const CHUNK: u64 = 1 << 22;

    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { range: 0..source.size(), source }
    }

    pub fn zeros(len: u64) -> Self {
        Self::new(Arc::new(Zeros(len)))
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    pub fn in_memory(&self) -> Option<&[u8]> {
        Some(&self.source.in_memory()?[self.range.start as usize..self.range.end as usize])
    }

    pub fn decode_hex(self) -> Self {
        Self::new(Arc::new(Hex(self)))
    }

    pub fn slice(&self, start: u64, len: u64) -> Result<Self> {
        let start = self.locate(start, len)?;
        Ok(Self { source: self.source.clone(), range: start..start + len })
    }

    fn locate(&self, start: u64, len: u64) -> Result<u64> {
        match start.checked_add(len) {
            Some(end) if end <= self.len() => Ok(self.range.start + start),
            _ => Err(Error::new(format!(
                "the file is cut short or damaged: it has {} bytes, but refers to byte {}",
                self.len(),
                start.saturating_add(len)
            ))),
        }
    }

    pub fn read_at(&self, start: u64, buffer: &mut [u8]) -> Result<()> {
        Ok(self.source.read_at(self.locate(start, buffer.len() as u64)?, buffer)?)
    }

    /// Fills `buffer` with one range after another.
    pub fn read_ranges(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> Result<()> {
        let mut located = Vec::with_capacity(ranges.len());
        for &Range { start, end } in ranges {
            let offset = self.locate(start, end - start)?;
            located.push(offset..offset + (end - start));
        }
        Ok(self.source.read_ranges(&located, buffer)?)
    }

    pub fn to_vec(&self) -> Result<Vec<u8>> {
        if isize::try_from(self.len()).is_err() {
            crate::fail!("{} bytes do not fit in memory at once", self.len());
        }
        // A browser reads this much at once in two thirds of the time that four chunks take.
        const STEP: usize = 4 * Blob::CHUNK as usize;
        let mut bytes = vec![0; self.len() as usize];
        for (start, chunk) in (0..).step_by(STEP).zip(bytes.chunks_mut(STEP)) {
            self.read_at(start, chunk)?;
        }
        Ok(bytes)
    }

    /// The first `len` bytes, or all if there are fewer.
    pub fn head(&self, len: u64) -> Result<Vec<u8>> {
        self.slice(0, len.min(self.len()))?.to_vec()
    }

    pub fn chunks(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        let starts = (0..self.len().div_ceil(Self::CHUNK)).map(|index| index * Self::CHUNK);
        starts.map(|start| self.slice(start, Self::CHUNK.min(self.len() - start))?.to_vec())
    }

    pub fn write_to(&self, sink: &mut dyn Write) -> Result<()> {
        if let Some(bytes) = self.in_memory() {
            return Ok(bytes
                .chunks(Self::CHUNK as usize)
                .try_for_each(|chunk| sink.write_all(chunk))?);
        }
        self.chunks().try_for_each(|chunk| Ok(sink.write_all(&chunk?)?))
    }
}

impl Default for Blob {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(Arc::new(bytes))
    }
}

/// Compares the bytes.
impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        (Arc::ptr_eq(&self.source, &other.source) && self.range == other.range)
            || self.len() == other.len()
                && match self.in_memory().zip(other.in_memory()) {
                    Some((a, b)) => a == b,
                    None => self.chunks().zip(other.chunks()).all(|(a, b)| a.is_ok() && a == b),
                }
    }
}

impl std::fmt::Debug for Blob {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "<{} bytes>", self.len())
    }
}
