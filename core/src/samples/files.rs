//! The arrays and images in the files that the user gave.

use super::feed::Content;
use super::npy::{self, Array};
use super::{File, Item};
use crate::diagnostic::Result;
use crate::format::counted;
use crate::ir::Blob;
use crate::{fail, limits, tflite};
use image::ImageFormat;

#[derive(Default)]
struct Found {
    items: Vec<Item>,
    /// The names of those in a format that is not read.
    other_images: Vec<String>,
}

/// Whether a file in a folder is meant as a sample.
pub fn is_sample_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_array = name.ends_with(".npy") || name.ends_with(".npz");
    !name.starts_with('.') && (is_array || ImageFormat::from_path(name).is_ok())
}

/// Also any warnings.
pub(super) fn read_items(files: &[File]) -> Result<(Vec<Item>, Vec<String>)> {
    let mut found = Found::default();
    for (name, file) in files {
        unpack(name, file, None, &mut found).map_err(|error| error.within(name))?;
    }
    let skipped = found.other_images.first().map(|first| {
        let images = counted(found.other_images.len() as u64, "image");
        format!("Only PNG and JPEG images are read, which leaves out {images}, such as {first}")
    });
    match skipped {
        Some(skipped) if found.items.is_empty() => fail!("there are no samples. {skipped}"),
        _ => Ok((found.items, skipped.into_iter().map(|skipped| skipped + ".").collect())),
    }
}

/// Files are told apart by their content. `archive` names the zip that holds this one.
fn unpack(name: &str, file: &Blob, archive: Option<&str>, found: &mut Found) -> Result<()> {
    let head = file.head(32)?;
    let content = if head.starts_with(npy::MAGIC) {
        Content::Array(Array::open(file)?)
    } else if image::guess_format(&head).is_ok_and(|format| format.reading_enabled()) {
        Content::Image(file.clone())
    } else if ImageFormat::from_path(name).is_ok_and(|format| !format.reading_enabled()) {
        found.other_images.push(name.into());
        return Ok(());
    } else if archive.is_some() {
        return Ok(());
    } else if head.starts_with(b"PK") {
        let mut members = tflite::bundle::zip_entries(file.clone())?;
        members.sort_by(|a, b| a.name.cmp(&b.name));
        let mut held = 0;
        return members.iter().try_for_each(|member| {
            let unpacked = member.unpack()?;
            held += unpacked.in_memory().map_or(0, <[u8]>::len) as u64;
            limits::UNPACKED_BYTES.check(held)?;
            unpack(&member.name, &unpacked, Some(name), found).map_err(|e| e.within(&member.name))
        });
    } else {
        fail!("it is not a .npy or .npz file, nor a PNG or JPEG image");
    };
    let stem = name.strip_suffix(".npy").unwrap_or(name);
    let path = name.to_owned();
    let (name, key) = match archive {
        Some(archive) => (format!("`{stem}` in {archive}"), stem),
        None => (name.into(), stem.rsplit(['/', '\\']).next().unwrap_or(stem)),
    };
    found.items.push(Item { name, path, key: key.into(), is_archived: archive.is_some(), content });
    Ok(())
}
