//! Every size limit. Each is far above what real models need; `docs/formats.md` lists them.

use crate::diagnostic::{Error, Result};

/// Regions, types, attributes and brackets inside one another. This bounds all recursion.
pub const NESTING: Limit = Limit { most: 100, what: "levels of nesting" };
pub const RANK: Limit = Limit { most: 64, what: "dimensions in one tensor" };
pub const ELEMENTS: Limit = Limit { most: 1 << 40, what: "elements in one constant" };
/// Decoding needs four bytes an element in one allocation, which stops at 2 GiB in a browser.
pub const DECODED_ELEMENTS: Limit = Limit { most: 400_000_000, what: "elements to decode at once" };
pub const RESULTS: Limit = Limit { most: 1 << 16, what: "results of one op" };
pub const BUFFERS: Limit = Limit { most: 1 << 24, what: "buffers in one model" };
/// Aliases can multiply a text's size, as each use stands for a whole definition.
pub const ALIAS_BYTES: Limit = Limit { most: 1 << 26, what: "bytes in an expanded alias" };
/// MLIR is parsed in memory.
pub const TEXT_BYTES: Limit = Limit {
    most: if cfg!(target_pointer_width = "32") { 1 << 30 } else { 1 << 34 },
    what: "bytes of MLIR text",
};
/// What an editor in a page can hold, and the size of a CSV file, a recipe or a profile.
pub const EDITED_BYTES: Limit = Limit { most: 1 << 25, what: "bytes of text" };
/// As many as a spreadsheet has.
pub const ROWS: Limit = Limit { most: 1 << 20, what: "lines in a table" };
/// An overlay's further columns are not read.
pub const COLUMNS: usize = 256;
/// What a zip has compressed is unpacked in memory. Stored entries have no limit.
pub const UNPACKED_BYTES: Limit = Limit { most: 1 << 30, what: "bytes to unpack" };
pub const WRITTEN_BYTES: Limit = Limit { most: 1 << 36, what: "bytes of constants to write" };
/// The interpreter holds four or eight bytes an element in one allocation.
pub const TENSOR_ELEMENTS: Limit =
    Limit { most: 250_000_000, what: "elements in a computed tensor" };
/// Stops a loop that never ends on its input.
pub const CALLS: Limit = Limit { most: 1_000_000, what: "loop turns and calls in one run" };
/// About a minute of work.
pub const OP_STEPS: Limit = Limit { most: 1 << 40, what: "multiplications in one op" };
pub const SAMPLES: Limit = Limit { most: 1 << 24, what: "samples" };
/// Reading stops after this many errors, since a file with more is unlikely to be a model.
pub const ERRORS: usize = 1000;

/// How many bytes reading a flatbuffer may decode. Offsets can point at one table many times,
/// so a small file could otherwise describe an endless model.
pub fn decoded_bytes(file_bytes: u64) -> u64 {
    8 * file_bytes.min(1 << 31) + (1 << 20)
}

pub struct Limit {
    pub most: u64,
    what: &'static str,
}

impl Limit {
    pub fn check(&self, count: impl TryInto<u64>) -> Result<()> {
        match count.try_into() {
            Ok(count) if count <= self.most => Ok(()),
            _ => Err(Error::new(format!("more than {} {}, the limit", self.most, self.what))),
        }
    }
}
