//! What follows the model in its file: a zip of labels, or compiled code for an NPU. Both are
//! found by offsets from the start of the file, which change when the model's size does.

use super::bundle::{Zip, zip_entries};
use super::{flex, kept};
use crate::diagnostic::Result;
use crate::ir::{Attr, Attributes, Blob, Source};
use crate::{fail, limits, spreadsheet};
use std::sync::Arc;

pub const DISPATCH_OP: &str = "DISPATCH_OP";

pub struct Trailer {
    pub bytes: Blob,
    pub offset: u64,
}

/// The trailer at its offset, with zeros in place of the model.
impl Source for Trailer {
    fn size(&self) -> u64 {
        self.offset + self.bytes.len()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        let (before, inside) = buffer
            .split_at_mut(self.offset.saturating_sub(offset).min(buffer.len() as u64) as usize);
        before.fill(0);
        self.bytes
            .read_at(offset.saturating_sub(self.offset), inside)
            .map_err(std::io::Error::other)
    }
}

impl Trailer {
    pub fn of(module: &Attributes) -> Option<Self> {
        let offset = module.int(kept::TRAILER_OFFSET).unwrap_or(0) as u64;
        limits::WRITTEN_BYTES.check(offset).ok()?;
        Some(Self { bytes: module.get(kept::TRAILER)?.as_blob()?, offset })
    }

    fn in_place(&self) -> Blob {
        Blob::new(Arc::new(Self { bytes: self.bytes.clone(), offset: self.offset }))
    }

    fn zip(&self) -> Option<Zip> {
        Zip::open(self.in_place()).ok()
    }

    /// Its bytes for a new offset, with a zip's directory pointing at the moved entries.
    pub fn moved_to(&self, offset: u64) -> Result<Vec<Blob>> {
        let Some(zip) =
            self.zip().filter(|zip| offset != self.offset && zip.directory >= self.offset)
        else {
            return Ok(vec![self.bytes.clone()]);
        };
        let entries_len = zip.directory - self.offset;
        let mut directory =
            self.bytes.slice(entries_len, self.bytes.len() - entries_len)?.to_vec()?;
        let mut patch = |field: u64, old: u64| {
            let new =
                old.checked_sub(self.offset).and_then(|inside| u32::try_from(inside + offset).ok());
            let place = field
                .checked_sub(zip.directory)
                .and_then(|at| directory.get_mut(at as usize..at as usize + 4));
            match (new, place) {
                (Some(new), Some(place)) if *place != [0xFF; 4] => {
                    place.copy_from_slice(&new.to_le_bytes());
                    Ok(())
                }
                _ => fail!("the zip after the model cannot be moved: it needs the Zip64 format"),
            }
        };
        // Where a directory record and the end record keep their offsets.
        for entry in &zip.entries {
            patch(entry.record + 42, entry.header)?;
        }
        patch(zip.end_record + 16, zip.directory)?;
        Ok(vec![self.bytes.slice(0, entries_len)?, directory.into()])
    }
}

/// The options of an op whose compiled code has moved by `shift` bytes.
pub fn move_dispatch_options(options: &Blob, shift: i64) -> Result<Blob> {
    const OFFSET: &str = "bytecode_offset";
    let Some(mut entries) = flex::decode(options) else {
        fail!("the options of its {DISPATCH_OP} cannot be read")
    };
    if let Some(&Attr::Number(offset, ty)) = entries.get(OFFSET) {
        entries.set(OFFSET, Attr::Number(offset.wrapping_add_signed(shift), ty));
    }
    flex::encode(&entries)
}

/// The name and size of each file in the zip after a model.
pub fn packed_files(module: &Attributes) -> Vec<(String, u64)> {
    let entries = Trailer::of(module).and_then(|trailer| trailer.zip()).map(|zip| zip.entries);
    entries.into_iter().flatten().map(|entry| (entry.name, entry.size)).collect()
}

/// The lines of the file of labels in the zip after a model, if there is just one.
pub fn class_names(module: &Attributes) -> Option<Vec<String>> {
    let mut members = zip_entries(Trailer::of(module)?.in_place()).ok()?;
    members.retain(|member| member.name.to_ascii_lowercase().contains("label"));
    let [only] = &members[..] else { return None };
    Some(spreadsheet::text(&only.unpack().ok()?).ok()?.lines().map(str::to_owned).collect())
}
